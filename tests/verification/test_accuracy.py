"""`verify --captions` and `--probe`, which answer in the user's own metric."""

import json
import random
import shutil

import numpy as np
import pytest
from helpers import copies, run, run_json
from tiny_models import needs_models, plain_scores
from videos import H264, decoded, ffmpeg, make

import vidprep
from vidprep.corpus.pairing import PairedCorpus
from vidprep.lists.listing import Columns, Listing
from vidprep.verification.accuracy import recall_hits
from vidprep.verification.embed import Sides
from vidprep.verification.items import Items
from vidprep.verification.verdict import Metric, judge, paired_interval
from vidprep.workers.child import Child

QUICKLY = {"frames": 1, "reader": "pyav", "min_psnr": 0}


@pytest.fixture(scope="module")
def shaking(tmp_path_factory):
    """Bars that stand still, or that leave their place and return three times a second."""
    src = tmp_path_factory.mktemp("shaking")
    for number in range(64):
        name, chance = ("still", "shaking")[number % 2], np.random.default_rng(number)
        frames = np.full((30, 64, 64, 3), chance.integers(40, 60, 3), np.uint8)
        for at, frame in enumerate(frames):
            left = 32 * (name == "shaking" and at % 10 > 0)
            frame[:, left : left + 32] += 150
        (src / name).mkdir(exist_ok=True)
        raw = "-f rawvideo -pix_fmt rgb24 -s 64x64 -r 30 -i -"
        ffmpeg(raw, H264, src / name / f"{number}.mp4", data=frames.tobytes())
    return src


@needs_models
@pytest.mark.lower_bounds
def test_a_probe_finds_the_default_worse_for_fast_motion(shaking, models, out, tmp_path):
    vidprep.compress(shaking, out)
    words = "--probe folder --sample 30 --frames 1 --reader pyav --device cpu".split()  # noqa: SIM905
    probe = run_json("verify", out, "--embed", models / "backbone", *words)["probe"]
    assert (probe["verdict"], probe["videos"], probe["source"]) == ("worse", 30, 1)
    assert max(probe["output"], probe["trained_on_output_tested_on_source"]) < 0.8
    assert probe["differences"][0]["yardstick"] == 0
    assert probe["summary"].endswith("compress with --num-frames 4.")
    vidprep.report(out, tmp_path / "page.html")
    assert probe["summary"] in (tmp_path / "page.html").read_text()


@needs_models
def test_a_probe_finds_no_loss_in_action_and_chance_in_shuffled_labels(shaking, models, out):
    vidprep.compress(shaking, out, profile="action")
    settings = {"embed": models / "siglip", "sampler": "clip:4x2", **QUICKLY}
    probe = vidprep.verify(out, probe="folder", **settings).probe
    assert (probe.verdict, probe.output, probe.trained_on_output_tested_on_source) == (
        "no-loss",
        1,
        1,
    )
    # Each video has three segments, so a probe that saw one of them would know the others.
    videos = sorted(str(path.relative_to(shaking)) for path in shaking.rglob("*.mp4"))
    labels = random.Random(0).sample([0, 1] * 32, 64)
    rows = [
        {"video": video, "start": start, "end": start + 0.33, "kind": label}
        for video, label in zip(videos, labels, strict=True)
        for start in (0, 0.333, 0.667)
    ]
    probe = vidprep.verify(out, list=rows, probe="kind", **settings).probe
    assert (probe.verdict, probe.videos, probe.queries, probe.chance) == ("chance", 64, 192, 0.5)


