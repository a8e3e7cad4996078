"""The sending of a run's jobs to workers, and of their outcomes to the recorder."""

import os
import pickle
import tempfile
import time
from contextlib import suppress
from typing import IO, Self

from vidprep.compression.job import Job, RemainingWork, Run
from vidprep.compression.recorder import Recorder
from vidprep.compression.result import Summary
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
    """The feeder of jobs to an executor. On exit, it stops it and records the finished jobs."""

    def __init__(
        self, run: Run, executor: Executor, fetcher: Fetcher, recorder: Recorder, summary: Summary
    ) -> None:
        self._run, self._executor, self._fetcher = run, executor, fetcher
        self._recorder, self._summary = recorder, summary
        self._backlog = _Backlog()
        self._running = self._copies = 0
        self._max_copies = 2 * (run.options.jobs or usable_cores())
        self._next_poll = 0.0
        self._searching = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._backlog.close()
        self._executor.close()
        with suppress(StorageError):  # Jobs are left only if another error is on its way out.
            self._record_outcomes()

    def start(self, work: RemainingWork) -> None:
        """Record a source's known skips and failures, and queue its job. A dry run counts it."""
        self._recorder.add_found(work)
        if (job := work.job) is None:
            return
        if self._run.options.dry_run:
            self._summary.add_planned(job)
            return
        self._recorder.begin_work()
        self._summary.videos_started += job.source.is_video
        if job.source.is_read_in_order and self._executor.is_local:
            self._submit_copy(job)
        elif self._backlog.count or self._running >= self._executor.capacity:
            self._backlog.put(job)
        else:
            self._submit(job)

    def record_finished_jobs(self) -> None:
        """Record the jobs that have finished so far, without waiting for any."""
        if self._executor.finished or time.monotonic() > self._next_poll:
            self._poll(0)

    def record_remaining_jobs(self) -> None:
        """Wait for every job and record it, telling the executor that no more are expected."""
        self._searching = False
        while self._running or self._backlog.count:
            self._poll(_POLL_SECONDS)

    def _submit(self, job: Job) -> None:
        self._running += 1
        run, function = self._run, f"{WORKER_MODULE}:do_job"
        # Large videos go first, so that the run does not end on one. But a tar waits for its last.
        priority = 0 if run.layout.keeps_tars else job.source.size
        timeout = run.options.stall_timeout
        self._executor.submit(
            Call(function, (run, job), timeout, job, priority, takes_threads=True)
        )

    def _submit_copy(self, job: Job) -> None:
        """Start a job on a copy of its source, so that its archive is read only once."""
        while self._copies >= self._max_copies:
            self._poll(_POLL_SECONDS)
        folder = scratch_folder() if job.source.is_video else self._run.out.temporary_folder
        try:
            job.source.copy = self._fetcher.copy(job.source, folder)
        except VideoError as error:
            self._run.source.check_reachable()
            self._recorder.add_finished(job, error)
        else:
            self._copies += 1
            self._submit(job)

    def _record_outcomes(self) -> None:
        finished = self._executor.finished
        while finished:
            # Taken off only afterwards: if a signal comes between, it is recorded twice, not never.
            task, outcome = finished[0]
            assert isinstance(task, Call)
            self._recorder.add_finished(task.subject, outcome)
            finished.popleft()
            self._running -= 1
            if copy := task.subject.source.copy:
                self._copies -= 1
                with suppress(OSError):
                    os.unlink(copy)

    def _poll(self, seconds: float) -> None:
        self._executor.wait(seconds, is_last=not self._searching and not self._backlog.count)
        self._record_outcomes()
        while self._backlog.count and self._running < self._executor.capacity:
            self._submit(self._backlog.take())
        self._recorder.journal.rotate()
        self._next_poll = time.monotonic() + _POLL_SECONDS
        self._summary.report_progress(searching=self._searching, underway=self._executor.underway)
