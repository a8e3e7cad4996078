"""These functions list the members of tar files, zip files and LMDBs without unpacking them."""

import calendar
import logging
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from vidprep.errors import cause
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.file_types import is_video
from vidprep.sources.source import Problem, Source

logger = logging.getLogger("vidprep")
_UNSAFE = "its name is absolute or holds '..', so it would land outside the output"


class _Member(NamedTuple):
    name: str
    is_file: bool
    size: int
    mtime: float
    position: int
    crc: int | None = None


def member_name(stored: str) -> str:
    return "/".join(part for part in stored.split("/") if part != ".")


def _is_safe(member: str) -> bool:
    """Tell whether a member's name can be joined to a folder without leaving that folder."""
    return "\0" not in member and not {"", ".", ".."}.intersection(member.split("/"))


def _tar_members(stream: IO[bytes]) -> Iterator[_Member]:
    stream.seek(0)
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
            if not member.isdir():
                is_file = member.isreg() and not member.issparse()
                yield _Member(member.name, is_file, member.size, member.mtime, member.offset_data)
        # tarfile takes a damaged or missing header for the end. The real one is followed by zeros.
        reached = stream.tell() - tar.offset
        if reached < tarfile.BLOCKSIZE or stream.read(tarfile.BLOCKSIZE).strip(b"\0"):
            raise tarfile.ReadError("a header is damaged, or the end is missing")
        stream.read(tarfile.RECORDSIZE * 2)  # Reaches gzip's checksum.


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for index, info in enumerate(archive.infolist()):
        if not info.is_dir():
            year, month, *rest = info.date_time
            mtime = calendar.timegm((year, min(max(month, 1), 12), *rest))
            is_file = not stat.S_ISLNK(info.external_attr >> 16)
            name = info.filename.replace("\\", "/")
            yield _Member(name, is_file, info.file_size, mtime, index, info.CRC)


def archive_members(
    fetcher: Fetcher, archive: str, kind: str, mtime: float = 0, namesakes: tuple[str, ...] = ()
) -> Iterator[Source | Problem | None]:
    """Yield an archive's members in their order, and None for each that is passed over."""
    seen: set[str] = set()
    try:
        handle = fetcher.archive(archive, kind)
        for member in _zip_members(handle) if kind == "zip" else _tar_members(handle):
            inner = member_name(member.name)
            name, wanted = f"{archive}/{inner}", is_video(inner)
            if inner in seen:
                logger.warning("%s is in its archive twice; the first is used", name)
                yield None
            elif not _is_safe(inner):
                yield Problem(name, "unsafe-member", _UNSAFE) if wanted else None
            elif "/." in f"/{inner}":
                yield None
            elif not member.is_file:
                message = "it is a link or a special file, which is not followed in an archive"
                yield Problem(name, "unsafe-member", message) if wanted else None
            else:
                yield Source(
                    name,
                    member.size,
                    float(member.mtime),
                    is_video=wanted,
                    kind=kind,
                    archive=archive,
                    archive_mtime=mtime,
                    namesakes=namesakes,
                    position=member.position,
                    crc=member.crc,
                )
            seen.add(inner)
    except (tarfile.TarError, *ARCHIVE_ERRORS) as error:
        where = f"after {len(seen)} of its members" if seen else "at all"
        yield Problem(archive, "damaged-archive", f"it cannot be read {where}: {cause(error)}")


def lmdb_members(
    fetcher: Fetcher, is_taken: Callable[[str], bool]
) -> Iterator[Source | Problem | None]:
    for key, value in fetcher.archive("", "lmdb").cursor():
        name = os.fsdecode(bytes(key))
        if name.startswith("__") and name.endswith("__"):  # Such as __keys__ and __len__.
            yield None
        elif not _is_safe(name) or name.startswith("."):
            yield Problem(name, "unsafe-member", "its key is not usable as a file name")
        elif is_taken(name):
            # A value has no time of its own, so a checksum tells whether it has changed.
            yield Source(name, len(value), None, kind="lmdb", crc=zlib.crc32(value))
