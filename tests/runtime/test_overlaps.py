import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import outboard as ob
from outboard.runtime.overlaps import overlaps_itself


def test_which_strides_name_an_element_twice():
    rng, base = np.random.default_rng(0), np.arange(400)
    for _ in range(500):
        view = as_strided(base[200:], rng.integers(1, 5, 3), 8 * rng.integers(-9, 10, 3))
        assert overlaps_itself(view) == (len(set(view.flat)) < view.size)


def test_a_written_array_that_overlaps_itself_is_refused():
    @ob.kernel
    def add(x, y):
        for i in ob.parallel(len(x)):
            x[i] += y[i]

    base, x = np.ones(1), np.zeros(200)[::2]
    add(x, repeated := as_strided(base, (100,), (0,)))
    with pytest.raises(ValueError, match="`x`, whose elements overlap each other"):
        add(repeated, x)
    assert base[0] == 1 and (x == 1).all()
