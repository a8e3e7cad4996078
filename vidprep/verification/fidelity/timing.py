"""verify's independent calculation of the source frame that each output frame should show."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from functools import cached_property
from itertools import pairwise

from vidprep.media.description import DAMAGE_WARNINGS, by_operation
from vidprep.recipe import QWEN2_VL
from vidprep.verification.fidelity.case import OutputUnderTest
from vidprep.verification.fidelity.reference_readers import ReferenceReader

_ROUNDING = 0.0005
_LISTED_PRECISION = 0.001 + 1e-6
# Evening out a source's timing moves a frame by its rounding, or further at a ragged end.
_JITTER, _RAGGED_SECONDS = 0.002, 0.34


class DueFrames:
    """The source frame that each frame of one output should show, by one reader's timestamps."""

    def __init__(self, case: OutputUnderTest, reader: ReferenceReader, start_offset: float) -> None:
        self._case, self._reader, self.times = case, reader, reader.times
        record, recipe = case.record, case.recipe
        steps = by_operation(record.transforms if record else ())
        self._start, self._length = 0.0, math.inf
        if record and record.span:
            offset = start_offset if recipe and recipe.clock == "player" else 0
            self._start, end = (time - offset for time in record.span)
            # A listed time may stand for the start of a frame that is very near.
            recorded = steps["trim"]["start"] if "trim" in steps else math.inf
            # A clip's span is rounded to milliseconds as well.
            if abs(recorded - self._start) <= _LISTED_PRECISION + _ROUNDING * ("clip" in steps):
                exact = self.times[self.frame_at(recorded)]  # The record has only six decimals.
                self._start = exact if abs(exact - recorded) < 1e-6 else recorded
            self._length = end - self._start
        self._keeps_every_frame = bool(recipe and recipe.rate is None)
        self._first = self.frame_at(self._start) if record and record.span else 0
        self._is_spaced = bool(recipe and recipe.spacing != "rate")
        if self._keeps_every_frame or self._is_spaced:
            # Such a segment begins with a whole frame.
            self._length += min(0, self._start)
            self._start = self.times[self._first]
        # Frames that do not decode have numbers in a record, but no place in a reader's times.
        self._counts_agree = bool(record and record.before.frames == len(self.times))
        self._is_retimed = "retime" in steps
        self._snap = recipe.snap if recipe and "snap" in steps and self._counts_agree else 0

    def frame_at(self, moment: float) -> int:
        return max(0, bisect_right(self.times, moment + _ROUNDING + 1e-9) - 1)

    def moment(self, k: int) -> float:
        """Return the time in the source that the output's frame `k` should show."""
        if self._is_spaced or (self._is_retimed and self._counts_agree):
            return self.times[self.due(k)]
        return self._start + self._case.sampled.times[k] + (_JITTER if self._is_retimed else 0)

    def due(self, k: int) -> int:
        """Return the source frame that the output's frame `k` should show."""
        return self._snapped.get(k, self._exact(k))

    @cached_property
    def _snapped(self) -> dict[int, int]:
        """The source frame, by output frame, where the record shows a valid move to a keyframe."""
        record, count = self._case.record, len(self._case.sampled.times)
        frames = (record.source_frames or [])[:count] if record and self._snap else []
        uses = Counter(frames)
        return {
            k: recorded
            for k, recorded in enumerate(frames)
            if recorded != self._exact(k)
            and uses[recorded] == 1
            and self._first <= recorded < len(self.times)
            and self.times[recorded] < self._start + self._length
            and abs(self.times[recorded] - self.moment(k)) <= self._snap + 1e-6
        }

    @property
    def largest_snap(self) -> float:
        offsets = (self.times[recorded] - self.moment(k) for k, recorded in self._snapped.items())
        return max(offsets, key=abs, default=0.0)

    def _spaced(self, k: int) -> int:
        """Return the source frame for output frame `k`, where frames are chosen by number."""
        record, recipe, count = self._case.record, self._case.recipe, len(self._case.sampled.times)
        assert record and recipe
        stop = bisect_left(self.times, self._start + self._length - _LISTED_PRECISION)
        total, frames = max(1, stop - self._first), record.source_frames or ()
        recorded = frames[k] if k < len(frames) else k
        if not self._counts_agree:  # Lost frames have numbers, so only the frame's time can tell.
            return self.frame_at(recorded / record.before.fps)
        if recipe.spacing == "middles":
            return self._first + (2 * k + 1) * total // (2 * count)
        if recipe.spacing == "starts":
            if recipe.loader != QWEN2_VL:
                return self._first + k * total // count
            ideal = self._first + k * total / count - 0.5 + 1e-9
        elif recipe.holds_frames:
            return self._held(k, recorded, total)
        else:
            ideal = self._first + k * (total - 1) / max(1, count - 1)
        # Loaders round in 32 bits, so a frame that is nearly halfway may go either way.
        return recorded if abs(recorded - ideal) < 0.5 + abs(ideal) / 2**21 else round(ideal)

    def _held(self, k: int, recorded: int, total: int) -> int:
        """For an output that repeats frames, return `recorded` if it is plausible as frame `k`."""
        record, count = self._case.record, len(self._case.sampled.times)
        assert record
        here, second = self._first + k * total / count, record.before.fps + 1
        hold = total / max(1, len(set(record.source_frames or range(count))) - 1)
        is_near = -2 * second - hold <= recorded - here <= 2 * second
        return recorded if is_near and recorded < len(self.times) else int(here)

    def _exact(self, k: int) -> int:
        if self._is_spaced:
            return self._spaced(k)
        if self._keeps_every_frame and self._counts_agree:
            # By number, since a join may give two frames one time.
            return min(self._first + k, len(self.times) - 1)
        return self.frame_at(self.moment(k))

    def due_before(self, count: int) -> list[int]:
        """Return the source frames of up to `count` output frames before this chunk, or []."""
        record = self._case.record
        if not (self._case.is_chunk and record):
            return []
        moments = (self._start - n / record.after.fps for n in range(1, count + 1))
        return [self.frame_at(moment) for moment in moments if moment > -_ROUNDING]

    def problems(self) -> list[str]:
        found = self._wrong_length(), self._wrong_times(), self._wrong_count(), self._wrong_map()
        return [problem for problem in found if problem]

    def _wrong_length(self) -> str | None:
        sampled, record, times = self._case.sampled, self._case.record, self.times
        last_duration = self._reader.last_duration
        gaps = [after - before for before, after in pairwise(times)] or [last_duration]
        # How long the last frame lasts is uncertain, so allow for either reading.
        ends = [times[-1] + min(gaps), times[-1] + max(*gaps, last_duration)]
        ends = [min(end, self._start + self._length) for end in ends]
        last = self.moment(len(sampled.times) - 1)
        recipe = self._case.recipe
        if recipe and recipe.num_frames not in (None, len(sampled.times)):
            return f"it has {len(sampled.times)} frames, and the recipe keeps {recipe.num_frames}"
        if self._is_spaced and (len(sampled.times) == 1 or (recipe and recipe.num_frames)):
            return None
        if recipe and (recipe.spacing in ("middles", "starts") or recipe.holds_frames):
            last = self._start + sampled.times[-1]  # Such an output lasts as long as its source.
        if self._keeps_every_frame:
            following = self.due(len(sampled.times) - 1) + 1
            step = times[following] - last if following < len(times) else math.inf
        elif record:
            step = 1 / record.after.fps
        else:  # Other tools round the count either way.
            step = max(sampled.step or 1, *(b - a for a, b in pairwise(sampled.times)), 0) * 1.75
        slack = 0.003 if record else 0.003 + min(gaps)
        if last + step < ends[0] - slack:
            return f"lost tail: the last frame is at {last:.2f} s, of the source's {ends[0]:.2f}"
        if sampled.times[-1] and last > ends[1] + slack + (0 if record else 2 * step):
            return f"the output goes on to {last:.2f} s, past the source's end at {ends[1]:.2f}"
        return None

    def _wrong_times(self) -> str | None:
        sampled, recipe = self._case.sampled, self._case.recipe
        if not (recipe and recipe.fps == "source" and sampled.step and self._counts_agree):
            return None
        allowed = _RAGGED_SECONDS if self._is_retimed else 2 * _JITTER
        for k, time in enumerate(sampled.times):
            if abs(self._start + time - (due := self.times[self.due(k)])) > allowed:
                return f"frame {k} is at {self._start + time:.3f} s, and in the source at {due:.3f}"
        return None

    def _wrong_count(self) -> str | None:
        record = self._case.record
        if not record or self._counts_agree:
            return None
        # MPEG-4 has packets that only repeat a frame, and they keep their numbers as lost ones do.
        may_lose = record.before.codec == "mpeg4" or not DAMAGE_WARNINGS.isdisjoint(record.warnings)
        if may_lose and record.before.frames > len(self.times):
            return None
        recorded, found = record.before.frames, len(self.times)
        return f"the manifest counts {recorded} source frames, but {found} decode"

    def _wrong_map(self) -> str | None:
        record, count = self._case.record, len(self._case.sampled.times)
        if not record or not self._counts_agree:
            return None
        for k, recorded in enumerate((record.source_frames or range(count))[:count]):
            # compress and verify may round a time differently in its last digits.
            earliest, latest = (self.frame_at(self.moment(k) + error) for error in (-1e-4, 1e-4))
            if recorded != (due := self.due(k)) and not earliest <= recorded <= latest:
                unless = f", or once a keyframe within {self._snap:g} s" if self._snap else ""
                return (
                    f"the manifest maps frame {k} to source frame {recorded}, "
                    f"but {due} is due then{unless}"
                )
        if record.source_frames and len(record.source_frames) != count:
            return f"the manifest maps {len(record.source_frames)} frames, of {count}"
        return None
