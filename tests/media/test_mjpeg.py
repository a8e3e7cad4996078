"""Motion JPEG outputs have the right frames and colours in every reader and every command."""

import tarfile
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import EACH_READER, contents, copies, read_with, records, run, run_json
from published import image
from videos import H264, difference, make, number_of, numbers, packet_places, picture

import vidprep
from vidprep.workers.child import Child

SIZE = 384, 256


def tagged(matrix, tag, levels):
    scale = f"-vf scale=out_color_matrix={matrix}:out_range={levels}"
    return f"{scale} {H264} -crf 4 -colorspace {tag} -color_range {levels}"


SOURCES = {
    "untagged.mp4": f"{H264} -crf 4",
    "709.mp4": tagged("bt709", "bt709", "tv"),
    "709-full.mp4": tagged("bt709", "bt709", "pc"),
    "601-full.mp4": tagged("bt601", "smpte170m", "pc"),
    "2020.mp4": tagged("bt2020", "bt2020nc", "tv"),
    "rgb.mkv": "-c:v ffv1 -pix_fmt gbrp",
}


@pytest.fixture(scope="module", params=["libav", "ffmpeg"])
def fastest(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("mjpeg")
    for name, options in SOURCES.items():
        make(root / "src" / name, options, size=SIZE)
    assert vidprep.compress(root / "src", root / "out", profile="fastest", engine=request.param).ok
    return root / "out"


@EACH_READER
def test_colours_are_right_in_every_reader(fastest, reader):
    with Child() as child:
        for record in records(fastest):
            path = fastest / record["output"]
            frames = child.call(read_with, reader, path, [2, 0], None, timeout=120)
            assert [number_of(frame) for frame in frames] == [20, 0]
            # A wrong matrix is 5 or more levels off here, and a wrong range more still.
            assert difference(frames[1], picture(0, (336, 224))) < 2.5, record["source"]


def test_the_record_tells_the_codec_and_the_change_of_colours(fastest):
    record = vidprep.Manifest(fastest).get("709.mp4")
    assert record.after.codec == "mjpeg"
    assert record.transforms[-2:] == [
        {"op": "colour", "matrix": "bt601", "range": "full"},
        {"op": "encode", "codec": "mjpeg", "qscale": 2},
    ]


@pytest.mark.needs("jinja2", "matplotlib")
def test_the_other_commands_take_it(fastest, tmp_path):
    assert vidprep.verify(fastest, min_psnr=38).ok
    assert vidprep.bench(fastest, sample=2, seconds=900).results[0].clips == 2
    run("report", fastest, "-o", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "codec = mjpeg" in page and "crf =" not in page
    run("pack", fastest, tmp_path / "shards", "--format", "webdataset")
    with tarfile.open(tmp_path / "shards/shard-000000.tar") as shard:
        data = shard.extractfile("709.mp4").read()
    assert number_of(vidprep.read_frames(data, [-1])[0]) == 20


def test_a_higher_qscale_gives_smaller_files_and_the_same_bytes_each_time(clip, tmp_path):
    def size(name, qscale):
        flags = "--codec", "mjpeg", "--qscale", qscale
        return run_json("compress", clip, "-o", tmp_path / name, *flags)["bytes_after"]

    assert size("a", 1) > size("b", 2) > size("c", 6) == size("d", 6)
    assert contents(tmp_path / "c") == contents(tmp_path / "d")


@pytest.mark.parametrize("settings", [{"vf": "hflip"}, {"tonemap": True}], ids=str)
def test_filters_give_the_colours_that_they_give_in_h264(src, tmp_path, settings):
    make(src / "a.mp4", tagged("bt2020", "bt2020nc", "tv") + " -color_trc arib-std-b67")
    frames = []
    for codec in ("h264", "mjpeg"):
        vidprep.compress(src, out := tmp_path / codec, codec=codec, engine="ffmpeg", **settings)
        assert vidprep.verify(out).ok
        frames.append(vidprep.read_frames(out / "a.mp4", [0])[0].astype(float))
    blocks = np.subtract(*frames).reshape(8, 16, 12, 16, 3).mean(axis=(1, 3))
    assert np.abs(blocks).mean() < 2


def test_a_setting_of_the_other_codec_is_refused(clip, out):
    with pytest.raises(vidprep.UsageError, match=r"crf is a setting of h264.*takes qscale"):
        vidprep.compress(clip, out, profile="fastest", crf=20)
    with pytest.raises(vidprep.UsageError, match="qscale is a setting of mjpeg"):
        vidprep.compress(clip, out, qscale=3)


@pytest.mark.parametrize("profile", ["fastest", "clip4clip"])
def test_an_output_with_a_zeroed_tail_gives_no_wrong_frame(clip, src, out, profile):
    vidprep.compress(copies(clip, src, "a.mp4"), out, profile=profile)
    data, clips = (out / "a.mp4").read_bytes(), vidprep.Clips(out, sampler="all")
    right = vidprep.read_frames(data, [0, 1, 2])
    start, size = packet_places(out / "a.mp4")[-1]
    for end in range(start, start + size - 16, size // 40):
        (out / "a.mp4").write_bytes(data[:end].ljust(len(data), b"\0"))
        with pytest.raises(vidprep.VideoError):
            clips[0]
        if profile == "fastest":  # As in any damaged video, the last whole frame ends it.
            assert (vidprep.read_frames(out / "a.mp4", [-1])[0] == right[1]).all()


def test_a_camera_s_pictures_may_be_padded_in_the_place_of_their_end_markers(src, out):
    src.mkdir(exist_ok=True)
    with av.open(src / "a.avi", "w") as container:
        stream = container.add_mux_stream("mjpeg", rate=30, width=320, height=240)
        for n in range(30):
            packet = av.Packet(image(n, size=(320, 240))[:-2] + bytes(4))
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 30), n, n
            container.mux(packet)
    assert vidprep.compress(src, out).ok and numbers(out / "a.mp4") == [0, 10, 20]
