"""remap moves pixel coordinates with the picture, and takes files about a single video."""

import json

import numpy as np
import pytest
from helpers import run
from videos import ffmpeg, make, set_display_matrix

import vidprep

BOX = {"x_columns": "bbox.0,bbox.2", "y_columns": "bbox.1,bbox.3"}


def remapped(out, file, text, **settings):
    file.write_text(text)
    vidprep.remap(out, file, file.with_stem("new"), overwrite=True, **settings)
    return file.with_stem("new").read_text()


def bright_box(video):
    rows, columns = np.nonzero(vidprep.read_frames(video, [0])[0, :, :, 1] > 128)
    return [int(n) for n in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]


@pytest.mark.parametrize("matrix", [(1, 0, 0, 1), (0, 1, -1, 0), (0, -1, 1, 0), (0, 1, 1, 0)])
@pytest.mark.parametrize(
    "recipe",
    [{"size": 90}, {"size": 90, "crop": True}, {"shape": "160x160", "fit": "pad"}],
    ids=str,
)
def test_a_box_stays_on_its_object(src, out, tmp_path, matrix, recipe):
    scene = "color=black:s=322x180:d=0.1,drawbox=100:30:60:40:white:t=fill"
    ffmpeg("-f lavfi -i", scene, "-pix_fmt yuv420p", src / "a.mp4")
    set_display_matrix(src / "a.mp4", *matrix)
    vidprep.compress(src, out, **recipe)
    text = json.dumps([{"video": "a.mp4", "bbox": bright_box(src / "a.mp4")}])
    (row,) = json.loads(remapped(out, tmp_path / "a.json", text, **BOX))
    assert row["bbox"] == pytest.approx(bright_box(out / "a.mp4"), abs=1)


@pytest.fixture
def halved(src, out):
    vidprep.compress(make(src / "a.mp4", frames=120).parent, out, size=64)
    return out


def test_a_row_keeps_its_size_until_its_coordinates_are_named(halved, tmp_path, caplog):
    row = {"video": "a.mp4", "width": 192, "height": 128, "bbox": [40, 20, 81.0, 60]}
    nested = {"video": "a.mp4", "width": 192, "height": 128, "things": [{"box": [1, 2, 3, 4]}]}
    text, file = json.dumps([row, nested, row | {"bbox": []}]), tmp_path / "a.json"
    small = {"width": 96, "height": 64}
    assert json.loads(remapped(halved, file, text)) == [row, nested, row | small | {"bbox": []}]
    assert "keep the source's width and height" in caplog.text
    (new,) = json.loads(remapped(halved, file, json.dumps([row]), **BOX))
    assert new == row | small | {"bbox": [20, 10, 40.5, 30]}


def test_a_width_is_scaled_but_not_moved(src, out, tmp_path):
    vidprep.compress(make(src / "a.mp4", frames=1).parent, out, size=64, crop=True)
    text, named = "video,x,y,w,h\na.mp4,72,20,40,10\n", {"x_columns": "x,w", "y_columns": "y,h"}
    assert remapped(out, tmp_path / "a.csv", text, **named).endswith("a.mp4,20,10,20,5\n")


def test_a_frame_of_minus_one_means_none(halved, tmp_path, caplog):
    text, file = "a.mp4  Fall  30  90  -1  -1\na.mp4  Normal  -1  -1  -1  -1\n", tmp_path / "a.txt"
    assert remapped(halved, file, text) == text
    assert "nothing was translated in: 2, 3, 4, 5" in caplog.text
    new = remapped(halved, file, text, frame_columns=[2, 3, 4, 5])
    assert new == text.replace("30  90", "3  9")


@pytest.mark.parametrize("delimiter", ", ")
def test_a_file_about_one_video_need_not_name_it(halved, tmp_path, delimiter):
    text = "1,-1,100,50,40,80,0.9\n31,-1,120,50,40,80,0.8\n".replace(",", delimiter)
    (file := tmp_path / "gt.txt").write_text(text)
    flags = "--video a.mp4 --frame-columns 0 --one-based --x-columns 2,4 --y-columns 3,5"
    run("remap", halved, file, "-o", tmp_path / "new.txt", *flags.split())
    expected = "1,-1,50,25,20,40,0.9\n4,-1,60,25,20,40,0.8\n".replace(",", delimiter)
    assert (tmp_path / "new.txt").read_text() == expected


def test_the_size_beside_corners_and_a_box_in_a_cell_of_json(halved, tmp_path):
    text = 'video,width,height,xmin,ymin,at\na.mp4,192,128,-1,40,"{""x"": 10, ""y"": 20}"\n'
    named = {"x_columns": "xmin,at.x", "y_columns": "ymin,at.y"}
    new = remapped(halved, tmp_path / "a.csv", text, **named)
    assert new.endswith('a.mp4,96,64,-1,20,"{""x"": 5, ""y"": 10}"\n')


def test_minus_one_stays_as_pandas_writes_it(halved, tmp_path):
    text, file = "video,x,y,f,t\na.mp4,-1.0,-1.0,-1.0,2\n", tmp_path / "a.csv"
    assert remapped(halved, file, text, x_columns="x", y_columns="y") == text
    assert remapped(halved, file, text, frame_columns="f", time_columns="t") == text


def test_a_length_stays_within_the_output_if_its_start_has_decimals(halved, tmp_path):
    text, named = "video,f,n\na.mp4,96.0,24.0\n", {"frame_columns": "f", "count_column": "n"}
    assert remapped(halved, tmp_path / "a.csv", text, **named).endswith("a.mp4,10.0,2.0\n")
