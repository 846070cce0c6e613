"""The time to a residual of 1e-10 in each precision, and the peak memory, for a Gaussian source.

FILE is a gauge field, as from `outboard lattice generate FILE --size 16x16x16x16`. The default couplings give light
quarks at beta 6.0.
"""

import argparse
import resource
import statistics

import numpy as np

from outboard import lattice
from outboard.lattice.reference import gaussian

TARGET = 1.7


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--kappa", type=float, default=0.1342)
    parser.add_argument("--csw", type=float, default=1.769)
    parser.add_argument("--solver", default="bicgstab")
    parser.add_argument("--precisions", nargs="+", default=["double", "single", "half"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device")
    options = parser.parse_args()
    gauge = lattice.read_gauge(options.file, device=options.device)
    source = gaussian(np.random.default_rng(0), *gauge.lattice.local, 4, 3)
    diracs = [lattice.Dirac(gauge, kappa=options.kappa, csw=options.csw, precision=p) for p in options.precisions]
    seconds, facts = [[] for _ in diracs], {}
    for dirac in diracs:
        dirac.solve(source, method=options.solver, tolerance=0.1)  # compiles
    for _ in range(options.rounds):
        for dirac, times in zip(diracs, seconds, strict=True):
            solution = dirac.solve(source, method=options.solver)
            times.append(solution.seconds)
            facts[dirac] = f"{solution.iterations} iterations, residual {solution.residual:.1e}"
    print(f"{'x'.join(map(str, gauge.size))}, {options.solver}, {gauge.device.description}")
    for dirac, times in zip(diracs, seconds, strict=True):
        ratio = statistics.median(seconds[0]) / statistics.median(times)
        verdict = f"; {ratio:.2f} times as fast, target {TARGET}{'' if ratio >= TARGET else ' MISSED'}"
        print(
            f"  {dirac.precision}, {dirac.compression} numbers: {statistics.median(times):.2f} s "
            f"({min(times):.2f} to {max(times):.2f}); {facts[dirac]}{verdict * (dirac is not diracs[0])}"
        )
    print(f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
