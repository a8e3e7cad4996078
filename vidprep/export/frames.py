"""The fields that `remap` translates, and the renumbering of their frames for the outputs."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vidprep.corpus.frame_times import frame_clock, nearest, source_frames
from vidprep.errors import UsageError
from vidprep.export.outputs import SLACK_SECONDS, RowOutputs
from vidprep.lists.formats import errors_prefixed
from vidprep.lists.paths import Field
from vidprep.lists.table import Row, Table, column_key
from vidprep.manifest.records import Done
from vidprep.media.description import by_operation
from vidprep.settings import option
from vidprep.sources.frame_numbers import FrameCounting
from vidprep.text import parse_seconds

_TIME_WORDS = ("timestamp", "time", "timecode", "sec", "second", "seconds")
_AGREEMENT_SECONDS = 0.15
_ABSENT, _ABSENT_TEXT = -1, re.compile(r"-1(\.0+)?")
"""The frame number or the coordinate by which annotations say that there is none."""


@dataclass(frozen=True)
class NamedFields:
    """The keywords of `remap` that name the fields to translate, and say how they count frames."""

    frames: Sequence[str]
    counting: FrameCounting
    count: str | None
    times: Sequence[str]
    properties: dict[str, str | None]
    """The fields that state the video's "fps", "width" and "height"."""
    x: Sequence[str]
    y: Sequence[str]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all these fields."""
        names = *self.frames, *self.times, self.count, *self.properties.values(), *self.x, *self.y
        return tuple(filter(None, names))


def _is_empty(value: Any) -> bool:
    return value is None or value == "" or value != value


def is_absent(value: Any) -> bool:
    """Tell whether a cell is -1, in any spelling. pandas writes -1.0 in a column with gaps."""
    return value == _ABSENT or (type(value) is str and bool(_ABSENT_TEXT.fullmatch(value)))


def _translated(value: Any, translate: Callable[[int], int]) -> Any:
    """Translate a number, or each of a list, and keep its type. An empty cell stays empty."""
    if isinstance(value, list):
        return [_translated(item, translate) for item in value]
    if _is_empty(value):
        return value
    number = re.fullmatch(r"(-?\d{1,15})(\.0{1,2})?", str(value).strip())
    if not number:
        raise UsageError(f"{value!r:.60} is not a whole number of frames")
    result = translate(int(number[1]))
    if result == int(number[1]):
        return value
    return f"{result}{number[2] or ''}" if isinstance(value, str) else type(value)(result)


def _time_column(table: Table, frame_column: str) -> str | None:
    """Return the column, such as `start_timestamp`, that goes with one such as `start_frame`."""
    key = column_key(frame_column)
    names = {key.replace("frame", word) for word in _TIME_WORDS} - {key}
    return next((column for column in table.columns if column_key(column) in names), None)


class FrameColumns:
    """The fields that the user named as frame numbers or a count, and their renumbering."""

    def __init__(self, outputs: RowOutputs, table: Table, fields: NamedFields) -> None:
        self._outputs, self._counting = outputs, fields.counting
        self._first, self._rates = fields.counting
        found = (Field(table, name) for name in fields.frames)
        self.numbers = list({field.name: field for field in found}.values())
        self._count = Field(table, fields.count) if fields.count else None
        self.fields = [*self.numbers, *filter(None, [self._count])]
        if len({field.name for field in self.fields}) < len(self.fields):
            raise UsageError(f"{fields.count} cannot be both a frame number and a count")
        if fields.times and len(fields.times) != len(self.numbers):
            raise UsageError(f"{option('time_columns')} must name one field for each frame column")
        self._times = [Field(table, name) for name in fields.times]
        pairs = ((field, _time_column(table, field.name)) for field in self.numbers)
        self._to_check = [(field, time) for field, time in pairs if time and not self._times]
        self.contradictions: list[str] = []
        """A message for each row whose time column disagrees with its frame number."""

    def _rate(self, record: Done) -> float:
        """Return the fps of a list's frame numbers: a given rate, or by default the source's."""
        return self._counting.rate(record.before.fps)

    def _output_frame(self, record: Done, number: int) -> int:
        if number == _ABSENT:
            return number
        frame, count, shown = number - self._first, record.before.frames, source_frames(record)
        if images := by_operation(record.transforms).get("images"):  # As the files are numbered.
            seconds = (number - images["first"]) / images["rate"]
            return self._outputs.frame_at(record, seconds) + self._first
        if self._rates and frame >= 0:
            return self._outputs.frame_at(record, frame / self._rate(record)) + self._first
        if not 0 <= frame <= count:  # Many annotation files end a range one past the last frame.
            frames = f"{self._first} to {count - 1 + self._first}"
            raise UsageError(f"{record.source} has the frames {frames}, not {number}")
        if record.source_frames is None:
            return number
        slack = record.before.fps * (SLACK_SECONDS + 1 / record.after.fps)
        if record.span and not shown[0] - slack <= frame <= shown[-1] + slack:
            raise UsageError(f"frame {number} lies outside the segment {record.output}")
        return nearest(shown, min(frame, count - 1)) + self._first

    def place(self, row: Row, record: Done) -> tuple[int, float] | None:
        """For a row about one frame, return its output frame and its offset in seconds."""
        values = self.numbers[0].values(row) if len(self.numbers) == 1 else []
        if len(values) != 1 or (number := parse_seconds(values[0])) is None:
            return None
        clock, shown = frame_clock(record), source_frames(record)
        if self._times or self._rates or clock.first_image is not None:
            seconds = self._counting.seconds((number, number), clock._replace(is_even=True))[0]
            seconds = parse_seconds(self._times[0].values(row)[0]) or 0 if self._times else seconds
            at = self._outputs.frame_at(record, seconds)
            return at, round(seconds - self._outputs.time_of(record, at), 3)
        at = self._output_frame(record, int(number)) - self._first
        return at, (number - self._first - shown[min(at, len(shown) - 1)]) / clock.fps

    def _frame_from_time(self, record: Done, old: Any, time: Any) -> Any:
        """Return the frame at a time, or the frames at a list of times, spelled as `old` is."""
        if isinstance(old, list) or isinstance(time, list):
            if not (isinstance(old, list) and isinstance(time, list) and len(old) == len(time)):
                raise UsageError(f"{time!r:.60} does not have one time for each of {old!r:.60}")
            return [self._frame_from_time(record, *pair) for pair in zip(old, time, strict=True)]
        if (_is_empty(old) and _is_empty(time)) or is_absent(old):
            return old
        if (seconds := parse_seconds(time)) is None:
            raise UsageError(f"its time is {time!r:.60}, not seconds or HH:MM:SS.mmm")
        frame = self._outputs.frame_at(record, seconds) + self._first
        return frame if _is_empty(old) else _translated(old, lambda _: frame)

    def _from_times(
        self, record: Done, row: Row, field: Field, times: Field
    ) -> Callable[[Any], Any]:
        """Return a function that maps a field's values, in order, to the frames at `times`."""
        values = times.values(row)
        if len(values) != len(field.values(row)):
            raise UsageError(f"{times.name} does not have one time for each of {field.name}")
        return lambda old: self._frame_from_time(record, old, values.pop(0))

    def _output_length(self, record: Done, offset: int, count: int) -> int:
        """Return how many output frames `count` listed frames become, from the frame `offset`."""
        if (count := round(count * record.before.fps / self._rate(record))) < 0:
            raise UsageError(f"{count} is not a number of frames")
        shown, left = source_frames(record), record.after.frames - offset
        if (record.span and not offset) or count >= record.before.frames:
            return left
        return min(bisect_left(shown, shown[0] + count), left)

    def _note_contradiction(self, row: Row, record: Done) -> None:
        rate = self._rate(record)
        for field, column in reversed(self._to_check):
            frame, seconds = (parse_seconds(row.get(name)) for name in (field.column, column))
            if frame and seconds and abs(frame / rate - seconds) > _AGREEMENT_SECONDS + 1 / rate:
                self.contradictions.append(
                    f"{row.where} has frame {frame:.0f} at {seconds:g} s, which is "
                    f"{frame / seconds:.2f} a second and not {rate:.2f}"
                )
                return

    def renumber(self, row: Row, record: Done) -> int:
        """Translate a row's frames, and return how many of its ranges collapse to one frame."""
        self._note_contradiction(row, record)
        changes: list[list[tuple[Any, Any]]] = []

        def change(field: Field, new_value: Callable[[Any], Any]) -> list[tuple[Any, Any]]:
            old = field.values(row)
            with errors_prefixed(field.name):
                field.change(row, new_value)
            return list(zip(old, field.values(row), strict=True))

        for at, field in enumerate(self.numbers):
            if self._times:
                changes.append(change(field, self._from_times(record, row, field, self._times[at])))
            else:
                translate = partial(self._output_frame, record)
                changes.append(change(field, partial(_translated, translate=translate)))
        if self._count:
            # Beside one frame number, a count is a length from there, as in mmaction2's lists.
            start = str(changes[0][0][1]) if [len(each) for each in changes] == [1] else ""
            start = start.partition(".")[0]  # pandas writes 96.0 in a column with gaps.
            offset = int(start) - self._first if start.isdecimal() else 0
            translate = partial(self._output_length, record, offset)
            change(self._count, partial(_translated, translate=translate))
        return _collapsed(changes)


def _collapsed(changes: list[list[tuple[Any, Any]]]) -> int:
    """Count the ranges that shrink to one frame. A range is two consecutive fields, or a pair."""
    ranges: list[tuple[Any, Any]] = [
        ((start[0], end[0]), (start[1], end[1]))
        for starts, ends in zip(changes[::2], changes[1::2], strict=False)
        for start, end in zip(starts, ends, strict=False)
    ]
    values = (pair for field_changes in changes for pair in field_changes)
    ranges += [(old, new) for old, new in values if isinstance(old, list) and len(old) == 2]
    return sum(old[0] != old[1] and new[0] == new[1] for old, new in ranges)
