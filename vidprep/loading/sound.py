"""The sound of a dataset's items, in time with their frames."""

import math
import shlex
from array import array
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import Stretch
from vidprep.errors import UsageError
from vidprep.manifest.records import Done
from vidprep.media.description import by_operation
from vidprep.readers.sound import Waveform
from vidprep.settings import checked

Read = Callable[[int, float, int, int], Waveform]
"""A function of an output's number, and of the start, count and rate of the samples to read."""


class Sound:
    """The settings for an item's `audio`, and the part of its source that each output covers."""

    def __init__(self, corpus: Corpus, rate: object, seconds: object) -> None:
        hertz = Annotated[int, Meta(ge=1000, le=192_000)]
        length = Annotated[float, Meta(gt=0, le=86400)]
        self._rate: int = checked("audio", rate, hertz, "a sample rate from 1000 to 192000")
        self._seconds = checked("audio_seconds", seconds, length | None, "above 0, and up to 86400")
        if not corpus.recipe.keep_audio:
            words = "vidprep", "compress", corpus.header.source_root, "-o", str(corpus.out)
            advice = f"run {shlex.join(words)} --keep-audio --overwrite"
            advice += ", with its --list and columns" if corpus.layout.has_segments else ""
            raise UsageError(f"{corpus.out} was made without sound. To add it, {advice}")
        self._starts, self._ends, self._rates = array("d"), array("d"), array("d")
        self._has_sound = array("b")

    def add(self, record: Done) -> None:
        """Take note of the next output."""
        steps = by_operation(record.transforms)
        self._starts.append(steps["trim"]["start"] if "trim" in steps else 0)
        self._ends.append(steps["trim"]["end"] if "trim" in steps else record.before.duration)
        self._rates.append(record.before.fps)
        self._has_sound.append("audio" in steps)

    def fields(self, item: Stretch, times: Any, stride: int | None, read: Read) -> dict[str, Any]:
        """Return `audio` and `audio_length`, with a row for each clip's row of frame `times`.

        A dense clip, which has a `stride`, has its own stretch. Any other has the whole item's.
        """
        start = max(item.start, self._starts[item.first])
        end = min(item.end, self._ends[item.stop - 1])
        stretches = [(start, end)] * len(times)
        if stride:
            step = stride / self._rates[item.first]  # The last frame lasts this long.
            stretches = [(float(row[0]), min(end, float(row.max()) + step)) for row in times]
        counts = [max(0, round((last - first) * self._rate)) for first, last in stretches]
        # At a constant rate, all dense clips then have one length, even those of a short video.
        usual = round(times.shape[1] * step * self._rate) if stride else 0
        width = usual if max(counts) <= usual + self._rate / 50 and stride else max(counts)
        width = round(self._seconds * self._rate) if self._seconds else width
        audio = np.zeros((len(times), width), np.float32)
        lengths = np.zeros(len(times), np.int64)
        for row, stretch in enumerate(stretches):
            if (earlier := stretches.index(stretch)) < row:
                audio[row], lengths[row] = audio[earlier], lengths[earlier]
            elif self._has_sound[item.first]:
                lengths[row] = self._fill(audio[row, : counts[row]], item, stretch[0], read)
        return {"audio": audio, "audio_length": lengths}

    def _fill(self, samples: Waveform, item: Stretch, start: float, read: Read) -> int:
        """Write the sound from `start` on, chunk by chunk, and return where its last sample is."""
        filled = 0
        for at in range(item.first, item.stop):
            first = max(0, round((self._starts[at] - start) * self._rate))
            stop = min(len(samples), math.ceil((self._ends[at] - start) * self._rate))
            if first < stop:
                piece = read(at, max(0, start - self._starts[at]), stop - first, self._rate)
                samples[first : first + len(piece)] = piece
                filled = first + len(piece) if len(piece) else filled
        return filled
