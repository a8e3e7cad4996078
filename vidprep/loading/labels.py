"""The labels, captions and other fields that a dataset's items get from the rows of a list."""

import math
from array import array
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import msgspec

from vidprep.errors import UsageError
from vidprep.lists.paths import FieldPath, parsed_cell
from vidprep.lists.plain import PlainLine
from vidprep.lists.reading import ListReading
from vidprep.lists.table import Row, are_exceptions
from vidprep.lists.times import SpanFields
from vidprep.loading.field_types import as_text, field_type, flat_column
from vidprep.loading.flat_lists import Texts
from vidprep.media.description import Span

# Factors by which a listed count of frames may be off: in most lines, and in any one of them.
_SAME_COUNT, _AT_ANOTHER_RATE = 1.05, 4
ITEM_KEYS = ("frames", "source", "times", "replaced")
"""The keys that `Clips` itself gives an item. A list's fields of these names are left out."""


class Origin(msgspec.Struct, gc=False):
    """The row that a dataset item comes from, and which of the row's segments or captions it is."""

    row: Row
    number: int = 0
    span: Span | None = None
    name: str | None = None
    """The reading of the row's name that fits its video, if it has several."""

    def words(self) -> list[str]:
        """Return what follows the name in a plain line."""
        return self.row.words(self.name) if isinstance(self.row, PlainLine) else []


def captions(row: Row) -> list[str] | None:
    """Return the strings of a JSON entry such as `"a.mp4": ["one", "two"]`, or else None."""
    values = row.get("label") if row.has_captions else None
    return values if values and all(isinstance(value, str) for value in values) else None


def _count_error(error: Callable[[int, int], float], at: int, words: list[str]) -> float:
    """Return how far the first word of `frames label` is from an item's count of frames."""
    return error(at, int(words[0][:18])) if len(words) > 1 and words[0].isdecimal() else math.inf


def _nested_fields(cell: Any, paths: Sequence[FieldPath]) -> tuple[Any, dict[str, Any]]:
    """Return a segment's own object, if it has one, and the other fields on the way to its times.

    Lists beside a list of times give the segment's entry. Those around it are left out.
    """
    entry, fields, path = None, dict[str, Any](), paths[0]
    for depth, step in enumerate(path):
        inner, later = cell[step.place], [s for s in path[depth + 1 :] if s.is_one_of_all]
        if isinstance(cell, dict) and not step.is_one_of_all:
            # An outer object's own times are not the segment's.
            taken = {each[at].place for each in paths for at in (depth, -1) if depth < len(each)}
            entry = None if later else cell
            for key, value in cell.items():
                if key in taken:
                    continue
                if not (later and isinstance(value, list | dict)):
                    fields[key] = value
                elif later == [*path[depth + 1 :]] and len(value) == len(inner):
                    fields[key] = value[later[0].place] if isinstance(value, list) else value
        elif isinstance(cell, dict):
            fields["key"] = step.place
        cell = inner
    return entry, fields


