"""The telling of videos and archives from other files, by their names or their first bytes."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

VIDEO_EXTENSIONS = frozenset({
    "mp4", "m4v", "mov", "qt", "mkv", "webm", "avi", "divx", "flv", "f4v", "ts", "mts", "m2ts",
    "m2t", "mpg", "mpeg", "vob", "m1v", "m2v", "wmv", "asf", "mxf", "3gp", "3g2", "ogv", "ivf",
    "gif", "h264", "264", "avc", "h265", "265", "hevc", "obu", "y4m", "nut", "dv", "rm", "rmvb",
})  # fmt: skip
_ARCHIVES = {".tar.gz": "tar.gz", ".tgz": "tar.gz", ".tar": "tar", ".zip": "zip"}
_IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_VIDEO_START = re.compile(
    rb"....(ftyp(?!hei[cx]|mif1|avif|M4A)|moov|mdat)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|OggS"
    rb"|GIF8[79]a|DKIF|YUV4MPEG2|\x30\x26\xb2\x75|\x06\x0e\x2b\x34|\0\0\x01[\xba\xb3]"
    rb"|G\x40.{186}G.{187}G",
    re.DOTALL,
)
START_BYTES = 512


def starts_like_video(start: bytes) -> bool:
    return bool(_VIDEO_START.match(start))


def lacks_extension(name: str) -> bool:
    return os.path.splitext(name)[1] in ("", ".")


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_EXTENSIONS)


def is_excluded(name: str, globs: Collection[str]) -> bool:
    """Tell whether a glob matches any run of whole components of the path. `*` matches `/` too."""
    return any(
        fnmatchcase(f"/{name}/", f"*/{glob.removeprefix('./').strip('/')}/*") for glob in globs
    )


def is_video(name: str) -> bool:
    _, dot, extension = name.rpartition(".")
    return bool(dot) and extension.lower() in VIDEO_EXTENSIONS


def archive_kind(name: str) -> str | None:
    ending = name[-7:].lower()
    return next((kind for suffix, kind in _ARCHIVES.items() if ending.endswith(suffix)), None)


def member_name(stored: str) -> str:
    """Return the name of an archive's member without any `./`."""
    return "/".join(part for part in stored.split("/") if part != ".")


def without_extension(name: str) -> str:
    return name[:-7] if name.lower().endswith(".tar.gz") else os.path.splitext(name)[0]


def enclosing_archives(name: str) -> list[str]:
    """Return a path's parents that are named like archives: `["a/x.tar"]` for `a/x.tar/b.mp4`."""
    parts = name.split("/")
    return ["/".join(parts[: at + 1]) for at, part in enumerate(parts[:-1]) if archive_kind(part)]


def enclosing_tar(name: str) -> str | None:
    """Return the outermost leading part of a name that is named like a tar, gzipped or not."""
    return next((each for each in enclosing_archives(name) if archive_kind(each) != "zip"), None)


def sample_key(name: str) -> str:
    """Return a path's WebDataset sample key: `a/b` for `a/b.en.txt`."""
    folder, slash, base = name.rpartition("/")
    return folder + slash + base.partition(".")[0]
