"""Detection of recorded sources that no longer exist, for `prune` and `status`."""

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Literal

from vidprep.errors import StorageError
from vidprep.sources.archives import archive_members
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import archive_kind, enclosing_archives, is_image, is_video
from vidprep.sources.frame_folders import frame_folder
from vidprep.sources.source import CONTAINER_FAULTS, Problem
from vidprep.sources.split_archives import part_name
from vidprep.storage.scratch_database import DiskMap, scratch_database
from vidprep.storage.store import FolderState, Stat, Store
from vidprep.text import name_of_path

Fate = Literal["present", "gone", "emptied", "cut off"]
"""What has become of a source. A source that is merely unreadable is "present".

It is "emptied" if it is missing from an empty folder or from a tar that ends in many zeros, as
after a mishap. It is "cut off" behind a link that leads nowhere, or if its archive lacks a part.
"""


class VanishedCheck:
    """A test of whether sources are deleted. Ask about the members of one archive in a row.

    `was_seen` tells whether a listing showed a name, which saves a look-up for each.
    """

    def __init__(self, fetcher: Fetcher, was_seen: Callable[[str], bool] | None = None) -> None:
        self._fetcher, self._store, self._was_seen = fetcher, fetcher.root.store, was_seen
        self.stat = lru_cache(maxsize=4)(fetcher.stat)
        self._successors = lru_cache(maxsize=4)(fetcher.successors)
        self._is_sound = lru_cache(maxsize=None)(self._lists_soundly)
        self._padded: set[str] = set()
        self._is_absent = lru_cache(maxsize=4)(self._store.is_absent)
        self._folder_state = lru_cache(maxsize=64)(self._store.folder_state)
        self._is_respelled = lru_cache(maxsize=4)(self._has_other_spelling)
        self._listing = lru_cache(maxsize=16)(partial(_names_in, self._store))
        self._members = lru_cache(maxsize=1)(self._list_members)

    def is_gone(self, name: str) -> bool:
        return self.fate(name) in ("gone", "emptied")

    def fate(self, name: str) -> Fate:
        root = self._fetcher.root
        if root.is_lmdb:
            return "gone" if self._fetcher.lmdb_value(name) is None else "present"
        may_be_folder = root.frame_rate and not is_video(name)
        if self._was_seen and not may_be_folder and self._was_seen(name):
            return "present"
        if (state := self._state_above(name)) == "unreadable":
            return "present"
        gone: Fate = "emptied" if state == "empty" else "gone"
        archives = enclosing_archives(f"{name}/")  # An archive of images is a video itself.
        if self._is_respelled(next(iter(archives), name)):
            return "gone"
        for archive in archives:
            stat = self.stat(archive)
            may_be_split = not stat or part_name(posixpath.basename(archive))
            successors = self._successors(archive) if may_be_split else ()
            if stat and (not successors or archive in successors):
                members = self._members(archive, stat)
                if members is None or name in members:
                    return "present"
                return "emptied" if archive in self._padded else "gone"
            if stat or self._is_absent(archive):  # Its files may now form other archives.
                return gone if all(map(self._is_sound, successors)) else "cut off"
        if may_be_folder and not self._store.stat(name):
            if (folder_state := self._folder_state(name)) in ("empty", "unreadable"):
                return "emptied" if folder_state == "empty" else "present"
            # Images directly in the root are a video with the root's name.
            if any(map(is_image, self._store.child(name).list_root())) or frame_folder(root, name):
                return "present"
            if folder_state == "filled":
                return gone
        if self._store.is_absent(name):
            return gone
        return "cut off" if self._is_link(name) else "present"

    def _has_other_spelling(self, name: str) -> bool:
        """Tell whether `name` is found only because SRC ignores case, as after a renaming."""
        if (self._was_seen and self._was_seen(name)) or self._is_absent(name):
            return False
        while name:
            name, _, base = name.rpartition("/")
            if base not in (names := self._listing(name)):
                return base.lower() in map(str.lower, names)
        return False

    def _is_link(self, name: str) -> bool:
        """Tell whether a name, or a folder above it, is a link that leads nowhere."""
        path = self._store.local_path(name) or ""
        is_dangling = os.path.islink(path) and not os.path.exists(path)
        return is_dangling or ("/" in name and self._is_link(posixpath.dirname(name)))

    def _lists_soundly(self, archive: str) -> bool:
        stat = self.stat(archive) if archive_kind(archive) else None
        return bool(stat and self._members(archive, stat))

    def _state_above(self, name: str) -> FolderState:
        """Return the state of the deepest existing folder above `name`. The root is `filled`."""
        while name := posixpath.dirname(name):
            if (state := self._folder_state(name)) != "absent":
                return state
        return "filled"

    def _list_members(self, archive: str, stat: Stat) -> set[str] | None:
        """Return the names in an archive, or None if it holds none or is damaged."""
        names = set()
        for member in archive_members(self._fetcher, archive, stat):
            if isinstance(member, Problem) and member.kind in CONTAINER_FAULTS:
                return None
            is_null_row = isinstance(member, Problem) and member.kind == "missing"
            names.add(member.name if member and not is_null_row else "")
            if member and is_image(member.name):  # A folder that still has images is not gone.
                names.add(posixpath.dirname(member.name))
        if self._fetcher.has_long_padding:
            self._padded.add(archive)
        return names or None


@contextmanager
def open_vanished_check(fetcher: Fetcher) -> Iterator[VanishedCheck]:
    """Yield a check for deleted sources that goes by listings. Raise if the root is gone."""
    root = fetcher.root
    root.check_reachable()
    if root.store.is_local:
        listing = lru_cache(maxsize=16)(partial(_names_in, root.store))

        def is_in_folder(name: str) -> bool:
            folder, _, base = name.rpartition("/")
            return base in listing(folder) and (not folder or is_in_folder(folder))

        yield VanishedCheck(fetcher, is_in_folder)
        return
    # An object store lists a whole tree in far fewer requests than its folders one by one.
    folders = () if root.only else root.store.walk()
    with scratch_database() as database:
        names = ((folder.prefix + name, "1") for folder in folders for name in folder.files)
        present = DiskMap(database, "present", names)
        yield VanishedCheck(fetcher, lambda name: bool(present.get(name)))


def _names_in(root: Store, folder: str) -> set[str]:
    """Return the names in a folder, except dangling links."""
    with suppress(StorageError, OSError):
        if not root.is_local:
            return set(root.child(folder).list_root())
        with os.scandir(root.local_path(folder)) as entries:
            return {
                name_of_path(e.name) for e in entries if not e.is_symlink() or os.path.exists(e)
            }
    return set()
