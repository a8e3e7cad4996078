"""With keep_archives, each tar becomes a tar with the same samples, whole or not at all."""

import io
import os
import tarfile

import pytest
from helpers import (
    archive,
    contents,
    copies,
    counts,
    kinds,
    run,
    run_json,
    start,
    temporaries,
    wait_for,
)
from videos import SLOWLY, brief, endless, numbers

import vidprep


def members(path):
    with tarfile.open(path) as tar:
        return {m.name: tar.extractfile(m).read() if m.isreg() else m.linkname for m in tar}


@pytest.fixture
def samples(clip):
    video = clip.read_bytes()
    return {
        "./z.json": b"{}",
        "./z.webm": video,
        "d/ep0.left.mp4": video,
        "d/ep0.txt": b"both",
        "d/ep0.right.mkv": video,
        "latest": "z.json",
    }


NAMES = ["./z.json", "./z.mp4", "d/ep0.left.mp4", "d/ep0.txt", "d/ep0.right.mp4", "latest"]


@pytest.mark.parametrize("name", ["a/x.tar", "a/x.tar.gz"])
def test_a_tar_keeps_its_name_order_and_other_members(samples, clip, src, out, name):
    archive(copies(clip, src, "a/loose.avi") / name, samples)
    archive(src / "text.tar", {"0.txt": b"no video"})
    assert counts(vidprep.compress(src, out, keep_archives=True, copy_other=True)) == (4, 0, 0)
    assert sorted(contents(out)) == sorted([name, "a/loose.mp4", "text.tar"])
    found = members(out / name)
    assert list(found) == NAMES and (found["d/ep0.txt"], found["latest"]) == (b"both", "z.json")
    assert numbers(io.BytesIO(found["./z.mp4"])) == [0, 10, 20]
    assert vidprep.verify(out).ok and vidprep.verify(out, sample=1).checked == 1
    assert vidprep.bench(out, seconds=900).results[0].clips == 4
    written = (out / name).stat().st_mtime_ns
    assert counts(vidprep.compress(src, out)) == (0, 4, 0)
    assert (out / name).stat().st_mtime_ns == written and not temporaries(out)


def test_a_failed_view_leaves_its_sample_out_until_it_is_mended(samples, src, out, tmp_path):
    archive(src / "x.tar", samples | {"d/ep0.right.mkv": b""})
    assert counts(vidprep.compress(src, out, keep_archives=True)) == (1, 0, 2)
    assert list(members(out / "x.tar")) == ["./z.json", "./z.mp4", "latest"]
    assert kinds(out) == {
        "x.tar/d/ep0.left.mp4": "sample-left-out",
        "x.tar/d/ep0.right.mkv": "empty",
        "x.tar/z.webm": None,
    }
    written = (out / "x.tar").stat().st_mtime_ns
    assert counts(vidprep.compress(src, out)) == (0, 1, 2)
    assert (out / "x.tar").stat().st_mtime_ns == written
    archive(src / "x.tar", samples)
    assert counts(vidprep.compress(src, out)) == (2, 1, 0)
    vidprep.compress(src, tmp_path / "fresh", keep_archives=True)
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_rerun_follows_the_source_and_never_leaves_less(samples, src, out):
    archive(src / "x.tar", samples)
    vidprep.compress(src, out, keep_archives=True)
    first = contents(out)
    (out / "x.tar").unlink()
    assert counts(vidprep.compress(src, out)) == (3, 0, 0) and contents(out) == first
    os.truncate(src / "x.tar", 9000)
    assert not vidprep.compress(src, out).ok and contents(out) == first
    archive(src / "x.tar", samples | {"./z.webm": b""})
    assert vidprep.compress(src, out).kept == 1 and contents(out) == first
    archive(src / "x.tar", samples | {"./z.webm": b"", "./z.json": b"of another video"})
    assert vidprep.compress(src, out).kept == 1 and contents(out) == first
    archive(src / "x.tar", {})
    assert "no videos found" in run("compress", src, "-o", out, status=2).stderr
    assert contents(out) == first
    del samples["./z.webm"]
    archive(src / "x.tar", samples | {"d/ep0.txt": b"new", "./z.json": b"of another video"})
    again = vidprep.compress(src, out)
    assert (counts(again), again.vanished, len(kinds(out))) == ((0, 2, 0), 1, 3)
    assert members(out / "x.tar")["d/ep0.txt"] == b"new" and vidprep.Clips(out)[2]
    assert members(out / "x.tar")["./z.json"] == samples["./z.json"]
    assert run_json("prune", out)["sources"] == ["x.tar/z.webm"] and len(kinds(out)) == 2
    assert vidprep.verify(out).ok


