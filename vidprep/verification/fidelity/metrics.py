"""Image metrics such as PSNR, SSIM and blockiness, and the conversions that they need."""

import math
from typing import Any, TypeAlias

import av
import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
Plane: TypeAlias = NDArray[Any]
MAX_PSNR = 100.0
# The weights of red and blue in luma.
MATRICES = {"BT.601": (0.299, 0.114), "BT.709": (0.2126, 0.0722), "BT.2020": (0.2627, 0.0593)}


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
    # Planar RGB, which the scaler takes at full colour resolution.
    planar = frame.reformat(format="gbrp", threads=1)
    scaled = planar.reformat(width, height, interpolation="BICUBIC", threads=1)
    return scaled.reformat(format="rgb24", threads=1).to_ndarray().astype(np.uint8, copy=False)


def to_yuv(matrix: str) -> Plane:
    red, blue = MATRICES[matrix]
    weights = np.array([red, 1 - red - blue, blue])
    unit = np.eye(3)
    return np.array(
        [weights, (unit[2] - weights) / (2 - 2 * blue), (unit[0] - weights) / (2 - 2 * red)]
    )


def luma(pixels: Pixels, matrix: str) -> Plane:
    """Return luma on video's scale of 16 to 235, so that PSNR compares with an encoder's own."""
    weights = (to_yuv(matrix)[0] * 219 / 255).astype(np.float32)
    plane: Plane = pixels.astype(np.float32) @ weights + 16
    return plane


def squared_error(one: Plane, other: Plane) -> float:
    return float(np.mean(np.square(one - other)))


def psnr(error: float) -> float:
    return min(MAX_PSNR, 10 * math.log10(255**2 / error)) if error > 0 else MAX_PSNR


def block_means(plane: Plane, side: int) -> Plane:
    side = min(side, *plane.shape[:2])
    rows, columns = plane.shape[0] // side, plane.shape[1] // side
    blocks = plane[: rows * side, : columns * side].reshape(
        rows, side, columns, side, *plane.shape[2:]
    )
    means: Plane = blocks.mean(axis=(1, 3), dtype=np.float64)
    return means


def ssim(one: Plane, other: Plane) -> float:
    """Return SSIM over windows of 8x8 that overlap by half, as x264 and FFmpeg compute it."""

    def windows(plane: Plane) -> Plane:
        means = block_means(plane, 4)
        if min(means.shape) < 2:
            return means
        result: Plane = (means[1:, 1:] + means[:-1, 1:] + means[1:, :-1] + means[:-1, :-1]) / 4
        return result

    mean_one, mean_other = windows(one), windows(other)
    variances = windows(one * one + other * other) - mean_one**2 - mean_other**2
    covariance = windows(one * other) - mean_one * mean_other
    dark, flat = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    brightness = (2 * mean_one * mean_other + dark) / (mean_one**2 + mean_other**2 + dark)
    return float(np.mean(brightness * (2 * covariance + flat) / (variances + flat)))


def correlation(one: Plane, other: Plane) -> float:
    """Return the correlation of two planes' 8x8 block means, which compression hardly changes."""
    first, second = (means - means.mean() for means in (block_means(one, 8), block_means(other, 8)))
    norm = math.sqrt(float(np.sum(first**2) * np.sum(second**2)))
    return float(np.sum(first * second)) / norm if norm else 0.0


def blockiness(plane: Plane) -> float:
    """Return the ratio of edge strength on the 8-pixel block grid to that off it; 1 means none."""
    ratios = []
    for lines in (plane, plane.T):
        steps = np.abs(np.diff(lines, axis=1)).mean(axis=0) + 0.05
        if len(steps) >= 16:
            ratios.append(steps[7::8].mean() / np.delete(steps, np.s_[7::8]).mean())
    return float(np.mean(ratios)) if ratios else 1.0


def with_tones_of(plane: Plane, model: Plane) -> Plane:
    """Return `plane` with its histogram matched to that of `model`."""
    levels = np.linspace(0, 1, 65)
    mapped: Plane = np.interp(plane, np.quantile(plane, levels), np.quantile(model, levels))
    return mapped
