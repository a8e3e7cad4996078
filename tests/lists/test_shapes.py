"""Lists in the shapes of public datasets: pairs of videos, units of time, and nested fields."""

import json
import subprocess
import sys

import pytest
from helpers import ROOT, archive, contents, copies, counts, kinds, run, run_json
from published import image, images, write
from videos import H264, make, number_of, numbers

import vidprep

PAIRED = "video,prompt,control\na.mp4,a card,a_control.avi\n"
BOTH = {"column": ["video", "control"]}


@pytest.fixture
def pairs(src):
    make(src / "a.mp4", frames=75)
    make(src / "a_control.avi", frames=75, first=100)
    make(src / "short.mp4", frames=40)
    return write(src, {"bad.mp4": b""})


def test_each_clip_is_remapped_with_its_own_control(pairs, out, saved, tmp_path):
    file, new = saved("p.csv", PAIRED + "a.mp4,x,short.mp4\na.mp4,y,bad.mp4\n"), tmp_path / "n.csv"
    flags = "--column", "video", "--column", "control"
    words = "compress", pairs, "-o", out, "--list", file, "--fps", 10, "--clip-frames", 10
    assert "Left over after the last clips: 1.3 s" in run(*words, *flags, status=1).stdout
    with pytest.raises(vidprep.UsageError, match=r"field control names.*\['video', 'control'\]"):
        vidprep.remap(out, file, new, column="video")
    result = run_json("remap", out, file, "-o", new, *flags)
    assert (result["rows"], result["dropped"], result["unpaired"]) == (2, 2, 1)
    assert new.read_text().splitlines()[1:] == [
        f"a_{span}.mp4,a card,a_control_{span}.mp4" for span in ("0-1000", "1000-2000")
    ]


def test_each_segment_is_remapped_with_its_own_control(pairs, out, saved, tmp_path):
    rows = [
        {"video": "a", "control": name, "at": [[0, 1], [1, 2.4]]} for name in ("a_control", "short")
    ]
    file, settings = saved("p.json", json.dumps(rows)), BOTH | {"segments_column": "at"}
    assert vidprep.compress(pairs, out, list=file, **settings).compressed == 6
    assert vidprep.remap(out, file, tmp_path / "n.json", **settings).unpaired == 1
    assert [
        (row["video"], row["control"]) for row in json.loads((tmp_path / "n.json").read_text())
    ] == [
        ("a.mp4/0-1000.mp4", "a_control.mp4/0-1000.mp4"),
        ("a.mp4/1000-2400.mp4", "a_control.mp4/1000-2400.mp4"),
        ("a.mp4/0-1000.mp4", "short.mp4/0-1000.mp4"),
    ]


@pytest.mark.parametrize("text", [PAIRED, PAIRED.replace(".avi", "")])
def test_prune_spares_a_video_that_any_field_names(pairs, out, saved, text):
    vidprep.compress(pairs, out)
    with pytest.raises(vidprep.UsageError, match=r"its field control names a_control\.avi"):
        vidprep.prune(out, list=saved("p.csv", text), column="video")
    assert vidprep.prune(out, list=saved("p.csv", text), **BOTH).outputs == ["short.mp4"]
    with pytest.raises(vidprep.UsageError, match="a Clips for each column"):
        vidprep.Clips(out, list=saved("p.csv", text), **BOTH)


def test_remap_leaves_no_field_with_a_video_that_was_never_compressed(pairs, out, saved, tmp_path):
    vidprep.compress(pairs, out, list=saved("p.csv", PAIRED), column="video")
    with pytest.raises(vidprep.UsageError, match="its field control names"):
        vidprep.remap(out, saved("p.csv", PAIRED), tmp_path / "n.csv", column="video")
    elsewhere = saved("q.csv", PAIRED.replace("a_control", "cut_from"))
    assert vidprep.remap(out, elsewhere, tmp_path / "n.csv", column="video").rows == 1


