"""Sources that were cut, joined or oddly encoded give the frames of a plain decode."""

import os
import re
import subprocess

import av
import numpy as np
import pytest
from awkward import X265
from differential import plain_decode
from helpers import COMMAND, by_source, kinds, records
from videos import (
    H264,
    decoded,
    difference,
    ffmpeg,
    make,
    number_of,
    numbers,
    packet_places,
    picture,
)

import vidprep

INTRA_REFRESH = f"{H264} -x264-params intra-refresh=1:keyint=20:bframes=0"
HEVC = f"-pix_fmt yuv420p {X265}"
engines = pytest.mark.parametrize("engine", ["libav", "ffmpeg"])


def segment(src, out, start, end, **settings):
    """Cut one segment from the only source, and return its record and its frames."""
    (name,) = os.listdir(src)
    (listed := src.parent / "list.csv").write_text(f"path,start,end\n{name},{start},{end}\n")
    vidprep.compress(src, out, list=listed, start_column="start", end_column="end", **settings)
    (record,) = records(out)
    return record, decoded(out / record["output"])


def join(path, *parts):
    (script := path.parent.parent / "parts.txt").write_text("".join(f"file '{p}'\n" for p in parts))
    ffmpeg("-f concat -safe 0 -i", script, "-c copy", path)
    return path


@engines
def test_an_intra_refresh_is_not_taken_for_a_keyframe(src, out, engine):
    path = make(src / "a.mp4", INTRA_REFRESH, frames=120)
    assert np.array_equal(vidprep.read_frames(path, [90])[0], decoded(path)[90])
    _, frames = segment(src, out, 3.0, 3.5, engine=engine)
    assert difference(frames[0], picture(90)) < 6


def test_a_cut_intra_refresh_has_one_frame_count_at_every_rate(src, tmp_path):
    whole = make(tmp_path / "whole.mp4", INTRA_REFRESH, frames=120)
    ffmpeg("-ss 1.55 -i", whole, "-c copy", src / "a.mp4")
    for fps in (1, 3, "source"):
        vidprep.compress(src, out := tmp_path / str(fps), fps=fps)
        assert records(out)[0]["before"]["frames"] == len(decoded(src / "a.mp4"))


@engines
def test_leading_pictures_of_an_open_gop_take_no_time(src, out, tmp_path, engine):
    options = f"{HEVC}:keyint=48:scenecut=0:bframes=4:b-adapt=0:open-gop=1"
    ffmpeg("-ss 2 -i", make(tmp_path / "a.mp4", options, frames=96), "-c copy", src / "a.mkv")
    vidprep.compress(src, out, engine=engine)
    assert numbers(out / "a.mp4")[:3] == [48, 58, 68]


@engines
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_join_of_parts_without_and_with_b_frames(src, out, tmp_path, engine, name):
    one = make(tmp_path / "1.mp4", f"{HEVC}:bframes=0", frames=60)
    two = make(tmp_path / "2.mp4", f"{HEVC}:bframes=4", frames=60, first=60)
    frames, *_ = plain_decode(join(src / name, one, two))
    vidprep.compress(src, out, fps="source", engine=engine)
    assert numbers(out / "a.mp4") == [number_of(frame) for frame in frames]
    assert records(out)[0]["before"]["frames"] == len(frames)
    assert records(out)[0]["before"]["duration"] == pytest.approx(4, abs=0.1)
    assert "out-of-order" in records(out)[0]["warnings"]
    assert vidprep.verify(out).ok


@pytest.mark.slow
def test_too_little_memory_is_a_failure_that_is_tried_again(src, out):
    make(src / "a.mp4", f"-vf scale=3840:2160 {H264} -refs 4 -bf 3", frames=24)
    failures = []
    # Where memory runs out differs between builds, so the limit rises until the video fits.
    for megabytes in range(220, 900, 15):
        limit = ["prlimit", f"--as={megabytes << 20}"]
        command = [*limit, *COMMAND, "compress", src, "-o", out, "--jobs", "1"]
        if subprocess.run(command, capture_output=True, timeout=240).returncode == 0:
            break
        failures += kinds(out).values() if (out / "manifest.jsonl").exists() else []
    assert "out-of-memory" in failures and set(failures) <= {"out-of-memory", "crashed"}
    assert (numbers(out / "a.mp4"), records(out)[0]["warnings"]) == ([0, 10, 20], [])


