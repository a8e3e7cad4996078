"""This is `remap`, which rewrites a list or an annotation file for the compressed corpus."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from vidprep.compression.mixture import check_unmixed
from vidprep.errors import StorageError, UsageError
from vidprep.export import lerobot
from vidprep.export.fields import Fields, field_names, frame_rates
from vidprep.export.parallel_files import in_step_with_rows, warn_of_parallel_files
from vidprep.export.result_file import ResultFile
from vidprep.export.rows import RemapResult, RowRewriter
from vidprep.lists.reading import errors_prefixed, read_bytes, read_table
from vidprep.lists.table import Table
from vidprep.manifest.header import open_corpus
from vidprep.manifest.manifest import Manifest
from vidprep.sources.file_types import is_video
from vidprep.storage.identity import is_same_place
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import PREFIX
from vidprep.storage.run_id import new_run_id
from vidprep.storage.store import Store
from vidprep.units import allowed_failures

logger = logging.getLogger("vidprep")
_BAD_ROWS_TO_SHOW = 3


def _is_list_like(table: Table, fields: Fields, target: ResultFile) -> bool:
    with suppress(UsageError), errors_prefixed(""):
        old = read_table(target.place.root, fields.names)
        if (old.is_plain, old.columns) != (table.is_plain, table.columns) or not old.rows:
            return False
        # Any text reads as a plain list.
        paths = {row.get("path") for row in old.rows} if old.is_plain else set()
        is_shared = any(row.get("path") in paths for row in table.rows) if paths else True
        return is_shared or any(map(is_video, paths))
    return False


def _target(file: Location, new: Location, *, overwrite: bool) -> ResultFile:
    target = ResultFile(new, f"a list like {os.fspath(file)}", overwrite=overwrite)
    if target.is_same_as(open_store(file)):
        raise UsageError(f"{os.fspath(new)} is the input itself, which is never overwritten")
    return target


def _write(
    files: list[tuple[ResultFile, bytes, Callable[[], bool]]], out: Store, source: Store
) -> None:
    """Write the new files, unless one would replace a file that is not an earlier result."""

    def receipt(target: ResultFile) -> str:
        # A list cannot carry a mark, so OUT remembers the hash of each that was written.
        return f"{PREFIX}remap-{hashlib.sha256(os.fsencode(str(target.place))).hexdigest()[:16]}"

    for target, data, is_same_kind in files:
        earlier = (out.read(receipt(target)) or b"").decode(errors="replace")
        is_own = target.sha256() in (hashlib.sha256(data).hexdigest(), earlier)
        target.check_replaceable(source, out, is_own=is_own, is_same_kind=is_same_kind)
    for at, (target, data, _) in enumerate(files):
        target.write(data)
        if at or target.is_in(source, out):
            with suppress(StorageError):  # OUT may be read-only.
                out.write(receipt(target), hashlib.sha256(data).hexdigest().encode(), new_run_id())


def _check_result(result: RemapResult, rewriter: RowRewriter, allowed: float) -> None:
    if len(bad := result.bad_rows) > allowed or (bad and not result.rows):
        more = ", ..." if len(bad) > _BAD_ROWS_TO_SHOW else ""
        advice = rewriter.hint() or (
            f"to drop such rows, add --max-failures {len(bad)}" if result.rows else "no row is left"
        )
        raise UsageError(
            f"{'; '.join(bad[:_BAD_ROWS_TO_SHOW])}{more}. Nothing was written: {advice}"
        )
    if not result.rows:
        raise UsageError(f"no row is left, since no video has an output. {rewriter.first_failure}")


def _parallel_file(
    spec: str, new: Location, table: Table, *, overwrite: bool
) -> tuple[ResultFile, bytes, Callable[[], bool]]:
    """Prepare `FILE=NEW`, or `FILE`, which then keeps its name and goes beside the new list."""
    file, _, own = (spec, "", "") if os.path.isfile(spec) else spec.partition("=")
    own = own or os.path.join(os.path.dirname(new), os.path.basename(file))
    if is_same_place(open_store(own), open_store(file)) or is_same_place(
        open_store(own), open_store(new)
    ):
        raise UsageError(f"{own} would replace a file of this run; give --parallel-file {file}=NEW")
    target = _target(file, own, overwrite=overwrite)
    data = in_step_with_rows(file, [row for row in table.rows if not row.may_be_header])
    return target, data, lambda: target.sha256() == hashlib.sha256(read_bytes(file)).hexdigest()


def remap(
    out: Location,
    file: Location,
    new: Location,
    *,
    column: str | None = None,
    frame_columns: str | Sequence[str] = (),
    one_based: bool = False,
    count_column: str | None = None,
    frame_rate: float | str | Sequence[float] | None = None,
    time_columns: str | Sequence[str] = (),
    fps_column: str | None = None,
    width_column: str | None = None,
    height_column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    strip_prefix: str | None = None,
    parallel_file: Location | Sequence[Location] = (),
    max_failures: int | str = 0,
    overwrite: bool = False,
) -> RemapResult:
    """Rewrite a list or an annotation file, so that it describes the compressed corpus.

    Args:
        out: The compressed corpus.
        file: The file that describes its sources.
        new: The file to write, in the same format.
        column: The field that names the video, or a template, as for `compress`.
        frame_columns: The fields that hold frame numbers.
        one_based: Whether those count from 1.
        count_column: The field that holds a number of frames.
        frame_rate: The file counts frames at this rate, or at a later one that is the video's own.
        time_columns: Each of `frame_columns` is set from one of these times.
        fps_column: The field that states the video's rate, if its name is not obvious.
        width_column: The same for its width.
        height_column: The same for its height.
        start_column: The field with each segment's start, as it was given to `compress`.
        end_column: The field with each segment's end.
        strip_prefix: The folder at the start of the listed paths that stands for the source root.
        parallel_file: Files with a line for each row, to keep in step. Each may be "FILE=NEW".
        max_failures: So many rows, or such a percentage, may be dropped as untranslatable.
        overwrite: Whether `new` may replace a file of another kind, or one in the source.
    """
    fields = Fields(
        video=column,
        frames=field_names(frame_columns),
        one_based=one_based,
        count=count_column,
        start=start_column,
        end=end_column,
        rates=frame_rates(frame_rate),
        times=field_names(time_columns),
        fps=fps_column,
        width=width_column,
        height=height_column,
        strip_prefix=strip_prefix,
    )
    specs = [parallel_file] if isinstance(parallel_file, str | os.PathLike) else parallel_file
    parallel_files = [os.fspath(spec) for spec in specs or ()]
    store, header = open_corpus(out)
    allowed_failures(max_failures, 0)
    target, source = _target(file, new, overwrite=overwrite), open_store(header.source_root)
    manifest = Manifest(out)
    check_unmixed(manifest, store, header)
    suffixes = {os.path.splitext(name)[1].lower() for name in (file, new)}
    if len(suffixes) > 1 and suffixes & {".json", ".jsonl", ".parquet"}:
        logger.warning(
            "%s gets the format of %s, whatever its name", os.fspath(new), os.fspath(file)
        )
    result = RemapResult(os.fspath(new))
    with errors_prefixed(file):
        if os.fspath(file).endswith("info.json") and (info := lerobot.read_info(read_bytes(file))):
            result.rows = result.updated = lerobot.update_info(info, manifest)
            data = f"{json.dumps(info, indent=4)}\n".encode()
            _write([(target, data, lambda: b"codebase_version" in target.start)], store, source)
            return result
        table = read_table(file, fields.names)
        if not table.rows:
            raise UsageError("it names no video")
        rewriter = RowRewriter(store, header, manifest, file, table, fields, result)
        rewriter.run()
        _check_result(result, rewriter, allowed_failures(max_failures, len(table.rows)))
        data = table.render()
    parallel = [_parallel_file(spec, new, table, overwrite=overwrite) for spec in parallel_files]
    if len({each.place for each, *_ in parallel}) < len(parallel):
        raise UsageError("two parallel files would get the same name; give each as FILE=NEW")
    rewriter.warn()
    if table.is_plain and not parallel and (result.dropped or result.bad_rows or result.added):
        warn_of_parallel_files(file, table.rows)
    _write(
        [(target, data, partial(_is_list_like, table, fields, target)), *parallel], store, source
    )
    result.parallel_files = [str(each.place) for each, *_ in parallel]
    return result
