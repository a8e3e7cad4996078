"""Lists with the shapes and the faults of public datasets select what they mean."""

import json

import pytest
from helpers import contents, copies, kinds, run

import vidprep

SEGMENTS = {"start_column": "start", "end_column": "end"}


@pytest.fixture
def compress(clip, src, out, tmp_path):
    copies(clip, src, "v_abc.mp4", "777.mkv")

    def compress(name, text, source=src, **settings):
        (tmp_path / name).write_text(text)
        return vidprep.compress(source, out, list=tmp_path / name, **settings)

    return compress


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.txt", "v_abc 0 0.5\nv_abc 0.3 1##one, two 3\n", SEGMENTS),
        ("a.txt", "v_abc 0 0.5##a photo, video\nv_abc 0.3 1##more\n", SEGMENTS),
        ("a.json", '{"v_abc": {"at": [[0, 0.5], [0.3, 1]]}}', {"segments_column": "at"}),
        (
            "a.json",
            '{"database": {"v_abc": {"acts": [{"at": [0, 0.5]}, {"at": [0.3, 1]}]}}}',
            {"segments_column": "acts.at"},
        ),
        (
            "a.csv",
            "videoID,at\nv_abc,\"[['0:00:00.000', '0:00:00.500'], ['0:00:00.300', '0:00:01']]\"\n",
            {"segments_column": "at"},
        ),
    ],
)
def test_segments_come_in_many_shapes(compress, out, name, text, settings):
    assert compress(name, text, **settings).ok
    assert sorted(contents(out)) == ["v_abc.mp4/0-500.mp4", "v_abc.mp4/300-1000.mp4"]


def test_a_scene_list_need_not_name_its_only_video(compress, src, out):
    text = "Timecode List:,0:00.5\nScene Number,Start Timecode,End Timecode\n1,0:00.0,0:00.5\n"
    compress(
        "a.csv", text, src / "777.mkv", start_column="Start Timecode", end_column="End Timecode"
    )
    assert list(contents(out)) == ["777.mp4/0-500.mp4"]


@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("a.txt", "777 0 1\n", "777 3 2\n", "not after its start"),
        ("a.txt", "777 0 1\n", "word " * 20_000 + "\n", "longer than 4,096 bytes"),
        ("a.txt", "777 0 1\n", f"777 0 {'9' * 5000}\n", "not seconds"),
        ("a.csv", "text,id,start,end\nx,777,0,1\n", '"Hi,777,0,1\n', "quote that never closes"),
        ("a.jsonl", '{"id": "777", "start": 0, "end": 1}\n', '{"id": \n', "not JSON"),
        (
            "a.jsonl",
            '{"id": "777", "start": 0, "end": 1}\n',
            '{"id": "\\ud800"}\n',
            "unpaired surrogate",
        ),
    ],
    ids=range(6),
)
def test_a_bad_row_is_a_failed_record_until_it_is_mended(compress, out, name, good, bad, message):
    result = compress(name, good + bad, **SEGMENTS)
    assert (result.ok, result.compressed, result.failures) == (False, 1, {"bad-row": 1})
    assert message in result.failure_examples["bad-row"]
    assert compress(name, good, **SEGMENTS).ok and kinds(out) == {"777.mkv": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 5000 + "]" * 5000, "nested"), (f'[{{"id": {"9" * 5000}}}]', "thousands of digits")],
    ids=["deep", "long"],
)
def test_json_beyond_the_limits_is_refused(compress, text, message):
    with pytest.raises(vidprep.UsageError, match=message):
        compress("a.json", text)


@pytest.mark.parametrize("first", ["", "clip,kind\n"])
def test_a_first_row_is_a_header_only_if_it_names_no_video(compress, out, first):
    assert compress("a.csv", f"{first}v_abc,dog\n777,key\n", column="0").ok
    assert sorted(contents(out)) == ["777.mp4", "v_abc.mp4"]


@pytest.mark.parametrize(
    ("name", "text", "hint", "settings"),
    [
        ("a.json", '{"database": {"abc": {"n": 1}}}', "column='v_{key}'", {"column": "v_{key}"}),
        ("a.txt", "~/clips/777.mkv 3\n", "strip_prefix='~/clips'", {"strip_prefix": "~/clips"}),
        ("a.txt", "777.avi\n", "the nearest file to 777.avi is 777.mkv", None),
    ],
)
def test_missing_names_come_with_the_flag_that_finds_them(
    compress, out, tmp_path, name, text, hint, settings
):
    assert hint in compress(name, text).failure_examples["missing"]
    new = tmp_path / f"new-{name}"
    assert hint in run("remap", out, tmp_path / name, "-o", new, status=2).stderr
    assert not new.exists()
    assert not settings or compress(name, text, **settings).compressed == 1


def test_a_name_from_the_lists_own_folder_wins(clip, src, out):
    copies(clip, src, "a.mov", "train/a.mov").joinpath("train/list.txt").write_text("a.mov\n")
    vidprep.compress(src, out, list=src / "train/list.txt")
    assert kinds(out) == {"train/a.mov": None}


def test_frames_and_excluded_videos_stay_as_they_are(compress, clip, src, out, tmp_path):
    copies(clip, src, "clip1/1.jpg", "clip2/1.jpg", "clip3/1.jpg", "depth.mkv")
    items = [
        {"video": "777.mkv"},
        {"video": "clip1"},
        {"videos": [["clip2/1.jpg"], "777.mkv"]},
        {"video": "depth.mkv"},
    ]
    assert compress("a.json", json.dumps(items), copy_other=True, exclude="depth.*").ok
    assert sorted(contents(out)) == ["777.mp4", "clip1/1.jpg", "clip2/1.jpg", "depth.mkv"]
    run("remap", out, tmp_path / "a.json", "-o", tmp_path / "b.json")
    assert (tmp_path / "b.json").read_text().strip() == json.dumps(items).replace("7.mkv", "7.mp4")


def test_the_summary_gives_the_command_that_repairs_a_copied_list(clip, src, out):
    copies(clip, src, "train/a.mov").joinpath("train/metadata.csv").write_text("file_name\na.mov\n")
    words = "compress", src, "-o", out, "--copy-other"
    run(*run(*words).stdout.partition("To repair it: vidprep ")[2].splitlines()[0].split())
    assert "To repair" not in run(*words).stdout
    assert (out / "train/metadata.csv").read_text() == "file_name\na.mp4\n"


def test_names_that_look_like_something_else(compress, clip, src, out):
    copies(clip, src, "1.png.mp4", "take 1 2##x.mp4").joinpath("2.png").touch()
    assert compress("a.txt", "1.png\n2.png\ntake 1 2##x.mp4\n").ok
    assert sorted(contents(out)) == ["1.png.mp4", "take 1 2##x.mp4"]
