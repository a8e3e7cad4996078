"""Which files are videos, and what their outputs are called."""

import hashlib
import os
from collections import Counter

from vidprep.corpus.store import Folder
from vidprep.records import Span

VIDEO_EXTENSIONS = frozenset(
    [
        "mp4",
        "m4v",
        "mov",
        "qt",
        "mkv",
        "webm",
        "avi",
        "divx",
        "flv",
        "f4v",
        "ts",
        "mts",
        "m2ts",
        "m2t",
        "mpg",
        "mpeg",
        "vob",
        "m1v",
        "m2v",
        "wmv",
        "asf",
        "mxf",
        "3gp",
        "3g2",
        "ogv",
        "ivf",
        "gif",
        "h264",
        "264",
        "avc",
        "h265",
        "265",
        "hevc",
        "obu",
        "y4m",
        "nut",
        "dv",
        "rm",
        "rmvb",
    ]
)
_ARCHIVES = {".tar.gz": "tar.gz", ".tgz": "tar.gz", ".tar": "tar", ".zip": "zip"}
_NAME_BYTES = 255


def is_video(name: str) -> bool:
    _, dot, extension = name.rpartition(".")
    return bool(dot) and extension.lower() in VIDEO_EXTENSIONS


def archive_kind(name: str) -> str | None:
    ending = name[-7:].lower()
    return next((kind for suffix, kind in _ARCHIVES.items() if ending.endswith(suffix)), None)


def without_extension(name: str) -> str:
    return name[:-7] if name.lower().endswith(".tar.gz") else os.path.splitext(name)[0]


def with_mp4(stem: str) -> str:
    """`stem.mp4`, with a hash in place of its end if no file system would take it."""
    folder, slash, base = stem.rpartition("/")
    if len(base) > _NAME_BYTES // 5 and len(encoded := os.fsencode(base)) + 4 > _NAME_BYTES:
        mark = "~" + hashlib.sha256(encoded).hexdigest()[:12]
        while len(os.fsencode(base)) + len(mark) + 4 > _NAME_BYTES:
            base = base[:-1]
        base += mark
    return f"{folder}{slash}{base}.mp4"


def possible_outputs(name: str) -> tuple[str, str]:
    """The usual name, and the one for a clash."""
    return with_mp4(without_extension(name)), with_mp4(name)


class FolderNames:
    """Settles clashes from a folder's listing alone, so that every shard settles them alike."""

    def __init__(self, folder: Folder) -> None:
        self._prefix = folder.prefix
        odd = [name for name in folder.files if not name.endswith(".mp4") and is_video(name)]
        self._stems = Counter(map(without_extension, odd))
        self._capitalised = Counter(name[:-4] for name in odd if name[-4:].lower() == ".mp4")
        self._taken = {*folder.folders, *(name for name in folder.files if name.endswith(".mp4"))}
        self._lone = {with_mp4(stem) for stem, count in self._stems.items() if count == 1}

    def outputs(self, name: str) -> tuple[str, ...]:
        """The names that the file may take, best first."""
        if name.endswith(".mp4"):
            return (self._prefix + name,)
        usual, other = possible_outputs(name)
        rivals = self._capitalised if name[-4:].lower() == ".mp4" else self._stems
        is_free = usual not in self._taken and rivals[without_extension(name)] <= is_video(name)
        names = [usual] if is_free else []
        if other not in self._taken and (other not in self._lone or other == usual):
            names.append(other)
        return tuple(self._prefix + name for name in names)


def span_output(name: str, span: Span | None, *, is_chunk: bool) -> str:
    if span is None:
        return name
    if is_chunk:
        return f"{name}/{span[0]:.0f}.mp4"
    return f"{name}/{round(span[0] * 1000)}-{round(span[1] * 1000)}.mp4"


def is_safe(member: str) -> bool:
    """Can a name from inside an archive be joined to a folder without leaving it?"""
    return "\0" not in member and not {"", ".", ".."}.intersection(member.split("/"))
