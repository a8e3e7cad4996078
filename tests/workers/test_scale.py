"""Shards, Dask and the DAG examples: the same bytes wherever it runs."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import (
    ROOT,
    contents,
    copies,
    kinds,
    records,
    run,
    run_json,
    start,
    temporaries,
    timeless,
    worker_encoding,
)
from videos import SLOWLY, endless, make, shorten

import vidprep
from vidprep.manifest import last_shard
from vidprep.sources.shard import parse_shard
from vidprep.storage.locations import open_store
from vidprep.storage.run_id import new_run_id
from vidprep.workers.executor import Call


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    root = tmp_path_factory.mktemp("scale")
    for n in range(4):
        clip = make(root / f"src/{n}.avi", first=100 * n)
        copies(clip, root / "src", f"{n}.mp4", f"class{n}/a.mp4", f"class{n}/b.mp4")
    subprocess.run(["tar", "cf", "t.tar", "class0", "class1"], cwd=root / "src", check=True)
    assert vidprep.compress(root / "src", root / "out").compressed == 20
    return root


def assert_same(out, plain):
    assert contents(out) == contents(plain / "out")
    assert timeless(out) == timeless(plain / "out")
    assert not temporaries(out)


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


@pytest.mark.needs("snakemake")
def test_the_snakemake_example(plain, out, tmp_path):
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "examples/Snakefile", "--cores", "2"]
    for target in (out, tmp_path / "second"):
        config = ["--config", f"src={plain / 'src'}", f"out={target}", "shards=2"]
        done = subprocess.run(
            command + config, cwd=tmp_path, env=slurm(0, 0, 0, 1), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert_same(target, plain)
    results = [path.read_text() for path in tmp_path.glob("steps/*/verified.json")]
    assert ['"failed": 0' in text for text in results] == [True, True]


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **local,
    ) as cluster:
        yield cluster


@pytest.mark.needs("distributed")
def test_dask_equals_a_plain_run(plain, out, tmp_path, cluster):
    run("compress", plain / "src", "-o", out, "--scheduler", cluster.scheduler_address)
    assert_same(out, plain)
    with cluster.get_client() as client:
        vidprep.compress(plain / "src", tmp_path / "again", scheduler=client)
        assert client.submit(abs, -1).result() == 1
    assert_same(tmp_path / "again", plain)


@pytest.mark.needs("distributed")
def test_killing_a_dask_worker_loses_nothing(src, out, cluster):
    copies(make(src / "0.mp4", frames=2), src, "1.mp4", "2.mp4")
    long = endless(src / "long.mp4")
    process = start("compress", src, "-o", out, *SLOWLY, "--scheduler", cluster.scheduler_address)
    dask_worker = worker_encoding(long, psutil.Process()).parent()
    assert dask_worker.pid in [worker.pid for worker in cluster.workers.values()]
    shorten(long)
    dask_worker.kill()
    assert "4 compressed" in process.communicate(timeout=120)[0]
    assert set(kinds(out).values()) == {None} and not temporaries(out)
    assert {r["output"]: r["after"]["sha256"] for r in records(out)} == contents(out)


@pytest.mark.needs("distributed")
def test_a_cluster_without_workers_and_a_lost_scheduler_get_a_line_each(plain, out):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
    command = [sys.executable, "-m", "dask", "scheduler", "--host", address, "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            process = start("compress", plain / "src", "-o", out, "--scheduler", address)
            first = process.stderr.readline()
        finally:
            scheduler.kill()
    said = [
        line for line in process.communicate(timeout=60)[1].splitlines() if " of 20 " not in line
    ]
    assert "has no workers" in first and process.returncode == 1
    assert len(said) == 1 and "the Dask scheduler has gone" in said[0], "\n".join(said)


@pytest.mark.needs("distributed")
def test_a_task_that_is_always_refused_ends_the_run(cluster):
    from vidprep.workers.cluster import Cluster

    task = Call("builtins:exec", "raise BlockingIOError", timeout=60, subject=None)
    with (
        Cluster(cluster.scheduler_address, memory=None, run_id="0") as executor,
        pytest.raises(vidprep.VidprepError, match="refused a process again and again"),
    ):
        list(executor.results([task]))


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
    monkeypatch.setattr(last_shard, "QUICK_MERGE_BYTES", 0)
    done = vidprep.compress(plain / "src", out, shard="0/3").compressed
    last_shard.mark_at_work(open_store(out), parse_shard("1/3"), new_run_id())
    more = vidprep.compress(plain / "src", out, shard="2/3").compressed
    assert more and (len(records(out)), vidprep.status(out).done) == (done, done + more)
    vidprep.compress(plain / "src", out, list=[records(out)[0]["source"]])
    vidprep.compress(plain / "src", out, shard="1/3")
    assert_same(out, plain)
    snapshot = (out / "manifest.jsonl").read_bytes()
    (out / "manifest.jsonl").write_bytes(b"oops" + snapshot[4:])
    vidprep.compress(plain / "src", out, shard="0/3")
    assert (out / "manifest.jsonl").read_bytes() == snapshot
