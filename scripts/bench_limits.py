"""A one-hour video's memory, the cost of its segments and of a tar, and the wait for --help."""

import argparse
import itertools
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from measure import VIDPREP, Cost, alternate, cost_of, cpu_ratio, ffmpeg, print_table, spread


def seconds_to_stop(command: list[object]) -> float:
    with subprocess.Popen([*map(str, command)], stderr=subprocess.DEVNULL) as process:
        time.sleep(2)
        process.terminate()
        started = time.perf_counter()
        assert process.wait() == 143
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="packed into a tar")
    parser.add_argument("clip", type=Path, help="an MP4, looped to one hour")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, runs = Path(name), itertools.count()

        def compress(source: Path, *flags: object) -> Cost:
            return cost_of(
                [*VIDPREP, "compress", source, "-o", scratch / f"out{next(runs)}", *flags]
            )

        helps = [cost_of([*VIDPREP, "--help"]).wall for _ in range(20)]
        with tarfile.open(tar := scratch / "videos.tar", "w") as file:
            file.add(options.folder, "videos")
        packed = alternate(
            {
                "folder": lambda: compress(options.folder),
                "tar": lambda: compress(tar),
                "kept": lambda: compress(tar, "--keep-archives"),
            },
            options.rounds,
        )
        hour, cuts = scratch / "hour.mp4", scratch / "cuts.csv"
        ffmpeg("-stream_loop", -1, "-i", options.clip, "-t", 3600, "-an", "-c", "copy", hour)
        cuts.write_text(
            "path,start,end\n" + "".join(f"hour.mp4,{s},{s + 5}\n" for s in range(7, 3500, 353))
        )
        flags = "--list", cuts, "--start-column", "start", "--end-column", "end"
        long = alternate(
            {"whole": lambda: compress(hour, "-j1"), "cut": lambda: compress(hour, "-j1", *flags)},
            2,
        )
        stops = [
            seconds_to_stop([*VIDPREP, "compress", hour, "-o", scratch / "stop"]) for _ in range(5)
        ]
    rows = {
        "From SIGTERM to exit, seconds": spread(stops),
        "`vidprep --help`, seconds": spread(helps),
        "CPU from a tar, over that from a folder": cpu_ratio(packed["tar"], packed["folder"]),
        "The same with --keep-archives": cpu_ratio(packed["kept"], packed["folder"]),
        "A one-hour video: the worker's peak MB": spread((c.peak_mb for c in long["whole"]), 0),
        "CPU of ten 5-second segments, over the whole hour's": cpu_ratio(
            long["cut"], long["whole"], 3
        ),
    }
    print_table(["", "Median (range)"], rows.items())


if __name__ == "__main__":
    main()
