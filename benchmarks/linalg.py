"""Batched Cholesky, LU and matmul beside NumPy's stacked calls, and a team's matmul beside OpenBLAS, in float64.

NumPy has no `lu`, so that peer is SciPy's; `slogdet`, NumPy's only bare LU, is timed too and left out of the mean.
Every call allocates its results, on both sides. The stacked calls use one thread. The team is timed if
OPENBLAS_NUM_THREADS is 1.
"""

import os
from functools import partial

import numpy as np
import scipy.linalg
from measuring import Row, alternate, mean_of, parser_for, report, stopwatch

import outboard as ob

ELEMENTS = 2**18  # in a batch
CASES = {
    "cholesky": (lambda a, b: [ob.linalg.cholesky(a)], lambda a, b: [np.linalg.cholesky(a)]),
    "lu": (lambda a, b: ob.linalg.lu(b), lambda a, b: scipy.linalg.lu(b, check_finite=False)),
    "slogdet": (lambda a, b: ob.linalg.slogdet(b), lambda a, b: np.linalg.slogdet(b)),
    "matmul": (lambda a, b: [ob.linalg.matmul(a, b)], lambda a, b: [a @ b]),
}
FLOPS = {"cholesky": (1 / 3, "n³/3"), "lu": (2 / 3, "2n³/3"), "slogdet": (2 / 3, "2n³/3"), "matmul": (2, "2n³")}
TARGET, TEAM_TARGET = 5, 0.8


@ob.kernel
def update(c, a, b):
    for _ in ob.teams(1):
        ob.linalg.matmul(a, b, c, alpha=-1, beta=1)


@ob.kernel
def product(c, a, b):
    for _ in ob.teams(1):
        ob.linalg.matmul(a, b, c)


def batched(device, name, n, options):
    b = np.random.default_rng(n).normal(size=(3 if device.slow else ELEMENTS // n**2, n, n))
    host, (ours, theirs) = (b @ b.swapaxes(1, 2) + n * np.eye(n), b), CASES[name]
    given = [device.array(array) for array in host]
    for found, expected in zip(ours(*given), theirs(*host), strict=True):
        np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=1e-10)
    watch = partial(stopwatch, wait=device.synchronize, per=len(b))
    times = alternate({"ours": watch(partial(ours, *given)), "theirs": watch(partial(theirs, *host))}, options.rounds)
    row = Row(f"{name} {n}×{n}, a matrix", times["ours"], {"SciPy" if name == "lu" else "NumPy": times["theirs"]})
    row.threads, row.flops, row.model = device.threads, FLOPS[name][0] * n**3, f"{FLOPS[name][1]} flops"
    if options.growth:
        more = [device.array(np.tile(array, (10, 1, 1))) for array in host]
        times = alternate({1: watch(partial(ours, *given)), 10: watch(partial(ours, *more))}, 5)
        row.growth = times[10].median / times[1].median
    return row


def in_a_team(device, rounds):
    rng = np.random.default_rng(0)
    c, a, b = (device.array(rng.normal(size=shape)) for shape in [(384, 384), (384, 32), (32, 384)])
    transposed = [np.asarray(array).T for array in (b, a, c)]
    product(c, a, b)
    np.testing.assert_allclose(c.numpy(), a.numpy() @ b.numpy(), rtol=0, atol=1e-12)
    for name, ours, alpha, beta in [("C = A B", product, 1, 0), ("C -= A B", update, -1, 1)]:
        theirs = partial(scipy.linalg.blas.dgemm, alpha, *transposed[:2], beta, transposed[2], overwrite_c=True)
        times = alternate({"ours": stopwatch(partial(ours, c, a, b)), "OpenBLAS": stopwatch(theirs)}, 20 * rounds)
        name = f"{name} in a team, 384×384×32"
        yield Row(name, times.pop("ours"), times, TEAM_TARGET, flops=2 * 384 * 384 * 32, model="2mnk flops")


def rows(options):
    device, counted = ob.device(options.device), []
    for name in CASES:
        for n in options.sizes:
            yield (row := batched(device, name, n, options))
            counted += [row] * (name != "slogdet")
    yield mean_of("cholesky, lu and matmul, geometric mean", counted, target=TARGET)
    if device.name == "cpu" and os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        yield from in_a_team(device, options.rounds)


def main():
    parser = parser_for(__doc__, rounds=9, growth=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 8, 16, 32])
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    ob.set_threads(options.threads)
    report(rows(options), options)


if __name__ == "__main__":
    main()
