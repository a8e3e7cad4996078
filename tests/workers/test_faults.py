"""Each fault is really caused, on processes that the test started."""

import os
import random
import resource
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress

import psutil
import pytest
from helpers import (
    by_source,
    contents,
    copies,
    kinds,
    records,
    run,
    start,
    temporaries,
    timeless,
    wait_for,
    with_mounts,
    worker_encoding,
)
from videos import H264, SLOWLY, brief, endless, make, shorten

import vidprep

pytestmark = pytest.mark.fresh_workers
ALL_WELL = {"long.mp4": None, "short1.mp4": None, "short2.mp4": None}


@pytest.fixture
def slow(src):
    endless(src / "long.mp4")
    return copies(brief(src / "short1.mp4"), src, "short2.mp4")


@pytest.fixture(autouse=True)
def stop_what_a_failed_test_left():
    before = psutil.Process().children()
    yield
    for child in set(psutil.Process().children()) - set(before):
        child.kill()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def finish(process, status):
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == status and "Traceback" not in stderr, stderr
    return stdout + stderr


def test_a_killed_worker_gets_a_second_try(slow, out):
    process = start("compress", slow, "-o", out, *SLOWLY, "-j2")
    worker = worker_encoding(slow / "long.mp4", process)
    shorten(slow / "long.mp4")
    worker.kill()
    finish(process, 0)
    assert kinds(out) == ALL_WELL and not temporaries(out)


def test_a_video_that_crashes_twice_is_recorded(slow, out):
    process, crashed = start("compress", slow, "-o", out, *SLOWLY, "-j2"), []
    for _ in range(2):
        crashed.append(worker_encoding(slow / "long.mp4", process, crashed))
        crashed[-1].rlimit(psutil.RLIMIT_CORE, (0, 0))
        crashed[-1].send_signal(signal.SIGSEGV)
    assert "Segmentation fault" in finish(process, 1)
    assert kinds(out) == ALL_WELL | {"long.mp4": "crashed"} and not temporaries(out)


@pytest.mark.slow
def test_a_stalled_worker_is_killed(slow, out):
    process = start("compress", slow, "-o", out, *SLOWLY, "-j2", "--stall-timeout", 5)
    (worker := worker_encoding(slow / "long.mp4", process)).suspend()
    finish(process, 1)
    assert kinds(out) == ALL_WELL | {"long.mp4": "stalled"} and is_gone(worker)


@pytest.mark.slow
def test_a_video_that_advances_is_never_cut_off(slow, out):
    process = start("compress", slow, "-o", out, *SLOWLY, "-j2", "--stall-timeout", 5)
    worker = worker_encoding(slow / "long.mp4", process)
    with pytest.raises(subprocess.TimeoutExpired):
        process.communicate(timeout=8)
    assert worker_encoding(slow / "long.mp4", process) == worker
    process.terminate()
    finish(process, 143)
    assert "long.mp4" not in kinds(out)


def wait_for_the_short_ones(out):
    wait_for(
        lambda: sum(len(path.read_bytes().splitlines()) for path in out.glob(".vidprep-open*")) == 2
    )


@pytest.mark.parametrize(
    ("number", "engine"), [(signal.SIGINT, "libav"), (signal.SIGTERM, "ffmpeg")]
)
def test_a_signal_stops_it_cleanly(slow, out, number, engine):
    process = start("compress", slow, "-o", out, *SLOWLY, "-j2", "--engine", engine)
    wait_for_the_short_ones(out)
    wait_for(lambda: temporaries(out))
    children = process.children(recursive=True)
    process.send_signal(number)
    assert f"stopped by {number.name}" in finish(process, 128 + number)
    assert kinds(out) == {"short1.mp4": None, "short2.mp4": None}
    assert children and not temporaries(out)
    wait_for(lambda: all(map(is_gone, children)))


def test_after_sigkill_the_next_run_ends_with_the_same_bytes(slow, out, tmp_path):
    process = start("compress", slow, "-o", out, *SLOWLY, "-j2")
    wait_for_the_short_ones(out)
    worker = worker_encoding(slow / "long.mp4", process)
    worker.suspend()  # As deaf as one that hangs in a decoder.
    process.kill()
    finish(process, -signal.SIGKILL)
    wait_for(lambda: is_gone(worker))
    assert temporaries(out)
    with next(out.glob(".vidprep-open*")).open("ab") as journal:
        journal.write(b'{"source": "long.mp4", "outp')
    shorten(slow / "long.mp4")
    undisturbed = start("compress", slow, "-o", tmp_path / "calm", *SLOWLY, "-j2")
    assert "1 compressed, 2 already done" in run("compress", slow, "-o", out, *SLOWLY, "-j2").stdout
    finish(undisturbed, 0)
    assert contents(out) == contents(tmp_path / "calm") and not temporaries(out)
    assert timeless(out) == timeless(tmp_path / "calm")


@pytest.mark.parametrize(("options", "cause"), [("size=64k", "No space left"), ("ro", "Read-only")])
def test_failing_storage_stops_the_run_with_one_message(clip, src, out, options, cause):
    out.mkdir()
    prefix = with_mounts(["-t", "tmpfs", "-o", options, "none", out])
    copies(clip, src, *(f"{n}.mp4" for n in range(200)))
    (line,) = run("compress", src, "-o", out, status=3, prefix=prefix).stderr.splitlines()
    assert cause in line