def test_a_file_from_an_old_x264_is_decoded_from_its_first_packet(src, out):
    path = make(
        src / "a.mp4",
        "-c:v libx264 -qp 0 -pix_fmt yuv420p -g 15 -vf noise=alls=30:allf=t,gblur=0.7",
        frames=60,
    )
    modern = decoded(path)[50]
    path.write_bytes(re.sub(rb"core \d{3}", b"core 148", path.read_bytes()))
    expected = decoded(path)[50]
    assert difference(expected, modern) > 3, "the build must matter to the decoder"
    assert np.array_equal(vidprep.read_frames(path, [50])[0], expected)
    _, frames = segment(src, out, 50 / 30, 1.8, crf=1)
    assert difference(frames[0], expected) < difference(frames[0], modern) / 2


@engines
def test_a_shape_that_changes_midway_keeps_its_proportions(src, out, tmp_path, engine):
    one = make(tmp_path / "1.ts", f"{H264} -bf 0")
    two = make(tmp_path / "2.ts", f"{H264} -bf 0", first=30, size=(128, 256))
    join(src / "a.ts", one, two)
    assert vidprep.compress(src, out, engine=engine).warnings == {"shape-changed": 1}
    for frame in (decoded(out / "a.mp4")[-1], vidprep.read_frames(src / "a.ts", [50])[0]):
        assert frame[:, :60].max() < 8 and frame[:, -60:].max() < 8
        assert difference(frame[:, 64:128], picture(50, (64, 128))) < 10
    assert vidprep.verify(out).ok


@engines
def test_hevc_that_starts_mid_gop_starts_at_its_first_keyframe(src, out, tmp_path, engine):
    whole = make(tmp_path / "a.ts", f"{HEVC}:keyint=15:scenecut=0:repeat-headers=1", frames=60)
    data = whole.read_bytes()
    (src / "a.ts").write_bytes(data[: 3 * 188] + data[packet_places(whole)[5][0] :])
    vidprep.compress(src, out, engine=engine)
    frames = decoded(out / "a.mp4")
    assert [number_of(frame) for frame in frames] == [15, 25, 35, 45, 55]
    assert difference(frames[0], picture(15)) < 6


def test_a_newer_ffmpeg_ignores_a_containers_crop_as_loaders_do(src, out):
    binary = os.environ.get("NEWER_FFMPEG")
    if not binary:
        pytest.skip("NEWER_FFMPEG does not name an ffmpeg from 7.1 on")
    data = bytearray(make(src / "a.mov").read_bytes())
    # Put a clean aperture of 96x64 into the sample entry, and lengthen the boxes around it.
    box = np.array([40, 0x636C6170, 96, 1, 64, 1, 0, 1, 0, 1], ">u4").tobytes()
    entry = data.rindex(b"avcC") - 4
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(name, 0, entry) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(box)).to_bytes(4)
    (src / "a.mov").write_bytes(data[:entry] + box + data[entry:])
    assert vidprep.compress(src, out, engine="ffmpeg", ffmpeg=binary).ok
    assert difference(decoded(out / "a.mp4")[0], picture(0)) < 6


def beep_times(path):
    with av.open(str(path)) as container:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    loud = np.flatnonzero(np.abs(sound) > 0.3) / 48000
    return loud[np.diff(loud, prepend=-1) > 0.2]


def test_sound_stays_with_the_picture_at_each_splice(src, out, tmp_path):
    """Each part has a second of pictures, less sound than that, and a beep at its frame 15."""
    beep = "-f lavfi -i 'aevalsrc=sin(5000*t)*between(t\\,0.5\\,0.55):d=0.7:s=48000'"
    parts = [
        make(tmp_path / f"{n}.ts", f"{beep} {H264} -output_ts_offset {offset}", first=30 * n)
        for n, offset in enumerate((100, 20, 500, 60))
    ]
    (src / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    vidprep.compress(src, out, fps="source", keep_audio=True)
    assert numbers(out / "a.mp4") == list(range(120))
    assert beep_times(out / "a.mp4") == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.03)


