"""This module gets a source's bytes onto a local disk, wherever they lie."""

import errno
import gzip
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from typing import IO, Any

from vidprep import extras, heartbeat
from vidprep.errors import StorageError, UsageError, VideoError, cause
from vidprep.sources.root import SourceRoot
from vidprep.sources.source import Source
from vidprep.storage.hashing import sha256_of
from vidprep.storage.store import WHOLE_FILE
from vidprep.storage.temporary import scratch_folder, temporary_path
from vidprep.units import show_bytes

ARCHIVE_ERRORS = (
    OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError, ValueError
)  # fmt: skip
_BLOCK = 4 << 20
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# With less than this free, the disk is to blame and not the file that does not fit.
_FULL_DISK_BYTES = 64 << 10


class Fetcher:
    """A Fetcher reads sources. It keeps the last archive open, since members come in a row."""

    def __init__(self, root: SourceRoot, run_id: str) -> None:
        self.root, self._run_id = root, run_id
        self._stack = ExitStack()
        self._opened: tuple[str, Any] | None = None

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

    def _blocks(self, source: Source) -> Iterator[bytes]:
        kind = "unreadable" if source.kind == "file" else "damaged-archive"
        try:
            with ExitStack() as stack:
                stream: IO[bytes]
                if source.kind == "file":
                    ahead = min(source.size, WHOLE_FILE)
                    stream = stack.enter_context(self.root.store.open(source.name, ahead))
                else:
                    handle = self.archive(source.archive, source.kind)
                    if source.kind == "zip":
                        stream = stack.enter_context(
                            handle.open(handle.infolist()[source.position])
                        )
                    elif source.kind == "lmdb":
                        stream = BytesIO(handle.get(os.fsencode(source.name), b""))
                    else:
                        stream = handle
                        _seek(stream, source.position, is_slow=source.kind == "tar.gz")
                left = source.size
                while left and (block := stream.read(min(left, _BLOCK))):
                    left -= len(block)
                    heartbeat.beat()
                    yield block
        except ARCHIVE_ERRORS as error:
            raise VideoError(kind, f"cannot read it: {cause(error)}") from None
        if left:
            raise VideoError(kind, f"its last {left:,} bytes are missing")

    def read(self, source: Source) -> bytes:
        return b"".join(self._blocks(source))

    def sha256(self, source: Source) -> str:
        return sha256_of(self._blocks(source))

    def copy(self, source: Source, folder: str) -> str:
        """Copy a source to a temporary file. One that alone is too large fails, not the run."""
        path = temporary_path(folder, self._run_id)
        may_fail_alone = bool(source.archive) or folder == scratch_folder()
        try:
            if may_fail_alone and source.size > shutil.disk_usage(folder).free:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # Without filling the disk.
            with open(path, "wb") as file:
                file.writelines(self._blocks(source))
        except BaseException as error:
            with suppress(OSError):
                os.unlink(path)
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
        """Yield the path of the file itself, or of a copy that lasts as long as the block."""
        own = self.root.store.local_path(source.name) if source.kind == "file" else source.copy
        path = own or self.copy(source, scratch_folder())
        try:
            yield path
        finally:
            if not own:
                with suppress(OSError):
                    os.unlink(path)


@lru_cache(maxsize=1)
def shared_fetcher(root: SourceRoot, run_id: str) -> Fetcher:
    """Return one Fetcher for a worker's tasks, so that an archive stays open between them."""
    return Fetcher(root, run_id)


def _seek(stream: IO[bytes], position: int, *, is_slow: bool) -> None:
    if is_slow:  # gzip gets there by reading, which must not look like a stall.
        for step in range(stream.tell() if stream.tell() <= position else 0, position, _BLOCK):
            stream.seek(step)
            heartbeat.beat()
    stream.seek(position)
