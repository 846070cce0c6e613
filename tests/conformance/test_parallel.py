"""`ob.parallel` and reductions."""

import math

import numpy as np
import pytest
from conformance.support import SIZES, assert_identical, filled

import outboard as ob


@ob.kernel
def count_visits(visits, n):
    for i in ob.parallel(n):
        visits[i] += 1


@pytest.mark.parametrize("n", [-5, *SIZES, 1001])
def test_each_item_runs_once_and_no_other(device, n):
    assert_identical(filled(device, count_visits, 1100, np.int32, n), np.arange(1100) < n)


@ob.kernel
def label(out):
    for i, j, k in ob.parallel(*out.shape):
        out[i, j, k] += 1 + 10_000 * i + 100 * j + k


@pytest.mark.parametrize("shape", [(0, 3, 4), (3, 0, 4), (3, 4, 0), (1, 1, 1), (2, 3, 17), (19, 5, 1), (1, 2, 70)])
def test_several_extents_yield_index_tuples(device, shape):
    i, j, k = np.indices(shape)
    assert_identical(filled(device, label, shape, np.int64), 1 + 10_000 * i + 100 * j + k)


def test_an_index_tuple_can_index_whole(device):
    @ob.kernel
    def double(out, a):
        for index in ob.parallel(a.shape[0], a.shape[1]):
            out[index] = 2 * a[index] + index[0]

    a = np.arange(33.0).reshape(3, 11)
    assert_identical(filled(device, double, a.shape, float, a), 2 * a + np.arange(3)[:, None])


@ob.kernel
def smooth(a, b, sweeps):
    n = len(a)
    for _ in range(sweeps):
        for i in ob.parallel(n):
            b[i] = a[(i + 1) % n] + a[n - 1 - i]
        b[0] += 1
        for i in ob.parallel(n):
            a[i] = b[n - 1 - i]
    return a[0]


@pytest.mark.parametrize("n", [1, 17, 1001])
def test_top_level_loops_and_statements_run_in_order(device, n):
    expected = np.arange(n)
    a = device.array(expected)
    first = smooth(a, device.empty(n, np.int64), 3)
    for _ in range(3):
        expected = (np.roll(expected, -1) + expected[::-1] + (np.arange(n) == 0))[::-1]
    assert_identical(a.numpy(), expected)
    assert first == expected[0]


@ob.kernel
def summary(x):
    total, product, low, high, positive = 10, 1, 1000, -1000, 0
    for i in ob.parallel(len(x)):
        total += x[i]
        low = min(low, x[i])
        high = max(x[i], high)
        if x[i] > 0:
            positive += 1
        if i % 16 == 3:
            product *= x[i] % 2 + 1
    return total, product, low, high, positive


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize("n", SIZES)
def test_the_four_reductions(device, dtype, n):
    x = np.random.default_rng(n).integers(-99, 99, n).astype(dtype)  # small integers are exact in any order
    got = summary(device.array(x))
    assert got == (10 + x.sum(), np.prod(x[3::16] % 2 + 1), x.min(initial=1000), x.max(initial=-1000), (x > 0).sum())
    wide = np.int64 if dtype is np.int32 else np.float64  # float32 holds 1000, and `min` and `max` only choose
    extreme = dtype if dtype is np.float32 else wide
    assert [type(value) for value in got] == [wide, wide, extreme, extreme, int]


@pytest.mark.parametrize("position", [0, 5, 32])
@pytest.mark.parametrize("special", [math.nan, math.inf, -math.inf])
def test_reductions_pass_nan_and_infinity_on(device, position, special):
    x = np.ones(33)
    x[position] = special
    total, _, low, high, _ = summary(device.array(x))
    assert_identical(np.array([total, low, high]), [special, x.min(), x.max()])


@ob.kernel
def dot(x, y):
    total = 0.0
    for i in ob.parallel(x.shape[0]):
        total += x[i] * y[i]
    return total


def test_a_reduction_gives_the_same_bits_each_time(device):
    n = 500 if device.interpreted else 300_001
    x = np.random.default_rng(1).random(n)
    on_device = device.array(x)
    (total,) = {dot(on_device, on_device) for _ in range(5)}
    assert total == pytest.approx(math.fsum(x * x), rel=n * 2.0**-53)  # the bound for any order of positive terms


def test_complex_and_bool_reductions(device):
    @ob.kernel
    def fold(z):
        total, product, found, every = 0, 1, False, True
        for i in ob.parallel(len(z)):
            total += z[i]
            product *= z[i]
            found = max(found, z[i].imag < 0)
            every = min(every, z[i].real == 0)
        return total, product, found, every

    for n in (0, 1, 3, 37):
        z = np.resize([1j, -1, -1j, 1j, 1], n)
        assert fold(device.array(z)) == (z.sum(), z.prod(), (z.imag < 0).any(), (z.real == 0).all())


def test_a_reduction_inside_an_items_own_loops(device):
    @ob.kernel
    def triangle(x):
        total = 0
        for i in ob.parallel(len(x)):
            if x[i] == 2:
                continue
            for k in range(x[i]):
                total += k
        for i in ob.parallel(len(x)):
            total += i
        return total

    x = np.arange(41) % 7
    assert triangle(device.array(x)) == sum(v * (v - 1) // 2 for v in x if v != 2) + 41 * 40 // 2


def test_a_local_array_belongs_to_its_item_and_starts_as_zeros(device):
    @ob.kernel
    def digit_counts(out, x):
        for i in ob.parallel(len(x)):
            counts, pair = ob.local((2, 5), np.int32), ob.local(2, np.float64)
            rest = x[i]
            while rest:
                counts[rest % 10 // 5, rest % 5] += 1
                rest //= 10
            pair[1] += 0.5
            for digit in range(10):
                out[i, digit] = counts[digit // 5, digit % 5] + pair[0] + pair[1]

    x = np.random.default_rng(2).integers(1, 10 ** np.arange(1, 19).repeat(3))
    expected = [[str(v).count(str(digit)) + 0.5 for digit in range(10)] for v in x]
    assert_identical(filled(device, digit_counts, (len(x), 10), float, x), expected)
