"""`remap`, which rewrites a list or an annotation file for the compressed corpus.

A parallel file has a line for each row of the list, as prompts.txt has for videos.txt.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.lookup import Recorded
from vidprep.corpus.result_file import ResultFile, read_receipt, receipt_name
from vidprep.errors import StorageError, UsageError, logger
from vidprep.export import lerobot
from vidprep.export.frames import NamedFields
from vidprep.export.other_fields import check_other_videos, warn_of_missing_images
from vidprep.export.rows import RemapResult, RowRewriter
from vidprep.lists.formats import decode_text, errors_prefixed, read_bytes, read_table
from vidprep.lists.listing import Column, Columns, StartColumn, as_column, columns_from, list_name
from vidprep.lists.reading import ListReading
from vidprep.lists.table import Row, Table, join_lines, split_lines
from vidprep.settings import checked, comma_separated, option
from vidprep.sources.file_types import is_video
from vidprep.storage.hashing import sha256_in
from vidprep.storage.locations import Location, is_same_place, lies_in, open_store
from vidprep.storage.web import is_web
from vidprep.text import allowed_failures

_BAD_ROWS_TO_SHOW = 3
_NEIGHBOURS_TO_TRY = 20
_NewFile = tuple[ResultFile, bytes, Callable[[], bool]]
"""A file to write, its bytes, and a test of whether a file in its place is of the same kind."""


def _in_step_with_rows(file: Location, rows: Sequence[Row], encoding: str | None) -> bytes:
    """Return a parallel file's bytes with a line for each row that is written."""
    with errors_prefixed(file):
        text, encode = decode_text(read_bytes(file), encoding)
        lines = split_lines(text)
        while len(lines) > len(rows) and not lines[-1].strip():
            lines.pop()
        if len(lines) != len(rows):
            raise UsageError(f"it has {len(lines):,} lines, but the list has {len(rows):,} rows")
        pairs = zip(lines, rows, strict=True)
        return encode(join_lines(line for line, row in pairs for _ in row.written()))


def _warn_of_parallel_files(file: Location, rows: Sequence[Row]) -> None:
    """Warn of text files beside a list that have as many lines as it has rows."""
    folder, base = open_store(file).parent_and_name()
    beside = () if is_web(folder.root) else folder.list_root()
    names = sorted(name for name in beside if name.endswith(".txt") and name != base)
    for name in names[:_NEIGHBOURS_TO_TRY] if len(rows) > 1 else ():
        with suppress(UsageError):
            # Only the count of lines matters, and Latin-1 decodes any bytes.
            _in_step_with_rows(folder.child(name).root, rows, "latin-1")
            advice = option("parallel_file", os.path.join(os.path.dirname(file), name))
            problem = f"rows were dropped or added, and {name} has a line for each row"
            logger.warning("%s; if they go together, add %s", problem, advice)


def _is_list_like(table: Table, choices: Columns, target: ResultFile) -> bool:
    """Tell whether `target` now holds a list of the same kind as `table`."""
    with suppress(UsageError), errors_prefixed(""):
        old = read_table(target.place.root, choices)
        if (old.is_plain, old.columns) != (table.is_plain, table.columns) or not old.rows:
            return False
        # Any text reads as a plain list.
        paths = {row.get("path") for row in old.rows} if old.is_plain else set()
        is_shared = any(row.get("path") in paths for row in table.rows) if paths else True
        return is_shared or any(map(is_video, paths))
    return False


def _target(file: Location, new: Location, *, overwrite: bool) -> ResultFile:
    target = ResultFile(new, f"a list like {list_name(file)}", overwrite=overwrite)
    if target.is_same_as(open_store(file)):
        raise UsageError(f"{os.fspath(new)} is the input itself, which is never overwritten")
    return target


def _write(files: list[_NewFile], file: Location, corpus: Corpus) -> None:
    """Write the files made from the list `file`, unless any would replace an unrelated file."""
    out, source = corpus.out, open_store(corpus.header.source_root)
    for target, data, is_same_kind in files:
        earlier, _ = read_receipt(out, target.place)
        is_ours = target.sha256() in (hashlib.sha256(data).hexdigest(), earlier)
        target.check_replaceable(source, out, is_ours=is_ours, is_same_kind=is_same_kind)
    for at, (target, data, _) in enumerate(files):
        target.write(data)
        is_in_out = not at and lies_in(target.place, out)
        if at or is_in_out or target.is_in(source, out):
            read = sha256_in(*open_store(file).parent_and_name()) if is_in_out else ""
            with suppress(StorageError):  # OUT may be read-only.
                out.write(receipt_name(target.place), f"{target.sha256()} {read}".encode())


def _check_result(result: RemapResult, rewriter: RowRewriter, allowed: float) -> None:
    if len(bad := result.bad_rows) > allowed or (bad and not result.rows):
        more = ", ..." if len(bad) > _BAD_ROWS_TO_SHOW else ""
        advice = f"to drop such rows, add {option('max_failures', len(bad))}"
        advice = rewriter.hint() or (advice if result.rows else "no row is left")
        shown = "; ".join(bad[:_BAD_ROWS_TO_SHOW])
        raise UsageError(f"{shown}{more}. Nothing was written: {advice}")
    if not result.rows:
        raise UsageError(f"no row is left, since no video has an output. {rewriter.first_failure}")


