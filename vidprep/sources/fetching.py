"""Reading, hashing and local copies of sources in folders, object stores, archives and LMDBs."""

import errno
import gzip
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from io import BytesIO
from typing import IO, Any, Self, cast

from vidprep import extras, heartbeat
from vidprep.errors import SourceChanged, StorageError, UsageError, VideoError, cause
from vidprep.sources.file_types import member_name
from vidprep.sources.source import Source, SourceRoot
from vidprep.storage.hashing import sha256_of
from vidprep.storage.own_files import remove_file_or_folder, scratch_folder, temporary_path
from vidprep.storage.store import WHOLE_FILE, Stat
from vidprep.text import show_bytes

ARCHIVE_ERRORS = (
    OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, NotImplementedError,
    RuntimeError, ValueError,
)  # fmt: skip
_BLOCK = 4 << 20
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# With less than this free, the disk is full, so the run fails rather than the one file.
_FULL_DISK_BYTES = 64 << 10


class Fetcher:
    """A reader of sources' bytes. The last archive stays open, since its members come in a row.

    Reads raise SourceChanged if a source has changed since it was listed.
    """

    def __init__(self, root: SourceRoot, run_id: str | None = None) -> None:
        self.root, self._run_id = root, run_id
        self._stack = ExitStack()
        self._opened: tuple[str, Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened = None
        self._stack.close()

    def archive(self, name: str, kind: str) -> Any:
        if self._opened is None or self._opened[0] != name:
            self.close()
            handle: Any
            if kind == "lmdb":
                handle = self._open_lmdb()
            else:
                handle = self._stack.enter_context(self.root.store.open(name))
                if kind == "zip":
                    handle = self._stack.enter_context(zipfile.ZipFile(handle))
                elif handle.peek(2)[:2] == b"\x1f\x8b":
                    handle = self._stack.enter_context(gzip.GzipFile(fileobj=handle))
            self._opened = name, handle
        return self._opened[1]

    def _open_lmdb(self) -> Any:
        lmdb = extras.load("lmdb", extra="lmdb", purpose="an LMDB source")
        path, is_folder = self.root.whole.root, not self.root.only
        try:
            # Its lock needs write access, and fails on NFS.
            database = lmdb.open(path, subdir=is_folder, readonly=True, lock=False)
        except lmdb.Error as error:
            self.root.check_reachable()
            raise UsageError(f"cannot open the LMDB: {error}") from None
        self._stack.enter_context(database)
        # Reading past the end of its memory map would kill the process.
        needed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
        if os.path.getsize(f"{path}/data.mdb" if is_folder else path) < needed:
            raise UsageError(f"the LMDB {path} is truncated: it should hold {needed:,} bytes")
        return self._stack.enter_context(database.begin(buffers=True))

    @contextmanager
    def _lmdb(self) -> Iterator[Any]:
        transaction = self.archive("", "lmdb")
        import lmdb

        try:
            yield transaction
        except lmdb.Error as error:
            raise UsageError(f"the LMDB {self.root.whole} is damaged: {error}") from None

    def lmdb_items(self) -> Iterator[tuple[str, memoryview]]:
        with self._lmdb() as transaction:
            yield from ((os.fsdecode(bytes(key)), value) for key, value in transaction.cursor())

    def lmdb_value(self, name: str) -> memoryview | None:
        with self._lmdb() as transaction:
            value: memoryview | None = transaction.get(os.fsencode(name))
        return value

    def _open(self, source: Source, stack: ExitStack) -> IO[bytes]:
        """Return a stream positioned at the first byte of a source."""
        if source.kind == "file":
            ahead = min(source.size, WHOLE_FILE)
            stream = stack.enter_context(self.root.store.open(source.name, ahead))
            if stream.seek(0, os.SEEK_END) != source.size:
                raise SourceChanged
            stream.seek(0)
            return stream
        if source.kind == "lmdb":
            value = bytes(self.lmdb_value(source.name) or b"")
            if (len(value), zlib.crc32(value)) != (source.size, source.crc):
                raise SourceChanged
            return BytesIO(value)
        handle = self.archive(source.archive, source.kind)
        if source.kind == "zip":
            return stack.enter_context(cast(IO[bytes], handle.open(_zip_entry(handle, source))))
        _seek_tar_member(handle, source)
        return cast(IO[bytes], handle)

    def check_unchanged(self, source: Source) -> None:
        """Raise SourceChanged if a file, or its archive, exists with a new size or mtime."""
        name, listed = source.name, Stat(source.size, source.mtime or 0)
        if source.archive:
            name, listed = source.archive, Stat(source.archive_size, source.archive_mtime)
        if self.root.store.stat(name) not in (listed, None):
            raise SourceChanged

    def _blocks(self, source: Source) -> Iterator[bytes]:
        left, fault = source.size, None
        try:
            with ExitStack() as stack:
                stream = self._open(source, stack)
                while left and (block := stream.read(min(left, _BLOCK))):
                    left -= len(block)
                    heartbeat.beat()
                    yield block
        except ARCHIVE_ERRORS as error:
            fault = f"cannot read it: {cause(error)}"
        if left and not fault:
            fault = f"its last {left:,} bytes are missing"
        # Without a checksum, bytes from several reads could mix two versions of the file.
        took_several_reads = source.archive or source.size > _BLOCK
        if (fault and source.archive) or (took_several_reads and source.crc is None):
            self.check_unchanged(source)
        if fault:
            raise VideoError("unreadable" if source.kind == "file" else "damaged-archive", fault)

    def read(self, source: Source) -> bytes:
        return b"".join(self._blocks(source))

    def sha256(self, source: Source) -> str:
        return sha256_of(self._blocks(source))

    def copy(self, source: Source, folder: str) -> str:
        """Copy a source to a temporary file in `folder`, and return the copy's path."""
        path = temporary_path(folder, self._run_id)
        may_fail_alone = bool(source.archive) or folder == scratch_folder()
        try:
            if may_fail_alone and source.size > shutil.disk_usage(folder).free:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # Without filling the disk.
            with open(path, "wb") as file:
                file.writelines(self._blocks(source))
        except BaseException as error:
            remove_file_or_folder(path)
            if not isinstance(error, OSError):
                raise
            is_too_large = may_fail_alone and error.errno in _OUT_OF_SPACE
            if is_too_large and shutil.disk_usage(folder).free >= _FULL_DISK_BYTES:
                message = f"its {show_bytes(source.size)} do not fit in {folder}: {cause(error)}"
                raise VideoError("no-scratch-space", message) from None
            raise StorageError(f"cannot write to {folder}: {cause(error)}") from None
        return path

    @contextmanager
    def local(self, source: Source) -> Iterator[str]:
        """Yield a local path to a source: its own, or that of a copy which lasts for the block."""
        own = self.root.store.local_path(source.name) if source.kind == "file" else source.copy
        path = own or self.copy(source, scratch_folder())
        try:
            yield path
        finally:
            if not own:
                remove_file_or_folder(path)


@lru_cache(maxsize=1)
def shared_fetcher(root: SourceRoot, run_id: str) -> Fetcher:
    """Return one Fetcher for a worker's tasks, so that an archive stays open between them."""
    return Fetcher(root, run_id)


def _is_named(source: Source, stored: str) -> bool:
    return source.name == f"{source.archive}/{member_name(stored)}"


def _zip_entry(archive: zipfile.ZipFile, source: Source) -> zipfile.ZipInfo:
    for info in archive.infolist()[source.position : source.position + 1]:
        is_same = (info.file_size, info.CRC) == (source.size, source.crc)
        if is_same and _is_named(source, info.filename.replace("\\", "/")):
            return info
    raise SourceChanged


def _seek_tar_member(stream: IO[bytes], source: Source) -> None:
    """Seek to a tar member's data. Raise SourceChanged if its header no longer matches."""
    if stream.tell() == source.position:  # The listing has just read that header.
        return
    if source.kind == "tar.gz":  # gzip seeks by reading, which must not look like a stall.
        start = stream.tell() if stream.tell() <= source.header_position else 0
        for step in range(start, source.header_position, _BLOCK):
            stream.seek(step)
            heartbeat.beat()
    stream.seek(source.header_position)
    with tarfile.open(fileobj=stream, mode="r:") as tar:
        info = tar.next()
    if not info or not _is_named(source, info.name) or info.size != source.size:
        raise SourceChanged
    stream.seek(info.offset_data)
