"""PyQMC's side of the `peer` check of qmc_accuracy.py, which runs it under PyQMC's own interpreter.

Its Jastrow is fitted to outboard's, so that both project from nearly the same function. It prints one line of JSON.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyqmc.api as pyq
from pyscf.lib import chkfile
from pyscf.pbc.scf import KRHF
from scipy.interpolate import BSpline


def fitted(functions, cutoff, cusp, p):
    """Coefficients for −u, over the functions' whole range. With a cusp, the first function keeps it."""
    h, r = cutoff / 11, np.linspace(0.02, functions[0].parameters["rcut"], 200, endpoint=False)
    u = BSpline(h * np.arange(-3, 15), [p[1] - 2 * h * cusp, *p, 0, 0, 0], 3)(np.minimum(r, cutoff))
    design = np.array([function.value(None, r) for function in functions]).T
    if not cusp:
        return np.linalg.lstsq(design, -u)[0]
    return np.r_[cusp, np.linalg.lstsq(design[:, 1:], -u - cusp * design[:, 0])[0]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("jastrow", type=Path)
    parser.add_argument("time_step", type=float)
    parser.add_argument("walkers", type=int)
    parser.add_argument("blocks", type=int)
    options = parser.parse_args()
    np.random.seed(1)
    (mol, mf), ours = pyq.recover_pyscf(options.checkpoint), json.loads(options.jastrow.read_text())
    if hasattr(mol, "a"):  # PyQMC takes the k-points' axis for the spin's
        mf = KRHF(mol)
        vars(mf).update(chkfile.load(options.checkpoint, "scf"))
    pairs, ions = ours["electron_electron"], ours["electron_ion"]
    wf = pyq.generate_wf(mol, mf, jastrow_kws={"rcut": pairs["cutoff"], "cusp_gamma": 4})[0]
    factor = wf.wf_factors[1]
    for column, (name, cusp) in enumerate([("parallel", -0.25), ("antiparallel", -0.5), ("parallel", -0.25)]):
        factor.parameters["bcoeff"][:, column] = fitted(
            factor.b_basis.basis_functions, pairs["cutoff"], cusp, pairs[name]
        )
    for a, element in enumerate(mol.elements):
        factor.parameters["acoeff"][a] = fitted(factor.a_basis.basis_functions, ions["cutoff"], 0, ions[element])[
            :, None
        ]
    walkers, energy = pyq.initial_guess(mol, options.walkers), {"energy": pyq.EnergyAccumulator(mol)}
    steps = round(0.1 / options.time_step)
    found = pyq.rundmc(
        wf,
        walkers,
        tstep=options.time_step,
        nblocks=options.blocks,
        nsteps_per_block=steps,
        accumulators=energy,
        vmc_warmup=2,
    )[0]
    print(json.dumps({"energies": found["energytotal"].real.tolist(), "weights": found["weight"].tolist()}))


if __name__ == "__main__":
    main()
