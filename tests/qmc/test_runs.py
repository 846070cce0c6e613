"""The commands, their files, restarts and MPI."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from launching import mpirun
from pyscf import gto, qmmm, scf
from qmc.support import checkpoint, command, run, system_of
from typer.testing import CliRunner

import outboard as ob
from outboard import qmc
from outboard.cli.main import application
from outboard.errors import InputError
from outboard.qmc.drivers import kept_jastrow, records
from outboard.qmc.drivers.plan import Listener
from outboard.qmc.system.reading import read_system
from outboard.qmc.wavefunction.jastrow_form import default_jastrow, read_jastrow

pytestmark = pytest.mark.filterwarnings("ignore:the run is short", "ignore:the extrapolation is unreliable")
SHORT = "-w", 16, "-n", 8, "--equilibration", 4, "-s", 1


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


def test_a_second_optimisation_replaces_the_first_only_by_force():
    command = "optimize", "he.chk", *SHORT, "--iterations", 1
    Path("he.jastrow.json").write_text("earlier")
    assert call(*command)["files"] == {"jastrow": "he.jastrow.2.json"}
    assert Path("he.jastrow.json").read_text() == "earlier"
    call(*command, "--force")
    assert Path("he.jastrow.json").read_text() == Path("he.jastrow.2.json").read_text()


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
    arguments = "dmc", qmc.EXAMPLE, "--jastrow", "default", "-w", 24, "-n", 300, "--time-step", 0.03, "-s", 1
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
    options, calls, sync = {"walkers": 8, "target_error": 1.2e-3, "seed": 1}, iter(range(blocks, -1, -1)), os.fsync
    whole = qmc.vmc("he.chk", **options)
    monkeypatch.setattr(os, "fsync", lambda file: next(calls) or sys.exit(os.ftruncate(file, 100)))
    with pytest.raises(SystemExit):
        qmc.vmc("he.chk", output="he", checkpoint_seconds=0, **options)
    monkeypatch.setattr(os, "fsync", sync)
    resumed = qmc.vmc("he.chk", restart="he.s000.h5")
    assert (resumed.energy, resumed.error, resumed.blocks) == (whole.energy, whole.error, whole.blocks)


def test_a_finished_run_can_be_made_longer():
    call("vmc", "he.chk", *SHORT)
    longer = call("vmc", "he.chk", "--restart", "he.s000.h5", "-n", 20, "--determinants", "all")
    assert longer["energy"] == call("vmc", "he.chk", *SHORT, "-n", 20)["energy"]


@pytest.mark.parametrize("method", ["vmc", "dmc"])
def test_a_restart_may_change_the_number_of_walkers(method):
    first = call(method, "he.chk", *SHORT, "--jastrow", "default")
    for walkers, blocks in ((40, 12), (5, 16)):
        later = call(method, "he.chk", "--restart", "he.s000.h5", "-w", walkers, "-n", blocks)
        assert (later["walkers"], later["blocks"]) == (walkers, blocks)
    s = scalars("he.s000.scalar.dat")
    assert s["BlockWeight"] / first["steps"] == pytest.approx([16] * 8 + [40] * 4 + [5] * 4, rel=0.2)
    assert np.average(s["LocalEnergy"][:8], weights=s["BlockWeight"][:8]) == pytest.approx(first["energy"])


def test_copied_walkers_count_only_once_they_have_parted():
    """Two walkers' copies would keep their parents' energy for a while, some 30 error bars from the mean."""
    options = {"jastrow": "default", "time_step": 0.02, "steps": 1, "seed": 1}
    qmc.dmc("he.chk", walkers=2, blocks=50, equilibration=1, output="he", **options)
    shutil.copy("he.s000.h5", "cut.h5")
    grown = qmc.dmc("he.chk", restart="he.s000.h5", walkers=512, blocks=54)
    assert abs(grown.trace[50:] + 2.9037).max() < 0.06
    seconds = scalars("he.s000.scalar.dat")["BlockCPU"].sum()
    assert grown.walker_steps_per_second == pytest.approx((2 * 50 + 512 * 4) / seconds)
    with pytest.raises(SystemExit):
        dying = Listener(progress=lambda done: sys.exit())
        qmc.dmc("he.chk", restart="cut.h5", walkers=512, blocks=54, checkpoint_seconds=0, listener=dying)
    assert qmc.dmc("he.chk", restart="cut.h5").energy == grown.energy


def test_a_long_step_is_unreliable_for_a_light_atom_too_and_so_is_its_extrapolation():
    options = {"jastrow": "default", "walkers": 8, "blocks": 400, "steps": 10, "seed": 1, "output": "he"}
    with pytest.warns(UserWarning, match="0.2 is too long for this system. Use 0.1 or less"):
        runs = [qmc.dmc("he.chk", time_step=step, **options) for step in (0.1, 0.05, 0.2)]
    assert [each.reliable for each in runs] == [True, True, False]
    for given in (runs, [each.files["checkpoint"] for each in runs]):
        assert qmc.extrapolate(given[:2]).reliable
        with pytest.warns(UserWarning, match="since run 3 is: the time step 0.2 is too long"):
            assert not qmc.extrapolate(given).reliable


def test_a_short_optimisation_advises_a_flag_that_it_has():
    with pytest.warns(UserWarning, match="the run is short.*give --target-error$"):
        assert "after the optimisation" in str(qmc.optimize("he.chk", walkers=8, blocks=2, iterations=1, seed=1))


def test_a_short_run_says_how_long_it_must_be():
    with pytest.warns(UserWarning, match="the run is short.*--restart he.s000.h5 --blocks") as caught:
        assert not qmc.vmc("he.chk", walkers=8, blocks=8, seed=1, output="he").reliable
    blocks = int(str(caught[0].message).rpartition("--blocks ")[2])
    assert 64 <= blocks <= 512 and qmc.vmc("he.chk", restart="he.s000.h5", blocks=blocks).reliable


@pytest.mark.parametrize("method", ["vmc", "optimize"])
def test_a_default_seed_is_fresh_and_stored_and_repeats_its_run(method):
    options = {"walkers": 8, "blocks": 4, "equilibration": 1} | ({"iterations": 1} if method == "optimize" else {})
    said, work = [], getattr(qmc, method)
    first, second = work("he.chk", output="a", listener=Listener(said.append), **options), work("he.chk", **options)
    assert first.seed != second.seed and first.energy != second.energy
    assert f"seed {first.seed}" in "".join(said)
    stored = (
        json.loads(Path("a").read_text()) if method == "optimize" else vars(records.read_run(Path("a.s000.h5")).plan)
    )
    assert work("he.chk", seed=stored["seed"], **options).energy == first.energy


def test_default_dmc_runs_share_a_jastrow_and_extrapolate_together(tmp_path, monkeypatch):
    def dmc(time_step, *flags):
        monkeypatch.setattr(kept_jastrow, "_known", {})  # as in a new process
        return call("dmc", "he.chk", "-w", 8, "-n", 8, "--equilibration", 1, "--time-step", time_step, *flags)

    monkeypatch.setattr("outboard.qmc.drivers.optimizer.ITERATIONS", 1)
    runs = [dmc(0.02), dmc(0.02), dmc(0.04, "-s", 2), dmc(0.04, "-o", "elsewhere/he")]
    assert ["optimization" in each["seconds"] for each in runs] == [True, False, False, True]
    runs.append(dmc(0.01, "--jastrow", "he.s000.h5"))
    assert len({each["energy"] for each in runs}) == 5
    assert len(call("extrapolate", *(each["files"]["checkpoint"] for each in runs))["points"]) == 5
    monkeypatch.setattr(kept_jastrow, "_known", {})
    results = [qmc.dmc("he.chk", walkers=8, blocks=8, equilibration=1, time_step=step) for step in (0.02, 0.04)]
    assert "optimization" not in results[1].seconds and len(qmc.extrapolate([*results, "he.s000.h5"]).points) == 3
    scf.RHF(gto.M(atom="He", basis="cc-pvdz", verbose=0)).run(chkfile="he.chk")
    assert "optimization" in dmc(0.02)["seconds"] and len(list(tmp_path.glob("he.jastrow-*.json"))) == 2


def test_a_run_says_when_the_checkpoint_solved_another_problem():
    def helium():
        return scf.RHF(gto.M(atom="He", basis="cc-pvtz", verbose=0))

    options = {"jastrow": "none", "walkers": 64, "blocks": 64, "seed": 1}
    plain = qmc.vmc("he.chk", **options)
    assert plain.notes == [] and "non-relativistic" in plain.hamiltonian and "as PySCF stored it" in str(plain)
    qmmm.mm_charge(helium(), [(0, 0, 0.7)], [2.0]).run(chkfile="charge.chk")
    with pytest.warns(UserWarning, match="DFT.*density fitting.*solvent.*point charges.*x2c"):
        assert len(qmc.vmc("charge.chk", **options).notes) == 1
    assert qmc.vmc("charge.chk", **(options | {"jastrow": "default"})).notes == []


def test_the_functions_take_threads_a_profile_and_a_folder():
    Path("out").mkdir()
    before, options = ob.device("cpu").threads, {"walkers": 8, "blocks": 2, "equilibration": 1}
    result = qmc.vmc("he.chk", threads=before + 1, profile="p.json", output="out", **options)
    assert (result.threads, result.files["checkpoint"]) == (before + 1, "out/he.s000.h5")
    assert "Block" in Path("p.json").read_text()
    assert qmc.optimize("he.chk", threads=before + 2, iterations=1, **options).threads == before + 2
    with pytest.raises(InputError, match="threads"):
        qmc.dmc("he.chk", threads=0)
    assert ob.device("cpu").threads == before


def test_a_restart_replaces_no_file_of_another_run(tmp_path):
    call("vmc", "he.chk", *SHORT), call("vmc", "he.chk", *SHORT)  # one seed, so only their timings differ
    shutil.copy("he.s000.h5", "he.s001.h5"), shutil.copy("he.s000.h5", "he.s000.bak"), shutil.copy("he.s000.h5", "x.h5")
    Path("x.scalar.dat").write_text("#   index  LocalEnergy\n0 -2.9\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for stem in ("he.s001", "x"):
        with pytest.raises(InputError, match=f"would replace {stem}.scalar.dat"):
            call("vmc", "he.chk", "--restart", f"{stem}.h5", "-n", 20)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    call("vmc", "he.chk", "--restart", "he.s000.bak", "-n", 20)
    assert [path.name for path in before if path.read_bytes() != before[path]] == ["he.s000.bak"]
    assert len(scalars("he.s000.bak.scalar.dat")) == 20


def test_a_run_that_dies_long_before_a_checkpoint_is_due_restarts():
    options = {"walkers": 8, "blocks": 20, "equilibration": 2, "seed": 1}
    with pytest.raises(SystemExit):
        qmc.vmc("he.chk", output="he", listener=Listener(progress=lambda done: done > 0.5 and sys.exit()), **options)
    assert len(scalars("he.s000.scalar.dat")) == 10
    assert qmc.vmc("he.chk", restart="he.s000.h5").energy == qmc.vmc("he.chk", **options).energy


def test_files_of_version_1_open_whole(tmp_path):
    """The files in `stored` were written by outboard 0.1.0, which printed these figures. Never write them again."""
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    lines, jastrow = Path("water.s000.scalar.dat").read_text(), Path("water.jastrow.json").read_text()
    assert read_jastrow(Path("water.jastrow.json"), read_system(qmc.EXAMPLE)).text() == jastrow
    same = qmc.dmc(qmc.EXAMPLE, restart="water.s000.h5")
    figures = same.energy, same.error, same.variance, same.parts["ecp"], same.acceptance
    printed = -17.095927363572912, 0.050680159212036086, 0.22570814779084003, 1.3025905885661582, 0.99609375
    assert figures == pytest.approx(printed, rel=1e-11)  # the variance cancels three digits
    assert (same.walkers, same.blocks, same.equilibration_blocks, same.steps, same.seed) == (8, 6, 2, 2, 1)
    assert same.jastrow.text() == jastrow
    longer = qmc.dmc(qmc.EXAMPLE, restart="water.s000.h5", blocks=10)
    unbroken = qmc.dmc(
        qmc.EXAMPLE, jastrow="water.jastrow.json", walkers=8, blocks=10, steps=2, equilibration=2, seed=1
    )
    assert longer.trace == pytest.approx(unbroken.trace, abs=1e-6)  # another CPU rounds otherwise, and the walk adds up
    assert Path("water.s000.scalar.dat").read_text().startswith(lines)


def test_vmc_of_version_1_goes_on_with_its_tuned_step_and_detected_equilibration(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    same = qmc.vmc(qmc.EXAMPLE, restart="vmc.s000.h5")
    assert (same.energy, same.error) == pytest.approx((-17.15160712904754, 0.03377115990341147), rel=1e-11)
    longer = qmc.vmc(qmc.EXAMPLE, restart="vmc.s000.h5", blocks=14)
    assert (longer.blocks, longer.equilibration_blocks, longer.time_step) == (14, 20, 0.21093435239966576)
    assert (longer.trace[:12] == same.trace).all() and abs(longer.trace[12:] - same.energy).max() < 0.5


def test_a_cell_of_version_1_restarts(tmp_path):
    """Outboard 0.1.0 summed the ions' energy otherwise, so its last digit in scalar.dat differs."""
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    before = scalars("cell.s000.scalar.dat")
    longer = qmc.dmc("cell.chk", restart="cell.s000.h5", blocks=4, device="debug")
    assert longer.trace[:3] == pytest.approx(before["LocalEnergy"], rel=1e-10) and longer.blocks == 4
    assert 0 < abs(scalars("cell.s000.scalar.dat")["IonIon"][0] - before["IonIon"][0]) < 1e-10


