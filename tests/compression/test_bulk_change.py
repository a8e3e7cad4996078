"""No run replaces or deletes most of a corpus unasked."""

import os
import shutil

import pytest
from helpers import archive, contents, copies, counts, optional_package, records, run, run_json
from videos import make, numbers

import vidprep

NAMES = [f"{n}.mp4" for n in range(14)]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return make(tmp_path_factory.mktemp("other") / "other.mp4", first=100)


def put(src, kind, videos):
    members = {name: video.read_bytes() for name, video in videos.items()}
    if kind == "lmdb":
        lmdb = optional_package("lmdb")
        with lmdb.open(str(src)) as database, database.begin(write=True) as writing:
            for name, data in members.items():
                writing.put(name.encode(), data)
    elif kind == "files":
        for name, data in members.items():
            (src / name).write_bytes(data)
    else:
        archive(src / kind, members)


@pytest.mark.parametrize("kind", ["files", "x.tar", "x.tar.gz", "x.zip", "kept.tar", "lmdb"])
def test_another_dataset_at_the_same_path_replaces_nothing(clip, other, src, out, kind):
    put(src, kind, dict.fromkeys(NAMES, clip))
    vidprep.compress(src, out, keep_archives=kind == "kept.tar")
    before = contents(out), records(out)
    put(src, kind, dict.fromkeys([*NAMES, "new.mp4"], other) | {"0.mp4": clip})
    with pytest.raises(vidprep.UsageError, match=r"13 of the 14 outputs.*overwrite=True"):
        vidprep.compress(src, out)
    assert (contents(out), records(out)) == before
    assert counts(vidprep.compress(src, out, overwrite=True)) == (14, 1, 0)


def test_each_shard_judges_the_whole_corpus(clip, other, src, out):
    vidprep.compress(copies(clip, src, *NAMES), out)
    before = contents(out)
    copies(other, src, *NAMES)
    for shard in range(3):
        with pytest.raises(vidprep.UsageError, match="14 of the 14"):
            vidprep.compress(src, out, shard=(shard, 3))
    assert contents(out) == before


def test_outputs_count_and_not_sources(src, out):
    make(src / "a.mp4", frames=60, fps=5)
    assert vidprep.compress(src, out, chunk=1).compressed == 12
    make(src / "a.mp4", frames=60, fps=5, first=100)
    with pytest.raises(vidprep.UsageError, match="12 of the 12"):
        vidprep.compress(src, out)


def test_a_kept_tar_does_not_lose_most_of_its_members(clip, src, out):
    put(src, "x.tar", dict.fromkeys(NAMES, clip))
    vidprep.compress(src, out, keep_archives=True)
    put(src, "x.tar", {"another.mp4": clip})
    assert vidprep.compress(src, out).vanished == 14 and len(vidprep.Clips(out)) == 15
    with pytest.raises(vidprep.UsageError, match="14 of the 15"):
        vidprep.prune(out)


def test_new_times_deleted_sources_and_a_minority_of_changes_need_no_flag(clip, other, src, out):
    names = [f"{n}.mp4" for n in range(24)]
    vidprep.compress(copies(clip, src, *names), out)
    for name in names:
        os.utime(src / name, (1, 1))
    copies(other, src, *names[:12])
    assert counts(vidprep.compress(src, out)) == (12, 12, 0) and numbers(out / "0.mp4")[0] == 100
    for name in names[1:]:
        (src / name).unlink()
    assert vidprep.compress(src, out).vanished == 23


def test_prune_deletes_most_outputs_only_when_told_how_many(clip, src, out):
    vidprep.compress(copies(clip, src, *NAMES), out)
    before = contents(out), records(out)
    shutil.rmtree(src)
    copies(clip, src, "another.mp4")
    for flags in ((), ("--max-delete", 13)):
        refusal = run("prune", out, *flags, status=2).stderr
        assert "14 of the 14 outputs" in refusal and "add --max-delete 14" in refusal
    plan = run("prune", out, "--dry-run")
    assert "would remove 14 outputs" in plan.stdout and "--max-delete 14" in plan.stderr
    assert (contents(out), records(out)) == before
    assert "Removed 14 outputs" in run("prune", out, "--max-delete", 14).stdout


def test_a_list_is_held_to_the_same_rule(clip, src, out):
    vidprep.compress(copies(clip, src, *NAMES), out)
    with pytest.raises(vidprep.UsageError, match="11 of the 14"):
        vidprep.prune(out, list=NAMES[:3])
    with pytest.raises(vidprep.UsageError, match="more than max_delete=0"):
        vidprep.prune(out, list=NAMES[1:], max_delete=0)
    assert len(vidprep.prune(out, list=NAMES[:8]).outputs) == 6


@pytest.mark.parametrize(
    "scheme", ["", pytest.param("local://", marks=pytest.mark.needs("fsspec"))]
)
def test_an_emptied_folder_keeps_its_outputs(clip, src, out, scheme):
    copies(clip, src, "a.mp4", "disk/b.mp4", "disk/b.txt", "disk/sub/c.mp4", "deleted/d.mp4")
    archive(src / "disk/x.tar", {"e.mp4": clip.read_bytes()})
    vidprep.compress(f"{scheme}{src}", out, copy_other=True)
    shutil.rmtree(src / "deleted")
    shutil.rmtree(src / "disk")
    (src / "disk").mkdir()
    result = run_json("prune", out, status=1)
    assert result["outputs"] == ["deleted/d.mp4"] and len(contents(out)) == 5
    assert sorted(result["held"]) == [
        "disk/b.mp4",
        "disk/b.txt",
        "disk/sub/c.mp4",
        "disk/x.tar/e.mp4",
    ]
    said = run("prune", out, status=1).stdout
    assert "Nothing to prune" not in said and "--max-delete" in said
    vidprep.prune(out, max_delete=3)
    assert list(contents(out)) == ["a.mp4"]
