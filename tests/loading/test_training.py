"""What training and evaluation need of Clips: new draws, class labels, transforms and views."""

import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, archive, copies, with_only_loopback
from videos import decoded, difference, make, number_of

import vidprep
from vidprep.verification.fidelity.metrics import resize


def shown(frames):
    return [number_of(pixels) for pixels in frames]


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """Every frame of a long and a short wide video and of a tall one, at a short side of 128."""
    root = tmp_path_factory.mktemp("dense")
    make(root / "src/long.mp4", frames=100, size=(226, 128))
    make(root / "src/short.mp4", frames=10)
    make(root / "src/tall.mp4", frames=4, size=(128, 192))
    return vidprep.compress(root / "src", root / "out", profile="action").out


def test_each_draw_is_new_and_follows_pythons_random(dense):
    clips = vidprep.Clips(dense, sampler="clip:2x4", size=32, crop="random-resized")

    def draws():
        random.seed(1)
        items = [clips[0]["frames"].tobytes() for _ in range(6)]
        boxed = (
            vidprep.read_frames(f"{dense}/long.mp4", [0], size=32, crop="random-resized")
            for _ in range(6)
        )
        return items + [frames.tobytes() for frames in boxed]

    assert len(set(first := draws())) == 12 and draws() == first


@pytest.mark.parametrize(
    ("fps", "settings", "is_kept"),
    [
        (3, {"sampler": "clip:16x4"}, False),
        (10, {"sampler": "clip:4x4"}, False),
        (15, {"sampler": "clip:4x4"}, True),
        (15, {"sampler": "clip:4x4", "views": "2x1"}, False),
        (60, {"sampler": "clip:4x4"}, True),
    ],
)
def test_a_clip_needs_the_frames_that_it_steps_on(clip, src, out, fps, settings, is_kept):
    vidprep.compress(copies(clip, src, "a.mp4"), out, fps=fps)
    if is_kept:
        clips = vidprep.Clips(out, **settings)
        assert {tuple(np.diff(shown(clips[0]["frames"]))) for _ in range(9)} == {(4, 4, 4)}
    else:
        with pytest.raises(vidprep.UsageError, match=r"those of a\.mp4.*profile='action'"):
            vidprep.Clips(out, **settings)


@pytest.mark.parametrize(
    "names",
    [
        ["dog/1.mp4", "ant/deep/2.mp4"],
        ["set/dog/1.mp4", "set/ant/2.mp4"],
    ],
)
def test_a_class_keeps_its_index_though_all_its_videos_failed(clip, src, out, names):
    failed = copies(clip, src, *names) / names[0].replace("dog", "cat")
    failed.parent.mkdir()
    failed.touch()
    gone = names[0].replace("dog", "bee")
    vidprep.compress(src, out, list=[*names, str(failed.relative_to(src)), gone, "/x/y/z/a.mp4"])
    clips = vidprep.Clips(out, labels="folder")
    assert clips.classes == ["ant", "bee", "cat", "dog"] and clips.class_to_idx["dog"] == 3
    assert [item["label"] for item in clips] == [0, 3]


def test_classes_in_archives_and_below_splits(clip, src, out, tmp_path):
    archive(src / "dog.tar", {"1.mp4": clip.read_bytes()})
    archive(src / "part0.zip", {"ant/2.mp4": clip.read_bytes()})
    vidprep.compress(src, out)
    assert vidprep.Clips(out, labels="folder").classes == ["ant", "dog"]
    splits = copies(clip, tmp_path / "splits", "train/ant/1.mp4", "val/dog/2.mp4", "stray.mp4")
    both = vidprep.compress(splits).out
    (item,) = vidprep.Clips(both, labels="folder", list=[("dog/2.mp4", 7)])
    assert item["label"] == 1
    with pytest.raises(vidprep.UsageError, match="holds the splits train and val"):
        vidprep.Clips(both, labels="folder")
    with pytest.raises(vidprep.UsageError, match="lies in no class folder"):
        vidprep.Clips(both, labels="folder", list=["stray"])


@pytest.mark.parametrize(
    ("others", "classes"),
    [
        (["val/cat/3.mp4", "test/4.mp4"], ["cat", "dog"]),
        (["val/cat/3.mp4", "replacement/ant/4.mp4"], ["ant", "cat", "dog"]),
        (["train/stray.mp4"], ["cat", "dog"]),
        (["x/cat/3.mp4", "y/cat/4.mp4"], None),
    ],
)
def test_folders_around_the_classes_never_become_the_labels(clip, src, out, others, classes):
    listed = ["train/cat/1.mp4", "train/dog/2.mp4"]
    vidprep.compress(copies(clip, src, *listed, *others), out)
    if classes:
        clips = vidprep.Clips(out, labels="folder", list=listed)
        assert (clips.classes, [classes[item["label"]] for item in clips]) == (
            classes,
            ["cat", "dog"],
        )
    else:
        with pytest.raises(vidprep.UsageError, match="every item lies in train/"):
            vidprep.Clips(out, labels="folder", list=listed)


def test_archives_that_hold_the_same_one_folder_are_the_classes(clip, src, out):
    for name in ("cat", "dog"):
        archive(src / f"{name}.tar", {"videos/a.mp4": clip.read_bytes()})
    assert vidprep.Clips(vidprep.compress(src, out).out, labels="folder").classes == ["cat", "dog"]


