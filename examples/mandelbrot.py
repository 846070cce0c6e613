"""Items that take different paths: how soon each point leaves the Mandelbrot set.

It shows `@ob.func`, complex numbers and an early `return`. NumPy must iterate every point as long as the slowest; the
kernel stops as soon as a vector's worth of neighbours has left.
"""

import timeit

import numpy as np

import outboard as ob

LIMIT = 50


def with_numpy(c):
    z, steps = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for _ in range(LIMIT):
        inside = z.real**2 + z.imag**2 <= 4
        steps += inside
        z = np.where(inside, z * z + c, z)
    return steps


@ob.func
def escape_time(c):
    z = 0j
    for step in range(LIMIT):
        if z.real**2 + z.imag**2 > 4:
            return step
        z = z * z + c
    return LIMIT


@ob.kernel
def mandelbrot(steps, c):
    for i, j in ob.parallel(*c.shape):
        steps[i, j] = escape_time(c[i, j])


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    n = 13 if device.interpreted else 301
    c = np.linspace(-2.1, 0.7, n) + 1j * np.linspace(-1.2, 1.3, n)[:, None]
    steps, points = device.empty(c.shape, np.int32), device.array(c)

    def launch():
        mandelbrot(steps, points)
        device.synchronize()

    launch()
    assert (steps.numpy() == with_numpy(c)).all()

    for name, run in [("NumPy", lambda: with_numpy(c)), ("kernel", launch)]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=3)):8.2f} ms")

# Try: `outboard show examples/mandelbrot.py:mandelbrot --arg "int32[:,:]" --arg "complex128[:,:]"` lists the masks.
