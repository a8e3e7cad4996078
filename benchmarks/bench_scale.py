"""What a rerun with nothing to do costs on a huge corpus, and what the pool costs for each file."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from measure import ROOT, VIDPREP, cost_of, ffmpeg, print_table, scaled, vidprep_in

import vidprep

FILES_IN_A_FOLDER = 1000
# The stand-ins do not decode, but an attempt looks up all that an item needs.
CLIPS = """
import contextlib, gc, os, time, psutil, vidprep
started, clips = time.perf_counter(), vidprep.Clips(os.sys.argv[1], size=32)
said = f"{time.perf_counter() - started:.0f} s, {psutil.Process().memory_info().rss / 1e6:.0f} MB"
if not os.fork():
    for at in range(0, len(clips), 20):
        with contextlib.suppress(vidprep.VideoError):
            clips[at]
    gc.collect()
    added = psutil.Process().memory_full_info().uss / 1e6
    print(f"{said}; a forked worker adds {added:.0f} MB", flush=True)
    os._exit(0)
os.wait()
"""


def finished_corpus(root: Path, clip: Path, count: int, tree: Path = ROOT) -> None:
    """One real record from the vidprep in `tree`, repeated. The files are sparse stand-ins."""
    (root / "src").mkdir(parents=True)
    os.link(clip, root / "src/first.mp4")
    cost_of([*vidprep_in(tree), "compress", root / "src", "-o", root / "out"])
    (root / "src/first.mp4").unlink()
    (record,) = vidprep.Manifest(root / "out")
    assert record.before and record.after
    for path in (root / "out").iterdir():
        if path.name != "vidprep.json":
            path.unlink()
    with open(root / "out/manifest.jsonl", "wb") as manifest:
        for number in range(count):
            name = f"{number // FILES_IN_A_FOLDER:05d}/{number:08d}.mp4"
            for side, size in (("out", record.after.bytes), ("src", record.before.bytes)):
                if number % FILES_IN_A_FOLDER == 0:
                    (root / side / name).parent.mkdir(parents=True)
                with open(path := root / side / name, "wb") as file:
                    file.truncate(size)
            copy = msgspec.structs.replace(
                record, source=name, output=name, source_mtime=path.stat().st_mtime
            )
            manifest.write(msgspec.json.encode(copy) + b"\n")


def scale_row(root: Path, clip: Path, count: int, with_report: bool) -> list[object]:
    finished_corpus(root, clip, count)
    rerun = [*VIDPREP, "compress", root / "src", "-o", root / "out"]
    cost_of(rerun)  # It warms the file system's cache.
    snapshot = (root / "out/manifest.jsonl").stat()
    costs = [
        cost_of(rerun),
        cost_of([*rerun, "--shard", "3/64"]),
        cost_of([*VIDPREP, "status", root / "out"]),
    ]
    assert (root / "out/manifest.jsonl").stat().st_mtime == snapshot.st_mtime, "it did some work"
    os.link(clip, root / "src/new.mp4")
    costs.append(cost_of(rerun))
    cells = [f"{cost.wall:.1f} s, {cost.peak_mb:.0f} MB" for cost in costs]
    cells.append(
        subprocess.check_output([sys.executable, "-c", CLIPS, root / "out"], text=True).strip()
    )
    if with_report:
        cost = cost_of([*VIDPREP, "report", root / "out", "-o", root / "page.html"])
        cells.append(
            f"{cost.wall:.0f} s, a page of {(root / 'page.html').stat().st_size / 1e6:.1f} MB"
        )
    return [f"{count:,}", *cells]


def pool_cost(root: Path, clip: Path, count: int) -> float:
    """All the CPU of a run, less what its workers spent on the videos themselves. In ms a file."""
    (root / "src").mkdir(parents=True)
    for number in range(count):
        os.link(clip, root / f"src/{number}.mp4")

    def cpu() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started = cpu()
    assert vidprep.compress(root / "src", root / "out").compressed == count
    spent = cpu() - started
    videos = sum(record.cpu_seconds or 0 for record in vidprep.Manifest(root / "out"))
    return 1000 * (spent - videos) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--report", action="store_true", help="also time vidprep report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        ffmpeg(
            "-f", "lavfi", "-i", "testsrc=64x48:30:10", "-pix_fmt", "yuv420p", scratch / "clip.mp4"
        )
        pool = pool_cost(scratch / "pool", scratch / "clip.mp4", scaled(2000))
        print(f"The pool's own CPU: {pool:.2f} ms a file\n")
        rows = [
            scale_row(scratch / str(n), scratch / "clip.mp4", n, options.report)
            for n in options.counts
        ]
        header = ["Finished files", "Rerun, nothing to do", "One shard of 64", "`status`"]
        header += ["Rerun with one new video", "`Clips`"]
        print_table(header + ["`report`"] * options.report, rows)


if __name__ == "__main__":
    main()
