"""PyQMC's side of qmc_speed.py, which runs it under PyQMC's own interpreter. It prints one line of JSON."""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyqmc.api as pyq
from pyqmc.method import sample_many


class Recorder(pyq.EnergyAccumulator):
    """Keeps each walker's energies. Walkers are independent, so their means give a precise error bar."""

    def __init__(self, mol):
        super().__init__(mol)
        self.energies = []

    def avg(self, configs, wf):
        self.energies.append(self(configs, wf)["total"])
        return {"total": self.energies[-1].mean()}


def wave_function(mol, mf, backend):
    if backend == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        if not mol.cart:  # it takes only a Cartesian basis, which holds the same orbitals
            mf.mo_coeff, mol.cart = mol.cart2sph_coeff() @ mf.mo_coeff, True
        return pyq.generate_wf(mol, mf, jax=True)
    return pyq.generate_wf(mol, mf, slater_kws={"evaluate_orbitals_with": backend})


def optimise(mol, mf):
    """Then, at each time step: the energy, the variance, and the squared error times the number of walker-steps."""
    (wf, free), walkers, found = wave_function(mol, mf, "pyscf"), pyq.initial_guess(mol, 1000), []
    sample_many.sample_overlap = partial(sample_many.sample_overlap, nblocks=1)  # it has no option, and ten are slow
    options = {"vmcoptions": {"nblocks": 1, "nsteps_per_block": 6}, "warmup_options": {"nblocks": 2}, "npts": 8}
    pyq.line_minimization(wf, walkers, pyq.gradient_generator(mol, wf, free), max_iterations=12, **options)
    for time_step in (0.25, 0.5):
        pyq.vmc(wf, walkers, tstep=time_step, nblocks=1)
        pyq.vmc(wf, walkers, tstep=time_step, nblocks=6, accumulators={"energy": (recorder := Recorder(mol))})
        energies = np.array(recorder.energies)
        noise = energies.mean(0).var() * len(energies)
        found.append({"time_step": time_step, "energy": energies.mean(), "variance": energies.var(), "noise": noise})
    parameters = {name: wf.parameters[name].tolist() for name in free if name.startswith("wf2")}
    return min(found, key=lambda row: row["noise"]) | {"parameters": parameters}


def rates(mol, mf, backend, counts, trial, steps):
    wf, found = wave_function(mol, mf, backend)[0], {}
    for name, values in trial["parameters"].items() if backend != "jax" else ():  # JAX's are laid out otherwise
        wf.parameters[name] = np.array(values)
    settled = pyq.vmc(wf, pyq.initial_guess(mol, min(counts)), nblocks=1)[1]
    for count in counts:
        walkers = pyq.initial_guess(mol, count)
        walkers.configs[:] = np.resize(settled.configs, walkers.configs.shape)
        options = {"tstep": trial["time_step"], "nblocks": 1, "accumulators": {"energy": pyq.EnergyAccumulator(mol)}}
        if backend != "pyscf":  # compile
            pyq.vmc(wf, walkers, nsteps_per_block=1, **options)
        began = time.perf_counter()
        pyq.vmc(wf, walkers, nsteps_per_block=steps, **options)
        found[count] = count * steps / (time.perf_counter() - began)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--trial", type=Path, help="the output of an earlier run without this flag; time it")
    parser.add_argument("--backend", default="pyscf")
    parser.add_argument("--walkers", type=int, nargs="+")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    np.random.seed(1)
    mol, mf = pyq.recover_pyscf(options.checkpoint)
    if options.trial:
        trial = json.loads(options.trial.read_text())
        print(json.dumps(rates(mol, mf, options.backend, options.walkers, trial, options.steps)))
    else:
        print(json.dumps(optimise(mol, mf)))


if __name__ == "__main__":
    main()
