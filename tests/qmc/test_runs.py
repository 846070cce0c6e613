"""The commands, their files, restarts and MPI."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
from qmc.support import checkpoint, command, run, system_of
from typer.testing import CliRunner

from outboard import qmc
from outboard.cli.main import application
from outboard.errors import InputError
from outboard.qmc.inputs.jastrow_form import default_jastrow, read_jastrow
from outboard.qmc.runs import records

pytestmark = pytest.mark.filterwarnings("ignore:the run is short")
SHORT = "-w", 16, "-n", 8, "--equilibration", 4
MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_btl": "^tcp,openib"}
MPI |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_hwloc_base_binding_policy": "none"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OUTBOARD_DEVICE", "cpu")
    shutil.copy(checkpoint("he"), tmp_path)


def call(*args):
    done = CliRunner().invoke(application("qmc"), ["qmc", *map(str, args), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def scalars(path):
    return np.genfromtxt(path, names=True)


def test_the_example_runs_without_pyscf(tmp_path):
    call("example")
    (tmp_path / "pyscf.py").write_text("raise SystemExit('PySCF was imported')")
    done = run(tmp_path, "vmc", "water.chk", *SHORT, "--json")
    result = json.loads(done.stdout)
    assert result["energy"] < result["scf_energy"] - 0.1
    assert min(result[key] for key in ("error", "variance", "walker_steps_per_second")) > 0
    assert "Device: cpu" in done.stderr and "VMC energy" in done.stderr


def test_from_optimisation_to_an_extrapolation_and_a_picture(tmp_path):
    assert call("optimize", "he.chk", *SHORT, "--iterations", 2)["files"] == {"jastrow": "he.jastrow.json"}
    runs = [call("dmc", "he.chk", *SHORT, "--jastrow", "he.jastrow.json", "--time-step", tau) for tau in (0.02, 0.01)]
    assert [r["files"]["checkpoint"] for r in runs] == ["he.s000.h5", "he.s001.h5"]
    line = call("extrapolate", "he.s000.h5", "he.s001.h5")
    assert line["energy"] == pytest.approx(2 * runs[1]["energy"] - runs[0]["energy"])
    drawn = call("plot", "he.s001.h5")
    assert (drawn["energy"], drawn["error"], drawn["equilibration_blocks"]) == (runs[1]["energy"], runs[1]["error"], 4)
    assert (tmp_path / "he.s001.png").read_bytes().startswith(b"\x89PNG")
    assert call("plot", "he.s001.scalar.dat", "-o", "a/b.svg")["energy"] == pytest.approx(runs[1]["energy"])
    assert "Blocks in a group" in (tmp_path / "a/b.svg").read_text()


def test_scalar_dat_has_qmcpacks_columns():
    result = qmc.dmc(qmc.EXAMPLE, jastrow="default", walkers=16, blocks=8, equilibration=4, output="out/w")
    s = scalars("out/w.s000.scalar.dat")
    assert s.dtype.names[:5] == ("index", "LocalEnergy", "LocalEnergy_sq", "LocalPotential", "Kinetic")
    assert s.dtype.names[-3:] == ("BlockWeight", "BlockCPU", "AcceptRatio")
    assert s["index"].tolist() == list(range(8))
    assert s["LocalPotential"] == pytest.approx(s["ElecElec"] + s["IonIon"] + s["LocalECP"] + s["NonLocalECP"])
    mean, square = (np.average(s[name], weights=s["BlockWeight"]) for name in ("LocalEnergy", "LocalEnergy_sq"))
    assert (mean, square - mean**2) == pytest.approx((result.energy, result.variance))


def test_plot_finds_the_equilibration_in_another_programs_file(tmp_path):
    energies = np.random.default_rng(0).normal(size=400) * 0.01 - 3 + np.exp(-np.arange(400) / 8)
    text = "\ufeff#  index  LocalEnergy  Kinetic\r\n" + "".join(f"{k}\t{e}  1.0\r\n" for k, e in enumerate(energies))
    (tmp_path / "x.scalar.dat").write_bytes(text.encode())
    drawn = qmc.plot("x.scalar.dat")
    assert 25 < drawn.equilibration_blocks < 100 and abs(drawn.energy + 3) < 4 * drawn.error < 0.004
    (tmp_path / "x.scalar.dat").write_bytes(text.encode() + b"400 -3.0")
    with pytest.raises(InputError, match="x.scalar.dat:402: expected 3 numbers"):
        qmc.plot("x.scalar.dat")


def test_after_kill_9_a_restart_ends_as_an_unbroken_run_does(tmp_path):
    arguments = "dmc", qmc.EXAMPLE, "--jastrow", "default", "-w", 24, "-n", 300, "--time-step", 0.03
    whole = call(*arguments, "-o", "whole")
    victim = command(*arguments, "-o", "cut", "--checkpoint-seconds", 0)
    with subprocess.Popen(victim, stdout=subprocess.DEVNULL) as process:
        lines = tmp_path / "cut.s000.scalar.dat"
        while process.poll() is None and not (lines.exists() and lines.read_text().count("\n") > 20):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert 15 < len(records.read_run(tmp_path / "cut.s000.h5").progress.counted) < 300
    resumed = call("dmc", qmc.EXAMPLE, "--restart", "cut.s000.h5")
    for key in ("energy", "error", "variance", "parts", "blocks", "equilibration_blocks"):
        assert resumed[key] == whole[key]
    assert scalars(lines)["LocalEnergy"].tolist() == scalars("whole.s000.scalar.dat")["LocalEnergy"].tolist()


@pytest.mark.parametrize("blocks", [3, 150])
def test_a_death_while_writing_leaves_the_last_checkpoint(monkeypatch, blocks):
    """Once during equilibration, and once between two looks at the error bar."""
    options, calls, sync = {"walkers": 8, "target_error": 1.2e-3}, iter(range(blocks, -1, -1)), os.fsync
    whole = qmc.vmc("he.chk", **options)
    monkeypatch.setattr(os, "fsync", lambda file: next(calls) or sys.exit(os.ftruncate(file, 100)))
    with pytest.raises(SystemExit):
        qmc.vmc("he.chk", output="he", checkpoint_seconds=0, **options)
    monkeypatch.setattr(os, "fsync", sync)
    resumed = qmc.vmc("he.chk", restart="he.s000.h5")
    assert (resumed.energy, resumed.error, resumed.blocks) == (whole.energy, whole.error, whole.blocks)


def test_a_finished_run_can_be_made_longer():
    call("vmc", "he.chk", *SHORT)
    longer = call("vmc", "he.chk", "--restart", "he.s000.h5", "-n", 20)
    assert longer["energy"] == call("vmc", "he.chk", *SHORT, "-n", 20)["energy"]


def test_three_ranks_trade_walkers_and_get_the_result_of_one(tmp_path):
    arguments = "dmc", "he.chk", "--jastrow", "none", "-w", 50, "--steps", 30, "--equilibration", 5
    alone, longer = (call(*arguments, "-n", blocks, "-o", "alone") for blocks in (30, 40))
    done = run(tmp_path, *arguments, "-n", 30, "--json", launcher=("mpirun", "-n", "3"), **MPI)
    assert done.returncode == 0, done.stderr
    together = json.loads(done.stdout)
    assert (together["ranks"], together["walkers"], alone["migrations"]) == (3, 50, 0)
    assert together["migrations"] > 10
    assert together["energy"] == pytest.approx(alone["energy"], abs=1e-9)
    assert done.stderr.count("DMC energy") == 1
    assert call("dmc", "he.chk", "--restart", "he.s000.h5", "-n", 40)["energy"] == pytest.approx(
        longer["energy"], abs=1e-9
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("vmc he.chk -w 0", "--walkers 0 is out of range"),
        ("vmc he.chk --target-error nan", "--target-error nan is out of range"),
        ("dmc he.chk --time-step -1", "--time-step -1.0 is out of range"),
        ("vmc he.chk --jastrow nothing", "cannot read the Jastrow file nothing"),
        ("vmc he.chk --jastrow he.chk", "he.chk is not a Jastrow file"),
        ("vmc he.chk -o he.chk/run", "cannot write he.chk/run"),
        ("vmc he.s000.h5", "not a PySCF checkpoint"),
        ("vmc he.chk --restart he.chk", "not the checkpoint of a run"),
        ("dmc he.chk --restart he.s000.h5", "is from `outboard qmc vmc`"),
        ("vmc water.chk --restart he.s000.h5", "another system"),
        ("vmc he.chk --restart he.s000.h5 -w 5", "was not run with --walkers 5"),
        ("vmc he.chk --restart he.s000.h5 --jastrow none", "was run with --jastrow default"),
        ("optimize he.chk --jastrow none", "nothing to optimise"),
        ("optimize he.chk -o water.chk", "add --force"),
        ("optimize he.chk -o he.chk --force", "the checkpoint itself"),
        ("plot he.chk", "no header with LocalEnergy"),
        ("plot he.s000.h5 -o he.chk", "must end in one of"),
        ("extrapolate he.s000.h5", "only DMC"),
    ],
)
def test_bad_input_is_refused_and_changes_no_file(tmp_path, arguments, words):
    call("example"), call("vmc", "he.chk", *SHORT)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=words):
        call(*arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_too_many_walkers_and_later_versions_are_refused():
    with pytest.raises(InputError, match="GiB"):
        qmc.vmc(checkpoint("cuh-ccecp"), walkers=2**24)
    call("vmc", "he.chk", *SHORT)
    with h5py.File("he.s000.h5", "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(InputError, match="version 2"):
        qmc.vmc("he.chk", restart="he.s000.h5")


def test_a_jastrow_file_keeps_every_bit_however_it_is_saved(tmp_path):
    system = system_of("lih")
    jastrow = default_jastrow(system)
    (tmp_path / "j.json").write_bytes(jastrow.text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.array_equal(read_jastrow(tmp_path / "j.json", system).parameters, jastrow.parameters)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("h2", '"version": 1', '"version": 2', "has version 2"),
        ("h2", '"parallel": [', '"parallel": [0, ', "electron_electron.parallel must be a list of 10 numbers"),
        ("h2", '"cutoff": 5.0', '"cutoff": NaN', "electron_ion.cutoff must be a number"),
        ("lih", "", "", "no electron_ion.Li"),
        ("h-cell", "", "", "at most .* bohr in this cell"),
    ],
)
def test_a_wrong_jastrow_file_is_refused(tmp_path, name, old, new, words):
    (tmp_path / "j.json").write_text(default_jastrow(system_of("h2")).text().replace(old, new))
    with pytest.raises(InputError, match=words):
        read_jastrow(tmp_path / "j.json", system_of(name))
