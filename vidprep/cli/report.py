"""This is the `vidprep report` command."""

from typing import Annotated

from vidprep.cli import flags
from vidprep.cli.terminal import say, show
from vidprep.units import show_bytes


def command(
    out: flags.NearbyOut = None,
    file: Annotated[
        str, flags.flag("The page.", "FILE.html", "--out", "-o")
    ] = "vidprep-report.html",
    source: flags.Source = None,
    overwrite: flags.ReplaceFile = False,
    as_json: flags.Json = False,
) -> None:
    """Write one self-contained HTML page about a corpus.

    It uses the latest results of bench and verify if they still hold, and else measures a sample.

    \b
    Examples:
      vidprep report -o report.html
      vidprep report dataset_compressed -o report.html
    """
    from vidprep.reporting.page import write_report

    size = write_report(out, file, source, overwrite=overwrite)
    result = {"file": file, "bytes": size}
    show(result, lambda _: say(f"Wrote {file} ({show_bytes(size)})"), as_json=as_json)
