"""Stray indices, division by zero and unassigned variables raise Python's errors, with the line, by default."""

import numpy as np
import pytest
from conformance.support import assert_as_python, assert_identical, filled, place

import outboard as ob


@ob.kernel
def copy(out, x):
    for i in ob.parallel(len(x)):
        out[i] = x[i]


@pytest.mark.parametrize("room", [0, 1, 8, 70, 99])
def test_an_output_that_is_too_short_raises_and_spares_its_neighbours(device, room):
    memory = device.zeros(200)
    with pytest.raises(IndexError, match=rf"{place(copy, 'out[i]')}: index \d+ is out of bounds .* size {room}\b"):
        copy(memory[50 : 50 + room], device.array(np.ones(100)))
        device.synchronize()
    assert not memory[:50].numpy().any() and not memory[50 + room :].numpy().any()
    assert filled(device, copy, 100, float, np.ones(100)).all()  # the error is raised once


@ob.func
def fetch(row, k):
    return row[k]


@ob.kernel
def stray(out, table, k, way):
    for i in ob.parallel(len(k)):
        j = k[i]
        if way == 0:
            out[i] = table[0, j]
        elif way == 1:
            table[1, j] = 7
        elif way == 2:
            table[2, j] += 1
        elif way == 3:
            ob.atomic_add(table, (3, j), 1)
        elif way == 4:
            out[i] = fetch(table[0], j)
        elif way == 5:
            out[i] = out[len(k) :][j]
        elif way == 6:
            out[i] = len(table.T[j])
        elif way == 7:
            own = ob.local(5, float)
            own[j] = 1
            out[i] = own[0]
        elif way == 8:
            out[i] = (1, 2, 3, 4, 5)[j]
        else:
            unused = table[0][j]  # noqa: F841


WAYS = ["table[0, j]", "table[1, j]", "table[2, j]", "atomic_add", "row[k]", ":][j]", "T[j]", "own[j]", "5)[j]", "unus"]


def test_every_kind_of_access_is_checked_on_its_own_axis(device):
    """Most of these would land inside the table, in another row."""
    for way, text in enumerate(WAYS):
        where = place(fetch if text == "row[k]" else stray, text)
        for position, bad in ((0, 5), (17, -6), (36, 2**40), (20, -(2**63))):
            k, memory = np.arange(37) % 10 - 5, device.zeros((6, 9))
            stray(device.zeros(42), memory[1:5, 2:7], device.array(k), way)
            k[position] = bad
            with pytest.raises(IndexError, match=rf"{where}: index {bad} is out of bounds .* size 5"):
                stray(device.zeros(42), memory[1:5, 2:7], device.array(k), way)
                device.synchronize()
            memory[1:5, 2:7] = 0
            assert not memory.numpy().any()


@ob.kernel
def from_the_end(out, x, table, k, n):
    for i in ob.parallel(len(x)):
        out[0, i] = x[i - 1]
        out[1, i] = x[-i] + x[-1 - i]
        out[2, i] = x[k[i]] + x[-n]
        out[3, i] = table[k[i] % 3 - 3, i - len(x)] + table[-n][k[i]]
        out[4, i] = x[::-1][k[i]] + (1, 2, 3)[k[i] % 6 - 3]
        out[-n + 1, -1 - i] = i
    return x[-n], table[-1, -n]


@pytest.mark.parametrize("index_type", [np.int8, np.int64])
def test_a_negative_index_counts_from_the_end(device, index_type):
    x, k = np.arange(1.0, 42), np.random.default_rng(0).integers(-41, 41, 41).astype(index_type)
    assert_as_python(device, from_the_end, np.zeros((6, 41)), x, np.outer([1, 10, 100], x), k, 2)


@ob.kernel
def gather(out, x, k):
    for i in ob.parallel(len(k)):
        out[i] = x[k[i]]


def test_an_unsigned_index_never_counts_from_the_end(device):
    with pytest.raises(IndexError, match=f"index {2**64 - 1} is out of bounds"):
        filled(device, gather, 2, float, np.ones(3), np.array([0, 2**64 - 1], np.uint64))


def test_wraparound_can_be_turned_off_for_variables(device):
    @ob.kernel(wraparound=False)
    def pick(out, x, n):
        out[0] = x[-1] + x[n]

    assert filled(device, pick, 1, float, np.arange(5.0), 1) == 5
    with pytest.raises(IndexError, match="index -1 is out of bounds"):
        filled(device, pick, 1, float, np.arange(5.0), -1)


@ob.kernel
def stencil(out, a, reach):
    for i, j in ob.parallel(out.shape[0], out.shape[1]):
        total = 0.0
        for d in range(reach):
            if a[i, j] < 0:
                break
            total += a[i, j + d]
        out[i, j] = total


def test_only_an_access_that_happens_can_stray(device):
    a = np.ones((3, 40))
    assert_as_python(device, stencil, np.zeros((3, 36)), a, 5)
    assert_as_python(device, stencil, np.zeros((0, 90)), a, 5)
    assert_as_python(device, stencil, np.zeros((7, 90)), a, 0)
    with pytest.raises(IndexError, match=f"{place(stencil, 'j + d')}: index 40 is out of bounds for axis 1"):
        filled(device, stencil, (3, 37), float, a, 5)
    a[:, 36:] = -1
    assert_as_python(device, stencil, np.zeros((3, 40)), a, 5)


