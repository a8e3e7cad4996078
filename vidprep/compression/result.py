"""The counts of a run, and the CompressResult that the caller gets from them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from posixpath import basename
from typing import Any

from vidprep.compression.job import Job, Outcome, Run
from vidprep.manifest.records import Record, only_done, requested_span
from vidprep.manifest.totals import Totals
from vidprep.media.description import by_operation
from vidprep.progress import Progress
from vidprep.sources.file_types import is_video
from vidprep.text import allowed_failures

_PLANNED_EXAMPLES = 20


@dataclass(frozen=True, kw_only=True)
class CompressResult:
    """The result of `compress`. Each chunk, segment or clip counts as one output."""

    out: str
    ok: bool
    """Whether no more outputs failed than `max_failures` allows."""
    compressed: int
    skipped: int
    """The number of outputs that were already done."""
    failed: int
    pending: int
    """In a dry run, the number of videos or listed segments to compress, before any cutting."""
    planned: list[tuple[str, str]]
    """In a dry run, up to 20 (source, output name) pairs. `*` stands for a part's times."""
    other_files: int
    copied: int
    bytes_before: int
    bytes_after: int
    failures: dict[str, int]
    failure_examples: dict[str, str]
    warnings: dict[str, int]
    seconds: float
    kept: int = 0
    """The number of failures whose source keeps an earlier output and record."""
    vanished: int = 0
    """The number of recorded sources that are gone from SRC. `prune` removes their outputs."""
    snap_offset: float | None = None
    """With `snap`, the most seconds by which this run moved a frame to reach a keyframe."""
    profile: str | None = None
    """The profile that the recipe is based on, as NAME@REVISION or a file's path."""
    stale_lists: list[tuple[str, str]] = field(default_factory=list)
    """(Path in SRC, path in OUT) of each copied annotation file that still needs `remap`."""
    recipe: dict[str, Any] = field(default_factory=dict)
    lost_audio: int = 0
    """The number of this run's outputs that lack the sound that their sources have."""
    renamed: int = 0
    """The number of this run's outputs of whole videos whose file names are not their sources'."""
    image_rates: tuple[float, float] | None = None
    """The fewest and the most images a second in this run's folders of frames."""
    copied_videos: int = 0
    """The number of `copied` files that are excluded videos."""
    leftover_seconds: float = 0.0
    """With `clip_frames`, the seconds after the last clip of this run's videos or segments."""


def _leftover_seconds(records: Sequence[Record]) -> float:
    """Return how much of one source, or of its listed segments, lies after their last clips."""
    left = {}
    for clip in only_done(records):  # They are in order, so each segment's last one counts.
        _, end = segment = requested_span(clip) or (0, math.inf)
        left[segment] = min(end, clip.before.duration) - (clip.span or segment)[1]
    return sum(max(0, seconds) for seconds in left.values())


class Summary:
    """The running counts of one run, which also go to the caller's `progress` function."""

    def __init__(self, run: Run, progress: Callable[[Progress], None] | None, started: float):
        self._run, self._progress, self._started = run, progress, started
        self.totals = Totals()
        self.skipped = self.copied = self.kept = self.vanished = 0
        self._lost_audio = self._renamed = self._copied_videos = 0
        self.videos_started = self.videos_finished = 0
        self._pending, self._image_rates, self._leftover = 0, set[float](), 0.0
        self._planned: list[tuple[str, str]] = []

    def add(self, outcome: Outcome) -> None:
        self.skipped += outcome.skipped
        self.kept += len(outcome.failed_redos)
        for name in outcome.copied:
            self.copied, self._copied_videos = self.copied + 1, self._copied_videos + is_video(name)
        for record in (*outcome.records, *outcome.failed_redos):
            self._add_record(record)
        if outcome.records and self._run.recipe.clip_frames:
            self._leftover += _leftover_seconds(outcome.records)

    def _add_record(self, record: Record) -> None:
        self.totals.add(record)
        if record.before and "images" in by_operation(record.transforms):
            self._image_rates.add(round(record.before.frames / record.before.duration, 3))
        if record.output:
            self._lost_audio += record.lost_audio
            self._renamed += not record.span and basename(record.output) != basename(record.source)

    def add_planned(self, job: Job) -> None:
        """Add a video's job to a dry run's pending count and examples. Ignore other files."""
        if job.source.is_video:
            self._pending += len(job.frames or job.spans)
            if len(self._planned) < _PLANNED_EXAMPLES:
                self._planned.append((job.source.name, self._run.layout.name_pattern(job.name)))

    def report_progress(self, *, searching: bool, underway: float) -> None:
        if self._progress and not self._run.options.dry_run:
            counts = self.videos_finished, self.videos_started, self.totals.failed, self.skipped
            self._progress(Progress(*counts, searching, underway))

    def result(self, other_files: int, stale_lists: list[tuple[str, str]]) -> CompressResult:
        totals, rates = self.totals, self._image_rates
        selected = totals.ok + totals.failed + self.skipped + self._pending
        return CompressResult(
            out=str(self._run.out),
            ok=totals.failed <= allowed_failures(self._run.options.max_failures, selected),
            compressed=totals.ok,
            skipped=self.skipped,
            failed=totals.failed,
            pending=self._pending,
            planned=self._planned,
            other_files=other_files,
            copied=self.copied,
            bytes_before=totals.bytes_before,
            bytes_after=totals.bytes_after,
            failures=dict(totals.failures.most_common()),
            failure_examples=totals.examples,
            warnings=dict(totals.warnings.most_common()),
            kept=self.kept,
            vanished=self.vanished,
            snap_offset=totals.snap_offset if self._run.recipe.snap and totals.ok else None,
            profile=self._run.profile,
            stale_lists=stale_lists,
            recipe=self._run.recipe.as_dict(),
            lost_audio=self._lost_audio,
            renamed=self._renamed,
            leftover_seconds=round(self._leftover, 3),
            copied_videos=self._copied_videos,
            image_rates=(min(rates), max(rates)) if rates else None,
            seconds=round(time.monotonic() - self._started, 3),
        )
