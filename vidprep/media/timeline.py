"""The display time of each frame of a source, worked out from its timestamps."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice, pairwise
from operator import sub
from typing import NamedTuple

from vidprep.errors import VideoError
from vidprep.media.even_timing import JITTER_SECONDS, constant_rate
from vidprep.media.packets import NO_STAMP, Packets, is_increasing

ROUNDING = Fraction(1, 2000)
"""Tolerance in seconds for a container's rounding, when times are compared."""
JUMP_SECONDS = 10
"""Gap in seconds above which an MPEG-TS or MPEG-PS stream counts as spliced."""
# No codec holds back more frames than this to reorder them.
_MAX_REORDER = 16


@dataclass(frozen=True)
class Survey:
    """Timestamps and properties of the frames that a full decode of the source gave."""

    stamps: Sequence[int]
    durations: Sequence[int]
    damaged: bool
    keyframes: frozenset[int] = frozenset()
    changes_shape: bool = False


class Splice(NamedTuple):
    """A timestamp jump, where container time `stamp` maps to timeline `time`, both in seconds."""

    stamp: float
    time: float


@dataclass(frozen=True)
class Timeline:
    """The numbering of a source's frames, and the display time of each."""

    ticks: Sequence[int]
    """Display time of each frame, by frame number, from 0 and in units of `time_base`."""
    time_base: Fraction
    duration: Fraction
    decoded: Sequence[int]
    """Frame number of each frame that a full decode gives, in order. Lost frames are left out."""
    pts: Sequence[int] | None = None
    """PTS of each frame in the stream, or None if the PTS do not identify the frames."""
    survey: Survey | None = None
    """The results of the full decode behind this timeline, or None if it is from the packets."""
    warnings: tuple[str, ...] = ()
    splices: tuple[Splice, ...] = ()

    @property
    def fps(self) -> Fraction:
        return len(self.ticks) / self.duration

    @cached_property
    def constant_rate(self) -> Fraction | None:
        return constant_rate(self.ticks, self.time_base)

    def number_at(self, moment: Fraction) -> int:
        return bisect_right(self.ticks, (moment + ROUNDING) // self.time_base) - 1

    def frames_on_screen(self) -> Sequence[int]:
        """Map each frame number to itself, or for a lost frame to the last one that decodes."""
        if isinstance(self.decoded, range):
            return self.decoded
        present = set(self.decoded)
        shown = array("q")
        for number in range(len(self.ticks)):
            shown.append(number if number in present else shown[-1])
        return shown


@dataclass(frozen=True)
class Clock:
    """A builder of a Timeline from the timestamps of a stream's packets or decoded frames."""

    packets: Packets
    declared_rate: Fraction
    closes_gaps: bool
    """Whether long timestamp gaps are splices to be closed, as in MPEG-TS and MPEG-PS."""
    codec: str
    delay: int
    """Reorder depth: the number of packets by which the decoder's output lags its input."""
    is_joined: bool = False

    def slots(self) -> tuple[Sequence[int], Fraction] | None:
        """Return stand-in stamps (DTS or a count) and their time base; None if PTS are usable."""
        packets = self.packets
        stamps = set(packets.shown(packets.pts))
        if not self.closes_gaps and NO_STAMP in stamps:
            dts = packets.shown(packets.dts)
            if NO_STAMP not in dts and is_increasing(dts):
                # A frame is shown when it leaves the decoder, so that is where a gap falls.
                step = _typical_step(dts) or 1
                later = (dts[-1] + step * n for n in range(1, self.delay + 1))
                return array("q", chain(dts, later))[self.delay :], packets.time_base
        if len(stamps) == 1 or (not self.closes_gaps and NO_STAMP in stamps):
            return range(len(packets.shown(packets.pts))), 1 / self.declared_rate
        return None

    def timeline_from_packets(self, first_pts: int | None) -> Timeline | None:
        """Return the timeline if every packet decodes, or None if only decoding can give one."""
        if pts := self.packets.reliable_pts():
            first = bisect_left(pts, first_pts) if first_pts is not None else len(pts)
            if first == len(pts) or pts[first] != first_pts:
                return None
            return replace(self._timeline(pts[first:], self.packets.time_base), pts=pts[first:])
        slots = self.slots()
        return self._timeline(*slots) if slots else None

    def timeline_from_survey(self, survey: Survey) -> Timeline:
        """Return the timeline, with damage warnings, from the results of a full decode."""
        if not survey.stamps:
            raise VideoError("undecodable", "no frame of the video stream decodes")
        timeline = self._match(survey)
        found = {"decode-errors": survey.damaged, "shape-changed": survey.changes_shape}
        warnings = [name for name, applies in found.items() if applies]
        return replace(timeline, survey=survey, warnings=(*timeline.warnings, *warnings))

    def _match(self, survey: Survey) -> Timeline:
        """Build a timeline by matching a full decode's frames to the packets' timestamps."""
        expected, time_base = self.packets.reliable_pts(), self.packets.time_base
        if not expected and (slots := self.slots()):
            return self._match_slots(survey, *slots)
        warnings: tuple[str, ...] = ()
        if expected and is_increasing(self.packets.shown(self.packets.pts)):
            stamps = _sort_known(survey.stamps)  # Some muxers assign PTS in decoding order.
        elif (stamps := self._sort_each_part(survey)) != list(survey.stamps):
            warnings = ("out-of-order",)
        if expected and is_increasing(stamps) and set(stamps) <= set(expected):
            repeats = {self.packets.pts[at] for at in self.packets.repeats}
            kept = self._stamps_to_number(survey, expected, repeats)
            timeline = self._with_losses(stamps, kept, time_base)
        else:
            ticks, jumped = self._repair_stamps(stamps, survey.durations)
            timeline = self._timeline(ticks, time_base)
            if jumped or timeline.warnings:
                splices = _splices(stamps, timeline.ticks, time_base)
                timeline = replace(timeline, warnings=("timestamp-jump",), splices=splices)
        return replace(timeline, warnings=(*timeline.warnings, *warnings))

    def _match_slots(self, survey: Survey, slots: Sequence[int], time_base: Fraction) -> Timeline:
        """Return the timeline of a full decode whose packets had the stand-in stamps `slots`."""
        stamps: Sequence[int] = sorted(survey.stamps)
        if len(stamps) >= len(slots) or not is_increasing([NO_STAMP, *stamps]):
            step = _typical_step(slots) or 1
            extra = range(1, len(stamps) - len(slots) + 1)
            stamps = [*slots[: len(stamps)], *(slots[-1] + step * n for n in extra)]
        elif self.delay and len(stamps) > 1 and not survey.damaged:
            # Leading pictures that never decode come before the first frame, not after it.
            stamps = [slots[bisect_left(slots, stamps[1]) - 1], *stamps[1:]]
        repeats = {slots[at] for at in self.packets.repeats if at < len(slots)}
        return self._with_losses(stamps, self._stamps_to_number(survey, slots, repeats), time_base)

    def _sort_each_part(self, survey: Survey) -> list[int]:
        """Sort decoded timestamps within each concatenated part, unless the DTS steps back."""
        if self.packets.is_appended():
            return list(survey.stamps)
        reach = _MAX_REORDER * _typical_step(sorted(survey.stamps))
        starts, latest = [0], NO_STAMP
        for at, stamp in enumerate(survey.stamps):
            if NO_STAMP < stamp < latest and (at in survey.keyframes or latest - stamp > reach):
                starts.append(at)
                latest = stamp
            latest = max(latest, stamp)
        parts = (survey.stamps[a:b] for a, b in pairwise([*starts, len(survey.stamps)]))
        return [stamp for part in parts for stamp in _sort_known(part)]

    def _stamps_to_number(
        self, survey: Survey, expected: Sequence[int], repeats: set[int]
    ) -> Iterable[int]:
        """Return the timestamps that get a frame number even if no frame decodes for them."""
        # In an undamaged stream, a packet that gives no frame is a repeat or a second field. At a
        # join, it is a picture whose references were cut away, and was never part of the video.
        return expected if survey.damaged and not self.is_joined else repeats

    def _with_losses(
        self, stamps: Sequence[int], kept: Iterable[int], time_base: Fraction
    ) -> Timeline:
        """Return a timeline of the decoded `stamps`. Any `kept` between them are lost frames."""
        known = {*stamps, *(stamp for stamp in kept if stamps[0] < stamp < stamps[-1])}
        ordered = array("q", sorted(known))
        numbers = array("q", (bisect_left(ordered, stamp) for stamp in stamps))
        return replace(self._timeline(ordered, time_base), decoded=numbers)

    def _repair_stamps(
        self, stamps: Sequence[int], durations: Sequence[int]
    ) -> tuple[Sequence[int], bool]:
        """Return rising ticks with missing timestamps filled in, and whether any stepped back."""
        time_base = self.packets.time_base
        step = _typical_step(stamps) or max(1, round(1 / self.declared_rate / time_base))
        ticks = array("q")
        offset, latest, jumped, due = 0, None, False, 0
        for stamp, duration in zip(stamps, durations, strict=True):
            tick = due
            if stamp != NO_STAMP:
                if latest is None or stamp < latest:
                    jumped |= latest is not None
                    offset = (ticks[-1] + step if ticks else 0) - stamp
                latest, tick = stamp, stamp + offset
            ticks.append(max(tick, ticks[-1] + 1) if ticks else 0)
            due = ticks[-1] + (duration if step / 2 <= duration <= step * 2 else step)
        return ticks, jumped

    def _timeline(self, stamps: Sequence[int], time_base: Fraction) -> Timeline:
        first = stamps[0]
        if stamps[-1] - first >= 2**62:
            raise VideoError("too-long", "its timestamps span an absurd length of time")
        ticks = array("q", (stamp - first for stamp in stamps))
        warnings: tuple[str, ...] = ()
        limit = JUMP_SECONDS // time_base
        if self.closes_gaps and max(_steps(ticks), default=0) > limit:
            step = min(_typical_step(ticks), limit)
            step = step if step < limit else max(1, round(1 / self.declared_rate / time_base))
            for number, gap in enumerate(_steps(ticks), start=1):
                ticks[number] = ticks[number - 1] + (step if gap > limit else gap)
            warnings = ("timestamp-jump",)
        duration = self._duration(ticks, time_base)
        splices = _splices(stamps, ticks, time_base) if warnings else ()
        numbers = range(len(ticks))
        return Timeline(ticks, time_base, duration, numbers, warnings=warnings, splices=splices)

    def _duration(self, ticks: Sequence[int], time_base: Fraction) -> Fraction:
        count, last = len(ticks), ticks[-1] * time_base
        stated = self.packets.last_duration * self.packets.time_base
        if count == 1:
            return stated if ROUNDING * 2 < stated <= JUMP_SECONDS else 1 / self.declared_rate
        if is_constant(ticks, time_base):
            # The exact rate is free of the last stamp's rounding, which could add a frame.
            if abs((count - 1) / self.declared_rate - last) <= ROUNDING * 2:
                return max(count / self.declared_rate, last + time_base)
            return last * count / (count - 1)
        steps = _steps(ticks)
        shortest = max(min(steps) * time_base / 2, ROUNDING * 2)
        is_plausible = shortest < stated <= max(steps) * time_base
        return last + (stated if is_plausible else _typical_step(ticks) * time_base)


def _sort_known(stamps: Sequence[int]) -> list[int]:
    """Sort timestamps, leaving each NO_STAMP at its index."""
    known = iter(sorted(stamp for stamp in stamps if stamp != NO_STAMP))
    return [NO_STAMP if stamp == NO_STAMP else next(known) for stamp in stamps]


def _splices(
    stamps: Sequence[int], ticks: Sequence[int], time_base: Fraction
) -> tuple[Splice, ...]:
    """Return the points at which the container's `stamps` jump relative to the repaired `ticks`."""
    known = [(stamp, tick) for stamp, tick in zip(stamps, ticks, strict=True) if stamp != NO_STAMP]
    return tuple(
        Splice(float(stamp * time_base), float(tick * time_base))
        for (stamp_before, tick_before), (stamp, tick) in pairwise(known)
        if stamp < stamp_before or stamp - stamp_before > 2 * (tick - tick_before)
    )


def _steps(ticks: Sequence[int]) -> Sequence[int]:
    return array("q", map(sub, islice(ticks, 1, None), ticks))


def _typical_step(stamps: Sequence[int]) -> int:
    steps = sorted(b - a for a, b in pairwise(stamps) if NO_STAMP < a < b)
    return steps[(len(steps) - 1) // 2] if steps else 0


def is_constant(ticks: Sequence[int], time_base: Fraction) -> bool:
    """Tell whether the frames are evenly spaced, but for a container's rounding."""
    steps = _steps(ticks)
    if not steps:
        return True
    shortest = min(steps)
    return max(steps) - shortest <= min(JITTER_SECONDS / time_base, Fraction(shortest, 4))