FRAMES = {"start_column": "start_frame", "end_column": "end_frame"}


def spans_file(saved, *rows, unit="frame"):
    return saved(
        "s.csv", f"video,start_{unit},end_{unit},label\n" + "".join(f"{r},wave\n" for r in rows)
    )


@pytest.mark.parametrize("unit", ["frame", "ms"])
def test_whole_numbers_under_a_heading_of_frames_need_their_unit(named, saved, out, caplog, unit):
    file = spans_file(saved, "a,3,6", unit=unit)
    times = {"start_column": f"start_{unit}", "end_column": f"end_{unit}"}
    for command in (
        lambda: vidprep.compress(named / "src", out, list=file, **times),
        lambda: vidprep.Clips(named / "out", list=file, **times),
    ):
        with pytest.raises(vidprep.UsageError, match=f"time_unit='{unit}"):
            command()
    assert vidprep.Clips(named / "out", list=file, time_unit="seconds", **times)[0]["end"] == 6
    vidprep.Clips(named / "out", list=file)
    assert f"time_unit='{unit}" in caplog.text


@pytest.mark.parametrize(
    ("name", "fps", "listed", "counting"),
    [
        ("a.mp4", 30, "31,77", {}),
        ("a.mkv", "30000/1001", "31,77", {}),
        ("a.mp4", 25, "32,78", {"one_based": True}),
        ("a.mp4", 50, "31,77", {"frame_rate": "60,50"}),
        ("a.mp4", 15, "62,154", {"frame_rate": 30}),
    ],
)
def test_segments_in_frames_have_those_very_frames(src, out, saved, name, fps, listed, counting):
    make(src / name, frames=100, fps=fps)
    file = spans_file(saved, f"a,{listed}", "gone,1,5")
    settings = {"list": file, "time_unit": "frames", **FRAMES, **counting}
    assert vidprep.compress(src, out, dry_run=True, **settings).pending == 1
    assert counts(vidprep.compress(src, out, fps="source", **settings)) == (1, 0, 1)
    assert counts(vidprep.compress(src, out, **settings)) == (0, 1, 1)
    (output,) = contents(out)
    assert numbers(out / output) == [*range(31, 77)] and not vidprep.prune(out, **settings).outputs
    vidprep.compress(src, whole := out.with_name("whole"), fps="source")
    for corpus in (out, whole):
        (item,) = vidprep.Clips(corpus, sampler="all", **settings)
        assert [*map(number_of, item["frames"])] == [*range(31, 77)]
    assert vidprep.scan(src, sample=0, **settings).duration == pytest.approx(
        item["end"] - item["start"], abs=0.002
    )
    del settings["list"]
    assert vidprep.remap(out, file, new := file.with_stem("new"), **settings).dropped == 1
    assert output in new.read_text()


def test_a_source_that_changes_its_rate_is_cut_anew(src, out, saved):
    settings = {"list": spans_file(saved, "a,30,60"), "time_unit": "frames", **FRAMES}
    for fps, name in ((30, "1000-2000"), (15, "2000-4000")):
        make(src / "a.mp4", frames=90 + fps % 2, fps=fps)
        assert vidprep.compress(src, out, **settings).ok and [*contents(out)] == [
            f"a.mp4/{name}.mp4"
        ]


def test_a_folder_of_frames_counts_as_its_files_do(src, out, saved):
    write(src, images("a/{:03}.jpg", range(1, 40)))
    settings = {"list": spans_file(saved, "a,11,21"), "time_unit": "frames", **FRAMES}
    vidprep.compress(src, out, frame_folders=30, fps="source", **settings)
    (item,) = vidprep.Clips(out, sampler="all", **settings)
    assert [*map(number_of, item["frames"])] == [*range(11, 21)]


