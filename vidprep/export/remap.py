"""This is `remap`, which rewrites a list or an annotation file for the compressed corpus."""

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from vidprep.compression.layout import Layout
from vidprep.compression.naming import has_layout
from vidprep.errors import StorageError, UsageError
from vidprep.export.frames import FrameColumns
from vidprep.export.paths import listed_output_name
from vidprep.export.result_file import ResultFile
from vidprep.lists.fields import Mention, VideoField, span_fields
from vidprep.lists.matching import Match, Matcher, describe_ambiguity
from vidprep.lists.reading import errors_prefixed, read_table
from vidprep.lists.table import Row, Table
from vidprep.manifest.header import open_corpus
from vidprep.manifest.index import open_index
from vidprep.manifest.manifest import Manifest
from vidprep.manifest.records import OK, PRUNED, Record, was_found
from vidprep.media.description import Span
from vidprep.sources.file_types import is_video
from vidprep.storage.locations import Location, open_store
from vidprep.storage.own_files import PREFIX
from vidprep.storage.run_id import new_run_id
from vidprep.storage.store import Store

logger = logging.getLogger("vidprep")


@dataclass(frozen=True)
class Fields:
    """Fields holds the columns that the user named."""

    video: str | None = None
    frames: Sequence[str] = ()
    one_based: bool = False
    count: str | None = None
    start: str | None = None
    end: str | None = None

    @property
    def columns(self) -> tuple[str | None, ...]:
        return self.video, *self.frames, self.count, self.start, self.end


@dataclass
class Remapped:
    file: str
    rows: int = 0
    renamed: int = 0
    dropped: int = 0
    collapsed: int = 0


class _Remapper:
    """A _Remapper rewrites the rows of one table in place."""

    def __init__(
        self, out: Location, manifest: Manifest, table: Table, fields: Fields, result: Remapped
    ) -> None:
        self._out, self._header = open_corpus(out)
        self._layout = Layout.parse(self._header.layout)
        self._manifest, self._table, self._result = manifest, table, result
        self._bounds = span_fields(table, fields.start, fields.end)
        self._video = VideoField(table, fields.video, is_segmented=self._bounds is not None)
        frames = [table.column(name) for name in fields.frames]
        count = table.column(fields.count) if fields.count else None
        self._frames = FrameColumns(self._manifest, frames, count, one_based=fields.one_based)
        self._mentions: list[tuple[Row, list[Mention]]] = []
        for row in table.rows:
            with errors_prefixed(row.where):
                self._mentions.append((row, self._video.mentions(row)))
        listed = {mention.readings for _, mentions in self._mentions for mention in mentions}
        if not listed:
            raise UsageError("it names no video")
        # A listed name that was once missing must not hide a file that answers to it now.
        self._matchers: list[Matcher[str]] = [
            Matcher(listed, self._header.source_root) for _ in range(2)
        ]
        for record in self._manifest:
            is_only_listed = bool(record.error and record.error.kind == "missing")
            self._matchers[is_only_listed].offer(record.source_name, record.source_name)
        self._pruned = {(each.source_name, each.span): each for each in _read_pruned(self._out)}
        for record in self._pruned.values():
            self._matchers[not was_found(record)].offer(record.source_name, record.source_name)
        self._cut = {record.source_name for record in self._manifest if record.span}
        self._current = {record.source_name for record in self._manifest}
        self._pruned_sources = {record.source_name: record for record in self._pruned.values()}
        self._renumbers_frames = False

    def run(self) -> None:
        for row, mentions in self._mentions:
            with errors_prefixed(row.where):
                if mentions:
                    self._rewrite(row, mentions)
            self._result.dropped += row.dropped
            self._result.rows += not row.dropped

    def _find(self, mention: Mention, span: Span | None) -> tuple[Match[str], Record]:
        match = next(filter(None, (each.match(mention.readings) for each in self._matchers)), None)
        if match is None:
            raise UsageError(f"the manifest does not know {mention.name}; compress it first")
        if self._current.isdisjoint(match.sources):
            return match, self._pruned_sources[next(iter(match.sources))]
        match = match._replace(sources={n: n for n in match.sources if n in self._current})
        if len(match.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(match)}")
        (source,) = match.sources
        if source in self._cut and self._layout.kind == "chunks":
            raise UsageError(f"{source} was split into chunks, so no one file stands for this row")
        if source in self._cut and span is None:
            raise UsageError(
                f"{source} was cut into segments; give --start-column and --end-column"
            )
        record = self._manifest.get(source, span if source in self._cut else None)
        record = record or self._pruned.get((source, span))
        if record is None:
            raise UsageError(f"the manifest has no segment {span} of {source}; compress it first")
        return match, record

    def _rewrite(self, row: Row, mentions: list[Mention]) -> None:
        found = [
            self._find(mention, self._bounds.span(row) if self._bounds else None)
            for mention in mentions
        ]
        if any(record.error for _, record in found):
            row.dropped = True
            return
        self._rename(row, found)
        self._renumbers_frames |= any(record.source_frames for _, record in found)
        if len(found) > 1 and any(
            row.get(column) not in (None, "") for column in self._frames.names
        ):
            raise UsageError("it names several videos, so its frame numbers are ambiguous")
        self._result.collapsed += self._frames.renumber(row, found[0][1])

    def _rename(self, row: Row, found: list[tuple[Match[str], Record]]) -> None:
        row.choose_reading(found[0][0].reading)
        roots = self._header.source_root, str(self._out)
        names = [listed_output_name(match, record, *roots) for match, record in found]
        changed = sum(name != match.reading for name, (match, _) in zip(names, found, strict=True))
        if not changed:
            return
        column = self._video.column
        if self._video.template or column is None:
            # A loader builds the name itself, so only the extension may differ.
            stem = os.path.splitext(found[0][0].reading)[0]
            if os.path.splitext(names[0])[0] != stem:
                raise UsageError(f"its video is now {names[0]}, which its template cannot spell")
            return
        self._result.renamed += changed
        row.set(column, names if isinstance(row.get(column), list) else names[0])

    def warn_of_unnamed_columns(self) -> None:
        """Warn of columns that were not named, and look as if they should have been."""
        table, handled = self._table, {*self._frames.names, self._video.column}
        others = [name for name in table.columns if name not in handled]
        numbers = [name for name in others if "frame" in name.lower()]
        if table.is_plain and not self._frames.names:
            numbers = others[:-1]
        if numbers and self._renumbers_frames:
            logger.warning(
                "the frames are renumbered, but nothing was translated in: %s; "
                "see --frame-columns and --count-column",
                ", ".join(numbers),
            )
        for name in others:
            values = (str(row.get(name)) for row in table.rows if not row.dropped)
            if any(is_video(v) and not v.endswith(".mp4") and "://" not in v for v in values):
                logger.warning("%s names videos too; remap the result with --column %s", name, name)


