"""A result file is one that a command writes where the user says: a list, a profile or a report."""

import os

from vidprep.errors import UsageError
from vidprep.sources.file_types import archive_kind, is_video
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.run_id import new_run_id
from vidprep.storage.store import Store


class ResultFile:
    """A ResultFile checks its location before the work begins, and is written atomically."""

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
        self._folder.write(self._name, data, new_run_id())
