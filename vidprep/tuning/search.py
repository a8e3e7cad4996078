"""This module tries GOPs and encoders on a few clips, and the best on the whole sample."""

import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from vidprep.inventory.estimate import Estimate
from vidprep.recipe import CODEC_KEYS, Recipe, for_its_codec
from vidprep.tuning.corpus_sample import CorpusSample
from vidprep.tuning.quality import coarsest, hardest_clips, safe_cosine, spare_steps, worst_psnr
from vidprep.tuning.trials import Clip, TrialRunner
from vidprep.verification.fidelity.picture_faults import DEFAULT_MIN_PSNR
from vidprep.workers.limits import usable_cores

logger = logging.getLogger("vidprep")

GOPS = (1, 2, 4, 8, 16, 32, 64)
X264_SETTINGS = (("veryfast", True), ("ultrafast", True), ("veryfast", False))
"""Each of these is a preset, and whether it is tuned for fast decoding."""
# They read no faster and take long to try, so they are for when size is limited.
_SLOW_X264_SETTINGS = (("medium", True), ("medium", False))
# The first rounds use as many clips as hold about so many pixels, but no fewer than this.
_FEW_CLIPS, _FEW_PIXELS = 6, 150e6
_FINALISTS = 3
# Within this, timings cannot be told apart, and the smaller files win.
_NOISE = 1.03


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A Candidate is one encoding that was tried, with what was measured of it."""

    codec: str
    gop: int
    crf: float | None
    preset: str | None
    fast_decode: bool | None
    qscale: int | None
    """Motion JPEG has this in place of the three before it."""
    cpu_ms_per_clip: float
    bytes: int
    psnr: float
    worst_psnr: float
    """This is the worst video's PSNR, less a margin for the frames that were not compared."""
    cosine: float | None
    """This is the mean over the frames, less a margin for those that were not compared."""
    misses: list[str]
    is_start: bool
    is_estimate: bool
    """The figures were scaled up from a few clips to the whole sample."""


@dataclass(frozen=True)
class Predicted:
    bytes: int
    compress_seconds: float
    cores: int
    speedup: float | None
    bytes_range: tuple[int, int] = (0, 0)
    compress_seconds_range: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Limits:
    """Limits are what a pick must keep. `fixed` names the recipe's keys that may not vary."""

    min_psnr: float | None
    min_cosine: float | None
    max_bytes: float | None
    fixed: frozenset[str]


def _x264(gop: int, preset: str, fast_decode: bool) -> dict[str, Any]:
    return {"codec": "h264", "gop": gop, "preset": preset, "fast_decode": fast_decode}


