"""The reading of lines of a path and some numbers, such as `path label` or `ID 0.5 1.9`.

A path may hold spaces. Text after `##` is a caption, and not a field.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.table import Row, Table, commonest, join_lines
from vidprep.sources.file_types import VIDEO_EXTENSIONS, is_video

_EXTENSIONS = "|".join(VIDEO_EXTENSIONS)
# After the first word, 1.264 is a number, and not the name of a raw H.264 file.
_PATH = re.compile(
    rf'\s*(?:"[^"]+"|(?!.*\s[\d.]+\.26[45](?:\s|$)).*\.(?:{_EXTENSIONS})|\S+\.(?:{_EXTENSIONS}))(?=\s|$)',
    re.IGNORECASE,
)
_WORD, _NUMBER = re.compile(r"\S+"), re.compile(r"-?\d[\d.,:]*")
_CAPTION = re.compile(rf"(?<=[\d\s])##(?!\S*\.(?:{_EXTENSIONS})(\s+\d+)*\s*$)", re.IGNORECASE)
_MAX_WORDS = 64
"""The most words at the start of a line that are read as its name or its fields."""
_NAMED_COLUMNS = {2: ["path", "label"], 3: ["path", "frames", "label"]}


class PlainLine(Row):
    """One line of a plain list: a name, which may hold spaces, and then words."""

    positions: dict[str, int]
    is_among_ids = False
    """Whether the list's names have no extension, so that a word like `x.ts` may be a label."""

    def __init__(self, text: str, number: int, *, has_name: bool = True) -> None:
        self.text, self._number = text, number
        mark = _CAPTION.search(text) if "##" in text else None
        if mark and len(words := text[: mark.start()].split()) > 2 and _NUMBER.fullmatch(words[-1]):
            self.text, self.caption = text[: mark.start()], text[mark.start() :]
        first, *rest = self.text.split()
        self.has_path = is_video(first)
        self._end = self.text.index(first) + len(first)
        if has_name and not "".join(rest).isdecimal() and rest:  # The name may hold spaces.
            path = _PATH.match(self.text)
            self.has_path, self._end = bool(path), path.end() if path else self._before_numbers()

    @property
    def where(self) -> str:
        return f"line {self._number}"

    def _before_numbers(self) -> int:
        words = list(_WORD.finditer(self.text))
        while len(words) > 1 and _NUMBER.fullmatch(words[-1][0]):
            words.pop()
        return words[-1].end()

    def _name_span(self) -> tuple[int, int]:
        start, end = len(self.text) - len(self.text.lstrip()), self._end
        is_quoted = self.text[start] == self.text[end - 1] == '"' and end - start > 2
        return (start + 1, end - 1) if is_quoted else (start, end)

    def _span(self, at: int) -> tuple[int, int] | None:
        """Return where the field at a position begins and ends, or None if the line lacks it."""
        if not at:
            return self._name_span()
        word = next(islice(_WORD.finditer(self.text, self._end), at - 1, None), None)
        return word.span() if word else None

    def get(self, column: str) -> str:
        span = self._span(self.positions[column])
        return self.text[span[0] : span[1]] if span else ""

    def set(self, column: str, value: Any) -> None:
        if not (span := self._span(self.positions[column])):
            raise UsageError(f"it has no field {column}")
        self.text = f"{self.text[: span[0]]}{value}{self.text[span[1] :]}"
        if column == "path":
            self._end += len(str(value)) - (span[1] - span[0])

    def words(self, name: str | None = None) -> list[str]:
        """Return the words that follow the name, or that follow one of its other `names`."""
        if name and self.text[self._end - 1] != '"' and (at := self.text.find(name)) >= 0:
            return self.text[at + len(name) :].split()
        return self.text[self._end :].split()

    def names(self) -> tuple[str, ...]:
        """Return the ways to read the line's name, longest first, as nothing marks its end."""
        name = self.text[: self._end].lstrip()
        if self.has_path and (name[-1] == '"' or " " not in name):
            return (name[1:-1] if name[0] == name[-1] == '"' else name,)
        ends = [word.end() for word in islice(_WORD.finditer(self.text), _MAX_WORDS)]
        names = tuple(self.text[:end].strip() for end in reversed(ends))
        # A label may end like a file too, but a path is never cut anywhere else.
        is_path = self.has_path and not self.is_among_ids
        return (tuple(filter(is_video, names)) or (name,)) if is_path else names

    def choose_name(self, name: str) -> None:
        """Make one of the `names` the field `path`, so that `set` replaces only that name."""
        if self.text[self._end - 1] != '"' and name in self.text:
            self._end = self.text.index(name) + len(name)


def _is_row(text: str) -> bool:
    """Tell whether a line is neither blank nor a comment."""
    start = text.lstrip()
    return bool(start) and not (start.startswith("# ") and not _PATH.match(text))


def read_plain(lines: list[str], encode: Callable[[str], bytes], *, has_names: bool) -> Table:
    """Read a plain list. Unless it `has_names`, each line's first word is a field like the rest."""
    parts = [
        PlainLine(line, number, has_name=has_names) if _is_row(line) else line
        for number, line in enumerate(lines, start=1)
    ]
    rows = [part for part in parts if isinstance(part, PlainLine)]
    widths = [1 + min(len(row.words()), _MAX_WORDS) for row in rows]
    columns = _NAMED_COLUMNS.get(commonest(widths), ["path"])
    columns = [*columns, *map(str, range(len(columns), max(widths, default=1)))]
    positions = {name: at for at, name in enumerate(columns)}
    has_ids = not all(row.has_path for row in rows)
    is_among_ids = has_ids and not any(is_video(row.text.split()[0]) for row in rows)
    for row in rows:
        row.positions, row.is_among_ids = positions, is_among_ids

    def written(part: str | PlainLine) -> list[str]:
        return [part] if isinstance(part, str) else [r.text + r.caption for r in part.written()]

    def render() -> bytes:
        return encode(join_lines(line for part in parts for line in written(part)))

    def unread() -> Iterator[tuple[str, str]]:
        return (
            (f"the rest of {r.where}", word)
            for r in rows
            for word in r.text.split()
            if is_video(word) and word not in r.names()
        )

    aliases = dict(zip(("start", "end"), columns[1:], strict=False))
    return Table(
        "plain lines",
        columns,
        rows,
        render,
        is_plain=True,
        is_text=True,
        aliases=aliases,
        unread=unread,
    )
