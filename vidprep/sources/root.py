"""A SourceRoot is what SRC names: a folder, one video, an archive or an LMDB."""

import os
from dataclasses import dataclass

from vidprep.errors import SourceRootGone, UsageError
from vidprep.sources.file_types import archive_kind, is_video
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import Location, open_store
from vidprep.storage.store import Store


@dataclass(frozen=True)
class SourceRoot:
    """A SourceRoot is SRC. If that is one file, `store` is its folder and `only` is its name."""

    whole: Store
    store: Store
    only: str | None = None
    is_lmdb: bool = False

    def check_reachable(self) -> None:
        """Raise StorageError if SRC as a whole has gone, so that no video is blamed for that."""
        if not (self.store.stat(self.only) if self.only else next(self.store.list_root(), None)):
            raise SourceRootGone(f"the source {self.whole} is gone or empty; is it still mounted?")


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
    if (
        (archive_kind(name) or is_video(name))
        and not around.root.endswith(":/")
        and around.stat(name)
    ):
        return SourceRoot(whole, around, name)
    if is_local:
        raise UsageError(
            f"{whole} is not a folder, a video, an archive or an LMDB; a list goes in --list"
        )
    return SourceRoot(whole, whole)
