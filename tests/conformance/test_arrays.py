"""Device arrays and their views, on the host and inside kernels."""

import math
import pickle

import numpy as np
import pytest
from conformance.support import assert_identical, filled

import outboard as ob


def test_making_and_copying_arrays(device):
    host = np.arange(6, dtype=np.int16).reshape(2, 3)
    a = device.array(host)
    host[0, 0] = a.numpy()[0, 1] = 99
    assert (a.shape, a.dtype, a.ndim, a.size, len(a), a.device) == ((2, 3), np.int16, 2, 6, 2, device)
    assert a.numpy().tolist() == pickle.loads(pickle.dumps(a)).numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert device.zeros((2, 0), np.complex64).numpy().shape == (2, 0)
    assert device.empty(3, np.uint8).dtype == np.uint8
    assert device.array([1, 2], np.float32).numpy().dtype == np.float32
    assert device.array(np.array([1, 2], ">i4")).numpy().tolist() == [1, 2]


def test_slices_are_views(device):
    a = device.zeros((3, 4))
    a[1][::-2] = [1, 2]
    a.T[0] = 7
    a.reshape(12)[11] = 9
    assert a.numpy().tolist() == [[7, 0, 0, 0], [7, 2, 0, 1], [7, 0, 0, 9]]
    assert a[1, -1] == 1


@ob.kernel
def add_into(out, a):
    for i, j in ob.parallel(*a.shape):
        out[i, j] += a[i, j]


VIEWS = {
    "whole": lambda a: a,
    "offset": lambda a: a[1:, 3:-1],
    "strided": lambda a: a[::2, ::3],
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-1],
    "reversed rows": lambda a: a[::-2],
    "column": lambda a: a[:, 4:5],
    "empty": lambda a: a[3:3],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_read_and_written_in_place(device, view):
    host, source = np.ones((9, 21)), np.arange(189.0).reshape(9, 21)
    out = device.array(host)
    add_into(view(out), view(device.array(source)))
    view(host)[...] += view(source)
    assert_identical(out.numpy(), host)


@ob.kernel
def write_then_read(a, b, out):
    for i in ob.parallel(len(a)):
        old = b[i]
        a[i] = old + 1
        out[i] = b[i] - old


def test_arguments_may_overlap(device):
    a, out = device.array(np.arange(70.0)), device.zeros(70)
    write_then_read(a, a, out)
    assert_identical(out.numpy(), np.ones(70))
    write_then_read(a[::2], a[1::2], out)
    assert_identical(a.numpy(), np.arange(70) + 1 + 2 * (np.arange(70) % 2 == 0))


def test_serial_code_sees_its_own_writes_through_another_argument(device):
    @ob.kernel
    def running(ahead, behind):
        for i in range(len(ahead)):
            ahead[i] = behind[i] + 1

    a = device.zeros(40, np.int32)
    running(a[1:], a[:-1])
    assert_identical(a.numpy(), np.arange(40))


def test_ranks_zero_and_five(device):
    @ob.kernel
    def corner(out, a):
        out[()] = a[1, 0, 2, -1, 1] + a[1][0][2][0, 0] + a[..., 1][0, 1, 0, 1] + a.ndim + a.size + a.T[1, 0, 0, 0, 0]

    a = np.arange(48).reshape(2, 2, 3, 2, 2)
    expected = a[1, 0, 2, -1, 1] + a[1, 0, 2, 0, 0] + a[0, 1, 0, 1, 1] + 5 + 48 + 1
    assert filled(device, corner, (), np.int64, a) == expected


def test_slices_inside_a_kernel_follow_pythons_rules(device):
    @ob.kernel
    def digest(out, x, bounds):
        for i in ob.parallel(len(bounds)):
            part = x[bounds[i, 0] : bounds[i, 1] : bounds[i, 2]]
            for k in range(len(part)):
                out[i] = 10 * out[i] + part[k]
            out[i] += x[::-1][1:][0] * x[-1] * len(x[bounds[i, 0] :])

    x, ends = np.arange(1, 8), (-9, -3, -1, 0, 2, 7, 9)
    bounds = [(a, b, step) for a in ends for b in ends for step in (1, 3, -1, -2)]
    expected = [int("0" + "".join(map(str, x[a:b:step]))) + 42 * len(x[a:]) for a, b, step in bounds]
    assert_identical(filled(device, digest, len(bounds), np.int64, x, np.array(bounds)), expected)


def test_each_item_may_choose_its_own_array(device):
    @ob.kernel
    def choose(out, a, b):
        for i in ob.parallel(len(out)):
            source = a if i % 3 else b[::-1]
            out[i] = source[i] + len(source)

    a, b, i = np.arange(37.0), -np.arange(50.0), np.arange(37)
    assert_identical(filled(device, choose, 37, float, a, b), np.where(i % 3, a + 37, b[::-1][:37] + 50))


def test_each_item_may_choose_its_own_local(device):
    @ob.kernel
    def choose(out):
        for i in ob.parallel(len(out)):
            a, b = ob.local((3, 4), float), ob.local((2, 4), float)
            a[1, 3], b[1, 3] = 7, 9
            row = a[i % 3] if i % 2 else b[1]
            row[i % 3] = i
            out[i] = a[0, 0] + 2 * a[1, 1] + 3 * a[2, 2] + 5 * b[1, 0] + row[3]

    i = np.arange(37.0)
    expected = np.where(i % 2, (1 + i % 3) * i + 7 * (i % 3 == 1), 5 * i * (i % 3 == 0) + 9)
    assert_identical(filled(device, choose, 37, float), expected)


