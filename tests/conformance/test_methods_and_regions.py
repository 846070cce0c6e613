"""Kernels as methods, `ob.spread`, `ob.rolled`, and regions inside kernels."""

import numpy as np
import pytest

import outboard as ob


class Decay:
    floor = 1.0

    def __init__(self, x):
        self.x, self.rate, self.log = x, 0.5, ["which no device could hold"]

    @property
    def count(self):
        return len(self.x)

    def decayed(self, value):
        return max(value * self.rate, self.floor)

    @ob.kernel
    def step(self, gain=0.0):
        for i in ob.parallel(self.count):
            self.x[i] = self.decayed(self.x[i]) + gain

    @ob.kernel
    def unbound(x):
        return x[0]


@ob.struct
class Scaled:
    x: ob.Array
    factor: float

    @ob.kernel
    def first(self):
        return self.x[0] * self.factor


def test_a_method_reads_its_object_at_each_call(device):
    decay = Decay(device.array([16.0, 1.0]))
    decay.step()
    decay.rate = 0.25
    decay.step(gain=3.0)
    assert decay.x.numpy().tolist() == [5, 4] and decay.unbound(decay.x) == 5
    assert Scaled(decay.x, 2.0).first() == 10 and "step" in decay.step.show()


@ob.func
def add_places(a):
    for place in ob.spread(*a.shape):
        a[place] += 10 * place[0] + place[1]


def test_spread_serves_a_kernel_a_team_and_an_item(device):
    @ob.kernel
    def everywhere(a):
        add_places(a[0])
        for t in ob.teams(len(a)):
            add_places(a[t])
        for i in ob.parallel(len(a)):
            add_places(a[i])

    everywhere(a := device.zeros((3, 2, 19), np.int64))
    assert (a.numpy() == np.multiply.outer([3, 2, 2], np.add.outer([0, 10], np.arange(19)))).all()


def test_a_rolled_loop_is_a_range_with_one_body():
    @ob.kernel
    def nested(x):
        for k in ob.rolled(4, 0, -1):
            x = np.cbrt(x + k)
        return x

    assert nested(4.0) == pytest.approx(np.cbrt(1 + np.cbrt(2 + np.cbrt(5))), rel=1e-15)
    assert nested.show(4.0).count("ob::cbrt") == 1


@ob.func
def first_positive(row):
    with ob.region("search"):
        for j in range(len(row)):
            with ob.region("test"):
                if row[j] <= 0:
                    continue
                return j
    return -1


def test_regions_are_timed_only_on_request(device):
    @ob.kernel
    def search(found, a):
        with ob.region("teams"):
            for t in ob.teams(len(a)):
                found[t] = first_positive(a[t])
        for i in ob.parallel(len(a)):
            found[i] += first_positive(a[i])

    found, a = device.zeros(3, np.int64), device.array([[0, 1], [1, 1], [0, 0]])
    with ob.profile() as outside:
        search(found, a)
    assert found.numpy().tolist() == [2, 0, -2] and all(path[:2] != ("search", "teams") for path in outside.timers)
    with ob.profile(inside_kernels=True) as inside, ob.region("host"):
        search(found, a)
        search(found, a)
    regions = {path[2:]: timer for path, timer in inside.timers.items() if path[:3] == ("host", "search", "teams")}
    calls = {path: count for path, (_, count) in regions.items()}
    assert calls == {("teams",): 2, ("teams", "search"): 6, ("teams", "search", "test"): 10}
    assert 0 <= regions["teams", "search", "test"][0] <= regions["teams", "search"][0] < 60
    assert 0 < regions["teams",][0] < 60
    assert found.numpy().tolist() == [2, 0, -2]
