"""`num_frames` stores the very frames that a loader with a fixed rule takes of the source."""

import json

import av
import pytest
from helpers import counts, records, run
from videos import H264, make, number_of, numbers

import vidprep
from vidprep.profiles import load_recipe

DUE = {
    "middles": ([7, 22, 38, 53], [0, 1, 1, 2]),
    "starts": ([0, 15, 30, 45], [0, 0, 1, 2]),
    "first-to-last": ([0, 20, 40, 60], [0, 1, 1, 2]),
}


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
@pytest.mark.parametrize("spacing", DUE)
def test_every_video_gets_that_many_frames(src, out, spacing, engine):
    make(src / "long.mp4", frames=61), make(src / "short.mp4", frames=3)
    make(src / "still.mp4", frames=1)
    vidprep.compress(src, out, num_frames=4, spacing=spacing, engine=engine)
    found = [numbers(out / name) for name in ("long.mp4", "short.mp4", "still.mp4")]
    assert found == [*DUE[spacing], [0] * 4] == [r["source_frames"] for r in records(out)]
    assert vidprep.verify(out).ok
    sampler = f"{'uniform' if spacing == 'middles' else spacing}:4"
    item = vidprep.Clips(out, sampler=sampler)[0]
    assert list(map(number_of, item["frames"])) == DUE[spacing][0]
    assert list(item["times"]) == pytest.approx([n / 30 for n in DUE[spacing][0]], abs=1e-3)


def test_frames_of_a_variable_rate_and_of_segments_count_by_number(src, out):
    make(src / "a.mp4", rf"-vf select=lt(n\\,20)+not(mod(n\\,10)) -vsync vfr {H264}", frames=91)
    vidprep.compress(src, out, num_frames=4)
    assert numbers(out / "a.mp4") == [3, 10, 17, 60]
    assert records(out)[0]["source_times"] == pytest.approx([0.1, 1 / 3, 17 / 30, 2], abs=1e-3)
    rows = [{"path": "a.mp4", "start": 0.2, "end": 0.6}]
    cut = out.with_name("cut")
    vidprep.compress(src, cut, num_frames=4, list=rows, start_column="start", end_column="end")
    assert records(cut)[0]["source_frames"] == [7, 10, 13, 16]
    assert vidprep.verify(out).ok and vidprep.verify(cut).ok


@pytest.mark.parametrize(
    ("other", "problem"),
    [({"spacing": "starts"}, "the manifest maps frame"), ({"num_frames": 5}, "it has 5 frames")],
)
def test_verify_notices_frames_of_another_rule(clip, out, other, problem):
    vidprep.compress(clip, out, **{"num_frames": 4} | other)
    due = load_recipe(num_frames=4)
    header = json.loads((out / "vidprep.json").read_text())
    (out / "vidprep.json").write_text(json.dumps(header | {"recipe": due.as_dict()}))
    (record,) = records(out)
    for journal in out.glob(".vidprep-*"):
        journal.unlink()
    (out / "manifest.jsonl").write_text(json.dumps(record | {"recipe": due.digest}) + "\n")
    problems = vidprep.verify(out).videos[0].problems
    assert any(problem in each for each in problems)


def test_clips_leaves_out_a_segment_in_which_no_frame_is_stored(clip, out):
    vidprep.compress(clip, out, num_frames=2)
    rows = [{"path": "clip.mp4", "start": start, "end": start + 0.2} for start in (0, 0.3, 0.6)]
    (item,) = vidprep.Clips(out, list=rows, start_column="start", end_column="end")
    assert (item["start"], {*map(number_of, item["frames"])}) == (0.6, {22})


def test_it_takes_the_place_of_any_rate_and_a_bare_rerun_keeps_it(clip, out):
    assert vidprep.compress(clip, out, profile="action", num_frames=2).compressed == 1
    assert numbers(out / "clip.mp4") == [7, 22]
    assert counts(vidprep.compress(clip, out)) == (0, 1, 0)
    status = run("status", out).stdout
    assert "2 frames from the middles" in status and "fps" not in status
    assert load_recipe("vlm", num_frames=8).max_frames is None


def test_a_rate_takes_the_place_of_a_profiles_count(tmp_path):
    (profile := tmp_path / "p.toml").write_text("num_frames = 8")
    assert load_recipe(profile, fps=3) == load_recipe("clip4clip@1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fps": 3}, "give only one"),
        ({"max_frames": 9}, "exact count"),
        ({"spacing": "rate"}, "needs spacing middles"),
        ({"snap": 1}, "takes no snap"),
        ({"chunk": 2}, "without num_frames"),
        ({"profile": "generation"}, "without num_frames"),
        ({"profile": "smolvlm2"}, "is a limit"),
        ({"profile": "qwen2.5-vl-hf", "num_frames": 7}, "must be even"),
        ({"profile": "smolvlm2", "num_frames": None, "codec": "mjpeg"}, "only h264"),
    ],
)
def test_settings_that_contradict_it_are_refused(clip, out, settings, message):
    with pytest.raises(vidprep.UsageError, match=message):
        vidprep.compress(clip, out, **{"num_frames": 8} | settings)


def test_smolvlm2_holds_each_frame_and_makes_it_a_keyframe(src, out):
    make(src / "a.mp4", frames=260, fps=25)
    assert (
        "SmolVLM2, read by its processor"
        in run("compress", src, "-o", out, "--profile", "smolvlm2").stdout
    )
    shown = numbers(out / "a.mp4")
    assert sorted(set(shown)) == [k * 259 // 9 for k in range(10)] and len(shown) > 10
    with av.open(out / "a.mp4") as container:
        are_keys = [packet.is_keyframe for packet in container.demux() if packet.size]
    assert are_keys == [k == 0 or number != shown[k - 1] for k, number in enumerate(shown)]
    assert vidprep.verify(out).ok