class Search:
    """A Search tries recipes that differ from `start` in their encoding, and picks the best."""

    def __init__(
        self,
        runner: TrialRunner,
        corpus: CorpusSample,
        start: Recipe,
        limits: Limits,
    ) -> None:
        self._runner, self._corpus, self._start, self._limits = runner, corpus, start, limits
        self._max_bytes = limits.max_bytes
        self._baseline = runner.encode(start, runner.clips)
        # With a floor on the cosine, PSNR need only satisfy verify.
        own = DEFAULT_MIN_PSNR if limits.min_cosine else worst_psnr(self._baseline)
        self.floor = own if limits.min_psnr is None else limits.min_psnr
        self._hardest = hardest_clips(runner, start, runner.clips, 2)
        by_size = sorted(
            zip(self._baseline, runner.clips, strict=True), key=lambda pair: pair[0].bytes
        )
        pixels = statistics.fmean(clip.decoded.pixels for clip in runner.clips)
        count = max(_FEW_CLIPS, int(_FEW_PIXELS / pixels))
        places = {(2 * n + 1) * len(by_size) // (2 * count) for n in range(count)}
        self._few = [by_size[place][1] for place in sorted(places)]
        self._baseline_cpu = statistics.fmean(runner.time([start], runner.clips, rounds=1)[0])
        self.found: dict[Recipe, Candidate] = {}
        self._spare: dict[Recipe, float] = {}

    def total(self, values: Sequence[float]) -> Estimate:
        return self._corpus.total([clip.source for clip in self._runner.clips], values)

    def _cosine(self, recipe: Recipe, clips: Sequence[Clip]) -> float | None:
        """Return the whole sample's cosine, or from a few clips an estimate of it."""
        runner = self._runner
        if not runner.embedder:
            return None
        if len(clips) == len(runner.clips):
            return safe_cosine(runner.cosines(recipe, clips))

        def loss(tried: Recipe) -> float:
            return max(
                1e-9, 1 - statistics.fmean(map(statistics.fmean, runner.cosines(tried, clips)))
            )

        starting_loss = 1 - safe_cosine(runner.cosines(self._start, runner.clips))
        return 1 - starting_loss * loss(recipe) / loss(self._start)

    def _coarsest(self, recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
        min_cosine = self._limits.min_cosine

        def margin(tried: Recipe) -> float:
            psnr = worst_psnr(self._runner.encode(tried, self._hardest))
            cosine = self._cosine(tried, clips) if min_cosine else None
            return spare_steps(psnr, self.floor, cosine, min_cosine)

        return recipe if self._limits.fixed & {"crf", "qscale"} else coarsest(recipe, margin)

    def _measure(self, recipes: list[Recipe], clips: Sequence[Clip], rounds: int) -> None:
        """Measure recipes against the starting one, whose figures are known for every clip."""
        runner, recipes = self._runner, list(dict.fromkeys([self._start, *recipes]))
        is_estimate = len(clips) < len(runner.clips)
        times = [statistics.fmean(each) for each in runner.time(recipes, clips, rounds)]
        start = runner.encode(self._start, clips)
        for recipe, cpu in zip(recipes, times, strict=True):
            encodings = runner.encode(recipe, clips)
            growth = sum(e.bytes for e in encodings) / sum(e.bytes for e in start)
            sizes = (
                [e.bytes * growth for e in self._baseline]
                if is_estimate
                else [e.bytes for e in encodings]
            )
            own, starts, all_starts = (
                statistics.fmean(statistics.fmean(e.psnrs) for e in each)
                for each in (encodings, start, self._baseline)
            )
            size, worst = (
                self.total(sizes).value,
                worst_psnr([*encodings, *runner.encode(recipe, self._hardest)]),
            )
            cosine, is_h264 = self._cosine(recipe, clips), recipe.codec == "h264"
            spare = self._spare[recipe] = spare_steps(
                worst, self.floor, cosine, self._limits.min_cosine
            )
            misses = ["below the floor"] if spare < 0 else []
            misses += ["too large"] if self._max_bytes and size > self._max_bytes else []
            self.found[recipe] = Candidate(
                codec=recipe.codec,
                gop=recipe.gop,
                crf=recipe.crf if is_h264 else None,
                preset=recipe.preset if is_h264 else None,
                fast_decode=recipe.fast_decode if is_h264 else None,
                qscale=None if is_h264 else recipe.qscale,
                cosine=cosine and round(cosine, 4),
                cpu_ms_per_clip=round(1000 * self._baseline_cpu * cpu / times[0], 2),
                bytes=round(size),
                psnr=round(own - starts + all_starts, 2),
                worst_psnr=round(worst, 2),
                misses=misses,
                is_start=recipe == self._start,
                is_estimate=is_estimate,
            )

    def _rank(self, recipe: Recipe) -> tuple[float, float, float]:
        found = self.found[recipe]
        shortfall = max(0, -self._spare[recipe])
        excess = max(1, found.bytes / self._max_bytes) if self._max_bytes else 1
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

    def _confirmed(self, recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
        """Set a recipe's quality by these clips, of which another may turn out the hardest."""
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
        encoders = [*X264_SETTINGS[1:], *(_SLOW_X264_SETTINGS if self._max_bytes else ())]
        if self._max_bytes and near and near[0] > 1:  # A better encoder may fit with a shorter GOP.
            near = list(dict.fromkeys([*near, near[0] // 2]))
        self._try([_x264(gop, preset, fast) for preset, fast in encoders for gop in near])
        logger.info("confirming the best on the whole sample")
        tested = {self._start}
        for _ in range(2):  # Once more if the estimates were wrong, and none of them holds.
            best = [recipe for recipe in self._best(len(self.found)) if recipe not in tested]
            for recipe in best[:_FINALISTS]:
                del self.found[recipe]
                tested.add(self._confirmed(recipe, self._runner.clips))
            self._measure(list(tested), self._runner.clips, rounds=3)
            first = min(tested, key=self._rank)
            if not self.found[first].misses or self.found[self._best(1)[0]].misses:
                break
        *limits, cpu = self._rank(first)
        level = [r for r in tested if self._rank(r) <= (*limits, cpu * _NOISE)]
        return min(level, key=lambda recipe: self.found[recipe].bytes)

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
