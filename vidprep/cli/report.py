"""The `vidprep report` command."""

from typing import Annotated

import vidprep
from vidprep.cli import flags
from vidprep.cli.terminal import say, show
from vidprep.text import show_bytes


def command(
    out: Annotated[
        str | None,
        flags.argument("[OUT]", "A corpus, or a table from scan. Default: the corpus here."),
    ] = None,
    file: Annotated[
        str, flags.flag("The file to write.", "FILE.html", "--out", "-o")
    ] = "vidprep-report.html",
    source: flags.Source = None,
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
) -> None:
    """Write one self-contained HTML page about a corpus or a scan.

    For a corpus, it uses the latest results of bench and verify, or else measures a sample.

    \b
    Examples:
      vidprep report -o report.html
      vidprep report dataset_compressed -o report.html
      vidprep report scan.csv -o scan.html
    """
    result = vidprep.report(out, file, source=source, overwrite=overwrite)
    show(
        result, lambda _: say(f"Wrote {result.file} ({show_bytes(result.bytes)})"), as_json=as_json
    )
