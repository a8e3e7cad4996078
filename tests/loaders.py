"""Reading with the real qwen-vl-utils and transformers. Call these in a child process."""

import sys
from functools import cache
from pathlib import Path

PATCHES = {"qwen2.5-vl": 14, "qwen3-vl": 16}
PROCESSORS = {
    "qwen2.5-vl-hf": (
        "Qwen2VLVideoProcessor",
        {"size": {"shortest_edge": 3136, "longest_edge": 12845056}, "fps": 2},
    ),
    "qwen3-vl-hf": (
        "Qwen3VLVideoProcessor",
        {"size": {"shortest_edge": 4096, "longest_edge": 25165824}},
    ),
    "smolvlm2": (
        "SmolVLMVideoProcessor",
        {
            "max_image_size": {"longest_edge": 512},
            "video_sampling": {"fps": 1, "max_frames": 64, "video_size": {"longest_edge": 512}},
        },
    ),
    "llava": ("LlavaOnevisionVideoProcessor", {"num_frames": 8}),
}
"""The video processors of transformers, with the settings of their published checkpoints."""
TORCHVISION = Path(sys.prefix, "torchvision")
"""scripts/setup keeps torchvision here, since transformers would fail on importing it."""


@cache
def load_torchvision():
    import torch

    # Beside a CPU build of torch, torchvision's compiled operators do not load, and its import then
    # fails on these two. The loaders use only its transforms, which are Python.
    if "+cpu" in torch.__version__:
        for name in ("nms", "qnms"):
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)
    sys.path.append(str(TORCHVISION))


def vision_process():
    load_torchvision()
    from qwen_vl_utils import vision_process

    return vision_process


def processor(profile, **settings):
    load_torchvision()
    import transformers

    name, published = PROCESSORS[profile]
    return getattr(transformers, name)(**published | settings)


def take(path, profile, settings=()):
    """Return the shape, frame numbers, times and rate that a profile's loader gives its model."""
    if profile in PATCHES:
        arguments = {"video": str(path), **dict(settings)}, PATCHES[profile], True, True
        (frames, facts), rate = vision_process().fetch_video(*arguments)
        shape, indices, fps = tuple(frames.shape), list(facts["frames_indices"]), facts["fps"]
        duration = facts["total_num_frames"] / fps
    else:
        call = processor(profile, **dict(settings))
        found = call(str(path), do_sample_frames=True, return_metadata=True, return_tensors="pt")
        (facts,) = found.pop("video_metadata")
        grid = found.get("video_grid_thw")
        shape = [tuple(each.shape) for each in found.values()], grid is None or grid.tolist()
        indices, fps = [int(index) for index in facts.frames_indices], facts.fps
        rate, duration = facts.sampled_fps, facts.duration
    times = [index / fps for index in indices]
    return {"shape": shape, "indices": indices, "times": times, "rate": rate, "duration": duration}


def differences(source, output, record, profile, settings=()):
    """Return in words how the loader's input from an output differs from that from its source."""
    before, after = (take(path, profile, settings) for path in (source, output))
    shown = record.source_frames or range(record.after.frames)
    lag = max(abs(a - b) for a, b in zip(before["times"], after["times"], strict=False))
    checks = {
        f"{after['shape']} is not {before['shape']}": after["shape"] == before["shape"],
        "the frames differ": [shown[k] for k in after["indices"]] == before["indices"],
    }
    if profile.startswith("qwen3"):
        checks[f"times are {lag:.3f} s off"] = lag <= 1 / record.before.fps
    elif profile.startswith("qwen2"):
        words = f"the rate {after['rate']} is not {before['rate']}"
        checks[words] = abs(after["rate"] / before["rate"] - 1) < 0.002
    elif profile == "smolvlm2":
        told = [[*map(int, (each["duration"], *each["times"]))] for each in (before, after)]
        checks[f"the prompt's seconds are {told[1]}, not {told[0]}"] = told[0] == told[1]
    return [words for words, holds in checks.items() if not holds]


def frames_taken(profile, videos):
    """Return the frame numbers that a processor takes of each video's (frames, seconds)."""
    call = processor(profile)
    from transformers.video_utils import VideoMetadata

    found = (VideoMetadata(total, total / seconds, duration=seconds) for total, seconds in videos)
    return [call.sample_frames(facts).tolist() for facts in found]


def sizes_given(profile, budgets, videos):
    """Return the size to which a Qwen loader scales each video's (width, height, frames)."""
    import torch

    def size(width, height, frames):
        video = torch.zeros(1, 3, height, width, dtype=torch.uint8).expand(frames, -1, -1, -1)
        if profile in PATCHES:
            module = vision_process()
            module.VIDEO_READER_BACKENDS["given"] = lambda _: (video[:, :1], {}, 2)
            module.get_video_reader_backend = lambda: "given"
            found = module.fetch_video({"video": "", **budgets}, PATCHES[profile])
        else:
            call = processor(profile, **budgets)
            factor, pairs = 2 * call.patch_size, call.temporal_patch_size
            found = call.resize(video[None, :, :1], call.size, 0, factor, pairs)
        return found.shape[-1], found.shape[-2]

    return [size(*video) for video in videos]


def numbers_and_size(total, count, width, height):
    """Return the frame numbers and the size that qwen-vl-utils takes of a video for Qwen3-VL."""
    import torch

    most = min(768 * 32**2, 128_000 * 32**2 * 0.9 / count * 2)
    size = vision_process().smart_resize(height, width, 32, 128 * 32**2, most)
    return torch.linspace(0, total - 1, count).round().long().tolist(), size[::-1]
