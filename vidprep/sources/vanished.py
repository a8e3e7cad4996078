"""Detection of recorded sources that no longer exist, for `prune` and `status`."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from vidprep.errors import StorageError
from vidprep.sources.archives import archive_members
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import TARS, archive_kind, enclosing_archives, is_image
from vidprep.sources.frame_folders import frame_folder
from vidprep.sources.source import CONTAINER_FAULTS, Problem
from vidprep.sources.split_archives import part_name
from vidprep.storage.scratch_database import DiskMap, scratch_database
from vidprep.storage.store import FolderState, Stat, Store


class VanishedCheck:
    """A test of whether sources are certainly deleted. An unreadable one never counts as deleted.

    Ask about the members of one archive in a row. `is_listed` tells of names that exist,
    which saves a look-up for each. With `whole_tars`, a member is deleted only once its tar is,
    since `compress` keeps the output tar up to date.
    """

    def __init__(
        self,
        fetcher: Fetcher,
        is_listed: Callable[[str], bool] | None = None,
        *,
        whole_tars: bool = False,
    ) -> None:
        self._whole_tars = whole_tars
        self._fetcher, self._store, self._is_listed = fetcher, fetcher.root.store, is_listed
        self._stat = lru_cache(maxsize=4)(fetcher.stat)
        self._heirs = lru_cache(maxsize=4)(fetcher.heirs)
        self._is_sound = lru_cache(maxsize=None)(self._lists_soundly)
        self._padded: set[str] = set()
        self._is_absent = lru_cache(maxsize=4)(self._store.is_absent)
        self._folder_state = lru_cache(maxsize=64)(self._store.folder_state)
        self._members = lru_cache(maxsize=1)(self._list_members)

    def is_gone(self, name: str, *, last_seen: float = 0) -> bool:
        """Tell whether a source is surely deleted; not if its archive predates `last_seen`."""
        if self._fetcher.root.is_lmdb:
            return self._fetcher.lmdb_value(name) is None
        if self._is_listed and self._is_listed(name):
            return False
        if self._nearest_folder(name)[1] == "unreadable":
            return False
        for archive in enclosing_archives(f"{name}/"):  # An archive of images is a video itself.
            if stat := self._stat(archive):
                if self._whole_tars and archive_kind(archive) in TARS:
                    return False
                heirs = self._heirs(archive) if part_name(posixpath.basename(archive)) else ()
                if heirs and archive not in heirs:  # It has turned out to be a part.
                    return all(map(self._is_sound, heirs))
                members = self._members(archive, stat) if stat.mtime >= last_seen else None
                return members is not None and name not in members
            if self._is_absent(archive):  # Its parts may have turned out to be whole archives.
                return all(map(self._is_sound, self._heirs(archive)))
        if not self._store.is_absent(name):
            return False
        if not (root := self._fetcher.root).frame_rate:
            return True
        # An object store has no folders, and the root's own images go by its name.
        return not (next(self._store.child(name).list_root(), None) or frame_folder(root, name))

    def emptied_folder(self, name: str) -> str | None:
        """Return a gone source's empty folder or zero-padded tar, which may be a mishap's."""
        folder, state = self._nearest_folder(name)
        padded = self._padded.intersection(enclosing_archives(f"{name}/"))
        return folder if state == "empty" else min(padded, default=None)

    def _lists_soundly(self, archive: str) -> bool:
        stat = self._stat(archive) if archive_kind(archive) else None
        return bool(stat and self._members(archive, stat))

    def _nearest_folder(self, name: str) -> tuple[str, FolderState]:
        """Return the deepest existing folder above `name`, and its state. The root is `filled`."""
        while name := posixpath.dirname(name):
            if (state := self._folder_state(name)) != "absent":
                return name, state
        return "", "filled"

    def _list_members(self, archive: str, stat: Stat) -> set[str] | None:
        """Return the names in an archive, or None if it holds none or is damaged."""
        names = set()
        for member in archive_members(self._fetcher, archive, stat):
            if isinstance(member, Problem) and member.kind in CONTAINER_FAULTS:
                return None
            is_null_row = isinstance(member, Problem) and member.kind == "missing"
            names.add(member.name if member and not is_null_row else "")
            if member and is_image(member.name):  # Its folder is there, though it is no video now.
                names.add(posixpath.dirname(member.name))
        if self._fetcher.has_long_padding:
            self._padded.add(archive)
        return names or None


@contextmanager
def open_vanished_check(fetcher: Fetcher, *, whole_tars: bool) -> Iterator[VanishedCheck]:
    """Yield a check for deleted sources that goes by listings. Raise if the root is gone."""
    root = fetcher.root
    root.check_reachable()
    if root.store.local_path(""):
        listing = lru_cache(maxsize=16)(partial(_names_in, root.store))

        def is_in_folder(name: str) -> bool:
            folder, _, base = name.rpartition("/")
            return base in listing(folder)

        yield VanishedCheck(fetcher, is_in_folder, whole_tars=whole_tars)
        return
    # An object store lists a whole tree in far fewer requests than its folders one by one.
    folders = () if root.only else root.store.walk()
    with scratch_database() as database:
        names = ((folder.prefix + name, "1") for folder in folders for name in folder.files)
        present = DiskMap(database, "present", names)
        yield VanishedCheck(fetcher, lambda name: bool(present.get(name)), whole_tars=whole_tars)


def _names_in(root: Store, folder: str) -> set[str]:
    with suppress(StorageError):
        return set(root.child(folder).list_root())
    return set()
