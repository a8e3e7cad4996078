"""One ten-minute video: what --snap saves, and how busy its chunks keep the cores."""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from measure import VIDPREP, Cost, alternate, cost_of, cpu_ratio, ffmpeg, print_table, spread

RUNS = {
    "32 frames": "--max-frames 32",
    "32 frames, snapped": "--max-frames 32 --snap 5",
    "Chunks": "--chunk 15 --fps 30",
    "Chunks, one worker": "--chunk 15 --fps 30 --jobs 1",
}


def ten_minutes(clip: Path, scratch: Path) -> Path:
    """Loop a clip into a minute with a keyframe each 250 frames, and copy that ten times."""
    minute, whole = scratch / "minute.mp4", scratch / "long.mp4"
    settings = "-t 60 -an -r 30 -c:v libx264 -preset veryfast -sc_threshold 0".split()  # noqa: SIM905
    ffmpeg("-stream_loop", -1, "-i", clip, *settings, minute)
    ffmpeg("-stream_loop", 9, "-i", minute, "-c", "copy", whole)
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="a 720p clip, which is looped")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        video, out = ten_minutes(options.clip, Path(scratch)), Path(scratch, "out")

        def compress(flags: str) -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return cost_of([*VIDPREP, "compress", video, "-o", out, *flags.split()])

        costs = alternate({name: partial(compress, RUNS[name]) for name in RUNS}, options.rounds)
    exact, snapped, chunks, alone = costs.values()
    cores = len(os.sched_getaffinity(0))
    rows = {
        "32 frames: CPU seconds": spread(cost.cpu for cost in exact),
        "With --snap 5: CPU over that": cpu_ratio(snapped, exact),
        "Chunks: cores busy, %": spread((100 * c.cpu / c.wall / cores for c in chunks), 0),
        "Chunks: CPU over one worker's": cpu_ratio(chunks, alone),
    }
    print_table(["", "Median (range)"], rows.items())


if __name__ == "__main__":
    main()
