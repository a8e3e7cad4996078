"""This is the `vidprep remap` command."""

from typing import TYPE_CHECKING, Annotated

from vidprep.cli import flags
from vidprep.cli.flags import flag
from vidprep.cli.terminal import say, show, table
from vidprep.units import counted

if TYPE_CHECKING:
    from vidprep.export.remap import Remapped


def command(
    out: flags.Out,
    file: Annotated[str, flags.argument("FILE", "A list, or CSV, TSV, JSON, JSON Lines, Parquet.")],
    new: Annotated[str, flag("The file to write.", "NEW", "--out", "-o")],
    column: flags.Column = None,
    frame_columns: Annotated[
        list[str] | None, flag("The fields that hold frame numbers.", "NAME,NAME...")
    ] = None,
    one_based: Annotated[bool, flags.switch("--one-based", "Frames count from 1.")] = False,
    count_column: Annotated[str | None, flag("The field that holds a frame count.", "NAME")] = None,
    start_column: flags.StartColumn = None,
    end_column: flags.EndColumn = None,
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
) -> None:
    """Rewrite a list or an annotation file for the output.

    Paths and frame numbers are translated, and rows of failed or pruned videos are dropped.
    A field is named by its header, or by its position from 0.

    \b
    Examples:
      vidprep remap dataset_compressed train.txt -o train_small.txt --count-column frames
      vidprep remap epic_compressed train.csv -o new.csv --frame-columns start_frame,stop_frame
    """
    from vidprep.export.remap import Fields, remap

    frames = [name.strip() for names in frame_columns or () for name in names.split(",")]
    fields = Fields(column, frames, one_based, count_column, start_column, end_column)
    show(remap(out, file, new, fields, overwrite=overwrite), _describe, as_json=as_json)


def _describe(result: "Remapped") -> None:
    say(f"Wrote {counted(result.rows, 'row')} to {result.file}")
    counts = [
        (result.renamed, "Paths changed"),
        (result.dropped, "Rows dropped, because their video failed or was pruned"),
        (result.collapsed, "Ranges collapsed to one frame"),
    ]
    table(((what, f"{count:,}") for count, what in counts), "lr")
