"""Checkpoints made by PySCF, and a wave function computed from PySCF's own orbitals."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pyscf import gto, lib, scf
from pyscf.pbc import gto as pbc_gto
from pyscf.pbc import scf as pbc_scf
from scipy.interpolate import BSpline

import outboard as ob
from outboard.qmc.drivers import population as populations
from outboard.qmc.drivers.population import Population
from outboard.qmc.system.reading import read_system
from outboard.qmc.wavefunction.jastrow_form import default_jastrow

REFERENCES = json.loads(Path(__file__).with_name("systems.json").read_text())
SYSTEMS = REFERENCES | {
    "h": {"method": "ROHF", "atom": "H 0 0 0", "basis": "cc-pvdz", "spin": 1},
    "h2-triplet": {"method": "UHF", "atom": "H 0 0 0; H 0.3 0.5 1", "basis": "cc-pvdz", "spin": 2},
    "li-down": {"method": "UHF", "atom": "Li 0 0 0", "basis": "6-31g", "spin": -1},
    "oh-anion": {
        "method": "RKS",
        "atom": "O 0 0 0; H 0.3 0.5 0.8",
        "basis": "ccecp-cc-pvdz",
        "ecp": "ccecp",
        "charge": -1,
    },
    "li-roks": {"method": "ROKS", "atom": "Li 0 0 0", "basis": "6-31g", "spin": 1},
    "h2-cation": {
        "method": "UKS",
        "atom": "H1 0 0 0; H2 0 0 1; ghost-He 1 0 0",
        "basis": "6-31g",
        "spin": 1,
        "charge": 1,
    },
    "h-cell": {
        "method": "UHF",
        "atom": "H 0 0 0; H 0.7 0.3 0.2; H 0 1.2 1",
        "a": "2 0 0; 4.3 2.2 0; 0.2 0.1 2.4",
        "basis": "sto-3g",
        "spin": 1,
        "ke_cutoff": 60,
    },
}
lib.num_threads(1)  # the systems are tiny, and its threads would spin beside the other tests
FOLDER = tempfile.TemporaryDirectory(prefix="outboard-qmc-")


def mean_field(method, **settings):
    if "a" in settings:
        return getattr(pbc_scf, method)(pbc_gto.M(verbose=0, **settings), exxdiv="ewald")
    return getattr(scf, method)(gto.M(verbose=0, **settings))


@functools.cache
def solved(name):
    """PySCF's solution. Its `chkfile` is the checkpoint."""
    return mean_field(**SYSTEMS[name]).run(chkfile=f"{FOLDER.name}/{name}.chk")


def checkpoint(name):
    return Path(solved(name).chkfile)


def system_of(name):
    return read_system(checkpoint(name))


def occupied(mf):
    c, n = np.asarray(mf.mo_coeff), np.asarray(mf.mo_occ)
    return (c[:, n > 0], c[:, n > 1]) if n.ndim == 1 else (c[0][:, n[0] > 0], c[1][:, n[1] > 0])


def orbitals(mf, coefficients, points):
    """[value x y z Laplacian, point, orbital]"""
    name = f"GTOval_{'cart' if mf.mol.cart else 'sph'}_deriv2"
    f = (mf.mol.pbc_eval_gto if hasattr(mf.mol, "a") else mf.mol.eval_gto)(name, points) @ coefficients
    return np.array([*f[:4], f[4] + f[7] + f[9]])


def psi(mf, jastrow, r):
    """At r[electron, axis] in a molecule, without the term for nuclear cusps."""
    up, down = occupied(mf)
    functions, n = mf.mol.eval_gto("GTOval", r), up.shape[1]
    value = np.linalg.det(functions[:n] @ up) * np.linalg.det(functions[n:] @ down)
    return value if jastrow is None else value * jastrow_factor(mf.mol, jastrow, r, n)


def jastrow_factor(mol, jastrow, r, n):
    """The first n electrons are spin up."""

    def u(row, cutoff, cusp, distances):
        p, h = jastrow.parameters[row], cutoff / 11
        spline = BSpline(h * np.arange(-3, 15), [p[1] - 2 * h * cusp, *p, 0, 0, 0], 3)
        return spline(distances[distances < cutoff]).sum()

    i, j = np.triu_indices(len(r), 1)
    apart, unlike = np.linalg.norm(r[i] - r[j], axis=1), (i < n) != (j < n)
    total = u(0, jastrow.pair_cutoff, -0.25, apart[~unlike]) + u(1, jastrow.pair_cutoff, -0.5, apart[unlike])
    for a, position in enumerate(mol.atom_coords()):
        element, distances = jastrow.elements.index(mol.atom_pure_symbol(a)), np.linalg.norm(r - position, axis=1)
        total += u(2 + element, jastrow.ion_cutoff, 0, distances)
        for k in range(len(i)) if jastrow.triplets is not None else ():
            x, y, z = np.array([distances[i[k]], distances[j[k]], apart[k]]) / jastrow.triplet_cutoff
            gamma = jastrow.triplets[element, int(unlike[k])]
            total += (max(x, y) < 1) * ((x - 1) * (y - 1)) ** 3 * np.polynomial.polynomial.polyval3d(x, y, z, gamma)
    return np.exp(-total)


def rough_jastrow(system, three_body=False):
    jastrow = default_jastrow(system).with_determinants(system)
    jastrow = jastrow.with_three_body(system) if three_body else jastrow
    return jastrow.moved(0.03 * np.random.default_rng(3).normal(size=jastrow.count))


def random_walkers(system, count, seed=0):
    """[walker, electron, axis]"""
    random = np.random.default_rng(seed)
    homes = random.integers(len(system.ions), size=(count, system.electrons))
    return system.positions[homes] + 0.7 * random.normal(size=(*homes.shape, 3))


def use_crew(monkeypatch, crew):
    """Checks would treble the time to compile each further form of the kernels. `debug` makes them in any case."""
    monkeypatch.setenv("OUTBOARD_CHECK", "1" if os.environ.get("OUTBOARD_TEST_EVERYTHING") else "0")
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    monkeypatch.setattr(populations, "TEAM_FROM", dict.fromkeys(("cell", "molecule"), {"team": 0, "lane": 5000}[crew]))


def measured_at(system, jastrow, walkers, device=None, precision=None):
    population = Population(system, jastrow, device or ob.device("cpu"), len(walkers), seed=5, precision=precision)
    population.particles.electrons[...] = np.array(walkers).mT
    population.measure()
    return population


def positions(population):
    return population.particles.electrons.numpy().mT


def log_psi(population):
    return population.logs.numpy().sum(0)


def command(*args):
    return [sys.executable, "-m", "outboard", "qmc", *map(str, args)]


def run(folder, *args, launcher=(), **variables):
    environment = os.environ | {"OUTBOARD_DEVICE": "cpu", "OUTBOARD_VERIFY_IR": "0"} | variables
    return subprocess.run([*launcher, *command(*args)], cwd=folder, env=environment, capture_output=True, text=True)
