"""The cores, memory and threads that this process may use, by affinity, cgroups and Slurm."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS"), "1"
)
"""Environment variables that stop numpy's libraries from starting a thread for each core."""
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and its ancestors, whose limits all apply."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = _CGROUPS / controller if controllers else _CGROUPS
                cgroup = Path(group.lstrip("/"))
                yield from (top / folder for folder in (cgroup, *cgroup.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    found: list[int] = []
    for name in names:
        with suppress(OSError, ValueError):
            found += [int(word) for word in (folder / name).read_text().split()]
    return [number for number in found if number > 0]


def _slurm(name: str) -> int:
    """Return the number that starts the variable `SLURM_<name>`, or 0 if there is none."""
    number = re.match(r"\d+", os.environ.get(f"SLURM_{name}", ""))
    return int(number[0]) if number else 0


def usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        # A folder has the first file in cgroup v2, or the other two in v1.
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    if granted := _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE"):
        limits.append(granted)
    return min(limits)


def usable_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * usable_cores():
        limits.append(megabytes << 20)
    return min(limits)


def cgroup_tasks() -> tuple[int, int] | None:
    """Return (limit, in use) for processes plus threads in the fullest cgroup, or None."""
    found = [_numbers(folder, "pids.max", "pids.current") for folder in _cgroup_folders("pids")]
    pairs = [(numbers[0], numbers[1]) for numbers in found if len(numbers) == 2]
    return min(pairs, key=lambda pair: pair[0] - pair[1], default=None)


def spare_tasks(wanted: int) -> int:
    """Return how many more threads, up to `wanted`, can be started right now, by trying it."""
    release = threading.Event()
    started = []
    try:
        with suppress(RuntimeError):
            for _ in range(wanted):
                thread = threading.Thread(target=release.wait, daemon=True)
                thread.start()
                started.append(thread)
    finally:
        release.set()
        for thread in started:
            thread.join()
    return len(started)
