"""The delimiter and the header of a text list, as its first lines show them."""

import csv
import re
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

from vidprep.errors import UsageError
from vidprep.lists.delimited import Line, read_delimited, read_lines
from vidprep.lists.listing import Columns
from vidprep.lists.names import template_fields
from vidprep.lists.plain import PlainLine, read_plain
from vidprep.lists.table import (
    FIELD_WORDS,
    KNOWN_COLUMNS,
    MAX_CELLS,
    SCAN_COLUMNS,
    Assumption,
    Table,
    are_exceptions,
    column_key,
    commonest,
    split_lines,
)
from vidprep.settings import option
from vidprep.sources.file_types import is_video

_DELIMITERS, _RARE_DELIMITERS, _PLAIN = "\t,;|", "&!~^", " "
_FIRST_LINES, _TITLE_LINES, _CELLS_TO_TRY = 200, 20, 8
_MAX_LINE = 4_000_000
_HEADER_WORDS = KNOWN_COLUMNS | SCAN_COLUMNS | FIELD_WORDS
_SURE_WORDS = _HEADER_WORDS - {"start", "end", "stop", "time", "frame", "split", "width", "height"}
"""The headers that are unlikely to be labels too."""
_NUMBER = re.compile(r"[-+]?[\d.,:]*\d[\d.,:]*([eE][-+]?\d+)?")
_SEGMENT_WITH_CAPTION = re.compile(r"\s*[^\s,;|]+ [\d.,:]+ [\d.,:]+ ?##")


def _most(values: Sequence[object]) -> bool:
    return 2 * sum(map(bool, values)) > len(values)


class _Split:
    """A text's first lines, split at one delimiter, and the likeliest header among them."""

    def __init__(self, text_lines: list[str], delimiter: str, choices: Columns) -> None:
        filled = (line for line in read_lines(text_lines, delimiter) if not line.is_blank)
        self.delimiter, self.lines = delimiter, list(islice(filled, _FIRST_LINES))
        self.width = commonest(len(line.cells) for line in self.lines)
        fields = [field for column in choices.column for field in template_fields(column)]
        self._is_by_position = bool(fields) and all(map(str.isdecimal, fields))
        self._has_no_header = self._is_by_position and "{" in "".join(choices.column)
        self._named = {column_key(n) for n in (*fields, *choices.non_names) if not n.isdecimal()}
        self._named |= {name.partition(".")[0] for name in self._named}
        top = [line for line in self.lines[:_TITLE_LINES] if not any(map(is_video, line.values))]
        # A title above the header has fewer known words, or fewer cells.
        self.top = max(
            top, key=lambda line: (self._count_known(line), self._is_full(line)), default=None
        )
        self.known = self._count_known(self.top) if self.top else 0
        has_paths = _most([len(line.cells) > 1 and is_video(line.values[0]) for line in self.lines])
        self.is_obvious = self.known > 1 or has_paths

    def _count_known(self, line: Line) -> int:
        """Count a line's cells that are well-known headers, or that the user named."""
        keys = map(column_key, line.values)
        return sum(key in _HEADER_WORDS or key in self._named for key in keys)

    def _is_full(self, line: Line) -> bool:
        return len(line.cells) >= self.width and sum(map(bool, line.values)) >= min(2, self.width)

    def _heads(self, line: Line, test: Callable[[str], object]) -> bool:
        """Tell whether some column passes a test in the lines below this one, but not in it."""
        below = [each.values for each in self.lines if each.number > line.number]
        for at, name in enumerate(line.values):
            passes = [bool(test(values[at])) for values in below if any(values[at : at + 1])]
            odd = passes.count(False)
            if name and not test(name) and _most(passes) and are_exceptions(odd, len(passes) - odd):
                return True
        return False

    def looks_like_row(self, line: Line) -> bool:
        """Tell whether a line above the header is a row, as where files were joined."""
        has_number = self._is_full(line) and any(map(_NUMBER.fullmatch, line.values))
        return has_number or any(map(is_video, line.values))

    def header(self) -> tuple[Line | None, bool]:
        """Return the header, if there is one, and whether it is beyond doubt."""
        if not (line := self.top):
            return None, False
        above = [each for each in self.lines if each.number < line.number]
        is_first = not any(map(self._is_full, above))
        signs = sum(self._heads(line, test) for test in (_NUMBER.fullmatch, is_video))
        signs += self.known > 1
        keys = {*map(column_key, line.values)}
        if keys & self._named or (signs > 1 and keys & KNOWN_COLUMNS):
            return line, True
        if self.known > 1 or self._has_no_header:
            return None if self._has_no_header else line, False
        if any(map(self.looks_like_row, above)):  # One word among rows is a name, such as `frames`.
            return None, False
        below = [each.values for each in self.lines if each.number > line.number]
        recurs = any(a and a == b for row in below for a, b in zip(line.values, row, strict=False))
        has_number = not self.known and any(map(_NUMBER.fullmatch, line.values))
        is_likely = is_first and keys & (KNOWN_COLUMNS if self._is_by_position else _SURE_WORDS)
        is_shown = signs and (self.known or (is_first and self.width > 1))
        has_data = has_number or (recurs and line.values not in below)
        is_header = (is_likely or is_shown) and not has_data
        return line if is_header else None, False

    def assumptions(self, skipped: list[Line], *, has_header: bool) -> list[Assumption]:
        """Return what must be true of the videos, if every line but the `skipped` is a row."""
        if has_header:
            return [
                Assumption(
                    name,
                    False,
                    f"{line.where} looks like a header, but {name} is also the video {{video}}. "
                    f"{option('column', name)} takes it for the header, and "
                    f"{option('column', f'{{{at}}}')} for a row",
                )
                for line in skipped
                for at, name in enumerate(line.values)
                if name and not _NUMBER.fullmatch(name)
            ]
        first = next(filter(self._is_full, self.lines[:1]), None)
        if not first or self._is_by_position or self.width < 2 or re.search(r"[\d.]", first.text):
            return []
        name = first.values[0]
        message = (
            f"{first.where} is either a header, or the row of a missing video {name}. "
            f"{option('column', name)} takes it for the header, and {option('column', 0)} for a row"
        )
        return [Assumption(name, True, message)]


