"""This module decides what a rerun redoes, by comparing each source with its previous records."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from vidprep.compression.job import Job, Run, time_after
from vidprep.compression.naming import NameRegistry, base_name, output_name, unpacked_name
from vidprep.lists.matching import Matcher
from vidprep.lists.selection import Selected
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.records import FAILED, OK, RETIRED, Record, failure, new_record
from vidprep.media.description import Span
from vidprep.sources.shard import Shard
from vidprep.sources.source import CONTAINER_FAULTS, Problem, Source
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.scratch_database import DiskMap, scratch_database


@dataclass
class RemainingWork:
    """RemainingWork says what one source still needs."""

    job: Job | None = None
    records: list[Record] = field(default_factory=list)
    """These records are written without encoding anything."""
    skipped: int = 0
    """This many of its outputs are already done."""


class Resume:
    """Resume tells for each source of a run which outputs are done and which are still needed."""

    def __init__(self, run: Run, index: ManifestIndex, database: sqlite3.Connection) -> None:
        self._run, self._index, self._layout = run, index, run.options.layout
        self._digest = run.recipe.digest
        self._names = NameRegistry(database, index.records(), keep_names=run.recipe.keep_names)
        listing = (
            (folder.prefix + name, str(stat.size))
            for folder in run.out.walk()
            for name, stat in folder.stats.items()
        )
        self._remote_sizes = DiskMap(database, "sizes", listing)
        self._reported: set[str] = set()
        self._missing = [(name,) for name in index.failed_with("missing")]
        self._arrivals: Matcher[None] = Matcher(self._missing, run.source.whole.root)

    def remaining_work(self, selected: Selected) -> RemainingWork:
        item = selected.item
        if isinstance(item, Source) and not item.is_video:
            return self._side_file(item)
        previous = self._index.records_of(item.name)
        if isinstance(item, Problem):
            return self._problem(item, selected.spans, previous)
        work = self._video(item, selected.spans, previous)
        if self._missing:
            self._arrivals.offer(item.name, None)
        for alias in selected.aliases:
            work.records += self._retire_failures(alias)
        return work

    def _is_done(self, record: Record, source: Source, base: str) -> bool:
        """Tell whether a previous record's output can stay as it is. Anything else is redone."""
        return (
            record.before is not None
            and record.recipe == self._digest
            and record.before.bytes == source.size
            and record.source_mtime == source.mtime
            and record.source_crc == source.crc
            and record.output_name == output_name(base, record.span, self._layout)
            and (record.strict or not self._run.options.strict)
            and self._has_output(record)
        )

    def _has_output(self, record: Record) -> bool:
        if record.status != OK or not record.after:
            return False
        return self._size_in_out(record.output_name or "") == record.after.bytes

    def _size_in_out(self, name: str) -> int | None:
        if self._run.out.local_path(name):
            stat = self._run.out.stat(name)
            return stat and stat.size
        size = self._remote_sizes.get(name)  # One listing answers for every file.
        return None if size is None else int(size)

    def _video(
        self, source: Source, spans: tuple[Span | None, ...], previous: list[Record]
    ) -> RemainingWork:
        base = self._names.assign(source, previous)
        if isinstance(base, Problem):
            return self._problem(base, spans, previous)
        current = [record for record in previous if record.status != RETIRED]
        done = {record.span for record in current if self._is_done(record, source, base)}
        if seconds := self._layout.chunk_seconds:
            if len(done) == len(current) and _are_all_chunks(current, seconds):
                return RemainingWork(skipped=len(current))
            lacking, replaces = spans, current
        else:
            lacking = tuple(span for span in spans if span not in done)
            if not lacking:
                return RemainingWork(skipped=len(spans))
            # Segments that this list does not name stay; what another layout left does not.
            replaces = [
                record
                for record in current
                if record.span in lacking
                or None in (record.span, *lacking)
                or record.output_name not in (None, output_name(base, record.span, self._layout))
            ]
        job = Job(source, base, lacking, tuple(replaces), _latest_time(previous))
        return RemainingWork(job, skipped=len(spans) - len(lacking))

    def _side_file(self, source: Source) -> RemainingWork:
        name, out = unpacked_name(source), self._run.out
        if name in (HEADER, SNAPSHOT):
            return RemainingWork()
        is_current = self._size_in_out(name) == source.size
        if is_current and out.local_path(name) and (copy := out.stat(name)):
            is_current = copy.mtime >= (source.mtime or 0)
        return RemainingWork(None if is_current else Job(source, name))

    def _problem(
        self, problem: Problem, spans: tuple[Span | None, ...], previous: list[Record]
    ) -> RemainingWork:
        self._reported.add(problem.name)
        lacking = spans
        if problem.kind == "missing":  # A source that has vanished keeps its output.
            intact = {record.span for record in previous if self._has_output(record)}
            if intact and self._layout.kind == "chunks":
                return RemainingWork(skipped=len(intact))
            lacking = tuple(span for span in spans if span not in intact)
        records = [
            new_record(
                problem.name,
                span=span,
                status=FAILED,
                recipe=self._digest,
                written=time_after(_latest_time(previous)),
                error=failure(problem.kind, problem.message),
                reserved=next(filter(None, map(base_name, previous)), None),
            )
            for span in lacking
        ]
        return RemainingWork(records=records, skipped=len(spans) - len(lacking))

    def resolved_failures(self, shard: Shard) -> list[Record]:
        """Retire the failures of folders that can now be read, and of videos that have arrived.

        No video's record replaces these, so call this once every source has been seen.
        """
        resolved = []
        for (name,) in self._missing:
            match = self._arrivals.match((name,))
            if match and name not in match.sources:
                resolved.append(name)
        for name in self._index.failed_with(*CONTAINER_FAULTS):
            is_member = any(r.source_mtime is not None for r in self._index.records_of(name))
            if not is_member:
                resolved.append(name)
        own = (name for name in resolved if shard.holds(name) and name not in self._reported)
        return [record for name in own for record in self._retire_failures(name)]

    def _retire_failures(self, name: str) -> list[Record]:
        """Retire the failures that were recorded under a name for which no file was found."""
        return [
            new_record(name, span=record.span, status=RETIRED, written=time_after(record.written))
            for record in self._index.records_of(name)
            if record.status == FAILED and record.source_mtime is None
        ]


def _latest_time(records: list[Record]) -> float:
    return max((record.written for record in records), default=0)


def _are_all_chunks(records: list[Record], seconds: int) -> bool:
    """Tell whether these records are all of a video's chunks of this length."""
    before = records[0].before if records else None
    if before is None or before.duration - len(records) * seconds > 0.000501:
        return False
    starts = range(0, len(records) * seconds, seconds)
    wanted = [(start, min(start + seconds, before.duration)) for start in starts]
    return [record.span for record in records] == wanted


@contextmanager
def open_resume(run: Run) -> Iterator[Resume]:
    """Read what earlier runs recorded in OUT."""
    with open_index(run.out) as index, scratch_database() as database:
        yield Resume(run, index, database)
