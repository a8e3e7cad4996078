"""The search over GOPs, encoders and quantisers: first on a few clips, then on the whole sample.

For each encoding, it takes the coarsest quantiser that still meets the PSNR and cosine floors.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from vidprep.errors import logger
from vidprep.inventory.prediction import Estimate
from vidprep.recipe import CODEC_KEYS, Recipe, for_its_codec
from vidprep.tuning.decoded_sample import Encoding
from vidprep.tuning.trials import CorpusSample, SampledVideo, TrialRunner
from vidprep.verification.fidelity.picture_faults import DEFAULT_MIN_PSNR
from vidprep.verification.inspection import DEFAULT_FRAMES
from vidprep.workers.limits import usable_cores

GOPS = (1, 2, 4, 8, 16, 32, 64)
X264_SETTINGS = (("veryfast", True), ("ultrafast", True), ("veryfast", False))
"""The x264 settings to try, as (preset, whether to tune for fast decoding)."""
# Slow to encode and no faster to read, so these are tried only under a size limit.
_SLOW_X264_SETTINGS = (("medium", True), ("medium", False))
# The first rounds use clips with about _FEW_PIXELS pixels in all, but at least _FEW_CLIPS clips.
_FEW_CLIPS, _FEW_PIXELS = 6, 150e6
_FINALISTS = 3
# Timings within this ratio count as equal, and the recipe with smaller files wins.
_NOISE = 1.03
# Raising the CRF by 1 costs about this many dB, and raises 1 - cosine by about this fraction.
_DB_FOR_A_STEP, _COSINE_LOSS_FOR_A_STEP = 0.7, 0.12
_STEPS_TO_DOUBLE_THE_QUANTISER = 6
_ATTEMPTS = 6


def safe_psnr(encoding: Encoding) -> float:
    """Return the mean PSNR in dB, less a margin for `verify` sampling other frames."""
    psnrs = encoding.psnrs
    # verify's frames are spread evenly too, so only differences between neighbours are random.
    steps = [min(abs(after - before), 6) for before, after in pairwise(psnrs)]
    spread = math.sqrt(statistics.fmean(step**2 for step in steps or [0]) / 2)
    return statistics.fmean(psnrs) - 2 * spread / math.sqrt(DEFAULT_FRAMES)


def worst_psnr(encodings: Sequence[Encoding]) -> float:
    return min(map(safe_psnr, encodings))


def safe_cosine(cosines: Sequence[Sequence[float]]) -> float:
    """Return the mean cosine similarity, less a margin for `verify` sampling other frames."""
    spread = statistics.fmean(statistics.variance(clip) if len(clip) > 1 else 0 for clip in cosines)
    error = math.sqrt(spread / sum(map(len, cosines)))
    return statistics.fmean(map(statistics.fmean, cosines)) - 2 * error


def spare_steps(
    psnr: float, min_psnr: float, cosine: float | None, min_cosine: float | None
) -> float:
    """Estimate how far the CRF can rise before a floor is missed; negative if one already is."""
    steps = (psnr - min_psnr) / _DB_FOR_A_STEP
    if cosine is None or min_cosine is None:
        return steps
    return min(steps, math.log((1 - min_cosine) / max(1 - cosine, 1e-9)) / _COSINE_LOSS_FOR_A_STEP)


def coarser(recipe: Recipe, steps: float) -> Recipe:
    """Return the recipe with its CRF raised by at most `steps`, or its qscale by the equivalent."""
    if recipe.codec == "mjpeg":
        qscale = math.floor(recipe.qscale * 2 ** (min(steps, 60) / _STEPS_TO_DOUBLE_THE_QUANTISER))
        return replace(recipe, qscale=min(max(qscale, 1), 31))
    halves = min(max(math.floor((recipe.crf + steps) * 2), 2), 102)
    return replace(recipe, crf=halves / 2 if halves % 2 else halves // 2)


def coarsest(recipe: Recipe, margin_of: Callable[[Recipe], float]) -> Recipe:
    """Search CRF or qscale for the lowest quality with `margin_of` >= 0, or else the closest."""
    margins: dict[Recipe, float] = {}
    while recipe not in margins and len(margins) < _ATTEMPTS:
        steps = margins[recipe] = margin_of(recipe)
        if len(margins) > 1 and not any(value >= 0 for value in margins.values()):
            steps *= len(margins)  # Quality levels off towards the top.
        recipe = coarser(recipe, steps)
    passing = [tried for tried, margin in margins.items() if margin >= 0]
    if passing:
        return max(passing, key=lambda tried: (tried.crf, tried.qscale))
    return max(margins, key=margins.__getitem__)


def hardest_clips(
    runner: TrialRunner, recipe: Recipe, clips: Sequence[SampledVideo], count: int
) -> list[SampledVideo]:
    psnrs = dict(zip(clips, map(safe_psnr, runner.encode(recipe, clips)), strict=True))
    return sorted(psnrs, key=psnrs.__getitem__)[:count]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One set of encoder settings that `tune` tried, with its read time, size and quality."""

    codec: str
    gop: int
    crf: float | None
    preset: str | None
    fast_decode: bool | None
    qscale: int | None
    """Motion JPEG's quantiser, which replaces `crf`, `preset` and `fast_decode`; None for H.264."""
    cpu_ms_per_clip: float
    bytes: int
    psnr: float
    worst_psnr: float
    """The worst video's PSNR in dB, less a margin for the frames that were not compared."""
    cosine: float | None
    """Mean cosine similarity of source and output embeddings, less a sampling margin."""
    misses: list[str]
    is_start: bool
    is_estimate: bool
    """Whether the figures were scaled up from a few clips to the whole sample."""


