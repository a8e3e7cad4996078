"""The `vidprep pack` command."""

from typing import Annotated

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import flag, keywords, switch
from vidprep.cli.terminal import progress_display, say, show
from vidprep.text import counted, show_bytes


def command(
    context: typer.Context,
    out: flags.Out,
    dest: Annotated[str, flags.argument("DEST", "A new or empty folder.")],
    format: Annotated[str, flag("The kind of pack.", "webdataset|lmdb")] = "webdataset",
    shard_size: Annotated[
        str | None, flag("Videos in a shard, or a size such as 500MB. Default: 1GB.", "N|SIZE")
    ] = None,
    shuffle: Annotated[
        bool, switch("--shuffle", "Mix the videos, the same way each time.")
    ] = False,
    overwrite: Annotated[bool, switch("--overwrite", "Replace an earlier pack in DEST.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Pack the output as WebDataset shards or an LMDB.

    \b
    Examples:
      vidprep pack dataset_compressed shards/ --format webdataset --shard-size 1000 --shuffle
      vidprep pack dataset_compressed videos.lmdb --format lmdb
    """
    with progress_display() as progress:
        result = vidprep.pack(**keywords(context), progress=progress)
    show(result, _describe, as_json=as_json)


def _describe(result: "vidprep.PackResult") -> None:
    sides = f" and {counted(result.side_files, 'side file')}" if result.side_files else ""
    say(
        f"Packed {counted(result.videos, 'video')}{sides} into "
        f"{counted(len(result.files), 'file')}, {show_bytes(result.bytes)}: {result.dest}"
    )
    if result.failed:
        say(f"Left out: {counted(result.failed, 'video')} that failed to compress")
