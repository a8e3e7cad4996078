"""What scan finds, what it writes, and that compress takes it."""

import csv
import json
import os
import shlex
import shutil
from itertools import accumulate, pairwise

import pytest
from helpers import archive, by_source, contents, copies, kinds, records, run, run_json
from videos import H264, ffmpeg, make, numbers

import vidprep
from vidprep.inventory.scan import scan
from vidprep.inventory.table import read_rows


def rows_of(table):
    return {row.source: row for row in read_rows(table)}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    src = tmp_path_factory.mktemp("mixed") / "src"
    sound = "-f lavfi -i sine=d=2 -c:a aac"
    make(src / "train/a.mp4", f"{sound} {H264} -g 15 -sc_threshold 0", frames=60, scene=1)
    make(src / "train/b.avi", "-c:v mpeg4 -q 3", frames=25, fps=25, size=(96, 64), scene=2)
    make(src / "train/hdr.mkv", f"{H264} -color_trc smpte2084", scene=3)
    (src / "val").mkdir()
    ffmpeg("-i", src / "train/a.mp4", "-c copy", src / "val/a.ts")
    ffmpeg("-i", src / "train/b.avi", "-c copy", src / "train/c.mp4")
    cut = make(src / "val/cut.mkv", frames=60, scene=4)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    (src / "val/empty.mp4").touch()
    (src / "val/page.mp4").write_text("<!DOCTYPE html><html>")
    archive(src / "x.tar.gz", {"m.mp4": make(src / ".m.mp4", scene=5).read_bytes(), "n.mp4": b"?"})
    return src


@pytest.mark.needs("pyarrow")
@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_the_table_agrees_with_compress(mixed, out, tmp_path, extension):
    table = tmp_path / f"scan.{extension}"
    *summary, advice = run("scan", mixed, "-o", table, "--size", 64).stdout.splitlines()
    assert len(summary) < 24 and "1 across top folders" in "".join(summary)
    run(*shlex.split(advice)[2:], "-o", out)
    rows = rows_of(table)
    assert {name: row.problem for name, row in rows.items()} == kinds(out) and len(rows) == 10
    for name, record in by_source(out).items():
        assert rows[name].warnings == record["warnings"]
        assert all(getattr(rows[name], key) == v for key, v in (record["before"] or {}).items())
        assert not record["after"] or record["after"]["height"] == 64
    assert rows["val/cut.mkv"].warnings and rows["train/hdr.mkv"].warnings == ["hdr"]
    assert (rows["train/a.mp4"].keyframe_seconds, rows["train/a.mp4"].audio) == (0.5, "aac")
    assert {name: row.duplicate_of for name, row in rows.items() if row.duplicate_of} == {
        "val/a.ts": "train/a.mp4",
        "train/c.mp4": "train/b.avi",
    }
    assert scan(mixed, table, size=64, sample=0).skipped == 7


def test_filters_count_each_reason(mixed, tmp_path):
    flags = "--drop", "broken,duplicate", "--min-size", 100, "--max-duration", 1.9
    said = run_json("scan", mixed, "-o", tmp_path / "t.csv", *flags, "--min-duration", 1.1)
    assert (said["videos"], said["broken"], said["duplicates"]) == (10, 3, 2)
    reasons = {"broken": 3, "duplicate": 2, "min-size": 2, "max-duration": 2, "min-duration": 4}
    assert said["dropped"] == reasons and list(rows_of(tmp_path / "t.csv")) == ["val/cut.mkv"]


def test_it_resumes_and_shards_add_up(mixed, tmp_path):
    src = shutil.copytree(mixed, tmp_path / "src")
    whole, shared = tmp_path / "whole.jsonl", tmp_path / "shared.jsonl"
    scan(src, whole, sample=0)
    assert [scan(src, shared, shard=(n, 3), sample=0).missing_shards for n in range(3)] == [2, 1, 0]
    assert shared.read_bytes() == whole.read_bytes()
    make(src / "val/a.ts", scene=9)
    (src / "train/c.mp4").unlink()
    again = scan(src, shared, sample=0)
    assert (again.videos, again.skipped, again.duplicates) == (9, 5, 0)


def test_a_second_scan_counts_frames_as_it_is_told(mixed, tmp_path):
    listed, table = tmp_path / "list.csv", tmp_path / "t.csv"
    listed.write_text("video,s,e\ntrain/a.mp4,15,45\n")

    def span_and_skipped(**counting):
        columns = {"start_column": "s", "end_column": "e", "time_unit": "frames"}
        result = scan(mixed, table, list=listed, sample=0, **columns, **counting)
        (row,) = read_rows(table)
        return row.start, row.end, result.skipped

    assert span_and_skipped() == (0.5, 1.5, 0)
    assert span_and_skipped(frame_rate=60) == (0.25, 0.75, 0)
    assert span_and_skipped(one_based=True) == (0.467, 1.467, 0)
    assert span_and_skipped(one_based=True) == (0.467, 1.467, 1)


