"""`doctor`, which predicts whether a training job's loaders will exhaust this machine."""

import os
import resource
import shutil
import tempfile
from dataclasses import dataclass, replace

import av
import psutil

from vidprep.benchmark.timing import Reading, footprint
from vidprep.diagnosis.demo import make_clip
from vidprep.errors import ProcessRefused, UsageError, VideoError
from vidprep.media.ffmpeg_binary import find_binary
from vidprep.readers.libraries import READERS, check_reader, short_message
from vidprep.settings import at_least
from vidprep.storage.local import is_within
from vidprep.text import show_bytes
from vidprep.urls import shown_url
from vidprep.workers.child import Child
from vidprep.workers.limits import cgroup_tasks, usable_cores, usable_memory

_TIMEOUT = 60
_PREFETCHED_BATCHES = 2
# A DataLoader worker has a thread that feeds its queue; its owner has one for each worker, and
# one that pins memory.
_LOADER_THREADS_A_WORKER, _LOADER_THREADS_A_GPU = 2, 2
_ONE_THREAD = {
    "decord": "pass num_threads=1 to decord.VideoReader",
    "pyav": "set stream.codec_context.thread_count = 1, and pass threads=1 to reformat",
    "opencv": "call cv2.setNumThreads(1), and open with [cv2.CAP_PROP_N_THREADS, 1]",
    "torchcodec": "pass num_ffmpeg_threads=1 to VideoDecoder",
}
_SHARED_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb", "fuse")


@dataclass(frozen=True)
class TaskLimit:
    """A kernel limit on processes plus threads, and how many of them are in use."""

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
    mine = (info for info in found if info["uids"] and info["uids"].real == os.getuid())
    return TaskLimit(limit, sum(info["num_threads"] or 1 for info in mine))


def _file_system(path: str) -> str:
    real = os.path.realpath(path)
    mounts = [each for each in psutil.disk_partitions(all=True) if is_within(real, each.mountpoint)]
    if not mounts:
        return "unknown"
    # Of two mounts on one folder, the later hides the earlier.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype


def read_machine(path: str) -> Machine:
    """Read this machine's limits, and the kind of file system that holds `path`."""
    tasks = cgroup_tasks()
    return Machine(
        usable_cores=usable_cores(),
        host_cores=os.cpu_count() or 1,
        memory=usable_memory(),
        user_tasks=_user_tasks(),
        cgroup_tasks=TaskLimit(*tasks) if tasks else None,
        shm=shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else None,
        file_system=_file_system(path),
    )


@dataclass(frozen=True, kw_only=True)
class Loader:
    """The user's description of how a training job reads its videos."""

    gpus: int
    workers: int
    reader: str
    threads: int
    open_videos: int
    batch_bytes: int


@dataclass(frozen=True, kw_only=True)
class LoaderDemand:
    """Threads and memory: as measured for one loader worker, and as predicted for the job."""

    worker_threads: int
    worker_memory: int
    threads: int
    memory: int
    shm: int


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """The result of `doctor`: the machine's limits, what works on it, and predicted problems."""

    ok: bool
    machine: Machine
    readers: dict[str, str]
    engines: dict[str, str]
    loader: Loader | None
    prediction: LoaderDemand | None
    problems: list[str]
    advice: list[str]


def _measure(reader: str, video: str, threads: int, open_videos: int) -> tuple[int, int]:
    with Child() as child:
        reading = Reading(reader, video, [0], None, threads)
        return child.call(footprint, reading, open_videos, timeout=_TIMEOUT)


def _reader_state(name: str, video: str) -> str:
    try:
        _measure(check_reader(name), video, 1, 1)
    except UsageError:
        extra = READERS[name][1]
        return f"not installed ({f'extra: {extra}' if extra else 'no build for this platform'})"
    except VideoError as error:
        return f"fails: {short_message(error)}"
    except ProcessRefused as error:
        return f"not tried, since the system refuses a process: {error}"
    return "works"


def _engine_states() -> dict[str, str]:
    try:
        binary = find_binary(None, vf=None, tonemap=False, hwaccel=None)
        ffmpeg = f"works ({binary.path}, {binary.version})"
    except UsageError as error:
        ffmpeg = f"not available: {error}"
    return {
        "libav": f"works (PyAV {av.__version__}, FFmpeg {av.ffmpeg_version_info})",
        "ffmpeg": ffmpeg,
    }


