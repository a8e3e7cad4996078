"""This is `tune`. It tries GOPs and encoders on a few clips, and the best on the whole sample."""

import logging
import re
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from vidprep.checks import at_least
from vidprep.errors import UsageError
from vidprep.export.result_file import ResultFile
from vidprep.readers.registry import check_reader, default_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.recipe import Recipe, load_recipe
from vidprep.sources.fetching import Fetcher
from vidprep.sources.root import open_source
from vidprep.storage.locations import Location, open_store
from vidprep.storage.run_id import new_run_id
from vidprep.tuning.corpus_sample import CorpusSample
from vidprep.tuning.quality import hardest_clips, with_highest_crf, worst_psnr
from vidprep.tuning.trials import Clip, TrialRunner
from vidprep.units import counted, parse_bytes
from vidprep.verification.verify import check_min_psnr
from vidprep.workers.limits import usable_cores
from vidprep.workers.pool import Pool

logger = logging.getLogger("vidprep")

GOPS = (1, 2, 4, 8, 16, 32, 64)
X264_SETTINGS = (("veryfast", True), ("ultrafast", True), ("veryfast", False))
"""Each of these is a preset, and whether it is tuned for fast decoding."""
# They read no faster and take long to try, so they are for when size is limited.
_SLOW_X264_SETTINGS = (("medium", True), ("medium", False))
# The first rounds use as many clips as hold about so many pixels, but no fewer than this.
_FEW_CLIPS, _FEW_PIXELS = 6, 150e6
_FINALISTS = 3
_MARK = "# From vidprep tune"
# Within this, timings cannot be told apart, and the smaller files win.
_NOISE = 1.03


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A Candidate is one encoding that was tried, with what was measured of it."""

    gop: int
    crf: float
    preset: str
    fast_decode: bool
    cpu_ms_per_clip: float
    bytes: int
    psnr: float
    worst_psnr: float
    """This is the worst video's PSNR, less a margin for the frames that were not compared."""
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


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """Tuned is the result of `tune`."""

    ok: bool
    reader: str
    sampler: str
    min_psnr: float
    videos: int
    sampled: int
    source_bytes: int
    candidates: list[Candidate]
    pick: Candidate
    """This is the best candidate, or the nearest if none meets the limits."""
    predicted: Predicted


