"""From a NumPy function to a kernel: the potential of some charges, on a grid. It draws potential.png."""

import math
import timeit

import matplotlib.pyplot as plt
import numpy as np

import outboard as ob

SOFTENING = 1e-3  # added to each squared distance


def potential(x, y, charges):
    """Each row of `charges` is an x, a y and a strength."""
    squares = (x[:, None] - charges[:, 0]) ** 2 + (y[:, None, None] - charges[:, 1]) ** 2
    return (charges[:, 2] / np.sqrt(squares + SOFTENING)).sum(axis=2)


fused = ob.kernel(potential)


@ob.kernel
def looped(x, y, charges):
    field = np.empty((len(y), len(x)))
    for i, j in ob.parallel(len(y), len(x)):
        total = 0.0
        for k in range(len(charges)):
            squared = (x[j] - charges[k, 0]) ** 2 + (y[i] - charges[k, 1]) ** 2
            total += charges[k, 2] / math.sqrt(squared + SOFTENING)
        field[i, j] = total
    return field


device = ob.device()
print(device.description)
host = np.linspace(-1, 1, 301), np.linspace(-1, 1, 203), np.random.default_rng(0).uniform(-1, 1, (199, 3))
arrays = [device.array(each) for each in host]

expected = potential(*host)
for kernel in (fused, looped):
    np.testing.assert_allclose(kernel(*arrays).numpy(), expected, rtol=0, atol=1e-11)  # any order of summing

runs = {
    "NumPy": lambda: potential(*host),
    "fused": lambda: fused(*arrays).numpy(),
    "looped": lambda: looped(*arrays).numpy(),
}
for name, run in runs.items():
    print(f"{name:8}{1e3 * min(timeit.repeat(run, number=1, repeat=3)):6.0f} ms")

figure, axes = plt.subplots(figsize=(5, 4), layout="constrained")
figure.colorbar(axes.contourf(*host[:2], fused(*arrays).numpy(), 30, cmap="RdBu_r", norm=plt.Normalize(-50, 50)))
axes.set(title="The potential of 199 charges", aspect=1, xticks=[-1, 0, 1], yticks=[-1, 0, 1])
figure.savefig("potential.png")

# Try: let `k` run to len(charges) + 1. The IndexError names the line, the index and the size.
