"""Teams: the softmax of each row of a matrix.

It shows `ob.teams`, `ob.lanes` and `ob.scratch`. NumPy sweeps the whole matrix five times; a team keeps one row close,
so the matrix is read once and written once.
"""

import math
import timeit

import numpy as np

import outboard as ob


def with_numpy(a):
    weights = np.exp(a - a.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@ob.kernel
def softmax(out, a):
    columns = a.shape[1]
    for row in ob.teams(a.shape[0]):
        weights = ob.scratch(columns, a.dtype)
        largest, total = -math.inf, 0.0
        for j in ob.lanes(columns):
            largest = max(largest, a[row, j])
        for j in ob.lanes(columns):
            weights[j] = math.exp(a[row, j] - largest)
            total += weights[j]
        for j in ob.lanes(columns):
            out[row, j] = weights[j] / total


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    host = np.random.default_rng(0).normal(size=(3, 37) if device.interpreted else (1001, 781))
    a, out = device.array(host), device.empty(host.shape)

    def launch():
        softmax(out, a)
        device.synchronize()

    launch()
    np.testing.assert_allclose(out.numpy(), with_numpy(host), rtol=host.shape[1] * 2.0**-52)  # any order of summing

    for name, run in [("NumPy", lambda: with_numpy(host)), ("kernel", launch)]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=5)):8.2f} ms")

# Try: make both arrays float32. The kernel needs no change, and each vector holds twice as many lanes.
