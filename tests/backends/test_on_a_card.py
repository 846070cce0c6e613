"""What only a real GPU can show: streams that run side by side, and the vendor's libraries."""

import threading

import numpy as np
import pytest

import outboard as ob

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("gpu", ["cuda", "hip"], indirect=True)]
N = 1 << 16


@ob.kernel
def double_after(out, x, nanoseconds):
    for i in ob.parallel(len(out)):
        began = ob.clock()
        while ob.clock() - began < nanoseconds:
            pass
        out[i] = 2 * x[i]


@pytest.fixture
def cupy(gpu, monkeypatch):
    """With every kernel built, since a first launch waits for the whole GPU."""
    import cupy

    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    double_after(cupy.zeros(N), slow_ones(cupy), 0)
    (cupy.ones(N) + 1).get()
    return cupy


def slow_ones(cupy):
    """They are zeros for a tenth of a second."""
    text = "long long began = clock64(); while (clock64() - began < 200000000) {} x = 1;"
    return cupy.ElementwiseKernel("", "float64 x", text, "slow_ones")(cupy.zeros(N))


def test_a_launch_waits_for_the_stream_that_makes_its_input(gpu, cupy):
    out = gpu.zeros(N)
    with cupy.cuda.Stream(non_blocking=True):
        double_after(out, slow_ones(cupy), 0)
    assert (out.numpy() == 2).all()


def test_cupy_waits_for_a_launch_on_its_arrays(gpu, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        out = cupy.zeros(N)
        double_after(out, cupy.ones(N), 10**8)
        assert ((out + 1).get() == 3).all()


def test_cupy_waits_for_an_array_that_it_takes(gpu, cupy):
    out = gpu.zeros(N)
    double_after(out, gpu.array(np.ones(N)), 10**8)
    with cupy.cuda.Stream(non_blocking=True):
        assert ((cupy.from_dlpack(out) + 1).get() == 3).all()


def test_the_users_stream_stays_current(gpu, cupy):
    matrix = np.random.default_rng(1).normal(size=(200, 200))
    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        double_after(gpu.zeros(N), cupy.ones(N), 0)
        product = ob.linalg.matmul(cupy.array(matrix), gpu.array(matrix))
        assert cupy.cuda.get_current_stream() is stream
    finally:
        cupy.cuda.Stream.null.use()
    np.testing.assert_allclose(product.numpy(), matrix @ matrix, atol=1e-12)


def test_a_thread_that_has_never_used_the_gpu_can_launch(gpu, cupy):
    out, x = gpu.zeros(N), gpu.array(np.ones(N))
    (thread := threading.Thread(target=double_after, args=(out, x, 0))).start()
    thread.join()
    assert (out.numpy() == 2).all()


def test_an_exchange_takes_what_was_launched_before_it_and_does_not_wait_for_what_follows(gpu, cupy, monkeypatch):
    monkeypatch.setattr("outboard.backends.gpu.cupy_device.reaches_gpu_memory", lambda kind: False)
    sent, received, x = gpu.zeros(N), gpu.zeros(N), gpu.array(np.ones(N))
    double_after(sent, x, 10**7)
    finish = gpu._exchange(sent, received, lambda out, into: lambda: np.copyto(into, out[::-1]))
    double_after(gpu.empty(N), x, 10**9)
    finish()
    assert not gpu._stream.done
    assert (received.numpy() == 2).all()
