"""`prune`, which removes the outputs, side files and records of sources that are gone."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from vidprep.compression.prune_by_list import match_list
from vidprep.compression.publish import delete_empty_folders, delete_file, delete_output
from vidprep.compression.same_dataset import is_bulk_change, is_same_dataset
from vidprep.corpus.corpus import Corpus
from vidprep.corpus.lookup import recorded_videos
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
    OK,
    PRUNED,
    FailedRedo,
    Record,
    SideFileRecord,
    clip_step,
    failure,
    retired,
    time_after,
    was_found,
)
from vidprep.manifest.shard_notes import read_video_count, write_video_count
from vidprep.settings import at_least, option
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import is_video, without_extension
from vidprep.sources.shard import Shard
from vidprep.sources.source import Source, SourceRoot
from vidprep.sources.vanished import VanishedCheck, open_vanished_check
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


def prune(
    out: Location | None = None,
    *,
    source: Location | None = None,
    list: Listed | None = None,
    column: Column | None = None,
    start_column: StartColumn | None = None,
    end_column: Column | None = None,
    segments_column: Column | None = None,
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
            Without it, more than half of them is refused, and so is a list with missing videos,
            and the outputs of an empty source folder stay.
        dry_run: Whether only to say what would be removed.
    """
    at_least(0, max_delete=max_delete)
    listing, corpus = listing_from(locals()), Corpus(out)
    store, header, keeps_tars = corpus.out, corpus.header, corpus.layout.keeps_tars
    if listing and keeps_tars:
        raise UsageError(f"{store} keeps its archives whole, so it cannot be pruned by a list")
    root = corpus.source_root(source)
    recorded, in_src = recorded_videos(corpus), videos_in(root, store)
    known = in_src._replace(names=lambda: chain(recorded.names(), in_src.names()))
    videos = VideoList(listing, known) if listing else None
    check_snapshot(store)
    with (
        Fetcher(root) as fetcher,
        open_vanished_check(fetcher, whole_tars=keeps_tars) as check,
        open_index(store) as index,
    ):
        if not is_same_dataset(fetcher, store, header):
            raise UsageError(f"{root.whole} does not hold the videos that {store} was made from")
        has_source = any(was_found(r) and not check.is_gone(r.source_name) for r in index.records())
        if not has_source and not any(isinstance(e, Source) for e in Discovery(fetcher, store)):
            raise UsageError(f"the source {root.whole} holds no video, so nothing was pruned")
        is_expected = max_delete is not None
        in_source = Discovery(fetcher, store, exclude=header.exclude)
        is_listed = match_list(videos, index, corpus.layout, in_source, trusts_missing=is_expected)
        absences = _Absences(check, trusts_emptied_folders=is_expected)
        records = [
            r for r in index.records() if not is_listed(r) or absences.is_gone(r.source_name)
        ]
        losses = _Losses(index, records)
        deleted = sum(record.status == OK for record in records)
        if objection := _objection(deleted, deleted + losses.outputs_left, max_delete):
            if not dry_run:
                raise UsageError(objection)
            logger.warning("%s", objection)
        side_files = _side_files_to_prune(store, index, absences.is_gone, losses)
        redos = FailedRedos(index.failed_redos())
        settled = [
            name for name in redos.unsettled if name in losses.sources or absences.is_gone(name)
        ]
        withdrawals = [line for name in settled for line in redos.settle(name)]
    if folders := [*absences.emptied_folders]:
        logger.warning(
            "the outputs of %s stay, such as %s, since an unmounted disk or an unfinished "
            "download looks the same; "
            "to remove them, add %s",
            counted(len(folders), "empty source folder or padded tar"),
            folders[0],
            option("max_delete", ...),
        )
    if not dry_run:
        _remove(store, root, records, side_files, withdrawals, losses)
    return PruneResult(
        out=str(store),
        dry_run=dry_run,
        sources=[*dict.fromkeys(record.source for record in records)],
        outputs=[record.output for record in records if record.output],
        side_files=[escape_if_needed(unescape(each.side_file)) for each in side_files],
        bytes=sum(record.after.bytes for record in records if record.after)
        + sum(each.source_bytes or 0 for each in side_files if each.bytes is None),
    )


