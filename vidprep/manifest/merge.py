"""This module merges the journals into manifest.jsonl, safely while other runs do the same."""

import hashlib
import random
import time
from collections.abc import Iterator

from vidprep.manifest.index import open_index
from vidprep.manifest.journal import JournalFile, list_journals
from vidprep.manifest.records import Record, parse_records
from vidprep.storage.own_files import PREFIX, SNAPSHOT
from vidprep.storage.store import Store


def _is_current(out: Store, journals: list[JournalFile]) -> bool:
    """Tell whether manifest.jsonl holds all that the journals do. A base's name has its size."""
    stat = out.stat(SNAPSHOT)
    if not journals or stat is None:
        return stat is not None
    (first, *others) = journals
    return not others and first.state == "base" and first.name.endswith(f"-{stat.size}.jsonl")


def _merge(out: Store, run_id: str) -> str:
    digest = hashlib.sha256()
    with (
        open_index(out, closed_only=True) as index,
        out.temporary_file(run_id) as base_path,
        out.temporary_file(run_id) as snapshot_path,
    ):
        with base_path.open("wb") as base, snapshot_path.open("wb") as snapshot:
            for line, is_listed in index.lines():
                digest.update(line)
                base.write(line)
                if is_listed:
                    snapshot.write(line)
            # Named by its content, so that runs which merge the same journals agree and stop.
            name = f"{PREFIX}base-{digest.hexdigest()[:24]}-{snapshot.tell()}.jsonl"
        out.publish(str(base_path), name)
        out.publish(str(snapshot_path), SNAPSHOT)
        for journal in index.journals:
            if journal.name != name:
                out.remove(journal.name)
    return name


def merge_journals(out: Store, run_id: str) -> None:
    if _is_current(out, [journal for journal in list_journals(out) if journal.is_closed(out)]):
        return
    pause = 0.05
    while True:
        name = _merge(out, run_id)
        # A run that finished meanwhile may have published a snapshot that ours replaced.
        finished = [journal for journal in list_journals(out) if journal.state in ("done", "base")]
        if [journal.name for journal in finished] == [name]:
            return
        time.sleep(random.uniform(0, pause))
        pause = min(pause * 2, 30)


def read_records(out: Store) -> Iterator[Record]:
    """Yield the manifest's records as they stand at this moment, in the order of their keys."""
    if _is_current(out, list_journals(out)):
        with out.storage_errors("read"), out.open(SNAPSHOT) as file:
            yield from (record for record, _ in parse_records(file, SNAPSHOT))
        return
    with open_index(out) as index:
        yield from index.records()
