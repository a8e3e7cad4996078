"""The real consumers read what pack writes."""

import io
import os
import subprocess
import sys
import tarfile

import pytest
from helpers import archive, contents, copies, run, run_json
from videos import numbers

import vidprep
from vidprep.export.pack import pack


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


@pytest.mark.parametrize("are_our_packs", [False, True])
def test_pack_never_replaces_source_shards(clip, src, out, tmp_path, are_our_packs):
    if are_our_packs:
        vidprep.compress(copies(clip, tmp_path / "first", "a.mp4", "b.mp4"), tmp_path / "small")
        pack(tmp_path / "small", src / "train", format="webdataset", shard_size="1")
    else:
        (src / "train").mkdir()
        for number in range(2):
            archive(src / f"train/shard-00000{number}.tar", {"a.mp4": clip.read_bytes()})
    vidprep.compress(src, out)
    (tmp_path / "link").symlink_to(src / "train")
    before = contents(src)
    for words in ((src / "train",), (tmp_path / "link", "--overwrite")):
        refusal = run("pack", out, *words, status=2).stderr
        assert "holds sources of the corpus" in refusal and "--overwrite" not in refusal
    assert contents(src) == before


@pytest.mark.needs("lmdb")
def test_pack_replaces_only_a_pack(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    (tmp_path / "theirs").mkdir()
    archive(tmp_path / "theirs/shard-000000.tar", {"a.mp4": clip.read_bytes()})
    with pytest.raises(vidprep.UsageError, match="which vidprep did not pack"):
        pack(out, tmp_path / "theirs", format="webdataset", overwrite=True)
    for kind in ("webdataset", "lmdb", "webdataset"):
        files = pack(out, src / "packed", format=kind, overwrite=True).files
        assert os.listdir(src / "packed") == files
