"""What two image models notice of each recipe, with its bytes and its CPU to read.

The cosine is between the embeddings of an output's frame and of the source's, which Pillow scales
bicubically. Both are cropped to the centre. Choose on the first half, and check on the second.
"""

import argparse
import shlex
import statistics
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers
from bench_read import time_reader
from measure import VIDPREP, cost_of, ffmpeg, print_table, videos_in
from PIL import Image

import vidprep
from vidprep.corpus.layout import Layout
from vidprep.media.engine import Decoding, Engine
from vidprep.media.picture import plan_picture
from vidprep.media.plan import plan_frames
from vidprep.media.transcode import Request, with_true_timeline
from vidprep.media.writer import Writer
from vidprep.profiles import load_recipe, profile_names
from vidprep.readers.samplers import parse_sampler

MODELS = {"SigLIP": "google/siglip-base-patch16-224", "DINOv2": "facebook/dinov2-small"}
BASELINE = "clip4clip@1"
LOSSLESS, NEXT_FRAME, X264 = "Lossless 4:2:0", "The source's next frame", "x264's defaults"
SIDE = 224


class Lossless:
    codec, implementation, pixel_format = "h264", "libx264", "yuv420p"

    def options(self) -> dict[str, str]:
        return {"qp": "0", "preset": "ultrafast"}

    def transform(self) -> dict:
        return {}


def write_lossless(source: Path, target: Path) -> None:
    """Write the baseline's frames, scaled as it scales them, with no further loss."""
    recipe, engine = load_recipe(BASELINE), Engine()

    def write(probe, timeline) -> None:
        plan, picture = plan_frames(timeline, recipe), plan_picture(probe.format, recipe)
        writer = Writer(str(target), plan, picture, recipe, None)
        writer.encoder = Lossless()
        wanted = sorted(set(plan.frames))
        for number, frame in engine.pictures(Decoding(probe, timeline, picture), wanted):
            writer.offer(number, frame)

    with_true_timeline(Request(str(source), Layout(recipe), engine), write)


@cache
def model(name: str):
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return processor, transformers.AutoModel.from_pretrained(name).eval()


def centre(pixels: np.ndarray, size: tuple[int, int]) -> Image.Image:
    left, top = ((side - SIDE) // 2 for side in size)
    scaled = Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)
    return scaled.crop((left, top, left + SIDE, top + SIDE))


@cache
def embeddings(path: str, frames: tuple[int, ...], size: tuple[int, int]) -> list[torch.Tensor]:
    images, found = [centre(pixels, size) for pixels in vidprep.read_frames(path, frames)], []
    for processor, network in map(model, MODELS.values()):
        inputs = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.inference_mode():
            found.append(getattr(network, "vision_model", network)(**inputs).pooler_output)
    return found


def cosines(folder: Path, out: Path | None, record: vidprep.Record, count: int) -> list[float]:
    """Return each model's mean for one video. Without `out`, compare with the next frame."""
    after, source = record.after, str(folder / record.source)
    numbers = record.source_frames or range(after.frames)
    picks = parse_sampler(f"uniform:{count}").pick(numbers, after.fps, "")
    scale = SIDE / min(after.width, after.height)
    size = round(after.width * scale), round(after.height * scale)
    if out:
        ours = embeddings(str(out / record.output), tuple(picks.after), size)
    else:
        following = tuple(min(number + 1, record.before.frames - 1) for number in picks.before)
        ours = embeddings(source, following, size)
    pairs = zip(ours, embeddings(source, tuple(picks.before), size), strict=True)
    return [float(torch.cosine_similarity(*pair).mean()) for pair in pairs]


def make_outputs(folder: Path, scratch: Path, recipes: list[str]) -> dict[str, Path]:
    outs = {name: scratch / str(at) for at, name in enumerate([LOSSLESS, X264, *recipes])}
    for name in recipes:
        cost_of([*VIDPREP, "compress", folder, "-o", outs[name], "--profile", *shlex.split(name)])
    outs[LOSSLESS].mkdir(), outs[X264].mkdir()
    for record in vidprep.Manifest(outs[BASELINE]):
        write_lossless(folder / record.source, outs[LOSSLESS] / record.output)
        ffmpeg("-i", outs[LOSSLESS] / record.output, outs[X264] / record.output)
    return outs


def read_costs(
    outs: dict[str, Path], records: dict[str, list], reader: str, rounds: int
) -> dict[str, str]:
    """Return each side's CPU for uniform:8, over the baseline's."""

    def reading(name: str, at: int) -> tuple:
        record = records[name][at]
        picks = parse_sampler("uniform:8").pick(range(record.after.frames), 1, "")
        return str(outs[name] / record.output), picks.after, None

    sides = [name for name in outs if name != LOSSLESS]
    videos = [{name: reading(name, at) for name in sides} for at in range(len(records[BASELINE]))]
    times = time_reader(reader, videos, rounds)
    ratios = {name: np.divide(own, times[BASELINE]) for name, own in times.items()}
    return {name: f"{statistics.median(own):.2f}" for name, own in ratios.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with no subfolders")
    parser.add_argument("recipes", nargs="*", help="a profile and flags, as 'compact --crf 20'")
    parser.add_argument("--first-half", action="store_true", help="leave the second half unseen")
    parser.add_argument("--frames", type=int, default=6, help="of each video")
    parser.add_argument("--reader", action="append", help="default: decord, opencv, torchcodec")
    parser.add_argument("--rounds", type=int, default=9, help="of reading")
    options = parser.parse_intermixed_args()
    recipes = list(dict.fromkeys([BASELINE, *(options.recipes or profile_names())]))
    readers = options.reader or ["decord", "opencv", "torchcodec"]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "sources")).mkdir()
        for video in videos_in(options.folder)[:: 2 if options.first_half else 1]:
            (folder / video.name).symlink_to(video.resolve())
        outs = make_outputs(folder, Path(scratch), recipes)
        records = {name: list(vidprep.Manifest(outs[name])) for name in recipes}
        records |= dict.fromkeys([LOSSLESS, NEXT_FRAME, X264], records[BASELINE])
        sizes = {name: sum(v.stat().st_size for v in videos_in(out)) for name, out in outs.items()}
        costs = [read_costs(outs, records, reader, options.rounds) for reader in readers]
        rows = []
        for name in (LOSSLESS, NEXT_FRAME, X264, *recipes):
            each = [cosines(folder, outs.get(name), r, options.frames) for r in records[name]]
            halves = [each] if options.first_half else [each[::2], each[1::2]]
            means = np.transpose([np.mean(half, axis=0) for half in halves])
            rows.append(
                [
                    name,
                    *(", ".join(f"{mean:.4f}" for mean in own) for own in means),
                    f"{sizes[name] / sizes[BASELINE]:.2f}" if name in sizes else "",
                    *(cost.get(name, "") for cost in costs),
                ]
            )
    print_table(["", *MODELS, "Bytes", *readers], rows)


if __name__ == "__main__":
    main()
