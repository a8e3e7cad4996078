"""A folder of numbered images is a video, wherever it lies."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from helpers import archive, by_source, contents, copies, counts, kinds, records, run
from PIL import Image, ImageCms
from published import image, images, write
from videos import decoded, difference, ffmpeg, number_of, numbers, picture

import vidprep

pytestmark = pytest.mark.needs("PIL")
SECOND = range(1, 31)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_a_folder_gives_its_frames_by_number_and_out_remembers_the_rate(src, out, clip, extension):
    write(copies(clip, src, "a/beside.mp4"), images(f"a/v1.2/{{}}.{extension}", SECOND))
    assert counts(vidprep.compress(src, out, frame_folders=30)) == (2, 0, 0)
    assert sorted(contents(out)) == ["a/beside.mp4", "a/v1.2.mp4"]
    assert numbers(out / "a/v1.2.mp4") == [1, 11, 21]
    assert difference(decoded(out / "a/v1.2.mp4")[1], picture(11)) < 4
    assert counts(vidprep.compress(src, out)) == (0, 2, 0)
    assert vidprep.verify(out).ok and vidprep.prune(out).outputs == []
    with pytest.raises(vidprep.UsageError, match="frame_folders is 30 there and 25 here"):
        vidprep.compress(src, out, frame_folders=25)


def test_it_gives_the_bytes_that_a_video_of_the_same_pictures_gives(src, out):
    write(src, images("a/{:03}.jpg", SECOND))
    ffmpeg("-framerate 30 -i", src / "a/%03d.jpg", "-c copy", src / "b.avi")
    vidprep.compress(src, out, frame_folders=30)
    assert contents(out)["a.mp4"] == contents(out)["b.mp4"]


def test_numbers_with_gaps_keep_their_times(src, out):
    write(src, images("a/{:05}.jpg", range(0, 60, 5)))
    vidprep.compress(src, out, frame_folders="30000/1001", fps=2)
    assert numbers(out / "a.mp4") == [0, 15, 25, 40, 55]
    assert records(out)[0]["before"]["duration"] == 2.002
    assert vidprep.verify(out).ok


def test_only_the_kept_images_are_opened(src, out):
    write(src, images("a/{}.jpg", SECOND))
    write(src, {f"a/{n}.jpg": b"never read" for n in SECOND if n % 10 != 1})
    vidprep.compress(src, out, frame_folders=30)
    assert numbers(out / "a.mp4") == [1, 11, 21] and records(out)[0]["warnings"] == []
    assert vidprep.compress(src, out, strict=True).failures == {"damaged": 1}


@pytest.mark.parametrize("name", ["x.tar", "x.tar.gz", "x.zip"])
def test_archives_hold_folders_in_any_order_or_images_alone(src, out, tmp_path, name):
    members = [*(images("a/{}.jpg", SECOND) | images("b/{}.jpg", SECOND, 100)).items()]
    random.Random(0).shuffle(members)
    archive(src / name, dict(members) | {"a.txt": b"caption", "a/cover1.jpg": image(7)})
    archive(src / f"alone-{name}", images("{}.jpg", SECOND, 200))
    vidprep.compress(src, out, frame_folders=30, copy_other=True)
    found = {each: numbers(out / each)[1] for each in contents(out) if each.endswith(".mp4")}
    assert found == {"x/a.mp4": 11, "x/b.mp4": 111, "alone-x.mp4": 211}
    assert contents(out).keys() - found.keys() == {"x/a.txt", "x/a/cover1.jpg"}
    assert vidprep.verify(out).ok and counts(vidprep.compress(src, out)) == (0, 3, 0)
    archive(src / name, images("a/{}.jpg", SECOND))
    assert vidprep.prune(out).outputs == ["x/b.mp4"]


def test_a_cut_archive_gives_no_part_of_a_folder(src, out):
    data = archive(src / "x.tar", images("a/{}.jpg", SECOND) | images("b/{}.jpg", SECOND))
    data.write_bytes(data.read_bytes()[: data.stat().st_size * 3 // 4])
    vidprep.compress(src, out, frame_folders=30)
    assert kinds(out) == {"x.tar": "damaged-archive", "x.tar/a": None}


def test_src_itself_may_be_the_folder(src, out):
    vidprep.compress(write(src, images("{}.jpg", SECOND)), out, frame_folders=30)
    assert numbers(out / "src.mp4") == [1, 11, 21]
    assert vidprep.verify(out).ok and vidprep.prune(out).outputs == []


def test_a_video_keeps_its_name_beside_its_folder_and_thumbnails_are_no_frames(src, out, clip):
    copies(clip, src, "a.avi", "1.mp4", "2.mp4")
    write(src, images("a/{}.jpg", SECOND, 100) | images("{}.jpg", [1, 2]))
    for shard in ("0/2", "1/2"):
        vidprep.compress(src, out, frame_folders=30, shard=shard)
    assert sorted(contents(out)) == ["1.mp4", "2.mp4", "a.frames.mp4", "a.mp4"]
    assert (numbers(out / "a.mp4")[0], numbers(out / "a.frames.mp4")[0]) == (0, 101)


@pytest.mark.parametrize("other", ["a/flow_x_{}.jpg", "a/img_{}.png", "a/img_0{}.jpg"])
def test_two_sequences_fail_until_one_is_excluded(src, out, other):
    write(src, images("a/img_{}.jpg", SECOND) | images(other, range(1, 10), 100))
    result = vidprep.compress(src, out, frame_folders=30)
    assert "exclude=" in result.failure_examples["several-sequences"]
    assert vidprep.compress(src, out, exclude=other[2:].format("*")).compressed == 1
    assert numbers(out / "a.mp4") == [1, 11, 21] and vidprep.verify(out).ok


def test_the_number_is_the_one_that_varies(src, out):
    write(src, images("a/c01_{:04}_cam2.jpg", SECOND))
    vidprep.compress(src, out, frame_folders=30)
    assert numbers(out / "a.mp4") == [1, 11, 21]


@pytest.mark.parametrize("damage", [b"", b"<html>", image(11)[:3000]], ids=len)
def test_a_damaged_image_leaves_the_one_before_on_screen(src, out, damage):
    write(src, images("a/{}.jpg", SECOND) | {"a/11.jpg": damage})
    assert vidprep.compress(src, out, frame_folders=30).warnings == {"decode-errors": 1}
    assert numbers(out / "a.mp4") == [1, 10, 21] and vidprep.verify(out).ok


def test_damaged_first_images_shift_no_times(src, out):
    write(src, images("a/{}.jpg", SECOND) | dict.fromkeys(["a/1.jpg", "a/2.jpg"], b""))
    assert vidprep.compress(src, out, frame_folders=30).warnings == {"decode-errors": 1}
    assert numbers(out / "a.mp4") == [3, 11, 21]


def test_an_excluded_folder_in_an_archive_is_not_gone(src, out):
    archive(src / "x.tar", images("a/{}.jpg", [1, 2]) | images("b/{}.jpg", [1, 2]))
    vidprep.compress(src, out, frame_folders=30)
    assert vidprep.compress(src, out, exclude="b").vanished == 0 and not vidprep.prune(out).outputs


def test_odd_images_are_handled_as_in_a_video(src, out):
    turned = Image.Exif()
    turned[0x0112] = 6  # To be shown a quarter turn clockwise.
    for n in SECOND:
        odd = {"grey": {"mode": "L"}, "cmyk": {"mode": "CMYK"}, "turned": {"exif": turned}}
        write(src, {f"{name}/{n}.jpg": image(n, **options) for name, options in odd.items()})
        write(src, {f"mixed/{n}.jpg": image(n, "png" if n == 11 else "jpg")})
        write(src, {f"resized/{n}.jpg": image(n, size=(192, 128) if n < 9 else (96, 64))})
        write(src, {f"reshaped/{n}.jpg": image(n, size=(192, 128) if n < 9 else (128, 128))})
    result = vidprep.compress(src, out, frame_folders=30)
    assert result.warnings == {"shape-changed": 1} and result.compressed == 6
    for name in ("grey", "cmyk", "mixed", "resized"):
        assert numbers(out / f"{name}.mp4") == [1, 11, 21]
    assert difference(decoded(out / "cmyk.mp4")[1], picture(11)) < 5
    assert difference(decoded(out / "turned.mp4")[1], picture(11)[::-1].swapaxes(0, 1)) < 5
    assert [video.problems for video in vidprep.verify(out).videos] == [[]] * 6


def test_any_change_of_an_image_is_noticed_and_a_shorter_folder_keeps_its_output(src, out):
    write(src, images("a/{}.png", SECOND))
    vidprep.compress(src, out, frame_folders=30)
    os.utime(src / "a/11.png", (1, 1))
    assert counts(vidprep.compress(src, out)) == (0, 1, 0)
    for change, due in (
        (lambda: write(src, {"a/11.png": image(99, "png")}), [1, 99, 21]),
        (lambda: write(src, images("a/{}.png", [31])), [1, 99, 21, 31]),
    ):
        change()
        assert vidprep.compress(src, out).compressed == 1 and numbers(out / "a.mp4") == due
    for lost in ("a/21.png", "a/31.png"):
        (src / lost).unlink()
        assert vidprep.compress(src, out).kept == 1 and numbers(out / "a.mp4") == due
    write(src, images("b/{}.png", [1, 2])), shutil.rmtree(src / "a")
    assert vidprep.prune(out).outputs == ["a.mp4"]


def test_scan_and_bench_take_them(src, out):
    write(src, images("a/{}.jpg", SECOND) | images("b/{}.jpg", SECOND))
    said = run("scan", src, "--frame-folders", 30, "-o", src.with_name("t.jsonl")).stdout
    rows = map(json.loads, src.with_name("t.jsonl").read_text().splitlines())
    assert [(row["source"], row["frames"], row["duplicate_of"]) for row in rows] == [
        ("a", 30, None),
        ("b", 30, "a"),
    ]
    assert "--frame-folders 30" in said
    vidprep.compress(src, out, frame_folders=30, list=src.with_name("t.jsonl"))
    assert vidprep.bench(out, seconds=1).results[0].clips == 2


def test_lists_name_folders_or_their_images_and_count_as_the_files_do(src, out, tmp_path):
    write(src, images("a/{:05}.jpg", range(100, 160)) | images("b/{:05}.jpg", SECOND))
    every = [f"a/{n:05}.jpg" for n in range(100, 160)]
    rows = [
        {"video": "b/", "at": 21},
        {"video": every, "at": 131},
        {"video": every[::10], "at": 100},
    ]
    (listed := tmp_path / "list.json").write_text(json.dumps(rows))
    assert vidprep.compress(src, out, frame_folders=30, list=listed).compressed == 2
    vidprep.remap(out, listed, tmp_path / "new.json", frame_columns="at")
    found = [tuple(row.values()) for row in json.loads((tmp_path / "new.json").read_text())]
    assert found == [("b.mp4", 2), ("a.mp4", 3), ("a.mp4", 0)]

    for odd in (every[::-1], [*every, "a/00160.jpg"]):
        assert len(vidprep.Clips(out, list=[*rows, {"video": odd, "at": 0}])) == 3
    rows.append({"video": every[30:], "at": 130})
    items = vidprep.Clips(out, list=rows, sampler="uniform:3")
    shown = [[*map(number_of, item["frames"])] for item in items]
    assert shown == [[1, 11, 21], [110, 130, 150], [110, 130, 150], [130, 140, 150]]
    listed.write_text(json.dumps(rows))
    with pytest.raises(vidprep.UsageError, match="only a part of a"):
        vidprep.remap(out, listed, tmp_path / "new.json")


def test_without_the_flag_it_says_so_and_remap_writes_no_row_that_leads_nowhere(src, out, clip):
    write(copies(clip, src, "v.mp4"), images("a/{}.jpg", [1, 2]) | images("b/{}.jpg", [1, 2]))
    for command in (["scan", src, "--sample", 0], ["compress", src, "-o", out]):
        said = run(*command).stderr
        assert "not read: 2 folders of numbered images, such as a/" in said
        assert "--frame-folders" in said
    rows = [{"video": "v.mp4"}, {"video": "a"}, {"video": ["b/1.jpg", "b/2.jpg"]}]
    (listed := out.with_name("list.json")).write_text(json.dumps(rows))
    assert len(vidprep.remap(out, listed, out.with_name("1.json"), max_failures=2).bad_rows) == 2
    vidprep.compress(src, out, copy_other=True)
    assert vidprep.remap(out, listed, out.with_name("2.json")).rows == 3
    assert list(by_source(out)) == ["v.mp4"]


def stamped(spell, count=30):
    return {f"a/{spell(n)}.jpg": image(n) for n in range(count)}


@pytest.mark.parametrize(
    ("spell", "rate", "per_second"),
    [
        (lambda n: 1000 + 50 * n, 1000, 20),
        (lambda n: 1_700_000_000_000_000_000 + 50_000_000 * n, 10**9, 20),
        (lambda n: f"{1_700_000_000 + n // 10}.{n % 10}00000", 1, 10),
        (lambda n: f"t_{n / 10:g}", 1, 10),
        (lambda n: f"{n / 40:.3f}", 1, 40),
        (lambda n: f"shot1.{n + 1001}", 10, 10),
        (lambda n: f"12.{n:04}", 10, 10),
        (lambda n: f"7.{5 * n:04}", 50, 10),
        (lambda n: f"t_{n / 40:.3f}", 1, 40),
        (lambda n: f"frame_{5 + n / 40:g}", 1, 40),
        (lambda n: f"{n}.{33 * n}", 10, 10),
    ],
)
def test_frames_may_be_named_by_their_time(src, out, spell, rate, per_second):
    said = run(
        "compress", write(src, stamped(spell)), "-o", out, "--frame-folders", rate, "--fps", 5
    )
    assert numbers(out / "a.mp4") == [*range(0, 30, per_second // 5)]
    assert f"Folders of frames: {per_second} images a second" in said.stdout and not said.stderr
    assert (
        vidprep.verify(out).ok and len(vidprep.Clips(out, list=[{"video": [*stamped(spell)]}])) == 1
    )


def test_a_rate_that_seems_wrong_is_shown_with_the_other_reading(src, out):
    write(src, stamped(lambda n: 1000 + 33 * n))
    for command in (["scan", src, "--sample", 0], ["compress", src, "-o", out]):
        said = run(*command, "--frame-folders", 30)
        assert (
            "gives 0.909 images a second; for 30 a second, give --frame-folders 990" in said.stderr
        )
        assert "sparse-images" in said.stdout
    write(src / "ns", stamped(lambda n: 50_000_000 * n))
    for rate, kind in ((30, "too-long"), (10**9, "too-short")):
        source = src / ("ns" if kind == "too-long" else "a")
        assert vidprep.compress(source, out.with_name(kind), frame_folders=rate).failures == {
            kind: 1
        }


@pytest.mark.parametrize("name", ["", "x.tar", "x.zip"])
@pytest.mark.parametrize("step", [1, 5])
def test_holes_in_an_even_count_are_a_warning_and_fail_when_strict(src, out, name, step):
    frames = images("a/{}.jpg", (n * step for n in SECOND if n not in (7, 20, 21)))
    archive(src / name, frames) if name else write(src, frames)
    assert vidprep.compress(src, out, frame_folders=30).warnings == {"missing-images": 1}
    assert vidprep.compress(src, out, strict=True).failures == {"damaged": 1}


def test_steps_that_only_round_differently_are_no_holes(src, out):
    write(src, stamped(lambda n: round(n * 1000 / 30)) | images("b/{}.jpg", [0, 25, 50, 76, 100]))
    assert vidprep.compress(src, out, frame_folders=1000, strict=True).warnings == {}


def test_a_jpeg_is_whole_whatever_follows_it_and_cut_whatever_its_thumbnail(src, out):
    trailer = b"ftyp\xff\xd9 a motion photo's video \xff\xda"
    write(src, {name: data + trailer for name, data in images("a/{}.jpg", SECOND).items()})
    assert vidprep.compress(src, out, frame_folders=30, strict=True).ok
    thumbnail = image(0, size=(24, 16))
    header = b"\xff\xd8\xff\xe2" + (len(thumbnail) + 2).to_bytes(2) + thumbnail
    write(src, images("b/{}.jpg", SECOND) | {"b/11.jpg": header + image(11)[2:3000]})
    assert vidprep.compress(src, out).warnings == {"decode-errors": 1}
    assert (numbers(out / "a.mp4"), numbers(out / "b.mp4")) == ([1, 11, 21], [1, 10, 21])


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
@pytest.mark.lower_bounds
def test_an_icc_profile_crashes_nothing_and_stays_out_of_the_output(src, out, engine):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for kind in ("png", "webp", "jpg"):
        write(src, {f"{kind}/{n}.{kind}": image(n, kind, icc_profile=profile) for n in SECOND})
    ffmpeg("-framerate 30 -i", src / "png/%d.png", "-c copy", src / "movie.mov")
    result = vidprep.compress(src, out, frame_folders=30, profile="fastest", engine=engine)
    assert counts(result) == (4, 0, 0) and vidprep.verify(out).ok
    for name in contents(out):
        assert (
            numbers(out / name) == [1, 11, 21] and b"ICC_PROFILE" not in (out / name).read_bytes()
        )
    script = f"import vidprep; [vidprep.read_frames('{src}/movie.mov', [n]) for n in range(30)]"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_two_cameras_with_dotted_names_are_two_sequences(src, out):
    write(src, images("a/cam1.{:04}.jpg", SECOND) | images("a/cam2.{:04}.jpg", SECOND))
    assert vidprep.compress(src, out, frame_folders=30).failures == {"several-sequences": 1}
