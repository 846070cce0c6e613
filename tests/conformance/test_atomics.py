"""Atomics. Their order is free, so each check holds for any order."""

import numpy as np
import pytest
from conformance.support import assert_identical, filled

import outboard as ob

pytestmark = pytest.mark.usefixtures("many_threads")


def contended(device):
    """Enough items for several threads to collide."""
    return 203 if device.interpreted else 100_003


@ob.kernel
def fold(bins, x, where):
    for i in ob.parallel(len(x)):
        ob.atomic_add(bins, (0, where[i]), x[i])
        ob.atomic_min(bins[1], where[i], x[i])
        if i % 2:
            ob.atomic_max(bins, (2, where[i]), x[i])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64, np.float32, np.float64])
def test_add_min_and_max(device, dtype):
    rng, n = np.random.default_rng(0), contended(device)
    x, where = rng.integers(3, 100, n).astype(dtype), rng.integers(0, 5, n)  # sums stay exact in float32
    expected = np.full((3, 5), 50, dtype)
    bins = device.array(expected)
    fold(bins, device.array(x), device.array(where))
    np.add.at(expected[0], where, x)
    np.minimum.at(expected[1], where, x)
    np.maximum.at(expected[2], where[1::2], x[1::2])
    assert_identical(bins.numpy(), expected)


def test_and_or_and_xor(device):
    @ob.kernel
    def bitwise(cells, x):
        for i in ob.parallel(len(x)):
            ob.atomic_and(cells, 0, ~x[i])
            ob.atomic_or(cells, 1, x[i])
            ob.atomic_xor(cells, 2, x[i])

    x = np.random.default_rng(1).integers(0, 2**32, contended(device), np.uint32) & 0x0FF0F0F1
    cells = device.array([2**32 - 1, 0, 0], np.uint32)
    bitwise(cells, device.array(x))
    assert_identical(cells.numpy(), [~np.bitwise_or.reduce(x), np.bitwise_or.reduce(x), np.bitwise_xor.reduce(x)])


def test_each_returns_the_old_value(device):
    @ob.kernel
    def tickets(old, cells):
        for i in ob.parallel(old.shape[1]):
            old[0, i] = ob.atomic_add(cells, 0, 1)
            old[1, i] = ob.atomic_exchange(cells, 1, i + 1)
            old[2, i] = ob.atomic_cas(cells, 2, 0, i + 1)

    n, cells = contended(device), device.zeros(3, np.int64)
    added, exchanged, swapped = filled(device, tickets, (3, n), np.int64, cells)
    count, last, winner = cells.numpy()
    assert count == n and sorted(added) == list(range(n))
    assert sorted([*exchanged, last]) == list(range(n + 1))
    assert_identical(swapped, np.where(np.arange(n) == winner - 1, 0, winner))


def test_some_items_change_one_element(device):
    @ob.kernel
    def fold_some(old, reals, wholes, bits, x, k):
        for i in ob.parallel(len(x)):
            if k[i] % 3 == 1:
                ob.atomic_add(reals, 0, x[i])
                ob.atomic_min(reals, 1, x[i])
                ob.atomic_max(reals, 2, -x[i])
                ob.atomic_add(reals, 3, -0.0 * x[i])
                ob.atomic_min(reals, 4, np.nan if i == 7 else x[i])
                ob.atomic_and(bits, 0, k[i] | 64)
                ob.atomic_or(bits, 1, k[i] * (k[i] % 3) % 3)
                ob.atomic_xor(bits, 2, k[i])
                ob.atomic_max(wholes, 0, -k[i])
                old[i] = ob.atomic_add(wholes, 1, k[i])

    k = np.random.default_rng(3).integers(0, 50, contended(device), np.int32)
    k[7] = 4
    x, chosen = (k + 2).astype(np.float32), k % 3 == 1
    reals, wholes = device.array([0, 99, -99, -0.0, 99], np.float32), device.array([-99, 5], np.int32)
    bits, some = device.array([255, 0, 0], np.uint32), k[chosen]
    old = filled(device, fold_some, len(k), np.int32, reals, wholes, bits, x, k)[chosen]
    assert_identical(reals.numpy(), [x[chosen].sum(), 3, -3, -0.0, np.nan])
    assert_identical(wholes.numpy(), [-1, 5 + some.sum()])
    assert_identical(bits.numpy(), [np.bitwise_and.reduce(some | 64), 1, np.bitwise_xor.reduce(some)])
    order = np.argsort(old)
    assert_identical(old[order], 5 + np.cumsum(some[order]) - some[order])


def test_a_compare_and_swap_loop_loses_no_update(device):
    @ob.kernel
    def add_halves(cell, n):
        for _ in ob.parallel(n):
            guess = 0.0
            while True:
                seen = ob.atomic_cas(cell, 0, guess, guess + 0.5)
                if seen == guess:
                    break
                guess = seen

    assert filled(device, add_halves, 1, float, 501) == 250.5


