"""Loops as people write them for Numba: periodic indices, recurrences, arrays made in an item, and reused names."""

import itertools

import numpy as np
import pytest
from conformance.support import assert_as_numpy

import outboard as ob

pytestmark = pytest.mark.thorough("omp")


def noise(*shape, dtype=float):
    return (3 * np.random.default_rng(len(shape)).random(shape)).astype(dtype)


@ob.kernel
def periodic(u):
    n, m = u.shape
    rows, cells, swept = np.zeros_like(u), np.zeros_like(u), u.copy()
    for i in ob.parallel(n):
        for j in range(m):
            rows[i, j] = u[i - 1, j - 1] + 2 * u[(i + 1) % n, (j + 2) % m] + 4 * u[i, (j - 4 + m) % m]
    for i, j in ob.parallel(n, m):
        for di, dj in [(0, 1), (-1, -3), (2, 0)]:
            cells[i, j] = 3 * cells[i, j] + u[(i + di) % n, (j + dj) % m] + (j + dj) % m
    for i in range(n):
        for j in range(m):
            swept[i, j] = (swept[i, (j + 1) % m] + swept[i, j - 2]) / 2
            if swept[i, j] > 2.5:
                break
    return rows, cells, swept


def test_periodic_indices_on_any_side(device):
    for shape in itertools.product((0, 1, 3), (0, 1, 2, 3, 4, 5, 9, 70)):
        assert_as_numpy(device, periodic, noise(*shape))


@ob.kernel
def walled(u):
    m, out = len(u), np.zeros_like(u)
    for j in range(m):
        after = j + 1 if j < m - 1 else 0
        total = u[after] + 2 * u[max(j - 2, 0)] + 4 * u[min(m - 1, j + 3)]
        if j == 0 or j >= m - 2:
            total = -total
        if j != m - 1 and j > 1:
            total += u[j + 1] * u[j - 2]
        out[j] = total + 8 * (j <= 2) + 16 * (m - 3 < j) + 32 * (j == 2) + min(j, 2) + max(j, m - 2)
    return out


def test_indices_that_stop_at_a_wall(device):
    for m in (*range(10), 70):
        assert_as_numpy(device, walled, noise(m))


@ob.kernel
def recurrences(y, z, x, start):
    own = np.zeros_like(x)
    for i in range(start, len(x)):
        y[i] = y[i - 1] / 3 + x[i]
    for i in range(1, len(x)):
        own[i] = own[i - 1] / 3 + z[i - 1]
        z[i] = z[i - 1] / 3 + own[i]
        y[i] = y[i - 1] / 3 - 1
    for i in range(len(x) - 2, -1, -1):
        y[i] = y[i + 1] / 3 + z[0]
        z[0] += 0.1
        y[int(x[i])] = 0.7
    return own


def test_recurrences_between_arrays_that_overlap():
    for shift, start in itertools.product((0, 1, 2, 30), (-3, 0, 1, 25)):
        results = []
        for function in (recurrences, recurrences.__wrapped__):
            memory = noise(60)
            own = function(memory[1:21], memory[shift : shift + 20], noise(20), start)
            results.append((own.tolist(), memory.tolist()))
        assert results[0] == results[1], (shift, start)


@ob.kernel
def damped_rows(y, lengths):
    for i in ob.parallel(len(y)):
        for j in range(1 + i % 3, lengths[i]):
            y[i, j] += y[i, j - 1]


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.uint8])
def test_a_recurrence_reads_what_the_array_would_hold(device, dtype):
    y, lengths = noise(21, 300, dtype=dtype), np.arange(21) * 15
    damped_rows(given := device.array(y), device.array(lengths))
    with np.errstate(over="ignore"):
        damped_rows.__wrapped__(y, lengths)
    assert np.array_equal(given.numpy(), y)


@ob.kernel
def tridiagonal(below, middle, above, given):
    """Thomas's algorithm for each row."""
    count, n = given.shape
    x, largest = np.empty_like(given), 0.0
    for row in ob.parallel(count):
        ratios, rest = np.empty(n), given[row] / middle[row]
        ratios[0] = above[row, 0] / middle[row, 0]
        for i in range(1, n):
            pivot = middle[row, i] - below[row, i] * ratios[i - 1]
            ratios[i] = above[row, i] / pivot
            rest[i] = (given[row, i] - below[row, i] * rest[i - 1]) / pivot
        for i in range(n - 2, -1, -1):
            rest[i] -= ratios[i] * rest[i + 1]
        x[row] = rest
        largest = max(largest, rest.max())
    return x, largest


