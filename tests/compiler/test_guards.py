"""A vector whose guard fails starts again in the careful body: each item still runs exactly once."""

import numpy as np
import pytest

import outboard as ob


@ob.kernel
def slopes(out, table, keys):
    total = 0.0
    for i in ob.parallel(len(keys)):
        k = keys[i]
        slope = table[k + 1] - table[k] + keys[i - 2]
        total += slope
        out[i] += slope
    return total


@ob.kernel
def rows(out, starts, values, columns, x):
    for row in ob.parallel(len(out)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] += total


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_negative_keys_among_others(dtype):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 99, 50).astype(float)
    for n, share in ((2, 0.5), (64, 0), (67, 0.1), (1000, 0.01), (100_003, 0.001), (300, 1)):
        keys = (rng.integers(0, 49, n) - 49 * (rng.random(n) < share)).astype(dtype)
        out, expected = np.zeros(n), table[keys + 1] - table[keys] + np.roll(keys, 2)
        assert slopes(out, table, keys) == expected.sum()
        assert (out == expected).all()
    for stray, shown in ((49, 50), (-52, -51), (np.iinfo(dtype).max - 1, np.iinfo(dtype).max)):
        keys = np.where(np.arange(300) == 133, stray, 1).astype(dtype)
        with pytest.raises(IndexError, match=f"index {shown} is out of bounds for axis 0 with size 50"):
            slopes(out, table, keys)


def test_a_guard_in_an_inner_loop():
    rng = np.random.default_rng(1)
    starts = np.append(0, rng.integers(0, 6, 500).cumsum())
    values, x = rng.integers(1, 9, starts[-1]).astype(float), rng.integers(1, 9, 40).astype(float)
    columns, out = rng.integers(-1, 40, starts[-1]), np.zeros(500)
    rows(out, starts, values, columns, x)
    assert (out == np.diff(np.append(0, (values * x[columns]).cumsum())[starts])).all()
