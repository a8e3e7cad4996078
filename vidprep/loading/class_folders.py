"""The classes of a corpus that has a folder for each, as torchvision's datasets take them."""

from collections.abc import Iterable

from vidprep.errors import UsageError
from vidprep.lists.json_parts import is_split
from vidprep.manifest.records import Record, was_found
from vidprep.sources.file_types import archive_kind, without_extension

Folders = tuple[str, ...]


def _folders(source: str) -> Folders:
    """Return the folders that a source lies in. An archive is one only if it has none inside."""
    *parts, last = source.split("/")[:-1] or [""]
    last = without_extension(last) if archive_kind(last) else last
    return tuple(part for part in (*parts, last) if part and not archive_kind(part))


class ClassFolders:
    """The sorted names of a corpus's class folders, those of failed videos included.

    They are the top folders, below any one that holds them all, and below `train/` and `val/`.
    """

    def __init__(self, records: Iterable[Record]) -> None:
        found, others = set[Folders](), set[Folders]()
        for record in records:
            is_folder = record.error and record.error.kind in (
                "unreadable-folder",
                "damaged-archive",
            )
            name = record.source_name + ("/" if is_folder and not was_found(record) else "")
            (found if was_found(record) else others).add(_folders(name))
        self._depth, self.splits = 0, list[str]()
        found.discard(())
        while found and all(len(folders) > self._depth + 1 for folders in found):
            tops = sorted({folders[self._depth] for folders in found})
            if len(tops) > 1 and not all(map(is_split, tops)):
                break
            self._depth += 1
            self.splits += tops if len(tops) > 1 else []
        # A listed name that was never found shows a class only if it is spelled like the sources.
        depths = {self._depth + 1, *map(len, found)}
        above = {folders[: self._depth] for folders in found}
        found |= {own for own in others if len(own) in depths and own[: self._depth] in above}
        self.classes = sorted({folders[self._depth] for folders in found})
        self.class_to_idx = {name: at for at, name in enumerate(self.classes)}

    def label(self, source: str) -> int:
        """Return the index of a source's class, or raise UsageError if it lies in no folder."""
        if not (folders := _folders(source)):
            raise UsageError(
                f"{source} lies in no class folder; move it, or give a list without it"
            )
        return self.class_to_idx[folders[self._depth]]
