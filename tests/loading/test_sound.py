"""The sound of an item is that of its own moments, as a tone whose pitch tells the time shows."""

import subprocess
import sys

import numpy as np
import pytest
from videos import H264, ffmpeg, make, number_of

import vidprep

RATE, SECONDS, FRAME = 16000, 6, 1 / 30
KEPT = {"keep_audio": True, "fps": 30, "size": 128}


def with_tone(path, rate=44100, start=0, delay="", options="-ac 2"):
    """Write a video whose pitch at the frame of `t` seconds is 400 + 400 t hertz."""
    video = make(path.with_name(".picture.mp4"), frames=30 * SECONDS, first=30 * start)
    tone = f"aevalsrc=0.5*sin(2*PI*(400*(t+{start})+200*(t+{start})^2)):s={rate}:d={SECONDS + 1}"
    if delay:  # The sound begins half a second before the picture.
        tone = tone.replace(f"t+{start}", f"t+{start}-0.5")
    ffmpeg(
        delay,
        "-i",
        video,
        "-f lavfi -i",
        tone,
        f"-c:v copy {options} -t {SECONDS + 0.5 * bool(delay)}",
        path,
    )
    return path


def heard(audio, at):
    """Return the time that the pitch tells, so many seconds into a waveform."""
    piece = audio[round((at - 0.04) * RATE) : round((at + 0.04) * RATE)]
    spectrum = np.abs(np.fft.rfft(piece * np.hanning(len(piece)), 16 * RATE))
    return (spectrum.argmax() / 16 - 400) / 400


def assert_in_time(audio, length, start):
    assert audio.dtype == np.float32 and length > RATE / 5
    for at in np.arange(0.05, length / RATE - 0.09, 0.21):
        assert heard(audio, at) == pytest.approx(start + at, abs=FRAME)


def joined(path):
    parts = [
        with_tone(path.with_name(f".{n}.ts"), start=SECONDS * n, options="-c:a mp2") for n in (0, 1)
    ]
    path.write_bytes(b"".join(part.read_bytes() for part in parts))


SOURCES = {
    "8000": lambda src: with_tone(src / "a.mp4", 8000),
    "16000 mono": lambda src: with_tone(src / "a.mp4", 16000, options=""),
    "44100": lambda src: with_tone(src / "a.mp4"),
    "96000": lambda src: with_tone(src / "a.mkv", 96000, options="-c:a flac"),
    "late start": lambda src: with_tone(src / "a.mkv", delay="-itsoffset 0.5", options="-c:a flac"),
    "join": lambda src: joined(src / "a.ts"),
}


@pytest.mark.parametrize("chunk", [None, 1])
@pytest.mark.parametrize("source", SOURCES)
def test_each_clip_has_the_sound_of_its_frames(src, out, source, chunk):
    SOURCES[source](src)
    vidprep.compress(src, out, chunk=chunk, **KEPT)
    item = vidprep.Clips(out, list=["a"], sampler="clip:8x4", num_clips=6, audio=RATE, seed=0)[0]
    assert item["audio"].shape[0] == 6 and item["audio"].shape[1] == pytest.approx(
        32 * FRAME * RATE, rel=0.01
    )
    for frames, audio, length in zip(
        item["frames"], item["audio"], item["audio_length"], strict=True
    ):
        assert_in_time(audio, length, number_of(frames[0]) / 30)
    assert vidprep.verify(out, frames=1).ok


@pytest.mark.parametrize("settings", [{}, {"chunk": 2}, {"fps": 3}, "cut"], ids=str)
def test_a_segment_has_its_own_sound(src, out, settings):
    with_tone(src / "a.mp4")
    listed = {"list": [{"video": "a", "s": 1.25, "e": 4.5}], "start_column": "s", "end_column": "e"}
    vidprep.compress(src, out, **KEPT | (listed if settings == "cut" else settings))
    for seconds, shape, real in ((None, 3.25, 3.25), (1, 1, 1), (5, 5, 3.25)):
        (item,) = vidprep.Clips(out, audio=RATE, audio_seconds=seconds, **listed)
        audio, length = item["audio"], item["audio_length"]
        assert (len(audio), length) == (shape * RATE, real * RATE) and not audio[length:].any()
        assert_in_time(audio, length, 1.25)


