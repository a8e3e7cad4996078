"""Names, trees, and files that are not what their names say."""

import json
import os
import shutil
import socket

import pytest
from helpers import UNPRIVILEGED, archive, by_source, contents, copies, counts, kinds, records, run
from videos import H264, ffmpeg, make, numbers

import vidprep

ENGINES = pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
NAMES = [
    "with space.mp4", "it's \"quoted\".mp4", "frame%03d.mp4", "-i.mp4", "pipe:0.mp4",
    "concat:a|b.mp4", "new\nline.mp4", "[bold]*?.mp4", "\x1b[31mred.mp4", "日本語.mp4",
    os.fsdecode(b"caf\xe9 100%.mp4"), "x" * 251 + ".mp4", "-dir/$(echo).mp4",
]  # fmt: skip


@ENGINES
def test_a_name_is_only_text(clip, src, out, engine):
    assert vidprep.compress(copies(clip, src, *NAMES), out, engine=engine).compressed == len(NAMES)
    assert sorted(contents(out)) == sorted(NAMES) and len(set(contents(out).values())) == 1
    assert by_source(out)["caf%E9 100%25.mp4"]["escaped"] is True
    assert vidprep.compress(src, out, engine=engine).skipped == len(NAMES)
    assert vidprep.verify(out, frames=1).ok


def test_names_reach_the_terminal_as_text(src, out):
    for name in NAMES[:-1]:
        (src / name).touch()
    run("compress", src, "-o", out, status=1)
    listing = run("status", out, "--failed").stdout
    assert len(listing.splitlines()) == len(NAMES) - 1
    assert "\x1b" not in listing and "[bold]*?.mp4: empty" in listing


def test_names_that_differ_only_in_extension(clip, src, out, tmp_path):
    long = "y" * 251
    copies(clip, src, "a.mp4", "a.avi", "b.avi", "b.mkv", "c.avi", f"{long}.mp4", f"{long}.avi")
    (tmp_path / "list.txt").write_text("a.avi\n")
    vidprep.compress(src, out, list=tmp_path / "list.txt")
    assert list(contents(out)) == ["a.avi.mp4"]
    assert vidprep.compress(src, out).failed == 0
    outputs = {name: record["output"] for name, record in by_source(out).items()}
    assert list(outputs.values())[:5] == ["a.avi.mp4", "a.mp4", "b.avi.mp4", "b.mkv.mp4", "c.mp4"]
    assert len(set(outputs.values())) == len(contents(out)) == 7


def test_a_recorded_name_never_changes_hands(clip, src, out):
    vidprep.compress(copies(clip, src, "a.avi"), out)
    make(src / "a.mp4", first=100)
    vidprep.compress(src, out)
    assert kinds(out) == {"a.avi": None, "a.mp4": "name-conflict"}
    assert numbers(out / "a.mp4") == [0, 10, 20]


def test_an_untidy_tree(clip, src, tmp_path):
    copies(clip, src, "a.mp4", "._a.mp4", ".cache/b.mp4", "notes.txt")
    copies(clip, tmp_path, "elsewhere/c.mp4")
    (src / "file.mp4").symlink_to(clip)
    (src / "folder").symlink_to(tmp_path / "elsewhere")
    (src / "loop").symlink_to(src)
    (src / "self.mp4").symlink_to("self.mp4")
    (src / "dangling.mp4").symlink_to("nowhere")
    os.mkfifo(src / "fifo.mp4")
    for _ in range(2):
        result = vidprep.compress(src, src / "small")
        assert kinds(src / "small") == {
            "a.mp4": None, "file.mp4": None, "folder/c.mp4": None,
            "dangling.mp4": "missing", "self.mp4": "missing",
        }  # fmt: skip
    assert (result.skipped, result.other_files) == (3, 3)


def test_an_unreadable_folder_is_a_failure_until_it_is_mended(clip, src, out):
    copies(clip, src, "a.mp4", "locked/b.mp4", "locked.mp4")
    (src / "locked").chmod(0)
    (src / "locked.mp4").chmod(0)
    run("compress", src, "-o", out, status=1, prefix=UNPRIVILEGED)
    assert kinds(out) == {"a.mp4": None, "locked": "unreadable-folder", "locked.mp4": "unreadable"}
    (src / "locked").chmod(0o755)
    (src / "locked.mp4").chmod(0o644)
    assert vidprep.compress(src, out).ok
    assert kinds(out) == {"a.mp4": None, "locked/b.mp4": None, "locked.mp4": None}


