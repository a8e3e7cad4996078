"""A list is read as its names prove, alike in every command, or the error shows the ways on."""

import json
import logging
import re

import pytest
from helpers import run

import vidprep

WORDS = ["intro", "outro", "video", "warmup"]


@pytest.mark.parametrize(
    ("name", "text", "settings", "ids"),
    [
        ("a.txt", "intro\nwarmup\nvideo\noutro\n", {}, WORDS),
        ("a.txt", "intro 1\nvideo\noutro\nwarmup\n", {}, WORDS),
        ("a.txt", "video label\na.mp4 1\n", {}, ["a"]),
        ("a.txt", "a.mp4\nvideo\nb.mp4\n", {}, ["a", "b", "video"]),
        ("a.csv", "video,a cat\noutro,a dog\n", {"column": "{0}"}, ["outro", "video"]),
        ("a.csv", "b,cat\na,name\nc,id\n", {}, ["a", "b", "c"]),
        ("a.csv", "a,3\nid,label\nb,4\n", {}, ["a", "b"]),
        ("a.csv", "My clips\nclip,top1\na,0.5\n", {"column": 0}, ["a"]),
        ("a.csv", "id,clip,label\n8,a,run\n9,b,sit\n", {}, ["a", "b"]),
        ("a.csv", "id,clip,label\n1,a,x\n8,b,x\n9,c,x\n", {}, ["a", "b", "c"]),
        ("a.csv", "id,clip,label\n1,x,run\n2,y,sit\n", {"column": "id"}, ["1", "2"]),
        ("a.csv", "id,clip,label\n1,a,run\n2,b,sit\n", {"column": 1}, ["a", "b"]),
        ("a.csv", "video_id,answer,qid\na,1,2\nb,2,1\n", {}, ["a", "b"]),
        ("a.csv", ",id,label\n1,a,x\n2,b,y\n", {}, ["a", "b"]),
        ("a.csv", "id,label\na,c.mp4\nc,a.mp4\n", {}, ["a", "c"]),
        ("a.csv", "video,score\na,1\n", {"column": "video"}, ["a"]),
        ("a.csv", "video,score\na,7\n", {"column": "{0}"}, ["a", "video"]),
        ("a.txt", "a,7\nb,8\n", {}, ["a", "b"]),
        ("a.csv", "a 3,7\nb 4,8\n", {"delimiter": " "}, ["a", "b"]),
        ("a.txt", "a 3,1\nb 4,2\n", {"delimiter": " "}, ["a", "b"]),
        ("a.csv", "a.mp4;0,5;2,5\n", {}, ["a"]),
        (
            "a.txt",
            "Kind&Film\nBell&a\nDog, barking&b\n",
            {"delimiter": "&", "column": "Film"},
            ["a", "b"],
        ),
        ("a.txt", "a\t7\n", {"delimiter": "tab"}, ["a"]),
        ("a.csv", "id,caption\ncafé,x\n".encode("cp1252"), {"encoding": "cp1252"}, ["café"]),
        ("a.json", '{"train": ["a.mp4"], "test": [["b", 1]]}', {}, ["a", "b"]),
        ("a.json", '{"train": [{"id": "a"}], "test": [{"id": "b"}]}', {"column": "test.id"}, ["b"]),
        (
            "a.json",
            '{"dogs": ["a"], "cats": ["b", "c"]}',
            {"column": ["dogs", "cats"]},
            ["a", "b", "c"],
        ),
        (
            "a.json",
            '{"a": [{"id": 8, "text": "x"}], "b": [{"id": 9, "text": "y"}]}',
            {},
            ["a", "b"],
        ),
        ("a.json", '{"a": ["b"], "c": ["intro"]}', {"column": "key"}, ["a", "c"]),
    ],
)
def test_every_command_takes_the_same_videos(selected, items, name, text, settings, ids):
    assert selected(name, text, **settings) == ids
    if name != "a.json":
        assert sorted(id for id, _ in items(name, text, **settings)) == ids


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            "id,clip,label\n1,a,run\n2,b,sit\n",
            "'clip' finds a.mp4, and column='id' finds 1",
        ),
        ("a.csv", "video,score\na,7\n", "column='video' takes it for the header, and column='.0.'"),
        ("a.csv", "video,a cat\noutro,a dog\n", "column='.0.' for a row"),
        ("a.csv", "a 3,7\nb 4,8\n", "delimiter=' ' finds a.mp4"),
        ("a.txt", "a&one\nb&two\n", "delimiter='&' finds a.mp4"),
        ("a.json", '{"dogs": ["a"], "cats": ["b"]}', "'dogs', 'cats'. finds a.mp4"),
        ("a.csv", "," * 3_000_000, "over 100,000 cells"),
        ("a.jsonl", f"{[0] * 200_000}\n[1]\n", "over 100,000 cells"),
        ("a.csv", "id,target\n104,1\n105,2\n", "'target' finds 1.mp4, and column='id' finds none"),
        ("a.csv", "gone,stop\na,go\n", "or the row of a missing video gone"),
        ("a.csv", "film,kind\na,dog\n", "either a header, or the row of a missing video film"),
        ("a.txt", "a 3,1\nb 4,2\n", "delimiter=' ' finds a.mp4, and delimiter=',' finds 1.mp4"),
        ("a.csv", 'id,caption\na,"Hi, he said\nb,a dog\nc,of 12"\nintro,x\n', "line 2 .* b.mp4"),
        ("a.csv", "id,caption\na,café\n".encode("cp1252"), "line 2 is not valid utf-8.*encoding="),
        ("a.txt", "café.mp4\n".encode("cp1252"), "line 1 is not valid utf-8"),
        ("a.txt", "a.mp4 " * 700_000, "line of over 4,000,000 bytes"),
    ],
    ids=range(16),
)
def test_every_command_refuses_a_list_with_two_readings(named, saved, out, name, text, message):
    file, corpus = saved(name, text), named / "out"
    for command in (
        lambda: vidprep.compress(named / "src", out, list=file),
        lambda: vidprep.prune(corpus, list=file, dry_run=True),
        lambda: vidprep.remap(corpus, file, file.with_stem("new")),
        lambda: vidprep.Clips(corpus, list=file),
    ):
        with pytest.raises(vidprep.UsageError, match=message):
            command()
    assert not out.exists()


