"""Archives and LMDBs in, packs out."""

import io
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
from helpers import contents, copies, kinds, run, run_json
from media import numbers

import vidprep
from vidprep.export.pack import pack


def archive(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, data in members.items():
                file.writestr(name, data)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as file:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))
    return path


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path / "scratch"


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


@pytest.mark.needs("webdataset")
def test_webdataset_in_and_out(clip, src, out, tmp_path):
    import webdataset

    data = clip.read_bytes()
    archive(src / "s.tar", {"0.mp4": data, "0.json": b"{}", "0.en.txt": b"zero", "1.webm": data})
    copies(clip, src, "v1.5.mp4").joinpath("v1.5.txt").write_text("dots")
    vidprep.compress(src, out, copy_other=True)
    result = run_json("pack", out, tmp_path / "one", "--format", "webdataset", "--shard-size", 2)
    assert result["files"] == ["shard-000000.tar", "shard-000001.tar"]
    shards = [str(tmp_path / "one" / name) for name in result["files"]]
    samples = {s["__key__"]: s for s in webdataset.WebDataset(shards, shardshuffle=False)}
    assert list(samples) == ["s/0", "s/1", "v1%2E5"]
    assert (samples["s/0"]["en.txt"], samples["s/0"]["json"], samples["v1%2E5"]["txt"]) == (
        b"zero",
        b"{}",
        b"dots",
    )
    assert numbers(io.BytesIO(samples["s/1"]["mp4"])) == [0, 10, 20]
    script = "import sys, decord; print(decord.VideoReader(sys.stdin.buffer)[:].shape[0])"
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=samples["s/0"]["mp4"])
        == b"3\n"
    )
    os.utime(out / "s/0.mp4", (1, 1))
    assert len(pack(out, tmp_path / "two", format="webdataset", shard_size="1kB").files) == 3
    pack(out, tmp_path / "two", format="webdataset", shard_size="2", overwrite=True)
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_what_pack_refuses(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "x/a.mp4", "y/a.mp4"), out)
    refusals = [
        (tmp_path / "db", "lmdb", "share the stem 'a'"),
        (out / "shards", "webdataset", "lies in the corpus"),
    ]
    for dest, kind, message in [*refusals, (src / "x", "webdataset", "holds other files")]:
        with pytest.raises(vidprep.UsageError, match=message):
            pack(out, dest, format=kind)
    (out / "y/a.mp4").write_bytes(b"changed")
    assert "has changed" in run("pack", out, tmp_path / "shards", status=1).stderr
    assert os.listdir(tmp_path / "shards") == []


def test_the_views_of_one_sample_share_its_caption(clip, src, out, tmp_path):
    copies(clip, src, "3.left.mp4", "3.right.mp4").joinpath("3.txt").write_text("both")
    vidprep.compress(src, out, copy_other=True)
    pack(out, tmp_path / "shards", format="webdataset")
    with tarfile.open(tmp_path / "shards/shard-000000.tar") as tar:
        assert tar.getnames() == [
            f"3%2E{view}.{kind}" for view in ("left", "right") for kind in ("mp4", "txt")
        ]
