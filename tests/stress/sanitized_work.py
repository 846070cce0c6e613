"""A little of each kind of code that outboard builds. Its last launch reads past an array, and must be caught."""

from pathlib import Path

import numpy as np

import outboard as ob
from outboard import neutron


@ob.kernel
def shuffle(out, x, order):
    total = 0.0
    for i in ob.parallel(len(order)):
        if order[i] % 3:
            out[i] = x[order[i]] + x[i]
        total += out[i]
    return total


@ob.kernel
def reverse_rows(a):
    for row in ob.teams(len(a)):
        copy = ob.scratch(a.shape[1], np.int32)
        for j in ob.lanes(a.shape[1]):
            copy[j] = a[row, j]
        for j in ob.lanes(a.shape[1]):
            a[row, j] = copy[a.shape[1] - 1 - j]


@ob.kernel
def noisy_transpose(out, a):
    """With a draw, work on the last vector of a row is hoisted, though whole vectors may leave it no lane."""
    for team in ob.teams(1):
        for i, j in ob.lanes(len(a), len(a)):
            out[i, j] = a[j, i] + ob.random.uniform(team, j)


def launch(device, n):
    x, order = np.arange(n, dtype=np.float32) % 8, np.random.default_rng(n).permutation(n)
    total = shuffle(device.zeros(n, np.float32), device.array(x), device.array(order))
    assert total == (x[order] + x)[order % 3 != 0].sum()
    a = device.array(columns := np.arange(7 * n, dtype=np.int32).reshape(n, 7))
    reverse_rows(a.T)
    assert (a.numpy() == columns[::-1]).all()


ob.set_threads(3)
for n in (1, 15, 17, 131, 100_003):
    launch(ob.device("cpu"), n)
noisy_transpose(out := np.zeros((32, 32)), np.ones((32, 32)))
assert ((1 <= out) & (out < 2)).all()
for n in (1, 33, 131):
    launch(ob.device("cuda-emulator"), n)
result = neutron.run(Path(__file__).with_name("foil.instr"), rays=3000, seed=1, device="cpu")
assert 0 < result.data[0].N <= 6000
print("clean", flush=True)
cpu = ob.device("cpu")
ob.kernel(checked=False)(shuffle.__wrapped__)(cpu.zeros(1, np.float32), cpu.zeros(1, np.float32), cpu.array([1]))
