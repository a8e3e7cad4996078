"""Replaces planned frames with nearby keyframes, which decode without any other frame."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from vidprep.media.description import Snap
from vidprep.media.plan import Plan
from vidprep.media.probe import Probe
from vidprep.media.timeline import ROUNDING, Timeline


def usable_keyframes(source: Probe, timeline: Timeline) -> list[int]:
    """Return the frame numbers of the keyframes, or [] if the source cannot be sought safely."""
    predicted, packets = source.timeline, source.clock.packets
    is_confirmed = predicted and predicted.ticks == timeline.ticks
    if not (predicted and predicted.pts and is_confirmed and source.can_restart):
        return []
    stamps = {packets.pts[key] for key in packets.keyframes}
    return [number for number, stamp in enumerate(predicted.pts) if stamp in stamps]


def snapped(plan: Plan, timeline: Timeline, keyframes: Sequence[int], seconds: float) -> Plan:
    """Return the plan with frames replaced by keyframes up to `seconds` away, each used once."""
    frames, step, limit = list(plan.frames), 1 / plan.fps, Fraction(str(seconds))
    exact, offsets = set(frames), dict[int, Fraction]()
    # The frame that is on screen at a span's end belongs to the next shot, or the next chunk.
    is_last = plan.end + ROUNDING >= timeline.duration
    stop = len(timeline.ticks) if is_last else timeline.number_at(plan.end)
    for number in keyframes[bisect_left(keyframes, frames[0]) : bisect_left(keyframes, stop)]:
        time = timeline.ticks[number] * timeline.time_base
        k = min(max(0, round((time - plan.start) / step)), len(frames) - 1)
        offset = abs(time - plan.start - k * step)
        is_free = number not in exact or number == plan.frames[k]
        if is_free and offset <= limit and (k not in offsets or offset < offsets[k]):
            frames[k], offsets[k] = number, offset
    moved = [offset for k, offset in offsets.items() if frames[k] != plan.frames[k]]
    if not moved:
        return plan
    transform: Snap = {
        "op": "snap",
        "frames": len(moved),
        "largest_offset": round(float(max(moved)), 6),
    }
    return replace(plan, frames=frames, transforms=(*plan.transforms, transform))
