"""The CPU of a Clips item: against its decoding alone, and other readers with the same crop."""

import argparse
import io
import itertools
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import av
from measure import print_table, spread

import vidprep
from vidprep.readers.cropping import Cropping
from vidprep.readers.direct import needed_packets
from vidprep.readers.mp4_index import read_index
from vidprep.readers.samplers import parse_sampler
from vidprep.workers.child import Child

CASES = {
    "clip4clip": ("uniform:8", "center"),
    "fastest": ("uniform:8", "center"),
    "action": ("clip:16x4", "random-resized"),
}
READERS, SIZE = ("Clips", "decoding alone", "decord", "torchcodec", "SPDL"), 224


@cache
def opened(path: str):
    """Return an output's open decoder, index and packets, so that only decoding is left to do."""
    container, file = av.open(path), io.BytesIO(Path(path).read_bytes())
    (stream,) = container.streams.video
    stream.codec_context.thread_count = 1
    packets = [each for each in container.demux(stream) if each.size]
    return container, stream.codec_context, file, read_index(file), packets


def decode_alone(path: str, numbers: list[int]) -> None:
    _, decoder, file, index, packets = opened(path)
    for at in needed_packets(file, index, sorted(set(numbers))):
        decoder.decode(packets[at])


def with_spdl(path: str, numbers: list[int], cropping: Cropping):
    import spdl.io

    packets, distinct = spdl.io.demux_video(path), sorted(set(numbers))
    left, top, (width, height), size = cropping.view((packets.width, packets.height))
    scale = f"scale={size[0]}:{size[1]}:flags=bilinear," if (width, height) != size else ""
    frames = spdl.io.sample_decode_video(
        packets,
        distinct,
        decode_config=spdl.io.decode_config(decoder_options={"threads": "1"}),
        filter_desc=f"crop={width}:{height}:{left}:{top},{scale}format=rgb24",
    )
    pixels = spdl.io.to_numpy(spdl.io.convert_frames(frames))
    return pixels if distinct == numbers else pixels[[distinct.index(n) for n in numbers]]


def with_torch(reader: str, path: str, numbers: list[int], cropping: Cropping, shape=(-1, -1)):
    import torch  # Before decord, which otherwise clashes with it.

    if reader == "decord":
        import decord

        # Its quickest way with a large source is to scale as it decodes.
        batch = decord.VideoReader(path, width=shape[0], height=shape[1], num_threads=1).get_batch(
            numbers
        )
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
    return vidprep.Clips(out, sampler=sampler, size=SIZE, crop=crop, seed=0)


def epoch_cost(
    reader: str, out: str, sampler: str, crop: str, epoch: int, sources: Path | None = None
) -> float:
    """Return the mean CPU ms of an item. Every reader gets the same frames and the same box.

    With `sources`, decord or torchcodec reads those frames from the videos in that folder.
    """
    clips, manifest, spent = dataset(out, sampler, crop), vidprep.Manifest(out), 0.0
    clips.set_epoch(epoch)
    for at, record in enumerate(manifest):
        seed = f"0 {epoch} {at}"
        picks = parse_sampler(sampler).pick(range(record.after.frames), record.after.fps, seed)
        cropping, started = Cropping((SIZE, SIZE), crop, f"{seed} box"), time.process_time()
        if reader == "Clips":
            frames = clips[at]["frames"]
        elif reader == "decoding alone":
            frames = decode_alone(manifest.path(record), picks.after)
        elif reader == "SPDL":
            frames = with_spdl(manifest.path(record), picks.after, cropping)
        elif sources:
            numbers = [manifest.source_frame(record.source, number) for number in picks.after]
            shape = record.after.width, record.after.height
            frames = with_torch(reader, str(sources / record.source), numbers, cropping, shape)
        else:
            frames = with_torch(reader, manifest.path(record), picks.after, cropping)
        spent += time.process_time() - started
        assert frames is None or tuple(frames.shape) == (len(picks.after), SIZE, SIZE, 3)
    return 1000 * spent / len(clips)


def main() -> None:
    import bench_clips  # The children find the function under this module's name.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    options, rows = parser.parse_args(), []
    readers = [reader for reader in READERS if reader != "SPDL" or find_spec("spdl")]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        children = {reader: stack.enter_context(Child()) for reader in readers}
        for profile, case in CASES.items():
            out = vidprep.compress(options.folder, Path(scratch, profile), profile=profile).out
            times = {reader: [] for reader in readers}
            for epoch, at in itertools.product(range(options.rounds + 1), range(len(readers))):
                reader = readers[(at + epoch) % len(readers)]
                cost = children[reader].call(
                    bench_clips.epoch_cost, reader, out, *case, epoch, timeout=300
                )
                if epoch:  # The first round only warms up.
                    times[reader].append(cost)
            ours = times.pop("Clips")
            ratios = (
                spread(x / y for x, y in zip(own, ours, strict=True)) for own in times.values()
            )
            rows.append([profile, *case, f"{statistics.median(ours):.1f}", *ratios])
    print_table(
        ["Profile", "Sampler", "Crop", "Clips, ms", *(f"{r} over that" for r in readers[1:])], rows
    )


if __name__ == "__main__":
    main()
