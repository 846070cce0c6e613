"""MPI jobs, under a real `mpirun`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from launching import mpirun
from runtime.support import environment, python

import outboard as ob
from outboard.backends.gpu.device import own_gpu
from outboard.runtime import job

BENCH = ["-m", "outboard", "qmc", "bench", "-m", "0.3", "-n", "2", "--device", "cpu", "--json"]


def on_two_ranks(folder, *args, **variables):
    command, env = [*mpirun(2), sys.executable, *args], environment(**variables)
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)


def test_outside_a_job_there_is_one_rank():
    ranks = ob.ranks()
    assert (ranks.rank, ranks.size, ranks.comm, ranks.gather("x")) == (0, 1, None, ["x"])


def test_two_ranks_run_the_walkers_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CHECK", "1")  # as in tests/qmc, whose kernels are then compiled only once
    alone = json.loads(python(*BENCH, "-w", "4", cwd=tmp_path).stdout)
    done = on_two_ranks(tmp_path, *BENCH, "-w", "2", "--profile", "run.json")
    assert done.returncode == 0, done.stderr
    together = json.loads(done.stdout)
    assert (together["ranks"], together["walkers"]) == (2, 4)
    assert (together["counts"], together["means"]) == (alone["counts"], alone["means"])
    assert together["threads"] == max(1, len(os.sched_getaffinity(0)) // 2)
    assert done.stderr.count("Total throughput") == 1
    for rank in range(2):
        names = [event["name"] for event in json.loads((tmp_path / f"run.{rank}.json").read_text())["traceEvents"]]
        assert (names.count("Diffusion"), names.count("diffuse"), names.count("Total")) == (2, 2, 1)


def test_an_exception_on_one_rank_ends_the_job(tmp_path):
    done = on_two_ranks(tmp_path, "-c", "import outboard as ob\nranks = ob.ranks()\nranks.gather(1 / (1 - ranks.rank))")
    assert done.returncode == 1
    assert "ZeroDivisionError" in done.stderr


def test_a_refusal_on_one_rank_ends_the_job(tmp_path):
    (tmp_path / "run.1.json").write_text("not a trace")
    done = on_two_ranks(tmp_path, *BENCH, "--profile", "run.json")
    assert done.returncode == 2
    assert "error on rank 1:" in done.stderr


@pytest.mark.parametrize("size", ["scaled", pytest.param("real", marks=pytest.mark.thorough)])
def test_collectives_pass_the_limit_of_one_message(tmp_path, size):
    done = on_two_ranks(tmp_path, Path(__file__).with_name("large_collectives.py"), size)
    assert (done.returncode, done.stdout.count("checked")) == (0, 2), done.stderr


@pytest.mark.parametrize(
    ("namespace", "tasks", "status"), [("slurm.pmix.7.0", 1, 0), ("slurm.pmix.7.0", 2, 3), ("prterun-node-9@1", 1, 3)]
)
def test_only_an_srun_of_one_task_needs_no_mpi4py(tmp_path, namespace, tasks, status):
    (tmp_path / "mpi4py.py").write_text("raise ModuleNotFoundError(\"No module named 'mpi4py'\")")
    variables = environment(PMIX_RANK=0, PMIX_NAMESPACE=namespace, SLURM_PROCID=0, SLURM_STEP_NUM_TASKS=tasks)
    command = [sys.executable, "-m", "outboard", "qmc", "bench", "--version"]  # `-m` puts the folder on the path
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == status and ("outboard[mpi]" in done.stderr) == bool(status), done.stderr


def test_a_job_without_mpi4py_is_an_error(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ModuleNotFoundError(\"No module named 'mpi4py'\")")
    done = on_two_ranks(tmp_path, *BENCH, PYTHONPATH=tmp_path)
    assert done.returncode == 3
    assert "outboard[mpi]" in done.stderr
    assert "throughput" not in done.stdout


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_PROCID=0 SLURM_NTASKS=8", None),  # a batch script, outside srun
        ("SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=2 SLURM_STEP_TASKS_PER_NODE=4(x2)", (6, 8, 2, 4)),
        ("PMIX_RANK=6 SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=2 SLURM_STEP_TASKS_PER_NODE=4", (6, 8, 2, 4)),
        ("PMI_RANK=5 PMI_SIZE=6 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3", (5, 6, 2, 3)),
        ("OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=12 OMPI_COMM_WORLD_LOCAL_RANK=3 "
         "OMPI_COMM_WORLD_LOCAL_SIZE=6", (9, 12, 3, 6)),
    ],
)  # fmt: skip
def test_each_local_rank_takes_its_own_gpu(monkeypatch, variables, expected):
    for setting in variables.split():
        monkeypatch.setenv(*setting.split("="))
    assert job.current() == (expected and job.Job(*expected))
    assert (own_gpu(8), own_gpu(2)) == ((expected[2], expected[2] % 2) if expected else (0, 0))
