"""Split, compressed and unreadable archives."""

import gzip
import lzma
import os
import subprocess

import pytest
from helpers import archive, contents, copies, counts, kinds, run, slow_cases
from published import in_parts, write
from videos import make, numbers

import vidprep
from vidprep.sources.compressed import zstd

NAMES = [f"v/{n}.mp4" for n in range(4)]
COMPRESS = {"gz": gzip.compress, "zst": zstd.compress, "xz": lzma.compress}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Four videos, their outputs, and their archive's bytes by its kind."""
    root = tmp_path_factory.mktemp("whole")
    members = {
        name: make(root / "src" / name, first=100 * n).read_bytes() for n, name in enumerate(NAMES)
    }
    vidprep.compress(root / "src", root / "out")
    data = {kind: archive(root / f"x.{kind}", members).read_bytes() for kind in ("tar", "zip")}
    return root, data | {kind: compress(data["tar"]) for kind, compress in COMPRESS.items()}


SETS = {
    "x.tar.gz.a{}": ("gz", "abc"),
    "x.tar.part0{}": ("tar", "012"),
    "x.tar.0{}": ("tar", "012"),
    "x_part0{}.tar": ("tar", "012"),
    "x.zip.00{}": ("zip", "123"),
    "x-0{}": ("gz", "012"),
    "x_part_a{}": ("zst", "abc"),
    "x.tar.{}": ("xz", ["xz"]),
    "x.tar.z{}": ("zst", ["st"]),
}


def split(src, whole, pattern):
    kind, marks = SETS[pattern]
    write(src, in_parts(whole[1][kind], names := [*map(pattern.format, marks)]))
    return names


@pytest.mark.parametrize("pattern", SETS)
def test_parts_give_what_the_plain_files_give(src, out, whole, pattern):
    split(src, whole, pattern)
    for shard in ("0/2", "1/2"):
        assert not vidprep.compress(src, out, shard=shard, copy_other=True).failed
    assert contents(out / "x") == contents(whole[0] / "out") and len(contents(out)) == 4
    assert counts(vidprep.compress(src, out)) == (0, 4, 0)
    assert vidprep.verify(out, frames=1).ok and vidprep.prune(out).outputs == []


@pytest.mark.parametrize("lost", [0, 1, 2])
@pytest.mark.parametrize("pattern", ["x.tar.gz.a{}", "x_part0{}.tar", "x.zip.00{}", "x-0{}"])
def test_a_missing_part_is_named_and_nothing_counts_as_gone(src, out, whole, clip, pattern, lost):
    names = split(copies(clip, src, "sample.mp4"), whole, pattern)
    vidprep.compress(src, out)
    before = contents(out)
    (src / names[lost]).unlink()
    is_unknown = (pattern, lost) == ("x-0{}", 0)  # Nothing says that the rest is an archive.
    done = run("compress", src, "-o", out, status=0 if is_unknown else 1)
    assert f"{names[lost]} is missing" in done.stdout + done.stderr and "Gone" not in done.stdout
    assert vidprep.prune(out).outputs == [] and contents(out) == before
    split(src, whole, pattern)
    assert counts(vidprep.compress(src, out)) == (0, 5, 0) and not any(kinds(out).values())
    for name in names:
        (src / name).unlink()
    assert len(vidprep.prune(out).outputs) == 4


@pytest.mark.parametrize("pattern", ["x-0{}", "x_part0{}.tar", "x.tar.0{}"])
@pytest.mark.parametrize(
    "left", [(None, "whole"), (b"", "whole"), ("whole", b""), (b"<html>", None)], ids=str
)
def test_whatever_is_left_of_two_parts_nothing_is_pruned_or_silent(
    src, out, whole, clip, pattern, left
):
    names = [pattern.format(n) for n in range(2)]
    write(copies(clip, src, "sample.mp4"), in_parts(whole[1][SETS[pattern][0]], names))
    vidprep.compress(src, out)
    before = contents(out)
    for name, data in zip(names, left, strict=True):
        if data != "whole":
            (src / name).unlink() if data is None else write(src, {name: data})
    assert vidprep.prune(out).outputs == []
    if (pattern, left[1]) != ("x-0{}", None):  # Then nothing at all looks like an archive.
        done = run("compress", src, "-o", out, status=int(pattern != "x-0{}" or left[0] == "whole"))
        assert "missing" in done.stdout + done.stderr
    assert contents(out) == before


