"""`bench`, which measures what decoding costs a loader before and after compression."""

import itertools
import statistics
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

from msgspec import Meta

from vidprep.benchmark.timing import Reading, Timing, match_by_time, time_reading
from vidprep.corpus.frame_times import source_frames
from vidprep.corpus.pairing import PairedCorpus, VideoPair
from vidprep.errors import UsageError, VideoError
from vidprep.manifest import result_cache
from vidprep.readers.cropping import Size
from vidprep.readers.libraries import check_reader, default_reader, load_reader, short_message
from vidprep.readers.samplers import DEFAULT_SAMPLER, Sampler, parse_sampler
from vidprep.settings import at_least, check_seed, checked, option
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed
from vidprep.workers.child import Child
from vidprep.workers.pool import Pool

_ROUNDS = 5
_STALL_SECONDS = 120
_BUILT_IN_READERS = ("pyav", "vidprep")
_MODULE = "vidprep.benchmark.timing"


@dataclass(frozen=True, kw_only=True)
class Side:
    """The cost of reading the sources, or the outputs. Peaks are one worker's times the workers."""

    cpu_ms_per_clip: float
    clips_per_second: float
    frames_per_second: float
    cpu_percent: float
    p50_ms: float
    p95_ms: float
    peak_memory: int
    peak_threads: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The reading costs before and after compression, for one reader, sampler and worker count."""

    reader: str
    sampler: str
    workers: int
    threads: int
    clips: int
    rounds: int
    before: Side
    after: Side
    speedup: float
    """CPU time to read a clip from its source, divided by CPU time to read it from its output."""
    speedup_range: tuple[float, float]
    """The lowest and the highest source-to-output CPU time ratio among the timing rounds."""
    payback_epochs: float | None
    """Epochs for faster reads to repay compression's CPU time; None if never, or if unknown."""
    unreadable: dict[str, str]
    """The reason why each unreadable video was left out of the timing, by its source's name."""


@dataclass(frozen=True)
class BenchResult:
    """The result of `bench`: one Measurement for each reader, sampler and number of workers."""

    results: list[Measurement]


@dataclass(frozen=True)
class _Clip:
    pair: VideoPair
    paths: tuple[str, str]
    sizes: tuple[int, int]
    source_frames: Sequence[int]
    fps: float
    size: Size


class _SampledClips:
    """The sampled videos, whose files are fetched to local paths only when they are to be timed."""

    def __init__(self, corpus: PairedCorpus, pairs: list[VideoPair], stack: ExitStack) -> None:
        self._corpus, self.pairs, self._stack = corpus, pairs, stack
        self._fetched: dict[str, _Clip] = {}

    def fetch(self, pair: VideoPair, child: Child, timeout: float) -> _Clip:
        if pair.output not in self._fetched:
            corpus, record = self._corpus, pair.record
            source, output = corpus.find_source(pair.source), corpus.find_output(pair.output)
            if source is None or output is None:
                raise VideoError("missing", f"its {'output' if source else 'source'} is missing")
            paths = (
                self._stack.enter_context(corpus.local_source(source)),
                self._stack.enter_context(corpus.local_output(output)),
            )
            if record:
                numbers, after = source_frames(record), record.after
                fps, size = after.fps, (after.width, after.height)
            else:
                numbers, fps, size = child.call(match_by_time, *paths, timeout=timeout)
            self._fetched[pair.output] = _Clip(
                pair, paths, (source.size, output.size), numbers, fps, size
            )
        return self._fetched[pair.output]


Round = tuple[list[Timing], float]
"""One pass over the sampled clips: each clip's timing, and the wall seconds of the whole pass."""


