"""`verify --embed` with video models, on tiny checkpoints that the tests make."""

import shutil

import pytest
from helpers import run, run_json
from tiny_models import needs_models
from videos import H264, ffmpeg, make

import vidprep
from vidprep.verification.cosines import _share_interval
from vidprep.verification.model import read_labels


@pytest.fixture(scope="module")
def stored(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("stored")
    vidprep.compress(corpus / "src", out, num_frames=4)
    return out


@needs_models
@pytest.mark.lower_bounds
def test_a_classifier_tells_other_moments_from_the_encoding(corpus, stored, models, tmp_path):
    out = shutil.copytree(corpus / "out", tmp_path / "out")
    result = run_json("verify", out, "--frames", 2, "--embed", models / "videomae")
    rated = result["model"]
    assert (result["embed"], rated["videos"], rated["sampler"]) == (None, 3, "uniform:4")
    assert rated["moments"]["cosine"] < rated["yardstick"]["cosine"] < 1
    assert rated["moments"]["cosine"] < rated["encoding"]["cosine"]
    assert rated["cosine_interval"][0] < rated["cosine"] < rated["cosine_interval"][1]
    assert "other moments" in rated["advice"] and "--num-frames 4." in rated["advice"]

    exact = vidprep.verify(stored, frames=2, embed=models / "videomae").model
    assert (exact.moments.cosine, exact.same_top1, exact.changed) == (1, 3, [])
    assert exact.cosine == exact.encoding.cosine > exact.yardstick.cosine > rated["cosine"]


@needs_models
def test_swapped_videos_fail_and_are_listed_in_the_report(corpus, stored, models, tmp_path):
    out = shutil.copytree(stored, tmp_path / "out")
    (out / "a.mp4").rename(out / "x"), (out / "b.mp4").rename(out / "a.mp4")
    (out / "x").rename(out / "b.mp4")
    words = "verify", out, "--frames", 2, "--embed", models / "videomae", "--min-cosine", 0.99
    said = run(*words, status=1).stdout
    assert "below 0.99" in said and "1 of 3 (6% to 79%)" in said
    assert "a.mp4: <class" in said and "b.mp4: <class" in said and "c.mp4: <class" not in said
    vidprep.report(out, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "1 of 3 (6% to 79%)" in page and "&lt;class" in page and "<class" not in page


@needs_models
def test_a_sampler_and_segments_choose_the_frames_on_both_sides(corpus, models, out):
    rows = [{"path": "a.mp4", "start": start, "end": start + 1.48} for start in (0.53, 2)]
    times = {"list": rows, "start_column": "start", "end_column": "end"}
    vidprep.compress(corpus / "src", out, num_frames=4, spacing="starts", **times)
    other, same = (
        vidprep.verify(out, frames=2, embed=models / name, sampler=sampler).model
        for name, sampler in (("videomae", None), ("timesformer", "starts:4"))
    )
    assert other.moments.cosine < 1 == same.moments.cosine and same.videos == 2
    assert "sampler='starts:4'" in other.advice


@needs_models
def test_chance_does_not_count_as_a_loss(src, models, out):
    make(src / "a.mp4", frames=120)
    vidprep.compress(src, out, fps=29)
    for sampler in ("random:4", "clip:4x1"):
        found = vidprep.verify(out, frames=1, embed=models / "backbone", sampler=sampler).model
        assert 1 - found.moments.cosine <= 2 * (1 - found.yardstick.cosine)


@needs_models
def test_another_tools_shifted_frames_count_as_other_moments(src, models, out):
    source = make(src / "a.mp4", frames=120)
    out.mkdir()
    ffmpeg("-i", source, f"-vf trim=start_frame=6,setpts=N/30/TB {H264}", out / "a.mp4")
    found = vidprep.verify(out, source=src, embed=models / "backbone").model
    assert found.moments.cosine < 0.99 < found.encoding.cosine
    assert (found.same_top1, found.yardstick.same_top1, found.cosine_interval) == (None,) * 3


@needs_models
def test_a_zero_shot_model_chooses_among_the_labels(src, out, tmp_path):
    make(src / "a.mp4", frames=40), make(src / "b.mp4", frames=40, scene=1)
    vidprep.compress(src, out, num_frames=8)
    ffmpeg(f"-f lavfi -i color=black:s=192x128:r=6 -frames:v 8 {H264}", out / "b.mp4")
    (labels := tmp_path / "labels.txt").write_text("a black screen\ncolourful abstract art\n")
    found = vidprep.verify(out, frames=2, embed="microsoft/xclip-base-patch32", labels=labels).model
    assert [(each.output, each.before, each.after) for each in found.changed] == [
        ("b.mp4", "colourful abstract art", "a black screen")
    ]
    assert (found.same_top1, found.yardstick.same_top1) == (1, 2)


@needs_models
def test_what_a_model_cannot_take_is_refused(stored, models):
    with pytest.raises(vidprep.UsageError, match="cannot give 8 frames, in place of its own 4"):
        vidprep.verify(stored, embed=models / "videomae", sampler="uniform:8")


def test_labels_and_a_sampler_need_a_model(stored, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("a\nb")
    for words in (["--labels", labels], ["--sampler", "uniform:8"]):
        assert f"{words[0]} needs a model" in run("verify", stored, *words, status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_are_read_as_people_save_them(tmp_path, encoding):
    (file := tmp_path / "labels.txt").write_text(
        " café \n\nrun, jump\ncafé", encoding, newline="\r\n"
    )
    assert read_labels(str(file)) == ("café", "run, jump")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"one", "2 to 10,000"),
        (b"caf\xe9\nb", "not text in UTF-8"),
        (b'{\n"0": "a"}', "is JSON"),
        (b"id,name\n0,a\n1,b", "or a table"),
    ],
)
def test_bad_labels_are_refused(tmp_path, data, message):
    (file := tmp_path / "labels.txt").write_bytes(data)
    with pytest.raises(vidprep.UsageError, match=message):
        read_labels(str(file))


def test_the_interval_is_wilsons():
    assert _share_interval(81, 263) == (0.2553, 0.3662)
    assert _share_interval(20, 20) == (0.8389, 1)