def test_an_empty_shard_does_not_make_parts_of_whole_ones(src, out, whole):
    vidprep.compress(write(src, {"v_part1.tar.gz": whole[1]["gz"], "v_part2.tar.gz": b""}), out)
    assert kinds(out)["v_part2.tar.gz"] == "damaged-archive" and len(contents(out / "v_part1")) == 4


def test_numbered_side_files_are_no_parts(src, out, clip):
    others = dict.fromkeys(["labels-00", "labels-01", "a.json.gz.part1"], gzip.compress(b"a,b"))
    write(copies(clip, src, "a.mp4"), others | {"notes_2023": b"words"})
    assert not run("compress", src, "-o", out, "--copy-other").stderr and len(contents(out)) == 5


def test_a_part_that_is_cut_short_gives_no_video_of_mixed_bytes(src, out, whole):
    names = split(src, whole, "x.tar.0{}")
    os.truncate(src / names[0], (src / names[0]).stat().st_size - 1024)
    vidprep.compress(src, out)
    assert kinds(out) == {"x.tar": "damaged-archive", "x.tar/v/0.mp4": None}


def test_the_bytes_tell_whole_shards_from_parts_cut_at_a_member(src, out, whole, tmp_path):
    names, tar = ["x.tar.00", "x.tar.01"], whole[1]["tar"]
    vidprep.compress(write(src, dict.fromkeys(names, tar)), out)
    assert len(contents(out)) == 8 and vidprep.verify(out, frames=1).ok
    write(src, in_parts(tar, names, tar.index(NAMES[2].encode())))
    vidprep.compress(src, tmp_path / "joined")
    assert contents(tmp_path / "joined/x") == contents(whole[0] / "out")


def test_parts_that_pass_for_shards_get_advice_on_their_names(src, out, whole):
    tar = whole[1]["tar"]
    write(src, in_parts(tar, ["x_part00.tar", "x_part01.tar"], tar.index(NAMES[2].encode())))
    assert "x.tar.00" in vidprep.compress(src, out).failure_examples["damaged-archive"]


