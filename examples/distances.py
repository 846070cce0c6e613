"""A first kernel: the mean distance of points from the origin, in one pass.

It shows `ob.parallel` and a reduction. NumPy needs a temporary array for each step; the kernel reads each point once.
"""

import math
import timeit

import numpy as np

import outboard as ob


def with_numpy(x, y):
    return np.sqrt(x * x + y * y).mean()


@ob.kernel
def mean_distance(x, y):
    total = 0.0
    for i in ob.parallel(len(x)):
        total += math.sqrt(x[i] ** 2 + y[i] ** 2)
    return total / len(x)


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    x, y = np.random.default_rng(0).random((2, 101 if device.interpreted else 1_000_003))
    on_device = device.array(x), device.array(y)

    assert math.isclose(mean_distance(*on_device), with_numpy(x, y), rel_tol=len(x) * 2.0**-52)  # any order of summing

    for name, run in [("NumPy", lambda: with_numpy(x, y)), ("kernel", lambda: mean_distance(*on_device))]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=5)):8.2f} ms")

# Try: also return the largest distance, with `largest = max(largest, ...)`.
