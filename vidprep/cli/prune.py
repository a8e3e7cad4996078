"""The `vidprep prune` command."""

from typing import Annotated, Any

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
        flag("Up to N outputs may go, even most of them or those of an empty folder.", "N"),
    ] = None,
    dry_run: Annotated[bool, switch("--dry-run", "Only say what would be removed.")] = False,
    as_json: flags.Json = False,
    **listing: Any,
) -> None:
    """Remove the outputs of sources that are gone.

    Their side files and records go too. With --list, so do the videos that it does not name.
    It refuses if the source is unreachable or empty, or if most outputs would go.

    \b
    Examples:
      vidprep prune --dry-run
      vidprep prune dataset_compressed --list train.csv
    """
    result = vidprep.prune(out, source=source, max_delete=max_delete, dry_run=dry_run, **listing)
    show(result, _describe, as_json=as_json)


def _describe(result: "vidprep.PruneResult") -> None:
    if not result.sources and not result.side_files:
        say(f"Nothing to prune in {result.out}")
        return
    say(
        f"{'Dry run: would remove' if result.dry_run else 'Removed'} "
        f"{counted(len(result.outputs), 'output')} and "
        f"{counted(len(result.side_files), 'side file')}, {show_bytes(result.bytes)}: {result.out}"
    )
    say_list("Sources", result.sources)
    say_list("Side files", result.side_files)
