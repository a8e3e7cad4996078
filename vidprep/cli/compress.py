"""This is the `vidprep compress` command."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vidprep.cli import flags
from vidprep.cli.flag_groups import LIST, RECIPE, WORKERS, with_flags
from vidprep.cli.flags import flag, switch
from vidprep.cli.start_up import load_joblib_without_numpy
from vidprep.cli.terminal import (
    progress_display,
    say,
    say_totals,
    say_vanished,
    show,
    suggest,
    table,
)
from vidprep.units import counted, show_seconds

if TYPE_CHECKING:
    from vidprep.compression.result import CompressResult


@with_flags(RECIPE, LIST, WORKERS)
def command(
    context: typer.Context,
    src: flags.Src,
    out: Annotated[str | None, flag("Default: SRC_compressed.", "OUT", "--out", "-o")] = None,
    engine: Annotated[str, flag("libav is built in; ffmpeg runs your binary.", "NAME")] = "libav",
    ffmpeg: Annotated[str | None, flag("That binary. Default: from PATH.", "PATH")] = None,
    hwaccel: Annotated[
        str | None, flag("Hardware decoding. Needs --engine ffmpeg.", "NAME")
    ] = None,
    chunk: Annotated[int | None, flag("Split each video into chunks this long.", "SECONDS")] = None,
    copy_other: Annotated[bool, switch("--copy-other", "Copy the other files too.")] = False,
    exclude: flags.Exclude = None,
    keep_archives: Annotated[
        bool, switch("--keep-archives", "Turn each tar into a tar of the same name.")
    ] = False,
    max_failures: Annotated[str, flag("Exit 1 if more videos fail.", "N|N%")] = "0",
    strict: Annotated[bool, switch("--strict", "Decode every frame; fail damaged files.")] = False,
    overwrite: Annotated[
        bool,
        switch(
            "--overwrite",
            "Allow another recipe, dataset or files in OUT; drop outputs of bad sources.",
        ),
    ] = False,
    dry_run: Annotated[bool, switch("--dry-run", "Only say what would be done.")] = False,
    as_json: flags.Json = False,
    **_: Any,
) -> None:
    """Re-encode a corpus so that it reads fast.

    Run it again to resume: only what is new, changed or failed is redone. A flag beats the profile.
    With no profile and no flag of one, an existing OUT continues with its own recipe.

    \b
    Examples:
      vidprep compress dataset/
      vidprep compress kinetics/ -o /scratch/k400 --profile action --list train.csv
      vidprep compress ego4d/ --fps 30 --size 288 --gop 16 --chunk 15
      vidprep compress s3://bucket/raw -o s3://bucket/small --shard 3/64
    """
    from vidprep.compression.pipeline import compress

    load_joblib_without_numpy()
    settings = {name: value for name, value in context.params.items() if name != "as_json"}
    with progress_display() as progress:
        result = compress(**settings, progress=progress)
    show(result, _describe_plan if dry_run else describe, as_json=as_json)
    if not as_json and not dry_run and (result.failed or result.compressed or result.skipped):
        if result.failed:
            suggest("status", result.out, "--failed")
        else:
            suggest("verify", result.out)
    raise typer.Exit(0 if result.ok else 1)


def _describe_plan(result: "CompressResult") -> None:
    say(
        f"Dry run: {result.pending:,} to compress into {result.out}, "
        f"{result.skipped:,} already done"
        + (f", {result.failed:,} missing or refused by name." if result.failed else ".")
    )
    table((source, "->", output) for source, output in result.planned)
    if result.pending > len(result.planned):
        say("  ...")
    say_totals(0, 0, result.failures, result.failure_examples, {})
    if result.pending:
        say("No video was opened. vidprep scan finds broken ones, and predicts size and time.")
    say_vanished(result.vanished, result.out)


def describe(result: "CompressResult") -> None:
    say(
        f"{result.compressed:,} compressed, {result.skipped:,} already done, "
        f"{result.failed:,} failed, in {show_seconds(result.seconds)}: {result.out}"
    )
    if result.profile and result.compressed:
        say(f"Profile: {result.profile}")
    if result.other_files:
        fate = f"{result.copied:,} copied" if result.copied else "left alone"
        say(f"Not videos: {counted(result.other_files, 'file')}, {fate}")
    sizes = result.bytes_before, result.bytes_after
    if result.skipped and result.compressed:
        say("Sizes and warnings are of this run's videos; vidprep status has the whole corpus's.")
    say_totals(*sizes, result.failures, result.failure_examples, result.warnings)
    for original, copy in result.stale_lists:
        command = shlex.join(["vidprep", "remap", result.out, original, "-o", copy])
        say(f"{copy} still describes the sources. To repair it: {command}")
    if result.snap_offset == 0:
        say("No frame was snapped: no keyframe was near, or the sources must be decoded in full")
    elif result.snap_offset:
        say(f"Snapped frames are at most {result.snap_offset:.3f} s from their moments")
    if result.kept:
        say(f"Earlier outputs were kept for {result.kept:,} of the failures; the next run retries")
    say_vanished(result.vanished, result.out)
