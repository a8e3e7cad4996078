"""The plain data that passes between the parent process and a worker: a run, a job, an outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from vidprep import settings
from vidprep.compression.options import Options
from vidprep.corpus.layout import Layout
from vidprep.corpus.naming import base_name
from vidprep.errors import VideoError
from vidprep.manifest.records import (
    Done,
    Failed,
    Record,
    SideFileRecord,
    failed_record,
    requested_span,
    spelled,
    time_after,
)
from vidprep.media.description import Span
from vidprep.recipe import Recipe
from vidprep.sources.frame_numbers import FrameCounting
from vidprep.sources.source import ArchiveEnd, Problem, Source, SourceRoot
from vidprep.storage.store import Store

if TYPE_CHECKING:
    from vidprep.media.engine import Engine


VideoState = Literal["found", "failing", "absent"]
"""What a run knows of a video. A video that is not "found" keeps its earlier output."""


class Outcome(NamedTuple):
    """The result of handling one source: the lines to write, and counts for the summary."""

    records: Sequence[Record] = ()
    """New records for the manifest."""
    failed_redos: Sequence[Failed] = ()
    """Failures to renew files that stay. They are reported, but the earlier records stay too."""
    skipped: int = 0
    """The number of the source's outputs that were already done."""
    notes: Sequence[Done | SideFileRecord] = ()
    """Journal lines that the summary does not count: side files, and updates of kept outputs."""
    copied: Sequence[str] = ()
    warnings: Sequence[str] = ()
    unpublished: Sequence[tuple[str, str]] = ()
    """The source and the temporary path of each output that waits to be packed into a tar."""


ONE_SKIPPED = Outcome(skipped=1)


def joined(outcomes: Sequence[Outcome]) -> Outcome:
    fields: list[Any] = [
        sum(values) if name == "skipped" else [each for part in values for each in part]
        for name, values in zip(Outcome._fields, zip(*outcomes, strict=True), strict=False)
    ]
    return Outcome(*fields)


def of_failures(failures: list[Failed], kept: list[Done], layout: Layout) -> Outcome:
    """Return failures as an Outcome: failed redos where a `kept` output stays, else records."""
    if not kept:
        return Outcome(failures)
    served = {layout.segment_of(old) for old in kept} | {old.span for old in kept}
    if None in served:  # An output of the whole video stands in for every span.
        return Outcome(failed_redos=failures)
    served.add(None)
    redos = [each for each in failures if each.span in served]
    return Outcome([each for each in failures if each.span not in served], redos)


@dataclass(frozen=True)
class Run:
    """The settings and places that all jobs of one call of `compress` share."""

    id: str
    source: SourceRoot
    out: Store
    layout: Layout
    options: Options
    engine: "Engine | None" = None
    """The engine that runs the ffmpeg program, or None for the built-in PyAV one."""
    profile: str | None = None
    counting: FrameCounting | None = None
    """How the list counts frames, if its spans are in frames."""
    names_flags: bool = field(default_factory=lambda: settings.names_flags)
    """Whether workers' messages spell settings as flags (`--fps 3`) or keywords (`fps=3`)."""

    @property
    def recipe(self) -> Recipe:
        return self.layout.recipe


@dataclass
class Job:
    """The work that one source needs: encoding some of its spans, or copying it as a side file."""

    source: Source
    name: str
    """The name in OUT of a side file, or of a video's output before any span is added."""
    spans: tuple[Span | None, ...] = (None,)
    """The (start, end) seconds to encode. None is the whole video, even for chunks or clips."""
    frames: tuple[Span | None, ...] = ()
    """Listed spans in frames, which take the place of `spans` once a worker knows the rate."""
    replaces: tuple[Record, ...] = ()
    """The source's earlier records that the job's new ones replace."""
    intact: tuple[Done, ...] = ()
    """The records in `replaces` whose outputs are still in OUT with their recorded size."""
    to_confirm: tuple[Done, ...] = ()
    """The records in `intact` that stay, with no encoding, if the source's hash is unchanged."""
    sides: Sequence["Job"] = ()
    """The jobs of a video's side files, which must be whole for it to replace its outputs."""
    gone_sides: Sequence[str] = ()
    """A video's side files that SRC has lost, and whose copies a new output would not match."""
    copies: Mapping[str, SideFileRecord | None] = field(default_factory=dict)
    """The names in OUT for a side file, each with the record that shows if its copy was edited."""
    videos: Mapping[str, VideoState] = field(default_factory=dict)
    """The videos that a side file belongs to and that have earlier outputs."""
    are_names_free: bool = False
    """Whether an object store's listing showed nothing under any name that the outputs may get."""
    previous_time: float = 0.0
    """Unix time of the source's latest earlier record, or 0. New records are dated after it."""
    function: str = "vidprep.compression.work:do_job"
    """What the worker calls, as "module:function"."""

    def source_fields(self, run: Run) -> dict[str, Any]:
        """Return the fields of a new record that identify the recipe and the source's version."""
        source = self.source
        return {
            "recipe": run.recipe.digest,
            "source_mtime": source.mtime,
            "source_crc": source.crc,
            "archive": spelled(source.archive, source.name),
            "archive_mtime": source.archive_mtime if source.archive else None,
            "archive_bytes": source.archive_size or None,
        }

    @property
    def holds_its_name(self) -> bool:
        return any(base_name(previous) == self.name for previous in self.replaces)

    def failed_record(self, run: Run, span: Span | None, error: VideoError) -> Failed:
        reserved = self.name if self.holds_its_name else None
        fields = self.source_fields(run) | {"reserved": reserved}
        return failed_record(self.source.name, span, error, self.previous_time, **fields)

    def without(self, done: Sequence[Done]) -> "Job":
        """Return this job less the spans and earlier records that the `done` records cover."""
        spans, served = {each.span for each in done}, set(map(requested_span, done))
        is_whole = done and None in self.spans  # They are the whole video, or all of its parts.
        return replace(
            self,
            spans=() if is_whole else tuple(span for span in self.spans if span not in served),
            replaces=tuple(old for old in self.replaces if old.span not in spans),
            intact=tuple(old for old in self.intact if old.span not in spans),
        )

    def refreshed(self, run: Run, record: Done) -> Done:
        """Return the record of an output that stays, with its source's present times."""
        written = time_after(self.previous_time)
        return msgspec.structs.replace(record, written=written, **self.source_fields(run))


class Work(NamedTuple):
    """One source on its way through a run: the job that it still needs, and its outcome so far."""

    item: Source | Problem | ArchiveEnd | None
    job: Job | None = None
    outcome: Outcome = Outcome()
