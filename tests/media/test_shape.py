"""An exact shape: the bucket, what is cropped or padded, and that verify holds outputs to it."""

import shutil

import numpy as np
import pytest
from helpers import by_source, kinds
from videos import H264, decoded, difference, make, picture, set_display_matrix

import vidprep
from vidprep.profiles import load_recipe
from vidprep.verification.fidelity.metrics import resize


def first_frame(path):
    return decoded(path)[0]


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
def test_cover_crops_about_the_centre_and_pad_adds_black_bars(src, tmp_path, engine, codec):
    make(src / "a.mp4", size=(384, 128), frames=3)
    whole, settings = picture(0, (384, 128)), {"engine": engine, "codec": codec, "shape": "96x64"}
    settings["profile"] = "faithful"
    vidprep.compress(src, tmp_path / "cover", **settings)
    assert difference(first_frame(tmp_path / "cover/a.mp4"), resize(whole[:, 96:288], 96, 64)) < 6
    vidprep.compress(src, tmp_path / "pad", fit="pad", **settings)
    padded = first_frame(tmp_path / "pad/a.mp4")
    errors = [difference(padded[top : top + 32], resize(whole, 96, 32)) for top in (16, 15, 17)]
    assert errors[0] < 10 and errors[0] < 0.6 * min(errors[1:])  # FFmpeg 9 gives 9.1, and 8 less.
    assert padded[:12].mean() < 2 and padded[52:].mean() < 2


@pytest.mark.parametrize("fit", ["cover", "pad"])
def test_each_video_gets_the_shape_nearest_to_how_it_is_shown(src, out, fit):
    make(src / "wide.mp4", size=(384, 214), frames=12)
    make(src / "tall.mp4", size=(250, 384), frames=12)
    make(src / "square.mkv", f"{H264} -pix_fmt yuv444p", size=(301, 299), frames=12)
    make(src / "small.mp4", size=(120, 64), frames=12)
    set_display_matrix(make(src / "turned.mp4", size=(384, 250), frames=12), 0, 1, -1, 0)
    vidprep.compress(src, out, profile="faithful", shape="208x120, 120X208,160x160", fit=fit)
    found = by_source(out)
    assert {name: first_frame(out / r["output"]).shape[1::-1] for name, r in found.items()} == {
        "wide.mp4": (208, 120),
        "small.mp4": (208, 120),
        "tall.mp4": (120, 208),
        "turned.mp4": (120, 208),
        "square.mkv": (160, 160),
    }
    assert [name for name, r in found.items() if r["warnings"] == ["enlarged"]] == ["small.mp4"]
    assert [check.problems for check in vidprep.verify(out).videos] == [[]] * 5


def test_square_pixels_count_towards_the_shape(src, out):
    make(src / "a.mp4", f"-vf setsar=2 {H264}", size=(192, 192), frames=3)
    vidprep.compress(src, out, shape="96x96,192x96", square_pixels=True, crf=12)
    assert difference(first_frame(out / "a.mp4"), resize(picture(0, (192, 192)), 192, 96)) < 5
    assert vidprep.verify(out).ok


def test_verify_sees_a_picture_that_was_squashed_into_the_shape(src, out, tmp_path):
    make(src / "a.mp4", size=(384, 128))
    vidprep.compress(src, out, shape="128x128")
    vidprep.compress(src, tmp_path / "other", engine="ffmpeg", vf="scale=128:128")
    shutil.copyfile(tmp_path / "other/a.mp4", out / "a.mp4")
    (check,) = vidprep.verify(out).videos
    assert check.psnr < 20 and len(check.problems) > 1


def test_a_shape_goes_with_filters_and_tiny_sources(src, out):
    make(src / "a.mp4", size=(384, 128))
    vidprep.compress(src, out, shape="128x96", fit="pad", engine="ffmpeg", vf="hflip", crf=12)
    assert vidprep.verify(out).ok
    make(src / "thin.mkv", "-c:v ffv1 -pix_fmt yuv444p", size=(301, 1), frames=2)
    for fit in ("cover", "pad"):
        vidprep.compress(src, out / ".." / fit, shape="64x64", fit=fit)
        assert kinds(out.parent / fit) == {"a.mp4": None, "thin.mkv": None}
        assert np.shape(first_frame(out.parent / fit / "thin.mp4")) == (64, 64, 3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shape": "831x480"}, "an even number"),
        ({"shape": "832x480,"}, "WIDTHxHEIGHT"),
        ({"shape": "64x64", "size": 64}, "size and shape both"),
        ({"shape": "64x64", "crop": True}, "neither crop"),
        ({"fit": "pad"}, "add `shape`"),
        ({"clip_frames": 8, "fps": "source"}, "needs a fixed fps"),
        ({"clip_frames": 8, "max_frames": 9}, "needs a fixed fps"),
    ],
)
def test_keys_that_are_wrong(settings, words):
    with pytest.raises(vidprep.UsageError, match=words):
        load_recipe(**settings)


def test_a_flag_replaces_the_way_that_a_profile_sets_the_size():
    assert load_recipe("generation", size=64).shape is None
    assert load_recipe("qwen3-vl", shape="50x50").max_pixels is None
