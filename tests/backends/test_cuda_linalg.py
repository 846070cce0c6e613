"""Large matrices on `cuda` go to CuPy, which is a mock here: NumPy and SciPy stand in for cuBLAS and cuSOLVER."""

import ctypes
import inspect
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from algorithms import residuals
from backends.test_cuda import cupy, fake_cupy, machine, mock  # noqa: F401

import outboard as ob
from outboard.backends.cuda import device as cuda


def host_view(shape, dtype, pointer, strides):
    memory = (ctypes.c_char * pointer.mem.size).from_address(fake_cupy.on_host(pointer.mem.ptr))
    return np.ndarray(shape, dtype, memory, pointer.ptr - pointer.mem.ptr, strides)


def recorded(function, real=None):
    def call(*args, **options):
        assert sys.modules["cupyx"].geterr()["linalg"] == "raise"
        assert cupy.cuda.get_allocator() == ob.device("cuda:1")._pool.malloc
        fake_cupy.record(function.__name__, fake_cupy.get_current_stream().ptr)
        if inspect.isfunction(real):
            inspect.signature(real).bind(*args, **options)
        return function(*args, **options)

    return call


@pytest.fixture
def gpu_with_libraries(machine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(cuda.Cuda, "_has_math_libraries", lambda self: True)
    monkeypatch.setattr(cupy, "ndarray", host_view)
    for module, twin, names in [(cupy, np, "matmul where"), (cupy.linalg, np.linalg, "cholesky qr solve slogdet")]:
        for name in names.split():
            monkeypatch.setattr(module, name, recorded(getattr(twin, name), getattr(module, name)))
    solvers = {name: recorded(getattr(scipy.linalg, name)) for name in ("lu", "solve_triangular")}
    monkeypatch.setitem(sys.modules, "cupyx.scipy.linalg", SimpleNamespace(**solvers))
    return ob.device("cuda:1")


def test_each_routine_runs_on_our_stream_and_copies_nothing(gpu_with_libraries):
    host = residuals.definite(70, complex, 1e4, count=1)[0]
    a, linalg = gpu_with_libraries.array(host), ob.linalg
    users = cupy.cuda.Stream(non_blocking=True).use()
    mock.log.clear()
    found = [linalg.cholesky(a), *linalg.lu(a.T), *linalg.qr(a[::-1, :9]), linalg.solve(a, a[:, :2])]
    found += [linalg.solve_triangular(a, a, lower=True), linalg.matmul(a, a[0])]
    assert [
        call for call in mock.log if call != "malloc"
    ] == "cholesky lu qr where solve solve_triangular matmul".split()
    assert cupy.cuda.get_current_stream() is users
    factor, p, lower, upper, q, r, x, y, product = (array.numpy() for array in found)
    residuals.check_cholesky(host, factor)
    residuals.check_lu(host.T, p, lower, upper)
    residuals.check_qr(host[::-1, :9], q, r)
    residuals.check_solution(host, x, host[:, :2])
    residuals.check_solution(np.tril(host), y, host)
    residuals.check_solution(host, host[0, :, None], product[:, None])
    residuals.check_slogdet(host, *linalg.slogdet(a))
    with pytest.raises(np.linalg.LinAlgError, match="the matrix is not positive definite"):
        linalg.cholesky(gpu_with_libraries.array(-host))


def test_without_the_libraries_our_kernels_run_on_the_gpu(machine, monkeypatch):  # noqa: F811
    monkeypatch.setattr(cuda.Cuda, "_has_math_libraries", lambda self: False)
    a = ob.device("cuda").array(np.ones((70, 70)))
    mock.log.clear()
    product = ob.linalg.matmul(a, a)
    assert "launch" in mock.log and "copy" not in mock.log
    assert (product.numpy() == 70).all()
