"""Printing: results to stdout, progress and logs to stderr, with control characters escaped."""

import logging
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

from vidprep.errors import logger
from vidprep.text import counted, printable, show_bytes, show_seconds
from vidprep.urls import shown_url

if TYPE_CHECKING:
    from vidprep import CompressResult, Progress, StatusResult

_FIRST_LINE_SECONDS = 5
_LINE_SECONDS = 30
_LISTED = 20
_bar: Any = None


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding
    sys.stdout.write(printable(text).encode(encoding, "backslashreplace").decode(encoding) + "\n")
    sys.stdout.flush()


def log(text: str) -> None:
    line = f"vidprep: {printable(text)}"
    with suppress(OSError):  # A terminal that has gone away must not end the run.
        if _bar is None:
            sys.stderr.write(line + "\n")
        else:
            _bar.write(line, file=sys.stderr)


class _Handler(logging.Handler):
    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        text = ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if text != self._last:  # A command may read a damaged manifest several times.
            log(text)
        self._last = text


def start_logging() -> None:
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)


def show(result: Any, describe: Callable[[Any], None], *, as_json: bool) -> None:
    if not as_json:
        describe(result)
        return
    import json

    import msgspec

    # Unlike msgspec, the json module can encode a file name that is not UTF-8.
    say(json.dumps(msgspec.to_builtins(result)))
    if not getattr(result, "ok", True):  # A DAG keeps a failed task's log, but not its output.
        with redirect_stdout(sys.stderr):
            describe(result)


def table(rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print rows in columns. `align` has an `r` for each column that is set flush right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if align[at : at + 1] == "r" else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        say(("  " + "  ".join(padded)).rstrip())


def say_totals(result: "CompressResult | StatusResult") -> None:
    """Print a result's sizes, warnings and failures."""
    if before := result.bytes_before:
        after = result.bytes_after
        say(f"Size: {show_bytes(before)} -> {show_bytes(after)} ({after / before:.0%})")
    if warnings := result.warnings.items():
        say("Warnings: " + ", ".join(f"{name} ({count:,})" for name, count in warnings))
    if failures := result.failures.items():
        say("Failures by cause, each with an example:")
        table(((f"{n:,}", kind, result.failure_examples[kind]) for kind, n in failures), "r")


def with_range(value: float, bounds: tuple[float, float], spell: Callable[[float], str]) -> str:
    low, high = map(spell, bounds)
    return spell(value) + (f" ({low} to {high})" if low != high else "")


def suggest(command: str, path: str, *words: str) -> None:
    path = f"./{path}" if path.startswith("-") else path  # Or it would be read as a flag.
    say(f"Next: vidprep {shlex.join(map(shown_url, [command, path, *words]))}")


def _remarks(progress: "Progress") -> list[str]:
    remarks = [f"{progress.skipped:,} already done"] if progress.skipped else []
    remarks += [f"{progress.failed:,} failed"] if progress.failed else []
    return [*remarks, "still searching"] if progress.searching else remarks


@contextmanager
def _progress_bar() -> Iterator[Callable[["Progress"], None]]:
    global _bar
    import threading

    from tqdm import tqdm

    # By default tqdm creates a thread and a semaphore, which an overloaded machine may refuse.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    # A smoothed rate would leave out the time between updates in which no video ends.
    bar = _bar = tqdm(unit="video", dynamic_ncols=True, leave=False, smoothing=0, miniters=0)

    def update(progress: "Progress") -> None:
        bar.total = progress.total or None
        bar.set_postfix_str(", ".join(_remarks(progress)), refresh=False)
        bar.n = progress.done
        bar.update(0)

    try:
        yield update
    finally:
        _bar = None
        bar.close()


@contextmanager
def progress_display() -> Iterator[Callable[["Progress"], None]]:
    """Show progress as a bar on a terminal, and elsewhere as a plain line now and then."""
    if sys.stderr.isatty():
        with _progress_bar() as update:
            yield update
        return
    started = time.monotonic()
    due = started + _FIRST_LINE_SECONDS

    def write_line(progress: "Progress") -> None:
        nonlocal due
        is_over = progress.done == progress.total and not progress.searching
        if (now := time.monotonic()) < due or is_over:
            return
        done = progress.done + progress.underway
        due, rate = now + _LINE_SECONDS, done / (now - started)
        parts = [f"{progress.done:,} of {progress.total:,} videos", f"{rate:.2f} a second"]
        if rate and not progress.searching:
            parts.append(f"about {show_seconds((progress.total - done) / rate)} left")
        log(", ".join([*parts, *_remarks(progress)]))

    yield write_line


def say_list(title: str, lines: list[str]) -> None:
    if lines:
        say(f"{title}:")
        table([line] for line in lines[:_LISTED])
    if len(lines) > _LISTED:
        say(f"  and {len(lines) - _LISTED:,} more; --json lists them all")


def say_vanished(count: int | None, out: str) -> None:
    if count:
        command = shlex.join(["vidprep", "prune", out])
        say(f"Gone from the source: {counted(count, 'video')}. To remove their outputs: {command}")
