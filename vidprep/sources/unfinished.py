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
    rb"\W*(<(!doctype html|!--|html|head|body|h1|title|center|\?xml[^>]*>\s*<error)"
    rb"|version https://git-lfs|the requested url|\{\s*\"(error|detail|message)\"\s*:"
    rb"|((40[134]|429|50[0-4])\W+)?(entry |file |page )?(not found|forbidden|access denied)\W*$)",
    re.IGNORECASE,
)
_HOLE = 512
_SHORT_TEXT, _FEW_LINES, _LARGEST_JSON = 256, 10, 64 << 20


def _is_edit(new: bytes, old: bytes) -> bool:
    """Tell whether prose that has only lost its end stops where a person would stop it."""
    if b"\0" in new + old or old.lstrip().startswith((b"{", b"[", b"<")) or not new.strip():
        return False
    kept = new.rstrip()
    is_at_space = not old[len(kept) : len(kept) + 1].isalnum()
    # No download stops within its first few bytes, so a short caption may end after any word.
    return is_at_space and (len(new) < _SHORT_TEXT or bool(re.search(rb"[a-z][.!?]\Z", kept)))


def _is_part_of(new: IO[bytes], old: IO[bytes], *, keeps_most: bool) -> bool:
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
            if old.tell() > len(earlier) or earlier.count(b"\n") > _FEW_LINES:
                is_edit = is_text and keeps_most and block.endswith(b"\n")  # Whole rows went.
            else:
                is_edit = _is_edit(block, earlier)
            return has_holes or not (is_edit or earlier[len(block) :].isspace())
        # A few zeros in a binary file are values.
        has_holes = has_holes or is_text or bytes(_HOLE) in block
    return has_holes


def _size_and_ends(file: IO[bytes]) -> tuple[int, bytes, bytes]:
    """Return a file's size, its first bytes and its last, and rewind it."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - START_BYTES))
    end = file.read()
    file.seek(0)
    start = file.read(START_BYTES)
    file.seek(0)
    return size, start, end


def _is_whole(file: IO[bytes]) -> bool | None:
    """Tell whether a file is whole, or return None if its format has no way to show that."""
    size, start, end = _size_and_ends(file)
    if start.startswith((b"PAR1", b"PK\3\4", b"\x89PNG")):
        return bool(re.search(rb"PAR1\Z|PK\5\6|IEND", end))
    if start.startswith(b"RIFF"):
        return size >= int.from_bytes(start[4:8], "little") + 8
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
    (old_size, old_start, old_end), (new_size, new_start, new_end) = map(_size_and_ends, (old, new))
    if _ERROR_PAGE.match(new_start) and not _ERROR_PAGE.match(old_start):
        return "is a server's error page"
    is_blank = new_size and not new_start.strip(b"\0") and old_start.strip(b"\0")
    if is_blank or _is_part_of(new, old, keeps_most=2 * new_size >= old_size):
        return "is cut short, or has zeros where it had content"
    has_shrunk = new_size < old_size
    if starts_like_video(old_start) and is_video(name):
        is_whole: bool | None = _is_whole_video(new, has_shrunk=has_shrunk)
    elif (is_whole := _is_whole(new)) is None or not _is_whole(old):
        # With no proof, a binary file may not shrink, nor a table lose the end of its last row.
        is_binary = b"\0" in old_start and not old_start.startswith((b"\xff\xfe", b"\xfe\xff"))
        lacks_line_end = old_end.endswith(b"\n") and new_end[-1:] != b"\n"
        is_table = name.lower().endswith((".csv", ".tsv", ".jsonl"))
        is_whole = is_whole or not (has_shrunk and (is_binary or (is_table and lacks_line_end)))
    return None if is_whole else "may be cut off or damaged"
