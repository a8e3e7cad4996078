"""`scan`, which examines each source, finds duplicates, writes a table and predicts the cost."""

import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import msgspec

from vidprep import extras
from vidprep.compression.compress import check_clock
from vidprep.compression.launch import open_executor
from vidprep.compression.options import options_from
from vidprep.compression.selection import Selection
from vidprep.errors import UsageError
from vidprep.inventory.duplicates import Duplicates
from vidprep.inventory.filters import Filters
from vidprep.inventory.findings import DETECTORS, Finding, ScanSettings
from vidprep.inventory.prediction import Predictor
from vidprep.inventory.result import ScanResult, add_row, add_video
from vidprep.inventory.saved import SavedFindings
from vidprep.inventory.scanner import WORKER_MODULE, Scanner
from vidprep.inventory.table import ScanRow, TableFile, new_row
from vidprep.lists.entries import VideoList, videos_in
from vidprep.lists.listing import Column, Columns, Listed, StartColumn, listing_from
from vidprep.profiles import DEFAULT_PROFILE, load_recipe, resolve_profile
from vidprep.progress import Progress
from vidprep.settings import at_least, check_callback, check_seed, option, unknown_name_error
from vidprep.sources.archives import SourceFinder
from vidprep.sources.source import open_source
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import new_run_id, remove_temporary_files, scratch_folder
from vidprep.storage.scratch_database import scratch_database


def scan(
    src: Location,
    out: Location | None = None,
    *,
    content: bool = False,
    scenes: bool = False,
    detector: str | None = None,
    min_duration: float | None = None,
    max_duration: float | None = None,
    min_size: int | None = None,
    drop: str | Sequence[str] = (),
    profile: Location | None = None,
    sample: int = 16,
    seed: int = 0,
    list: Listed | None = None,
    column: Column | Sequence[Column] | None = None,
    start_column: StartColumn | None = None,
    end_column: Column | None = None,
    segments_column: Column | None = None,
    time_unit: str | None = None,
    frame_rate: float | str | Sequence[float] | None = None,
    one_based: bool = False,
    strip_prefix: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    exclude: str | Sequence[str] = (),
    frame_folders: float | str | None = None,
    jobs: int | None = None,
    shard: str | tuple[int, int] | None = None,
    scheduler: object = None,
    max_memory: int | str | None = None,
    stall_timeout: float = 120,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **recipe: Any,
) -> ScanResult:
    """Describe a corpus before any of it is encoded. With the same `out`, a second call resumes.

    The arguments from `list` to `stall_timeout`, and `progress`, are those of `compress`.

    Args:
        src: A folder, an archive, an LMDB, one video, or a URL.
        out: The table to write, which `compress` takes as its `list`: a .jsonl, .csv or .parquet.
        content: Whether to decode a few frames, to flag black, static and letterboxed videos and
            to find near-duplicates.
        scenes: Whether to give a row for each shot. It decodes every frame.
        detector: PySceneDetect's "adaptive" (the default), "content", "hash", "histogram" or
            "threshold".
        min_duration: Rows of fewer seconds are dropped.
        max_duration: Rows of more seconds are dropped.
        min_size: Rows whose picture has a shorter side than this are dropped.
        drop: Rows that are any of these are dropped: "broken", "duplicate", "black", "static",
            "letterboxed".
        profile: The profile that warnings, failures and the prediction are for.
        sample: The prediction compresses excerpts of this many rows. With 0, there is none.
        seed: The seed for choosing the sampled rows.
        overwrite: Whether `out` may replace a file that is not a table from `scan`.
        recipe: Any of the recipe's keys, as for `compress`.
    """
    options, listing, started = options_from(locals()), listing_from(locals()), time.monotonic()
    filters = Filters.checked(min_duration, max_duration, min_size, drop, content=content)
    at_least(0, sample=sample)
    check_seed(seed)
    check_callback("progress", progress)
    full_recipe = load_recipe(profile or DEFAULT_PROFILE, **recipe)
    settings = ScanSettings(full_recipe, bool(content), _detector(scenes, detector))
    root = open_source(src).with_frame_folders(options.frame_folders, options.exclude)
    run_id = new_run_id()
    videos = VideoList(listing, videos_in(root)) if listing else None
    has_segments = bool(videos and videos.has_segments)
    if scenes and has_segments:
        raise UsageError(f"{option('scenes')} and the list's times both cut videos; give only one")
    check_clock(settings.recipe, videos)
    settings = msgspec.structs.replace(settings, counting=videos.counting if videos else None)
    lists = [open_store(each.file) for each in videos.lists] if videos else []
    table = None if out is None else TableFile(out, root.whole, lists, overwrite=overwrite)
    with ExitStack() as stack:
        stack.callback(remove_temporary_files, scratch_folder(), run_id)
        finder = stack.enter_context(SourceFinder(root, run_id))
        database = stack.enter_context(scratch_database())
        selection, saved = Selection(finder, None, options, videos), None
        executor = stack.enter_context(
            open_executor(options, scheduler, run_id, WORKER_MODULE, root.whole)
        )
        if table:
            columns = listing.columns if listing else Columns()
            list_name = os.path.basename(videos.lists[0].file if videos else "")
            digest = settings.digest(columns, list_name)
            saved = SavedFindings(table.place, options.shard, digest, database)
            stack.callback(saved.journal.close)
        scanner = Scanner(
            finder, executor, database, saved, settings, run_id, options.stall_timeout
        )
        scanner.examine(selection.find(), progress)
        if saved:
            saved.finish(scanner.findings(), str(root.whole))
        scanner.load_other_shards()
        while True:
            tabulation = _Tabulation(stack.enter_context(scratch_database()), filters)
            rows = tabulation.rows(scanner.findings)
            if table:
                table.write(rows, has_spans=bool(scenes) or has_segments)
            deque(rows, maxlen=0)  # Without a table, the rows are only counted.
            # If another shard has finished meanwhile, write the table again with its rows.
            if not scanner.load_other_shards():
                break
        result = tabulation.result
        result.predicted = tabulation.predictor.predict(sample, seed, scanner.measure)
    result.table, result.skipped = str(table.place) if table else None, scanner.skipped
    result.missing_shards = options.shard.total - 1 - len(scanner.other_shards)
    result.profile = resolve_profile(profile or DEFAULT_PROFILE)
    result.recipe, result.detector = full_recipe.as_dict(), settings.detector
    result.seconds = round(time.monotonic() - started, 3)
    return result


