"""The QMC workload on the GPU devices: it is right, and it stays on the device."""

import json

import pytest
from backends.support import counting, python

from outboard.qmc.bench.nio import Crystal
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.workload import Workload

MINIQMC_LAUNCHES = 16_143  # for 2 walkers of 384 electrons in 5 steps


@pytest.mark.thorough("omp")
def test_a_run_makes_few_launches_and_no_copy_in_a_step(gpu, monkeypatch):
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    settings = BenchSettings(Crystal((1, 1, 1)), walkers=2, steps=5, mesh_factor=0.3)
    assert settings.crystal.electron_count == 384
    workload = Workload(settings, gpu)
    after_steps = []
    with counting(gpu) as run:
        workload.run(lambda: after_steps.append(gpu._counts.copy()))
    assert 0 < 30 * run["launch"] <= MINIQMC_LAUNCHES
    assert set(after_steps[-1] - after_steps[0]) == {"launch"}


def test_the_commands_check_passes(gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = python("-m", "outboard", "qmc", "bench", "--check", "--json", "-m", "0.3", "-n", "1", "--device", gpu.name)
    result = json.loads(done.stdout)
    assert (done.returncode, result["device"], result["check"]["passed"]) == (0, gpu.name, True)
    assert (result["electrons"] < 384) == gpu.slow
