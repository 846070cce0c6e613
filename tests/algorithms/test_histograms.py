"""Histograms and scatter-adds, across the device and inside a team."""

import numpy as np
import pytest

import outboard as ob

pytestmark = pytest.mark.usefixtures("many_teams")


@pytest.mark.parametrize("bins, n", [(1, 0), (7, 30), (30, 1500), (5000, 100)])
def test_a_histogram_is_numpys_even_at_the_edges(device, bins, n):
    rng, (low, high) = np.random.default_rng(n), (-0.7, 2.3)
    edges = np.linspace(low, high, bins + 1)[:: bins // 50 + 1]
    near = [edges, np.nextafter(edges, -9), np.nextafter(edges, 9), [high, np.nan, np.inf, -np.inf, 1e300]]
    x = np.concatenate([rng.normal(size=n), *near])
    counts = device.array(np.full(bins, 3))
    ob.histogram(counts, device.array(x), low, high)
    np.testing.assert_array_equal(counts.numpy(), 3 + np.histogram(x, bins, (low, high))[0])


@pytest.mark.parametrize("bins, n", [(3, 0), (1, 100), (11, 1500), (5000, 100)])
def test_scatter_add_counts_every_repeat(device, bins, n):
    rng = np.random.default_rng(n)
    indices, values = rng.integers(0, bins, n, np.int32), rng.integers(-9, 9, n) * (1 + 2j)  # exact in any order
    out, expected = device.array(np.ones(bins, complex)), np.ones(bins, complex)
    ob.scatter_add(out, device.array(indices), device.array(values))
    np.add.at(expected, indices, values)
    np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize("index", [-1, 4])
def test_a_stray_index_is_named_and_nothing_is_added(device, index):
    out = device.zeros(4)
    with pytest.raises(IndexError, match=rf"indices\[2\] is {index}, but `out` has 4 elements"):
        ob.scatter_add(out, device.array([0, 3, index, 9], np.int32))
    assert not out.numpy().any()


def test_inside_teams(device):
    @ob.kernel
    def rows(sums, counts, x, indices):
        for k in ob.teams(len(x)):
            ob.histogram(sums[k], x[k], 0, 8, weights=x[k])
            ob.scatter_add(counts, indices[k])

    x = np.random.default_rng(0).integers(0, 10, (3, 77))
    sums, counts = device.zeros((3, 4)), device.zeros(10, np.int32)
    rows(sums, counts, device.array(x, np.float32), device.array(x))
    np.testing.assert_array_equal(sums.numpy(), [np.histogram(row, 4, (0, 8), weights=row)[0] for row in x])
    np.testing.assert_array_equal(counts.numpy(), np.bincount(x.ravel()))


def test_bad_arguments_are_refused(device):
    counts, x = device.zeros(4, int), device.zeros(5)
    for low, high in [(1, 1), (2, 1), (0, np.inf), (0, np.nan)]:
        with pytest.raises(ValueError, match="cannot cut"):
            ob.histogram(counts, x, low, high)
    with pytest.raises(TypeError, match="cannot add float64 to int64"):
        ob.histogram(counts, x, 0, 1, weights=x)
    with pytest.raises(TypeError, match="integer indices"):
        ob.scatter_add(counts, x)
