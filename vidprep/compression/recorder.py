"""The writing of a run's header and records to OUT, and the merge of the manifest at its end."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Self

import msgspec

from vidprep.compression.job import Job, Outcome, RemainingWork, Run
from vidprep.compression.kept_archives import KeptArchives
from vidprep.compression.output_check import check_no_rival, header_for, recipe_differences
from vidprep.compression.publish import conclude
from vidprep.compression.result import Summary
from vidprep.compression.stored import Stored
from vidprep.errors import StorageError, VideoError, logger
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.header import Header, claimed
from vidprep.manifest.journal import Journal, list_journals
from vidprep.manifest.merge import merge_journals
from vidprep.manifest.records import RETIRED, was_found
from vidprep.manifest.shard_notes import QUICK_MERGE_BYTES, leave, mark_at_work, write_video_count
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import enclosing_archives
from vidprep.sources.shard import Shard
from vidprep.sources.source import Source
from vidprep.sources.vanished import VanishedCheck
from vidprep.storage.own_files import HEADER, SNAPSHOT, remove_temporary_files, scratch_folder
from vidprep.version import __version__


class Recorder:
    """The writer of a run's records. It touches OUT only when it must, and never in a dry run."""

    def __init__(self, run: Run, stored: Stored, summary: Summary) -> None:
        self._run, self._out, self._stored, self._summary = run, run.out, stored, summary
        self.journal = Journal(run.out, run.id)
        self._archives = KeptArchives(run, stored, self.add)
        self._failed_redos = FailedRedos(stored.index.failed_redos())
        self._is_open = self._is_at_work = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self._is_open:
            return
        self._remove_temporary_files()
        if error is None:
            self.journal.finish()
            if leave(self._out, self._run.options.shard):
                merge_journals(self._out)
            check_no_rival(self._run)  # A claim may have been hidden, as by NFS's caches.
        else:
            self._save_after_interruption(storage_works=not isinstance(error, StorageError))

    def open(self) -> None:
        """Create OUT and bring its header up to date, before anything else is written there."""
        if self._is_open or self._run.options.dry_run:
            return
        self._out.create()
        if self._stored.header:
            self._update_header(self._stored.header)
        else:
            run = self._run
            settings = f"{run.recipe.digest} {run.layout} {run.layout.keeps_tars}"
            with claimed(self._out, settings):
                self._update_header(check_no_rival(run))
        self._is_open = True
        self._remove_temporary_files()

    def _update_header(self, stored: Header | None) -> None:
        wanted = header_for(self._run)
        if stored and stored.source != wanted.source:
            logger.info("the source root was %s and is now %s", stored.source, wanted.source)
        sources = attrgetter("source", "exclude", "frame_folders")
        is_same = stored and sources(stored) == sources(wanted)
        if stored is None or not is_same or recipe_differences(stored, wanted):
            # The command that made OUT must go on resuming it, whichever profile this run names.
            made_it = wanted if stored is None or recipe_differences(stored, wanted) else stored
            header = msgspec.structs.replace(
                wanted, profile=made_it.profile, versions=self._versions()
            )
            self._out.write(HEADER, header.encode())

    def begin_work(self) -> None:
        """Create OUT and its header if needed, and mark this shard as running."""
        self.open()
        if not self._is_at_work:
            self._is_at_work = True
            mark_at_work(self._out, self._run.options.shard, self._run.id)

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
        """Write an outcome's records to the journal, count them, and log its warnings."""
        self._summary.skipped += outcome.skipped
        if outcome.is_only_skips:
            return
        redos = self._failed_redos.add(outcome.failed_redos)
        lines = [*outcome.records, *outcome.refreshed, *outcome.side_files, *redos]
        if self._write(lines) and self._run.layout.has_own_captions:  # Those need the clips' names.
            self._stored.index.add(outcome.records)
        summary = self._summary
        summary.copied += outcome.copied
        summary.kept += len(outcome.failed_redos)
        for record in (*outcome.records, *outcome.failed_redos):
            summary.add(record)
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

    def _settle(self, source: str) -> None:
        """Withdraw any note from an earlier run that this source failed to re-encode."""
        self._write(self._failed_redos.settle(source))

    def add_found(self, work: RemainingWork) -> None:
        """Record the skips and failures of a source that are known without encoding."""
        if not work.job:
            self._settle(work.item.name)
        self._archives.add_found(work)

    def end_archive(self, archive: Source) -> None:
        """With `keep_archives`, note that a tar is fully listed, so its output can be written."""
        if self._run.layout.keeps_tars and not self._run.options.dry_run:
            self.open()
            self._settle(archive.name)
            self._archives.end(archive)

    def add_finished(self, job: Job, result: Outcome | VideoError) -> None:
        """Record a job's Outcome. A VideoError fails all of a video, but only warns of a copy."""
        self._settle(job.source.name)
        if isinstance(result, VideoError) and job.source.is_video:
            # The source was not read, so this deletes nothing.
            result = conclude(self._run, job, [], dict.fromkeys(job.spans, result))
        elif isinstance(result, VideoError):
            result = Outcome(warnings=[f"{job.source.name} was not copied: {result}"])
        self._archives.add_finished(job, result)
        self._summary.videos_finished += job.source.is_video

    def end_search(self, fetcher: Fetcher, videos: int, share: Shard) -> None:
        """Count recorded sources that are gone, and store `videos` as the size of shard `share`."""
        check = VanishedCheck(fetcher, whole_tars=self._run.layout.keeps_tars)
        index = self._stored.index
        for name in index.unseen_sources():
            if self._run.options.shard.holds(next(iter(enclosing_archives(name)), name)):
                records = (each for each in index.records_of(name) if each.status != RETIRED)
                if any(map(was_found, records)) and check.is_gone(name):
                    self._summary.vanished += 1
        for name in filter(check.is_gone, self._failed_redos.unsettled):
            self._settle(name)
        if not self._run.options.dry_run:
            self.open()
            write_video_count(self._out, videos, share)

    def _remove_temporary_files(self) -> None:
        for folder in {self._out.temporary_folder, scratch_folder()}:
            remove_temporary_files(folder, self._run.id)

    def _save_after_interruption(self, *, storage_works: bool) -> None:
        """Close the journal, and merge a small local manifest. Ignore storage errors."""
        is_local = self._out.local_path("") is not None
        with suppress(StorageError):
            if is_local or storage_works:
                self.journal.finish()
            if is_local and storage_works:
                names = [SNAPSHOT, *(journal.name for journal in list_journals(self._out))]
                stats = map(self._out.stat, names)
                # The next run merges them otherwise.
                if sum(stat.size for stat in stats if stat) < QUICK_MERGE_BYTES:
                    merge_journals(self._out)
