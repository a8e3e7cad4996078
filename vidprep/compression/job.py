"""The plain data that passes between the parent process and a worker: a run, a job, an outcome."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec

from vidprep import settings
from vidprep.compression.options import Options
from vidprep.corpus.layout import Layout
from vidprep.corpus.naming import base_name
from vidprep.errors import VideoError
from vidprep.manifest.records import (
    Record,
    SideFileRecord,
    failed_record,
    requested_span,
    time_after,
)
from vidprep.media.description import Span
from vidprep.recipe import Recipe
from vidprep.sources.source import Problem, Source, SourceRoot
from vidprep.storage.store import Store

if TYPE_CHECKING:
    from vidprep.media.engine import Engine


@dataclass
class Outcome:
    """The result of handling one source: the records to write, and counts for the summary."""

    records: list[Record] = field(default_factory=list)
    """New records for the manifest."""
    failed_redos: list[Record] = field(default_factory=list)
    """Failures to re-encode outputs that exist. They are reported, but the earlier records stay."""
    skipped: int = 0
    """The number of the source's outputs that were already done."""
    refreshed: list[Record] = field(default_factory=list)
    """Records to rewrite for outputs not re-encoded, with new source mtime, hash or tar offset."""
    side_files: list[SideFileRecord] = field(default_factory=list)
    copied: int = 0
    warnings: list[str] = field(default_factory=list)
    unpublished: dict[str, str] = field(default_factory=dict)
    """The temporary path of each output that waits to be packed into a tar, by source name."""

    @classmethod
    def of_failures(cls, failures: list[Record], kept: list[Record], layout: Layout) -> Self:
        """Return failures as an Outcome: failed redos where a `kept` output stays, else records."""
        served = {layout.segment_of(old) for old in kept} | {old.span for old in kept}
        outcome = cls()
        for record in failures:
            is_redo = kept and (record.span is None or record.span in served or None in served)
            (outcome.failed_redos if is_redo else outcome.records).append(record)
        return outcome

    @property
    def is_only_skips(self) -> bool:
        lines = self.records or self.failed_redos or self.refreshed or self.side_files
        return not (lines or self.copied or self.warnings)

    def extend(self, other: "Outcome") -> None:
        self.records += other.records
        self.failed_redos += other.failed_redos
        self.skipped += other.skipped
        self.refreshed += other.refreshed
        self.side_files += other.side_files
        self.copied += other.copied
        self.warnings += other.warnings
        self.unpublished |= other.unpublished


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
    replaces: tuple[Record, ...] = ()
    """The source's earlier records that the job's new ones replace."""
    intact: frozenset[Span | None] = frozenset()
    """The spans of the source's earlier outputs that are still in OUT with their recorded size."""
    touched: tuple[Record, ...] = ()
    """Earlier records that are reused, with no encoding, if the source's content is unchanged."""
    copies: dict[str, SideFileRecord | None] = field(default_factory=dict)
    """The names in OUT for a side file, each with the record that shows if its copy was edited."""
    are_names_free: bool = False
    """Whether an object store's listing showed nothing under any name that the outputs may get."""
    previous_time: float = 0.0
    """Unix time of the source's latest earlier record, or 0. New records are dated after it."""

    def source_fields(self, run: Run) -> dict[str, Any]:
        """Return the fields of a new record that identify the recipe and the source's version."""
        source = self.source
        return {
            "recipe": run.recipe.digest,
            "source_mtime": source.mtime,
            "source_crc": source.crc,
            "archive_mtime": self._archive_mtime,
            "archive_bytes": source.archive_size or None,
        }

    @property
    def holds_its_name(self) -> bool:
        return any(base_name(previous) == self.name for previous in self.replaces)

    def failed_record(self, run: Run, span: Span | None, error: VideoError) -> Record:
        reserved = self.name if self.holds_its_name else None
        fields = self.source_fields(run) | {"reserved": reserved}
        return failed_record(self.source.name, span, error, self.previous_time, **fields)

    def without(self, done: list[Record]) -> "Job":
        """Return this job less the spans and earlier records that the `done` records cover."""
        spans = {record.span for record in done}
        replaces = tuple(old for old in self.replaces if old.span not in spans)
        if done and None in self.spans:  # These are the whole video, or all of its parts.
            return replace(self, spans=(), replaces=replaces)
        served = set(map(requested_span, done))
        left = tuple(span for span in self.spans if span not in served)
        return replace(self, spans=left, replaces=replaces)

    @property
    def _archive_mtime(self) -> float | None:
        return self.source.archive_mtime if self.source.archive else None

    def refreshed(self, record: Record, sha256: str) -> Record:
        """Return a reused output's record, updated with the source's present mtime and `sha256`."""
        # A record from vidprep 0.1 only gains fields, and so keeps its time.
        written = time_after(self.previous_time) if record.source_sha256 else record.written
        return msgspec.structs.replace(
            record,
            source_mtime=self.source.mtime,
            archive_mtime=self._archive_mtime,
            archive_bytes=self.source.archive_size or None,
            source_sha256=sha256,
            written=written,
        )


class RemainingWork(NamedTuple):
    """What one source still needs, after comparing it with its previous records."""

    item: Source | Problem
    job: Job | None
    outcome: Outcome
    """Skips and failures that are known without encoding."""
