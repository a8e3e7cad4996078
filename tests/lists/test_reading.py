"""Lists are read as people save them."""

import json

import pytest
from helpers import copies, kinds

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
    "padded.csv": 'caption , path\n"a, b" , "007.mp4" \nx , -x7.mp4\ny , run/a b.avi\n',
    "stray-quotes.csv": 'path,caption\n007.mp4,"Hi\n"-x7.mp4","So" he said\nrun/a b.avi,5"\n',
    "padded-lines.csv": 'path,text\n"007.mp4"\t,"one\ntwo" \n-x7.mp4,x\nrun/a b.avi,y\n',
    "transcripts.csv": CSV.replace("two", "word " * 50_000),
    "big-endian.txt": "\ufeff007.mp4\r\n-x7.mp4\r\nrun/a b.avi".encode("utf-16-be"),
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


@pytest.mark.parametrize("name", list(LISTS))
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
        ("a.csv", "left,right\n007,7\n", {}, "'left' finds 007.mp4, and column='right' finds 7"),
        ("a.csv", CSV, {"column": "film"}, "no column 'film'; its columns are: video_id, caption"),
        ("a.csv", "left,right\nx1,7\n", {}, "'right' finds 7.mp4, and column='left' finds none"),
        ("a.json", '[{"video": ', {}, "not valid JSON"),
        ("a.xlsx", b"PK\x03\x04", {}, "save a spreadsheet as CSV"),
        ("a.txt", "7.mp4".encode("utf-16")[:-1], {}, "not valid utf-16"),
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
