"""The rule that no run replaces or deletes most of a corpus unasked, and `compress`'s test of it.

That is what another dataset at the same path looks like, or a disk that is not mounted.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from vidprep.compression.job import Run
from vidprep.compression.same_dataset import is_recorded_content
from vidprep.errors import UsageError
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.records import OK, Record
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import archive_kind, enclosing_archives
from vidprep.sources.finding import SourceFinder
from vidprep.sources.vanished import VanishedCheck

_ALWAYS_ALLOWED = 10
_SAMPLE = 400
# Once so many more sources are unchanged than changed, most of them surely are unchanged.
_CLEAR_LEAD = 20


def is_bulk_change(affected: int, outputs: int) -> bool:
    """Tell whether so many of a corpus's outputs are too many to replace or delete unasked."""
    return affected > _ALWAYS_ALLOWED and 2 * affected > outputs


class _Sources:
    """A comparison of records with what SRC holds now, which reads as little as it can."""

    def __init__(self, fetcher: Fetcher, *, keeps_archives: bool) -> None:
        self._fetcher, self._keeps_archives = fetcher, keeps_archives
        self._finder, self._check = SourceFinder(fetcher), VanishedCheck(fetcher)
        self._stat = lru_cache(maxsize=None)(fetcher.root.store.stat)
        self._verdicts: dict[tuple[str, str | None], bool] = {}

    def has_changed(self, record: Record) -> bool:
        """Tell whether a run would replace or delete this record's output because of its source."""
        key = record.source_name, record.source_sha256
        if key not in self._verdicts:
            self._verdicts[key] = self._compare(record)
        return self._verdicts[key]

    def _compare(self, record: Record) -> bool:
        name = record.source_name
        archive = next((each for each in enclosing_archives(name) if self._stat(each)), None)
        if archive and (stat := self._stat(archive)) and record.is_of_archive(stat.mtime):
            return False
        if (source := self._finder.find(name)) is None:
            # A kept tar loses the members that its source has lost.
            is_kept = self._keeps_archives and archive and archive_kind(archive) != "zip"
            return bool(is_kept) and self._check.is_gone(name)
        is_same_size = record.before is not None and record.before.bytes == source.size
        if is_same_size and source.kind == "file" and source.mtime == record.source_mtime:
            return False
        return not is_recorded_content(self._fetcher, source, record)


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
        "if it is still being copied, wait. To go on, repeat the recipe and add --overwrite"
    )


def check_most_sources_are_unchanged(run: Run, fetcher: Fetcher, index: ManifestIndex) -> None:
    """Without `--overwrite`, refuse a run if a sample shows a bulk change of the whole corpus."""
    if run.options.overwrite:
        return
    sources = _Sources(fetcher, keeps_archives=run.options.keep_archives)
    if run.shard.total == 1:
        _refuse_bulk_change(run, index, sources)
        return
    # A shard has indexed only its share, and reads the other records only if that leaves a doubt.
    changed, drawn = _changed_in_sample(index, sources)
    if changed and drawn - 2 * changed < _CLEAR_LEAD:
        with open_index(run.out, warn=False) as whole:
            _refuse_bulk_change(run, whole, sources)
