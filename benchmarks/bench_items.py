"""The CPU of Clips items: with B-frames, with several clips or sound, and through a DataLoader."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import av
import bench_clips
import numpy as np
from measure import (
    ROOT,
    VIDPREP,
    Cost,
    alternate,
    checkout,
    cost_of,
    cpu_ratio,
    ffmpeg,
    print_table,
    scaled,
    videos_in,
)

import vidprep
from vidprep.media.decode import true_timeline
from vidprep.media.engine import Decoding, Engine
from vidprep.media.picture import plan_picture
from vidprep.media.probe import probe
from vidprep.profiles import load_recipe
from vidprep.workers.child import Child

# It reads one epoch for each line of its input, and prints the mean CPU ms of an item.
READ = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import vidprep
clips = vidprep.Clips(sys.argv[2], size=224, seed=0, **json.loads(sys.argv[3]))
for epoch, _ in enumerate(sys.stdin):
    clips.set_epoch(epoch)
    started = time.process_time()
    for at in range(len(clips)):
        clips[at]
    print(1000 * (time.process_time() - started) / len(clips), flush=True)
"""
# The same for all processes of a DataLoader.
LOAD = """
import sys
sys.path.insert(0, sys.argv[1])
import psutil, torch, vidprep
names = [record.source for record in vidprep.Manifest(sys.argv[2])] * 16
clips = vidprep.Clips(sys.argv[2], size=224, list=names)
loader = torch.utils.data.DataLoader(clips, 16, True, num_workers=2, persistent_workers=True)
def cpu():
    me = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (me, *me.children()))
for _ in sys.stdin:
    started = cpu()
    items = sum(len(batch["frames"]) for batch in loader)
    print(1000 * (cpu() - started) / items, flush=True)
"""
DENSE = {"sampler": "clip:16x4", "crop": "random-resized"}
ITEMS = {
    "`clip:16x4`": DENSE,
    "`clip:32x2`": DENSE | {"sampler": "clip:32x2"},
    "`uniform:8`": {"sampler": "uniform:8"},
    '`views="10x3"`': {"sampler": "clip:16x4", "views": "10x3"},
}


def clips_epochs(stack: ExitStack, tree: Path, out: Path, settings: dict, script: str = READ):
    command = [sys.executable, "-c", script, tree, out, json.dumps(settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))

    def epoch() -> Cost:
        print(file=process.stdin, flush=True)
        return Cost(float(process.stdout.readline()), 0, 0)

    return epoch


def reader_epochs(stack: ExitStack, reader: str, out: Path):
    child, epochs = stack.enter_context(Child()), iter(range(10**6))
    cost = partial(child.call, bench_clips.epoch_cost, reader, str(out), *DENSE.values())
    return lambda: Cost(cost(next(epochs), timeout=300), 0, 0)


def compared(name: str, new, old, rounds: int) -> list[str]:
    new(), old()  # To warm up.
    costs = alternate({"new": new, "old": old}, rounds).values()
    medians = (f"{statistics.median(cost.cpu for cost in own):.1f}" for own in costs)
    return [name, *medians, cpu_ratio(*costs)]


