"""The parts of a JSON object that hold rows, such as its `train` and `test` lists."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.evidence import Evidence, count_found
from vidprep.lists.matching import Readings
from vidprep.lists.table import KNOWN_COLUMNS, column_key, has_word
from vidprep.sources.file_types import is_video

_WRAPPERS = ("database", "videos", "annotations", "data")
_SPLIT_WORDS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
# An object with more keys is keyed by video, and a value with more items is no video's own.
_MOST_PARTS, _MOST_ITEMS = 50, 1000
_NAMES_TO_TRY = 50


def is_split(name: str) -> bool:
    """Tell whether a part is called as a split is, like `train` or `test_public`."""
    return has_word(name.rstrip("0123456789"), _SPLIT_WORDS)


def _has_named_rows(part: Any) -> bool:
    """Tell whether a part is a list of objects that have a field such as `video` or `id`."""
    first = next((row for row in part if isinstance(row, dict)), ())
    return isinstance(part, list) and not KNOWN_COLUMNS.isdisjoint(map(column_key, first))


def _bare_names(part: Any) -> list[str]:
    """Return the first few keys of a part, or its items, or the first cells of its arrays."""
    firsts = (row[0] if row and isinstance(row, list) else row for row in part)
    return [str(name) for name in islice(firsts, _NAMES_TO_TRY) if isinstance(name, str | int)]


def row_parts(document: dict[str, Any], evidence: Evidence | None) -> list[str]:
    """Return the keys whose values hold the rows, or none if each key is itself a row's name."""
    filled = {key: own for key, own in document.items() if own and isinstance(own, list | dict)}
    if not filled or any(map(is_video, islice(document, _MOST_PARTS))):
        return []
    parts = [key for key, part in filled.items() if _has_named_rows(part)]
    if len(document) > _MOST_PARTS:
        parts = [key for key in parts if not _has_only_ids(filled[key])]
        parts = parts or [key for key in filled if any(map(is_video, _bare_names(filled[key])))]
        return parts if 2 * len(parts) > len(document) else []
    parts = parts or [key for key in _WRAPPERS if key in filled][:1]
    parts = [key for key in filled if key in parts or is_split(key)]
    if not evidence or any(len(filled[key]) > _MOST_ITEMS for key in parts):
        return parts
    names: dict[str | None, list[Readings]] = {None: [(key,) for key in document]}
    names |= {key: [(name,) for name in _bare_names(part)] for key, part in filled.items()}
    found = evidence.find(names)
    holding = [key for key in filled if 2 * count_found(found[key]) > len(found[key])]
    if 2 * count_found(found[None]) < len(document):
        return parts or holding
    # A video may be called `test`, or `data`. Its entry then names no videos in turn.
    parts = [key for key in parts if key in holding or _has_videos(filled[key])]
    if parts and len(parts) < count_found(found[None]):
        raise UsageError(f"its keys name videos, but so do the rows under its key {parts[0]!r}")
    return parts


def _has_only_ids(part: Any) -> bool:
    """Tell whether a list's objects have no surer field for a name than `id`, `name` or `key`."""
    first = next((row for row in part if isinstance(row, dict)), ())
    return (KNOWN_COLUMNS & set(map(column_key, first))) <= {"id", "name", "key"}


def _has_videos(part: Any) -> bool:
    return _has_named_rows(part) and not _has_only_ids(part)


def possible_names(value: Any, key: str = "video") -> Iterator[str]:
    """Yield what may name a video in a JSON value: its keys, items of lists, and name fields."""
    if isinstance(value, dict):
        for own, inner in value.items():
            yield own
            if not isinstance(inner, int):
                yield from possible_names(inner, own)
    elif isinstance(value, list):
        for inner in value:
            yield from possible_names(inner)
    elif column_key(key) in KNOWN_COLUMNS or is_video(str(value)):
        yield str(value)
