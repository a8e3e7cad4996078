"""`Clips` and `remap` agree with a source's own timestamps on when each frame is shown."""

import json
import shutil

import av
import pytest
from helpers import contents, counts, records
from videos import H264, make, number_of

import vidprep

# 30 fps for a second, and then 5 fps.
THINNED = f"""-vf "select='lt(t,1)+not(mod(n,6))'" -vsync vfr {H264}"""
SEGMENTS = {
    "list": [{"video": "a", "start": 0.51, "end": 2.5}, {"video": "a", "start": 1.26, "end": 2.5}],
    "start_column": "start",
    "end_column": "end",
}


@pytest.fixture
def source_frames(src):
    """The number that each frame of the source shows, which is its time in thirtieths."""
    with av.open(str(make(src / "a.mp4", THINNED, frames=120))) as container:
        return [round(frame.time * 30) for frame in container.decode(video=0)]


def as_in_0_2(record):
    added = ("source_times", "archive_mtime", "lost_audio", "archive_bytes", "archive")
    return {key: record[key] for key in record if key not in added}


def shown(item):
    return [number_of(frame) for frame in item["frames"]]


def assert_times_are_true(out):
    items = list(vidprep.Clips(out, sampler="all"))
    assert items
    for item in items:
        assert list(item["times"]) == pytest.approx([n / 30 for n in shown(item)], abs=2e-4)


def remapped_frames(out, folder, times, segment=None):
    rows = [{"video": "a", "t": time, "frame": 0, **(segment or {})} for time in times]
    (folder / "old.json").write_text(json.dumps(rows))
    bounds = {"start_column": "start", "end_column": "end"} if segment else {}
    files = folder / "old.json", folder / "new.json"
    vidprep.remap(out, *files, frame_columns="frame", time_columns="t", **bounds)
    return [row["frame"] for row in json.loads(files[1].read_text())]


@pytest.mark.parametrize("fps", ["source", "even"])
@pytest.mark.parametrize("cuts", [{}, SEGMENTS], ids=["whole", "segments"])
def test_an_item_has_the_times_of_its_frames(source_frames, src, out, fps, cuts):
    vidprep.compress(src, out, fps=fps, **cuts)
    assert_times_are_true(out)


@pytest.mark.parametrize(
    "recipe", [{"fps": "source"}, {"fps": "even"}, {"fps": 4, "spacing": "first-to-last"}]
)
def test_remap_needs_no_source_for_uneven_times(source_frames, src, out, tmp_path, recipe):
    vidprep.compress(src, out, **recipe)
    shutil.rmtree(src)
    numbers, times = shown(vidprep.Clips(out, sampler="all")[0]), [0.21, 0.95, 1.55, 3.05]
    nearest = [min(numbers, key=lambda number: abs(number / 30 - time)) for time in times]
    assert [numbers[frame] for frame in remapped_frames(out, tmp_path, times)] == nearest


def test_a_clip_steps_on_the_sources_own_frames(source_frames, src, out):
    vidprep.compress(src, out, fps=30)
    dataset = vidprep.Clips(out, sampler="clip:8x2")
    for epoch in range(8):
        dataset.set_epoch(epoch)
        places = [source_frames.index(number) for number in shown(dataset[0])]
        assert places == list(range(places[0], places[0] + 16, 2))


def test_segments_of_earlier_releases_gain_their_times(source_frames, src, out, tmp_path):
    vidprep.compress(src, out, fps="source", **SEGMENTS)
    outputs, lines = contents(out), map(as_in_0_2, records(out))
    (out / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    for journal in out.glob(".vidprep-*.jsonl"):
        journal.unlink()
    # The segment begins with the frame of 1.2 s, so those of 1.4 and 1.6 s are its next two.
    segment = {"start": 1.26, "end": 2.5}
    assert remapped_frames(out, tmp_path, [1.31, 1.51], segment) == [1, 2]
    assert counts(vidprep.compress(src, out, **SEGMENTS)) == (0, 2, 0)
    assert contents(out) == outputs
    assert_times_are_true(out)


def test_an_earlier_segment_after_a_few_dropped_frames_gains_its_times(src, out):
    make(src / "a.mp4", f"""-vf "select='not(between(n,30,33))'" -vsync vfr {H264}""", frames=240)
    listed = {"list": [{"video": "a", "s": 5.02, "e": 7}], "start_column": "s", "end_column": "e"}
    vidprep.compress(src, out, fps="source", **listed)
    (record,) = records(out)
    (out / "manifest.jsonl").write_text(json.dumps(as_in_0_2(record)) + "\n")
    for journal in out.glob(".vidprep-*.jsonl"):
        journal.unlink()
    assert counts(vidprep.compress(src, out, **listed)) == (0, 1, 0)
    assert vidprep.Clips(out, sampler="all")[0]["times"][0] == 5