def test_a_local_outlives_the_branch_or_loop_that_makes_it(device):
    @ob.kernel
    def outlive(out, n):
        for i in ob.parallel(len(out)):
            found = ob.local(40, float)
            if n > 1:
                found = ob.local(40, float)
                found[i] = 100
            for k in range(n):
                last = ob.local(40, float)
                last[i] += k
            if n > 2:
                other = ob.local(40, float)  # would take the memory of one that had died
                other[i] = 1000
                out[i] = other[i * n % 40]
            out[i] += found[i] + last[i]

    i = np.arange(37)
    assert_identical(filled(device, outlive, 37, float, 3), 102.0 + 1000 * (3 * i % 40 == i))


def test_a_loop_may_choose_among_arrays_made_before_it_or_in_the_same_iteration(device):
    @ob.kernel
    def choose(out, n):
        for t in ob.teams(len(out)):
            a, b = ob.scratch(1, float), ob.scratch(1, float)
            a[0], b[0], out[t] = 1, 2, 0
            old = new = a
            for k in range(n):
                old, new = a if k % 2 else b, ob.scratch(1, float)
                new[0] = 10 * k
                out[t] += old[0] + new[0]
            out[t] += 100 * old[0] + new[0]

    assert_identical(filled(device, choose, 2, float, 3), np.full(2, 35.0 + 220))


@pytest.mark.parametrize("index_type", [np.uint8, np.int32, np.int64])
def test_gathers_and_scatters(device, index_type):
    @ob.kernel
    def permute(out, x, order):
        for i in ob.parallel(len(order)):
            out[order[i], 1] = x[order[len(order) - 1 - i]]

    order, x = np.random.default_rng(0).permutation(251).astype(index_type), np.arange(251, dtype=np.float32)
    expected = np.zeros((251, 2))
    expected[order, 1] = x[order[::-1]]
    assert_identical(filled(device, permute, (251, 2), np.float32, x, order), expected)


def test_index_arithmetic_passes_2_to_the_31(device):
    @ob.kernel
    def mark(flat, table, rows, step):
        total = 0
        for i in ob.parallel(len(rows)):
            table[rows[i], 5] = i + 1
        for i in ob.parallel(len(rows)):
            total += int(flat[len(flat) - step * (i + 1) + 5]) * (i + 1)
        return total, flat.size

    side = 2**16
    flat = device.empty((2**15 + 64) * side, np.uint8)  # only the pages that are touched take memory
    table = flat.reshape(-1, side)
    rows = (len(table) - 1 - np.arange(19)).astype(np.int32)
    assert mark(flat, table, device.array(rows), side) == (sum(k * k for k in range(20)), 2**31 + 64 * side)
    assert table[len(table) - 19, 5] == 19


def test_a_loop_may_have_more_than_2_to_the_31_items(device):
    @ob.kernel
    def last_items(anchor, n):
        count = 0
        for i in ob.parallel(n):
            if i >= n - 1000:
                count += i
        return count

    n = 1003 if device.interpreted else 2**31 + 1003  # plain Python would take an hour
    assert last_items(device.zeros(1), n) == sum(range(n - 1000, n))


@ob.kernel
def look_up(out, x, index, divisor):
    for i in ob.parallel(len(index)):
        out[i] = x[index[i]] // divisor


@pytest.mark.parametrize("bad", [10, -11, 2**40])
def test_a_stray_index_is_an_error_that_names_the_line_and_the_index(device, bad):
    x, index = np.arange(10), np.arange(21) % 10
    assert_identical(filled(device, look_up, 21, np.int64, x, index, 1), index)
    index[19] = bad
    line = look_up.__wrapped__.__code__.co_firstlineno + 3
    with pytest.raises(IndexError, match=f"test_arrays.py:{line}: index {bad} is out of bounds .* size 10"):
        filled(device, look_up, 21, np.int64, x, index, 1)


def test_integer_division_by_zero_is_an_error(device):
    x = np.arange(10)
    with pytest.raises(ZeroDivisionError, match=r"test_arrays.py:\d+: integer division by zero"):
        filled(device, look_up, 10, np.int64, x, x, 0)


def test_arrays_on_two_devices_are_refused(device):
    other = ob.device("cpu" if device.name == "debug" else "debug")
    with pytest.raises(ob.CompileError, match=f"`out` is on {device.name} and `a` is on {other.name}"):
        add_into(device.zeros((1, 1)), other.zeros((1, 1)))


def test_nan_and_infinity_survive_a_copy(device):
    a = np.array([[math.nan, math.inf, -math.inf, 5e-324]])
    assert_identical(filled(device, add_into, a.shape, float, a), a)


@ob.kernel
def stream_twice(out, x):
    for i, j in ob.parallel(*x.shape):
        if x[i, j] != 5:
            ob.streaming_store(out, (i, j), x[i, j])
        ob.streaming_store(out[len(x) :], (i, j), 2 * x[i, j])


def test_a_streaming_store_is_a_store_at_any_alignment(device):
    x = np.arange(7 * 37.0).reshape(7, 37)
    out = device.zeros((14, 37), np.float32)
    stream_twice(out, device.array(x))
    assert out.numpy().tolist() == [*np.where(x == 5, 0, x).tolist(), *(2 * x).tolist()]
