"""These functions tell videos and archives from other files by their names."""

import os
from collections.abc import Collection

VIDEO_EXTENSIONS = frozenset({
    "mp4", "m4v", "mov", "qt", "mkv", "webm", "avi", "divx", "flv", "f4v", "ts", "mts", "m2ts",
    "m2t", "mpg", "mpeg", "vob", "m1v", "m2v", "wmv", "asf", "mxf", "3gp", "3g2", "ogv", "ivf",
    "gif", "h264", "264", "avc", "h265", "265", "hevc", "obu", "y4m", "nut", "dv", "rm", "rmvb",
})  # fmt: skip
_ARCHIVES = {".tar.gz": "tar.gz", ".tgz": "tar.gz", ".tar": "tar", ".zip": "zip"}


def is_video(name: str) -> bool:
    _, dot, extension = name.rpartition(".")
    return bool(dot) and extension.lower() in VIDEO_EXTENSIONS


def archive_kind(name: str) -> str | None:
    ending = name[-7:].lower()
    return next((kind for suffix, kind in _ARCHIVES.items() if ending.endswith(suffix)), None)


def without_extension(name: str) -> str:
    return name[:-7] if name.lower().endswith(".tar.gz") else os.path.splitext(name)[0]


def enclosing_archives(name: str) -> list[str]:
    """Return the leading parts of a source's name that are named like archives."""
    parts = name.split("/")
    return ["/".join(parts[: at + 1]) for at, part in enumerate(parts[:-1]) if archive_kind(part)]


def is_beside_one_of(side_file: str, video_stems: Collection[str]) -> bool:
    """Tell whether a file such as `a.txt` or `a.en.vtt` belongs to a video with the stem `a`."""
    stem = without_extension(side_file)
    return stem in video_stems or without_extension(stem) in video_stems
