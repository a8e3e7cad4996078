"""This is `prune`, which removes the outputs, side files and records of sources that are gone."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from vidprep.checks import at_least
from vidprep.compression.bulk_change import is_bulk_change
from vidprep.compression.clips import stem_of_clip
from vidprep.compression.naming import base_name
from vidprep.compression.prune_by_list import match_list
from vidprep.compression.publish import delete_empty_folders, delete_file, delete_output
from vidprep.compression.same_dataset import is_same_dataset
from vidprep.errors import SourceRootGone, UsageError
from vidprep.lists.fields import Columns
from vidprep.lists.reading import Listed, list_file
from vidprep.lists.selection import VideoList
from vidprep.manifest.failed_redos import FailedRedos
from vidprep.manifest.header import Header, open_corpus
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.journal import Journal
from vidprep.manifest.merge import check_snapshot, merge_journals
from vidprep.manifest.records import (
    OK,
    PRUNED,
    RETIRED,
    FailedRedo,
    Record,
    SideFileRecord,
    clip_step,
    failure,
    new_record,
    time_after,
    was_found,
)
from vidprep.manifest.video_count import read_video_count, write_video_count
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import is_beside_one_of, is_video, without_extension
from vidprep.sources.root import SourceRoot, open_source
from vidprep.sources.shard import Shard
from vidprep.sources.source import Source
from vidprep.sources.vanished import VanishedCheck, open_vanished_check
from vidprep.storage.hashing import sha256_in
from vidprep.storage.locations import Location
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.storage.run_id import new_run_id
from vidprep.storage.store import Store
from vidprep.text import escape_if_needed, unescape
from vidprep.units import counted

logger = logging.getLogger("vidprep")


@dataclass(frozen=True, kw_only=True)
class PruneResult:
    """A PruneResult lists what was removed, or in a dry run what would be."""

    out: str
    dry_run: bool
    sources: list[str]
    """These sources lose their records, or with a list of segments some of them."""
    outputs: list[str]
    side_files: list[str]
    bytes: int


def prune(
    out: Location | None = None,
    *,
    source: Location | None = None,
    list: Listed | None = None,
    column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    segments_column: str | None = None,
    strip_prefix: str | None = None,
    max_delete: int | None = None,
    dry_run: bool = False,
) -> PruneResult:
    """Remove the outputs, side files and records of sources that are gone.

    The arguments from `column` to `strip_prefix` are those of `compress`.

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
    columns = Columns(column, start_column, end_column, segments_column, strip_prefix)
    list = list if list_file(list) else None
    columns.check(list_file(list))
    store, header = open_corpus(out)
    if list is not None and header.keep_archives:
        raise UsageError(f"{store} keeps its archives whole, so it cannot be pruned by a list")
    root, run_id = _open_root(header, source), new_run_id()
    videos = VideoList(list, root.whole.root, columns) if list is not None else None
    check_snapshot(store)
    with (
        closing(Fetcher(root, run_id)) as fetcher,
        open_vanished_check(fetcher, whole_tars=header.keep_archives) as check,
        open_index(store) as index,
    ):
        if not is_same_dataset(fetcher, store, header):
            raise UsageError(f"{root.whole} does not hold the videos that {store} was made from")
        has_source = any(was_found(r) and not check.is_gone(r.source_name) for r in index.records())
        if not has_source and not any(isinstance(e, Source) for e in Discovery(fetcher, store)):
            raise UsageError(f"the source {root.whole} holds no video, so nothing was pruned")
        is_expected = max_delete is not None
        in_source = Discovery(fetcher, store, exclude=header.exclude)
        is_listed = match_list(videos, index, header, in_source, trusts_missing=is_expected)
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
            "the outputs of %s stay, such as %s, since an unmounted disk looks the same; "
            "to remove them, add --max-delete N",
            counted(len(folders), "empty source folder"),
            folders[0],
        )
    if not dry_run:
        _remove(store, root, records, side_files, withdrawals, losses, run_id)
    return PruneResult(
        out=str(store),
        dry_run=dry_run,
        sources=[*dict.fromkeys(record.source for record in records)],
        outputs=[record.output for record in records if record.output],
        side_files=[escape_if_needed(unescape(each.side_file)) for each in side_files],
        bytes=sum(record.after.bytes for record in records if record.after)
        + sum(each.source_bytes or 0 for each in side_files if each.bytes is None),
    )


