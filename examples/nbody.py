"""Structs and reductions: one leapfrog step of bodies under their own gravity.

It shows a struct with operators as an array's element, and a sum and a maximum with its place in one loop. NumPy holds
all n² separations at once; an item keeps its body's sum in registers.
"""

import math
import timeit

import numpy as np

import outboard as ob

SOFTENING = 0.01  # added to each squared distance, which also makes a body's pull on itself zero


def with_numpy(x, v, mass, dt):
    x = x + 0.5 * dt * v
    apart = x[None] - x[:, None]
    v = v + dt * np.einsum("ijk,ij->ik", apart, mass * ((apart**2).sum(axis=2) + SOFTENING) ** -1.5)
    return x + 0.5 * dt * v, v


@ob.struct
class Vec:
    x: float
    y: float
    z: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __mul__(self, factor):
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def squared(self):
        return self.x**2 + self.y**2 + self.z**2


@ob.kernel
def step(x, v, mass, dt):
    """Drift, kick, drift. Returns the total momentum and the fastest body."""
    for i in ob.parallel(len(x)):
        x[i] += v[i] * (0.5 * dt)
    for i in ob.parallel(len(x)):
        pull, back = Vec(0.0, 0.0, 0.0), x[i] * -1
        for j in range(len(x)):
            apart = x[j] + back
            squared = apart.squared() + SOFTENING
            pull += apart * (mass[j] / (squared * math.sqrt(squared)))
        v[i] += pull * dt
    momentum, fastest = Vec(0.0, 0.0, 0.0), (0.0, -1)
    for i in ob.parallel(len(x)):
        x[i] += v[i] * (0.5 * dt)
        momentum += v[i] * mass[i]
        fastest = max(fastest, (v[i].squared(), i))
    return momentum, fastest[1]


if __name__ == "__main__":
    device = ob.device()
    print(device.description)
    rng, n = np.random.default_rng(0), 13 if device.slow else 501
    host = rng.normal(size=(n, 3)), rng.normal(size=(n, 3)), rng.random(n) / n
    x, v = (device.array([Vec(*row) for row in rows]) for rows in host[:2])
    mass = device.array(host[2])

    momentum, fastest = step(x, v, mass, 0.1)
    new_x, new_v = with_numpy(*host, 0.1)
    tolerance = {"rtol": 0, "atol": n * 2.0**-50}  # any order of summing
    np.testing.assert_allclose(x.numpy().tolist(), new_x, **tolerance)
    np.testing.assert_allclose([momentum.x, momentum.y, momentum.z], host[2] @ host[1], **tolerance)  # it is conserved
    assert fastest == (new_v**2).sum(axis=1).argmax()

    for name, run in [("NumPy", lambda: with_numpy(*host, 0.1)), ("kernel", lambda: step(x, v, mass, 0.1))]:
        print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=3)):8.2f} ms")

# Try: give each body a team, and sum over `ob.lanes(len(x))`. That fills a GPU with far fewer bodies.
