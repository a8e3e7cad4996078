"""The members of tar, zip, Parquet and LMDB files: their listing, and their look-up by name."""

import calendar
import stat
import tarfile
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from typing import IO, NamedTuple

from vidprep.errors import cause, logger
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.file_types import (
    TARS,
    archive_kind,
    enclosing_archives,
    is_safe_member,
    is_video,
    member_name,
)
from vidprep.sources.frame_folders import frame_folder, is_frame, with_frame_folders
from vidprep.sources.members import zip_name
from vidprep.sources.parquet import ParquetVideos
from vidprep.sources.source import Problem, Source
from vidprep.storage.store import Stat

_UNSAFE = "its name is absolute or holds '..', so it would land outside the output"
_END_MARKER = 2 * tarfile.BLOCKSIZE
# tar pads to whole records, of 20 blocks unless `tar -b` says otherwise.
_DEFAULT_BLOCKS, _MOST_BLOCKS = 20, 1 << 16


class _Member(NamedTuple):
    name: str
    is_file: bool
    size: int
    mtime: float
    position: int
    crc: int | None = None
    header_position: int = 0
    is_named_by_row: bool = False


def _tar_members(stream: IO[bytes], fetcher: Fetcher, kind: str) -> Iterator[_Member]:
    joints = (fetcher.joints or ()) if kind == "tar" else ()
    last, held = None, list[_Member]()
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar:
        while info := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every member.
            yield from held
            held = []
            if not info.isdir():
                last, start = info, info.offset if info.issparse() else info.offset_data
                member = _Member(
                    info.name, info.isreg(), info.size, info.mtime, start, None, info.offset
                )
                # A member that spans parts waits: only the next header shows that it is whole.
                if bisect_left(joints, start) < bisect_left(joints, tar.offset):
                    held = [member]
                else:
                    yield member
        fetcher.has_long_padding = _check_tar_end(stream, tar.offset, last)
    yield from held


def _check_tar_end(stream: IO[bytes], end: int, last: tarfile.TarInfo | None) -> bool:
    """Check that only padding follows `end`, and tell whether that is longer than tar's default.

    tarfile takes any damaged, missing or zeroed header for the end.
    """
    if stream.tell() - end < tarfile.BLOCKSIZE:
        raise tarfile.ReadError("its end is missing")
    # Reading to the very end also reaches gzip's checksum.
    if stream.read(_MOST_BLOCKS * tarfile.BLOCKSIZE + _END_MARKER).strip(b"\0"):
        raise tarfile.ReadError("a header is damaged, or data follow its end marker")
    blocks = stream.tell() // tarfile.BLOCKSIZE
    padding = (stream.tell() - end - _END_MARKER) // tarfile.BLOCKSIZE
    if padding < _DEFAULT_BLOCKS:
        return False
    fits_record = any(not blocks % size for size in range(padding + 1, _MOST_BLOCKS + 1))
    if last and fits_record and (blocks % _DEFAULT_BLOCKS or _is_from_tar_program(stream, last)):
        # Padding starts after the last member; an unfinished download's zeros start inside it.
        tail = 0 if last.issparse() else min(last.size, tarfile.BLOCKSIZE)
        stream.seek(last.offset_data + last.size - tail)
        if not tail or any(stream.read(tail)):
            return True
    raise tarfile.ReadError(
        "it ends in more zeros than tar pads with; finish its download, or pack it without tar -b"
    )


def _is_from_tar_program(stream: IO[bytes], member: tarfile.TarInfo) -> bool:
    """Tell whether GNU tar or bsdtar wrote a member. Unlike Python's tarfile, they have `-b`."""
    stream.seek(member.offset)
    header = stream.read(tarfile.BLOCKSIZE)
    is_bsd = header[106:108] == b" \0"
    return is_bsd or header[257:265] == tarfile.GNU_MAGIC or "atime" in member.pax_headers


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for index, info in enumerate(archive.infolist()):
        if not info.is_dir():
            year, month, *rest = info.date_time
            mtime = calendar.timegm((year, min(max(month, 1), 12), *rest))
            is_file = not stat.S_ISLNK(info.external_attr >> 16)
            yield _Member(zip_name(info), is_file, info.file_size, mtime, index, info.CRC)


def parquet_members(rows: ParquetVideos) -> Iterator[_Member]:
    rows.check_sizes()
    for column in rows.columns:
        for row, (name, is_by_row) in enumerate(rows.names(column)):
            value = rows.value(column, row)
            yield _Member(name, True, len(value), 0, row, zlib.crc32(value), column, is_by_row)


