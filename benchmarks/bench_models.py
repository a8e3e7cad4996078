"""What X-CLIP and SmolVLM2 notice of each recipe, a probe's accuracy, and the CPU of asking."""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from bench_compress import clip4clip_recipe
from measure import VIDPREP, alternate, cost_of, cpu_ratio, print_table, spread

import vidprep

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from loaders import TORCHVISION, load_torchvision

XCLIP, SMOLVLM = "microsoft/xclip-base-patch32", "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
RECIPES = {
    "`--profile faithful --num-frames 8`": {"profile": "faithful", "num_frames": 8},
    "`--num-frames 8`": {"num_frames": 8},
    "`--profile action`": {"profile": "action"},
    "The default": {},
    "CLIP4Clip's recipe": None,
}
QUESTION = (
    "What is the main subject of this video?\n"
    "A. People\nB. Animals\nC. Vehicles\nD. Scenery or objects\nAnswer with the letter."
)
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


def compressed(folder: Path, out: Path, settings: dict | None) -> Path:
    if settings is None:
        cost_of(clip4clip_recipe(folder, out))
    else:
        vidprep.compress(folder, out, **settings)
    return out


def ask_xclip(folder: Path, scratch: Path) -> None:
    load_torchvision()
    from torchvision.models.video import R3D_18_Weights

    sys.path.remove(str(TORCHVISION))  # Child processes get this one's path.
    (labels := scratch / "labels.txt").write_text(
        "\n".join(R3D_18_Weights.KINETICS400_V1.meta["categories"])
    )
    rows = []
    for number, (name, settings) in enumerate(RECIPES.items()):
        out = compressed(folder, scratch / str(number), settings)
        model = vidprep.verify(out, source=folder, frames=4, embed=XCLIP, labels=labels).model
        size = sum(path.stat().st_size for path in out.rglob("*.mp4"))
        parts = (f"{part.cosine:.4f}" for part in (model, model.moments, model.encoding))
        rows.append([name, *parts, model.same_top1, f"{size / 1e6:.1f}"])
    rows.append(["One frame later", model.yardstick.cosine, "", "", model.yardstick.same_top1, ""])
    print_table(["", "Cosine", "Moments", "Encoding", f"Same top-1 of {model.videos}", "MB"], rows)


def ask_smolvlm(folder: Path, out: Path, count: int) -> None:
    load_torchvision()
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM)
    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM).float().eval()
    letters = [processor.tokenizer.encode(f" {letter}")[-1] for letter in "ABCD"]

    def ask(path: Path) -> tuple[str, float, list[int]]:
        content = [{"type": "video", "path": str(path)}, {"type": "text", "text": QUESTION}]
        started = time.process_time()
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        seconds = time.process_time() - started
        with torch.inference_mode():
            scores = model(**inputs, logits_to_keep=1).logits[0, -1, letters]
        return "ABCD"[int(scores.argmax())], seconds, inputs["input_ids"][0].tolist()

    vidprep.compress(folder, out, profile="smolvlm2")
    records = list(vidprep.Manifest(out))
    records = records[:: max(1, len(records) // count)][:count]
    pairs = [(ask(folder / each.source), ask(out / each.output)) for each in records]
    print_table(
        ["SmolVLM2", f"On {len(pairs)} clips"],
        [
            ["Answers from the sources", " ".join(before[0] for before, _ in pairs)],
            ["From the outputs", " ".join(after[0] for _, after in pairs)],
            ["The same answer", sum(before[0] == after[0] for before, after in pairs)],
            ["The same prompt", sum(before[2] == after[2] for before, after in pairs)],
            ["The processor's CPU seconds for a source", spread(each[0][1] for each in pairs)],
            ["For an output", spread(each[1][1] for each in pairs)],
        ],
    )


def accuracies(folder: Path, scratch: Path, model: str) -> None:
    for number, (name, settings) in enumerate([*RECIPES.items()][1:]):
        out = compressed(folder, scratch / str(number), settings)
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
    parser.add_argument("folder", type=Path, help="for probe, with a subfolder for each class")
    parser.add_argument("task", choices=["xclip", "smolvlm2", "probe", "cpu"])
    parser.add_argument("--model", default=XCLIP, help="for probe and cpu")
    parser.add_argument("--clips", type=int, default=12, help="for SmolVLM2")
    parser.add_argument("--rounds", type=int, default=3, help="for cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        places = options.folder, Path(scratch)
        if options.task == "xclip":
            ask_xclip(*places)
        elif options.task == "smolvlm2":
            ask_smolvlm(*places, options.clips)
        elif options.task == "probe":
            accuracies(*places, options.model)
        else:
            cpu(*places, options.model, options.rounds)


if __name__ == "__main__":
    main()
