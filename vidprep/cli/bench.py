"""The `vidprep bench` command."""

from typing import TYPE_CHECKING, Annotated

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import flag, keywords
from vidprep.cli.terminal import say, show, table
from vidprep.errors import UsageError
from vidprep.text import counted, show_bytes

if TYPE_CHECKING:
    from vidprep.benchmark.bench import Side

_HEADER = (
    "", "CPU ms/clip", "clips/s", "frames/s", "CPU", "p50 ms", "p95 ms",
    "memory", "threads", "on disk"
)  # fmt: skip


def command(
    context: typer.Context,
    out: flags.NearbyOut = None,
    source: flags.Source = None,
    reader: Annotated[list[str] | None, flag(f"{flags.READER_NAMES}. Repeats.", "NAME")] = None,
    sampler: Annotated[
        list[str] | None, flag(f"{flags.SAMPLER_FORMS}. Repeats. Default: uniform:8.", "SPEC")
    ] = None,
    workers: Annotated[str, flag("Reading processes, as a DataLoader has.", "N,N...")] = "1",
    threads: Annotated[int, flag("Threads for each reader; 0 for its default.", "N")] = 1,
    sample: Annotated[int, flag("Read at most this many videos.", "N")] = 24,
    seconds: Annotated[float, flag("The time allowed for each combination.", "SECONDS")] = 45,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Measure what decoding costs, before and after.

    \b
    Examples:
      vidprep bench
      vidprep bench dataset_compressed --reader decord --reader torchcodec --sampler clip:16x4
      vidprep bench --workers 1,2,4 --threads 0
    """
    try:
        counts = [int(count) for count in workers.split(",")]
    except ValueError:
        raise UsageError(f"workers must be counts such as 1,2,4, not {workers!r}") from None
    show(vidprep.bench(**keywords(context, workers=counts)), describe, as_json=as_json)


def _row(name: str, side: "Side") -> tuple[object, ...]:
    rates = side.cpu_ms_per_clip, side.clips_per_second, side.frames_per_second
    return (
        name,
        *(f"{number:,.1f}" for number in rates),
        f"{side.cpu_percent:.0f}%",
        f"{side.p50_ms:,.1f}",
        f"{side.p95_ms:,.1f}",
        show_bytes(side.peak_memory),
        side.peak_threads,
        show_bytes(side.bytes),
    )


def describe(result: "vidprep.BenchResult") -> None:
    say("This times decoding alone, from the page cache: no storage, augmentation or model.")
    for each in result.results:
        say()
        say(
            f"{each.reader}, {each.sampler}, {counted(each.workers, 'worker')}: "
            f"{counted(each.clips, 'clip')}, {counted(each.rounds, 'round')} after a warm-up"
        )
        table([_HEADER, _row("before", each.before), _row("after", each.after)], "l" + "r" * 9)
        low, high = each.speedup_range
        say(f"Speed-up in CPU: {each.speedup:.1f} times ({low:.1f} to {high:.1f} over the rounds)")
        if each.payback_epochs is not None:
            say(f"Compressing has paid for itself after {each.payback_epochs:.1f} epochs")
        for name, why in each.unreadable.items():
            say(f"Left out on both sides: {name}: {why}")
