"""Orientation, and the options that change the picture or add sound."""

import shlex

import av
import numpy as np
import pytest
from awkward import HDR, INTERLACED
from helpers import by_source, copies, run
from videos import H264, decoded, difference, ffmpeg, make, numbers, picture, set_display_matrix

import vidprep

ENGINES = pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
TURNS = {
    (1, 0, 0, 1): lambda pixels: pixels,
    (0, 1, -1, 0): lambda pixels: np.rot90(pixels, -1),
    (-1, 0, 0, -1): lambda pixels: np.rot90(pixels, 2),
    (0, -1, 1, 0): lambda pixels: np.rot90(pixels),
    (-1, 0, 0, 1): lambda pixels: pixels[:, ::-1],
    (1, 0, 0, -1): lambda pixels: pixels[::-1],
    (0, 1, 1, 0): lambda pixels: pixels.swapaxes(0, 1),
    (0, -1, -1, 0): lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
}


def ops(record):
    return [transform["op"] for transform in record["transforms"]]


@ENGINES
def test_all_eight_orientations_are_baked_in(clip, src, out, engine):
    for at, matrix in enumerate(TURNS):
        set_display_matrix(copies(clip, src, f"{at}.mp4") / f"{at}.mp4", *matrix)
    vidprep.compress(src, out, engine=engine, crf=18)
    for at, turn in enumerate(TURNS.values()):
        assert difference(decoded(out / f"{at}.mp4")[1], turn(picture(10))) < 4
        assert difference(vidprep.read_frames(src / f"{at}.mp4", [10])[0], turn(picture(10))) < 4
        with av.open(str(out / f"{at}.mp4")) as container:
            assert next(container.decode(video=0)).side_data.get("DISPLAYMATRIX") is None
    assert ops(by_source(out)["1.mp4"]) == ["fps", "rotate", "encode"]
    assert vidprep.verify(out).ok


@ENGINES
def test_crop_keeps_the_centre_square(src, out, engine):
    make(src / "a.mp4", size=(448, 256))
    vidprep.compress(src, out, crop=True, size=256, engine=engine)
    assert difference(decoded(out / "a.mp4")[0], picture(0, (448, 256))[:, 96:352]) < 4
    assert vidprep.verify(out).ok


@ENGINES
def test_square_pixels_corrects_the_proportions(src, out, engine):
    make(src / "a.mp4", f"-vf setsar=2 {H264}")
    vidprep.compress(src, out, square_pixels=True, engine=engine)
    with av.open(str(out / "a.mp4")) as container:
        stream = container.streams.video[0]
        assert (
            stream.codec_context.width,
            stream.codec_context.height,
            float(stream.sample_aspect_ratio or 1),
        ) == (192, 64, 1)
    assert vidprep.verify(out).ok


@ENGINES
def test_deinterlace_removes_the_combing(src, tmp_path, engine):
    make(src / "a.mp4", f"-vf tinterlace=interleave_top {INTERLACED}", frames=60, fps=60)

    def combing(out, **settings):
        vidprep.compress(src, out, crf=10, engine=engine, **settings)
        assert vidprep.verify(out).ok
        scene = decoded(out / "a.mp4")[1][32:].astype(float)
        return difference(scene[1:-1], (scene[:-2] + scene[2:]) / 2), by_source(out)["a.mp4"][
            "warnings"
        ]

    kept, removed = combing(tmp_path / "kept"), combing(tmp_path / "removed", deinterlace=True)
    assert removed[0] < kept[0] / 2
    assert (kept[1], removed[1]) == (["interlaced"], [])


def test_tonemap_turns_hdr_into_bt709(src, out):
    make(src / "a.mp4", HDR)
    vidprep.compress(src, out, tonemap=True, engine="ffmpeg")
    record = by_source(out)["a.mp4"]
    assert "tonemap" in ops(record) and not record["warnings"]
    with av.open(str(out / "a.mp4")) as container:
        frame = next(container.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace) == (1, 1, 1)
    assert difference(frame.to_ndarray(format="rgb24"), picture(0)) > 10
    assert vidprep.verify(out).ok


