"""A long MP4's index gives the listing that reading its packets gives, or none."""

import os
import struct

import pytest
from videos import H264, ffmpeg, make, numbers

import vidprep
from vidprep.media.container import open_video
from vidprep.media.indexed_packets import FEWEST_PACKETS, scan_index
from vidprep.media.packets import scan

X264 = f"{H264} -x264-params scenecut=0:keyint=40"
EDITS = {
    "plain": (X264, "-i {} -c copy", True),
    "no B-frames": (f"{X264}:bframes=0", "-i {} -c copy", True),
    "negative offsets": (X264, "-i {} -c copy -movflags negative_cts_offsets", True),
    "sound first": (X264, "-f lavfi -i sine=d=2 -i {} -map 0 -map 1 -c:v copy", True),
    "looped": (X264, "-stream_loop 2 -i {} -c copy", True),
    "cut at its end": (X264, "-i {} -t 4.5 -c copy", True),
    "cut at its start": (X264, "-ss 0.5 -i {} -c copy", False),
    "fragments": (X264, "-i {} -c copy -frag_duration 3000000 -movflags global_sidx", False),
    "open GOP": (f"{X264}:open-gop=1:b-adapt=0:keyint=42", "-i {} -c copy", False),
}


@pytest.mark.parametrize("name", EDITS)
def test_it_agrees_with_the_packets_or_is_not_used(tmp_path, name):
    options, edit, is_used = EDITS[name]
    whole = make(tmp_path / "whole.mp4", options, frames=150, size=(96, 64))
    ffmpeg(edit.format(whole), path := tmp_path / "edited.mp4")
    with open_video(str(path)) as (container, stream):
        due, first = scan(container, stream)
    found = scan_index(str(path))
    assert (found and (found[0], bytes(found[1]))) == ((due, bytes(first)) if is_used else None)


def test_an_index_that_leaves_out_keyframes_is_not_used(tmp_path):
    path = make(tmp_path / "a.mp4", X264, frames=150, size=(96, 64))
    data = bytearray(path.read_bytes())
    struct.pack_into(">3I", data, data.rindex(b"stss") + 8, 2, 1, 121)
    path.write_bytes(data)
    assert scan_index(str(path)) is None


def test_a_long_video_gets_its_frames_and_a_cut_download_its_warning(src, out):
    short = make(src.with_name("short.mp4"), X264, frames=150, size=(96, 64))
    loops = f"-stream_loop {FEWEST_PACKETS // 150} -i"
    for name in ("cut.mp4", "whole.mp4"):
        ffmpeg(loops, short, "-c copy -movflags +faststart", src / name)
    os.truncate(src / "cut.mp4", (src / "cut.mp4").stat().st_size * 9 // 10)
    assert vidprep.compress(src, out, num_frames=4).warnings["truncated"] == 1
    assert numbers(out / "whole.mp4") == [(2 * k + 1) * 3150 // 8 % 150 for k in range(4)]
