"""The writing of a run's header and records to OUT, and the merge of the manifest at its end."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Self, TypeVar

import msgspec

from vidprep.compression.job import ONE_SKIPPED, Run, Work
from vidprep.compression.output_check import check_no_rival, header_for, recipe_differences
from vidprep.compression.result import Summary
from vidprep.compression.stored import Stored
from vidprep.errors import StorageError, logger
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.header import Header, claimed
from vidprep.manifest.journal import Journal, list_journals
from vidprep.manifest.merge import merge_journals
from vidprep.manifest.records import Gone, was_found
from vidprep.manifest.shard_notes import QUICK_MERGE_BYTES, leave, mark_at_work, write_video_count
from vidprep.sources.fetching import Fetcher
from vidprep.sources.shard import Shard
from vidprep.sources.vanished import VanishedCheck
from vidprep.storage.own_files import (
    HEADER,
    SNAPSHOT,
    remove_temporary_files,
    scratch_folder,
    touch_temporary_files,
)
from vidprep.version import __version__

T = TypeVar("T")
_TOUCH_SECONDS = 3600


class Recorder:
    """The writer of a run's records. It touches OUT only when it must, and never in a dry run."""

    def __init__(self, run: Run, stored: Stored, summary: Summary) -> None:
        self._run, self._out, self._stored, self.summary = run, run.out, stored, summary
        self._journal, self._touched = Journal(run.out, run.id), time.monotonic()
        self.failed_redos = FailedRedos(stored.index.failed_redos())
        self._folders = {run.out.temporary_folder, scratch_folder()}
        self._is_open = self._is_at_work = False
        self.updates_index = True
        """Whether new lines go into the index too, for later steps of the run to read."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not self._is_open:
            return
        self._remove_temporary_files()
        if error is None:
            self._journal.close()
            if leave(self._out, self._run.options.shard):
                merge_journals(self._out)
            check_no_rival(self._run)  # NFS caching may have hidden a rival's claim.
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
            settings = run.recipe.digest, str(run.layout), run.layout.keeps_tars, run.source.store
            with claimed(self._out, ascii(settings)):
                self._update_header(check_no_rival(run, is_new=True))
        self._is_open = True
        self._remove_temporary_files()

    def opening(self, found: Iterable[T]) -> Iterator[T]:
        """Yield each item after opening OUT, since `ignores_case` needs the header to exist."""
        for each in found:
            self.open()
            yield each

    def _update_header(self, stored: Header | None) -> None:
        wanted = header_for(self._run)
        if stored and stored.source != wanted.source:
            logger.info("the source root was %s and is now %s", stored.source, wanted.source)
        sources = attrgetter("source", "exclude", "frame_folders")
        if stored and not recipe_differences(stored, wanted):
            if sources(stored) == sources(wanted):
                return
            # The command that made OUT must go on resuming it, whichever profile this run names.
            wanted = msgspec.structs.replace(wanted, profile=stored.profile)
        import av

        versions = {
            "vidprep": __version__,
            "ffmpeg": av.ffmpeg_version_info,
            "pyav": av.__version__,
        }
        if binary := getattr(self._run.engine, "binary", None):
            versions["ffmpeg_binary"] = binary.version
        self._out.write(HEADER, msgspec.structs.replace(wanted, versions=versions).encode())

    def begin_work(self) -> None:
        if not self._is_at_work:
            self._is_at_work = True
            self.open()  # Opening deletes this run's temporary files, so it must come first.
            mark_at_work(self._out, self._run.options.shard, self._run.id)

    def keep_alive(self) -> None:
        """Rotate the journal, and touch temporary files so that other machines leave them alone."""
        self._journal.rotate()
        if time.monotonic() - self._touched > _TOUCH_SECONDS:
            self._touched = time.monotonic()
            for folder in self._folders:
                touch_temporary_files(folder, self._run.id)

    def add(self, works: Iterable[Work]) -> None:
        """Write each outcome's lines to the journal, count them, and log its warnings."""
        for item, job, outcome in works:
            if item and not job and (settled := self.failed_redos.settle(item.name)):
                self._write(settled)
            if outcome is ONE_SKIPPED:
                self.summary.skipped += 1
                continue
            lines = [*outcome.records, *outcome.notes]
            if lines and self.updates_index:
                self._stored.index.add(lines)
            if lines or outcome.failed_redos:
                self._write([*lines, *self.failed_redos.add(outcome.failed_redos)])
            self.summary.add(outcome)
            for record in outcome.failed_redos:  # The manifest does not list these.
                message = "%s failed, and keeps its earlier output: %s"
                logger.warning(message, record.source, record.error.message)
            for warning in outcome.warnings:
                logger.warning("%s", warning)

    def _write(self, lines: Sequence[msgspec.Struct]) -> None:
        if not self._run.options.dry_run:
            self.open()
            self._journal.add(lines)

    def end_search(self, fetcher: Fetcher, videos: int, share: Shard) -> None:
        """Count recorded sources that are gone, and store `videos` as the size of shard `share`."""
        check, index = VanishedCheck(fetcher), self._stored.index
        for name in index.unseen_sources():
            found = (old for old in index.records_of(name) if was_found(old))
            old = next((old for old in found if not isinstance(old, Gone)), None)
            if old and self._run.options.shard.holds(old.archive_name or name):
                self.summary.vanished += check.is_gone(name)
        for name in filter(check.is_gone, self.failed_redos.unsettled):
            self._write(self.failed_redos.settle(name))
        if not self._run.options.dry_run:
            self.open()
            write_video_count(self._out, videos, share)

    def _remove_temporary_files(self) -> None:
        for folder in self._folders:
            remove_temporary_files(folder, self._run.id)

    def _save_after_interruption(self, *, storage_works: bool) -> None:
        """Close the journal, and merge a small local manifest. Ignore storage errors."""
        with suppress(StorageError):
            if self._out.is_local or storage_works:
                self._journal.close()
            if self._out.is_local and storage_works:
                names = [SNAPSHOT, *(journal.name for journal in list_journals(self._out))]
                stats = map(self._out.stat, names)
                # The next run merges them otherwise.
                if sum(stat.size for stat in stats if stat) < QUICK_MERGE_BYTES:
                    merge_journals(self._out)
