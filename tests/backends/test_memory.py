"""Device memory is separate from the host's, and data moves only when asked to."""

import numpy as np
import pytest
from backends.support import counting

import outboard as ob


def test_numpy_does_not_copy_silently(gpu):
    a = gpu.array(np.arange(5.0))
    with counting(gpu) as made:
        with pytest.raises(TypeError, match=r"copy it with \.numpy\(\)"):
            np.asarray(a)
        with pytest.raises((BufferError, RuntimeError)):  # NumPy refuses a capsule of CUDA's with the second
            np.from_dlpack(a)
        with pytest.raises(BufferError, match="only a copy"):
            np.from_dlpack(a, device="cpu", copy=False)
        repr(a[1:].reshape(2, 2).T)
    assert not made
    assert np.from_dlpack(a, device="cpu").tolist() == [0, 1, 2, 3, 4]


VIEWS = [np.s_[...], np.s_[1], np.s_[:, 2, ::-1], np.s_[::2, :, 1:, ::3, 1], np.s_[..., 7:8, 0], np.s_[2:2]]


@pytest.mark.parametrize("dtype", [np.bool_, np.complex128])
def test_any_view_is_copied_both_ways(gpu, dtype):
    rng = np.random.default_rng(0)
    host = np.zeros((3, 4, 5, 70, 3), dtype)
    a = gpu.array(host)
    for view in VIEWS:
        whole = rng.integers(0, 3, host[view].shape) * (1 + 2j if dtype is np.complex128 else 1)
        for value in (1, whole[..., :1], whole):
            a[view] = host[view] = value
            np.testing.assert_array_equal(a.numpy(), host)
        np.testing.assert_array_equal(a[view].numpy(), host[view])
        np.testing.assert_array_equal(a[view].T.numpy(), host[view].T)


def test_a_strided_store_and_a_copy_on_the_device_send_nothing_to_the_host(gpu):
    a = gpu.array(np.arange(10, dtype=np.int8))
    with counting(gpu) as made:
        a[::3] = -1
        a[1:] = a[:-1]  # overlapping
        b = gpu.array(a[::-1])
    assert not made["to_host"]
    assert b.numpy().tolist() == [8, 7, -1, 5, 4, -1, 2, 1, -1, -1]


def test_a_copy_within_an_array_reads_before_it_writes(gpu):
    a = gpu.array(host := np.arange(1000).astype(np.int8))
    for target, source in ((np.s_[:], np.s_[::-1]), (np.s_[2::2], np.s_[:-2:2])):
        a[target], host[target] = a[source], host[source].copy()
        np.testing.assert_array_equal(a.numpy(), host)


def test_a_value_of_the_wrong_shape_or_range_is_refused(gpu):
    a = gpu.zeros(4, np.uint8)
    with pytest.raises(ValueError, match=r"from shape \(3,\) into shape \(4,\)"):
        a[...] = [1, 2, 3]
    with pytest.raises(OverflowError):
        a[0] = 300


@ob.struct
class Particle:
    charge: np.int8
    amplitude: np.complex64


def test_structs_move_between_devices(gpu):
    a = gpu.array([Particle(k, k * 1j) for k in range(4)])
    a[::2] = Particle(-1, 2)
    a[3] = a[1:2]
    assert a[3] == Particle(1, 1j)
    assert ob.device("cpu").array(a).numpy().tolist() == [(-1, 2), (1, 1j), (-1, 2), (1, 1j)]


@pytest.mark.parametrize("count", [2**47, 2**70])
def test_running_out_of_memory_says_how_much_is_missing(gpu, count):
    with pytest.raises(MemoryError, match=f"cannot allocate {8 * count:,} bytes for an array: {gpu.name} has .* free"):
        gpu.empty(count)


def test_scratch_that_no_memory_can_hold_is_named(gpu):
    @ob.kernel
    def greedy(out, size):
        for team in ob.teams(len(out)):
            values = ob.scratch(size, np.float64)
            values[size - 1] = team
            out[team] = values[size - 1]

    out = gpu.zeros(3)
    with pytest.raises(MemoryError, match=f"{2**50:,} bytes for a team's `ob.scratch`"):
        greedy(out, 2**47)
    greedy(out, 5)
    assert out.numpy().tolist() == [0, 1, 2]
