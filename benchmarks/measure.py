"""What the benchmarks share: timing whole processes, taking turns, and printing tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from vidprep.sources.file_types import is_video

VIDPREP = [sys.executable, "-m", "vidprep"]
ROOT = Path(__file__).resolve().parent.parent


def scaled(size: int) -> int:
    """Return the size of an input, shrunk by BENCHMARK_SCALE so that a test can run it quickly."""
    return max(2, round(size * float(os.environ.get("BENCHMARK_SCALE", 1))))


def checkout(commit: str, folder: Path) -> Path:
    """Put a commit's package into a new folder. The path of another checkout is taken as it is."""
    if Path(commit, "pyproject.toml").exists():
        return Path(commit).resolve()
    folder.mkdir()
    files = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "vidprep", "configs"])
    subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
    return folder


def vidprep_in(tree: Path) -> list[str]:
    """Return the command that runs the vidprep of a checkout."""
    return ["env", f"PYTHONPATH={tree}", sys.executable, "-P", "-m", "vidprep"]


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: float
    """Of the largest single process."""


def cost_of(command: Sequence[object]) -> Cost:
    """Children are included, since each program here waits for its own."""
    started = time.perf_counter()
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    wall = time.perf_counter() - started
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024 / 1e6)


def alternate(contenders: dict[str, Callable[[], Cost]], rounds: int) -> dict[str, list[Cost]]:
    """The order turns round each time, so that a noisy spell favours none."""
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            costs[name].append(contenders[name]())
    return costs


def spread(values: Iterable[float], digits: int = 2) -> str:
    ordered = sorted(values)
    middle = statistics.median(ordered)
    return f"{middle:.{digits}f} ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"


def cpu_ratio(one: list[Cost], other: list[Cost], digits: int = 2) -> str:
    return spread((a.cpu / b.cpu for a, b in zip(one, other, strict=True)), digits)


def videos_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if is_video(path.name))


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
