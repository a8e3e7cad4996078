"""Executors, which run tasks in child processes: in the local pool, or on a Dask cluster."""

import pkgutil
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from vidprep.errors import VideoError
from vidprep.workers.child import Child

T = TypeVar("T")
_POLL_SECONDS = 0.1


class Task(ABC):
    """One piece of work for a child process. It may be rerun if its worker dies or cannot start."""

    priority = 0
    """The task's rank in the queue. Higher ones start first."""
    threads = 1
    """The number of threads that the task may use. The executor increases it if cores are idle."""

    @abstractmethod
    def run(self, child: Child) -> Any:
        """Do the work through calls to this child process, and return the result."""


@dataclass(eq=False)
class Call(Task):
    """A task that calls a function in the child, and once more on one thread if that crashes.

    A VideoError is returned, not raised.
    """

    function: str
    """The function as "module:function", so that the parent need not import it."""
    arguments: tuple[Any, ...]
    timeout: float
    subject: Any
    """Any value by which the caller recognises the task when it has finished."""
    priority: int = 0
    takes_threads: bool = False
    """Whether the function gets the number of threads that it may use as a last argument."""

    def run(self, child: Child) -> Any:
        for threads in (self.threads, 1):
            arguments = (*self.arguments, threads) if self.takes_threads else self.arguments
            try:
                return child.call(_call_by_name, self.function, *arguments, timeout=self.timeout)
            except VideoError as error:
                failure = error
                if error.kind != "crashed":
                    break
        return failure


def _call_by_name(function: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(function)(*arguments)


class Executor(ABC):
    """A runner of tasks that collects their results. Only the thread that made it may call it."""

    is_local: bool

    def __init__(self) -> None:
        self.finished: deque[tuple[Task, Any]] = deque()
        """The finished tasks with their results, until the caller takes them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[[], T]) -> T:
        """Return `function()`, called in this process, or with Dask on one of the workers."""
        return function()

    @property
    @abstractmethod
    def capacity(self) -> int:
        """Return how many unfinished tasks the executor should be given at a time."""

    @property
    def underway(self) -> float:
        """The sum of the running tasks' finished fractions, each from 0 to 1; 0 if unknown."""
        return 0.0

    def warm_up(self) -> None:  # noqa: B027 (most executors have nothing to do)
        """Start the workers before any task is submitted. By default, do nothing."""

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def wait(self, seconds: float, *, is_last: bool = False) -> None:
        """Wait up to `seconds` for a task to finish, and raise any error that a task raised.

        `is_last` says that no further task will be submitted.
        """

    def results(self, tasks: Iterable[Task | None]) -> Iterator[tuple[Task, Any] | None]:
        """Run tasks, taking only as many ahead as fit, and yield each with its result as it ends.

        A None among the tasks is skipped, and a None is yielded after each poll, so that a caller
        with nothing to submit or to collect can still report its progress.
        """
        running = 0

        def collect(seconds: float) -> Iterator[tuple[Task, Any] | None]:
            nonlocal running
            self.wait(seconds)
            while self.finished:
                running -= 1
                yield self.finished.popleft()
            yield None

        for task in tasks:
            if task:
                self.submit(task)
                running += 1
            yield from collect(0)
            while running >= self.capacity:
                yield from collect(_POLL_SECONDS)
        while running:
            yield from collect(_POLL_SECONDS)

    @abstractmethod
    def close(self) -> None:
        """Stop whatever is still running."""