def test_three_ranks_trade_walkers_and_get_the_result_of_one(tmp_path):
    arguments = "dmc", "he.chk", "--jastrow", "none", "-w", 50, "--steps", 30, "--equilibration", 5, "-s", 1
    alone, longer = (call(*arguments, "-n", blocks, "-o", "alone") for blocks in (30, 40))
    done = run(tmp_path, *arguments, "-n", 30, "--json", launcher=mpirun(3))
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
        ("vmc he.chk --restart he.s000.h5 --steps 5", "was not run with --steps 5"),
        ("vmc he.chk --restart he.s000.h5 --determinants 5", "was not run with --determinants 5"),
        ("vmc he.chk --restart he.s000.h5 --observables gr", "other --observables"),
        ("vmc he.chk --determinants many", "--determinants many is out of range"),
        ("vmc he.chk --determinant-weight 2", "--determinant-weight 2.0 is out of range"),
        ("vmc he.chk --supercell 2,2", "three whole numbers"),
        ("vmc he.chk --supercell 2x2x1", "this is a molecule"),
        ("vmc he.chk --precision half", "double or mixed"),
        ("vmc he.chk --observables spin", "has no 'spin'"),
        ("vmc he.chk --observables density --grid-spacing 0.01", "Use a wider one"),
        ("vmc he.chk --grid-spacing 0.5", "Add --observables density"),
        ("twists he.chk", "has no twists"),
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


def test_an_optimisation_in_python_does_not_replace_its_checkpoint(tmp_path):
    with pytest.raises(InputError, match="the checkpoint itself"):
        qmc.optimize("he.chk", output=tmp_path / "he.chk", walkers=8, blocks=2, iterations=1)


def test_too_many_walkers_and_later_versions_are_refused():
    with pytest.raises(InputError, match="GiB"):
        qmc.vmc(checkpoint("cuh-ccecp"), walkers=2**24)
    call("vmc", "he.chk", *SHORT)
    with h5py.File("he.s000.h5", "r+") as file:
        file.attrs["version"] = 3
    with pytest.raises(InputError, match="version 3"):
        qmc.vmc("he.chk", restart="he.s000.h5")


def test_a_jastrow_file_keeps_every_bit_however_it_is_saved(tmp_path):
    system = system_of("lih")
    jastrow = default_jastrow(system)
    (tmp_path / "j.json").write_bytes(jastrow.text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.array_equal(read_jastrow(tmp_path / "j.json", system).parameters, jastrow.parameters)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("h2", '"version": 1', '"version": 3', "has version 3"),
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
