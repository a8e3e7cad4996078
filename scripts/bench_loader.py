"""The CPU of all of a DataLoader's processes for one Clips item, against another commit."""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench_against import ROOT, checkout
from measure import print_table, spread

import vidprep

# It runs an epoch for each line that it is given, and prints the CPU ms for an item.
EPOCHS = """
import sys
sys.path.insert(0, sys.argv[1])
import psutil, torch, vidprep
names = [record.source for record in vidprep.Manifest(sys.argv[2])] * 16
clips = vidprep.Clips(sys.argv[2], size=224, list=names)
loader = torch.utils.data.DataLoader(clips, 16, True, num_workers=2, persistent_workers=True)
def cpu():
    me = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (me, *me.children()))
for _ in sys.stdin:
    started = cpu()
    items = sum(len(batch["frames"]) for batch in loader)
    print(1000 * (cpu() - started) / items, flush=True)
"""


def epoch_cost(loader: subprocess.Popen[str]) -> float:
    print(file=loader.stdin, flush=True)
    return float(loader.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=11)
    options, rows = parser.parse_args(), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as scratch:
        trees = ROOT, checkout(options.commit, Path(scratch, "other"))
        for profile in ("clip4clip", "fastest"):
            out = vidprep.compress(options.folder, Path(scratch, profile), profile=profile).out
            with ExitStack() as stack:
                commands = ([sys.executable, "-c", EPOCHS, tree, out] for tree in trees)
                loaders = [stack.enter_context(subprocess.Popen(c, **pipes)) for c in commands]
                costs = {loader: [] for loader in loaders}
                for number in range(options.rounds + 1):
                    for loader in loaders[:: -1 if number % 2 else 1]:
                        costs[loader].append(epoch_cost(loader))
            ours, theirs = (own[1:] for own in costs.values())  # The first round only warms up.
            ratios = (a / b for a, b in zip(ours, theirs, strict=True))
            rows.append([profile, spread(ours, 1), spread(ratios)])
    print_table(["Profile", "CPU ms for an item", f"Over {options.commit}"], rows)


if __name__ == "__main__":
    main()
