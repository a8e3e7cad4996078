"""What scan costs and how it grows, how near its prediction comes, and what --content finds."""

import argparse
import os
import random
import shutil
import tempfile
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
    videos_in,
)

import vidprep
from vidprep.inventory.table import read_rows

QUICK = "-an", "-c:v", "libx264", "-preset", "superfast", "-pix_fmt", "yuv420p"
PLANTED = {
    "black": "drawbox=t=fill",
    "static": "trim=end_frame=1,loop=120:1,setpts=N/30/TB",
    "letterboxed": "pad=iw:2*trunc(ih*0.65):0:(oh-ih)/2",
}


def cost(folder: Path, scratch: Path, rounds: int) -> str:
    def compress() -> Cost:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        return cost_of([*VIDPREP, "compress", folder, "-o", scratch / "out"])

    scan = [*VIDPREP, "scan", folder, "--sample", 0]
    return cpu_ratio(
        *alternate({"scan": lambda: cost_of(scan), "compress": compress}, rounds).values()
    )


def growth(scratch: Path) -> str:
    ffmpeg("-f", "lavfi", "-i", "testsrc=64x48:30:1", *QUICK, clip := scratch / "clip.mp4")
    cells = []
    for count in (scaled(2000), scaled(20_000)):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            os.link(clip, folder / f"{number}.mp4")
        spent = cost_of([*VIDPREP, "scan", folder, "--sample", 0, "-o", f"{folder}.jsonl"])
        cells.append(f"{count:,}: {1000 * spent.cpu / count:.1f} ms a file, {spent.peak_mb:.0f} MB")
    return "; ".join(cells)


def prediction(videos: list[Path], scratch: Path) -> str:
    """Predict for 160 stretches of the videos, of random lengths, with ten seeds."""
    (folder := scratch / "stretches").mkdir()
    chance = random.Random(0)
    for number in range(scaled(160)):
        video = chance.choice(videos)
        ffmpeg(
            "-i",
            video,
            "-t",
            chance.uniform(1, 5),
            "-an",
            "-c",
            "copy",
            folder / f"{number}{video.suffix}",
        )
    real = vidprep.compress(folder, scratch / "real").bytes_after
    guesses = [
        vidprep.scan(folder, scratch / "stretches.csv", seed=n).predicted for n in range(scaled(10))
    ]
    ratios = sorted(guess.bytes / real for guess in guesses)
    inside = sum(low <= real <= high for low, high in (guess.bytes_range for guess in guesses))
    return f"{ratios[0]:.2f} to {ratios[-1]:.2f}; in range {inside} times of {len(guesses)}"


def content(videos: list[Path], scratch: Path) -> str:
    """Plant a smaller and coarser copy of each video, and other kinds from every fourth."""
    (folder := scratch / "planted").mkdir()
    for at, video in enumerate(videos):
        shutil.copyfile(video, folder / video.name)
        small = folder / f"near-{at}.mp4"
        ffmpeg("-i", video, "-vf", "scale=-2:180", *QUICK, "-crf", 32, small)
        for kind in PLANTED if at % 4 == 0 else ():
            ffmpeg("-i", small, "-vf", PLANTED[kind], *QUICK, folder / f"{kind}-{at}.mp4")
    vidprep.scan(folder, table := scratch / "planted.csv", content=True, sample=0)
    rows, found = {row.source: row for row in read_rows(table)}, {}
    for name, row in rows.items():
        kind, _, at = name.removesuffix(".mp4").partition("-")
        if kind == "near":
            is_right = row.duplicate_of == videos[int(at)].name
        elif kind in PLANTED:
            is_right = getattr(row, kind)
        else:
            kind = "originals left alone"
            is_right = not (row.duplicate_of or any(getattr(row, flag) for flag in PLANTED))
        found.setdefault(kind, []).append(is_right)
    return ", ".join(f"{kind} {sum(own)} of {len(own)}" for kind, own in found.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with no subfolders")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, videos = Path(name), videos_in(options.folder)
        rows = {
            "CPU without the prediction, over compress's": cost(
                options.folder, scratch, options.rounds
            ),
            "Tiny files": growth(scratch),
            "Predicted size over the real one": prediction(videos, scratch),
            "--content": content(videos, scratch),
        }
    print_table(["", ""], rows.items())


if __name__ == "__main__":
    main()