def test_frames_of_a_varying_rate_are_refused(src, out, saved):
    make(src / "a.mp4", f"""-vf "select='lt(t,1)+not(mod(n,6))'" -vsync vfr {H264}""", frames=120)
    settings = {"list": spans_file(saved, "a,10,40"), "time_unit": "frames", **FRAMES}
    assert "rate varies" in vidprep.compress(src, out, **settings).failure_examples["bad-row"]
    assert vidprep.compress(src, out, frame_rate=30, **settings).ok and [*kinds(out).values()] == [
        None
    ]
    vidprep.compress(src, whole := out.with_name("whole"))
    with pytest.raises(vidprep.UsageError, match="rate varies"):
        vidprep.Clips(whole, **settings)


def test_two_bare_numbers_are_times_only_if_the_user_says_so(items):
    with pytest.raises(vidprep.UsageError, match="may be times or labels"):
        items("a.txt", "a.mp4 0.2 0.7\nb.mp4 0.1 0.9\n")
    assert items("a.txt", "a.mp4 0.2 0.7\n", start_column=False) == [("a", {"label": "0.2 0.7"})]
    timed = items("a.txt", "a 1.264 3.5\nb 1.0 2.0\n", start_column="start", end_column="end")
    assert [(id, own["start"]) for id, own in timed] == [("a", 1.264), ("b", 1)]


def test_a_start_that_is_barely_negative_is_zero(items, caplog):
    rows = [
        {"id": "a", "s": -4e-07, "e": 3},
        {"id": "b", "s": -0.05, "e": 1},
        {"id": "c", "s": -0.06, "e": 1},
    ]
    found = items("a.json", json.dumps(rows), start_column="s", end_column="e")
    assert [(id, own["start"]) for id, own in found] == [("a", 0), ("b", 0)]
    assert "s is -0.06" in caplog.text


def test_a_segment_has_its_own_times_and_its_key(items):
    rows = [
        {"video": "a", "clips": [{"t0": 0, "t1": 8, "asks": [{"t0": 2, "t1": 3, "text": "one"}]}]}
    ]
    times = {"start_column": "clips.asks.t0", "end_column": "clips.asks.t1"}
    ((_, own),) = items("a.json", json.dumps(rows), **times)
    assert (own["start"], own["text"], own.get("t0", 2)) == (2, "one", 2)
    rows = {"a": {"location": {"q1": [[1, 2]], "q7": [[3, 5]]}}}
    found = items("a.json", json.dumps(rows), segments_column="location.*")
    assert [(own["key"], own["start"]) for _, own in found] == [("q1", 1), ("q7", 3)]


def test_a_name_may_follow_its_label(items):
    assert items("a.txt", "1 a.mp4\n0 b.mp4\n", column=1) == [
        ("a", {"label": 1}),
        ("b", {"label": 0}),
    ]


def test_a_first_row_whose_video_is_missing_is_no_header(named, saved, out):
    result = vidprep.compress(
        named / "src", out, list=saved("a.csv", "gone,cat\na,dog\n"), column=0
    )
    assert kinds(out) == {"a.mp4": None, "gone": "missing"} and not result.ok


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ({"vid_name": "a", "ts": "1.5-4.25"}, {"segments_column": "ts"}),
        ({"url": "www.example.com/watch?v=a"}, {"column": "url"}),
    ],
)
def test_a_strange_shape_is_sent_to_python(items, row, settings):
    with pytest.raises(vidprep.UsageError, match="rows-from-python"):
        items("a.jsonl", json.dumps(row), **settings)


def chat(*parts):
    return [{"messages": [{"role": "user", "content": [*parts, {"type": "text", "text": "Why?"}]}]}]


def test_a_video_url_part_names_a_video(clip, src, out, saved, tmp_path):
    file = saved("a.json", json.dumps(chat({"type": "video_url", "video_url": {"url": "a.avi"}})))
    assert vidprep.compress(copies(clip, src, "a.avi", "b.avi"), out, list=file).compressed == 1
    vidprep.remap(out, file, tmp_path / "new.json")
    assert (tmp_path / "new.json").read_text().strip() == file.read_text().replace(".avi", ".mp4")