def test_a_scan_that_is_stopped_keeps_what_it_has_found(mixed, tmp_path):
    def stop(progress):
        if progress.done - progress.failed == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        scan(mixed, tmp_path / "t.csv", progress=stop)
    assert scan(mixed, tmp_path / "t.csv", sample=0).skipped == 3


@pytest.mark.slow
@pytest.mark.needs("distributed")
def test_under_dask(mixed, tmp_path):
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with Client(n_workers=1, threads_per_worker=2, **local) as client:
        assert scan(mixed, tmp_path / "a.csv", scheduler=client).predicted.sampled == 7
    scan(mixed, tmp_path / "b.csv", sample=0)
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


def test_a_list_and_its_segments(mixed, out, tmp_path):
    (tmp_path / "l.csv").write_text("id,s,e\ntrain/a,0.5,1\ntrain/a,7,8\ngone,0,1\n")
    scan(mixed, tmp_path / "t.csv", list=tmp_path / "l.csv", start_column="s", end_column="e")
    assert [(r.source, r.start, r.frames, r.problem) for r in read_rows(tmp_path / "t.csv")] == [
        ("gone", 0, None, "missing"),
        ("train/a.mp4", 0.5, 15, None),
        ("train/a.mp4", 7, None, "span-out-of-range"),
    ]
    vidprep.compress(mixed, out, list=tmp_path / "t.csv")
    assert list(contents(out)) == ["train/a.mp4/500-1000.mp4"]


@pytest.mark.parametrize("extension", ["jsonl", "csv"])
def test_any_name_survives_and_none_is_a_formula(clip, src, out, tmp_path, extension):
    names = ["=1+1.mp4", "-x.mp4", ' a, "b"\n.mp4', "100%25.mp4", os.fsdecode(b"\xff.mp4")]
    scan(copies(clip, src, *names), table := tmp_path / f"t.{extension}", sample=0)
    assert vidprep.compress(src, out, list=table).ok and set(contents(out)) == set(names)
    if extension == "csv":
        with table.open(newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in [*"=-+@"]]


def test_the_prediction(src, out):
    for n in range(30):
        size = (96 + 32 * (n % 4), 64 + 32 * (n % 3))
        make(src / f"{n}.mp4", frames=4 + n * 7 % 23, fps=3, size=size, scene=n)
    real = vidprep.compress(src, out).bytes_after
    assert scan(src, sample=30).predicted.bytes == real
    guess = scan(src, sample=6).predicted
    assert guess.sampled == 6 and abs(guess.bytes / real - 1) < 0.15 and guess.cpu_seconds > 0
    assert guess.bytes_range[0] < real < guess.bytes_range[1]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    src = tmp_path_factory.mktemp("planted") / "src"
    for scene in range(3):
        make(src / f"train/{scene}.mp4", frames=60, size=(384, 256), scene=scene)
    make(src / "train/<b>bars.mp4", f"-vf pad=192:192:0:32 {H264}", frames=60, scene=4)
    make(src / "train/black.mp4", f"-vf drawbox=t=fill {H264}", frames=60)
    make(src / "train/frozen.mp4", f"-vf loop=59:1 {H264} -crf 28", frames=1, scene=5)
    for left in (20, 120):  # One camera, and something small that moves.
        box = f"[0]loop=59:1[a];color=white:20x20[b];[a][b]overlay={left}+t*20:50:shortest=1"
        make(src / f"train/camera{left}.mp4", f"-filter_complex {box} {H264}", frames=1, scene=6)
    (src / "val").mkdir()
    ffmpeg("-i", src / "train/1.mp4", "-s 160x106 -c:v mpeg4 -q 8", src / "val/again.avi")
    return src


def test_content(planted, tmp_path):
    result = scan(planted, tmp_path / "t.jsonl", content=True, sample=0)
    flagged = {
        (name.partition("/")[2], getattr(row, column))
        if column == "duplicate_of"
        else (name.partition("/")[2], column)
        for name, row in rows_of(tmp_path / "t.jsonl").items()
        for column in ("black", "static", "letterboxed", "duplicate_of")
        if getattr(row, column)
    }
    assert flagged == {
        ("black.mp4", "black"),
        ("frozen.mp4", "static"),
        ("<b>bars.mp4", "letterboxed"),
        ("again.avi", "train/1.mp4"),
    }
    assert result.across_folders_examples == [("val/again.avi", "train/1.mp4")]
    kept = scan(planted, tmp_path / "t.jsonl", content=True, drop=["static", "duplicate"], fps=1)
    assert (kept.rows, kept.dropped) == (7, {"static": 1, "duplicate": 1})


def test_dropping_copies_keeps_one_that_the_other_filters_keep(src, tmp_path):
    ffmpeg("-i", make(src / "b.mp4", frames=60), f"-vf pad=192:192:0:32 {H264}", src / "a.mp4")
    for size, kept in ((None, "b.mp4"), (150, "a.mp4")):  # Bars do not make a picture larger.
        scan(src, tmp_path / "t.csv", content=True, drop="duplicate", min_size=size, sample=0)
        assert list(rows_of(tmp_path / "t.csv")) == [kept]


