"""Feeding of a source's frames to its output writers, on as many cores as the run can spare."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing

from vidprep import heartbeat
from vidprep.media.decode import NumberedFrames, TimelineMismatch
from vidprep.media.writer import Writer

Pictures = Callable[[Sequence[int]], NumberedFrames]
"""Function from sorted source frame numbers to those frames, ready to encode."""

# Overlapping segments share one decode, but each needs an encoder's memory.
_ENCODERS_AT_ONCE = 4
# In source frames. Each part decodes from the keyframe before it, so a short part wastes work.
# Threads are added only between parts, so a long part leaves idle cores unused.
_SHORTEST_PART, _LONGEST_PART = 400, 9000


def group_into_passes(writers: list[Writer]) -> list[list[Writer]]:
    """Group writers to share a decoding pass each, with at most 4 encoders open at a time."""
    groups: list[tuple[list[Writer], list[int]]] = []
    for writer in sorted(writers, key=lambda writer: writer.plan.frames[0]):
        first, last = writer.plan.frames[0], writer.plan.frames[-1]
        group = next((group for group in groups if min(group[1]) <= first), None)
        if group is None:
            groups.append(group := ([], [-1] * _ENCODERS_AT_ONCE))
        members, ends = group
        members.append(writer)
        ends[ends.index(min(ends))] = last
    return [members for members, _ in groups]


def _source_frames(writers: Sequence[Writer]) -> int:
    """Return the sum, over the outputs, of the source frames from each one's first to its last."""
    return sum(writer.plan.frames[-1] - writer.plan.frames[0] + 1 for writer in writers)


def is_worth_dividing(writers: Sequence[Writer]) -> bool:
    return len(writers) > 1 and _source_frames(writers) >= 2 * _SHORTEST_PART


class Feeder:
    """A driver that writes groups of outputs, each group from one decoding pass over the source.

    With `divide`, it writes a part of a group at a time, and starts a thread for each core that
    the run can spare. The outputs are the same either way.
    """

    def __init__(self, groups: list[list[Writer]], pictures: Pictures, *, divide: bool) -> None:
        self._waiting = deque(deque(group) for group in groups)
        self._pictures, self._divide = pictures, divide
        self._left = sum(map(_source_frames, groups))
        self._total = sum(len(writer.plan.frames) for group in groups for writer in group)
        self._written = 0
        self._lock = threading.Lock()
        self._helpers: list[threading.Thread] = []
        self._errors: list[BaseException] = []

    @property
    def _threads(self) -> int:
        return 1 + len(self._helpers)

    def run(self) -> None:
        self._work(may_add_helpers=self._divide)
        for helper in self._helpers:
            helper.join()
        if self._errors:
            raise self._errors[0]

    def _work(self, *, may_add_helpers: bool = False) -> None:
        try:
            while self._waiting and not self._errors:
                if may_add_helpers:
                    self._add_helpers()
                self._write(self._next_part())
        except BaseException as error:  # noqa: BLE001 (raised again in `run`)
            self._errors.append(error)

    def _add_helpers(self) -> None:
        with self._lock:  # Part sizes depend on the thread count, so start all threads first.
            parts = min(sum(map(len, self._waiting)), self._left // _SHORTEST_PART)
            while self._threads < parts and heartbeat.may_use_cores(self._threads + 1):
                helper = threading.Thread(target=self._work, daemon=True)
                try:
                    helper.start()
                except RuntimeError:  # The system refuses a thread.
                    return
                self._helpers.append(helper)

    def _next_part(self) -> list[Writer]:
        """Take the next writers off the queue, fewer towards the end so threads finish together."""
        with self._lock:
            if not self._waiting:
                return []
            wanted = _LONGEST_PART if self._divide else self._left
            if self._helpers:
                share = self._left // (2 * self._threads)
                wanted = min(wanted, max(share, _SHORTEST_PART))
            group, part, taken = self._waiting[0], [], 0
            while group and taken < wanted:
                part.append(group.popleft())
                taken += _source_frames(part[-1:])
            if not group:
                self._waiting.popleft()
            self._left -= taken
            return part

    def _write(self, part: list[Writer]) -> None:
        if not part:
            return
        wanted = sorted({number for writer in part for number in writer.plan.frames})
        with closing(self._pictures(wanted)) as frames:
            for number, frame in frames:
                for writer in part:
                    if writer.plan.frames[0] > number:
                        break
                    count = writer.offer(number, frame)
                    with self._lock:
                        self._written += count
                while part and part[0].is_complete:
                    del part[0]
                heartbeat.advance(self._written / self._total)
                if self._errors:
                    return
        if part:
            raise TimelineMismatch
