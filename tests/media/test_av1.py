"""AV1 packets lose the frames that no wanted one needs, and still give those bit for bit."""

import av
import numpy as np
import pytest
from differential import STRUCTURES
from videos import decoded, make

import vidprep
from vidprep.media.av1 import needed_packets

ENCODERS = STRUCTURES["av1 encoders"]


@pytest.mark.parametrize("name", ["SVT-AV1 with grain", "libaom with tile groups", "rav1e"])
def test_wanted_frames_are_those_of_a_plain_decode(tmp_path, name):
    path = make(tmp_path / "a.mp4", ENCODERS[name], frames=50, size=(128, 64))
    plain, wanted = decoded(path), [3, 17, 30, 45]
    assert np.array_equal(vidprep.read_frames(path, wanted), [plain[n] for n in wanted])
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
    kept = list(needed_packets(packets, {packets[n].pts for n in wanted}))
    assert len(kept) < 35 and sum(p.size for p in kept) < sum(p.size for p in packets)


def test_after_a_packet_that_makes_no_sense_nothing_is_left_out_until_a_keyframe(tmp_path):
    with av.open(make(tmp_path / "a.mp4", ENCODERS["SVT-AV1"], frames=50, size=(128, 64))) as file:
        packets = [packet for packet in file.demux() if packet.size]
    packets[9].update(b"\xff" * packets[9].size)
    kept = list(needed_packets(packets, {packets[-1].pts}))
    assert all(packet in kept for packet in packets[9:41]) and len(kept) < 50
