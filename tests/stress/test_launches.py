"""Memory stays flat over a million launches."""

import ctypes
import gc
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

import outboard as ob


@ob.struct
class Span:
    low: np.float64
    high: np.float64


@ob.kernel
def count(x, step):
    for i in ob.parallel(len(x)):
        x[i] += step


@ob.kernel
def measure(x):
    total = 0.0
    for row in ob.teams(len(x)):
        copy = ob.scratch(len(x), np.float64)
        copy[row] = x[row]
        total += copy[row]
    return Span(x[0], total), len(x)


def plain(device):
    x = device.zeros(8)
    return lambda k: count(x, 1.0)


def returned_values(device):
    x = device.zeros(8)
    return lambda k: measure(x)


def views(device):
    x = device.zeros((3, 1000))
    return lambda k: count(x[k % 3, k % 997 :][:8], 1.0)


def fresh_arrays(device):
    return lambda k: count(device.zeros(1 + k % 50), 1.0)


def fresh_numpy_arrays(device):
    return lambda k: measure(np.zeros(2 + k % 50))


def keywords(device):
    x = device.zeros(8)
    return lambda k: count(x, step=float(k))


def fresh_bindings(device):
    x = device.zeros(8)
    return lambda k: count.bind(x)(1.0)


def refusals(device):
    (x := np.zeros(8)).flags.writeable = False
    return lambda k: pytest.raises(ValueError, count, x, 1.0)


@pytest.fixture(autouse=True)
def small_pages():
    """Else Linux fills out the huge pages of earlier tests' arrays in the background, and they count as resident."""
    prctl, set_thp_disable = ctypes.CDLL(None).prctl, 41
    prctl(set_thp_disable, 1, 0, 0, 0)
    yield
    prctl(set_thp_disable, 0, 0, 0, 0)


def footprint():
    """Python's live objects, and the resident bytes, which also show what C has allocated."""
    gc.collect()
    return sys.getallocatedblocks(), int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def assert_flat(launch, launches):
    """The smallest leak is one object, or 16 bytes, for each launch."""
    for k in range(min(launches, 2000)):
        launch(k)
    before = footprint()
    for k in range(launches):
        launch(k)
    objects, resident = np.subtract(footprint(), before)
    print(f"{launches} launches added {objects} objects and {resident} bytes")
    assert objects < 500 and resident < 4 << 20


@pytest.mark.parametrize("way", [plain, returned_values])
def test_a_million_launches(way):
    assert_flat(way(ob.device("cpu")), 10**6)


@pytest.mark.parametrize("launches", [5000, pytest.param(10**6, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("way", [views, fresh_arrays, fresh_numpy_arrays, keywords, fresh_bindings, refusals])
def test_other_ways_to_launch(way, launches):
    assert_flat(way(ob.device("cpu")), launches)


@pytest.mark.thorough
@pytest.mark.parametrize("way", [plain, returned_values, views, fresh_arrays])
def test_launches_on_every_device(way, device):
    assert_flat(way(device), 20_000)


def test_launches_through_the_thread_pool():
    x = np.zeros(100_000)
    ob.set_threads(3)
    try:
        assert_flat(lambda k: count(x, 1.0), 2000)
    finally:
        ob.set_threads(None)
    assert (x == 4000).all()


def test_a_profile_without_a_file_keeps_only_totals():
    with ob.profile() as recorded:
        assert_flat(plain(ob.device("cpu")), 5000)
    assert recorded.timers["count",][1] == 7000
