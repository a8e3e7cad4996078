"""Decoding of a source's wanted frames with PyAV, skipping as much else as is safe."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from typing import Any

import av
from av.video.frame import PictureType

from vidprep.errors import ReadError
from vidprep.media import av1
from vidprep.media.container import (
    check_memory,
    is_cut_jpeg,
    is_damage,
    logged_errors,
    open_video,
    packets_of,
)
from vidprep.media.packets import NO_STAMP, Packets
from vidprep.media.probe import Probe
from vidprep.media.timeline import Survey, Timeline

NumberedFrames = Generator[tuple[int, av.VideoFrame], None, None]
"""Generator of (source frame number, frame) pairs, in ascending order."""

SEEK_DISTANCE = 500
"""Distance in packets below which reading on is as fast as seeking."""
_SEEK_DISTANCE_WITH_INDEX = 50
_BATCH_PIXELS = 1_000_000


class TimelineMismatch(Exception):
    """Error for decoded frames that differ from the timeline predicted for them."""


def runs_of_packets(packets: Packets, wanted_pts: set[int]) -> list[range]:
    """Return the packet index ranges to decode, each from a keyframe to a wanted packet."""
    runs: list[range] = []
    for index, pts in enumerate(packets.pts):
        if pts not in wanted_pts or index in packets.hidden:
            continue
        key = bisect_right(packets.keyframes, index) - 1
        # A leading picture of an open GOP refers back to the GOP before.
        while key >= 0 and packets.pts[packets.keyframes[key]] > pts:
            key -= 1
        start = packets.keyframes[key] if key >= 0 else 0
        while runs and start <= runs[-1].stop:
            start = min(start, runs.pop().start)
        runs.append(range(start, index + 1))
    return runs


class _Cursor:
    """A decoder and forward reader of a stream's packets by index, which seeks across long gaps."""

    def __init__(self, probe: Probe, threads: int, stack: ExitStack) -> None:
        self._probe, self._threads, self._stack = probe, threads, stack
        self._packets = probe.clock.packets
        self._can_seek = True
        self._open()

    def _open(self) -> None:
        self._stack.close()
        opened = open_video(self._probe.video, threads=self._threads)
        self._container, self._stream = self._stack.enter_context(opened)
        self.decoder = self._stream.codec_context
        # These decoders conceal errors by default. A camera's Motion JPEG may have harmless ones.
        codec = self._probe.clock.codec
        if codec == "hevc" or (codec == "mjpeg" and self._probe.is_output):
            self.decoder.options = {"err_detect": "explode"}
        self._reader = packets_of(self._container, self._stream)
        self._next = 0

    def _seek(self, index: int) -> av.Packet[Any] | None:
        """Seek to the keyframe at packet `index` and return it, or None if the seek misses."""
        pts, dts = self._packets.pts[index], self._packets.dts[index]
        # Some demuxers seek by DTS, and some by PTS. Given the DTS, MP4's lands a GOP too early.
        targets = [pts if dts == NO_STAMP else dts]
        for target in [pts, *targets] if self._probe.demuxer == "mov" else targets:
            with suppress(av.FFmpegError):
                self._container.seek(target, stream=self._stream)
                self._reader = packets_of(self._container, self._stream)
                for packet in self._reader:
                    if packet.pts == pts and packet.is_keyframe:
                        return packet
                    if packet.pts is not None and packet.pts > pts:
                        break
        return None

    def advance(self, run: range) -> Iterator[av.Packet[Any]]:
        """Move to `run` and return an iterator over its packets. `decoder` may be replaced."""
        first = None
        distance = _SEEK_DISTANCE_WITH_INDEX if self._probe.demuxer == "mov" else SEEK_DISTANCE
        if self._can_seek and run.start - self._next > distance:
            first = self._seek(run.start)
            if first is None:
                self._can_seek = False
                self._open()
        if first is None:
            first = next(islice(self._reader, run.start - self._next, None), None)
        self._next = run.stop
        return self._checked(first, run)

    def _checked(self, packet: av.Packet[Any] | None, run: range) -> Iterator[av.Packet[Any]]:
        for index in run:
            if index != run.start:
                packet = next(self._reader, None)
            if packet is None or self._packets.pts[index] not in (packet.pts, NO_STAMP):
                raise TimelineMismatch
            yield packet

    def decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        """Decode a packet. Raise TimelineMismatch on an error, damage or a new aspect ratio."""
        try:
            frames = self.decoder.decode(packet)
        except av.FFmpegError:
            raise TimelineMismatch from None
        for frame in frames:
            if frame.is_corrupt or not self._probe.format.has_shape(frame.width, frame.height):
                raise TimelineMismatch
        return frames


def _decode_wanted(
    probe: Probe, pts: Sequence[int], wanted: Sequence[int], threads: int
) -> NumberedFrames:
    numbers = {pts[number]: number for number in wanted}
    packets = probe.clock.packets
    due = iter(wanted)
    with ExitStack() as stack:
        cursor = _Cursor(probe, threads, stack)
        for run in runs_of_packets(packets, set(numbers)):
            latest, is_unconfirmed = NO_STAMP, run.start > 0 and run.start not in packets.hidden
            for frame in _decode_run(cursor, run, numbers if probe.can_skip_frames else None):
                stamp = _stamp(frame)
                if stamp <= latest:
                    raise TimelineMismatch
                # A container may flag any packet, so the decoder must confirm the keyframe.
                if is_unconfirmed and stamp >= packets.pts[run.start]:
                    if stamp != packets.pts[run.start] or frame.pict_type != PictureType.I:
                        raise TimelineMismatch
                    is_unconfirmed = False
                latest = stamp
                if stamp in numbers:
                    if numbers[stamp] != next(due, None):
                        raise TimelineMismatch
                    yield numbers[stamp], frame
    if next(due, None) is not None:
        raise TimelineMismatch


