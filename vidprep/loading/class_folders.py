"""The classes of a corpus that has a folder for each, as torchvision's datasets take them."""

from array import array
from collections.abc import Iterable

from vidprep.errors import UsageError
from vidprep.lists.json_parts import is_split
from vidprep.manifest.records import Record, was_found
from vidprep.sources.file_types import archive_kind, without_extension
from vidprep.sources.source import CONTAINER_FAULTS

Folders = tuple[str, ...]


def _folders(source: str, *, with_archives: bool) -> Folders:
    """Return the folders that a source lies in. A flat archive always counts as a folder."""
    *outer, last = source.split("/")[:-1] or [""]
    parts = [*(part for part in outer if with_archives or not archive_kind(part)), last]
    return tuple(without_extension(part) if archive_kind(part) else part for part in parts if part)


def _is_above_classes(tops: set[str]) -> bool:
    """Tell whether the classes lie deeper: `tops` is a single folder, or mostly splits."""
    splits = sum(map(is_split, tops))
    if (splits, len(tops)) == (1, 2):  # As `train` beside `bus`, or beside `novel`.
        raise UsageError(
            f"the folders {' and '.join(sorted(tops))} may be classes or splits. If they are "
            "splits, compress each by itself; if they are classes, give the labels in a `list`"
        )
    return len(tops) == 1 or 2 * splits >= len(tops)


class ClassFolders:
    """The sorted names of a corpus's class folders, those of failed videos included.

    They are the top folders, below any one that holds them all, and below `train/` and `val/`.
    """

    def __init__(self, records: Iterable[Record]) -> None:
        names: dict[bool, set[str]] = {True: set(), False: set()}
        for record in records:
            is_container = record.error and record.error.kind in CONTAINER_FAULTS
            is_folder = is_container and not was_found(record)
            folder = record.source_name if is_folder else record.source_name.rpartition("/")[0]
            names[was_found(record)].add(f"{folder}/")
        # Archives are shards of the classes inside them, unless all hold the same one folder.
        self._with_archives = len({_folders(n, with_archives=False) for n in names[True]}) == 1
        found, others = (set(map(self._folders, names[key])) - {()} for key in (True, False))
        self._depth, self.splits = 0, list[str]()
        while any(len(folders) > self._depth + 1 for folders in found):
            if not _is_above_classes(tops := {folders[self._depth] for folders in found}):
                break
            self._depth += 1
            self.splits += sorted(tops) if len(tops) > 1 else []
            found = {folders for folders in found if len(folders) > self._depth}
        # A listed name that was never found shows a class only if it is spelled like the sources.
        depths = {self._depth + 1, *map(len, found)}
        above = {folders[: self._depth] for folders in found}
        found |= {
            folders
            for folders in others
            if len(folders) in depths and folders[: self._depth] in above
        }
        self.classes = sorted({folders[self._depth] for folders in found})
        self.class_to_idx = {name: at for at, name in enumerate(self.classes)}

    def _folders(self, source: str) -> Folders:
        return _folders(source, with_archives=self._with_archives)

    def labels(self, sources: Iterable[str]) -> "array[int]":
        """Return the index of each source's class, or raise UsageError if that is in doubt."""
        labels, places = array("i"), set[Folders]()
        for source in sources:
            if len(folders := self._folders(source)) <= self._depth:
                raise UsageError(f"{source} lies in no class folder; give a list without it")
            labels.append(self.class_to_idx[folders[self._depth]])
            places.add(folders[self._depth :])
        if len(places) > 1 and len({folders[0] for folders in places}) == 1:
            name = min(places)[0]
            raise UsageError(
                f"every item lies in {name}/, and would get one label. If the folders in it are "
                f"the classes, compress {name}/ by itself"
            )
        return labels
