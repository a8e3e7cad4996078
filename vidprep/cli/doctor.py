"""The `vidprep doctor` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from vidprep.cli import flags
from vidprep.cli.flags import flag
from vidprep.cli.terminal import say, show, table
from vidprep.text import counted, parse_bytes, show_bytes

if TYPE_CHECKING:
    from vidprep.diagnosis.doctor import Diagnosis, TaskLimit


def command(
    gpus: Annotated[int | None, flag("Training processes on this machine.", "N")] = None,
    workers: Annotated[int | None, flag("DataLoader workers of each.", "N")] = None,
    reader: flags.Reader = None,
    threads: Annotated[int, flag("The reader's threads; 0 is its own default.", "N")] = 0,
    open_videos: Annotated[int, flag("Videos that a worker holds open at once.", "N")] = 1,
    batch_memory: Annotated[
        str, flag("One batch, as it passes through /dev/shm.", "SIZE")
    ] = "32MB",
    video: Annotated[str | None, flag("Measure on this. Default: a 720p clip.", "FILE")] = None,
    as_json: flags.Json = False,
) -> None:
    """Will this loader set-up exhaust this machine?

    It reads the machine's limits and tries each reader and engine. Given --gpus, --workers or
    --reader, it also measures that reader and predicts the job, and exits 1 if it would not fit.

    \b
    Examples:
      vidprep doctor
      vidprep doctor --gpus 8 --workers 4 --reader decord --video dataset/a.mp4
    """
    from vidprep.diagnosis.doctor import Loader, doctor
    from vidprep.readers.libraries import default_reader

    loader = None
    if any(value is not None for value in (gpus, workers, reader, video)):
        loader = Loader(
            gpus=1 if gpus is None else gpus,
            workers=4 if workers is None else workers,
            reader=reader or default_reader(),
            threads=threads,
            open_videos=open_videos,
            batch_bytes=parse_bytes(batch_memory, "batch_memory"),
        )
    result = doctor(loader, video)
    show(result, _describe, as_json=as_json)
    raise typer.Exit(0 if result.ok else 1)


def _tasks(task_limit: "TaskLimit | None") -> str:
    return f"{task_limit.limit:,}, with {task_limit.used:,} in use" if task_limit else "no limit"


def _describe(result: "Diagnosis") -> None:
    machine = result.machine
    say("This machine:")
    table(
        [
            ("Usable cores", f"{machine.usable_cores} of {machine.host_cores}"),
            ("Usable memory", show_bytes(machine.memory)),
            ("Threads by ulimit -u", _tasks(machine.user_tasks)),
            ("Threads by cgroup", _tasks(machine.cgroup_tasks)),
            ("Free in /dev/shm", "absent" if machine.shm is None else show_bytes(machine.shm)),
            ("File system here", machine.file_system),
        ]
    )
    for title, states in (("Readers", result.readers), ("Engines", result.engines)):
        say(f"{title}:")
        table(states.items())
    if (loader := result.loader) and (job := result.prediction):
        say(
            f"{counted(loader.gpus, 'GPU')} x {counted(loader.workers, 'worker')}, "
            f"with {loader.reader}:"
        )
        table(
            [
                ("", "threads", "memory"),
                ("one worker, measured", job.worker_threads, show_bytes(job.worker_memory)),
                ("the job's loaders, predicted", f"{job.threads:,}", show_bytes(job.memory)),
            ],
            "lrr",
        )
    for advice in result.advice:
        say(f"Advice: {advice}")
    for problem in result.problems:
        say(f"PROBLEM: {problem}")
    if result.prediction and result.ok:
        say("The loaders fit within this machine's limits.")
    elif not result.prediction:
        say("To check a training job: vidprep doctor --gpus 8 --workers 4 --reader decord")
