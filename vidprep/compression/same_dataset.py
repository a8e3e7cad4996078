"""The checks that SRC is still the dataset that OUT was made from, whether it has moved or not.

No run replaces or deletes most of a corpus unasked, since that is what another dataset at the same
path looks like, or a disk that is not mounted.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from vidprep.compression.job import Run
from vidprep.errors import UsageError, VideoError
from vidprep.manifest.header import Header
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.records import OK, Record
from vidprep.settings import option
from vidprep.sources.archives import SourceFinder
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import TARS, archive_kind, enclosing_archives
from vidprep.sources.source import Source, may_be_one_source
from vidprep.sources.vanished import VanishedCheck
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import is_same_place, open_store
from vidprep.storage.store import Store

_SOURCES_TO_COMPARE = 32
_ALWAYS_ALLOWED = 10
_SAMPLE = 400
# Once so many more sources are unchanged than changed, most of them surely are unchanged.
_CLEAR_LEAD = 20


def _is_recorded_content(fetcher: Fetcher, source: Source, record: Record) -> bool:
    """Tell whether a source has its record's size and CRC, or lacking a CRC its SHA-256."""
    if not record.before or (record.before.bytes, record.source_crc) != (source.size, source.crc):
        return False
    if record.source_sha256 is None or source.crc is not None:
        return True
    with suppress(VideoError):
        return record.source_sha256 == fetcher.sha256(source)
    return False


def is_same_dataset(fetcher: Fetcher, out: Store, stored: Header) -> bool:
    """Tell whether SRC may continue OUT: the same root, no outputs yet, or most videos match."""
    root, old = fetcher.root, open_store(stored.source_root)
    old_folder, old_name = old.parent_and_name()
    was_one_file = may_be_one_source(old_name)
    # Sources are named from their folder, even where SRC is one file.
    if is_same_place(old, root.whole) or (
        not root.is_lmdb and is_same_place(old_folder if was_one_file else old, root.store)
    ):
        return True
    same = different = 0
    with open_index(out) as index:
        if not any(record.status == OK for record in index.records()):
            return True

        def done_record(name: str) -> Record | None:
            return next((each for each in index.records_of(name) if each.status == OK), None)

        for found in Discovery(fetcher, out, is_listed=lambda name: bool(done_record(name))):
            if isinstance(found, Source) and (record := done_record(found.name)):
                is_same = _is_recorded_content(fetcher, found, record)
                same, different = same + is_same, different + (not is_same)
                if same + different == _SOURCES_TO_COMPARE:
                    break
    # A moved dataset may have changed a little too. In a tie, it has moved if its old root is gone.
    has_left = isinstance(old, LocalStore) and not os.path.exists(old.root)
    return same > different or (same == different > 0 and has_left)


def is_bulk_change(affected: int, outputs: int) -> bool:
    """Tell whether `affected` is over 10 and over half of `outputs`: too many to change unasked."""
    return affected > _ALWAYS_ALLOWED and 2 * affected > outputs


class _Sources:
    """A comparison of records with what SRC holds now, which reads as little as it can."""

    def __init__(self, fetcher: SourceFinder, *, keeps_archives: bool) -> None:
        self._fetcher, self._keeps_archives = fetcher, keeps_archives
        self._check = VanishedCheck(fetcher)
        self._stat = lru_cache(maxsize=None)(fetcher.stat)
        self._verdicts: dict[tuple[str, str | None], bool] = {}

    def has_changed(self, record: Record) -> bool:
        """Tell whether a record's source has new content, or has left a tar that OUT mirrors."""
        key = record.source_name, record.source_sha256
        if key not in self._verdicts:
            self._verdicts[key] = self._compare(record)
        return self._verdicts[key]

    def _compare(self, record: Record) -> bool:
        name = record.source_name
        archive = next((each for each in enclosing_archives(f"{name}/") if self._stat(each)), None)
        if archive and (stat := self._stat(archive)) and record.is_of_archive(stat.mtime):
            return False
        if (source := self._fetcher.find(name)) is None:
            # A kept tar loses the members that its source has lost.
            is_kept = self._keeps_archives and archive and archive_kind(archive) in TARS
            return bool(is_kept) and self._check.is_gone(name)
        is_same_size = record.before is not None and record.before.bytes == source.size
        if is_same_size and source.kind == "file" and source.mtime == record.source_mtime:
            return False
        return not _is_recorded_content(self._fetcher, source, record)


def _outputs(records: Iterator[Record]) -> Iterator[Record]:
    return (record for record in records if record.status == OK)


def _changed_in_sample(index: ManifestIndex, sources: _Sources) -> tuple[int, int]:
    """Return how many outputs of a random sample have a changed source, and the sample's size."""
    changed = drawn = 0
    for record in islice(_outputs(index.records_at_random()), _SAMPLE):
        changed, drawn = changed + sources.has_changed(record), drawn + 1
        if drawn - 2 * changed >= _CLEAR_LEAD:
            break
    return changed, drawn


def _refuse_bulk_change(run: Run, index: ManifestIndex, sources: _Sources) -> None:
    if not next(islice(_outputs(index.records_at_random()), _ALWAYS_ALLOWED, None), None):
        return
    changed, drawn = _changed_in_sample(index, sources)
    if not is_bulk_change(changed, drawn):
        return
    outputs = sum(1 for _ in _outputs(index.records()))
    count = f"{changed:,}" if drawn == outputs else f"about {outputs * changed // drawn:,}"
    raise UsageError(
        f"this run would replace or delete {count} of the {outputs:,} outputs in {run.out}, whose "
        f"sources have changed. If {run.source.whole} is another dataset, choose another folder; "
        "if it is still being copied, wait. To go on, repeat the recipe and add "
        + option("overwrite", True)
    )


def check_most_sources_are_unchanged(run: Run, fetcher: SourceFinder, index: ManifestIndex) -> None:
    """Without `overwrite`, raise UsageError if a sample shows that most sources have changed."""
    if run.options.overwrite:
        return
    sources = _Sources(fetcher, keeps_archives=run.layout.keeps_tars)
    if run.options.shard.total == 1:
        _refuse_bulk_change(run, index, sources)
        return
    # A shard has indexed only its share, and reads the other records only if that leaves a doubt.
    changed, drawn = _changed_in_sample(index, sources)
    if changed and drawn - 2 * changed < _CLEAR_LEAD:
        with open_index(run.out, warn=False) as whole:
            _refuse_bulk_change(run, whole, sources)
