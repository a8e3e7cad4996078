"""The checks that SRC is still the dataset that OUT was made from, whether it has moved or not.

No run replaces most of a corpus unasked, since that is what another dataset at the same path looks
like.
"""

import os
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from vidprep.compression.job import Run
from vidprep.compression.rules import is_bulk_change
from vidprep.errors import StorageError, UsageError, VideoError
from vidprep.manifest.header import Header
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.journal import unfinished_runs
from vidprep.manifest.records import Done, only_done
from vidprep.manifest.versions import compare, found_version, has_same_archive, recorded_version
from vidprep.settings import option
from vidprep.sources.archives import SourceFinder
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.source import Source, SourceRoot, may_be_one_source
from vidprep.storage.locations import is_same_place, open_store
from vidprep.storage.own_files import SNAPSHOT
from vidprep.storage.store import Store

_SOURCES_TO_COMPARE = 32
_SAMPLE = 400
# Sampling stops once the unchanged sources outnumber the changed ones by this many.
_CLEAR_LEAD = 20


def _has_changed(fetcher: Fetcher, source: Source, record: Done, *, trusts_times: bool) -> bool:
    """Compare a source with its record. Where times are no proof, its CRC or its hash decides."""
    change = compare(recorded := recorded_version(record), found_version(source))
    needs_hash = change == "unsure" or (change == "same" and not trusts_times)
    if not needs_hash or source.crc is not None or not record.source_sha256:
        return change == "changed"
    with suppress(VideoError):
        return compare(recorded, found_version(source, fetcher.sha256(source))) == "changed"
    return True


def is_same_root(root: SourceRoot, stored: Header) -> bool:
    old = open_store(stored.source_root)
    folder, name = old.parent_and_name()
    # Sources are named from their folder, even where SRC is one file.
    is_same_folder = is_same_place(folder if may_be_one_source(name) else old, root.store)
    return is_same_place(old, root.whole) or (is_same_folder and not root.is_lmdb)


def is_same_dataset(fetcher: Fetcher, out: Store, stored: Header) -> bool:
    """Tell whether SRC may continue OUT: the same root, nothing to lose, or most videos match."""
    if is_same_root(fetcher.root, stored):
        return True
    with open_index(out) as index:
        if not any(only_done(index.records())):  # The run that began OUT may be about to add some.
            return out.stat(SNAPSHOT) is not None and not unfinished_runs(out)

        def done_record(name: str) -> Done | None:
            return next(only_done(index.records_of(name)), None)

        found = Discovery(fetcher, out, is_wanted=lambda name: bool(done_record(name)))
        changes = (
            _has_changed(fetcher, each, record, trusts_times=False)
            for each in found
            if isinstance(each, Source) and (record := done_record(each.name))
        )
        compared = [*islice(changes, _SOURCES_TO_COMPARE)]
    # A moved dataset may have changed a little too. In a tie, it has moved if its old root is gone.
    old, (same, different) = open_store(stored.source_root), map(compared.count, (False, True))
    return same > different or (
        same == different > 0 and old.is_local and not os.path.exists(old.root)
    )


def _changed_in_sample(index: ManifestIndex, finder: SourceFinder) -> tuple[int, int]:
    """Return how many outputs of a random sample have a changed source, and the sample's size."""
    stat, verdicts = lru_cache(maxsize=None)(finder.stat), dict[tuple[str, str | None], bool]()
    changed = drawn = 0
    for record in islice(only_done(index.records_at_random()), _SAMPLE):
        if (key := (record.source, record.source_sha256)) not in verdicts:
            try:
                source = None if has_same_archive(record, stat) else finder.find(record.source_name)
            except StorageError:  # As in a forbidden folder, which the run will report.
                finder.root.check_reachable()
                continue
            verdicts[key] = bool(source and _has_changed(finder, source, record, trusts_times=True))
        changed, drawn = changed + verdicts[key], drawn + 1
        if drawn - 2 * changed >= _CLEAR_LEAD:
            break
    return changed, drawn


def check_most_sources_are_unchanged(run: Run, finder: SourceFinder, index: ManifestIndex) -> None:
    """Without `overwrite`, raise UsageError if a sample shows that most sources have changed."""
    first = len([*islice(only_done(index.records_at_random()), _CLEAR_LEAD)])
    if run.options.overwrite or (run.options.shard.total == 1 and not is_bulk_change(first, first)):
        return
    changed, drawn = _changed_in_sample(index, finder)
    if not changed or drawn - 2 * changed >= _CLEAR_LEAD:
        return
    with open_index(run.out, warn=False) as whole:
        if run.options.shard.total > 1:  # A shard's index has only its share, so sample again.
            changed, drawn = _changed_in_sample(whole, finder)
        outputs = sum(1 for _ in only_done(whole.records()))
    if is_bulk_change(changed, drawn):
        count = f"{changed:,}" if drawn == outputs else f"about {outputs * changed // drawn:,}"
        raise UsageError(
            f"this run would replace {count} of the {outputs:,} outputs in {run.out}, whose "
            f"sources have changed. If {run.source.whole} is another dataset, choose another "
            f"folder; if it is still being copied, wait. To go on, add {option('overwrite', True)}"
        )
