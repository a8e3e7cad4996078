"""Outputs with B-frames give the right frame in every reader, and ours skips those it can."""

from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import EACH_READER
from videos import H264, decoded, ffmpeg, make, number_of

import vidprep
from vidprep.media.description import by_operation
from vidprep.readers.backends import BACKENDS
from vidprep.readers.direct import decoders, needed_packets
from vidprep.readers.mp4_index import read_index
from vidprep.workers.child import Child

SIZE, RATES = (96, 64), (30, "30000/1001", 24, 60)
UNEVEN = "-vf settb=1/3000,setpts=N*100+floor(N/3)*170 -vsync vfr -enc_time_base 1/3000"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Every length from 1 to 70 frames, with sound, in chunks, in segments, and unevenly timed."""
    root = tmp_path_factory.mktemp("b-frames")
    whole = [make(root / f"{n}.mp4", frames=70, fps=r, size=SIZE) for n, r in enumerate(RATES)]
    rows = [
        {"video": f"{n % 4}.mp4", "start": 0, "end": float(n / Fraction(RATES[n % 4]))}
        for n in range(1, 71)
    ]
    rows += [{"video": "0.mp4", "start": 0.5, "end": 1.9}]
    columns = {"start_column": "start", "end_column": "end"}
    assert vidprep.compress(root, root / "out/lengths", profile="action", list=rows, **columns).ok
    make(root / "more/uneven.mp4", f"{UNEVEN} {H264}", frames=27, size=SIZE)
    ffmpeg("-i", whole[0], "-f lavfi -i sine=d=2.3 -c:v copy", root / "more/sound.mp4")
    settings = {"profile": "action", "keep_audio": True}
    assert vidprep.compress(root / "more", root / "out/whole", **settings).ok
    assert vidprep.compress(root / "more", root / "out/chunks", chunk=1, fps=30, **settings).ok
    return {str(out / r.output): r for out in root.glob("out/*") for r in vidprep.Manifest(out)}


def shown(record):
    return list(record.source_frames or range(record.after.frames))


def test_outputs_start_at_zero_and_state_their_count_and_rate(corpus):
    assert {record.after.frames for record in corpus.values()} == set(range(1, 71))
    for path, record in corpus.items():
        with av.open(path) as container:
            stream = container.streams.video[0]
            assert (stream.start_time, stream.frames) == (0, record.after.frames)
            assert float(stream.average_rate) == pytest.approx(record.after.fps)
            has_b_frames = "b_frames" in by_operation(record.transforms)["encode"]
            assert stream.codec_context.has_b_frames == has_b_frames
            assert has_b_frames == ("variable-rate" not in record.warnings)


def seek_backwards(reader, path, count):
    with BACKENDS[reader](path, None, 1) as read:
        return [number_of(read([at])[0]) for at in reversed(range(count))][::-1]


@EACH_READER
def test_every_seek_gives_the_right_frame(corpus, reader):
    with Child() as child:
        for path, record in corpus.items():
            if reader != "opencv" or "variable-rate" not in record.warnings:
                found = child.call(seek_backwards, reader, path, record.after.frames, timeout=120)
                assert found == shown(record), path


def test_the_direct_path_gives_the_pixels_of_a_plain_decode(corpus):
    for path, record in corpus.items():
        count, right = record.after.frames, decoded(path)
        with open(path, "rb") as file:
            index = read_index(file)
            for wanted in (range(count), range(count // 3, count, 4), [count - 1], [count // 2]):
                frames = dict(decoders.for_stream(index.stream).frames(file, index, wanted))
                assert list(frames) == list(wanted)
                for at, frame in frames.items():
                    assert np.array_equal(frame.to_ndarray(format="rgb24"), right[at])


@pytest.fixture(scope="module")
def longest(corpus):
    return next(path for path in corpus if path.endswith("whole/sound.mp4"))


@pytest.mark.parametrize(
    ("wanted", "needed"),
    [
        ([16], [16]),
        ([21], [16, 21]),
        ([18], [16, 21, 18]),
        ([14, 18], [0, 5, 10, 15, 14, 16, 21, 18]),
        ([3, 7, 35], [0, 5, 3, 10, 7, 32, 37, 35]),
    ],
)
def test_only_the_needed_packets_are_decoded(longest, wanted, needed):
    with open(longest, "rb") as file:
        index = read_index(file)
        assert [index.numbers[at] for at in needed_packets(file, index, wanted)] == needed


def test_a_read_that_was_given_up_spoils_no_later_one(longest):
    with open(longest, "rb") as file:
        index = read_index(file)
        decoder = decoders.for_stream(index.stream)
        next(decoder.frames(file, index, [1, 5, 9]))
        ((number, frame),) = decoder.frames(file, index, [37])
    assert number == number_of(frame.to_ndarray(format="rgb24")) == 37


@pytest.mark.parametrize("layout", ["b-pyramid=normal", "open-gop=1:keyint=22"])
def test_a_copy_with_other_b_frames_keeps_our_signature_and_still_reads_rightly(
    longest, tmp_path, layout
):
    options = f"{H264} -x264-params bframes=7:b-adapt=0:{layout} -movflags faststart"
    ffmpeg("-i", longest, options, copy := tmp_path / "copy.mp4")
    assert b"vidprep\0" in copy.read_bytes()
    right = np.array(decoded(copy))
    for first in range(30):
        wanted = [first, first + 7, first + 39]
        assert np.array_equal(vidprep.read_frames(copy, wanted), right[wanted])


def test_a_gop_with_no_room_for_b_frames_is_encoded_as_without_them(clip, tmp_path):
    for profile in ("action@2", "action@3"):
        vidprep.compress(clip, tmp_path / profile, profile=profile, gop=2)
    (old,), (new,) = (vidprep.Manifest(tmp_path / name) for name in ("action@2", "action@3"))
    assert old.after.sha256 == new.after.sha256


def test_b_frames_that_cannot_be_written_are_refused(clip, out):
    with pytest.raises(vidprep.UsageError, match="b_frames needs a GOP of 3 or more"):
        vidprep.compress(clip, out, b_frames=4)
