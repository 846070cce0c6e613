"""Items that depend on each other are refused or reported, and arguments that overlap give NumPy's answer."""

import numpy as np
import pytest
from conformance.support import assert_as_python, assert_identical, place

import outboard as ob


@ob.kernel
def running(a):
    for i in ob.parallel(len(a)):
        if i > 0:
            a[i, 0] += a[i - 1, 0]


@ob.kernel
def relax(a):
    for i, j in ob.parallel(a.shape[0] - 2, a.shape[1]):
        a[i + 1, j] = (a[i, j] + a[i + 2, j]) / 2


@ob.kernel
def transpose(a):
    for i, j in ob.parallel(len(a), len(a)):
        a[i, j] = a[j, i]


@ob.kernel
def normalise(a):
    for j in ob.parallel(a.shape[1]):
        a[0, j] /= a[0, 0]


@ob.kernel
def largest(a):
    for j in ob.parallel(a.shape[1]):
        if a[1, j] > a[0, 0]:
            a[0, 0] = a[1, j]


@ob.kernel
def reverse(a):
    for t in ob.teams(len(a)):
        row = a[t]
        for j in ob.lanes(len(row)):
            row[j] = row[::-1][j]


@pytest.mark.parametrize("kernel", [running, relax, transpose, normalise, largest, reverse], ids=lambda k: k.__name__)
def test_a_provable_dependence_between_items_is_refused(device, kernel):
    with pytest.raises(ob.CompileError, match="(?s)have no order.*second array"):
        kernel(device.zeros((20, 20)))


