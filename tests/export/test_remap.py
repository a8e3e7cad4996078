import json

import pytest
from helpers import copies, kinds, run, run_json
from videos import make, numbers

import vidprep
from vidprep.export.remap import Fields, remap


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    root = tmp_path_factory.mktemp("remap")
    clip = make(root / "src/run/a b.avi", frames=90)
    copies(clip, root / "src", "video7.avi", "yt_000003_000013.mkv", "twin.avi", "twin.mp4")
    (root / "src/bad.mp4").touch()
    vidprep.compress(root / "src", root / "small")
    return root / "small"


@pytest.fixture
def remapped(small, tmp_path):
    def rewrite(name, text, out=small, encoding="utf-8", **fields):
        (tmp_path / name).write_bytes(text.encode(encoding))
        remap(out, tmp_path / name, tmp_path / f"new-{name}", Fields(**fields))
        return (tmp_path / f"new-{name}").read_bytes().decode(encoding)

    return rewrite


def test_msrvtt_keeps_its_ids_and_drops_failed_videos(remapped):
    kept = 'key,vid_key,video_id,sentence\r\nret0,msr7,video7,"a man, ""singing"""\r\n'
    assert remapped("a.csv", kept + "ret1,msr8,bad,gone\r\n", encoding="utf-16") == kept


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_changed_row_keeps_its_other_cells_and_the_encoding(remapped, tmp_path, encoding):
    text = 'path,caption\r\nvideo7.avi,"café, ""two""\nlines"\r\ntwin.mp4,"as it was"'
    remapped("a.csv", text, encoding=encoding)
    assert (tmp_path / "new-a.csv").read_bytes() == text.replace(".avi", ".mp4").encode(encoding)


def test_kinetics(remapped):
    text = "label,youtube_id,time_start,time_end,split\nriding a bike,yt,3,13,train\n"
    assert remapped("a.csv", text) == text


def test_mmaction2_lists(remapped):
    assert (
        remapped("a.txt", "run/a b.avi 4\nbad.mp4 5\ntwin.avi 6\n")
        == "run/a b.mp4 4\ntwin.avi.mp4 6\n"
    )
    assert (
        remapped("b.txt", "run/a b 90 4\nvideo7 45 1\n", count="frames")
        == "run/a b 9 4\nvideo7 5 1\n"
    )


def test_an_offset_and_its_length_stay_within_the_output(remapped, caplog):
    assert remapped("a.txt", "video7 66 24 1\n", frames=["1"], count="2") == "video7 7 2 1\n"
    assert not caplog.text
    remapped("a.txt", "video7 66 24 1\n")
    assert "nothing was translated in: 1, 2" in caplog.text


def test_every_spelling_of_a_video_in_chat_data(remapped, caplog):
    part = {"type": "video", "video": "video7.avi"}
    chat = {"id": "twin.mp4", "messages": [{"role": "user", "content": [part]}]}
    text = json.dumps([{"videos": ["video7.avi"]}, {"video": "video7.avi"}, chat])
    assert json.loads(remapped("a.json", text)) == json.loads(text.replace(".avi", ".mp4"))
    remapped("a.csv", "video,positive\nvideo7.avi,twin.avi\n")
    assert "--column positive" in caplog.text


def test_a_video_that_was_once_missing_keeps_its_rows(remapped, clip, src, out, tmp_path):
    (tmp_path / "ids.txt").write_text("late\nnever\n")
    vidprep.compress(copies(clip, src, "a.mp4"), out, list=tmp_path / "ids.txt")
    vidprep.compress(copies(clip, src, "late.avi"), out)
    assert kinds(out) == {"a.mp4": None, "late.avi": None, "never": "missing"}
    assert remapped("a.txt", "late\nnever\n", out) == "late\n"


def test_paths_keep_their_style(remapped, small):
    src = small.with_name("src")
    listed = f".\\run\\a b.avi\na b.avi\ndata/src/video7.avi\n{src}/video7.avi\n"
    assert (
        remapped("a.txt", listed)
        == f".\\run\\a b.mp4\na b.mp4\ndata/small/video7.mp4\n{small}/video7.mp4\n"
    )


def test_vlm_json(remapped):
    talk = [{"from": "human", "value": "<video>\nWas passiert hier? ü"}]
    items = [
        {"id": "007", "video": name, "conversations": talk} for name in ("video7.avi", "bad.mp4")
    ]
    text = json.dumps([*items, {"image": "a.jpg"}], indent=2, ensure_ascii=False)
    expected = [items[0] | {"video": "video7.mp4"}, {"image": "a.jpg"}]
    assert json.loads(remapped("a.json", text)) == expected
    line = '{"videos":["video7.avi","twin.mp4"],"n":1}\n'
    assert json.loads(remapped("a.jsonl", line)) == json.loads(line.replace("7.avi", "7.mp4"))


