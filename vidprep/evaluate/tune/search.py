"""The search: GOPs, then encoders, on a few clips; then the best few on the whole sample."""

import logging
import re
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from msgspec.structs import replace

from vidprep.corpus.locations import Location, open_source
from vidprep.corpus.owner import new_owner
from vidprep.corpus.side_file import SideFile
from vidprep.corpus.source import Fetcher
from vidprep.errors import UsageError
from vidprep.evaluate.crew import Crew
from vidprep.evaluate.tune.quality import at_the_floor, hardest_clips, worst_psnr
from vidprep.evaluate.tune.survey import Survey
from vidprep.evaluate.tune.workbench import Clip, Workbench
from vidprep.evaluate.verify import check_min_psnr
from vidprep.readers.catalogue import check_reader, default_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.recipe import Recipe
from vidprep.run.limits import usable_cores
from vidprep.units import at_least, counted, parse_bytes

logger = logging.getLogger("vidprep")

GOPS = (1, 2, 4, 8, 16, 32, 64)
ENCODERS = (("veryfast", True), ("ultrafast", True), ("veryfast", False))
"""Each a preset and whether it is tuned for fast decoding."""
# They read no faster and take long to try, so they are for when size is limited.
_THRIFTY_ENCODERS = (("medium", True), ("medium", False))
# The first rounds use as many clips as hold about so many pixels, but no fewer than this.
_FEW_CLIPS, _FEW_PIXELS = 6, 150e6
_FINALISTS = 3
# Within this, timings cannot be told apart, and the smaller files win.
_NOISE = 1.03


@dataclass(frozen=True, kw_only=True)
class Candidate:
    gop: int
    crf: float
    preset: str
    fast_decode: bool
    cpu_ms_per_clip: float
    bytes: int
    psnr: float
    worst_psnr: float
    """Of the worst video, with a margin for the frames that were not compared."""
    misses: list[str]
    is_start: bool
    is_estimate: bool
    """Scaled from a few clips to the whole sample."""


@dataclass(frozen=True)
class Predicted:
    bytes: int
    compress_seconds: float
    cores: int
    speedup: float | None


@dataclass(frozen=True, kw_only=True)
class Tuned:
    ok: bool
    reader: str
    sampler: str
    min_psnr: float
    videos: int
    sampled: int
    source_bytes: int
    candidates: list[Candidate]
    pick: Candidate
    """If nothing meets the limits, the nearest."""
    predicted: Predicted


