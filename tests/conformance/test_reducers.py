"""Reductions over tuples and structs, with operations of the user's, and in tiles and lanes of several extents."""

import functools
import math

import numpy as np
import pytest

import outboard as ob


@ob.kernel
def extremes(x):
    lowest, highest = (math.inf, -1), (-math.inf, -1)
    everywhere, anywhere, parity, common = True, False, 0, -1
    for i in ob.parallel(len(x)):
        lowest = min(lowest, (x[i], i))
        highest = max((x[i], i), highest)
        everywhere &= x[i] > -9
        anywhere |= x[i] > 8
        parity ^= i
        common &= i | 48
    return lowest, highest, everywhere, anywhere, parity, common


@pytest.mark.parametrize("n", [1, 7, 33, 1001])
def test_several_at_once_with_the_first_and_the_last_location(device, many_threads, n):
    x = np.random.default_rng(n).integers(-9, 10, n).astype(np.float32)
    found = extremes(device.array(x))
    assert found[:2] == ((x.min(), x.argmin()), (x.max(), n - 1 - x[::-1].argmax()))
    assert found[2:] == ((x > -9).all(), (x > 8).any(), np.bitwise_xor.reduce(range(n)), 48)


def test_no_items_leave_the_start_and_nan_wins(device):
    assert extremes(device.zeros(0, np.float32)) == ((math.inf, -1), (-math.inf, -1), True, False, 0, -1)
    x = np.arange(50, dtype=np.float32)
    x[[17, 40]] = np.nan
    (low, first), (high, last), *_ = extremes(device.array(x))
    assert math.isnan(low) and math.isnan(high) and (first, last) == (17, 40)


@ob.struct
class Summary:
    """No value of it is an identity of `merge`, and zeros would spoil it."""

    count: int
    least: np.int16
    ties: int
    all_odd: bool
    powers: ob.Fixed[float, 2]

    def __add__(self, other):
        return merge(self, other)


@ob.reducer
def merge(a, b):
    powers = tuple(p + q for p, q in zip(a.powers, b.powers, strict=True))
    both = Summary(a.count + b.count, a.least, a.ties + b.ties, a.all_odd and b.all_odd, powers)
    if a.least == b.least:
        return both
    if a.least < b.least:
        return ob.replace(both, ties=a.ties)
    return ob.replace(both, least=b.least, ties=b.ties)


@ob.func
def summary(v):
    return Summary(1, v, 1, v % 2 == 1, (float(v), float(v) ** 2))


def summarised(x):
    return functools.reduce(merge, map(summary, [99, *x.ravel()]))


@ob.kernel
def summarise(x, join):
    total = summary(99)
    for i in ob.parallel(len(x)):
        if x[i] != 7:
            total = join(total, summary(x[i]))
    return total


@pytest.mark.parametrize("n", [0, 1, 18, 1001])
def test_a_users_reducer_over_a_struct(device, many_threads, n):
    x = 2 * np.random.default_rng(n).integers(1, 20, n, np.int16) + 1
    assert summarise(device.array(x), merge) == summarised(x[x != 7])


@ob.reducer
def larger_in_size(a, b):
    return a if abs(a) > abs(b) else b


@ob.kernel
def by_teams(peaks, places, x):
    total = summary(99)
    for k in ob.teams(len(x)):
        peak, place = 0, (999, 0, 0, 0)
        for i, j, m in ob.lanes(*x[k].shape):
            total += summary(x[k, i, j, m])
            peak = larger_in_size(peak, x[k, i, j, m] * 0.5)
            place = min(place, (x[k, i, j, m], i, j, m))
        peaks[k] = peak
        for axis in range(3):
            places[k, axis] = place[axis + 1]
    return total


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (5, 2, 3, 11), (2, 9, 17, 2)])
def test_lanes_of_several_extents_reduce_within_a_team_and_across_teams(device, many_threads, shape):
    x = np.random.default_rng(0).integers(3, 50, shape, np.int16)
    peaks, places, rows = device.zeros(len(x)), device.zeros((len(x), 3), int), x.reshape(len(x), -1)
    assert by_teams(peaks, places, device.array(x)) == summarised(x)
    np.testing.assert_array_equal(peaks.numpy(), rows.max(axis=1) / 2)
    np.testing.assert_array_equal(places.numpy().T, np.unravel_index(rows.argmin(axis=1), shape[1:]))


@ob.kernel
def in_tiles(visits, tile):
    total, last = 0, (-1, -1, -1)
    for i, j, k in ob.parallel(*visits.shape, tile=tile):
        if k == 2:
            continue
        own = ob.local(2, int)
        own[k % 2] = 1
        visits[i, j, k] += own[0] + own[1]
        total += i * j + k
        last = max(last, (i, j, k))
    return total, last


@pytest.mark.parametrize("tile", [(2, 3, 8), (1, 1, 1), (99, 2, 2**62), (0, -1, 4)])
def test_tiles_cover_each_item_once(device, many_threads, tile):
    visits, (i, j, k) = device.zeros((5, 4, 19), int), np.indices((5, 4, 19))
    assert in_tiles(visits, tile) == ((i * j + k)[k != 2].sum(), (4, 3, 18))
    np.testing.assert_array_equal(visits.numpy(), k != 2)
    assert in_tiles(visits[:, :0], tile) == (0, (-1, -1, -1))
