"""The other libraries' video readers: their names, their presence, and their quirks."""

import importlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vidprep import extras
from vidprep.errors import UsageError, VideoError, logger
from vidprep.settings import unknown_name_error
from vidprep.text import printable

# Each reader's package, and the extra that brings it.
READERS = {
    "decord": ("decord", None),
    "pyav": ("av", None),
    "opencv": ("cv2", "opencv"),
    "torchcodec": ("torchcodec", "torchcodec"),
    "vidprep": ("av", None),
}


def check_reader(name: str) -> str:
    if name not in READERS:
        raise unknown_name_error("reader", name, READERS)
    module, extra = READERS[name]
    if extra:
        extras.require(module, extra=extra, purpose=f"the reader {name}")
    elif not extras.installed(module):
        raise UsageError(f"{module} is not installed; it has no build for this platform. Try pyav")
    return name


def _import(module: str) -> None:
    importlib.import_module(module)


def load_reader(call_in_child: Callable[..., None], name: str) -> None:
    """Import a reader's library in a child process, or raise UsageError if it does not load."""
    try:
        call_in_child(_import, READERS[name][0], timeout=120)
    except VideoError as error:
        raise UsageError(f"the reader {name} does not load: {short_message(error)}") from None


def default_reader() -> str:
    if extras.installed("decord"):
        return "decord"
    logger.warning("decord is not installed (it has builds for x86-64 only); reading with PyAV")
    return "pyav"


@contextmanager
def plain_path(path: str) -> Iterator[str]:
    """Yield an absolute UTF-8 path to the file, as readers need; `/dev/fd/N` if its name is not."""
    if os.fsencode(path) == path.encode(errors="replace"):
        yield os.path.abspath(path)
        return
    with open(path, "rb") as file:
        yield f"/dev/fd/{file.fileno()}"


def decord_video(path: str, size: tuple[int, int] | None = None, threads: int = 1) -> Any:
    import decord

    width, height = size or (-1, -1)
    with plain_path(path) as name:
        return decord.VideoReader(name, width=width, height=height, num_threads=threads)


def short_message(error: VideoError) -> str:
    """Return a reader library's error as one line, without source locations, for display."""
    text = error.message.partition(": ")[2] if error.kind == "internal" else error.message
    line = text.strip().partition("\n")[0].rpartition("] ")[2]
    # decord puts the place in its own source code first.
    return printable(re.sub(r"^\S+\.(cc|h):\d+: (Check failed: )?", "", line)[-200:])
