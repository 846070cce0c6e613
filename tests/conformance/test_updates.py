"""`a[k] += v` and its kin lose nothing when items share an element. The undecorated function is the oracle."""

import numpy as np
import pytest
from conformance.support import assert_as_python, assert_identical

import outboard as ob

pytestmark = pytest.mark.usefixtures("many_threads")


def keys(device, bins, many=40_000):
    return np.random.default_rng(0).integers(-bins, bins, 300 if device.slow else many)


@ob.kernel
def count(h, k):
    for i in ob.parallel(len(k)):
        h[k[i]] += 1


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float16, np.float32, np.complex128])
def test_a_histogram_counts_every_item(device, dtype):
    for threads in (1, 4):
        ob.set_threads(threads)
        assert_as_python(device, count, np.zeros(3, dtype), keys(device, 3, 1000))


@ob.kernel
def every_operator(whole, real, k, v):
    for i in ob.parallel(len(k)):
        j, x = k[i], v[i]
        whole[0, j] += x
        whole[1, j] -= x
        whole[2, j] *= x | 1
        whole[3, j] &= ~(1 << (x & 15))
        whole[4, j] |= 1 << (x & 15)
        whole[5, j] ^= x
        whole[6, j] = min(whole[6, j], x)
        whole[7, j] = max(x, whole[7, j])
        whole[8, j] = whole[8, j] + x - 1
        whole[9, j] = x + (whole[9, j] - 1)
        real[0, j] += x
        real[1, j] -= x
        real[2, j] *= -1.0 if x & 1 else 1.0
        real[3, j] /= -1.0 if x & 2 else 1.0
        real[4, j] = np.minimum(real[4, j], x)
        real[5, j] = max(max(x, real[5, j]), -x, 0)


@pytest.mark.parametrize("whole, real", [(np.int64, np.float64), (np.int16, np.float32)])
def test_every_kind_of_update(device, whole, real):
    k = keys(device, 5, 20_000)
    v = np.random.default_rng(1).integers(-999, 999, len(k)).astype(whole)
    assert_as_python(device, every_operator, np.full((10, 5), 21, whole), np.ones((6, 5), real), k, v)


@ob.func
def deposit(row, j, amount):
    row[j] += amount


@ob.struct
class Tally:
    bins: ob.Array

    def note(self, j):
        self.bins[j] += 1


@ob.kernel
def roundabout(h, k):
    for i in ob.parallel(len(k)):
        j = k[i]
        deposit(h[0], j, 1)
        deposit(h[0, ::-1], j, 2)
        Tally(h[1]).note(j)
        h.T[j][2] += 1
        h[3, abs(j) // 2 :][0] += 1
        (h[4] if j % 2 else h[5])[j] += 1
        for step in range(j % 3):
            if step != j:
                h[6, step] += 1
        h[7, 0] += 1
        h[7, 2] = h[7, 2] or i == 4
        h[7, 3] = h[7, 3] or k[i - 1] == j
        h[7, 1] = max(h[7, 1], len(k) - i)


def test_updates_through_funcs_structs_and_views(device):
    assert_as_python(device, roundabout, np.zeros((8, 4), np.int32), keys(device, 4, 10_000))


@ob.kernel
def by_arithmetic(h, n, m, step):
    for i in ob.parallel(n):
        h[0, i // 2] += 1
        h[1, i % 7] += 1
        h[2, i * step] += 1
        h[3, i] += 1
        h[3, i + 1] += 2
        h[4, abs(i - 9)] += 1
        h[5, np.uint8(i & 255)] += 1
        h[6, min(i, 5)] += 1
        h[7, 2 * i - n] += 1
    for i, j in ob.parallel(n // 8, m):
        h[8, i] += j
        h[9, j] += i
        h[10, i + j] += 1
        h[11, i * 4 + j] += 1
        h[12, i * step + j] += 1
        h[13, i - j] += 1


def test_indices_that_only_look_distinct(device):
    n = 270 if device.slow else 5000
    for m, step in ((4, 0), (5, 1), (1, -1)):
        assert_as_python(device, by_arithmetic, np.zeros((14, n + 2), np.int64), n, m, step)


def test_teams_and_lanes_share_elements(device):
    @ob.kernel
    def histograms(everyone, each, k):
        for t in ob.teams(len(k)):
            own = ob.scratch(3, np.int64)
            for j in ob.lanes(3):
                own[j] = 0
            for j in ob.lanes(k.shape[1]):
                own[k[t, j]] += 1
                each[t, k[t, j]] += j
                everyone[0, k[t, j]] += 1
            for j in ob.lanes(3):
                everyone[1, j] += own[j]
            everyone[2, 0] += own[0]
            everyone[2, 1] = max(everyone[2, 1], own[1])

    k = keys(device, 3, 20_000).reshape(-1, 50)
    assert_as_python(device, histograms, np.zeros((3, 3), np.int64), np.zeros((len(k), 3)), k)


@ob.struct
class Force:
    x: float
    hits: int

    def __add__(self, other):
        return Force(self.x + other.x, self.hits + other.hits)


def test_an_update_of_several_numbers(device):
    @ob.kernel
    def accumulate(forces, phases, k):
        for i in ob.parallel(len(k)):
            forces[k[i]] += Force(0.5, 1)
        for i in ob.parallel(len(k)):
            phases[k[i]] *= 1j

    k = keys(device, 3, 3000)
    forces, phases, hits = device.zeros(3, Force), device.array([1 + 0j] * 3), np.bincount(k % 3)
    accumulate(forces, phases, device.array(k))
    assert forces.numpy().tolist() == [(n / 2, n) for n in hits]
    assert_identical(phases.numpy(), [1j ** int(n % 4) for n in hits])


def test_an_update_converts_as_a_store_does(device):
    @ob.kernel
    def mixed(flags, whole, single, k):
        for i in ob.parallel(len(k)):
            flags[k[i]] |= i % 50 == 7
            whole[k[i]] += 1.5
            single[k[i]] += np.float64(0.25)

    assert_as_python(device, mixed, np.zeros(9, bool), np.zeros(9, int), np.zeros(9, np.float32), keys(device, 9, 900))


def test_of_plain_stores_to_one_element_one_wins(device):
    @ob.kernel
    def mark(winner, k):
        for i in ob.parallel(len(k)):
            winner[k[i]] = i

    k, winner = keys(device, 5), device.zeros(5, np.int64)
    mark(winner, device.array(k))
    assert_identical(k[winner.numpy()] % 5, range(5))


def test_a_fused_product_added_to_an_element(device):
    @ob.kernel
    def squares(out, k, v):
        for i in ob.parallel(len(k)):
            out[k[i]] = ob.fma(v[i], v[i], out[k[i]])

    k, out = keys(device, 3) % 3, device.zeros(3)
    squares(out, device.array(k), device.array(k + 1.0))
    assert_identical(out.numpy(), np.bincount(k, (k + 1.0) ** 2))
