"""remap rewrites a list so that its names and frame numbers fit the outputs."""

import json

import pytest
from helpers import copies, kinds, run, run_json
from videos import H264, make, numbers

import vidprep
from vidprep.export.remap import remap
from vidprep.export.rows import listed_output_name
from vidprep.lists.matching import Matcher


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
        remap(out, tmp_path / name, tmp_path / f"new-{name}", encoding=encoding, **fields)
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


def test_mmaction2_lists(remapped):
    assert (
        remapped("a.txt", "run/a b.avi 4\nbad.mp4 5\ntwin.avi 6\n")
        == "run/a b.mp4 4\ntwin.avi.mp4 6\n"
    )
    assert (
        remapped("b.txt", "run/a b 90 4\nvideo7 45 1\n", count_column="frames")
        == "run/a b 9 4\nvideo7 5 1\n"
    )


def test_an_offset_and_its_length_stay_within_the_output(remapped, caplog):
    assert (
        remapped("a.txt", "video7 66 24 1\n", frame_columns=["1"], count_column="2")
        == "video7 7 2 1\n"
    )
    assert not caplog.text
    remapped("a.txt", "video7 66 24 1\n")
    assert "nothing was translated in: 1, 2" in caplog.text


def test_every_spelling_of_a_video_in_chat_data(remapped):
    part = {"type": "video", "video": "video7.avi"}
    chat = {"id": "twin.mp4", "messages": [{"role": "user", "content": [part]}]}
    text = json.dumps([{"videos": ["video7.avi"]}, {"video": "video7.avi"}, chat])
    assert json.loads(remapped("a.json", text)) == json.loads(text.replace(".avi", ".mp4"))
    with pytest.raises(vidprep.UsageError, match=r"column=\['video', 'positive'\]"):
        remapped("a.csv", "video,positive\nvideo7.avi,twin.avi\n", column="video")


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
    rows = remapped("a.csv", text, frame_columns=["frame"], one_based=bool(first)).splitlines()[1:]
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
    remap(small, tmp_path / "a.parquet", tmp_path / "b.parquet", frame_columns="at")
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
    new = remapped("a.csv", text, cut, start_column="s", end_column="e", frame_columns=["frame"])
    assert new == "path,s,e,frame\nvideo7.mp4/1000-2500.mp4,1,2.5,2\n"
    (tmp_path / "cuts.csv").write_text(early := text.replace("1,2.5", "0,0.1"))
    vidprep.compress(source, cut, list=tmp_path / "cuts.csv", start_column="s", end_column="e")
    with pytest.raises(vidprep.UsageError, match="frame 52 lies outside the segment"):
        remapped("a.csv", early, cut, start_column="s", end_column="e", frame_columns=["frame"])
    for out, message in ((cut, "give `start_column`"), (chunked, "split into chunks")):
        with pytest.raises(vidprep.UsageError, match=message):
            remapped("b.csv", text, out)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("stranger,1", "line 2: the manifest does not know stranger"),
        ("twin,1", "ambiguous"),
        ("video7,91", "frames 0 to 89, not 91"),
        ("video7,-2", "not -2"),
        ("video7,1.5", "not a whole number"),
    ],
)
def test_what_cannot_be_translated_is_refused(remapped, tmp_path, row, message):
    with pytest.raises(vidprep.UsageError, match=message):
        remapped("a.csv", f"video_id,frame\n{row}\n", frame_columns=["frame"])
    assert not (tmp_path / "new-a.csv").exists()


def test_the_input_is_never_overwritten(small, tmp_path):
    (tmp_path / "a.txt").write_text("video7.avi\n")
    (tmp_path / "link.txt").symlink_to("a.txt")
    for new in ("a.txt", "link.txt"):
        with pytest.raises(vidprep.UsageError, match="never overwritten"):
            remap(small, tmp_path / "a.txt", tmp_path / new)


@pytest.mark.parametrize(
    ("frames", "fields"),
    [
        ("60,120", {"frame_rate": [60]}),
        ("30,60", {"frame_rate": [60, 30]}),
        ("7,7", {"time_columns": ["start_time", "stop_time"]}),
    ],
)
def test_frames_at_another_rate_or_from_times(remapped, caplog, frames, fields):
    head = "video_id,start_time,stop_time,start_frame,stop_frame\nvideo7,00:00:01.00,00:00:02.00,"
    assert (
        remapped("a.csv", head + frames, frame_columns=["start_frame", "stop_frame"], **fields)
        == head + "3,6"
    )
    assert not caplog.text


def test_times_that_contradict_their_frames_get_a_warning(remapped, caplog):
    remapped(
        "a.csv",
        "video_id,start_timestamp,start_frame\nvideo7,1,60\n",
        frame_columns=["start_frame"],
    )
    assert "frame 60 at 1 s, which is 60.00 a second and not 30.00" in caplog.text


def test_nested_fields_and_one_element_of_a_list(remapped, caplog):
    def document(first, last):
        clips = [{"start": first}, {"start": last}, {}]
        return {"videos": [{"video_uid": "video7", "clips": clips, "action": [last, 1, 55]}]}

    text = json.dumps(document(20, 57))
    assert json.loads(
        remapped("a.json", text, frame_columns=["clips.start", "action.0"])
    ) == document(2, 6)
    assert not caplog.text
    remapped("a.json", text)
    assert "no field was named that holds frame numbers" in caplog.text
    with pytest.raises(vidprep.UsageError, match="no row has the field"):
        remapped("a.json", text, frame_columns=["clips.stop"])


