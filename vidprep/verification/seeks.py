"""The check that a reader's seeks give the frames that a sequential decode gives."""

from collections.abc import Sequence

import numpy as np

from vidprep import heartbeat
from vidprep.readers.backends import BACKENDS, Reader, approximate_torchcodec
from vidprep.verification.fidelity import metrics
from vidprep.verification.fidelity.metrics import Pixels, Plane
from vidprep.verification.fidelity.reference_readers import shown_frames

_THUMBNAIL = 48, 48


def _thumbnail(pixels: Pixels) -> Plane:
    """Return a frame's luma at 48x48 less its mean, so that readers' colour conversions agree."""
    stride = max(1, min(pixels.shape[:2]) // (3 * _THUMBNAIL[0]))  # For speed.
    plane = metrics.luma(metrics.resize(pixels[::stride, ::stride], *_THUMBNAIL), "BT.601")
    levelled: Plane = plane - plane.mean()
    return levelled


def wrong_seeks(path: str, reader: Reader, indices: Sequence[int]) -> dict[int, int | None]:
    """Seek to each index. Map each miss to the frame number that came, or to None if none did."""
    given: dict[int, Plane] = {}
    wrong: dict[int, int | None] = {}
    with reader(path, None, 1) as read:
        for index in indices:
            heartbeat.beat()
            try:
                given[index] = _thumbnail(read([index])[0])
            except (IndexError, RuntimeError, StopIteration):
                wrong[index] = None
    if not given:
        return wrong
    stack = np.stack(list(given.values()))
    errors = np.array(
        [np.square(stack - _thumbnail(pixels)).mean(axis=(1, 2)) for pixels in shown_frames(path)]
    )
    for index, by_frame in zip(given, errors.T, strict=True):
        if index >= len(by_frame) or by_frame[index] > 1.5 * by_frame.min() + 0.05:
            wrong[index] = int(by_frame.argmin())
    return wrong


def describe_seeks(path: str, name: str, indices: Sequence[int]) -> tuple[list[str], list[str]]:
    """Return (problems, notes) on reader `name`'s wrong seeks. Notes are of approximate mode."""

    def describe(label: str, reader: Reader) -> list[str]:
        if not (wrong := wrong_seeks(path, reader, indices)):
            return []
        asked, given = next(iter(wrong.items()))
        gives = "no frame" if given is None else f"frame {given}"
        return [
            f"{label} seeks wrongly in the output ({len(wrong)} of {len(indices)} frames): "
            f"it gives {gives} for frame {asked}. If the rate varies, compress with fps 'even'"
        ]

    is_torchcodec = name == "torchcodec"
    notes = (
        describe("torchcodec's approximate mode", approximate_torchcodec) if is_torchcodec else []
    )
    return describe(name, BACKENDS[name]), notes
