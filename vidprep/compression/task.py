"""A JobTask carries a job from the parent process to a worker."""

from vidprep.compression.job import Job, Outcome, Run
from vidprep.errors import VideoError
from vidprep.workers.child import Child
from vidprep.workers.executor import Task

WORKER_MODULE = "vidprep.compression.work"


def _do_job(run: Run, job: Job, threads: int) -> Outcome:
    from vidprep.compression.work import do_job  # Late, since the parent has no use for PyAV.

    return do_job(run, job, threads)


class JobTask(Task):
    """A JobTask runs its job in a child process, and once more if that process crashes."""

    def __init__(self, run: Run, job: Job) -> None:
        self._run, self.job = run, job
        # Large videos go first, so that the run does not end on one. But a tar waits for its last.
        self.priority = 0 if run.options.keep_archives else job.source.size

    def _attempt(self, child: Child, threads: int) -> Outcome | VideoError:
        timeout = self._run.options.stall_timeout
        try:
            return child.call(_do_job, self._run, self.job, threads, timeout=timeout)
        except VideoError as error:
            return error

    def run(self, child: Child) -> Outcome | VideoError:
        outcome = self._attempt(child, self.threads)
        if isinstance(outcome, VideoError) and outcome.kind == "crashed":
            outcome = self._attempt(child, threads=1)
        return outcome
