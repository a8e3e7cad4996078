"""The items of Clips: their frames, times, boxes and rows, and its life in a DataLoader."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import archive, copies
from videos import H264, decoded, difference, ffmpeg, make, number_of, set_display_matrix

import vidprep
from vidprep.verification.fidelity.metrics import resize

CUT = {"start_column": "start", "end_column": "end"}


def shown(item):
    return [number_of(pixels) for pixels in item["frames"]]


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Four seconds at 30 fps, with a keyframe every 45 frames."""
    folder = tmp_path_factory.mktemp("raw")
    return make(folder / "a.avi", f"{H264} -g 45 -sc_threshold 0 -f mp4", frames=120).parent


def test_an_item(corpus):
    clips = vidprep.Clips(corpus / "out", sampler="uniform:4")
    assert [item["source"] for item in clips] == ["a.mp4", "b.mkv", "sub/c.mp4"]
    item = clips[-3]
    assert list(item) == ["frames", "source", "times"] and item["frames"].dtype == np.uint8
    assert shown(item) == [10, 40, 70, 100] and np.allclose(item["times"] * 30, shown(item))
    assert np.array_equal(item["frames"][1], decoded(corpus / "out/a.mp4")[4])
    assert np.array_equal(pickle.loads(pickle.dumps(clips))[0]["frames"], item["frames"])


@pytest.mark.parametrize(
    "recipe",
    [
        {"profile": "action"},
        {"profile": "fastest"},
        {"profile": "qwen3-vl"},
        {"fps": 1, "snap": 5},
        {"fps": 10, "chunk": 3},
        {"fps": 15, "clip_frames": 17},
        {"fps": "source", "list": [{"id": "a", "start": 1.01, "end": 2}], **CUT},
    ],
    ids=str,
)
def test_times_are_those_of_the_frames_in_the_source(raw, out, recipe):
    vidprep.compress(raw, out, **recipe)
    for sampler in ("all", "random:5", "uniform:3", "fps:2"):
        for item in vidprep.Clips(out, sampler=sampler):
            assert np.allclose(item["times"] * 30, shown(item), atol=0.01)


THINNING = """-vf "select='lt(t,1)+not(mod(n,6))'" -vsync vfr"""


@pytest.mark.parametrize("recipe", [{"profile": "qwen2.5-vl"}, {"fps": 1, "snap": 5}], ids=str)
def test_times_of_frames_that_were_moved_in_a_source_whose_rate_varies(src, out, recipe):
    make(src / "a.mp4", f"{THINNING} {H264} -g 16 -sc_threshold 0", frames=120)
    vidprep.compress(src, out, **recipe)
    (item,) = vidprep.Clips(out, sampler="all")
    assert np.allclose(item["times"] * 30, shown(item), atol=0.01) and len(shown(item)) > 3


@pytest.mark.parametrize("fps", ["source", "even"])
def test_times_of_a_source_whose_rate_varies(src, out, fps):
    make(src / "a.mp4", f"{THINNING} {H264}", frames=90)
    vidprep.compress(src, out, fps=fps)
    (item,) = vidprep.Clips(
        out, sampler="all", list=[("a", 0.9, 2)], start_column="1", end_column="2"
    )
    assert shown(item) == [27, 28, 29, 30, 36, 42, 48, 54]
    assert np.allclose(item["times"] * 30, shown(item), atol=0.01)


