"""A good output goes only when its replacement is in place, or when the user asks."""

import os
import shutil
import subprocess
from itertools import product

import pytest
from helpers import (
    UNPRIVILEGED,
    archive,
    contents,
    copies,
    counts,
    kinds,
    records,
    run,
    run_json,
    slow_cases,
    start,
    temporaries,
    with_mounts,
    worker_encoding,
)
from videos import H264, SLOWLY, endless, make

import vidprep

LAYOUTS = {"whole": [], "chunks": ["--chunk", 1]}
LAYOUTS["segments"] = ["--list", "cuts.csv", "--start-column", "s", "--end-column", "e"]


@pytest.fixture(autouse=True)
def cuts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cuts.csv").write_text("id,s,e\na,0,0.5\na,1,2\n")


def state(out):
    return contents(out), records(out)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_download_that_starts_again_costs_no_output(src, out, layout):
    data = make(src / "a.mkv", f"{H264} -g 10", frames=60).read_bytes()
    words = ("compress", src, "-o", out, *LAYOUTS[layout])
    run(*words)
    before = state(out)
    for size in (0, 100, len(data) * 3 // 4):  # The last one decodes, but not to its end.
        (src / "a.mkv").write_bytes(data[:size])
        done = run(*words, status=1)
        assert "a.mkv failed, and keeps its earlier output" in done.stderr
        assert state(out) == before
    (src / "a.mkv").write_bytes(data)
    assert run_json(*words)["compressed"] == 0 and contents(out) == before[0]


ROUND_TRIP = [("whole", "chunks"), ("chunks", "segments"), ("segments", "whole")]
OTHER_CHANGES = [change for change in product(LAYOUTS, LAYOUTS) if change not in ROUND_TRIP]


@pytest.mark.parametrize("change", [*ROUND_TRIP, *slow_cases(*OTHER_CHANGES)], ids="-".join)
def test_overwrite_removes_outputs_only_for_a_replacement_or_a_bad_source(src, out, change):
    old, new = change
    video = make(src / "a.avi", frames=60)
    run("compress", src, "-o", out, "--keep-names", *LAYOUTS[old])
    redo = ("compress", src, "-o", out, "--keep-names", "--fps", 2, "--overwrite", *LAYOUTS[new])
    redo += ("--profile", "clip4clip")
    before = state(out)
    video.chmod(0)
    result = run_json(*redo, status=1, prefix=UNPRIVILEGED)
    assert result["kept"] == result["failed"] and state(out) == before
    video.chmod(0o644)
    run(*redo)
    assert {r["output"]: r["after"]["sha256"] for r in records(out)} == contents(out)
    assert {record["after"]["fps"] for record in records(out)} == {2} and not temporaries(out)
    video.write_text("<html>")
    run(*redo, status=1)
    assert (kinds(out), contents(out), (out / "a.avi").exists()) == ({"a.avi": "html"}, {}, False)


def test_a_folder_that_cannot_be_entered_is_a_failure_that_keeps_its_outputs(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4", "x/b.mp4"), out)
    before = state(out)
    (src / "x").chmod(0o444)
    result = run_json("compress", src, "-o", out, status=1, prefix=UNPRIVILEGED)
    (src / "x").chmod(0o755)
    assert (result["failures"], result["kept"], result["vanished"]) == ({"unreadable": 1}, 1, 0)
    assert state(out) == before


def test_a_stalled_redo_keeps_its_output(src, out):
    long = endless(src / "a.mp4")
    vidprep.compress(src, out, fps=0.1)
    before = state(out)
    process = start("compress", src, "-o", out, *SLOWLY, "--overwrite", "--stall-timeout", 5)
    worker_encoding(long, process).suspend()
    assert "stalled" in process.communicate(timeout=120)[0] and process.returncode == 1
    assert state(out) == before


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_root_that_goes_mid_run_stops_it(clip, src, out, tmp_path, leaves_mount_point):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out)
    before = state(out)

    def unmount(progress):  # The first report comes before any worker has started.
        if not (tmp_path / "away").exists():
            src.rename(tmp_path / "away")
            if leaves_mount_point:
                src.mkdir()

    with pytest.raises(vidprep.StorageError, match="gone or empty"):
        vidprep.compress(src, out, fps=1, overwrite=True, progress=unmount)
    assert state(out) == before
    assert "gone or empty" in run("compress", src, "-o", out, status=3).stderr


def test_a_failed_redo_records_its_failure_if_the_output_is_lost_too(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    os.truncate(out / "a.mp4", 10)
    os.truncate(src / "a.mp4", 0)
    assert (vidprep.compress(src, out).kept, kinds(out)) == (0, {"a.mp4": "empty"})
    assert counts(vidprep.compress(copies(clip, src, "a.mp4"), out)) == (1, 0, 0)


def test_a_users_file_among_the_chunks_keeps_them_all(src, out):
    make(src / "a.mp4", frames=60)
    vidprep.compress(src, out, chunk=1)
    (out / "a.mp4/notes.txt").write_text("mine")
    before = state(out)
    result = vidprep.compress(src, out, profile="clip4clip", overwrite=True)
    assert "a.mp4/notes.txt is in the way" in result.failure_examples["name-conflict"]
    assert state(out) == before


def test_an_empty_folder_that_the_release_left_is_replaced(clip, src, out):
    vidprep.compress(copies(clip, src, "a.mp4"), out, keep_names=True)
    (out / "b.avi").mkdir()
    assert counts(vidprep.compress(copies(clip, src, "b.avi"), out)) == (1, 1, 0)


def test_segments_of_another_list_stay_when_their_names_change(src, out, tmp_path):
    make(src / "a.avi", frames=60)
    run("compress", src, "-o", out, *LAYOUTS["segments"])
    (tmp_path / "cuts.csv").write_text("id,s,e\na,1,2\n")
    run("compress", src, "-o", out, *LAYOUTS["segments"], "--keep-names", "--overwrite")
    assert sorted(contents(out)) == ["a.avi/1000-2000.mp4", "a.mp4/0-500.mp4"]


@pytest.mark.parametrize("mounted", ["src", "src/train", ""])
def test_one_folder_mounted_twice_is_refused(clip, src, out, tmp_path, mounted):
    before = contents(copies(clip, src, "a.mp4", "train/a.mp4", "src/a.mp4"))
    out.mkdir()
    prefix = with_mounts(["--bind", tmp_path / mounted, out])
    done = run("compress", src, "-o", out, "--overwrite", status=2, prefix=prefix)
    assert "outputs could replace sources" in done.stderr and contents(src) == before


def test_one_folder_that_only_a_written_file_reveals_is_refused(clip, src, out):
    """An overlay is another file system, and writes through to its upper folder."""
    holder = out.with_name("holder")
    for folder in (out, holder):
        folder.mkdir()
    script = f"mkdir {holder}/lower {holder}/work {holder}/src && cp {clip} {holder}/src/a.mp4"
    layers = f"lowerdir={holder}/lower,upperdir={holder}/src,workdir={holder}/work"
    prefix = [*with_mounts(["-t", "tmpfs", "none", holder]), "sh", "-c"]
    prefix += [f'{script} && mount -t overlay -o {layers} none {out} && exec "$@"', "-"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private overlay")
    done = run("compress", holder / "src", "-o", out, "--overwrite", status=2, prefix=prefix)
    assert "outputs could replace sources" in done.stderr


def test_a_folder_of_sources_is_never_an_output(clip, src):
    before = contents(copies(clip, src, "a.mp4", "train/a.mp4"))
    with pytest.raises(vidprep.UsageError, match="is a folder of the source"):
        vidprep.compress(src, src / "train", overwrite=True)
    assert contents(src) == before


def test_a_link_or_a_mount_in_the_output_never_leads_to_a_source(clip, src, out):
    vidprep.compress(copies(clip, src, "x/a.mp4", "y/a.mp4"), out)
    before = contents(src)
    shutil.rmtree(out / "x")
    (out / "x").symlink_to(src / "x")
    prefix = with_mounts(["--bind", src / "y", out / "y"])
    result = run_json(
        "compress", src, "-o", out, "--fps", 1, "--overwrite", status=1, prefix=prefix
    )
    assert result["failures"] == {"name-conflict": 2} and contents(src) == before


def test_a_side_file_follows_its_source_until_the_user_changes_it(clip, src, out, caplog):
    def copied():
        caplog.clear()
        result = vidprep.compress(src, out, copy_other=True)
        return (
            result.copied,
            (out / "a.txt").read_text(),
            "has changed in the source" in caplog.text,
        )

    copies(clip, src, "a.mp4").joinpath("a.txt").write_text("one")
    assert (copied(), copied()) == ((1, "one", False), (0, "one", False))
    (src / "a.txt").write_text("two")
    assert copied() == (1, "two", False)
    (out / "a.txt").write_text("my own words")
    os.utime(src / "a.txt", (2e9, 2e9))
    assert copied() == (0, "my own words", False)
    (src / "a.txt").write_text("six")
    assert copied() == copied() == (0, "my own words", True)
    (out / "a.txt").unlink()
    assert copied() == (1, "six", False)
    assert list(kinds(out)) == [record.source for record in vidprep.Manifest(out)] == ["a.mp4"]


@pytest.mark.parametrize("name", ["t.tar", "t.tar.gz", "t.zip"])
def test_a_member_that_keeps_its_size_and_mtime_is_copied_again(clip, src, out, name):
    for label in (b"3", b"7"):
        archive(src / name, {"0.mp4": clip.read_bytes(), "0.cls": label})
        result = vidprep.compress(src, out, copy_other=True)
        assert (result.copied, (out / "t/0.cls").read_bytes()) == (1, label)
    assert counts(result) == (0, 1, 0)


def test_a_remapped_list_survives_a_resume(clip, src, out):
    copies(clip, src, "a.webm").joinpath("metadata.csv").write_text("file_name,n\na.webm,1\n")
    vidprep.compress(src, out, copy_other=True)
    run("remap", out, src / "metadata.csv", "-o", out / "metadata.csv")
    vidprep.compress(src, out, copy_other=True, overwrite=True)
    assert (out / "metadata.csv").read_text() == "file_name,n\na.mp4,1\n"


def test_a_copy_without_a_record_is_kept_if_it_differs(clip, src, out, tmp_path, caplog):
    copies(clip, src, "a.mp4").joinpath("a.txt").write_text("one")
    vidprep.compress(src, tmp_path / "first", copy_other=True)
    shutil.copytree(tmp_path / "first", out, ignore=shutil.ignore_patterns(".*"))
    (out / "a.txt").write_text("mine")
    assert vidprep.compress(src, out, copy_other=True).copied == 0
    assert "a.txt differs from its source" in caplog.text and (out / "a.txt").read_text() == "mine"


@pytest.mark.parametrize("output", ["src/val", "disk"])
def test_a_linked_folder_of_sources_is_never_an_output(clip, src, tmp_path, output):
    before = contents(copies(clip, tmp_path / "disk", "a.mp4"))
    (copies(clip, src, "a.mp4") / "val").symlink_to(tmp_path / "disk")
    with pytest.raises(vidprep.UsageError, match="is a folder of the source"):
        vidprep.compress(src, output, overwrite=True)
    assert contents(tmp_path / "disk") == before


@pytest.mark.parametrize("name_in_source", ["train", "val"])
def test_a_folder_that_both_sides_link_to_keeps_its_sources(
    clip, src, out, tmp_path, name_in_source
):
    before = contents(copies(clip, tmp_path / "disk", "a.mp4"))
    (src / name_in_source).symlink_to(tmp_path / "disk")
    if name_in_source != "train":
        copies(clip, src, "train/a.mp4")
    out.mkdir()
    (out / "train").symlink_to(tmp_path / "disk")
    assert vidprep.compress(src, out, overwrite=True).failures == {"name-conflict": 1}
    assert contents(tmp_path / "disk") == before


def test_a_recipe_that_asks_too_much_of_a_sound_source_costs_no_output(src, out, caplog):
    make(src / "time-lapse.mp4", fps="1/600")
    vidprep.compress(src, out, fps="source")
    result = vidprep.compress(src, out, fps=60, overwrite=True)
    assert (result.failures, result.kept) == ({"too-long": 1}, 1)
    assert "fps is source there and 60 here" in caplog.text
