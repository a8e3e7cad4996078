"""Seeing one job through a child process: memory, crashes, stalls and stopping."""

import signal
import threading
import time
from collections.abc import Collection

from vidprep.errors import VideoError
from vidprep.run.child import Child, Stopped
from vidprep.run.job import Context, Job, Outcome, execute

WORKER_MEMORY = 80 << 20
"""What a worker needs before it opens a video."""
# The allocator keeps what a large video used, so its worker is replaced.
_LARGE_MEMORY = 200 << 20
_GRACE_SECONDS = 0.5


class MemoryGate:
    """Admits videos in the order that they ask. One too large for the budget runs alone."""

    def __init__(self, budget: int) -> None:
        self._free, self._budget = budget, budget
        self._changed = threading.Condition()
        self._turn = threading.Lock()

    def take(self, memory: int) -> None:
        with self._turn, self._changed:
            self._changed.wait_for(lambda: memory <= self._free or self._free == self._budget)
            self._free -= memory

    def give(self, memory: int) -> None:
        with self._changed:
            self._free += memory
            self._changed.notify_all()


class Supervisor:
    def __init__(self, gate: MemoryGate) -> None:
        self.child = Child("vidprep.run.work")
        self._gate = gate
        self._held = 0
        self.is_busy = False

    def _reserve(self, memory: int) -> None:
        self._gate.take(memory)
        self._held = memory
        if self.child.is_dismissed:
            raise Stopped

    def _attempt(self, context: Context, job: Job) -> Outcome:
        self.is_busy = True
        try:
            timeout = context.options.stall_timeout
            return self.child.call(execute, context, job, timeout=timeout, reserve=self._reserve)
        except VideoError as error:
            if self.child.is_dismissed:
                raise Stopped from None
            return error
        finally:
            if self._held > _LARGE_MEMORY or self.child.is_dismissed:
                self.child.close()
            self._gate.give(self._held)
            self._held, self.is_busy = 0, False

    def run(self, context: Context, job: Job) -> Outcome:
        outcome = self._attempt(context, job)
        if isinstance(outcome, VideoError) and outcome.kind == "crashed":
            job.threads = 1
            outcome = self._attempt(context, job)
        return outcome


def stop_all(supervisors: Collection[Supervisor]) -> None:
    """End their jobs. A worker that is already publishing gets a moment to report."""
    for supervisor in supervisors:
        supervisor.child.is_dismissed = True
        supervisor.child.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(supervisor.is_busy for supervisor in supervisors):
        time.sleep(0.01)
        if time.monotonic() > deadline:
            for supervisor in supervisors:
                supervisor.child.send_signal(signal.SIGKILL)
        if time.monotonic() > deadline + 1:  # Stuck in a dead mount.
            return
