"""The reading and writing of CSV and TSV, once the delimiter and the header are known."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.table import (
    KNOWN_COLUMNS,
    Row,
    Table,
    column_key,
    commonest,
    join_lines,
    split_lines,
)
from vidprep.sources.file_types import is_video


def _value(cell: str) -> str:
    text = cell.strip()
    # A spreadsheet writes ="007" to keep leading zeros.
    if '"' in text and text.startswith('="') and text.endswith('"'):
        return text[2:-1].strip()
    return text


class Line(Row):
    """One CSV record. Unless a cell is changed, it is written back exactly as it was read."""

    positions: dict[str, int]
    has_open_quote = False
    _is_changed = False

    def __init__(
        self, text: str, number: int, delimiter: str, cells: list[str] | None = None
    ) -> None:
        """Text with no quotes needs no `cells`: it is split on demand, to save memory."""
        self.text, self.number, self._delimiter, self._cells = text, number, delimiter, cells

    @property
    def cells(self) -> list[str]:
        delimiter = self._delimiter
        return self._cells or self.text.split(None if delimiter == " " else delimiter) or [""]

    @property
    def where(self) -> str:
        return f"line {self.number}"

    @property
    def values(self) -> list[str]:
        return [_value(cell) for cell in self.cells]

    @property
    def is_blank(self) -> bool:
        """Whether the line is empty, has only empty cells, or is a comment."""
        if self.text[0].isalnum():
            return False
        first = _value(self.cells[0])
        if first.startswith("# "):
            return not any(map(is_video, self.values))
        return not first and not any(self.values)

    def get(self, column: str) -> str:
        at, cells = self.positions[column], self.cells
        return _value(cells[at]) if at < len(cells) else ""

    def set(self, column: str, value: Any) -> None:
        # A cell such as ['a'] keeps Python's spelling, and any other gets JSON's.
        if isinstance(value, list | dict) and "'" not in self.get(column)[:3]:
            value = json.dumps(value, ensure_ascii=False)
        if str(value) != self.get(column):
            *cells, last = self.cells
            cells += [last.rstrip("\r\n"), *[""] * (self.positions[column] - len(cells))]
            cells[self.positions[column]] = str(value)
            self._cells, self._is_changed = cells, True

    def lines_within_quotes(self) -> list[list[str]]:
        """Return the cells of each line that a quoted cell spans, as if its quotes were stray."""
        lines = split_lines(self.text) if '"' in self.text else []
        cells = [[_value(c).strip('"') for c in line.split(self._delimiter)] for line in lines]
        return cells if len(cells) > 1 else []

    def render(self) -> str:
        if not self._is_changed:
            return self.text
        file = io.StringIO()
        csv.writer(file, delimiter=self._delimiter).writerow(self.cells)
        ending = self.text[len(self.text.rstrip("\r\n")) :]
        return file.getvalue().removesuffix("\r\n") + ending


def _closes_its_quotes(text: str, delimiter: str) -> bool:
    padding = "".join({" ", "\t"} - {delimiter})
    try:
        next(csv.reader([re.sub(f"[{padding}]", "", text)], delimiter=delimiter, strict=True))
    except csv.Error:
        return False
    return True


def read_lines(lines: list[str], delimiter: str) -> Iterator[Line]:
    """Yield the CSV records in a file's lines, blank ones included."""
    start = 0
    while start < len(lines):
        if '"' not in (text := lines[start]):
            start += 1
            yield Line(text, start, delimiter)
            continue
        following = (lines[at] for at in range(start, len(lines)))
        reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True)
        cells, length = next(reader), reader.line_num
        line = Line("".join(lines[start : start + length]), start + 1, delimiter, cells)
        spans_lines = any("\n" in cell or "\r" in cell for cell in cells)
        if (spans_lines or text.count('"') % 2) and not _closes_its_quotes(line.text, delimiter):
            # A quote that never closes must not swallow the rows after it.
            cells = next(csv.reader([text.rstrip("\r\n")], reader.dialect))
            line, length = Line(text, start + 1, delimiter, cells), 1
            line.has_open_quote = True
        yield line
        start += length


def read_delimited(
    text_lines: list[str],
    encode: Callable[[str], bytes],
    delimiter: str,
    header: Line | None,
    titles: list[Line],
) -> Table:
    """Read CSV or TSV. Every line that is not blank, the header or a title becomes a row."""
    lines = list(read_lines(text_lines, delimiter))
    skipped = {line.number for line in (header, *titles) if line}
    rows = [line for line in lines if not line.is_blank and line.number not in skipped]
    if header:  # Concatenated files repeat the header.
        names = header.values
        rows = [row for row in rows if names[-1] not in row.text or row.values != names]
    else:
        names = [""] * commonest(len(row.cells) for row in rows)
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if clash := [name for name in repeated if column_key(name) in KNOWN_COLUMNS]:
        raise UsageError(f"it has more than one column {clash[0]!r}")
    firsts = {name: at for at, name in reversed(list(enumerate(names)))}
    columns = [name if name and firsts[name] == at else str(at) for at, name in enumerate(names)]
    positions, width = {name: at for at, name in enumerate(columns)}, len(columns)
    for row in (*rows, *titles):
        row.positions = positions
        if (count := len(row.cells)) < width and row.has_open_quote:
            row.fault = "it has a quote that never closes, so its cells are unclear"
        elif count < width:
            row.is_short = True
        elif count > width and any(row.values[width:]):
            row.fault = f"it has more cells than the {width} columns; quote any with {delimiter!r}"

    def unread() -> Iterator[tuple[str, str]]:
        for line in lines:
            cells = (cell for cells in line.lines_within_quotes() for cell in cells)
            place = f"the quoted text that begins in {line.where}"
            values = set(line.values) if '"' in line.text else set()
            yield from ((place, cell) for cell in cells if cell not in values)

    def render() -> bytes:
        return encode(join_lines(row.render() for line in lines for row in line.written()))

    filled = sum(map(bool, names))
    return Table(
        {",": "CSV", "\t": "TSV"}.get(delimiter, f"CSV with {delimiter!r}"),
        columns,
        rows,
        render,
        is_text=True,
        header=header.where if header else None,
        repeated=repeated,
        titles_like_rows=[title for title in titles if sum(map(bool, title.values)) >= filled],
        unread=unread,
    )
