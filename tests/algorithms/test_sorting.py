"""Sorting, across the device and inside a team."""

import itertools

import numpy as np
import pytest

import outboard as ob


def awkward(n):
    """Many ties, with infinities and NaN."""
    rng = np.random.default_rng(n)
    return np.where(rng.random(n) < 0.1, rng.choice([np.nan, np.inf, -np.inf], n), rng.integers(-20, 20, n))


@pytest.mark.parametrize("n", [0, 1, 2, 3, 64, 65, 300])
def test_sorting_by_key_is_stable_with_nan_last(device, n):
    check_by_key(device, awkward(n))


def check_by_key(device, host):
    keys, places = device.array(host), device.array(np.arange(len(host), dtype=np.int32))
    ob.sort(keys, places)
    np.testing.assert_array_equal(keys.numpy(), np.sort(host))
    np.testing.assert_array_equal(places.numpy(), np.argsort(host, kind="stable"))


def test_many_keys_in_any_order(device, many_teams):
    n = 130 if device.interpreted else 20_011
    for host in (np.random.default_rng(0).normal(size=n), np.arange(n, 0.0, -1), np.zeros(n)):
        check_by_key(device, host)


def test_keys_alone(device):
    host = np.random.default_rng(0).integers(0, 2**64, 200, np.uint64)
    keys = device.array(host)
    ob.sort(keys[3:])
    assert keys.numpy().tolist() == [*host[:3], *sorted(host[3:])]


@ob.struct
class Event:
    time: float
    name: int

    def __lt__(self, other):
        return self.time < other.time


def test_structs_by_their_own_order_with_strided_values():
    events, table = [Event(t % 5, t) for t in range(70)], np.arange(140).reshape(70, 2)
    keys = ob.device("cpu").array(events)
    ob.sort(keys, table[:, 0])
    assert keys.numpy()["name"].tolist() == (table[:, 0] // 2).tolist() == [event.name for event in sorted(events)]


def test_inside_teams_with_segments_of_any_length(device):
    @ob.kernel
    def segments(keys, places, starts):
        for k in ob.teams(len(starts) - 1):
            ob.sort(keys[starts[k] : starts[k + 1]], places[starts[k] : starts[k + 1]])

    starts = np.cumsum([0, 0, 1, 2, 3, 7, 32, 33, 150])
    host = awkward(starts[-1])
    keys, places = device.array(host), device.array(np.arange(len(host)))
    segments(keys, places, device.array(starts))
    np.testing.assert_array_equal(keys.numpy(), host[places.numpy()])
    for low, high in itertools.pairwise(starts):
        np.testing.assert_array_equal(keys.numpy()[low:high], np.sort(host[low:high]))
        assert sorted(places.numpy()[low:high]) == list(range(low, high))


def test_bad_arguments_are_refused(device):
    with pytest.raises(TypeError, match="keys with an order"):
        ob.sort(device.zeros(3, complex))
    with pytest.raises(ValueError, match="`keys` has 3 elements, but `values` has 2"):
        ob.sort(device.zeros(3), device.zeros(2))
    with pytest.raises(ValueError, match="read-only"):
        ob.sort(np.broadcast_to(0.0, 3))
