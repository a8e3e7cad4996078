"""This module finds the output frame for a time in the source, whose frame rate may vary."""

import logging
import math
from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from vidprep.errors import UsageError, VidprepError
from vidprep.manifest.header import Header
from vidprep.manifest.records import Record
from vidprep.sources.fetching import Fetcher
from vidprep.sources.finding import SourceFinder
from vidprep.sources.root import open_source
from vidprep.storage.run_id import new_run_id

if TYPE_CHECKING:
    from vidprep.media.timeline import Timeline

logger = logging.getLogger("vidprep")
SLACK_SECONDS = 1
"""Datasets round their times and their frame numbers separately."""


class SourceTimes:
    """SourceTimes reads a source's timestamps only where its record does not settle them."""

    def __init__(self, header: Header) -> None:
        self._root, self._keeps_timing = header.source_root, header.known_recipe().fps == "source"
        self._timeline = lru_cache(maxsize=256)(self._read_timeline)
        self._has_warned = False

    def _read_timeline(self, name: str, size: int) -> "Timeline | None":
        from vidprep.media.decode import true_timeline  # Late, since it needs PyAV.
        from vidprep.media.probe import probe

        with (
            suppress(VidprepError),
            closing(Fetcher(open_source(self._root), new_run_id())) as fetcher,
        ):
            if (file := SourceFinder(fetcher).find(name)) and file.size == size:
                with fetcher.local(file) as path:
                    return true_timeline(probe(path))
        return None

    def _clock(self, record: Record) -> Callable[[int], float]:
        """Return a function that gives the time of each of a source's frames."""
        assert record.before
        rate, varies = record.before.fps, "variable-rate" in record.warnings
        if not self._keeps_timing or varies or record.span:
            if timeline := self._timeline(record.source_name, record.before.bytes):
                return lambda number: float(timeline.ticks[number] * timeline.time_base)
            if varies:
                raise UsageError(f"the rate of {record.source} varies, and it is gone or changed")
            if not self._has_warned:
                logger.warning("%s is gone or changed, so its rate is taken as even", record.source)
                self._has_warned = True
        return lambda number: number / rate

    def output_frame(self, record: Record, seconds: float) -> int:
        """Return the output frame that is nearest to a time in the source, the earlier in a tie."""
        assert record.before and record.after
        start, end = record.span or (0, record.before.duration)
        if not start - SLACK_SECONDS <= seconds <= end + SLACK_SECONDS:
            raise UsageError(
                f"{seconds:.2f} s lies outside {record.output}, which ends at {end:g} s"
            )
        steps = {step["op"]: step for step in record.transforms}
        if "fps" in steps and "spacing" not in steps["fps"] and "snap" not in steps:
            nearest = math.ceil((seconds - start) * record.after.fps - 0.5 - 1e-9)
            return min(max(nearest, 0), record.after.frames - 1)
        shown, time_of = record.source_frames or range(record.after.frames), self._clock(record)
        after = bisect_left(shown, seconds, key=time_of)
        neighbours = range(max(0, after - 1), min(after + 1, len(shown)))
        return min(neighbours, key=lambda k: round(abs(time_of(shown[k]) - seconds), 9))
