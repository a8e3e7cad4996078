"""An executor runs tasks, each with a child process: in the local pool, or on a Dask cluster."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, Self, TypeVar

from vidprep.workers.child import Child

T = TypeVar("T")


class Task(ABC):
    """A Task is one piece of work. It may be run again, if its first worker is lost or refused."""

    priority = 0
    """Tasks of a higher priority start first."""
    threads = 1
    """The executor raises this where there are cores to spare."""

    @abstractmethod
    def run(self, child: Child) -> Any:
        """Do the work through calls to this child process, and return the result."""


class Executor(ABC):
    """An Executor takes tasks and collects their results. Only the thread that made it calls it."""

    is_local: bool

    def __init__(self) -> None:
        self.finished: deque[tuple[Task, Any]] = deque()
        """Each finished task waits here with its result, until the caller takes it."""
        self._has_news = threading.Event()
        self._fatal: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[[], T]) -> T:
        """Call a function on a machine where the tasks will run."""
        return function()

    @property
    @abstractmethod
    def capacity(self) -> int:
        """Return how many unfinished tasks the executor should be given at a time."""

    @property
    def underway(self) -> float:
        """Return the sum of the shares that are done of the running tasks, where that is known."""
        return 0.0

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        """Wait up to `seconds` for a task to finish, and raise any error that a task raised.

        `is_last` says that no further task will be submitted.
        """
        if seconds and not self.finished:
            self._has_news.wait(seconds)
            self._has_news.clear()
        if self._fatal:
            raise self._fatal

    @abstractmethod
    def close(self) -> None:
        """Stop whatever is still running."""
