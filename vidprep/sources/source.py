"""The source root, SRC, and what is found in it: Sources, and Problems that cannot be read."""

import os
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from vidprep.errors import SourceRootGone, UsageError, VideoError
from vidprep.settings import option
from vidprep.sources.file_types import (
    COMPRESSED_TARS,
    archive_kind,
    is_unsupported_archive,
    is_video,
)
from vidprep.sources.split_archives import part_name
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import Location, open_store
from vidprep.storage.store import Stat, Store

DOWNLOAD_FIRST = "fetch those first, with a downloader such as video2dataset"
CONTAINER_FAULTS = ("unreadable-folder", "damaged-archive", "unsupported-archive")
"""Kinds of Problem that concern a whole folder or archive, not one video."""


@dataclass(slots=True)
class Source:
    """One input file or folder of frames, named by its path from the source root."""

    name: str
    size: int
    mtime: float | None
    is_video: bool = True
    kind: str = "file"
    """Where the bytes are: a plain `file`, an `lmdb`, or a kind of archive such as `tar`."""
    archive: str = ""
    archive_mtime: float = 0.0
    """The enclosing archive's mtime, since a member can change and keep its size and mtime."""
    archive_size: int = 0
    position: int = 0
    """Offset of a tar member's data (its header, if sparse), its index in a zip, or its row."""
    header_position: int = 0
    """Byte offset of a tar member's header, or the index of its column in Parquet."""
    crc: int | None = None
    namesakes: tuple[str, ...] = ()
    """Siblings of the file or its archive with the same stem, as `a.mkv` or `a/` for `a.avi`."""
    is_named_by_row: bool = False
    """Whether its name in a Parquet file depends on the order of the rows."""
    copy: str | None = None
    """Path of a scratch copy, if one was made while the archive was read sequentially."""
    images: bytes = b""
    """For a folder of frames, its images in the compact form that frame_folders.py reads."""
    doubts: dict[str, str] | None = None
    """For a folder of frames, the warnings about its images' numbers, each with its message."""
    lacks_first_image: bool = False
    """Whether reading a folder of frames has found its first image damaged."""

    @property
    def is_read_in_order(self) -> bool:
        """Whether its archive is slow to read in any other order than from start to end."""
        return self.kind in (*COMPRESSED_TARS, "parquet")


@dataclass(frozen=True)
class Problem:
    """A file, folder or archive that was found or listed but cannot be read, with the reason."""

    name: str
    kind: str
    message: str
    archive: str = ""
    """The archive that holds it, or that it is."""


class ArchiveEnd(NamedTuple):
    """The marker that discovery yields after an archive's last member."""

    name: str
    stat: Stat


@dataclass(frozen=True)
class SourceRoot:
    """The input folder, file or LMDB. For one file, `store` is its folder and `only` its name."""

    whole: Store
    store: Store
    only: str | None = None
    is_lmdb: bool = False
    frame_rate: Fraction | None = None
    """The images a second in a folder of frames, or None if such folders are not videos."""
    exclude: tuple[str, ...] = ()
    """Globs of images that are not frames."""

    def with_frame_folders(self, rate: str | None, exclude: tuple[str, ...]) -> "SourceRoot":
        """Return this root with each folder of numbered images as a video, if there is a `rate`."""
        return replace(self, frame_rate=Fraction(rate), exclude=exclude) if rate else self

    def check_reachable(self) -> None:
        """Raise SourceRootGone if the source root is missing or empty, as when it is unmounted."""
        if not (self.store.stat(self.only) if self.only else next(self.store.list_root(), None)):
            raise SourceRootGone(f"the source {self.whole} is gone or empty; is it still mounted?")

    def check_after(self, failure: VideoError | Problem) -> None:
        """After a failure to read a file, raise SourceRootGone if the whole source root is gone."""
        if failure.kind in ("missing", "unreadable", *CONTAINER_FAULTS):
            self.check_reachable()


def may_be_one_source(name: str) -> bool:
    """Tell whether a file of this name can be SRC: a video, an archive, or a part of one."""
    is_archive = archive_kind(name) or is_unsupported_archive(name) or part_name(name)
    return bool(is_archive or is_video(name))


def open_source(location: Location) -> SourceRoot:
    whole = open_store(location)
    around, name = whole.parent_and_name()
    is_local = isinstance(whole, LocalStore)
    if is_local and not os.path.exists(whole.root):
        raise UsageError(f"{whole} does not exist")
    if is_local and whole.stat("data.mdb"):
        return SourceRoot(whole, whole, is_lmdb=True)
    if is_local and os.path.isdir(whole.root):
        return SourceRoot(whole, whole)
    if is_local and name.endswith((".lmdb", ".mdb")):
        return SourceRoot(whole, around, name, is_lmdb=True)
    if may_be_one_source(name) and not around.root.endswith(":/") and around.stat(name):
        return SourceRoot(whole, around, name)
    if is_local:
        raise UsageError(
            f"{whole} is not a folder, video, archive or LMDB; a list goes in {option('list')}. "
            f"If it lists URLs, {DOWNLOAD_FIRST}"
        )
    return SourceRoot(whole, whole)
