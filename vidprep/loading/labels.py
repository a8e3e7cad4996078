"""These functions find a list's times, and the labels and captions that its items carry."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from vidprep.lists.fields import Columns, SpanFields, parsed_cell
from vidprep.lists.table import Row, Table, column_key
from vidprep.media.description import Span

logger = logging.getLogger("vidprep")
_OWN_KEYS = ("frames", "source", "times", "replaced")
_TIMES = re.compile(r"[\d.:]+ [\d.:]+")
_FRAMES_AND_LABEL = re.compile(r"\d+ -?\d+")


class Origin(NamedTuple):
    """An Origin is the row that an item comes from, and the segment with this `number` in it."""

    row: Row
    span: Span | None
    number: int
    segments: int


def with_obvious_times(table: Table, columns: Columns) -> Columns:
    """Take the columns `start` and `end` for each row's times, unless the user named others."""
    if columns.start_column or columns.end_column or columns.segments_column:
        return columns
    if table.is_plain:
        # Two whole numbers alone are a count of frames and a label.
        fields = [(" ".join(row.words()), row.caption) for row in table.rows]
        has_times = any(
            _TIMES.fullmatch(text) and (caption or "." in text or ":" in text)
            for text, caption in fields
        )
    else:
        has_times = {"start", "end"} <= set(map(column_key, table.columns))
    return columns._replace(start_column="start", end_column="end") if has_times else columns


def warn_of_unused_times(table: Table, file: str) -> None:
    def named(*words: str) -> list[str]:
        return [c for c in table.columns if not set(column_key(c).split("_")).isdisjoint(words)]

    if (starts := named("start", "begin")) and (ends := named("end", "stop")):
        message = "%s: %s and %s bound the items only if start_column and end_column name them"
        logger.warning(message, file, starts[0], ends[0])


def _plain_fields(table: Table, rows: list[Row], bounds: SpanFields | None) -> dict[str, list[Any]]:
    """Return the label, which is all that follows a line's name and times, and the caption."""
    times = [table.columns.index(column) for column in bounds.columns] if bounds else []
    words = [[word for at, word in enumerate(row.words(), 1) if at not in times] for row in rows]
    if not bounds and all(_FRAMES_AND_LABEL.fullmatch(" ".join(own)) for own in words):
        words = [own[1:] for own in words]
    fields = {
        "label": [" ".join(own) for own in words],
        "caption": [row.caption.removeprefix("##").strip() for row in rows],
    }
    return {name: values for name, values in fields.items() if any(values)}


def _for_each_segment(values: list[Any], origins: Sequence[Origin]) -> list[Any]:
    """Give each segment its own entry, if every row lists as many as it has segments."""
    entries, row, own = [], None, None
    for value, origin in zip(values, origins, strict=True):
        if origin.row is not row:  # A row's segments follow each other, and share its cell.
            row, own = origin.row, parsed_cell(value)
        if not isinstance(own, list | tuple) or len(own) != origin.segments:
            return values
        entries.append(own[origin.number])
    return entries


def item_fields(
    table: Table, origins: Sequence[Origin], bounds: SpanFields | None, used: Collection[str | None]
) -> dict[str, list[Any]]:
    """Return each field's value for every item, but for the columns that are `used` otherwise."""
    rows = [origin.row for origin in origins]
    if table.is_plain:
        fields = _plain_fields(table, rows, bounds)
    else:
        names = [name for name in table.columns if name not in (*_OWN_KEYS, *used)]
        fields = {name: [row.get(name) for row in rows] for name in names}
        if table.columns == ["0", "1"] and len(names) == 1:  # It is `path,label` with no header.
            fields = {"label": fields[names[0]]}
    if bounds and not bounds.columns:
        fields = {name: _for_each_segment(values, origins) for name, values in fields.items()}
    if bounds:
        fields = {name: values for name, values in fields.items() if name not in bounds.columns}
        for at, name in enumerate(("start", "end")):
            fields[name] = [float(origin.span[at]) for origin in origins if origin.span]
    return fields
