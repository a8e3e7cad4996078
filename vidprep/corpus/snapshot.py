"""Merging the journals into manifest.jsonl, safely while other runs do the same."""

import hashlib
import random
import time
from collections.abc import Iterator

from vidprep.corpus.header import SNAPSHOT
from vidprep.corpus.journal import JournalFile, list_journals
from vidprep.corpus.ledger import open_ledger, parse_lines
from vidprep.corpus.owner import PREFIX
from vidprep.corpus.store import Store
from vidprep.records import Record


def _is_current(out: Store, journals: list[JournalFile]) -> bool:
    """Does the snapshot hold all that the journals do? A base's name tells its snapshot's size."""
    stat = out.stat(SNAPSHOT)
    if not journals or stat is None:
        return stat is not None
    (first, *others) = journals
    return not others and first.state == "base" and first.name.endswith(f"-{stat.size}.jsonl")


def _merge(out: Store, owner: str) -> str:
    digest = hashlib.sha256()
    with (
        open_ledger(out, keep_lines=True, settled_only=True) as ledger,
        out.draft(owner) as base_path,
        out.draft(owner) as snapshot_path,
    ):
        with base_path.open("wb") as base, snapshot_path.open("wb") as snapshot:
            for line, is_listed in ledger.lines():
                digest.update(line)
                base.write(line)
                if is_listed:
                    snapshot.write(line)
            # Named by its content, so that runs which merge the same journals agree and stop.
            name = f"{PREFIX}base-{digest.hexdigest()[:24]}-{snapshot.tell()}.jsonl"
        out.publish(str(base_path), name)
        out.publish(str(snapshot_path), SNAPSHOT)
        for journal in ledger.journals:
            if journal.name != name:
                out.remove(journal.name)
    return name


def publish_snapshot(out: Store, owner: str) -> None:
    if _is_current(out, [journal for journal in list_journals(out) if journal.is_settled(out)]):
        return
    pause = 0.05
    while True:
        name = _merge(out, owner)
        # A run that finished meanwhile may have published a snapshot that ours replaced.
        finished = [journal for journal in list_journals(out) if journal.state in ("done", "base")]
        if [journal.name for journal in finished] == [name]:
            return
        time.sleep(random.uniform(0, pause))
        pause = min(pause * 2, 30)


def read_records(out: Store) -> Iterator[Record]:
    """The manifest as it stands this moment, in the order of its keys."""
    if _is_current(out, list_journals(out)):
        with out.blamed("read"), out.open(SNAPSHOT) as file:
            yield from (record for record, _ in parse_lines(file, SNAPSHOT))
        return
    with open_ledger(out, keep_lines=True) as ledger:
        lines = (line for line, is_listed in ledger.lines() if is_listed)
        yield from (record for record, _ in parse_lines(lines, SNAPSHOT))
