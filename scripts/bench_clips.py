"""The CPU of a Clips item, against decord and torchcodec with the same crop and resize in torch."""

import argparse
import itertools
import statistics
import tempfile
import time
from functools import cache
from pathlib import Path

from measure import print_table, spread

import vidprep
from vidprep.readers.cropping import Cropping
from vidprep.readers.samplers import parse_sampler
from vidprep.workers.child import Child

CASES = {"clip4clip": ("uniform:8", "center"), "action": ("clip:16x4", "random-resized")}
READERS, SIZE = ("Clips", "decord", "torchcodec"), 224


def with_torch(reader: str, path: str, numbers: list[int], cropping: Cropping):
    import torch  # Before decord, which otherwise clashes with it.

    if reader == "decord":
        import decord

        batch = decord.VideoReader(path, num_threads=1).get_batch(numbers)
        frames = torch.from_numpy(batch.asnumpy()).permute(0, 3, 1, 2)
    else:
        from torchcodec.decoders import VideoDecoder

        frames = VideoDecoder(path, num_ffmpeg_threads=1).get_frames_at(numbers).data
    left, top, (width, height), size = cropping.view((frames.shape[3], frames.shape[2]))
    frames = frames[:, :, top : top + height, left : left + width]
    if (width, height) != size:  # In uint8 and channels last, which is torch's quickest way.
        frames = frames.contiguous(memory_format=torch.channels_last)
        frames = torch.nn.functional.interpolate(frames, size, mode="bilinear", antialias=True)
    return frames.permute(0, 2, 3, 1).contiguous()


@cache
def dataset(out: str, sampler: str, crop: str) -> vidprep.Clips:
    return vidprep.Clips(out, sampler=sampler, size=SIZE, crop=crop)


def epoch_cost(reader: str, out: str, sampler: str, crop: str, epoch: int) -> float:
    """Return the mean CPU ms of an item. Every reader gets the same frames and the same box."""
    clips, manifest, spent = dataset(out, sampler, crop), vidprep.Manifest(out), 0.0
    clips.set_epoch(epoch)
    for at, record in enumerate(manifest):
        seed = f"0 {epoch} {at}"
        picks = parse_sampler(sampler).pick(range(record.after.frames), record.after.fps, seed)
        cropping, started = Cropping((SIZE, SIZE), crop, f"{seed} box"), time.process_time()
        if reader == "Clips":
            frames = clips[at]["frames"]
        else:
            frames = with_torch(reader, manifest.path(record), picks.after, cropping)
        spent += time.process_time() - started
        assert tuple(frames.shape) == (len(picks.after), SIZE, SIZE, 3)
    return 1000 * spent / len(clips)


def main() -> None:
    import bench_clips  # The children find the function under this module's name.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch, Child() as a, Child() as b, Child() as c:
        children = dict(zip(READERS, (a, b, c), strict=True))
        for profile, case in CASES.items():
            out = vidprep.compress(options.folder, Path(scratch, profile), profile=profile).out
            times = {reader: [] for reader in READERS}
            for epoch, at in itertools.product(range(options.rounds + 1), range(len(READERS))):
                reader = READERS[(at + epoch) % len(READERS)]
                cost = children[reader].call(
                    bench_clips.epoch_cost, reader, out, *case, epoch, timeout=300
                )
                times[reader] += [cost] * bool(epoch)  # The first round only warms up.
            ours = times.pop("Clips")
            ratios = (
                spread(x / y for x, y in zip(own, ours, strict=True)) for own in times.values()
            )
            rows.append([profile, *case, f"{statistics.median(ours):.1f}", *ratios])
    print_table(["Profile", "Sampler", "Crop", "Clips, ms", "decord over that", "torchcodec"], rows)


if __name__ == "__main__":
    main()
