"""doctor predicts what a job needs, and names the setting to change."""

import pytest
from helpers import run_json


@pytest.mark.slow  # It loads every reader, and torch with them.
def test_doctor_predicts_a_job_that_runs_out_of_threads_and_names_the_setting():
    job = ("--gpus", 8, "--workers", 40, "--threads", 16, "--batch-memory", "1kB")
    result = run_json("doctor", *job, status=1, prefix=["prlimit", "--nproc=5000"])
    prediction = result["prediction"]
    assert result["machine"]["user_tasks"]["limit"] == 5000
    assert prediction["worker_threads"] > 16 and prediction["threads"] > 320 * 16
    assert "ulimit -u" in result["problems"][0] and "num_threads=1" in result["problems"][0]
    assert "vidprep.Clips" in result["advice"][0] and "vidprep compress" in result["advice"][0]
    assert result["readers"]["decord"] == "works" and result["engines"]["ffmpeg"].startswith(
        "works"
    )


def test_doctor_judges_memory_and_shared_memory():
    from vidprep.diagnosis.doctor import Loader, Machine, find_problems, predict

    loader = Loader(gpus=2, workers=8, reader="decord", threads=1, open_videos=1, batch_bytes=10**7)
    job = predict(loader, 2, 10**8)

    def problems(memory, shm):
        rest = {"user_tasks": None, "cgroup_tasks": None, "file_system": "ext4"}
        return find_problems(
            Machine(usable_cores=16, host_cores=16, memory=memory, shm=shm, **rest),
            loader,
            job,
            job,
        )[0]

    assert problems(10**10, 10**9) == []
    assert "lower num_workers to 4" in problems(10**9, 10**9)[0]
    assert "--shm-size" in problems(10**10, 64 << 20)[0]
