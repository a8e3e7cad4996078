"""The main job: the output folder, resuming, and what is refused."""

import json
import os
import shutil
import subprocess

import pytest
from helpers import (
    archive,
    by_source,
    contents,
    copies,
    counts,
    kinds,
    records,
    run,
    run_json,
    timeless,
)
from videos import make, numbers

import vidprep


def test_it_adds_no_folder_of_its_own(corpus):
    assert [path.name for path in (corpus / "out").rglob("*") if path.is_dir()] == ["sub"]
    assert os.listdir(corpus / "out/sub") == ["c.mp4"]


@pytest.mark.fresh_workers
@pytest.mark.parametrize("jobs", [1, 3, 12])
def test_the_bytes_do_not_depend_on_jobs(corpus, out, jobs):
    """With 12, the spare cores go to each video's decoder."""
    before = contents(corpus / "src")
    vidprep.compress(corpus / "src", out, jobs=jobs)
    assert contents(out) == contents(corpus / "out")
    assert timeless(out) == timeless(corpus / "out")
    assert contents(corpus / "src") == before


def test_a_second_run_redoes_only_what_needs_it(clip, src):
    names = ["changed.mp4", "cut.mp4", "fine.mp4", "lost.mp4", "touched.mp4", "vanished.mp4"]
    (copies(clip, src, *names) / "failed.mp4").touch()
    out = src.with_name("src_compressed")
    assert counts(vidprep.compress(src)) == (6, 0, 1)
    first = by_source(out)
    make(src / "changed.mp4", first=100)
    copies(clip, src, "failed.mp4", "new.mp4")
    os.truncate(out / "cut.mp4", 100)
    (out / "lost.mp4").unlink()
    os.utime(src / "touched.mp4", (1, 1))
    (src / "vanished.mp4").unlink()
    again = vidprep.compress(src)
    assert (*counts(again), again.vanished) == (5, 2, 0, 1)
    same = [name for name, record in by_source(out).items() if record == first.get(name)]
    assert same == ["fine.mp4", "vanished.mp4"]
    assert numbers(out / "changed.mp4") == [100, 110, 120] and (out / "vanished.mp4").exists()
    assert counts(vidprep.compress(src)) == (0, 7, 0)


def test_a_copy_without_hidden_files_still_works(corpus, out):
    shutil.copytree(corpus / "out", out, ignore=shutil.ignore_patterns(".*"))
    assert len(vidprep.Manifest(out)) == 3
    assert counts(vidprep.compress(corpus / "src", out)) == (0, 3, 0)


def test_another_recipe_needs_overwrite_and_is_redone_once(corpus, out):
    shutil.copytree(corpus / "out", out)
    with pytest.raises(vidprep.UsageError, match="fps is 3 there and 1 here"):
        vidprep.compress(corpus / "src", out, fps=1)
    assert counts(vidprep.compress(corpus / "src", out, fps=1, overwrite=True)) == (3, 0, 0)
    assert counts(vidprep.compress(corpus / "src", out, fps=1, overwrite=True)) == (0, 3, 0)
    assert numbers(out / "a.mp4") == [0, 30, 60, 90]


def test_someone_elses_folder_needs_overwrite_and_loses_nothing(clip, src, out):
    copies(clip, src, "a.mp4")
    copies(clip, out, "theirs.mp4")
    with pytest.raises(vidprep.UsageError, match=r"did not write, such as theirs\.mp4"):
        vidprep.compress(src, out)
    assert vidprep.compress(src, out, overwrite=True).compressed == 1
    copies(clip, src, "theirs.mp4")
    vidprep.compress(src, out)
    assert kinds(out)["theirs.mp4"] == "name-conflict"
    assert (out / "theirs.mp4").read_bytes() == clip.read_bytes()


def test_the_source_may_never_be_in_the_output(clip, src, tmp_path):
    (tmp_path / "link").symlink_to(copies(clip, src, "a.mp4"))
    for out in (src, tmp_path, tmp_path / "link"):
        with pytest.raises(vidprep.UsageError, match="lies in, the output"):
            vidprep.compress(src, out, overwrite=True)


def test_a_dry_run_writes_nothing(corpus, out):
    result = vidprep.compress(corpus / "src", out, dry_run=True)
    assert result.pending == 3 and ("b.mkv", "b.mp4") in result.planned
    assert not out.exists()


def test_vlm_adapts_the_rate_and_says_so(src, out):
    make(src / "short.mp4", frames=24, size=(640, 360))
    vidprep.compress(src, out, profile="vlm")
    (record,) = records(out)
    assert numbers(out / "short.mp4") == [0, 6, 12, 18]
    assert record["transforms"][0] == {"op": "fps", "fps": 5, "adapted": "min_frames"}
    assert (record["after"]["width"], record["after"]["height"]) == (616, 336)


@pytest.mark.parametrize(("allowed", "ok"), [(0, False), (1, True), ("24%", False), ("25%", True)])
def test_max_failures_counts_the_whole_selection(corpus, src, out, allowed, ok):
    shutil.copytree(corpus / "src", src, dirs_exist_ok=True)
    shutil.copytree(corpus / "out", out)
    (src / "empty.mp4").touch()
    assert vidprep.compress(src, out, max_failures=allowed).ok is ok