def _open_root(header: Header, source: Location | None) -> SourceRoot:
    if source is not None:
        return open_source(source)
    try:
        return open_source(header.source_root)
    except UsageError as error:
        raise SourceRootGone(f"the source {error}; if it has moved, give --source") from None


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
        reason = f"That is more than --max-delete {max_delete}."
    else:
        return None
    return (
        f"prune would delete {deleted:,} of the {counted(outputs, 'output')}. {reason} "
        f"If they are all to go, add --max-delete {deleted}"
    )


class _Losses:
    """_Losses holds the names that the pruned records have, and that no remaining record has."""

    def __init__(self, index: ManifestIndex, pruned: list[Record]) -> None:
        keys = {(record.source_name, record.span) for record in pruned}
        self.sources = {record.source_name for record in pruned}
        # A side file that is still in SRC may have been copied again since its video was pruned.
        ever_pruned = [*(r.source_name for r in pruned if was_found(r)), *index.failed_with(PRUNED)]
        self.source_stems = set(map(without_extension, ever_pruned))
        self.longer_stems: set[str] = set()
        """A remaining video has each of these, such as `a.v2` where `a` is pruned."""
        pruned_stems = frozenset(self.source_stems)
        self.output_stems = {without_extension(name) for r in pruned if (name := base_name(r))}
        self.outputs = {name for r in pruned if (name := r.output_name or base_name(r))}
        self.clips_left: set[str] = set()
        """These are the stems of the remaining clips."""
        self.videos_left, self.outputs_left, last = 0, 0, None
        for record in index.records():
            if (record.source_name, record.span) not in keys:
                self.videos_left, last = self.videos_left + (record.source != last), record.source
                self.outputs_left += record.status == OK
                self.sources.discard(record.source_name)
                self.source_stems.discard(stem := without_extension(record.source_name))
                if without_extension(stem) in pruned_stems:
                    self.longer_stems.add(stem)
                self.output_stems.discard(without_extension(base_name(record) or ""))
                self.outputs.discard(record.output_name or "")
                if clip_step(record):
                    self.clips_left.add(without_extension(record.output_name or ""))


def _side_files_to_prune(
    out: Store, index: ManifestIndex, is_gone: Callable[[str], bool], losses: _Losses
) -> list[SideFileRecord]:
    """Return the copies that lose their source or their video, and name those that must stay."""
    found = []
    for record in index.side_files():
        name, source = unescape(record.side_file), unescape(record.source)
        is_orphan = record.bytes is None and is_beside_one_of(source, losses.source_stems)
        is_orphan = is_orphan and without_extension(source) not in losses.longer_stems
        if clip := stem_of_clip(name, source):
            is_orphan = clip not in losses.clips_left
        if is_orphan or is_gone(source):
            if sha256_in(out, name) in (None, record.sha256):
                found.append(record)
            else:
                logger.warning("%s stays, because it was changed after it was copied", name)
    for folder in out.walk() if losses.output_stems else ():
        for name in (folder.prefix + base for base in folder.files if not is_video(base)):
            is_stray = is_beside_one_of(name, losses.output_stems) and name not in losses.outputs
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
    run_id: str,
) -> None:
    """Delete each file before its record, so that a prune that is killed can be run again."""
    journal = Journal(out, run_id)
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
            journal.add([_retired(record)])
        journal.add(withdrawals)
    finally:
        journal.finish()
    merge_journals(out, run_id)
    if records and (total := read_video_count(out)):
        waiting = max(0, total - losses.videos_left - len(losses.sources))
        write_video_count(out, losses.videos_left + waiting, Shard(), run_id)


def _retired(record: Record) -> Record:
    """Return the journal line that retires a record, and lets `remap` drop its rows."""
    return new_record(
        record.source_name,
        span=record.span,
        status=RETIRED,
        source_mtime=record.source_mtime,
        source_crc=record.source_crc,
        written=time_after(record.written),
        error=failure(PRUNED, "it was pruned"),
    )
