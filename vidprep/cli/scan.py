"""The `vidprep scan` command."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from textwrap import shorten
from typing import Annotated, Any

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import LIST, RECIPE, SCHEDULER, flag, flags_for, switch
from vidprep.cli.recipe_words import recipe_in_words
from vidprep.cli.terminal import progress_display, say, show, suggest, table, with_range
from vidprep.recipe import Recipe
from vidprep.text import counted, show_bytes, show_seconds

_COMMONEST, _KINDS, _PAIRS, _MESSAGE_LETTERS = 4, 5, 2, 110


@flags.with_flags(
    RECIPE,
    LIST,
    flags_for("exclude", "frame_folders", "jobs", "shard", "max_memory", "stall_timeout"),
    SCHEDULER,
)
def command(
    context: typer.Context,
    src: flags.Src,
    out: Annotated[
        str | None, flag("The table: .jsonl, .csv or .parquet.", "FILE", "--out", "-o")
    ] = None,
    content: Annotated[
        bool, switch("--content", "Flag black, static, letterboxed and near-duplicate videos.")
    ] = False,
    scenes: Annotated[bool, switch("--scenes", "Give a row for each shot.")] = False,
    detector: Annotated[
        str | None, flag("adaptive (the default), content, hash, histogram or threshold.", "NAME")
    ] = None,
    min_duration: Annotated[float | None, flag("Drop shorter rows.", "SECONDS")] = None,
    max_duration: Annotated[float | None, flag("Drop longer rows.", "SECONDS")] = None,
    min_size: Annotated[int | None, flag("Drop rows with a shorter side than this.", "N")] = None,
    drop: Annotated[
        list[str] | None, flag("Any of broken, duplicate, black, static, letterboxed.", "A,B...")
    ] = None,
    sample: Annotated[int, flag("Predict from this many rows; 0 for none.", "N")] = 16,
    seed: flags.Seed = 0,
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
    **_: Any,
) -> None:
    """Describe a corpus before encoding it.

    It finds broken files and duplicates, and predicts the size and the time for a recipe. With -o
    it resumes, and writes a table that compress takes as its --list.

    \b
    Examples:
      vidprep scan dataset/
      vidprep scan dataset/ --content --drop broken,duplicate,black -o keep.csv
      vidprep scan films/ --scenes --profile generation --drop broken -o shots.csv
    """
    settings = flags.keywords(context)
    with progress_display() as progress:
        result = vidprep.scan(**settings, progress=progress)
    show(result, _describe, as_json=as_json)
    if not as_json:
        _advise(result, settings)


def _counts(counts: Mapping[str, int], limit: int | None = None) -> str:
    shown = [f"{name} ({count:,})" for name, count in Counter(counts).most_common(limit)]
    return ", ".join(shown) + (", ..." if len(counts) > len(shown) else "")


def _describe(result: "vidprep.ScanResult") -> None:
    parts = f" in {counted(result.parts, 'part')}" if result.parts else ""
    earlier = f"; {result.skipped:,} already scanned" if result.skipped else ""
    say(
        f"{counted(result.videos, 'video')}{parts}: {show_seconds(result.duration)}, "
        f"{show_bytes(result.bytes)}, {result.with_audio:,} with sound{earlier}"
    )
    facts = {
        "Codecs": _counts(result.codecs, _COMMONEST),
        "Sizes": _counts(result.sizes, _COMMONEST),
        "Rates": _counts(result.rates, _COMMONEST),
        "Warnings": _counts(result.warnings),
        "Shots by": result.detector
        and "the detector {} of scenedetect {}".format(*result.detector.split()),
        "Flagged": _counts(result.flagged),
    }
    table(fact for fact in facts.items() if fact[1])
    say(f"Broken: {result.broken:,}")
    broken = Counter(result.failures) - Counter({"too-short": result.too_short})
    kinds, examples = broken.most_common(_KINDS), result.failure_examples
    table(((f"{n:,}", kind, shorten(examples[kind], _MESSAGE_LETTERS)) for kind, n in kinds), "r")
    if rest := result.broken - sum(count for _, count in kinds):
        say(f"  and {rest:,} of other kinds")
    if result.too_short:
        say(f"Too short for a clip: {result.too_short:,}")
    line = f"Duplicates: {result.duplicates:,}"
    if across := result.duplicates_across_folders:
        line += f", of which {across:,} across top folders, which leaks between splits"
    say(line)
    table((copy, "=", original) for copy, original in result.across_folders_examples[:_PAIRS])
    if result.dropped:
        say(f"Dropped: {_counts(result.dropped)}")
    if predicted := result.predicted:
        size = with_range(predicted.bytes, predicted.bytes_range, show_bytes)
        cpu = with_range(predicted.cpu_seconds, predicted.cpu_seconds_range, show_seconds)
        say(f"Predicted from {predicted.sampled:,}: {size}, in {cpu} of CPU")
        say(f"That is for {result.profile}: {recipe_in_words(result.recipe)}")
    if result.table:
        say(f"Wrote {counted(result.rows, 'row')} to {result.table}")
    if result.missing_shards:
        say(f"Not counted: {counted(result.missing_shards, 'other shard')}")


def _default_corpus(src: str) -> "vidprep.StatusResult | None":
    """Return the status of the OUT that `compress` would take by default, if there is one."""
    from vidprep.corpus.naming import default_output_root
    from vidprep.sources.source import open_source

    with suppress(vidprep.VidprepError):
        return vidprep.status(default_output_root(open_source(src)).root)
    return None


def _is_compressed(result: "vidprep.ScanResult", settings: dict[str, Any]) -> bool:
    """Tell whether `compress` would only retry the broken files."""
    shared = {"src", *LIST, "frame_folders", "exclude", "shard"}
    with suppress(vidprep.VidprepError):
        plan = vidprep.compress(**{k: settings[k] for k in shared & settings.keys()}, dry_run=True)
        failing = result.broken + result.too_short
        return plan.skipped >= result.videos - failing and plan.pending <= failing
    return False


def _advise(result: "vidprep.ScanResult", settings: dict[str, Any]) -> None:
    if result.missing_shards and result.table:
        say("The last shard to end gives the command to run")
        return
    if result.rows == result.broken_rows:
        say("No row is left to compress")
        return
    earlier = _default_corpus(settings["src"])
    # An older release's recipe lacks the keys that have been added since.
    has_other_recipe = earlier and Recipe().as_dict() | earlier.recipe != result.recipe
    if earlier and not (has_other_recipe or result.table) and _is_compressed(result, settings):
        say(f"All that can be compressed is already in {earlier.out}")
        return
    words = [
        "compress",
        settings["src"],
        *flags.as_words(settings, RECIPE, flags_for("frame_folders", "exclude")),
    ]
    if earlier and has_other_recipe:
        say(f"{earlier.out} has another recipe, so this takes another OUT:")
        words += ["-o", f"{earlier.out}_{Recipe(**result.recipe).digest[:6]}"]
    words += ["--engine", "ffmpeg"] if settings.get("vf") or settings.get("tonemap") else []
    failing = result.broken_rows
    if result.table:
        words += ["--list", settings["out"]]
    else:
        if result.dropped or settings["scenes"]:
            say("To compress only these rows, scan with -o FILE. This takes whole videos:")
        words += flags.as_words(settings, LIST, flags_for("shard"))
        failing = result.broken + result.too_short
    suggest(*words, *(["--max-failures", str(failing)] if failing else []))
