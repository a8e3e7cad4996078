"""A Parquet file with videos' bytes in a column is a source like an archive."""

import os
import subprocess
import sys

import pytest
from helpers import contents, copies, counts, kinds
from published import image, parquet, write
from videos import ffmpeg, make, number_of, numbers

import vidprep
from vidprep.sources import parquet as parquet_module

pytestmark = pytest.mark.needs("pyarrow", "PIL")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    root = tmp_path_factory.mktemp("rows")
    return [make(root / f"{n}.mp4", first=100 * n).read_bytes() for n in range(5)]


@pytest.mark.lower_bounds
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
    written = (src / "x.parquet").stat().st_mtime_ns
    write(src, {"x.parquet": data[:4] + bytes(start + 1000) + data[start + 1004 :]})
    os.utime(src / "x.parquet", ns=(written, written))
    assert len(vidprep.Clips(out, list=src / "x.parquet")) == 5


def test_a_changed_row_is_redone_and_a_lost_one_pruned(src, out, videos):
    columns = {"data": videos[:3], "path": ["a.mp4", "b.mp4", "c.mp4"]}
    vidprep.compress(write(src, {"x.parquet": parquet(columns)}), out)
    write(src, {"x.parquet": parquet({"data": [videos[4], videos[0]], "path": ["b.mp4", "a.mp4"]})})
    assert counts(vidprep.compress(src, out)) == (1, 1, 0) and numbers(out / "x/b.mp4")[0] == 400
    assert vidprep.prune(out).outputs == ["x/c.mp4"]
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
    assert kinds(out)["x.parquet/right_video/1.mp4"] == "missing"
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


def labelled(videos, order, path=None):
    cells = [{"bytes": videos[n], "path": path} for n in order]
    return {"x.parquet": parquet({"video": cells, "label": [100 * n for n in order]})}


def assert_right_labels(out, listed, count):
    items = list(vidprep.Clips(out, list=listed))
    assert [number_of(each["frames"][0]) for each in items] == [each["label"] for each in items]
    assert len(items) == count


@pytest.mark.parametrize("path", [None, "video.mp4"])
@pytest.mark.parametrize("order", [[1, 2], [0, 2, 1], [2, 1, 0]], ids=str)
def test_rows_that_move_give_no_label_to_another_video(src, out, videos, tmp_path, order, path):
    file, remapped = src / "x.parquet", tmp_path / "new.parquet"
    vidprep.compress(write(src, labelled(videos, range(3), path)), out)
    vidprep.remap(out, file, remapped)
    write(src, labelled(videos, order, path))
    for _ in range(2):
        with pytest.raises(vidprep.UsageError, match="not the file that was compressed"):
            vidprep.Clips(out, list=file)
        with pytest.raises(vidprep.UsageError, match="not the file that was compressed"):
            vidprep.remap(out, file, tmp_path / "other.parquet")
        assert vidprep.compress(src, out).failures == {"name-conflict": 2}
        assert_right_labels(out, remapped, 3)
    assert vidprep.compress(src, out, overwrite=True).compressed == 2
    assert_right_labels(out, file, len(order))


def test_a_rows_number_stays_taken_without_its_output(src, out, videos):
    vidprep.compress(write(src, labelled(videos, range(4))), out)
    write(src, labelled(videos, range(3)))
    assert vidprep.prune(out).outputs == ["x/3.mp4"]
    (out / "x/0.mp4").unlink()
    write(src, labelled(videos, [4, 1, 2, 4]))
    for _ in range(2):
        assert vidprep.compress(src, out).failures == {"name-conflict": 2}


def test_a_row_that_never_had_an_output_may_be_mended(src, out, videos):
    write(src, {"x.parquet": parquet({"video": [videos[0], videos[1][:200]]})})
    assert counts(vidprep.compress(src, out)) == (1, 0, 1)
    write(src, {"x.parquet": parquet({"video": videos[:2]})})
    assert counts(vidprep.compress(src, out)) == (1, 1, 0)


