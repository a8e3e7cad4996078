"""A memory budget keeps large videos from being decoded at the same time."""

import threading

WORKER_MEMORY = 80 << 20
"""A worker needs this much before it opens a video."""


class MemoryBudget:
    """A MemoryBudget grants requests in their order. One that could never fit runs alone."""

    def __init__(self, total: int) -> None:
        self._free, self._total = total, total
        self._changed = threading.Condition()
        self._turn = threading.Lock()

    def acquire(self, memory: int) -> None:
        with self._turn, self._changed:
            self._changed.wait_for(lambda: memory <= self._free or self._free == self._total)
            self._free -= memory

    def acquire_if_free(self, memory: int) -> bool:
        """Take memory without waiting, unless it is lacking or another request is waiting."""
        with self._changed:
            is_free = memory <= self._free and not self._turn.locked()
            if is_free:
                self._free -= memory
            return is_free

    def release(self, memory: int) -> None:
        with self._changed:
            self._free += memory
            self._changed.notify_all()
