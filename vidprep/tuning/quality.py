"""This module finds the coarsest quantiser, so the smallest and fastest, that keeps the floors."""

import math
import statistics
from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from vidprep.recipe import Recipe
from vidprep.tuning.decoded_sample import Encoding
from vidprep.tuning.trials import Clip, TrialRunner
from vidprep.verification.inspection import DEFAULT_FRAMES

# One step of the CRF costs about so many dB, and adds about this share to 1 - cosine.
_DB_FOR_A_STEP, _COSINE_LOSS_FOR_A_STEP = 0.7, 0.12
_STEPS_TO_DOUBLE_THE_QUANTISER = 6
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


def safe_cosine(cosines: Sequence[Sequence[float]]) -> float:
    """Return the clips' mean cosine, less what `verify` might lose by drawing other frames."""
    spread = statistics.fmean(statistics.variance(own) if len(own) > 1 else 0 for own in cosines)
    error = math.sqrt(spread / sum(map(len, cosines)))
    return statistics.fmean(map(statistics.fmean, cosines)) - 2 * error


def spare_steps(
    psnr: float, min_psnr: float, cosine: float | None, min_cosine: float | None
) -> float:
    """Estimate how many steps of the CRF are left above the floors. Below one, it is negative."""
    steps = (psnr - min_psnr) / _DB_FOR_A_STEP
    if cosine is None or min_cosine is None:
        return steps
    return min(steps, math.log((1 - min_cosine) / max(1 - cosine, 1e-9)) / _COSINE_LOSS_FOR_A_STEP)


def coarser(recipe: Recipe, steps: float) -> Recipe:
    """Return a recipe whose quality is lower by at most so many steps of the CRF."""
    if recipe.codec == "mjpeg":
        qscale = math.floor(recipe.qscale * 2 ** (min(steps, 60) / _STEPS_TO_DOUBLE_THE_QUANTISER))
        return replace(recipe, qscale=min(max(qscale, 1), 31))
    halves = min(max(math.floor((recipe.crf + steps) * 2), 2), 102)
    return replace(recipe, crf=halves / 2 if halves % 2 else halves // 2)


def coarsest(recipe: Recipe, margin_of: Callable[[Recipe], float]) -> Recipe:
    """Return the recipe at the lowest quality that has steps to spare, or else at the nearest."""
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
    runner: TrialRunner, recipe: Recipe, clips: Sequence[Clip], count: int
) -> list[Clip]:
    psnrs = dict(zip(clips, map(safe_psnr, runner.encode(recipe, clips)), strict=True))
    return sorted(psnrs, key=psnrs.__getitem__)[:count]
