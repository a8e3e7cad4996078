"""This module cuts and shifts a source's sound to match an output's picture."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction

import av
import av.filter
from av.container import InputContainer, OutputContainer

from vidprep.media.container import open_container, packets_of
from vidprep.media.graph import drain
from vidprep.media.probe import Probe

_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_AAC_FRAME = 1024
_SEEK_MARGIN = 2
_JUMP_SECONDS = 10


class AudioTrack:
    """An AudioTrack writes a stretch of the source's main sound track into an output, as AAC."""

    def __init__(self, probe: Probe, output: OutputContainer, start: float, length: float) -> None:
        self._output = output
        self._source = open_container(probe.video, quick=False)
        best = self._source.streams.best("audio")
        self.exists = isinstance(best, av.AudioStream) and best.codec_context is not None
        self._frames: Generator[av.AudioFrame, None, None] | None = None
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
            frame = next(self._frames, None)
            if frame is None:
                self._frames = None
            else:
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
    """Yield each frame of sound with its time in the output."""
    stream.codec_context.thread_count = 1
    offset, due = -probe.origin - start, -start
    if start > _SEEK_MARGIN and not probe.clock.closes_gaps:
        with suppress(av.FFmpegError):
            container.seek(int((probe.origin + start - _SEEK_MARGIN) * av.time_base))
    is_first = True
    for packet in packets_of(container, stream):
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            continue
        for frame in frames:
            time = due if frame.time is None else frame.time + offset
            if probe.clock.closes_gaps and not is_first and not -0.1 < time - due < _JUMP_SECONDS:
                offset, time = offset + due - time, due
            is_first, due = False, time + frame.samples / frame.sample_rate
            if due > 0:
                yield time, frame


def _resampled(
    timed: Iterator[tuple[float, av.AudioFrame]], rate: int, layout: str, length: float
) -> Generator[av.AudioFrame, None, None]:
    """Yield gapless sound from time 0, with silence where the source has none."""
    uniform, source_format = None, None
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

    with suppress(av.EOFError):  # The trim closes the graph.
        for time, frame in timed:
            if time > length:
                break
            own_format = (frame.format.name, frame.layout.name, frame.sample_rate)
            if uniform is None or own_format != source_format:
                uniform, source_format = av.AudioResampler("fltp", layout, rate), own_format
            frame.pts = None
            position = round(time * rate)
            for piece in uniform.resample(frame):
                piece.pts, piece.time_base = position, Fraction(1, rate)
                position += piece.samples
                graph.push(piece)
                yield from results()
        graph.push(None)
    yield from results()