def archive_members(
    fetcher: Fetcher, archive: str, listed: Stat, namesakes: tuple[str, ...] = ()
) -> Iterator[Source | Problem | None]:
    """Yield for each member in order a Source, a Problem if unusable, or None if it is ignored.

    Damage ends the listing with a Problem. `listed` is the archive's stat from before this call.
    """
    members = _files_in(fetcher, archive, listed, namesakes)
    return with_frame_folders(members, fetcher.root) if fetcher.root.frame_rate else members


def _files_in(
    fetcher: Fetcher, archive: str, listed: Stat, namesakes: tuple[str, ...]
) -> Iterator[Source | Problem | None]:
    seen, count, kind = set[str](), 0, archive_kind(archive) or ""
    fetcher.has_long_padding = False
    fetcher.close()  # A file that is still open may be older than `listed`.
    try:
        handle = fetcher.archive(archive, kind)
        if kind in TARS:
            members = _tar_members(handle, fetcher, kind)
        else:
            members = _zip_members(handle) if kind == "zip" else parquet_members(handle)
        for member in members:
            inner = member_name(member.name)
            name, wanted = f"{archive}/{inner}", is_video(inner) or kind == "parquet"
            if inner in seen:
                logger.warning("%s is in its archive twice; the first is used", name)
                yield None
            elif not is_safe_member(inner):
                yield Problem(name, "unsafe-member", _UNSAFE, archive) if wanted else None
            elif "/." in f"/{inner}":
                yield None
            elif not member.is_file:
                message = "it is a link or a special file, which is not followed in an archive"
                yield Problem(name, "unsafe-member", message, archive) if wanted else None
            elif kind == "parquet" and not member.size:
                yield Problem(name, "missing", "its row holds no video", archive)
            else:
                yield Source(
                    name,
                    member.size,
                    float(member.mtime),
                    is_video=wanted,
                    kind=kind,
                    archive=archive,
                    archive_mtime=listed.mtime,
                    archive_size=listed.size,
                    namesakes=namesakes,
                    position=member.position,
                    header_position=member.header_position,
                    crc=member.crc,
                    is_named_by_row=member.is_named_by_row,
                )
            count += 1
            if not is_frame(name, fetcher.root):  # Saves memory; repeated frames show later.
                seen.add(inner)
        if fetcher.joints is not None and (split := fetcher.split(archive)) and split.has_gap:
            raise EOFError
    except ARCHIVE_ERRORS as error:
        where = f"after {count} of its members" if count else "at all"
        why = fetcher.explained(archive, cause(error))
        yield Problem(archive, "damaged-archive", f"it cannot be read {where}: {why}", archive)


def lmdb_source(name: str, value: memoryview) -> Source:
    # A value has no time of its own, so a checksum tells whether it has changed.
    return Source(name, len(value), None, kind="lmdb", crc=zlib.crc32(value))


def lmdb_members(
    fetcher: Fetcher, is_taken: Callable[[str], bool]
) -> Iterator[Source | Problem | None]:
    for name, value in fetcher.lmdb_items():
        if name.startswith("__") and name.endswith("__"):  # Such as __keys__ and __len__.
            yield None
        elif not is_safe_member(name) or name.startswith("."):
            yield Problem(name, "unsafe-member", "its key is not usable as a file name")
        elif is_taken(name):
            yield lmdb_source(name, value)


class SourceFinder(Fetcher):
    """A Fetcher that also looks files up by name, and caches the last archive's members."""

    _members: tuple[str, Mapping[str, Source]] = ("", {})

    def find(self, name: str) -> Source | None:
        if self.root.is_lmdb:
            value = self.lmdb_value(name)
            return None if value is None else lmdb_source(name, value)
        # An archive of images alone is a video of the archive's own name.
        for archive in enclosing_archives(f"{name}/" if self.root.frame_rate else name):
            if archive != self._members[0] and (stat := self.stat(archive)):
                members = archive_members(self, archive, stat)
                self._members = archive, {m.name: m for m in members if isinstance(m, Source)}
            if archive == self._members[0]:
                return self._members[1].get(name)
        if stat := self.root.store.stat(name):
            return Source(name, *stat)
        found = frame_folder(self.root, name)
        return found if isinstance(found, Source) else None
