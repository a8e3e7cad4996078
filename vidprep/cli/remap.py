"""The `vidprep remap` command."""

from typing import Annotated, Any

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import flag, flags_for, keywords, with_flags
from vidprep.cli.terminal import say, say_list, show, table
from vidprep.lists.listing import COLUMNS
from vidprep.text import counted


@with_flags(flags_for(*COLUMNS))
def command(
    context: typer.Context,
    out: flags.Out,
    file: Annotated[str, flags.argument("FILE", "A list, or CSV, TSV, JSON, JSON Lines, Parquet.")],
    new: Annotated[str, flag("The file to write.", "NEW", "--out", "-o")],
    video: Annotated[str | None, flag("Every row is about this one video.", "NAME")] = None,
    frame_columns: Annotated[
        list[str] | None, flag("The fields that hold frame numbers.", "NAME,NAME...")
    ] = None,
    count_column: Annotated[str | None, flag("The field that holds a frame count.", "NAME")] = None,
    time_columns: Annotated[
        list[str] | None, flag("Derive each frame field from one of these times.", "NAME,NAME...")
    ] = None,
    fps_column: Annotated[str | None, flag("The field with the video's rate.", "NAME")] = None,
    width_column: Annotated[str | None, flag("The field with the width.", "NAME")] = None,
    height_column: Annotated[str | None, flag("The field with the height.", "NAME")] = None,
    x_columns: Annotated[
        list[str] | None, flag("The fields with horizontal pixel coordinates.", "NAME,NAME...")
    ] = None,
    y_columns: Annotated[
        list[str] | None, flag("The fields with vertical pixel coordinates.", "NAME,NAME...")
    ] = None,
    parallel_file: Annotated[
        list[str] | None,
        flag("Also rewrite a file that has one line for each row. Repeats.", "FILE[=NEW]"),
    ] = None,
    max_failures: Annotated[
        str, flag("Drop up to N rows that cannot be translated.", "N|N%")
    ] = "0",
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
    **_: Any,
) -> None:
    """Rewrite a list or an annotation file for the output.

    Paths and frame numbers are translated, and rows of failed or pruned videos are dropped.
    A field is named by its header, or by its position from 0. Dots select nested fields, as in
    clips.start_frame or action.0.

    \b
    Examples:
      vidprep remap dataset_compressed train.txt -o train_small.txt --count-column frames
      vidprep remap epic_compressed train.csv -o new.csv --frame-columns start_frame,stop_frame
    """
    show(vidprep.remap(**keywords(context)), _describe, as_json=as_json)


def _describe(result: "vidprep.RemapResult") -> None:
    say(f"Wrote {counted(result.rows, 'row')} to {result.file}")
    counts = [
        (result.renamed, "Paths changed"),
        (
            result.dropped - result.unpaired,
            "Rows dropped, because their video failed or was pruned",
        ),
        (result.added, "Rows added, one for each further clip or segment"),
        (result.collapsed, "Ranges collapsed to one frame"),
        (result.updated, "Rows with a new rate or size"),
    ]
    if result.unpaired:
        counts.append((result.unpaired, "Rows dropped, because their videos differ in length"))
    if result.thinned:
        counts.append((result.thinned, "Rows dropped, because a nearer frame has coordinates"))
    table(((what, f"{count:,}") for count, what in counts), "lr")
    say_list("Rows dropped, because they cannot be translated", result.bad_rows)
    say_list("Kept in step", result.parallel_files)
