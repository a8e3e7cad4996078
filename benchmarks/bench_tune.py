"""How near tune's pick comes to the best of an exhaustive sweep, and whether it keeps its word."""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from measure import VIDPREP, print_table, scaled

import vidprep
from vidprep.profiles import load_recipe
from vidprep.readers.samplers import parse_sampler
from vidprep.recipe import Recipe
from vidprep.sources.fetching import Fetcher
from vidprep.sources.source import open_source
from vidprep.tuning.search import GOPS, coarser, hardest_clips
from vidprep.tuning.trials import CorpusSample, SampledVideo, TrialRunner
from vidprep.workers.limits import usable_cores
from vidprep.workers.pool import Pool

ENCODERS = (("ultrafast", True), ("veryfast", True), ("veryfast", False), ("medium", True))


def highest_crf(
    runner: TrialRunner, recipe: Recipe, hardest: list[SampledVideo], floor: float
) -> Recipe:
    """In steps of a half, and with none of tune's margin."""

    def holds(crf: float, clips: list[SampledVideo]) -> bool:
        encodings = runner.encode(coarser(recipe, crf - recipe.crf), clips)
        return all(statistics.fmean(each.psnrs) >= floor for each in encodings)

    low, high = 8.0, 40.0
    while high - low > 0.5:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle, hardest) else (low, middle)
    while low > 1 and not holds(low, runner.clips):
        low -= 0.5
    return coarser(recipe, low - recipe.crf)


def sweep(options: argparse.Namespace, pick: Recipe, scratch: str) -> dict[Recipe, float]:
    start = load_recipe(options.profile)
    with ExitStack() as stack:
        fetcher = stack.enter_context(Fetcher(open_source(options.folder)))
        pool = stack.enter_context(Pool(usable_cores()))
        runner = TrialRunner(pool, scratch, "decord", parse_sampler(options.sampler), seed=1)
        runner.decode(CorpusSample(fetcher, 1000, 0), start, fetcher, stack)
        hardest, recipes = hardest_clips(runner, start, runner.clips, 2), [pick]
        for gop, (preset, fast_decode) in itertools.product(GOPS[: scaled(len(GOPS))], ENCODERS):
            settings = replace(start, gop=gop, preset=preset, fast_decode=fast_decode)
            recipes.append(highest_crf(runner, settings, hardest, options.min_psnr))
        times = runner.time(recipes, runner.clips, rounds=3)
    return {
        recipe: 1000 * statistics.fmean(each) for recipe, each in zip(recipes, times, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--profile", default="clip4clip")
    parser.add_argument("--sampler", default="uniform:8")
    parser.add_argument("--min-psnr", type=float, default=38)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        profile, out, started = Path(scratch, "pick.toml"), Path(scratch, "out"), time.monotonic()
        flags = (
            "--profile",
            options.profile,
            "--sampler",
            options.sampler,
            "--min-psnr",
            options.min_psnr,
            "--codec",
            "h264",
        )
        command = [*VIDPREP, "tune", options.folder, *flags, "-o", profile, "--json"]
        tuned = json.loads(subprocess.check_output([*map(str, command)]))
        seconds, pick = time.monotonic() - started, load_recipe(profile)
        size = vidprep.compress(options.folder, out, profile=profile).bytes_after
        worst = min(video.psnr or 0 for video in vidprep.verify(out).videos)
        times = sweep(options, pick, scratch)
    rows = sorted(times.items(), key=lambda item: item[1])
    print_table(
        ["gop", "crf", "preset", "fast_decode", "CPU ms/clip", ""],
        (
            [r.gop, r.crf, r.preset, r.fast_decode, f"{ms:.1f}", "pick" * (r == pick)]
            for r, ms in rows
        ),
    )
    print(f"tune took {seconds:.0f} s")
    print(f"CPU of its pick, over the sweep's best: {times[pick] / min(times.values()):.2f}")
    print(f"The worst video under verify: {worst:.1f} dB, for a floor of {options.min_psnr:g}")
    print(f"Predicted size, over the real one: {tuned['predicted']['bytes'] / size:.2f}")


if __name__ == "__main__":
    main()
