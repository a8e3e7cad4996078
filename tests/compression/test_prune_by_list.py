"""prune deletes by a list only if it accounts for every line and knows every name."""

import shutil
from pathlib import Path

import pytest
from helpers import contents, copies, counts, run, run_json

import vidprep

IDS = ["007", "a", "b", "c", "intro", "outro", "video", "warmup"]


@pytest.fixture(scope="module")
def compressed(clip, tmp_path_factory):
    root = tmp_path_factory.mktemp("listed")
    vidprep.compress(copies(clip, root / "src", *(f"{name}.mp4" for name in IDS)), root / "out")
    return root


@pytest.fixture(autouse=True)
def working_copy(compressed, tmp_path, monkeypatch):
    shutil.copytree(compressed, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def kept_by(name, text):
    Path(name).write_text(text)
    vidprep.prune("out", source="src", list=name)
    return [output.removesuffix(".mp4") for output in sorted(contents("out"))]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'id,caption\na,"Hello, he said\nb,a dog\nc,a pizza of 12"\n', "begins in line 2"),
        ("a.csv", 'id,caption,n\na,"Hello,1\nb,a dog,2\n', "never closes"),
        ("a.jsonl", '{"video": "a.mp4"}\n{"path": "c.mp4"}\n', "column='path' finds c.mp4"),
        (
            "a.jsonl",
            '{"video": "a.mp4"}\n{"video": "b.mp4"}\n' * 2 + '{"path": "c.mp4"}\n',
            "under path",
        ),
        ("a.csv", "id,label\na,x\nb,x\n7,x\n", "does not know, such as 7"),
        ("a.csv", 'caption,video\n"x,a.mp4\ny",b.mp4\n', "names a.mp4"),
        ("a.csv", "video,label\na.mp4,1\nb.mp4,2c.mp4,3\n", "line 3: it has more cells"),
        ("a.json", '{"videos": ["a"], "videos": ["b"]}', "key 'videos' twice"),
        (
            "a.json",
            '{"train": [{"video": "a.mp4"}], "val": [{"path": "b"}]}',
            "its field path names b.mp4",
        ),
        ("a.csv", "video,a cat jumps\noutro,a dog\n", "is also the video video.mp4"),
        ("a.csv", "id,label\na,b.mp4\n", "its field label names b.mp4"),
        ("a.csv", "id,label\na,x\n,b\n", "line 3 names no video"),
        ("a.txt", "a.mp4 b.mp4 1\n", "names b.mp4"),
        ("a.txt", "7\nid\na\n", "does not know, such as 7"),
        ("a.json", '{"videos": ["a"], "more": {"b": 1}}', "names b.mp4"),
    ],
)
def test_a_list_that_may_be_misread_prunes_nothing(name, text, message):
    with pytest.raises(vidprep.UsageError, match=message):
        kept_by(name, text)
    assert len(contents("out")) == len(IDS)


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        ("a.txt", "intro\nwarmup\nvideo\noutro\n", ["intro", "outro", "video", "warmup"]),
        ("a.csv", "intro,1\nvideo,2\noutro,3\n", ["intro", "outro", "video"]),
        ("a.csv", "video,label\na,1\n", ["a"]),
        ("a.csv", "Training set\n\nid,label\na,1\n# b is left out\nid,label\nc,2\n", ["a", "c"]),
        ("a.csv", 'id,caption\na,"two\nlines"\nb,one\n', ["a", "b"]),
        ("a.json", '{"train": [{"id": "a"}], "test": ["b"]}', ["a", "b"]),
        ("a.json", '[{"video": "a.mp4"}, {"image": "x.jpg"}]', ["a"]),
        ("a.json", '{"videos": [{"video": "a.mp4"}], "classes": [{"id": 7, "name": "x"}]}', ["a"]),
        ("a.json", '{"info": {"version": "007"}, "videos": [{"id": "b"}]}', ["b"]),
    ],
)
def test_a_list_keeps_what_it_names(name, text, kept):
    assert kept_by(name, text) == kept


def test_names_that_are_pruned_or_not_yet_compressed_are_known(clip):
    vidprep.compress("src", "out")
    Path("src/c.mp4").unlink()
    copies(clip, Path("src"), "new.mp4", "frames/1.jpg")
    assert vidprep.prune("out").outputs == ["c.mp4"]
    assert kept_by("some.txt", "a\nc\nnew\nframes\n") == ["a"]


def test_a_name_that_was_recorded_as_missing_may_still_be_garbled():
    Path("all.txt").write_text("".join(f"{name}\n" for name in [*IDS, "7"]))
    assert counts(vidprep.compress("src", "out", list="all.txt")) == (0, 8, 1)
    assert vidprep.prune("out", list="all.txt").outputs == []
    with pytest.raises(vidprep.UsageError, match=r"such as 7.*max_delete=N"):
        kept_by("some.txt", "a\n7\n")
    assert len(vidprep.prune("out", list="some.txt", max_delete=7).outputs) == 7


def test_repeated_lists_are_their_union_in_every_command():
    Path("train").write_text("a.mp4 1\nb.mp4 2\n")
    Path("val.csv").write_text("id\nb\nc\n")
    lists = ("--list", "train", "--list", "val.csv")
    assert run_json("compress", "src", "-o", "new", *lists)["compressed"] == 3
    assert "--list train --list val.csv" in run("scan", "src", *lists).stdout
    assert run_json("scan", "src", *lists)["videos"] == 3
    assert "list itself" in run("scan", "src", *lists, "-o", "val.csv", status=2).stderr
    assert "empty path" in run("prune", "out", "--list", "", *lists[2:], status=2).stderr
    run("prune", "out", "--source", "src", *lists)
    assert contents("out") == contents("new")


def test_each_list_of_a_union_keeps_its_own_folder_and_segments(clip, tmp_path):
    copies(clip, tmp_path / "splits", "train/a.mp4", "val/a.mp4")
    lists = [Path("splits/train/cuts.csv"), Path("splits/val/cuts.csv"), "more.csv"]
    for file, row in zip(lists, ("a.mp4,0,0.5", "a.mp4,0,1", "train/a.mp4,0.5,1"), strict=True):
        Path(file).write_text(f"path,s,e\n{row}\n")
    vidprep.compress("splits", "new", list=lists, start_column="s", end_column="e")
    assert sorted(contents("new")) == [
        "train/a.mp4/0-500.mp4", "train/a.mp4/500-1000.mp4", "val/a.mp4/0-1000.mp4"
    ]  # fmt: skip