MISHAPS = {
    "cut": lambda data: data[: len(data) // 1024 * 512],
    "cut at a member": lambda data: data[: data.find(NAMES[2].encode())],
    "page": lambda data: "<!doctype html><title>Zurück</title>".encode() * 30,
    "preallocated": lambda data: bytes(len(data)),
    "absent": None,
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("unfinished", [0, 1])
@pytest.mark.parametrize("kind", ["tar", *slow_cases("tar.gz", "zip")])
def test_an_unfinished_shard_leaves_no_duplicates(src, out, whole, kind, unfinished, mishap):
    names, data = [f"x_part{n}.{kind}" for n in (1, 2)], whole[1][kind.rpartition(".")[2]]
    write(src, dict.fromkeys(names, data))
    if MISHAPS[mishap]:
        write(src, {names[unfinished]: MISHAPS[mishap](data)})
    else:
        (src / names[unfinished]).unlink()
    assert vidprep.compress(src, out).ok == (mishap == "absent")
    assert vidprep.compress(write(src, dict.fromkeys(names, data)), out).ok
    assert sorted(contents(out)) == [f"x_part{n}/{name}" for n in (1, 2) for name in NAMES]


def test_a_lone_first_file_that_is_cut_off_gives_nothing_until_more_arrives(src, out, whole):
    parts = in_parts(whole[1]["tar"], ["x_part1.tar", "x_part2.tar"])
    write(src, {"x_part1.tar": parts["x_part1.tar"]})
    assert (
        "x_part1.tar or x_part2.tar is"
        in vidprep.compress(src, out).failure_examples["damaged-archive"]
    )
    assert vidprep.compress(write(src, parts), out).ok
    assert sorted(contents(out)) == [f"x/{name}" for name in NAMES]


@pytest.mark.parametrize("ends_whole", [True, False])
def test_prune_follows_files_that_turn_from_parts_to_shards_or_back(src, out, whole, ends_whole):
    names, tar = ["x_part1.tar", "x_part2.tar"], whole[1]["tar"]
    for are_whole in (not ends_whole, ends_whole):
        vidprep.compress(
            write(src, dict.fromkeys(names, tar) if are_whole else in_parts(tar, names)), out
        )
    vidprep.prune(out, max_delete=8)
    assert {name.partition("/")[0] for name in contents(out)} == (
        {"x_part1", "x_part2"} if ends_whole else {"x"}
    )


@pytest.mark.parametrize("flags", [[], ["-fz"]], ids=["plain", "zip64"])
def test_a_set_from_zip_s(src, out, tmp_path, flags):
    for n in range(4):
        make(tmp_path / f"v/{n}.avi", "-c:v rawvideo", frames=2, first=100 * n)
    subprocess.run(
        ["zip", "-qr0", *flags, "-s", "64k", src / "x.zip", "v"], cwd=tmp_path, check=True
    )
    assert counts(vidprep.compress(src, out)) == (4, 0, 0)
    assert [numbers(out / f"x/v/{n}.mp4") for n in range(4)] == [[0], [100], [200], [300]]
    for lost in ("x.z02", "x.zip"):
        (src / lost).unlink()
        assert (
            f"{lost} is missing" in vidprep.compress(src, out).failure_examples["damaged-archive"]
        )
        assert vidprep.status(out).vanished == 0


def test_one_part_may_be_src_and_the_joined_file_may_take_its_place(src, out, whole):
    names = split(src, whole, "x.tar.gz.a{}")
    assert vidprep.compress(src / names[0], out).compressed == 4
    write(src, {"x.tar.gz": whole[1]["gz"]})
    assert counts(vidprep.compress(src, out)) == (0, 4, 0)


@pytest.mark.parametrize("pattern", ["x.tar.0{}", "x.tar.{}", "x.tar.z{}"])
def test_a_kept_tar_is_whole_and_compressed_as_its_name_says(src, out, whole, pattern):
    split(src, whole, pattern)
    vidprep.compress(src, out, keep_archives=True)
    (name,) = contents(out)
    data = (out / name).read_bytes()
    expand = {"x.tar": bytes, "x.tar.xz": lzma.decompress, "x.tar.zst": zstd.decompress}[name]
    assert (whole[0] / "out/v/3.mp4").read_bytes() in expand(data)
    assert vidprep.verify(out, frames=1).ok


def test_a_window_beyond_the_limit_is_refused(src, out, whole):
    frame = bytearray(zstd.ZstdCompressor().compress(whole[1]["tar"], 1))
    frame[5] = 21 << 3  # As from zstd --long=31.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 2**29}]
    write(src, {"x.tar.zst": frame, "y.tar.xz": lzma.compress(whole[1]["tar"], filters=filters)})
    vidprep.compress(src, out)
    assert ["limit of 256 MiB" in each.error.message for each in vidprep.Manifest(out)] == [
        True
    ] * 2


def test_what_seems_to_hold_video_is_a_failure_or_is_named(src, out, clip):
    urls = b"id,url\n1,https://example.org/1.mp4\n2,https://www.youtube.com/watch?v=2\n"
    others = {
        "a.7z": b"7z",
        "b.part1.rar": b"Rar!",
        "urls.csv": urls,
        "notes-01": b"1",
        "x.tar.sh": b"#",
    }
    write(copies(clip, src, "a.mj2"), others)
    write(src, dict.fromkeys(["c.tar.gzaa", "d.mp4.gz", "e.mp4.part00", "1.bmp", "2.bmp"], b"x"))
    archive(src / "bare", {"a": b""})
    archive(src / "outer.zip", {"inner.tar.gz": b""})
    said = run("compress", src, "-o", out, status=1).stderr
    assert kinds(out) == {"a.mj2": None} | dict.fromkeys(
        ["a.7z", "b.part1.rar"], "unsupported-archive"
    )
    assert "1 list of URLs, such as urls.csv" in said and "video2dataset" in said
    assert all(words in said for words in ("3 files in parts", "only JPEG", "such as bare"))
    assert "1 archive within an archive, such as outer.zip/inner.tar.gz" in said
    assert "video2dataset" in run("scan", src / "urls.csv", status=2).stderr
    listed = vidprep.compress(
        src, out, list=["https://example.org/1.mp4"], exclude=["*.7z", "*.rar"]
    )
    assert "video2dataset" in listed.failure_examples["missing"]
    assert "unsupported-archive" not in kinds(out).values()
