"""The long checks of VMC and DMC. It needs PySCF, and exits with 1 if a check fails.

determinants  VMC with no Jastrow gives each system's Hartree-Fock energy, within 4 error bars
exact         DMC extrapolated in time step gives the exact energies of He and H2, within 1 mHa
coverage      over many seeds, error bars cover the truth as often as they claim
peer          DMC agrees with that of PyQMC, given as --pyqmc, for water and for a cell of hydrogen at a twist
"""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from measuring import command
from pyscf import gto, scf
from pyscf.pbc import gto as pbc_gto
from pyscf.pbc import scf as pbc_scf

from outboard import qmc
from outboard.plumbing import statistics

SYSTEMS = json.loads((Path(__file__).parents[1] / "tests/qmc/systems.json").read_text())
EXACT = {"he": -2.903724, "h2": -1.174476}
TIME_STEPS = 0.04, 0.02, 0.01


def checkpoint(folder, name):
    settings, path = SYSTEMS[name] | {"verbose": 0}, folder / f"{name}.chk"
    if not path.exists():
        method = settings.pop("method")
        if "a" in settings:
            getattr(pbc_scf, method)(pbc_gto.M(**settings), exxdiv="ewald").run(chkfile=str(path))
        else:
            getattr(scf, method)(gto.M(**settings)).run(chkfile=str(path))
    return path


def determinants(folder, options):
    print("| System | Hartree-Fock | VMC | Error bars apart |")
    for name in SYSTEMS:
        run = qmc.vmc(checkpoint(folder, name), jastrow="none", walkers=128, blocks=256 * options.effort, seed=1)
        score = (run.energy - run.scf_energy) / run.error
        print(f"| {name} | {run.scf_energy:.4f} | {run.energy:.4f} ± {run.error:.4f} | {score:+.1f} |", flush=True)
        yield abs(score) < 4


def exact(folder, options):
    print(f"| System | VMC | {' | '.join(f'DMC, {tau}' for tau in TIME_STEPS)} | Extrapolated | Exact |")
    for name, truth in EXACT.items():
        trial = qmc.optimize(path := checkpoint(folder, name), seed=1)
        settings = {"jastrow": trial.jastrow, "blocks": 1000 * options.effort, "seed": 1}
        runs = [qmc.dmc(path, time_step=tau, **settings) for tau in TIME_STEPS]
        line = qmc.extrapolate(runs)
        cells = (f"{found.energy:.5f} ± {found.error:.5f}" for found in (trial, *runs, line))
        print(f"| {name} | {' | '.join(cells)} | {truth:.5f} |", flush=True)
        yield abs(line.energy - truth) < 1e-3


def coverage(folder, options):
    """DMC's truth is the mean of all seeds, which has the same bias from the time step and the population."""
    cases = {
        "VMC, fixed length": (qmc.vmc, {"jastrow": "none", "walkers": 16, "steps": 3, "blocks": 200}),
        "VMC, target error": (qmc.vmc, {"jastrow": "none", "walkers": 16, "steps": 3, "target_error": 0.007}),
        "DMC, default length": (qmc.dmc, {"jastrow": "default", "walkers": 32, "time_step": 0.1}),
    }
    print(f"| H2, {options.seeds} seeds | Within 1 error bar (68.3%) | Within 2 (95.4%) |")
    for name, (method, settings) in cases.items():
        runs = [method(checkpoint(folder, "h2"), seed=seed, **settings) for seed in range(options.seeds)]
        energies, errors = np.transpose([(run.energy, run.error) for run in runs])
        scores = abs(energies - (runs[0].scf_energy if method is qmc.vmc else energies.mean())) / errors
        print(f"| {name} | {(scores < 1).mean():.1%} | {(scores < 2).mean():.1%} |", flush=True)
        for bars, claim in ((1, 0.683), (2, 0.954)):
            yield abs((scores < bars).mean() - claim) < 3 * (claim * (1 - claim) / options.seeds) ** 0.5


def peer(folder, options):
    cell = pbc_gto.M(
        atom="H 0 0 0; H 1.3 0.5 0.3", a=[[3.6, 0, 0], [0.9, 4, 0], [0.3, -0.5, 4.2]], unit="bohr",
        basis=[[0, [2.0, 0.2], [0.7, 0.5]], [0, [0.3, 1.0]]], ecp="ccecp", ke_cutoff=60, verbose=0,
    )  # fmt: skip
    pbc_scf.KRHF(cell, cell.make_kpts([1, 1, 1], scaled_center=[0.21, 0.13, -0.3])).run(
        chkfile=str(folder / "cell.chk")
    )
    print("| DMC at a time step of 0.02 | outboard | PyQMC |")
    for name, path in {"hydrogen": folder / "cell.chk", "water": qmc.EXAMPLE}.items() if options.pyqmc else ():
        qmc.optimize(path, output=(jastrow := folder / f"{name}.json"), walkers=512, iterations=6, seed=1)
        ours = qmc.dmc(path, jastrow=jastrow, time_step=0.02, walkers=512, blocks=500 * options.effort, seed=1)
        words = [options.pyqmc, Path(__file__).absolute().with_name("pyqmc_dmc.py"), path, jastrow, 0.02, 500]
        blocks = json.loads(command([*words, 30 + 60 * options.effort]).output.splitlines()[-1])
        theirs = statistics.estimate(np.array(blocks["energies"][30:]), np.array(blocks["weights"][30:]))
        print(f"| {name} | {ours.energy:.4f} ± {ours.error:.4f} | {theirs.mean:.4f} ± {theirs.error:.4f} |", flush=True)
        yield abs(ours.energy - theirs.mean) < 4 * np.hypot(ours.error, theirs.error)


def main():
    checks = {check.__name__: check for check in (determinants, exact, coverage, peer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--effort", type=int, default=2, help="multiplies the number of blocks")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--pyqmc", help="the absolute path of a Python that has PyQMC")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "the run is short")
    with tempfile.TemporaryDirectory() as folder:
        passed = [verdict for name in options.checks for verdict in checks[name](Path(folder), options)]
    print(f"{sum(passed)} of {len(passed)} checks passed")
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