def test_rate_and_size_follow_the_output(remapped, small, tmp_path):
    out = tmp_path / "tiny"
    vidprep.compress(small.with_name("src") / "video7.avi", out, size=64)
    head = "path,fps,width,height,at\n"
    text = head + "video7.avi,30.0,192,128,60\nvideo7.avi,30,20,128,0\n"
    assert (
        remapped("a.csv", text, out, frame_columns=["at"])
        == head + "video7.mp4,3.0,96,64,6\nvideo7.mp4,3,20,128,0\n"
    )
    # The frame number is still the source's, and so is its rate.
    assert "video7.mp4,30.0,96,64,60" in remapped("a.csv", text, out)
    box = "path,x,y,width,height\nvideo7,0,0,192,128\n"
    assert remapped("b.csv", box, out) == box
    nested = '[{"video": "video7", "meta": {"rate": 25}}]'
    assert '{"rate": 3}' in remapped("a.json", nested, out, fps_column="meta.rate")


def test_bad_rows_are_dropped_within_max_failures_and_a_parallel_file_follows(small, tmp_path):
    (tmp_path / "videos.txt").write_text("video7.avi\nbad.mp4\nstranger.mp4\ntwin.mp4\n")
    (tmp_path / "prompts.txt").write_bytes(b"seven\r\nbad\r\n\r\ntwin\r\n")
    words = "remap", small, tmp_path / "videos.txt", "-o", tmp_path / "new/videos.txt"
    assert "add --max-failures 1" in run(*words, status=2).stderr
    assert "add --parallel-file" in run(*words, "--max-failures", 1).stderr
    result = run_json(*words, "--max-failures", "25%", "--parallel-file", tmp_path / "prompts.txt")
    assert (result["rows"], result["dropped"], result["bad_rows"][0][:7]) == (2, 1, "line 3:")
    assert (tmp_path / "new/prompts.txt").read_bytes() == b"seven\r\ntwin\r\n"
    (tmp_path / "prompts.txt").write_text("one\n")
    assert (
        "has 1 lines"
        in run(
            *words, "--max-failures", 1, "--parallel-file", tmp_path / "prompts.txt", status=2
        ).stderr
    )


def test_a_length_stays_within_its_segment(remapped, small, tmp_path):
    (tmp_path / "cuts.csv").write_text(text := "path,s,e,at,n\nvideo7.avi,1,2.5,60,30\n")
    vidprep.compress(
        small.with_name("src"),
        cut := tmp_path / "cut",
        list=tmp_path / "cuts.csv",
        start_column="s",
        end_column="e",
    )
    assert remapped(
        "a.csv", text, cut, start_column="s", end_column="e", frame_columns=["at"], count_column="n"
    ).endswith(",3,2\n")


def test_a_url_stays_whole_and_a_missing_path_is_not_a_deeper_one(
    remapped, clip, src, out, tmp_path
):
    vidprep.compress(copies(clip, src, "x/a.avi", "b.avi"), out)
    header = json.loads((out / "vidprep.json").read_text()) | {"source": "s3://bucket/raw"}
    match = Matcher([("s3://bucket/raw/b.avi",)], header["source"])
    match.offer("b.avi", None)
    record = vidprep.Manifest(out).get("b.avi")
    name = listed_output_name(
        match.match(("s3://bucket/raw/b.avi",)), record, header["source"], "s3://bucket/small"
    )
    assert name == "s3://bucket/small/b.mp4"
    (src / "a.avi").symlink_to("nowhere")
    vidprep.compress(src, out)
    assert remapped("a.txt", "a.avi\nb.avi\n", out) == "b.mp4\n"


@pytest.mark.parametrize("fps", ["source", "even"])
def test_times_follow_the_timestamps_of_a_source_whose_rate_varies(remapped, src, out, fps):
    make(src / "a.mp4", f"""-vf "select='lt(t,2)+not(mod(n,6))'" -vsync vfr {H264}""", frames=180)
    vidprep.compress(src, out, fps=fps)
    head = "path,f,t\n"
    assert remapped(
        "a.csv", head + "a,0,2.0\na,,3\n", out, frame_columns=["f"], time_columns=["t"]
    ) == (head + "a,60,2.0\na,65,3\n")


def test_each_frame_needs_a_time_of_its_own(remapped):
    def row(frames):
        return [{"video": "video7", "clips": [{"f": frames, "t": [1, 2]}]}]

    named = {"frame_columns": ["clips.f"], "time_columns": ["clips.t"]}
    assert json.loads(remapped("a.json", json.dumps(row([0, 0])), **named)) == row([3, 6])
    with pytest.raises(vidprep.UsageError, match="one time for each"):
        remapped("a.json", json.dumps(row([0, 0, 0])), **named)


def test_a_rate_never_contradicts_the_frames_beside_it(remapped, caplog):
    head = "path,fps,at\n"
    assert remapped(
        "a.csv", head + "video7,60/1,120", frame_columns=["at"], frame_rate=[60]
    ).endswith(",3,6")
    assert remapped("a.csv", head + "video7,30,60.0").endswith(",30,60.0")
    assert "fps stays the source's" in caplog.text
