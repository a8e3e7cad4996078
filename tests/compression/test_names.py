"""Names, trees, and files that are not what their names say."""

import os
import socket

import pytest
from helpers import by_source, contents, copies, kinds, run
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
    (src / "locked").chmod(0), (src / "locked.mp4").chmod(0)
    powers = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={powers}", f"--inh-caps={powers}"] * (os.geteuid() == 0)
    run("compress", src, "-o", out, status=1, prefix=prefix)
    assert kinds(out) == {"a.mp4": None, "locked": "unreadable-folder", "locked.mp4": "unreadable"}
    (src / "locked").chmod(0o755), (src / "locked.mp4").chmod(0o644)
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