def test_shards_and_prune_take_whole_tars(samples, src, out, tmp_path):
    for number in range(4):
        archive(src / f"{number}.tar", samples)
    for shard in range(2):
        run("compress", src, "-o", out, "--keep-archives", "--shard", f"{shard}/2")
    vidprep.compress(src, tmp_path / "whole", keep_archives=True)
    assert contents(out) == contents(tmp_path / "whole")
    (src / "3.tar").unlink()
    assert run_json("prune", out)["side_files"] == ["3.tar"]
    assert sorted(contents(out)) == ["0.tar", "1.tar", "2.tar"] and len(kinds(out)) == 9


def test_a_stopped_run_leaves_no_part_of_a_tar(src, out, tmp_path):
    quick = brief(tmp_path / "quick.mp4").read_bytes()
    slow = endless(tmp_path / "slow.mp4").read_bytes()
    archive(src / "x.tar", {"0.mp4": quick, "1.mp4": slow})
    process = start("compress", src, "-o", out, "--keep-archives", "--jobs", 1, *SLOWLY)
    try:
        wait_for(lambda: len(temporaries(out)) == 2)
    finally:
        process.terminate()
        process.communicate()
    assert (contents(out), temporaries(out), len(vidprep.Manifest(out))) == ({}, [], 0)


def test_what_is_refused(samples, src, out):
    archive(src / "x.tar", samples)
    with pytest.raises(vidprep.UsageError, match="takes no `list`, `chunk`"):
        vidprep.compress(src, out, keep_archives=True, chunk=1)
    vidprep.compress(src, out)
    with pytest.raises(vidprep.UsageError, match="holds unpacked archives"):
        vidprep.compress(src, out, keep_archives=True, overwrite=True)


def test_pack_keeps_the_views_of_a_sample_from_a_tar_together(samples, src, out, tmp_path):
    archive(src / "x.tar", samples | {"bad.left.mp4": samples["./z.webm"], "bad.right.mp4": b""})
    vidprep.compress(src, out, copy_other=True)
    run("pack", out, tmp_path / "new", "--shard-size", 1)
    assert [list(members(path)) for path in sorted((tmp_path / "new").iterdir())] == [
        ["d/ep0.left.mp4", "d/ep0.txt", "d/ep0.right.mp4"],
        ["z.mp4", "z.json"],
    ]


def test_a_tar_that_the_user_has_added_to_stays_and_verify_sees_it(samples, src, out, tmp_path):
    archive(src / "x.tar", samples)
    vidprep.compress(src, out, keep_archives=True)
    (tmp_path / "features").write_bytes(bytes(30_000))
    with tarfile.open(out / "x.tar", "a") as tar:
        tar.add(tmp_path / "features", "z.npy")
    assert [c.problems for c in vidprep.verify(out).videos if not c.ok] == [
        ["the tar has changed: its hash differs"]
    ]
    assert not vidprep.compress(src, out).ok and "z.npy" in members(out / "x.tar")
    assert vidprep.compress(src, out, overwrite=True).ok and list(members(out / "x.tar")) == NAMES


def test_a_link_to_a_sample_that_is_left_out_does_not_dangle(clip, src, out):
    archive(src / "x.tar", {"0.webm": clip.read_bytes(), "0.mp4": b"", "0.txt": b"a"})
    with tarfile.open(src / "x.tar", "a") as tar:
        link = tarfile.TarInfo("1.txt")
        link.type, link.linkname = tarfile.LNKTYPE, "0.txt"
        tar.addfile(link)
    vidprep.compress(src, out, keep_archives=True)
    assert kinds(out) == {"x.tar/0.mp4": "empty", "x.tar/0.webm": "sample-left-out"}
    assert members(out / "x.tar") == {"1.txt": b"a"}
