"""The fields of a list that bound each row's segments."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.listing import Columns
from vidprep.lists.names import cell_text
from vidprep.lists.paths import Field, FieldPath, Step, narrowed, parsed_cell
from vidprep.lists.plain import PlainLine
from vidprep.lists.table import FROM_PYTHON, Row, Table, are_exceptions, column_key, has_word
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.text import counted, parse_seconds

_START_WORDS, _END_WORDS = ("start", "begin"), ("end", "stop")
_MS_WORDS = ("ms", "msec", "millis", "milliseconds")
_BARELY_NEGATIVE = 0.05


class Segment(NamedTuple):
    """One segment of a row: its start and end as they are written, and the paths to them."""

    times: Sequence[Any]
    paths: Sequence[FieldPath]
    """The path to each time from its column, or just one to a [start, end] pair."""


def _pairs(value: Any, path: FieldPath) -> Iterator[Segment]:
    """Yield a [start, end] pair, or each of the pairs in a list."""
    value = parsed_cell(value)
    if value is None or value == "":
        return
    if isinstance(value, list | tuple) and all(isinstance(x, list | tuple) for x in value):
        for at, item in enumerate(value):
            yield from _pairs(item, (*path, Step(at, True)))
    elif isinstance(value, list | tuple) and len(value) == 2:
        yield Segment(value, [path])
    else:
        fault = f"{value!r:.60} is not a [start, end] pair, nor a list of them"
        raise UsageError(f"{fault}; {FROM_PYTHON}")


def _times(field: Field, row: Row) -> list[tuple[Any, FieldPath]]:
    """Return each time in a row's field with its path. A list of times gives each of them."""
    times = []
    for value, path in field.found(row):
        if isinstance(items := parsed_cell(value), list | tuple):
            times += [(item, (*path, Step(at, True))) for at, item in enumerate(items)]
        else:
            times.append((value, path))
    return times


def _items_taken(path: FieldPath) -> list[Any]:
    """Return which item a path takes from each list, which a start and its end must share."""
    return [step.place for step in path if step.is_one_of_all]


def _are_parallel(lengths: list[tuple[int, int]]) -> bool:
    """Tell from each row's counts of entries and of segments whether a list has one for each."""
    equal = [entries for entries, segments in lengths if entries == segments]
    odd = len(lengths) - len(equal)
    # Lists of one entry, or of a fixed length such as [width, height], may agree by chance.
    is_telling = len({entries for entries, _ in lengths}) > 1 or are_exceptions(odd, len(equal))
    return not odd or (odd <= len(equal) and max(equal) > 1 and is_telling)


class SpanFields:
    """The two fields with each row's starts and ends, or the one with its [start, end] pairs."""

    def __init__(
        self, table: Table, choices: Columns, *names: str, is_unasked: bool = False
    ) -> None:
        self._table, self._names, self.unit = table, names, choices.time_unit or "seconds"
        self.counting = choices.counting if self.unit == "frames" else None
        """How the fields count frames, if they do. Their spans are then in frames too."""
        self._has_problems = table.is_from_scan and {"problem", "message"} <= set(table.columns)
        self.fields = [Field(table, name) for name in names]
        self.columns = list(dict.fromkeys(field.column for field in self.fields))
        self.is_unasked = is_unasked
        """Whether their headers alone chose the fields, so that the times must fit the videos."""
        start = self.fields[0]
        if not (choices.time_unit or table.is_plain) and (unit := _unit_in_header(start.name)):
            values = (value for row in table.sample() for value in start.values(row))
            if not any(re.search(r"\d\.0*[1-9]|\d:\d", str(value)) for value in values):
                ways = f"{option('time_unit', unit)}, or {option('time_unit', 'seconds')}"
                raise UsageError(f"{start.name} has whole numbers that may be {unit}; give {ways}")

    def __str__(self) -> str:
        return " and ".join(self._names) + (f" in {self.unit}" if self.unit != "seconds" else "")

    def problem(self, row: Row) -> tuple[str, str] | None:
        """Return the failure's kind and message, if `scan` listed the row's video as broken."""
        if self._has_problems and cell_text(row.get("problem")) and not cell_text(row.get("end")):
            return cell_text(row.get("problem")), f"scan found: {row.get('message')}"
        return None

    def segments(self, row: Row) -> list[Segment]:
        """Return a row's segments, or raise UsageError if its starts and ends do not pair up."""
        if len(self.fields) == 1:
            return [each for found in self.fields[0].found(row) for each in _pairs(*found)]
        starts, ends = (_times(field, row) for field in self.fields)
        if [_items_taken(path) for _, path in starts] != [_items_taken(path) for _, path in ends]:
            raise UsageError(f"its {self} do not come in pairs")
        return [Segment((a[0], b[0]), (a[1], b[1])) for a, b in zip(starts, ends, strict=True)]

    def _time(self, value: Any, name: str) -> float:
        text = str(value).strip()
        time = parse_seconds(text.removeprefix("-") if text.startswith("-") else value)
        if time is not None and self.unit != "seconds":
            is_valid = ":" not in text and (self.unit == "ms" or time.is_integer())
            time = (time / 1000 if self.unit == "ms" else time) if is_valid else None
        if time is None or (text.startswith("-") and time > _BARELY_NEGATIVE):
            unit = {"seconds": "seconds or HH:MM:SS.mmm"}.get(self.unit, f"a number of {self.unit}")
            raise UsageError(f"{name} is {value!r:.60}, not {unit}")
        return 0.0 if text.startswith("-") else round(time, 3)  # As in the outputs' names.

    def span(self, segment: Segment) -> Span:
        """Parse a start and an end into seconds, or with a `counting` into frame numbers."""
        names = self._names if len(self._names) == 2 else ("a start", "an end")
        start, end = map(self._time, segment.times, names)
        if self.counting and start < self.counting.first:
            raise UsageError("its segment starts at frame 0, but frames count from 1")
        if end <= start:
            unit = "frames" if self.counting else "s"
            raise UsageError(f"its segment ends at {end:g} {unit}, not after its start")
        return start, end

    @cached_property
    def parallel_columns(self) -> list[str]:
        """The other columns that list one entry for each segment, as `sentences` may."""
        columns = [c for c in self._table.columns if c not in self.columns]
        lengths: dict[str, list[tuple[int, int]]] = {column: [] for column in columns}
        for row in self._table.sample():
            try:
                segments = self.segments(row)
            except UsageError:
                continue
            for column in columns if segments and _items_taken(segments[0].paths[0]) else ():
                if isinstance(entries := parsed_cell(row.get(column)), list | tuple):
                    lengths[column].append((len(entries), len(segments)))
        return [column for column, counts in lengths.items() if counts and _are_parallel(counts)]

    def parallel_entries(self, row: Row, count: int) -> dict[str, Sequence[Any]]:
        """Return a row's lists in the `parallel_columns`, which must have `count` entries each."""
        lists = {column: parsed_cell(row.get(column)) for column in self.parallel_columns}
        for column, entries in lists.items():
            if not isinstance(entries, list | tuple) or len(entries) != count:
                raise UsageError(
                    f"{column} lacks one entry for each of {counted(count, 'segment')}"
                )
        return lists

    def one_row_each(self, row: Row, segments: Sequence[Segment]) -> list[Row]:
        """Return a copy of a row for each of its segments, which holds only that one."""
        lists = self.parallel_entries(row, len(segments))
        cells = {column: parsed_cell(row.get(column)) for column in self.columns}
        twins = [row.twin() for _ in segments]
        for at, (twin, segment) in enumerate(zip(twins, segments, strict=True)):
            paths = list(zip(self.fields, segment.paths, strict=True))
            for column, cell in cells.items():
                in_column = [path for field, path in paths if field.column == column]
                twin.set(column, narrowed(cell, in_column))
            for column, entries in lists.items():
                twin.set(column, [entries[at]])
        return twins


