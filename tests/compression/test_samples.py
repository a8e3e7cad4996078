"""Side files, kept tars and folders of frames follow the rule that videos do."""

import io
import json
import os
import shutil
import time

import pytest
from helpers import archive, contents, copies, counts, packed, run, temporaries
from published import images, write
from videos import make, numbers

import vidprep
from vidprep.compression import recorder
from vidprep.sources.unfinished import doubt_of_copy
from vidprep.storage.own_files import remove_temporary_files

WORDS = b"A dog runs across the yard, and a child throws it a ball. " * 20
LABELS = json.dumps({"boxes": [*range(400)]}).encode()
PAGE = b"<!DOCTYPE html><title>404 Not Found</title>"
PLACES = ["folder", "unpacked tar", "kept tar"]


def put(src, place, files):
    """Write these files to SRC, and return the settings that carry all of them to OUT."""
    if place == "folder":
        write(src / "x", files)
    else:
        archive(src / "x.tar", files)
    return {"keep_archives": True} if place == "kept tar" else {"copy_other": True}


def held(out):
    return packed(out) or {path.name: path.read_bytes() for path in (out / "x").iterdir()}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("name", "whole"), [("a.txt", WORDS), ("a.json", LABELS)], ids=["t", "j"])
def test_an_unfinished_side_file_keeps_its_copy(clip, src, out, place, name, whole):
    video = {"a.mp4": clip.read_bytes()}
    vidprep.compress(src, out, **(settings := put(src, place, video | {name: whole})))
    for broken in (whole[:300], whole[:300].ljust(len(whole), b"\0"), PAGE, b""):
        put(src, place, video | {name: broken})
        assert not vidprep.compress(src, out, **settings).ok and held(out)[name] == whole
    assert vidprep.compress(src, out, overwrite=True, **settings).ok and held(out)[name] == b""


@pytest.mark.parametrize("place", PLACES)
def test_an_edited_caption_is_copied_whatever_its_length(clip, src, out, place):
    for text in (WORDS, WORDS[:579], b"A dog runs. Fast.", b"A dog runs.", b"A dog", WORDS * 2):
        settings = put(src, place, {"a.mp4": clip.read_bytes(), "a.txt": text})
        assert vidprep.compress(src, out, **settings).ok and held(out)["a.txt"] == text


