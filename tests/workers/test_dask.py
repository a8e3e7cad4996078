"""A run on Dask gives the bytes of a plain run, and survives the cluster's faults."""

import socket
import subprocess
import sys

import psutil
import pytest
from helpers import (
    assert_same,
    contents,
    copies,
    kinds,
    records,
    run,
    start,
    temporaries,
    worker_encoding,
)
from videos import SLOWLY, brief, endless, shorten

import vidprep
from vidprep.workers.executor import Call

pytestmark = [pytest.mark.slow, pytest.mark.needs("distributed")]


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


@pytest.mark.lower_bounds
def test_dask_equals_a_plain_run(plain, out, tmp_path, cluster):
    run("compress", plain / "src", "-o", out, "--scheduler", cluster.scheduler_address)
    assert_same(out, plain)
    with cluster.get_client() as client:
        vidprep.compress(plain / "src", tmp_path / "again", scheduler=client)
        assert client.submit(abs, -1).result() == 1
    assert_same(tmp_path / "again", plain)


def test_killing_a_dask_worker_loses_nothing(src, out, cluster):
    copies(brief(src / "0.mp4"), src, "1.mp4", "2.mp4")
    long = endless(src / "long.mp4")
    process = start("compress", src, "-o", out, *SLOWLY, "--scheduler", cluster.scheduler_address)
    dask_worker = worker_encoding(long, psutil.Process()).parent()
    assert dask_worker.pid in [worker.pid for worker in cluster.workers.values()]
    shorten(long)
    dask_worker.kill()
    assert "4 compressed" in process.communicate(timeout=120)[0]
    assert set(kinds(out).values()) == {None} and not temporaries(out)
    assert {r["output"]: r["after"]["sha256"] for r in records(out)} == contents(out)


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


def test_a_task_that_is_always_refused_ends_the_run(cluster):
    from vidprep.workers.cluster import Cluster

    task = Call("builtins:exec", ("raise BlockingIOError",), timeout=60, subject=None)
    with (
        Cluster(cluster.scheduler_address, memory=None, run_id="0") as executor,
        pytest.raises(vidprep.VidprepError, match="refused a process again and again"),
    ):
        list(executor.results([task]))
