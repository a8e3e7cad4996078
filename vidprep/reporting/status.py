"""This is `status`, which adds up a manifest and tells how far its job has come."""

from dataclasses import dataclass
from typing import Any

from vidprep.manifest.header import open_corpus
from vidprep.manifest.journal import unfinished_runs
from vidprep.manifest.merge import read_records
from vidprep.manifest.records import OK
from vidprep.manifest.totals import Totals
from vidprep.manifest.video_count import read_video_count
from vidprep.media.description import Span
from vidprep.storage.locations import Location


@dataclass(frozen=True)
class FailedVideo:
    source: str
    span: Span | None
    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Status:
    """In a Status, `done` and `failed` count records, and `videos` and `total` count sources."""

    out: str
    source: str
    recipe: dict[str, Any]
    done: int
    failed: int
    outdated: int
    """This many of those done were made with an earlier recipe."""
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
    totals, failed = Totals(), []
    digest, outdated = header.known_recipe().digest, 0
    for record in read_records(store):
        totals.add(record)
        outdated += record.status == OK and record.recipe != digest
        if list_failed and (error := record.error):
            failed.append(FailedVideo(record.source, record.span, error.kind, error.message))
    return Status(
        out=str(store),
        source=header.source,
        recipe=header.recipe,
        done=totals.ok,
        failed=totals.failed,
        outdated=outdated,
        videos=totals.videos,
        total=read_video_count(store),
        unfinished_runs=unfinished_runs(store),
        bytes_before=totals.bytes_before,
        bytes_after=totals.bytes_after,
        failures=dict(totals.failures.most_common()),
        failure_examples=totals.examples,
        warnings=dict(totals.warnings.most_common()),
        failed_videos=failed if list_failed else None,
    )
