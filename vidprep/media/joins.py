"""This module finds the signs that a stream was joined from parts by stream copy.

At a join, a decoder may drop frames or give them in another order than their timestamps say. Only a
decode from the start can then tell which frames there are.
"""

import heapq
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from vidprep.media.packets import NO_STAMP, OpenKeyframe, Packets


def _overlaps(packets: Packets) -> bool:
    """Tell whether a keyframe is to be shown before a picture that comes earlier in the stream."""
    latest = array("q", accumulate(packets.pts, max))
    return any(NO_STAMP != packets.pts[key] < latest[key] for key in packets.keyframes)


def _reorders_more_than(depth: int, stamps: Sequence[int]) -> bool:
    """Tell whether a decoder that holds back `depth` frames would give these out of order."""
    stamps = [stamp for stamp in stamps if stamp != NO_STAMP]
    held = sorted(stamps[:depth])
    given = [heapq.heappushpop(held, stamp) for stamp in stamps[depth:]] + sorted(held)
    return given != sorted(given)


def _carries_on(key: OpenKeyframe, frames_later: int) -> bool:
    """Tell whether a keyframe's numbers fit those of the packet that is shown so much earlier."""
    own, previous = key.own, key.previous
    if own is None or previous is None:
        return False
    if (
        own.frame
        and previous.frame
        and (own.frame.value - previous.frame.value) % own.frame.modulus > 1
    ):
        return False
    if own.order is None or previous.order is None:
        return True
    # An encoder counts each frame once, or twice for its two fields.
    steps = (1, 2) if own.frame else (1,)
    distance = own.order.value - previous.order.value
    return any((distance - step * frames_later) % own.order.modulus == 0 for step in steps)


def _breaks_an_open_gop(packets: Packets) -> bool:
    shown = sorted(packets.pts) if packets.open_keyframes else []
    for key in packets.open_keyframes:
        before, own = (
            bisect_left(shown, pts) for pts in packets.pts[key.position - 1 : key.position + 1]
        )
        # What precedes the first keyframe is not decoded, so it cannot be referred to.
        if key.position != packets.keyframes[0] and not _carries_on(key, own - before):
            return True
    return False


def is_joined(packets: Packets, codec: str, reorder_depth: int) -> bool:
    # An HEVC decoder keeps to the depth in its header, which a joined part may not share.
    is_misdeclared = codec == "hevc" and _reorders_more_than(reorder_depth, packets.pts)
    return is_misdeclared or _overlaps(packets) or _breaks_an_open_gop(packets)
