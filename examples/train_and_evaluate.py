"""Train a small 3D network on class folders, and evaluate it with views.

Run: torchrun --nproc-per-node 2 train_and_evaluate.py FOLDER

It compresses FOLDER/train and FOLDER/val. If FOLDER is new, it first makes toy videos there.
"""

import sys
from pathlib import Path

import av
import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, Subset

import vidprep

MOTIONS = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}


def make_videos(folder: Path, count: int, chance: np.random.Generator) -> None:
    """Write videos of drifting blocks. A class is a direction, which no single frame shows."""
    for number in range(count):
        name, (down, right) = list(MOTIONS.items())[number % len(MOTIONS)]
        blocks = chance.integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        (folder / name).mkdir(parents=True, exist_ok=True)
        with av.open(folder / name / f"{number}.mp4", "w") as file:
            stream = file.add_stream("libx264", 30, width=64, height=48)
            for step in range(30):
                pixels = np.roll(blocks, (step * down, step * right), (0, 1))
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            file.mux(stream.encode())


def as_input(frames: torch.Tensor) -> torch.Tensor:
    """Turn uint8 `[..., N, H, W, 3]` into floats of the shape `[clips, 3, N, H, W]`."""
    return frames.flatten(0, -5).permute(0, 4, 1, 2, 3) / 127.5 - 1


def train(model: nn.Module, clips: vidprep.Clips) -> None:
    sampler = DistributedSampler(clips)
    loader = DataLoader(clips, 8, sampler=sampler, num_workers=1, persistent_workers=True)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(25):
        sampler.set_epoch(epoch)
        for batch in loader:
            loss = nn.functional.cross_entropy(model(as_input(batch["frames"])), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


@torch.no_grad()
def evaluate(model: nn.Module, clips: vidprep.Clips) -> list[int]:
    """Return how many videos were right, and how many there were, over all processes."""
    # DistributedSampler would pad the shares to one length, and so count some videos twice.
    share = Subset(clips, range(dist.get_rank(), len(clips), dist.get_world_size()))
    counts = torch.zeros(2, dtype=torch.int64)
    for batch in DataLoader(share, 4):
        scores = model(as_input(batch["frames"])).softmax(1)
        guesses = scores.unflatten(0, batch["frames"].shape[:2]).mean(1).argmax(1)
        counts += torch.tensor([(guesses == batch["label"]).sum(), len(guesses)])
    dist.all_reduce(counts)
    return counts.tolist()


def main(root: Path) -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    if dist.get_rank() == 0:
        for split, count in (("train", 64), ("val", 21)):
            if not (root / split).exists():
                make_videos(root / split, count, np.random.default_rng(count))
            assert vidprep.compress(root / split, profile="action").ok
    dist.barrier()

    common = {"sampler": "clip:4x2", "size": 32, "labels": "folder"}
    training = vidprep.Clips(root / "train_compressed", resize=40, crop="random", **common)
    validation = vidprep.Clips(root / "val_compressed", resize=40, views="2x3", **common)
    assert training.classes == validation.classes
    model = nn.Sequential(
        *(nn.Conv3d(3, 16, 3, (1, 2, 2)), nn.BatchNorm3d(16), nn.ReLU()),
        *(nn.Conv3d(16, 32, 2), nn.BatchNorm3d(32), nn.ReLU()),
        *(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(32, len(training.classes))),
    )
    train(nn.parallel.DistributedDataParallel(model), training)
    right, videos = evaluate(model.eval(), validation)
    if dist.get_rank() == 0:
        print(f"{right} of {videos} videos are right, among the classes {training.classes}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
