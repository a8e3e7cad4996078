"""Diagnosis of wrong orientation, colour or quality, by trying likely mistakes on source frames."""

import statistics
from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

from vidprep.verification.fidelity import metrics
from vidprep.verification.fidelity.metrics import Pixels, Plane

DEFAULT_MIN_PSNR = 30.0
_TURNS: dict[str, Callable[[Pixels], Pixels]] = {
    "mirrored left to right": lambda pixels: pixels[:, ::-1],
    "mirrored top to bottom": lambda pixels: pixels[::-1],
    "rotated by 180 degrees": lambda pixels: pixels[::-1, ::-1],
    "rotated by 90 degrees clockwise": lambda pixels: np.rot90(pixels, -1),
    "rotated by 90 degrees anticlockwise": np.rot90,
    "mirrored and rotated": lambda pixels: pixels.swapaxes(0, 1),
    "mirrored and rotated back": lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
}
# In levels from 0 to 255, averaged over 8x8 blocks so that compression noise cancels out.
_VISIBLE_COLOUR_ERROR = 1.5
_GROSS_COLOUR_ERROR = 10
# A wrong matrix or range changes the saturation by up to this share, and has its own message.
_SATURATION_TOLERANCE = 0.17
# An encoder that only smooths grain away leaves a grid too, but keeps the means of small blocks.
_COARSE_PSNR = 37.0

FramePair = tuple[Pixels, Pixels]
"""An output frame, and the source frame of the same moment at the same size."""


def _mean_error(pairs: Sequence[FramePair], matrix: str) -> float:
    return statistics.fmean(
        metrics.squared_error(metrics.luma(output, matrix), metrics.luma(source, matrix))
        for output, source in pairs
    )


def wrong_orientation(pairs: Sequence[FramePair], matrix: str) -> str | None:
    error = _mean_error(pairs, matrix)
    if error < 8:
        return None
    height, width = pairs[0][0].shape[:2]

    def turned(name: str) -> float:
        turn = _TURNS[name]
        return _mean_error([(a, metrics.resize(turn(b), width, height)) for a, b in pairs], matrix)

    best = min(_TURNS, key=turned)
    return f"the picture is {best}" if turned(best) < error / 3 else None


def another_video(lumas: Sequence[tuple[Plane, Plane]]) -> str | None:
    error = statistics.median(metrics.squared_error(*pair) for pair in lumas)
    likeness = statistics.median(metrics.correlation(*pair) for pair in lumas)
    if (metrics.psnr(error) < 24 and likeness < 0.85) or metrics.psnr(error) < 14:
        return "the content differs: it looks like another video"
    return None


def _wrong_saturation(output: Plane, source: Plane) -> str | None:
    chroma, source_chroma = (blocks @ metrics.to_yuv("BT.601")[1:].T for blocks in (output, source))
    strength = float(np.sqrt(np.square(source_chroma).sum(axis=1).mean()))
    if strength < _VISIBLE_COLOUR_ERROR:
        return None
    gain = float((chroma * source_chroma).sum() / np.square(source_chroma).sum())
    if abs(gain - 1) <= _SATURATION_TOLERANCE + _VISIBLE_COLOUR_ERROR / strength:
        return None
    return f"wrong saturation: the colours have {gain:.0%} of the source's strength"


def wrong_colours(pairs: Sequence[FramePair]) -> str | None:
    output, source = (
        np.concatenate([metrics.block_means(pair[side], 8).reshape(-1, 3) for pair in pairs])
        for side in (0, 1)
    )

    def distance(guess: Plane, truth: Plane = output) -> float:
        difference = np.clip(guess, 0, 255) - truth
        # Converters round differently, which moves a whole picture by a level or so.
        difference -= np.clip(difference.mean(axis=0), -1.5, 1.5)
        return float(np.sqrt(np.mean(np.square(difference))))

    if saturation := _wrong_saturation(output, source):
        return saturation
    error = distance(source)
    if error < _VISIBLE_COLOUR_ERROR:
        return None
    mistakes = {
        f"wrong colour matrix: {coded} read as {read}": source
        @ (np.linalg.inv(metrics.to_yuv(read)) @ metrics.to_yuv(coded)).T
        for coded, read in permutations(metrics.MATRICES, 2)
    }
    mistakes["wrong colour range: limited read as full"] = source * 219 / 255 + 16
    mistakes["wrong colour range: full read as limited"] = (source - 16) * 255 / 219
    best = min(mistakes, key=lambda name: distance(mistakes[name]))
    if distance(mistakes[best]) < 0.7 * error:
        return f"{best} (colours are {error:.1f} levels off)"
    tint = (output - source) - (output - source).mean(axis=1, keepdims=True)
    if np.sqrt(np.mean(np.square(tint))) > _GROSS_COLOUR_ERROR:
        return f"the colours are {error:.1f} levels off"
    return None


def low_quality(
    lumas: Sequence[tuple[Plane, Plane]], psnr: float, floor: float | None
) -> str | None:
    """Return a message if `psnr` is under `floor`; with None, if under 30 dB or very blocky."""
    grid = statistics.median(metrics.blockiness(a) / metrics.blockiness(b) for a, b in lumas)
    if psnr < (limit := DEFAULT_MIN_PSNR if floor is None else floor):
        what = "heavy blocking or blur" if psnr < DEFAULT_MIN_PSNR else "too much loss"
        return f"low quality, {what}: PSNR is {psnr:.1f} dB, below {limit:g}"
    coarse = statistics.fmean(
        metrics.squared_error(metrics.block_means(a, 4), metrics.block_means(b, 4))
        for a, b in lumas
    )
    if floor is None and psnr < 35 and grid > 1.8 and metrics.psnr(coarse) < _COARSE_PSNR:
        return f"low quality, heavy blocking: block edges are {grid:.1f} times the source's"
    return None
