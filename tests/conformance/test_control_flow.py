"""Branches and loops that differ from item to item. Each func, run as plain Python, is its own oracle."""

import numpy as np
import pytest
from conformance.support import SIZES, assert_identical, filled

import outboard as ob


@ob.func
def branches(v):
    if v < -10:
        r = 1
    elif -10 <= v < 0 or v == 7:
        r = 2 if v % 2 else 3 if v % 4 else 4
    elif not v:
        r = 5
    else:
        r = v
        if v > 20 and v not in (22, 25):
            r = -v
    return r + (v % 3 and 100) + (v % 5 or 1000)


@ob.func
def collatz(v):
    steps, v = 0, abs(v) + 1
    while v != 1:
        v = 3 * v + 1 if v % 2 else v // 2
        steps += 1
    return steps


@ob.func
def breaks_and_continues(v):
    total, k = 0, -1
    for k in range(v % 13):
        if k == 2:
            continue
        j = 0
        while True:
            j += 1
            if (j + v) % 3 == 0:
                continue
            if j > k:
                break
            total += j
        if total > 40:
            break
    return 100 * total + k


@ob.func
def first_factor(v):
    if v < 2:
        return -1
    for p in range(2, v):
        for q in range(2, p + 1):
            if p * q == v:
                return q
    return v


@ob.func
def ranges(v):
    total = 0
    for k in range(v, -3, -4):
        total = 3 * total + k
    for k in range(-v, v, v % 3 + 1):
        total += k * k
    for k in range(10, v, 2 if v > 10 else -7):
        total ^= k
    for k in range(5):
        if k > v:
            break
        total += k
    return total


@ob.func
def swaps(v):
    a, b = 0, 1
    for _ in range(v):
        a, b = b, a + b
    for position, (weight, shift) in enumerate(zip((2, 3), (v, -v), strict=True)):
        a += weight * shift + position
    return a + sum(k * v for k in range(4)) + (b, a, v)[v % 3]


@ob.kernel
def apply(out, x, function):
    for i in ob.parallel(len(x)):
        out[i] = function(x[i])


@pytest.mark.parametrize("function", [branches, collatz, breaks_and_continues, first_factor, ranges, swaps])
def test_control_flow_means_what_it_does_in_python(device, function):
    for n in (0, 1, 17, 75):
        x = np.random.default_rng(n).permutation(np.arange(-25, 50))[:n]
        assert_identical(filled(device, apply, n, np.int64, x, function), [function(int(v)) for v in x])


@ob.func
def noted(calls, i, answer):
    calls[i] += 1
    return answer


def test_and_or_and_conditionals_skip_what_they_do_not_need(device):
    @ob.kernel
    def short_circuits(calls):
        for i in ob.parallel(calls.shape[1]):
            if i % 2 == 0 and noted(calls[0], i, i % 4 == 0) or noted(calls[1], i, False):
                calls[2, i] = noted(calls[3], i, 5) if i % 8 else 6
            calls[4, i] = 3 < i < noted(calls[5], i, 9)

    i = np.arange(35)
    expected = [i % 2 == 0, i % 4 != 0, (i % 4 == 0) * (6 - (i % 8 != 0)), i % 8 == 4, (3 < i) & (i < 9), 3 < i]
    assert_identical(filled(device, short_circuits, (6, 35), np.int64), expected)


@pytest.mark.parametrize("n", SIZES)
def test_an_item_that_skips_an_access_touches_no_memory(device, n):
    x = np.arange(1.0, n + 1)
    index = np.where(np.arange(n) % 3 == 1, np.arange(n), 2**44)  # far outside any mapping
    expected = np.where(index < n, x, 0)
    assert_identical(filled(device, guarded, n, float, x, index, 2**44), expected)


@ob.kernel
def guarded(out, x, index, far):
    for i in ob.parallel(len(x)):
        if index[i] < len(x) and x[index[i]] > 0:
            out[index[i]] = x[index[i]]
        if x[i] < 0:
            out[far] = x[far]


def test_a_kernel_may_return_early_outside_its_loops(device):
    @ob.kernel
    def find(x, wanted):
        if len(x) == 0:
            return -2
        first = len(x)
        for i in ob.parallel(len(x)):
            if x[i] == wanted:
                first = min(first, i)
        if first < len(x):
            return first
        return -1

    x = device.array(np.arange(90) % 40)
    assert [find(x, 33), find(x, 40), find(x[:0], 1)] == [33, -1, -2]


def test_a_range_that_ends_at_the_largest_integer_does_not_wrap(device):
    @ob.kernel
    def count(out, last):
        for i in ob.parallel(len(out)):
            for _ in range(last - 2 - i, last, 4):
                out[i] += 1

    out = device.zeros(19, np.int64)
    count(out, 2**63 - 1)
    assert out.numpy().tolist() == [len(range(-2 - i, 0, 4)) for i in range(19)]