@needs_models
def test_recall_finds_a_grey_corpus_worse(src, out, tmp_path):
    colours = ["red", "green", "blue", "yellow", "purple", "orange", "pink", "cyan", "brown"]
    for colour in colours:
        ffmpeg(f"-f lavfi -i color={colour}:64x64:8:d=1", H264, src / f"{colour}.mp4")
    rows = "".join(f"{colour},a {colour} screen\n" for colour in colours)
    (listed := tmp_path / "captions.csv").write_text(f"video,caption\n{rows}")
    vidprep.compress(src, out, engine="ffmpeg", vf="hue=s=0")
    words = "--list", listed, "--captions", "caption", "--frames", 1
    said = run("verify", out, "--embed", "microsoft/xclip-base-patch32", *words).stdout
    assert said.startswith("The frames PASSED") and "9 captions of 9 videos" in said
    last = said.splitlines()[-1]
    assert last.startswith("Recall at 1 is worse by") and last.endswith("without --vf.")


@needs_models
@pytest.mark.lower_bounds
@pytest.mark.parametrize("name", ["siglip", "xclip"])
def test_recall_is_that_of_the_model_itself_on_segments_across_chunks(name, src, models, out):
    chance, rows, clips = random.Random(0), [], {"source": [], "output": []}
    for scene in range(4):
        make(src / f"{scene}.mp4", frames=48, fps=12, size=(64, 64), scene=scene)
    vidprep.compress(src, out, chunk=1, fps=2, crf=40)
    for scene in range(4):
        source = np.stack(decoded(src / f"{scene}.mp4"))
        chunks = [frame for n in range(4) for frame in decoded(out / f"{scene}.mp4/{n}.mp4")]
        for start in range(3):
            texts = ["".join(chance.choices("abcdefgh", k=3 + n)) + "." for n in range(5)]
            rows.append({"video": f"{scene}.mp4", "start": start, "end": start + 2, "text": texts})
            clips["source"].append(source[12 * start + 3 :: 6][:4])
            clips["output"].append(chunks[2 * start :][:4])
    settings = {"list": rows, "captions": "text", "sampler": "uniform:4", **QUICKLY}
    found = vidprep.verify(out, embed=models / name, **settings).retrieval
    assert (found.videos, found.queries, found.verdict) == (4, 60, "too-few")
    texts = [text for row in rows for text in row["text"]]
    with Child() as child:
        for side, own in clips.items():
            scores = child.call(plain_scores, models / name, own, texts, timeout=300)
            ranks = (-scores).argsort(axis=0).argsort(axis=0)[np.arange(60) // 5, np.arange(60)]
            due = [np.mean(ranks < k) for k in (1, 5, 10)]
            assert [*vars(getattr(found, side)).values()] == pytest.approx(due, abs=1e-4)


@needs_models
def test_what_a_model_cannot_do_is_refused(corpus, models):
    rows = [{"video": name, "text": name} for name in ("a", "b")]
    with pytest.raises(vidprep.UsageError, match="needs a model with a text side"):
        vidprep.verify(corpus / "out", embed=models / "videomae", list=rows, captions="text")
    with pytest.raises(vidprep.UsageError, match="cannot use the device 'abacus'"):
        vidprep.verify(corpus / "out", embed=models / "siglip", device="abacus")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"probe": "folder", "embed": None}, "needs a model"),
        ({"captions": "text", "list": None}, "add `list`"),
        ({"captions": "txt"}, "did you mean 'text'"),
        ({"captions": "blank"}, "two videos or more"),
        ({"captions": "nested"}, "a text or a list of texts"),
        ({"probe": "text"}, "a.mp4 has several labels"),
        ({"probe": "kind"}, "two classes or more"),
        ({"outputs_only": True}, "needs the sources"),
    ],
)
@pytest.mark.needs("sklearn")
def test_a_task_that_cannot_be_measured_is_refused_before_any_model_loads(
    corpus, settings, message
):
    rows = [
        {"video": name, "text": f"text {at}", "kind": name, "blank": "", "nested": [{"a": "b"}]}
        for at, name in enumerate("aab")
    ]
    with pytest.raises(vidprep.UsageError, match=message):
        vidprep.verify(corpus / "out", **{"embed": "nowhere", "list": rows} | settings)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_rows_with_the_same_frames_are_one_item(corpus, tmp_path, has_manifest):
    out = shutil.copytree(corpus / "out", tmp_path / "out")
    if not has_manifest:
        (out / "vidprep.json").unlink(), (out / "manifest.jsonl").unlink()
    rows = [("a", "one"), ("c", json.dumps(["two", "three"])), ("a", "[music] four")]
    listing = Listing([[{"video": video, "text": text} for video, text in rows]], Columns())
    with PairedCorpus(out, corpus / "src") as paired:
        items = Items(paired, listing, "text", None, None, 0).chosen
    assert [(item.source, item.captions) for item in items] == [
        ("a.mp4", ["one", "[music] four"]),
        ("sub/c.mp4", ["two", "three"]),
    ]


