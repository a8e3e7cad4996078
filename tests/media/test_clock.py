"""The clock turns timestamps, sound or broken, into a timeline. Times here are in milliseconds."""

from fractions import Fraction

import pytest

from vidprep.errors import VideoError
from vidprep.media.packets import NO_STAMP, Packets
from vidprep.media.timeline import Clock, Survey


def clock(pts, dts=None, *, hidden=(), rate=25, is_broadcast=False, codec="h264", delay=0):
    packets = Packets(
        time_base=Fraction(1, 1000),
        pts=pts,
        dts=sorted(pts) if dts is None else dts,
        keyframes=[0],
        hidden=frozenset(hidden),
        last_duration=0,
        corrupt=False,
        ended_early=False,
        headers=b"",
        keyframes_stand_alone=True,
    )
    return Clock(packets, Fraction(rate), is_broadcast, codec, delay)


def survey(stamps, *, damaged=False):
    return Survey(stamps, [0] * len(stamps), damaged)


def times(timeline):
    """Return when each frame starts and, last, when the video ends."""
    return [
        *(tick * timeline.time_base * 1000 for tick in timeline.ticks),
        timeline.duration * 1000,
    ]


def test_reordered_packets_are_numbered_as_they_are_shown_from_time_0():
    timeline = clock([500, 620, 540, 580]).timeline_from_packets(500)
    assert (times(timeline), list(timeline.pts)) == ([0, 40, 80, 120, 160], [500, 540, 580, 620])


def test_hidden_packets_and_those_before_the_first_frame_get_no_number():
    assert list(clock([0, 40, 80, 120], hidden=[0]).timeline_from_packets(80).pts) == [80, 120]


def test_a_first_frame_that_no_packet_has_needs_a_decode():
    assert clock([0, 40]).timeline_from_packets(7) is None
    assert clock([0, 40]).timeline_from_packets(None) is None


def test_rounded_stamps_keep_the_exact_duration():
    stamps = [round(n * 1001 / 30) for n in range(30)]
    timeline = clock(stamps, rate="30000/1001").timeline_from_packets(0)
    assert timeline.fps == Fraction(30000, 1001)


def test_the_last_frame_of_a_variable_rate_lasts_a_typical_step():
    assert times(clock([0, 20, 40, 500]).timeline_from_packets(0)) == [0, 20, 40, 500, 520]


def test_without_any_stamps_the_declared_rate_holds():
    timeline = clock([NO_STAMP] * 3, rate=10).timeline_from_packets(None)
    assert (times(timeline), timeline.pts) == ([0, 100, 200, 300], None)


def test_with_only_dts_a_gap_falls_where_the_frame_leaves_the_decoder():
    timeline = clock([NO_STAMP] * 4, [0, 40, 80, 400], delay=1).timeline_from_packets(None)
    assert times(timeline)[:-1] == [0, 40, 360, 400]


@pytest.mark.parametrize(("is_broadcast", "third"), [(True, 80), (False, 60_000)])
def test_only_a_broadcast_stream_has_its_long_gaps_closed(is_broadcast, third):
    timeline = clock([0, 40, 60_000, 60_040], is_broadcast=is_broadcast).timeline_from_packets(0)
    assert times(timeline)[:-1] == [0, 40, third, third + 40]
    assert timeline.warnings == (("timestamp-jump",) if is_broadcast else ())


def test_a_backward_step_needs_a_decode_and_is_closed():
    stamps = [1000, 1040, 0, 40]
    spliced = clock(stamps, stamps, is_broadcast=True)
    assert spliced.timeline_from_packets(1000) is None
    timeline = spliced.timeline_from_survey(survey(stamps))
    assert (times(timeline), timeline.warnings) == ([0, 40, 80, 120, 160], ("timestamp-jump",))


def test_a_frame_lost_to_damage_keeps_its_number():
    timeline = clock([0, 40, 80, 120]).timeline_from_survey(survey([0, 40, 120], damaged=True))
    assert (list(timeline.decoded), timeline.warnings) == ([0, 1, 3], ("decode-errors",))
    assert list(timeline.frames_on_screen()) == [0, 1, 1, 3]


def test_without_damage_a_packet_with_no_frame_is_a_second_field():
    timeline = clock([0, 20, 40, 60]).timeline_from_survey(survey([0, 40]))
    assert times(timeline) == [0, 40, 80]


def test_frames_that_decode_out_of_order_keep_that_order_and_share_out_their_times():
    timeline = clock([0, 80, 40, 120]).timeline_from_survey(survey([0, 80, 40, 120]))
    assert (list(timeline.decoded), times(timeline)) == ([0, 1, 2, 3], [0, 40, 80, 120, 160])
    assert timeline.warnings == ("out-of-order",)


def test_a_part_that_overlaps_the_one_before_is_moved_after_it():
    stamps = [0, 40, 80, 50, 90]
    timeline = clock(stamps).timeline_from_survey(Survey(stamps, [0] * 5, False, frozenset([0, 3])))
    assert (times(timeline)[:-1], timeline.splices) == ([0, 40, 80, 120, 160], ((0.05, 0.12),))


def test_stamps_that_a_muxer_gave_in_decoding_order_are_sorted():
    timeline = clock([0, 40, 80, 120]).timeline_from_survey(survey([0, 80, 40, 120]))
    assert list(timeline.decoded) == [0, 1, 2, 3]


def test_no_frame_or_an_absurd_length_is_an_error():
    with pytest.raises(VideoError, match="no frame"):
        clock([0]).timeline_from_survey(survey([]))
    with pytest.raises(VideoError, match="absurd"):
        clock([0, 2**62]).timeline_from_packets(0)