class ItemFields:
    """The fields of each item, and the rows whose fields do not fit those of the other rows.

    `count_error` takes an item's index and a number, and returns the factor by which it differs
    from the count of frames in the item's video.
    """

    def __init__(
        self,
        reading: ListReading,
        origins: Sequence[Origin],
        count_error: Callable[[int, int], float],
    ) -> None:
        self._reading, self._origins = reading, origins
        self.bad_rows: dict[Row, str] = {}
        """What is wrong with each row whose items must be left out."""
        table, bounds = reading.table, reading.bounds
        self._values = self._plain(count_error) if table.is_plain else self._cells()
        if bounds and not table.is_plain:
            self._split_by_segment(bounds)
        self._kinds = {}
        for name, values in self._values.items():
            good = self.good()
            good_values = values if len(good) == len(values) else [values[at] for at in good]
            self._kinds[name], misfits = field_type(name, good_values, is_from_text=table.is_text)
            self.bad_rows |= {origins[good[at]].row: why for at, why in misfits.items()}

    def good(self) -> Sequence[int]:
        """Return the indices of the items whose rows are not bad."""
        every, bad = range(len(self._origins)), self.bad_rows
        return [at for at in every if self._origins[at].row not in bad] if bad else every

    def flat(self, kept: Sequence[int]) -> dict[str, "array[Any] | Texts"]:
        """Return each field's values for the items with these indices, in flat arrays."""
        fields = {
            name: flat_column(
                self._kinds[name], [values[at] for at in kept] if self.bad_rows else values
            )
            for name, values in self._values.items()
        }
        for side, name in enumerate(("start", "end") if self._reading.bounds else ()):
            spans = (self._origins[at].span or (0, 0) for at in kept)
            fields[name] = array("d", (span[side] for span in spans))
        return fields

    def _plain(self, count_error: Callable[[int, int], float]) -> dict[str, list[Any]]:
        """Return the label, which is what follows a line's name and times, and the caption."""
        table, bounds = self._reading.table, self._reading.bounds
        rows = [origin.row for origin in self._origins]
        times = [table.columns.index(column) for column in bounds.columns] if bounds else []
        has_counts = not bounds and self._have_frame_counts(count_error)
        labels = []
        for index, origin in enumerate(self._origins):
            words = origin.words()
            if times:
                words = [word for at, word in enumerate(words, 1) if at not in times]
            if has_counts and _count_error(count_error, index, words) > _AT_ANOTHER_RATE:
                fault = "the other lines have a count of frames and then a label"
                self.bad_rows[origin.row] = fault
            labels.append(" ".join(words[1:] if has_counts else words))
        fields = {"label": labels, "caption": [r.caption and r.caption[2:].strip() for r in rows]}
        return {name: values for name, values in fields.items() if any(values)}

    def _have_frame_counts(self, count_error: Callable[[int, int], float]) -> bool:
        """Tell whether most lines are `path frames label`, by their videos' real counts."""
        sample = range(0, len(self._origins), len(self._origins) // 2000 + 1)
        errors = (_count_error(count_error, at, self._origins[at].words()) for at in sample)
        fitting = [error <= _SAME_COUNT for error in errors]
        return 2 * sum(fitting) >= len(fitting)

    def _cells(self) -> dict[str, list[Any]]:
        """Return every column of a table but those with the name and the times."""
        reading, table = self._reading, self._reading.table
        rows = [origin.row for origin in self._origins]
        used = (*ITEM_KEYS, reading.column, *(reading.bounds.columns if reading.bounds else ()))
        names = [name for name in table.columns if name not in used]
        if twice := [name for name in names if name in table.repeated]:
            raise UsageError(f"it has more than one column {twice[0]!r}; rename one")
        short = {row for row in rows if row.is_short}
        if short and are_exceptions(len(short), len(set(rows)) - len(short)):
            self.bad_rows |= dict.fromkeys(short, "it has fewer cells than the other rows")
        fields = {name: [row.get(name) for row in rows] for name in names}
        # A separator at the end of each line makes a column with no header and no values.
        fields = {n: v for n, v in fields.items() if not n.isdecimal() or any(map(as_text, v))}
        if not table.has_headers and len(fields) == 1 and not reading.bounds:
            fields = {"label": next(iter(fields.values()))}
        for at, origin in enumerate(self._origins if "label" in fields else ()):
            if origin.row.has_captions and not reading.bounds:
                if not origin.number:  # A row's items follow each other.
                    texts = captions(origin.row)
                fields["label"][at] = texts[origin.number] if texts else fields["label"][at] or None
        return fields

    def _split_by_segment(self, bounds: SpanFields) -> None:
        """Replace the lists that have an entry for each segment, and add its nested fields."""
        columns = {*self._reading.table.columns} - ({"key"} & {self._reading.column})
        top_level = {*ITEM_KEYS, *columns, "start", "end"}
        is_nested = any(field.name != field.column for field in bounds.fields)
        if not (is_nested or bounds.parallel_columns):
            return
        for row, items in groupby(enumerate(self._origins), lambda item: item[1].row):
            segments, column = bounds.segments(row), bounds.columns[0]
            try:
                lists = bounds.parallel_entries(row, len(segments))
            except UsageError as error:
                self.bad_rows[row] = str(error)
                continue
            cell = parsed_cell(row.get(column))
            for at, origin in items:
                item_values = {
                    name: lists[name][origin.number] for name in lists if name in self._values
                }
                entry, nested = _nested_fields(cell, segments[origin.number].paths)
                item_values |= {
                    f"{column}.{k}" if k in top_level else k: v for k, v in nested.items()
                }
                if entry and column not in ITEM_KEYS:
                    item_values[column] = entry
                for name, value in item_values.items():
                    if name not in self._values:
                        self._values[name] = [None] * len(self._origins)
                    self._values[name][at] = value