def test_an_item_makes_arrays_of_any_length_that_all_items_share(device):
    for n in (20, 128, 129, 300):
        below, middle, above, given = noise(4, 3, n) + np.array([0, 7, 0, 0])[:, None, None]
        x, largest = tridiagonal(*map(device.array, (below, middle, above, given)))
        matrices = [
            np.diag(a[1:], -1) + np.diag(b) + np.diag(c[:-1], 1) for a, b, c in zip(below, middle, above, strict=True)
        ]
        np.testing.assert_allclose(x.numpy(), np.linalg.solve(matrices, given[..., None])[..., 0], atol=1e-14)
        assert largest == x.numpy().max()


def test_an_array_that_no_item_comes_to_make_takes_no_memory(device):
    @ob.kernel
    def corners(out, x):
        for i in ob.parallel(len(x)):
            if x.shape[1] < 11:
                products = np.outer(x[i], x[i])
                products[0, 0] = 1
                out[i] = products.sum()
            if x.shape[1] > 20:
                continue
            sums = np.add.outer(x[i], x[i])
            sums[0, 0] = 1
            out[i] += sums.sum()

    for n in (9, 15, 10**6):
        assert_as_numpy(device, corners, np.zeros(2), noise(2, n))


def test_an_array_that_the_data_never_call_for_takes_no_memory(device):
    @ob.kernel
    def outliers(out, x):
        for i in ob.parallel(len(x)):
            if x[i, 0] > 100:
                products = np.outer(x[i], x[i])
                products[0, 0] = 1
                out[i] = products[1, 1]
            out[i] += 1

    assert_as_numpy(device, outliers, np.zeros(2), noise(2, 10**6))


def test_spread_stays_serial_in_an_item_with_a_long_array(device):
    @ob.kernel
    def counting(x):
        for i in ob.parallel(len(x)):
            t = x[i].copy()
            for j in ob.spread(len(t) - 1):
                t[j + 1] = t[j] + 1
            x[i] = t

    for n in (128, 129):
        assert_as_numpy(device, counting, noise(2, n))


@ob.kernel
def becoming_complex(z):
    total, power, turns, pair = 0.0, 1, 0, (0.0, 1)
    for value in z:
        total += value
        if value.real > 0:
            pair = pair[0] + value, pair[1] + 1
    while abs(power) < 100:
        power, turns = power * (1 + 1j), turns + 1
    return total, power, turns, pair[0], pair[1]


def test_a_real_number_becomes_complex_in_a_loop(device):
    assert_as_numpy(device, becoming_complex, noise(20) + 1j * noise(20)[::-1])


@ob.kernel
def reusing(x):
    t = x[0]
    for i in ob.parallel(len(x)):
        if x[i] > 1:
            t = x[i] * 2
        else:
            t = -1.0
        t += 1
        x[i] = t


@ob.kernel
def sharing(x):
    t = x[0]
    for i in ob.parallel(len(x)):
        if x[i] > 1:
            t = x[i] * 2
        x[i] = t


def test_a_name_is_the_items_own_if_each_item_sets_it_first(device):
    assert_as_numpy(device, reusing, noise(40))
    with pytest.raises(ob.CompileError, match="`t` comes from outside this parallel loop"):
        sharing(device.array(noise(40)))


@ob.kernel
def kalman(readings, step):
    x, spread, seen = np.zeros(3), np.eye(3), np.eye(2, 3)
    for z in readings:
        x, spread = step @ x, step @ spread @ step.T + np.eye(3)
        doubt = seen @ spread @ seen.T + np.eye(2)
        x = x + spread @ seen.T @ np.linalg.solve(doubt, z - seen @ x)
        spread = spread - spread @ seen.T @ np.linalg.inv(doubt) @ seen @ spread
    return x, spread, np.linalg.det(spread)


def test_small_matrices_at_the_top_level_need_no_library(device):
    readings, step = noise(6, 2), noise(3, 3) / 6
    assert_as_numpy(device, kalman, readings, step)
    assert "ob::print" not in kalman.show(readings, step)  # which is how a kernel calls the host


def test_a_small_float32_matrix_is_inverted_in_double_precision_as_by_numpy():
    @ob.kernel
    def factorised(a):
        return np.linalg.inv(a), np.linalg.det(a)

    hilbert = np.float32(1 / (np.add.outer(range(6), range(6)) + 1))
    for found, wanted in zip(factorised(hilbert), factorised.__wrapped__(hilbert), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-6, strict=True)


@ob.kernel
def extremes_by_key(x, keys):
    least, most = np.full(3, np.inf), np.zeros(3)
    np.minimum.at(least, keys, x)
    np.maximum.at(most, keys, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        return least, most, x / keys


def test_extremes_by_key(device):
    assert_as_numpy(device, extremes_by_key, noise(200), noise(2, 100, dtype=int).ravel()[::-1].copy())
