"""This module alone decides what outputs are called.

Each source holds one base name, such as `a/b.mp4`. That is its output's name, or else the name of
the folder that holds its segments or chunks.
"""

import hashlib
import os
import re
import sqlite3
from collections.abc import Iterable

from vidprep.compression.layout import Layout
from vidprep.errors import UsageError
from vidprep.manifest.records import Record, reserved_name
from vidprep.media.description import Span
from vidprep.sources.file_types import is_video, without_extension
from vidprep.sources.root import SourceRoot
from vidprep.sources.source import Problem, Source
from vidprep.storage.locations import open_store
from vidprep.storage.scratch_database import DiskMap
from vidprep.storage.store import Store

_NAME_BYTES = 255


def default_output_root(source: SourceRoot) -> Store:
    """Return the OUT of a run that names none: SRC with `_compressed` after it."""
    root = source.whole.root
    if not source.only and re.fullmatch(r".*://[^/]*", root):
        raise UsageError(f"{source.whole} is a whole bucket, with nothing beside it; give -o OUT")
    return open_store((without_extension(root) if source.only else root) + "_compressed")


def unpacked_name(source: Source) -> str:
    """Return where a source would lie if its archive were unpacked. Side files are copied there."""
    if not source.archive:
        return source.name
    return without_extension(source.archive) + source.name.removeprefix(source.archive)


def _with_mp4(stem: str) -> str:
    """`stem.mp4`, with a hash in place of its end if no file system would take it."""
    folder, slash, base = stem.rpartition("/")
    # A character has at most 4 bytes, so a short name need not be measured.
    if len(base) > _NAME_BYTES // 5 and len(encoded := os.fsencode(base)) + 4 > _NAME_BYTES:
        mark = "~" + hashlib.sha256(encoded).hexdigest()[:12]
        while len(os.fsencode(base)) + len(mark) + 4 > _NAME_BYTES:
            base = base[:-1]
        base += mark
    return f"{folder}{slash}{base}.mp4"


def _mp4_names(name: str) -> tuple[str, str]:
    """Return the usual base name, `a.mp4` for `a.avi`, and the one for a clash, `a.avi.mp4`."""
    return _with_mp4(without_extension(name)), _with_mp4(name)


def _names_among_namesakes(source: Source) -> tuple[str, ...]:
    """Settle a file's clashes from its folder's listing, so that all shards settle them alike."""
    folder, slash, name = source.name.rpartition("/")
    if name.endswith(".mp4"):
        return (source.name,)
    taken = {entry.removesuffix("/") for entry in source.namesakes if entry.endswith((".mp4", "/"))}
    renamed = [entry for entry in source.namesakes if is_video(entry) and entry not in taken]
    stems = [without_extension(entry) for entry in renamed]
    if name.lower().endswith(".mp4"):  # a.MP4 goes before a.avi.
        rivals = [entry[:-4] for entry in renamed if entry.lower().endswith(".mp4")]
    else:
        rivals = stems
    usual, longer = _mp4_names(name)
    names = [usual] if usual not in taken and without_extension(name) not in rivals else []
    # For a.avi, the longer name is also the usual one of a.avi.mkv.
    if longer not in taken and (stems.count(name) != 1 or longer == usual):
        names.append(longer)
    return tuple(folder + slash + each for each in names)


def candidate_names(source: Source, *, keep_names: bool = False) -> tuple[str, ...]:
    """Return the base names that a video may take, best first."""
    if source.kind == "lmdb":
        return (_with_mp4(source.name),)
    if keep_names:
        return (unpacked_name(source),)
    return _mp4_names(unpacked_name(source)) if source.archive else _names_among_namesakes(source)


def output_name(base: str, span: Span | None, layout: Layout) -> str:
    """Return the name of the file that holds one span of the source with this base name."""
    if span is None:
        return base
    if layout.kind == "chunks":
        return f"{base}/{span[0]:.0f}.mp4"
    return f"{base}/{round(span[0] * 1000)}-{round(span[1] * 1000)}.mp4"


def base_name(record: Record) -> str | None:
    """Return the base name that a record's source holds, or None if it holds none."""
    if output := record.output_name:
        return output.rpartition("/")[0] if record.span else output
    return reserved_name(record)


class NameRegistry:
    """A NameRegistry gives each source of a run a base name that no other source holds."""

    def __init__(
        self, database: sqlite3.Connection, records: Iterable[Record], *, keep_names: bool
    ) -> None:
        held = ((name, record.source_name) for record in records if (name := base_name(record)))
        self._holders = DiskMap(database, "holders", held)
        self._keep_names = keep_names

    def assign(self, source: Source, previous: list[Record]) -> str | Problem:
        """Return the source's base name, or the conflict that leaves it without one."""
        candidates = candidate_names(source, keep_names=self._keep_names)
        # A source keeps the name that it has, whatever has appeared beside it since.
        for name in filter(None, map(base_name, previous)):
            if name in candidates or (
                not self._keep_names and name in _mp4_names(unpacked_name(source))
            ):
                return name
        holder = "another file of its folder"
        for name in candidates:
            if (holder := self._holders.setdefault(name, source.name)) == source.name:
                return name
        return Problem(source.name, "name-conflict", f"its output's name belongs to {holder}")
