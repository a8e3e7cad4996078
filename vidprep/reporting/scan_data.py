"""The data for a report on a scan's table."""

from array import array
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction

from vidprep.errors import UsageError, VideoError
from vidprep.inventory.findings import CONTENT_FLAGS
from vidprep.inventory.result import ScanResult, add_row, add_video, is_across_folders
from vidprep.inventory.table import ScanRow, read_rows
from vidprep.media.decode import true_timeline
from vidprep.media.probe import probe
from vidprep.readers.frame_reader import Pixels, read_video
from vidprep.settings import option
from vidprep.sources.archives import SourceFinder
from vidprep.sources.source import open_source
from vidprep.storage.locations import Location
from vidprep.workers.child import Child

_EXAMPLES = 6
_TIMEOUT = 120
_ACROSS, _WITHIN = "Duplicates across top folders", "Duplicates"


@dataclass
class Thumbnail:
    name: str
    label: str
    seconds: float
    pixels: Pixels | None = None


@dataclass
class ScanData:
    source: str | None
    totals: ScanResult = field(default_factory=ScanResult)
    lengths: "array[float]" = field(default_factory=lambda: array("f"))
    keyframe_gaps: "array[float]" = field(default_factory=lambda: array("f"))
    warned: dict[str, str] = field(default_factory=dict)
    """One source that has each warning, by the warning's name."""
    examples: dict[str, list[list[Thumbnail]]] = field(default_factory=dict)
    """Example rows by heading. Each example is one video, or a copy and its original."""
    remarks: list[str] = field(default_factory=list)

    def _add_example(self, heading: str, *thumbnails: Thumbnail) -> None:
        if len(examples := self.examples.setdefault(heading, [])) < _EXAMPLES:
            examples.append([*thumbnails])

    def add(self, row: ScanRow, *, is_new_video: bool) -> None:
        middle = (row.start or 0) + (row.duration or 0) / 2
        times = f" from {row.start:g} to {row.end:g} s" if row.end and row.start is not None else ""
        if is_new_video:
            add_video(self.totals, row)
            self.keyframe_gaps.extend(filter(None, [row.keyframe_seconds]))
        if is_new_video and row.duplicate_of:
            self._add_example(
                _ACROSS if is_across_folders(row) else _WITHIN,
                Thumbnail(row.name(), f"{row.source}: {row.duplicate_kind} copy", middle),
                Thumbnail(row.name("duplicate_of"), row.duplicate_of, middle),
            )
        add_row(self.totals, row, [])
        self.lengths.extend(filter(None, [row.duration]))
        for warning in row.warnings:
            self.warned.setdefault(warning, row.source)
        for flag in (flag for flag in CONTENT_FLAGS if getattr(row, flag)):
            self._add_example(flag.title(), Thumbnail(row.name(), row.source + times, middle))


def _frame_at(path: str, seconds: float) -> Pixels:
    number = true_timeline(probe(path)).number_at(Fraction(seconds))
    frame: Pixels = read_video(path, [max(0, number)])[0]
    return frame


def _read_thumbnails(thumbnails: list[Thumbnail], source: Location) -> None:
    with SourceFinder(open_source(source)) as finder, Child() as child:
        for each in sorted(thumbnails, key=lambda each: each.name):
            if file := finder.find(each.name):
                with suppress(VideoError), finder.local(file) as path:
                    each.pixels = child.call(_frame_at, path, each.seconds, timeout=_TIMEOUT)


def collect_scan_data(table: Location, source: str | None) -> ScanData:
    data, seen = ScanData(source), set()
    for row in read_rows(table):
        data.add(row, is_new_video=row.source not in seen)
        seen.add(row.source)
    thumbnails = [each for examples in data.examples.values() for row in examples for each in row]
    if thumbnails and source:
        with suppress(UsageError):
            _read_thumbnails(thumbnails, source)
    if any(each.pixels is None for each in thumbnails):
        data.remarks.append(
            f"Some thumbnails are missing; if SRC has moved, give {option('source')}."
        )
    return data
