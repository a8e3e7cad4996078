"""prune removes what belongs to sources that are gone, and nothing else."""

import os
import shutil

import pytest
from helpers import UNPRIVILEGED, archive, contents, copies, counts, kinds, records, run, run_json
from videos import make

import vidprep
from vidprep.compression.prune import prune


def test_a_takedown_removes_the_output_the_caption_and_the_record(clip, src, out, tmp_path):
    copies(clip, src, "a.mp4", "x/b.avi").joinpath("bad.mp4").touch()
    for name in ("a.txt", "x/b.en.txt", "labels.csv"):
        (src / name).write_text(name)
    vidprep.compress(src, out, copy_other=True)
    (src / "x/b.avi").unlink()
    (src / "bad.mp4").unlink()
    for words in (("status", out), ("compress", src, "-o", out)):
        assert f"2 videos. To remove their outputs: vidprep prune {out}" in run(*words).stdout
    before = contents(out), records(out)
    plan = run_json("prune", out, "--dry-run")
    assert (plan["outputs"], plan["side_files"]) == (["x/b.mp4"], ["x/b.en.txt"])
    assert plan["sources"] == ["bad.mp4", "x/b.avi"] and (contents(out), records(out)) == before
    assert "Removed 1 output and 1 side file" in run("prune", cwd=out).stdout
    assert sorted(contents(out)) == ["a.mp4", "a.txt", "labels.csv"] and not (out / "x").exists()
    status = run_json("status", out)
    assert (status["videos"], status["total"], status["vanished"]) == (1, 1, 0)
    assert "Nothing to prune" in run("prune", out).stdout and vidprep.verify(out).ok
    (tmp_path / "list.txt").write_text("a.mp4 1\nx/b.avi 2\n")
    run("remap", out, tmp_path / "list.txt", "-o", tmp_path / "new.txt")
    assert (tmp_path / "new.txt").read_text() == "a.mp4 1\n"
    assert counts(vidprep.compress(copies(clip, src, "x/b.mkv"), out)) == (1, 1, 0)
    assert (out / "x/b.mp4").exists()


def test_pack_names_prune_when_a_source_and_its_output_are_gone(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out)
    (src / "b.mp4").unlink()
    (out / "b.mp4").unlink()
    assert "vidprep prune" in run("pack", out, tmp_path / "shards", status=1).stderr
    prune(out)
    assert run_json("pack", out, tmp_path / "shards")["videos"] == 1


def test_members_go_with_their_archive_or_alone_but_not_with_its_damage(clip, src, out):
    data = clip.read_bytes()
    for name in ("cut.tar", "gone.zip", "less.tar"):
        archive(src / name, {"a.mp4": data, "b.mp4": data, "b.cls": b"1"})
    vidprep.compress(src, out, copy_other=True, chunk=1)
    os.truncate(src / "cut.tar", 100)
    (src / "gone.zip").unlink()
    archive(src / "less.tar", {"a.mp4": data})
    assert run_json("status", out)["vanished"] == vidprep.compress(src, out).vanished == 3
    assert prune(out).sources == ["gone.zip/a.mp4", "gone.zip/b.mp4", "less.tar/b.mp4"]
    assert sorted(contents(out)) == [
        "cut/a.mp4/0.mp4", "cut/b.cls", "cut/b.mp4/0.mp4", "less/a.mp4/0.mp4"
    ]  # fmt: skip


@pytest.mark.needs("lmdb")
def test_a_key_that_left_an_lmdb(clip, out, tmp_path):
    import lmdb

    with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as writing:
        writing.put(b"a", clip.read_bytes())
        writing.put(b"b", clip.read_bytes())
    vidprep.compress(tmp_path / "db", out)
    with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as writing:
        writing.delete(b"b")
    assert vidprep.compress(tmp_path / "db", out).vanished == 1
    assert prune(out).outputs == ["b.mp4"] and list(contents(out)) == ["a.mp4"]