def luma_psnrs(folder: Path, out: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's PSNR against the frame that the encoder got, and its picture type."""
    found, manifest = [], vidprep.Manifest(out)
    for record in manifest:
        source = probe(str(folder / record.source))
        picture = plan_picture(source.format, load_recipe("action"))
        decoding = Decoding(source, true_timeline(source), picture)
        with av.open(manifest.path(record)) as container:
            due = Engine().pictures(decoding, range(record.after.frames))
            for (_, before), after in zip(due, container.decode(video=0), strict=True):
                error = (before.to_ndarray() - after.to_ndarray().astype(float))[: after.height]
                psnr = 10 * np.log10(255**2 / max(np.square(error).mean(), 0.05))
                found.append((psnr, after.pict_type))
    return tuple(np.array(found).T)


def quality(folder: Path, out: Path) -> list[str]:
    psnrs, types = luma_psnrs(folder, out)
    worst = np.sort(psnrs)[: len(psnrs) // 20]
    parts = [psnrs, worst, *(psnrs[types == kind] for kind in (1, 2, 3)), abs(np.diff(psnrs))]
    size = sum(record.after.bytes for record in vidprep.Manifest(out))
    return [f"{size / 1e6:.2f}", *(f"{part.mean():.2f}" if len(part) else "" for part in parts)]


def dense(
    folder: Path, scratch: Path, other: Path, rounds: int, stack: ExitStack
) -> list[list[str]]:
    """Compare `action` with `action@2`, which `other` reads in the rows for Clips."""
    new, old = outs = scratch / "action", scratch / "action@2"
    compress = [*VIDPREP, "compress", folder, "--overwrite", "--profile"]
    runs = {out.name: partial(cost_of, [*compress, out.name, "-o", out]) for out in outs}
    costs = alternate(runs, max(1, rounds // 3)).values()
    rows = [["Compressing", "", "", cpu_ratio(*costs)]]
    clips, stock = partial(clips_epochs, stack), partial(reader_epochs, stack)
    for case, settings in ITEMS.items():
        pair = clips(ROOT, new, settings), clips(other, old, settings)
        rows.append(compared(f"`Clips`, {case}", *pair, rounds))
    for reader in ("decord", "torchcodec", *["SPDL"] * bool(find_spec("spdl"))):
        pair = stock(reader, new), stock(reader, old)
        rows.append(compared(f"{reader}, `clip:16x4`", *pair, rounds))
        pair = stock(reader, old), clips(ROOT, new, DENSE)
        rows.append(compared(f"{reader} on `action@2`, over `Clips`", *pair, rounds))
    print_table(
        ["Luma dB", "MB", "Mean", "Worst twentieth", "I", "P", "B", "Step between frames"],
        [[out.name, *quality(folder, out)] for out in outs],
    )
    return rows


def options(
    folder: Path, scratch: Path, other: Path, rounds: int, stack: ExitStack
) -> list[list[str]]:
    """Compare items that have several clips or sound with plain ones."""
    src, short, long = scratch / "src", scratch / "short", scratch / "long"
    src.mkdir()
    noise = "-f lavfi -i anoisesrc=c=pink:r=44100 -map 0:v:0 -map 1:a -ac 2 -shortest"
    for at, video in enumerate(videos_in(folder)):
        ffmpeg("-i", video, *noise.split(), "-preset", "ultrafast", src / f"{at}.mp4")
    vidprep.compress(src, short, profile="action", keep_audio=True)
    looped = scratch / "long.mp4"
    ffmpeg("-stream_loop", -1, "-i", short / "0.mp4", "-t", scaled(1200), "-c", "copy", looped)
    vidprep.compress(looped, long, profile="action", keep_audio=True)
    often = DENSE | {"list": [looped.name] * 24}
    cases = {
        "`num_clips=4`, over one clip": (short, DENSE, {"num_clips": 4}),
        "A dense clip with sound, over one without": (short, DENSE, {"audio": 16000}),
        "The same in a video of 20 minutes": (long, often, {"audio": 16000}),
    }
    clips = partial(clips_epochs, stack, ROOT)
    return [
        compared(name, clips(out, plain | more), clips(out, plain), rounds)
        for name, (out, plain, more) in cases.items()
    ]


def sparse(
    folder: Path, scratch: Path, other: Path, rounds: int, stack: ExitStack
) -> list[list[str]]:
    """Compare `uniform:8` items, alone and in a DataLoader, with those that `other` reads."""
    rows = []
    for profile in ("clip4clip", "fastest"):
        out = Path(vidprep.compress(folder, scratch / profile, profile=profile).out)
        for how, script in (("alone", READ), ("in a DataLoader", LOAD)):
            pair = (clips_epochs(stack, tree, out, {}, script) for tree in (ROOT, other))
            rows.append(compared(f"`{profile}`, {how}", *pair, rounds))
    return rows


def main() -> None:
    tasks = {task.__name__: task for task in (dense, options, sparse)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--against", metavar="COMMIT", help="default: this checkout")
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        other = checkout(given.against, Path(name, "other")) if given.against else ROOT
        rows = tasks[given.task](given.folder, Path(name), other, given.rounds, stack)
    print_table(["", "CPU ms", "Against", "Ratio"], rows)


if __name__ == "__main__":
    main()
