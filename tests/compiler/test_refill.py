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