def predict(loader: Loader, worker_threads: int, worker_memory: int) -> LoaderDemand:
    workers = loader.gpus * loader.workers
    shm = workers * _PREFETCHED_BATCHES * loader.batch_bytes
    return LoaderDemand(
        worker_threads=worker_threads,
        worker_memory=worker_memory,
        threads=workers * (worker_threads + _LOADER_THREADS_A_WORKER)
        + loader.gpus * _LOADER_THREADS_A_GPU,
        memory=workers * worker_memory + shm,
        shm=shm,
    )


def _fewer_workers(loader: Loader, needed: int, available: int) -> str:
    fitting = loader.workers * max(0, available) // needed
    return f"lower num_workers to {fitting}" if fitting else "use fewer GPUs on this machine"


def find_problems(
    machine: Machine, loader: Loader, job: LoaderDemand, lean: LoaderDemand
) -> tuple[list[str], list[str]]:
    """Return the limits that `job` exceeds, and advice. `lean` is `job` with 1 thread a reader."""
    problems, advice = [], []
    one_thread = _ONE_THREAD.get(loader.reader) if lean.threads < job.threads else None
    task_limits = {"ulimit -u": machine.user_tasks, "the cgroup's pids.max": machine.cgroup_tasks}
    for name, task_limit in task_limits.items():
        if task_limit and job.threads > (spare := task_limit.limit - task_limit.used):
            cures = [f"{one_thread} ({lean.threads:,} threads)"] if one_thread else []
            if lean.threads > spare:
                cures.append(_fewer_workers(loader, lean.threads, spare))
            problems.append(
                f"the loaders need {job.threads:,} threads and {name} leaves {max(0, spare):,}, so "
                f'expect "can\'t start new thread": {" and ".join(cures)}, or raise {name}'
            )
    if job.memory > machine.memory:
        problems.append(
            f"the loaders need {show_bytes(job.memory)} of {show_bytes(machine.memory)} RAM: "
            f"{_fewer_workers(loader, job.memory, machine.memory)}"
        )
    if machine.shm is not None and job.shm > machine.shm:
        problems.append(
            f"waiting batches need {show_bytes(job.shm)} and /dev/shm has "
            f"{show_bytes(machine.shm)}: "
            "enlarge it (docker run --shm-size), "
            f"or {_fewer_workers(loader, job.shm, machine.shm)}"
        )
    if one_thread and not problems:
        advice.append(f"{one_thread}: {lean.threads:,} threads in place of {job.threads:,}")
    if loader.reader != "vidprep":
        advice.append(
            "vidprep.read_frames and vidprep.Clips start no thread and take no lock. Clips reads "
            "the outputs of vidprep compress, which take less CPU and memory in any reader"
        )
    if (workers := loader.gpus * loader.workers) > machine.usable_cores:
        advice.append(
            f"{workers:,} workers share {machine.usable_cores} cores, so more add no speed; "
            f"num_workers={max(1, machine.usable_cores // loader.gpus)} is enough"
        )
    return problems, advice


def _predictions(loader: Loader, video: str) -> tuple[LoaderDemand, LoaderDemand]:
    try:
        job, lean = (
            predict(each, *_measure(each.reader, video, each.threads, each.open_videos))
            for each in (loader, replace(loader, threads=1))
        )
    except VideoError as error:
        raise UsageError(f"{loader.reader} cannot read {video}: {short_message(error)}") from None
    return job, lean


def doctor(loader: Loader | None, video: str | None = None) -> Diagnosis:
    if loader:
        at_least(1, gpus=loader.gpus, workers=loader.workers, open_videos=loader.open_videos)
        at_least(0, threads=loader.threads)
        check_reader(loader.reader)
    if video and not os.path.isfile(video):
        raise UsageError(f"{shown_url(str(video))} is not a file")
    machine, job = read_machine(video or "."), None
    problems: list[str] = []
    advice: list[str] = []
    with tempfile.TemporaryDirectory(prefix="vidprep-doctor-") as folder:
        make_clip(clip := os.path.join(folder, "clip.mp4"), 1280, 720, 30, 1)
        readers = {name: _reader_state(name, clip) for name in READERS}
        if loader:
            job, lean = _predictions(loader, video or clip)
            problems, advice = find_problems(machine, loader, job, lean)
    if machine.file_system.startswith(_SHARED_FILE_SYSTEMS):
        advice.append(f"locks can hang on {machine.file_system}: open an LMDB with lock=False")
    return Diagnosis(
        ok=not problems,
        machine=machine,
        readers=readers,
        engines=_engine_states(),
        loader=loader,
        prediction=job,
        problems=problems,
        advice=advice,
    )
