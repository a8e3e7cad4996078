"""The CPU that compress takes, against CLIP4Clip's recipe and a hand-tuned ffmpeg line."""

import argparse
import compileall
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import VIDPREP, Cost, alternate, cost_of, cpu_ratio, print_table, spread, videos_in

import vidprep
from vidprep.recipe import load_recipe


def baseline(name: str, folder: Path, out: Path) -> list[object]:
    recipe, script = load_recipe(), Path(__file__).with_name("baselines.py")
    return [sys.executable, script, name, recipe.gop, recipe.crf, out, *videos_in(folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    compileall.compile_dir(Path(vidprep.__file__).parent, quiet=1)  # As installing it does.
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"

        def afresh(command: list[object]) -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return cost_of(command)

        commands = {
            "vidprep": [*VIDPREP, "compress", options.folder, "-o", out],
            "Hand-tuned ffmpeg line": baseline("tuned", options.folder, out),
            "CLIP4Clip's recipe": baseline("clip4clip", options.folder, out),
        }
        costs = alternate(
            {name: partial(afresh, each) for name, each in commands.items()}, options.rounds
        )
    cores = len(os.sched_getaffinity(0))
    print_table(
        ["", "CPU seconds", "Wall seconds", "Cores busy, %", "CPU over vidprep's"],
        (
            [
                name,
                spread((cost.cpu for cost in runs), 1),
                spread((cost.wall for cost in runs), 1),
                spread((100 * cost.cpu / cost.wall / cores for cost in runs), 0),
                cpu_ratio(runs, costs["vidprep"]),
            ]
            for name, runs in costs.items()
        ),
    )


if __name__ == "__main__":
    main()