def _unit_in_header(name: str) -> str | None:
    """Return "frames" or "ms", if the last part of a field's name says so."""
    last = name.strip(".*0123456789").rpartition(".")[2].strip(")").replace("(", " ")
    return "frames" if "frame" in last.lower() else "ms" if has_word(last, _MS_WORDS) else None


def time_pairs(columns: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of columns whose headers suggest a start and an end."""
    starts, ends = ([c for c in columns if has_word(c, w)] for w in (_START_WORDS, _END_WORDS))
    return list(zip(starts, ends, strict=False))


def as_times(start: str, end: str) -> str:
    """Spell the settings that name two columns as the times."""
    unit = _unit_in_header(start)
    ways = option("start_column", start), option("end_column", end)
    return ", ".join((*ways, option("time_unit", unit)) if unit else ways)


def _lines_have_times(table: Table) -> bool:
    """Tell whether plain lines end in a start and an end. Only a `##caption` shows that they do."""
    rows, timed = [row for row in table.sample() if isinstance(row, PlainLine)], []
    for row in rows:
        times = [parse_seconds(word) for word in row.words()]
        if len(times) == 2 and times[0] is not None and times[0] < (times[1] or 0):
            timed.append(row)
    if 2 * len(timed) < len(rows):
        return False
    if any(row.caption for row in timed):
        return True
    if all("".join(row.words()).isdecimal() for row in timed):  # They are a count and a label.
        return False
    raise UsageError(
        f"the two numbers after each name may be times or labels. Give {as_times('start', 'end')} "
        f"for times, or {option('start_column', False)}"
    )


def span_fields(table: Table, columns: Columns, *, unasked: bool) -> SpanFields | None:
    """Return the fields that bound each row's segments, or None if its rows mean whole videos.

    Unless the user named others, `start` and `end` count in a table from `scan`, and with
    `unasked` in any list that has no other pair of times.
    """
    if columns.segments_column:
        return SpanFields(table, columns, columns.segments_column)
    if columns.start_column and columns.end_column:
        return SpanFields(table, columns, columns.start_column, columns.end_column)
    if columns.time_unit:
        advice = f"add {option('start_column')}"
        raise UsageError(f"{option('time_unit')} is for a list's times: {advice}")
    if columns.has_no_times or not (unasked or table.is_from_scan):
        return None
    if table.is_plain:
        has_times = _lines_have_times(table)
    else:
        has_times = "start" in table.by_key and "end" in table.by_key
    if not has_times:
        return None
    others = [c for c in table.columns if column_key(c) not in ("start", "end")]
    rivals = time_pairs(others)
    if rivals and not table.is_from_scan:
        raise UsageError(
            f"it has two pairs of times. Give {as_times('start', 'end')} "
            f"or {as_times(*rivals[0])}; or {option('start_column', False)} for neither"
        )
    return SpanFields(table, columns, "start", "end", is_unasked=not table.is_from_scan)
