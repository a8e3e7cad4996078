"""Long videos: what --snap and segments save, the memory that an hour takes, and busy cores."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from measure import (
    VIDPREP,
    Cost,
    alternate,
    cost_of,
    cpu_ratio,
    ffmpeg,
    print_table,
    scaled,
    spread,
)

RUNS = {
    "32 frames": "--max-frames 32",
    "32 frames, snapped": "--max-frames 32 --snap 5",
    "Chunks": "--chunk 15 --fps 30",
    "Chunks, one worker": "--chunk 15 --fps 30 --jobs 1",
}


def ten_minutes(clip: Path, scratch: Path) -> Path:
    """Loop a clip into a minute with a keyframe each 250 frames, and copy that ten times."""
    minute, whole = scratch / "minute.mp4", scratch / "long.mp4"
    settings = "-an -r 30 -c:v libx264 -preset veryfast -sc_threshold 0".split()  # noqa: SIM905
    ffmpeg("-stream_loop", -1, "-i", clip, "-t", scaled(60), *settings, minute)
    ffmpeg("-stream_loop", 9, "-i", minute, "-c", "copy", whole)
    return whole


def compress(video: Path, *flags: object) -> Cost:
    shutil.rmtree(out := video.with_name("out"), ignore_errors=True)
    return cost_of([*VIDPREP, "compress", video, "-o", out, *flags])


def seconds_to_stop(video: Path) -> float:
    command = [*VIDPREP, "compress", video, "-o", video.with_name("stop"), "--fps", "1000"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        time.sleep(2)
        process.terminate()
        started = time.perf_counter()
        assert process.wait() == 143
    return time.perf_counter() - started


def minutes(clip: Path, scratch: Path, rounds: int) -> dict[str, str]:
    video, cores = ten_minutes(clip, scratch), len(os.sched_getaffinity(0))
    runs = {name: partial(compress, video, *flags.split()) for name, flags in RUNS.items()}
    exact, snapped, chunks, alone = alternate(runs, rounds).values()
    return {
        "32 frames: CPU seconds": spread(cost.cpu for cost in exact),
        "With --snap 5: CPU over that": cpu_ratio(snapped, exact),
        "Chunks: cores busy, %": spread((100 * c.cpu / c.wall / cores for c in chunks), 0),
        "Chunks: CPU over one worker's": cpu_ratio(chunks, alone),
    }


def hour(clip: Path, scratch: Path, rounds: int) -> dict[str, str]:
    video, cuts, seconds = scratch / "hour.mp4", scratch / "cuts.csv", scaled(3600)
    ffmpeg("-stream_loop", -1, "-i", clip, "-t", seconds, "-an", "-c", "copy", video)
    starts = (seconds * n // 10 for n in range(10))
    cuts.write_text("path,start,end\n" + "".join(f"hour.mp4,{s},{s + 5}\n" for s in starts))
    flags = "--list", cuts, "--start-column", "start", "--end-column", "end"
    run = partial(compress, video, "-j1")
    whole, cut = alternate({"whole": run, "cut": partial(run, *flags)}, rounds).values()
    return {
        "An hour: the worker's peak MB": spread((cost.peak_mb for cost in whole), 0),
        "CPU of ten 5-second segments, over the whole hour's": cpu_ratio(cut, whole, 3),
        "From SIGTERM to exit, seconds": spread(seconds_to_stop(video) for _ in range(rounds)),
        "`vidprep --help`, seconds": spread(
            cost_of([*VIDPREP, "--help"]).wall for _ in range(scaled(20))
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="an MP4, which is looped")
    parser.add_argument("task", choices=["minutes", "hour"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        task = minutes if options.task == "minutes" else hour
        rows = task(options.clip, Path(scratch), options.rounds)
    print_table(["", "Median (range)"], rows.items())


if __name__ == "__main__":
    main()
