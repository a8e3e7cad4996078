"""This module decides what a rerun redoes, by comparing each source with its previous records."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from vidprep.compression.clips import due_clips
from vidprep.compression.job import Job, Outcome, Run
from vidprep.compression.kept_archives import EarlierArchive
from vidprep.compression.naming import (
    NameRegistry,
    base_name,
    has_layout,
    is_output_name,
    side_file_name,
)
from vidprep.errors import StorageError
from vidprep.lists.entries import BAD_ROW
from vidprep.lists.matching import Matcher
from vidprep.lists.selection import Selected
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.merge import check_snapshot
from vidprep.manifest.records import (
    FAILED,
    OK,
    RETIRED,
    Record,
    failure,
    new_record,
    requested_span,
    time_after,
    was_found,
)
from vidprep.manifest.shard_filter import ShardFilter
from vidprep.media.description import Span
from vidprep.sources.file_types import enclosing_archives
from vidprep.sources.shard import Shard
from vidprep.sources.source import CONTAINER_FAULTS, Problem, Source
from vidprep.sources.vanished import VanishedCheck
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.scratch_database import DiskMap, scratch_database
from vidprep.storage.store import Store
from vidprep.text import unescape


@dataclass
class RemainingWork:
    """RemainingWork says what one source still needs."""

    job: Job | None = None
    outcome: Outcome = field(default_factory=Outcome)
    """This much is settled without a job."""


class Resume:
    """Resume tells for each source of a run which outputs are done and which are still needed."""

    def __init__(self, run: Run, index: ManifestIndex, database: sqlite3.Connection) -> None:
        self._run, self.index, self._layout = run, index, run.layout
        self._digest = run.recipe.digest
        self._names = NameRegistry(
            database,
            index,
            keep_names=run.recipe.keep_names,
            keep_archives=run.options.keep_archives,
        )
        self._remote_sizes = DiskMap(database, "sizes", _sizes_in(run.out))
        self.holds_archive = lru_cache(maxsize=1)(self._holds_archive)
        self._reported: set[str] = set()
        self._missing = [(name,) for name in index.failed_with("missing")]
        self._arrivals: Matcher[None] = Matcher(self._missing, run.source.whole.root)

    def remaining_work(self, selected: Selected) -> RemainingWork:
        item = selected.item
        if isinstance(item, Source) and not item.is_video:
            return self._side_file(item)
        previous = self.index.records_of(item.name)
        if isinstance(item, Problem):
            return self._problem(item, selected.spans, previous)
        work = self._video(item, selected.spans, previous)
        if work.job and self._run.out.local_path("") is None:
            stem = os.path.splitext(work.job.name)[0]
            start = f"{stem}_" if self._layout.has_clips else work.job.name
            work.job.are_names_free = not self._remote_sizes.has_prefix(start)
        if self._missing:
            self._arrivals.offer(item.name, None)
        for alias in selected.aliases:
            work.outcome.records += self._retire_failures(alias)
        return work

    def _fits(self, record: Record, source: Source, base: str) -> bool:
        """Tell whether a previous record's output can stay, if the source's content is the same.

        Anything else is redone.
        """
        return (
            record.before is not None
            and record.recipe == self._digest
            and record.before.bytes == source.size
            and record.source_crc == source.crc
            and is_output_name(record.output_name, base, record.span, self._layout)
            and (record.strict or not self._run.options.strict)
        )

    def _is_done(self, record: Record, source: Source) -> bool:
        """Tell whether the times show that a source is as it was. If not, a worker compares it."""
        if record.source_mtime != source.mtime:
            return False
        if not record.source_sha256:  # See first_release.py.
            return self._run.options.dry_run
        # A member of a tar has no CRC, and the programs that write tars often fix its mtime.
        has_own_proof = source.crc is not None or not source.archive
        return has_own_proof or record.is_of_archive(source.archive_mtime)

    def _has_output(self, record: Record) -> bool:
        if record.status != OK or not record.after:
            return False
        if archive := self._kept_archive(record):
            return self.holds_archive(archive)
        return self._size_in_out(record.output_name or "") == record.after.bytes

    def _kept_archive(self, record: Record) -> str | None:
        names = (
            enclosing_archives(record.output_name or "") if self._run.options.keep_archives else ()
        )
        return next((name for name in names if self.index.side_file(name)), None)

    def _holds_archive(self, name: str) -> bool:
        """Tell whether OUT has a kept tar as it was recorded, and so all its recorded members."""
        record = self.index.side_file(name)
        return bool(record and record.sha256 and record.bytes == self._size_in_out(name))

    def earlier_archive(self, name: str) -> EarlierArchive:
        records = [each for each in self.index.records_from(f"{name}/") if each.status != RETIRED]
        return EarlierArchive(self.index.side_file(name), records, self.holds_archive(name))

    def _size_in_out(self, name: str) -> int | None:
        if self._run.out.local_path(name):
            stat = self._run.out.stat(name)
            return stat and stat.size
        size = self._remote_sizes.get(name)  # One listing answers for every file.
        return None if size is None else int(size)

    def _video(
        self, source: Source, spans: tuple[Span | None, ...], previous: list[Record]
    ) -> RemainingWork:
        previous = [
            _without_output(record) if self._names.is_anothers(source, record) else record
            for record in previous
        ]
        base = self._names.assign(source, previous)
        if isinstance(base, Problem):
            return self._problem(base, spans, previous)
        current = [record for record in previous if record.status != RETIRED]
        intact = frozenset(record.span for record in current if self._has_output(record))
        fitting = [r for r in current if r.span in intact and self._fits(r, source, base)]
        done = {record.span for record in fitting if self._is_done(record, source)}
        if self._layout.has_clips:
            return self._clips(Job(source, base, spans, intact=intact), fitting, done, previous)
        if seconds := self._layout.chunk_seconds:  # A video's chunks are redone together.
            if len(fitting) < len(current) or not _are_all_chunks(current, seconds):
                fitting = []
            elif len(done) == len(current):
                return RemainingWork(outcome=Outcome(skipped=len(current)))
            lacking, replaces = spans, current
        else:
            lacking = tuple(span for span in spans if span not in done)
            if not lacking:
                return RemainingWork(outcome=Outcome(skipped=len(spans)))
            fitting = [record for record in fitting if record.span in lacking]
            replaces = [r for r in current if r.span in lacking or not self._is_other_segment(r)]
        job = Job(
            source,
            base,
            lacking,
            tuple(replaces),
            intact,
            touched=tuple(fitting),
            previous_time=_latest_time(previous),
        )
        return RemainingWork(job, Outcome(skipped=len(spans) - len(lacking)))

    def _clips(
        self, job: Job, fitting: list[Record], done: set[Span | None], previous: list[Record]
    ) -> RemainingWork:
        """Narrow a job to the segments that lack a clip. The clips of one are redone together."""
        fitting = [record for record in fitting if has_layout(record, self._layout)]
        present = {record.span for record in fitting}
        due = {span: due_clips(self._run.recipe, span, fitting[:1]) for span in job.spans}
        whole = {span for span, clips in due.items() if clips and present.issuperset(clips)}
        finished = {span for span in whole if done.issuperset(due[span])}
        outcome = Outcome(skipped=len({clip for span in finished for clip in due[span]}))
        if not (lacking := tuple(span for span in job.spans if span not in finished)):
            return RemainingWork(outcome=outcome)
        current = (record for record in previous if record.status != RETIRED)
        job.spans, job.previous_time = lacking, _latest_time(previous)
        job.replaces = tuple(
            r for r in current if requested_span(r) in lacking or not self._is_other_segment(r)
        )
        job.touched = tuple(r for r in fitting if requested_span(r) in whole - finished)
        return RemainingWork(job, outcome)

    def _is_other_segment(self, record: Record) -> bool:
        """Tell whether a record is of a segment from another list, which stays until `prune`."""
        if not self._layout.is_listed or record.span is None:
            return False
        return record.status != OK or has_layout(record, self._layout)

    def _side_file(self, source: Source) -> RemainingWork:
        name = side_file_name(source, self.index)
        if name in (HEADER, SNAPSHOT):
            return RemainingWork()
        if any(record.status == OK for record in self.index.records_of(source.name)):
            warning = f"{source.name} was compressed before it was excluded, so it was not copied"
            return RemainingWork(outcome=Outcome(warnings=[warning]))
        return self.remaining_copies(source, [name])

    def remaining_copies(self, source: Source, names: list[str]) -> RemainingWork:
        """Leave a side file's copies alone if it is untouched, or have a worker compare hashes."""
        job, outcome = Job(source, source.name), Outcome()
        for name in names:
            previous = self.index.side_file(name)
            if previous and previous.sha256 and self._size_in_out(name) is not None:
                if (holder := unescape(previous.source)) != source.name:
                    warning = f"{source.name} was not copied: {name} is the copy of {holder}"
                    outcome.warnings.append(warning)
                    continue
                is_same_size = previous.source_bytes == source.size
                if is_same_size and previous.source_mtime == (source.archive_mtime or source.mtime):
                    continue
            job.copies[name] = previous
        return RemainingWork(job if job.copies else None, outcome)

    def _problem(
        self, problem: Problem, spans: tuple[Span | None, ...], previous: list[Record]
    ) -> RemainingWork:
        """Record a source that cannot be read. Where it has an output, that and its record stay."""
        self._reported.add(problem.name)
        intact = [requested_span(record) for record in previous if self._has_output(record)]
        outcome = Outcome()
        for span in spans:
            record = new_record(
                problem.name,
                span=span,
                status=FAILED,
                recipe=self._digest,
                written=time_after(_latest_time(previous)),
                error=failure(problem.kind, problem.message),
                reserved=next(filter(None, map(base_name, previous)), None),
            )
            if not intact or (span is not None and {span, None}.isdisjoint(intact)):
                outcome.records.append(record)
            elif problem.kind == "missing":  # A source may be deleted once it is compressed.
                outcome.skipped += len(intact) if span is None else max(1, intact.count(span))
            else:
                outcome.failed_redos.append(record)
        return RemainingWork(outcome=outcome)

    def resolved_failures(self, shard: Shard, list_names: list[str]) -> Outcome:
        """Retire the failures of folders that can now be read, and of videos that have arrived.

        No video's record replaces these, so call this once every source has been seen.
        """
        resolved = []
        for (name,) in self._missing:
            match = self._arrivals.match((name,))
            if match and name not in match.sources:
                resolved.append(name)
        for name in self.index.failed_with(*CONTAINER_FAULTS):
            is_member = any(map(was_found, self.index.records_of(name)))
            if not is_member:
                resolved.append(name)
        for list_name in list_names:  # Its bad rows may have been mended.
            bad_rows = self.index.failed_with(BAD_ROW)
            resolved += [name for name in bad_rows if name.startswith(f"{list_name}, ")]
        own = (name for name in resolved if shard.holds(name) and name not in self._reported)
        return Outcome([record for name in own for record in self._retire_failures(name)])

    def mark_seen(self, name: str) -> None:
        """Note that discovery has found this source, whether or not the run selects it."""
        self.index.mark_seen(name)

    def count_vanished(self, check: VanishedCheck, shard: Shard) -> int:
        """Count this shard's recorded sources that are gone, once every source has been seen."""
        count = 0
        for name in self.index.unseen_sources():
            if shard.holds(next(iter(enclosing_archives(name)), name)):
                records = self.index.records_of(name)
                is_recorded = any(each.status != RETIRED and was_found(each) for each in records)
                count += is_recorded and check.is_gone(name)
        return count

    def _retire_failures(self, name: str) -> list[Record]:
        """Retire the failures that were recorded under a name for which no file was found."""
        return [
            new_record(name, span=record.span, status=RETIRED, written=time_after(record.written))
            for record in self.index.records_of(name)
            if record.status == FAILED and not was_found(record)
        ]


def _sizes_in(out: Store) -> Iterator[tuple[str, str]]:
    for folder in out.walk():
        if folder.error:  # Its outputs would count as lost, and so as free to replace.
            raise StorageError(f"cannot list {out}/{folder.prefix}: {folder.error}")
        yield from ((folder.prefix + name, str(stat.size)) for name, stat in folder.stats.items())


def _without_output(record: Record) -> Record:
    return msgspec.structs.replace(record, status=FAILED, output=None, reserved=None)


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
    only = None
    if run.shard.total > 1:
        # A clip's caption belongs to the shard of its video, which its record does not tell.
        only = ShardFilter(run.shard, keeps_side_files=run.layout.has_clips)
    else:
        check_snapshot(run.out)
    with open_index(run.out, only=only) as index, scratch_database() as database:
        yield Resume(run, index, database)