def test_randomness_follows_the_seed_the_epoch_and_the_index(raw, out):
    vidprep.compress(raw, out, fps="source")

    def draws(sampler, seed=0):
        clips, found = vidprep.Clips(out, sampler=sampler, seed=seed, list=["a", "a"]), []
        for epoch in range(4):
            clips.set_epoch(epoch)
            found += [tuple(shown(item)) for item in clips]
        return found

    parts = draws("random:4")
    assert len(set(parts)) == 8 and parts == draws("random:4") != draws("random:4", seed=1)
    assert {tuple(number // 30 for number in own) for own in parts} == {(0, 1, 2, 3)}
    assert {tuple(np.diff(own)) for own in draws("clip:3x4")} == {(4, 4)}


def test_crops(corpus):
    whole = vidprep.Clips(corpus / "out")[2]["frames"]
    assert whole.shape == (8, 224, 398, 3)

    def cropped(size, crop=None, seed=0):
        return vidprep.Clips(corpus / "out", size=size, crop=crop, seed=seed)[2]["frames"]

    assert np.array_equal(cropped(224), whole[:, :, 87:311])
    assert difference(cropped((56, 84))[3], resize(whole[3, :, 31:367], 84, 56)) < 6
    lefts = [
        next(x for x in range(175) if np.array_equal(frames, whole[:, :, x : x + 224]))
        for frames in (cropped(224, "random", seed) for seed in range(4))
    ]
    assert len(set(lefts)) > 2


def test_a_random_resized_box_is_the_same_for_a_whole_clip(tmp_path):
    """In this picture, red tells a pixel's column and green its row."""
    ramp = "-vf format=gbrp,geq=r=X:g=Y:b=128,format=yuv420p -c:v libx264 -crf 5"
    path, boxes = make(tmp_path / "a.mp4", ramp, frames=3, size=(240, 160)), set()
    for seed in range(12):
        frames = vidprep.read_frames(path, [0, 2], size=64, crop="random-resized", seed=seed)
        assert frames.shape == (2, 64, 64, 3) and difference(*frames) < 0.5
        (left, top), (right, bottom) = frames[0, 0, 0, :2], frames[0, -1, -1, :2]
        width, height = int(right) - int(left), int(bottom) - int(top)
        assert 0.65 < width / height < 1.5 and width * height > 0.06 * 240 * 160
        boxes.add((left, top, width))
    assert len(boxes) == 12


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)])
def test_a_box_is_in_the_picture_as_it_is_shown(tmp_path, matrix):
    set_display_matrix(path := make(tmp_path / "a.mp4", frames=2), *matrix)
    (whole,) = vidprep.read_frames(path, [1])
    (same,) = vidprep.read_frames(path, [1], size=128, crop="random", seed=1)
    (half,) = vidprep.read_frames(path, [1], size=64, crop="random", seed=1)
    boxes = (whole[y : y + 128, x : x + 128] for at in range(65) for x, y in ((at, 0), (0, at)))
    assert any(np.array_equal(same, box) for box in boxes)
    assert difference(half, resize(same, 64, 64)) < 7


@pytest.mark.parametrize("recipe", [{}, {"chunk": 1}, {"listed": True}], ids=str)
def test_a_row_carries_its_fields_and_keeps_to_its_times(raw, out, tmp_path, recipe, caplog):
    rows = "a,0.5,2.5,3,007,a dog\na,3,3.3,12,8,\n"
    (table := tmp_path / "t.csv").write_text(
        f"id,start,end,label,code,caption\n{rows}b,0,1,0,0,x\n"
    )
    cut = {"list": table, **CUT} if recipe.get("listed") else recipe
    vidprep.compress(raw, out, fps=10, **cut)
    first, second = vidprep.Clips(out, sampler="uniform:4", list=table)
    assert (shown(first), shown(second)) == ([21, 36, 51, 66], [90, 93, 93, 96])
    assert [first[key] for key in ("label", "code", "caption", "start")] == [3, "007", "a dog", 0.5]
    assert (second["caption"], second["source"]) == ("", "a.avi")
    assert "left out 1 row, such as line 4" in caplog.text


def test_lists_of_other_kinds(raw, out, tmp_path, caplog):
    vidprep.compress(raw, out)

    def fields(name, text, **settings):
        (tmp_path / name).write_text(text)
        clips = vidprep.Clips(out, sampler="uniform:1", list=tmp_path / name, **settings)
        return [{"at": shown(item)[0]} | dict(list(item.items())[3:]) for item in clips]

    assert fields("a.txt", "a.mp4 120 7\n") == [{"at": 60, "label": 7}]
    assert fields("a.txt", "a 3 4##it ends\n") == [
        {"at": 100, "caption": "it ends", "start": 3, "end": 4}
    ]
    timed = fields("a.txt", "a 0.5 1\n", start_column="start", end_column="end")
    assert timed == [{"at": 20, "start": 0.5, "end": 1}]
    assert fields("a.csv", "video;Start;End\na;0:00:00.5;1,0\n") == timed
    for name, text, labels in [
        ("a.txt", "a.mp4 1\na.mp4 4 5\n", ["1", "4 5"]),
        ("a.txt", "a.mp4 dog\na playing the guitar\n", ["dog", "playing the guitar"]),
        ("a.txt", "a.mp4\t1\n", [1]),
        ("a.txt", "a.mp4 120 -1\n", [-1]),
        ("a.csv", "a.mp4,3\n", [3]),
    ]:
        assert fields(name, text) == [{"at": 60, "label": label} for label in labels]
    row = {"spans": [[0, 1], [9, 10], [1, 1.01]], "said": list("pqr"), "tags": ["x"], "n": "5"}
    assert fields("a.json", json.dumps({"a": row}), segments_column="spans") == [
        {"at": 10, "said": "p", "tags": '["x"]', "n": "5", "start": 0, "end": 1},
        {"at": 30, "said": "r", "tags": '["x"]', "n": "5", "start": 1, "end": 1.01},
    ]
    assert fields("a.csv", "video,start_time,end_time\na,0,1\n")[0]["at"] == 60
    assert "start_time and end_time bound the items only with" in caplog.text
    with pytest.raises(vidprep.UsageError, match="does not know b"):
        fields("a.txt", "b\n")


