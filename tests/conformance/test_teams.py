"""`ob.teams`, `ob.lanes` and `ob.scratch`."""

import math
import time

import numpy as np
import pytest
from conformance.support import SIZES, assert_identical, filled

import outboard as ob


@ob.kernel
def normalise_rows(a):
    for row in ob.teams(a.shape[0]):
        norm = 0.0
        for j in ob.lanes(a.shape[1]):
            norm += a[row, j] ** 2
        for j in ob.lanes(a.shape[1]):
            a[row, j] /= math.sqrt(norm)


@pytest.mark.parametrize("shape", [(0, 5), (37, 2), *((3, n) for n in SIZES)])
def test_a_lanes_reduction_reaches_every_lane(device, shape):
    host = np.random.default_rng(0).integers(1, 9, shape).astype(float)  # the sums are exact
    a = device.array(host)
    normalise_rows(a)
    assert_identical(a.numpy(), host / np.sqrt((host**2).sum(axis=1, keepdims=True)))


@ob.kernel
def rotate(a, runs, turns):
    n = a.shape[1]
    for team in ob.teams(a.shape[0]):
        copy = ob.scratch(n, a.dtype)
        for _ in range(turns + team):
            runs[team] += 1
            a[team, 0] += 1000
            for j in ob.lanes(n):
                copy[j] = a[team, j]
            last = copy[n - 1]
            copy[n - 1] = last + 1
            for j in ob.lanes(n):
                a[team, j] = copy[(j + 1) % n]


@pytest.mark.parametrize("n", SIZES[1:])
def test_team_code_runs_once_and_in_order_with_its_lanes(device, n):
    expected = np.arange(3 * n).reshape(3, n)
    a, runs = device.array(expected), device.zeros(3, np.int32)
    rotate(a, runs, 2)
    for team, row in enumerate(expected):
        for _ in range(2 + team):
            row[0] += 1000
            row[-1] += 1
            row[:] = np.roll(row, -1)
    assert_identical(a.numpy(), expected)
    assert_identical(runs.numpy(), [2, 3, 4])


@ob.func
def reversed_dot(row):
    mirror = ob.scratch(len(row), np.float64)
    for j in ob.lanes(len(row)):
        mirror[len(row) - 1 - j] = row[j]
    total = 0.0
    for j in ob.lanes(len(row)):
        total += mirror[j] * row[j]
    return total


def test_a_func_may_hold_lanes_and_scratch(device):
    @ob.kernel
    def both(out, a):
        for team in ob.teams(len(a) - 1):
            out[team] = reversed_dot(a[team]) - reversed_dot(a[team + 1])

    for n in (0, 5, 67):
        a = np.arange(4.0 * n).reshape(4, n)
        dots = (a * a[:, ::-1]).sum(axis=1)
        assert_identical(filled(device, both, 3, float, a), dots[:-1] - dots[1:])
    assert reversed_dot(np.array([1.0, 2.0, 3.0])) == 10


def test_several_extents_and_several_scratch_arrays(device):
    @ob.kernel
    def transpose_tiles(out, a):
        rows, columns = a.shape[2], a.shape[3]
        for p, q in ob.teams(a.shape[0], a.shape[1]):
            tile, marks = ob.scratch((rows, columns), np.float32), ob.scratch((columns, rows), np.int8)
            for i, j in ob.lanes(rows, columns):
                tile[i, j] = a[p, q, i, j]
                marks[j, i] = i
            for j, i in ob.lanes(columns, rows):
                out[p, q, j, i] = tile[i, j] + marks[j, i]

    a = np.arange(2 * 3 * 5 * 19, dtype=np.float32).reshape(2, 3, 5, 19)
    assert_identical(filled(device, transpose_tiles, (2, 3, 19, 5), np.float32, a), a.swapaxes(2, 3) + np.arange(5))


def test_reductions_across_teams_and_lanes(device):
    @ob.kernel
    def pairs(x):
        total, teams, widest = 0.0, 0, 0.0
        for team in ob.teams(x.shape[0]):
            if team == 1:
                continue
            teams += 1
            for i in range(x.shape[1]):
                for j in ob.lanes(i):
                    total += x[team, i] * x[team, j]
                    widest = max(widest, abs(x[team, i] - x[team, j]))
        return total, teams, widest

    x = np.random.default_rng(3).integers(0, 50, (5, 21)).astype(float)
    kept = np.delete(x, 1, axis=0)
    assert pairs(device.array(x)) == (((kept.sum(1) ** 2).sum() - (kept**2).sum()) / 2, 4, np.ptp(kept, axis=1).max())


def test_teams_take_paths_of_their_own(device):
    @ob.kernel
    def halve_until_small(steps, a):
        for team in ob.teams(len(a)):
            history = ob.local(4, np.int64)
            while True:
                largest = 0
                for j in ob.lanes(a.shape[1]):
                    largest = max(largest, a[team, j])
                if largest < 2:
                    break
                history[largest % 4] += 1
                for j in ob.lanes(a.shape[1]):
                    a[team, j] //= 2
            for j in ob.lanes(4):
                steps[team, j] = history[j]

    a = np.random.default_rng(4).integers(0, 2 ** np.arange(9)[:, None], (9, 35))
    expected = [np.bincount([(top >> k) % 4 for k in range(9) if top >> k > 1], minlength=4) for top in a.max(axis=1)]
    assert_identical(filled(device, halve_until_small, (9, 4), np.int64, a), expected)


def test_the_clock_counts_nanoseconds_and_a_prefetch_changes_nothing(device):
    @ob.kernel
    def timed(out, x):
        for team in ob.teams(len(out)):
            start, total = ob.clock(), 0
            for j in ob.lanes(len(x)):
                ob.prefetch(x, j + 10**9)
                ob.prefetch(x, x[j])
                total += x[j]
            out[team, 0], out[team, 1], out[team, 2] = total, start, ob.clock()

    n, pause = 100 if device.interpreted else 100_000, 0.02  # work that outlasts any clock's tick
    filled(device, timed, (2, 3), np.int64, np.arange(n))
    began = time.monotonic_ns()
    totals, first, ended = filled(device, timed, (2, 3), np.int64, np.arange(n)).T
    time.sleep(pause)
    second = filled(device, timed, (2, 3), np.int64, np.arange(n))[:, 1]
    assert (totals == n * (n - 1) // 2).all() and (first < ended).all()
    assert pause * 1e9 <= second.min() - ended.max() <= time.monotonic_ns() - began


@pytest.mark.parametrize("n", [2**24, 2**32, 2**61])
def test_a_scratch_beyond_any_memory_is_refused_though_its_size_would_wrap(device, n):
    @ob.kernel
    def touch(out, n):
        for team in ob.teams(len(out)):
            square = ob.scratch((n, n), np.float64)
            square[n - 1, n - 1] = 1
            out[team] = square[n - 1, n - 1]

    with pytest.raises(MemoryError):
        touch(device.zeros(2), n)
