"""Reading an output's packets directly gives what the demuxer gives, or leaves the file to it."""

import random

import numpy as np
import psutil
import pytest
from helpers import EACH_READER, read_with
from videos import H264, difference, ffmpeg, make, number_of, set_display_matrix

import vidprep
from vidprep.readers.cropping import Cropping
from vidprep.readers.frame_reader import read_output
from vidprep.readers.mp4_index import UnexpectedFile, read_index


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("direct")
    make(root / "src/plain.mp4", frames=50)
    make(root / "src/other.mp4", f"{H264} -colorspace bt709", frames=50, first=500)
    make(root / "src/tall.mp4", f"{H264} -color_range pc", frames=1, size=(130, 250))
    sound = "-f lavfi -i sine=d=2 -c:v copy"
    ffmpeg("-i", root / "src/plain.mp4", sound, root / "src/sound.mp4")
    for profile in ("clip4clip", "action", "fastest"):
        vidprep.compress(root / "src", root / "out" / profile, profile=profile, keep_audio=True)
    return sorted(map(str, root.glob("out/*/*.mp4")))


def test_kept_decoders_give_the_demuxers_bytes_in_any_order(outputs, tmp_path):
    with_index_last = {path: str(tmp_path / f"{at}.mp4") for at, path in enumerate(outputs)}
    for path, copy in with_index_last.items():
        ffmpeg("-i", path, "-c copy", copy)
    chance, me = random.Random(0), psutil.Process()
    held = me.num_fds(), me.num_threads()
    for seed in range(200):
        with open(path := chance.choice(outputs), "rb") as file:
            numbers = chance.choices(range(len(read_index(file).sizes)), k=4)
        crop = chance.choice([Cropping(), Cropping((64, 48), "random-resized", str(seed))])
        assert np.array_equal(
            read_output(path, numbers, crop), read_output(with_index_last[path], numbers, crop)
        )
    assert (me.num_fds(), me.num_threads()) == held


@pytest.mark.parametrize("change", ["cut", "turned", "index last"])
def test_a_changed_output_is_left_to_the_demuxer(outputs, tmp_path, change):
    path, new = next(p for p in outputs if p.endswith("action/plain.mp4")), tmp_path / "a.mp4"
    start = "-ss 0.2 -i" if change == "cut" else "-i"
    ffmpeg(start, path, "-c copy" if change == "index last" else "-c copy -movflags faststart", new)
    if change == "turned":
        set_display_matrix(new, -1, 0, 0, 1)
    with new.open("rb") as file, pytest.raises(UnexpectedFile):
        read_index(file)
    (frame,) = vidprep.read_frames(new, [3])
    assert number_of(frame[:, ::-1] if change == "turned" else frame) == (
        9 if change == "cut" else 3
    )


def test_a_damaged_index_gives_an_error_or_frames_and_spoils_no_later_read(outputs):
    chance, path = random.Random(0), next(p for p in outputs if p.endswith("action/sound.mp4"))
    with open(path, "rb") as file:
        whole = file.read()
    right = read_output(whole, [20, 3])
    for _ in range(300):
        data = bytearray(whole)
        data[chance.randrange(whole.index(b"mdat"))] = chance.choice([0, 1, 127, 255])
        try:
            assert len(read_output(bytes(data), [20, 3])) == 2
        except (vidprep.VideoError, IndexError):
            assert np.array_equal(read_output(whole, [20, 3]), right)


def test_frames_that_are_held_are_never_written_again(outputs):
    parts = [read_output(path, [0], Cropping((64, 64), "center"))[0, 8:] for path in outputs]
    copies = [part.copy() for part in parts]
    for path in outputs[::-1] * 4:
        read_output(path, [-1], Cropping((64, 64), "center"))
    assert np.array_equal(parts, copies)


RARE_TAGS = [f"matrix_coefficients={n}" for n in (8, 10, 12, 14)]
RARE_TAGS += [f"transfer_characteristics={n}" for n in (9, 10)]


@pytest.fixture(scope="module")
def tagged(clip, tmp_path_factory):
    root = tmp_path_factory.mktemp("tagged")
    (root / "src").mkdir()
    for tag in RARE_TAGS:
        ffmpeg("-i", clip, f"-c copy -bsf:v h264_metadata={tag}", root / f"src/{tag}.mp4")
    assert vidprep.compress(root / "src", root / "out", crf=5).ok
    return root


@EACH_READER
def test_rare_colour_tags_read_everywhere_as_decord_shows_their_source(tagged, reader):
    for tag in RARE_TAGS:
        source = read_with("decord", tagged / f"src/{tag}.mp4", [0], None)
        assert difference(read_with(reader, tagged / f"out/{tag}.mp4", [0], None), source) < 1.5


def test_sources_with_rare_colour_tags_scan_verify_and_read(tagged):
    assert vidprep.scan(tagged / "src", content=True, sample=0).broken == 0
    assert vidprep.verify(tagged / "out", reader="pyav").ok
    for tag in RARE_TAGS:
        (frame,) = vidprep.read_frames(tagged / f"src/{tag}.mp4", [0], size=64)
        assert (
            difference(frame, vidprep.read_frames(tagged / f"out/{tag}.mp4", [0], size=64)[0]) < 2
        )


def test_zeros_inside_a_jpeg_picture_are_an_error(clip, out):
    vidprep.compress(clip, out, profile="fastest")
    data = bytearray((path := out / "clip.mp4").read_bytes())
    with path.open("rb") as file:
        index = read_index(file)
    for start, size in zip(index.offsets, index.sizes, strict=True):
        data[start + size // 2 : start + size // 2 + 64] = bytes(64)
    path.write_bytes(data)
    with pytest.raises(vidprep.VideoError, match="do not decode cleanly"):
        vidprep.Clips(out)[0]


def test_scaling_leaves_the_colours_in_place(tmp_path, out):
    band = "color=blue:256x128:1:d=1,drawbox=96:0:64:128:red:fill"
    ffmpeg("-f lavfi -i", band, H264, tmp_path / "band.mp4")
    vidprep.compress(tmp_path / "band.mp4", out, crf=1)
    frame = vidprep.Clips(out, size=16)[0]["frames"][0]
    assert difference(frame, frame[:, ::-1]) < 2
