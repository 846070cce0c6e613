"""What the vectoriser promises about memory, which only the cpu device can show."""

import ctypes
import mmap

import numpy as np
import pytest

import outboard as ob


def before_a_guard_page(values):
    """A copy of `values` whose last byte is followed by a page that faults when touched."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    placed = pages[mmap.PAGESIZE - values.nbytes : mmap.PAGESIZE].view(values.dtype)
    placed[:] = values
    return placed


@ob.kernel
def shift(out, x, beyond):
    for i in ob.parallel(len(x) + beyond):
        if i < len(x):
            out[i] = x[i] + x[len(x) - 1 - i]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.float64])
def test_idle_lanes_stay_out_of_the_next_page(dtype):
    for n in (1, 3, 17, 33, 63):
        for beyond in (0, 70):
            out = before_a_guard_page(np.zeros(n, dtype))
            shift(out, before_a_guard_page(np.arange(n, dtype=dtype)), beyond)
            assert (out == n - 1).all()


def test_linear_addresses_need_no_gather():
    @ob.kernel
    def stencil(out, a, k):
        for i, j in ob.parallel(a.shape[0] - 1, a.shape[1] - 2):
            row = a[i + 1, 1:]
            for step in range(k):
                out[i, j] += a[i, j + 2] + row[j] + a[step, 0] + a[i, 2 * j - j]

    text = stencil.show(np.zeros((3, 3)), np.zeros((3, 3)), 1)
    assert "no gathers, scatters or masks" in text and "ob::gather" not in text and "ob::load<" in text


def test_loading_a_kernel_leaves_subnormals_alone():
    shift(np.zeros(1), np.zeros(1), 0)
    assert np.float64(1e-308) / 1000 > 0
