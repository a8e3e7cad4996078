"""Reading, hashing and local copies of sources in folders, object stores, archives and LMDBs."""

import errno
import os
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from io import BytesIO
from typing import IO, Any, Self, cast

from vidprep import extras, heartbeat
from vidprep.errors import SourceChanged, StorageError, UsageError, VideoError, cause
from vidprep.sources.compressed import COMPRESSION_ERRORS, decompressed
from vidprep.sources.file_types import archive_kind, without_extension
from vidprep.sources.frame_folders import ImageSequence
from vidprep.sources.members import tar_member, zip_entry
from vidprep.sources.parquet import ParquetVideos
from vidprep.sources.source import Source, SourceRoot
from vidprep.sources.spanned_zip import open_zip
from vidprep.sources.split_archives import Joined, PartName, Split, find_splits, part_name
from vidprep.storage.hashing import sha256_of
from vidprep.storage.own_files import remove_file_or_folder, scratch_folder, temporary_path
from vidprep.storage.store import WHOLE_FILE, Stat, Store
from vidprep.storage.web import is_web
from vidprep.text import name_bytes, name_of_bytes, show_bytes

ARCHIVE_ERRORS = (
    OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, NotImplementedError,
    RuntimeError, ValueError, *COMPRESSION_ERRORS,
)  # fmt: skip
NeededFrames = Callable[[str], Container[int] | None]
"""Function from a video's path to the numbers of the frames to be decoded, or None for all."""
_BLOCK = 4 << 20
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# With less than this free, the disk is full, so the run fails rather than the one file.
_FULL_DISK_BYTES = 64 << 10


def _folder(root: Store, name: str) -> Store:
    return root.child(name) if name else root


def _parts_in(root: Store, name: str) -> list[PartName]:
    if is_web(root.root) or root.folder_state(name) in ("absent", "unreadable"):
        return []
    return [*filter(None, map(part_name, _folder(root, name).list_root()))]