def test_teams_and_their_lanes_are_checked(device):
    @ob.kernel
    def rows(out, lanes, slot):
        for t in ob.teams(len(out)):
            shared = ob.scratch(20, float)
            for j in ob.lanes(lanes + (t == 1)):
                shared[j] = j
            total = 0.0
            for j in ob.lanes(lanes):
                total += shared[j]
            out[t] = total + shared[slot * t]

    assert filled(device, rows, 3, float, 19, 9).tolist() == [171, 180, 189]
    for lanes, slot, text in ((20, 0, "= j"), (19, 10, "slot * t")):
        with pytest.raises(IndexError, match=f"{place(rows, text)}: index 20 is out of bounds .* size 20"):
            filled(device, rows, 3, float, lanes, slot)


def test_no_result_reaches_the_host_past_an_error(device):
    @ob.kernel
    def first(x):
        return x[0]

    x, out = device.array(np.ones(9)), device.zeros(9)
    for observe in (device.synchronize, out.numpy, lambda: out[0], lambda: first(x)):
        with pytest.raises(IndexError, match=place(copy, "out[i]")):
            copy(device.zeros(3), x)
            copy(out, x)
            observe()
        assert not out.numpy().any()
    with pytest.raises(IndexError, match=f"{place(first, 'x[0]')}: index 0 is out of bounds .* size 0"):
        first(x[:0])


@ob.kernel
def divide(out, x, y, way):
    for i in ob.parallel(len(x)):
        if way == 0:
            out[i] = x[i] // y[i]
        elif way == 1:
            out[i] = x[i] % y[i]
        elif way == 2:
            out[i] = divmod(x[i], y[i])[1]
        elif way == 3:
            out[i] = i / int(y[i])
        else:
            out[i] = x[i] // y[i] if y[i] else float(x[i]) / y[i]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_integer_division_by_zero_raises(device, dtype):
    x, y = np.arange(1, 38).astype(dtype), np.full(37, 3, dtype)
    for way, text in enumerate(["// y[i]\n", "% y", "divmod", "i / int"]):
        y[35] = 3
        assert_as_python(device, divide, np.zeros(37), x, y, way)  # lanes that hold no item do not count
        y[35] = 0
        with pytest.raises(ZeroDivisionError, match=f"{place(divide, text)}: integer division by zero"):
            filled(device, divide, 37, float, x, y, way)
    assert_as_python(device, divide, np.zeros(37), x, y, 4)


@ob.kernel
def last_positive(out, a):
    for i in ob.parallel(len(a)):
        for j in range(a.shape[1]):
            if a[i, j] > 0:
                found = j
        out[i] = found


def test_reading_an_unassigned_variable_raises(device):
    a = np.random.default_rng(0).random((37, 30)) - 0.5
    assert_as_python(device, last_positive, np.zeros(37), a)
    a[21] = 0
    for empty in (a, a[:, :0]):
        with pytest.raises(UnboundLocalError, match=f"{place(last_positive, '= found')}: .*found"):
            filled(device, last_positive, 37, float, empty)


def test_a_name_may_be_read_above_the_line_that_assigns_it(device):
    @ob.kernel
    def peaks(out, a):
        for i in ob.parallel(len(a)):
            for j in range(a.shape[1]):
                if j > 1 and second < last > a[i, j]:  # noqa: F821
                    out[i] += 1
                second = last if j else a[i, 0]  # noqa: F821, F841
                last = a[i, j]  # noqa: F841
            for j in range(3):
                if a[i, j] > 0 and j:
                    out[i] += 10 * (a[i, j] > before)  # noqa: F821
                before = a[i, j]  # noqa: F841

    assert_as_python(device, peaks, np.zeros(19), np.random.default_rng(0).normal(size=(19, 12)))


def test_a_name_keeps_its_value_from_one_iteration_to_the_next(device):
    @ob.kernel
    def differences(out, x, start):
        for j in range(len(x)):
            if j >= start:
                out[j] = x[j] - before  # noqa: F821
            before = x[j]  # noqa: F841
        return j

    assert_as_python(device, differences, np.zeros(9), np.arange(9.0) ** 2, 1)
    for x, start in ((np.ones(9), 0), (np.ones(0), 1)):
        with pytest.raises(UnboundLocalError):
            filled(device, differences, 9, float, x, start)


@ob.kernel(checked=False)
def unchecked(out, x, k, n):
    for i in ob.parallel(len(out)):
        out[i] = x[k] + i // n


def test_checks_can_be_turned_off_unless_the_environment_says_otherwise(device, monkeypatch):
    def run(k, n):
        out = device.zeros(3)
        unchecked(out, device.array(np.arange(10.0))[:5], k, n)
        return out.numpy()

    assert_identical(run(-1, 1), [4, 5, 6])
    if not device.interpreted:
        assert_identical(run(7, 1), [7, 8, 9])
        monkeypatch.setenv("OUTBOARD_CHECK", "1")
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        run(7, 1)
    with pytest.raises(ZeroDivisionError):
        run(0, 0)


def test_a_func_may_ask_for_the_checks_that_its_kernel_turned_off(device):
    @ob.func(checked=True)
    def careful(x, k):
        return x[k]

    @ob.kernel(checked=False)
    def outer(x, k):
        return careful(x, k)

    with pytest.raises(IndexError, match=place(careful, "x[k]")):
        outer(device.zeros(10)[:5], 7)
