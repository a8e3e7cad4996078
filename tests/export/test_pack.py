"""The real consumers read what pack writes."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest
from helpers import archive, contents, copies, packed, run, run_json
from videos import make, numbers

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
    assert list(samples) == ["0", "1", "v1%2E5"]
    assert (samples["0"]["en.txt"], samples["0"]["json"], samples["v1%2E5"]["txt"]) == (
        b"zero",
        b"{}",
        b"dots",
    )
    assert numbers(io.BytesIO(samples["1"]["mp4"])) == [0, 10, 20]
    script = "import sys, decord; print(decord.VideoReader(sys.stdin.buffer)[:].shape[0])"
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=samples["0"]["mp4"]) == b"3\n"
    )
    os.utime(out / "s/0.mp4", (1, 1))
    assert len(pack(out, tmp_path / "two", format="webdataset", shard_size="1kB").files) == 3
    pack(out, tmp_path / "two", format="webdataset", shard_size="2", overwrite=True)
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def read_samples(*tars):
    import webdataset

    samples = webdataset.WebDataset(list(map(str, tars)), shardshuffle=False)
    return {s["__key__"]: {k: v for k, v in s.items() if k[0] != "_"} for s in samples}


@pytest.mark.needs("webdataset")
@pytest.mark.parametrize("way", ["pack", "keep_archives"])
def test_each_of_a_sample_s_two_videos_keeps_its_field(clip, src, out, tmp_path, way):
    gif = make(tmp_path / "other.gif", "", first=100).read_bytes()
    archive(src / "s.tar", {"K.gif": gif, "K.mp4": clip.read_bytes(), "K.txt": b"both"})
    for compressed in (2, 0):
        result = vidprep.compress(src, out, copy_other=True, keep_archives=way != "pack")
        assert (result.compressed, result.failed) == (compressed, 0)
    assert vidprep.verify(out, min_psnr=20).ok
    if way == "pack":
        pack(out, tmp_path / "shards", format="webdataset")
    tar = tmp_path / "shards/shard-000000.tar" if way == "pack" else out / "s.tar"
    (sample,) = read_samples(tar).values()
    assert sample.keys() == {"gif", "mp4", "txt"}
    assert [numbers(io.BytesIO(sample[field]))[0] for field in ("gif", "mp4")] == [100, 0]


@pytest.mark.parametrize("exclude", [[], ["*.mp4"]])
def test_a_field_means_the_same_throughout_a_kept_tar(clip, src, out, exclude):
    for names in (["0.mkv", "0.mp4", "1.mkv"], ["0.mkv", "1.mkv"]):
        archive(src / "s.tar", dict.fromkeys(names, clip.read_bytes()))
        assert vidprep.compress(src, out, keep_archives=True, exclude=exclude).ok
        assert [*packed(out)] == ["0.mkv", "0.mp4", "1.mkv"]
    vidprep.prune(out)
    assert [*packed(out)] == ["0.mkv", "1.mkv"]
    archive(src / "s.tar", dict.fromkeys(["0.mkv", "1.mkv"], clip.read_bytes()))
    assert vidprep.compress(src, out).ok and [*packed(out)] == ["0.mp4", "1.mp4"]
    assert vidprep.verify(out).ok and len(vidprep.Clips(out)) == 2


@pytest.mark.needs("webdataset")
def test_only_a_key_that_two_tars_share_gains_its_tar_s_name(clip, src, out, tmp_path):
    for tar, own in (("a.tar", "0001.mp4"), ("b.tar", "0002.mp4")):
        archive(src / tar, dict.fromkeys(["0000.mp4", own], clip.read_bytes()))
    vidprep.compress(src, out)
    pack(out, tmp_path / "shards", format="webdataset")
    keys = read_samples(tmp_path / "shards/shard-000000.tar").keys()
    assert keys == {"a/0000", "b/0000", "0001", "0002"}


@pytest.mark.slow
@pytest.mark.needs("datasets")
@pytest.mark.parametrize(
    "side_files",
    [["2.txt"], ["7.txt", "7.cls"], ["1.txt", "6.cls"], [f"{n}.txt" for n in range(1, 8)]],
)
def test_hugging_face_loads_a_pack_where_some_lack_side_files(clip, src, out, tmp_path, side_files):
    copies(clip, src, *(f"{n}.mp4" for n in range(8)))
    for name in side_files:
        (src / name).write_text(name[0])
    vidprep.compress(src, out, copy_other=True)
    pack(out, tmp_path / "shards", format="webdataset")
    script = (
        "import datasets, json;"
        "data = datasets.load_dataset('webdataset', data_files='shards/*.tar', split='train');"
        "print(json.dumps(data.remove_columns(['mp4', '__url__']).to_list()))"
    )
    offline = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=offline)
    rows = {row.pop("__key__"): row for row in json.loads(said)}
    found = {f"{key}.{field}": str(v) for key, row in rows.items() for field, v in row.items() if v}
    assert len(rows) == 8 and found == {name: name[0] for name in side_files}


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
