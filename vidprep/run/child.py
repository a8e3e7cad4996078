"""A long-lived child process that can hang or crash without harm to its supervisor."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self, TypeVar

from vidprep.errors import Refused, VideoError, VidprepError, cause
from vidprep.run.limits import SINGLE_THREADED

T = TypeVar("T")
# Not multiprocessing: it needs a __main__ guard, and a daemonic process may not use it.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[4:]; from vidprep.run.child_main import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3].split())"
)
_START_SECONDS = 20


class Stopped(Exception):
    """The work was called off."""


class Child:
    """Starts when first needed, and again after it has died. One thread at a time calls it."""

    def __init__(self, *modules: str, threads: int = 1) -> None:
        self._modules = modules
        self._environment = dict.fromkeys(SINGLE_THREADED, str(threads))
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = ExitStack()
        self._is_ready = False
        self._signalling = threading.Lock()
        self.is_dismissed = False
        """Set from any thread, so that it is not started again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        if self.is_dismissed:
            raise Stopped
        if self._process and self._process.poll() is None:
            return
        self.close()
        try:
            with ExitStack() as childs_ends:
                self._connection, theirs = Pipe()
                childs_ends.enter_context(theirs)
                self._resources.enter_context(self._connection)
                lifeline, held = os.pipe()
                childs_ends.callback(os.close, lifeline)
                self._resources.callback(os.close, held)
                self._log = self._resources.enter_context(
                    tempfile.TemporaryFile("a+b", buffering=0)
                )
                passed = theirs.fileno(), lifeline
                paths = [os.path.abspath(path) for path in sys.path]
                self._process = subprocess.Popen(
                    [
                        sys.executable,
                        "-c",
                        _BOOT,
                        *map(str, passed),
                        " ".join(self._modules),
                        *paths,
                    ],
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
                raise Refused(cause(error)) from None
            raise VidprepError(f"cannot start a worker: {cause(error)}") from None

    def call(
        self,
        function: Callable[..., T],
        *arguments: Any,
        timeout: float,
        reserve: Callable[[int], None] = lambda memory: None,
    ) -> T:
        """Raises VideoError if the child crashes, or is silent for `timeout` seconds."""
        self.start()
        try:
            if not self._is_ready:
                self._await(self._connection, max(timeout, _START_SECONDS), reserve)
                self._is_ready = True
            self._log.truncate(0)
            self._connection.send((function, arguments))
            result: T = self._await(self._connection, timeout, reserve)
        except (EOFError, OSError):
            raise self._death() from None
        return result

    def _await(self, connection: Connection, timeout: float, reserve: Callable[[int], None]) -> Any:
        while connection.poll(timeout):
            kind, value = connection.recv()
            if kind == "result":
                return value
            if kind == "error":
                raise value
            if kind == "reserve":
                reserve(value)
                connection.send(None)
        self.close()
        raise VideoError("stalled", f"no progress for {timeout:g} s, so its worker was killed")

    def _death(self) -> VidprepError:
        assert self._process
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        code, was_ready = self._process.returncode or 0, self._is_ready
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 300))
        last_words = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
        self.close()
        if code > 0 and not was_ready:
            return VidprepError(f"cannot start a worker: {last_words}")
        how = (
            f"died of signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited ({code})"
        )
        hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
        return VideoError("crashed", f"its worker {how}{hint}{last_words and ': '}{last_words}")

    def send_signal(self, number: int) -> None:
        """To the child and whatever it started. Any thread may call this."""
        with self._signalling, suppress(ProcessLookupError, PermissionError):
            if self._process and self._process.returncode is None:
                os.killpg(self._process.pid, number)

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        if self._process:
            # One that is stuck in a dead mount cannot be waited for.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
        with self._signalling:
            self._process, self._is_ready = None, False
        self._resources.close()