def test_slides_stay_apart_and_dark_footage_shows_its_bars(src, tmp_path):
    for at in (200, 230):
        boxes = f"drawbox=c=white:t=fill,drawbox=h=60:t=fill,drawbox={at}:150:20:6:t=fill"
        make(src / f"slide{at}.mp4", f"-vf {boxes} {H264}", size=(640, 360), frames=9)
    ffmpeg("-i", src / "slide200.mp4", "-s 320x180 -crf 30", src / "small.mp4")
    make(src / "dark.mp4", f"-vf drawbox=h=30:t=fill,pad=192:192:0:32 {H264}")
    make(src / "object.mp4", f"-vf scale=48:32,pad=192:128:72:48 {H264}", scene=1)
    scan(src, tmp_path / "t.csv", content=True, sample=0)
    rows = rows_of(tmp_path / "t.csv").values()
    assert [(r.source, r.duplicate_of) for r in rows if r.duplicate_of] == [
        ("small.mp4", "slide200.mp4")
    ]
    assert [row.source for row in rows if row.letterboxed] == ["dark.mp4"]


def test_a_segment_is_a_copy_only_if_the_original_has_it_too(clip, src):
    rows = [{"id": name, "s": s, "e": s + 0.3} for name, s in (("a", 0), ("b", 0), ("b", 0.5))]
    cut = {"list": rows, "start_column": "s", "end_column": "e", "sample": 0}
    assert scan(copies(clip, src, "a.mp4", "b.mp4"), drop="duplicate", **cut).rows == 2


@pytest.mark.needs("scenedetect", "pandas")
def test_a_table_of_shots_with_a_broken_video_and_without_its_empty_columns(
    clip, src, out, tmp_path
):
    import pandas

    (copies(clip, src, "a.mp4") / "bad.mp4").touch()
    scan(src, table := tmp_path / "t.csv", scenes=True, sample=0)
    pandas.read_csv(table).dropna(axis=1, how="all").to_csv(table)
    vidprep.compress(src, out, list=table)
    assert kinds(out) == {"a.mp4": None, "bad.mp4": "empty"}
    assert (
        list(contents(out)) == ["a.mp4/0-1000.mp4"] and not vidprep.prune(out, list=table).sources
    )
    assert vidprep.remap(out, table, tmp_path / "new.csv").dropped == 1


@pytest.mark.needs("jinja2", "matplotlib")
def test_the_report(planted, tmp_path):
    scan(planted, tmp_path / "t.csv", content=True, sample=0)
    run("report", tmp_path / "t.csv", "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/jpeg") == 5 and "&lt;b&gt;bars" in page and "<b>bars" not in page
    shutil.copyfile(tmp_path / "t.csv", tmp_path / "moved.csv")
    run("report", tmp_path / "moved.csv", "-o", tmp_path / "page.html")
    assert "give --source" in (tmp_path / "page.html").read_text()


@pytest.mark.needs("scenedetect")
@pytest.mark.lower_bounds
def test_shots_cut_exactly_and_no_clip_crosses_one(src, tmp_path):
    lengths = [40, 7, 49, 31]
    edges = list(pairwise([0, *accumulate(lengths)]))
    parts = [
        make(tmp_path / f"{n}.y4m", "-pix_fmt yuv420p", frames=b - a, first=a, scene=n)
        for n, (a, b) in enumerate(edges)
    ]
    joining = "-filter_complex concat=n=4,setpts=N*1001/30000/TB -r 30000/1001"
    ffmpeg(*(word for part in parts for word in ("-i", part)), joining, H264, src / "film.mp4")
    table = tmp_path / "shots.jsonl"
    assert scan(src, table, scenes=True, content=True, sample=0).parts == 4
    assert [json.loads(line)["frames"] for line in table.read_text().splitlines()] == lengths
    vidprep.compress(src, out := tmp_path / "shots", list=table, fps="source")
    assert [numbers(out / r["output"]) for r in records(out)] == [[*range(*e)] for e in edges]
    clips = {"fps": 16, "clip_frames": 17}
    found = scan(src, table, scenes=True, drop="broken", **clips)
    assert (found.broken, found.too_short, found.dropped) == (0, 1, {"too-short": 1})
    out = tmp_path / "clips"
    assert vidprep.compress(src, out, list=table, **clips).ok
    shown = [numbers(out / record["output"]) for record in records(out)]
    assert [(own[0], own[-1]) for own in shown] == [(0, 29), (47, 76), (96, 125)]
    assert vidprep.verify(out).ok


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o t.xlsx", "must end in .jsonl"),
        ("-o mine.csv", "is not a table from scan"),
        ("-o mine.csv --list mine.csv --overwrite", "the list itself"),
        ("--drop black", "add --content"),
        ("--drop duplicates", "did you mean 'duplicate'"),
        ("--min-duration 3 --max-duration 2", "is above"),
        ("--detector hash", "add --scenes"),
    ],
)
def test_wrong_usage(mixed, tmp_path, flags, words):
    (tmp_path / "mine.csv").write_text("path,caption\na.mp4,words\n")
    assert words in run("scan", mixed, *flags.split(), cwd=tmp_path, status=2).stderr
    assert os.listdir(tmp_path) == ["mine.csv"]
