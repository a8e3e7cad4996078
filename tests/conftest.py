import faulthandler
import importlib
import os
import subprocess
import tempfile
from contextlib import nullcontext

import pytest
from helpers import copies
from tiny_models import save_all
from videos import make
from worker_reuse import fresh_workers, reused_workers

import vidprep
from vidprep.workers.child import Child


@pytest.fixture(scope="session", autouse=True)
def reuse_workers():
    with reused_workers():
        yield


@pytest.fixture(autouse=True)
def start_fresh_workers_if_marked(request):
    is_marked = request.node.get_closest_marker("fresh_workers")
    with fresh_workers() if is_marked else nullcontext():
        yield


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """One second at 30 fps."""
    return make(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.fixture
def src(tmp_path):
    (tmp_path / "src").mkdir()
    return tmp_path / "src"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Three videos and their outputs. Tests that change either work on a copy."""
    root = tmp_path_factory.mktemp("corpus")
    make(root / "src/a.mp4", frames=120, size=(384, 256), scene=1)
    make(root / "src/b.mkv", frames=75, fps=25, size=(256, 384), scene=2)
    make(root / "src/sub/c.mp4", frames=90, size=(448, 252), scene=3)
    assert vidprep.compress(root / "src", root / "out").compressed == 3
    return root


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of tiny checkpoints."""
    root = tmp_path_factory.mktemp("models")
    with Child() as child:
        child.call(save_all, root, timeout=300)
    return root


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """Twenty videos, four of them in a tar, and the outputs of one plain run."""
    root = tmp_path_factory.mktemp("scale")
    for n in range(4):
        clip = make(root / f"src/{n}.avi", first=100 * n)
        copies(clip, root / "src", f"{n}.mp4", f"class{n}/a.mp4", f"class{n}/b.mp4")
    subprocess.run(["tar", "cf", "t.tar", "class0", "class1"], cwd=root / "src", check=True)
    assert vidprep.compress(root / "src", root / "out").compressed == 20
    return root


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for module in mark.args:
            # In CI a missing package must fail, not skip.
            if not importlib.util.find_spec(module) and not os.environ.get("CI"):
                pytest.skip(f"{module} is not installed")


def pytest_configure_node(node):
    node.crash_log = tempfile.NamedTemporaryFile("r", prefix="pytest-crash-")  # noqa: SIM115
    node.config.add_cleanup(node.crash_log.close)
    node.workerinput["crash_log"] = node.crash_log.name


def pytest_sessionstart(session):
    if worker := getattr(session.config, "workerinput", None):
        faulthandler.enable(os.open(worker["crash_log"], os.O_WRONLY))


def pytest_handlecrashitem(report):
    """Put a crashed test process's stacks in its failure, since a log may keep only its end."""
    report.longrepr += "\n" + (report.node.crash_log.read() or "It was killed, or it exited.")
