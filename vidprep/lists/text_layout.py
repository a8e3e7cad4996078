"""The proof of a text list's delimiter and header, by the videos that its first lines name."""

import csv
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from vidprep.errors import UsageError
from vidprep.lists.delimited import Line, read_delimited, read_lines, usual_width
from vidprep.lists.evidence import Evidence, Found, are_exceptions, count_found, fitting_readings
from vidprep.lists.listing import Columns
from vidprep.lists.matching import Readings
from vidprep.lists.names import template_fields
from vidprep.lists.plain import PlainLine, plain_line, read_plain
from vidprep.lists.table import (
    FIELD_WORDS,
    KNOWN_COLUMNS,
    SCAN_COLUMNS,
    Table,
    column_key,
    split_lines,
)
from vidprep.settings import option
from vidprep.sources.file_types import is_video

_DELIMITERS = "\t,;|"
_PLAIN = " "
_FIRST_LINES, _TITLE_LINES = 200, 20
_HEADER_WORDS = KNOWN_COLUMNS | SCAN_COLUMNS | FIELD_WORDS | {"clip"}
_EVERYDAY_WORDS = {"start", "end", "stop", "time", "frame", "split", "width", "height"}
"""Headers that may well be labels too, and so prove nothing alone."""
_NUMBER = re.compile(r"[-+]?[\d.,:]*\d[\d.,:]*([eE][-+]?\d+)?")
_SEGMENT_WITH_CAPTION = re.compile(r"\s*[^\s,;|]+ [\d.,:]+ [\d.,:]+ ?##")


def _most(values: Sequence[object]) -> bool:
    return 2 * sum(map(bool, values)) > len(values)


class _Split:
    """A text's first lines, split at one delimiter, and the likeliest header among them."""

    def __init__(self, text_lines: list[str], delimiter: str, choices: Columns) -> None:
        filled = (line for line in read_lines(text_lines, delimiter) if not line.is_blank)
        self.delimiter, self.lines = delimiter, list(islice(filled, _FIRST_LINES))
        self._values = [line.values for line in self.lines]
        self.width, self._choices = usual_width(self.lines), choices
        named = [*template_fields(choices.column or "0"), *choices.non_names]
        self._named = {column_key(name) for name in named if not name.isdecimal()}
        self._named |= {name.partition(".")[0] for name in self._named}
        candidates = [
            line for line in self.lines[:_TITLE_LINES] if not any(map(is_video, line.values))
        ]
        # A title has fewer known headers, or is narrower.
        self.header = max(candidates, key=self._likeness, default=None)
        self.known = self._likeness(self.header)[0] if self.header else 0
        if not self.known:
            full = max((self._filled(line) for line in self.lines[:_TITLE_LINES]), default=0)
            wide = (line for line in self.lines if self._filled(line) >= min(full, self.width, 2))
            first = next((line for line in wide if len(line.cells) >= self.width), None)
            self.header = first if first in candidates and self.width > 1 else None

    @staticmethod
    def _filled(line: Line) -> int:
        return sum(map(bool, line.values))

    def _likeness(self, line: Line) -> tuple[int, int]:
        keys = map(column_key, line.values)
        return sum(key in _HEADER_WORDS or key in self._named for key in keys), self._filled(line)

    @property
    def is_obvious(self) -> bool:
        """Whether several known headers, or a first column of paths, prove this delimiter."""
        has_paths = _most([len(line.cells) > 1 and is_video(line.values[0]) for line in self.lines])
        return self.known > 1 or has_paths

    def names(self, at: int) -> list[Readings]:
        """Return what each line has in the column at a position, as the name of a video."""
        column, names = self._choices.column or "", list[Readings]()
        for line, values in zip(self.lines, self._values, strict=True):
            name = values[at] if at < len(values) else ""
            if "{" in column:
                with suppress(LookupError, ValueError, AttributeError):
                    name = column.format(*values)
            if self.width == 1 and name:  # It may be a plain line, with a label after its name.
                names.append((name, *PlainLine(line.text, 0).names()))
            else:
                names.append((name,) if name else ())
        return names

    def _differs_from_below(self, header: Line, test: Callable[[str], object]) -> bool:
        """Tell whether some column passes a test in the lines below a header, but not in that."""
        below = [line.values for line in self.lines if line.number > header.number]
        for at, name in enumerate(header.values):
            passes = [bool(test(values[at])) for values in below if any(values[at : at + 1])]
            odd = passes.count(False)
            if name and not test(name) and _most(passes) and are_exceptions(odd, len(passes) - odd):
                return True
        return False

    def _videos(self, header: Line, evidence: Evidence) -> tuple[int, Found]:
        """Return the column that names most videos below a header, and each line's video in it."""
        column, keys = self._choices.column or "", [*map(column_key, header.values)]
        places = list(range(max(self.width, len(keys))))
        if column.isdecimal() or column_key(column) in keys:
            places = [int(column) if column.isdecimal() else keys.index(column_key(column))]
        found, below = evidence.find({at: self.names(at) for at in places}), self._at(header) + 1
        best = max(places, key=lambda at: (count_found(found[at][below:]), count_found(found[at])))
        return best, found[best]

    def _at(self, line: Line) -> int:
        return self.lines.index(line)

    def settle(self, evidence: Evidence | None) -> tuple[Line | None, list[Line]]:
        """Return the header, if there is one, and the titles above it."""
        if not (header := self.header):
            return None, []
        above, keys = self.lines[: self._at(header)], set(map(column_key, header.values))
        over_numbers = self._differs_from_below(header, _NUMBER.fullmatch)
        signs = sum((self.known > 1, over_numbers, self._differs_from_below(header, is_video)))
        is_named = bool(keys & self._named)
        is_sure = is_named or (signs > 1 and bool(keys & KNOWN_COLUMNS))
        if self.known < 2 and not is_named and self._looks_like_row(header, over_numbers):
            return None, []
        if not evidence or (is_sure and not above):
            return header, above
        at, videos = self._videos(header, evidence)
        is_row = [
            bool(v) or any(map(is_video, s.values)) for s, v in zip(above, videos, strict=False)
        ]
        name, video = "".join(header.values[at : at + 1]), videos[len(above)]
        if any(is_row):  # A header among rows is one only if files were joined.
            is_header = is_named or (is_sure and not video)
            return (header, above[: is_row.index(True)]) if is_header else (None, [])
        if is_sure:
            return header, above
        is_by_position = all(map(str.isdecimal, template_fields(self._choices.column or "-")))
        as_header = f"{option('column', name)} takes it for the header"
        if video and signs and column_key(name) in KNOWN_COLUMNS and not is_by_position:
            raise UsageError(
                f"{header.where} looks like a header, but {name} is also the video {video}. "
                f"{as_header}, and {option('column', at)} for a row"
            )
        has_known = self.known > 1 or not keys.isdisjoint(_HEADER_WORDS - _EVERYDAY_WORDS)
        if not (video or has_known or signs or is_by_position) and any(videos):
            raise UsageError(
                f"{header.where} is either a header, or the row of a missing video {name}. "
                f"{as_header}; if it is a row, delete it or put a header above it"
            )
        return (None, []) if video else (header, above)

    def _looks_like_row(self, header: Line, is_over_numbers: bool) -> bool:
        """Tell whether a line has a value that recurs below it, or digits and no known header."""
        names = header.values
        below = [line.values for line in self.lines if line.number > header.number]
        if any(
            a and a == b for row in below if row != names for a, b in zip(names, row, strict=False)
        ):
            return True
        is_number = _NUMBER.fullmatch if is_over_numbers else re.compile(r"\d").search
        return not self.known and any(map(is_number, names))