@pytest.mark.parametrize("rate", [30, 30000 / 1001, 24000 / 1001])
@pytest.mark.parametrize("spell", [lambda t: t, lambda t: int(t * 1000) / 1000, "{:.3f}".format])
def test_a_time_within_a_millisecond_of_a_frame_means_that_frame(src, out, tmp_path, rate, spell):
    make(src / "a.mp4", frames=100, fps=f"{round(rate * 1001)}/1001")
    shots = [(first, first + 7) for first in range(1, 90, 7)]
    rows = [f"a.mp4,{spell(first / rate)},{spell(stop / rate)}\n" for first, stop in shots]
    (listed := tmp_path / "list.csv").write_text("".join(["path,start,end\n", *rows]))
    vidprep.compress(src, out, list=listed, start_column="start", end_column="end", fps="source")
    found = sorted(numbers(out / record["output"]) for record in records(out))
    assert found == [list(range(*shot)) for shot in shots]


@pytest.mark.parametrize(
    ("clock", "first", "warnings"), [("video", 60, ["late-start"]), ("player", 45, [])]
)
def test_a_picture_that_starts_after_the_sound(src, out, tmp_path, clock, first, warnings):
    video = make(tmp_path / "video.mp4", frames=90)
    sound = "-f lavfi -i sine=d=4 -c:v copy -c:a pcm_s16le"
    ffmpeg("-itsoffset 0.5 -i", video, sound, src / "a.mkv")
    record, frames = segment(src, out, 2, 3, clock=clock)
    assert (number_of(frames[0]), record["warnings"]) == (first, warnings)
    assert record["start_offset"] == 0.5
    assert vidprep.verify(out).ok


def frame_steps(path):
    with av.open(str(path)) as container:
        stamps = [p.pts * p.time_base for p in container.demux(video=0) if p.size]
    return {str(step) for step in np.diff(sorted(stamps))}


def test_a_rate_that_is_constant_but_for_rounding_or_its_ends_is_written_evenly(src, out, tmp_path):
    options = f"{H264} -x264-params bframes=3:b-adapt=0:keyint=20"
    whole = make(tmp_path / "whole.mp4", options, frames=120, fps="30000/1001")
    ffmpeg("-i", whole, "-c copy", src / "rounded.mkv")
    ffmpeg("-ss 0.5 -i", whole, "-t 2.01 -c copy", src / "cut.mp4")
    sound = "-f lavfi -i sine=d=4 -c:v copy"
    ffmpeg("-i", whole, sound, "-movflags frag_keyframe+empty_moov", src / "fragmented.mp4")
    assert vidprep.compress(src, out, profile="action").warnings == {}
    for name, record in by_source(out).items():
        assert frame_steps(out / record["output"]) == {"1001/30000"}, name
        assert numbers(out / record["output"]) == numbers(src / name)
    assert vidprep.verify(out).ok


def test_fps_even_spreads_every_frame_over_the_sources_duration(src, out):
    pause = "-vf 'settb=1/1000,setpts=N*20+gte(N\\,30)*1200' -fps_mode passthrough"
    make(src / "a.mp4", f"{pause} -enc_time_base 1/1000 {H264}", frames=60, fps=50)
    assert vidprep.compress(src, out, fps="even").warnings == {}
    assert (numbers(out / "a.mp4"), frame_steps(out / "a.mp4")) == (list(range(60)), {"1/25"})
    assert vidprep.verify(out).ok


@pytest.mark.parametrize(("held", "due"), [(2, 1), (7, 37 / 30)], ids=["ragged", "a pause"])
def test_sound_stays_with_the_picture_after_a_long_first_frame(src, out, held, due):
    at = (30 + held) / 30
    beep = f"-f lavfi -i 'aevalsrc=sin(5000*t)*between(t\\,{at}\\,{at + 0.05}):d=2:s=48000'"
    hold = f"-vf 'setpts=PTS+gt(N\\,0)*{held}' -fps_mode passthrough"
    make(src / "a.mp4", f"{beep} {hold} {H264} -bf 0", frames=60)
    vidprep.compress(src, out, fps="source", keep_audio=True)
    with av.open(str(out / "a.mp4")) as container:
        shown = [frame.time for frame in container.decode(video=0)][30]
    assert [shown, *beep_times(out / "a.mp4")] == pytest.approx([due, due], abs=0.015)