def test_the_sound_is_that_of_ffmpegs_own_decode(src, out):
    with_tone(src / "a.mp4")
    vidprep.compress(src, out, **KEPT)
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-i",
        out / "a.mp4",
        *f"-ac 1 -ar {RATE} -f s16le -".split(),
    ]
    plain = np.frombuffer(subprocess.check_output(command), np.int16) / 2**15
    for start in (0, 2.5):
        rows = [{"video": "a", "start": start, "end": 5}]
        audio = vidprep.Clips(out, list=rows, audio=RATE)[0]["audio"]
        expected = plain[round(start * RATE) : 5 * RATE]
        assert np.abs(audio - expected).max() < 0.01


@pytest.mark.parametrize("layout", [{}, {"chunk": 2}, {"clip_frames": 60}], ids=str)
def test_sound_may_end_before_the_picture(src, out, tmp_path, layout):
    ffmpeg(
        "-i",
        make(tmp_path / "v.mp4", frames=180),
        "-f lavfi -i sine=d=1.5 -c:v copy",
        src / "a.mp4",
    )
    vidprep.compress(src, out, **KEPT, **layout)
    lengths = [item["audio_length"] for item in vidprep.Clips(out, list=["a"], audio=RATE)]
    assert sum(lengths) == pytest.approx(1.5 * RATE, rel=0.04) and vidprep.verify(out, frames=1).ok


def test_at_a_varying_rate_the_sound_spans_the_frames(src, out, tmp_path):
    thinned = f"""-vf "select='lt(t,2)+not(mod(n,6))'" -vsync vfr {H264} -c:a copy"""
    ffmpeg("-i", with_tone(tmp_path / "even.mp4"), thinned, src / "a.mp4")
    vidprep.compress(src, out, profile="action", keep_audio=True)
    item = vidprep.Clips(out, sampler="clip:8x4", views="3x1", audio=RATE)[0]
    for times, audio, length in zip(
        item["times"], item["audio"], item["audio_length"], strict=True
    ):
        assert 0 < length / RATE - (times[-1] - times[0]) < 0.35
        assert_in_time(audio, length, times[0])


_THEN_FORK = """
import gc, multiprocessing, os, sys, vidprep
gc.disable()
clips = vidprep.Clips(sys.argv[1], audio=16000)
threads = len(os.listdir("/proc/self/task"))
assert clips[0]["audio_length"] and len(os.listdir("/proc/self/task")) == threads
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(gc.collect).get(60)
"""


def test_reading_sound_leaves_no_thread_for_a_fork_to_hang_on(src, out):
    vidprep.compress(with_tone(src / "a.mp4"), out, **KEPT)
    subprocess.run([sys.executable, "-c", _THEN_FORK, out], check=True)


def test_a_video_with_no_sound_gives_zeros(src, out):
    make(src / "a.mp4")
    vidprep.compress(src, out)
    with pytest.raises(
        vidprep.UsageError, match=f"compress {src} -o {out} --keep-audio --overwrite"
    ):
        vidprep.Clips(out, audio=RATE)
    vidprep.compress(src, out, keep_audio=True, overwrite=True)
    item = vidprep.Clips(out, audio=RATE, size=64, views="2x3")[0]
    assert item["audio"].shape == (6, RATE) and not item["audio"].any() + item["audio_length"].any()
    assert vidprep.verify(out).ok


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("-an", "is missing"),
        ("-af atrim=0:5.45", "at 5 s is not the source's"),
        ("-af volume=0.01", "is not the source's"),
        ("-af adelay=200:all=1", "200 ms late"),
        ("-af atrim=start=0.1,asetpts=PTS-STARTPTS", "100 ms early"),
        ("-af areverse", "is not the source's"),
        ("-af afade=out:st=4:d=0.1", "its sound at 5 s is"),
    ],
)
def test_verify_finds_wrong_sound(src, out, change, problem):
    with_tone(src / "a.mp4")
    vidprep.compress(src, out, **KEPT)
    ffmpeg("-i", out / "a.mp4", f"-c:v copy {change}", src / ".wrong.mp4")
    (src / ".wrong.mp4").replace(out / "a.mp4")
    (check,) = vidprep.verify(out, frames=1).videos
    assert any(problem in each for each in check.problems), check.problems
