"""Trimming and resampling of a source's audio, in sync with an output's video."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
import av.filter
from av.container import InputContainer, OutputContainer

from vidprep.media.container import check_memory, open_container, packets_of
from vidprep.media.graph import drain
from vidprep.media.probe import Probe
from vidprep.media.timeline import JUMP_SECONDS, Splice

_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_AAC_FRAME = 1024
_SEEK_MARGIN = 2
_OVERLAP_SECONDS = 0.3


class AudioTrack:
    """A writer of `length` seconds of the source's main audio, from `start`, to an AAC stream."""

    def __init__(self, probe: Probe, output: OutputContainer, start: float, length: float) -> None:
        self._output = output
        self._source = open_container(probe.video, quick=False)
        best = self._source.streams.best("audio")
        self.exists = isinstance(best, av.AudioStream) and best.codec_context is not None
        self._frames: Iterator[av.AudioFrame] | None = None
        self._written = 0
        if not self.exists:
            return
        assert isinstance(best, av.AudioStream)
        self._rate = best.codec_context.rate if best.codec_context.rate in _AAC_RATES else 48000
        layout = "mono" if best.codec_context.channels == 1 else "stereo"
        self._stream = output.add_stream("aac", rate=self._rate, layout=layout)
        self._stream.codec_context.thread_count = 1
        timed = _timed_frames(self._source, best, probe, start)
        self._frames = _resampled(timed, self._rate, layout, length)

    def write_until(self, seconds: float) -> None:
        while self._frames and self._written < seconds * self._rate:
            if (frame := next(self._frames, None)) is None:
                return
            frame.pts, frame.time_base = self._written, Fraction(1, self._rate)
            self._written += frame.samples
            self._output.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self.write_until(float("inf"))
        if self.exists:
            self._output.mux(self._stream.encode(None))

    def close(self) -> None:
        self._frames = None
        self._source.close()


def _timed_frames(
    container: InputContainer, stream: av.AudioStream, probe: Probe, start: float
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield each audio frame with its output time in seconds, shifted at splices like the video."""
    stream.codec_context.thread_count = 1
    splices = deque(probe.timeline.splices if probe.timeline else ())
    if start > _SEEK_MARGIN and not probe.clock.closes_gaps and not splices:
        with suppress(av.FFmpegError):
            container.seek(int((probe.origin + start - _SEEK_MARGIN) * av.time_base))
    offset, due = -probe.origin - start, None
    for packet in packets_of(container, stream):
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            check_memory()
            continue
        for frame in frames:
            stamp = frame.time
            if stamp is None:
                stamp = probe.origin if due is None else due
            has_jumped = due is not None and not -0.1 < stamp - due < JUMP_SECONDS
            if splices and _reaches(splices[0], stamp, has_jumped, offset + start):
                offset = splices[0].time - splices.popleft().stamp - start
            elif has_jumped and due is not None and probe.clock.closes_gaps:
                offset += due - stamp  # Only the audio's timestamps have jumped.
            due = stamp + frame.samples / frame.sample_rate
            if due + offset > 0:
                yield stamp + offset, frame


def _reaches(splice: Splice, stamp: float, has_jumped: bool, offset: float) -> bool:
    """Tell whether the audio frame at `stamp` seconds lies past the video's timestamp jump."""
    if has_jumped:
        return abs(stamp - splice.stamp) < JUMP_SECONDS
    # Where the video's parts overlap only slightly, the audio's timestamps do not jump.
    return stamp >= splice.stamp and abs(splice.time - splice.stamp - offset) < _OVERLAP_SECONDS


def _resampled(
    timed: Iterator[tuple[float, av.AudioFrame]], rate: int, layout: str, length: float
) -> Iterator[av.AudioFrame]:
    """Yield `length` seconds at most of gapless audio from time 0, with silence in the gaps."""
    resampler, source_format = None, None
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(
            sample_rate=rate, format="fltp", layout=layout, time_base=Fraction(1, rate)
        ),
        graph.add("aresample", "async=1:min_hard_comp=0.02:first_pts=0"),
        graph.add("atrim", end_sample=str(max(1, round(length * rate)))),
        graph.add("asetnsamples", n=str(_AAC_FRAME), p="0"),
        graph.add("abuffersink"),
    ).configure()

    def results() -> Iterator[av.AudioFrame]:
        return (frame for frame in drain(graph) if isinstance(frame, av.AudioFrame))

    with suppress(av.EOFError):  # atrim closes the graph once it has enough samples.
        for time, frame in timed:
            if time > length:
                break
            frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
            if resampler is None or frame_format != source_format:
                resampler, source_format = av.AudioResampler("fltp", layout, rate), frame_format
            frame.pts = None
            position = round(time * rate)
            for piece in resampler.resample(frame):
                piece.pts, piece.time_base = position, Fraction(1, rate)
                position += piece.samples
                graph.push(piece)
                yield from results()
        graph.push(None)
    yield from results()