@pytest.mark.slow
@pytest.mark.needs("qwen_vl_utils", "torch")
def test_qwen_does_not_cut_a_remapped_segment_again(src, out, saved, tmp_path):
    make(src / "a.mp4", frames=300)
    file = saved(
        "a.json",
        json.dumps(chat({"type": "video", "video": "a.mp4", "video_start": 2, "video_end": 8})),
    )
    times = {f"{side}_column": f"messages.content.video_{side}" for side in ("start", "end")}
    vidprep.compress(src, out, profile="qwen2.5-vl", list=file, **times)
    vidprep.remap(out, file, tmp_path / "new.json", **times)
    part = json.loads((tmp_path / "new.json").read_text())[0]["messages"][0]["content"][0]
    (record,) = vidprep.Manifest(out)
    script = (
        "import loaders; print(*loaders.vision_process().calculate_video_frame_range({}, {}, {}))"
    )
    command = [sys.executable, "-c", script.format(part, record.after.frames, record.after.fps)]
    first, last, _ = map(int, subprocess.check_output(command, cwd=ROOT / "tests").split())
    shown = numbers(out / part["video"])[first : last + 1]
    assert (shown[0], shown[-1], len(shown)) == (60, 239, 12)


def test_the_images_that_rows_name_are_copied_or_reported(clip, src, out, saved, tmp_path, caplog):
    write(
        copies(clip, src, "a.mp4"), dict.fromkeys(["img/x.jpg", "img/y.jpg", "img/z.jpg"], image(1))
    )
    rows = [
        {"video": "a.mp4"},
        {"image": "img/x.jpg"},
        *chat({"type": "image", "image": "img/y.jpg"}),
    ]
    file = saved("a.json", json.dumps(rows))
    vidprep.compress(src, out, list=file)
    vidprep.remap(out, file, tmp_path / "new.json")
    assert "in 2 rows an image is not in the corpus, such as img/x.jpg in item 2" in caplog.text
    caplog.clear()
    vidprep.compress(src, out, list=file, copy_other=True)
    assert sorted(contents(out)) == ["a.mp4", "img/x.jpg", "img/y.jpg"]
    assert vidprep.remap(out, file, tmp_path / "new.json").rows == 3 and "image" not in caplog.text


@pytest.mark.parametrize("kind", ["frames", "video"])
def test_boxes_do_not_pile_up_on_one_frame(src, out, saved, tmp_path, kind):
    if kind == "frames":
        write(src, images("walk/{:06}.jpg", range(1, 31)))
    else:
        make(src / "walk.mp4")
    vidprep.compress(src, out, frame_folders=30, fps=10)
    file = saved("b.txt", "".join(f"{n},{id},{n},10\n" for n in range(1, 7) for id in (1, 2)))
    fields = {"frame_columns": 0, "one_based": True, "x_columns": 2, "y_columns": 3}
    assert vidprep.remap(out, file, tmp_path / "new.txt", video="walk", **fields).thinned == 6
    due = [f"{frame},{id},{x},10" for frame, x in ((1, 1), (2, 4), (3, 6)) for id in (1, 2)]
    assert (tmp_path / "new.txt").read_text().split() == due
    with pytest.raises(vidprep.UsageError, match="video='NAME'"):
        vidprep.remap(out, file, tmp_path / "other.txt", **fields)


def test_a_tar_of_frames_goes_by_its_id(src, out, saved):
    archive(src / "walk.tar", images("{:06}.jpg", range(30)))
    file = saved("a.csv", "video_id,label\nwalk,1\n")
    assert vidprep.compress(src, out, frame_folders=30, list=file).ok
    assert [*contents(out)] == ["walk.mp4"] and vidprep.Clips(out, list=file)[0]["label"] == 1


