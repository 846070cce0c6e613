"""Monte Carlo that repeats exactly: where random walkers in a plane end up.

It shows `ob.random`, a struct and an atomic. NumPy stores every step of every walker; the kernel stores none, and gives
the same histogram on any device and at any thread count.
"""

import timeit

import numpy as np

import outboard as ob

STEPS, BINS = 20, 8


def with_numpy(walkers):
    ends = np.random.default_rng(0).normal(size=(walkers, STEPS, 2)).sum(axis=1)
    return np.bincount(np.minimum((ends**2).sum(axis=1) // STEPS, BINS - 1).astype(int))


@ob.struct
class Point:
    x: float
    y: float

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


@ob.kernel
def walk(histogram, walkers, seed):
    for i in ob.parallel(walkers):
        p = Point(0.0, 0.0)
        for step in range(STEPS):
            p += Point(ob.random.normal(seed, i, 2 * step), ob.random.normal(seed, i, 2 * step + 1))
        ob.atomic_add(histogram, min(int((p.x**2 + p.y**2) / STEPS), BINS - 1), 1)


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    walkers = 3 if device.interpreted else 100_003

    def launch():
        histogram = device.zeros(BINS, np.int64)
        walk(histogram, walkers, 1)
        return histogram.numpy()

    # r² / STEPS is exponential with mean 2, and each count is within 5 standard deviations of its share.
    expected = walkers * -np.diff([*np.exp(-np.arange(BINS) / 2), 0])
    assert (abs(launch() - expected) < 5 * np.sqrt(expected)).all()

    for name, run in [("NumPy", lambda: with_numpy(walkers)), ("kernel", launch)]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=2)):8.2f} ms")

# Try: print the histogram, and run with OMP_NUM_THREADS=1 and then 2.
