"""A Run and a Job are the plain data that a worker is sent."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import msgspec

from vidprep.compression.layout import Layout
from vidprep.compression.naming import base_name
from vidprep.compression.options import Options
from vidprep.errors import VideoError
from vidprep.manifest.records import (
    FAILED,
    Record,
    SideFileRecord,
    failure,
    new_record,
    requested_span,
    time_after,
)
from vidprep.media.description import Span
from vidprep.recipe import Recipe
from vidprep.sources.root import SourceRoot
from vidprep.sources.shard import Shard, parse_shard
from vidprep.sources.source import Source
from vidprep.storage.store import Store

if TYPE_CHECKING:
    from vidprep.media.engine import Engine


@dataclass
class Outcome:
    """An Outcome is what came of one source."""

    records: list[Record] = field(default_factory=list)
    """These are written to the manifest."""
    failed_redos: list[Record] = field(default_factory=list)
    """These failures are counted but not written, so that the earlier records stay."""
    skipped: int = 0
    """This many of the source's outputs were already done."""
    refreshed: list[Record] = field(default_factory=list)
    """These records of skipped outputs are written again, with the source's new mtime."""
    side_files: list[SideFileRecord] = field(default_factory=list)
    copied: int = 0
    warnings: list[str] = field(default_factory=list)
    unpublished: dict[str, str] = field(default_factory=dict)
    """This maps each member of a kept tar to the temporary file that holds its output."""

    def extend(self, other: "Outcome") -> None:
        """Add another outcome to this one."""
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
    """A Run holds what all the jobs of one call of `compress` share."""

    id: str
    source: SourceRoot
    out: Store
    recipe: Recipe
    options: Options
    engine: "Engine | None" = None
    """None stands for libav, so that the parent process need not import it."""
    profile: str | None = None

    @property
    def shard(self) -> Shard:
        return parse_shard(self.options.shard)

    @property
    def layout(self) -> Layout:
        return self.options.layout(self.recipe)


@dataclass
class Job:
    """A Job is the work that one source needs: encoding some of its spans, or copying it."""

    source: Source
    name: str
    """This is a video's base name, or a side file's own name."""
    spans: tuple[Span | None, ...] = (None,)
    """None stands for the whole video, whether or not it is then cut into chunks or clips."""
    replaces: tuple[Record, ...] = ()
    """The job's records take the place of these."""
    intact: frozenset[Span | None] = frozenset()
    """The replaced records with these spans still have their outputs."""
    touched: tuple[Record, ...] = ()
    """Replaced records that stay after all if a worker finds their source unchanged."""
    copies: dict[str, SideFileRecord | None] = field(default_factory=dict)
    """A side file is copied to each of these names, which may have a previous record."""
    are_names_free: bool = False
    """An object store's listing showed nothing under any name that its outputs may get."""
    previous_time: float = 0.0
    """The source's latest record was written at this time."""

    def new_record(self, run: Run, span: Span | None, **fields: Any) -> Record:
        return new_record(
            self.source.name,
            span=span,
            recipe=run.recipe.digest,
            source_mtime=self.source.mtime,
            source_crc=self.source.crc,
            archive_mtime=self._archive_mtime,
            written=time_after(self.previous_time),
            **fields,
        )

    @property
    def holds_its_name(self) -> bool:
        return any(base_name(previous) == self.name for previous in self.replaces)

    def failed_record(self, run: Run, span: Span | None, error: VideoError) -> Record:
        return self.new_record(
            run,
            span,
            status=FAILED,
            error=failure(error.kind, error.message),
            reserved=self.name if self.holds_its_name else None,
        )

    def without(self, done: list[Record]) -> "Job":
        """Return what is left of this job if these of its touched records are done."""
        spans = {record.span for record in done}
        replaces = tuple(old for old in self.replaces if old.span not in spans)
        if done and None in self.spans:  # These are the whole video, or all of its parts.
            return replace(self, spans=(), replaces=replaces)
        served = set(map(requested_span, done))
        return replace(
            self, spans=tuple(s for s in self.spans if s not in served), replaces=replaces
        )

    @property
    def _archive_mtime(self) -> float | None:
        return self.source.archive_mtime if self.source.archive else None

    def refreshed(self, record: Record, sha256: str) -> Record:
        """Return the record of an output that stays, with its source's present times and hash."""
        # A record from vidprep 0.1 only gains fields, and so keeps its time.
        written = time_after(self.previous_time) if record.source_sha256 else record.written
        return msgspec.structs.replace(
            record,
            source_mtime=self.source.mtime,
            archive_mtime=self._archive_mtime,
            source_sha256=sha256,
            written=written,
        )