def _delimiter(lines: list[str], choices: Columns, is_csv: bool) -> tuple[str, bool]:
    """Return the lines' delimiter, which for plain lines is a space, and whether it is obvious."""
    first = [line for line in lines[:_FIRST_LINES] if line.strip()]
    if not is_csv and first and _SEGMENT_WITH_CAPTION.match(first[0]):
        return _PLAIN, True  # Any commas belong to the caption.
    splits = [_Split(lines, delimiter, choices) for delimiter in _DELIMITERS]
    splits = [split for split in splits if split.width > 1 or split.known > 1]
    # With no header to go by, the delimiter is the one that ends the first cell soonest.
    splits.sort(key=lambda split: sum(len(line.cells[0]) for line in split.lines))
    splits.sort(key=lambda s: (s.is_obvious, s.known, s.known and s.width), reverse=True)
    for split in splits:  # A comma in a plain list may be part of a name, or of a number.
        has_ids = _most([" " not in line.values[0] for line in split.lines])
        if split.is_obvious or split.known or is_csv or has_ids or split.delimiter == "\t":
            return split.delimiter, split.is_obvious or split.delimiter == "\t"
    return _PLAIN, False


def _other_delimiters(table: Table, taken: str) -> dict[str, list[tuple[str, ...]]]:
    """Return what a table's first rows would name, if they were split at another character."""
    texts = [row.text for row in table.sample()]
    ways = {}
    for delimiter in (_DELIMITERS + _RARE_DELIMITERS).replace(taken, ""):
        if _most([delimiter in text for text in texts]):
            cells = (text.split(delimiter)[:_CELLS_TO_TRY] for text in texts)
            ways[option("delimiter", delimiter)] = [tuple(map(str.strip, row)) for row in cells]
    if taken != _PLAIN:
        ways[option("delimiter", _PLAIN)] = [PlainLine(text, 0).names() for text in texts]
    return ways


def _check_lengths(lines: list[str], delimiters: str) -> None:
    for line in (line for line in lines if len(line) > MAX_CELLS):
        if len(line) > _MAX_LINE:
            raise UsageError(f"it has a line of over {_MAX_LINE:,} bytes, which is the limit")
        if max(map(line.count, delimiters)) > MAX_CELLS:
            raise UsageError(f"it has a line of over {MAX_CELLS:,} cells, which is the limit")


def read_text(
    text: str, encode: Callable[[str], bytes], choices: Columns, *, is_csv: bool
) -> Table:
    """Read a plain or a delimited list. `is_csv` means that its name ends in .csv or .tsv."""
    lines = split_lines(text)
    _check_lengths(lines, choices.delimiter or _DELIMITERS)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a transcript.
    delimiter, is_obvious = choices.delimiter, True
    if not delimiter:
        delimiter, is_obvious = _delimiter(lines, choices, is_csv)
    split = _Split(lines, delimiter, choices)
    # Spaces delimit cells only below a known header, or if a later column names the video.
    has_cells = any(column.isdecimal() and int(column) for column in choices.column)
    has_header = split.top in split.lines[:1] and split.known == len(split.lines[0].cells) > 1
    if delimiter == _PLAIN and not (has_cells or has_header):
        split = _Split(lines, "\x1f", choices)  # No text has this, so each line is one cell.
    header, is_sure = split.header()
    above = (line for line in split.lines if header and line.number < header.number)
    titles = [*takewhile(lambda line: not split.looks_like_row(line), above)]
    if header or split.width > 1:
        table = read_delimited(lines, encode, split.delimiter, header, titles)
    else:
        table = read_plain(lines, encode, has_names=not choices.video)
    doubtful = [*titles, header] if header and not is_sure else titles
    table.assumptions = split.assumptions(doubtful, has_header=bool(header))
    if not is_obvious:
        table.flag = option("delimiter", delimiter)
        table.other_ways = _other_delimiters(table, delimiter)
    return table
