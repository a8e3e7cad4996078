"""A root folder, local or remote, behind one interface. Names are relative, with `/`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vidprep.corpus.owner import temporary_path
from vidprep.errors import StorageError, cause


class Stat(NamedTuple):
    size: int
    mtime: float


@dataclass
class Folder:
    """Files of one folder. Any that share a stem come in the same batch."""

    prefix: str
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    stats: Mapping[str, Stat] = field(default_factory=dict)
    """Filled where the listing gives them for free."""
    passed_over: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Store(ABC):
    root: str

    def __str__(self) -> str:
        """The root without any password, fit for a log or a manifest."""
        return re.sub(r"(?<=://)[^/]*@", "", self.root)

    def parent_and_name(self) -> tuple["Store", str]:
        """For a root that is one file: the folder around it, and its name there."""
        parent, _, name = self.root.rpartition("/")
        return type(self)(parent or "/"), name

    @property
    @abstractmethod
    def temporary_folder(self) -> str:
        """The local folder in which files are made before they are published."""

    @abstractmethod
    def local_path(self, name: str) -> str | None: ...

    @abstractmethod
    def walk(self, *, avoid: "Store | None" = None) -> Iterator[Folder]:
        """Every folder but hidden ones and those in `avoid`."""

    @abstractmethod
    def top(self, prefix: str = "") -> Iterator[str]:
        """The names directly in the root that start with `prefix`."""

    @abstractmethod
    def stat(self, name: str) -> Stat | None:
        """None unless it is a regular file."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def create(self) -> None:
        """Make the root, if it has to exist before files are published."""

    @abstractmethod
    def publish(self, path: str, name: str) -> None:
        """Move a finished temporary file into place, atomically."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    @contextmanager
    def blamed(self, action: str = "write to") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot {action} {self}: {cause(error)}") from None

    @contextmanager
    def draft(self, owner: str) -> Iterator[Path]:
        """A temporary file's path, to write and then publish; removed if it is not published."""
        path = Path(temporary_path(self.temporary_folder, owner))
        try:
            with self.blamed():
                yield path
        finally:
            with suppress(OSError):
                path.unlink()

    def write(self, name: str, data: bytes, owner: str) -> None:
        with self.draft(owner) as path:
            path.write_bytes(data)
            self.publish(str(path), name)

    def read(self, name: str, size: int = -1) -> bytes | None:
        with self.blamed("read"), suppress(FileNotFoundError, NotADirectoryError):  # noqa: SIM117
            with self.open(name) as file:
                return file.read(size)
        return None
