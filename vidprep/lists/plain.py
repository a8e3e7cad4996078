"""The reading of lines of a path and some numbers, such as `path label` or `ID 0.5 1.9`.

A path may hold spaces. A caption after `##` is no field.
"""

import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.table import Row, Table, join_lines, split_lines
from vidprep.sources.file_types import VIDEO_EXTENSIONS

_EXTENSIONS = "|".join(VIDEO_EXTENSIONS)
_PATH = re.compile(rf'\s*(?:"[^"]+"|.*\.(?:{_EXTENSIONS}))(?=\s|$)', re.IGNORECASE)
_WORD, _NUMBER = re.compile(r"\S+"), re.compile(r"-?\d[\d.:]*")
_CAPTION = re.compile(rf"(?<=[\d\s])##(?!\S*\.(?:{_EXTENSIONS})(\s+\d+)*\s*$)", re.IGNORECASE)
MAX_WORDS = 64
"""The most words at the start of a line that are read as its name or its fields."""


class _Line(Row):
    positions: dict[str, int]

    def __init__(self, text: str, number: int) -> None:
        self.text, self.caption, self.where = text, "", f"line {number}"
        mark = _CAPTION.search(text)
        if mark and len(words := text[: mark.start()].split()) > 2 and _NUMBER.fullmatch(words[-1]):
            self.text, self.caption = text[: mark.start()], text[mark.start() :]
        path = _PATH.match(self.text)
        self._is_certain = path is not None
        self._end = path.end() if path else self._before_numbers()

    def _before_numbers(self) -> int:
        words = list(_WORD.finditer(self.text))
        while len(words) > 1 and _NUMBER.fullmatch(words[-1][0]):
            words.pop()
        return words[-1].end()

    def spans(self) -> list[tuple[int, int]]:
        start, end = len(self.text) - len(self.text.lstrip()), self._end
        if self.text[start] == self.text[end - 1] == '"' and end - start > 2:
            start, end = start + 1, end - 1
        rest = islice(_WORD.finditer(self.text, self._end), MAX_WORDS)
        return [(start, end), *(field.span() for field in rest)]

    def get(self, column: str) -> str:
        spans, at = self.spans(), self.positions[column]
        return self.text[slice(*spans[at])] if at < len(spans) else ""

    def set(self, column: str, value: Any) -> None:
        if self.positions[column] >= len(self.spans()):
            raise UsageError(f"it has no field {column}")
        start, end = self.spans()[self.positions[column]]
        self.text = f"{self.text[:start]}{value}{self.text[end:]}"
        if column == "path":
            self._end += len(str(value)) - (end - start)

    def words(self) -> list[str]:
        return self.text[self._end :].split()

    def readings(self, column: str) -> list[str] | None:
        if self._is_certain or column != "path":
            return None
        ends = [word.end() for word in islice(_WORD.finditer(self.text), MAX_WORDS)]
        return [self.text[:end].strip() for end in reversed(ends)]

    def choose_reading(self, reading: str) -> None:
        if not self._is_certain:
            self._end = self.text.index(reading) + len(reading)


def _written_lines(part: str | _Line) -> list[str]:
    return [part] if isinstance(part, str) else [row.text + row.caption for row in part.written()]


def read_plain(text: str, encode: Callable[[str], bytes]) -> Table:
    parts: list[str | _Line] = []
    for number, line in enumerate(split_lines(text), start=1):
        is_comment = line.lstrip().startswith("# ") and not _PATH.match(line)
        parts.append(_Line(line, number) if line.strip() and not is_comment else line)
    rows = [part for part in parts if isinstance(part, _Line)]
    width = max((len(row.spans()) for row in rows), default=1)
    named = {1: ["path"], 2: ["path", "label"], 3: ["path", "frames", "label"]}
    columns = named.get(width) or ["path", *map(str, range(1, width))]
    positions = {name: at for at, name in enumerate(columns)}
    for row in rows:
        row.positions = positions

    def render() -> bytes:
        return encode(join_lines(line for part in parts for line in _written_lines(part)))

    return Table(columns, rows, render, is_plain=True, is_text=True)
