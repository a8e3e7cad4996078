"""One suite for every reader; the samplers; and read_frames."""

import sys
import threading

import numpy as np
import psutil
import pytest
from helpers import read_with, wait_for
from videos import decoded, difference, ffmpeg, number_of, picture

import vidprep
from vidprep import extras
from vidprep.readers.libraries import READERS, check_reader
from vidprep.readers.samplers import parse_sampler
from vidprep.workers.child import Child


def reader_case(name):
    marks = [pytest.mark.needs(READERS[name][0])]
    if name == "torchcodec":  # It loads torch.
        marks.append(pytest.mark.slow)
    return pytest.param(name, marks=marks)


@pytest.fixture(scope="module", params=[reader_case(name) for name in READERS])
def read(request):
    with Child() as child:
        yield lambda *arguments: child.call(read_with, request.param, *arguments, timeout=120)


def test_a_reader_gives_the_frames_in_the_order_asked(read, corpus):
    frames = read(corpus / "src/a.mp4", [119, 3, 60, 3, 0], None)
    assert (frames.shape, frames.dtype) == ((5, 256, 384, 3), np.uint8)
    assert [number_of(frame) for frame in frames] == [119, 3, 60, 3, 0]
    assert difference(frames[2], picture(60, (384, 256), scene=1)) < 4


@pytest.mark.lower_bounds
def test_a_reader_reads_our_output(read, corpus):
    assert [number_of(frame) for frame in read(corpus / "out/a.mp4", [11, 0, 5], None)] == [
        110,
        0,
        50,
    ]


def test_a_reader_resizes(read, corpus):
    frames = read(corpus / "src/b.mkv", [40], (96, 144))
    assert frames.shape == (1, 144, 96, 3) and number_of(frames[0]) == 40


def test_a_reader_refuses_a_frame_that_is_not_there(read, corpus):
    assert len(read(corpus / "out/a.mp4", [11], None)) == 1
    with pytest.raises(vidprep.VideoError, match=r"^IndexError"):
        read(corpus / "out/a.mp4", [12], None)


def test_a_missing_reader_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchcodec", None)
    assert not extras.installed("torchcodec")
    with pytest.raises(vidprep.UsageError, match="'torchcodec' extra"):
        check_reader("torchcodec")


@pytest.mark.parametrize(
    ("name", "after"),
    [("uniform:4", [1, 4, 7, 10]), ("fps:1", [0, 3, 6, 9]), ("all", [*range(12)])],
)
def test_a_sampler_picks_the_same_moments_on_both_sides(name, after):
    picks = parse_sampler(name).pick(range(0, 120, 10), 3, "seed")
    assert picks == ([10 * k for k in after], after)


def test_a_clip_strides_through_the_source_from_a_seeded_start():
    picks = [parse_sampler("clip:4x6").pick(range(0, 120, 10), 3, seed) for seed in "aabc"]
    assert picks[0] == picks[1] and len({each.before[0] for each in picks}) > 1
    assert np.diff(picks[0].before).tolist() == [6, 6, 6]
    assert picks[0].after == [number // 10 for number in picks[0].before]


@pytest.mark.parametrize("name", ["uniform", "uniform:0", "clip:16", "fps:x"])
def test_a_bad_sampler_lists_the_forms(name):
    with pytest.raises(vidprep.UsageError, match="random:N, fps:R, clip:NxS or all"):
        parse_sampler(name)


@pytest.mark.parametrize("gop", [1, 5])
def test_read_frames_equals_a_plain_decode(corpus, out, gop):
    vidprep.compress(corpus / "src/a.mp4", out, gop=gop)
    path, indices = out / "a.mp4", [7, 11, 0, 7, -1, 4, 5]
    expected = np.stack(decoded(path))[indices]
    assert np.array_equal(vidprep.read_frames(path, np.array(indices)), expected)
    assert np.array_equal(vidprep.read_frames(path.read_bytes(), indices), expected)
    assert vidprep.read_frames(path, []).shape == (0, 224, 336, 3)
    with pytest.raises(IndexError, match="0 to 11, not 12"):
        vidprep.read_frames(path, [12])
    ffmpeg("-ss 1 -i", path, "-c copy", out / "cut.mp4")
    assert number_of(vidprep.read_frames(out / "cut.mp4", [0])[0]) == 30


def test_read_frames_names_the_cause(tmp_path):
    with pytest.raises(vidprep.VideoError, match="No such file"):
        vidprep.read_frames(tmp_path / "a.mp4", [0])


def test_read_frames_starts_no_thread_and_keeps_no_file(corpus):
    me, most, stop = psutil.Process(), set(), threading.Event()

    def watch():
        while not stop.wait(0.0005):
            most.add(me.num_threads())

    (watcher := threading.Thread(target=watch)).start()
    before = me.num_threads()
    for name in ("src/a.mp4", "out/a.mp4") * 10:
        vidprep.read_frames(corpus / name, [9, 1])
    wait_for(lambda: most)
    stop.set()
    watcher.join()
    assert max(most) <= before
    assert not [file for file in me.open_files() if str(corpus) in file.path]
