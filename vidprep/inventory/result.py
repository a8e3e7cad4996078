"""The summary of a scan, and the functions that add rows to it."""

from dataclasses import dataclass, field
from typing import Any

from vidprep.inventory.findings import CONTENT_FLAGS
from vidprep.inventory.prediction import Prediction
from vidprep.inventory.table import ScanRow

_EXAMPLES = 20
_MAX_SIZES = 10_000


@dataclass(kw_only=True)
class ScanResult:
    """The totals of `scan`. Filters affect `rows`, `broken_rows`, `dropped` and `predicted`."""

    table: str | None = None
    videos: int = 0
    skipped: int = 0
    """Number of videos that were scanned before and have not changed since."""
    missing_shards: int = 0
    """Number of unfinished shards, whose videos the table and these counts lack."""
    bytes: int = 0
    duration: float = 0.0
    with_audio: int = 0
    codecs: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    rates: dict[str, int] = field(default_factory=dict)
    """Number of videos by frame rate, rounded to a whole number or "under 1"."""
    parts: int | None = None
    """Number of shots or listed segments, or None if the rows are whole videos."""
    broken: int = 0
    """Number of videos, shots or segments that would fail to compress, excluding `too_short`."""
    too_short: int = 0
    """Number of videos, shots or segments that are intact, but shorter than `clip_frames`."""
    failures: dict[str, int] = field(default_factory=dict)
    failure_examples: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, int] = field(default_factory=dict)
    flagged: dict[str, int] = field(default_factory=dict)
    """Number of videos or parts that are black, static and letterboxed, if `content` was set."""
    duplicates: int = 0
    """Number of videos that are exact or near copies of another, not counting the originals."""
    duplicates_across_folders: int = 0
    """Number of copies in another top-level folder than their original, such as val and train."""
    across_folders_examples: list[tuple[str, str]] = field(default_factory=list)
    rows: int = 0
    broken_rows: int = 0
    """Number of the rows kept by the filters that would fail to compress."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Number of rows that the filters dropped, by reason. A row may have several."""
    predicted: Prediction | None = None
    seconds: float = 0.0
    profile: str | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    """The recipe that the warnings, the failures and the prediction are for."""
    detector: str | None = None
    """With `scenes`, the detector's name and PySceneDetect's version."""


def is_across_folders(row: ScanRow) -> bool:
    """Tell whether a row is a duplicate whose original is in another top-level folder."""
    names = (row.name(), row.name("duplicate_of")) if row.duplicate_of else ()
    return len({name.partition("/")[0] if "/" in name else "" for name in names}) > 1


def _count(counts: dict[str, int], *names: str) -> None:
    for name in names:
        counts[name] = counts.get(name, 0) + 1


def add_video(result: ScanResult, row: ScanRow) -> None:
    """Add one video to the per-video counts, given the first of its rows."""
    result.videos += 1
    result.bytes += row.bytes or 0
    if row.audio:
        result.with_audio += 1
    if row.codec and row.fps:
        size = f"{row.width}x{row.height}"
        has_room = size in result.sizes or len(result.sizes) < _MAX_SIZES
        _count(result.sizes, size if has_room else "other")
        _count(result.codecs, row.codec)
        _count(result.rates, f"{row.fps:.0f}" if row.fps >= 1 else "under 1")
    if not row.duplicate_of:
        return
    result.duplicates += 1
    if is_across_folders(row):
        result.duplicates_across_folders += 1
        if len(result.across_folders_examples) < _EXAMPLES:
            result.across_folders_examples.append((row.source, row.duplicate_of))


def add_row(result: ScanResult, row: ScanRow, reasons_to_drop: list[str]) -> None:
    result.duration = round(result.duration + (row.duration or 0), 6)
    if row.end is not None:
        result.parts = (result.parts or 0) + 1
    if row.problem:
        if row.problem == "too-short" and row.duration:
            result.too_short += 1
        else:
            result.broken += 1
        _count(result.failures, row.problem)
        result.failure_examples.setdefault(row.problem, f"{row.source}: {row.message}")
    _count(result.warnings, *row.warnings)
    _count(result.flagged, *(flag for flag in CONTENT_FLAGS if getattr(row, flag)))
    _count(result.dropped, *reasons_to_drop)
    if not reasons_to_drop:
        result.rows += 1
        if row.problem:
            result.broken_rows += 1
