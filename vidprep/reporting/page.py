"""This is `report`, which fills an HTML template with a corpus's figures."""

from importlib.resources import files

from vidprep import extras
from vidprep.export.result_file import ResultFile
from vidprep.manifest.header import open_corpus
from vidprep.reporting.report_data import collect_report_data
from vidprep.storage.locations import Location, open_store
from vidprep.text import printable
from vidprep.units import counted, show_bytes
from vidprep.verification.verify import worst_first
from vidprep.version import __version__


def write_report(
    out: Location | None, file: Location, source: Location | None = None, *, overwrite: bool = False
) -> int:
    """Write the report to `file`, and return its size in bytes."""
    for module in ("jinja2", "matplotlib", "PIL"):
        extras.require(module, extra="report", purpose="a report")
    import jinja2

    from vidprep.reporting import charts

    (store, header), target = open_corpus(out), ResultFile(file, "a report", overwrite=overwrite)
    is_own = b"<title>vidprep report: " in target.start
    target.check_replaceable(open_store(source or header.source_root), store, is_own=is_own)
    found = collect_report_data(out, source)
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        found=found,
        checks=sorted(found.verified.videos, key=worst_first) if found.verified else [],
        charts=charts,
        counted=counted,
        show_bytes=show_bytes,
        version=__version__,
    ).encode()
    target.write(page)
    return len(page)
