"""The CPU and memory of folders of frames, split archives and Parquet, against plain files."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow
import pyarrow.parquet
from bench_compress import tuned_line
from measure import (
    VIDPREP,
    alternate,
    cost_of,
    cpu_ratio,
    ffmpeg,
    print_table,
    scaled,
    spread,
    videos_in,
)
from PIL import Image

import vidprep
from vidprep.profiles import load_recipe

RATE = 30


def compress(source: Path, out: Path, *flags: object):
    shutil.rmtree(out, ignore_errors=True)
    return cost_of([*VIDPREP, "compress", source, "-o", out, *flags])


def peak_mb(source: Path, out: Path, *flags: object) -> str:
    """Return a run's peak memory. A small process starts it, since a child inherits the peak."""
    shutil.rmtree(out, ignore_errors=True)
    script = (
        "import resource, subprocess, sys; subprocess.check_output(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6)"
    )
    words = [sys.executable, "-c", script, *VIDPREP, "compress", source, "-o", out, *flags]
    return subprocess.check_output([*map(str, words)], text=True).strip()


def write_parquet(path: Path, videos: list[Path], rows: int) -> None:
    """Write `rows` rows of these videos in turn, ten to a row group as `datasets` does."""
    schema = pyarrow.schema({"mp4": pyarrow.binary()})
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for first in range(0, rows, 10):
            group = [
                videos[n % len(videos)].read_bytes() for n in range(first, min(first + 10, rows))
            ]
            writer.write_table(pyarrow.table({"mp4": group}, schema))


def pillow_seconds(folders: list[Path]) -> float:
    listings = [sorted(folder.iterdir()) for folder in folders]
    started = time.process_time()
    for names in listings:
        for k in range(8):
            with Image.open(names[(2 * k + 1) * len(names) // 16]) as image:
                side, (width, height) = min(image.size), image.size
                left, top = (width - side) // 2, (height - side) // 2
                image.resize((224, 224), Image.BILINEAR, (left, top, left + side, top + side))
    return time.process_time() - started


def clips_seconds(out: Path) -> float:
    items = vidprep.Clips(out, size=224)
    started = time.process_time()
    for _ in items:
        pass
    return time.process_time() - started


def frames(videos: list[Path], scratch: Path, rounds: int) -> dict[str, str]:
    folders = [scratch / "frames" / str(n) for n in range(len(videos))]
    for video, folder in zip(videos, folders, strict=True):
        folder.mkdir(parents=True)
        scale = "scale='if(gt(iw,ih),-2,480)':'if(gt(iw,ih),480,-2)'"
        ffmpeg(
            "-i", video, "-vf", f"fps={RATE},{scale}", "-q:v", 2, folder / f"{folder.name}_%05d.jpg"
        )
    line = tuned_line(load_recipe(), scratch / "frames", scratch / "theirs")
    line[2] = f"{line[2]} -framerate {RATE}"
    line += [folder / f"{folder.name}_%05d.jpg" for folder in folders]
    ours, theirs = alternate(
        {
            "ours": lambda: compress(scratch / "frames", scratch / "out", "--frame-folders", RATE),
            "theirs": lambda: cost_of(line),
        },
        rounds,
    ).values()
    reads = (clips_seconds(scratch / "out") / pillow_seconds(folders) for _ in range(rounds))
    return {
        "Compressing 480p JPEGs, over an ffmpeg line for each folder": cpu_ratio(ours, theirs),
        "A `Clips` item, over Pillow reading and resizing its 8 JPEGs": spread(reads),
    }


def archives(videos: list[Path], scratch: Path, rounds: int) -> dict[str, str]:
    forms = {name: scratch / name for name in ("folder", "tar", "tar.gz", "parquet")}
    for folder in forms.values():
        folder.mkdir()
    for n, video in enumerate(videos * 2):
        shutil.copyfile(video, forms["folder"] / f"{n}{video.suffix}")
    for kind, flags in (("tar", "c"), ("tar.gz", "cz")):
        parts = shlex.quote(f"{forms[kind]}/x.{kind}.")
        subprocess.run(
            f"tar {flags} . | split -b 10M - {parts}", shell=True, cwd=forms["folder"], check=True
        )
    write_parquet(forms["parquet"] / "x.parquet", videos, 2 * len(videos))
    runs = {name: lambda src=src: compress(src, scratch / "out") for name, src in forms.items()}
    subprocess.run(["tar", "cf", scratch / "whole.tar", "."], cwd=forms["folder"], check=True)
    runs["a kept tar"] = lambda: compress(scratch / "whole.tar", scratch / "out", "--keep-archives")
    costs = alternate(runs, rounds)
    plain = costs.pop("folder")
    return {
        f"From {name}, over from a folder": cpu_ratio(own, plain) for name, own in costs.items()
    }


def memory(scratch: Path) -> dict[str, str]:
    """Return the peak of a run's largest process, for a small and a large source of each kind."""
    video, image, found = scratch / "padded.mp4", scratch / "tiny.jpg", {}
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x64:d=1", video)
    ffmpeg("-i", video, "-frames:v", 1, image)
    with video.open("ab") as file:
        file.write((5_000_008).to_bytes(4) + b"free" + os.urandom(5_000_000))
    for rows in (scaled(40), scaled(400)):
        write_parquet(scratch / "big.parquet", [video], rows)
        found[f"MB for {rows * 5:,} MB of Parquet"] = peak_mb(
            scratch / "big.parquet", scratch / "out"
        )
    for count in (scaled(20_000), scaled(200_000)):
        for n in range(count):
            (folder := scratch / f"images{count}/{n // 100}").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(image, folder / f"{n % 100}.jpg")
        subprocess.run(["tar", "czf", f"{count}.tgz", f"images{count}"], cwd=scratch, check=True)
        for words, name in (("folders", f"images{count}"), ("a tar.gz", f"{count}.tgz")):
            peak = peak_mb(scratch / name, scratch / "out", "--frame-folders", RATE)
            found[f"MB for {count:,} images in {words}"] = peak
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["frames", "archives", "memory"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, videos = Path(folder), videos_in(options.folder)
        if options.what == "memory":
            found = memory(scratch)
        else:
            found = (frames if options.what == "frames" else archives)(
                videos, scratch, options.rounds
            )
    print_table(["", ""], found.items())


if __name__ == "__main__":
    main()
