"""NumPy and DLPack arrays as arguments, and the checks that keep a warm launch from reusing the wrong code."""

import numpy as np
import pytest

import outboard as ob


@ob.kernel
def copy(out, x):
    for i, j in ob.parallel(*x.shape):
        out[i, j] = x[i, j]


def test_numpy_arrays_of_any_layout_are_used_in_place():
    base = np.arange(144.0).reshape(12, 12)
    window = np.lib.stride_tricks.sliding_window_view(base[0], 5)
    views = [base, base.T, base[::-1, ::2], base[:, :1], base[:0], np.broadcast_to(base[0], (9, 12)), window]
    for x in [*views, np.broadcast_to(base[:, :1], (12, 9)), base.astype(np.int8), *views]:
        out = np.zeros(x.shape)
        copy(out, x)
        assert (out == x).all()


def test_zero_strides_index_past_2_to_the_31():
    @ob.kernel
    def tail(x):
        total = 0.0
        for i in ob.parallel(37):
            total += x[len(x) - 1 - i, i]
        return total, x.size

    assert tail(np.broadcast_to(np.arange(37.0), (2**40, 37))) == (666, 37 * 2**40)


def test_a_read_only_array_may_be_read_but_not_written():
    frozen, out = np.ones((2, 2)), np.zeros((2, 2))
    frozen.flags.writeable = False
    copy(out, frozen)
    with pytest.raises(ValueError, match=r"test_arguments.py:\d+: this writes to `out`, which is read-only"):
        copy(frozen, 2 * out)
    assert (frozen == 1).all() and (out == 1).all()


class Foreign:
    """An array of another library."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [Foreign, OldForeign])
def test_dlpack_arrays_are_used_in_place(wrap):
    out, x = np.zeros((3, 2)), np.arange(6.0).reshape(2, 3).T
    copy(wrap(out), wrap(x))
    assert (out == x).all()
    assert (ob.device("debug").array(wrap(x)).numpy() == x).all()


def test_a_read_only_dlpack_array_stays_read_only():
    with pytest.raises(ValueError, match="read-only"):
        copy(Foreign(np.broadcast_to(1.0, (2, 2))), np.zeros((2, 2)))


def test_cpu_arrays_are_aligned_and_shared_on_request():
    for size in (3, 1_000_000):
        a = ob.device("cpu").zeros(size)
        np.from_dlpack(a)[0] = np.asarray(a)[1] = 1
        assert a[:3].numpy().tolist() == [1, 1, 0]
        assert np.asarray(a).ctypes.data % 64 == 0


def test_a_numpy_array_is_on_the_cpu():
    out = ob.device("cpu").zeros((1, 1))
    copy(out, np.ones((1, 1)))
    assert out[0, 0] == 1
    with pytest.raises(ob.CompileError, match="`out` is on debug and `x` is on cpu"):
        copy(ob.device("debug").zeros((1, 1)), np.ones((1, 1)))


def test_a_warm_launch_notices_each_change_of_type():
    @ob.kernel
    def echo(value):
        return value

    for value in [1, True, 2**63, np.int64(1), 1.0, (1,), (1, 2), (1, 2.0), None] * 2:
        assert repr(echo(value)) == repr(value)
