"""`kernel.bind` gives what a plain call gives."""

import numpy as np
import pytest

import outboard as ob


@ob.struct
class Line:
    slope: float
    is_odd: bool
    out: ob.Array


@ob.kernel
def draw(line, x, shift=0):
    total = 0.0
    for i in ob.parallel(len(x)):
        line.out[i] = line.slope * x[i] + shift + line.is_odd
        total += line.out[i]
    return total, len(x)


def test_bound_kernels_keep_their_own_arguments(device):
    x = device.array([1.0, 2.0, 3.0])
    lines = [Line(2.0, False, device.zeros(3)), Line(-1.0, True, device.zeros(3))]
    steep, falling = (draw.bind(line) for line in lines)
    for shift in (0, 1, 5, 0.5, 2):  # a float needs other code
        assert steep(x, shift) == (12 + 3 * shift, 3)
        assert falling(x[:2], shift) == (-1 + 2 * shift, 2)
    assert lines[0].out.numpy().tolist() == [4, 6, 8]
    assert [steep(x), steep(x), draw.bind(lines[0], x, 1)()] == [(12, 3), (12, 3), (15, 3)]


def test_a_bound_numpy_array_is_checked_at_each_call():
    out = np.zeros(2)
    bound = draw.bind(Line(1.0, False, out))
    assert bound(np.ones(2), 0) == bound(np.ones(2), 0) == (2, 2)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        bound(np.ones(2), 0)
