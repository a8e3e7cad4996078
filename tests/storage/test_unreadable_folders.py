"""A folder that a back end cannot list is a failure, and its videos are never gone."""

import subprocess
import sys

import pytest
from helpers import ROOT, UNPRIVILEGED, contents, copies, kinds, run, run_json, slow_cases

pytestmark = pytest.mark.needs("fsspec", "asyncssh", "paramiko")


@pytest.fixture(params=["local", *slow_cases("sftp")])
def root(request, tmp_path):
    """The URL of tmp_path."""
    if request.param == "local":
        yield f"local://{tmp_path}"
        return
    command = [*UNPRIVILEGED, sys.executable, ROOT / "tests/sftp_server.py", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f"sftp://me:secret@127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.mark.parametrize("mode", [0, 0o111])
def test_it_fails_and_nothing_in_it_is_pruned(clip, src, out, root, mode):
    copies(clip, src, "a.mp4", "locked/b.mp4", "locked/sub/c.mp4", "open/d.mp4", "open/e.mp4")
    words, user = ("compress", f"{root}/src", "-o", out, "--jobs", 1), {"prefix": UNPRIVILEGED}
    assert run_json(*words, **user)["compressed"] == 5
    (src / "locked").chmod(mode)
    (src / "open/e.mp4").unlink()
    result = run_json(*words, status=1, **user)
    assert (result["failures"], result["vanished"]) == ({"unreadable-folder": 1}, 1)
    pruned = run_json("prune", out, "--source", f"{root}/src", "--max-delete", 9, **user)
    assert pruned["outputs"] == ["open/e.mp4"] and len(contents(out)) == 4
    (src / "locked").chmod(0o755)
    assert run_json(*words, **user)["skipped"] == 4 and set(kinds(out).values()) == {None}


def test_a_root_that_cannot_be_listed_is_one_error(clip, src, out, root):
    copies(clip, src, "a.mp4").chmod(0)
    done = run("compress", f"{root}/src", "-o", out, status=2, prefix=UNPRIVILEGED)
    src.chmod(0o755)
    assert "cannot read" in done.stderr and "denied" in done.stderr
