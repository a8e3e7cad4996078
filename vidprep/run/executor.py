"""Where jobs run."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from vidprep.run.job import Context, Job, Outcome

T = TypeVar("T")


class Executor(ABC):
    """Only the thread that made it calls it."""

    is_local: bool

    def __init__(self) -> None:
        self.finished: deque[tuple[Job, Outcome]] = deque()
        self._news = threading.Event()
        self._fatal: BaseException | None = None

    def call(self, function: Callable[[], T]) -> T:
        """Call a function on a machine where the jobs will run."""
        return function()

    @property
    @abstractmethod
    def window(self) -> int:
        """How many unfinished jobs it should hold."""

    @abstractmethod
    def submit(self, context: Context, job: Job) -> None: ...

    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        """Wait for a job to finish, and raise what ends the run. `is_last`: no job will follow."""
        if seconds and not self.finished:
            self._news.wait(seconds)
            self._news.clear()
        if self._fatal:
            raise self._fatal

    @abstractmethod
    def close(self) -> None:
        """Stop whatever is still running."""
