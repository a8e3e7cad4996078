"""A rerun finds and redoes the outputs that vidprep 0.1 got wrong, and no others."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import contents, counts
from release.stored import EDITED, MTIME
from videos import numbers

import vidprep


@pytest.fixture(autouse=True)
def working_copy(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("0.1-edited"), tmp_path / "corpora")
    monkeypatch.chdir(tmp_path / "corpora")
    for path in Path().rglob("*"):
        os.utime(path, (MTIME, MTIME))


def frames_by_source(out):
    """What each source's outputs show, and what their records say of that."""
    manifest, found = vidprep.Manifest(out), {}
    for record in manifest:
        shown = record.before.frames, record.source_frames, numbers(manifest.path(record))
        found.setdefault(record.source, []).append(shown)
    return found


@pytest.mark.parametrize("name", EDITED)
def test_only_the_wrong_outputs_are_redone_and_only_once(name):
    out = Path("out", name)
    vidprep.compress("src", "fresh", profile="clip4clip@1", size=48, **EDITED[name])
    right, stored = frames_by_source("fresh"), frames_by_source(out)
    wrong = {source for source in right if stored[source] != right[source]}
    assert len(wrong) >= 4 and {"plain.mp4", "cut-well.mp4"}.isdisjoint(wrong)
    assert vidprep.compress("src", out).ok and frames_by_source(out) == right
    manifest = vidprep.Manifest(out)
    redone = {each.source for each in manifest if os.path.getmtime(manifest.path(each)) != MTIME}
    assert redone == wrong
    before = contents(out)
    for source in Path("src").iterdir():  # A run that read them again would fail.
        source.write_bytes(bytes(source.stat().st_size))
        os.utime(source, (MTIME, MTIME))
    assert counts(vidprep.compress("src", out)) == (0, len(manifest), 0) and contents(out) == before


def test_a_record_without_a_hash_still_guards_against_a_preallocated_download():
    before, source = contents("out/whole"), Path("src/cut-open-gop.avi")
    source.write_bytes(source.read_bytes()[:12000].ljust(source.stat().st_size, b"\0"))
    assert vidprep.compress("src", "out/whole", list=[source.name]).kept == 1
    assert contents("out/whole")["cut-open-gop.mp4"] == before["cut-open-gop.mp4"]
