"""The store for a folder on a mounted file system. No locks are taken, so NFS is safe."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from vidprep.errors import StorageError, cause
from vidprep.storage.own_files import remove_file_or_folder
from vidprep.storage.store import Folder, FolderState, Stat, Store
from vidprep.text import name_of_path, path_of_name

_ABSENT = (FileNotFoundError, NotADirectoryError)
_UNREACHABLE = (errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.ETIMEDOUT)


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename(path: str, target: str) -> None:
    try:
        os.replace(path, target)
    except OSError as error:
        # NFS may repeat a rename that succeeded, and report the repeat's failure.
        if error.errno != errno.ENOENT or os.path.lexists(path) or not os.path.exists(target):
            raise


class LocalStore(Store):
    is_local = True

    @property
    def temporary_folder(self) -> str:
        # At the top, where one listing finds all that a killed run left behind.
        return self.root

    def local_path(self, name: str) -> str:
        return f"{self.root}/{path_of_name(name)}"

    def child(self, name: str) -> Store:
        return super().child(path_of_name(name))

    def parent_and_name(self) -> tuple[Store, str]:
        parent, path = super().parent_and_name()
        return parent, name_of_path(path)

    def walk(self, *, avoid: Store | None = None) -> Iterator[Folder]:
        avoided = os.path.realpath(avoid.root) if isinstance(avoid, LocalStore) else None
        pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(self.root),))]
        while pending:
            prefix, ancestors = pending.pop()
            folder = self._list(prefix, avoided)
            for name in reversed(folder.folders):
                if name.startswith("."):
                    continue
                real = os.path.join(ancestors[-1], path_of_name(name))
                real = os.path.realpath(real) if os.path.islink(real) else real
                if real == avoided:
                    folder.leads_to_avoided = True
                elif not any(is_within(ancestor, real) for ancestor in ancestors):
                    # A link to an ancestor is not followed, or the walk would never end.
                    pending.append((f"{prefix}{name}/", (*ancestors, real)))
            yield folder

    def _list(self, prefix: str, avoided: str | None) -> Folder:
        folder = Folder(prefix)
        try:
            with os.scandir(self.local_path(prefix)) as entries:
                for entry in entries:
                    name, is_link = name_of_path(entry.name), entry.is_symlink()
                    if is_link and avoided and is_within(os.path.realpath(entry), avoided):
                        folder.passed_over += 1
                        folder.leads_to_avoided = True
                    elif is_link and not os.path.exists(entry):
                        folder.files.append(name)  # A dangling link gets a failure record.
                    elif entry.is_dir():
                        folder.folders.append(name)
                    elif entry.is_file():
                        folder.files.append(name)
                    else:
                        folder.passed_over += 1
        except OSError as error:
            if error.errno in _UNREACHABLE:
                raise StorageError(f"cannot reach {self}: {cause(error)}") from None
            return Folder(prefix, error=cause(error))
        folder.files.sort()
        folder.folders.sort()
        return folder

    def list_root(self, prefix: str = "") -> Iterator[str]:
        with self.storage_errors("read"), suppress(*_ABSENT), os.scandir(self.root) as entries:
            yield from (name_of_path(each.name) for each in entries if each.name.startswith(prefix))

    def stat(self, name: str) -> Stat | None:
        try:
            found = os.stat(self.local_path(name))
        except OSError as error:
            if error.errno in _UNREACHABLE:
                raise StorageError(f"cannot reach {self}: {cause(error)}") from None
            return None
        return Stat(found.st_size, found.st_mtime) if stat.S_ISREG(found.st_mode) else None

    def is_absent(self, name: str) -> bool:
        path = self.local_path(name)
        try:
            os.lstat(path)
        except _ABSENT:
            while not os.path.lexists(path):
                path = os.path.dirname(path)
            return os.path.exists(path)  # A dangling link may point to an unmounted disk.
        except OSError:
            pass
        return False

    def folder_state(self, name: str) -> FolderState:
        try:
            with os.scandir(self.local_path(name)) as entries:
                return "filled" if next(entries, None) else "empty"
        except _ABSENT:
            return "absent"
        except OSError:
            return "unreadable"

    def open(self, name: str, ahead: int = 0) -> BinaryIO:
        return open(self.local_path(name), "rb")

    def read_range(self, name: str, start: int, end: int) -> bytes:
        with self.open(name) as file:
            file.seek(start)
            return file.read(end - start)

    def create(self) -> None:
        with self.storage_errors():
            os.makedirs(self.root, exist_ok=True)

    def publish(self, path: str, name: str) -> None:
        target = self.local_path(name)
        _sync(path)
        if "/" in name:
            os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            rename(path, target)
        except OSError as error:
            if error.errno != errno.EXDEV:  # A subfolder that is another mount.
                raise
            beside = os.path.join(os.path.dirname(target), os.path.basename(path))
            try:
                shutil.move(path, beside)
                _sync(beside)
                rename(beside, target)
            finally:
                with suppress(OSError):
                    os.unlink(beside)

    def swap(self, new: str, old: str, aside: str) -> None:
        """Replace `old` with `new`, where one is a file and the other a folder.

        No single rename does that, so `old` is first moved to `aside`, and deleted on success.
        """
        rename(self.local_path(old), self.local_path(aside))
        try:
            rename(self.local_path(new), self.local_path(old))
        except BaseException:
            rename(self.local_path(aside), self.local_path(old))
            raise
        remove_file_or_folder(self.local_path(aside))

    def remove(self, name: str) -> None:
        with self.storage_errors(), suppress(*_ABSENT, IsADirectoryError):
            os.unlink(self.local_path(name))

    def remove_empty_folder(self, name: str) -> None:
        with suppress(OSError):
            os.rmdir(self.local_path(name))