def _proven_delimiter(splits: list[_Split], lines: list[str], evidence: Evidence) -> str | None:
    """Return the delimiter under which the lines name videos, a space for plain lines, or None."""
    plain = {
        n: line for n, text in enumerate(lines[:_FIRST_LINES], 1) if (line := plain_line(text, n))
    }
    options = {(_PLAIN, 0): [tuple(line.names()) for line in plain.values()]}
    for split in splits:
        for at in range(split.width):
            own = {
                line.number: name for line, name in zip(split.lines, split.names(at), strict=True)
            }
            options[split.delimiter, at] = [own.get(number, ()) for number in plain]
    found = evidence.find(options)
    # In the order of preference, since `a ; 3` names the same video as a plain line too.
    best = {
        delimiter: max((found[key] for key in found if key[0] == delimiter), key=count_found)
        for delimiter in (*(split.delimiter for split in splits), _PLAIN)
    }
    fitting = fitting_readings(best)
    if len(fitting) > 1:
        ways = (f"{option('delimiter', d)} finds {next(filter(None, best[d]))}" for d in fitting)
        raise UsageError(f"its lines can be split in more than one way: {', and '.join(ways)}")
    return fitting[0] if fitting else None


def _delimiter(lines: list[str], choices: Columns, evidence: Evidence | None, is_csv: bool) -> str:
    """Return the delimiter of a text's lines, or a space if they are plain ones."""
    first = next(filter(str.strip, lines[:_FIRST_LINES]), "")
    if not is_csv and _SEGMENT_WITH_CAPTION.match(first):  # Its commas are the caption's.
        return _PLAIN
    splits = [_Split(lines, delimiter, choices) for delimiter in _DELIMITERS]
    splits = [split for split in splits if split.width > 1 or split.known > 1]
    splits.sort(key=lambda split: (split.is_obvious, split.known, split.width), reverse=True)
    if splits and splits[0].is_obvious:
        return splits[0].delimiter
    if splits and evidence and (proven := _proven_delimiter(splits, lines, evidence)):
        return proven
    # With no video to go by, a comma in a plain list may be part of a name.
    likely = (s for s in splits if s.known or is_csv or s.delimiter == "\t" or not evidence)
    return next((split.delimiter for split in likely), _PLAIN)


def read_text(
    text: str,
    encode: Callable[[str], bytes],
    choices: Columns,
    evidence: Evidence | None,
    *,
    is_csv: bool,
) -> Table:
    """Read a plain or a delimited list. `is_csv` means that its name ends in .csv or .tsv."""
    lines = split_lines(text)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a transcript.
    delimiter = choices.delimiter or _delimiter(lines, choices, evidence, is_csv)
    split = _Split(lines, delimiter, choices)
    if delimiter == _PLAIN:  # Plain lines may have a header too, of one word or of known ones.
        is_known = split.header in split.lines[:1] and split.known == len(split.lines[0].cells) > 1
        if not is_known:
            split = _Split(lines, "\x1f", choices)
    header, titles = split.settle(evidence)
    if not header and (delimiter == _PLAIN or split.width < 2):
        return read_plain(lines, encode, has_names=not choices.video)
    return read_delimited(lines, encode, split.delimiter, header, titles)
