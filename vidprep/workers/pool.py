"""The local executor: joblib threads that each drive one child process."""

import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from vidprep.errors import ProcessRefused, logger
from vidprep.workers.child import Cancelled, Child, MemoryBudget, cancel_all
from vidprep.workers.executor import Executor, Task
from vidprep.workers.limits import spare_tasks

T = TypeVar("T")
R = TypeVar("R")

_JOBLIB_THREADS = 4
_WORKER_MEMORY = 80 << 20  # Bytes that a worker needs before it opens a video.
# The first task waits this long for tasks of a higher priority to be submitted.
_GATHER_SECONDS = 0.3
_MAX_DECODER_THREADS = 8
# The last worker keeps asking this long for a process that the system refuses.
_RETRY_SECONDS = 30


@dataclass(eq=False)
class _MapTask(Task):
    function: Callable[[Child, Any], Any]
    item: Any

    def run(self, child: Child) -> Any:
        return self.function(child, self.item)


class Pool(Executor):
    """An executor with up to `cores` local child processes, each of which first imports `modules`.

    `memory`, in bytes, limits the number of workers and of open videos. `transfers` doubles the
    workers, so that some download or upload while `cores` of them encode.
    """

    is_local = True

    def __init__(
        self, cores: int, *modules: str, memory: int | None = None, transfers: bool = False
    ) -> None:
        super().__init__()
        self._cores = cores
        workers, budget = cores * (2 if transfers else 1), None
        if memory:
            workers = max(1, min(workers, memory // (2 * _WORKER_MEMORY)))
            budget = MemoryBudget(max(1, memory - workers * _WORKER_MEMORY))
        if workers < cores:
            logger.info("the memory limit allows %d of %d workers", workers, cores)
        shared = threading.Semaphore(cores) if transfers else None
        self.children = [Child(*modules, memory=budget, cores=shared) for _ in range(workers)]
        """Worker processes, which the pool's owner may call directly while no task is pending."""
        self._queue: list[tuple[int, int, Task]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._first_submitted = 0.0
        self._threads: Iterator[None] | None = None
        self._active = 0
        self._running: dict[Child, Task] = {}
        self._is_last = self._was_refused = self._is_closed = False
        self._fatal: BaseException | None = None
        # Released to wake `wait`. An Event would do, but can break if a signal interrupts it.
        self._wake_up = threading.Lock()
        self._wake_up.acquire()

    @property
    def capacity(self) -> int:
        return max(256, 8 * len(self.children))

    @property
    def underway(self) -> float:
        return sum(child.share_done for child in self.children)

    def submit(self, task: Task) -> None:
        self._first_submitted = self._first_submitted or time.monotonic()
        with self._changed:
            heapq.heappush(self._queue, (-task.priority, next(self._order), task))
            self._changed.notify()

    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        self._is_last = is_last
        is_due = seconds > 0 or time.monotonic() - self._first_submitted > _GATHER_SECONDS
        if self._queue and not self._active and is_due:
            self.start(is_last=is_last)
        if self._queue and self._active and self._threads is None and seconds:
            self._run_next(self.children[0])  # No worker thread could be started.
        if seconds and not self.finished:
            self._wake_up.acquire(timeout=seconds)
        if self._fatal:
            raise self._fatal

    def _wake_owner(self) -> None:
        with suppress(RuntimeError):  # A wake-up is already pending.
            self._wake_up.release()

    def warm_up(self) -> None:
        if not self._active:
            self.start()

    def map(self, function: Callable[[Child, T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield `function(child, item)` for each item in order, taking only a few items ahead."""
        pending: deque[Task] = deque()
        results: dict[Task, R] = {}

        def oldest_result() -> R:
            while pending[0] not in results:
                self.wait(1)
                results.update(self.finished.popleft() for _ in range(len(self.finished)))
            return results.pop(pending.popleft())

        for item in items:
            pending.append(_MapTask(function, item))
            self.submit(pending[-1])
            if len(pending) >= 4 * len(self.children):
                yield oldest_result()
        while pending:
            yield oldest_result()

    def start(self, *, is_last: bool = False) -> None:
        """Start as many workers as the system grants. `wait` does this when it is first needed."""
        wanted = min(len(self.children), len(self._queue)) if is_last else len(self.children)
        spare = spare_tasks(2 * wanted + _JOBLIB_THREADS)
        granted = max(0, spare - _JOBLIB_THREADS) // 2
        if granted < wanted:
            self._was_refused = True
            _warn_of_refusal(max(1, granted))
        elif is_last and wanted == len(self._queue):
            for *_, task in self._queue:
                task.threads = min(self._cores // wanted or 1, _MAX_DECODER_THREADS)
        self._active = max(1, granted)
        del self.children[self._active :]
        if not granted:
            return
        with suppress(ProcessRefused):
            for child in self.children:  # They boot while joblib loads.
                child.start()
        if granted == 1:  # joblib would run its loop in this thread, and is slow to import.
            self._threads = ThreadPoolExecutor(1).map(self._run_tasks, self.children)
            return
        from joblib import Parallel, delayed

        parallel = Parallel(granted, backend="threading", return_as="generator")
        self._threads = parallel([delayed(self._run_tasks)(child) for child in self.children])

    def _run_tasks(self, child: Child) -> None:
        try:
            while self._run_next(child):
                pass
        except Cancelled:
            pass
        except BaseException as error:  # noqa: BLE001 (raised again in the owner's thread)
            self._fatal = self._fatal or error
        finally:
            child.close()
            self._wake_owner()

    def _run_next(self, child: Child) -> bool:
        """Run the next queued task on `child`, and return False if this worker should stop."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            if self._is_closed or self._fatal:
                return False
            *_, task = heapq.heappop(self._queue)
            self._running[child] = task
        child.grants_cores = partial(self._grant_cores, task)
        try:
            return self._run_task(child, task)
        finally:
            with self._changed:
                del self._running[child]

    def _grant_cores(self, task: Task, count: int) -> bool:
        """Tell whether a task may use `count` cores. The last tasks are given idle cores."""
        with self._changed:
            others = sum(each.threads for each in self._running.values() if each is not task)
            is_ending = self._is_last and not self._queue and not self._was_refused
            if is_ending and others + count <= self._cores:
                task.threads = max(task.threads, count)
            return count <= task.threads

    def _run_task(self, child: Child, task: Task) -> bool:
        deadline = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                self.finished.append((task, task.run(child)))
            except ProcessRefused as error:
                task.threads, self._was_refused = 1, True
                with self._changed:
                    if self._active > 1:
                        self._active -= 1
                        _warn_of_refusal(self._active)
                        self.submit(task)
                        return False
                if time.monotonic() > deadline:
                    raise ProcessRefused(
                        f"the system refuses even one worker ({error}); see `vidprep doctor`"
                    ) from None
                time.sleep(0.2)
            else:
                self._wake_owner()
                return True

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        cancel_all(self.children)
        threads, self._threads = self._threads, None
        for _ in threads or ():
            pass
        for child in self.children:
            child.close()


def _warn_of_refusal(workers: int) -> None:
    logger.warning(
        "the system refuses more processes or threads; carrying on with fewer workers (%d)", workers
    )
