"""The functions of loops.py, which both compilers take as they stand. Each side says what `prange` is."""

import math
import sys
import time

import numpy as np

prange = range


def scale_rows(out, a, b):
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * b[i, 0] + b[i, j]


def jacobi(out, a, b):
    for row in prange(a.shape[0] - 2):
        i = row + 1
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def product_by_rows(out, a, b):
    for i in prange(32):
        for j in range(b.shape[1]):
            out[i, j] = 0.0
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += factor * b[k, j]


def product_by_sums(out, a, b):
    for i in prange(32):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def row_sums(out, a, b):
    for i in prange(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] * b[0, j]
        out[0, i] = total


def row_counts(out, a, b):
    for i in prange(a.shape[0]):
        count = 0
        for j in range(a.shape[1]):
            if a[i, j] > b[i, j]:
                count += 1
        out[0, i] = count


def softmax(out, a, b):
    for i in prange(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            out[i, j] = math.exp(a[i, j])
            total += out[i, j]
        for j in range(a.shape[1]):
            out[i, j] /= total


def periodic_stencil(out, a, b):
    n, m = a.shape
    for i in prange(n):
        for j in range(m):
            out[i, j] = a[(i - 1) % n, j] + a[(i + 1) % n, j] + a[i, (j - 1) % m] + a[i, (j + 1) % m] - 4 * a[i, j]


def tridiagonal_rows(out, a, b):
    for i in prange(a.shape[0]):
        ratios = np.empty(a.shape[1])
        ratios[0], out[i, 0] = 0.25, b[i, 0] / 4
        for j in range(1, a.shape[1]):
            ratios[j] = 1 / (4 - a[i, j] * ratios[j - 1])
            out[i, j] = (b[i, j] - a[i, j] * out[i, j - 1]) * ratios[j]
        for j in range(a.shape[1] - 2, -1, -1):
            out[i, j] -= ratios[j] * out[i, j + 1]


def serial_cheapest_path(out, a, b):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1]):
            out[i, j] = a[i, j] + min(out[i - 1, j], out[i, j - 1], out[i - 1, j - 1])


def serial_sweep(out, a, b):
    for i in range(1, a.shape[0]):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 0.3 * (out[i - 1, j - 1] + out[i - 1, j + 1]) + a[i, j]


def serial_elimination(out, a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = a[i, j]
    for k in range(16):
        for i in range(k + 1, a.shape[0]):
            for j in range(k + 1, a.shape[1]):
                out[i, j] -= 0.01 * out[i, k] * out[k, j]


CASES = scale_rows, jacobi, product_by_rows, product_by_sums, row_sums, row_counts, softmax
CASES += periodic_stencil, tridiagonal_rows, serial_cheapest_path, serial_sweep, serial_elimination


def timed(function, side):
    """The least seconds of a few calls, and a checksum."""
    a, b = np.random.default_rng(0).random((2, side, side))
    out, seconds = np.zeros((side, side)), []
    for _ in range(20):
        began = time.perf_counter()
        function(out, a, b)
        seconds.append(time.perf_counter() - began)
    return min(seconds), float(out.sum())


def serve_numba(side, fastmath):
    global prange
    import numba

    prange, options = numba.prange, {"error_model": "numpy", "fastmath": fastmath}
    ways = {f.__name__: [numba.njit(f, parallel=is_on, **options) for is_on in (False, True)] for f in CASES}
    for line in sys.stdin:
        versions = ways[line.strip()][: 1 if line.startswith("serial") else 2]
        print(*(number for version in versions for number in timed(version, side)), flush=True)


if __name__ == "__main__":
    serve_numba(int(sys.argv[1]), sys.argv[2] == "fast")