def _decode_run(
    cursor: _Cursor, run: range, only: dict[int, int] | None
) -> Iterator[av.VideoFrame]:
    packets = cursor.advance(run)
    decoder = cursor.decoder
    if only is not None and decoder.codec.canonical_name == "av1":
        packets, only = av1.needed_packets(packets, only), None
    for packet in packets:
        if only is not None:
            decoder.skip_frame = "DEFAULT" if packet.pts in only else "NONREF"
        yield from cursor.decode(packet)
    yield from cursor.decode(None)
    decoder.flush_buffers()


def _decode_all(probe: Probe, timeline: Timeline, threads: int) -> NumberedFrames:
    """Yield every frame of the source. Raise TimelineMismatch if they differ from `timeline`."""
    count = 0
    with ExitStack() as stack:
        everything = range(len(probe.clock.packets.pts))
        for frame in _decode_run(_Cursor(probe, threads, stack), everything, None):
            if count == len(timeline.ticks) or (timeline.pts and frame.pts != timeline.pts[count]):
                raise TimelineMismatch
            yield count, frame
            count += 1
    if count != len(timeline.ticks):
        raise TimelineMismatch


def _decode_tolerantly(probe: Probe) -> Iterator[av.VideoFrame | None]:
    """Yield each frame, or None for a decoding error. One thread keeps the damage reproducible."""
    packets = probe.clock.packets
    slots = None if packets.reliable_pts() else probe.clock.slots()
    stamps = iter(slots[0] if slots else ())
    left = len(packets.pts)
    with open_video(probe.video) as (container, stream):
        for packet in chain(packets_of(container, stream), [None]):
            if packet is None and left:
                raise ReadError("unreadable", "the file's packets changed between two reads")
            left -= 1
            if slots and packet:  # The stand-in PTS links each frame to its packet.
                packet.pts = next(stamps, None)
            frames: Sequence[av.VideoFrame | None] = [None]
            if not (packet and probe.is_output and is_cut_jpeg(probe.clock.codec, packet)):
                with suppress(av.FFmpegError):
                    frames = stream.codec_context.decode(packet)
            if any(frame is None or frame.is_corrupt for frame in frames):
                check_memory(probe.format.width, probe.format.height)
            yield from frames


def survey(probe: Probe) -> Survey:
    """Decode the whole video despite errors, and return its frames' timestamps and any damage."""
    stamps, durations, keyframes = array("q"), array("q"), set()
    damaged = changes_shape = False
    with logged_errors() as log:
        for frame in _decode_tolerantly(probe):
            if is_logged := any(is_damage(message) for *_, message in log):
                check_memory(probe.format.width, probe.format.height)
            if stamps or not probe.clock.packets.starts_mid_gop:
                damaged |= frame is None or frame.is_corrupt or is_logged
            log.clear()
            if frame is not None:
                if frame.key_frame:
                    keyframes.add(len(stamps))
                stamps.append(_stamp(frame))
                durations.append(frame.duration or 0)
                changes_shape |= not probe.format.has_shape(frame.width, frame.height)
    return Survey(stamps, durations, damaged, frozenset(keyframes), changes_shape)


def true_timeline(probe: Probe) -> Timeline:
    """Return the timeline from the packets, or from a full decode if they are not reliable."""
    return probe.timeline or probe.clock.timeline_from_survey(survey(probe))


def _stamp(frame: av.VideoFrame) -> int:
    return NO_STAMP if frame.pts is None else frame.pts


def _decode_as_surveyed(probe: Probe, timeline: Timeline, survey: Survey) -> NumberedFrames:
    frames = (frame for frame in _decode_tolerantly(probe) if frame is not None)
    for number, stamp, frame in zip(timeline.decoded, survey.stamps, frames, strict=False):
        if _stamp(frame) != stamp:
            raise TimelineMismatch
        yield number, frame


def every_frame(probe: Probe, timeline: Timeline, *, threads: int = 1) -> NumberedFrames:
    if timeline.survey:
        return _decode_as_surveyed(probe, timeline, timeline.survey)
    return _decode_all(probe, timeline, threads)


def in_batches(frames: NumberedFrames) -> NumberedFrames:
    """Take a few frames at a time, so that each stage stays in the processor's caches."""
    batch, pixels = [], 0
    with closing(frames):
        for number, frame in frames:
            batch.append((number, frame))
            if (pixels := pixels + frame.width * frame.height) >= _BATCH_PIXELS:
                yield from batch
                batch, pixels = [], 0
    yield from batch


def only_wanted(
    frames: NumberedFrames, timeline: Timeline, wanted: Sequence[int]
) -> NumberedFrames:
    for number, frame in frames:
        at = bisect_left(wanted, number)
        if at < len(wanted) and wanted[at] == number:
            yield number, frame
        # Without a survey, decode to the end: only the total count confirms the frame numbers.
        if number >= wanted[-1] and timeline.survey:
            return


def wanted_frames(
    probe: Probe, timeline: Timeline, wanted: Sequence[int], *, threads: int = 1
) -> NumberedFrames:
    """Yield (number, frame) for sorted, distinct `wanted` numbers, or raise TimelineMismatch."""
    if timeline.pts and probe.can_restart:
        return _decode_wanted(probe, timeline.pts, wanted, threads)
    return only_wanted(every_frame(probe, timeline, threads=threads), timeline, wanted)
