"""This module finds the highest CRF, so the smallest and fastest, that keeps the PSNR floor."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from vidprep.recipe import Recipe
from vidprep.tuning.decoded_sample import Encoding
from vidprep.tuning.trials import Clip, TrialRunner
from vidprep.verification.inspection import DEFAULT_FRAMES

_DB_FOR_A_CRF_STEP = 0.7
_LOWEST, _HIGHEST = 1, 51
_ATTEMPTS = 6


def safe_psnr(encoding: Encoding) -> float:
    """Return the mean PSNR, less what `verify` might lose by drawing other frames."""
    psnrs = encoding.psnrs
    # Its frames are spread evenly too, so only the change between neighbours is chance.
    steps = [min(abs(after - before), 6) for before, after in pairwise(psnrs)]
    spread = math.sqrt(statistics.fmean(step**2 for step in steps or [0]) / 2)
    return statistics.fmean(psnrs) - 2 * spread / math.sqrt(DEFAULT_FRAMES)


def worst_psnr(encodings: Sequence[Encoding]) -> float:
    return min(map(safe_psnr, encodings))


def with_crf(recipe: Recipe, crf: float) -> Recipe:
    halves = min(max(math.floor(crf * 2), _LOWEST * 2), _HIGHEST * 2)
    return replace(recipe, crf=halves / 2 if halves % 2 else halves // 2)


def with_highest_crf(
    runner: TrialRunner, recipe: Recipe, hardest: Sequence[Clip], floor: float
) -> Recipe:
    """Return the recipe at the highest CRF that keeps the floor, or else at the nearest to it."""
    margins: dict[Recipe, float] = {}
    while recipe not in margins and len(margins) < _ATTEMPTS:
        margin = margins[recipe] = worst_psnr(runner.encode(recipe, hardest)) - floor
        step = margin / _DB_FOR_A_CRF_STEP
        if len(margins) > 1 and not any(value >= 0 for value in margins.values()):
            step *= len(margins)  # Quality levels off towards the top.
        recipe = with_crf(recipe, recipe.crf + step)
    passing = [tried for tried, margin in margins.items() if margin >= 0]
    if passing:
        return max(passing, key=lambda tried: tried.crf)
    return max(margins, key=margins.__getitem__)


def hardest_clips(
    runner: TrialRunner, recipe: Recipe, clips: Sequence[Clip], count: int
) -> list[Clip]:
    psnrs = dict(zip(clips, map(safe_psnr, runner.encode(recipe, clips)), strict=True))
    return sorted(psnrs, key=psnrs.__getitem__)[:count]
