"""Archives and LMDBs are read as folders are."""

import os
import subprocess
import sys

import pytest
from helpers import archive, contents, kinds, run, with_mounts

import vidprep


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path / "scratch"


@pytest.mark.fresh_workers
@pytest.mark.parametrize("name", ["part.tar", "part.tar.gz", "part.zip"])
def test_an_archive_gives_the_folders_bytes(corpus, src, out, scratch, name):
    members = {video: (corpus / "src" / video).read_bytes() for video in contents(corpus / "src")}
    path = archive(src / name, members | {"a.txt": b"a caption"})
    result = vidprep.compress(path, out, copy_other=True)
    assert (result.compressed, result.copied) == (3, 1)
    assert (out / "part/a.txt").read_bytes() == b"a caption"
    assert contents(corpus / "out").items() < contents(out / "part").items()
    again = vidprep.compress(src, out, copy_other=True)
    assert (again.skipped, again.copied) == (3, 0)
    assert vidprep.verify(out, frames=1).ok
    assert vidprep.bench(out, reader="vidprep", sample=1).results[0].clips == 1
    assert os.listdir(scratch) == []


def test_no_member_writes_outside_and_the_first_of_a_name_wins(clip, src, tmp_path):
    data, out = clip.read_bytes(), tmp_path / "deep/out"
    unsafe = {"../../up.mp4": data, f"{tmp_path}/absolute.mp4": data, "link.mp4": str(clip)}
    others = {"../up.txt": b"x", "dir": str(tmp_path), "dir/a.avi": data, "dir/a.mp4": data}
    archive(src / "t.tar", unsafe | others)
    result = vidprep.compress(src, out, copy_other=True)
    assert result.failures == {"unsafe-member": 3}
    assert sorted(contents(tmp_path)) == [
        "deep/out/t/dir/a.mp4",
        "deep/out/t/dir/a.mp4.mp4",
        "src/t.tar",
    ]


@pytest.mark.parametrize("name", ["t.tar", "t.tar.gz"])
def test_a_damaged_archive_keeps_what_it_yielded(clip, src, out, name):
    members = {
        "a.mp4": clip.read_bytes(),
        "filler": os.urandom(200_000),
        "b.mp4": clip.read_bytes(),
    }
    os.truncate(archive(src / name, members), 100_000)
    vidprep.compress(src, out)
    assert kinds(out) == {name: "damaged-archive", f"{name}/a.mp4": None}
    archive(src / name, members)
    assert vidprep.compress(src, out).skipped == 1
    assert kinds(out) == {f"{name}/a.mp4": None, f"{name}/b.mp4": None}


@pytest.mark.needs("lmdb")
def test_clipberts_lmdb_in_and_out(corpus, out, tmp_path):
    import lmdb

    with lmdb.open(str(tmp_path / "db")) as database, database.begin(write=True) as transaction:
        transaction.put(b"video1", (corpus / "src/a.mp4").read_bytes())
        transaction.put(b"v.2", (corpus / "src/b.mkv").read_bytes())
        transaction.put(b"__keys__", b"not a video")
    (tmp_path / "db/lock.mdb").unlink()
    assert vidprep.compress(tmp_path / "db", out).compressed == 2
    assert vidprep.compress(tmp_path / "db", out).skipped == 2
    assert vidprep.verify(out, frames=1).ok and os.listdir(tmp_path / "db") == ["data.mdb"]
    assert vidprep.bench(out, reader="vidprep", sample=1).results[0].clips == 1
    run("pack", out, tmp_path / "packed", "--format", "lmdb")
    script = """if 1:
        import io, sys, decord, lmdb
        with lmdb.open(sys.argv[1], readonly=True, lock=False).begin() as reading:
            for key, data in reading.cursor():
                print(key.decode(), decord.VideoReader(io.BytesIO(data))[:].shape)
    """
    listing = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "packed"], text=True
    )
    assert listing == "v.2 (9, 336, 224, 3)\nvideo1 (12, 224, 336, 3)\n"


def test_a_member_too_large_for_scratch_space_fails_alone(clip, src, out, scratch):
    archive(src / "t.zip", {"a.mp4": clip.read_bytes(), "huge.mp4": bytes(20 << 20)})
    prefix = with_mounts(["-t", "tmpfs", "-o", "size=8m", "none", scratch])
    for _ in range(2):
        done = run("compress", src, "-o", out, status=1, prefix=prefix)
        assert "t.zip/huge.mp4: its 21.0 MB do not fit in" in done.stdout
        assert kinds(out) == {"t.zip/a.mp4": None, "t.zip/huge.mp4": "no-scratch-space"}