def test_every_command_says_how_it_read_the_list(named, saved, out, caplog):
    file = saved("a.csv", "Training set\nclip;s;e\na;0;1\ngone;0;1\n")
    reading = "CSV with ';', header in line 2, names from clip, times from s and e; used 1 row"
    times = "--start-column", "s", "--end-column", "e"
    said = run("compress", named / "src", "-o", out, "--list", file, *times, status=1).stderr
    said += run("prune", out, "--list", file, *times).stderr
    said += run("remap", out, file, "-o", file.with_stem("new"), *times).stderr
    assert said.count(f"a.csv: {reading}, left out 1 row\n") == 3
    with caplog.at_level(logging.INFO, "vidprep"):
        vidprep.Clips(out, list=file, start_column="s", end_column="e")
        vidprep.Clips(out, list=["a"])
    assert f"{reading}, left out 1 row, such as line 4" in caplog.text
    assert "rows in memory, names from path, no times; used 1 row, left out 0" in caplog.text


def test_clips_asks_for_one_split(items, named):
    splits = {"train": [{"video": "a.mp4", "label": 0}], "test": [{"video": "b.mp4", "label": 1}]}
    with pytest.raises(vidprep.UsageError, match=r"column='train.video' or column='test.video'"):
        items("a.json", json.dumps(splits))
    assert items("a.json", json.dumps(splits), column="test.video") == [("b", {"label": 1})]
    assert items("a.json", json.dumps(splits), column="train") == [("a", {"label": 0})]
    assert len(vidprep.Clips(named / "out", list=splits, column="train")) == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "file,start,end,start_time,end_time\na,0,6,0,0.2\n", "start_column='start_time'"),
        ("a.csv", "file,start,end,startTime,endTime\na,0,6,0,0.2\n", "two pairs of times"),
        ("a.csv", "file,start,end\na,0,83\nb,2,90\n", "do not fit.*start_column=False"),
        ("a.json", '{"a": {"start": 5120.4, "end": 5128.4}}', "do not fit"),
        ("a.csv", "file,start,end\na,dawn,dusk\n", "do not fit"),
        ("a.txt", "a 0 4\nb 1 2.5\nc 2 6\n", "may be times or labels"),
    ],
)
def test_times_that_were_not_asked_for_must_be_beyond_doubt(items, name, text, message):
    with pytest.raises(vidprep.UsageError, match=message):
        items(name, text)
    assert items(name, text, start_column=False)[0][0] == "a"


