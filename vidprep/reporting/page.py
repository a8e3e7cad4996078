"""`report`, which fills an HTML template with the figures of a corpus or of a scan."""

import os
from dataclasses import dataclass
from typing import Any

from vidprep import extras
from vidprep.corpus.corpus import Corpus
from vidprep.corpus.result_file import ResultFile
from vidprep.inventory.saved import scanned_root
from vidprep.inventory.table import EXTENSIONS
from vidprep.reporting.report_data import collect_report_data, last_part
from vidprep.reporting.scan_data import collect_scan_data
from vidprep.storage.locations import Location, open_store
from vidprep.text import counted, printable, show_bytes, show_seconds
from vidprep.urls import shown_url
from vidprep.verification.verify import worst_first
from vidprep.version import __version__


@dataclass(frozen=True, kw_only=True)
class ReportResult:
    """The result of `report`: the page that was written, and its size."""

    file: str
    bytes: int


def report(
    out: Location | None = None,
    file: Location = "vidprep-report.html",
    *,
    source: Location | None = None,
    overwrite: bool = False,
) -> ReportResult:
    """Write one self-contained HTML page about a compressed corpus, or about a table from `scan`.

    Args:
        out: The corpus or the table. The default is the corpus in the current folder.
        file: The page to write.
        source: The sources, if they have moved.
        overwrite: Whether `file` may replace a file that is not a report.
    """
    for module in ("jinja2", "matplotlib", "PIL"):
        extras.require(module, extra="report", purpose="a report")
    target = ResultFile(file, "a report", overwrite=overwrite)
    is_ours = b"<title>vidprep report: " in target.start
    place = None if out is None else open_store(out)
    if place and place.root.lower().endswith(EXTENSIONS) and not os.path.isdir(place.root):
        root = scanned_root(place) if source is None else open_store(source).root
        target.check_replaceable(open_store(root) if root else place, None, is_ours=is_ours)
        page = _render("scan_page.html", str(place), found=collect_scan_data(place.root, root))
    else:
        corpus = Corpus(out)
        source_root = open_store(source or corpus.header.source_root)
        target.check_replaceable(source_root, corpus.out, is_ours=is_ours)
        found = collect_report_data(corpus, source)
        checks = sorted(found.verified.videos, key=worst_first) if found.verified else []
        page = _render("page.html", found.out, found=found, checks=checks)
    target.write(page)
    return ReportResult(file=shown_url(os.fspath(file)), bytes=len(page))


def _render(template: str, subject: str, **values: Any) -> bytes:
    import jinja2

    from vidprep.reporting import charts

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vidprep.reporting", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    page = environment.get_template(template).render(
        title=last_part(subject),
        last_part=last_part,
        charts=charts,
        counted=counted,
        show_bytes=show_bytes,
        show_seconds=show_seconds,
        version=__version__,
        **values,
    )
    return page.encode()
