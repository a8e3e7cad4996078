"""`prune`, which removes the outputs, side files and records of sources that are gone."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from msgspec.structs import replace

from vidprep.compression.commit import Commit, apply, ignores_case, is_our_output
from vidprep.compression.prune_by_list import match_list
from vidprep.compression.rules import may_prune, may_remove
from vidprep.compression.same_dataset import is_same_dataset
from vidprep.compression.tars import members_of, placed_in_tar, write_tar
from vidprep.corpus.corpus import Corpus
from vidprep.corpus.lookup import Recorded
from vidprep.corpus.naming import base_name
from vidprep.corpus.side_files import owning_stem, stem_in_out
from vidprep.errors import UsageError, logger
from vidprep.lists.entries import VideoList, videos_in
from vidprep.lists.listing import Column, Listed, StartColumn, listing_from
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.journal import Journal
from vidprep.manifest.merge import check_snapshot, merge_journals
from vidprep.manifest.records import (
    PRUNED,
    Done,
    Record,
    SideFileRecord,
    clip_step,
    failure,
    only_done,
    retired,
    time_after,
    was_found,
)
from vidprep.manifest.shard_notes import read_video_count, write_video_count
from vidprep.manifest.versions import Version, compare, copied_version
from vidprep.settings import at_least, option
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import is_video, without_extension
from vidprep.sources.shard import Shard
from vidprep.sources.source import Source, SourceRoot
from vidprep.sources.vanished import open_vanished_check
from vidprep.storage.hashing import sha256_in
from vidprep.storage.locations import Location
from vidprep.storage.own_files import HEADER, SNAPSHOT, new_run_id
from vidprep.storage.store import Store
from vidprep.text import counted, escape_if_needed, unescape


@dataclass(frozen=True, kw_only=True)
class PruneResult:
    """The result of `prune`: what was removed, or in a dry run what would be."""

    out: str
    dry_run: bool
    sources: list[str]
    """The sources that lose their records, or with a list of segments some of their records."""
    outputs: list[str]
    side_files: list[str]
    bytes: int
    held: list[str] = field(default_factory=list)
    """The missing sources whose files stay, because they may be missing by accident."""


def prune(
    out: Location | None = None,
    *,
    source: Location | None = None,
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
    max_delete: int | None = None,
    dry_run: bool = False,
) -> PruneResult:
    """Remove the outputs, side files and records of sources that are gone.

    The arguments from `column` to `encoding` are those of `compress`.

    Args:
        out: The compressed corpus. The default is the one in the current folder.
        source: The sources, if they have moved.
        list: The videos and segments that this does not name are removed too. It may be
            several files, for their union.
        max_delete: The most outputs that are expected to go, however large a share that is.
            Without it, half of a large corpus or all of a small one is refused, and so is a list
            with missing videos, and the outputs of an empty source folder are `held`.
        dry_run: Whether only to say what would be removed.
    """
    at_least(0, max_delete=max_delete)
    listing, corpus = listing_from(locals()), Corpus(out)
    store, header, keeps_tars = corpus.out, corpus.header, corpus.layout.keeps_tars
    if listing and keeps_tars:
        raise UsageError(f"{store} keeps its archives whole, so it cannot be pruned by a list")
    root = corpus.source_root(source)
    in_src = videos_in(root, store)
    known = in_src._replace(names=lambda: Recorded.read(corpus).videos(in_src.names).names())
    videos = VideoList(listing, known) if listing else None
    check_snapshot(store)
    with (
        Fetcher(root) as fetcher,
        open_vanished_check(fetcher) as check,
        open_index(store) as index,
    ):
        if not is_same_dataset(fetcher, store, header):
            raise UsageError(f"{root.whole} does not hold the videos that {store} was made from")
        has_source = any(was_found(r) and not check.is_gone(r.source_name) for r in index.records())
        if not has_source and not any(isinstance(e, Source) for e in Discovery(fetcher, store)):
            raise UsageError(f"the source {root.whole} holds no video, so nothing was pruned")
        is_expected, held = max_delete is not None, dict[str, None]()

        def is_gone(name: str, has_file: bool = True) -> bool:
            verdict = may_remove(check.fate(name), is_expected=is_expected)
            if verdict == "hold" and has_file:
                held[escape_if_needed(name)] = None
            return verdict == "remove"

        in_source = Discovery(fetcher, store, exclude=header.exclude)
        is_in_list = match_list(videos, index, corpus.layout, in_source, trusts_missing=is_expected)
        records = [
            r
            for r in index.records()
            if not is_in_list(r) or is_gone(r.source_name, isinstance(r, Done))
        ]
        losses = _Losses(index, records, ignores_case=ignores_case(store))
        done = [*only_done(records)]
        deleted, outputs = len(done), len(done) + losses.outputs_left
        if not may_prune(deleted, outputs, max_delete):
            reason = (
                f"That is more than {option('max_delete', max_delete)}."
                if is_expected
                else "Check that the source is the right one and is all mounted, and any list too."
            )
            objection = (
                f"prune would delete {deleted:,} of the {counted(outputs, 'output')}. {reason} "
                f"If they are all to go, add {option('max_delete', deleted)}"
            )
            if not dry_run:
                raise UsageError(objection)
            logger.warning("%s", objection)
        side_files = _side_files_to_prune(store, index, is_gone, losses)
        tars = [*_tars_to_thin(fetcher, store, index, is_gone, side_files)]
        redos = FailedRedos(index.failed_redos())
        settled = [name for name in redos.unsettled if name in losses.sources or is_gone(name)]
        if not dry_run:
            # Each file goes before its record, so that a prune that is killed can be run again.
            with closing(Journal(store, new_run_id())) as journal:
                for tar, names in tars:
                    journal.add(_thin(store, root, index, tar, names))
                _remove(store, root, journal, records, side_files, losses)
                journal.add([line for name in settled for line in redos.settle(name)])
    if not dry_run:
        merge_journals(store)
        if records and (total := read_video_count(store)):
            waiting = max(0, total - losses.videos_left - len(losses.sources))
            write_video_count(store, losses.videos_left + waiting, Shard())
    others = [unescape(each.side_file) for each in side_files]
    others += sorted(name for _, names in tars for name in names - losses.outputs)
    return PruneResult(
        out=str(store),
        dry_run=dry_run,
        sources=[*dict.fromkeys(record.source for record in records)],
        outputs=[record.output for record in done],
        side_files=[*map(escape_if_needed, others)],
        bytes=sum(record.after.bytes for record in done)
        + sum(each.source_bytes or 0 for each in side_files if each.bytes is None),
        held=[*held],
    )


class _Losses:
    """The names and stems that only the pruned records have, and counts of what remains."""

    def __init__(self, index: ManifestIndex, pruned: list[Record], *, ignores_case: bool) -> None:
        keys = {(record.source_name, record.span) for record in pruned}
        self.sources = {record.source_name for record in pruned}
        self.outputs = {name for r in pruned if (name := r.output_name or base_name(r))}
        # A side file that is still in SRC may have been copied again since its video was pruned.
        ever_pruned = [*(r.source_name for r in pruned if was_found(r)), *index.failed_with(PRUNED)]
        self.in_source = _Stems(map(without_extension, ever_pruned))
        self.in_out = _Stems(filter(None, map(stem_in_out, pruned)))
        # An old release may have recorded one file under two spellings.
        spellings = {name.lower(): name for name in self.outputs} if ignores_case else {}
        self.clips_left: set[str] = set()
        self.videos_left, self.outputs_left, last = 0, 0, None
        for record in index.records():
            if (record.source_name, record.span) not in keys:
                self.videos_left, last = self.videos_left + (record.source != last), record.source
                self.outputs_left += isinstance(record, Done)
                self.sources.discard(record.source_name)
                output = record.output_name or ""
                self.outputs -= {output, spellings.get(output.lower())}
                self.in_source.add_survivor(without_extension(record.source_name))
                self.in_out.add_survivor(stem_in_out(record))
                if clip_step(record):
                    self.clips_left.add(stem_in_out(record))


class _Stems:
    """Stems of pruned videos, and of the surviving videos whose stems equal or extend those."""

    def __init__(self, pruned: Iterable[str]) -> None:
        self.is_pruned = dict.fromkeys(pruned, True)

    def add_survivor(self, stem: str) -> None:
        if self.is_pruned and owning_stem(f"{stem}.", self.is_pruned):
            self.is_pruned[stem] = False

    def is_orphan(self, side_file: str) -> bool:
        return self.is_pruned.get(owning_stem(side_file, self.is_pruned) or "", False)


def _side_files_to_prune(
    out: Store, index: ManifestIndex, is_gone: Callable[[str], bool], losses: _Losses
) -> list[SideFileRecord]:
    """Return the copies that lose their source or their video, and warn of those that must stay."""
    found = []
    for record in index.side_files():
        name, source = unescape(record.side_file), unescape(record.source)
        if posixpath.basename(name) != posixpath.basename(source):  # It was copied for a clip.
            is_orphan = not owning_stem(name, losses.clips_left)
        else:
            is_orphan = record.bytes is None and losses.in_source.is_orphan(source)
        if is_orphan or is_gone(source):
            if sha256_in(out, name) in (None, record.sha256):
                found.append(record)
            else:
                logger.warning("%s stays, because it was changed after it was copied", name)
    for folder in out.walk() if losses.outputs else ():
        for name in (folder.prefix + base for base in folder.files if not is_video(base)):
            is_stray = losses.in_out.is_orphan(name) and name not in losses.outputs
            if is_stray and name not in (HEADER, SNAPSHOT) and not index.side_file(name):
                logger.warning("%s stays, because vidprep has no record of copying it", name)
    return found


def _tars_to_thin(
    fetcher: Fetcher,
    out: Store,
    index: ManifestIndex,
    is_gone: Callable[[str], bool],
    deleted: list[SideFileRecord],
) -> Iterator[tuple[SideFileRecord, set[str]]]:
    """Yield each kept tar that stays, with its members that its source has lost."""
    for tar in index.side_files():
        name = unescape(tar.side_file)
        stat = fetcher.stat(name) if tar.bytes and tar not in deleted and out.stat(name) else None
        is_same = stat and compare(copied_version(tar), Version(*stat)) == "same"
        if not stat or (is_same and not tar.has_leftovers):
            continue
        records = only_done(index.records_from(f"{name}/"))
        sources = {old.output_name: old.source_name for old in records}
        with Fetcher(SourceRoot(out, out)) as outputs:
            names = [member.name for member in members_of(outputs, name) if member.info.isreg()]
        if gone := {each for each in names if is_gone(sources.get(each, each))}:
            # `is_gone` knows nothing of hidden members.
            gone -= {member.name for member in members_of(fetcher, name)} - sources.keys()
        if gone and sha256_in(out, name) != tar.sha256:
            raise UsageError(f"{name} in the output is not as vidprep wrote it; delete it")
        if gone:
            yield tar, gone


def _thin(
    out: Store, root: SourceRoot, index: ManifestIndex, tar: SideFileRecord, gone: set[str]
) -> list[Done | SideFileRecord]:
    """Write a kept tar anew without these members, and return the lines that describe it."""
    name = unescape(tar.side_file)
    with Fetcher(SourceRoot(out, out)) as outputs, out.temporary_file() as path:
        members = (member for member in members_of(outputs, name) if member.name not in gone)
        offsets, sha256 = write_tar(path, name, members)
        facts = {"sha256": sha256, "bytes": path.stat().st_size, "has_leftovers": False}
        apply(Commit({name: str(path)}), out, root)
    left = (old for old in only_done(index.records_from(f"{name}/")) if old.output_name in offsets)
    moved = [placed_in_tar(old, old.output_name, offsets) for old in left]
    # With no mtime, the next run renews the side files that stayed for the sake of these members.
    return [*moved, replace(tar, written=time_after(tar.written), source_mtime=None, **facts)]


def _remove(
    out: Store,
    root: SourceRoot,
    journal: Journal,
    records: list[Record],
    side_files: list[SideFileRecord],
    losses: _Losses,
) -> None:
    def delete(name: str, *, with_file: bool = True) -> None:
        # Emptied folders go too, because loaders take each folder for a class.
        folders = [name, *map(str, PurePosixPath(name).parents[:-1])]
        apply(Commit(delete=[name] if with_file else [], folders=folders), out, root)

    for side in side_files:  # They go first, since only their videos' records lead to them.
        delete(unescape(side.side_file))
        journal.add([replace(side, sha256=None, written=time_after(side.written))])
    for record in records:
        name = record.output_name or base_name(record)
        if name and name in losses.outputs and not record.output_offset:
            delete(name, with_file=isinstance(record, Done) or is_our_output(out, name))
        # By these fields, `remap` and `Clips` tell a pruned video from an unknown name.
        found = {"source_mtime": record.source_mtime, "source_crc": record.source_crc}
        journal.add([retired(record, error=failure(PRUNED, "it was pruned"), **found)])
