"""Draw the README's chart: each reader's CPU for a clip, from the sources and from the outputs."""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import bench_clips
from matplotlib import rc_context
from matplotlib.figure import Figure
from measure import Cost, alternate, cpu_ratio, print_table

import vidprep
from vidprep.workers.child import Child

READERS = ("decord", "torchcodec", "Clips")
SIDES = {"sources": "#98a2b3", "outputs": "#0f766e"}


def measure(folder: Path, rounds: int) -> dict[tuple[str, str], list[Cost]]:
    with tempfile.TemporaryDirectory() as out, ExitStack() as stack:
        vidprep.compress(folder, out)

        def epoch(child: Child, reader: str, sources: Path | None) -> Cost:
            arguments = reader, out, *bench_clips.CASES["clip4clip"], 0, sources
            return Cost(child.call(bench_clips.epoch_cost, *arguments, timeout=600), 0, 0)

        runs = {}
        for reader in READERS:
            child = stack.enter_context(Child())
            runs[reader, "outputs"] = partial(epoch, child, reader, None)
            runs[reader, "outputs"]()  # To warm up.
            if reader != "Clips":
                runs[reader, "sources"] = partial(epoch, child, reader, folder)
        return alternate(runs, rounds)


def draw(medians: dict[tuple[str, str], float], file: Path) -> None:
    rows = [(reader, side) for side in SIDES for reader in READERS if (reader, side) in medians]
    names = [f"{reader} on the {side}".replace("Clips", "vidprep.Clips") for reader, side in rows]
    axes = (figure := Figure(figsize=(7.5, 2.4), layout="constrained")).subplots()
    bars = axes.barh(names, [medians[row] for row in rows], color=[SIDES[side] for _, side in rows])
    axes.bar_label(bars, fmt="{:.0f} ms", padding=4)
    axes.set(xticks=[], xlim=(0, 1.12 * max(medians.values())))
    axes.set_title("CPU to load a clip: 8 frames at 224 pixels", loc="left", fontsize=11)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    with rc_context({"svg.hashsalt": "vidprep"}):
        figure.savefig(file, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    costs = measure(options.folder, options.rounds)
    medians = {row: statistics.median(cost.cpu for cost in costs[row]) for row in costs}
    draw(medians, options.chart)
    print_table(
        ["Reader", "Files", "CPU ms", "Over the same reader on the outputs"],
        [
            [
                reader,
                side,
                f"{medians[reader, side]:.1f}",
                cpu_ratio(runs, costs[reader, "outputs"]),
            ]
            for (reader, side), runs in costs.items()
        ],
    )


if __name__ == "__main__":
    main()
