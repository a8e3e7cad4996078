"""The plain data that a worker is sent, and the records that come of it."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vidprep.corpus.ledger import Prior
from vidprep.corpus.locations import SourceRoot
from vidprep.corpus.source import Source
from vidprep.corpus.store import Store
from vidprep.errors import VideoError
from vidprep.recipe import Recipe
from vidprep.records import FAILED, RETIRED, Record, Span, failure, new_record
from vidprep.run.options import Options

if TYPE_CHECKING:
    from vidprep.media.engine import Engine


@dataclass(frozen=True)
class Context:
    """What all the jobs of a run share."""

    source: SourceRoot
    out: Store
    recipe: Recipe
    owner: str
    options: Options
    engine: "Engine | None" = None
    """None for libav, so that the supervising process need not load it."""


@dataclass
class Job:
    source: Source
    name: str
    """Its output, or the folder of its chunks or segments."""
    spans: tuple[Span | None, ...] = (None,)
    replaces: tuple[Prior, ...] = ()
    after: float = 0.0
    """Its records must count as later than this, even if this machine's clock is behind."""
    threads: int = 1

    def record(self, context: Context, span: Span | None, **fields: Any) -> Record:
        return new_record(
            self.source.name,
            span=span,
            recipe=context.recipe.digest,
            source_mtime=self.source.mtime,
            source_crc=self.source.crc,
            written=stamp(self.after),
            **fields,
        )

    def failure(self, context: Context, span: Span | None, error: VideoError) -> Record:
        is_held = any(prior.name == self.name for prior in self.replaces)
        return self.record(
            context,
            span,
            status=FAILED,
            error=failure(error.kind, error.message),
            reserved=self.name if is_held else None,
        )

    def retirements(self, context: Context, records: list[Record]) -> list[Record]:
        """What takes the replaced records out of the manifest, where no new one has their key."""
        spans = {record.span for record in records}
        stale = [prior.span for prior in self.replaces if prior.span not in spans]
        return [self.record(context, span, status=RETIRED) for span in stale]


Outcome = list[Record] | VideoError
"""An error fails all of a job's spans."""


def stamp(after: float) -> float:
    return round(max(time.time(), after + 0.001), 6)


def execute(context: Context, job: Job) -> list[Record]:
    from vidprep.run.work import do_job

    return do_job(context, job)
