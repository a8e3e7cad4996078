"""The base names of a corpus's sources. Its layout makes the outputs' names from them.

Each source holds one base name, such as `a/b.mp4`. That is its output's name, or the name of the
folder that holds its segments or chunks, or the name from which those of its clips are made.
"""

import hashlib
import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from vidprep.errors import UsageError
from vidprep.manifest.index import ManifestIndex
from vidprep.manifest.records import Record, reserved_name
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.file_types import archive_kind, is_video, sample_key, without_extension
from vidprep.sources.source import Problem, Source, SourceRoot
from vidprep.storage.locations import open_store
from vidprep.storage.scratch_database import DiskMap
from vidprep.storage.store import Store
from vidprep.text import name_bytes

_NAME_BYTES = 255


def default_output_root(source: SourceRoot) -> Store:
    """Return the default OUT: the source's path, without a file's extension, plus `_compressed`."""
    root = source.whole.root
    if not source.only and re.fullmatch(r".*://[^/]*", root):
        raise UsageError(
            f"{source.whole} is a whole bucket, so there is no default output; give {option('out')}"
        )
    return open_store((without_extension(root) if source.only else root) + "_compressed")


def _shares_its_folder(source: Source) -> bool:
    """Tell whether a source is in an archive `x.tar` that has a sibling `x`, `x/` or `x.zip`."""
    if not source.archive:
        return False
    stem = without_extension(source.archive).rpartition("/")[2]
    return any(
        entry in (stem, f"{stem}/") or (archive_kind(entry) and without_extension(entry) == stem)
        for entry in source.namesakes
    )


def _in_short_folder(source: Source) -> str:
    """Return `x/a.avi` for the member `x.tar/a.avi`."""
    return without_extension(source.archive) + source.name.removeprefix(source.archive)


def unpacked_name(source: Source) -> str:
    """Return where a source would lie if its archive were unpacked.

    `x.tar` is unpacked into `x/`. Beside a folder `x` or an `x.zip` it is unpacked into `x.tar/`,
    which every shard can tell from the listing of SRC alone.
    """
    return source.name if _shares_its_folder(source) else _in_short_folder(source)


def _with_mp4(stem: str) -> str:
    """Return `stem.mp4`, with the stem's end replaced by a hash if the name exceeds 255 bytes."""
    folder, slash, base = stem.rpartition("/")
    # A character has at most 4 bytes, so a short name need not be measured.
    if len(base) > _NAME_BYTES // 5 and len(encoded := name_bytes(base)) + 4 > _NAME_BYTES:
        mark = "~" + hashlib.sha256(encoded).hexdigest()[:12]
        while len(name_bytes(base)) + len(mark) + 4 > _NAME_BYTES:
            base = base[:-1]
        base += mark
    return f"{folder}{slash}{base}.mp4"


def _mp4_names(name: str) -> tuple[str, str]:
    """Return the usual output name, `a.mp4` for `a.avi`, and the one for a clash, `a.avi.mp4`."""
    return _with_mp4(without_extension(name)), _with_mp4(name)


def _names_among_namesakes(source: Source) -> tuple[str, ...]:
    """Return those of `a.mp4` and `a.avi.mp4` that no sibling of the source `a.avi` claims."""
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


def _frame_folder_names(source: Source) -> tuple[str, ...]:
    """Return `a.mp4` for the folder `a`, unless a video beside it has that, and `a.frames.mp4`."""
    folder = unpacked_name(source)
    names = _with_mp4(folder), _with_mp4(f"{folder}.frames")
    is_top = source.name == source.archive or not source.archive
    return names[1:] if is_top and any(map(is_video, source.namesakes)) else names


def name_in_tar(source: str, *, keep_names: bool) -> str:
    """Return the name of a video's output in a kept tar."""
    return source if keep_names or source.endswith(".mp4") else _mp4_names(source)[0]


def candidate_names(source: Source, *, keep_names: bool = False) -> tuple[str, ...]:
    """Return the output names that a video may take, best first: `a.mp4`, then `a.avi.mp4`."""
    if source.kind == "lmdb":
        return (_with_mp4(source.name),)
    if source.images:
        return _frame_folder_names(source)
    if keep_names:
        return (unpacked_name(source),)
    return _mp4_names(unpacked_name(source)) if source.archive else _names_among_namesakes(source)


def in_milliseconds(span: Span) -> str:
    """Format a span in seconds as `start-end` in milliseconds, such as `1500-4000`."""
    return f"{round(span[0] * 1000)}-{round(span[1] * 1000)}"


