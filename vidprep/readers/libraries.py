"""Handing a file to another library's reader."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vidprep.records import is_utf8


@contextmanager
def plain_path(path: str) -> Iterator[str]:
    """An absolute path that is valid UTF-8, which the libraries insist on."""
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
