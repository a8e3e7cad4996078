"""The `vidprep compress` command."""

import shlex
from contextlib import suppress
from typing import Annotated, Any

import typer

import vidprep
from vidprep.cli import flags, terminal
from vidprep.cli.flags import LIST, RECIPE, SCHEDULER, flag, flags_for, keywords, with_flags
from vidprep.cli.recipe_words import recipe_in_words
from vidprep.cli.terminal import say, say_totals, say_vanished, show, suggest, table
from vidprep.compression.options import OPTIONS
from vidprep.profiles import profile_purpose
from vidprep.text import counted, show_seconds


@with_flags(RECIPE, LIST, flags_for(*OPTIONS), SCHEDULER)
def command(
    context: typer.Context,
    src: flags.Src,
    out: Annotated[str | None, flag("Default: SRC_compressed.", "OUT", "--out", "-o")] = None,
    as_json: flags.Json = False,
    **settings: Any,
) -> None:
    """Re-encode a corpus so that it reads fast.

    Run it again to resume. A flag overrides the profile; with neither, OUT keeps its recipe.

    \b
    Examples:
      vidprep compress dataset/
      vidprep compress dataset/ --num-frames 8 -o eight_frames
      vidprep compress kinetics/ --profile action --list train.csv
      vidprep compress s3://bucket/raw -o s3://bucket/small --shard 3/64
    """
    with terminal.progress_display() as progress:
        result = vidprep.compress(**keywords(context), progress=progress)
    dry_run = settings["dry_run"]
    show(result, _describe_plan if dry_run else describe, as_json=as_json)
    if not as_json and not dry_run:
        if result.failed:
            suggest("status", result.out, "--failed")
        elif result.compressed or (result.skipped and not _is_verified(result.out)):
            suggest("verify", result.out)
    raise typer.Exit(0 if result.ok else 1)


def _is_verified(out: str) -> bool:
    from vidprep.manifest import result_cache
    from vidprep.storage.locations import open_store

    with suppress(vidprep.VidprepError):  # The result has the URL without its password.
        return bool((result_cache.load(open_store(out), "verify", dict, 0) or {}).get("ok"))
    return False


def _describe_plan(result: "vidprep.CompressResult") -> None:
    say(
        f"Dry run: {result.pending:,} to compress into {result.out}, "
        f"{result.skipped:,} already done"
        + (f", {result.failed:,} missing or refused by name." if result.failed else ".")
    )
    table((source, "->", output) for source, output in result.planned)
    if result.pending > len(result.planned):
        say("  ...")
    say_totals(result)
    if result.pending:
        say("No video was opened. vidprep scan finds broken ones, and predicts size and time.")
    say_vanished(result.vanished, result.out)


def describe(result: "vidprep.CompressResult") -> None:
    say(
        f"{result.compressed:,} compressed, {result.skipped:,} already done, "
        f"{result.failed:,} failed, in {show_seconds(result.seconds)}: {result.out}"
    )
    if result.profile and result.compressed:
        purpose = profile_purpose(result.profile)
        say(f"Profile: {result.profile}" + (f". {purpose}" if purpose else ""))
    if result.compressed:
        say(f"Outputs: {recipe_in_words(result.recipe)}")
    if result.image_rates:
        rates = " to ".join(dict.fromkeys(f"{rate:.4g}" for rate in result.image_rates))
        say(f"Folders of frames: {rates} images a second")
    if round(result.leftover_seconds, 1):
        say(f"Left over after the last clips: {show_seconds(result.leftover_seconds)}")
    changes = []
    if result.lost_audio:
        changes.append(f"{counted(result.lost_audio, 'output')} lost the sound (see --keep-audio)")
    if result.renamed:
        changes.append(f"{counted(result.renamed, 'name')} changed (see vidprep remap)")
    if changes:
        say(", and ".join(changes))
    if result.other_files:
        fate = f"{result.copied:,} copied" if result.copied else "left alone"
        say(f"Not videos: {counted(result.other_files, 'file')}, {fate}")
    if result.copied_videos:
        say(f"Excluded, and copied as they are: {counted(result.copied_videos, 'video')}")
    if result.skipped and result.compressed:
        say("Sizes and warnings are of this run's videos; vidprep status has the whole corpus's.")
    say_totals(result)
    if not result.ok:
        say("More videos failed than --max-failures allows, so the exit status is 1")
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
