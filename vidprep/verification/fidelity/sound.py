"""The check that an output's sound is there, is its source's, and is in time with the picture."""

from contextlib import suppress

import av
import numpy as np
from numpy.typing import NDArray

from vidprep.manifest.records import Done
from vidprep.media.container import open_container
from vidprep.media.description import by_operation

Samples = NDArray[np.float32]
Excerpts = dict[float, Samples]
"""Short stretches of an output's sound, by their start time in seconds."""
_RATE, _SECONDS, _SEARCH_SECONDS, _SEEK_MARGIN = 8000, 1.0, 1.0, 3.0
_ALIKE, _SILENT, _LOUDER, _LEAST_TOLERANCE = 0.6, 0.002, 8, 0.03


def _sound(path: str, start: float, seconds: float) -> Samples | None:
    """Return mono samples from `start` seconds into the container, or None if it has no audio."""
    samples = np.zeros(round(seconds * _RATE), np.float32)
    with open_container(path, quick=False) as container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
            return None
        start += (container.start_time or 0) / av.time_base
        if start - _SEEK_MARGIN > (container.start_time or 0) / av.time_base:
            container.seek(int((start - _SEEK_MARGIN) * av.time_base))
        resampler, at = av.AudioResampler("flt", "mono", _RATE), None
        for packet in container.demux(stream):
            with suppress(av.FFmpegError, ValueError):  # A damaged packet leaves silence.
                for frame in stream.codec_context.decode(packet):
                    stamped = round(((frame.time or 0) - start) * _RATE)
                    # Stamps are rounded, so they count only at the start and at a gap.
                    if at is None or (frame.time is not None and abs(stamped - at) > _RATE / 50):
                        at = stamped
                    frame.pts = None
                    for piece in resampler.resample(frame):
                        part = piece.to_ndarray()[0][max(0, -at) : max(0, len(samples) - at)]
                        samples[max(0, at) : max(0, at) + len(part)] = part
                        at += piece.samples
            if at is not None and at >= len(samples):
                break
    return samples


def _span(record: Done) -> tuple[float, float]:
    trim = by_operation(record.transforms).get("trim")
    return (trim["start"], trim["end"]) if trim else (0, record.before.duration)


def sample_sound(path: str, record: Done) -> Excerpts:
    """Return the first, middle and last second of an output's sound, as zeros if it has none."""
    start, end = _span(record)
    seconds = min(_SECONDS, end - start)
    places = {round(share * (end - start - seconds), 3) for share in (0, 0.5, 1)}
    found = {place: _sound(path, place, seconds) for place in sorted(places)}
    silence = np.zeros(round(seconds * _RATE), np.float32)
    return {place: silence if samples is None else samples for place, samples in found.items()}


def _likeness(excerpt: Samples, around: Samples) -> NDArray[np.float64]:
    """Return the normalised correlation of an excerpt with a longer sound, at each shift."""
    count, size = len(excerpt), len(around) + len(excerpt)
    spectrum = np.fft.rfft(around, size) * np.conj(np.fft.rfft(excerpt, size))
    sums = np.concatenate([[0], np.cumsum(np.square(around, dtype=float))])
    energies = (sums[count:] - sums[:-count]) * float(excerpt @ excerpt)
    products = np.fft.irfft(spectrum, size)[: len(energies)]
    return np.asarray(products / np.sqrt(np.maximum(energies, 1e-9)), float)


def _are_as_loud(*sounds: Samples) -> bool:
    """Tell whether two sounds are about equally loud in each third. Downmixes differ a little."""
    one, other = ([part.std() + _SILENT for part in np.array_split(each, 3)] for each in sounds)
    return all(1 / _LOUDER < a / b < _LOUDER for a, b in zip(one, other, strict=True))


def sound_problem(source: str, record: Done, excerpts: Excerpts) -> str | None:
    """Return what is wrong with an output's sound, given its `excerpts`, or None."""
    start, reach = _span(record)[0], round(_SEARCH_SECONDS * _RATE)
    near = round(max(1 / record.before.fps, _LEAST_TOLERANCE) * _RATE)
    # After a jump, the source's own timestamps do not say where a moment of the output is.
    has_jump = not {"timestamp-jump", "out-of-order"}.isdisjoint(record.warnings)
    for place, excerpt in excerpts.items():
        if len(excerpt) < _RATE / 10 or (has_jump and start + place):
            continue
        moment = (record.start_offset or 0) + start + place - _SEARCH_SECONDS
        if (around := _sound(source, moment, len(excerpt) / _RATE + 2 * _SEARCH_SECONDS)) is None:
            around = np.zeros(len(excerpt) + 2 * reach, np.float32)
        if max(excerpt.std(), around[reach:-reach].std()) < _SILENT:
            continue
        if not excerpt.any():
            return f"its sound at {place:g} s is missing"
        likeness = _likeness(excerpt, around)
        if likeness[max(0, reach - near) : reach + near + 1].max() <= _ALIKE < likeness.max():
            shift = (int(likeness.argmax()) - reach) / _RATE * 1000
            return f"its sound is {abs(shift):.0f} ms {'early' if shift > 0 else 'late'}"
        if likeness.max() <= _ALIKE or not _are_as_loud(excerpt, around[reach:-reach]):
            return f"its sound at {place:g} s is not the source's"
    return None
