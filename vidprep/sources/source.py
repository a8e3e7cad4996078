"""Discovery finds two things: a Source that can be read, or a Problem that cannot."""

from dataclasses import dataclass

CONTAINER_FAULTS = ("unreadable-folder", "damaged-archive")
"""These kinds of Problem concern a whole folder or archive, not one video."""
ACCESS_FAULTS = ("missing", "unreadable", *CONTAINER_FAULTS)
"""Every source would fail with one of these kinds if the source root had gone."""


@dataclass(slots=True)
class Source:
    """A Source is one input file, named by its path from the source root."""

    name: str
    size: int
    mtime: float | None
    is_video: bool = True
    kind: str = "file"
    """It is a `file`, a member of a `tar`, `tar.gz` or `zip`, or a value in an `lmdb`."""
    archive: str = ""
    archive_mtime: float = 0.0
    """A member may change and keep its own size and mtime, but not its archive's."""
    archive_size: int = 0
    position: int = 0
    """This is a member's offset in a tar, or its index in a zip."""
    header_position: int = 0
    """The offset of a tar member's header."""
    crc: int | None = None
    namesakes: tuple[str, ...] = ()
    """Beside it, or beside its archive, these have similar names. A folder's ends in a slash."""
    copy: str | None = None
    """This scratch copy was made while its archive was read from start to end."""


@dataclass(frozen=True)
class Problem:
    """A Problem is something that was found or listed, and cannot be read."""

    name: str
    kind: str
    message: str