def _side(rounds: list[Round], warm_up: list[Timing], workers: int, size: int) -> Side:
    timings = [timing for timed, _ in rounds for timing in timed]
    seconds, latencies = sum(wall for _, wall in rounds), sorted(timing.wall for timing in timings)
    cpu = statistics.median(statistics.fmean(t.cpu for t in timed) for timed, _ in rounds)
    return Side(
        cpu_ms_per_clip=round(cpu * 1000, 3),
        clips_per_second=round(len(timings) / seconds, 2),
        frames_per_second=round(sum(timing.frames for timing in timings) / seconds, 1),
        cpu_percent=round(100 * sum(timing.cpu for timing in timings) / seconds, 1),
        p50_ms=round(statistics.median(latencies) * 1000, 2),
        p95_ms=round(latencies[int(0.95 * len(latencies))] * 1000, 2),
        peak_memory=workers * max(timing.memory for timing in warm_up),
        peak_threads=workers * max(timing.threads for timing in warm_up),
        bytes=size,
    )


class _Trial:
    """The timing of one reader, sampler and worker count, on the sources and on the outputs.

    In every pair here, side 0 is for the sources and side 1 for the outputs.
    """

    def __init__(
        self, pools: Sequence[Pool], reader: str, sampler: Sampler, threads: int, seconds: float
    ) -> None:
        self._pools, self._reader, self._sampler, self._threads = pools, reader, sampler, threads
        for pool in pools:
            pool.start()  # Before any clock runs.
            for child in pool.children:
                load_reader(child.call, reader)
        self._seconds, self._started = seconds, time.monotonic()
        self._clips: list[_Clip] = []
        self._readings: tuple[list[Reading], list[Reading]] = [], []
        self._warm_up: tuple[list[Timing], list[Timing]] = [], []
        self._unreadable: dict[str, str] = {}

    @property
    def _left(self) -> float:
        return self._seconds - (time.monotonic() - self._started)

    def warm_up(self, clips: _SampledClips, seed: int) -> None:
        """Read clips once, untimed, for up to 40% of the time. Only these clips are timed later."""
        for pair in clips.pairs:
            reserve = 0.6 * self._seconds if self._clips else 0
            if (self._clips or self._unreadable) and self._left < reserve:
                break
            try:
                self._add(clips.fetch(pair, self._pools[0].children[0], self._timeout), seed)
            except VideoError as error:
                slow = f"it took longer than {option('seconds')} allows"
                self._unreadable[escape_if_needed(pair.source)] = (
                    slow if error.kind == "stalled" else short_message(error)
                )
        if not self._clips:
            name, why = next(iter(self._unreadable.items()))
            raise UsageError(f"{self._reader} could read none of the sample; {name}: {why}")
        for pool, readings in zip(self._pools, self._readings, strict=True):
            for child in pool.children[1:]:
                child.call(time_reading, readings[0], timeout=_STALL_SECONDS)

    @property
    def _timeout(self) -> float:
        return max(5, self._left * 0.6)

    def _add(self, clip: _Clip, seed: int) -> None:
        picks = self._sampler.pick(
            clip.source_frames, clip.fps, f"{seed}{escape_if_needed(clip.pair.output)}"
        )
        settings = self._threads, self._sampler.seeks_each_frame
        readings = [
            Reading(self._reader, path, indices, size, *settings)
            for path, indices, size in zip(clip.paths, picks, (clip.size, None), strict=True)
        ]
        timings = [self._first_read(side, readings[side]) for side in (0, 1)]
        self._clips.append(clip)
        for side in (0, 1):
            self._readings[side].append(readings[side])
            self._warm_up[side].append(timings[side])

    def _first_read(self, side: int, reading: Reading) -> Timing:
        """Read a clip once. If that fails, the error names a reader that succeeds."""
        child = self._pools[side].children[0]
        try:
            return child.call(time_reading, reading, True, timeout=self._timeout)
        except VideoError as error:
            if error.kind == "stalled":
                raise
            message = short_message(error)
        for other in (name for name in _BUILT_IN_READERS if name != self._reader):
            with suppress(VideoError):
                trial = replace(reading, reader=other, indices=reading.indices[:1])
                child.call(time_reading, trial, timeout=self._timeout)
                message += f"; {option('reader', other)} can read it"
                break
        raise VideoError("unreadable", message)

    def _round(self, side: int) -> Round:
        def read(child: Child, reading: Reading) -> Timing:
            return child.call(time_reading, reading, timeout=_STALL_SECONDS)

        started = time.perf_counter()
        timings = list(self._pools[side].map(read, self._readings[side]))
        return timings, time.perf_counter() - started

    def measure(self) -> Measurement:
        rounds: tuple[list[Round], list[Round]] = [], []
        needed = 0.0
        while not rounds[0] or (len(rounds[0]) < _ROUNDS and needed < self._left):
            for side in (1, 0) if len(rounds[0]) % 2 else (0, 1):
                rounds[side].append(self._round(side))
            needed = rounds[0][-1][1] + rounds[1][-1][1]
        count, workers = len(rounds[0]), len(self._pools[0].children)
        sizes = (
            sum({clip.pair.source: clip.sizes[0] for clip in self._clips}.values()),
            sum(clip.sizes[1] for clip in self._clips),
        )
        before, after = (_side(rounds[s], self._warm_up[s], workers, sizes[s]) for s in (0, 1))
        totals = ([sum(timing.cpu for timing in timed) for timed, _ in side] for side in rounds)
        ratios = [slow / fast for slow, fast in zip(*totals, strict=True)]
        spent = [clip.pair.record.cpu_seconds if clip.pair.record else None for clip in self._clips]
        saved = (before.cpu_ms_per_clip - after.cpu_ms_per_clip) / 1000 * len(self._clips)
        pays = saved > 0 and None not in spent
        return Measurement(
            reader=self._reader,
            sampler=self._sampler.name,
            workers=workers,
            threads=self._threads,
            clips=len(self._clips),
            rounds=count,
            before=before,
            after=after,
            speedup=round(before.cpu_ms_per_clip / after.cpu_ms_per_clip, 3),
            speedup_range=(round(min(ratios), 3), round(max(ratios), 3)),
            payback_epochs=round(sum(filter(None, spent)) / saved, 2) if pays else None,
            unreadable=self._unreadable,
        )