def test_what_only_cannot_be_reached_is_not_gone(clip, src, out, tmp_path):
    copies(clip, src, "a.mp4", "locked/b.mp4")
    (src / "linked").symlink_to(copies(clip, tmp_path / "disk", "c.mp4"))
    (src / "d.mp4").symlink_to(tmp_path / "disk/c.mp4")
    vidprep.compress(src, out)
    shutil.rmtree(tmp_path / "disk")
    (src / "locked").chmod(0)
    result = run_json("prune", out, prefix=UNPRIVILEGED, status=1)
    (src / "locked").chmod(0o755)
    assert result["held"] == ["d.mp4", "linked/c.mp4"]
    assert result["sources"] == [] and len(contents(out)) == 4


def test_it_refuses_a_source_that_is_unreachable_empty_or_another(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out)
    before = contents(out), records(out)
    moved = src.rename(tmp_path / "moved")
    assert "give --source" in run("prune", out, status=3).stderr
    assert run_json("status", out)["vanished"] is None
    src.mkdir()
    assert "gone or empty" in run("prune", out, status=3).stderr
    (src / "README").touch()
    assert "holds no video" in run("prune", out, status=2).stderr
    other = make(tmp_path / "other/c.mp4").parent
    assert "does not hold the videos" in run("prune", out, "--source", other, status=2).stderr
    assert (contents(out), records(out)) == before
    (moved / "b.mp4").unlink()
    assert prune(out, source=moved).outputs == ["b.mp4"]


def test_a_list_prunes_the_videos_and_the_segments_that_it_leaves_out(clip, src, out, tmp_path):
    copies(clip, src, "a.mp4", "b.avi").joinpath("b.txt").write_text("b")
    (src / "a.txt").write_text("a")
    (cuts := tmp_path / "cuts.csv").write_text("id,s,e\na,0,0.5\na,0.5,1\nb,0,1\n")
    columns = {"list": cuts, "start_column": "s", "end_column": "e"}
    vidprep.compress(src, out, copy_other=True, **columns)
    cuts.write_text("id,s,e\na,0.5,1\n")
    assert prune(out, list=cuts).outputs == ["b.mp4/0-1000.mp4"]
    assert prune(out, list=cuts, start_column="s", end_column="e").outputs == ["a.mp4/0-500.mp4"]
    assert sorted(contents(out)) == ["a.mp4/500-1000.mp4", "a.txt"] and len(records(out)) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("typo", "names none of"), ("a.mp4\nb.mp4", "is an output"), ("a\ntwin", "is ambiguous")],
)
def test_a_list_that_may_be_a_mistake_prunes_nothing(clip, src, out, tmp_path, text, message):
    vidprep.compress(copies(clip, src, "a.mp4", "b.avi", "x/twin.mp4", "y/twin.mp4"), out)
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(vidprep.UsageError, match=message):
        prune(out, list=tmp_path / "list.txt")
    assert len(contents(out)) == len(kinds(out)) == 4


def test_files_that_the_user_changed_or_added_stay_and_are_named(clip, src, out, caplog):
    copies(clip, src, "a.mp4", "b.mp4").joinpath("b.txt").write_text("b")
    vidprep.compress(src, out, copy_other=True)
    (out / "b.txt").write_text("mine")
    (out / "b.json").write_text("{}")
    (src / "b.mp4").unlink()
    (src / "b.txt").unlink()
    prune(out)
    assert sorted(contents(out)) == ["a.mp4", "b.json", "b.txt"]
    assert "b.txt stays" in caplog.text and "b.json stays" in caplog.text


def test_a_caption_goes_with_its_own_video_and_goes_again_if_it_came_back(clip, src, out):
    copies(clip, src, "a.mp4", "a.txt", "a.v2.mp4", "a.v2.txt")
    vidprep.compress(src, out, copy_other=True)
    (src / "a.mp4").unlink()
    for _ in range(2):
        assert prune(out).side_files == ["a.txt"]
        assert sorted(contents(out)) == ["a.v2.mp4", "a.v2.txt"]
        assert vidprep.compress(src, out, copy_other=True).copied == 1
