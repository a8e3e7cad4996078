"""The comparison of an output's frames with its source's at the same moments."""

import statistics
from bisect import bisect_left

from vidprep.errors import VideoError
from vidprep.verification.fidelity import framing, metrics, picture_faults
from vidprep.verification.fidelity.case import ComparisonResult, KeptFrame, OutputUnderTest
from vidprep.verification.fidelity.metrics import Pixels, Plane
from vidprep.verification.fidelity.reference_readers import FrameFormat, ReferenceReader
from vidprep.verification.fidelity.timing import DueFrames

_NEAR_FRAMES = 3
_FEW_FRAMES = 4
_FEW_PIXELS = 64
_SEARCH_SECONDS = 1.5
_SEARCH_FRAMES = 100


class Comparison:
    """The check of an output's sampled frames against the source frames that a reader decodes."""

    def __init__(
        self,
        case: OutputUnderTest,
        reader: ReferenceReader,
        frame_format: FrameFormat,
        *,
        search: bool,
    ) -> None:
        self._case, self._frame_format, self._times = case, frame_format, reader.times
        record, recipe = case.record, case.recipe
        self._timing = DueFrames(case, reader, frame_format.start_offset)
        self._width, self._height = case.sampled.size
        self._is_tone_mapped = bool(record and any(t["op"] == "tonemap" for t in record.transforms))
        self._lumas = {
            k: metrics.luma(rgb, frame_format.matrix) for k, rgb in case.sampled.frames.items()
        }
        self._expected = {k: self._timing.due(k) for k in self._lumas}
        self._errors: dict[int, dict[int, float]] = {k: {} for k in self._lumas}
        self.wanted: dict[int, list[int]] = {}
        for k in self._lumas:
            for index in self._candidates(k, search):
                self.wanted.setdefault(index, []).append(k)
        self._references: dict[int, Pixels] = {}
        self._originals: dict[int, Pixels] = {}
        self._crop = framing.crop_aspect(recipe, frame_format)
        self._is_misshapen = not self._crop and not framing.keeps_proportions(
            self._width, self._height, frame_format, recipe
        )
        self._crop_errors: dict[float, float] = {}
        self._nudge = 0.0

    @property
    def shows_whole_frames(self) -> bool:
        recipe = self._case.recipe
        return not (self._crop or self._is_misshapen or (recipe and recipe.shape))

    def _candidates(self, k: int, search: bool) -> set[int]:
        moment, due = self._timing.moment(k), self._expected[k]
        step = self._case.sampled.step or 0.0
        found = {
            *range(due - _NEAR_FRAMES, due + _NEAR_FRAMES + 1),
            self._timing.frame_at(moment - step),
            self._timing.frame_at(moment + step),
        }
        if search:
            reach = max(_SEARCH_SECONDS, 2.5 * step)
            first = self._timing.frame_at(moment - reach)
            stop = bisect_left(self._times, moment + reach)
            found.update(range(first, stop, max(1, (stop - first) // _SEARCH_FRAMES)))
        return {index for index in found if 0 <= index < len(self._times)}

    def _luma_like(self, pixels: Pixels, k: int) -> Plane:
        plane = metrics.luma(pixels, self._frame_format.matrix)
        return metrics.with_tones_of(plane, self._lumas[k]) if self._is_tone_mapped else plane

    def _fitted(self, pixels: Pixels, crop: float | None, nudge: float) -> Pixels:
        return metrics.resize(
            framing.centre(pixels, self._frame_format, crop, nudge), self._width, self._height
        )

    def _try_crops(self, pixels: Pixels, k: int) -> None:
        for nudge in (0, 1 / self._height):  # ffmpeg rounds a crop's offset down to an even number.
            cropped = self._luma_like(self._fitted(pixels, self._width / self._height, nudge), k)
            error = metrics.squared_error(self._lumas[k], cropped)
            self._crop_errors[nudge] = self._crop_errors.get(nudge, 0) + error

    def _measure(self, k: int, index: int, fitted: Pixels) -> None:
        self._errors[k][index] = metrics.squared_error(self._lumas[k], self._luma_like(fitted, k))
        if index == self._expected[k]:
            self._references[k] = fitted

    def add_source_frame(self, index: int, pixels: Pixels) -> None:
        if pixels.shape[:2] != (self._height, self._width) or not self.shows_whole_frames:
            pixels = framing.in_first_shape(pixels, self._frame_format)
        if (recipe := self._case.recipe) and recipe.shape:
            pixels = framing.as_framed(pixels, self._frame_format, recipe, self._case.sampled.size)
        fitted = self._fitted(pixels, self._crop, self._nudge)
        for k in self.wanted[index]:
            self._measure(k, index, fitted)
            if index != self._expected[k]:
                continue
            if self._is_misshapen and not recipe:
                self._try_crops(pixels, k)
            if self._case.keep_frames:
                self._originals[index] = framing.at_kept_size(pixels)

    def turns_out_cropped(self) -> bool:
        """Tell whether a centre crop fits much better. If so, adopt it; frames must be re-added."""
        whole = sum(self._errors[k].get(index, 0) for k, index in self._expected.items())
        errors, self._crop_errors = self._crop_errors, {}
        if not errors or min(errors.values()) >= whole / 2:
            return False
        self._crop, self._is_misshapen = self._width / self._height, False
        self._nudge = min(errors, key=errors.__getitem__)
        return True

    def _steady_shift(self) -> list[float]:
        """Return time offsets in seconds if 75% of frames match one nearby offset better, or []."""
        for distance in sorted(range(-_NEAR_FRAMES, _NEAR_FRAMES + 1), key=self._mean_error):
            found = [
                (due, errors[due - distance], errors[due], errors[due + distance])
                for k, due in self._expected.items()
                if {due - distance, due + distance} <= (errors := self._errors[k]).keys()
            ]
            if not distance or len(found) < _FEW_FRAMES:
                break
            _, opposite, unshifted, shifted = map(sum, zip(*found, strict=True))
            votes = [due for due, _, one, other in found if other < one]
            if len(votes) >= 0.75 * len(found) and 1.03 * shifted < unshifted < opposite:
                return [self._times[due + distance] - self._times[due] for due in votes]
        return []

    def _mean_error(self, distance: int) -> float:
        """Return the mean squared error against source frames `distance` after the expected."""
        return statistics.fmean(
            self._errors[k].get(due + distance, self._errors[k][due])
            for k, due in self._expected.items()
        )

    def _shift(self) -> list[float]:
        """Return the seconds by which frames are off their expected source times, or [] if none."""
        is_clear, likely = False, []
        for k, due in self._expected.items():
            errors = self._errors[k]
            best = min(errors, key=lambda index: (errors[index], abs(index - due)))
            if metrics.psnr(errors[best]) > 24 and errors[due] > 1.3 * errors[best] + 0.5:
                likely.append(self._times[best] - self._times[due])
                is_clear |= errors[due] > 2 * errors[best] + 4
        agree = max(sum(offset > 0 for offset in likely), sum(offset < 0 for offset in likely))
        if is_clear or agree > max(2, len(self._expected) / 2):
            return likely
        return self._steady_shift()

    def _is_nearest_frame(self, offset: float) -> bool:
        """Tell whether another tool made the output, and `offset` is about one frame at most."""
        one_frame = 1.5 * self._times[-1] / max(1, len(self._times) - 1)
        limit = min(one_frame, 0.6 * (self._case.sampled.step or 1))
        return not self._case.record and abs(offset) < limit

    def _wrong_pixels(
        self,
        pairs: list[picture_faults.FramePair],
        lumas: list[tuple[Plane, Plane]],
        psnrs: list[float],
    ) -> str | None:
        floor = self._case.min_psnr
        if self._is_tone_mapped and floor is None:  # Tone mapping changes the colours on purpose.
            return None
        problem = None if self._is_tone_mapped else picture_faults.wrong_colours(pairs)
        problem = problem or picture_faults.low_quality(lumas, statistics.fmean(psnrs), floor)
        if not problem and min(psnrs) < min(20, floor or 20):
            return f"a frame differs from the source's: its PSNR is {min(psnrs):.1f} dB"
        return problem

    def result(self) -> ComparisonResult:
        if len(self._references) < len(self._expected):
            raise VideoError("undecodable", "frames that were listed do not decode")
        case, frame_format = self._case, self._frame_format
        pairs = [(case.sampled.frames[k], self._references[k]) for k in self._expected]
        lumas = [(self._lumas[k], self._luma_like(self._references[k], k)) for k in self._expected]
        psnrs = [metrics.psnr(self._errors[k][due]) for k, due in self._expected.items()]
        result = ComparisonResult(psnrs, [metrics.ssim(*pair) for pair in lumas])
        # A tiny picture would match other frames by chance.
        offsets = self._shift() if self._width * self._height >= _FEW_PIXELS else []
        shifted = [offset for offset in offsets if not self._is_nearest_frame(offset)]
        result.offset = statistics.median_low(shifted or offsets or [self._timing.largest_snap])
        squashed = shift = None
        if self._is_misshapen:
            squashed = (
                f"the picture is squashed: {frame_format.width}x{frame_format.height} became "
                f"{self._width}x{self._height}"
            )
        if shifted:
            how = "lags its timestamps" if result.offset < 0 else "runs early"
            shift = (
                f"time shift: the picture {how} by {abs(result.offset) * 1000:.0f} ms "
                f"({len(shifted)} of {len(psnrs)} frames)"
            )
        # Only the first picture fault is reported, since it would cause the later symptoms too.
        picture = picture_faults.wrong_orientation(pairs, frame_format.matrix)
        if not picture:
            picture = shift or picture_faults.another_video(lumas)
            picture = picture or self._wrong_pixels(pairs, lumas, psnrs)
        elif "90" in picture:
            squashed = None
        found = (picture, squashed, *self._timing.problems())
        result.problems = [problem for problem in found if problem]
        if self._crop and not case.recipe:
            result.notes.append("the output is a centre crop of its source")
        if self._is_tone_mapped:
            result.notes.append("it is tone-mapped, so its colours were not compared")
        if case.keep_frames:
            result.frames = [
                KeptFrame(case.sampled.frames[k], self._originals[due], psnr)
                for (k, due), psnr in zip(self._expected.items(), psnrs, strict=True)
            ]
        return result
