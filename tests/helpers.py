"""Helpers that run the command and inspect the files that it writes."""

import hashlib
import importlib
import io
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from in_process import run_in_process

import vidprep

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "vidprep"]
_POWERS = "-dac_override,-dac_read_search"
_DROP_POWERS = ["setpriv", f"--bounding-set={_POWERS}", f"--inh-caps={_POWERS}"]
UNPRIVILEGED = _DROP_POWERS if os.geteuid() == 0 else []
"""A command prefix that makes file permissions hold even for root."""
EACH_READER = pytest.mark.parametrize(
    "reader",
    [
        "decord",
        "pyav",
        "vidprep",
        pytest.param("opencv", marks=pytest.mark.needs("cv2")),
        pytest.param("torchcodec", marks=[pytest.mark.slow, pytest.mark.needs("torchcodec")]),
    ],
)


def run(*words, status=0, cwd=None, prefix=None, **options):
    """Run the command, check its exit status, and return its output.

    It runs in this process, unless it gets a `prefix` or options of `subprocess.run` such as `env`.
    """
    arguments = [str(word) for word in words]
    if prefix is None and not options:
        done = run_in_process(arguments, cwd)
    else:
        command = [*(prefix or []), *COMMAND, *arguments]
        options |= {"cwd": cwd, "capture_output": True, "text": True, "timeout": 240}
        done = subprocess.run(command, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def start(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen([*COMMAND, *map(str, words)], **pipes, **options)


def optional_package(name):
    """Import a package. If it is missing, skip the test; but in CI let it fail."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


def slow_cases(*values):
    """Mark these values of a test's parameter as slow."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def records(out):
    lines = (Path(out) / "manifest.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def by_source(out):
    return {record["source"]: record for record in records(out)}


def timeless(out):
    timings = ("written", "cpu_seconds", "source_mtime")
    return [{key: record[key] for key in record if key not in timings} for record in records(out)]


def kinds(out):
    """Each source's kind of failure, or None."""
    return {r["source"]: r["error"] and r["error"]["kind"] for r in records(out)}


def contents(folder):
    """The hash of each file, but for vidprep's own bookkeeping."""
    own = (".vidprep-", "vidprep.json", "manifest.jsonl")
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in Path(folder).rglob("*")
        if path.is_file() and not path.name.startswith(own)
    }


def temporaries(folder):
    return list(Path(folder).glob(".vidprep-tmp-*"))


def assert_same(out, plain):
    """Check that `out` has the files and records of the `plain` fixture's run."""
    assert contents(out) == contents(plain / "out")
    assert timeless(out) == timeless(plain / "out")
    assert not temporaries(out)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def copies(clip, folder, *names):
    for name in names:
        os.makedirs(os.path.dirname(folder / name), exist_ok=True)
        shutil.copyfile(clip, folder / name)
    return folder


def packed(folder):
    """Return the content of each member of the tars in a folder, by its name."""
    found = {}
    for path in sorted(folder.glob("*.tar")):
        with tarfile.open(path) as tar:
            found |= {name: tar.extractfile(name).read() for name in tar.getnames()}
    return found


def archive(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, data in members.items():
                file.writestr(name, data)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as file:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))
    return path


def read_with(reader, path, indices, size):
    """Read frames with one of the readers. Call this in a child process."""
    from vidprep.readers.backends import BACKENDS

    with BACKENDS[reader](str(path), size, 1) as read:
        return read(indices)


def worker_encoding(source, process, spared=()):
    """Wait for a worker under `process` that encodes `source` and is not `spared`; return it."""

    def find():
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                files = [file.path for file in child.open_files()]
                is_writing = any(".vidprep-tmp" in file for file in files)
                if str(source) in files and is_writing and child not in spared:
                    return child
        return None

    return wait_for(find)


def race(sources, out):
    """Compress several sources into `out` at once, and return those whose runs are not refused."""
    barrier = threading.Barrier(len(sources))

    def succeeds(source):
        barrier.wait(60)
        with suppress(vidprep.UsageError):
            return vidprep.compress(source, out, jobs=1).ok
        return False

    with ThreadPoolExecutor(len(sources)) as threads:
        return [*itertools.compress(sources, threads.map(succeeds, sources))]


def counts(result):
    return result.compressed, result.skipped, result.failed


_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def with_only_loopback():
    """Return a command prefix for a network of its own, for a program that binds every address."""
    prefix = ["unshare", "--map-root-user", "--net", sys.executable, "-c", _LOOPBACK_UP]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private network")
    return prefix


def with_mounts(*mounts):
    """Return a command prefix that first makes these mounts, in a namespace of its own."""
    script = "".join(f"mount {shlex.join(map(str, words))} && " for words in mounts) + 'exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    return prefix
