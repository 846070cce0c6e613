"""Batched Cholesky, LU and matmul beside NumPy's stacked calls, and a team's matmul beside OpenBLAS, in float64.

NumPy has no `lu`, so that peer is SciPy's; `slogdet`, NumPy's only bare LU, is timed too and left out of the mean.
Every call allocates its results, on both sides.
"""

import argparse
import json
import os
import statistics
import time

import numpy as np
import scipy.linalg

import outboard as ob

ELEMENTS = 2**18  # in a batch
CASES = {
    "cholesky": (lambda a, b: [ob.linalg.cholesky(a)], lambda a, b: [np.linalg.cholesky(a)]),
    "lu": (lambda a, b: ob.linalg.lu(b), lambda a, b: scipy.linalg.lu(b, check_finite=False)),
    "slogdet": (lambda a, b: ob.linalg.slogdet(b), lambda a, b: np.linalg.slogdet(b)),
    "matmul": (lambda a, b: [ob.linalg.matmul(a, b)], lambda a, b: [a @ b]),
}


@ob.kernel
def update(c, a, b):
    for _ in ob.teams(1):
        ob.linalg.matmul(a, b, c, alpha=-1, beta=1)


@ob.kernel
def product(c, a, b):
    for _ in ob.teams(1):
        ob.linalg.matmul(a, b, c)


def medians(device, rounds, *runs):
    """They take turns, and the second of two calls counts."""
    seconds = [[] for _ in runs]
    for _ in range(rounds):
        for run, times in zip(runs, seconds, strict=True):
            run()
            device.synchronize()
            began = time.perf_counter()
            run()
            device.synchronize()
            times.append(time.perf_counter() - began)
    return list(map(statistics.median, seconds))


def batched(device, name, n, rounds):
    """Seconds for each matrix: ours, and the peer's."""
    b = np.random.default_rng(n).normal(size=(3 if device.slow else ELEMENTS // n**2, n, n))
    host, (ours, theirs) = (b @ b.swapaxes(1, 2) + n * np.eye(n), b), CASES[name]
    given = [device.array(array) for array in host]
    for found, expected in zip(ours(*given), theirs(*host), strict=True):
        np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=1e-10)
    return [seconds / len(b) for seconds in medians(device, rounds, lambda: ours(*given), lambda: theirs(*host))]


def in_a_team(device, rounds):
    """Gflop/s at 384 x 384 x 32, on one thread: ours and OpenBLAS's, for C = A B and for C -= A B."""
    rng = np.random.default_rng(0)
    c, a, b = (device.array(rng.normal(size=shape)) for shape in [(384, 384), (384, 32), (32, 384)])
    transposed = [np.asarray(array).T for array in (b, a, c)]
    product(c, a, b)
    np.testing.assert_allclose(c.numpy(), a.numpy() @ b.numpy(), rtol=0, atol=1e-12)
    for name, ours, alpha, beta in [("C = A B", product, 1, 0), ("C -= A B", update, -1, 1)]:

        def theirs(alpha=alpha, beta=beta):
            scipy.linalg.blas.dgemm(alpha, *transposed[:2], beta, transposed[2], overwrite_c=True)

        times = medians(device, 20 * rounds, lambda ours=ours: ours(c, a, b), theirs)
        yield name, *(2e-9 * 384 * 384 * 32 / seconds for seconds in times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 8, 16, 32])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    device = ob.device(options.device)
    found = {f"{name} {n}": batched(device, name, n, options.rounds) for name in CASES for n in options.sizes}
    mean = statistics.geometric_mean(theirs / ours for case, (ours, theirs) in found.items() if "slogdet" not in case)
    if options.json:
        print(json.dumps({"seconds": found, "geometric_mean": mean}))
        return
    blas_threads = os.environ.get("OPENBLAS_NUM_THREADS", "unset")
    print(f"{device.description}; OPENBLAS_NUM_THREADS {blas_threads}; ns a matrix: outboard, the peer, and the ratio")
    for case, (ours, theirs) in found.items():
        print(f"{case:12}{1e9 * ours:9.1f}{1e9 * theirs:9.1f}{theirs / ours:7.2f}")
    print(f"geometric mean {mean:.2f}")
    if device.name == "cpu" and blas_threads == "1":
        for name, ours, theirs in in_a_team(device, options.rounds):
            print(f"{name} in a team: {ours:.1f} Gflop/s, OpenBLAS {theirs:.1f}, share {ours / theirs:.0%}")


if __name__ == "__main__":
    main()
