"""Running the real command, and looking at what it left."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "vidprep"]


def run(*words, status=0, prefix=(), **options):
    command = [*prefix, *COMMAND, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def start(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes, **options)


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
