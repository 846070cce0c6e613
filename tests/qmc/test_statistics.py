"""Error bars, equilibration and branching, on series whose truth is known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from outboard.plumbing import statistics
from outboard.qmc.drivers.branching import comb


def correlated(memory, shape, seed=0):
    """An autoregressive series of mean 0 and variance 1."""
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 500))
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise)[:, 500:]


@pytest.mark.parametrize(("memory", "length"), [(0, 128), (0.3, 200), (0.7, 500), (0.9, 2000)])
def test_error_bars_cover_the_truth_as_often_as_they_claim(memory, length):
    weights = np.random.default_rng(1).uniform(0.8, 1.2, length)
    found = [statistics.estimate(series, weights) for series in correlated(memory, (2000, length))]
    scores = np.array([abs(e.mean) / e.error for e in found])
    assert (scores < 1).mean() == pytest.approx(0.683, abs=0.032)  # three standard errors
    assert (scores < 2).mean() > 0.925  # Student's tails are heavier than the normal 0.954


def test_a_series_that_is_short_for_its_memory_is_flagged():
    assert not any(statistics.estimate(series, np.ones(100)).is_reliable for series in correlated(0.95, (50, 100)))
    assert statistics.estimate(correlated(0.5, (1, 4000))[0], np.ones(4000)).is_reliable


@pytest.mark.parametrize(("heavy", "least_share"), [(30, 0), (100, 0), (800, 0.9)])
def test_many_light_values_do_not_vouch_for_a_few_heavy_ones(heavy, least_share):
    weights = np.r_[np.full(2000, 64.0), np.full(heavy, 16384.0)]
    found = [statistics.estimate(series / weights**0.5, weights) for series in correlated(0.7, (300, len(weights)))]
    trusted = np.array([abs(e.mean) / e.error for e in found if e.is_reliable])
    assert len(trusted) >= 300 * least_share and (trusted > 2).sum() <= 3 + 0.1 * len(trusted)
    assert statistics.reblock(weights, weights)[0].count == heavy + 16  # the light ones weigh 16 halves of a heavy one


def test_weights_count_and_a_constant_has_no_error():
    assert statistics.estimate(np.array([1.0, 4.0]), np.array([2.0, 1.0])).mean == 2
    assert statistics.estimate(np.full(8, -0.5), np.ones(8)).error == 0


def test_the_transient_is_found():
    series = correlated(0.5, (1, 1000))[0] - 5000
    assert statistics.transient(series) < 50
    assert 60 < statistics.transient(series + 30 * np.exp(-np.arange(1000) / 30)) < 200
    assert statistics.transient(series + np.linspace(30, 0, 1000)) > 500


def test_a_line_matches_numpys_fit():
    x, y, errors = np.array([[0.01, 0.02, 0.04], [1.0, 1.3, 1.5], [0.1, 0.05, 0.2]])
    (slope, value), covariance = np.polyfit(x, y, 1, w=1 / errors, cov="unscaled")
    assert statistics.line_at_zero(x, y, errors)[:3] == pytest.approx((value, covariance[1, 1] ** 0.5, slope))


def test_the_comb_keeps_the_population_and_favours_no_walker():
    weights = np.array([0.0, 0.2, 3.1, 1.0, 0.7, 0.0])
    children = np.array([np.bincount(comb(weights, shift), minlength=6) for shift in (np.arange(1000) + 0.5) / 1000])
    assert (children.sum(1) == 6).all()
    assert children.mean(0) == pytest.approx(weights / weights.mean(), abs=2e-3)
    assert (np.ptp(children, axis=0) <= 1).all()
