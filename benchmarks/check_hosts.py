"""Run shards, and then Dask, on three hosts that share OUT over sshfs and over S3.

    python benchmarks/check_hosts.py FOLDER

The hosts are network namespaces of this script's own, with no route to anything else. In each run,
one host is cut off in the middle of a video. Its work is redone elsewhere, and then it comes back.
It needs root, iproute2, sshfs, openssh-sftp-server and socat, and the extras dev, dask and s3.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

HUB, HOSTS, VICTIM = "10.9.0.1", range(3), 2
SFTP_PORT, S3_PORT, DASK_PORT = 2222, 9000, 8786
PYTHON = [sys.executable, "-m"]
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "AWS_ENDPOINT_URL": f"http://{HUB}:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "15s",
}


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


def make_network() -> None:
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)  # For `ip netns`.
    for words in ("link set lo up", "link add hub type bridge", "link set hub up"):
        ip(words)
    ip(f"address add {HUB}/24 dev hub")
    for host in HOSTS:
        ip(f"netns add host{host}")
        ip(f"link add cable{host} type veth peer eth0 netns host{host}")
        ip(f"link set cable{host} master hub up")
        for words in ("link set lo up", "link set eth0 up"):
            ip(f"-n host{host} {words}")
        ip(f"-n host{host} address add 10.9.0.{10 + host}/24 dev eth0")


def start(*command: object) -> psutil.Popen:
    with open("log", "a") as log:
        return psutil.Popen([*map(str, command)], stdout=log, stderr=log, env=ENVIRONMENT)


def start_on(host: int, *command: object) -> psutil.Popen:
    """Start a command on a host, with its own process ids, scratch space and mount of `shared`."""
    mount = ["sshfs", "-o", f"directport={SFTP_PORT}", f"{HUB}:{Path('disk').absolute()}", "shared"]
    script = f'{shlex.join(mount)} && TMPDIR=$(mktemp -d -p "$PWD") exec "$@"'
    alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "-"]
    return start("ip", "netns", "exec", f"host{host}", *alone, *command)


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(Path("log").read_text())
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((HUB, port))


def is_in_a_video(process: psutil.Popen) -> bool:
    """Tell whether a process's worker has both a source and an unfinished output open."""
    for child in process.children(recursive=True):
        with suppress(OSError):
            files = " ".join(map(os.readlink, Path(f"/proc/{child.pid}/fd").iterdir()))
            if ".vidprep-tmp" in files and SOURCE in files:
                return True
    return False


def compress(out: str, *flags: object) -> list[object]:
    return [*PYTHON, "vidprep", "compress", SOURCE, "-o", out, "--profile", "action", *flags]


def succeed(process: psutil.Popen) -> None:
    if process.wait(600):
        raise RuntimeError(Path("log").read_text())


def on_shards(out: str) -> str:
    runs = [start_on(host, *compress(out, "--jobs", 1, "--shard", f"{host}/3")) for host in HOSTS]
    wait_for(lambda: is_in_a_video(runs[VICTIM]))
    ip(f"link set cable{VICTIM} down")
    for run in runs[:VICTIM]:
        succeed(run)
    succeed(start_on(0, *compress(out, "--shard", f"{VICTIM}/3")))
    ip(f"link set cable{VICTIM} up")
    return f"its shard ended with exit {runs[VICTIM].wait(600)}"


def on_dask(out: str) -> str:
    address = f"tcp://{HUB}:{DASK_PORT}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = start(*PYTHON, "dask", "scheduler", "--host", address, *quiet)
    wait_for(lambda: is_listening(DASK_PORT))
    worker = [*PYTHON, "dask", "worker", address, "--nthreads", 1, "--no-nanny", *quiet]
    workers = [start_on(host, *worker, "--interface", "eth0") for host in HOSTS]
    run = start_on(0, *compress(out, "--scheduler", address))
    wait_for(lambda: is_in_a_video(workers[VICTIM]))
    ip(f"link set cable{VICTIM} down")
    succeed(run)
    ip(f"link set cable{VICTIM} up")
    status = workers[VICTIM].wait(600)  # It learns that the scheduler has given it up.
    for process in (*workers[:VICTIM], scheduler):
        process.kill()
        process.wait()
    return f"its worker ended with exit {status}"


def state(out: Path) -> tuple[dict[str, bytes], list[dict[str, object]]]:
    """Return a corpus's outputs, and its records without their timings."""
    lines = map(json.loads, (out / "manifest.jsonl").read_bytes().splitlines())
    records = [line | {"written": 0, "cpu_seconds": 0} for line in lines]
    files = (path for path in out.rglob("*") if path.is_file() and path.name[0] != ".")
    outputs = (path for path in files if path.name not in ("manifest.jsonl", "vidprep.json"))
    return {str(path.relative_to(out)): path.read_bytes() for path in outputs}, records


def main() -> int:
    import s3fs

    make_network()
    for folder in ("disk", "shared"):
        os.mkdir(folder)
    start("socat", f"TCP-LISTEN:{SFTP_PORT},bind={HUB},fork", "EXEC:/usr/lib/openssh/sftp-server")
    start(*PYTHON, "moto.server", "--host", HUB, "--port", S3_PORT)
    wait_for(lambda: is_listening(SFTP_PORT) and is_listening(S3_PORT))
    s3 = s3fs.S3FileSystem(use_listings_cache=False)
    s3.mkdir("box")
    succeed(start(*compress("local")))
    expected, wrong = state(Path("local")), 0
    for way in (on_shards, on_dask):
        for storage, root in (("sshfs", Path("shared").absolute()), ("S3", "s3://box")):
            name = f"{way.__name__}_{storage}"
            ending = way(f"{root}/{name}")
            if storage == "S3":
                s3.get(f"box/{name}", f"disk/{name}", recursive=True)
            wrong += (is_wrong := state(Path("disk", name)) != expected)
            verdict = "DIFFERS from" if is_wrong else "equals"
            left = len([*Path("disk", name).glob(".vidprep-tmp-*")])
            print(f"{name}: {verdict} the local run; {ending}; {left} temporary files", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    SOURCE = os.path.abspath(sys.argv[1])
    if os.getpid() != 1:  # Every server ends with this namespace.
        alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvpe("unshare", [*alone, sys.executable, *sys.argv], ENVIRONMENT)
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        sys.exit(main())
