"""Measurement of a video reader's time, threads and memory. Each reader runs in a child process."""

import gc
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from vidprep.media.decode import true_timeline
from vidprep.media.probe import probe
from vidprep.readers.backends import BACKENDS
from vidprep.readers.cropping import Size


@dataclass(frozen=True)
class Reading:
    """One loader read to measure: which frames of which video, with which reader."""

    reader: str
    path: str
    indices: Sequence[int]
    size: Size | None
    """Width and height to deliver the frames at, or None for the video's own."""
    threads: int = 1
    seeks_each_frame: bool = False


class Timing(NamedTuple):
    cpu: float
    wall: float
    frames: int
    threads: int = 0
    memory: int = 0


def _peak_memory() -> int:
    # Not getrusage, whose peak is inherited from the parent.
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(peak[1]) * 1024
    return psutil.Process().memory_info().rss


def time_reading(reading: Reading, with_resources: bool = False) -> Timing:
    """Time one open, read and close. Counting threads and memory is slow, so it is optional."""
    indices, threads = reading.indices, 0
    # In batches, as a loader would: all the frames of a long video do not fit in memory.
    batch = 1 if reading.seeks_each_frame else 256
    cpu, wall = time.process_time(), time.perf_counter()
    with BACKENDS[reading.reader](reading.path, reading.size, reading.threads) as read:
        for start in range(0, len(indices), batch):
            read(indices[start : start + batch])
        if with_resources:
            threads = psutil.Process().num_threads()
    timing = Timing(time.process_time() - cpu, time.perf_counter() - wall, len(indices))
    if not with_resources:
        return timing
    gc.collect()
    return timing._replace(threads=threads, memory=_peak_memory())


def footprint(reading: Reading, open_videos: int) -> tuple[int, int]:
    """Open and read the video `open_videos` times over; return process threads and peak bytes."""
    with ExitStack() as stack:
        for _ in range(open_videos):
            opened = BACKENDS[reading.reader](reading.path, reading.size, reading.threads)
            stack.enter_context(opened)(reading.indices)
        return psutil.Process().num_threads(), _peak_memory()


def match_by_time(source: str, output: str) -> tuple[list[int], float, Size]:
    """Return each output frame's source frame number, by time, and the output's fps and size."""
    probed = probe(output)
    before, after = true_timeline(probe(source)), true_timeline(probed)
    numbers = [before.number_at(tick * after.time_base) for tick in after.ticks]
    return numbers, float(after.fps), probed.shown_size
