"""The interface to a root folder, local or remote. Names in it are relative, and use `/`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import BinaryIO, ClassVar, Literal, NamedTuple

from vidprep.errors import StorageError, cause, logger
from vidprep.storage.own_files import temporary_path
from vidprep.storage.ranges import BLOCK
from vidprep.urls import shown_url

WHOLE_FILE = 16 << 20
"""Size in bytes up to which a remote file is fetched in a single request."""
REQUESTS_AT_ONCE = 16
"""The most requests that one process has in flight to an object store."""

warn_once = cache(logger.warning)
FolderState = Literal["absent", "unreadable", "empty", "filled"]


class Stat(NamedTuple):
    size: int
    mtime: float


@dataclass
class Folder:
    """A listing of one folder, or of part of it. Files that share a stem are listed together."""

    prefix: str
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    stats: Mapping[str, Stat] = field(default_factory=dict)
    """Size and mtime by file name, where the listing gives them without further requests."""
    passed_over: int = 0
    """The number of entries left out: special files, and links into the avoided folder."""
    leads_to_avoided: bool = False
    """Whether an entry is, or links into, the `avoid` folder of `Store.walk`."""
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Store(ABC):
    """A root folder, local or remote, whose files are addressed by relative name."""

    root: str
    is_local: ClassVar[bool] = False
    """Whether its files have paths on this machine."""

    def __str__(self) -> str:
        """Return the root without any secret, fit for a log or a manifest."""
        return shown_url(self.root)

    __repr__ = __str__

    def child(self, name: str) -> "Store":
        """Return a store rooted at the entry `name` of this one."""
        return type(self)(f"{self.root.rstrip('/')}/{name}")

    def parent_and_name(self) -> tuple["Store", str]:
        """Split the root into a store for its parent folder, and its last component."""
        parent, _, name = self.root.rpartition("/")
        return type(self)(parent or "/"), name

    @property
    @abstractmethod
    def temporary_folder(self) -> str:
        """Local folder in which files are written before they are published."""

    @abstractmethod
    def local_path(self, name: str) -> str | None: ...

    @abstractmethod
    def walk(self, *, avoid: "Store | None" = None) -> Iterator[Folder]:
        """Yield listings of the whole tree, except hidden folders and the tree of `avoid`."""

    @abstractmethod
    def list_root(self, prefix: str = "") -> Iterator[str]:
        """Yield the names directly in the root that start with `prefix`."""

    @abstractmethod
    def stat(self, name: str) -> Stat | None:
        """Return a file's size and mtime, or None unless it is a regular file."""

    @abstractmethod
    def is_absent(self, name: str) -> bool:
        """Return True only if it is certain that nothing has this name."""

    @abstractmethod
    def folder_state(self, name: str) -> FolderState:
        """Classify a folder by listing it. Object stores, having no folders, answer `filled`."""

    @abstractmethod
    def open(self, name: str, ahead: int = BLOCK) -> BinaryIO:
        """Open a file to read. From S3, the first request also fetches `ahead` bytes."""

    @abstractmethod
    def read_range(self, name: str, start: int, end: int) -> bytes: ...

    def check_can_hold_a_corpus(self) -> None:  # noqa: B027 (any folder can)
        """Raise UsageError, without any request, if this storage does not suit many outputs."""

    def create(self) -> None:  # noqa: B027 (an object store has no folders)
        """Create the root folder, on file systems that need it before files are published."""

    @abstractmethod
    def publish(self, path: str, name: str) -> None:
        """Move the finished local file at `path` to `name` in the store, atomically."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def tidy_away(self, name: str) -> bool:
        """Delete a hidden file of vidprep's and return True, or warn and return False."""
        try:
            self.remove(name)
        except StorageError as error:
            warn_once("%s", f"{error}; so some of vidprep's hidden files stay, which is harmless")
            return False
        return True

    def remove_empty_folder(self, name: str) -> None:  # noqa: B027 (an object store has none)
        """Remove `name` if it is an empty folder."""

    @contextmanager
    def storage_errors(self, action: str = "write to") -> Iterator[None]:
        """Turn an OSError in the block into a StorageError that names this store."""
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot {action} {self}: {cause(error)}") from None

    @contextmanager
    def temporary_file(self) -> Iterator[Path]:
        """Yield a local temporary path. Any file still there when the block ends is deleted."""
        path = Path(temporary_path(self.temporary_folder))
        try:
            with self.storage_errors():
                yield path
        finally:
            with suppress(OSError):
                path.unlink()

    def write(self, name: str, data: bytes) -> None:
        with self.temporary_file() as path:
            path.write_bytes(data)
            self.publish(str(path), name)

    def read(self, name: str, size: int = -1) -> bytes | None:
        with self.storage_errors("read"), suppress(FileNotFoundError, NotADirectoryError):  # noqa: SIM117
            with self.open(name, size if size > 0 else WHOLE_FILE) as file:
                return file.read(size)
        return None
