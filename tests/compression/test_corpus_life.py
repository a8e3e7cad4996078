import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, UNPRIVILEGED
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test
from sample_life import SampleLife


@pytest.mark.slow
def test_no_sequence_of_commands_loses_a_source_or_a_good_output():
    command = [*UNPRIVILEGED, sys.executable, Path(__file__).with_name("corpus_life.py"), "12", "0"]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    expected = {"changed", "compressed", "kept", "packed", "pruned", "refused", "remapped"}
    assert expected == set(done.stdout.split())


@pytest.mark.slow
def test_no_sequence_of_commands_leaves_a_sample_with_less():
    budget = settings(
        max_examples=6,
        stateful_step_count=15,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(SampleLife), settings=budget)