@pytest.mark.parametrize("first", [0, 1])
def test_each_frame_goes_to_the_nearest_output_frame(remapped, small, first):
    text = "video_id,frame\n" + "".join(f"video7,{n + first}\n" for n in range(90))
    rows = remapped("a.csv", text, frames=["frame"], one_based=bool(first)).splitlines()[1:]
    shown = numbers(small / "video7.mp4")
    nearest = [min(range(9), key=lambda k: abs(shown[k] - n)) for n in range(90)]
    assert [int(row.split(",")[1]) - first for row in rows] == nearest


def test_epic_kitchens_ranges_are_counted_when_they_collapse(small, tmp_path):
    head = "narration_id,video_id,start_frame,stop_frame,verb\n"
    (tmp_path / "a.csv").write_text(
        head + "n1,video7,8,90,open\nn2,video7,19,22,cut\nn3,bad,1,2,x\n"
    )
    words = ("remap", small, tmp_path / "a.csv", "-o", tmp_path / "b.csv")
    assert "translated in: start_frame, stop_frame" in run(*words).stderr
    result = run_json(*words, "--frame-columns", "start_frame,stop_frame")
    assert (result["rows"], result["dropped"], result["collapsed"]) == (2, 1, 1)
    assert (tmp_path / "b.csv").read_text() == head + "n1,video7,1,8,open\nn2,video7,2,2,cut\n"


@pytest.mark.needs("pyarrow")
def test_parquet_keeps_its_schema(small, tmp_path):
    import pyarrow.parquet

    table = pyarrow.table(
        {"video": ["video7.avi", "bad.mp4"], "at": pyarrow.array([31, 1], "int16")}
    )
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    remap(small, tmp_path / "a.parquet", tmp_path / "b.parquet", Fields(frames=["at"]))
    result = pyarrow.parquet.read_table(tmp_path / "b.parquet")
    assert result.schema == table.schema and result.to_pylist() == [
        {"video": "video7.mp4", "at": 3}
    ]


def test_segments_follow_their_columns_and_chunks_are_refused(remapped, small, tmp_path):
    text, source = "path,s,e,frame\nvideo7.avi,1,2.5,52\n", small.with_name("src") / "video7.avi"
    (tmp_path / "cuts.csv").write_text(text)
    cut, chunked = tmp_path / "cut", tmp_path / "chunked"
    vidprep.compress(source, cut, list=tmp_path / "cuts.csv", start_column="s", end_column="e")
    vidprep.compress(source, chunked, chunk=1)
    new = remapped("a.csv", text, cut, start="s", end="e", frames=["frame"])
    assert new == "path,s,e,frame\nvideo7.mp4/1000-2500.mp4,1,2.5,2\n"
    (tmp_path / "cuts.csv").write_text(early := text.replace("1,2.5", "0,0.1"))
    vidprep.compress(source, cut, list=tmp_path / "cuts.csv", start_column="s", end_column="e")
    with pytest.raises(vidprep.UsageError, match="frame 52 lies outside the segment"):
        remapped("a.csv", early, cut, start="s", end="e", frames=["frame"])
    for out, message in ((cut, "give --start-column"), (chunked, "split into chunks")):
        with pytest.raises(vidprep.UsageError, match=message):
            remapped("b.csv", text, out)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("stranger,1", "line 2: the manifest does not know stranger"),
        ("twin,1", "ambiguous"),
        ("video7,91", "frames 0 to 89, not 91"),
        ("video7,-1", "not -1"),
        ("video7,1.5", "not a whole number"),
    ],
)
def test_what_cannot_be_translated_is_refused(remapped, tmp_path, row, message):
    with pytest.raises(vidprep.UsageError, match=message):
        remapped("a.csv", f"video_id,frame\n{row}\n", frames=["frame"])
    assert not (tmp_path / "new-a.csv").exists()


def test_the_input_is_never_overwritten(small, tmp_path):
    (tmp_path / "a.txt").write_text("video7.avi\n")
    (tmp_path / "link.txt").symlink_to("a.txt")
    for new in ("a.txt", "link.txt"):
        with pytest.raises(vidprep.UsageError, match="never overwritten"):
            remap(small, tmp_path / "a.txt", tmp_path / new, Fields())