def test_a_class_called_train_is_not_taken_for_a_split(clip, src, out):
    vidprep.compress(copies(clip, src, "bus/a.mp4", "train/a.mp4"), out)
    assert vidprep.Clips(out, labels="folder").classes == ["bus", "train"]
    vidprep.compress(copies(clip, src, "bus/b1/a.mp4", "train/t1/a.mp4"), out)
    with pytest.raises(vidprep.UsageError, match="may be classes or splits"):
        vidprep.Clips(out, labels="folder", list=["train/t1/a.mp4"])


@pytest.mark.parametrize("text", ["a\t1,2,3", "a|hello, big, world", "a;0,5;3,0", "a,x;y;z"])
def test_the_first_separator_is_the_delimiter(items, text):
    assert [id for id, _ in items("a.csv", f"{text}\n{text.replace('a', 'b', 1)}\n")] == ["a", "b"]


def test_a_title_above_rows_with_no_header_changes_none_of_them(items):
    assert items("a.csv", "My report\na,3\nb,4\n") == [("a", {"label": 3}), ("b", {"label": 4})]


def test_an_unusual_header_gets_the_flag_for_its_column(items):
    with pytest.raises(vidprep.UsageError, match="column='gif_name' finds a"):
        items("a.tsv", "gif_name\tquestion\tkey\na\twhat is it\tq1\n")
    with pytest.raises(vidprep.UsageError, match="time_unit='frames'"):
        items("a.csv", "video,startframe,endframe\na,1,3\n", start_column=1, end_column=2)


def test_remap_leaves_no_other_spelling_of_a_pair_behind(pairs, out, saved, tmp_path):
    vidprep.compress(pairs, out)
    plain, new = saved("a.txt", "a.mp4 a_control.avi\n"), tmp_path / "new.txt"
    with pytest.raises(vidprep.UsageError, match=r"column=\['0', '1'\]"):
        vidprep.remap(out, plain, new, column=0)
    vidprep.remap(out, plain, new, column=[0, 1])
    assert new.read_text() == "a.mp4 a_control.mp4\n"
    (row,) = chat({"type": "video", "video": "a_control.avi"})
    file = saved("a.json", json.dumps([row | {"video": "a_control.avi"}]))
    vidprep.remap(out, file, tmp_path / "new.json")
    assert (tmp_path / "new.json").read_text().count("a_control.mp4") == 2
    vidprep.compress(pairs, clips := tmp_path / "clips", fps=10, clip_frames=10)
    with pytest.raises(vidprep.UsageError, match="its field tgt names"):
        vidprep.remap(clips, saved("a.csv", "src,tgt\na,a_control\n"), new, column="src")
    notes = saved("b.csv", "video,video_id\na.mp4,a\n")
    assert vidprep.remap(clips, notes, tmp_path / "new.csv").rows == 2


def test_frames_that_cannot_be_converted_are_never_taken_for_seconds(clip, src, out, saved):
    make(src / "a.mp4", f"""-vf "select='lt(t,1)+not(mod(n,6))'" -vsync vfr {H264}""", frames=120)
    file = spans_file(saved, "a,1,4", "b,300,600", "c,0,9")
    settings, table = {"time_unit": "frames", **FRAMES}, file.with_stem("table")
    vidprep.scan(copies(clip, src, "b.mp4", "c.mp4"), table, list=file, sample=0, **settings)
    assert counts(vidprep.compress(src, out.with_name("scanned"), list=table)) == (1, 0, 2)
    vidprep.compress(src, out, list=file, **settings)
    assert vidprep.remap(out, file, file.with_stem("new"), **settings).dropped == 2
    with pytest.raises(vidprep.UsageError, match="frames count from 1"):
        vidprep.Clips(out, list=spans_file(saved, "c,0,1"), one_based=True, **settings)
