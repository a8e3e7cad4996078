"""The safe writing of a list, a table or a report to a path that the user chose."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vidprep.errors import UsageError
from vidprep.settings import option
from vidprep.sources.file_types import (
    archive_kind,
    archive_kind_by_start,
    is_video,
    starts_like_video,
)
from vidprep.sources.parquet import ParquetVideos
from vidprep.sources.split_archives import part_name
from vidprep.storage.hashing import sha256_in
from vidprep.storage.locations import Location, is_same_place, lies_in, open_store
from vidprep.storage.own_files import HEADER, PREFIX, SNAPSHOT
from vidprep.storage.store import Store
from vidprep.text import name_bytes

# Raw video streams and LMDBs begin like this, whatever they are called.
_SOURCE_START = re.compile(rb"\0\0\0?\x01|.{16}\xde\xc0\xef\xbe", re.DOTALL)


class ResultFile:
    """A user-chosen path for a report, list or table, guarded against replacing other files.

    `what` names the result in messages. Call `check_replaceable` before `write`.
    """

    def __init__(self, location: Location, what: str, *, overwrite: bool) -> None:
        self.place = open_store(location)
        self._folder, self._name = self.place.parent_and_name()
        self._what, self._overwrite = what, overwrite
        name = self._name
        is_reserved = name in (HEADER, SNAPSHOT) or name.startswith(PREFIX)
        if (
            is_reserved
            or is_video(name)
            or archive_kind(name) not in (None, "parquet")
            or name.endswith((".mdb", ".lmdb"))
        ):
            raise UsageError(f"{self.place} is named like a file of a corpus; choose another name")
        if os.path.exists(self.place.root) and not os.path.isfile(self.place.root):
            raise UsageError(f"{self.place} is not a regular file; name a file to write")
        self.start = self._folder.read(name, 1 << 16) or b""
        """The first bytes of the existing file that would be replaced, or b"" if there is none."""
        if self._holds_videos():
            raise UsageError(f"{self.place} is a video, an archive or a database; choose another")

    def _holds_videos(self) -> bool:
        start, part = self.start, part_name(self._name)
        if start.startswith(b"PAR1"):
            with suppress(OSError), self._folder.open(self._name) as file:
                return bool(ParquetVideos(file).columns)
        is_archive = archive_kind_by_start(start) or (start and part and archive_kind(part.stem))
        return bool(is_archive or starts_like_video(start) or _SOURCE_START.match(start))

    def is_same_as(self, other: Store) -> bool:
        with suppress(OSError):
            return os.path.samefile(self.place.root, other.root)
        return is_same_place(self.place, other)

    def sha256(self) -> str | None:
        return sha256_in(self._folder, self._name)

    def is_in(self, source: Store, out: Store | None) -> bool:
        """Tell whether the file lies in SRC, and not in an OUT that is inside SRC."""
        return lies_in(self._folder, source) and not (out and lies_in(self._folder, out))

    def check_replaceable(
        self,
        source: Store,
        out: Store | None,
        *,
        is_ours: bool,
        is_same_kind: Callable[[], bool] = lambda: False,
    ) -> None:
        """Raise UsageError if the file has content, unless `overwrite` or `is_ours` is set.

        `is_ours` says that the same command wrote the file. A file outside `source` may also be
        replaced if `is_same_kind()`.
        """
        if is_ours or self._overwrite or not self.start:
            return
        advice = f"choose another name, or add {option('overwrite', True)}"
        if self.is_in(source, out):
            raise UsageError(f"{self.place} is a file of the source; {advice}")
        if not is_same_kind():
            raise UsageError(f"{self.place} exists and is not {self._what}; {advice}")

    @contextmanager
    def replacement(self) -> Iterator[Path]:
        """Yield a temporary path to write to, which takes the file's place when the block ends."""
        self._folder.create()
        with self._folder.temporary_file() as path:
            yield path
            self._folder.publish(str(path), self._name)

    def write(self, data: bytes) -> None:
        with self.replacement() as path:
            path.write_bytes(data)


def receipt_name(place: Store) -> str:
    """Return the name in OUT of `remap`'s note of a list that it wrote."""
    return f"{PREFIX}remap-{hashlib.sha256(name_bytes(str(place))).hexdigest()[:16]}"


def read_receipt(out: Store, place: Store) -> tuple[str, str]:
    """Return the hashes of the list that `remap` wrote to `place` and of its input, or ""."""
    receipt = out.read(receipt_name(place)) or b""
    written, _, read = receipt.decode(errors="replace").partition(" ")
    return written, read
