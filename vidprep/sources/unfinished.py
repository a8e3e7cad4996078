"""The signs that a file's new version is an unfinished or failed download, and not an edit."""

import io
import json
import re
from contextlib import suppress
from functools import partial
from typing import IO

from vidprep import heartbeat
from vidprep.errors import VideoError
from vidprep.media import sniff
from vidprep.sources.file_types import START_BYTES, is_video, starts_like_video
from vidprep.storage.ranges import BLOCK, ranged_file

_ERROR_PAGE = re.compile(
    rb"\s*(<(!doctype html|html|head|body|\?xml[^>]*>\s*<error)|version https://git-lfs"
    rb"|\W*((40[134]|429|50[0-4])\W+)?(entry |file |page )?(not found|forbidden|access denied)\W*$"
    rb"|\{\s*\"(error|detail)\"\s*:)",
    re.IGNORECASE,
)
_HOLE = 512
_SHORT_TEXT, _LARGEST_JSON = 256, 64 << 20


def _is_edit(new: bytes, old: bytes) -> bool:
    """Tell whether prose that has only lost its end stops where a person would stop it."""
    if b"\0" in new + old or old.lstrip().startswith((b"{", b"[", b"<")) or not new.strip():
        return False
    kept = new.rstrip()
    is_at_space = not old[len(kept) : len(kept) + 1].isalnum()
    # No download stops within its first few bytes, so a short caption may end after any word.
    return is_at_space and (len(new) < _SHORT_TEXT or bool(re.search(rb"[a-z][.!?]\Z", kept)))


def _is_part_of(new: IO[bytes], old: IO[bytes]) -> bool:
    """Tell whether `new` is `old` without its end, or with zeros for its end or in holes."""
    has_holes = False
    while earlier := old.read(BLOCK):
        heartbeat.beat()
        if (block := new.read(BLOCK)) == earlier:
            continue
        is_text = b"\0" not in earlier
        for run in re.finditer(rb"[^\0]+(?:\0{1,%d}[^\0]+)*" % (_HOLE - 1), block):
            if earlier[run.start() : run.end()] != run[0]:
                return False
        if len(block) < len(earlier) and earlier.startswith(block):
            is_start = old.tell() == len(earlier)
            is_edit = earlier[len(block) :].isspace() or (is_start and _is_edit(block, earlier))
            return has_holes or not is_edit
        # A few zeros in a binary file are values.
        has_holes = has_holes or is_text or bytes(_HOLE) in block
    return has_holes


def _size_and_start(file: IO[bytes]) -> tuple[int, bytes]:
    """Return a file's size and its first bytes, and rewind it."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(START_BYTES)
    file.seek(0)
    return size, start


def _is_whole(file: IO[bytes]) -> bool | None:
    """Tell whether a file is whole, or return None if its format has no way to show that."""
    size, start = _size_and_start(file)
    file.seek(max(0, size - START_BYTES))
    end = file.read()
    file.seek(0)
    if start.startswith((b"PAR1", b"PK\3\4", b"\x89PNG")):
        return bool(re.search(rb"PAR1\Z|PK\5\6|IEND", end))
    if start.startswith(b"\xff\xd8\xff"):
        return sniff.is_whole_jpeg(file.read())
    if start.lstrip().startswith((b"{", b"[")) and size < _LARGEST_JSON:
        with suppress(ValueError, RecursionError):
            return json.load(file) is not None
        return False
    return None


def _is_whole_video(file: IO[bytes], *, has_shrunk: bool) -> bool:
    from vidprep.media import completeness  # Late, since it needs PyAV.

    def read(start: int, end: int) -> bytes:
        file.seek(start)
        return file.read(end - start)

    opened = partial(ranged_file, read, file.seek(0, io.SEEK_END))
    with suppress(VideoError):
        may_be_cut = has_shrunk and not completeness.reaches_declared_end(opened)
        is_cut = may_be_cut or sniff.is_cut_short(opened())
        return not is_cut and not completeness.has_zeroed_frames(opened)
    return False


def doubt_of_copy(name: str, old: IO[bytes], new: IO[bytes]) -> str | None:
    """Return why the `new` version of a side file may hold less than the `old`, or None."""
    (old_size, old_start), (new_size, new_start) = _size_and_start(old), _size_and_start(new)
    if _ERROR_PAGE.match(new_start) and not _ERROR_PAGE.match(old_start):
        return "is a server's error page"
    is_blank = new_size and not new_start.strip(b"\0") and old_start.strip(b"\0")
    if is_blank or _is_part_of(new, old):
        return "is cut short, or has zeros where it had content"
    if starts_like_video(old_start) and is_video(name):
        is_whole = _is_whole_video(new, has_shrunk=new_size < old_size)
    else:
        is_whole = _is_whole(new) is not False or not _is_whole(old)
    return None if is_whole else "is cut off or damaged"
