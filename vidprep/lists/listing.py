"""The keywords that name a list and say how to read it, as one value."""

import codecs
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeAlias

from vidprep.errors import UsageError
from vidprep.settings import (
    SWITCH,
    Values,
    checked,
    declared_settings,
    one_of,
    option,
    setting,
    text,
)
from vidprep.sources.frame_numbers import FrameCounting
from vidprep.urls import shown_url

Listed: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A list's file, several such files, or in memory a DataFrame or an iterable of names or rows."""
Column: TypeAlias = str | int
"""A column's header, a dotted path into it, or its position from 0."""
StartColumn: TypeAlias = Column | Literal[False]
"""The column with each segment's start, or False to say that the list has no segments."""
IN_MEMORY = "the list"
_EXTENSIONS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
_TAB = ("\\t", "tab")


def _is_delimiter(value: Any) -> bool:
    return type(value) is str and (value in _TAB or (len(value) == 1 and value not in '"\r\n'))


def _is_encoding(value: Any) -> bool:
    with suppress(LookupError, TypeError, ValueError):
        return isinstance("a".encode(value), bytes)
    return False


_files, _NAME = partial(setting, "Which files"), text("a name or a position", "NAME")
_NAMES = Values(lambda names: all(map(_NAME.holds, names)), _NAME.words, "NAME", list[str])
_RATES = Values(lambda rates: min(rates) > 0, "rates above 0, such as 60 or 60,50", "R[,R...]")
_DELIMITER = Values(_is_delimiter, "one character, or 'tab'", "C")
_ENCODING = Values(_is_encoding, "the name of an encoding, such as cp1252 or gbk", "NAME")


class ListPath(str):
    """A string that is known to be the path of a list, whatever its extension."""


@dataclass(frozen=True)
class Columns:
    """The user's choices for reading a list. Each is empty unless it was given."""

    column: tuple[str, ...] = _files((), _NAMES, "The video's field, or {id}_{n:06d}. Repeats.")
    start_column: str | None = _files(None, _NAME, "Each segment's start: seconds or HH:MM:SS.mmm.")
    end_column: str | None = _files(None, _NAME, "Each segment's end.")
    segments_column: str | None = _files(None, _NAME, "A field that holds [start, end] pairs.")
    time_unit: str | None = _files(None, one_of("seconds", "ms", "frames"), "The unit of those.")
    frame_rate: Sequence[float] = _files((), _RATES, "Frames count at R, or a later R that fits.")
    one_based: bool = _files(False, SWITCH, "Frames count from 1.")
    strip_prefix: str | None = _files(None, text("a path", "PATH"), "The listed root, if not SRC.")
    delimiter: str | None = _files(None, _DELIMITER, "The list's separator, such as & or tab.")
    encoding: str | None = _files(None, _ENCODING, "The list's encoding, if it is not UTF-8.")
    has_no_times: bool = False
    """Whether `start_column` was False, so that `start` and `end` are plain fields."""
    video: str | None = None
    """The one video that every row is about, in a list that never names it."""
    others: tuple[str, ...] = ()
    """Further columns that the user named, such as those with frame numbers."""

    @property
    def counting(self) -> FrameCounting:
        return FrameCounting(int(self.one_based), self.frame_rate)

    @property
    def non_names(self) -> list[str]:
        """The columns that the user named for something other than the video's name."""
        named = self.start_column, self.end_column, self.segments_column, *self.others
        return [name for name in named if name]


COLUMNS = declared_settings(Columns)


class Listing(NamedTuple):
    """One or more lists, which stand for their union, and the choices for reading them."""

    lists: list[Listed]
    columns: Columns


def list_name(listed: Listed) -> str:
    """Return a list's path with no secrets, or a name for a list that is in memory."""
    return shown_url(str(os.fspath(listed))) if isinstance(listed, str | os.PathLike) else IN_MEMORY


def _is_path_of_list(value: Any) -> bool:
    return isinstance(value, ListPath) or list_name(value).lower().endswith(_EXTENSIONS)


def as_column(value: Any) -> Any:
    """Spell a column's position as text, and return any other value as it is."""
    return str(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _rates(value: Any) -> tuple[float, ...]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        if min(rates := tuple(float(Fraction(str(part))) for part in parts)) > 0:
            return rates
    raise UsageError(f"frame_rate must be {_RATES.words}, not {value!r}")


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords that say how to read a list, apart from those that are empty."""
    values = {name: keywords[name] for name in COLUMNS}
    values |= {name: as_column(values[name]) for name in COLUMNS if "column" in name}
    return {name: value for name, value in values.items() if value or type(value) in (int, float)}


def columns_from(keywords: Mapping[str, Any]) -> Columns:
    """Check the keywords of a call that say how to read a list, and return them."""
    given, has_no_times = _given(keywords), keywords["start_column"] is False
    if names := given.get("column"):
        names = names if isinstance(names, list | tuple) else [names]
        given["column"] = tuple(checked("column", [*map(as_column, names)], list[str], _NAME.words))
    if "frame_rate" in given:
        given["frame_rate"] = _rates(given["frame_rate"])
    values = {name: COLUMNS[name].checked(name, value) for name, value in given.items()}
    if values.get("delimiter") in _TAB:
        values["delimiter"] = "\t"
    if "encoding" in values:
        values["encoding"] = codecs.lookup(values["encoding"]).name
    columns = Columns(**values, has_no_times=has_no_times)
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
        for name in _given(keywords):
            raise UsageError(f"{option(name)} says how to read a list: add {option('list')}")
        return None
    if isinstance(listed, bytes | int | float):
        raise UsageError(f"list must be a path, names or rows, not {listed!r:.60}")
    # No video is named like a list's file, so such names cannot be the rows of a list in memory.
    is_union = isinstance(listed, list | tuple) and listed and all(map(_is_path_of_list, listed))
    lists = list(listed) if is_union else [listed]
    if not all(map(list_name, lists)):
        raise UsageError("an empty path was given for a list; is a variable unset?")
    columns = columns_from(keywords)
    if (columns.frame_rate or columns.one_based) and columns.time_unit != "frames":
        named = f"{option('frame_rate')} and {option('one_based')}"
        raise UsageError(f"{named} are for frames: add {option('time_unit', 'frames')}")
    return Listing(lists, columns)
