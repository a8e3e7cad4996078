"""The time rule and the picture rule, on every kind of video and with both engines."""

from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from awkward import KINDS
from helpers import by_source, contents, copies, kinds
from videos import decoded, difference, make, number_of, numbers, packet_places, picture

import vidprep
from vidprep.media import decode
from vidprep.media.probe import probe

PALETTED = ("palette.mov", "animation.gif")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds") / "src"
    folder.mkdir()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: KINDS[name].build(folder / name), KINDS))
    return folder


@pytest.fixture(scope="module", params=["libav", "ffmpeg"])
def compressed(request, sources):
    out = sources.parent / request.param
    vidprep.compress(sources, out, engine=request.param)
    return out, by_source(out), {check.source: check for check in vidprep.verify(out).videos}


@pytest.mark.parametrize("name", KINDS)
def test_it_comes_out_right(compressed, name):
    (out, records, checks), kind = compressed, KINDS[name]
    record = records[name]
    assert record["error"] is None
    frames = decoded(out / record["output"])
    assert [number_of(frame) for frame in frames] == kind.shown
    assert (record["source_frames"] or [0]) == [number - kind.first for number in kind.shown]
    assert (record["after"]["width"], record["after"]["height"]) == kind.size
    assert set(kind.warnings) <= set(record["warnings"])
    assert kind.warnings or name.startswith("size-change") or not record["warnings"]
    if not name.startswith("grey"):
        assert difference(frames[-1], picture(kind.shown[-1], kind.size)) < (
            8 if name in PALETTED else 6
        )
    assert checks[name].problems == []


def test_outputs_are_plain_h264_with_the_index_in_front(compressed):
    out, records, _ = compressed
    for record in records.values():
        data = (out / record["output"]).read_bytes()
        assert data.index(b"moov") < data.index(b"mdat")
        with av.open(str(out / record["output"])) as container:
            (stream,) = container.streams
            assert stream.codec_context.name == "h264"
            assert stream.codec_context.format.name in ("yuv420p", "yuvj420p")
            assert (stream.start_time, stream.codec_context.has_b_frames) == (0, False)
            assert stream.frames == record["after"]["frames"]
            assert all(packet.is_keyframe for packet in container.demux() if packet.size)


def test_skipping_and_plain_decoding_give_identical_frames(sources):
    skipped = set()
    for name in KINDS.keys() - {"lost-frame.mp4"}:
        source = probe(str(sources / name))
        if not (source.timeline and source.timeline.pts and source.can_restart):
            continue
        plain = {
            n: frame.to_ndarray(format="rgb24")
            for n, frame in decode.every_frame(source, source.timeline)
        }
        for wanted in (range(0, len(plain), 7), range(len(plain) - 1, len(plain))):
            frames = decode.wanted_frames(source, source.timeline, wanted)
            found = {n: frame.to_ndarray(format="rgb24") for n, frame in frames}
            assert list(found) == list(wanted)
            assert all(np.array_equal(found[n], plain[n]) for n in wanted), name
        skipped |= {name} if source.can_skip_frames else set()
    assert {"pyramid.mp4", "open-gop.mp4", "hevc.mp4", "variable.mkv"} <= skipped
    assert not {"packed-b-frames.avi", "no-timestamps.h264", "hevc-layers.mp4"} & skipped


def test_fps_source_keeps_every_frame_with_its_timing(sources, out):
    vidprep.compress(sources, out, fps="source", gop=16, crf=16, size=128)
    records = by_source(out)
    for name, kind in KINDS.items():
        count = records[name]["before"]["frames"]
        expected = [
            19 if (name, n) == ("lost-frame.mp4", 20) else n + kind.first for n in range(count)
        ]
        assert numbers(out / records[name]["output"]) == expected, name
    assert records["30fps.mp4"]["source_frames"] is None
    assert records["29.97fps.mkv"]["warnings"] == []
    assert records["variable.mp4"]["warnings"] == ["variable-rate"]
    with av.open(str(out / "variable.mp4")) as container:
        times = [frame.time for frame in container.decode(video=0)]
    assert times[9:12] == pytest.approx([0.18, 0.7, 0.72])
    assert [(v.source, v.problems) for v in vidprep.verify(out, frames=3).videos if not v.ok] == []


@pytest.mark.parametrize("name", KINDS)
def test_read_frames_reads_it(sources, name):
    kind = KINDS[name]
    indices = [number - kind.first for number in reversed(kind.shown)]
    assert [number_of(f) for f in vidprep.read_frames(sources / name, indices)] == kind.shown[::-1]


@pytest.mark.parametrize("engine", ["libav", "ffmpeg"])
def test_strict_fails_damage_that_an_earlier_run_let_through(sources, src, out, engine):
    for name in ("truncated.mp4", "lost-frame.mp4", "30fps.mp4"):
        copies(sources / name, src, name)
    assert vidprep.compress(src, out, engine=engine).warnings == {
        "truncated": 1,
        "decode-errors": 1,
    }
    before = contents(out), by_source(out)
    result = vidprep.compress(src, out, engine=engine, strict=True)
    assert (result.ok, result.failures, result.kept) == (False, {"damaged": 2}, 2)
    assert (
        contents(out) == before[0] and by_source(out)["truncated.mp4"] == before[1]["truncated.mp4"]
    )
    assert not vidprep.compress(src, out, engine=engine, strict=True, overwrite=True).ok
    assert kinds(out) == {
        "30fps.mp4": None,
        "lost-frame.mp4": "damaged",
        "truncated.mp4": "damaged",
    }
    assert not (out / "truncated.mp4").exists()


def test_strict_finds_damage_in_a_packet_that_was_skipped(src, out):
    data = bytearray(make(src / "a.mp4").read_bytes())
    start, size = packet_places(src / "a.mp4")[-1]
    data[start : start + size] = b"\xff" * size
    (src / "a.mp4").write_bytes(data)
    make(src / "sound.mp4")
    assert vidprep.compress(src, out).warnings == {}
    assert vidprep.compress(src, out, strict=True).failures == {"damaged": 1}
    assert vidprep.compress(src, out, strict=True).skipped == 1