def test_a_copy_or_new_labels_are_still_the_same_videos(src, out, videos):
    vidprep.compress(write(src, labelled(videos, range(3))), out)
    write(
        src, {"x.parquet": parquet({"video": videos[:3], "label": [0, 100, 200], "new": [1] * 3})}
    )
    assert_right_labels(out, src / "x.parquet", 3)
    assert counts(vidprep.compress(src, out)) == (0, 3, 0)
    assert {each.archive_bytes for each in vidprep.Manifest(out)} == {
        (src / "x.parquet").stat().st_size
    }


_WRITE_WITH_DATASETS = """
import pathlib
from datasets import Audio, ClassLabel, Dataset, Features, Value, Video
def cell(name):
    return {"bytes": pathlib.Path(name).read_bytes(), "path": None}
left, right = [cell("0.mp4"), None], [cell("1.mp4")] * 2
structs = [{"left": each, "speed": 7} for each in left]
files = {
    "dotted": {"observation.left": (Video(), left), "observation.right": (Video(), right)},
    "one": {"observation.left": (Video(), left)},
    "struct": {"observation": ({"left": Video(), "speed": Value("int64")}, structs)},
    "sound": {"clip": (Video(), left), "audio": (Audio(), [cell("a.ogg")] * 2)},
}
for name, columns in files.items():
    columns["label"] = ClassLabel(names=["cat", "dog"]), [1, 0]
    features = Features({key: kind for key, (kind, _) in columns.items()})
    data = {key: values for key, (_, values) in columns.items()}
    Dataset.from_dict(data, features).to_parquet(f"src/{name}.parquet")
"""
_READ_WITH_DATASETS = """
import sys, datasets
for name in sys.argv[1:]:
    rows = datasets.Dataset.from_parquet(name)
    print(rows.features["label"].int2str(rows["label"][0]), len(rows), *sorted(rows.column_names))
"""


@pytest.mark.slow
@pytest.mark.needs("datasets", "torchcodec")
def test_the_columns_that_datasets_writes(src, out, tmp_path, videos):
    def python(script, *words):
        offline = os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
        command = [sys.executable, "-c", script, *words]
        return subprocess.check_output(command, cwd=tmp_path, env=offline, text=True)

    write(tmp_path, {"0.mp4": videos[1], "1.mp4": videos[2]})
    ffmpeg("-f lavfi -i sine=d=1", tmp_path / "a.ogg")
    python(_WRITE_WITH_DATASETS)
    assert vidprep.compress(src, out).failures == {"missing": 4}
    assert {name: numbers(out / name)[0] for name in contents(out)} == {
        "dotted/observation.left/0.mp4": 100,
        "dotted/observation.right/0.mp4": 200,
        "dotted/observation.right/1.mp4": 200,
        "one/0.mp4": 100,
        "struct/0.mp4": 100,
        "sound/0.mp4": 100,
    }
    others = {
        "one": {},
        "struct": {"observation": '{"speed": 7}'},
        "sound": {"audio": '{"bytes": "", "path": null}'},
    }
    for name, fields in others.items():
        assert (
            vidprep.remap(out, src / f"{name}.parquet", tmp_path / f"{name}.parquet").dropped == 1
        )
        for folder in (src, tmp_path):
            (item,) = vidprep.Clips(out, list=folder / f"{name}.parquet")
            assert number_of(item.pop("frames")[0]) == 100
            assert {key: item[key] for key in item.keys() - {"source", "times"}} == {
                "label": 1,
                **fields,
            }
    assert python(_READ_WITH_DATASETS, *(f"{name}.parquet" for name in others)).splitlines() == [
        "dog 1 label observation.left",
        "dog 1 label observation observation.left",
        "dog 1 audio clip label",
    ]


@pytest.mark.lower_bounds
def test_a_struct_keeps_the_fields_beside_its_bytes_and_plain_sound_is_no_video(
    src, out, videos, tmp_path
):
    ffmpeg("-f lavfi -i sine=d=1", sound := tmp_path / "a.ogg")
    cells = [{"bytes": videos[1], "path": "a.mp4", "label": 3}]
    write(src, {"x.parquet": parquet({"video": cells, "sound": [sound.read_bytes()]})})
    assert counts(vidprep.compress(src, out)) == (1, 0, 0)
    (item,) = vidprep.Clips(out, list=src / "x.parquet")
    assert (item["source"], item["video.label"], item["sound"]) == ("x.parquet/a.mp4", 3, "")
