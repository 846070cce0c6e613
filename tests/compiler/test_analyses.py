"""What the analyses of arrays say of small kernels: where pointers come from, overlapping arguments, and races."""

from itertools import groupby

import pytest
from compiler.ir_support import analysed

import outboard as ob
from outboard.compiler.analysis.aliasing import Origins, array_of, shared_accesses, written_parameters
from outboard.compiler.analysis.overlaps import hazards
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.ir import nodes as ir


def nodes_of(kernel, kind):
    return [node for node in ir.walk(kernel.body) if isinstance(node, kind)]


def argument(parameter):
    return parameter.name.removesuffix(".data")


def test_a_pointer_is_followed_through_views_branches_and_loops():
    @ob.kernel
    def swapping(x, y, a, b, n):
        old, new = x, y
        for _ in range(n):
            new[0] = b[0, 0]
            old, new = new, old
        row = a[0] if n else a[1, 1:]
        row[0] = 1

    kernel = analysed(swapping)
    origins = Origins(kernel.body)
    found = [sorted(map(argument, origins.of(access.args[0]))) for access in nodes_of(kernel, ir.Access)]
    assert found == [["b"], ["x", "y"], ["a"]]
    assert sorted(argument(kernel.parameters[k]) for k in written_parameters(kernel)) == ["a", "x", "y"]


def test_a_teams_memory_is_shared_by_its_lanes_alone():
    @ob.kernel
    def staged(a, n):
        for t in ob.teams(len(a)):
            first, second = ob.scratch(n, float), ob.scratch(n, float)
            for j in ob.lanes(n):
                own = ob.local(40, float)
                own[j] = a[t, j]
                first[j], second[j] = own[n], 1

    kernel = analysed(staged)
    origins, (teams, lanes) = Origins(kernel.body), nodes_of(kernel, ir.Parallel)
    names = [[array_of(group[0]).name for group in shared_accesses(loop, origins).values()] for loop in (teams, lanes)]
    assert names == [["a"], ["a", "scratch", "scratch"]]
    first, second = (store.args[0] for store in nodes_of(kernel, ir.Store)[-2:])
    assert origins.of(first) == origins.of(second) == {teams.scratch}
    assert origins.blocks(first).isdisjoint(origins.blocks(second))


@ob.kernel
def in_place(x, y):
    for i in ob.parallel(len(x)):
        y[i] = 2 * x[i]


@ob.kernel
def shifted(x, y):
    for i in ob.parallel(len(x)):
        y[i] = x[i + 1]


@ob.kernel
def transposing(a, b):
    for i, j in ob.parallel(len(a), len(a)):
        b[i, j] = a.T[i, j]


@ob.kernel
def row_to_column(a, b, k):
    row, column = (a[2], b[:, 0]) if k else (a[3], b[:, 1])
    for i in ob.parallel(len(row)):
        column[i] = row[i]


@pytest.mark.parametrize(
    "kernel, wanted",
    [
        (in_place, ("y", "x", True)),
        (shifted, ("y", "x", False)),
        (transposing, ("b", "a", False)),
        (row_to_column, ("b", "a", False)),
    ],
)
def test_arguments_may_be_one_view_only_if_each_item_keeps_to_its_elements(kernel, wanted):
    kernel = analysed(kernel)
    names = list(map(argument, kernel.parameters))
    assert [
        (names[each.written], names[each.other], each.may_coincide) for each in hazards(kernel, shapes_of(kernel))
    ] == [wanted]


def shapes_of(kernel):
    return [tuple(run) for are_extents, run in groupby(kernel.parameters, lambda each: each.is_extent) if are_extents]


def test_serial_code_and_atomics_do_not_mind_overlaps():
    @ob.kernel
    def harmless(x, y, n):
        for i in range(n):
            y[i] = x[i + 1]
        for i in ob.parallel(n):
            ob.atomic_add(x, i, 1)
            ob.atomic_add(y, 0, 1)

    kernel = analysed(harmless)
    assert hazards(kernel, shapes_of(kernel)) == []


@ob.kernel
def reversing(x):
    for i in ob.parallel(len(x)):
        x[i] = x[-1 - i]


@ob.kernel
def keeping_the_best(x, y):
    for i in ob.parallel(len(x)):
        if x[i] > y[0]:
            y[0] = x[i]


@ob.kernel
def keeping_the_first_match(x, keys, c):
    for i in ob.parallel(len(x)):
        if x[i] == c:
            if i < keys[0]:
                keys[0] = i


@ob.kernel
def between_lanes(a):
    for t in ob.teams(len(a)):
        for j in ob.lanes(a.shape[1] - 1):
            a[t, j + 1] = a[t, j]


@ob.kernel
def after_a_search(x, y):
    for i in ob.parallel(len(x) - 1):
        for j in range(len(y)):
            if y[j] > 0:
                break
        x[i + 1] = x[i]


@pytest.mark.parametrize(
    "kernel", [reversing, keeping_the_best, keeping_the_first_match, between_lanes, after_a_search]
)
def test_a_sure_race_is_found(kernel):
    with pytest.raises(Refusal, match="writes an element"):
        analysed(kernel)


@ob.kernel
def to_another_part(x, n, k):
    for i in ob.parallel(n):
        x[i + k] = x[i]


@ob.kernel
def butterflies(x, k):
    for i in ob.parallel(len(x)):
        if i & k == 0:
            x[i], x[i + k] = x[i] + x[i + k], x[i] - x[i + k]


@ob.kernel
def eliminating(a):
    for k in range(len(a)):
        for i, j in ob.parallel(len(a), len(a)):
            if i != k and j != k:
                a[i, j] -= a[i, k] * a[k, j]


@ob.kernel
def shortest_paths(a):
    for k in range(len(a)):
        for i, j in ob.parallel(len(a), len(a)):
            a[i, j] = min(a[i, j], a[i, k] + a[k, j])


@ob.kernel
def by_a_chosen_item(x, y, keys):
    for i in ob.parallel(len(x)):
        if i == keys[0]:
            if x[i] > y[0]:
                y[0] = x[i]


@ob.kernel
def by_the_first_item(x, y):
    for i in ob.parallel(len(x)):
        if (i < 1) & (x[i] > y[0]):
            y[0] = x[i]


@ob.kernel
def after_the_others_have_left(x, y, n):
    for i in ob.parallel(n):
        for j in range(len(x)):
            if i != 0:
                break
            if x[j] > y[0]:
                y[0] = x[j]


@ob.func
def shift_if_listed(x, keys, i):
    for j in range(len(keys)):
        if keys[j] == i:
            break
        if j == len(keys) - 1:
            return
    x[i + 1] = x[i]


@ob.kernel
def by_listed_items(x, keys):
    for i in ob.parallel(len(x)):
        shift_if_listed(x, keys, i)


@ob.func
def shift_the_first(x, i):
    for j in range(100):
        if j == 4 and i > 0:
            return
    x[i + 1] = x[i]


@ob.kernel
def by_the_item_that_stays(x):
    for i in ob.parallel(len(x)):
        shift_the_first(x, i)


@pytest.mark.parametrize(
    "kernel",
    [
        to_another_part,
        butterflies,
        eliminating,
        shortest_paths,
        by_a_chosen_item,
        by_the_first_item,
        after_the_others_have_left,
        by_listed_items,
        by_the_item_that_stays,
    ],
)
def test_a_kernel_that_some_arguments_keep_free_of_races_is_accepted(kernel):
    analysed(kernel)