def _detector(scenes: bool, detector: str | None) -> str | None:
    """Return the detector's name and scenedetect's version, since cuts differ between versions."""
    if detector and not scenes:
        raise UsageError(f"{option('detector')} finds shots: add {option('scenes', True)}")
    if detector and detector not in DETECTORS:
        raise unknown_name_error("detector", str(detector), DETECTORS)
    if scenes:
        version = extras.load("scenedetect", extra="scenes", purpose=option("scenes")).__version__
        return f"{detector or DETECTORS[0]} {version}"
    return None


class _Tabulation:
    """The conversion of findings into the table's rows, with totals of them for the ScanResult."""

    def __init__(self, database: sqlite3.Connection, filters: Filters) -> None:
        self._database, self._filters = database, filters
        self.result, self.predictor = ScanResult(), Predictor(database)

    def rows(self, findings: Callable[[], Iterable[Finding]]) -> Iterator[ScanRow]:
        duplicates = Duplicates(self._database, findings(), self._filters)
        for finding in findings():
            for at, part in enumerate(finding.parts):
                duplicate = duplicates.of(finding, part)
                row = new_row(finding, part, duplicate)
                reasons = self._filters.reasons(finding, part, is_duplicate=bool(duplicate))
                if not at:
                    add_video(self.result, row)
                add_row(self.result, row, reasons)
                if not reasons:
                    self.predictor.add(finding, part)
                    yield row
