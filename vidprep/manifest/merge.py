"""The merge of the journals into manifest.jsonl, which is safe while other runs do the same."""

import hashlib
import random
import time
from collections.abc import Iterator

from vidprep.errors import logger
from vidprep.manifest import integrity
from vidprep.manifest.index import open_index
from vidprep.manifest.journal import JournalFile, list_journals
from vidprep.manifest.records import Record, parse_records
from vidprep.storage.own_files import SNAPSHOT
from vidprep.storage.store import Store


def _is_current(out: Store, journals: list[JournalFile]) -> bool:
    """Tell whether all journals are merged into an intact manifest.jsonl. Warn if it is damaged."""
    if not journals:
        return out.stat(SNAPSHOT) is not None
    base = journals[0]
    if len(journals) > 1 or base.state != "base":
        return False
    if integrity.snapshot_matches(out, base):
        return True
    # If the journals have changed, another run is merging them.
    if list_journals(out) == journals and integrity.is_base_intact(out, base):
        logger.warning("%s is damaged or missing; its records are taken from the journal", SNAPSHOT)
    return False


def _merge(out: Store) -> set[str]:
    """Write manifest.jsonl and a merged journal. Return that journal and any undeleted parts."""
    digest = hashlib.sha256()
    with (
        open_index(out, warn=False) as index,
        out.temporary_file() as base_path,
        out.temporary_file() as snapshot_path,
    ):
        with base_path.open("wb") as base, snapshot_path.open("wb") as snapshot:
            for line in index.lines():
                digest.update(line)
                base.write(line)
                if integrity.is_for_snapshot(line):
                    snapshot.write(line)
            # Named by its content, so that runs which merge the same journals agree and stop.
            name = integrity.base_journal_name(digest.hexdigest(), snapshot.tell())
        out.publish(str(base_path), name)
        out.publish(str(snapshot_path), SNAPSHOT)
        parts = (journal.name for journal in index.journals if journal.name != name)
        return {name, *(part for part in parts if not out.tidy_away(part))}


def merge_journals(out: Store) -> None:
    """Bring manifest.jsonl up to date, and repair it or the merged journal if one is damaged.

    An open journal is read too, as its run may have been killed elsewhere, but is not deleted.
    """
    journals = list_journals(out)
    if _is_current(out, journals) and not any(
        integrity.is_base_damaged(out, base) for base in journals
    ):
        return
    pause = 0.05
    while True:
        merged = _merge(out)
        # A run that finished meanwhile may have published a snapshot that ours replaced.
        finished = [journal for journal in list_journals(out) if journal.state in ("done", "base")]
        if finished and merged.issuperset(journal.name for journal in finished):
            return
        time.sleep(random.uniform(0, pause))
        pause = min(pause * 2, 30)


def read_records(out: Store) -> Iterator[Record]:
    """Yield a corpus's records, including those not yet merged, sorted by source and span."""
    if _is_current(out, list_journals(out)):
        with out.storage_errors("read"), out.open(SNAPSHOT) as file:
            yield from parse_records(file, SNAPSHOT)
        return
    with open_index(out) as index:
        yield from index.records()


def check_snapshot(out: Store) -> None:
    """Log a warning if manifest.jsonl is missing or differs from the only, merged journal."""
    _is_current(out, list_journals(out))