def test_a_write_that_fails_is_not_blamed_on_the_video(slow, out):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = run("compress", slow, "-o", out, *SLOWLY, "-j2", status=3, preexec_fn=limit_file_size)
    assert "File too large" in done.stderr and not temporaries(out)
    assert all(record.status == "ok" for record in vidprep.Manifest(out))


@pytest.mark.parametrize("tasks", [2, 10])
def test_it_carries_on_when_the_system_refuses_processes(clip, src, out, tasks):
    # The limit counts all of a user's tasks, and root has none: so be a user with no others.
    if os.geteuid() == 0:
        keep = "+dac_override"
        alone = [
            "setpriv",
            f"--reuid={61000 + tasks}",
            f"--inh-caps={keep}",
            f"--ambient-caps={keep}",
        ]
    else:
        alone = ["unshare", "--map-current-user"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no user of one's own")
    copies(clip, src, *(f"{n}.mp4" for n in range(10)))
    done = run("compress", src, "-o", out, "-j8", prefix=[*alone, "prlimit", f"--nproc={tasks}"])
    assert "carrying on with fewer workers" in done.stderr and "10 compressed" in done.stdout


def test_max_memory_keeps_large_videos_apart(src, out):
    copies(endless(src / "0.mp4", size="3840:2160"), src, "1.mp4")
    process = start("compress", src, "-o", out, "-j2", "--fps", 1000, "--max-memory", "400MiB")

    def workers_with_a_source():
        opened = {child: [file.path for file in child.open_files()] for child in process.children()}
        return [child for child, files in opened.items() if any(str(src) in f for f in files)]

    wait_for(lambda: temporaries(out) and len(workers_with_a_source()) == 2)
    workers = workers_with_a_source()
    before = [sum(worker.cpu_times()[:2]) for worker in workers]

    def used():
        return sorted(sum(w.cpu_times()[:2]) - was for w, was in zip(workers, before, strict=True))

    wait_for(lambda: used()[1] > 1)
    assert used()[0] < 0.2 and len(temporaries(out)) == 1
    process.terminate()
    finish(process, 143)


def test_threads_stay_near_the_number_of_jobs(slow, out):
    process = start("compress", slow, "-o", out, *SLOWLY, "-j2")
    worker_encoding(slow / "long.mp4", process)
    # From Python 3.14, any thread pool of multiprocessing starts its resource tracker.
    workers = [c for c in process.children() if "resource_tracker" not in str(c.cmdline())]
    assert [child.num_threads() for child in workers] == [1, 1]
    assert process.num_threads() <= 6
    process.terminate()
    finish(process, 143)


def test_it_runs_unguarded_in_a_thread_and_a_daemon_and_leaks_nothing(clip, src, tmp_path):
    script = """
        import multiprocessing, os, sys, threading, psutil, vidprep
        src, out = sys.argv[1:]
        def once(name):
            assert vidprep.compress(src, f"{out}/{name}").compressed == 1
        def held():
            me = psutil.Process()
            return threading.active_count(), me.num_fds(), me.children()
        fork = multiprocessing.get_context("fork")
        daemon = fork.Process(target=once, args=["daemon"], daemon=True)
        daemon.start()
        daemon.join()
        thread = threading.Thread(target=once, args=["thread"])
        thread.start()
        thread.join()
        before = held()
        for n in range(10):
            once(n)
        print(daemon.exitcode, held() == before, before[0], len(os.listdir(out)))
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    command = [sys.executable, tmp_path / "job.py", copies(clip, src, "a.mp4"), tmp_path / "outs"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("0 True 1 12\n", "")


def test_hundreds_of_damaged_files_each_end_as_a_record(src, out, tmp_path):
    formats = {"mp4": f"{H264} -g 8 -movflags +faststart", "mkv": H264, "ts": H264, "h264": H264}
    formats |= {"avi": "-c:v mpeg4 -bf 2", "webm": "-c:v libvpx -cpu-used 8", "mpg": "", "flv": ""}
    chance = random.Random(4)
    for extension, options in formats.items():
        sound = make(tmp_path / f"a.{extension}", options, size=(96, 64)).read_bytes()
        for n in range(40):
            data, at = bytearray(sound), chance.randrange(len(sound) if n % 2 else 900)
            length = chance.choice([1, 4, 50, 700])
            patches = (
                b"",
                bytes(length),
                b"\xff" * length,
                chance.randbytes(length),
                data[-length:] * 2,
            )
            data[at : at + (len(data) if n % 7 == 0 else length)] = chance.choice(patches)
            (src / f"{extension}{n}.{extension}").write_bytes(data)
    result = vidprep.compress(src, out, stall_timeout=20)
    assert len(records(out)) == result.compressed + result.failed == 320
    assert result.failures.keys().isdisjoint({"stalled", "internal", "crashed"}), (
        result.failure_examples
    )
    assert result.failed > 10 and result.compressed > 150
    for record in by_source(out).values():
        if record["output"]:
            frames = vidprep.read_frames(out / record["output"], [-1])
            assert frames.shape[1] == record["after"]["height"]