def test_another_tools_flat_outputs_get_the_classes_of_their_sources(clip, src, out):
    copies(clip, src, "cat/a.mp4", "dog/b.mp4"), copies(clip, out, "a.mp4", "b.mp4")
    with PairedCorpus(out, src) as paired:
        items = Items(paired, None, None, "folder", None, 0).chosen
    assert [(item.pairs[0].output, item.label) for item in items] == [
        ("a.mp4", "cat"),
        ("b.mp4", "dog"),
    ]


def test_a_list_chooses_what_is_checked(corpus):
    checked = vidprep.verify(corpus / "out", list=["c", "b"], frames=1).videos
    assert [each.source for each in checked] == ["b.mkv", "sub/c.mp4"]


def test_a_tie_counts_as_chance():
    assert recall_hits(np.ones(20), [3]) == pytest.approx([0.05, 0.25, 0.5])
    assert recall_hits(np.array([2, 1, 1, 1, 1, 1, 1]), [1, 2]) == pytest.approx([0, 14 / 15, 1])


def test_an_interval_resamples_videos_and_covers_the_truth():
    chance = np.random.default_rng(0)
    changes = chance.choice([-1, 0, 1], (40, 100), p=[0.15, 0.8, 0.05])
    videos = np.arange(100)
    intervals = [paired_interval(each, videos, 0) for each in changes]
    assert sum(low <= -0.1 <= high for low, high in intervals) >= 36
    assert 0.15 < np.mean(np.diff(intervals)) < 0.2
    assert paired_interval(changes[0].repeat(20), videos.repeat(20), 0) == intervals[0]


@pytest.mark.parametrize(
    ("videos", "source", "output", "chance", "said"),
    [
        (4, 4, 4, 0.5, "there are 4, and about 100 would do"),
        (40, 40, 40, 0.5, "about 100 would do"),
        (80, 80, 80, 0.5, "no loss larger than 3.7 points"),
        (20, 10, 20, 0.1, "Too few"),
        (300, 150, 240, 0.1, "no loss larger than 0.1 points"),
        (100, 94, 60, 0.9, "worse by 34.0 points"),
        (30, 20, 20, 0.5, "Too few"),
        (300, 150, 150, 0.5, "near chance"),
    ],
)
def test_the_verdict(videos, source, output, chance, said):
    before, after = ((np.arange(videos) < count).astype(float) for count in (source, output))
    metric = Metric("Accuracy", Sides(before, before, before, after), chance)
    assert said in judge([metric], [*map(str, range(videos))], lambda **_: "", 0).summary


@needs_models
def test_any_clip_of_a_captions_video_is_a_right_answer(corpus, models, out):
    vidprep.compress(corpus / "src", out, clip_frames=3)
    rows = [{"video": name, "text": f"{name}."} for name in "ab"]
    settings = {"list": rows, "captions": "text", "sampler": "fps:1", **QUICKLY}
    found = vidprep.verify(out, embed=models / "siglip", **settings).retrieval
    assert (found.videos, found.queries, found.chance, found.output.r5) == (2, 2, 0.5, 1)
