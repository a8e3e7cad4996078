"""The recorder writes a run's header and records to OUT, and merges the manifest at its end."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import msgspec

from vidprep.compression.job import Job, Outcome, Run
from vidprep.compression.kept_archives import KeptArchives
from vidprep.compression.output_check import check_no_rival, header_for, recipe_differences
from vidprep.compression.publish import conclude
from vidprep.compression.result import Summary
from vidprep.errors import StorageError, VideoError
from vidprep.manifest.claim import claimed
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.header import Header
from vidprep.manifest.journal import Journal, list_journals
from vidprep.manifest.last_shard import QUICK_MERGE_BYTES, leave, mark_at_work
from vidprep.manifest.merge import merge_journals
from vidprep.manifest.records import Record
from vidprep.manifest.video_count import write_video_count
from vidprep.sources.shard import Shard
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.temporary import remove_temporary_files, scratch_folder
from vidprep.version import __version__

logger = logging.getLogger("vidprep")


class Recorder:
    """A Recorder leaves OUT untouched until there is something to write, and in a dry run."""

    def __init__(self, run: Run, stored: Header | None, summary: Summary) -> None:
        self._run, self._out, self._stored, self._summary = run, run.out, stored, summary
        self.journal = Journal(run.out, run.id)
        self.archives = KeptArchives(run, self.add)
        self.on_records: Callable[[list[Record]], None] = lambda records: None
        """This hears of each new record of a video."""
        self.failed_redos = FailedRedos([])
        self._is_open = self._is_at_work = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self._is_open:
            return
        self._remove_temporary_files()
        if error is None:
            self.journal.finish()
            if leave(self._out, self._run.shard, self._run.id):
                merge_journals(self._out, self._run.id)
            check_no_rival(self._run)  # A claim may have been hidden, as by NFS's caches.
        else:
            self._save_after_interruption(storage_works=not isinstance(error, StorageError))

    def open(self) -> None:
        """Create OUT and bring its header up to date, before anything else is written there."""
        if self._is_open:
            return
        self._out.create()
        if self._stored:
            self._update_header(self._stored)
        else:
            run = self._run
            with claimed(
                self._out, f"{run.recipe.digest} {run.layout} {run.options.keep_archives}", run.id
            ):
                self._update_header(check_no_rival(run))
        self._is_open = True
        self._remove_temporary_files()

    def _update_header(self, stored: Header | None) -> None:
        wanted = header_for(self._run)
        if stored and stored.source != wanted.source:
            logger.info("the source root was %s and is now %s", stored.source, wanted.source)
        is_same = stored and (stored.source, stored.exclude) == (wanted.source, wanted.exclude)
        if stored is None or not is_same or recipe_differences(stored, wanted):
            # The command that made OUT must go on resuming it, whichever profile this run names.
            made_it = wanted if stored is None or recipe_differences(stored, wanted) else stored
            header = msgspec.structs.replace(
                wanted, profile=made_it.profile, versions=self._versions()
            )
            self._out.write(HEADER, header.encode(), self._run.id)

    def begin_work(self) -> None:
        """Open OUT for a job's outputs, and tell other shards to leave the merge to this one."""
        self.open()
        if not self._is_at_work:
            self._is_at_work = True
            mark_at_work(self._out, self._run.shard, self._run.id)

    def _versions(self) -> dict[str, str]:
        import av

        versions = {
            "vidprep": __version__,
            "ffmpeg": av.ffmpeg_version_info,
            "pyav": av.__version__,
        }
        if binary := getattr(self._run.engine, "binary", None):
            versions["ffmpeg_binary"] = binary.version
        return versions

    def add(self, outcome: Outcome) -> None:
        """Write an outcome's records, and count it."""
        redos = self.failed_redos.add(outcome.failed_redos)
        if self._write([*outcome.records, *outcome.refreshed, *outcome.side_files, *redos]):
            self.on_records(outcome.records)
        summary = self._summary
        summary.skipped += outcome.skipped
        summary.copied += outcome.copied
        summary.kept += len(outcome.failed_redos)
        for record in (*outcome.records, *outcome.failed_redos):
            summary.totals.add(record)
        for record in outcome.failed_redos:  # The manifest does not list these.
            assert record.error
            message = "%s failed, and keeps its earlier output: %s"
            logger.warning(message, record.source, record.error.message)
        for warning in outcome.warnings:
            logger.warning("%s", warning)

    def _write(self, lines: Sequence[msgspec.Struct]) -> bool:
        if not lines or self._run.options.dry_run:
            return False
        self.open()
        self.journal.add(lines)
        return True

    def settle(self, source: str) -> None:
        """Withdraw a source's failed redo from an earlier run, since this run has dealt with it."""
        if lines := self.failed_redos.settle(source):
            self._write(lines)

    def add_finished(self, job: Job, result: Outcome | VideoError) -> None:
        """Record what came of a job. An error means that its worker reached no outcome."""
        self.settle(job.source.name)
        if isinstance(result, Outcome):
            self.archives.add_finished(job, result)
        elif job.source.is_video:  # The source was not read, so this deletes nothing.
            self.archives.add_finished(
                job, conclude(self._run, job, [], dict.fromkeys(job.spans, result))
            )
        else:
            self.add(Outcome(warnings=[f"{job.source.name} was not copied: {result}"]))
        self._summary.videos_finished += job.source.is_video

    def add_video_count(self, videos: int, share: Shard) -> None:
        if not self._run.options.dry_run:
            self.open()
            write_video_count(self._out, videos, share, self._run.id)

    def _remove_temporary_files(self) -> None:
        for folder in {self._out.temporary_folder, scratch_folder()}:
            remove_temporary_files(folder, self._run.id)

    def _save_after_interruption(self, *, storage_works: bool) -> None:
        """Keep what was finished, in the little time that a stopped run has."""
        is_local = self._out.local_path("") is not None
        with suppress(StorageError):
            if is_local or storage_works:
                self.journal.finish()
            if is_local and storage_works:
                names = [SNAPSHOT, *(journal.name for journal in list_journals(self._out))]
                stats = map(self._out.stat, names)
                # The next run merges them otherwise.
                if sum(stat.size for stat in stats if stat) < QUICK_MERGE_BYTES:
                    merge_journals(self._out, self._run.id)
