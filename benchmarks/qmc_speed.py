"""Slater-Jastrow VMC of water beside PyQMC, on one core, in double precision.

A walker-step moves every electron once and takes one local energy. Each program optimises its own one- and two-body
Jastrow first; that is kept in --work, and not timed. The time to 1 mHa is the walker-steps it needs, at the best rate.
"""

import json
import os
import warnings
from functools import partial
from pathlib import Path

from measuring import Row, alternate, command, digits, fastest, parser_for, report

import outboard as ob
from outboard import qmc

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
TARGET, GOAL = 10, 30
STEPS, WALKERS = 10, 512  # steps between rebuilds of the determinants, in both programs; outboard's walkers


def peer(python, *flags):
    words = [python.absolute(), Path(__file__).absolute().with_name("pyqmc_water.py"), qmc.EXAMPLE, *flags]
    return command(words, **ONE_THREAD).output.splitlines()[-1].lstrip("-")


def our_trial(jastrow):
    qmc.optimize(qmc.EXAMPLE, output=jastrow, seed=1, device="cpu")
    run = qmc.vmc(qmc.EXAMPLE, jastrow=jastrow, walkers=64, blocks=4096, seed=1, device="cpu")
    noise = run.error**2 * run.walkers * run.blocks * run.steps
    return json.dumps({"energy": run.energy, "variance": run.variance, "noise": noise})


def rows(options):
    jastrow, names = options.work / "jastrow.json", ["outboard", *["PyQMC"] * bool(options.python)]
    trials = {name: options.work / f"{name}.json" for name in names}
    for name, path in trials.items():
        if not path.exists():
            path.write_text(our_trial(jastrow) if name == "outboard" else peer(options.python))

    def ours(walkers=WALKERS, blocks=options.blocks):
        run = qmc.vmc(qmc.EXAMPLE, jastrow=jastrow, walkers=walkers, blocks=blocks, steps=STEPS, seed=1, device="cpu")
        return 1 / run.walker_steps_per_second

    def theirs(backend, walkers):
        flags = "--trial", trials["PyQMC"], "--backend", backend, "--steps", STEPS, "--walkers", walkers
        return 1 / json.loads(peer(options.python, *flags))[str(walkers)]

    settings = [(backend, n) for backend in options.backends for n in options.walkers if options.python]
    runs = {f"{n:,} walkers with {backend}": partial(theirs, backend, n) for backend, n in settings}
    times = alternate({None: ours} | runs, options.rounds)
    seconds = {"outboard": times.pop(None)}
    best, seconds["PyQMC"] = fastest(times)
    notes = [f"goal {GOAL}", *[f"PyQMC has {best}"] * bool(best)]
    for name, path in trials.items():
        trial = json.loads(path.read_text())
        to_accuracy = digits(trial["noise"] / 1e-3**2 * seconds[name].median)
        notes.append(
            f"{name}: energy {trial['energy']:.3f}, variance {trial['variance']:.2f}, {to_accuracy} s to 1 mHa"
        )
    growth = (
        10 * ours(10 * WALKERS, max(2, options.blocks // 5)) / seconds["outboard"].median if options.growth else None
    )
    peers, note = {"PyQMC": seconds["PyQMC"]}, "; ".join(notes)
    yield Row("VMC of water, a walker-step", seconds["outboard"], peers, TARGET, growth=growth, note=note)


def main():
    parser = parser_for(__doc__, rounds=3, growth=True)
    parser.add_argument(
        "python", nargs="?", type=Path, help="one that has PyQMC, and Numba and JAX for those back ends"
    )
    parser.add_argument("--work", type=Path, required=True, help="a folder for the optimised wave functions")
    parser.add_argument("--backends", nargs="+", choices=["pyscf", "numba", "jax"], default=["pyscf", "numba", "jax"])
    parser.add_argument("--walkers", type=int, nargs="+", default=[500, 1000, 2000, 4000, 8000], help="PyQMC's")
    parser.add_argument("--blocks", type=int, default=30, help="outboard's")
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ob.set_threads(1)
    warnings.filterwarnings("ignore", "the run is short")
    options.work = options.work.absolute()
    options.work.mkdir(parents=True, exist_ok=True)
    report(rows(options), options)


if __name__ == "__main__":
    main()
