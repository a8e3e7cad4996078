"""These are the errors that vidprep raises."""


class VidprepError(Exception):
    """Every error that vidprep raises on purpose derives from this one."""


class UsageError(VidprepError, ValueError):
    """A setting or an input is wrong, and no work has been done."""


class StorageError(VidprepError):
    """The storage is full, read-only or unreachable, so the run cannot go on."""


class SourceRootGone(StorageError, UsageError):
    """The source root that a corpus was made from has gone, perhaps with its mount."""


class VideoError(VidprepError):
    """One video cannot be processed. `kind` is a short fixed name for the cause."""

    def __init__(self, kind: str, message: str | None = None) -> None:
        if message is None:  # A DataLoader raises a worker's error again from one string.
            kind, message = "unreadable", kind
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


class ReadError(VideoError):
    """The storage failed to give a video's bytes, which says nothing of the video itself."""


class SourceChanged(ReadError):
    """The bytes that were read are not those of the source that was listed."""

    def __init__(self, kind: str = "changed", message: str | None = None) -> None:
        super().__init__(kind, message or "it changed during the run; run again to take it anew")


def cause(error: BaseException) -> str:
    """Return an error's own words, without the number and the path that OSError adds."""
    return str(getattr(error, "strerror", None) or error) or type(error).__name__


class ProcessRefused(VidprepError):
    """The system grants no further process or thread."""


def is_refusal(error: BaseException) -> bool:
    return isinstance(error, BlockingIOError) or "can't start new thread" in str(error)