def _parallel_file(
    spec: str, new: Location, table: Table, encoding: str | None, *, overwrite: bool
) -> _NewFile:
    """Prepare `FILE=NEW`, or `FILE`, which then keeps its name and goes beside the new list."""
    file, _, dest = (spec, "", "") if os.path.isfile(spec) else spec.partition("=")
    dest = dest or os.path.join(os.path.dirname(new), os.path.basename(file))
    if any(is_same_place(open_store(dest), open_store(other)) for other in (file, new)):
        advice = option("parallel_file", f"{list_name(file)}=NEW")
        raise UsageError(f"{dest} would replace a file of this run; give {advice}")
    target = _target(file, dest, overwrite=overwrite)
    data = _in_step_with_rows(file, table.rows, encoding)
    return target, data, lambda: target.sha256() == hashlib.sha256(read_bytes(file)).hexdigest()


def _column_names(keyword: str, value: Any) -> list[str]:
    """Return the columns in a keyword that is a name, a position, or several of those."""
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [name for name in comma_separated(keyword, [*map(as_column, values)]) if name]


def remap(
    out: Location,
    file: Location,
    new: Location,
    *,
    column: Column | Sequence[Column] | None = None,
    video: str | None = None,
    frame_columns: Column | Sequence[Column] = (),
    one_based: bool = False,
    count_column: Column | None = None,
    frame_rate: float | str | Sequence[float] | None = None,
    time_columns: Column | Sequence[Column] = (),
    fps_column: Column | None = None,
    width_column: Column | None = None,
    height_column: Column | None = None,
    x_columns: Column | Sequence[Column] = (),
    y_columns: Column | Sequence[Column] = (),
    start_column: StartColumn | None = None,
    end_column: Column | None = None,
    segments_column: Column | None = None,
    time_unit: str | None = None,
    strip_prefix: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    parallel_file: Location | Sequence[Location] = (),
    max_failures: int | str = 0,
    overwrite: bool = False,
) -> RemapResult:
    """Rewrite a list or an annotation file, so that it describes the compressed corpus.

    The arguments from `start_column` to `encoding` are those of `compress`.

    Args:
        out: The compressed corpus.
        file: The file that describes its sources.
        new: The file to write, in the same format.
        column: The field that names the video, or a template, or several, as for `compress`.
        video: The one video that every row is about, if the file never names it.
        frame_columns: The fields that hold frame numbers. -1 means none, and stays.
        one_based: Whether those count from 1.
        count_column: The field that holds a number of frames.
        frame_rate: The rate at which the file counts frames. Of several, a video takes the one
            that matches its own rate, or else the first.
        time_columns: Each of `frame_columns` is set from one of these times.
        fps_column: The field that states the video's rate, if its name is not obvious.
        width_column: The same for its width.
        height_column: The same for its height.
        x_columns: The fields that hold horizontal positions in pixels, or widths.
        y_columns: The same for vertical positions and heights.
        parallel_file: Files with a line for each row, to keep in step. Each may be "FILE=NEW".
        max_failures: The number or percentage of rows that may be dropped as untranslatable.
        overwrite: Whether `new` may replace a file of another kind, or one in the source.
    """
    choices = columns_from(locals())
    properties = {"fps": fps_column, "width": width_column, "height": height_column}
    fields = NamedFields(
        frames=_column_names("frame_columns", frame_columns),
        counting=choices.counting,
        count=as_column(count_column),
        times=_column_names("time_columns", time_columns),
        properties={what: as_column(name) for what, name in properties.items()},
        x=_column_names("x_columns", x_columns),
        y=_column_names("y_columns", y_columns),
    )
    if choices.frame_rate and not (fields.frames or fields.count or time_unit == "frames"):
        raise UsageError(f"{option('frame_rate')} is for frames: add {option('frame_columns')}")
    if video and choices.column:
        raise UsageError(f"{option('video')} takes the place of {option('column')}")
    video = checked("video", video, str | None, "a video's name") or None
    choices = replace(choices, video=video, others=fields.names)
    specs = [parallel_file] if isinstance(parallel_file, str | os.PathLike) else parallel_file
    parallel_files = [os.fspath(spec) for spec in specs or ()]
    corpus = Corpus(out)
    allowed_failures(max_failures, 0)  # A bad value raises before any work.
    target = _target(file, new, overwrite=overwrite)
    corpus.check_unmixed()
    suffixes = {os.path.splitext(list_name(name))[1].lower() for name in (file, new)}
    if len(suffixes) > 1 and suffixes & {".json", ".jsonl", ".parquet"}:
        message = "%s gets the format of %s, whatever its name"
        logger.warning(message, os.fspath(new), os.fspath(file))
    result = RemapResult(list_name(new))
    with errors_prefixed(file):
        if list_name(file).endswith("info.json") and (info := lerobot.read_info(read_bytes(file))):
            result.rows = result.updated = lerobot.update_info(info, list(corpus.records()))
            data = f"{json.dumps(info, indent=4)}\n".encode()
            _write([(target, data, lambda: b"codebase_version" in target.start)], file, corpus)
            return result
        recorded = Recorded.read(corpus)
        reading = ListReading(file, choices, recorded.videos())
        table, rewriter = reading.table, RowRewriter(recorded, reading, fields, result)
        check_other_videos(recorded, reading)
        rewriter.run()
        _check_result(result, rewriter, allowed_failures(max_failures, len(table.rows)))
        data = table.render()
    parallel = [
        _parallel_file(spec, new, table, choices.encoding, overwrite=overwrite)
        for spec in parallel_files
    ]
    if len({each.place for each, *_ in parallel}) < len(parallel):
        raise UsageError("two parallel files would get the same name; give each as FILE=NEW")
    rewriter.warn()
    warn_of_missing_images(corpus.out, reading)
    if table.is_plain and not parallel and (result.dropped or result.bad_rows or result.added):
        _warn_of_parallel_files(file, table.rows)
    is_same_kind = partial(_is_list_like, table, choices, target)
    _write([(target, data, is_same_kind), *parallel], file, corpus)
    result.parallel_files = [str(each.place) for each, *_ in parallel]
    return result
