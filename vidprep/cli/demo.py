"""The `vidprep demo` command."""

from typing import Annotated

import typer

import vidprep
from vidprep.cli import bench, compress, flags, verify
from vidprep.cli.terminal import log, progress_display, say, show


def command(
    out: Annotated[
        str | None, flags.flag("Keep the clips in this new folder.", "FOLDER", "--out", "-o")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Make a few clips, then compress, verify and bench them.

    \b
    Examples:
      vidprep demo
      vidprep demo -o demo/
    """
    from vidprep.diagnosis.demo import demo_clips

    log("making a few clips")
    with demo_clips(out) as clips:
        log("compressing them")
        with progress_display() as progress:
            compressed = vidprep.compress(clips, progress=progress)
        log("verifying the frames")
        verified = vidprep.verify(compressed.out)
        log("timing a loader")
        benched = vidprep.bench(compressed.out, seconds=8)

    def describe(_: object) -> None:
        say("$ vidprep compress")
        compress.describe(compressed)
        say()
        say("$ vidprep verify")
        verify.describe(verified)
        say()
        say("$ vidprep bench")
        bench.describe(benched)
        say()
        say("Next, on your own videos: vidprep compress FOLDER")

    show({"compress": compressed, "verify": verified, "bench": benched}, describe, as_json=as_json)
    raise typer.Exit(0 if compressed.ok and verified.ok else 1)