def test_vf_adds_filters(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4"), out, vf="hflip,vflip", engine="ffmpeg")
    assert difference(decoded(out / "a.mp4")[2], picture(20)[::-1, ::-1]) < 4


def test_hwaccel_auto_gives_the_same_frames(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4"), out, hwaccel="auto", engine="ffmpeg")
    assert numbers(out / "a.mp4") == [0, 10, 20]


def test_a_codec_that_the_gpu_lacks_is_no_damage(clip, src, out, tmp_path):
    """The binary logs what ffmpeg logs before it falls back to software."""
    said = (
        "[h264 @ 0x1] [error] Failed setup for format cuda: hwaccel initialisation returned error."
    )
    lines = "[h264 @ 0x1] [error] Hardware is lacking required capabilities", said
    binary = tmp_path / "ffmpeg"
    binary.write_text(f'#!/bin/sh\nprintf "%s\\n" {shlex.join(lines)} >&2\nexec ffmpeg "$@"\n')
    binary.chmod(0o755)
    settings = {"hwaccel": "auto", "engine": "ffmpeg", "ffmpeg": binary, "strict": True}
    result = vidprep.compress(copies(clip, src, "a.mp4"), out, **settings)
    assert (result.compressed, result.warnings) == (1, {})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vf": "nonsense"}, "refuses the filters"),
        ({"vf": "fps=1"}, "add or drop frames"),
        ({"hwaccel": "abacus"}, "unknown hwaccel 'abacus'"),
        ({"ffmpeg": "/no/such/ffmpeg"}, "not a program"),
    ],
)
def test_the_binary_is_tried_before_the_run(clip, src, out, settings, message):
    with pytest.raises(vidprep.UsageError, match=message):
        vidprep.compress(copies(clip, src, "a.mp4"), out, engine="ffmpeg", **settings)
    assert not out.exists()


def beep_time(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    loud = np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames])) > 0.2
    return frames[0].time + loud.argmax() / frames[0].sample_rate


@ENGINES
def test_kept_audio_stays_in_sync(src, tmp_path, engine):
    """The picture starts late in its container, and a beep comes 1.5 s after its first frame."""
    video = make(tmp_path / "video.mp4", frames=90)
    beep = "-f lavfi -i 'aevalsrc=sin(3000*t)*between(t\\,2\\,2.2):d=4:s=44100'"
    ffmpeg("-itsoffset 0.5 -i", video, beep, "-c:v copy -c:a pcm_s16le", src / "a.mkv")
    copies(video, src, "silent.mp4")
    whole, chunks = tmp_path / "whole", tmp_path / "chunks"
    assert vidprep.compress(src, whole, keep_audio=True, engine=engine).compressed == 2
    vidprep.compress(src, chunks, keep_audio=True, engine=engine, chunk=1)
    assert beep_time(whole / "a.mp4") == pytest.approx(1.5, abs=0.01)
    assert beep_time(chunks / "a.mp4/1.mp4") == pytest.approx(0.5, abs=0.01)
    assert numbers(whole / "a.mp4") == list(range(0, 90, 10))
    assert "audio" not in ops(by_source(whole)["silent.mp4"])
    assert vidprep.verify(whole).ok


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
def test_size_source_keeps_the_size(src, out, engine):
    make(src / "a.mp4", frames=3, size=(640, 360))
    run("compress", src, "-o", out, "--size", "source", "--engine", engine)
    (record,) = vidprep.Manifest(out)
    assert (record.after.width, record.after.height) == (640, 360)
    assert [step["op"] for step in record.transforms] == ["fps", "encode"]
    assert vidprep.verify(out).ok and vidprep.compress(src, out).skipped == 1
