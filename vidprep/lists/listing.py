"""The keywords that name a list and say how to read it, as one value."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from vidprep.errors import UsageError
from vidprep.settings import declared_settings, option, setting, text

Listed: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A list's file, several such files, or in memory a DataFrame or an iterable of names or rows."""
IN_MEMORY = "the list"
_EXTENSIONS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
_files, _NAME = partial(setting, "Which files"), text("a name", "NAME")


class ListPath(str):
    """A string that is known to be the path of a list, whatever its extension."""


@dataclass(frozen=True)
class Columns:
    """The user's choices for reading a list. Each is None unless it was given."""

    column: str | None = _files(None, _NAME, "The video's field, or a template: {id}_{start:06d}.")
    start_column: str | None = _files(None, _NAME, "Each segment's start: seconds or HH:MM:SS.mmm.")
    end_column: str | None = _files(None, _NAME, "Each segment's end.")
    segments_column: str | None = _files(None, _NAME, "A field that holds [start, end] pairs.")
    strip_prefix: str | None = _files(None, text("a path", "PATH"), "The listed root, if not SRC.")

    @property
    def names(self) -> tuple[str | None, ...]:
        return self.column, self.start_column, self.end_column, self.segments_column


COLUMNS = declared_settings(Columns)


class Listing(NamedTuple):
    """One or more lists, which stand for their union, and the choices for reading them."""

    lists: list[Listed]
    columns: Columns


def list_name(listed: Listed) -> str:
    """Return a list's path, or for messages a name for one that is in memory."""
    return str(os.fspath(listed)) if isinstance(listed, str | os.PathLike) else IN_MEMORY


def _is_path_of_list(value: Any) -> bool:
    return isinstance(value, ListPath) or list_name(value).lower().endswith(_EXTENSIONS)


def columns_from(keywords: Mapping[str, Any]) -> Columns:
    """Check the keywords of a call that name a list's columns, and return them."""
    given = (name for name in COLUMNS if keywords.get(name) not in (None, ""))
    columns = Columns(**{name: COLUMNS[name].checked(name, keywords[name]) for name in given})
    times = f"{option('start_column')} and {option('end_column')}"
    if columns.segments_column and (columns.start_column or columns.end_column):
        raise UsageError(f"{option('segments_column')} takes the place of {times}")
    if bool(columns.start_column) != bool(columns.end_column):
        raise UsageError(f"{times} go together")
    return columns


def listing_from(keywords: Mapping[str, Any]) -> Listing | None:
    """Check the list keywords of a call, and return them, or None if no list was given."""
    listed = keywords["list"]
    if listed is None:
        if name := next((name for name in COLUMNS if keywords[name]), None):
            raise UsageError(f"{option(name)} names a column of a list: add {option('list')}")
        return None
    if isinstance(listed, bytes | int | float):
        raise UsageError(f"list must be a path, names or rows, not {listed!r:.60}")
    # No video is named like a list's file, so such names cannot be the rows of a list in memory.
    is_union = isinstance(listed, list | tuple) and listed and all(map(_is_path_of_list, listed))
    lists = list(listed) if is_union else [listed]
    if not all(map(list_name, lists)):
        raise UsageError("an empty path was given for a list; is a variable unset?")
    return Listing(lists, columns_from(keywords))
