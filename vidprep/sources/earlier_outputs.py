"""Outputs of vidprep that lie inside SRC are not sources. Their vidprep.json gives them away."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

from vidprep.storage.own_files import HEADER
from vidprep.storage.store import Folder, Store

_LOOK_AHEAD = 1000


def _batches(folders: Iterable[Folder], size: int) -> Iterator[tuple[list[Folder], bool]]:
    """Yield listings of at least `size` files at a time, with True if more may follow."""
    batch, count = [], 0
    for folder in folders:
        batch.append(folder)
        if (count := count + len(folder.files)) >= size:
            yield batch, True
            batch, count = [], 0
    yield batch, False


def mark_earlier_outputs(store: Store, folders: Iterable[Folder]) -> Iterator[tuple[Folder, bool]]:
    """Yield each listing, with True if it lies in a compressed corpus.

    An object store lists by key, so a header comes after most of its videos. This looks ahead for
    it, and asks the store only about the folders that go on beyond that.
    """
    is_remote = store.local_path("") is None
    has_header = lru_cache(maxsize=64)(lambda prefix: store.stat(prefix + HEADER) is not None)
    outputs: set[str] = set()
    for batch, goes_on in _batches(folders, _LOOK_AHEAD if is_remote else 0):
        outputs.update(each.prefix for each in batch if each.prefix and HEADER in each.files)
        if is_remote and goes_on:
            outputs.update(filter(has_header, _prefixes(batch[-1])))
        for folder in batch:
            yield folder, not outputs.isdisjoint(_prefixes(folder))


def _prefixes(folder: Folder) -> Iterator[str]:
    """Yield `a/` and `a/b/` for the folder `a/b/`."""
    return accumulate(f"{part}/" for part in folder.prefix.split("/")[:-1])