def test_segments_that_overlap_keep_their_own_clips_and_labels(raw, out):
    rows = [
        {"id": "a", "start": 0, "end": 4, "n": 0},
        {"id": "a", "start": 1.5, "end": 3.5, "n": 1},
    ]
    vidprep.compress(raw, out, fps=2, clip_frames=2, list=rows, **CUT)
    found = [(item["n"], shown(item)[0]) for item in vidprep.Clips(out, list=rows)]
    assert found == [(0, 0), (0, 30), (0, 60), (0, 90), (1, 45), (1, 75)]
    assert len(vidprep.Clips(out, list=[("a", "dog")])) == 6
    with pytest.raises(vidprep.UsageError, match="tell them apart"):
        vidprep.Clips(out, list=[("a", "dog"), ("a", "cat")])


def test_part_of_a_segment_that_was_listed_by_the_clock_of_a_player(raw, src, out):
    sound = "-f lavfi -i sine=d=5 -map 0:v -map 1:a -c:v copy -c:a pcm_s16le"
    ffmpeg("-itsoffset 1 -i", raw / "a.avi", sound, src / "a.mkv")
    vidprep.compress(
        src, out, fps=2, clock="player", list=[{"id": "a", "start": 2, "end": 4}], **CUT
    )
    (item,) = vidprep.Clips(out, sampler="all", list=[{"id": "a", "start": 3, "end": 4}])
    assert shown(item) == [60, 75]


def test_kept_archives(clip, src, out, tmp_path):
    other = make(tmp_path / "other.mp4", first=100).read_bytes()
    members = {"0.txt": b"a", "0.webm": clip.read_bytes(), f"{'long' * 40}.mp4": other}
    for caption in (b"a", b"longer" * 999):  # The second moves the videos in the tar.
        archive(src / "x.tar", members | {"0.txt": caption})
        vidprep.compress(src, out, keep_archives=True)
        found = [shown(item) for item in vidprep.Clips(out, sampler="all")]
        assert found == [[0, 10, 20], [100, 110, 120]]
    archive(src / "y.tar.gz", members)
    vidprep.compress(src, out)
    with pytest.raises(vidprep.UsageError, match="compressed tar"):
        vidprep.Clips(out)


@pytest.mark.parametrize("profile", ["clip4clip", "action", "fastest"])
@pytest.mark.parametrize("fault", ["gone", "cut", "zeros", "hole", "foreign"])
def test_a_file_that_has_gone_bad(clip, src, out, profile, fault):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out, profile=profile, jobs=1)
    data = (path := out / "a.mp4").read_bytes()
    middle = len(data) // 2
    path.write_bytes(
        {
            "cut": data[:middle],
            "hole": data[:middle] + bytes(len(data) - middle),
            "foreign": clip.read_bytes().ljust(len(data))[: len(data)],
        }.get(fault, bytes(len(data)))
    )
    if fault == "gone":
        path.unlink()
    with pytest.raises(vidprep.VideoError, match=r"out/a\.mp4: "):
        vidprep.Clips(out)[0]
    items = list(vidprep.Clips(out, on_error="replace"))
    assert [(item["source"], item["replaced"]) for item in items] == [("b.mp4", 1), ("b.mp4", 0)]


