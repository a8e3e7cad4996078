"""Reading with the real qwen-vl-utils. Call these in a child process."""

import sys
from functools import cache
from pathlib import Path

PATCHES = {"qwen2.5-vl": 14, "qwen3-vl": 16}
TORCHVISION = Path(sys.prefix, "torchvision")
"""scripts/setup keeps torchvision here, since transformers would fail on importing it."""


@cache
def vision_process():
    import torch

    # Beside a CPU build of torch, torchvision's compiled operators do not load, and its import then
    # fails on these two. Qwen uses only its resize, which is Python.
    if "+cpu" in torch.__version__:
        for name in ("nms", "qnms"):
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)
    sys.path.append(str(TORCHVISION))
    from qwen_vl_utils import vision_process

    return vision_process


def read(path, profile):
    arguments = {"video": str(path)}, PATCHES[profile], True, True
    (frames, facts), rate = vision_process().fetch_video(*arguments)
    indices = list(facts["frames_indices"])
    return {
        "frames": frames.permute(0, 2, 3, 1).byte().numpy(),
        "indices": indices,
        "times": [index / facts["fps"] for index in indices],
        "rate": rate,
    }


def numbers_and_size(total, count, width, height):
    """Return the frame numbers and the size that Qwen3-VL takes of a video."""
    import torch

    most = min(768 * 32**2, 128_000 * 32**2 * 0.9 / count * 2)
    size = vision_process().smart_resize(height, width, 32, 128 * 32**2, most)
    return torch.linspace(0, total - 1, count).round().long().tolist(), size[::-1]