def test_an_excluded_video_is_copied_only_whole(clip, src, out, tmp_path):
    copies(clip, src, "a.mp4", "depth.mp4")
    said = run("compress", src, "-o", out, "--exclude", "depth*", "--copy-other").stdout
    assert "copied as they are: 1 video" in said
    other = make(tmp_path / "b.mp4", frames=20, first=100).read_bytes()
    for data in (clip.read_bytes(), other):
        write(src, {"depth.mp4": data[: len(data) // 2]})
        assert vidprep.compress(src, out, copy_other=True).kept == 1
        assert (out / "depth.mp4").read_bytes() == clip.read_bytes()
    assert vidprep.compress(write(src, {"depth.mp4": other}), out).copied == 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("order", [1, -1])
def test_a_video_and_its_caption_change_together(clip, src, out, tmp_path, place, order):
    def compress(video, caption):
        files = dict([("a.mp4", video), ("a.txt", caption)][::order])
        return vidprep.compress(src, out, **put(src, place, files)).ok

    assert compress(clip.read_bytes(), WORDS)
    before, other = held(out), make(tmp_path / "b.mp4", first=100).read_bytes()
    assert not compress(PAGE, b"Of the new video.") and held(out) == before
    assert not compress(other, PAGE) and held(out) == before
    assert compress(other, b"Of the new video.")
    assert held(out)["a.txt"] == b"Of the new video." and held(out)["a.mp4"] != before["a.mp4"]


@pytest.mark.parametrize("place", PLACES)
def test_a_caption_stays_with_the_output_of_a_video_that_is_gone(clip, src, out, place):
    video = clip.read_bytes()
    settings = put(src, place, {"a.mp4": video, "a.txt": b"old", "b.mp4": video})
    vidprep.compress(src, out, **settings)
    shutil.rmtree(src / "x", ignore_errors=True)
    put(src, place, {"a.txt": b"new", "b.mp4": video})
    assert vidprep.compress(src, out, **settings).ok and held(out)["a.txt"] == b"old"
    vidprep.prune(out)
    assert vidprep.compress(src, out, **settings).ok and held(out)["a.txt"] == b"new"


@pytest.mark.parametrize("change", ["container", "excluded"])
def test_a_caption_stays_with_an_output_that_is_not_renewed(clip, src, out, change):
    vidprep.compress(
        write(copies(clip, src, "a.mp4", "b.mp4"), {"a.txt": b"old"}), out, copy_other=True
    )
    (src / "a.mp4").unlink()
    make(src / ("a.mkv" if change == "container" else "a.mp4"), first=100)
    vidprep.compress(write(src, {"a.txt": b"new"}), out, exclude="a.mp4")
    assert (out / "a.txt").read_bytes() == b"old"


@pytest.mark.parametrize("place", PLACES)
def test_a_new_video_does_not_get_a_caption_that_is_gone(clip, src, out, tmp_path, place):
    vidprep.compress(src, out, **put(src, place, {"a.mp4": clip.read_bytes(), "a.txt": b"old"}))
    before = held(out)
    shutil.rmtree(src / "x", ignore_errors=True)
    put(src, place, {"a.mp4": make(tmp_path / "b.mp4", first=100).read_bytes()})
    assert vidprep.compress(src, out).kept == 1 and held(out) == before
    vidprep.prune(out)
    assert vidprep.compress(src, out).compressed == 1 and [*held(out)] == ["a.mp4"]


@pytest.mark.parametrize("layout", [{}, {"chunk": 1}, {"clip_frames": 2}], ids=str)
def test_a_run_that_is_stopped_leaves_a_new_video_with_its_new_caption(clip, src, out, layout):
    write(copies(clip, src, "a.mp4"), {"a.txt": b"old"})
    vidprep.compress(src, out, copy_other=True, **layout)
    write(make(src / "a.mp4", first=100).parent, {"a.txt": b"new"})

    def stop(progress):
        if progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vidprep.compress(src, out, progress=stop)
    assert [path.read_bytes() for path in out.glob("*.txt")] == [b"new"]


def test_a_copy_that_is_deleted_is_made_again(clip, src, out):
    vidprep.compress(
        write(copies(clip, src, "a.mp4"), {"a.txt": b"a", "b.txt": b"b"}), out, copy_other=True
    )
    (out / "a.txt").unlink()
    assert vidprep.compress(write(src, {"new.txt": b"c"}), out).copied == 1
    assert sorted(contents(out)) == ["a.mp4", "a.txt", "b.txt"]


ROWS = b"".join(b'{"id": %d, "caption": "a man walks."}\n' % n for n in range(200))
SOUND = b"RIFF" + (4004).to_bytes(4, "little") + b"WAVE" + bytes(range(250)) * 16


@pytest.mark.parametrize(
    ("name", "old", "new", "is_taken"),
    [
        ("a.jsonl", ROWS, ROWS.replace(b"walks", b"runs")[:300], False),
        ("a.csv", ROWS[1:], ROWS[1:].replace(b"walks", b"runs")[:300], False),
        ("a.jsonl", ROWS, b"".join(ROWS.splitlines(True)[:10]), False),
        ("a.jsonl", ROWS, b"".join(ROWS.splitlines(True)[:-1]), True),
        ("a.jsonl", ROWS, b"".join(ROWS.splitlines(True)[150:]), True),
        ("a.wav", SOUND, SOUND[:12] + SOUND[20:300], False),
        ("a.wav", SOUND, b"RIFF" + (104).to_bytes(4, "little") + b"WAVE" + b"\1" * 100, True),
        ("a.npy", SOUND[4:], SOUND[:3:-1][:300], False),
        ("a.npy", SOUND[4:], SOUND[:3:-1], True),
        ("a.txt", WORDS, b"<h1>404 Not Found</h1>", False),
        ("a.txt", WORDS, b"\xef\xbb\xbf<!-- a proxy --><html>", False),
        ("a.txt", WORDS, b'{"message":"Not Found","status":"404"}', False),
        ("a.txt", WORDS, b"The requested URL was not found on this server.", False),
        ("a.txt", WORDS, b"<video> The key was not found under the sofa.", True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_which_new_versions_of_a_side_file_are_taken(name, old, new, is_taken):
    assert (doubt_of_copy(name, io.BytesIO(old), io.BytesIO(new)) is None) == is_taken


def test_a_folder_with_a_hole_does_not_get_more(src, out):
    vidprep.compress(write(src, images("a/{}.jpg", {*range(60)} - {55})), out, frame_folders=30)
    write(src, images("a/{}.jpg", range(60, 90)))
    for number in range(10, 25):
        (src / f"a/{number}.jpg").unlink()
    assert vidprep.compress(src, out).kept == 1


def test_samples_that_a_kept_tar_loses_stay_until_prune(clip, src, out):
    samples = {
        f"{n}.{end}": data
        for n in range(12)
        for end, data in [("mp4", clip.read_bytes()), ("txt", WORDS)]
    }
    vidprep.compress(src, out, **put(src, "kept tar", samples))
    before = packed(out)
    archive(src / "x.tar", dict([*samples.items()][:2]))
    assert vidprep.compress(src, out).vanished == 11 and packed(out) == before
    assert len(vidprep.prune(out, max_delete=11).outputs) == 11
    assert [*packed(out)] == ["0.mp4", "0.txt"] and len([*vidprep.Clips(out)]) == 1
    assert counts(vidprep.compress(src, out)) == (0, 1, 0) and vidprep.verify(out).ok


def test_a_view_that_is_gone_is_not_paired_with_a_new_one(clip, src, out, tmp_path):
    views = dict.fromkeys(["a.left.mp4", "a.right.mp4"], clip.read_bytes())
    vidprep.compress(src, out, **put(src, "kept tar", views))
    before = packed(out)
    archive(src / "x.tar", {"a.left.mp4": make(tmp_path / "b.mp4", first=100).read_bytes()})
    assert vidprep.compress(src, out).kept == 1 and packed(out) == before
    vidprep.prune(out)
    assert vidprep.compress(src, out).compressed == 1 and [*packed(out)] == ["a.left.mp4"]


@pytest.mark.parametrize(
    "lost", [range(20, 25), range(5), range(55, 60), range(3, 60, 12)], ids=str
)
def test_a_folder_that_lacks_some_images_keeps_its_output(clip, src, out, lost):
    write(copies(clip, src, "b.mp4"), images("a/{}.jpg", range(60)) | {"a/notes.txt": WORDS})
    vidprep.compress(src, out, frame_folders=30, fps="source")
    for number in lost:
        (src / f"a/{number}.jpg").unlink()
    assert vidprep.compress(src, out).kept == 1 and numbers(out / "a.mp4") == [*range(60)]
    for image in (src / "a").glob("*.jpg"):
        image.unlink()
    assert vidprep.prune(out).outputs == ["a.mp4"]


def test_a_folder_may_be_named_like_an_archive(clip, src, out, tmp_path):
    write(copies(clip, src, "x.tar/a.mp4", "v1.zip/b.mp4"), {"x.tar/a.mkv": PAGE})
    archive(src / "v1.zip/y.tar", {"c.mp4": clip.read_bytes()})
    assert counts(vidprep.compress(src, out, keep_archives=True)) == (3, 0, 1)
    archives = {each.source: each.archive for each in vidprep.Manifest(out) if each.output}
    assert archives == {"v1.zip/b.mp4": "", "v1.zip/y.tar/c.mp4": "v1.zip/y.tar", "x.tar/a.mp4": ""}
    assert len([*vidprep.Clips(out)]) == 3
    vidprep.compress(src, tmp_path / "loose")
    assert vidprep.pack(tmp_path / "loose", tmp_path / "shards").videos == 3


def test_a_remapped_copy_of_a_list_is_not_the_users_edit(clip, src, out, caplog):
    write(copies(clip, src, "a.avi", "b.avi"), {"train.csv": b"a.avi,1\n"})
    vidprep.compress(src, out, copy_other=True)
    vidprep.remap(out, src / "train.csv", out / "train.csv")
    os.utime(src / "train.csv", (1, 1))
    vidprep.compress(src, out)
    assert "train.csv" not in caplog.text
    vidprep.compress(write(src, {"train.csv": b"a.avi,1\nb.avi,2\n"}), out)
    assert "remap it again" in caplog.text and (out / "train.csv").read_text() == "a.mp4,1\n"
    caplog.clear()
    vidprep.remap(out, src / "train.csv", out / "train.csv")
    vidprep.compress(src, out)
    assert "remap it again" not in caplog.text


def test_a_live_run_keeps_its_temporary_files_young(clip, src, out, monkeypatch):
    monkeypatch.setattr(recorder, "_TOUCH_SECONDS", 0)
    monkeypatch.setattr("vidprep.compression.compress.new_run_id", lambda: "00000000-1-00000000")
    path, survived = out / ".vidprep-tmp-00000000-1-00000000-0123456789ab", []

    def sweep_as_another_machine(progress):
        if path.exists():
            remove_temporary_files(str(out))
            survived.append(path.exists())
        path.touch()
        os.utime(path, (time.time() - 2 * 86400,) * 2)

    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out, progress=sweep_as_another_machine)
    assert survived and all(survived) and not temporaries(out)