def test_replacing_gives_up_if_all_are_bad(corpus, out):
    clips = vidprep.Clips(shutil.copytree(corpus / "out", out), on_error="replace")
    shutil.rmtree(out)
    with pytest.raises(vidprep.VideoError, match="No such file"):
        clips[0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"crop": "centre", "size": 8}, "did you mean 'center'"),
        ({"crop": "random"}, "needs a size"),
        ({"size": "224"}, "size must be"),
        ({"sampler": 8}, "sampler must be"),
        ({"on_error": "skip"}, "raise, replace"),
        ({"list": []}, "names no video"),
        ({"list": ""}, "an empty path"),
        ({"seed": "1"}, "seed must be"),
        ({"resize": 256}, "resize needs a size"),
        ({"resize": 200, "size": 224}, "at least size"),
        ({"views": "10x2"}, "views must be"),
        ({"views": "1x3"}, "three crops need a size"),
        ({"views": "1x1", "sampler": "random:8"}, "clip:NxS or uniform:N"),
        ({"views": "1x1", "size": 8, "crop": "random"}, "fixed crops"),
        ({"labels": "train.csv"}, "labels must be 'folder'"),
        ({"transform": 3}, "transform must be a function"),
    ],
)
def test_wrong_settings(corpus, settings, words):
    with pytest.raises(vidprep.UsageError, match=words):
        vidprep.Clips(corpus / "out", **settings)


IN_A_DATALOADER = """
import hashlib, json, sys, psutil, vidprep
rows = [(name, n) for n in range(8) for name in ("a", "b", "c")]
chance = {"sampler": "random:4", "crop": "random-resized", "seed": 0}
clips = vidprep.Clips(sys.argv[1], size=96, list=rows, **chance, **json.loads(sys.argv[2]))
assert "torch" not in sys.modules
import torch
for method, workers in [(None, 0), ("fork", 2), ("spawn", 1)]:
    options = {"persistent_workers": True, "multiprocessing_context": method} if method else {}
    loader = torch.utils.data.DataLoader(clips, batch_size=4, num_workers=workers, **options)
    for epoch in range(5):
        clips.set_epoch(epoch)
        batches = [(b["frames"].numpy().copy(), b["times"].shape, b["label"].sum()) for b in loader]
        assert {(b[0].shape, tuple(b[1])) for b in batches} == {((4, 4, 96, 96, 3), (4, 4))}
        digest = hashlib.sha256(b"".join(b[0].tobytes() for b in batches)).hexdigest()
        own = [psutil.Process(each.pid) for each in loader._iterator._workers] if method else []
        held = [(each.num_threads(), each.num_fds(), each.memory_info().rss) for each in own]
        print(json.dumps([digest, *map(sum, zip(*held))]))
"""


@pytest.mark.slow
@pytest.mark.needs("torch")
@pytest.mark.parametrize("sound", [{}, {"audio": 16000, "audio_seconds": 2}], ids=str)
def test_a_dataloader_gives_the_same_for_any_workers_and_stays_flat(corpus, src, out, sound):
    for name in "abc":
        ffmpeg("-i", corpus / "src/a.mp4", "-f lavfi -i sine=d=4 -c:v copy", src / f"{name}.mp4")
    vidprep.compress(src, out, keep_audio=bool(sound))
    command = [sys.executable, "-c", IN_A_DATALOADER, out, json.dumps(sound)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    epochs = [json.loads(line) for line in done.stdout.splitlines()]
    digests = [epoch[0] for epoch in epochs]
    assert len(set(digests)) == 5 and digests == digests[:5] * 3
    for start in (5, 10):
        _, threads, descriptors, memory = zip(*epochs[start : start + 5], strict=True)
        assert len(set(threads)) == 1 and descriptors[-1] <= descriptors[0] + 2
        assert memory[-1] < memory[1] * 1.05


def test_colours_are_right_whatever_was_read_before(tmp_path):
    tags = ["-colorspace bt709", "-colorspace bt470bg", "-color_range pc", "-color_trc bt2020-10"]
    paths = [make(tmp_path / f"{at}.mp4", f"{H264} {tag}", frames=1) for at, tag in enumerate(tags)]
    for path in paths * 2:
        (plain,) = decoded(path)
        assert np.array_equal(vidprep.read_frames(path, [0])[0], plain)
        assert (
            difference(vidprep.read_frames(path, [0], size=96)[0], resize(plain[:, 32:160], 96, 96))
            < 4
        )


def test_an_output_that_was_encoded_again_with_b_frames_reads_right(raw, out):
    vidprep.compress(raw, out, fps="source")
    ffmpeg("-i", out / "a.mp4", f"{H264} -bf 3 -b_strategy 0", again := out / "b.mp4")
    for wanted in ([0], [1], [2, 50], [119]):
        assert shown({"frames": vidprep.read_frames(again, wanted)}) == wanted
