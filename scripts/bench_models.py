"""What X-CLIP notices of each recipe, and whether SmolVLM2 answers the same from its profile."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from bench_compress import clip4clip_recipe
from measure import cost_of, print_table, spread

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


def ask_xclip(folder: Path, scratch: Path) -> None:
    load_torchvision()
    from torchvision.models.video import R3D_18_Weights

    sys.path.remove(str(TORCHVISION))  # Child processes get this one's path.
    (labels := scratch / "labels.txt").write_text(
        "\n".join(R3D_18_Weights.KINETICS400_V1.meta["categories"])
    )
    rows = []
    for number, (name, settings) in enumerate(RECIPES.items()):
        out = scratch / str(number)
        if settings is None:
            cost_of(clip4clip_recipe(folder, out))
        else:
            vidprep.compress(folder, out, **settings)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with no subfolders")
    parser.add_argument("model", choices=["xclip", "smolvlm2"])
    parser.add_argument("--clips", type=int, default=12, help="for SmolVLM2")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.model == "xclip":
            ask_xclip(options.folder, Path(scratch))
        else:
            ask_smolvlm(options.folder, Path(scratch), options.clips)


if __name__ == "__main__":
    main()
