"""Archives and LMDBs are read as folders are."""

import os
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest
from helpers import archive, contents, copies, counts, kinds, run, with_mounts
from videos import number_of

import vidprep

_BSDTAR = {"-z": "gz", "-j": "bz2", "-J": "xz", "--zstd": "zst"}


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
@pytest.mark.lower_bounds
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


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "tar -S --format=gnu -cf - * > x.tar",
        "tar -S --format=pax -czf - * > x.tar.gz",
        "bsdtar -cf - * > x.tar",
        *(f"bsdtar {flag} -cf - * | cat > x.tar.{end}" for flag, end in _BSDTAR.items()),
    ],
)
def test_sparse_members_and_piped_archives_are_valid(clip, src, out, tmp_path, command, keep):
    folder = copies(clip, tmp_path / "videos", "a.mp4", "b.mp4")
    with open(folder / "a.mp4", "ab") as file:  # A `free` box that is a hole.
        file.write((1 << 20).to_bytes(4) + b"free")
        file.truncate(file.tell() + (1 << 20) - 8)
    (folder / "a.bin").touch()
    os.truncate(folder / "a.bin", 1 << 20)
    subprocess.run(command.replace("> ", f"> {src}/"), shell=True, cwd=folder, check=True)
    assert counts(vidprep.compress(src, out, keep_archives=keep, copy_other=True)) == (2, 0, 0)
    manifest = vidprep.Manifest(out)
    assert [number_of(vidprep.read_frames(manifest.path(each), [1])[0]) for each in manifest] == [
        10,
        10,
    ]
    assert next(iter(manifest)).source_sha256 == contents(folder)["a.mp4"]
    if keep:
        subprocess.run(["tar", "xf", *contents(out)], cwd=out, check=True)
    assert next(out.rglob("a.bin")).read_bytes() == bytes(1 << 20)


@pytest.mark.parametrize("end", ["xz", "zst"])
@pytest.mark.lower_bounds
def test_padding_hides_no_damage_of_a_compressed_stream(clip, src, out, end):
    flag = {"xz": "-J", "zst": "--zstd"}[end]
    data = subprocess.check_output(["tar", flag, "-cf", "-", clip.name], cwd=clip.parent)
    for damaged in (data[:-3], data[:-3] + b"\xff" * 3 + bytes(100), data + b"\0\0more"):
        (src / f"x.tar.{end}").write_bytes(damaged)
        assert "damaged-archive" in vidprep.compress(src, out).failures


def test_deflate64_is_unsupported_and_not_damaged(clip, src, out):
    data = bytearray(archive(src / "x.zip", {"a.mp4": clip.read_bytes()}).read_bytes())
    data[8] = data[data.rindex(b"PK\1\2") + 10] = 9
    (src / "x.zip").write_bytes(data)
    assert "unpack" in vidprep.compress(src, out).failure_examples["unsupported-archive"]


def test_zip_names_are_those_that_unzip_gives(clip, src, out, tmp_path):
    folder = copies(clip, tmp_path / "videos", "café/猫.mp4")
    subprocess.run(["zip", "-qr", src / "x.zip", "."], cwd=folder, check=True)
    # As WinRAR or 7-Zip write them on Windows: a code page's name, and the true one in a field.
    member, name = zipfile.ZipInfo("??.mp4"), "犬.mp4".encode()
    stored = "犬.mp4".encode("gbk")
    member.create_system = 0
    member.extra = b"up" + struct.pack("<HBI", len(name) + 5, 1, zlib.crc32(stored)) + name
    with zipfile.ZipFile(src / "y.zip", "w") as file:
        file.writestr(member, clip.read_bytes())
    (src / "y.zip").write_bytes((src / "y.zip").read_bytes().replace(b"??.mp4", stored))
    (tmp_path / "unzipped").mkdir()
    for stem in "xy":
        command = ["unzip", "-q", src / f"{stem}.zip", "-d", tmp_path / "unzipped" / stem]
        subprocess.run(command, env=os.environ | {"LC_ALL": "C.UTF-8"}, check=True)
    assert vidprep.compress(src, out).ok
    assert (
        contents(out).keys()
        == contents(tmp_path / "unzipped").keys()
        == {"x/café/猫.mp4", "y/犬.mp4"}
    )
