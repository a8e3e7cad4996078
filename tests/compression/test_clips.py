"""Clips of a fixed length: their frames, their captions, reruns, and the commands that follow."""

import json
import os
from fractions import Fraction

import pytest
from helpers import archive, contents, copies, counts, kinds, packed, records, run, run_json
from videos import due, make, numbers

import vidprep

CLIPS = {"fps": 16, "clip_frames": 9, "size": 64}
FLAGS = "--fps", 16, "--clip-frames", 9, "--size", 64
CUT = {"start_column": "start", "end_column": "end"}
STEMS = ["b_0-562", "b_1125-1688", "b_562-1125"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two seconds, which give three clips and a remainder."""
    return make(tmp_path_factory.mktemp("clips") / "video.mkv", frames=60)


def frames_due(start, end, count):
    return due([Fraction(n, 30) for n in range(60)], end, 16, start)[:count]


def frames_in(out):
    return [number for r in records(out) if r["output"] for number in numbers(out / r["output"])]


def cuts(folder, *rows, name="cuts.csv"):
    (folder / name).write_text("path,start,end\n" + "".join(f"b.avi,{row}\n" for row in rows))
    return folder / name


def test_clips_follow_on_and_the_remainder_is_dropped(video, src, out):
    copies(video, src, "a/b.avi", "a/c.avi", "a/c.mp4")
    make(src / "short.mp4", frames=15)
    make(src / "enough.mp4", frames=16)
    assert counts(vidprep.compress(src, out, **CLIPS)) == (10, 0, 1)
    assert kinds(out)["short.mp4"] == "too-short"
    assert [name for name in sorted(contents(out)) if "/b" in name] == [f"a/{s}.mp4" for s in STEMS]
    assert {"a/c_0-562.mp4", "a/c.avi_0-562.mp4", "enough_0-533.mp4"} < set(contents(out))
    assert frames_in(out)[:27] == frames_due(0, 2, 27)
    assert {(r["after"]["frames"], r["after"]["fps"]) for r in records(out) if r["after"]} == {
        (9, 16)
    }
    assert vidprep.verify(out).ok and vidprep.bench(out, reader="pyav", seconds=1).results
    assert counts(vidprep.compress(src, out)) == (0, 10, 1)


def test_a_rerun_redoes_what_is_lost_or_changed(video, src, out):
    vidprep.compress(copies(video, src, "b.avi"), out, **CLIPS)
    whole = contents(out)
    os.utime(src / "b.avi", (1, 1))
    assert counts(vidprep.compress(src, out)) == (0, 3, 0)
    (out / "b_562-1125.mp4").unlink()
    assert counts(vidprep.compress(src, out)) == (3, 0, 0) and contents(out) == whole
    make(src / "b.avi", frames=3)
    assert vidprep.compress(src, out).kept == 1 and contents(out) == whole
    make(src / "b.avi", frames=20, scene=1)
    assert counts(vidprep.compress(src, out)) == (1, 0, 0)
    assert list(contents(out)) == ["b_0-562.mp4"] and vidprep.verify(out).ok


def test_no_clip_reaches_beyond_its_segment(video, src, out, tmp_path):
    copies(video, src, "b.avi")
    # In the last, the ninth moment is the first frame after the segment, but for rounding.
    listed = cuts(tmp_path, "0.133,1.3", "0.133,0.8", "1.4,9", "0.266,0.767", "5,9")
    assert counts(vidprep.compress(src, out, list=listed, **CUT, **CLIPS)) == (3, 0, 2)
    assert frames_in(out) == frames_due(Fraction(4, 30), 2, 18) + frames_due(Fraction(42, 30), 2, 9)
    errors = [r["error"]["kind"] for r in records(out) if r["error"]]
    assert errors == ["too-short", "span-out-of-range"] and vidprep.verify(out).ok
    assert counts(vidprep.compress(src, out, list=listed, **CUT)) == (0, 3, 2)
    with pytest.raises(vidprep.UsageError, match="give its `list`"):
        vidprep.compress(src, out)


def test_clips_of_another_list_stay_until_they_are_pruned(video, src, out, tmp_path):
    (copies(video, src, "b.avi", "b.v2.avi") / "b.txt").write_text("words")
    (src / "b.v2.txt").write_text("of a video that is not listed")
    for row in ("0,1", "1,2"):
        vidprep.compress(src, out, list=cuts(tmp_path, row), copy_other=True, **CUT, **CLIPS)
    assert len(contents(out)) == 4
    run("prune", out, "--list", tmp_path / "cuts.csv", "--start-column=start", "--end-column=end")
    assert sorted(contents(out)) == ["b_1000-1562.mp4", "b_1000-1562.txt"]


def test_layouts_replace_each_other(video, src, out, tmp_path):
    copies(video, src, "b.avi")
    listed = {"list": cuts(tmp_path, "0.1,1"), **CUT}
    for settings, names in [
        ({}, ["b.mp4"]),
        (CLIPS, [f"{stem}.mp4" for stem in STEMS]),
        (CLIPS | listed, ["b_100-662.mp4"]),
        (listed, ["b.mp4/100-1000.mp4"]),
        (CLIPS | {"keep_names": True}, [f"{stem}.avi" for stem in STEMS]),
        ({}, ["b.mp4"]),
    ]:
        assert vidprep.compress(src, out, overwrite=True, **{"profile": "clip4clip"} | settings).ok
        assert sorted(contents(out)) == names == sorted(r["output"] for r in records(out))


@pytest.mark.parametrize("shards", [1, 3])
def test_a_caption_lands_beside_each_clip(video, src, out, tmp_path, shards):
    copies(video, src, "b.avi")
    for name in ("b.txt", "b.en.txt", "b.srt", "notes.txt"):
        (src / name).write_text(name)
    archive(src / "s.tar.gz", {"b.txt": b"in the tar", "b.mp4": video.read_bytes()})
    for number in range(shards):
        vidprep.compress(src, out, copy_other=True, shard=(number, shards), **CLIPS)
    texts = {name: (out / name).read_text() for name in contents(out) if "mp4" not in name}
    assert texts == {
        **{f"{stem}{ending}": f"b{ending}" for stem in STEMS for ending in (".txt", ".en.txt")},
        **{f"s/{stem}.txt": "in the tar" for stem in STEMS},
        **{name: name for name in ("b.srt", "notes.txt")},
    }
    assert vidprep.compress(src, out, copy_other=True).copied == 0
    (src / "b.txt").write_text("mended")
    assert vidprep.compress(src, out, copy_other=True).copied == 3
    run("pack", out, tmp_path / "shards")
    members = packed(tmp_path / "shards")
    assert len(members) == 15 and members["b_562-1125.txt"] == b"mended"
    (src / "b.avi").unlink()
    run("prune", out)
    assert [name for name in contents(out) if name[:2] != "s/"] == ["notes.txt"]


@pytest.mark.parametrize(
    ("name", "text", "new"),
    [
        ("a.txt", "b.avi 60 7", "b_0-562.mp4 9 7\nb_562-1125.mp4 9 7\nb_1125-1688.mp4 9 7"),
        ("a.csv", "id,frames\r\nb,60", "id,frames\r\nb_0-562,9\r\nb_562-1125,9\r\nb_1125-1688,9"),
    ],
)
def test_remap_gives_each_clip_a_row(video, src, out, tmp_path, name, text, new):
    vidprep.compress(copies(video, src, "b.avi"), out, **CLIPS)
    (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "prompts").write_text("words")
    flags = "-o", tmp_path / "new" / name, "--parallel-file", tmp_path / "prompts"
    said = run_json("remap", out, tmp_path / name, *flags, "--count-column", "frames")
    assert (said["rows"], said["added"]) == (3, 2)
    assert (tmp_path / "new" / name).read_bytes() == new.encode()
    assert (tmp_path / "new/prompts").read_text() == "words\nwords\nwords"
    refusal = run("remap", out, tmp_path / name, *flags, "--frame-columns", "frames", status=2)
    assert "several clips" in refusal.stderr


@pytest.mark.needs("pyarrow")
@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
def test_remap_of_segments_in_structured_files(video, src, out, tmp_path, kind):
    import pandas

    rows = [
        {"video": "b.avi", "start": s, "end": e, "text": str(s)} for s, e in ((0, 1.2), (1.8, 2))
    ]
    old, new, frame = tmp_path / f"a.{kind}", tmp_path / f"b.{kind}", pandas.DataFrame(rows)
    options = {"orient": "records", "lines": kind == "jsonl"}
    frame.to_parquet(old) if kind == "parquet" else frame.to_json(old, **options)
    vidprep.compress(copies(video, src, "b.avi"), out, list=old, **CUT, **CLIPS)
    run("remap", out, old, "-o", new, "--start-column=start", "--end-column=end")
    table = pandas.read_parquet(new) if kind == "parquet" else pandas.read_json(new, **options)
    assert list(table.video) == ["b_0-562.mp4", "b_562-1125.mp4"] and set(table.end) == {1.2}


def test_the_profile(src, out):
    make(src / "a.mp4", frames=26, fps=5)
    run("compress", src, "-o", out, "--profile", "generation", "--preset", "ultrafast")
    (record,) = records(out)
    after = [record["after"][key] for key in ("width", "height", "fps", "frames")]
    assert (record["output"], after) == ("a_0-5062.mp4", [832, 480, 16, 81])
    assert json.loads((out / "vidprep.json").read_text())["layout"] == "clips"
    assert "both cut" in run("compress", src, "-o", out, "--chunk", 1, status=2).stderr
