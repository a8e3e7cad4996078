"""The errors that vidprep raises, and its logger."""

import logging
import threading
import traceback
from typing import Self

from vidprep.urls import without_secrets


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True


logger = logging.getLogger("vidprep")
logger.addFilter(_hide_secrets)


class VidprepError(Exception):
    """The base class of every error that vidprep raises on purpose."""

    def __init__(self, *texts: object) -> None:
        super().__init__(*(without_secrets(str(text)) for text in texts))


class UsageError(VidprepError, ValueError):
    """A setting or an input is wrong, and no work has been done."""


class StorageError(VidprepError):
    """The storage is full, read-only or unreachable, so the run cannot go on."""


class SourceRootGone(StorageError, UsageError):
    """Error for a source root (SRC) that is missing or empty, as when its disk is unmounted."""


class VideoError(VidprepError):
    """One video cannot be processed. `kind` is a short fixed name for the cause."""

    def __init__(self, kind: str, message: str | None = None) -> None:
        if message is None:  # A DataLoader raises a worker's error again from one string.
            kind, message = "unreadable", kind
        super().__init__(kind, message)
        self.kind: str = kind
        self.message: str = self.args[1]

    def __str__(self) -> str:
        return self.message


class ReadError(VideoError):
    """The storage failed to return a video's bytes. The video itself may be intact."""

    @classmethod
    def of(cls, error: OSError, what: str) -> Self:
        """Convert an OSError to kind `missing` or `unreadable`. `what` begins the message."""
        kind = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
        return cls(kind, f"{what}: {cause(error)}")


class SourceChanged(ReadError):
    """Error for a source file that has changed since this run listed it."""

    def __init__(self, kind: str = "changed", message: str | None = None) -> None:
        super().__init__(kind, message or "the file changed during the run; run again to redo it")


def cause(error: BaseException) -> str:
    """Return an error's message, without the errno and the path that OSError adds."""
    return str(getattr(error, "strerror", None) or error) or type(error).__name__


class ProcessRefused(VidprepError):
    """Error for a process or thread that the operating system refuses to start."""


def is_refusal(error: BaseException) -> bool:
    """Tell whether an error means that the system refused to start a process or thread."""
    # A refused thread raises a plain RuntimeError, so only the traceback identifies it.
    places = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_thread = isinstance(error, RuntimeError) and places[-1:] == [threading.Thread.start.__code__]
    return is_thread or isinstance(error, BlockingIOError)
