"""This is the `vidprep compress` command."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import flags
from vidprep.cli.flags import flag, switch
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

# None leaves the profile's value.
Switch = bool | None


def command(
    context: typer.Context,
    src: flags.Src,
    out: Annotated[str | None, flag("Default: SRC_compressed.", "OUT", "--out", "-o")] = None,
    profile: Annotated[
        str | None,
        flag("clip4clip (the default), compact, action, vlm, or a TOML file.", "NAME|FILE"),
    ] = None,
    size: flags.Size = None,
    max_pixels: Annotated[int | None, flag("Width x height, in place of --size.", "N")] = None,
    multiple: Annotated[int | None, flag("Make both sides a multiple of this.", "N")] = None,
    crop: flags.Crop = None,
    fps: flags.Fps = None,
    min_frames: Annotated[int | None, flag("Raise a short video's rate to reach N.", "N")] = None,
    max_frames: Annotated[int | None, flag("Lower a long video's rate to stay at N.", "N")] = None,
    gop: Annotated[int | None, flag("Frames from one keyframe to the next.", "N")] = None,
    crf: Annotated[float | None, flag("Quality, from 1 (best) to 51.", "N")] = None,
    preset: Annotated[str | None, flag("auto, or ultrafast to veryslow.", "NAME")] = None,
    fast_decode: Annotated[Switch, flag("Larger files that decode faster.")] = None,
    keep_audio: Annotated[Switch, flag("Keep the sound, as AAC.")] = None,
    keep_names: Annotated[Switch, flag("Keep .avi, .webm and so on; the content is MP4.")] = None,
    square_pixels: Annotated[Switch, flag("Correct non-square pixels.")] = None,
    deinterlace: Annotated[Switch, flag("Deinterlace frames that are flagged so.")] = None,
    tonemap: Annotated[Switch, flag("Map HDR to SDR. Needs --engine ffmpeg.")] = None,
    vf: Annotated[str | None, flag("Extra filters. Needs --engine ffmpeg.", "FILTERS")] = None,
    engine: Annotated[str, flag("libav is built in; ffmpeg runs your binary.", "NAME")] = "libav",
    ffmpeg: Annotated[str | None, flag("That binary. Default: from PATH.", "PATH")] = None,
    hwaccel: Annotated[
        str | None, flag("Hardware decoding. Needs --engine ffmpeg.", "NAME")
    ] = None,
    list: Annotated[str | None, flag("Take only the videos that this file names.", "FILE")] = None,
    column: flags.Column = None,
    start_column: flags.StartColumn = None,
    end_column: flags.EndColumn = None,
    clock: Annotated[
        str | None,
        flag("Listed times count from the first frame, or as in a player.", "video|player"),
    ] = None,
    chunk: Annotated[int | None, flag("Split each video into chunks this long.", "SECONDS")] = None,
    copy_other: Annotated[bool, switch("--copy-other", "Copy the other files too.")] = False,
    jobs: flags.Jobs = None,
    shard: Annotated[
        str | None, flag("Do one share; auto reads a Slurm array.", "I/N|auto")
    ] = None,
    scheduler: Annotated[str | None, flag("Run on this Dask cluster.", "ADDRESS")] = None,
    max_memory: Annotated[str | None, flag("Default: 80% of the usable memory.", "SIZE")] = None,
    stall_timeout: Annotated[float, flag("Give up on a video that stalls.", "SECONDS")] = 120,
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

    _load_joblib_without_numpy()
    settings = {name: value for name, value in context.params.items() if name != "as_json"}
    with progress_display() as progress:
        result = compress(**settings, progress=progress)
    show(result, _describe_plan if dry_run else describe, as_json=as_json)
    if not as_json and not dry_run and (result.failed or result.compressed or result.skipped):
        if result.failed > result.kept:
            suggest("status", result.out, "--failed")
        elif not result.kept:
            suggest("verify", result.out)
    raise typer.Exit(0 if result.ok else 1)


def _load_joblib_without_numpy() -> None:
    """Import joblib for its threads alone. Its import of numpy is a fifth of our start-up."""
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            import joblib  # noqa: F401
        finally:
            del sys.modules["numpy"]


def _describe_plan(result: "CompressResult") -> None:
    say(
        f"Dry run: {result.pending:,} to compress into {result.out}, "
        f"{result.skipped:,} already done, {result.failed:,} bound to fail."
    )
    table((source, "->", output) for source, output in result.planned)
    if result.pending > len(result.planned):
        say("  ...")
    say_totals(0, 0, result.failures, result.failure_examples, {})
    say_vanished(result.vanished, result.out)


def describe(result: "CompressResult") -> None:
    say(
        f"{result.compressed:,} compressed, {result.skipped:,} already done, "
        f"{result.failed:,} failed, in {show_seconds(result.seconds)}: {result.out}"
    )
    if result.other_files:
        fate = f"{result.copied:,} copied" if result.copied else "left alone"
        say(f"Not videos: {counted(result.other_files, 'file')}, {fate}")
    sizes = result.bytes_before, result.bytes_after
    say_totals(*sizes, result.failures, result.failure_examples, result.warnings)
    if result.kept:
        say(f"Earlier outputs were kept for {result.kept:,} of the failures; the next run retries")
    say_vanished(result.vanished, result.out)
