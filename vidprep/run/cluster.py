"""Running jobs on a Dask cluster. Each task supervises a child process, as the local pool does."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from vidprep import extras
from vidprep.corpus.owner import scratch_folder, sweep
from vidprep.errors import Refused, UsageError, VideoError, VidprepError, cause
from vidprep.run.executor import Executor
from vidprep.run.job import Context, Job, Outcome
from vidprep.run.limits import usable_memory
from vidprep.run.supervisor import MemoryGate, Supervisor, stop_all

T = TypeVar("T")
_CONNECT_SECONDS = 10
_RESIZE_SECONDS = 5

# The state of one Dask worker process.
_lock = threading.Lock()
_gates: dict[int | None, MemoryGate] = {}
_idle: list[Supervisor] = []
_busy: dict[Supervisor, str] = {}


def _run_task(context: Context, job: Job, memory: int | None) -> Outcome:
    with _lock:
        if memory not in _gates:
            from distributed import get_worker

            own_share = get_worker().memory_manager.memory_limit or usable_memory()
            _gates[memory] = MemoryGate(memory or int(own_share * 0.8))
        supervisor = _idle.pop() if _idle else Supervisor(_gates[memory])
        _busy[supervisor] = context.owner
    try:
        return supervisor.run(context, job)
    finally:
        with _lock:
            del _busy[supervisor]
            if supervisor.child.is_dismissed:
                supervisor.child.close()
            else:
                _idle.append(supervisor)


def _end_run(owner: str) -> None:
    with _lock:
        running = [supervisor for supervisor, whose in _busy.items() if whose == owner]
        while _idle:
            _idle.pop().child.close()
    stop_all(running)
    sweep(scratch_folder(), owner)


class Cluster(Executor):
    is_local = False

    def __init__(self, scheduler: Any, memory: int | None) -> None:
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
        self._memory = memory
        self._running: dict[Any, tuple[Context, Job]] = {}
        self._owner: str | None = None
        self._window = 0
        self._sized_at = self._collected_at = -float("inf")

    def call(self, function: Callable[[], T]) -> T:
        result: T = self._client.submit(function, pure=False).result()
        return result

    @property
    def window(self) -> int:
        if time.monotonic() - self._sized_at > _RESIZE_SECONDS:  # Workers come and go.
            self._window = max(32, 3 * sum(self._client.nthreads().values()))
            self._sized_at = time.monotonic()
        return self._window

    def submit(self, context: Context, job: Job) -> None:
        self._owner = context.owner
        future = self._client.submit(
            _run_task, context, job, self._memory, pure=False, priority=job.source.size, retries=2
        )
        self._running[future] = context, job

    def _collect(self) -> None:
        for future in [future for future in self._running if future.done()]:
            context, job = self._running.pop(future)
            try:
                self.finished.append((job, future.result()))
            except self._distributed.KilledWorker:
                message = "several Dask workers died while they held this video"
                self.finished.append((job, VideoError("crashed", message)))
            except Refused:
                self.submit(context, job)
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
        owner, self._owner = self._owner, None
        with suppress(Exception):  # The cluster may be gone.
            if owner and self._client.status == "running":
                self._collect()
                self._client.cancel(list(self._running))
                self._client.run(_end_run, owner, on_error="ignore")
        self._running.clear()
        if self._owns_client:
            self._client.close()
