"""The CPU that compress takes, against CLIP4Clip's recipe, a tuned ffmpeg line and the floor."""

import argparse
import compileall
import os
import shlex
import shutil
import sys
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
    spread,
    videos_in,
)

import vidprep
from vidprep.media.decode import true_timeline, wanted_frames
from vidprep.media.encoders import encoder_for
from vidprep.media.plan import plan_frames
from vidprep.media.probe import probe
from vidprep.profiles import DEFAULT_PROFILE, load_recipe
from vidprep.recipe import Recipe

RECODINGS = {
    "hevc": "-c:v libx265 -preset veryfast -x265-params log-level=error",
    "av1": "-c:v libsvtav1 -preset 10",
}


def scaling(size: int) -> str:
    """Unlike CLIP4Clip's own filter, this keeps a portrait video's proportions."""
    side = f"2*trunc(min({size},min(iw,ih))/2)"
    return f"scale='if(gt(iw,ih),-2,{side})':'if(gt(iw,ih),{side},-2)'"


def baseline(before: list[str], after: list[str], folder: Path, out: Path) -> list[object]:
    script = Path(__file__).with_name("baselines.py")
    return [sys.executable, script, shlex.join(before), shlex.join(after), out, *videos_in(folder)]


def clip4clip_recipe(folder: Path, out: Path) -> list[object]:
    return baseline([], ["-map", "0:v", "-vf", scaling(224), "-r", "3"], folder, out)


def tuned_line(recipe: Recipe, folder: Path, out: Path) -> list[object]:
    """Return a line with one thread, and the recipe's frames and encoder options."""
    encoder, filters = encoder_for(recipe), scaling(recipe.size)
    if recipe.rate:  # It drops frames before it scales.
        filters = f"settb=AVTB,setpts=PTS-STARTPTS-0.0005/TB,fps={recipe.rate}:round=up,{filters}"
    options = [word for key, value in encoder.options().items() for word in (f"-{key}", value)]
    after = ["-an", "-vf", filters, "-fps_mode", "passthrough", "-pix_fmt", encoder.pixel_format]
    after += ["-c:v", encoder.implementation, *options, "-threads", "1", "-movflags", "+faststart"]
    return baseline(["-threads", "1", "-filter_threads", "1"], after, folder, out)


def floor(recipe: Recipe, folder: Path) -> Cost:
    """Time only the decoding of what the kept frames need, in this process."""
    cpu = 0.0
    for source in map(probe, map(str, videos_in(folder))):
        timeline = true_timeline(source)
        wanted, started = sorted(set(plan_frames(timeline, recipe).frames)), time.process_time()
        for _ in wanted_frames(source, timeline, wanted):
            pass
        cpu += time.process_time() - started
    return Cost(cpu, cpu, 0)


def recoded(folder: Path, codec: str, target: Path) -> Path:
    target.mkdir()
    os.environ["SVT_LOG"] = "1"
    for video in videos_in(folder)[::3]:
        ffmpeg("-i", video, "-an", *RECODINGS[codec].split(), target / f"{video.stem}.mp4")
    return target


def repeated(folder: Path, times: int, target: Path) -> Path:
    target.mkdir()
    for number in range(times):
        for video in videos_in(folder):
            (target / f"{number}-{video.name}").symlink_to(video.resolve())
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--profile", default=DEFAULT_PROFILE, help="one that sets size")
    parser.add_argument("--recode", choices=RECODINGS, help="use every third clip, in this codec")
    parser.add_argument("--times", type=int, default=4, help="take each clip so often")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    compileall.compile_dir(Path(vidprep.__file__).parent, quiet=1)  # As installing it does.
    with tempfile.TemporaryDirectory() as scratch:
        folder, out, recipe = options.folder, Path(scratch, "out"), load_recipe(options.profile)
        if options.recode:
            folder = recoded(folder, options.recode, Path(scratch, "recoded"))
        folder = repeated(folder, options.times, Path(scratch, "repeated"))

        def afresh(command: list[object]) -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return cost_of(command)

        commands = {
            "vidprep": [*VIDPREP, "compress", folder, "-o", out, "--profile", options.profile],
            "Tuned ffmpeg line": tuned_line(recipe, folder, out),
        }
        if (recipe.size, recipe.fps) == (224, 3):
            commands["CLIP4Clip's recipe"] = clip4clip_recipe(folder, out)
        contenders = {name: partial(afresh, command) for name, command in commands.items()}
        contenders["The floor, on one core"] = partial(floor, recipe, folder)
        costs = alternate(contenders, options.rounds)
    print_table(
        ["", "CPU seconds", "Wall seconds", "CPU over vidprep's"],
        (
            [
                name,
                spread((cost.cpu for cost in runs), 1),
                spread((cost.wall for cost in runs), 1),
                cpu_ratio(runs, costs["vidprep"]),
            ]
            for name, runs in costs.items()
        ),
    )


if __name__ == "__main__":
    main()
