"""A Parquet file with videos' bytes in a column is a source like an archive."""

import os
import subprocess
import sys

import pytest
from helpers import contents, copies, counts, kinds
from published import image, parquet, write
from videos import make, number_of, numbers

import vidprep
from vidprep.sources import parquet as parquet_module

pytestmark = pytest.mark.needs("pyarrow", "PIL")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    root = tmp_path_factory.mktemp("rows")
    return [make(root / f"{n}.mp4", first=100 * n).read_bytes() for n in range(5)]


def test_outputs_take_the_rows_path_or_its_number_and_clips_its_labels(src, out, videos, tmp_path):
    paths = ["a.avi", None, "a.avi", "/home/someone/b.mp4", "1.mp4"]
    cells = [{"bytes": data, "path": path} for data, path in zip(videos, paths, strict=True)]
    columns = {"id": [4, 3, 2, 1, 0], "video": cells, "label": [*"vwxyz"]}
    write(src, {"data/train.parquet": parquet(columns, row_group_size=2)})
    assert counts(vidprep.compress(src, out)) == (5, 0, 0)
    names = ["a.mp4", "_1.mp4", "2.mp4", "b.mp4", "1.mp4"]
    assert [numbers(out / "data/train" / name)[0] for name in names] == [0, 100, 200, 300, 400]
    assert vidprep.verify(out, frames=1).ok and counts(vidprep.compress(src, out)) == (0, 5, 0)
    assert vidprep.scan(src, sample=2).videos == 5

    vidprep.remap(out, src / "data/train.parquet", tmp_path / "new.parquet")
    for listed in (src / "data/train.parquet", tmp_path / "new.parquet"):
        items = vidprep.Clips(out, list=listed)
        found = [(number_of(each["frames"][0]), each["label"], each["id"]) for each in items]
        assert found == [(100 * n, "vwxyz"[n], 4 - n) for n in range(5)]
    with pytest.raises(vidprep.UsageError, match="is a video, an archive"):
        vidprep.scan(src, src / "data/train.parquet", overwrite=True)


def test_labels_are_read_without_the_bytes(src, out, videos):
    data = parquet({"mp4": videos, "json": [{"n": n} for n in range(5)]}, compression="none")
    vidprep.compress(write(src, {"x.parquet": data}), out)
    start = data.index(videos[0])
    write(src, {"x.parquet": data[:4] + bytes(start + 1000) + data[start + 1004 :]})
    assert len(vidprep.Clips(out, list=src / "x.parquet")) == 5


def test_a_changed_row_is_redone_and_a_lost_one_pruned(src, out, videos):
    vidprep.compress(write(src, {"x.parquet": parquet({"data": videos[:3]})}), out)
    write(src, {"x.parquet": parquet({"data": [videos[0], videos[4]]})})
    assert counts(vidprep.compress(src, out)) == (1, 1, 0) and numbers(out / "x/1.mp4")[0] == 400
    assert vidprep.prune(out).outputs == ["x/2.mp4"]
    os.truncate(src / "x.parquet", 5000)
    assert vidprep.compress(src, out).failures == {"damaged-archive": 1}
    assert vidprep.status(out).vanished == 0


def test_namesakes_and_numbered_files_stay_apart(src, out, videos):
    names = ["train/x_part0.parquet", "train/x_part1.parquet", "test/x_part0.parquet"]
    write(
        src,
        {
            n: parquet({"data": [None, v], "label": ["", n]})
            for n, v in zip(names, videos, strict=False)
        },
    )
    assert vidprep.compress(src / "train", out).compressed == 2
    assert [item["label"] for item in vidprep.Clips(out, list=src / names[1])] == [names[1]]
    with pytest.raises(vidprep.UsageError, match="none of its rows has an output"):
        vidprep.Clips(out, list=src / names[2])
    vidprep.compress(src / names[2], one := out.with_name("one"))
    assert len(vidprep.Clips(one, list=src / names[2])) == 1


def test_several_columns_and_empty_cells(src, out, videos):
    write(src, {"x.parquet": parquet({"left": videos[:2], "right_video": [videos[2], None]})})
    vidprep.compress(src, out)
    assert sorted(contents(out)) == ["x/left/0.mp4", "x/left/1.mp4", "x/right_video/0.mp4"]
    assert kinds(out)["x.parquet/right_video/1.mp4"] == "empty"
    with pytest.raises(vidprep.UsageError, match="more than one column holds videos"):
        vidprep.Clips(out, list=src / "x.parquet")
    assert len(vidprep.Clips(out, list=src / "x.parquet", column="left")) == 2


def test_a_table_without_videos_is_a_side_file(src, out, clip):
    tables = {
        "labels.parquet": parquet({"video": ["a.mp4"]}),
        "meta_part1.parquet": parquet({"path": ["a.mp4"], "video_embedding": [b"\1" * 9]}),
        "images.parquet": parquet({"image": [{"bytes": image(0), "path": "a.jpg"}]}),
    }
    assert vidprep.compress(write(copies(clip, src, "a.mp4"), tables), out, copy_other=True).ok
    assert sorted(contents(out)) == [
        "a.mp4",
        "images.parquet",
        "labels.parquet",
        "meta_part1.parquet",
    ]


def test_a_large_row_group_and_lists_of_videos_are_refused(src, out, videos, monkeypatch):
    monkeypatch.setattr(parquet_module, "MAX_ROW_GROUP", sum(map(len, videos)) - 1)
    write(
        src, {"x.parquet": parquet({"mp4": videos}), "y.parquet": parquet({"video": [videos[:2]]})}
    )
    vidprep.compress(src, out)
    large, listed = (each.error.message for each in vidprep.Manifest(out))
    assert "smaller row_group_size" in large and "each row of video is a list" in listed


def test_reading_a_list_starts_none_of_pyarrows_threads(tmp_path):
    """One of those may outlive the read, and abort the process as it exits."""
    write(tmp_path, {"x.parquet": parquet({"video": ["a.mp4"]})})
    script = (
        "import os, pyarrow.parquet; from vidprep.lists.formats import read_table;"
        "before = os.listdir('/proc/self/task'); read_table('x.parquet');"
        "assert os.listdir('/proc/self/task') == before"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.needs("datasets", "torchcodec")
def test_a_file_that_datasets_wrote(src, out, tmp_path):
    make(tmp_path / "cat.mp4", first=100)
    script = (
        "import datasets; from datasets.table import embed_table_storage; import pyarrow.parquet;"
        "data = datasets.Dataset.from_dict({'clip': ['cat.mp4'], 'label': [7]});"
        "table = data.cast_column('clip', datasets.Video()).data.table;"
        "pyarrow.parquet.write_table(embed_table_storage(table), 'src/x.parquet')"
    )
    offline = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=offline, check=True)
    vidprep.compress(src, out)
    (item,) = vidprep.Clips(out, list=src / "x.parquet")
    assert list(contents(out)) == ["x/cat.mp4"] and item["label"] == 7