class Fetcher:
    """A reader of sources' bytes. The last archive stays open, since its members come in a row.

    Reads raise SourceChanged if a source has changed since it was listed.
    """

    def __init__(self, root: SourceRoot, run_id: str | None = None) -> None:
        self.root, self._run_id = root, run_id
        self._stack = ExitStack()
        self._opened: tuple[str, Any] | None = None
        self._parts_in = parts_in = lru_cache(maxsize=8)(partial(_parts_in, root.store))
        self.splits_in = lru_cache(maxsize=8)(
            lambda folder: find_splits(_folder(root.store, folder), parts_in(folder))
        )
        """The split archive of each part in a folder, by the part's name."""
        self.joints: list[int] | None = None
        """The offsets at which the parts of the open archive meet, or None if it is one file."""
        self.has_long_padding = False
        """Whether the last tar that was listed ends in zeros that only `tar -b` explains."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened = None
        self._stack.close()

    def split(self, name: str) -> Split | None:
        """Return the parts that make up an archive, if it has any."""
        folder, _, base = name.rpartition("/")
        splits = self.splits_in(folder).values() if archive_kind(base) else ()
        return next((split for split in splits if split.name == base), None)

    def successors(self, archive: str) -> set[str]:
        """Return the archives that this one's parts now form, or that it is now a part of."""
        folder, slash, base = archive.rpartition("/")
        stems = base, without_extension(base)
        parts = [
            str(part) for part in self._parts_in(folder) if part.stem in stems or str(part) == base
        ]
        splits = self.splits_in(folder) if parts else {}
        return {folder + slash + (splits[part].name if part in splits else part) for part in parts}

    def explained(self, archive: str, fault: str) -> str:
        """Return a fault in reading an archive, with the part whose absence may be the cause."""
        split = None if self.root.is_lmdb or self.root.store.stat(archive) else self.split(archive)
        if split and split.has_gap:
            return f"its part {split.missing} is missing or damaged"
        if not split and (part := part_name(posixpath.basename(archive))) and part.ending:
            whole = part.stem + part.ending
            return f"{fault}; if it is a part of {whole}, name the parts {whole}.00 and so on"
        return f"{fault}; or else {split.missing} is missing" if split and split.missing else fault

    def stat_of_parts(self, name: str) -> Stat | None:
        """Return the size of all a split archive's parts and their latest mtime, or None."""
        if (split := self.split(name)) is None:
            return None
        folder = _folder(self.root.store, posixpath.dirname(name))
        stats = [folder.stat(part) or Stat(0, 0) for part in split.parts] or [Stat(0, 0)]
        return Stat(sum(stat.size for stat in stats), max(stat.mtime for stat in stats))

    def stat(self, name: str) -> Stat | None:
        """Return the size and mtime of a file or of a split archive, or None if there is none."""
        return self.root.store.stat(name) or self.stat_of_parts(name)

    def _open_archive(self, name: str, kind: str) -> Any:
        around, _, base = name.rpartition("/")
        folder, keep = _folder(self.root.store, around), self._stack.enter_context
        try:
            file, self.joints = keep(self.root.store.open(name)), None
        except FileNotFoundError:
            if (split := self.split(name)) is None:
                raise
            parts = Joined(folder, split.parts)
            file, self.joints = keep(parts.open()), parts.starts[1:-1]
        if kind == "zip":
            return keep(zipfile.ZipFile(open_zip(folder, base, file)))
        if kind == "parquet":
            return ParquetVideos(file)
        return file if (content := decompressed(file)) is file else keep(content)

    def archive(self, name: str, kind: str) -> Any:
        if self._opened is None or self._opened[0] != name:
            self.close()
            handle = self._open_lmdb() if kind == "lmdb" else self._open_archive(name, kind)
            self._opened = name, handle
        return self._opened[1]

    def _open_lmdb(self) -> Any:
        lmdb = extras.load("lmdb", extra="lmdb", purpose="an LMDB source")
        path, is_folder = self.root.whole.root, not self.root.only
        try:
            # LMDB's lock needs write access, and fails on NFS.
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
            yield from ((name_of_bytes(bytes(key)), value) for key, value in transaction.cursor())

    def lmdb_value(self, name: str) -> memoryview | None:
        with self._lmdb() as transaction:
            value: memoryview | None = transaction.get(name_bytes(name))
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
        if source.kind in ("lmdb", "parquet"):
            if source.kind == "lmdb":
                value = bytes(self.lmdb_value(source.name) or b"")
            else:
                rows = self.archive(source.archive, source.kind)
                value = rows.value(source.header_position, source.position)
            if (len(value), zlib.crc32(value)) != (source.size, source.crc):
                raise SourceChanged
            return BytesIO(value)
        handle = self.archive(source.archive, source.kind)
        if source.kind == "zip":
            return stack.enter_context(cast(IO[bytes], handle.open(zip_entry(handle, source))))
        return tar_member(handle, source)

    def check_unchanged(self, source: Source) -> None:
        """Raise SourceChanged if a file, or its archive, exists with a new size or mtime."""
        name, listed = source.name, Stat(source.size, source.mtime or 0)
        if source.archive:
            name, listed = source.archive, Stat(source.archive_size, source.archive_mtime)
        if self.stat(name) not in (listed, None):
            raise SourceChanged

    def _blocks(self, source: Source) -> Iterator[bytes]:
        """Yield a source's bytes. Those of a folder of frames are its images in stored order."""
        files: Iterable[Source] = [source]
        if source.images:
            images = ImageSequence(source)
            files = map(images.file, images.in_stored_order())
        for file in files:
            yield from self._unchecked_blocks(file)
        # Without a checksum, bytes from several reads could mix two versions of the file.
        has_checksum = source.crc is not None and not source.images
        if not has_checksum and (source.archive or (source.size > _BLOCK and not source.images)):
            self.check_unchanged(source)

    def _unchecked_blocks(self, source: Source) -> Iterator[bytes]:
        left, fault = source.size, None
        try:
            with ExitStack() as stack:
                stream = self._open(source, stack)
                while left and (block := stream.read(min(left, _BLOCK))):
                    left -= len(block)
                    heartbeat.beat()
                    yield block
        except NotImplementedError:
            why = "its compression, such as Deflate64, is not supported; unpack the archive"
            raise VideoError("unsupported-archive", why) from None
        except ARCHIVE_ERRORS as error:
            fault = f"cannot read it: {cause(error)}"
        if left and not fault:
            fault = f"its last {left:,} bytes are missing"
        if fault:
            if source.archive or source.size > _BLOCK:
                self.check_unchanged(source)
            if source.kind == "file":
                raise VideoError("unreadable", fault)
            raise VideoError("damaged-archive", self.explained(source.archive, fault))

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
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # Before it fills the disk.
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
    def local(self, source: Source, needed: NeededFrames | None = None) -> Iterator[str]:
        """Yield a local path to a source: its own, or that of a copy which lasts for the block.

        A folder of frames becomes a video file, in which only the `needed` frames decode.
        """
        is_file = source.kind == "file"
        path = self.root.store.local_path(source.name) if is_file else source.copy
        with ExitStack() as stack:
            if path is None and (source.is_read_in_order or not source.images):
                path = self.copy(source, scratch_folder())
                stack.callback(remove_file_or_folder, path)
            if source.images:
                joined = None if is_file else path
                path = temporary_path(scratch_folder(), self._run_id)
                stack.callback(remove_file_or_folder, path)
                self._pack(source, joined and stack.enter_context(open(joined, "rb")), path, needed)
            assert path
            yield path

    def _pack(self, source: Source, joined: Any, path: str, needed: NeededFrames | None) -> None:
        """Write a folder's images to a video file. `joined` is an open `copy` of them, if any."""
        from vidprep.media.image_sequence import ImagePacker  # Late, since it needs PyAV.

        images = ImageSequence(source)
        offsets = images.offsets() if joined else {}

        def read(index: int) -> bytes:
            file = images.file(index)
            if joined:
                return os.pread(joined.fileno(), file.size, offsets[index])
            return b"".join(self._unchecked_blocks(file))

        packer = ImagePacker(images.numbers, images.rate, read)
        source.lacks_first_image = packer.first > 0
        if needed:
            packer.write(path, ())
        packer.write(path, needed(path) if needed else None)
        if source.archive and not joined:
            self.check_unchanged(source)


@lru_cache(maxsize=1)
def shared_fetcher(root: SourceRoot, run_id: str) -> Fetcher:
    """Return one Fetcher for a worker's tasks, so that an archive stays open between them."""
    return Fetcher(root, run_id)
