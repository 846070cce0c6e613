"""Loop nests as Numba's users write them, a parallel or a serial loop round a `range`, beside Numba on the same text.

outboard has its default options, so it checks every index. Numba's faster build counts, serial or parallel.
"""

import contextlib
from pathlib import Path

import loop_cases
from measuring import Row, parser_for, report
from patterns import compare, peer

import outboard as ob


def rows(runners, options):
    for case in options.cases or [function.__name__ for function in loop_cases.CASES]:
        times, name = compare(runners, case, options.rounds), f"{case.replace('_', ' ')}, {options.side}×{options.side}"
        yield Row(name, times["outboard"], {"Numba": times.get("Numba")}, 1, threads=options.threads)


def main():
    parser = parser_for(__doc__, rounds=7)
    parser.add_argument("--numba", type=Path, help="a Python that has Numba")
    parser.add_argument("--fast-math", action="store_true", help="let Numba reorder sums, which changes its results")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--side", type=int, default=500, help="an array has its square of float64; at least 32")
    parser.add_argument("--cases", nargs="+")
    options = parser.parse_args()
    ob.set_threads(options.threads)
    loop_cases.prange = ob.parallel
    kernels = {function.__name__: ob.kernel(function) for function in loop_cases.CASES}
    runners = {"outboard": lambda case: [loop_cases.timed(kernels[case], options.side)]}
    with contextlib.ExitStack() as stack:
        if options.numba:
            words = [options.numba, loop_cases.__file__, options.side, "fast" if options.fast_math else "exact"]
            runners["Numba"] = stack.enter_context(peer(words, {"NUMBA_NUM_THREADS": str(options.threads)}))
        report(rows(runners, options), options)


if __name__ == "__main__":
    main()