class _Search:
    def __init__(
        self,
        runner: TrialRunner,
        corpus: CorpusSample,
        start: Recipe,
        floor: float | None,
        max_bytes: float | None,
    ) -> None:
        self._runner, self._corpus, self._start, self._max_bytes = runner, corpus, start, max_bytes
        self._baseline = runner.encode(start, runner.clips)
        self.floor = worst_psnr(self._baseline) if floor is None else floor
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

    def total(self, values: Sequence[float]) -> float:
        return self._corpus.total([clip.source for clip in self._runner.clips], values)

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
                self.total(sizes),
                worst_psnr([*encodings, *runner.encode(recipe, self._hardest)]),
            )
            misses = ["below the floor"] if worst < self.floor else []
            misses += ["too large"] if self._max_bytes and size > self._max_bytes else []
            self.found[recipe] = Candidate(
                gop=recipe.gop,
                crf=recipe.crf,
                preset=recipe.preset,
                fast_decode=recipe.fast_decode,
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
        shortfall = (
            max(0, self.floor - found.worst_psnr) if "below the floor" in found.misses else 0
        )
        excess = max(1, found.bytes / self._max_bytes) if self._max_bytes else 1
        return shortfall, excess, found.cpu_ms_per_clip

    def _best(self, count: int) -> list[Recipe]:
        return sorted(self.found, key=self._rank)[:count]

    def _try(self, settings: list[tuple[int, str, bool]]) -> None:
        recipes: list[Recipe] = []
        for gop, preset, fast_decode in settings:
            crf = (
                recipes[-1].crf
                if recipes
                else self._best(1)[0].crf
                if self.found
                else self._start.crf
            )
            guess = replace(self._start, gop=gop, preset=preset, fast_decode=fast_decode, crf=crf)
            recipe = with_highest_crf(self._runner, guess, self._hardest, self.floor)
            recipes.append(self._confirmed(recipe, self._few))
        self._measure(recipes, self._few, rounds=3)

    def _confirmed(self, recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
        """Lower a recipe's CRF if another clip turns out to be the hardest under its settings."""
        while (hardest := hardest_clips(self._runner, recipe, clips, 1)[0]) not in self._hardest:
            if worst_psnr(self._runner.encode(recipe, [hardest])) >= self.floor:
                break
            self._hardest.append(hardest)
            recipe = with_highest_crf(self._runner, recipe, self._hardest, self.floor)
        return recipe

    def run(self) -> Recipe:
        longest = max(len(clip.decoded.plan.frames) for clip in self._runner.clips)
        gops = [gop for gop in GOPS if gop < 2 * longest]
        logger.info("trying %s", counted(len(gops), "GOP"))
        self._try([(gop, *X264_SETTINGS[0]) for gop in gops])
        logger.info("trying other encoder settings")
        near = list(dict.fromkeys(recipe.gop for recipe in self._best(3)))[:2]
        encoders = [*X264_SETTINGS[1:], *(_SLOW_X264_SETTINGS if self._max_bytes else ())]
        if self._max_bytes and near[0] > 1:  # A better encoder may fit with a shorter GOP.
            near = list(dict.fromkeys([*near, near[0] // 2]))
        self._try([(gop, preset, fast) for preset, fast in encoders for gop in near])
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
        encodings = zip(runner.clips, runner.encode(recipe, runner.clips), strict=True)
        cpu = self.total([clip.decoded.cpu_seconds + each.cpu_seconds for clip, each in encodings])
        times = zip(
            runner.time_sources(runner.clips), *runner.time([recipe], runner.clips, 1), strict=True
        )
        pairs = [(before, after) for before, after in times if before is not None]
        speedup = round(sum(b for b, _ in pairs) / sum(a for _, a in pairs), 1) if pairs else None
        return Predicted(self.found[recipe].bytes, round(cpu / cores, 1), cores, speedup)


def _size_limit(max_size: str | None) -> tuple[float, float]:
    """Return the limit as bytes and as a share of the source. One of them, or both, are 0."""
    if max_size is None:
        return 0, 0
    if not (share := re.fullmatch(r"(\d+(?:\.\d+)?)%|(0?\.\d+)", max_size.strip())):
        return parse_bytes(max_size, "max_size (or a share such as 20%)"), 0
    if not float(share[1] or share[2]):
        raise UsageError(f"max_size must be above 0, not {max_size!r}")
    return 0, float(share[1]) / 100 if share[1] else float(share[2])


def _profile_file(file: Location, src: Location, overwrite: bool) -> ResultFile:
    def is_profile() -> bool:
        with suppress(UsageError):
            return bool(load_recipe(file))
        return False

    target = ResultFile(file, "a profile", overwrite=overwrite)
    is_own = target.start.startswith(_MARK.encode())
    target.check_replaceable(open_store(src), None, is_own=is_own, is_same_kind=is_profile)
    return target


def tune(
    src: Location,
    start: Recipe,
    *,
    file: Location | None,
    reader: str | None,
    sampler: str,
    min_psnr: float | None,
    max_size: str | None,
    sample: int,
    seed: int,
    jobs: int | None,
    overwrite: bool = False,
) -> Tuned:
    at_least(1, sample=sample, jobs=jobs)
    check_min_psnr(min_psnr)
    reader, picker = check_reader(reader or default_reader()), parse_sampler(sampler)
    (fixed, share), target = (
        _size_limit(max_size),
        _profile_file(file, src, overwrite) if file else None,
    )
    if start.vf or start.tonemap:
        logger.warning(
            "vf and tonemap stay in the profile, but the sample is measured without them"
        )
    plain = replace(start, vf=None, tonemap=False, preset=start.x264_preset)
    with ExitStack() as stack:
        fetcher = stack.enter_context(closing(Fetcher(open_source(src), new_run_id())))
        corpus = CorpusSample(fetcher, sample, seed)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vidprep-tune-"))
        pool = stack.enter_context(Pool(jobs or usable_cores(), "vidprep.tuning.decoded_sample"))
        runner = TrialRunner(pool, folder, reader, picker, seed)
        logger.info("decoding %s", counted(len(corpus.sample), "video"))
        runner.decode(corpus.sample, plain, fetcher, stack)
        search = _Search(runner, corpus, plain, min_psnr, fixed or share * corpus.bytes or None)
        best = search.run()
        pick, predicted = search.found[best], search.predict(best)
    if target and not pick.misses:
        comment = f"{_MARK}, for {reader} with {sampler}, at {search.floor:.1f} dB or more.\n"
        target.write(
            (comment + replace(best, vf=start.vf, tonemap=start.tonemap).as_toml()).encode()
        )
    return Tuned(
        ok=not pick.misses,
        reader=reader,
        sampler=sampler,
        min_psnr=round(search.floor, 2),
        videos=corpus.videos,
        sampled=len(runner.clips),
        source_bytes=corpus.bytes,
        candidates=sorted(search.found.values(), key=lambda found: found.cpu_ms_per_clip),
        pick=pick,
        predicted=predicted,
    )
