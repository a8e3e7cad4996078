"""This module translates the frame numbers and counts in a row through the manifest."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vidprep.errors import UsageError
from vidprep.lists.reading import errors_prefixed
from vidprep.lists.table import Row
from vidprep.manifest.manifest import Manifest
from vidprep.manifest.records import Record

# Datasets round their times and their frame numbers separately.
_SEGMENT_SLACK_SECONDS = 1


def _translated(value: Any, translate: Callable[[int], int]) -> Any:
    """Translate a number, or each of a list, and keep its type. An empty cell stays empty."""
    if isinstance(value, list):
        return [_translated(item, translate) for item in value]
    if value is None or value == "" or value != value:
        return value
    number = re.fullmatch(r"(-?\d+)(\.0{1,2})?", str(value).strip())
    if not number:
        raise UsageError(f"{value!r} is not a whole number of frames")
    result = translate(int(number[1]))
    if result == int(number[1]):
        return value
    return f"{result}{number[2] or ''}" if isinstance(value, str) else type(value)(result)


def _output_count(record: Record, offset: int, count: int) -> int:
    """Return how many output frames `count` source frames become, from output frame `offset`."""
    assert record.before and record.after
    if record.span or count >= record.before.frames:
        return record.after.frames
    if count < 0:
        raise UsageError(f"{count} is not a number of frames")
    if record.source_frames is None:
        return count
    return min(bisect_left(record.source_frames, count), record.after.frames - offset)


class FrameColumns:
    """FrameColumns renumbers the columns that the user named as frame numbers or as a count."""

    def __init__(
        self, manifest: Manifest, frames: Sequence[str], count: str | None, *, one_based: bool
    ) -> None:
        if count in frames:
            raise UsageError(f"{count} cannot be both a frame number and a count")
        self._manifest, self._first = manifest, int(one_based)
        self._frames, self._count = list(dict.fromkeys(frames)), count
        self.names = [*self._frames, *filter(None, [count])]

    def _output_frame(self, record: Record, number: int) -> int:
        assert record.before and record.after
        frame, count, shown = number - self._first, record.before.frames, record.source_frames
        if not 0 <= frame <= count:  # One past the last is how many files end a range.
            last = count - 1 + self._first
            raise UsageError(
                f"{record.source} has the frames {self._first} to {last}, not {number}"
            )
        if shown is None:
            return number
        slack = record.before.fps * (_SEGMENT_SLACK_SECONDS + 1 / record.after.fps)
        if record.span and not shown[0] - slack <= frame <= shown[-1] + slack:
            raise UsageError(f"frame {number} lies outside the segment {record.output}")
        name, frame = record.source_name, min(frame, count - 1)
        return self._manifest.output_frame(name, frame, span=record.span) + self._first

    def renumber(self, row: Row, record: Record) -> int:
        """Translate a row's frames, and return how many of its ranges collapse to one frame."""

        def change(column: str, translate: Callable[[int], int]) -> tuple[Any, Any]:
            with errors_prefixed(column):
                new = _translated(old := row.get(column), translate)
            if new != old and new == new:
                row.set(column, new)
            return old, new

        changes = [change(column, partial(self._output_frame, record)) for column in self._frames]
        if self._count:
            # Beside one frame number, a count is a length from there, as in mmaction2's lists.
            start = str(changes[0][1]) if len(changes) == 1 else ""
            offset = int(start) - self._first if start.isdecimal() else 0
            change(self._count, partial(_output_count, record, offset))
        # A range is two columns in turn, or one that holds a pair.
        pairs = zip(changes[::2], changes[1::2], strict=False)
        ranges: list[tuple[Any, Any]] = [((a[0], b[0]), (a[1], b[1])) for a, b in pairs]
        ranges += [(old, new) for old, new in changes if isinstance(old, list) and len(old) == 2]
        return sum(old[0] != old[1] and new[0] == new[1] for old, new in ranges)