def test_rates_that_nearly_divide_are_good_for_a_clip(src, out):
    make(src / "a.mp4", frames=700, fps="60000/1001", size=(96, 64))
    vidprep.compress(src, out, fps=30, chunk=15)
    assert len(set(vidprep.Clips(out, sampler="clip:16x4")[0]["times"])) == 16


def test_a_transform_and_a_subclass_see_every_item_of_a_batch(dense):
    class Marked(vidprep.Clips):
        _transform = _labels = "its own"

        def __getitem__(self, index):
            assert self._transform == self._labels == "its own"
            return super().__getitem__(index) | {"mark": index}

    for out in (dense, f"local://{dense}"):
        batch = Marked(out, sampler="uniform:2", transform=shown).__getitems__([1, 0])
        assert [(item["frames"], item["mark"]) for item in batch] == [([2, 7], 1), ([25, 75], 0)]


def test_resize_cuts_the_box_from_frames_of_that_short_side(dense):
    (whole,) = vidprep.read_frames(f"{dense}/long.mp4", [50])

    def cropped(**settings):
        return vidprep.Clips(dense, sampler="uniform:1", **settings)[0]["frames"][0]

    assert np.array_equal(cropped(size=112, resize=128), whole[8:120, 57:169])
    boxes = [resize(whole[8:120, x : x + 112], 56, 56) for x in (57, 53, 61)]
    right, *beside = (difference(cropped(size=56, resize=64), box) for box in boxes)
    assert right < 0.5 * min(beside)


# The frame numbers are those that mmaction2 1.2's SampleFrames gives in test mode.
@pytest.mark.parametrize(
    ("sampler", "views", "index", "expected"),
    [
        ("clip:3x4", "4x1", 0, [[0, 4, 8], [30, 34, 38], [61, 65, 69], [91, 95, 99]]),
        ("clip:3x4", "1x1", 0, [[45, 49, 53]]),
        ("clip:4x4", "2x1", 1, [[0, 4, 8, 2], [0, 4, 8, 2]]),
        ("uniform:3", "1x1", 0, [[16, 50, 83]]),
        ("uniform:3", "2x1", 0, [[16, 50, 83], [0, 33, 66]]),
    ],
)
def test_views_have_the_frames_of_mmaction2(dense, sampler, views, index, expected):
    item = vidprep.Clips(dense, sampler=sampler, views=views)[index]
    assert [shown(clip) for clip in item["frames"]] == expected
    assert np.allclose(item["times"] * 30, expected)


def test_three_crops_go_from_the_left_or_the_top_clip_by_clip(dense):
    wide, _, tall = vidprep.Clips(dense, sampler="clip:2x1", size=128, views="2x3")
    assert (wide["frames"].shape, wide["times"].shape) == ((6, 2, 128, 128, 3), (6, 2))
    assert np.allclose(wide["times"][:, 0] * 30, [0, 0, 0, 98, 98, 98])
    whole = np.stack(decoded(f"{dense}/long.mp4"))
    crops = [whole[at : at + 2, :, x : x + 128] for at in (0, 98) for x in (0, 49, 98)]
    assert np.array_equal(wide["frames"], crops)
    whole = np.stack(decoded(f"{dense}/tall.mp4"))
    assert np.array_equal(tall["frames"][:3], [whole[:2, y : y + 128] for y in (0, 32, 64)])
    halved = vidprep.Clips(dense, sampler="clip:2x1", size=64, views="2x3")[2]["frames"]
    right, beside = (difference(halved[2, 0], resize(whole[0, y:][:128], 64, 64)) for y in (64, 60))
    assert right < 0.5 * beside


IN_A_DATALOADER = """
import sys, torch, vidprep
clips = vidprep.Clips(sys.argv[1], sampler="clip:2x4", size=32, crop="random-resized")
(part,) = torch.utils.data.random_split(clips, [3])
for persistent in (False, True):
    loader = torch.utils.data.DataLoader(
        part, 2, sampler=[0] * 6, num_workers=2, persistent_workers=persistent
    )
    print(len({frames.numpy().tobytes() for _ in "ab" for b in loader for frames in b["frames"]}))
"""


@pytest.mark.slow
@pytest.mark.needs("torch")
def test_a_dataloader_draws_anew_without_set_epoch_and_passes_errors_on(dense, out):
    command = [sys.executable, "-c", IN_A_DATALOADER, shutil.copytree(dense, out)]
    assert subprocess.check_output(command, text=True) == "12\n12\n"
    for video in out.glob("*.mp4"):
        video.unlink()
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert "VideoError: Caught VideoError" in said and ".mp4: No such file" in said


@pytest.mark.slow
@pytest.mark.needs("torch")
def test_the_example_learns_and_counts_each_video_once(tmp_path):
    torchrun = ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-m", "torch.distributed.run"]
    torchrun += ["--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29500"]
    command = [*with_only_loopback(), *torchrun, ROOT / "examples/train_and_evaluate.py", tmp_path]
    said = subprocess.check_output(command, text=True, timeout=600)
    right, videos = map(int, re.search(r"(\d+) of (\d+) videos are right", said).groups())
    assert videos == len(list(tmp_path.glob("val/*/*.mp4"))) == 21 and right >= 17
