"""Run by test_ranks.py on every rank: each case of `folder/cases.json` on each grid, from and to files."""

import json
import sys
from pathlib import Path

import numpy as np
from support import galerkin_error, measured

import outboard as ob
from outboard import lattice

folder, grids = Path(sys.argv[1]), json.loads(sys.argv[2])
results = {}
for name, (boundaries, quark, method) in json.loads((folder / "cases.json").read_text()).items():
    for k, grid in enumerate(grids):
        gauge = lattice.read_gauge(folder / name, grid=grid, device="cpu", **boundaries)
        assert gauge.links.size * ob.ranks().size == 36 * gauge.lattice.volume
        lattice.write_gauge(folder / f"{name}.{k}", gauge)
        dirac = lattice.Dirac(gauge, **quark)
        eta = np.load(folder / f"{name}.npy")
        results[f"{name}.{k}.image"] = dirac.apply(eta)
        solution = dirac.solve(eta, method=method, tolerance=1e-4, vectors=8)
        results[f"{name}.{k}.psi"] = solution.psi
        if method == "multigrid":
            assert solution.method == method and galerkin_error(dirac) < 1e-4
    results[f"{name}.measured"] = measured(dirac)
    if gauge.angles is None:
        lattice.write_gauge(folder / f"{name}.lime", gauge)
for grid in [*grids, [1, 4, 1, 1]]:  # the last fits only the doubled lattice
    assert lattice.read_gauge(folder / "untold", grid=grid, device="cpu").lattice.cstar == 2
chain = lattice.generate((4, 4, 4, 4), 5.5, sweeps=2, output=folder / "chain", checkpoint_seconds=0, device="cpu")
results["links"] = chain.gauge.lattice.assemble(chain.gauge.links)
if ob.ranks().rank == 0:
    np.savez(folder / "results.npz", **results)
