"""Shards and the Slurm and Snakemake examples give the bytes of a plain run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    assert_same,
    contents,
    copies,
    records,
    run,
    run_json,
    start,
)

import vidprep
from vidprep.manifest import shard_notes
from vidprep.sources.shard import parse_shard
from vidprep.storage.locations import open_store
from vidprep.storage.own_files import new_run_id


@pytest.mark.parametrize("shards", ["0/4 1/4 2/4 3/4", "0/1 0/1 1/2 1/2"])
def test_concurrent_and_overlapping_shards_equal_a_plain_run(plain, out, shards):
    runs = [
        start("compress", plain / "src", "-o", out, "-j1", "--shard", s) for s in shards.split()
    ]
    assert [(each.communicate()[1].count("error"), each.returncode) for each in runs] == [
        (0, 0)
    ] * 4
    assert_same(out, plain)
    assert len(list(out.glob(".vidprep-*.jsonl"))) == 1


def test_resume_across_a_change_of_n_and_status_between(plain, src, out):
    copies(plain / "src/0.mp4", src, *(f"{n}.mp4" for n in range(12)))
    first = vidprep.compress(src, out, shard="0/3").compressed
    status = run_json("status", out)
    assert 0 < first < 12 and (status["videos"], status["total"]) == (first, 12)
    results = [vidprep.compress(src, out, shard=(n, 2)) for n in range(2)]
    assert sum(result.skipped for result in results) == first and len(records(out)) == 12
    assert run_json("compress", src, "-o", out, "--shard", "999/1000")["compressed"] == 0


def test_an_archive_goes_to_one_shard_whole(plain, tmp_path):
    pending = [
        vidprep.compress(plain / "src/t.tar", tmp_path / "out", shard=(n, 4), dry_run=True).pending
        for n in range(4)
    ]
    assert sorted(pending) == [0, 0, 0, 4]


def test_the_split_never_changes():
    """Machines with different releases must agree on it."""
    assert [n for n in range(12) if parse_shard("1/4").holds(f"{n}.mp4")] == [0, 1, 5]


def slurm(task, low, high, count):
    values = {"ID": task, "MIN": low, "MAX": high, "COUNT": count}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return (
        os.environ | {"PATH": path} | {f"SLURM_ARRAY_TASK_{k}": str(v) for k, v in values.items()}
    )


def test_the_slurm_example(plain, out):
    for task in (5, 6):
        command = ["bash", ROOT / "examples/slurm_array.sh", plain / "src", out]
        done = subprocess.run(
            command, env=slurm(task, 5, 6, 2), capture_output=True, text=True, check=True
        )
        assert f"--shard {task - 5}/2" in done.stderr
    assert_same(out, plain)
    assert (
        "has gaps"
        in run("compress", plain / "src", "--shard", "auto", env=slurm(1, 1, 7, 4), status=2).stderr
    )


def snakemake(folder, **config):
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "examples/Snakefile", "--cores", "2"]
    command += ["--config", *(f"{key}={value}" for key, value in config.items())]
    return subprocess.run(
        command, cwd=folder, env=slurm(0, 0, 0, 1), capture_output=True, text=True
    )


@pytest.mark.slow
@pytest.mark.needs("snakemake")
def test_the_snakemake_example(plain, out, tmp_path):
    for target in (out, tmp_path / "second"):
        done = snakemake(tmp_path, src=plain / "src", out=target, shards=2)
        assert done.returncode == 0, done.stderr
        assert_same(target, plain)
    results = [path.read_text() for path in tmp_path.glob("steps/*/verified.json")]
    assert ['"failed": 0' in text for text in results] == [True, True]


@pytest.mark.slow
@pytest.mark.needs("snakemake")
def test_the_snakemake_example_never_rests_on_an_earlier_success(clip, src, out, tmp_path):
    config = {"src": copies(clip, src, "a.mp4"), "out": out, "shards": 1}
    assert snakemake(tmp_path, **config).returncode == 0
    (out / "a.mp4").unlink()
    copies(clip, src, "b.mp4")
    assert snakemake(tmp_path, **config).returncode == 0
    assert sorted(path.name for path in out.glob("*.mp4")) == ["a.mp4", "b.mp4"]
    (src / "broken.mp4").write_text("not a video")
    for _ in range(2):
        done = snakemake(tmp_path, **config)
        assert done.returncode == 1 and "broken.mp4" in done.stderr
        assert not list(tmp_path.glob("steps/*/verified.json"))


def test_a_shard_does_not_take_a_name_that_another_shards_record_holds(clip, src, tmp_path):
    shard_of = {name: parse_shard("1/2").holds(name) for name in ("c.avi", "c.mp4")}
    assert len(set(shard_of.values())) == 2
    for at, recipe in enumerate([{}, {"chunk": 1}, {"clip_frames": 2}]):
        out = tmp_path / str(at)
        vidprep.compress(copies(clip, src, "c.avi"), out, **recipe)
        before = contents(out)
        result = vidprep.compress(
            copies(clip, src, "c.mp4"), out, shard=(int(shard_of["c.mp4"]), 2)
        )
        assert result.failures == {"name-conflict": 1} and contents(out) == before
        (src / "c.mp4").unlink()


def test_the_merge_is_left_to_the_last_shard_out(plain, out, monkeypatch):
    monkeypatch.setattr(shard_notes, "QUICK_MERGE_BYTES", 0)
    done = vidprep.compress(plain / "src", out, shard="0/3").compressed
    shard_notes.mark_at_work(open_store(out), parse_shard("1/3"), new_run_id())
    more = vidprep.compress(plain / "src", out, shard="2/3").compressed
    assert more and (len(records(out)), vidprep.status(out).done) == (done, done + more)
    vidprep.compress(plain / "src", out, list=[records(out)[0]["source"]])
    vidprep.compress(plain / "src", out, shard="1/3")
    assert_same(out, plain)
    snapshot = (out / "manifest.jsonl").read_bytes()
    (out / "manifest.jsonl").write_bytes(b"oops" + snapshot[4:])
    vidprep.compress(plain / "src", out, shard="0/3")
    assert (out / "manifest.jsonl").read_bytes() == snapshot