def _as_list(name: str, value: object, kind: type) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [checked(name, each, kind, f"one {kind.__name__} or several") for each in values]


def bench(
    out: Location | None = None,
    *,
    source: Location | None = None,
    reader: str | Sequence[str] | None = None,
    sampler: str | Sequence[str] = DEFAULT_SAMPLER,
    workers: int | Sequence[int] = 1,
    threads: int = 1,
    sample: int = 24,
    seconds: float = 45,
    seed: int = 0,
) -> BenchResult:
    """Time the reading of sources and outputs, for each reader, sampler and number of workers.

    Args:
        out: The compressed corpus. The default is the one in the current folder.
        source: The sources, if they have moved or if `out` is another tool's work.
        reader: One or more of "decord" (the default), "pyav", "opencv", "torchcodec" and "vidprep".
        sampler: One or more of "uniform:N", "starts:N", "first-to-last:N", "random:N", "fps:R",
            "clip:NxS" and "all".
        workers: One or more numbers of reading processes.
        threads: The threads of each reader. With 0, the reader chooses.
        sample: At most this many videos are read.
        seconds: Each combination takes at most about this long.
        seed: The seed for choosing the videos and frames.
    """
    readers = [check_reader(name) for name in _as_list("reader", reader or default_reader(), str)]
    samplers = [parse_sampler(name) for name in _as_list("sampler", sampler, str)]
    counts = _as_list("workers", workers, int)
    for count in counts:
        at_least(1, workers=count)
    at_least(1, sample=sample)
    at_least(0, threads=threads)
    checked("seconds", seconds, Annotated[float, Meta(gt=0, le=1e6)], "above 0")
    check_seed(seed)
    results = []
    with PairedCorpus(out, source) as corpus, ExitStack() as files:
        state = result_cache.manifest_state(corpus.out)
        clips = _SampledClips(corpus, corpus.sample(sample, seed), files)
        if not clips.pairs:
            raise UsageError(f"{corpus.out} holds no output that pairs with {corpus.source.whole}")
        for name, picker, count in itertools.product(readers, samplers, counts):
            with Pool(count, _MODULE) as before, Pool(count, _MODULE) as after:
                trial = _Trial((before, after), name, picker, threads, seconds)
                trial.warm_up(clips, seed)
                results.append(trial.measure())
        if corpus.header:
            result_cache.save(corpus.out, "bench", state, BenchResult(results))
    return BenchResult(results)