@dataclass(frozen=True)
class Predicted:
    """The size, compression time and reading speed-up that the pick would give the whole corpus."""

    bytes: int
    compress_seconds: float
    cores: int
    speedup: float | None
    bytes_range: tuple[int, int]
    compress_seconds_range: tuple[float, float]


@dataclass(frozen=True)
class Limits:
    """Quality floors and size limit for the chosen recipe. `fixed` names keys that may not vary."""

    min_psnr: float | None
    min_cosine: float | None
    max_bytes: float | None
    fixed: frozenset[str]


def _x264(gop: int, preset: str, fast_decode: bool) -> dict[str, Any]:
    return {"codec": "h264", "gop": gop, "preset": preset, "fast_decode": fast_decode}


class Search:
    """A search for the fastest-reading recipe that differs from `start` only in its encoding."""

    def __init__(
        self, runner: TrialRunner, corpus: CorpusSample, start: Recipe, limits: Limits
    ) -> None:
        self._runner, self._corpus, self._start, self._limits = runner, corpus, start, limits
        self._baseline = runner.encode(start, runner.clips)
        # With a floor on the cosine, PSNR need only satisfy verify.
        default_floor = DEFAULT_MIN_PSNR if limits.min_cosine else worst_psnr(self._baseline)
        self.floor = default_floor if limits.min_psnr is None else limits.min_psnr
        self._hardest = hardest_clips(runner, start, runner.clips, 2)
        encoded = zip(self._baseline, runner.clips, strict=True)
        by_size = sorted(encoded, key=lambda pair: pair[0].bytes)
        pixels = statistics.fmean(clip.decoded.pixels for clip in runner.clips)
        count = max(_FEW_CLIPS, int(_FEW_PIXELS / pixels))
        places = {(2 * n + 1) * len(by_size) // (2 * count) for n in range(count)}
        self._few = [by_size[place][1] for place in sorted(places)]
        self._baseline_cpu = statistics.fmean(runner.time([start], runner.clips, rounds=1)[0])
        self.found: dict[Recipe, Candidate] = {}
        self._spare: dict[Recipe, float] = {}

    def total(self, values: Sequence[float]) -> Estimate:
        return self._corpus.total([clip.source for clip in self._runner.clips], values)

    def _cosine(self, recipe: Recipe, clips: Sequence[SampledVideo]) -> float | None:
        """Return the sample's mean cosine similarity, estimated if `clips` is only a part of it."""
        runner = self._runner
        if not runner.embedder:
            return None
        if len(clips) == len(runner.clips):
            return safe_cosine(runner.cosines(recipe, clips))

        def loss(tried: Recipe) -> float:
            mean = statistics.fmean(map(statistics.fmean, runner.cosines(tried, clips)))
            return max(1e-9, 1 - mean)

        starting_loss = 1 - safe_cosine(runner.cosines(self._start, runner.clips))
        return 1 - starting_loss * loss(recipe) / loss(self._start)

    def _coarsest(self, recipe: Recipe, clips: Sequence[SampledVideo]) -> Recipe:
        min_cosine = self._limits.min_cosine

        def margin(tried: Recipe) -> float:
            psnr = worst_psnr(self._runner.encode(tried, self._hardest))
            cosine = self._cosine(tried, clips) if min_cosine else None
            return spare_steps(psnr, self.floor, cosine, min_cosine)

        return recipe if self._limits.fixed & {"crf", "qscale"} else coarsest(recipe, margin)

    def _measure(self, recipes: list[Recipe], clips: Sequence[SampledVideo], rounds: int) -> None:
        """Measure recipes on `clips` into `found`, scaling estimates by the starting recipe's."""
        runner, recipes = self._runner, list(dict.fromkeys([self._start, *recipes]))
        is_estimate = len(clips) < len(runner.clips)
        times = [statistics.fmean(each) for each in runner.time(recipes, clips, rounds)]
        start = runner.encode(self._start, clips)
        for recipe, cpu in zip(recipes, times, strict=True):
            encodings = runner.encode(recipe, clips)
            growth = sum(e.bytes for e in encodings) / sum(e.bytes for e in start)
            sizes = [e.bytes for e in encodings]
            if is_estimate:
                sizes = [e.bytes * growth for e in self._baseline]
            psnr, start_psnr, baseline_psnr = (
                statistics.fmean(statistics.fmean(e.psnrs) for e in each)
                for each in (encodings, start, self._baseline)
            )
            size = self.total(sizes).value
            worst = worst_psnr([*encodings, *runner.encode(recipe, self._hardest)])
            cosine, is_h264 = self._cosine(recipe, clips), recipe.codec == "h264"
            self._spare[recipe] = spare_steps(worst, self.floor, cosine, self._limits.min_cosine)
            misses = ["below the floor"] if self._spare[recipe] < 0 else []
            if self._limits.max_bytes and size > self._limits.max_bytes:
                misses.append("too large")
            self.found[recipe] = Candidate(
                codec=recipe.codec,
                gop=recipe.gop,
                crf=recipe.crf if is_h264 else None,
                preset=recipe.preset if is_h264 else None,
                fast_decode=recipe.fast_decode if is_h264 else None,
                qscale=None if is_h264 else recipe.qscale,
                cosine=None if cosine is None else round(cosine, 4),
                cpu_ms_per_clip=round(1000 * self._baseline_cpu * cpu / times[0], 2),
                bytes=round(size),
                psnr=round(psnr - start_psnr + baseline_psnr, 2),
                worst_psnr=round(worst, 2),
                misses=misses,
                is_start=recipe == self._start,
                is_estimate=is_estimate,
            )

    def _rank(self, recipe: Recipe) -> tuple[float, float, float]:
        found = self.found[recipe]
        shortfall = max(0, -self._spare[recipe])
        excess = max(1, found.bytes / (self._limits.max_bytes or math.inf))
        return shortfall, excess, found.cpu_ms_per_clip

    def _best(self, count: int) -> list[Recipe]:
        return sorted(self.found, key=self._rank)[:count]

    def _try(self, changes: list[dict[str, Any]]) -> None:
        fixed, start = self._limits.fixed, self._start
        keeps_codec = not fixed.isdisjoint({"codec", *CODEC_KEYS[start.codec]})
        guesses = dict.fromkeys(
            replace(start, **{key: value for key, value in change.items() if key not in fixed})
            for change in changes
            if change["codec"] == start.codec or not keeps_codec
        )
        recipes: list[Recipe] = []
        for guess in guesses:
            # The last CRF that was found is a good place to begin.
            known = [r for r in (*self._best(1), *recipes) if r.codec == "h264"] or [start]
            tune_for = start.tune_for if start.codec == "h264" else "model"
            guess = for_its_codec(replace(guess, crf=known[-1].crf, tune_for=tune_for))
            recipes.append(self._confirmed(self._coarsest(guess, self._few), self._few))
        self._measure(recipes, self._few, rounds=3)

    def _confirmed(self, recipe: Recipe, clips: Sequence[SampledVideo]) -> Recipe:
        """Adjust a recipe's quality until the worst of `clips` meets the floor, where it can."""
        if self._limits.min_cosine:
            recipe = self._coarsest(recipe, clips)
        while (hardest := hardest_clips(self._runner, recipe, clips, 1)[0]) not in self._hardest:
            if worst_psnr(self._runner.encode(recipe, [hardest])) >= self.floor:
                break
            self._hardest.append(hardest)
            recipe = self._coarsest(recipe, clips)
        return recipe

    def run(self) -> Recipe:
        longest = max(len(clip.decoded.plan.frames) for clip in self._runner.clips)
        gops = [gop for gop in GOPS if gop < 2 * longest]
        logger.info("trying GOPs and codecs")
        self._try([*(_x264(gop, *X264_SETTINGS[0]) for gop in gops), {"codec": "mjpeg"}])
        logger.info("trying other encoder settings")
        ranked = [recipe.gop for recipe in self._best(len(self.found)) if recipe.codec == "h264"]
        near = list(dict.fromkeys(ranked[:3]))[:2]
        encoders = list(X264_SETTINGS[1:])
        if self._limits.max_bytes:
            encoders += _SLOW_X264_SETTINGS
            if near and near[0] > 1:  # A better encoder may fit with a shorter GOP.
                near = list(dict.fromkeys([*near, near[0] // 2]))
        self._try([_x264(gop, preset, fast) for preset, fast in encoders for gop in near])
        logger.info("confirming the best on the whole sample")
        tested = {self._start}
        for _ in range(2):  # Try further finalists if all of the first miss the limits.
            best = [recipe for recipe in self._best(len(self.found)) if recipe not in tested]
            for recipe in best[:_FINALISTS]:
                del self.found[recipe]
                tested.add(self._confirmed(recipe, self._runner.clips))
            self._measure(list(tested), self._runner.clips, rounds=3)
            first = min(tested, key=self._rank)
            if not self.found[first].misses or self.found[self._best(1)[0]].misses:
                break
        *limits, cpu = self._rank(first)
        tied = [r for r in tested if self._rank(r) <= (*limits, cpu * _NOISE)]
        return min(tied, key=lambda recipe: self.found[recipe].bytes)

    def predict(self, recipe: Recipe) -> Predicted:
        runner, cores = self._runner, usable_cores()
        encodings = list(zip(runner.clips, runner.encode(recipe, runner.clips), strict=True))
        size = self.total([each.bytes for _, each in encodings])
        cpu = self.total([clip.decoded.cpu_seconds + each.cpu_seconds for clip, each in encodings])
        times = zip(
            runner.time_sources(runner.clips), *runner.time([recipe], runner.clips, 1), strict=True
        )
        pairs = [(before, after) for before, after in times if before is not None]
        speedup = round(sum(b for b, _ in pairs) / sum(a for _, a in pairs), 1) if pairs else None
        return Predicted(
            self.found[recipe].bytes,
            round(cpu.value / cores, 1),
            cores,
            speedup,
            (round(size.low), round(size.high)),
            (round(cpu.low / cores, 1), round(cpu.high / cores, 1)),
        )
