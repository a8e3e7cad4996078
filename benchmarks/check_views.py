"""Clips' views against mmaction2's own test pipeline: frame numbers, pixels and CPU.

It needs mmaction2 1.2, with mmengine and mmcv-lite 2.1.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_table, spread

import vidprep
from vidprep.loading.views import Views
from vidprep.readers.samplers import parse_sampler

SAMPLINGS = [
    ("clip:16x4", 10, {"clip_len": 16, "frame_interval": 4, "num_clips": 10}),
    ("clip:16x4", 1, {"clip_len": 16, "frame_interval": 4, "num_clips": 1}),
    ("clip:32x2", 4, {"clip_len": 32, "frame_interval": 2, "num_clips": 4}),
    ("clip:1x1", 25, {"clip_len": 1, "num_clips": 25}),
    ("uniform:8", 1, {"clip_len": 1, "num_clips": 8}),
    ("uniform:25", 1, {"clip_len": 1, "num_clips": 25}),
    ("uniform:12", 2, {"clip_len": 1, "num_clips": 12, "twice_sample": True}),
]


def transforms():
    import torch  # noqa: F401 (before decord, which otherwise clashes with it)
    from mmaction.datasets import transforms

    return transforms


def check_numbers() -> None:
    for (sampler, clips, settings), count in itertools.product(SAMPLINGS, range(1, 401)):
        step = transforms().SampleFrames(test_mode=True, **settings)
        theirs = step({"total_frames": count, "start_index": 0})["frame_inds"].tolist()
        ours = Views(clips, 1).frame_numbers(parse_sampler(sampler), count)
        assert [*itertools.chain(*ours)] == theirs, (sampler, clips, count)
    print(f"The same frames for each length from 1 to 400, in {len(SAMPLINGS)} samplings\n")


def pipeline(clips: int, crops: int, size: int, resize: int):
    """Return mmaction2's test pipeline as a function from a path to `[views, 3, N, H, W]`."""
    known = transforms()
    steps = [
        known.DecordInit(),
        known.SampleFrames(clip_len=16, frame_interval=4, num_clips=clips, test_mode=True),
        known.DecordDecode(),
        known.Resize(scale=(-1, resize)),
        (known.ThreeCrop if crops == 3 else known.CenterCrop)(crop_size=size),
        known.FormatShape(input_format="NCTHW"),
    ]

    def read(path: str) -> np.ndarray:
        results = {"filename": path, "start_index": 0, "modality": "RGB"}
        for step in steps:
            results = step(results)
        return results["imgs"]

    return read


def compare(out: str, rounds: int, clips: int, crops: int, size: int, resize: int) -> list[str]:
    views, manifest = f"{clips}x{crops}", vidprep.Manifest(out)
    dataset = vidprep.Clips(out, sampler="clip:16x4", size=size, resize=resize, views=views)
    theirs, costs, errors = pipeline(clips, crops, size, resize), np.zeros((rounds, 2)), []
    for number, (at, record) in itertools.product(range(rounds), enumerate(manifest)):
        results = [None, None]
        for side in (0, 1)[:: -1 if (number + at) % 2 else 1]:
            started = time.process_time()
            results[side] = theirs(manifest.path(record)) if side else dataset[at]["frames"]
            costs[number, side] += time.process_time() - started
        if not number:  # Its views go crop by crop, with the middle one last.
            other = results[1].reshape(crops, clips, 3, 16, size, size)[[0, 2, 1][:crops]]
            other = other.transpose(1, 0, 3, 4, 5, 2).reshape(results[0].shape)
            errors.append(np.abs(other[:, ::5].astype(np.int16) - results[0][:, ::5]).mean())
    milliseconds = spread(1000 * costs[:, 0] / len(dataset), 0)
    return [
        views,
        f"{size} of {resize}",
        milliseconds,
        spread(costs[:, 0] / costs[:, 1]),
        spread(errors),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    check_numbers()
    with tempfile.TemporaryDirectory() as scratch:
        out = vidprep.compress(options.folder, scratch, profile="action").out
        cases = (10, 3, 256, 256), (10, 3, 224, 224), (1, 1, 224, 256)
        rows = [compare(out, options.rounds, *case) for case in cases]
    print_table(["Views", "Size", "CPU ms", "Over mmaction2's", "Mean difference, of 255"], rows)


if __name__ == "__main__":
    main()
