"""A probe's accuracy after each recipe, and the CPU of `verify --embed` over a bare script's."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench_compress import clip4clip_recipe
from measure import VIDPREP, alternate, cost_of, cpu_ratio, print_table, spread

import vidprep

RECIPES = {
    "The default": {},
    "`--num-frames 8`": {"num_frames": 8},
    "`--profile action`": {"profile": "action"},
    "CLIP4Clip's recipe": None,
}
# It decodes and embeds the frames that `verify --embed` does, and checks nothing.
BARE = """
import sys, torch, transformers, decord, vidprep
name, folder, out = sys.argv[1:]
processor = transformers.AutoImageProcessor.from_pretrained(name)
model, manifest = transformers.AutoModel.from_pretrained(name), vidprep.Manifest(out)
is_xclip = model.config.model_type == "xclip"
embed = model.get_video_features if is_xclip else getattr(model, "get_image_features", model)

def middles(count):
    return [(2 * n + 1) * count // 16 for n in range(8)]

def run(path, clips):
    numbers = sorted({number for clip in clips for number in clip})
    frames = decord.VideoReader(path, num_threads=1).get_batch(numbers).asnumpy()
    pixels = processor([*frames], return_tensors="pt").pixel_values.flatten(end_dim=-4)
    places = torch.tensor([[*map(numbers.index, clip)] for clip in {*map(tuple, clips)}])
    with torch.inference_mode():
        embed(pixel_values=pixels[places] if is_xclip else pixels)

for record in manifest:
    run(manifest.path(record), [taken := middles(record.after.frames)])
    moments = [manifest.source_frame(record.source, number) for number in taken]
    own = middles(record.before.frames) if is_xclip else moments
    later = [min(number + 1, record.before.frames - 1) for number in own]
    run(f"{folder}/{record.source}", [own, later, moments])
"""


def accuracies(folder: Path, scratch: Path, model: str) -> None:
    for number, (name, settings) in enumerate(RECIPES.items()):
        out = scratch / str(number)
        if settings is None:
            cost_of(clip4clip_recipe(folder, out))
        else:
            vidprep.compress(folder, out, **settings)
        probe = vidprep.verify(out, source=folder, embed=model, probe="folder").probe
        print(f"{name}, on {probe.videos} videos. {probe.summary}")
        header, *rows = probe.rows()
        print_table(header, rows)


def cpu(folder: Path, scratch: Path, model: str, rounds: int) -> None:
    out = vidprep.compress(folder, scratch / "out").out
    commands = {
        "A bare script": [sys.executable, "-c", BARE, model, folder, out],
        "`verify --embed`": [*VIDPREP, "verify", out, "--embed", model, "--device", "cpu"],
        "`verify`": [*VIDPREP, "verify", out],
    }
    costs = alternate({name: partial(cost_of, each) for name, each in commands.items()}, rounds)
    bare = costs["A bare script"]
    print_table(
        [model, "CPU seconds", "Over the bare script", "Peak MB of one process"],
        [
            [name, spread(c.cpu for c in own), cpu_ratio(own, bare), max(c.peak_mb for c in own)]
            for name, own in costs.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the probe, with a subfolder for each class")
    parser.add_argument("task", choices=["probe", "cpu"])
    parser.add_argument("--model", default="microsoft/xclip-base-patch32")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.task == "probe":
            accuracies(options.folder, Path(scratch), options.model)
        else:
            cpu(options.folder, Path(scratch), options.model, options.rounds)


if __name__ == "__main__":
    main()
