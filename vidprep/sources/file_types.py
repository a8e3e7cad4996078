"""Recognition of videos and archives, by their names or their first bytes."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

VIDEO_EXTENSIONS = frozenset({
    "mp4", "m4v", "mov", "qt", "mkv", "webm", "avi", "divx", "flv", "f4v", "ts", "mts", "m2ts",
    "m2t", "mpg", "mpeg", "vob", "m1v", "m2v", "wmv", "asf", "mxf", "3gp", "3g2", "ogv", "ivf",
    "gif", "h264", "264", "avc", "h265", "265", "hevc", "obu", "y4m", "nut", "dv", "rm", "rmvb",
    "mj2",
})  # fmt: skip
COMPRESSED_TARS = ("tar.gz", "tar.zst", "tar.xz", "tar.bz2")
TARS = ("tar", *COMPRESSED_TARS)
_ARCHIVES = {kind: kind for kind in (*TARS, "zip", "parquet")} | {
    "tgz": "tar.gz", "tzst": "tar.zst", "txz": "tar.xz", "tbz2": "tar.bz2",
}  # fmt: skip
ARCHIVE_ENDING = rf"\.(?:{'|'.join(map(re.escape, _ARCHIVES))})"
"""A regular expression for the ending of any archive's name."""
_ARCHIVE_NAME = re.compile(rf"{ARCHIVE_ENDING}\Z", re.IGNORECASE)
_ARCHIVE_STARTS = {
    "tar": rb".{257}ustar",
    "tar.gz": rb"\x1f\x8b\x08",
    "tar.zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "tar.xz": rb"\xfd7zXZ\0",
    "tar.bz2": rb"BZh[1-9]1AY",
    "zip": rb"PK\x03\x04",
}
_OTHER_ARCHIVE = re.compile(
    r"\.(7z|rar|tar\.(lz4?|lzma|z))(\.(part)?(\d+|a[a-z]))?\Z", re.IGNORECASE
)
FRAME_EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp")
_IMAGE_EXTENSIONS = (*FRAME_EXTENSIONS, ".bmp", ".tif", ".tiff")
_VIDEO_START = re.compile(
    rb"....(ftyp(?!hei[cx]|mif1|avif|M4A)|moov|mdat)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01"
    rb"|OggS(?!.{24}(\x01vorbis|OpusHead|\x7fFLAC|Speex))"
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
    return bool(globs) and any(
        fnmatchcase(f"/{name}/", f"*/{glob.removeprefix('./').strip('/')}/*") for glob in globs
    )


def is_video(name: str) -> bool:
    _, dot, extension = name.rpartition(".")
    return bool(dot) and extension.lower() in VIDEO_EXTENSIONS


def archive_kind(name: str) -> str | None:
    """Return the kind of archive that a name says, such as "tar.gz" for `a.tgz`, or None."""
    found = _ARCHIVE_NAME.search(name[-8:])
    return _ARCHIVES[found[0][1:].lower()] if found else None


def archive_kind_by_start(start: bytes) -> str | None:
    """Return the kind of archive that a file's first bytes show. Any compressed file is a tar."""
    starts = _ARCHIVE_STARTS.items()
    return next((kind for kind, magic in starts if re.match(magic, start, re.DOTALL)), None)


def is_unsupported_archive(name: str) -> bool:
    return bool(_OTHER_ARCHIVE.search(name))


def is_safe_member(name: str) -> bool:
    """Tell whether a member's name can be joined to a folder without leaving that folder."""
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))


def member_name(stored: str) -> str:
    """Return the name of an archive's member without any `./`."""
    return "/".join(part for part in stored.split("/") if part != ".")


def without_extension(name: str) -> str:
    stem = os.path.splitext(name)[0]
    is_doubled = stem[-4:].lower() == ".tar" and name[len(stem) - 3 :].lower() in COMPRESSED_TARS
    return stem[:-4] if is_doubled else stem


def enclosing_archives(name: str) -> list[str]:
    """Return a path's parents that are named like archives: `["a/x.tar"]` for `a/x.tar/b.mp4`."""
    parts = name.split("/")
    return ["/".join(parts[: at + 1]) for at, part in enumerate(parts[:-1]) if archive_kind(part)]


def sample_key(name: str) -> str:
    """Return a path's WebDataset sample key: `a/b` for `a/b.en.txt`."""
    folder, slash, base = name.rpartition("/")
    return folder + slash + base.partition(".")[0]
