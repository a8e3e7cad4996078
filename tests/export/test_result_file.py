"""report, tune and remap never replace a source, nor an unrelated file unless they are told to."""

import pytest
from helpers import archive, contents, copies, run

import vidprep

pytestmark = pytest.mark.needs("jinja2", "matplotlib", "lmdb")
TABLE = "path,label\na.avi,1\n"
COMMANDS = {
    "report": ("report", "out"),
    "tune": ("tune", "src", "--reader", "vidprep", "--sample", 1),
    "remap": ("remap", "out", "src/train.csv"),
}


@pytest.fixture(autouse=True)
def project(clip, src, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vidprep.compress(copies(clip, src, "a.avi"), out)
    (src / "train.csv").write_text(TABLE)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_video_an_archive_or_a_database_is_never_replaced(clip, src, tmp_path, command):
    import lmdb

    lmdb.open("db").close()
    lmdb.open("features", subdir=False).close()
    archive(tmp_path / "t.tar", {"a": b"a"}).rename("shard")
    before = contents(copies(clip, tmp_path, "clip.bin"))
    for name in ("src/a.avi", "db/data.mdb", "features", "shard", "clip.bin"):
        assert (
            "choose another" in run(*COMMANDS[command], "-o", name, "--overwrite", status=2).stderr
        )
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_other_files_need_overwrite_and_ones_own_result_does_not(src, tmp_path, command):
    (tmp_path / "scores.csv").write_text("model,score\nours,1\n")
    (src / "val.csv").write_text(TABLE)
    before = contents(tmp_path)
    for name, message in (("scores.csv", "exists and is not a"), ("src/val.csv", "of the source")):
        assert message in run(*COMMANDS[command], "-o", name, status=2).stderr
    assert contents(tmp_path) == before
    run(*COMMANDS[command], "-o", "src/val.csv", "--overwrite")
    assert (src / "val.csv").read_text() != TABLE
    (src / "train.csv").write_text(TABLE + "a.avi,2\n")  # So that remap's result differs.
    run(*COMMANDS[command], "-o", "src/val.csv")


def test_remap_replaces_an_earlier_list_but_not_other_text(tmp_path):
    (tmp_path / "list.txt").write_text("a.avi\n")
    (tmp_path / "earlier.txt").write_text("z.mp4\n")
    (tmp_path / "notes.txt").write_text("remember\n")
    run("remap", "out", "list.txt", "-o", "earlier.txt")
    run("remap", "out", "list.txt", "-o", "notes.txt", status=2)
    assert (tmp_path / "earlier.txt").read_text() == "a.mp4\n"
