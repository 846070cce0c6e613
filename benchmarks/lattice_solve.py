"""The time to a residual of 1e-10 in each precision, for a Gaussian source. The first precision is the others' peer.

FILE is a gauge field. Without it, one is generated at beta 6.0 and kept in --work. The default couplings give light
quarks there.
"""

from functools import partial
from pathlib import Path

import numpy as np
from measuring import Row, alternate, parser_for, report

import outboard as ob
from outboard import lattice
from outboard.lattice.dirac.reference import gaussian

TARGET = 1.7


def generated(work, size, device=None):
    """The file of a quenched field at beta 6.0, which is made once."""
    if not (path := work / f"beta6_{'x'.join(map(str, size))}.cnfg").exists():
        lattice.write_gauge(
            path, lattice.generate(size, 6.0, sweeps=50, overrelaxations=1, seed=0, device=device).gauge
        )
    return path


def rows(options):
    path = options.file or generated(options.work, (options.side,) * 4, options.device)
    gauge, facts = lattice.read_gauge(path, device=options.device), {}
    source = gaussian(np.random.default_rng(0), *gauge.lattice.local, 4, 3)
    diracs = [lattice.Dirac(gauge, kappa=options.kappa, csw=options.csw, precision=p) for p in options.precisions]

    def solve(dirac):
        solution = dirac.solve(source, method=options.solver)
        facts[dirac] = f"{solution.iterations} iterations; residual {solution.residual:.1e}"
        return solution.seconds

    for dirac in diracs:
        dirac.solve(source, method=options.solver, tolerance=0.1)  # compiles
    for dirac, seconds in (times := alternate({d: partial(solve, d) for d in diracs}, options.rounds)).items():
        yield Row(
            f"Solve {'x'.join(map(str, gauge.size))}, {options.solver}, {dirac.precision}",
            seconds,
            {} if dirac is diracs[0] else {f"our {diracs[0].precision}": times[diracs[0]]},
            TARGET,
            threads=gauge.device.threads,
            note=f"{facts[dirac]}; links of {dirac.compression} numbers",
        )


def main():
    parser = parser_for(__doc__, rounds=3)
    parser.add_argument("file", nargs="?", metavar="FILE")
    parser.add_argument("--work", type=Path, default=Path())
    parser.add_argument("--side", type=int, default=16, help="of the generated field")
    parser.add_argument("--kappa", type=float, default=0.1342)
    parser.add_argument("--csw", type=float, default=1.769)
    parser.add_argument("--solver", default="bicgstab")
    parser.add_argument("--precisions", nargs="+", default=["double", "single", "half"])
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    ob.set_threads(options.threads)
    report(rows(options), options)


if __name__ == "__main__":
    main()