def _read_pruned(out: Store) -> list[Record]:
    with open_index(out) as index:
        records = (
            record for name in index.failed_with(PRUNED) for record in index.records_of(name)
        )
        return [record for record in records if record.error and record.error.kind == PRUNED]


def _refuse_mixed(manifest: Manifest, out: Store, layout: Layout) -> None:
    done = [record for record in manifest if record.status == OK]
    mixtures: dict[str, set[object]] = {
        "recipes": {record.recipe for record in done},
        "layouts": {has_layout(record, layout) for record in done},
    }
    for what, kinds in mixtures.items():
        if len(kinds) > 1:
            raise UsageError(
                f"{out} mixes {what}, so its frame numbers would be mixed too; "
                "finish compress --overwrite, or prune what is left over"
            )


def _write(target: ResultFile, table: Table, fields: Fields, out: Store, source: Store) -> None:
    """Write the new file, unless it would replace one that is not an earlier result."""

    def is_same_kind() -> bool:
        with suppress(UsageError):
            old = read_table(target.place.root, fields.columns)
            if (old.is_plain, old.columns) != (table.is_plain, table.columns) or not old.rows:
                return False
            # Any text reads as a plain list.
            paths = {row.get("path") for row in old.rows} if old.is_plain else set()
            is_shared = any(row.get("path") in paths for row in table.rows) if paths else True
            return is_shared or any(map(is_video, paths))
        return False

    data = table.render()
    sha256 = hashlib.sha256(data).hexdigest()
    # A list cannot carry a mark, so OUT remembers the hash of each that was written into SRC.
    receipt = f"{PREFIX}remap-{hashlib.sha256(os.fsencode(str(target.place))).hexdigest()[:16]}"
    is_own = target.sha256() in (sha256, (out.read(receipt) or b"").decode(errors="replace"))
    target.check_replaceable(source, out, is_own=is_own, is_same_kind=is_same_kind)
    target.write(data)
    if target.is_in(source, out):
        with suppress(StorageError):  # OUT may be read-only.
            out.write(receipt, sha256.encode(), new_run_id())


def remap(
    out: Location, file: Location, new: Location, fields: Fields, *, overwrite: bool = False
) -> Remapped:
    store, header = open_corpus(out)
    target = ResultFile(new, f"a list like {os.fspath(file)}", overwrite=overwrite)
    manifest = Manifest(out)
    _refuse_mixed(manifest, store, Layout.parse(header.layout))
    if target.is_same_as(open_store(file)):
        raise UsageError(f"{os.fspath(new)} is the input itself, which is never overwritten")
    suffixes = {os.path.splitext(name)[1].lower() for name in (file, new)}
    if len(suffixes) > 1 and suffixes & {".json", ".jsonl", ".parquet"}:
        logger.warning(
            "%s gets the format of %s, whatever its name", os.fspath(new), os.fspath(file)
        )
    result = Remapped(os.fspath(new))
    with errors_prefixed(file):
        table = read_table(file, fields.columns)
        if not table.rows:
            raise UsageError("it names no video")
        remapper = _Remapper(out, manifest, table, fields, result)
        remapper.run()
    remapper.warn_of_unnamed_columns()
    _write(target, table, fields, store, open_store(header.source_root))
    return result
