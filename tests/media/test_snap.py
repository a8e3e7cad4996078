"""With snap, a frame may be a nearby keyframe, and the record and verify hold it to that."""

import json

import pytest
from helpers import records, run
from videos import H264, make, numbers

import vidprep

GOP_45 = f"{H264} -x264-params keyint=45:min-keyint=45:scenecut=0"


@pytest.fixture
def source(src):
    """Ten seconds, with keyframes at 0, 1.5, 3, ... s."""
    make(src / "a.mp4", GOP_45, frames=300)
    return src


@pytest.mark.parametrize("settings", [{}, {"engine": "ffmpeg"}, {"strict": True}], ids=str)
@pytest.mark.parametrize(
    ("fps", "snap", "due", "offset"),
    [
        (0.5, 0, [0, 60, 120, 180, 240], None),
        (0.5, 0.4, [0, 60, 120, 180, 240], 0),
        (0.5, 0.5, [0, 45, 135, 180, 225], 0.5),
        (1, 60, [0, 30, 45, 90, 135, 150, 180, 210, 225, 270], 0.5),
    ],
)
def test_frames_move_to_keyframes_within_the_tolerance(
    source, out, settings, fps, snap, due, offset
):
    assert vidprep.compress(source, out, fps=fps, snap=snap, **settings).snap_offset == offset
    assert numbers(out / "a.mp4") == records(out)[0]["source_frames"] == due
    result = vidprep.verify(out)
    assert (result.ok, abs(result.offset_ms)) == (True, 1000 * (offset or 0))


def test_a_segment_takes_no_keyframe_from_outside_it(source, out, tmp_path):
    (listed := tmp_path / "list.csv").write_text("path,start,end\na.mp4,1.6,4.5\n")
    vidprep.compress(
        source, out, list=listed, start_column="start", end_column="end", fps=0.75, snap=9
    )
    assert numbers(out / records(out)[0]["output"]) == [48, 90, 128]
    assert vidprep.verify(out).ok


def test_the_summary_gives_the_largest_offset(source, out):
    said = run("compress", source, "-o", out, "--fps", 0.5, "--snap", 1).stdout
    assert "at most 0.500 s from their moments" in said


def test_verify_holds_a_frame_to_its_map_and_to_the_tolerance(source, out):
    vidprep.compress(source, out, fps=0.5, snap=0.5)
    (record,) = records(out)
    for journal in out.glob(".vidprep*"):
        journal.unlink()
    for frames, problem in (
        ([0, 47, 135, 180, 225], "time shift"),
        ([0, 44, 135, 180, 225], "within 0.5 s"),
    ):
        (out / "manifest.jsonl").write_text(json.dumps(record | {"source_frames": frames}) + "\n")
        assert problem in " ".join(vidprep.verify(out).videos[0].problems)


def test_snap_needs_a_rate(source, out):
    with pytest.raises(vidprep.UsageError, match="snap chooses among frames"):
        vidprep.compress(source, out, profile="action", snap=1)


def test_two_chunks_never_share_a_keyframe(src, out):
    make(src / "a.mp4", GOP_45.replace("45", "59"), frames=118, fps="30000/1001")
    vidprep.compress(src, out, chunk=2, fps=1, snap=5)
    assert [record["source_frames"] for record in records(out)] == [[0, 29], [59, 89]]
