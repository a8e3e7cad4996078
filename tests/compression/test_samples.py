"""Side files, kept tars and folders of frames follow the rule that videos do."""

import json
import os
import time

import pytest
from helpers import archive, copies, counts, packed, run, temporaries
from published import images, write
from videos import make, numbers

import vidprep
from vidprep.compression import recorder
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
