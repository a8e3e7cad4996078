"""CSV and TSV. Each cell keeps its own spelling, which the csv module would lose on writing."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from vidprep.corpus.naming import is_video
from vidprep.corpus.tables.table import KNOWN_COLUMNS, Row, Table, column_key
from vidprep.errors import UsageError

_DELIMITERS = "\t,;|"
_ROWS_TO_SNIFF = 50


def _value(cell: str) -> str:
    text = cell.strip()
    if text.startswith('="') and text.endswith('"'):  # A spreadsheet's way to keep leading zeros.
        text = text[1:]
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"').strip()
    return text


class _Line(Row):
    positions: dict[str, int]

    def __init__(self, cells: list[str], delimiter: str, ending: str, number: int) -> None:
        self.cells, self.delimiter, self.ending = cells, delimiter, ending
        self.where = f"line {number}"

    @property
    def values(self) -> list[str]:
        return [_value(cell) for cell in self.cells]

    def get(self, column: str) -> str:
        at = self.positions[column]
        return _value(self.cells[at]) if at < len(self.cells) else ""

    def set(self, column: str, value: Any) -> None:
        old, text = self.cells[self.positions[column]], str(value)
        if text == _value(old):
            return
        if old.strip().startswith('"') or set(text) & {self.delimiter, '"', "\n", "\r"}:
            text = '"' + text.replace('"', '""') + '"'
        self.cells[self.positions[column]] = old.replace(old.strip(), text, 1)


def _lines(text: str, delimiter: str) -> Iterator[_Line]:
    stop = re.escape(delimiter)
    cell = re.compile(rf'( *"(?:[^"]|"")*+" *|[^{stop}\r\n]*)({stop}|\r*\n|\r|\Z)')
    position, number = 0, 1
    while position < len(text):
        cells, start = [], position
        while match := cell.match(text, position):
            cells.append(match[1])
            position = match.end()
            if match[2] != delimiter:
                yield _Line(cells, delimiter, match[2], number)
                break
        number += max(1, text.count("\n", start, position))


def _header_at(lines: list[_Line], names: Collection[str]) -> int | None:
    """The line with most of the expected names; a title above it has fewer, or is narrower."""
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


def _sniff(text: str, names: Collection[str], is_declared: bool) -> tuple[str, int | None] | None:
    """The delimiter and the header's line; None for a plain list."""
    found = []
    for delimiter in _DELIMITERS:
        lines = list(islice(_lines(text, delimiter), _ROWS_TO_SNIFF))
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


def read_delimited(
    text: str, encode: Callable[[str], bytes], wanted: Collection[str], *, is_declared: bool
) -> Table | None:
    """`wanted` are the columns that the user named; `is_declared`, that its name says CSV."""
    names = KNOWN_COLUMNS | {column_key(name) for name in wanted if not name.isdecimal()}
    if (found := _sniff(text, names, is_declared)) is None:
        return None
    delimiter, header = found
    lines = list(_lines(text, delimiter))
    columns = [""] * _usual_width(lines) if header is None else lines[header].values
    titles = list(columns)
    columns = [name or str(at) for at, name in enumerate(columns)]
    repeated = [name for name, count in Counter(columns).items() if count > 1]
    if clash := [name for name in repeated if column_key(name) in names]:
        raise UsageError(f"it has more than one column {clash[0]!r}")
    positions = {name: at for at, name in enumerate(columns)}
    rows = []
    for line in lines[0 if header is None else header + 1 :]:
        values = line.values
        is_comment = values[0].startswith("# ") and not any(map(is_video, values))
        if any(values) and values != titles and not is_comment:
            line.positions = positions
            rows.append(line)

    def render() -> bytes:
        kept = (line for line in lines if not line.dropped)
        return encode("".join(delimiter.join(line.cells) + line.ending for line in kept))

    return Table(columns, rows, render)