def base_of_output(output: str, span: Span | None) -> str:
    """Return an output's name less its span: `a.mp4` for `a.mp4/0-500.mp4` or `a_0-500.mp4`."""
    if span is None:
        return output
    stem, times, extension = output.rpartition(f"_{in_milliseconds(span)}")
    return stem + extension if times and "/" not in extension else output.rpartition("/")[0]


def base_name(record: Record) -> str | None:
    """Return a record's output name less any span, or a failure's reserved name, or None."""
    output = record.output_name
    return base_of_output(output, record.span) if output else reserved_name(record)


class NameRegistry:
    """The allocator of output names (before any span is added), so no two sources share one."""

    def __init__(
        self,
        database: sqlite3.Connection,
        index: ManifestIndex,
        *,
        keep_names: bool,
        ignores_case: Callable[[], bool],
    ) -> None:
        self._in_shard = DiskMap(database, "holders", self._held_names(index.records()))
        self._in_corpus = DiskMap(
            database, "all_holders", self._held_names(index.records_of_all_shards())
        )
        self._index, self._keep_names, self._ignores_case = index, keep_names, ignores_case

    def _key(self, name: str) -> str:
        return unicodedata.normalize("NFC", name).lower() if self._ignores_case() else name

    def _held_names(self, records: Iterable[Record]) -> Iterator[tuple[str, str]]:
        return (
            (self._key(name), each.source_name) for each in records if (name := base_name(each))
        )

    def holder(self, name: str, source: str) -> str:
        """Return the source that holds a name in OUT. If none does, `source` does from now on."""
        is_shared = self._ignores_case() or self._index.may_be_held_elsewhere(name)
        holders = self._in_corpus if is_shared else self._in_shard
        return holders.setdefault(self._key(name), source)

    def twin_of_side_file(self, name: str, source: str) -> str | None:
        """Return the source whose name clashes with this side file's if OUT ignores case."""
        if not self._ignores_case():
            return None
        video = self._in_corpus.get(self._key(f"{sample_key(name)}.mp4")) or source
        twin = video if self._differ_in_case(video, source) else self.holder(name, source)
        return None if twin == source else twin

    def _differ_in_case(self, *names: str) -> bool:
        stems = set(map(sample_key, names))
        return len(set(map(self._key, stems))) < len(stems)

    def uncontested_records(self, source: Source, records: list[Record]) -> list[Record]:
        """Drop the records that name another source's output, which old releases could write."""
        if not _shares_its_folder(source) and not self._ignores_case():
            return records
        named = ((record, base_name(record)) for record in records)
        return [r for r, name in named if not name or self.holder(name, source.name) == source.name]

    def assign(self, source: Source, previous: list[Record], *, in_tar: bool) -> str | Problem:
        """Return the source's earlier output name, else reserve a free one, else a Problem."""
        held, keep_names = filter(None, map(base_name, previous)), self._keep_names
        if in_tar:  # Clashes between members are settled when their tar is written.
            usual = name_in_tar(source.name, keep_names=keep_names)
            return usual if usual == source.name else next(held, usual)
        # A source keeps the name that it has, whatever has come or gone beside it since.
        for name in held:
            if self._may_keep(source, name):
                return name
            if name in candidate_names(source, keep_names=keep_names):
                return name
        holder = None
        for name in candidate_names(source, keep_names=keep_names):
            if (holder := self.holder(name, source.name)) == source.name:
                return name
            if self._differ_in_case(holder, source.name):
                break
        whose = f"{holder}; if that is gone, run vidprep prune" if holder else "a file beside it"
        return Problem(source.name, "name-conflict", f"its output's name belongs to {whose}")

    def _may_keep(self, source: Source, name: str) -> bool:
        """Tell whether an earlier run, with other files beside the source, could give this name."""
        for place in (source.name, _in_short_folder(source)) if source.archive else (source.name,):
            if source.images:
                is_possible = name in (_with_mp4(place), _with_mp4(f"{place}.frames"))
            elif self._keep_names:
                is_possible = name == place
            else:
                is_possible = (name == place and name.endswith(".mp4")) or name in _mp4_names(place)
            if is_possible:
                return True
        return False


def side_file_name(source: Source, index: ManifestIndex) -> str:
    """Return the name in OUT for a non-video file's copy, in the folder of its video's output."""
    if not source.archive:
        return source.name
    folder, slash, name = source.name.rpartition("/")
    # A namesake of the archive may have come or gone since the sample's videos were named.
    for record in index.records_from(f"{folder}{slash}{name.partition('.')[0]}."):
        if base := base_name(record):
            has_long_folder = base.startswith(f"{source.archive}/")
            return source.name if has_long_folder else _in_short_folder(source)
    return unpacked_name(source)