@ENGINES
def test_what_is_no_video_fails_with_its_cause(clip, src, out, engine):
    (src / "empty.mp4").touch()
    (src / "html.mp4").write_text("\n<!DOCTYPE html><title>404</title>")
    (src / "lfs-pointer.mp4").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:1")
    (src / "unreadable.mp4").write_bytes(clip.read_bytes()[:2000])
    ffmpeg("-f lavfi -i sine=d=0.2", src / "no-video.mp4")
    make(src / "too-large.mkv", "-c:v ffv1", frames=1, size=(16400, 8))
    make(src / "too-long.mkv", f"-vf setpts=N*N*100000/TB -fps_mode passthrough {H264}", frames=9)
    result = vidprep.compress(src, out, engine=engine)
    assert kinds(out) == {name: name.partition(".")[0] for name in os.listdir(src)}
    assert "git lfs pull" in result.failure_examples["lfs-pointer"]
    assert contents(out) == {}


@ENGINES
def test_a_playlist_opens_no_other_file_and_no_url(clip, src, out, engine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        copies(clip, src, "secret.bin")
        (src / "hls.mp4").write_text(playlist)
        (src / "concat.mp4").write_text("ffconcat version 1.0\nfile secret.bin\n")
        (src / "disguised.mp4").write_bytes(
            b"ID3\4\0\0\0\0\0\0ffconcat version 1.0\nfile secret.bin\n"
        )
        assert vidprep.compress(src, out, engine=engine).failed == 3
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("shards", [1, 2, 3])
def test_archives_and_a_folder_of_one_stem_get_the_same_names_in_any_shard(src, tmp_path, shards):
    make(src / "x/a.mp4")
    for first, name in ((100, "x.tar"), (200, "x.zip"), (300, "y.tar.gz")):
        data = make(tmp_path / "a.mp4", first=first).read_bytes()
        archive(src / name, {"a.mp4": data, "a.txt": name.encode()})
    names = {}
    for shard in range(shards):  # Each has an OUT of its own, so none can see another's records.
        out = tmp_path / f"out{shard}"
        assert vidprep.compress(src, out, shard=(shard, shards), copy_other=True).ok
        for name in contents(out):
            assert name not in names
            names[name] = numbers(out / name)[0] if "mp4" in name else (out / name).read_text()
    assert names == {
        "x/a.mp4": 0, "x.tar/a.mp4": 100, "x.zip/a.mp4": 200, "y/a.mp4": 300,
        "x.tar/a.txt": "x.tar", "x.zip/a.txt": "x.zip", "y/a.txt": "y.tar.gz",
    }  # fmt: skip


def test_members_keep_their_names_when_a_folder_appears_beside_their_archive(clip, src, out):
    archive(src / "x.tar", {"a.mp4": clip.read_bytes(), "a.txt": b"a"})
    vidprep.compress(src, out, copy_other=True)
    assert counts(vidprep.compress(copies(clip, src, "x/b.mp4"), out, copy_other=True)) == (1, 1, 0)
    assert sorted(contents(out)) == ["x/a.mp4", "x/a.txt", "x/b.mp4"]


def test_two_records_of_one_output_are_told_apart(clip, src, out, tmp_path):
    """Two shards of vidprep 0.1 could each record the same output."""
    archive(src / "x.tar", {"a.mp4": make(tmp_path / "a.mp4", first=100).read_bytes()})
    vidprep.compress(copies(clip, src, "x/a.mp4"), tmp_path / "apart")
    shutil.copytree(tmp_path / "apart", out, ignore=shutil.ignore_patterns(".*", "x.tar"))
    lines = (json.dumps(record | {"output": "x/a.mp4"}) + "\n" for record in records(out))
    (out / "manifest.jsonl").write_text("".join(lines))
    assert counts(vidprep.compress(src, out)) == (1, 1, 0)
    assert contents(out) == contents(tmp_path / "apart")
