"""The host side does not guess: at operators on arrays, at data that does not fit, or at what a name still means."""

import operator

import numpy as np
import pytest
from conformance.support import assert_identical

import outboard as ob


@ob.struct
class Vec:
    x: float
    y: float
    z: float


IN_PLACE = "iadd isub imul ifloordiv imod ipow iand ior ixor ilshift irshift itruediv".split()


def test_an_operator_works_or_raises(device):
    for name in (*IN_PLACE, "eq", "ne"):
        host, other = np.array([5, 2, 7], float if name == "itruediv" else int), np.array([1, 2, 3])
        a = device.array(host)
        try:
            result = getattr(operator, name)(a, other)
        except TypeError:
            assert device.name not in ("cpu", "debug")
        else:
            assert np.asarray(result).tolist() == getattr(operator, name)(host, other).tolist()
            assert result is a or name not in IN_PLACE
        assert_identical(a.numpy(), host)


def test_operators_on_arrays_of_structs_raise(device):
    points = device.zeros(2, Vec)
    for function in (operator.iadd, operator.eq, operator.ne):
        with pytest.raises(TypeError):
            function(points, points)


def test_a_masked_array_is_refused(device):
    masked, a = np.ma.array([1.0, 1e20, 2.0], mask=[0, 1, 0]), device.zeros(3)
    with pytest.raises((TypeError, ValueError), match="mask"):
        device.array(masked)
    with pytest.raises((TypeError, ValueError), match="mask"):
        a[:] = masked


def test_rows_of_numbers_become_structs(device):
    rows = np.array([[1.0, 2, 3], [4, 5, 6]])
    points = device.array(rows, Vec)
    assert (points.shape, points[0], points[1]) == ((2,), Vec(1, 2, 3), Vec(4, 5, 6))
    points[:] = rows[::-1]
    assert points[0] == Vec(4, 5, 6)
    for unfit in (rows.T, np.ones(4)):
        with pytest.raises((TypeError, ValueError), match="Vec"):
            device.array(unfit, Vec)


def test_fields_are_matched_by_name(device):
    table = np.array([(1.0, 2.0, 3.0)], [("z", "f8"), ("y", "f4"), ("x", "f8")])
    points = device.zeros(1, Vec)
    points[:] = table
    assert device.array(table, Vec)[0] == points[0] == Vec(3, 2, 1)
    with pytest.raises((TypeError, ValueError), match="Vec"):
        device.array(np.zeros(1, [("a", "f8"), ("y", "f8"), ("z", "f8")]), Vec)


GAIN = 1


def test_whatever_is_rebound_is_seen_at_the_next_call(device, monkeypatch):
    @ob.struct
    class Spring:
        x: float

        def force(self):
            return 2 * self.x

    def stiffer(self):
        return 100 * self.x

    @ob.kernel
    def pull(anchor, spring):
        return GAIN * spring.force() + offset

    offset, args = 0, (device.zeros(1), Spring(1.0))
    calls = [lambda: pull(*args), pull.bind(*args), lambda bound=pull.bind(args[0]): bound(args[1])]  # noqa: B008
    assert [call() for call in calls] == [2] * 3
    Spring.force = stiffer
    assert [call() for call in calls] == [100] * 3
    monkeypatch.setitem(globals(), "GAIN", 3)
    assert [call() for call in calls[::-1]] == [300] * 3
    offset = 5
    assert [call() for call in calls[::-1]] == [305] * 3


def test_a_global_that_comes_to_hide_a_builtin_is_seen(device, monkeypatch):
    @ob.kernel
    def size(x):
        return abs(x[0])

    @ob.func
    def seven(_):
        return 7.0

    x = device.array([-1.0])
    assert size(x) == 1
    monkeypatch.setitem(globals(), "abs", seven)
    assert size(x) == 7
