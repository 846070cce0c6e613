"""Domain decomposition, under a real `mpirun`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lattice.oracle import distance, noise, ordered_fields, random_angles, random_links
from lattice.support import measured
from launching import mpirun
from runtime.support import environment

from outboard import lattice
from outboard.lattice.capi.session import compiler_flags
from outboard.lattice.geometry.lattice import best_grid

SIZE = 4, 4, 4, 4
QUARK = {"kappa": 0.11, "csw": 1.3}
CASES = {
    "periodic": ({}, QUARK | {"theta": (0.4, -1.1, 2.3), "mu": 0.1}, "cg"),
    "sf": ({"boundary": "sf", "phi_prime": (0.9, 0.1)}, QUARK | {"cf": 0.9}, "gcr"),
    "coarse": ({"cstar": 2}, QUARK | {"charge": 1}, "multigrid"),
    "cstar": ({"boundary": "open", "cstar": 3}, QUARK | {"charge": -2, "u1csw": 1}, "bicgstab"),
}


def on_ranks(count, *command, status=0):
    words = [*mpirun(count), *map(str, command)]
    done = subprocess.run(words, env=environment(OMP_NUM_THREADS=1), capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.parametrize(
    ("size", "ranks", "solver", "grid"),
    [
        ((16, 16, 16, 16), 4, {"method": "bicgstab"}, (4, 1, 1, 1)),
        ((16, 16, 16, 16), 4, {}, (2, 2, 1, 1)),  # 4 sites in t would make aggregates of 2
        ((24, 16, 16, 16), 2, {}, (1, 2, 1, 1)),
        ((24, 16, 16, 16), 2, {"aggregate": (6, 4, 4, 4)}, (2, 1, 1, 1)),
        ((12, 8, 8, 8), 2, {"method": "gcr"}, (1, 2, 1, 1)),
        ((16, 8, 8, 8), 2, {"domain": (16, 8, 4, 4)}, (1, 1, 2, 1)),
        ((12, 4, 4, 4), 3, {"domain": (6, 4, 4, 4)}, (3, 1, 1, 1)),  # the only one
    ],
)
def test_the_default_grid_fits_the_solvers_blocks(size, ranks, solver, grid):
    assert best_grid(size, ranks, lattice.Solver(**solver)) == grid


def test_every_axis_can_be_divided(tmp_path):
    expected = {}
    for name, (boundaries, quark, method) in CASES.items():
        fields = random_links(SIZE, boundaries.get("boundary")), random_angles(SIZE) if "charge" in quark else None
        gauge = lattice.Gauge(*fields, **boundaries, device="cpu")
        lattice.write_gauge(tmp_path / name, gauge)
        eta = noise(3, 2, *gauge.lattice.extents, 4, 3) * gauge.alive().reshape(-1, 1, 1, 1, 1, 1)
        np.save(tmp_path / name, eta)
        expected[name] = lattice.Dirac(gauge, **quark), eta
        expected[name][0].solve(
            eta, method=method, tolerance=0.1, vectors=8
        )  # so that the ranks find its kernels compiled
    alone = {name: measured(dirac) for name, (dirac, _) in expected.items()}
    links = lattice.generate(SIZE, 5.5, sweeps=2, seed=0, device="cpu").gauge.links
    lattice.write_gauge(tmp_path / "untold", lattice.Gauge(*ordered_fields(SIZE, 2), cstar=2, device="cpu"))
    with pytest.raises(SystemExit):  # after the first sweep; the ranks resume from its checkpoint
        options = {"output": tmp_path / "chain", "checkpoint_seconds": 0, "device": "cpu"}
        lattice.generate(SIZE, 5.5, seed=0, advance=sys.exit, **options)
    (tmp_path / "cases.json").write_text(json.dumps(CASES))
    grids = [[2, 2, 1, 1], [1, 1, 2, 2], [1, 2, 2, 1]]
    on_ranks(4, sys.executable, Path(__file__).with_name("ranks_script.py"), tmp_path, json.dumps(grids))
    results = np.load(tmp_path / "results.npz")
    for name, (dirac, eta) in expected.items():
        assert distance(results[f"{name}.measured"], alone[name]) < 1e-7
        if dirac.gauge.angles is None:
            assert (lattice.read_gauge(tmp_path / f"{name}.lime", **CASES[name][0]).links == dirac.gauge.links).all()
        for k in range(len(grids)):
            assert distance(results[f"{name}.{k}.image"], dirac.apply(eta)) < 1e-14
            assert np.linalg.norm(dirac.apply(results[f"{name}.{k}.psi"]) - eta) < 1e-4 * np.linalg.norm(eta)
            written, original = (np.fromfile(tmp_path / file, offset=16) for file in (f"{name}.{k}", name))
            assert np.allclose(written, original, rtol=1e-13, atol=0)
    assert distance(results["links"], links) < 1e-12


def test_one_two_and_four_ranks_give_one_correlator(tmp_path):
    gauge = lattice.Gauge(random_links((8, 4, 4, 6), "open"), device="cpu")
    lattice.write_gauge(tmp_path / "field", gauge)
    alone = lattice.pion(lattice.Dirac(gauge, **QUARK, precision="half"), (5, 3, 0, 5)).correlator
    pion = sys.executable, "-m", "outboard", "lattice", "pion", tmp_path / "field"
    pion += "--kappa=0.11", "--csw=1.3", "--device=cpu"
    for count, flag, grid in ((2, "--domain=8x2x4x6", [1, 2, 1, 1]), (4, "--grid=4x1x1x1", [4, 1, 1, 1])):
        result = json.loads(on_ranks(count, *pion, "--source=5,3,0,5", "--precision=half", "--json", flag).stdout)
        assert result["grid"] == grid and result["correlator"] == pytest.approx(alone, rel=1e-9, abs=0)
    assert "1x1x1x2 does not divide" in on_ranks(2, *pion, "--grid=1x1x1x2", status=2).stderr


def test_a_c_program_with_its_own_mpi_gets_a_solve(tmp_path):
    compiling, linking = compiler_flags()
    source = Path(__file__).with_name("ranks_program.c")
    subprocess.run(["mpicc", *compiling, source, "-o", tmp_path / "program", *linking], check=True)
    mass, momentum = 2 - np.cos(np.pi / 8), np.sin(np.pi / 8)
    printed = np.array(on_ranks(2, tmp_path / "program").stdout.split(), float)
    assert printed == pytest.approx([2, 0, mass / (mass**2 + momentum**2)] * 2, abs=1e-9)


def test_a_c_program_keeps_openqcds_order_of_sites_and_ranks(tmp_path):
    (compiling, linking), files = compiler_flags(), [tmp_path / name for name in ("links", "eta", "early", "late")]
    source = Path(__file__).with_name("openqcd_order_program.c")
    subprocess.run(["mpicc", *compiling, source, "-o", tmp_path / "program", *linking], check=True)
    (links := random_links((8, 4, 4, 4))).tofile(files[0])
    (eta := noise(3, 2, 8, 4, 4, 4, 4, 3)).tofile(files[1])
    on_ranks(2, tmp_path / "program", *files)
    psi = np.concatenate([np.fromfile(file, complex).reshape(2, 4, 4, 4, 4, 4, 3) for file in files[2:]], axis=1)
    assert distance(lattice.Dirac(lattice.Gauge(links, device="cpu"), **QUARK).apply(psi), eta) < 1e-9
