"""Every benchmark and check runs on tiny input, so that none rots. No figure is judged."""

import os
import subprocess
import sys

import pytest
from helpers import ROOT
from videos import make

ONCE = "--rounds 1"
COMMANDS = [
    f"bench_against.py {{root}} {{flat}} --files 20 --clips 4 {ONCE}",
    f"bench_clips.py {{flat}} {ONCE}",
    f"bench_compress.py {{flat}} --times 1 {ONCE}",
    f"bench_fidelity.py {{flat}} --frames 1 --reader decord compact {ONCE}",
    *(f"bench_items.py {{flat}} {task} {ONCE}" for task in ("dense", "options", "sparse")),
    f"bench_lists.py {{root}} --rows 20 {ONCE}",
    *(f"bench_long.py {{flat}}/0.mp4 {task} {ONCE}" for task in ("minutes", "hour")),
    "bench_models.py {classes} probe --model {models}/backbone",
    f"bench_models.py {{flat}} cpu --model {{models}}/siglip {ONCE}",
    *(f"bench_object_store.py {{flat}} {task} {ONCE}" for task in ("compress", "clips")),
    f"bench_read.py {{flat}} --reader decord {ONCE}",
    "bench_scale.py 20",
    f"bench_scan.py {{flat}} {ONCE}",
    *(f"bench_sources.py {{flat}} {task} {ONCE}" for task in ("frames", "archives", "memory")),
    "bench_tune.py {flat} --min-psnr 30",
    "check_frames.py --cases 1",
    "check_kills.py {flat} --kills 1",
    "check_loaders.py {flat} qwen2.5-vl",
    "check_seeks.py {flat}",
    f"draw_chart.py {{flat}} chart.svg {ONCE}",
]
ONLY_LOADED = {"check_views.py": "mmaction2", "check_hosts.py": "root", "check_clouds": "emulators"}
"""The checks that cannot run here, each with what it needs."""
FOLDER = ROOT / "benchmarks"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, models):
    root = tmp_path_factory.mktemp("benchmarks")
    for scene in range(2):
        make(root / f"flat/{scene}.mp4", frames=36, size=(256, 224), scene=scene)
    for scene in range(4):
        make(root / f"classes/{scene % 2}/{scene}.mp4", scene=scene)
    return {"flat": root / "flat", "classes": root / "classes", "models": models, "root": ROOT}


def test_no_benchmark_is_left_out():
    tried = {command.split()[0] for command in COMMANDS} | {*ONLY_LOADED}
    assert {path.name for path in FOLDER.glob("[a-z]*")} - tried == {"baselines.py", "measure.py"}


def test_the_checks_that_need_more_still_load():
    subprocess.run(
        [sys.executable, "-c", "import check_hosts, check_views"], cwd=FOLDER, check=True
    )
    subprocess.run(["bash", "-n", FOLDER / "check_clouds"], check=True)


@pytest.mark.slow
@pytest.mark.needs("torch", "torchcodec", "transformers", "moto", "matplotlib", "pyarrow", "cv2")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_benchmark_runs(command, inputs, tmp_path):
    name, *words = (word.format(**inputs) for word in command.split())
    done = subprocess.run(
        [sys.executable, FOLDER / name, *words],
        cwd=tmp_path,
        env=os.environ | {"BENCHMARK_SCALE": "0.005"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and any(map(str.isdigit, done.stdout)), done.stdout + done.stderr
