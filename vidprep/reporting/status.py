"""`status`, which adds up a manifest and tells how far its job has come."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.errors import StorageError, UsageError
from vidprep.manifest.index import read_failed_redos
from vidprep.manifest.journal import unfinished_runs
from vidprep.manifest.records import OK, Record, was_found
from vidprep.manifest.shard_notes import read_video_count
from vidprep.manifest.totals import Totals
from vidprep.manifest.versions import has_same_archive
from vidprep.media.description import Span
from vidprep.sources.fetching import Fetcher
from vidprep.sources.vanished import open_vanished_check
from vidprep.storage.locations import Location
from vidprep.text import escape_if_needed, unescape
from vidprep.urls import shown_url


@dataclass(frozen=True)
class FailedVideo:
    source: str
    span: Span | None
    kind: str
    message: str
    kept: bool = False
    """Whether the failure was in encoding the video again, so that its earlier output stays."""


@dataclass(frozen=True, kw_only=True)
class StatusResult:
    """The result of `status`. `done` and `failed` count records, and `total` counts sources."""

    out: str
    source: str
    profile: str | None
    recipe: dict[str, Any]
    done: int
    failed: int
    outdated: int
    """The number of outputs made with another recipe than the corpus's present one."""
    other_layout: int
    """The number of outputs not cut as the corpus now is (whole, chunks, segments or clips)."""
    vanished: int | None
    """The number of recorded sources that are gone; None with `failed` or if SRC is unreachable."""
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


class _Vanished:
    """A count of the recorded sources that are gone, which is None unless SRC can be reached."""

    def __init__(self, corpus: Corpus, stack: ExitStack) -> None:
        self.count: int | None = None
        self._last = ""
        with suppress(UsageError, StorageError):
            fetcher = stack.enter_context(Fetcher(corpus.source_root()))
            check = open_vanished_check(fetcher)
            self._check, self.count = stack.enter_context(check), 0

    def add(self, record: Record) -> None:
        """Count a record's source, unless it is the last record's too."""
        if self.count is not None and record.source != self._last and was_found(record):
            self._last = record.source
            try:
                is_there = has_same_archive(record, self._check.stat)
                self.count += not is_there and self._check.is_gone(record.source_name)
            except (UsageError, StorageError):
                self.count = None


def status(out: Location | None = None, *, failed: bool = False) -> StatusResult:
    """Add up what is done and what failed. It also works while shards are running.

    Args:
        out: The compressed corpus. The default is the one in the current folder.
        failed: Whether to list each failure in `failed_videos`, in place of counting `vanished`.
    """
    corpus = Corpus(out)
    store, header, digest = corpus.out, corpus.header, corpus.recipe.digest
    totals, failures = Totals(), []
    outdated = other_layout = 0
    with ExitStack() as stack:
        vanished = None if failed else _Vanished(corpus, stack)
        for record in corpus.records():
            totals.add(record)
            if record.status == OK:
                outdated += record.recipe != digest
                other_layout += not corpus.layout.produced(record)
            if failed and (error := record.error):
                failures.append(FailedVideo(record.source, record.span, error.kind, error.message))
            if vanished:
                vanished.add(record)
    redos = [
        FailedVideo(
            escape_if_needed(unescape(redo.failed_redo)), span, error.kind, error.message, kept=True
        )
        for redo in read_failed_redos(store)
        for span, error in redo.errors
    ]
    return StatusResult(
        out=str(store),
        source=shown_url(header.source),
        profile=header.profile,
        recipe=header.recipe,
        done=totals.ok,
        failed=totals.failed,
        outdated=outdated,
        other_layout=other_layout,
        vanished=vanished.count if vanished else None,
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
