"""Feeding an executor, and recording what it finishes."""

import logging
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from vidprep.corpus.owner import scratch_folder
from vidprep.corpus.source import Fetcher
from vidprep.corpus.status import Tally
from vidprep.errors import StorageError, VideoError, cause
from vidprep.records import Record
from vidprep.run.destination import Destination
from vidprep.run.executor import Executor
from vidprep.run.job import Context, Job, Outcome
from vidprep.run.limits import usable_cores
from vidprep.run.resume import Step

logger = logging.getLogger("vidprep")
_TICK_SECONDS = 0.1
_PLANNED_EXAMPLES = 20


@dataclass(frozen=True)
class Progress:
    """How far a run is, in videos. `total` grows until the search has ended."""

    done: int
    total: int
    failed: int
    skipped: int
    searching: bool


class _Backlog:
    """Jobs that wait on disk, so that the search can run ahead of the work in flat memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._next = self.count = 0

    def put(self, job: Job) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(0, os.SEEK_END)
            pickle.dump(job, self._file)
            self._file.flush()
        except OSError as error:
            raise StorageError(f"cannot write to {scratch_folder()}: {cause(error)}") from None
        self.count += 1

    def take(self) -> Job:
        assert self._file
        self._file.seek(self._next)
        job: Job = pickle.load(self._file)
        self._next, self.count = self._file.tell(), self.count - 1
        return job

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()


class Dispatcher:
    def __init__(
        self,
        context: Context,
        executor: Executor,
        destination: Destination,
        fetcher: Fetcher,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self._context, self._executor, self._destination = context, executor, destination
        self._fetcher, self._progress, self._dry_run = fetcher, progress, context.options.dry_run
        self._backlog = _Backlog()
        self._running = self._copies = self._done = self._total = 0
        self._max_copies = 2 * (context.options.jobs or usable_cores())
        self._next_tick = 0.0
        self._searching = True
        self.tally = Tally()
        self.skipped = self.copied = self.pending = 0
        self.planned: list[tuple[str, str]] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        """However the block ends, the workers are stopped and what they finished is recorded."""
        try:
            yield
            self._executor.close()
        except BaseException as error:
            storage_works = not isinstance(error, StorageError)
            try:
                self._executor.close()
                with suppress(StorageError):
                    self._collect()
            finally:
                self._destination.abort(storage_works=storage_works)
            raise
        self._destination.close()

    def take(self, step: Step) -> None:
        self.skipped += step.skipped
        self.record(step.records)
        job = step.job
        if job and self._dry_run:
            self.pending += len(job.spans) * job.source.is_video
            if job.source.is_video and len(self.planned) < _PLANNED_EXAMPLES:
                self.planned.append((job.source.name, job.name))
        elif job:
            self._destination.open()
            self._total += job.source.is_video
            if job.source.kind == "tar.gz" and self._executor.is_local:
                self._submit_with_copy(job)
            elif self._backlog.count or self._running >= self._executor.window:
                self._backlog.put(job)
            else:
                self._submit(job)
        if self._executor.finished or time.monotonic() > self._next_tick:
            self._tick(0)

    def _submit(self, job: Job) -> None:
        self._running += 1
        self._executor.submit(self._context, job)

    def _submit_with_copy(self, job: Job) -> None:
        """A gzip stream passes only once, so its members wait in scratch space, a few at a time."""
        while self._copies >= self._max_copies:
            self._tick(_TICK_SECONDS)
        folder = scratch_folder() if job.source.is_video else self._context.out.temporary_folder
        try:
            job.source.copy = self._fetcher.copy(job.source, folder)
        except VideoError as error:
            self._conclude(job, error)
        else:
            self._copies += 1
            self._submit(job)

    def record(self, records: list[Record]) -> None:
        if records and not self._dry_run:
            self._destination.add(records)
        for record in records:
            self.tally.add(record)

    def _conclude(self, job: Job, outcome: Outcome) -> None:
        if not job.source.is_video:
            if isinstance(outcome, VideoError):
                logger.warning("%s was not copied: %s", job.source.name, outcome)
            self.copied += not isinstance(outcome, VideoError)
            return
        if isinstance(outcome, VideoError):
            for prior in job.replaces:  # It no longer matches its source or the recipe.
                if prior.output:
                    self._context.out.remove(prior.output)
            outcome = [job.failure(self._context, span, outcome) for span in job.spans]
        self.record([*outcome, *job.retirements(self._context, outcome)])
        self._done += 1

    def _collect(self) -> None:
        finished = self._executor.finished
        while finished:
            # Taken off only afterwards: if a signal comes between, it is recorded twice, not never.
            job, outcome = finished[0]
            self._conclude(job, outcome)
            finished.popleft()
            self._running -= 1
            if job.source.copy:
                self._copies -= 1
                with suppress(OSError):
                    os.unlink(job.source.copy)

    def _tick(self, seconds: float) -> None:
        self._executor.wait(seconds, is_last=not self._searching and not self._backlog.count)
        self._collect()
        while self._backlog.count and self._running < self._executor.window:
            self._submit(self._backlog.take())
        self._destination.journal.tick()
        self._next_tick = time.monotonic() + _TICK_SECONDS
        if self._progress and not self._dry_run:
            failed = self.tally.failed
            self._progress(Progress(self._done, self._total, failed, self.skipped, self._searching))

    def finish(self) -> None:
        """The search has ended: see every job through."""
        self._searching = False
        while self._running or self._backlog.count:
            self._tick(_TICK_SECONDS)

    def close(self) -> None:
        self._backlog.close()
