"""This tree's CPU over another commit's: to compress three corpora, to rerun and for status."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

from bench_long import ten_minutes
from bench_scale import finished_corpus
from measure import (
    ROOT,
    Cost,
    alternate,
    checkout,
    cost_of,
    cpu_ratio,
    ffmpeg,
    print_table,
    spread,
    videos_in,
    vidprep_in,
)

TASKS = ("folder", "small", "snap", "rerun", "status")


def cost_in(tree: Path, words: list[object], fresh: Path | None) -> Cost:
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    return cost_of([*vidprep_in(tree), *words])


def small_clips(folder: Path, target: Path, count: int) -> Path:
    """Make clips of 4 s at 240p and 12 fps, as Something-Something has, half VP9 and half H.264."""
    target.mkdir()
    codecs = {"webm": "libvpx-vp9 -cpu-used 4 -b:v 180k", "mp4": "libx264 -preset fast"}
    distinct = []
    for video, (ending, codec) in product(videos_in(folder), codecs.items()):
        distinct.append(target / f"{len(distinct)}.{ending}")
        settings = f"-t 4 -an -vf fps=12,scale=-2:240 -pix_fmt yuv420p -c:v {codec}"
        ffmpeg("-i", video, *settings.split(), distinct[-1])
    for number in range(len(distinct), count):
        clip = distinct[number % len(distinct)]
        os.link(clip, target / f"{number}{clip.suffix}")
    return target


def walk_and_stat(*roots: Path) -> Cost:
    """Time the least that a rerun must do."""
    started = time.process_time()
    for root in roots:
        for folder, _, names in os.walk(root):
            for name in names:
                os.stat(f"{folder}/{name}")
    return Cost(time.process_time() - started, 0, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", help=f"default: {', '.join(TASKS)}")
    parser.add_argument("--files", type=int, default=100_000, help="in the finished corpus")
    parser.add_argument("--clips", type=int, default=2000, help="the number of small clips")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, rows = Path(name), []
        trees = ROOT, checkout(options.commit, scratch / "other")
        for tree in trees:
            subprocess.run([sys.executable, "-m", "compileall", "-q", tree / "vidprep"], check=True)
        clip, large, out = scratch / "clip.mp4", scratch / "large", scratch / "out"
        for task in options.tasks or TASKS:
            source, fresh = options.folder, out
            if task == "small":
                source = small_clips(options.folder, scratch / "small", options.clips)
            elif task == "snap":
                source = ten_minutes(videos_in(options.folder)[0], scratch)
            elif task in ("rerun", "status") and not large.exists():
                ffmpeg("-f", "lavfi", "-i", "testsrc=64x48:30:10", "-pix_fmt", "yuv420p", clip)
                finished_corpus(large, clip, options.files, trees[1])  # Both can resume it.
            ours = theirs = ["compress", source, "-o", out]
            if task == "snap":  # Over the other commit's plain run.
                ours, theirs = [*ours, "--max-frames", 32, "--snap", 5], [*ours, "--max-frames", 32]
            elif task in ("rerun", "status"):
                rerun = ["compress", large / "src", "-o", large / "out"]
                ours = theirs = rerun if task == "rerun" else ["status", large / "out"]
                fresh = None
            runs = {
                "ours": partial(cost_in, trees[0], ours, fresh),
                "theirs": partial(cost_in, trees[1], theirs, fresh),
            }
            if task == "rerun":
                runs["floor"] = partial(walk_and_stat, large / "src", large / "out")
            costs = alternate(runs, options.rounds)
            own, other = costs["ours"], costs["theirs"]
            memory = spread(a.peak_mb / b.peak_mb for a, b in zip(own, other, strict=True))
            rows.append([task, spread(cost.cpu for cost in own), cpu_ratio(own, other), memory])
            if floor := costs.get("floor"):
                rows.append(
                    ["its floor", spread(each.cpu for each in floor), cpu_ratio(floor, other), ""]
                )
    print_table(["", "CPU seconds", f"Over {options.commit}", "Peak memory over it"], rows)


if __name__ == "__main__":
    main()
