"""A lane that starts its next item early gives what plain Python does."""

import math

import numpy as np
import pytest

import outboard as ob


@ob.func
def walk(item, limit, scale):
    """Leaves by its condition, by either `break`, or before its first step."""
    place, draw = scale * (item % 3), 0
    while draw < limit:
        step = ob.random.uniform(7, item, draw) - 0.5
        draw += 1
        if step > 0.45:
            break
        if step < -0.4:
            continue
        place += ob.random.uniform(8, item, draw) - 0.5
        if abs(place) > 1.5:
            break
    return place, draw


@ob.kernel
def walks(places, limits, scales):
    draws = 0
    for item in ob.parallel(len(limits)):
        place, taken = walk(item, limits[item], scales[0])
        places[item] += place + item
        draws += taken
    return draws


def test_each_item_runs_once():
    for n in (0, 1, 15, 16, 17, 100, 1001):
        limits, places = np.arange(n) * 7 % 40, np.zeros(n + 40)
        expected = [walk(item, int(limits[item]), 0.5) for item in range(n)]
        assert walks(places, limits, np.array([0.5])) == sum(draws for _, draws in expected)
        assert places.tolist() == [place + item for item, (place, _) in enumerate(expected)] + [0] * 40
    assert "refilled lanes" in walks.show(places, limits, np.array([0.5]))


@ob.func
def collisions(item, chances, notes):
    """Two rejection loops, one of them in a branch and a loop, with values and an array that live across both."""
    seen, total, draw, scale = np.empty(4), 0.0, 0, chances[item % 3]
    seen[:] = item
    while ob.random.uniform(1, item, draw) < 0.7:
        draw += 1
        if item % 5:
            while ob.random.uniform(2, item, draw) * ob.random.uniform(3, item, draw) > scale:
                draw += 1
                if draw > 90:
                    return -total
        seen[draw % 4] += draw
        ob.atomic_add(notes, draw % 7, 1)
        total += scale * draw
    while ob.random.uniform(4, item, draw) > ob.random.uniform(5, item, draw) * chances[0]:
        draw += 1
    return total + seen[draw % 4] + draw


@ob.kernel
def uneven(out, chances, notes):
    count = 0
    for item in ob.parallel(len(out), uneven=True):
        out[item] += collisions(item, chances, notes)
        count += 1
    return count


@pytest.mark.thorough("omp", "cuda-emulator")
def test_items_that_are_set_aside_end_as_in_python(device):
    chances = np.array([0.3, 0.01, 0.05])
    for n in (0, 1, 17, 300):
        out, notes, expected_notes = device.zeros(n), device.zeros(7, np.int64), np.zeros(7, np.int64)
        assert uneven(out, device.array(chances), notes) == n
        assert out.numpy().tolist() == [collisions(item, chances, expected_notes) for item in range(n)]
        assert notes.numpy().tolist() == expected_notes.tolist()
    assert uneven.show(np.zeros(9), chances, np.zeros(7, np.int64)).count("ob::bit_count(") == 3


def test_a_hint_that_cannot_be_heeded_is_refused():
    @ob.kernel
    def late(x, hint):
        for i in ob.parallel(len(x), uneven=hint > 0):
            x[i] = 1

    @ob.kernel
    def square(x):
        for i, j in ob.parallel(len(x), len(x), uneven=True):
            x[i, j] = 1

    with pytest.raises(ob.CompileError, match="`uneven` must be known at compile time"):
        late(np.zeros(3), 1)
    with pytest.raises(ob.CompileError, match="`uneven` is for a loop with one extent"):
        square(np.zeros((3, 3)))


def test_lanes_stay_in_step_where_that_keeps_their_loads_contiguous():
    @ob.kernel
    def search(table):
        total = 0
        for item in ob.parallel(table.shape[1]):
            row = 0
            while True:
                if ob.random.normal(1, item, row) > table[row, item]:
                    break
                row += 1
                total += row
        return total

    text = search.show(np.zeros((9, 9)))
    assert "refilled lanes" not in text and "gathers" not in text


@ob.kernel
def of_draws(out):
    for i in ob.parallel(out.shape[1]):
        u = ob.random.uniform(1, i)
        out[0, i], out[1, i], out[2, i] = math.log(1 - u), math.cos(6 * u), math.log(u - 0.5)
        out[3, i] = math.sin(1e18 * u)


def test_special_cases_are_dropped_only_where_they_cannot_arise():
    out, u = np.zeros((4, 200)), np.array([ob.random.uniform(1, i) for i in range(200)])
    of_draws(out)
    with pytest.warns(RuntimeWarning):
        expected = [np.log(1 - u), np.cos(6 * u), np.log(u - 0.5), np.sin(1e18 * u)]
    np.testing.assert_allclose(out, expected, rtol=5 * 2.0**-52)  # 4 ulp, and NumPy's own
    assert all(f"ob::{name}(" in of_draws.show(out) for name in ("normal_log", "near_cos", "log", "sin"))