def test_atomics_in_teams_and_on_scratch(device):
    @ob.kernel
    def histogram(out, x):
        for team in ob.teams(len(x)):
            bins = ob.scratch(4, np.int32)
            for k in ob.lanes(4):
                bins[k] = 0
            for j in ob.lanes(x.shape[1]):
                ob.atomic_add(bins, x[team, j], 1)
            for k in ob.lanes(4):
                ob.atomic_add(out, k, bins[k])
            ob.atomic_add(out, 4, 1)

    x = np.random.default_rng(2).integers(0, 4, (7, 77))
    assert_identical(filled(device, histogram, 5, np.int32, x), [*np.bincount(x.ravel()), 7])


@ob.kernel
def hammer(arrays, waves, n):
    """Neighbouring elements share a word, so an update that spills over is seen too."""
    for i in ob.parallel(n):
        ob.atomic_add(waves, i % 2, 1 - 2j)
        for cells in arrays:
            ob.atomic_add(cells, i % 2, 1)
            guess = cells.dtype.type(0)
            while True:
                seen = ob.atomic_cas(cells, 2 + i % 2, guess, guess + cells.dtype.type(3))
                if seen == guess:
                    break
                guess = seen


def test_every_width_under_contention(device):
    types = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint64, np.float32, np.float64]
    arrays, waves, half = tuple(device.zeros(5, t) for t in types), device.zeros(2, complex), contended(device) // 2
    hammer(arrays, waves, 2 * half)
    assert_identical(waves.numpy(), [half - 2j * half] * 2)
    for cells in arrays:
        assert_identical(cells.numpy(), np.array([half, half, 3 * half, 3 * half, 0]).astype(cells.dtype))


@ob.kernel
def tally_by_team(sums, counts, x, where):
    for team in ob.teams(len(sums)):
        for i in ob.lanes(x.shape[1]):
            if x[team, i] > 30:
                ob.atomic_add(sums, (team, where[i]), x[team, i], team_only=True)
                ob.atomic_add(counts, where[i], 1)
                ob.atomic_add(sums[team], where[i], x[team, i] ** 2, team_only=True)


def test_a_team_adds_to_elements_of_its_own(device):
    rng, n = np.random.default_rng(0), contended(device) // 5
    x, where = rng.integers(0, 100, (5, n)).astype(float), rng.integers(0, 3, n).astype(np.uint8)
    sums, counts = device.zeros((5, 3)), device.zeros(3, np.int32)
    tally_by_team(sums, counts, device.array(x), device.array(where))
    assert_identical(sums.numpy(), np.array([np.bincount(where, (row + row**2) * (row > 30)) for row in x]))
    assert counts.numpy().tolist() == np.bincount(where, (x > 30).sum(axis=0)).tolist()


@ob.kernel
def tally_in_rounds(sums, totals, x, where, rounds):
    for team in ob.teams(len(sums)):
        for half in range(2):
            for i in ob.lanes(x.shape[1]):
                for turn in range(rounds[i]):
                    if x[team, i] > 30 * turn:
                        if len(where) > 20:
                            ob.prefetch(sums, (team, where[i], 0))
                        ob.atomic_add(sums, (team, where[i], 0), 1, team_only=True)
                        ob.atomic_add(sums, (team, where[i], 1), x[team, i], team_only=True)
            totals[team, half] = sums[team, :, 1].sum()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_a_teams_additions_are_all_done_when_their_loop_ends(device, dtype):
    rng = np.random.default_rng(0)
    for n in 0, 5, 32, 64, 203:
        x, where, rounds = rng.integers(0, 100, (3, n)).astype(dtype), rng.integers(0, 4, n), rng.integers(0, 4, n)
        sums, totals = device.zeros((3, 4, 2), dtype), device.zeros((3, 2))
        tally_in_rounds(sums, totals, *map(device.array, (x, where, rounds)))
        times, bins = np.minimum(rounds, -(-x // 30)), np.eye(4)[where]
        assert np.array_equal(sums.numpy(), 2 * np.stack([times @ bins, times * x @ bins], axis=-1))
        assert np.array_equal(totals.numpy(), np.outer((times * x).sum(axis=1), [1, 2]))


@ob.kernel(checked=False, wraparound=False)
def add_then_look(a, b, x, where, is_atomic):
    for _ in ob.teams(1):
        for j in ob.lanes(len(x)):
            if x[j] > 0:
                k = j if is_atomic is None else where[j]
                ob.atomic_add(a, k, x[j], team_only=True)
                x[j] = b[k] if is_atomic is None else ob.atomic_add(b, k, 0.0)


@pytest.mark.parametrize("is_atomic", [None, True])
def test_an_item_sees_its_own_addition_through_another_argument(device, is_atomic):
    a, x = device.array(np.ones(64)), device.array(np.ones(64))
    add_then_look(a, a, x, device.array(np.arange(64)), is_atomic)
    assert x.numpy().tolist() == [2] * 64
