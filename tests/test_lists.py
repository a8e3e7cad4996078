"""Lists as people save them, and segments and chunks."""

import json

import pytest
from helpers import by_source, contents, copies, kinds, records
from media import H264, make, numbers

import vidprep

BOTH = ["-x7.mp4", "007.mp4", "run/a b.avi"]
CSV = "video_id,caption\n007,one\n007,again\n-x7,two\na b,three\n"
LISTS = {
    "paths.txt": "007.mp4\n-x7.mp4\nrun/a b.avi\n",
    "labels.txt": "007.mp4 1\n-x7.mp4 2\nrun/a b.avi 3\n",
    "frames.txt": "007 30 1\n-x7 30 2\nrun/a b 30 3\n",
    "windows.txt": " .\\007.mp4 \r\n\r\n-x7.mp4\r\nrun\\a b.avi",
    "rooted.txt": "data/src/007.mp4\nsrc/-x7.mp4\nsrc/run/a b.avi\n",
    "clean.csv": CSV,
    "bom.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "utf16.csv": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons.csv": CSV.replace(",", " ; "),
    "titled.csv": "Training split,\n,\n" + CSV.replace("video_id", "Video_ID") + ",\n\n",
    "quoted.csv": 'caption,path\n"a, ""b""\nc","007.mp4"\nx,-x7.mp4\ny,"run/a b.avi"\n',
    "headless.csv": "007.mp4,1\n-x7.mp4,2\nrun/a b.avi,3\n",
    "names.json": json.dumps(BOTH),
    "llava.json": json.dumps([{"id": 1, "image": "x.jpg"}, *({"id": 2, "video": n} for n in BOTH)]),
    "keyed.json": json.dumps({"007": {"n": 1}, "-x7": {"n": 2}, "a b": {"n": 3}}),
    "lines.jsonl": '{"videos": ["007.mp4", "-x7.mp4"]}\n\n{"videos": ["run/a b.avi"]}\n',
}


@pytest.fixture
def planned(clip, src, out, tmp_path):
    copies(clip, src, *BOTH, "7.mp4", "unlisted.mp4", "run/a.avi", "k_000003_000013.mp4")

    def plan(name, data, **settings):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        result = vidprep.compress(src, out, list=tmp_path / name, dry_run=True, **settings)
        assert result.failure_examples == {}
        return sorted(source for source, _ in result.planned)

    return plan


@pytest.mark.parametrize("name", LISTS)
def test_each_list_gives_the_clean_result(planned, name):
    assert planned(name, LISTS[name]) == BOTH


@pytest.mark.needs("pyarrow")
def test_parquet(planned, tmp_path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"n": [1, 2, 3], "file": BOTH}), tmp_path / "t")
    assert planned("t.parquet", (tmp_path / "t").read_bytes()) == BOTH


def test_a_template_and_a_named_column(planned):
    assert planned("k.csv", "a,b,c\nk,3,13\n", column="{a}_{b:06d}_{c:06d}") == [
        "k_000003_000013.mp4"
    ]
    assert planned("c.csv", "left,right\n007,7\n", column="RIGHT") == ["7.mp4"]


@pytest.mark.parametrize(
    ("name", "data", "settings", "message"),
    [
        ("a.csv", "left,right\n007,7\n", {}, "Give --column with one of: left, right"),
        ("a.csv", CSV, {"column": "film"}, "no column 'film'; its columns are: video_id, caption"),
        ("a.json", '[{"video": ', {}, "not valid JSON"),
        ("a.xlsx", b"PK\x03\x04", {}, "save a spreadsheet as CSV"),
        ("a.txt", "\n", {}, "names no video"),
        (
            "a.csv",
            "id,s,e\n7,soon,2\n",
            {"start_column": "s", "end_column": "e"},
            "line 2: s is 'soon'",
        ),
        (
            "a.csv",
            "id,s,e\n7,3,2\n",
            {"start_column": "s", "end_column": "e"},
            "not after its start",
        ),
    ],
)
def test_a_bad_list_names_its_fault(planned, name, data, settings, message):
    with pytest.raises(vidprep.UsageError, match=message):
        planned(name, data, **settings)


def test_missing_and_ambiguous_videos_are_failed_records(clip, src, out, tmp_path):
    copies(clip, src, "a.mp4", "x/twin.mp4", "y/twin.mp4")
    (tmp_path / "list.txt").write_text("a\nlate\ntwin\n")
    vidprep.compress(src, out, list=tmp_path / "list.txt")
    assert kinds(out) == {"a.mp4": None, "late": "missing", "twin": "ambiguous"}
    vidprep.compress(copies(clip, src, "late.avi"), out, list=tmp_path / "list.txt")
    assert kinds(out) == {"a.mp4": None, "late.avi": None, "twin": "ambiguous"}


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Long enough for the engines to seek."""
    folder = tmp_path_factory.mktemp("long") / "src"
    for name in ("a.mp4", "b.mkv", "c.ts"):
        make(folder / name, f"{H264} -x264-params keyint=50:open-gop=1", frames=1530, size=(96, 64))
    return folder


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
def test_segments_are_frame_exact(long, out, tmp_path, engine):
    spans = ["2.5e-01,1.25", "1,2", "00:00:40.1,0:41", "50,99", "51,52"]
    rows = [f"{name},{span}\n" for name in "abc" for span in spans]
    (tmp_path / "cuts.csv").write_text("".join(["id,from,to\n", *rows]))
    settings = {"list": tmp_path / "cuts.csv", "start_column": "from", "end_column": "to"}
    result = vidprep.compress(long, out, engine=engine, **settings)
    assert (result.failures, result.warnings) == ({"span-out-of-range": 3}, {"span-clipped": 3})
    for name in "abc":
        assert {path.name: numbers(path) for path in (out / f"{name}.mp4").iterdir()} == {
            "250-1250.mp4": [7, 17, 27],
            "1000-2000.mp4": [30, 40, 50],
            "40100-41000.mp4": [1203, 1213, 1223],
            "50000-99000.mp4": [1500, 1510, 1520],
        }
    assert records(out)[0]["span"] == [0.25, 1.25]
    assert vidprep.compress(long, out, engine=engine, **settings).skipped == 12
    assert vidprep.verify(out, min_psnr=25).ok


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
def test_chunks_join_up_exactly(long, out, engine):
    """The recipe for Ego4D."""
    settings = {"chunk": 15, "fps": 30, "gop": 16, "engine": engine}
    vidprep.compress(long / "b.mkv", out, **settings)
    chunks = [numbers(out / f"b.mp4/{start}.mp4") for start in (0, 15, 30, 45)]
    assert [len(chunk) for chunk in chunks] == [450, 450, 450, 180]
    assert [number for chunk in chunks for number in chunk] == list(range(1530))
    assert vidprep.compress(long / "b.mkv", out, **settings).skipped == 4
    assert vidprep.verify(out, min_psnr=25).ok
    assert vidprep.bench(out, reader="vidprep").results[0].clips == 4


def test_a_shorter_source_and_another_layout_leave_no_stale_chunk(src, out):
    make(src / "a.mp4", frames=90)
    vidprep.compress(src, out, chunk=1)
    make(src / "a.mp4", frames=45)
    vidprep.compress(src, out, chunk=1)
    assert sorted(contents(out)) == ["a.mp4/0.mp4", "a.mp4/1.mp4"] and len(records(out)) == 2
    vidprep.compress(src, out, overwrite=True)
    assert list(contents(out)) == ["a.mp4"] and by_source(out)["a.mp4"]["span"] is None
