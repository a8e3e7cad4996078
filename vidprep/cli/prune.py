"""The `vidprep prune` command."""

from typing import Annotated, Any

import typer

import vidprep
from vidprep.cli import flags
from vidprep.cli.flags import LIST, flag, switch, with_flags
from vidprep.cli.terminal import say, say_list, show
from vidprep.text import counted, show_bytes


@with_flags(LIST)
def command(
    out: flags.NearbyOut = None,
    source: Annotated[str | None, flag("The sources, if they have moved.", "SRC")] = None,
    max_delete: Annotated[
        int | None,
        flag("Allow up to N removals, even of most outputs or those of an emptied folder.", "N"),
    ] = None,
    dry_run: Annotated[bool, switch("--dry-run", "Only say what would be removed.")] = False,
    as_json: flags.Json = False,
    **listing: Any,
) -> None:
    """Remove the outputs of sources that are gone.

    It also removes their side files and records, and with --list any video that is not listed.
    It refuses if the source is unreachable or empty, or if half of the outputs would be removed.
    If sources may be missing by accident, as from an emptied folder, it keeps their outputs
    and exits 1.

    \b
    Examples:
      vidprep prune --dry-run
      vidprep prune dataset_compressed --list train.csv
    """
    result = vidprep.prune(out, source=source, max_delete=max_delete, dry_run=dry_run, **listing)
    show(result, _describe, as_json=as_json)
    raise typer.Exit(1 if result.held else 0)


def _describe(result: "vidprep.PruneResult") -> None:
    say_list("Missing from the source, but NOT removed", result.held)
    if result.held:
        say(
            "An unmounted disk or an unfinished download looks the same. To remove them, delete "
            "any broken link or leftover part in the source, and add --max-delete N"
        )
    if not result.sources and not result.side_files:
        say(f"{'Nothing else' if result.held else 'Nothing'} to prune in {result.out}")
        return
    say(
        f"{'Dry run: would remove' if result.dry_run else 'Removed'} "
        f"{counted(len(result.outputs), 'output')} and "
        f"{counted(len(result.side_files), 'side file')}, {show_bytes(result.bytes)}: {result.out}"
    )
    say_list("Sources", result.sources)
    say_list("Side files", result.side_files)
