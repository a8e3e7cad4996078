"""Items for retrieval and pretraining: padding, several clips, side files, and recipes."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, archive, copies
from published import write
from videos import H264, ffmpeg, make, number_of

import vidprep
from vidprep.readers.cropping import Cropping
from vidprep.readers.direct import Decoder


def shown(frames):
    return [number_of(pixels) for pixels in frames]


@pytest.mark.parametrize(
    ("frames", "seconds"),
    [(3, [0]), (13, [0, 1, 2, 3, 4]), (61, [0, 1, 3, 5, 7, 9, 10, 12, 14, 16, 18, 20])],
)
def test_max_frames_spreads_and_pads(src, out, frames, seconds):
    make(src / "a.mp4", frames=frames, fps=3)
    (item,) = vidprep.Clips(vidprep.compress(src, out).out, sampler="fps:1", max_frames=12)
    mask, padding = item["mask"], [0] * (12 - len(seconds))
    assert (
        mask.tolist() == [True] * len(seconds) + padding
        and item["times"].tolist() == seconds + padding
    )
    assert (
        shown(item["frames"][mask]) == [3 * s for s in seconds] and not item["frames"][~mask].any()
    )


@pytest.mark.parametrize("chunk", [None, 1])
def test_each_clip_has_its_own_frames_and_no_frame_is_decoded_twice(src, out, monkeypatch, chunk):
    make(src / "a.mp4", frames=100)
    vidprep.compress(src, out, profile="action", fps=30, chunk=chunk)
    decoded, decode = [], Decoder._decode

    def counting(self, file, index, number):
        decoded.append((file.name, number))
        return decode(self, file, index, number)

    monkeypatch.setattr(Decoder, "_decode", counting)
    clips = vidprep.Clips(out, list=["a"], sampler="clip:8x4", num_clips=5, seed=1)
    item = clips[0]
    assert len(decoded) == len(set(decoded)) > 0 and item["frames"].shape[:2] == (5, 8)
    assert [*map(shown, item["frames"])] == (item["times"] * 30).round().tolist()
    assert len(set(item["times"][:, 0])) > 2 and np.array_equal(clips[0]["frames"], item["frames"])


def test_each_clip_has_its_own_box_within_the_scale(corpus):
    settings = {"sampler": "uniform:2", "size": 64, "crop": "random-resized", "seed": 0}
    frames = vidprep.Clips(corpus / "out", num_clips=4, **settings)[0]["frames"]
    assert len({clip.tobytes() for clip in frames}) == 4
    assert np.array_equal(frames[0], vidprep.Clips(corpus / "out", **settings)[0]["frames"])
    cropping = Cropping.checked(64, "random-resized", None, (0.3, 0.5))
    boxes = (cropping.with_seed(str(n)).view((400, 300)).box for n in range(200))
    areas = sorted(width * height / 120_000 for width, height in boxes)
    assert (areas[0], areas[-1]) == pytest.approx((0.3, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_frames": 4}, "max_frames is for fps:R"),
        ({"num_clips": 2}, "would repeat one clip"),
        ({"num_clips": 0}, "num_clips must be"),
        ({"num_clips": 2, "views": "1x1"}, "give only one"),
        ({"size": 8, "crop_scale": (0.3, 1)}, "needs crop='random-resized'"),
        ({"size": 8, "crop": "random-resized", "crop_scale": (0.5, 0.3)}, "two rising"),
        ({"audio_seconds": 2}, "needs a sample rate"),
        ({"audio": True}, "audio must be"),
        ({"side_files": "times"}, "key 'times' twice"),
        ({"side_files": "txt", "list": [{"video": "a", "txt": "x"}]}, "key 'txt' twice"),
    ],
)
def test_a_mixture_that_cannot_work_is_refused(corpus, settings, message):
    with pytest.raises(vidprep.UsageError, match=message):
        vidprep.Clips(corpus / "out", **settings)


@pytest.mark.parametrize(
    "layout", [{}, {"keep_archives": True}, {"chunk": 1}, {"clip_frames": 2}], ids=str
)
@pytest.mark.parametrize(
    "scheme", ["", pytest.param("local://", marks=pytest.mark.needs("fsspec"))]
)
def test_each_item_has_its_own_side_files(clip, src, out, caplog, layout, scheme):
    write(
        copies(clip, src, "a.avi", "a.mp4", "a.b.mp4", "c.mp4"),
        {"a.txt": "\ufeffé\n".encode(), "c.txt": b""},
    )
    video = clip.read_bytes()
    archive(
        src / "x.tar", {"0.txt": b"before", "0.mp4": video, "1.left.mp4": video, "1.txt": b"after"}
    )
    vidprep.compress(src, out, copy_other=True, **layout)
    clips = vidprep.Clips(f"{scheme}{out}", side_files=["txt", ".json"], sampler="uniform:1")
    found = {item["source"]: item["txt"] + item["json"] for item in clips.__getitems__(range(6))}
    assert found == {"a.avi": "é\n", "a.mp4": "é\n", "a.b.mp4": "", "c.mp4": ""} | {
        "x.tar/0.mp4": "before",
        "x.tar/1.left.mp4": "after",
    }
    assert caplog.text.count("1 item with no .txt, and 6 items with no .json") == 1


def test_a_side_file_that_is_no_text_is_a_bad_item(clip, src, out):
    write(copies(clip, src, "a.mp4", "b.mp4"), {"a.txt": b"caf\xe9", "b.txt": b"b"})
    vidprep.compress(src, out, copy_other=True)
    with pytest.raises(vidprep.VideoError, match=r"a\.mp4: its \.txt file is not text"):
        vidprep.Clips(out, side_files="txt")[0]
    assert vidprep.Clips(out, side_files="txt", on_error="replace")[0]["txt"] == "b"


@pytest.mark.parametrize("folder", ["src", "out"])
def test_read_frames_takes_a_sampler(src, out, tmp_path, folder):
    make(src / "a.mp4", frames=70)
    vidprep.compress(src, out, profile="action")
    video = (tmp_path / folder / "a.mp4").read_bytes()
    assert shown(vidprep.read_frames(video, "fps:1")) == [0, 30, 60]
    draws = {tuple(shown(vidprep.read_frames(video, "clip:3x4", seed=n % 5))) for n in range(10)}
    assert 1 < len(draws) <= 5 and all(b - a == c - b == 4 for a, b, c in draws)


RECIPES = {
    "Retrieval": ({}, "frames.shape, mask.sum(), len(captions)", "[2, 12, 224, 224, 3] 6 2"),
    "Several clips of a video": (
        {"profile": "action", "keep_archives": True},
        "frames.shape, *sorted(captions), *(each.shape for each in stream)",
        "[2, 2, 16, 224, 224, 3] one two (2, 16, 224, 224, 3) (2, 16, 224, 224, 3)",
    ),
    "Sound": (
        {"keep_audio": True},
        "features.shape, *map(len, sounds)",
        "[2, 80, 3000] 48000 48000",
    ),
}


@pytest.mark.slow
@pytest.mark.needs("torch", "transformers", "webdataset")
@pytest.mark.parametrize("heading", RECIPES)
def test_the_manuals_recipe(src, out, tmp_path, heading):
    settings, values, expected = RECIPES[heading]
    ffmpeg(
        "-i",
        make(tmp_path / "v.mp4", frames=90),
        "-f lavfi -i sine=d=3 -c:v copy",
        tmp_path / "s.mp4",
    )
    video = (tmp_path / "s.mp4").read_bytes()
    archive(src / "x.tar", {"a.mp4": video, "a.txt": b"one", "b.mp4": video, "b.txt": b"two"})
    (tmp_path / "captions.csv").write_text("video,caption\na,one\nb,two\n")
    vidprep.compress(src, out, **settings)
    section = (ROOT / "docs/guide/training.md").read_text().partition(f"## {heading}\n")[2]
    code = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    script = f"import glob, numpy, torch, transformers, vidprep, webdataset\n{code}print({values})"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert re.sub(r"torch.Size\((.*?)\)|tensor\((.*?)\)", r"\1\2", said.strip()) == expected
    assert code.count("\n") < 15


COLOURS = ["red", "green", "blue", "yellow", "white", "purple"]
TINY_MODEL = """
import sys, tokenizers, torch, transformers
words = {word: at for at, word in enumerate(["?", *sys.argv[1:]])}
tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "?"))
tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?").save_pretrained("m")
small = dict(hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
text = small | {"vocab_size": len(words), "max_position_embeddings": 4}
vision = small | {"image_size": 16, "patch_size": 8}
torch.manual_seed(0)
config = transformers.SiglipConfig(text_config=text, vision_config=vision)
transformers.SiglipModel(config).save_pretrained("m")
"""


@pytest.mark.slow
@pytest.mark.needs("torch", "transformers")
def test_the_retrieval_example_learns(src, out, tmp_path):
    rows = {"train": "video,caption\n", "test": "video,caption\n"}
    for top, bottom in itertools.permutations(COLOURS[:5], 2):
        for split, seconds in (("train", 2), ("test", 1)):
            picture = f"color={top}:32x32:3:d={seconds},drawbox=0:16:32:16:{bottom}:fill"
            ffmpeg("-f lavfi -i", picture, H264, src / f"{split}-{top}-{bottom}.mp4")
            rows[split] += f"{split}-{top}-{bottom},{top} over {bottom}\n"
    write(tmp_path, {f"{split}.csv": text.encode() for split, text in rows.items()})
    vidprep.compress(src, out)
    subprocess.run([sys.executable, "-c", TINY_MODEL, *COLOURS], cwd=tmp_path, check=True)
    command = [
        sys.executable,
        ROOT / "examples/retrieval.py",
        out,
        "train.csv",
        "test.csv",
        "m",
        "80",
        "3e-3",
    ]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    before, after = map(float, re.findall(r"R@1 (\S+)", said))
    assert before < 0.3 and after > 0.5, said  # Chance is 0.05.
