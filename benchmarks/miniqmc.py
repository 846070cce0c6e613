"""`outboard qmc bench` beside miniQMC: the same flags, walkers, threads and precision.

Give it every build of miniQMC that you have; for each case the fastest is the baseline. A time is for one walker's run.
"""

import json
import re
import sys
from pathlib import Path

from measuring import OUTBOARD, Row, alternate, command, fastest, parser_for, report

BYTES = {"double": 8, "mixed": 4}
TARGET, GOAL, GOAL_WITH_16_WALKERS = 2, 3, 4


class Case:
    def __init__(self, precision, tiling, threads, walkers):
        self.precision, self.threads, self.walkers = precision, threads, walkers
        self.flags, self.megabytes = ["-g", tiling, "-w", walkers, "-t", "coarse"], {}

    def run(self, name, words):
        done = command([*words, *self.flags], OMP_NUM_THREADS=self.threads, OPENBLAS_NUM_THREADS=1, MKL_NUM_THREADS=1)
        self.megabytes[name] = done.megabytes
        return done.output

    def peer(self, binary):
        text = self.run(binary, [binary.absolute()])
        orbitals, table = (int(re.search(rf"{name} = (\d+)", text)[1]) for name in ("splines", "coefficients size"))
        if table != orbitals * 40**3 * BYTES[self.precision]:
            sys.exit(f"{binary} is not a {self.precision}-precision build")
        return (2 * orbitals) ** 3 / float(re.search(r"Total throughput .* = (\S+)", text)[1])

    def ours(self, *more):
        words = [*OUTBOARD, "qmc", "bench", "--device", "cpu", "--precision", self.precision, "--json", *more]
        self.result = json.loads(self.run(None, words))
        return self.result["seconds"]["total"] / self.walkers

    def table_bytes(self):
        """What a walker reads for its moves and its start. Quadrature points find most of their rows in the cache."""
        electrons = self.result["electrons"]
        return (self.result["counts"]["moves"] / self.walkers + electrons) * 64 * electrons / 2 * BYTES[self.precision]


def compare(precision, tiling, threads, options):
    walkers = threads * options.walkers_per_thread
    case, larger = (Case(precision, tiling, threads, count) for count in (walkers, 10 * walkers))
    runs = {binary: lambda binary=binary: case.peer(binary) for binary in getattr(options, precision)}
    times = alternate(runs | {None: case.ours}, options.rounds)
    ours = times.pop(None)
    best, theirs = fastest(times)
    memory = f"{case.megabytes[None]:.0f} MB" + (f" against {case.megabytes[best]:.0f}" if best else "")
    return Row(
        f"QMC {tiling}, {precision}, {walkers} walker{'s' * (walkers > 1)}, {threads} thread{'s' * (threads > 1)}",
        ours,
        {"miniQMC": theirs},
        target=TARGET,
        threads=threads,
        bytes=case.table_bytes(),
        model=f"{case.table_bytes() / 1e6:,.0f} MB: 64 rows of the table a move",
        growth=10 * larger.ours() / ours.median if options.growth else None,
        note=f"goal {GOAL_WITH_16_WALKERS if options.walkers_per_thread >= 16 else GOAL}; {memory}",
    )


def rows(options):
    precisions = options.precisions or [name for name in BYTES if getattr(options, name)] or list(BYTES)
    for precision in precisions if not options.no_check else ():  # checks the answer, and fills the kernel cache
        Case(precision, options.tilings[0], 1, 1).ours("--check")
    for tiling in options.tilings:
        for precision in precisions:
            for threads in options.threads:
                yield compare(precision, tiling, threads, options)


def main():
    parser = parser_for(__doc__, rounds=5, growth=True)
    for precision in BYTES:
        parser.add_argument(f"--{precision}", nargs="+", type=Path, default=[], metavar="MINIQMC")
    parser.add_argument("--precisions", nargs="+", choices=BYTES, help="by default, those for which there is a build")
    parser.add_argument("--tilings", nargs="+", default=["2 1 1", "1 1 1", "2 2 1"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--walkers-per-thread", type=int, default=1)
    parser.add_argument("--no-check", action="store_true", help="do not check outboard's answer first")
    options = parser.parse_args()
    report(rows(options), options)


if __name__ == "__main__":
    main()
