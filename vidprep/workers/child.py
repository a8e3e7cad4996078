"""Supervised child processes, which run calls that may hang or crash without harming the parent."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Pipe
from typing import Any, Self, TypeVar

from vidprep.errors import ProcessRefused, VideoError, VidprepError, cause
from vidprep.workers.limits import SINGLE_THREADED

T = TypeVar("T")
# Not multiprocessing: it needs a __main__ guard, and a daemonic process may not use it.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[4:]; from vidprep.workers.child_main import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3].split())"
)
_START_SECONDS = 20
_GRACE_SECONDS = 0.5
# The allocator never returns what a large video used, so the process is restarted after one.
_LARGE_MEMORY = 200 << 20


class Cancelled(Exception):
    """Signal that a child's call was cancelled, or refused because the child is cancelled."""


class MemoryBudget:
    """A semaphore of bytes, granted in order. A request above the total is granted alone."""

    def __init__(self, total: int) -> None:
        self._free, self._total = total, total
        self._changed = threading.Condition()
        self._turn = threading.Lock()

    def acquire(self, memory: int) -> None:
        with self._turn, self._changed:
            self._changed.wait_for(lambda: memory <= self._free or self._free == self._total)
            self._free -= memory

    def acquire_if_free(self, memory: int) -> bool:
        """Take `memory` bytes and return True, unless too few are free or a request is waiting."""
        with self._changed:
            is_free = memory <= self._free and not self._turn.locked()
            if is_free:
                self._free -= memory
            return is_free

    def release(self, memory: int) -> None:
        with self._changed:
            self._free += memory
            self._changed.notify_all()


class Child:
    """A worker process that runs function calls. It starts on demand, and again after it dies.

    The process first imports `modules`. With a `memory` budget, a call waits until its video fits.
    With the semaphore `cores`, a call holds a slot while it decodes and encodes, but not while it
    transfers files. Only one thread at a time may use a Child.
    """

    def __init__(
        self,
        *modules: str,
        environment: Mapping[str, str] | None = None,
        memory: MemoryBudget | None = None,
        cores: threading.Semaphore | None = None,
    ) -> None:
        self._cores, self._has_core = cores, False
        self._modules = modules
        self._memory, self._reserved = memory, 0
        self._environment = {**SINGLE_THREADED, **(environment or {})}
        self._environment["PYTHONUTF8"] = str(sys.flags.utf8_mode)  # To spell paths as we do.
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()
        self._is_ready = False
        self._signalling = threading.Lock()
        self._memory_per_core = 0
        self.grants_cores: Callable[[int], bool] = lambda count: False
        """Callback, set by the executor, for whether the running call may use that many cores."""
        self.share_done = 0.0
        """The finished fraction of the running call, from 0 to 1."""
        self.is_busy = False
        self.is_cancelled = False
        """Whether calls are refused and the process is never restarted. Any thread may set it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        if self.is_cancelled:
            raise Cancelled
        if self._process and self._process.poll() is None:
            return
        self.close()
        try:
            with ExitStack() as ends_for_child:
                self._connection, theirs = Pipe()
                ends_for_child.enter_context(theirs)
                self._resources.enter_context(self._connection)
                parent_pipe, held = os.pipe()
                ends_for_child.callback(os.close, parent_pipe)
                self._resources.callback(os.close, held)
                self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
                self._resources.enter_context(self._log)
                passed = theirs.fileno(), parent_pipe
                paths = map(os.path.abspath, sys.path)
                arguments = *map(str, passed), " ".join(self._modules), *paths
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _BOOT, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=passed,
                    env=os.environ | self._environment,
                    process_group=0,  # Ctrl-C is the supervisor's to handle.
                )
        except OSError as error:
            self.close()
            if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE):
                raise ProcessRefused(cause(error)) from None
            raise VidprepError(f"cannot start a worker: {cause(error)}") from None

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
        """Call a function in the process, and return its result.

        Raise VideoError if the process crashes, or sends no heartbeat for `timeout` seconds.
        """
        self.is_busy = True
        try:
            self.start()
            return self._call(function, arguments, timeout)
        except VideoError:
            if self.is_cancelled:
                raise Cancelled from None
            raise
        finally:
            if self._reserved > _LARGE_MEMORY or self.is_cancelled:
                self.close()
            self._release_memory()
            self._release_core()
            self.is_busy, self.share_done = False, 0.0

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...], timeout: float) -> T:
        try:
            if not self._is_ready:
                self._await_result(max(timeout, _START_SECONDS))
                self._is_ready = True
            self._log.truncate(0)
            self._connection.send((function, arguments))
            result: T = self._await_result(timeout)
        except (EOFError, OSError):
            raise self._exit_error() from None
        return result

    def _await_result(self, timeout: float) -> Any:
        while self._connection.poll(timeout):
            kind, value = self._connection.recv()
            if kind == "result":
                return value
            if kind == "error":
                raise value
            if kind == "reserve":
                self._reserve_memory(value)
                self._connection.send(None)
            elif kind == "cores":
                self._connection.send(self._add_core(value))
            elif kind == "finishing":
                self._release_core()
            elif kind == "advance":
                self.share_done = value
        self.close()
        raise VideoError("stalled", f"no progress for {timeout:g} s, so its worker was killed")

    def _reserve_memory(self, memory: int) -> None:
        self._release_memory()
        if self._cores and not self._has_core:
            self._has_core = self._cores.acquire()
        if self._memory:
            self._memory.acquire(memory)
            self._reserved = self._memory_per_core = memory
        if self.is_cancelled:
            raise Cancelled

    def _add_core(self, count: int) -> bool:
        if not self._memory:
            return self.grants_cores(count)
        if not self._memory.acquire_if_free(self._memory_per_core):
            return False
        if not self.grants_cores(count):
            self._memory.release(self._memory_per_core)
            return False
        self._reserved += self._memory_per_core
        return True

    def _release_core(self) -> None:
        if self._cores and self._has_core:
            self._has_core = False
            self._cores.release()

    def _release_memory(self) -> None:
        if self._memory:
            self._memory.release(self._reserved)
            self._reserved = 0

    def _exit_error(self) -> VidprepError:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code, was_ready = self._process.returncode or 0, self._is_ready
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 300))
        last_log_line = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
        self.close()
        if code > 0 and not was_ready:
            return VidprepError(f"cannot start a worker: {last_log_line}")
        how = f"exited ({code})"
        if code < 0:
            how = f"died of signal {-code} ({signal.strsignal(-code)})"
        hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
        detail = f": {last_log_line}" if last_log_line else ""
        return VideoError("crashed", f"its worker {how}{hint}{detail}")

    def send_signal(self, number: int) -> None:
        """Signal the process and its process group. Safe to call from any thread."""
        with self._signalling, suppress(ProcessLookupError, PermissionError):
            if self._process and self._process.returncode is None:
                os.killpg(self._process.pid, number)

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        if self._process:
            # A process that is stuck in a dead mount never exits.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
        with self._signalling:
            self._process, self._is_ready = None, False
        self._resources.close()


def cancel_all(children: Collection[Child]) -> None:
    """Stop the children for good: SIGTERM now, and SIGKILL if any is still busy after 0.5 s."""
    for child in children:
        child.is_cancelled = True
        child.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(child.is_busy for child in children):
        time.sleep(0.01)
        if time.monotonic() > deadline:
            for child in children:
                child.send_signal(signal.SIGKILL)
        if time.monotonic() > deadline + 1:  # The child is stuck in a dead mount.
            return
