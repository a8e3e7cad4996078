"""verify passes right outputs, and names what is wrong with the others."""

import json
import os
import shutil

import pytest
from helpers import copies, run, run_json
from videos import H264, ffmpeg, make

import vidprep

RIGHT_FRAMES = "settb=AVTB,setpts=PTS-STARTPTS-0.0005/TB,fps=3:round=up"
HONEST = f"-vf {RIGHT_FRAMES},scale=336:224"
MISTAKES = {
    "honest": (f"{HONEST} {H264}", None),
    "cropped-at-an-odd-offset": (f"{HONEST},crop=226:224 {H264}", None),
    "cropped": (f"{HONEST},crop=224:224 {H264}", None),
    "shifted": (
        f"{HONEST},trim=start_frame=1,setpts=N/3/TB {H264}",
        "time shift: the picture runs early by 333 ms",
    ),
    "mirrored": (f"{HONEST},hflip {H264}", "mirrored left to right"),
    "squashed": (f"{HONEST},scale=224:224 {H264}", "squashed"),
    "matrix": (
        f"{HONEST},setparams=colorspace=bt709 {H264} -colorspace bt709",
        "wrong colour matrix",
    ),
    "tail": (f"{HONEST} -frames:v 8 {H264}", "lost tail"),
    "blocky": (f"{HONEST} {H264} -crf 51 -tune fastdecode -g 1", "blocking"),
    "clip4clip": ("-vf scale=336:224 -r 3", "lags its timestamps"),
    "other": (f"{HONEST} {H264}", "another video"),
}


@pytest.fixture(scope="module")
def audit(corpus, tmp_path_factory):
    """Another tool's work, with no manifest, its folders flattened."""
    root = tmp_path_factory.mktemp("audit")
    (root / "out").mkdir()
    stranger = make(root / "stranger.mp4", frames=120, size=(384, 256), scene=9)
    for name, (options, _) in MISTAKES.items():
        copies(corpus / "src/a.mp4", root / "src/class", f"{name}.mov")
        ffmpeg(
            "-i",
            stranger if name == "other" else corpus / "src/a.mp4",
            options,
            root / f"out/{name}.mp4",
        )
    result = run_json("verify", root / "out", "--source", root / "src", status=1)
    assert (result["checked"], result["failed"]) == (11, 8)
    return {video["output"]: video for video in result["videos"]}


@pytest.mark.parametrize("name", MISTAKES)
def test_it_names_each_mistake_without_a_manifest(audit, name):
    video, words = audit[f"{name}.mp4"], MISTAKES[name][1]
    assert video["ok"] is (words is None)
    problems = video["problems"]
    if name == "shifted":  # It ends early too.
        problems = problems[:1]
    assert [words in problem for problem in problems] == ([True] if words else [])


@pytest.mark.parametrize("profile", ["clip4clip", "compact", "action", "vlm"])
def test_every_profile_passes(corpus, out, profile):
    vidprep.compress(corpus / "src", out, profile=profile)
    result = vidprep.verify(out)
    assert (result.ok, result.checked, result.offset_ms) == (True, 3, 0)
    assert 35 < result.worst_psnr <= result.psnr < 60 and 0.95 < result.ssim < 1


def test_a_very_narrow_video_passes(src, out):
    make(src / "a.mp4", size=(16, 22))
    vidprep.compress(src, out, crf=10)
    assert vidprep.verify(out).ok


def test_min_psnr_and_sample(corpus):
    result = vidprep.verify(corpus / "out", min_psnr=70, sample=2, frames=2)
    assert (result.checked, result.failed) == (2, 2)
    assert "below 70" in result.videos[0].problems[0]


def test_the_manifest_exposes_changed_missing_and_stray_files(corpus, out):
    shutil.copytree(corpus / "out", out)
    (out / "a.mp4").write_bytes((out / "a.mp4").read_bytes().replace(b"x264", b"y264"))
    os.rename(out / "b.mp4", out / "stray.mp4")
    result = vidprep.verify(out)
    problems = [video.problems for video in result.videos]
    assert problems == [["the output has changed: its hash differs"], ["the output is missing"], []]
    assert result.stray == ["stray.mp4"]


def test_it_does_not_trust_the_frame_map(corpus, out):
    shutil.copytree(corpus / "out", out, ignore=shutil.ignore_patterns(".*"))
    record = json.loads((out / "manifest.jsonl").read_text().splitlines()[0])
    record["source_frames"] = [number + 5 for number in record["source_frames"]]
    (out / "manifest.jsonl").write_text(json.dumps(record) + "\n")
    assert "the manifest maps frame" in vidprep.verify(out).videos[0].problems[0]


def test_failed_records_are_left_alone_and_decords_trouble_is_told(src, out):
    make(src / "av1.mkv", "-c:v libaom-av1 -usage realtime -cpu-used 8 -pix_fmt yuv420p")
    (src / "empty.mp4").touch()
    vidprep.compress(src, out)
    result = vidprep.verify(out)
    assert (result.ok, result.checked) == (True, 1)
    assert "decord cannot read the source" in result.videos[0].notes[0]


@pytest.mark.slow
@pytest.mark.needs("torch", "transformers")
@pytest.mark.lower_bounds
def test_embeddings(corpus):
    embed = run_json("verify", corpus / "out", "--frames", 2, "--embed", "facebook/dinov2-small")[
        "embed"
    ]
    assert embed["retrieval"] == 1 and embed["clips"] == 3
    assert 0.7 < embed["frame_cosine"] < 1 and 0.7 < embed["yardstick"] < 1


@pytest.mark.parametrize("command", ["verify", "bench"])
def test_a_reader_that_does_not_load_is_wrong_usage(corpus, tmp_path, command):
    (tmp_path / "torchcodec.py").write_text("raise RuntimeError('no libavutil')")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = run(command, corpus / "out", "--reader", "torchcodec", status=2, env=env).stderr
    assert "torchcodec does not load: no libavutil" in said


def test_outputs_are_checked_without_their_sources(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4", "c.mp4"), out)
    shutil.rmtree(src)
    assert "--outputs-only" in run("verify", out, status=2).stderr
    said = run("verify", out, "--outputs-only").stdout
    assert said.startswith("PASSED: 3 videos") and "No frame was compared" in said
    data = bytearray((out / "a.mp4").read_bytes())
    data[-20] ^= 1
    (out / "a.mp4").write_bytes(data)
    (out / "b.mp4").rename(out / "stray.mp4")
    result = vidprep.verify(out, outputs_only=True)
    assert (result.ok, result.stray, result.psnr) == (False, ["stray.mp4"], None)
    assert [each.problems[:1] for each in result.videos] == [
        ["the output has changed: its hash differs"],
        ["the output is missing"],
        [],
    ]


def test_a_dag_learns_of_an_unfinished_job_and_of_a_failures_cause(clip, src, out):
    vidprep.compress(copies(clip, src, *(f"{n}.mp4" for n in range(6))), out, shard=(0, 2))
    assert " of 6 videos; see status" in run("verify", out, "--sample", 1).stderr
    vidprep.compress(src, out, shard=(1, 2))
    (out / "3.mp4").unlink()
    done = run("verify", out, "--json", status=1)
    assert "3.mp4: the output is missing" in done.stderr and "see status" not in done.stderr
    assert json.loads(done.stdout)["failed"] == 1
