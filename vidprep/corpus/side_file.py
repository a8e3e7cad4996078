"""A single file that a command writes where the user says: a list, a profile or a report."""

import os

from vidprep.corpus.header import HEADER, SNAPSHOT
from vidprep.corpus.locations import Location, open_store
from vidprep.corpus.naming import archive_kind, is_video
from vidprep.corpus.owner import new_owner
from vidprep.corpus.store import Store
from vidprep.errors import UsageError


class SideFile:
    """Checked when it is named, so before the work, and written atomically."""

    def __init__(self, location: Location) -> None:
        self._whole = open_store(location)
        self._folder, self._name = self._whole.parent_and_name()
        if is_video(self._name) or archive_kind(self._name) or self._name in (HEADER, SNAPSHOT):
            raise UsageError(f"{self._whole} is the name of part of a corpus; choose another")
        if os.path.exists(self._whole.root) and not os.path.isfile(self._whole.root):
            raise UsageError(f"{self._whole} is not a regular file; name a file to write")

    def is_same_as(self, other: Store) -> bool:
        try:
            return os.path.samefile(self._whole.root, other.root)
        except OSError:
            return self._whole == other

    def write(self, data: bytes) -> None:
        self._folder.create()
        self._folder.write(self._name, data, new_owner())
