"""A multiply and an add round twice, as in Python, unless a kernel asks otherwise."""

import math
from fractions import Fraction

import numpy as np
import pytest
from conformance.support import assert_identical, filled

import outboard as ob


def formulas(out, x, y):
    for i in ob.parallel(len(x)):
        a, b = x[i], y[i]
        out[0, i] = math.sqrt(a * a - x[i] * x[i])
        out[1, i] = a * b + a
        out[2, i] = a - b * b
        out[3, i] = (a * 3 + 1) * a + b / 3
        out[4, i] = a / b / 7 + math.sqrt(a) * b
        out[5, i] = a * b
        out[5, i] += b
        total = a
        for k in range(len(out)):
            total += b * x[k]
        out[6, i] = total
    out[7, 0] = x[0] * y[0] - y[0] * x[0]


def exact(x, y):
    total = x.copy()
    for k in range(8):
        total += y * x[k]
    return [0 * x, x * y + x, x - y * y, (x * 3 + 1) * x + y / 3, x / y / 7 + np.sqrt(x) * y, x * y + y, total, 0 * x]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_gives_plain_pythons_bits(device, dtype):
    x, y = np.random.default_rng(0).random((2, 203)).astype(dtype)
    assert_identical(filled(device, ob.kernel(formulas), (8, len(x)), dtype, x, y), exact(x, y))


def test_the_difference_of_equal_squares_is_zero(device):
    @ob.kernel
    def leg(out, a, b):
        for i in ob.parallel(len(a)):
            out[i] = math.sqrt(a[i] * a[i] - b[i] * b[i])

    x = np.random.default_rng(0).random(1000)
    assert_identical(filled(device, leg, 1000, float, x, x), np.zeros(1000))


@ob.func(fuse=False)
def unfused(a, b, c):
    return a * b + c


def test_fusing_happens_where_it_is_asked_for(device):
    @ob.kernel(fuse=True)
    def errors(out, x, y, minus):
        for i in ob.parallel(len(x)):
            out[0, i] = ob.fma(x[i], y[i], minus[i])
            out[1, i] = unfused(x[i], y[i], minus[i])
            out[2, i] = x[i] * y[i] + minus[i]

    x, y = np.random.default_rng(0).random((2, 37))
    lost = np.array([float(Fraction(a) * Fraction(b) - Fraction(a * b)) for a, b in zip(x, y, strict=True)])
    always, never, perhaps = filled(device, errors, (3, 37), float, x, y, -(x * y))
    assert_identical(always, lost)
    assert not never.any()
    assert ((perhaps == lost) | (perhaps == 0)).all()
