"""A store is a root folder, local or remote. Names in it are relative, and use `/`."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from vidprep.errors import StorageError, cause
from vidprep.storage.ranges import BLOCK
from vidprep.storage.temporary import temporary_path

WHOLE_FILE = 16 << 20
"""Up to this size, a file that is needed is fetched in one request."""
# Before the @ of these schemes stands a container or a user, and only after a colon a secret.
_NAME_BEFORE_AT = r"(?:abfss?|az|adl|wasbs?|sftp|ssh|ftp|smb)://[^/:@]*"


_warn_once = cache(logging.getLogger("vidprep").warning)


FolderState = Literal["absent", "unreadable", "empty", "filled"]


class Stat(NamedTuple):
    size: int
    mtime: float


@dataclass
class Folder:
    """A Folder lists files of one folder. Any that share a stem come in the same listing."""

    prefix: str
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    stats: Mapping[str, Stat] = field(default_factory=dict)
    """These are filled in where the listing gives them for free."""
    passed_over: int = 0
    leads_to_avoided: bool = False
    """One of its entries is, or links into, the folder that the walk avoids."""
    error: str | None = None


@dataclass(frozen=True)
class Store(ABC):
    """Local and remote folders both implement this interface."""

    root: str

    def __str__(self) -> str:
        """Return the root without any password, fit for a log or a manifest."""
        if named := re.match(rf"({_NAME_BEFORE_AT})(?::[^/]*)?@", self.root):
            return f"{named[1]}@{self.root[named.end() :]}"
        return re.sub(r"(?<=://)[^/]*@", "", self.root)

    def child(self, name: str) -> "Store":
        """Return the store whose root is this name."""
        return type(self)(f"{self.root.rstrip('/')}/{name}")

    def parent_and_name(self) -> tuple["Store", str]:
        """Return the folder around a root that is one file, and the file's name there."""
        parent, _, name = self.root.rpartition("/")
        return type(self)(parent or "/"), name

    @property
    @abstractmethod
    def temporary_folder(self) -> str:
        """Return the local folder in which files are made before they are published."""

    @abstractmethod
    def local_path(self, name: str) -> str | None: ...

    @abstractmethod
    def walk(self, *, avoid: "Store | None" = None) -> Iterator[Folder]:
        """Yield every folder but the hidden ones and those in `avoid`."""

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
        """Tell what listing a folder shows. Where folders are only parts of names, it is filled."""

    @abstractmethod
    def open(self, name: str, ahead: int = BLOCK) -> BinaryIO:
        """Open a file. An object store sends the first `ahead` bytes with its first answer."""

    @abstractmethod
    def read_range(self, name: str, start: int, end: int) -> bytes: ...

    @abstractmethod
    def create(self) -> None:
        """Make the root, if it has to exist before files are published."""

    @abstractmethod
    def publish(self, path: str, name: str) -> None:
        """Move a finished temporary file into place, atomically."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def tidy_away(self, name: str) -> bool:
        """Remove a file of our own that does no harm if it stays, and tell whether it has gone."""
        try:
            self.remove(name)
        except StorageError as error:
            _warn_once("%s", f"{error}; so some of vidprep's hidden files stay, which is harmless")
            return False
        return True

    @abstractmethod
    def remove_empty_folder(self, name: str) -> None:
        """Remove this folder if it is one and holds nothing."""

    @contextmanager
    def storage_errors(self, action: str = "write to") -> Iterator[None]:
        """Turn an OSError in the block into a StorageError that names this store."""
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot {action} {self}: {cause(error)}") from None

    @contextmanager
    def temporary_file(self, run_id: str) -> Iterator[Path]:
        """Yield a path to write and then publish. The file is removed if it is not published."""
        path = Path(temporary_path(self.temporary_folder, run_id))
        try:
            with self.storage_errors():
                yield path
        finally:
            with suppress(OSError):
                path.unlink()

    def write(self, name: str, data: bytes, run_id: str) -> None:
        with self.temporary_file(run_id) as path:
            path.write_bytes(data)
            self.publish(str(path), name)

    def read(self, name: str, size: int = -1) -> bytes | None:
        with self.storage_errors("read"), suppress(FileNotFoundError, NotADirectoryError):  # noqa: SIM117
            with self.open(name, size if size > 0 else WHOLE_FILE) as file:
                return file.read(size)
        return None
