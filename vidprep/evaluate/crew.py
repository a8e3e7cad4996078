"""A few child processes, working through a stream of items."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Self, TypeVar

from vidprep.run.child import Child

T = TypeVar("T")
R = TypeVar("R")


class Crew:
    def __init__(self, size: int, *modules: str) -> None:
        self.children = [Child(*modules) for _ in range(size)]
        self._idle: SimpleQueue[Child] = SimpleQueue()
        for child in self.children:
            self._idle.put(child)
        self._threads = ThreadPoolExecutor(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in self.children:
            child.is_dismissed = True
            child.send_signal(signal.SIGKILL)
        self._threads.shutdown()
        for child in self.children:
            child.close()

    def map(self, function: Callable[[Child, T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in the order of the items, of which only a few are taken ahead."""

        def with_a_child(item: T) -> R:
            child = self._idle.get()
            try:
                return function(child, item)
            finally:
                self._idle.put(child)

        window: deque[Future[R]] = deque()
        for item in items:
            window.append(self._threads.submit(with_a_child, item))
            if len(window) >= 4 * len(self.children):
                yield window.popleft().result()
        while window:
            yield window.popleft().result()