def test_a_short_inner_loop_may_stay_within_its_items_row(device):
    @ob.kernel
    def reversing(a, m):
        for i in ob.parallel(len(a) // 6):
            for j in range(m // 2):
                a[6 * i + j], a[6 * i + m - 1 - j] = a[6 * i + m - 1 - j], a[6 * i + j]

    reversing(a := device.array(np.arange(12)), 5)
    assert a.numpy().tolist() == [4, 3, 2, 1, 0, 5, 10, 9, 8, 7, 6, 11]


def test_items_that_keep_apart_may_share_an_array(device):
    @ob.kernel
    def in_place(a, x):
        n = len(x)
        for i in ob.parallel(n // 2):
            x[i], x[n - 1 - i] = x[n - 1 - i], x[i]
        for colour in range(2):
            for i in ob.parallel(n - 2):
                if i % 2 == colour:
                    x[i + 1] = x[i] + x[i + 2]
        for i, j in ob.parallel(len(a), len(a)):
            if j < i:
                a[i, j], a[j, i] = a[j, i], a[i, j]
        for k in range(3):
            for i, j in ob.parallel(len(a) - k - 1, len(a) - k - 1):
                a[k + 1 + i, k + 1 + j] -= a[k + 1 + i, k] * a[k, k + 1 + j]
        for i in ob.parallel(len(a)):
            for j in range(1, len(a)):
                a[i, j] += a[i, j - 1]

    assert_as_python(device, in_place, np.arange(19 * 19).reshape(19, 19) % 5, np.arange(41.0))


@ob.kernel
def follow(a, k):
    for i in ob.parallel(len(k)):
        seen = a[k[i]]
        a[i] = seen + 1


@ob.kernel
def spelled_out(a, k):
    for i in ob.parallel(len(k)):
        seen = a[k[i]]
        a[k[i]] = seen + 1


@ob.kernel
def across_teams(a, k):
    for t in ob.teams(len(k)):
        for _ in ob.lanes(1):
            seen = a[k[t]]
            a[t] += seen + 1


def test_debug_reports_an_element_that_two_teams_call_their_own():
    @ob.kernel
    def count(a, k):
        for t in ob.teams(len(k)):
            for _ in ob.lanes(2):
                ob.atomic_add(a, k[t], 1, team_only=True)

    debug = ob.device("debug")
    count(a := debug.zeros(3), debug.array([2, 0]))
    assert a.numpy().tolist() == [2, 0, 2]
    with pytest.raises(ob.RaceError, match=r"team 2 adds with `team_only` to element \[1\].* team 0 .* leave out"):
        count(a, debug.array([1, 0, 1]))


@pytest.mark.parametrize("kernel", [follow, spelled_out, across_teams], ids=lambda k: k.__name__)
def test_debug_reports_a_conflict_that_depends_on_data_with_both_lines(kernel):
    debug = ob.device("debug")
    kernel(debug.zeros(4), debug.array([0, 1, 2, 3]))
    with pytest.raises(ob.RaceError, match=f"{place(kernel, 'seen =')}: .* 3 reads .* 1 .*{place(kernel, '+ 1')}"):
        kernel(debug.zeros(4), debug.array([0, 1, 2, -3]))


@ob.kernel
def combine(out, x, y):
    for i in ob.parallel(len(out)):
        out[i] = x[i] + 2 * y[i]


OVERLAPS = {
    "in place": lambda a: (a, a, a),
    "shifted up": lambda a: (a[1:], a[:-1], a[1:]),
    "shifted down": lambda a: (a[:-9], a[9:], a[4:-5]),
    "reversed": lambda a: (a, a[::-1], a),
    "spread": lambda a: (a[::2], a[:150], a[1::2]),
}


@pytest.mark.parametrize("views", OVERLAPS.values(), ids=OVERLAPS)
def test_an_input_that_overlaps_an_output_is_read_first(device, views):
    host = np.arange(300.0)
    a = device.array(host)
    combine(*views(a))
    out, x, y = views(host)
    out[:] = x + 2 * y
    assert_identical(a.numpy(), host)


@ob.struct
class Grids:
    new: ob.Array
    old: ob.Array


def test_one_array_as_both_sides_of_a_stencil(device):
    @ob.kernel
    def smooth(grids):
        for i in ob.parallel(len(grids.old) - 2):
            grids.new[i + 1] = grids.old[i] + grids.old[i + 2]

    host = np.arange(99.0) ** 2
    a, b = device.array(host), device.array(host)
    smooth(Grids(a, a))
    smooth.bind(Grids(b, b))()
    host[1:-1] = host[:-2] + host[2:]
    assert_identical(a.numpy(), host)
    assert_identical(b.numpy(), host)


def test_a_later_loop_sees_what_an_earlier_one_wrote_through_another_argument(device):
    @ob.kernel
    def advect(new, old, steps):
        for _ in range(steps):
            for i in ob.parallel(len(new) - 1):
                new[i + 1] = old[i]

    a = device.array(np.arange(20.0))
    try:
        advect(a, a, 3)
    except ValueError:
        assert_identical(a.numpy(), range(20))
    else:
        assert_identical(a.numpy(), [0, 0, 0, *range(17)])


def test_outputs_that_overlap_are_refused_before_anything_is_written(device):
    @ob.kernel
    def both(low, high):
        for i in ob.parallel(len(low)):
            low[i] += 1
            high[i] = 2

    a = device.zeros(40)
    with pytest.raises(ValueError, match="`low`.*`high`|`high`.*`low`"):
        both(a[:-1], a[1:])
    assert not a.numpy().any()
    both(a[::2], a[1::2])
    assert_identical(a.numpy(), [1, 2] * 20)


@pytest.mark.parametrize("loop", ["parallel", "teams"])
def test_a_start_and_a_stop_are_refused_with_advice(device, loop):
    items = getattr(ob, loop)

    @ob.kernel
    def trials(anchor, n):
        done = 0
        for _ in items(0, n):
            done += 1
        return done

    @ob.kernel
    def tail(x, start):
        for i in items(start, len(x)):
            x[i] = 1

    for kernel in (trials, tail):
        with pytest.raises(ob.CompileError, match=rf"ob.{loop}\(stop - start\)"):
            kernel(device.zeros(10), 3)
