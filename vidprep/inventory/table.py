"""The writing and reading of a scan's table, as JSON Lines, CSV or Parquet."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from vidprep import extras
from vidprep.corpus.result_file import ResultFile
from vidprep.errors import UsageError
from vidprep.inventory.duplicates import Duplicate
from vidprep.inventory.findings import CONTENT_FLAGS, Finding, Part
from vidprep.lists.formats import errors_prefixed, parse_table, read_table
from vidprep.storage.locations import Location
from vidprep.storage.store import Store
from vidprep.text import is_utf8, unescape

EXTENSIONS = (".jsonl", ".csv", ".parquet")
_PARQUET_ROWS = 50_000
_SPAN_COLUMNS = ("start", "end", "detector")
_NAME_COLUMNS = ("source", "duplicate_of")


class ScanRow(msgspec.Struct, kw_only=True):
    """One row of a scan's table. docs/reference/scan.md describes each column."""

    source: str
    start: float | None = None
    end: float | None = None
    problem: str | None = None
    message: str | None = None
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    frames: int | None = None
    duration: float | None = None
    bytes: int | None = None
    keyframe_seconds: float | None = None
    audio: str | None = None
    duplicate_of: str | None = None
    duplicate_kind: str | None = None
    black: bool | None = None
    static: bool | None = None
    letterboxed: bool | None = None
    warnings: list[str] = []
    detector: str | None = None
    escaped: bool = False

    def name(self, column: str = "source") -> str:
        """Return `source` or `duplicate_of` as the file system spells it."""
        name: str = getattr(self, column).removeprefix("./")
        return unescape(name) if self.escaped else name


def new_row(finding: Finding, part: Part, duplicate: Duplicate | None) -> ScanRow:
    row = ScanRow(
        source=finding.source,
        frames=part.frames,
        duration=part.duration,
        bytes=finding.bytes,
        keyframe_seconds=finding.keyframe_seconds,
        audio=finding.audio,
        warnings=part.warnings,
        detector=finding.detector,
    )
    row.start, row.end = part.span or (None, None)
    row.duplicate_of, row.duplicate_kind = duplicate or (None, None)
    row.escaped = not is_utf8(unescape(row.source + (row.duplicate_of or "")))
    if not row.escaped:
        row.source, row.duplicate_of = finding.name, duplicate and unescape(duplicate.original)
    if row.source[0].isspace():  # The list reader would strip leading spaces.
        row.source = f"./{row.source}"
    if part.error:
        row.problem, row.message = part.error.kind, part.error.message
    if video := finding.video:
        row.codec, row.fps = video.codec, video.fps
        row.width, row.height = video.width, video.height
    if part.flags is not None:
        for flag in CONTENT_FLAGS:
            setattr(row, flag, flag in part.flags)
    return row


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would take such text for a formula. With "./" a name is still the same path.
    if isinstance(value, str) and not (value[0].isalnum() or value[0] in "_."):
        return f"./{value}" if column in _NAME_COLUMNS else f"'{value}"
    return value


def _write_csv(path: Path, columns: list[str], rows: Iterable[ScanRow]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(name, getattr(row, name)) for name in columns] for row in rows)


def _write_json_lines(path: Path, columns: list[str], rows: Iterable[ScanRow]) -> None:
    with path.open("wb") as file:
        for row in rows:
            file.write(msgspec.json.encode({name: getattr(row, name) for name in columns}) + b"\n")


def _write_parquet(path: Path, columns: list[str], rows: Iterable[ScanRow]) -> None:
    import pyarrow
    import pyarrow.parquet

    types = {str: "string", int: "int64", float: "float64", bool: "bool"}
    kinds = {
        name: next((types[each] for each in types if hint in (each, each | None)), None)
        or pyarrow.list_(pyarrow.string())
        for name, hint in ScanRow.__annotations__.items()
    }
    schema, remaining = pyarrow.schema({name: kinds[name] for name in columns}), iter(rows)
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while batch := list(map(msgspec.structs.asdict, islice(remaining, _PARQUET_ROWS))):
            writer.write_table(pyarrow.Table.from_pylist(batch, schema))


class TableFile:
    """The file that a scan's table goes to. Creating one checks that it may be written."""

    def __init__(
        self, file: Location, source: Store, lists: list[Store], *, overwrite: bool
    ) -> None:
        self._target = target = ResultFile(file, "a table from scan", overwrite=overwrite)
        self.place, self._extension = target.place, os.path.splitext(target.place.root)[1].lower()
        if self._extension not in EXTENSIONS:
            raise UsageError(f"the table {self.place} must end in {' or '.join(EXTENSIONS)}")
        if self._extension == ".parquet":
            extras.require("pyarrow", extra="parquet", purpose="a Parquet file")
        if any(map(target.is_same_as, lists)):
            raise UsageError(f"{self.place} is the list itself, which is never overwritten")
        is_scan_table = bool(target.start) and self._is_scan_table()
        target.check_replaceable(source, None, is_ours=is_scan_table)

    def _is_scan_table(self) -> bool:
        """Tell whether the file is a scan's table, with no column that a user has added."""
        with suppress(UsageError), errors_prefixed(""):
            if self._extension == ".parquet":
                table = read_table(self.place.root)
            else:  # The first line names the columns, and the rest may be huge.
                table = parse_table(self._target.start.partition(b"\n")[0], self._extension)
            return table.is_from_scan and set(table.columns) <= set(ScanRow.__struct_fields__)
        return False

    def write(self, rows: Iterable[ScanRow], *, has_spans: bool) -> None:
        columns = [c for c in ScanRow.__struct_fields__ if has_spans or c not in _SPAN_COLUMNS]
        writers = {".jsonl": _write_json_lines, ".csv": _write_csv, ".parquet": _write_parquet}
        with self._target.replacement() as path:
            writers[self._extension](path, columns, rows)


def read_rows(file: Location) -> Iterator[ScanRow]:
    """Yield the rows of a table, in any of its formats."""
    with errors_prefixed(file):
        table = read_table(file)
        if not table.rows:
            raise UsageError("it has no rows")
        if not table.is_from_scan:
            raise UsageError("it is neither a compressed corpus nor a table from vidprep scan")
        known = [name for name in table.columns if name in ScanRow.__struct_fields__]
        for row in table.rows:
            values = {name: value for name in known if (value := row.get(name)) not in (None, "")}
            if isinstance(values.get("warnings"), str):
                values["warnings"] = values["warnings"].split()
            try:
                yield msgspec.convert(values, ScanRow, strict=False)
            except msgspec.ValidationError as error:
                raise UsageError(f"{row.where}: {row.fault or error}") from None
