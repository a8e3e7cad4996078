"""Detection of streams that were concatenated from parts by stream copy.

At a join, a decoder may drop frames or give them in another order than their timestamps say. Only a
decode from the start can then tell which frames there are.
"""

import heapq
import statistics
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

from vidprep.media.packets import NO_STAMP, GopEnds, OpenKeyframe, Packets

# If a frame lasts more ticks than this, a step of one tick can only be a muxer's repair.
_FINE_TIME_BASE = 250


def _overlaps(packets: Packets) -> bool:
    """Tell whether a keyframe is to be shown before a picture that comes earlier in the stream."""
    latest = array("q", accumulate(packets.pts, max))
    return any(NO_STAMP < packets.pts[key] < latest[key] for key in packets.keyframes)


def _reorders_more_than(depth: int, stamps: Sequence[int]) -> bool:
    """Tell whether putting `stamps` in order needs a reorder buffer deeper than `depth`."""
    stamps = [stamp for stamp in stamps if stamp != NO_STAMP]
    held = sorted(stamps[:depth])
    given = [heapq.heappushpop(held, stamp) for stamp in stamps[depth:]] + sorted(held)
    return given != sorted(given)


def _continues_numbering(key: OpenKeyframe, frames_later: int) -> bool:
    """Tell whether a keyframe's POC and frame_num continue from the packet before it."""
    current, previous = key.numbers, key.previous
    if current is None or previous is None:
        return False
    frame, before = current.frame, previous.frame
    if frame and before and (frame.value - before.value) % frame.modulus > 1:
        return False
    if current.order is None or previous.order is None:
        return True
    # An encoder counts each frame once, or twice for its two fields.
    steps = (1, 2) if current.frame else (1,)
    distance = current.order.value - previous.order.value
    return any((distance - step * frames_later) % current.order.modulus == 0 for step in steps)


def _breaks_an_open_gop(packets: Packets, shown: Sequence[int]) -> bool:
    for key in packets.open_keyframes:
        before = bisect_left(shown, packets.pts[key.position - 1])
        at_key = bisect_left(shown, packets.pts[key.position])
        # What precedes the first keyframe is not decoded, so it cannot be referred to.
        if key.position != packets.keyframes[0] and not _continues_numbering(key, at_key - before):
            return True
    return False


def _has_part_starting_mid_gop(packets: Packets, shown: Sequence[int], step: int) -> bool:
    """Tell whether a part that starts mid-GOP was appended, which HEVC's decoder drops silently."""

    def fits(ends: GopEnds, poc_step: int) -> bool:
        first, last = packets.pts[ends.first], packets.pts[ends.last]
        # A cut leaves frames out at its end, and a variable rate leaves time out.
        by_count = bisect_left(shown, last) - bisect_left(shown, first)
        distances = by_count, round((last - first) / step)
        value, modulus = ends.distance
        return any((value - poc_step * frames) % modulus == 0 for frames in distances)

    return not any(all(fits(ends, count) for ends in packets.gop_ends) for count in (1, 2))


def is_joined(packets: Packets, codec: str, reorder_depth: int) -> bool:
    shown = sorted(packets.pts)
    steps = [after - before for before, after in pairwise(shown)] or [1]
    return (
        # These decoders keep to the depth in the header, which a joined part may not share.
        (codec in ("hevc", "mpeg4") and _reorders_more_than(reorder_depth, packets.pts))
        # A muxer repairs a backward timestamp by setting it one tick after the previous one.
        or (1 in steps and max(steps) > _FINE_TIME_BASE)
        or packets.steps_back()
        or _overlaps(packets)
        or _breaks_an_open_gop(packets, shown)
        or _has_part_starting_mid_gop(packets, shown, statistics.median_high(steps) or 1)
    )