class _Absences:
    """The sources that are gone, less those in an emptied folder unless that is to be trusted."""

    def __init__(self, check: VanishedCheck, *, trusts_emptied_folders: bool) -> None:
        self._check, self._trusts = check, trusts_emptied_folders
        self.is_gone = lru_cache(maxsize=1)(self._is_gone)
        self.emptied_folders: dict[str, None] = {}

    def _is_gone(self, source: str) -> bool:
        if not self._check.is_gone(source):
            return False
        if not self._trusts and (folder := self._check.emptied_folder(source)):
            self.emptied_folders[folder] = None
            return False
        return True


def _objection(deleted: int, outputs: int, max_delete: int | None) -> str | None:
    """Return why so many of a corpus's outputs may not be deleted, or None if they may."""
    if max_delete is None and is_bulk_change(deleted, outputs):
        reason = "Check that the source is the right one and is all mounted, and any list too."
    elif max_delete is not None and deleted > max_delete:
        reason = f"That is more than {option('max_delete', max_delete)}."
    else:
        return None
    return (
        f"prune would delete {deleted:,} of the {counted(outputs, 'output')}. {reason} "
        f"If they are all to go, add {option('max_delete', deleted)}"
    )


class _Losses:
    """The names and stems that only the pruned records have, and counts of what remains."""

    def __init__(self, index: ManifestIndex, pruned: list[Record]) -> None:
        keys = {(record.source_name, record.span) for record in pruned}
        self.sources = {record.source_name for record in pruned}
        self.outputs = {name for r in pruned if (name := r.output_name or base_name(r))}
        # A side file that is still in SRC may have been copied again since its video was pruned.
        ever_pruned = [*(r.source_name for r in pruned if was_found(r)), *index.failed_with(PRUNED)]
        self.in_source = _Stems(map(without_extension, ever_pruned))
        self.in_out = _Stems(filter(None, map(stem_in_out, pruned)))
        self.clips_left: set[str] = set()
        self.videos_left, self.outputs_left, last = 0, 0, None
        for record in index.records():
            if (record.source_name, record.span) not in keys:
                self.videos_left, last = self.videos_left + (record.source != last), record.source
                self.outputs_left += record.status == OK
                self.sources.discard(record.source_name)
                self.outputs.discard(record.output_name or "")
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


def _remove(
    out: Store,
    root: SourceRoot,
    records: list[Record],
    side_files: list[SideFileRecord],
    withdrawals: list[FailedRedo],
    losses: _Losses,
) -> None:
    """Delete each file before its record, so that a prune that is killed can be run again."""
    journal = Journal(out, new_run_id())
    try:
        # Side files go first, since only their videos' records lead to them.
        for side in side_files:
            delete_file(out, root, unescape(side.side_file))
            delete_empty_folders(out, unescape(side.side_file))
            journal.add([replace(side, sha256=None, written=time_after(side.written))])
        for record in records:
            if (name := record.output_name or base_name(record)) and name in losses.outputs:
                delete_output(out, root, record)
                delete_empty_folders(out, name)
            # By these fields, `remap` and `Clips` tell a pruned video from an unknown name.
            found = {"source_mtime": record.source_mtime, "source_crc": record.source_crc}
            journal.add([retired(record, error=failure(PRUNED, "it was pruned"), **found)])
        journal.add(withdrawals)
    finally:
        journal.finish()
    merge_journals(out)
    if records and (total := read_video_count(out)):
        waiting = max(0, total - losses.videos_left - len(losses.sources))
        write_video_count(out, losses.videos_left + waiting, Shard())
