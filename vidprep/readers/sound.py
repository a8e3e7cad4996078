"""The reading of a stretch of an output's sound, with no more decoding than it needs."""

import math

import av
import av.filter
import numpy as np
from av.stream import Discard
from numpy.typing import NDArray

from vidprep.errors import VideoError, cause
from vidprep.media.container import Input, open_mp4_index
from vidprep.media.graph import drain

Waveform = NDArray[np.float32]
# An AAC frame needs the one before it, and a resampler the samples on both sides.
_SAMPLES_BEFORE, _SAMPLES_AFTER = 1024 + 512, 128
_LARGEST_STEP = 441


def _decode(video: Input, start: float, end: float) -> av.AudioFrame | None:
    """Return the sound from a little before `start` to a little after `end`, as one frame."""
    with open_mp4_index(video) as container:
        if not container.streams.audio:  # The source's sound ended before this output began.
            return None
        stream, samples, first = container.streams.audio[0], av.AudioFifo(), None
        container.streams.video[0].discard = Discard.all
        decoder = stream.codec_context
        decoder.thread_count, decoder.options = 1, {"err_detect": "explode"}
        if (seek_to := int(start * stream.rate) - _SAMPLES_BEFORE) > 0:
            container.seek(seek_to, stream=stream)
        for packet in container.demux(stream):
            if packet.pts is None or packet.pts > end * stream.rate + _SAMPLES_AFTER:
                break
            for frame in decoder.decode(packet):
                first, frame.pts = frame.pts if first is None else first, None
                samples.write(frame)
    if whole := samples.read():
        whole.pts = first
    return whole


def _resampled(mono: Waveform, old_rate: int, rate: int) -> Waveform:
    # PyAV's own resampler starts threads, on which a process that is forked later hangs.
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(sample_rate=old_rate, format="fltp", layout="mono"),
        graph.add("aresample", str(rate)),
        graph.add("abuffersink"),
    ).configure()
    frame = av.AudioFrame.from_ndarray(mono[None], "fltp", "mono")
    frame.rate = old_rate
    graph.push(frame)
    graph.push(None)
    pieces = [np.asarray(piece.to_ndarray()[0], np.float32) for piece in drain(graph)]
    return np.concatenate([mono[:0], *pieces])


def read_sound(video: Input, start: float, count: int, rate: int) -> Waveform:
    """Return `count` mono samples at `rate` from `start` seconds on, or fewer if the sound ends."""
    try:
        if not (whole := _decode(video, start, start + count / rate)):
            return np.zeros(0, np.float32)
        mono = whole.to_ndarray().mean(axis=0, dtype=np.float32)
        begin = whole.pts or 0
        if whole.rate != rate:
            # From a sample that both rates share, the result is that of resampling the whole file.
            step = whole.rate // math.gcd(whole.rate, rate)
            skip = -begin % step if step <= _LARGEST_STEP < len(mono) else 0
            mono, begin = _resampled(mono[skip:], whole.rate, rate), begin + skip
    except av.FFmpegError as error:
        raise VideoError("bad-output", f"its sound cannot be decoded: {cause(error)}") from None
    first = max(0, round((start - begin / whole.rate) * rate))
    return np.asarray(mono[first : first + count].clip(-1, 1), np.float32)
