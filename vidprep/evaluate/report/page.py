"""Filling the report's template."""

from importlib.resources import files

from vidprep import extras
from vidprep.corpus.locations import Location
from vidprep.corpus.side_file import SideFile
from vidprep.evaluate.report.findings import gather
from vidprep.evaluate.verify import worst_first
from vidprep.records import printable
from vidprep.units import counted, show_bytes
from vidprep.version import __version__


def write_report(out: Location | None, file: Location, source: Location | None = None) -> int:
    """Returns the page's size."""
    for module in ("jinja2", "matplotlib", "PIL"):
        extras.require(module, extra="report", purpose="a report")
    import jinja2

    from vidprep.evaluate.report import charts

    target, found = SideFile(file), gather(out, source)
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
