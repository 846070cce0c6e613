"""Sparse matrices: conjugate gradients for Poisson's equation on a square grid.

It shows `ob.scan` building a compressed-row matrix on the device, and a whole solver as one kernel, whose reductions
steer its `while` loop. NumPy sweeps the vectors eight times in an iteration; the kernel does so three times.
"""

import timeit

import numpy as np
import scipy.sparse

import outboard as ob

TOLERANCE = 1e-10  # of the residual, relative to b


def with_numpy(matrix, b):
    x, r, p, squared = np.zeros_like(b), b.copy(), b.copy(), b @ b
    while squared > TOLERANCE**2 * (b @ b):
        q = matrix @ p
        length = squared / (p @ q)
        x, r, before = x + length * p, r - length * q, squared
        squared = r @ r
        p = r + squared / before * p
    return x


@ob.struct
class Sparse:
    starts: ob.Array  # row i has the entries from starts[i] to starts[i + 1]
    columns: ob.Array
    values: ob.Array

    def row_times(self, i, x):
        total = 0.0
        for k in range(self.starts[i], self.starts[i + 1]):
            total += self.values[k] * x[self.columns[k]]
        return total


@ob.kernel
def laplacian(lengths, a, side):
    """Without a matrix `a` to fill, it only counts each row's entries."""
    for i, j in ob.parallel(side, side):
        row, count = i * side + j, 0
        for down, right in ((-1, 0), (0, -1), (0, 0), (0, 1), (1, 0)):
            if 0 <= i + down < side and 0 <= j + right < side:
                if a is not None:
                    a.columns[a.starts[row] + count] = row + down * side + right
                    a.values[a.starts[row] + count] = -1 if down or right else 4
                count += 1
        lengths[row] = count


@ob.kernel
def solve(x, a, b, work):
    """Returns the number of iterations."""
    r, p, q, squared = work[0], work[1], work[2], 0.0
    for i in ob.parallel(len(b)):
        x[i], r[i], p[i] = 0, b[i], b[i]
        squared += b[i] ** 2
    enough, iterations = TOLERANCE**2 * squared, 0
    while squared > enough and iterations < 10 * len(b):
        curvature = 0.0
        for i in ob.parallel(len(b)):
            q[i] = a.row_times(i, p)
            curvature += p[i] * q[i]
        before, squared = squared, 0.0
        for i in ob.parallel(len(b)):
            x[i] += before / curvature * p[i]
            r[i] -= before / curvature * q[i]
            squared += r[i] ** 2
        for i in ob.parallel(len(b)):
            p[i] = r[i] + squared / before * p[i]
        iterations += 1
    return iterations


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    side = 5 if device.slow else 61
    lengths, starts = device.empty(side**2, np.uint8), device.zeros(side**2 + 1, np.int64)
    laplacian(lengths, None, side)
    entries = ob.scan(starts[1:], lengths)
    a = Sparse(starts, device.empty(entries, np.int32), device.empty(entries))
    laplacian(lengths, a, side)

    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix, host = scipy.sparse.kronsum(line, line, "csr"), np.random.default_rng(0).normal(size=side**2)
    x, b, work = device.empty(side**2), device.array(host), device.empty((3, side**2))
    solve(x, a, b, work)
    assert np.linalg.norm(matrix @ x.numpy() - host) < 2 * TOLERANCE * np.linalg.norm(host)  # r drifts from b - A x

    for name, run in [("NumPy", lambda: with_numpy(matrix, host)), ("kernel", lambda: solve(x, a, b, work))]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=3)):8.2f} ms")

# Try: pass any struct with a method `row_times`, such as one that applies the stencil and stores no matrix.