def test_unknown_fields_survive_and_a_later_format_is_refused(corpus, out):
    shutil.copytree(corpus / "out", out, ignore=shutil.ignore_patterns(".*"))
    later = [record | {"novel": 1, "warnings": ["novel"]} for record in records(out)]
    (out / "manifest.jsonl").write_text("".join(json.dumps(record) + "\n" for record in later))
    (out / "a.mp4").unlink()
    assert counts(vidprep.compress(corpus / "src", out)) == (1, 2, 0)
    assert by_source(out)["b.mkv"]["novel"] == 1
    (out / "vidprep.json").write_text('{"format": 2}')
    with pytest.raises(vidprep.UsageError, match="upgrade vidprep"):
        vidprep.Manifest(out)


@pytest.mark.parametrize("settings", [{}, {"chunk": 1}, {"start_column": "s", "end_column": "e"}])
def test_copied_sources_are_hashed_and_not_encoded(corpus, src, out, tmp_path, settings):
    if "start_column" in settings:
        (tmp_path / "cuts.csv").write_text("id,s,e\na,0,1\na,2,3\nb,0,1\n")
        settings = settings | {"list": tmp_path / "cuts.csv"}
    done = vidprep.compress(corpus / "src", out, **settings).compressed
    written = {path: path.stat().st_mtime_ns for path in out.rglob("*.mp4") if path.is_file()}
    subprocess.run(["cp", "-r", f"{corpus}/src/.", src], check=True)
    assert counts(vidprep.compress(src, out, **settings)) == (0, done, 0)
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert vidprep.compress(src, out, dry_run=True, **settings).pending == 0


@pytest.mark.parametrize("in_tar", [False, True])
def test_a_change_that_keeps_the_size_is_redone(src, out, tmp_path, in_tar):
    for first in (0, 100):  # Raw frames always have one size, and this tar has no mtimes.
        video = make((tmp_path if in_tar else src) / "a.y4m", "-pix_fmt yuv420p", first=first)
        if in_tar:
            archive(src / "t.tar", {"a.y4m": video.read_bytes()})
        assert counts(vidprep.compress(src, out)) == (1, 0, 0)
        assert numbers(next(out.rglob("a.mp4")))[0] == first


@pytest.mark.parametrize(
    "settings", [{"profile": "vlm"}, {"fps": 2, "chunk": 1}, {"vf": "hflip", "engine": "ffmpeg"}]
)
def test_a_rerun_that_names_no_recipe_continues_with_the_outputs_own(clip, src, out, settings):
    vidprep.compress(copies(clip, src, "a.mp4"), out, **settings)
    assert (
        "1 compressed, 1 already" in run("compress", copies(clip, src, "b.mp4"), "-o", out).stdout
    )
    assert len(set(contents(out).values())) == 1
    with pytest.raises(vidprep.UsageError, match="another recipe"):
        vidprep.compress(src, out, profile="clip4clip")
    assert counts(vidprep.compress(src, out, overwrite=True)) == (0, 2, 0)
    assert counts(vidprep.compress(src, out, profile="clip4clip", overwrite=True)) == (2, 0, 0)


def test_a_flag_changes_only_its_own_key_of_the_outputs_recipe(clip, out):
    before = vidprep.compress(clip, out, profile="smolvlm2")
    after = run_json("compress", clip, "-o", out, "--keep-audio", "--overwrite")
    assert after["recipe"] == before.recipe | {"keep_audio": True}
    assert (after["profile"], after["compressed"]) == (before.profile, 1)


def test_a_flag_that_takes_one_value_refuses_two(clip, out):
    done = run("compress", clip, "-o", out, "--fps", 2, "--fps", 4, status=2)
    assert "--fps" in done.stderr and not out.exists()


@pytest.mark.parametrize("name", ["a.mp4", "other.mp4"])
def test_another_dataset_needs_overwrite(clip, src, out, tmp_path, name):
    vidprep.compress(copies(clip, src, "a.mp4"), out)
    other, before = make(tmp_path / "other" / name, first=100).parent, contents(out)
    assert "holds other videos" in run("compress", other, "-o", out, status=2).stderr
    assert contents(out) == before
    assert counts(vidprep.compress(other, out, overwrite=True)) == (1, 0, 0)


def test_a_root_may_move_and_change_a_little(clip, src, out, tmp_path):
    vidprep.compress(copies(clip, src, "a.mp4", "b.mp4"), out)
    make(src.rename(tmp_path / "moved") / "b.mp4", first=100)
    assert counts(vidprep.compress(tmp_path / "moved", out)) == (1, 1, 0)


def test_the_files_of_one_folder_may_be_given_one_at_a_time(clip, src, out):
    for name in ("a.mp4", "b.mp4"):
        result = vidprep.compress(copies(clip, src, name) / name, out)
    assert (result.vanished, counts(vidprep.compress(src, out))) == (0, (0, 2, 0))


@pytest.mark.parametrize(("change", "what"), [({"fps": 1}, "recipe"), ({"chunk": 1}, "layout")])
def test_a_half_changed_corpus_is_reported_and_not_remapped(corpus, out, tmp_path, change, what):
    shutil.copytree(corpus / "out", out)
    (listed := tmp_path / "one.txt").write_text("a.mp4")
    vidprep.compress(corpus / "src", out, overwrite=True, list=listed, **change)
    assert f"Of those done, with an earlier {what}: 2" in run("status", out).stdout
    problems = [problem for video in vidprep.verify(out).videos for problem in video.problems]
    advice = "finish compress with overwrite=True"
    assert problems == [f"it was made with another {what}; {advice}"] * 2
    refusal = run("remap", out, listed, "-o", tmp_path / "new.txt", status=2).stderr
    assert f"mixes {what}s" in refusal and not (tmp_path / "new.txt").exists()
