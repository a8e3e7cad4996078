"""Totals over a manifest, and how far its job has come."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from vidprep.corpus.header import open_corpus
from vidprep.corpus.journal import list_journals
from vidprep.corpus.locations import Location
from vidprep.corpus.owner import PREFIX
from vidprep.corpus.shard import Shard
from vidprep.corpus.snapshot import read_records
from vidprep.corpus.store import Store
from vidprep.records import OK, Record, Span

_TOTAL = f"{PREFIX}total-"


@dataclass
class Tally:
    """Records add up here. Those of one source must come together."""

    videos: int = 0
    ok: int = 0
    failed: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    cpu_seconds: float = 0.0
    failures: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """For each kind of failure, one source and its message."""
    _last_seen: str | None = None
    _last_sized: str | None = None

    def add(self, record: Record) -> None:
        self.videos += record.source != self._last_seen
        self._last_seen = record.source
        if record.status == OK and record.before and record.after:
            self.ok += 1
            self.bytes_before += record.before.bytes * (record.source != self._last_sized)
            self._last_sized = record.source
            self.bytes_after += record.after.bytes
            self.cpu_seconds += record.cpu_seconds or 0
            self.warnings.update(record.warnings)
        elif record.error:
            self.failed += 1
            self.failures[record.error.kind] += 1
            self.examples.setdefault(record.error.kind, f"{record.source}: {record.error.message}")


def note_total(out: Store, videos: int, share: Shard, owner: str) -> None:
    """Leave the job's size for `status`; or one shard's, where only it can count its archives."""
    ending = f"-of-{share.total}.json"
    name, data = f"{_TOTAL}{share.number}{ending}", b'{"videos": %d}\n' % videos
    if out.read(name) != data:
        out.write(name, data, owner)
        for other in list(out.top(_TOTAL)):
            if not other.endswith(ending):
                out.remove(other)


def noted_total(out: Store) -> int | None:
    """How many videos the latest job selected, if every share of it has been counted."""
    names = list(out.top(_TOTAL))
    if names and all(name.endswith(f"-of-{len(names)}.json") for name in names):
        with suppress(msgspec.DecodeError, KeyError):
            notes = (
                msgspec.json.decode(out.read(name) or b"", type=dict[str, int]) for name in names
            )
            return sum(note["videos"] for note in notes)
    return None


def unfinished_runs(out: Store) -> int:
    """Runs that have written records and not ended: still at work, or killed."""
    journals = list_journals(out)
    begun = {journal.owner for journal in journals if journal.state in ("open", "part")}
    return len(begun - {journal.owner for journal in journals if journal.state == "done"})


@dataclass(frozen=True)
class FailedVideo:
    source: str
    span: Span | None
    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Status:
    """`done` and `failed` count records; `videos` and `total` count sources."""

    out: str
    source: str
    recipe: dict[str, Any]
    done: int
    failed: int
    outdated: int
    """Of those done, how many were made with an earlier recipe."""
    videos: int
    total: int | None
    unfinished_runs: int
    bytes_before: int
    bytes_after: int
    failures: dict[str, int]
    failure_examples: dict[str, str]
    warnings: dict[str, int]
    failed_videos: list[FailedVideo] | None


def read_status(out: Location | None, *, list_failed: bool) -> Status:
    store, header = open_corpus(out)
    tally, failed = Tally(), []
    digest, outdated = header.known_recipe().digest, 0
    for record in read_records(store):
        tally.add(record)
        outdated += record.status == OK and record.recipe != digest
        if list_failed and (error := record.error):
            failed.append(FailedVideo(record.source, record.span, error.kind, error.message))
    return Status(
        out=str(store),
        source=header.source,
        recipe=header.recipe,
        done=tally.ok,
        failed=tally.failed,
        outdated=outdated,
        videos=tally.videos,
        total=noted_total(store),
        unfinished_runs=unfinished_runs(store),
        bytes_before=tally.bytes_before,
        bytes_after=tally.bytes_after,
        failures=dict(tally.failures.most_common()),
        failure_examples=tally.examples,
        warnings=dict(tally.warnings.most_common()),
        failed_videos=failed if list_failed else None,
    )
