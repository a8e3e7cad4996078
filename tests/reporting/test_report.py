"""The report is one page that stands alone."""

import os
import shutil
from html.parser import HTMLParser

import pytest
from helpers import contents, copies, run

import vidprep


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.needs("jinja2", "matplotlib")
@pytest.mark.lower_bounds
def test_the_report_stands_alone_and_reuses_only_valid_results(corpus, src, out, tmp_path):
    copies(corpus / "src/a.mp4", src, "<script>alert(1)<.mp4", "b.mp4").joinpath("<i>.mp4").touch()
    vidprep.compress(src, out)
    file, before = tmp_path / "report.html", contents(out)
    assert "verifying a sample" in run("report", out, "-o", file).stderr
    page = Page(file)
    assert all(link.startswith("data:image/") for link in page.links)
    assert sum("jpeg" in link[:20] for link in page.links) == 4 and len(page.links) == 12
    assert page.tags.isdisjoint({"script", "i", "link"})
    for words in ("<script>alert(1)<.mp4", "<i>.mp4: the file is empty", "Passed", "gop = 1"):
        assert words in page.text
    assert "a sample" not in run("report", out, "-o", file).stderr and contents(out) == before
    os.unlink(out / "b.mp4")
    run("report", out, "-o", file)
    assert "the output is missing" in Page(file).text
    shutil.rmtree(src)
    run("report", out, "-o", file)
    assert "Not everything could be measured" in Page(file).text
