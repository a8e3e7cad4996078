"""Running jobs on this machine: joblib threads, each supervising one child process."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from vidprep.errors import Refused
from vidprep.run.child import Stopped
from vidprep.run.executor import Executor
from vidprep.run.job import Context, Job
from vidprep.run.limits import spare_tasks
from vidprep.run.supervisor import WORKER_MEMORY, MemoryGate, Supervisor, stop_all

logger = logging.getLogger("vidprep")
_JOBLIB_THREADS = 4
# How long the first job waits for larger ones to be found.
_GATHER_SECONDS = 0.3
_MAX_DECODER_THREADS = 8
_LAST_WORKER_PATIENCE = 30


class Pool(Executor):
    is_local = True

    def __init__(self, cores: int, memory: int) -> None:
        super().__init__()
        self._cores = cores
        self.workers = max(1, min(cores, memory // (2 * WORKER_MEMORY)))
        if self.workers < cores:
            logger.info("the memory limit allows %d of %d workers", self.workers, cores)
        self._gate = MemoryGate(max(1, memory - self.workers * WORKER_MEMORY))
        self._queue: list[tuple[int, int, Context, Job]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._first_submitted = 0.0
        self._supervisors: list[Supervisor] = []
        self._lanes: Iterator[None] | None = None
        self._active = 0
        self._is_closed = False

    @property
    def window(self) -> int:
        return max(256, 8 * self.workers)

    def submit(self, context: Context, job: Job) -> None:
        self._first_submitted = self._first_submitted or time.monotonic()
        with self._changed:
            # Large files first, so that the run does not end on one straggler.
            heapq.heappush(self._queue, (-job.source.size, next(self._order), context, job))
            self._changed.notify()

    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        is_due = seconds or time.monotonic() - self._first_submitted > _GATHER_SECONDS
        if self._queue and not self._supervisors and is_due:
            self._start(is_last)
        if self._queue and self._supervisors and self._lanes is None and seconds:
            self._take_one(self._supervisors[0])  # The system grants no thread for it.
        super().wait(seconds)

    def _start(self, is_last: bool) -> None:
        wanted = min(self.workers, len(self._queue)) if is_last else self.workers
        spare = spare_tasks(2 * wanted + _JOBLIB_THREADS)
        lanes = max(0, spare - _JOBLIB_THREADS) // 2
        if lanes < wanted:
            _say_refused(max(1, lanes))
        elif is_last and wanted == len(self._queue):
            for *_, job in self._queue:
                job.threads = min(self._cores // wanted, _MAX_DECODER_THREADS)
        self._active = max(1, lanes)
        self._supervisors = [Supervisor(self._gate) for _ in range(self._active)]
        if not lanes:
            return
        with suppress(Refused):
            for supervisor in self._supervisors:  # They boot while joblib loads.
                supervisor.child.start()
        from joblib import Parallel, delayed

        # With n_jobs=1, joblib would run the lane in this thread.
        parallel = Parallel(max(2, lanes), backend="threading", return_as="generator")
        self._lanes = parallel([delayed(self._lane)(each) for each in self._supervisors])

    def _lane(self, supervisor: Supervisor) -> None:
        try:
            while self._take_one(supervisor):
                pass
        except Stopped:
            pass
        except BaseException as error:  # noqa: BLE001 (raised again in the run's own thread)
            self._fatal = self._fatal or error
        finally:
            supervisor.child.close()
            self._news.set()

    def _take_one(self, supervisor: Supervisor) -> bool:
        """Run the next job. False when this lane should end."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            if self._is_closed or self._fatal:
                return False
            *_, context, job = heapq.heappop(self._queue)
        deadline = time.monotonic() + _LAST_WORKER_PATIENCE
        while True:
            try:
                self.finished.append((job, supervisor.run(context, job)))
            except Refused as error:
                job.threads = 1
                with self._changed:
                    if self._active > 1:
                        self._active -= 1
                        _say_refused(self._active)
                        self.submit(context, job)
                        return False
                if time.monotonic() > deadline:
                    raise Refused(
                        f"the system refuses even one worker ({error}); see `vidprep doctor`"
                    ) from None
                time.sleep(0.2)
            else:
                self._news.set()
                return True

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        stop_all(self._supervisors)
        lanes, self._lanes = self._lanes, None
        for _ in lanes or ():
            pass
        for supervisor in self._supervisors:
            supervisor.child.close()


def _say_refused(workers: int) -> None:
    logger.warning(
        "the system refuses more processes or threads; carrying on with fewer workers (%d)", workers
    )
