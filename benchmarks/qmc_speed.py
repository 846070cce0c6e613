"""Slater-Jastrow VMC of water beside PyQMC, on one core, in double precision, in alternating runs.

A walker-step moves every electron once and takes one local energy. Each program optimises its own one- and two-body
Jastrow first; that is kept in --work, and not timed. The time to 1 mHa is the walker-steps it needs, at the best rate.
"""

import argparse
import json
import os
import statistics
import subprocess
import warnings
from collections import defaultdict
from pathlib import Path

import outboard as ob
from outboard import qmc

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
TARGET, GOAL = 10, 30
STEPS = 10  # between rebuilds of the determinants, in both programs


def peer(python, *flags):
    command = [python, Path(__file__).with_name("pyqmc_water.py"), qmc.EXAMPLE, *map(str, flags)]
    return subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True).splitlines()[-1].lstrip("-")


def our_trial(jastrow):
    qmc.optimize(qmc.EXAMPLE, output=jastrow, device="cpu")
    run = qmc.vmc(qmc.EXAMPLE, jastrow=jastrow, walkers=64, blocks=4096, device="cpu")
    noise = run.error**2 * run.walkers * run.blocks * run.steps
    return json.dumps({"energy": run.energy, "variance": run.variance, "noise": noise})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has PyQMC, and Numba and JAX for those back ends")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the optimised wave functions")
    parser.add_argument("--backends", nargs="+", choices=["pyscf", "numba", "jax"], default=["pyscf", "numba", "jax"])
    parser.add_argument("--walkers", type=int, nargs="+", default=[500, 1000, 2000, 4000, 8000], help="PyQMC's")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ob.set_threads(1)
    warnings.filterwarnings("ignore", "the run is short")
    options.work.mkdir(parents=True, exist_ok=True)
    jastrow, trials = options.work / "jastrow.json", {n: options.work / f"{n}.json" for n in ("outboard", "PyQMC")}
    for name, path in trials.items():
        if not path.exists():
            path.write_text(our_trial(jastrow) if name == "outboard" else peer(options.python))
    rates = defaultdict(list)
    for _ in range(options.repeats):
        run = qmc.vmc(qmc.EXAMPLE, jastrow=jastrow, blocks=30, steps=STEPS, device="cpu")
        rates["outboard", "cpu", run.walkers].append(run.walker_steps_per_second)
        for backend in options.backends:
            flags = "--trial", trials["PyQMC"], "--backend", backend, "--steps", STEPS, "--walkers", *options.walkers
            for walkers, rate in json.loads(peer(options.python, *flags)).items():
                rates["PyQMC", backend, walkers].append(rate)
    if rates:
        report(rates, {name: json.loads(path.read_text()) for name, path in trials.items()})


def report(rates, trials):
    print(f"{ob.device('cpu').description}\n\n| Program | Back end | Walkers | Walker-steps per second |")
    best = defaultdict(float)
    for (name, backend, walkers), samples in rates.items():
        best[name] = max(best[name], median := statistics.median(samples))
        print(f"| {name} | {backend} | {walkers} | {median:.0f} ({min(samples):.0f} to {max(samples):.0f}) |")
    print("\n| Program | Energy | Variance | Walker-steps to 1 mHa | Seconds to 1 mHa |")
    for name, trial in trials.items():
        steps = trial["noise"] / 1e-3**2
        print(f"| {name} | {trial['energy']:.4f} | {trial['variance']:.3f} | {steps:.3g} | {steps / best[name]:.3g} |")
    print(f"\nRatio of the best rates: {best['outboard'] / best['PyQMC']:.1f}; the target is {TARGET}, the goal {GOAL}")


if __name__ == "__main__":
    main()
