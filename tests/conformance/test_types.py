"""Numbers keep their digits: no later line, narrow neighbour or long sum takes any away."""

import math

import numpy as np
import pytest
from conformance.support import assert_as_python, assert_identical, place

import outboard as ob


def typed(values):
    return [(type(value), value) for value in values]


def test_a_later_assignment_never_changes_an_earlier_line(device):
    @ob.kernel
    def reuse(out, ids, key, single, t, start):
        elapsed = t - start
        for i in range(len(single)):
            t += single[i]
        for i in ob.parallel(len(out)):
            v = 1e9 + 0.5 * i
            out[i] = v - 1e9
        for i in ob.parallel(len(ids)):
            v = key[i]
            ids[i] = v + 1
            v = v / 2
            v = (v, single[i])
            single[i] = v[1] * 2
        for i in ob.parallel(len(single)):
            v = single[i]
            single[i] = v * v
        return elapsed

    key, single = 2**60 + np.arange(19), np.linspace(0, 1, 19, dtype=np.float32)
    assert_as_python(device, reuse, np.zeros(19), np.zeros(19, np.int64), key, single, 1.7e9 + 30, 1.7e9)


def test_a_python_number_keeps_64_bits_where_paths_meet(device):
    @ob.func
    def either(flag, first, second):
        if flag:
            return first
        return second

    @ob.kernel
    def meet(small, single, flag, n, x):
        a, b = n, x
        if flag:
            a, b = small[0], single[0]
        c = x
        for i in range(flag):
            c = single[i]
        rectified = single[0] if flag else 0.0
        return a, b, c, small[0] if flag else 1000, either(flag, single[0], x), rectified

    got = meet(device.array([7], np.int8), device.array([0.5], np.float32), 0, 2**40 + 1, 0.1)
    assert [float(value) for value in got] == [2**40 + 1, 0.1, 0.1, 1000, 0.1, 0]
    assert type(got[-1]) is np.float32


def test_a_python_int_never_wraps_to_a_narrower_type(device):
    @ob.kernel
    def neighbours(out, offset, short, big):
        n = out.shape[1]
        for i in ob.parallel(n):
            out[0, i] = (i + offset[0]) % n
            out[1, i] = offset[1] * n - i
            out[2, i] = max(offset[0], i) + min(-i, offset[1])
            out[3, i] = offset[1] + 1000
        for k in range(4):  # unrolled, and still no literal
            out[4, k] = offset[1] * k
        return short[0] % big, big // short[0], short[0] + len(short) * big

    out, i = device.zeros((5, 300), np.int64), np.arange(300)
    got = neighbours(out, device.array([1, 100], np.int8), device.array([-1], np.int16), 50_000)
    assert got == (49_999, -50_000, 49_999)
    assert_identical(out.numpy(), [(i + 1) % 300, 30_000 - i, np.maximum(1, i) - i, 0 * i + 1100, 100 * i * (i < 4)])


def test_a_python_int_that_must_take_a_narrow_type_has_to_fit(device):
    @ob.kernel
    def keep(x, step, mask):
        v = x[0]
        v += step
        return v, x[0] & mask, x[0] << step

    x = device.array([200], np.uint8)
    assert typed(keep(x, 1, 15)) == typed(map(np.uint8, (201, 8, 144)))
    for step, mask, text in ((256, 15, "+= step"), (1, 256, "& mask")):
        with pytest.raises(OverflowError, match=f"{place(keep, text)}: .*256 .*uint8"):
            keep(x, step, mask)


def test_a_negative_python_int_never_becomes_a_uint64(device):
    @ob.kernel
    def mix(x, n):
        return n % x[0], x[1] // n, min(x[1], n - 9), max(x[0], n - 9), len(x[: x[1]])

    @ob.kernel
    def largest(x):
        best = -1
        for i in ob.parallel(len(x)):
            best = max(best, x[i])
        return best

    x = device.array([5, 2**64 - 2], np.uint64)
    assert mix(x, 2) == (2, 2**63 - 1, -7, 5, 2)
    with pytest.raises(OverflowError, match=f"{place(mix, '%')}: .*-1 .*uint64"):
        mix(x, -1)
    with pytest.raises(ob.CompileError, match="`best` may be a uint64 or a negative number"):
        largest(x)


@ob.kernel
def sums(x, zero):
    parallel = serial = unrolled = looping = by_teams = zero
    for i in ob.parallel(len(x)):
        parallel += x[i]
    for i in range(len(x)):
        serial = serial + x[i]
    for i in range(4):
        unrolled += x[i]
    i = 0
    while i < len(x):
        looping, i = looping + x[i], i + 1
    for t in ob.teams(2):
        share = zero
        for j in ob.lanes(len(x) // 2):
            share += x[2 * j + t]
        by_teams += share
    return parallel, serial, looping, by_teams, unrolled


def test_an_accumulator_that_starts_as_a_python_number_has_64_bits(device):
    assert sums(device.array(np.full(1000, 200, np.uint8)), 0) == (*[200_000] * 4, 800)
    x = np.array([2**24, *[1] * 99], np.float32)
    assert [float(total) for total in sums(device.array(x), 0.0)] == [*[2**24 + 99] * 4, 2**24 + 3]


def test_an_accumulator_that_starts_as_a_numpy_scalar_keeps_its_type(device):
    assert typed(sums(device.array(np.ones(10, np.float32)), np.float32(0))) == typed(np.float32([10] * 4 + [4]))


def test_literal_accumulators_have_64_bits_too(device):
    @ob.kernel
    def literals(out, small, single):
        total, product, mass = 0, 1, 0.0
        for i in ob.parallel(len(single)):
            total += small[i % 4]
            mass += single[i]
        for i in ob.parallel(len(small)):
            product *= small[i]
            own = 0
            for j in range(i + 1):
                own += small[j]
            out[i] = own
        return total, product, mass

    n = 1000 if device.slow else 10**7
    out, small, single = device.zeros(4), device.array([200] * 4, np.uint8), device.array(np.full(n, 0.1, np.float32))
    total, product, mass = literals(out, small, single)
    assert (total, product, out.numpy().tolist()) == (200 * n, 200**4, [200, 400, 600, 800])
    assert math.isclose(mass, n * float(np.float32(0.1)), rel_tol=1e-12)


@ob.struct
class Cell:
    level: np.int8


def test_a_value_that_does_not_fit_its_annotation_is_refused(device):
    @ob.func
    def narrow(v: np.uint8):
        return v

    @ob.kernel
    def annotated(anchor, a: np.int16, b: np.float32, c, d):
        return a, b, narrow(c), Cell(d).level

    anchor, fitting = device.zeros(1), [-(2**15), math.inf, 255, -128]
    assert typed(annotated(anchor, *fitting)) == typed(
        [np.int16(-(2**15)), np.float32("inf"), *np.uint8([255]), *np.int8([-128])]
    )
    for position, bad, name in ((0, 2**15, "a"), (1, 1e39, "b"), (2, -1, "v"), (3, 128, "Cell.level")):
        with pytest.raises(OverflowError, match=f"test_types.py:.*{name}`? is declared"):
            annotated(anchor, *fitting[:position], bad, *fitting[position + 1 :])
