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


ODD = "odd"


@ob.struct
class Counter:
    counts: ob.Array
    NAME = "count"

    def add(self, t):
        with ob.region(self.NAME):
            self.counts[t] += 1


@ob.kernel
def count_to_five(counter):
    for t in ob.teams(len(counter.counts)):
        for k in range(5):
            with ob.region(ODD if k % 2 else "even"):
                counter.add(t)


def calls_in(profile):
    return {"/".join(path): calls for path, (_, calls) in profile.timers.items() if path[-1] in ("even", ODD, "count")}


def test_a_regions_name_may_be_a_constant_or_a_choice_of_two(device):
    counter = Counter(device.zeros(2, np.int64))
    with ob.profile(inside_kernels=True) as profile:
        count_to_five(counter)
    expected = {"even": 6, "even/count": 6, "odd": 4, "odd/count": 4}
    assert calls_in(profile) == {f"count_to_five/{path}": calls for path, calls in expected.items()}
    assert counter.counts.numpy().tolist() == [5, 5]


def test_each_profile_has_the_regions_of_its_own_launches(monkeypatch):
    counter = Counter(ob.device("cpu").zeros(1, np.int64))
    with ob.profile(inside_kernels=True) as outer:
        count_to_five(counter)
        with ob.profile(inside_kernels=True) as inner:
            count_to_five(counter=counter)
            assert calls_in(inner)["count_to_five/odd"] == 2
            with ob.region("host"):
                count_to_five(counter)
        count_to_five(counter)
        monkeypatch.setitem(globals(), "ODD", "uneven")
        count_to_five(counter)
    assert [each.timers["count_to_five", "odd"][1] for each in (outer, inner)] == [6, 2]
    assert [each.timers["host", "count_to_five", "odd"][1] for each in (outer, inner)] == [2, 2]
    assert outer.timers["count_to_five", "uneven"][1] == 2


def test_a_name_that_only_the_run_knows_is_refused():
    @ob.kernel
    def numbered(k):
        with ob.region(k):
            pass

    with pytest.raises(ob.CompileError, match="known at compile time"):
        numbered(1)
