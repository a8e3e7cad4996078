"""This module runs tasks on a Dask cluster. Each drives a child process, as in the local pool."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from vidprep import extras
from vidprep.errors import ProcessRefused, UsageError, VideoError, VidprepError, cause
from vidprep.storage.temporary import remove_temporary_files, scratch_folder
from vidprep.workers.child import Child, cancel_all
from vidprep.workers.executor import Executor, Task
from vidprep.workers.limits import usable_memory
from vidprep.workers.memory import MemoryBudget

T = TypeVar("T")
_CONNECT_SECONDS = 10
_RESIZE_SECONDS = 5

# The state of one Dask worker process.
_lock = threading.Lock()
_budgets: dict[int | None, MemoryBudget] = {}
_idle: list[Child] = []
_busy: dict[Child, str] = {}


def _run_task(task: Task, modules: tuple[str, ...], memory: int | None, run_id: str) -> Any:
    with _lock:
        if memory not in _budgets:
            from distributed import get_worker

            own_share = get_worker().memory_manager.memory_limit or usable_memory()
            _budgets[memory] = MemoryBudget(memory or int(own_share * 0.8))
        child = _idle.pop() if _idle else Child(*modules, memory=_budgets[memory])
        _busy[child] = run_id
    try:
        return task.run(child)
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
    """A Cluster submits tasks to a Dask scheduler, given as its address or as a Client."""

    is_local = False

    def __init__(self, scheduler: Any, *modules: str, memory: int | None, run_id: str) -> None:
        super().__init__()
        self._distributed = extras.load("distributed", extra="dask", purpose="--scheduler")
        self._owns_client = not isinstance(scheduler, self._distributed.Client)
        try:
            self._client = (
                self._distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                if self._owns_client
                else scheduler
            )
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"cannot reach the Dask scheduler: {cause(error)}") from None
        self._modules, self._memory, self._run_id = modules, memory, run_id
        self._running: dict[Any, Task] = {}
        self._has_work_to_end = False
        self._capacity = 0
        self._sized_at = self._collected_at = -float("inf")

    def call(self, function: Callable[[], T]) -> T:
        result: T = self._client.submit(function, pure=False).result()
        return result

    @property
    def capacity(self) -> int:
        if time.monotonic() - self._sized_at > _RESIZE_SECONDS:  # Workers come and go.
            self._capacity = max(32, 3 * sum(self._client.nthreads().values()))
            self._sized_at = time.monotonic()
        return self._capacity

    def submit(self, task: Task) -> None:
        self._has_work_to_end = True
        arguments = task, self._modules, self._memory, self._run_id
        future = self._client.submit(
            _run_task, *arguments, pure=False, priority=task.priority, retries=2
        )
        self._running[future] = task

    def _collect(self) -> None:
        for future in [future for future in self._running if future.done()]:
            task = self._running.pop(future)
            try:
                self.finished.append((task, future.result()))
            except self._distributed.KilledWorker:
                message = "several Dask workers died while they held this video"
                self.finished.append((task, VideoError("crashed", message)))
            except ProcessRefused:
                self.submit(task)
            except VidprepError as error:
                self._fatal = error
            except Exception as error:  # noqa: BLE001 (whatever the cluster raises ends the run)
                self._fatal = VidprepError(f"the Dask cluster failed: {error!r}")

    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        if seconds:
            time.sleep(min(seconds, 0.02))
        if time.monotonic() - self._collected_at > 0.01:
            self._collect()
            self._collected_at = time.monotonic()
        super().wait(0)

    def close(self) -> None:
        has_work, self._has_work_to_end = self._has_work_to_end, False
        with suppress(Exception):  # The cluster may be gone.
            if has_work and self._client.status == "running":
                self._collect()
                self._client.cancel(list(self._running))
                self._client.run(_end_run, self._run_id, on_error="ignore")
        self._running.clear()
        if self._owns_client:
            self._client.close()
