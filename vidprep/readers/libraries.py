"""These functions deal with the quirks of other libraries' readers."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vidprep.errors import VideoError
from vidprep.text import is_utf8, printable


@contextmanager
def plain_path(path: str) -> Iterator[str]:
    """Yield an absolute path to the file that is valid UTF-8, which the libraries insist on."""
    if is_utf8(path):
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
    """Return the one line of a library's error that tells a user the cause."""
    text = error.message.partition(": ")[2] if error.kind == "internal" else error.message
    line = text.strip().partition("\n")[0].rpartition("] ")[2]
    # decord puts the place in its own source code first.
    return printable(re.sub(r"^\S+\.(cc|h):\d+: (Check failed: )?", "", line)[-200:])
