"""A stencil: heat spreading through a plate whose edges are held at zero.

It shows a loop over two extents, and time steps inside one kernel. NumPy makes five temporary plates at each step; the
kernel reads one and writes one.
"""

import timeit

import numpy as np

import outboard as ob

RATE = 0.2  # diffusivity × time step / spacing²; the scheme is stable up to 1/4


def with_numpy(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += RATE * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
    return u


@ob.kernel
def diffuse(plates, steps):
    """The two plates take turns, so the result is plates[steps % 2]."""
    for step in range(steps):
        old, new = plates[step % 2], plates[1 - step % 2]
        for row, column in ob.parallel(old.shape[0] - 2, old.shape[1] - 2):
            i, j = row + 1, column + 1
            new[i, j] = old[i, j] + RATE * (
                old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1] - 4 * old[i, j]
            )


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    shape, steps = ((7, 11), 3) if device.slow else ((301, 403), 51)
    host = np.outer(*(np.sin(np.linspace(0, np.pi, n)) for n in shape))
    plates = device.array([host, host])

    def launch():
        diffuse(plates, steps)
        device.synchronize()

    launch()
    decay = 1 - RATE * sum(2 - 2 * np.cos(np.pi / (n - 1)) for n in shape)  # the slowest mode keeps its shape
    np.testing.assert_allclose(plates[steps % 2].numpy(), host * decay**steps, rtol=0, atol=steps * 2.0**-50)

    for name, run in [("NumPy", lambda: with_numpy(host, steps)), ("kernel", launch)]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=3)):8.2f} ms")

# Try: give `ob.parallel` a `tile=(16, 256)`. It pays once three rows of the plate no longer fit in the cache.
