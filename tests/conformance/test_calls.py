"""Kernels and funcs: arguments, results, annotations and captured values."""

import math

import numpy as np
import pytest
from conformance.support import assert_identical, filled

import outboard as ob

WEIGHTS = (1, 10, 100)


@ob.kernel
def scale(x, factor=2, *, shift=0):
    for i in ob.parallel(len(x)):
        x[i] = x[i] * factor + shift


def test_a_kernel_is_specialised_for_each_type(device):
    for dtype in (np.float32, np.int16, np.float32):
        x = device.array([1, 2, 3], dtype)
        assert scale(x) is None
        scale(x, 0.25)
        scale(shift=1, x=x)
        assert_identical(x.numpy(), [2, 3, 4] if dtype is np.float32 else [1, 3, 3])


def test_scalars_of_every_type_go_in_and_come_out(device):
    @ob.kernel
    def echo(anchor, values):
        return values

    values = (True, -(2**63), 2**64 - 1, -0.0, 1 - 2j, np.int8(-5), np.uint64(2**64 - 1), np.float32(0.1))
    values += (np.complex64(1j), (np.uint16(9), math.inf))
    assert repr(echo(device.zeros(1), values)) == repr(values)


@ob.func
def split(x, base=10):
    return x // base, x % base


@ob.func
def weighted(*digits):
    return sum(w * d for w, d in zip(WEIGHTS, digits, strict=True))


def test_funcs_take_defaults_keywords_and_tuples(device):
    @ob.kernel
    def mirror(out, x):
        for i in ob.parallel(len(x)):
            hundreds, rest = split(x[i], base=100)
            out[i] = weighted(hundreds, *split(rest))

    x = np.arange(100, 1000, 41)
    assert_identical(filled(device, mirror, len(x), np.int64, x), [int(str(v)[::-1]) for v in x])
    assert split(47) == (4, 7)


def test_closures_capture_their_own_constants(device):
    def power(n):
        @ob.kernel
        def raised(out, x):
            for i in ob.parallel(len(x)):
                out[i] = x[i] ** n

        return raised

    x = np.arange(9.0)
    square, cube = power(2), power(3)
    assert_identical(filled(device, cube, 9, float, x) - filled(device, square, 9, float, x), x**3 - x**2)


def test_none_selects_code_at_compile_time(device):
    @ob.kernel
    def total(x, weights=None):
        s = 0.0
        for i in ob.parallel(len(x)):
            s += x[i] if weights is None else x[i] * weights[i]
        return s

    x = device.array([1.0, 2.0, 3.0])
    assert (total(x), total(x, x)) == (6, 14)


@ob.kernel
def first_times(x: ob.Array[np.float32, 1], factor: float) -> float:
    return x[0] * factor


def test_annotations_are_checked_when_present(device):
    x = device.array([1.5], np.float32)
    assert first_times(x, 2) == 3
    for wrong in (device.zeros(1), device.zeros((1, 1), np.float32), 1.5):
        with pytest.raises(ob.CompileError, match="`x` is declared"):
            first_times(wrong, 2.0)
    with pytest.raises(ob.CompileError, match="`factor` is declared float, but is complex"):
        first_times(x, 2j)


def test_a_wrong_call_is_a_type_error(device):
    with pytest.raises(TypeError, match=r"scale\(\) .*argument"):
        scale(device.zeros(1), 1, 2)
