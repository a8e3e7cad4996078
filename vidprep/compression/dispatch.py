"""The sending of a run's jobs to workers, and the collecting of their outcomes."""

import os
import pickle
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from vidprep.compression.job import Job, Outcome, Run, Work
from vidprep.compression.publish import conclude
from vidprep.compression.recorder import Recorder
from vidprep.errors import StorageError, VideoError, cause
from vidprep.sources.fetching import Fetcher
from vidprep.storage.own_files import scratch_folder
from vidprep.workers.executor import Call, Executor
from vidprep.workers.limits import usable_cores

WORKER_MODULE = "vidprep.compression.work"
_POLL_SECONDS = 0.1


class _Backlog:
    """A queue of jobs in a temporary file, so that finding sources can run ahead in flat memory."""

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
    """The feeder of jobs to an executor."""

    def __init__(self, run: Run, executor: Executor, fetcher: Fetcher, recorder: Recorder) -> None:
        self._run, self._executor, self._fetcher = run, executor, fetcher
        self._recorder, self._summary, self._backlog = recorder, recorder.summary, _Backlog()
        self._running = self._copies = 0
        self._max_copies = 2 * (run.options.jobs or usable_cores())
        self._next_poll = 0.0

    def carry_out(self, works: Iterable[Work]) -> Iterator[Work]:
        """Yield each Work as it comes. If it has a job, yield it again with that job's outcome."""
        for work in works:
            yield work
            if work.job:
                yield from self._start(work.job)
            if self._executor.finished or time.monotonic() > self._next_poll:
                yield from self._poll(0, searching=True)
        while self._running or self._backlog.count:
            yield from self._poll(_POLL_SECONDS, searching=False)

    def close(self) -> None:
        """Stop the workers. If an error has cut the run short, record the jobs that finished."""
        self._backlog.close()
        self._executor.close()
        with suppress(StorageError):
            self._recorder.add(work for work in self._finished() if not work.outcome.unpublished)

    def _start(self, job: Job) -> Iterator[Work]:
        if self._run.options.dry_run:
            self._summary.add_planned(job)
            return
        self._recorder.begin_work()
        self._summary.videos_started += job.source.is_video
        if job.source.is_read_in_order and self._executor.is_local:
            yield from self._submit_copy(job)
        elif self._backlog.count or self._running >= self._executor.capacity:
            self._backlog.put(job)
        else:
            self._submit(job)

    def _submit(self, job: Job) -> None:
        self._running += 1
        run, timeout = self._run, self._run.options.stall_timeout
        # Large videos go first, so that none runs alone at the end. Members of kept tars stay in
        # order, because a tar cannot be written until all of them are done.
        priority = 0 if run.layout.keeps_tars else job.source.size
        self._executor.submit(
            Call(job.function, (run, job), timeout, job, priority, takes_threads=True)
        )

    def _submit_copy(self, job: Job) -> Iterator[Work]:
        """Start a job on a copy of its source, so that its archive is read only once."""
        while self._copies >= self._max_copies:
            yield from self._poll(_POLL_SECONDS, searching=True)
        folder = scratch_folder() if job.source.is_video else self._run.out.temporary_folder
        try:
            job.source.copy = self._fetcher.copy(job.source, folder)
        except VideoError as error:
            self._run.source.check_reachable()
            yield self._ended(job, error)
        else:
            self._copies += 1
            self._submit(job)

    def _ended(self, job: Job, result: Outcome | VideoError) -> Work:
        """Return a job's result. A VideoError fails a video, but for a side file only warns."""
        self._summary.videos_finished += job.source.is_video
        if isinstance(result, VideoError) and job.source.is_video:
            result = conclude(self._run, job, {}, dict.fromkeys(job.spans, result))
        elif isinstance(result, VideoError):
            result = Outcome(warnings=[f"{job.source.name} was not copied: {result}"])
        return Work(job.source, None, result)

    def _finished(self) -> Iterator[Work]:
        finished = self._executor.finished
        while finished:
            # Popped after the yield, so a signal may record a result twice, but cannot lose it.
            task, result = finished[0]
            assert isinstance(task, Call)
            yield self._ended(task.subject, result)
            finished.popleft()
            self._running -= 1
            if copy := task.subject.source.copy:
                self._copies -= 1
                with suppress(OSError):
                    os.unlink(copy)

    def _poll(self, seconds: float, *, searching: bool) -> Iterator[Work]:
        self._executor.wait(seconds, is_last=not searching and not self._backlog.count)
        yield from self._finished()
        while self._backlog.count and self._running < self._executor.capacity:
            self._submit(self._backlog.take())
        self._recorder.keep_alive()
        self._next_poll = time.monotonic() + _POLL_SECONDS
        self._summary.report_progress(searching=searching, underway=self._executor.underway)
