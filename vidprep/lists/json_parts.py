"""The parts of a JSON object that hold rows, such as its `train` and `test` lists."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from vidprep.lists.table import KNOWN_COLUMNS, VIDEO_COLUMNS, column_key, has_word
from vidprep.sources.file_types import is_video

_WRAPPERS = ("database", "videos", "annotations", "data")
_SPLIT_WORDS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
_MOST_PARTS = 50
"""An object with more keys is keyed by video, unless most of its values hold videos' rows."""


def is_split(name: str) -> bool:
    """Tell whether a part is named like a split, such as `train` or `test_public`."""
    return has_word(name.rstrip("0123456789"), _SPLIT_WORDS)


def first_name(part: Any) -> str:
    """Return a part's first key, or its first item, or the first cell of that."""
    first = next(iter(part))
    return str(first[0] if first and isinstance(first, list) else first)


def _name_fields(part: Any) -> frozenset[str]:
    """Return the fields such as `video` or `id` that a list's objects have."""
    first = next((row for row in part if isinstance(row, dict)), ())
    return KNOWN_COLUMNS.intersection(map(column_key, first))


def row_parts(document: dict[str, Any], columns: Collection[str]) -> list[str]:
    """Return the keys whose values hold the rows, or none if each key is itself a row's name."""
    filled = {key: part for key, part in document.items() if part and isinstance(part, list | dict)}
    if not filled or any(map(is_video, islice(document, _MOST_PARTS))):
        return []
    sure = [
        key
        for key, part in filled.items()
        if _name_fields(part).difference(VIDEO_COLUMNS[-1]) or is_video(first_name(part))
    ]
    if len(document) > _MOST_PARTS:
        return sure if 2 * len(sure) > len(document) else []
    # A video may be called `test` or `data`, but then its entry has the fields of all the others.
    shapes = {frozenset(part) if isinstance(part, dict) else key for key, part in filled.items()}
    if len(shapes) == 1 < len(filled) and not all(map(is_split, filled)):
        return sure
    with_ids = [key for key, part in filled.items() if _name_fields(part)]
    parts = [*sure, *(key for key in with_ids if key in _WRAPPERS or len(with_ids) == 1)]
    parts = parts or [key for key in _WRAPPERS if key in filled][:1]
    asked = {column.partition(".")[0] for column in columns} - KNOWN_COLUMNS
    return [key for key in filled if key in parts or key in asked or is_split(key)]


def possible_names(value: Any, key: str = "video") -> Iterator[str]:
    """Yield what may name a video in a JSON value: its keys, items of lists, and name fields."""
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield inner_key
            yield from () if isinstance(inner, int) else possible_names(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from possible_names(inner)
    elif column_key(key) in KNOWN_COLUMNS or is_video(str(value)):
        yield str(value)
