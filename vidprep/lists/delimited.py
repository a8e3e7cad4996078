"""The reading and writing of CSV and TSV, with the search for their delimiter and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.table import (
    KNOWN_COLUMNS,
    LABEL_COLUMNS,
    SCAN_COLUMNS,
    Row,
    Table,
    column_key,
    join_lines,
    split_lines,
)
from vidprep.sources.file_types import is_video

_DELIMITERS = "\t,;|"
_ROWS_TO_SNIFF = 50


def _value(cell: str) -> str:
    text = cell.strip()
    if text.startswith('="') and text.endswith('"'):  # A spreadsheet's way to keep leading zeros.
        return text[2:-1].strip()
    return text


class _Line(Row):
    """One CSV record. Unless a cell is changed, it is written back exactly as it was read."""

    positions: dict[str, int]

    def __init__(self, cells: list[str], text: str, number: int, has_open_quote: bool) -> None:
        self.cells, self.has_open_quote, self.where = cells, has_open_quote, f"line {number}"
        self._text, self._is_changed = text, False

    @property
    def values(self) -> list[str]:
        return [_value(cell) for cell in self.cells]

    def get(self, column: str) -> str:
        at = self.positions[column]
        return _value(self.cells[at]) if at < len(self.cells) else ""

    def set(self, column: str, value: Any) -> None:
        if str(value) != self.get(column):
            self.cells[self.positions[column]], self._is_changed = str(value), True

    def cells_within_quotes(self, delimiter: str) -> Iterator[tuple[str, str]]:
        """Yield (where, cell) for each line that the quotes span, read as if they were stray."""
        lines = split_lines(self._text)
        for line in lines if len(lines) > 1 else ():
            cells = (_value(cell).strip('"') for cell in line.split(delimiter))
            place = f"the quoted text that begins in {self.where}"
            yield from ((place, cell) for cell in cells if cell not in self.values)

    def render(self, delimiter: str) -> str:
        if not self._is_changed:
            return self._text
        file = io.StringIO()
        csv.writer(file, delimiter=delimiter).writerow(self.cells)
        ending = self._text[len(self._text.rstrip("\r\n")) :]
        return file.getvalue().removesuffix("\r\n") + ending


def _closes_its_quotes(text: str, delimiter: str) -> bool:
    unpadded = re.sub(r" " if delimiter == "\t" else r"[ \t]", "", text)
    try:
        next(csv.reader([unpadded], delimiter=delimiter, strict=True))
    except csv.Error:
        return False
    return True


def _records(lines: list[str], delimiter: str) -> Iterator[_Line]:
    start = 0
    while start < len(lines):
        following = (lines[at] for at in range(start, len(lines)))
        reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True)
        cells, length = next(reader) or [""], reader.line_num
        text = "".join(lines[start : start + length])
        is_open = any("\n" in c or "\r" in c for c in cells) and not _closes_its_quotes(
            text, delimiter
        )
        if is_open:  # A quote that never closes must not swallow the rows after it.
            text, length = lines[start], 1
            cells = next(csv.reader([text.rstrip("\r\n")], reader.dialect))
        yield _Line(cells, text, start + 1, is_open)
        start += length


def _header_at(lines: list[_Line], names: Collection[str]) -> int | None:
    """Return the line with the most known column names. A title has fewer, or is narrower."""
    scores = [
        (sum(column_key(value) in names for value in line.values), sum(map(bool, line.values)), -at)
        for at, line in enumerate(lines[:20])
        if not any(is_video(value) for value in line.values)
    ]
    known, _, at = max(scores, default=(0, 0, 0))
    return -at if known else None


def _usual_width(lines: list[_Line]) -> int:
    widths = Counter(len(line.cells) for line in lines if any(line.values))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _sniff(
    text_lines: list[str], names: Collection[str], is_declared: bool
) -> tuple[str, int | None] | None:
    """Return the delimiter and the header's line, or None if the text is a plain list."""
    found = []
    for delimiter in _DELIMITERS:
        lines = list(islice(_records(text_lines, delimiter), _ROWS_TO_SNIFF))
        header, width = _header_at(lines, names), _usual_width(lines)
        if header is not None:
            found.append((2, len(lines[header].cells), delimiter, header))
        elif width > 1:
            first, *rest = [line for line in lines if len(line.cells) == width and any(line.values)]
            has_paths = any(is_video(line.values[0]) for line in [first, *rest])
            # In a plain list, a comma may be part of a name.
            if is_declared or delimiter == "\t" or has_paths:
                is_data = any(is_video(value) or re.search(r"\d", value) for value in first.values)
                found.append((1, width, delimiter, -1 if is_data else lines.index(first)))
    if not found:
        return None
    *_, delimiter, header = max(found, key=lambda option: option[:2])
    return delimiter, None if header < 0 else header


def _leading_rows(lines: list[_Line], names: Collection[str]) -> list[_Line]:
    """Return which of the titles and the header, which is the last of `lines`, may be rows."""
    *titles, header = lines
    titles = [line for line in titles if any(line.values) and not line.values[0].startswith("# ")]
    for title in titles:
        title.is_title_like_row = sum(map(bool, title.values)) >= sum(map(bool, header.values))
    known = sum(key in names or key in LABEL_COLUMNS for key in map(column_key, header.values))
    return titles if known > 1 else [*titles, header]


def read_delimited(
    text: str, encode: Callable[[str], bytes], wanted: Collection[str], *, is_declared: bool
) -> Table | None:
    """Read CSV or TSV, or return None if the text is a plain list.

    `wanted` are the columns that the user named, and `is_declared` says that the file's extension
    is .csv or .tsv.
    """
    names = KNOWN_COLUMNS | SCAN_COLUMNS | {column_key(n) for n in wanted if not n.isdecimal()}
    text_lines = split_lines(text)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a transcript.
    if (found := _sniff(text_lines, names, is_declared)) is None:
        return None
    delimiter, header = found
    lines = list(_records(text_lines, delimiter))
    columns = [""] * _usual_width(lines) if header is None else lines[header].values
    titles = list(columns)
    columns = [name or str(at) for at, name in enumerate(columns)]
    # A column that is named by its position suggests a file with no header at all.
    is_in_doubt = header is not None and bool(wanted) and all(map(str.isdecimal, wanted))
    if is_in_doubt and len(set(columns)) < len(columns):
        columns = [str(at) for at in range(len(columns))]
    repeated = [name for name, count in Counter(columns).items() if count > 1]
    if clash := [name for name in repeated if column_key(name) in names]:
        raise UsageError(f"it has more than one column {clash[0]!r}")
    positions = {name: at for at, name in enumerate(columns)}
    rows = []
    for at, line in enumerate(lines):
        values, line.positions = line.values, positions
        line.may_be_header = header is not None and (at <= header or values == titles)
        is_comment = values[0].startswith("# ") and not any(map(is_video, values))
        if any(values) and (is_in_doubt or not line.may_be_header) and not is_comment:
            if line.has_open_quote and len(values) < len(columns):
                line.fault = "it has a quote that never closes, so its cells are unclear"
            line.has_extra_cells = any(values[len(columns) :])
            rows.append(line)

    leading = [] if header is None or is_in_doubt else _leading_rows(lines[: header + 1], names)

    def unread() -> Iterator[tuple[str, str]]:
        return (piece for line in lines for piece in line.cells_within_quotes(delimiter))

    def render() -> bytes:
        return encode(join_lines(row.render(delimiter) for line in lines for row in line.written()))

    return Table(columns, rows, render, is_text=True, leading_rows=leading, unread=unread)
