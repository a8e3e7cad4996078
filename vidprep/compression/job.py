"""A Run and a Job are the plain data that a worker is sent."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vidprep.compression.naming import base_name
from vidprep.compression.options import Options
from vidprep.errors import VideoError
from vidprep.manifest.records import FAILED, RETIRED, Record, failure, new_record
from vidprep.media.description import Span
from vidprep.recipe import Recipe
from vidprep.sources.root import SourceRoot
from vidprep.sources.source import Source
from vidprep.storage.store import Store

if TYPE_CHECKING:
    from vidprep.media.engine import Engine

Outcome = list[Record] | VideoError
"""A job gives a record for each span, or one error that fails them all."""


@dataclass(frozen=True)
class Run:
    """A Run holds what all the jobs of one call of `compress` share."""

    id: str
    source: SourceRoot
    out: Store
    recipe: Recipe
    options: Options
    engine: "Engine | None" = None
    """None stands for libav, so that the parent process need not import it."""


@dataclass
class Job:
    """A Job is the work that one source needs: encoding some of its spans, or copying it."""

    source: Source
    name: str
    """This is a video's base name, or the name of a side file's copy."""
    spans: tuple[Span | None, ...] = (None,)
    """None stands for the whole video, whether or not it is then cut into chunks."""
    replaces: tuple[Record, ...] = ()
    """The job's records take the place of these."""
    previous_time: float = 0.0
    """The source's latest record was written at this time."""

    def new_record(self, run: Run, span: Span | None, **fields: Any) -> Record:
        return new_record(
            self.source.name,
            span=span,
            recipe=run.recipe.digest,
            source_mtime=self.source.mtime,
            source_crc=self.source.crc,
            written=time_after(self.previous_time),
            **fields,
        )

    def failed_record(self, run: Run, span: Span | None, error: VideoError) -> Record:
        is_held = any(base_name(previous) == self.name for previous in self.replaces)
        return self.new_record(
            run,
            span,
            status=FAILED,
            error=failure(error.kind, error.message),
            reserved=self.name if is_held else None,
        )

    def retirements(self, run: Run, records: list[Record]) -> list[Record]:
        """Retire each replaced record whose span none of the new `records` has."""
        spans = {record.span for record in records}
        stale = [previous.span for previous in self.replaces if previous.span not in spans]
        return [self.new_record(run, span, status=RETIRED) for span in stale]


def time_after(previous: float) -> float:
    """Return a time for a record that outranks an earlier one, even if our clock is behind."""
    return round(max(time.time(), previous + 0.001), 6)