def test_start_and_end_may_be_plain_fields(named):
    rows = {"a": {"start": 5120.4, "end": 5128.4, "labels": "swing"}}
    (item,) = vidprep.Clips(named / "out", list=rows, start_column=False, sampler="all")
    assert (len(item["frames"]), item["start"], item["labels"]) == (24, 5120.4, "swing")


NESTED = {"start_column": "clips.from", "end_column": "clips.to"}


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.txt", "a.mp4 0,5 2,5##one\na.mp4 3 6,0##two\n", {}),
        (
            "a.txt",
            "Said&VideoID&StartTime&EndTime\none&a&0.5&2.5\ntwo&a&3&6\n",
            {"delimiter": "&", "start_column": "StartTime", "end_column": "EndTime"},
        ),
        ("a.json", '{"a": {"start": [0.5, 3], "end": [2.5, 6], "text": ["one", "two"]}}', {}),
        (
            "a.json",
            '{"videos": [{"video_uid": "a", "clips": [{"from": 0.5, "to": 2.5, "query": "one"}, {},'
            '{"from": 3, "to": 6, "query": "two"}]}]}',
            NESTED,
        ),
        (
            "a.csv",
            "video,at,said\na.mp4,\"[[0.5, 2.5], [3, 6]]\",\"['one', 'two']\"\n",
            {"segments_column": "at"},
        ),
    ],
)
def test_segments_keep_their_captions_through_every_command(
    named, saved, out, name, text, settings
):
    def segments(corpus, file):
        clips = vidprep.Clips(corpus, list=file, sampler="all", **settings)
        return [
            (i["start"], i["end"], len(i["frames"]), *{"one", "two"} & {*map(str, i.values())})
            for i in clips
        ]

    file, expected = saved(name, text), [(0.5, 2.5, 6, "one"), (3, 6, 9, "two")]
    assert segments(named / "out", file) == expected
    cuts = settings or {"start_column": "start", "end_column": "end"}
    assert vidprep.compress(named / "src", out, list=file, size=64, **cuts).compressed == 2
    assert vidprep.prune(out, list=file, **cuts).outputs == []
    new = file.with_stem("new")
    assert vidprep.remap(out, file, new, **cuts).rows == 2
    assert re.findall(r"a.mp4/[\d-]+", new.read_text()) == ["a.mp4/500-2500", "a.mp4/3000-6000"]
    assert segments(out, file) == segments(out, new) == expected


def test_a_start_without_its_end_is_a_bad_row(items, caplog):
    rows = [{"id": "a", "clips": [{"from": 0}, {"from": 1, "to": 2}, {"to": 3}]}]
    rows += [{"id": "b", "clips": [{"from": 1, "to": 2}]}]
    assert [id for id, _ in items("a.json", json.dumps(rows), **NESTED)] == ["b"]
    assert "do not come in pairs" in caplog.text
