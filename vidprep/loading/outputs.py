"""Outputs is the flat index of a corpus's finished files, and reads frames from them."""

import hashlib
import os
from array import array
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vidprep.compression.mixture import unmixed
from vidprep.errors import UsageError, VideoError, cause
from vidprep.loading.columns import Texts
from vidprep.manifest.header import Header
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import Record
from vidprep.media.container import Input, open_video
from vidprep.media.timeline import ROUNDING
from vidprep.readers.cropping import Cropping
from vidprep.readers.frame_reader import Pixels, read_output
from vidprep.sources.file_types import archive_kind, enclosing_archives
from vidprep.storage.ranges import ranged_file
from vidprep.storage.store import WHOLE_FILE, Store

Times = NDArray[np.float64]
# Where a frame's time in the source comes from: the output's rate, its timestamps, or stored times.
_EVEN, _STAMPED = -1, -2
# A rate that was rounded must not put a frame's own start into the frame before.
_SLACK_FRAMES = 0.02


class Outputs:
    """Outputs numbers the finished records from 0. Those of one source follow each other."""

    def __init__(self, out: Store, header: Header) -> None:
        self.out, self._names = out, Texts()
        self.failed = Texts()
        """These sources have a failed record. `failures` is their number."""
        self.failures = 0
        self._frames, self._bytes, self._offsets = array("i"), array("q"), array("q")
        self._hashes, self._timing, self._times = array("I"), array("q"), array("d")
        self._rates, self._source_rates, self.starts = array("d"), array("f"), array("d")
        self.spans = array("d")
        """This holds each record's start and end in turn, unless the outputs are whole videos."""
        recipe = header.known_recipe()
        self._ends_on_last_frame = recipe.spacing == "first-to-last"
        self._has_every_frame, self._has_player_clock = not recipe.rate, recipe.clock == "player"
        self._is_cut, self._has_archives = header.layout != "whole", header.keep_archives
        for record in unmixed(read_records(out), out, header):
            if record.after:
                self._add(record)
            else:
                self.failed.append(record.source_name)
                self.failures += 1

    def __len__(self) -> int:
        return len(self._frames)

    def _add(self, record: Record) -> None:
        assert record.before and record.after
        source, output, after = record.source_name, record.output_name or "", record.after
        shared = len(stem) if output.startswith(stem := source.rpartition(".")[0]) else 0
        self._names.append(f"{source[:shared]}\0{source[shared:]}\0{output[shared:]}")
        self._frames.append(after.frames)
        self._bytes.append(after.bytes)
        self._hashes.append(int((after.sha256 or "0")[:8], 16))
        self._rates.append(after.fps)
        self._source_rates.append(record.before.fps)
        steps = {step["op"]: step for step in record.transforms}
        start, shown = steps.get("trim", {}).get("start", 0), record.source_frames
        if shown and self._has_every_frame:  # Such a segment begins with a whole frame.
            first = shown[0] / record.before.fps
            start = first if 0 <= start - first + 0.001 < 1 / after.fps + 0.001 else start
        self.starts.append(start)
        if record.source_times or (shown and (self._ends_on_last_frame or "snap" in steps)):
            self._timing.append(len(self._times))
            self._times.extend(record.source_times or (n / record.before.fps for n in shown or ()))
        else:
            self._timing.append(_STAMPED if "variable-rate" in record.warnings else _EVEN)
        if self._is_cut:
            self.spans.extend(record.span or (0, record.before.duration))
        if self._has_archives:
            if record.output_offset and archive_kind(enclosing_archives(output)[0]) == "tar.gz":
                raise UsageError(f"{output} is in a gzipped tar, which cannot be read out of order")
            self._offsets.append(record.output_offset or 0)

    def names(self, at: int) -> tuple[str, str]:
        """Return the names of a record's source and of its output."""
        stem, source, output = self._names[at].split("\0")
        return stem + source, stem + output

    def rate(self, at: int) -> float:
        return self._rates[at]

    def duration(self, at: int) -> float:
        """Return about how much of the source an output covers, in seconds."""
        if self._timing[at] >= 0 and self._ends_on_last_frame:
            return float(self.times(at)[-1] + 1 / self._source_rates[at] - self.starts[at])
        return self._frames[at] / self._rates[at]

    def listed_ahead(self, at: int) -> float:
        """Return how far the clock that a segment was listed by runs ahead of the picture's."""
        return self.spans[2 * at] - self.starts[at] if self._has_player_clock else 0

    def times(self, at: int) -> Times:
        """Return the time in the source of each frame of an output."""
        count, timing = self._frames[at], self._timing[at]
        if timing >= 0:
            return np.array(self._times[timing : timing + count])
        if timing == _EVEN:
            return self.starts[at] + np.arange(count, dtype=np.float64) / self._rates[at]
        with open_video(self._video(at)) as (_, stream):
            stamps = np.array([entry.timestamp for entry in stream.index_entries], np.float64)
            return self.starts[at] + stamps * float(stream.time_base or 0)

    def source_frames(self, at: int, times: Times) -> NDArray[np.int64]:
        """Return the source frame at each of an output's `times`, by the source's mean rate."""
        if self._has_every_frame:
            return np.arange(len(times))
        return ((times + float(ROUNDING)) * self._source_rates[at] + _SLACK_FRAMES).astype(np.int64)

    def _video(self, at: int) -> Input:
        name, size = self.names(at)[1], self._bytes[at]
        offset = self._offsets[at] if self._has_archives else 0
        if not offset and (path := self.out.local_path(name)):
            if (found := os.path.getsize(path)) != size:
                raise VideoError("bad-output", f"it has {found:,} bytes, and should have {size:,}")
            return path
        file = enclosing_archives(name)[0] if offset else name

        def read_range(start: int, end: int) -> bytes:
            return self.out.read_range(file, offset + start, offset + end)

        if size > WHOLE_FILE:
            return partial(ranged_file, read_range, size)
        data = read_range(0, size)
        if int(hashlib.sha256(data).hexdigest()[:8], 16) != self._hashes[at]:
            raise VideoError("bad-output", "its hash differs from the manifest's")
        return data

    def read(self, at: int, numbers: list[int], cropping: Cropping) -> Pixels:
        try:
            return read_output(self._video(at), numbers, cropping)
        except IndexError:
            raise VideoError("bad-output", "it has fewer frames than the manifest says") from None

    def error(self, at: int, error: VideoError | OSError) -> VideoError:
        """Return an error that names the output which it is about."""
        kind = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
        kind = error.kind if isinstance(error, VideoError) else kind
        return VideoError(kind, f"{self.out}/{self.names(at)[1]}: {cause(error)}")