class _Search:
    def __init__(
        self,
        bench: Workbench,
        survey: Survey,
        start: Recipe,
        floor: float | None,
        max_bytes: float | None,
    ) -> None:
        self._bench, self._survey, self._start, self._max_bytes = bench, survey, start, max_bytes
        self._baseline = bench.encode(start, bench.clips)
        self.floor = worst_psnr(self._baseline) if floor is None else floor
        self._hardest = hardest_clips(bench, start, bench.clips, 2)
        by_size = sorted(
            zip(self._baseline, bench.clips, strict=True), key=lambda pair: pair[0].bytes
        )
        pixels = statistics.fmean(clip.master.pixels for clip in bench.clips)
        count = max(_FEW_CLIPS, int(_FEW_PIXELS / pixels))
        places = {(2 * n + 1) * len(by_size) // (2 * count) for n in range(count)}
        self._few = [by_size[place][1] for place in sorted(places)]
        self._baseline_cpu = statistics.fmean(bench.time([start], bench.clips, rounds=1)[0])
        self.found: dict[Recipe, Candidate] = {}

    def total(self, values: Sequence[float]) -> float:
        return self._survey.total([clip.source for clip in self._bench.clips], values)

    def _measure(self, recipes: list[Recipe], clips: Sequence[Clip], rounds: int) -> None:
        """Each is measured against the starting recipe, whose figures are known for every clip."""
        bench, recipes = self._bench, list(dict.fromkeys([self._start, *recipes]))
        is_estimate = len(clips) < len(bench.clips)
        times = [statistics.fmean(each) for each in bench.time(recipes, clips, rounds)]
        start = bench.encode(self._start, clips)
        for recipe, cpu in zip(recipes, times, strict=True):
            encodings = bench.encode(recipe, clips)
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
                worst_psnr([*encodings, *bench.encode(recipe, self._hardest)]),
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
            recipe = at_the_floor(self._bench, guess, self._hardest, self.floor)
            recipes.append(self._confirmed(recipe, self._few))
        self._measure(recipes, self._few, rounds=3)

    def _confirmed(self, recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
        """Under other settings, another clip may turn out to be the hardest."""
        while (hardest := hardest_clips(self._bench, recipe, clips, 1)[0]) not in self._hardest:
            if worst_psnr(self._bench.encode(recipe, [hardest])) >= self.floor:
                break
            self._hardest.append(hardest)
            recipe = at_the_floor(self._bench, recipe, self._hardest, self.floor)
        return recipe

    def run(self) -> Recipe:
        longest = max(len(clip.master.plan.frames) for clip in self._bench.clips)
        gops = [gop for gop in GOPS if gop < 2 * longest]
        logger.info("trying %s", counted(len(gops), "GOP"))
        self._try([(gop, *ENCODERS[0]) for gop in gops])
        logger.info("trying other encoder settings")
        near = list(dict.fromkeys(recipe.gop for recipe in self._best(3)))[:2]
        encoders = [*ENCODERS[1:], *(_THRIFTY_ENCODERS if self._max_bytes else ())]
        if self._max_bytes and near[0] > 1:  # A better encoder may fit with a shorter GOP.
            near = list(dict.fromkeys([*near, near[0] // 2]))
        self._try([(gop, preset, fast) for preset, fast in encoders for gop in near])
        logger.info("confirming the best on the whole sample")
        tested = {self._start}
        for _ in range(2):  # Once more if the estimates were wrong, and none of them holds.
            best = [recipe for recipe in self._best(len(self.found)) if recipe not in tested]
            for recipe in best[:_FINALISTS]:
                del self.found[recipe]
                tested.add(self._confirmed(recipe, self._bench.clips))
            self._measure(list(tested), self._bench.clips, rounds=3)
            first = min(tested, key=self._rank)
            if not self.found[first].misses or self.found[self._best(1)[0]].misses:
                break
        *limits, cpu = self._rank(first)
        level = [r for r in tested if self._rank(r) <= (*limits, cpu * _NOISE)]
        return min(level, key=lambda recipe: self.found[recipe].bytes)

    def predict(self, recipe: Recipe) -> Predicted:
        bench, cores = self._bench, usable_cores()
        encodings = zip(bench.clips, bench.encode(recipe, bench.clips), strict=True)
        cpu = self.total([clip.master.cpu_seconds + each.cpu_seconds for clip, each in encodings])
        times = zip(
            bench.time_sources(bench.clips), *bench.time([recipe], bench.clips, 1), strict=True
        )
        pairs = [(before, after) for before, after in times if before is not None]
        speedup = round(sum(b for b, _ in pairs) / sum(a for _, a in pairs), 1) if pairs else None
        return Predicted(self.found[recipe].bytes, round(cpu / cores, 1), cores, speedup)


def _size_limit(max_size: str | None) -> tuple[float, float]:
    """A number of bytes, and a share of the source; one of them, or both, are 0."""
    if max_size is None:
        return 0, 0
    if not (share := re.fullmatch(r"(\d+(?:\.\d+)?)%|(0?\.\d+)", max_size.strip())):
        return parse_bytes(max_size, "max_size (or a share such as 20%)"), 0
    if not float(share[1] or share[2]):
        raise UsageError(f"max_size must be above 0, not {max_size!r}")
    return 0, float(share[1]) / 100 if share[1] else float(share[2])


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
) -> Tuned:
    at_least(1, sample=sample, jobs=jobs)
    check_min_psnr(min_psnr)
    reader, picker = check_reader(reader or default_reader()), parse_sampler(sampler)
    (fixed, share), target = _size_limit(max_size), SideFile(file) if file else None
    if start.vf or start.tonemap:
        logger.warning(
            "vf and tonemap stay in the profile, but the sample is measured without them"
        )
    plain = replace(start, vf=None, tonemap=False, preset=start.x264_preset)
    with ExitStack() as stack:
        fetcher = stack.enter_context(closing(Fetcher(open_source(src), new_owner())))
        survey = Survey(fetcher, sample, seed)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vidprep-tune-"))
        crew = stack.enter_context(Crew(jobs or usable_cores(), "vidprep.evaluate.tune.master"))
        bench = Workbench(crew, folder, reader, picker, seed)
        logger.info("decoding %s", counted(len(survey.sample), "video"))
        bench.decode(survey.sample, plain, fetcher, stack)
        search = _Search(bench, survey, plain, min_psnr, fixed or share * survey.bytes or None)
        best = search.run()
        pick, predicted = search.found[best], search.predict(best)
    if target and not pick.misses:
        comment = (
            f"# From vidprep tune, for {reader} with {sampler}, at {search.floor:.1f} dB or more.\n"
        )
        target.write(
            (comment + replace(best, vf=start.vf, tonemap=start.tonemap).as_toml()).encode()
        )
    return Tuned(
        ok=not pick.misses,
        reader=reader,
        sampler=sampler,
        min_psnr=round(search.floor, 2),
        videos=survey.videos,
        sampled=len(bench.clips),
        source_bytes=survey.bytes,
        candidates=sorted(search.found.values(), key=lambda found: found.cpu_ms_per_clip),
        pick=pick,
        predicted=predicted,
    )
