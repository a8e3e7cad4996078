"""This tree's CPU over another commit's: to compress, and to rerun with nothing to do."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench_scale import finished_corpus
from measure import Cost, alternate, cost_of, cpu_ratio, ffmpeg, print_table, spread

ROOT = Path(__file__).resolve().parent.parent


def checkout(commit: str, folder: Path) -> Path:
    folder.mkdir()
    files = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "vidprep", "configs"])
    subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
    return folder


def cost_in(tree: Path, words: list[object], fresh: Path | None) -> Cost:
    if fresh:
        shutil.rmtree(fresh, ignore_errors=True)
    return cost_of(["env", f"PYTHONPATH={tree}", sys.executable, "-P", "-m", "vidprep", *words])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=100_000, help="in the finished corpus")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, rows = Path(name), []
        trees = {"ours": ROOT, "theirs": checkout(options.commit, scratch / "other")}
        for tree in trees.values():
            subprocess.run([sys.executable, "-m", "compileall", "-q", tree / "vidprep"], check=True)
        clip, large, out = scratch / "clip.mp4", scratch / "large", scratch / "out"
        ffmpeg("-f", "lavfi", "-i", "testsrc=64x48:30:10", "-pix_fmt", "yuv420p", clip)
        finished_corpus(large, clip, options.files)
        tasks = {
            "Compress": (["compress", options.folder, "-o", out], out),
            "Rerun, nothing to do": (["compress", large / "src", "-o", large / "out"], None),
            "`status`": (["status", large / "out"], None),
        }
        for title, task in tasks.items():
            runs = {who: partial(cost_in, tree, *task) for who, tree in trees.items()}
            alternate(runs, 1)  # It warms the file system's cache.
            ours, theirs = alternate(runs, options.rounds).values()
            rows.append([title, spread(cost.cpu for cost in ours), cpu_ratio(ours, theirs)])
    print_table(["", "CPU seconds", f"Over {options.commit}"], rows)


if __name__ == "__main__":
    main()
