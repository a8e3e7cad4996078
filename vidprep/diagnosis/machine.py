"""This module reads the limits of this machine that a training job runs into."""

import os
import resource
import shutil
from dataclasses import dataclass

import psutil

from vidprep.storage.local import is_within
from vidprep.workers.limits import cgroup_tasks, usable_cores, usable_memory


@dataclass(frozen=True)
class TaskLimit:
    """A TaskLimit caps processes and threads, which the kernel counts together."""

    limit: int
    used: int


@dataclass(frozen=True, kw_only=True)
class Machine:
    usable_cores: int
    host_cores: int
    memory: int
    user_tasks: TaskLimit | None
    cgroup_tasks: TaskLimit | None
    shm: int | None
    file_system: str


def _user_tasks() -> TaskLimit | None:
    limit, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if limit == resource.RLIM_INFINITY:
        return None
    found = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    own = (info for info in found if info["uids"] and info["uids"].real == os.getuid())
    return TaskLimit(limit, sum(info["num_threads"] or 1 for info in own))


def _file_system(path: str) -> str:
    real = os.path.realpath(path)
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if is_within(real, mount.mountpoint)
    ]
    # Of two mounts on one folder, the later hides the earlier.
    return (
        max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype
        if mounts
        else "unknown"
    )


def read_machine(path: str) -> Machine:
    """Read this machine's limits, and the kind of file system that holds `path`."""
    tasks = cgroup_tasks()
    return Machine(
        usable_cores=usable_cores(),
        host_cores=os.cpu_count() or 1,
        memory=usable_memory(),
        user_tasks=_user_tasks(),
        cgroup_tasks=tasks and TaskLimit(*tasks),
        shm=shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else None,
        file_system=_file_system(path),
    )
