"""The Dask executor. Each task drives a child process on its worker, as in the local pool."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from vidprep import extras
from vidprep.errors import ProcessRefused, UsageError, VideoError, VidprepError, cause, logger
from vidprep.storage.own_files import remove_temporary_files, scratch_folder
from vidprep.urls import without_secrets_of
from vidprep.workers.child import Child, MemoryBudget, cancel_all
from vidprep.workers.executor import Executor, Task
from vidprep.workers.limits import usable_memory

T = TypeVar("T")
_CONNECT_SECONDS = 10
_RESIZE_SECONDS = 2
# Dask tries each submission three times.
_REFUSALS, _REFUSAL_PAUSE = 3, 1
_LOST = "the Dask scheduler has gone. Finished work is kept; run the same command again to resume"

# The state of one Dask worker process.
_lock = threading.Lock()
_budgets: dict[int | None, MemoryBudget] = {}
_idle: list[Child] = []
_busy: dict[Child, str] = {}


def _run_task(task: Task, modules: tuple[str, ...], memory: int | None, run_id: str) -> Any:
    with _lock:
        if memory not in _budgets:
            from distributed import get_worker

            worker_memory = get_worker().memory_manager.memory_limit or usable_memory()
            _budgets[memory] = MemoryBudget(memory or int(worker_memory * 0.8))
        child = _idle.pop() if _idle else Child(*modules, memory=_budgets[memory])
        _busy[child] = run_id
    try:
        return task.run(child)
    except ProcessRefused:
        time.sleep(_REFUSAL_PAUSE)  # Other tasks may end meanwhile, and free their processes.
        raise
    finally:
        with _lock:
            del _busy[child]
            if child.is_cancelled:
                child.close()
            else:
                _idle.append(child)


def _end_run(run_id: str) -> None:
    with _lock:
        running = [child for child, its_run in _busy.items() if its_run == run_id]
        while _idle:
            _idle.pop().close()
    cancel_all(running)
    remove_temporary_files(scratch_folder(), run_id)


class Cluster(Executor):
    """An executor that submits tasks to a Dask scheduler, given as an address or a Client."""

    is_local = False

    def __init__(self, scheduler: Any, *modules: str, memory: int | None, run_id: str) -> None:
        super().__init__()
        self._distributed = extras.load("distributed", extra="dask", purpose="a Dask scheduler")
        self._owns_client = not isinstance(scheduler, self._distributed.Client)
        self._client, self._restore = scheduler, ExitStack()
        if self._owns_client:  # Dask would log tracebacks for errors that we report in one line.
            for dask_log in map(logging.getLogger, ("distributed", "distributed.client")):
                self._restore.callback(dask_log.setLevel, dask_log.level)
                dask_log.setLevel(logging.CRITICAL)
            try:
                self._client = self._distributed.Client(
                    scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError, TypeError) as error:
                self._restore.close()
                why = without_secrets_of(
                    f"tcp://{str(scheduler).rpartition('://')[2]}", cause(error)
                )
                raise UsageError(f"cannot reach the Dask scheduler: {why}") from None
        self._modules, self._memory, self._run_id = modules, memory, run_id
        self._running: dict[Any, Task] = {}
        self._has_submitted = False
        self._capacity = 0
        self._has_warned_empty = False
        self._refusals: Counter[Task] = Counter()
        self._sized_at = self._collected_at = -float("inf")

    @contextmanager
    def _cluster_errors(self) -> Iterator[None]:
        """Turn any exception from Dask in the block into a one-line VidprepError."""
        if self._client.status != "running":
            raise VidprepError(_LOST)
        try:
            yield
        except VidprepError:
            raise
        except Exception as error:  # noqa: BLE001 (Dask's errors share no base class)
            if self._client.status != "running" or isinstance(error, OSError | CancelledError):
                raise VidprepError(_LOST) from None
            raise VidprepError(f"the Dask cluster failed: {error!r}") from None

    def call(self, function: Callable[[], T]) -> T:
        self._count_workers()
        with self._cluster_errors():
            result: T = self._client.submit(function, pure=False).result()
        return result

    def _count_workers(self) -> None:
        if time.monotonic() - self._sized_at < _RESIZE_SECONDS:  # Workers come and go.
            return
        with self._cluster_errors():
            threads = sum(self._client.nthreads().values())
        if not threads and not self._has_warned_empty:
            logger.warning("the Dask cluster has no workers; waiting for one to join")
        self._capacity, self._has_warned_empty = max(32, 3 * threads), not threads
        self._sized_at = time.monotonic()

    @property
    def capacity(self) -> int:
        self._count_workers()
        return self._capacity

    def submit(self, task: Task) -> None:
        self._has_submitted = True
        arguments = task, self._modules, self._memory, self._run_id
        with self._cluster_errors():
            future = self._client.submit(
                _run_task, *arguments, pure=False, priority=task.priority, retries=2
            )
        self._running[future] = task

    def _collect(self) -> None:
        for future in [future for future in self._running if future.done()]:
            task = self._running.pop(future)
            try:
                self.finished.append((task, future.result()))
                self._refusals.pop(task, None)
            except self._distributed.KilledWorker:
                message = "several Dask workers died while they held this video"
                self.finished.append((task, VideoError("crashed", message)))
            except ProcessRefused as error:
                self._refusals[task] += 1
                if self._refusals[task] == _REFUSALS:
                    raise ProcessRefused(
                        f"the Dask workers are refused a process again and again ({error}); "
                        "run `vidprep doctor` on one, or give each fewer threads"
                    ) from None
                self.submit(task)

    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        if seconds:
            time.sleep(min(seconds, 0.02))
        if time.monotonic() - self._collected_at > 0.01:
            with self._cluster_errors():
                self._collect()
            self._collected_at = time.monotonic()
        if self._running:
            self._count_workers()

    def close(self) -> None:
        has_work, self._has_submitted = self._has_submitted, False
        with suppress(Exception):  # The cluster may be gone.
            if has_work and self._client.status == "running":
                self._collect()
                self._client.cancel(list(self._running))
                self._client.run(_end_run, self._run_id, on_error="ignore")
        self._running.clear()
        if self._owns_client:
            with suppress(Exception):
                self._client.close(timeout=_RESIZE_SECONDS)
        self._restore.close()
