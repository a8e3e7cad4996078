"""The reading and writing of the tars that `keep_archives` keeps, for `compress` and `prune`."""

import copy
import io
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from vidprep.errors import VideoError, cause
from vidprep.manifest.records import Done, spelled, time_after
from vidprep.sources.compressed import compressing
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.file_types import archive_kind, member_name
from vidprep.storage.hashing import sha256_of_file


class Member(NamedTuple):
    """A tar's member, with its name from the root, such as `x.tar/a.txt`."""

    name: str
    info: tarfile.TarInfo
    open: Callable[[], IO[bytes]]


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except (*ARCHIVE_ERRORS, KeyError) as error:
        raise VideoError("damaged-archive", f"cannot read the tar: {cause(error)}") from None


def members_of(fetcher: Fetcher, name: str) -> list[Member]:
    """List a tar. Its members can be opened until the `fetcher` is closed."""

    def read(info: tarfile.TarInfo) -> IO[bytes]:
        with _read_errors():
            return io.BytesIO((tar.extractfile(info) or io.BytesIO()).read())

    with _read_errors():
        stream = fetcher.archive(name, archive_kind(name) or "")
        tar = tarfile.TarFile(fileobj=stream, encoding="utf-8")
        return [Member(f"{name}/{member_name(i.name)}", i, partial(read, i)) for i in tar]


def write_tar(path: Path, name: str, members: Iterable[Member]) -> tuple[dict[str, int], str]:
    """Write a tar to `path`, compressed as `name` says. Return its members' offsets and hash."""
    offsets = {}
    with ExitStack() as stack:
        raw = stack.enter_context(path.open("wb"))
        file: Any = stack.enter_context(compressing(raw, archive_kind(name)))
        tar = stack.enter_context(tarfile.open(fileobj=file, mode="w", encoding="utf-8"))
        for member in members:
            info = copy.copy(member.info)
            # Sparse members, and hard links to members that are left out, become regular files.
            is_dangling = info.islnk() and f"{name}/{member_name(info.linkname)}" not in offsets
            if info.issparse() or is_dangling:
                info.type, info.linkname, info.pax_headers = tarfile.REGTYPE, "", {}
            if not info.isreg():
                tar.addfile(info)
                continue
            with member.open() as data:
                info.size = data.seek(0, io.SEEK_END)
                data.seek(0)
                tar.addfile(info, data)
            offsets[member.name] = tar.offset - info.size - -info.size % tarfile.BLOCKSIZE
    with path.open("rb") as written:
        return offsets, sha256_of_file(written)


def placed_in_tar(record: Done, name: str, offsets: dict[str, int]) -> Done:
    """Return a record with its output's name and byte offset in a new tar."""
    output, written = spelled(name, record.source_name), time_after(record.written)
    return replace(record, output=output, output_offset=offsets[name], written=written)
