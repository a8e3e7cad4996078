"""The command line: help, exit statuses, the terminal and the demo."""

import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import COMMAND, copies, run, run_json

import vidprep
from vidprep.cli.verify import with_default_model

COMMANDS = "compress status verify bench doctor tune report remap pack prune demo".split()  # noqa: SIM905


def test_help_loads_nothing_heavy():
    done = run("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and loaded.isdisjoint({"av", "numpy", "joblib", "tqdm", "rich"})
    assert all(f"  {command} " in done.stdout for command in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_shows_examples(command):
    assert f"  vidprep {command}" in run(command, "--help").stdout.partition("Examples:")[2]


def test_version_and_completion():
    assert run("--version").stdout == f"vidprep {vidprep.__version__}\n"
    asked = {"_VIDPREP_COMPLETE": "complete_bash", "COMP_WORDS": "vidprep co", "COMP_CWORD": "1"}
    assert run(env=os.environ | asked).stdout.split() == ["compress"]


@pytest.mark.lower_bounds
def test_compress_then_status_in_the_current_folder(clip, src, tmp_path):
    copies(clip, src, "a.mp4", "notes.txt").joinpath("bad.mp4").touch()
    assert "no compressed corpus" in run("status", cwd=tmp_path, status=2).stderr
    assert "a.mp4    ->  a.mp4" in run("compress", "src/", "--dry-run", cwd=tmp_path).stdout
    summary = run("compress", "src/", cwd=tmp_path, status=1).stdout
    for words in ("1 compressed", "1 failed", "Size:", "bad.mp4: the file is empty", "--failed"):
        assert words in summary
    assert "than --max-failures allows" in summary
    assert "allows" not in run("compress", "src", "--max-failures", 1, cwd=tmp_path).stdout
    result = run_json("compress", "src", "--max-failures", 1, cwd=tmp_path)
    assert (result["compressed"], result["skipped"], result["failed"]) == (0, 1, 1)
    assert run_json("status", cwd=tmp_path)["failures"] == {"empty": 1}
    assert (
        run("status", "--failed", cwd=tmp_path / "src_compressed").stdout
        == "bad.mp4: empty: the file is empty\n"
    )
    run("compress", "src", "-o", "other", cwd=tmp_path, status=1)
    assert "several" in run("verify", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["compress", "nowhere"], "does not exist"),
        (["compress", "."], "no videos found"),
        (["compress", ".", "--sise", "2"], "No such option"),
        (["bench", ".", "--workers", "x"], "such as 1,2,4"),
        (["bench", ".", "--reader", "dcord"], "did you mean 'decord'"),
        (["verify", "."], "give --source"),
        (["tune", ".", "--max-size", "small"], "max_size"),
        (["doctor", "--gpus", "0"], "gpus must be"),
    ],
)
@pytest.mark.lower_bounds
def test_wrong_usage_exits_2_and_writes_nothing(src, words, message):
    done = run(*words, cwd=src, status=2)
    assert message in done.stderr and not done.stdout
    assert list(src.parent.rglob("*")) == [src]


def test_the_model_after_embed_is_optional(tmp_path):
    assert with_default_model(["verify", "--embed"]) == ["verify", "--embed="]
    assert with_default_model(["--embed", "--json"]) == ["--embed=", "--json"]
    assert with_default_model(["--embed", str(tmp_path)]) == ["--embed=", str(tmp_path)]
    assert with_default_model(["--embed", "a/model"]) == ["--embed", "a/model"]


@pytest.mark.lower_bounds
def test_a_terminal_gets_a_bar(corpus, out):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*COMMAND, "compress", corpus / "src", "-o", out]
    every_update = os.environ | {"TQDM_MININTERVAL": "0"}
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=every_update):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert b"/3 [" in shown and b"video/s" in shown


@pytest.mark.slow
def test_the_base_install_needs_no_ffmpeg_and_the_demo_runs(tmp_path):
    result = run_json(
        "demo", "-o", tmp_path, env=os.environ | {"PATH": str(Path(sys.executable).parent)}
    )
    assert (result["compress"]["compressed"], result["verify"]["checked"]) == (4, 4)
    assert result["verify"]["ok"] and result["bench"]["results"][0]["reader"] == "decord"
