"""What a run of compress reports."""

from dataclasses import dataclass

from vidprep.run.dispatch import Dispatcher
from vidprep.run.job import Context
from vidprep.run.search import Search


@dataclass(frozen=True, kw_only=True)
class CompressResult:
    """Counts cover this run's selection, and each chunk or segment counts as one."""

    out: str
    ok: bool
    """No more failed than `max_failures` allows."""
    compressed: int
    skipped: int
    """Already done."""
    failed: int
    pending: int
    """What a dry run would compress."""
    planned: list[tuple[str, str]]
    """The first few sources of a dry run, each with its output."""
    other_files: int
    copied: int
    bytes_before: int
    bytes_after: int
    failures: dict[str, int]
    failure_examples: dict[str, str]
    warnings: dict[str, int]
    seconds: float


def summarise(context: Context, work: Dispatcher, search: Search, seconds: float) -> CompressResult:
    tally = work.tally
    selected = tally.ok + tally.failed + work.skipped + work.pending
    return CompressResult(
        out=str(context.out),
        ok=tally.failed <= context.options.allowed_failures(selected),
        compressed=tally.ok,
        skipped=work.skipped,
        failed=tally.failed,
        pending=work.pending,
        planned=work.planned,
        other_files=search.other_files,
        copied=work.copied,
        bytes_before=tally.bytes_before,
        bytes_after=tally.bytes_after,
        failures=dict(tally.failures.most_common()),
        failure_examples=tally.examples,
        warnings=dict(tally.warnings.most_common()),
        seconds=round(seconds, 3),
    )
