"""The limits come from the affinity, the cgroups and Slurm."""

import os

from vidprep.workers import limits


def test_the_tightest_limit_on_cores_and_memory_holds(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/job/step\n")
    (tmp_path / "job/step/cpu.max").write_text("max 100000\n")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert limits.usable_cores() == 64
    (tmp_path / "job/cpu.max").write_text("750000 100000\n")
    (tmp_path / "job/memory.max").write_text(f"{1 << 30}\n")
    assert (limits.usable_cores(), limits.usable_memory()) == (8, 1 << 30)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert (limits.usable_cores(), limits.usable_memory()) == (4, 400 << 20)
