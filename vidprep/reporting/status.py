"""This is `status`, which adds up a manifest and tells how far its job has come."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from vidprep.compression.layout import Layout
from vidprep.compression.naming import has_layout
from vidprep.errors import StorageError, UsageError
from vidprep.manifest.failed_redos import read_failed_redos
from vidprep.manifest.header import Header, open_corpus
from vidprep.manifest.journal import unfinished_runs
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import OK, was_found
from vidprep.manifest.totals import Totals
from vidprep.manifest.video_count import read_video_count
from vidprep.media.description import Span
from vidprep.sources.fetching import Fetcher
from vidprep.sources.root import open_source
from vidprep.sources.vanished import open_vanished_check
from vidprep.storage.locations import Location
from vidprep.storage.run_id import new_run_id
from vidprep.storage.store import Store
from vidprep.text import escape_if_needed, unescape


@dataclass(frozen=True)
class FailedVideo:
    source: str
    span: Span | None
    kind: str
    message: str
    kept: bool = False
    """Whether it was a redo that failed, and the earlier output stays."""


@dataclass(frozen=True, kw_only=True)
class StatusResult:
    """In a StatusResult, `done` and `failed` count records; `videos` and `total`, sources."""

    out: str
    source: str
    profile: str | None
    recipe: dict[str, Any]
    done: int
    failed: int
    outdated: int
    """This many of those done were made with an earlier recipe."""
    other_layout: int
    """This many of those done were made with an earlier layout."""
    vanished: int | None
    """This many sources are gone from SRC. It is None if SRC was not or could not be listed."""
    videos: int
    total: int | None
    unfinished_runs: int
    bytes_before: int
    bytes_after: int
    failures: dict[str, int]
    failure_examples: dict[str, str]
    warnings: dict[str, int]
    failed_videos: list[FailedVideo] | None
    failed_redos: list[FailedVideo] = field(default_factory=list)
    """Failures of sources that keep their earlier outputs, and so count as done."""


def _count_vanished(out: Store, header: Header) -> int | None:
    with (
        suppress(UsageError, StorageError),
        closing(Fetcher(open_source(header.source_root), new_run_id())) as fetcher,
        open_vanished_check(fetcher, whole_tars=header.keep_archives) as check,
    ):
        sources = groupby(filter(was_found, read_records(out)), lambda record: record.source_name)
        return sum(check.is_gone(name, last_seen=next(own).written) for name, own in sources)
    return None


def status(out: Location | None = None, *, failed: bool = False) -> StatusResult:
    """Add up what is done and what failed. It also works while shards are running.

    Args:
        out: The compressed corpus. The default is the one in the current folder.
        failed: Whether to list each failure in `failed_videos`, in place of counting `vanished`.
    """
    store, header = open_corpus(out)
    totals, failures = Totals(), []
    digest, layout = header.known_recipe().digest, Layout.parse(header.layout)
    outdated = other_layout = 0
    for record in read_records(store):
        totals.add(record)
        outdated += record.status == OK and record.recipe != digest
        other_layout += record.status == OK and not has_layout(record, layout)
        if failed and (error := record.error):
            failures.append(FailedVideo(record.source, record.span, error.kind, error.message))
    redos = [
        FailedVideo(
            escape_if_needed(unescape(redo.failed_redo)), span, error.kind, error.message, kept=True
        )
        for redo in read_failed_redos(store)
        for span, error in redo.errors
    ]
    return StatusResult(
        out=str(store),
        source=header.source,
        profile=header.profile,
        recipe=header.recipe,
        done=totals.ok,
        failed=totals.failed,
        outdated=outdated,
        other_layout=other_layout,
        vanished=None if failed else _count_vanished(store, header),
        videos=totals.videos,
        total=read_video_count(store),
        unfinished_runs=unfinished_runs(store),
        bytes_before=totals.bytes_before,
        bytes_after=totals.bytes_after,
        failures=dict(totals.failures.most_common()),
        failure_examples=totals.examples,
        warnings=dict(totals.warnings.most_common()),
        failed_videos=failures + redos if failed else None,
        failed_redos=redos,
    )
