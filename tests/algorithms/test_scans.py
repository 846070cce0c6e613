"""Scans and compaction, across the device and inside a team."""

import functools
import itertools

import numpy as np
import pytest

import outboard as ob

SIZES = [0, 1, 2, 39, 40, 129, 1001]
pytestmark = pytest.mark.usefixtures("many_teams")


@pytest.mark.parametrize("n", SIZES)
def test_sums_in_the_type_of_the_result(device, n):
    x = np.random.default_rng(n).integers(0, 256, n, np.uint8)
    sums, out = np.cumsum([7, *map(int, x)]), device.empty(n, np.int64)
    assert ob.scan(out, device.array(x)) == sums[-1] - 7
    assert out.numpy().tolist() == (sums[1:] - 7).tolist()
    assert ob.scan(out, device.array(x), 7, exclusive=True) == sums[-1]
    assert out.numpy().tolist() == sums[:-1].tolist()


@ob.struct
class Affine:
    """x → a x + b, in wrapping integers. Composition is associative, and not commutative."""

    a: np.uint32
    b: np.uint32


@ob.func
def then(first, second):
    return Affine(second.a * first.a, second.a * first.b + second.b)


def random_maps(n):
    return [Affine(2 * a + 1, b) for a, b in np.random.default_rng(n).integers(0, 1000, (n, 2)).tolist()]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("n", [1, 41, 700])
def test_an_operation_that_does_not_commute_in_place(device, n):
    maps, start = random_maps(n), Affine(3, 5)
    x, expected = device.array(maps), list(itertools.accumulate(maps, then, initial=start))
    assert ob.scan(x, x, start, combine=then) == expected[-1]
    assert x.numpy().tolist() == [(each.a, each.b) for each in expected[1:]]


def test_a_running_maximum_of_a_strided_numpy_array():
    x, out = np.random.default_rng(0).normal(size=(999, 2)), np.empty(999)
    assert ob.scan(out, x[::-1, 0], -np.inf, combine=max) == x[:, 0].max()
    np.testing.assert_array_equal(out, np.maximum.accumulate(x[::-1, 0]))


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_compaction_keeps_order_and_writes_nothing_else(device, n, share):
    flags = np.random.default_rng(n).random(n) < share
    out = device.array(np.full(n + 1, -1, np.int32))
    count = ob.compact(out, device.array(flags))
    assert count == flags.sum() and out.numpy().tolist() == [*np.flatnonzero(flags), *[-1] * (n + 1 - count)]


def test_compaction_of_values_needs_room_only_for_those_kept(device):
    flags, maps = device.array(np.arange(100) % 7 * 0.5), device.array(random_maps(100))
    out = device.zeros(85, Affine)
    with pytest.raises(ValueError, match="85 items are flagged, but `out` has room for 84"):
        ob.compact(out[:84], flags, maps)
    assert not out.numpy()["a"].any()
    assert ob.compact(out, flags, maps) == 85
    np.testing.assert_array_equal(out.numpy(), maps.numpy()[np.arange(100) % 7 > 0])


@ob.kernel
def ragged(sums, maps, kept, totals, x, starts):
    for k in ob.teams(len(totals)):
        low, high = starts[k], starts[k + 1]
        totals[k, 0] = ob.scan(sums[low:high], x[low:high], exclusive=True)
        totals[k, 1] = ob.scan(maps[low:high], maps[low:high], Affine(1, 0), combine=then).b
        totals[k, 2] = ob.compact(kept[low:high], x[low:high])


@pytest.mark.filterwarnings("ignore:overflow")
def test_inside_teams_with_segments_of_any_length(device):
    starts = np.cumsum([0, 0, 1, 2, 33, 128, 129, 300])
    x, listed = np.random.default_rng(0).integers(0, 3, starts[-1]), random_maps(starts[-1])
    sums, kept, maps = device.zeros(len(x), int), device.zeros(len(x), int), device.array(listed)
    totals = device.zeros((len(starts) - 1, 3), int)
    ragged(sums, maps, kept, totals, device.array(x), device.array(starts))
    for (low, high), found in zip(itertools.pairwise(starts), totals.numpy(), strict=True):
        part = x[low:high]
        assert found.tolist() == [part.sum(), functools.reduce(then, listed[low:high], Affine(1, 0)).b, sum(part > 0)]
        np.testing.assert_array_equal(sums.numpy()[low:high], np.cumsum(part) - part)
        assert maps.numpy()["b"][low:high].tolist() == [each.b for each in itertools.accumulate(listed[low:high], then)]
        np.testing.assert_array_equal(kept.numpy()[low:][: found[2]], np.flatnonzero(part))


def test_bad_arguments_are_refused(device):
    x = device.zeros(6)
    with pytest.raises(ValueError, match="`out` has 5 elements, but `x` has 6"):
        ob.scan(device.zeros(5), x)
    with pytest.raises(ValueError, match=r"`x` must have one axis, not the shape \(2, 3\)"):
        ob.scan(x, x.reshape(2, 3))
    with pytest.raises(ValueError, match="`out` overlaps `x`"):
        ob.scan(x[1:], x[:-1])
    with pytest.raises(TypeError, match="needs a `start`"):
        ob.scan(x, x, combine=max)
    with pytest.raises(ValueError, match="would overwrite its input"):
        ob.compact(x, x)
    with pytest.raises(TypeError, match="expected an array, not a list"):
        ob.compact(x, [1, 0])
