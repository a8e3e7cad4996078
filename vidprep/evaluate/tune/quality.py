"""The highest CRF at which every video keeps the floor. A higher one is both smaller and faster."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from vidprep.evaluate.inspection import DEFAULT_FRAMES
from vidprep.evaluate.tune.master import Encoding
from vidprep.evaluate.tune.workbench import Clip, Workbench
from vidprep.recipe import Recipe

_DB_FOR_A_CRF_STEP = 0.7
_LOWEST, _HIGHEST = 1, 51
_ATTEMPTS = 6


def sure_psnr(encoding: Encoding) -> float:
    """The mean, less what `verify` might lose by drawing other frames."""
    psnrs = encoding.psnrs
    # Its frames are spread evenly too, so only the change between neighbours is chance.
    steps = [min(abs(after - before), 6) for before, after in pairwise(psnrs)]
    spread = math.sqrt(statistics.fmean(step**2 for step in steps or [0]) / 2)
    return statistics.fmean(psnrs) - 2 * spread / math.sqrt(DEFAULT_FRAMES)


def worst_psnr(encodings: Sequence[Encoding]) -> float:
    return min(map(sure_psnr, encodings))


def with_crf(recipe: Recipe, crf: float) -> Recipe:
    halves = min(max(math.floor(crf * 2), _LOWEST * 2), _HIGHEST * 2)
    return replace(recipe, crf=halves / 2 if halves % 2 else halves // 2)


def at_the_floor(bench: Workbench, recipe: Recipe, hardest: Sequence[Clip], floor: float) -> Recipe:
    """If no CRF reaches the floor, the one that comes nearest."""
    margins: dict[Recipe, float] = {}
    while recipe not in margins and len(margins) < _ATTEMPTS:
        margin = margins[recipe] = worst_psnr(bench.encode(recipe, hardest)) - floor
        step = margin / _DB_FOR_A_CRF_STEP
        if len(margins) > 1 and not any(value >= 0 for value in margins.values()):
            step *= len(margins)  # Quality levels off towards the top.
        recipe = with_crf(recipe, recipe.crf + step)
    passing = [tried for tried, margin in margins.items() if margin >= 0]
    if passing:
        return max(passing, key=lambda tried: tried.crf)
    return max(margins, key=margins.__getitem__)


def hardest_clips(
    bench: Workbench, recipe: Recipe, clips: Sequence[Clip], count: int
) -> list[Clip]:
    psnrs = dict(zip(clips, map(sure_psnr, bench.encode(recipe, clips)), strict=True))
    return sorted(psnrs, key=psnrs.__getitem__)[:count]
