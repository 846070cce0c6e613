"""The layer over CuPy, against a mock. This shows that the calls fit CuPy's interface, not that a GPU runs them."""

import ctypes
import inspect
import re
import sys
import threading
import warnings

import numpy as np
import pytest
from backends.test_stages import normalise, reverse_and_sum

import outboard as ob
from outboard.backends import default
from outboard.backends.cuda import device as cuda
from outboard.backends.cuda import nvidia
from outboard.backends.gpu.cupy_device import CupyDevice
from outboard.runtime import choices, devices
from outboard.runtime.ranks import reaches_gpu_memory
from outboard.runtime.tuning import Trials

cupy = pytest.importorskip("cupy")
from backends import fake_cupy  # noqa: E402
from backends.fake_cupy import gpu as mock  # noqa: E402


@pytest.fixture
def machine(monkeypatch):
    """Two of NVIDIA's GPUs, neither opened yet."""
    fake_cupy.reset()
    for module, fakes in fake_cupy.REPLACED.items():
        for fake in fakes:
            monkeypatch.setattr(module, fake.__name__, fake)
    load = CupyDevice._load

    def remembering(self, program):
        with one_at_a_time:
            mock.programs["latest"] = program
            return load(self, program)

    one_at_a_time = threading.Lock()
    monkeypatch.setattr(CupyDevice, "_load", remembering)
    monkeypatch.setattr(nvidia, "has_driver", lambda: True)
    monkeypatch.setattr(cuda, "_opened", {})
    monkeypatch.setattr(devices, "_DEVICES", {})
    monkeypatch.setattr(CupyDevice, "_fail_at_exit", lambda self: None)  # the mock has gone by then
    monkeypatch.setenv("OUTBOARD_TUNE", "0")


def parameters_of(function):
    """Cython writes the signature, with C types, as the first line of the docstring."""
    if written := re.match(r"[\w.]+\((.*)\)( ->.*)?$", (function.__doc__ or "").partition("\n")[0]):
        words = [part.partition("=")[0].split()[-1] for part in written[1].split(",") if part]
        return [word for word in words if word != "*"]
    return list(inspect.signature(function).parameters)


def test_the_mock_has_cupys_signatures():
    pairs = []
    for module, fakes in fake_cupy.REPLACED.items():
        for fake in fakes:
            real = getattr(module, fake.__name__)
            pairs += [(fake, real)] * (fake is not fake_cupy.ndarray)
            names = [name for name in vars(fake) if not name.startswith("_") or name == "__dlpack__"]
            pairs += [(getattr(fake, n), getattr(real, n)) for n in names if callable(getattr(fake, n))]
    assert len(pairs) == 29
    for fake, real in pairs:
        assert list(inspect.signature(fake).parameters) == parameters_of(real), real


def test_a_launch_is_asynchronous_and_a_copy_to_the_host_waits(machine):
    device = ob.device("cuda:1")
    assert re.fullmatch(r"cuda:1 \(Mock GPU, sm_80, NVRTC \d+\.\d+\)", device.description)
    x, norm = device.array(np.ones(1024)), device.zeros(1)
    normalise(device.array(np.ones(1024)), device.zeros(1))
    mock.log.clear()
    normalise(x, norm)
    assert mock.log == ["launch"] * 3
    assert norm[0] == 1024
    assert mock.log[3:] == ["pinned copy", "synchronize", "copy", "synchronize"]  # any failure, then the number


def test_a_kernels_result_and_its_status_share_one_wait(machine):
    @ob.kernel
    def total(x, n):
        found = 0.0
        for i in ob.parallel(n):
            found += x[i]
        return found

    total(x := ob.device("cuda").array(np.ones(100)), 100)
    mock.log.clear()
    assert total(x, 90) == 90
    assert [call for call in mock.log if call != "launch"] == ["pinned copy", "pinned copy", "synchronize"]


def test_large_shared_memory_is_opted_into_once(machine):
    device = ob.device("cuda")
    for columns, opt_ins in ((100, 0), (7000, 1), (6500, 0), (30_000, 0)):
        a = device.array(np.ones((2, columns)))
        mock.log.clear()
        assert reverse_and_sum(a) == columns * (columns - 1)
        assert mock.log.count("opt in") == opt_ins


def test_the_host_never_touches_device_memory(machine):
    a = ob.device("cuda").zeros((4, 5))
    a[::2, ::-2] = [1, 2, 3]
    a[1] = a[0]
    assert a.T[:, 1].numpy().tolist() == [3, 0, 2, 0, 1] and a[2, 0] == 3
    assert "device address" in repr(a._planes)


class Foreign:
    """An array of a library that we know nothing about."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arrays_pass_both_ways_without_a_copy(machine):
    device = ob.device("cuda:1")
    ours, norm = device.array(np.ones(16)), device.zeros(1)
    theirs = cupy.from_dlpack(ours[::-2])
    assert ours.__dlpack_device__() == (2, 1)
    assert (theirs.data.ptr, theirs.shape, theirs.strides) == (ours._slots[0] + 15 * 8, (8,), (-16,))
    normalise(theirs, norm)
    mock.log.clear()
    normalise(theirs, norm)
    assert mock.log == [(device._queue, "waits for", 0), *["launch"] * 3]  # the default stream waits by itself
    assert ours.numpy().tolist() == [1, 0.125] * 8
    assert ob.device("cpu").array(theirs).numpy().tolist() == [0.125] * 8


def test_the_users_stream_and_ours_wait_for_each_other(machine):
    device = ob.device("cuda")
    ours, norm = device.array(np.ones(16)), device.zeros(1)
    normalise(ours, norm)
    device.synchronize()
    users = cupy.cuda.Stream(non_blocking=True).use()
    before, after = (device._queue, "waits for", users.ptr), (users.ptr, "waits for", device._queue)
    mock.log.clear()
    theirs = cupy.from_dlpack(ours)
    normalise(theirs, norm)
    normalise(ours, norm)
    assert mock.log == [after, before, *["launch", after] * 3, *["launch"] * 3]
    assert cupy.cuda.get_current_stream() is users
    mock.log.clear()
    normalise(Foreign(theirs), norm)
    assert mock.log == [before, *["launch", "synchronize"] * 3]


def test_a_thread_keeps_its_gpu_and_takes_no_memory_on_one_that_it_never_used(machine):
    device = ob.device("cuda:1")
    normalise(x := device.array(np.ones(16)), norm := device.zeros(1))
    assert mock.touched == {1}
    cupy.cuda.runtime.setDevice(0)
    normalise(x, norm)
    assert (norm[0], mock.device) == (1, 0)


@pytest.mark.parametrize("is_aware", ["0", "1"])
def test_an_exchange_goes_beside_the_launches(machine, monkeypatch, is_aware):
    monkeypatch.setenv("OUTBOARD_GPU_AWARE_MPI", is_aware)
    reaches_gpu_memory.cache_clear()
    device = ob.device("cuda")
    sent, received = device.array(np.arange(4.0)), device.zeros(4)

    def post(out, into):
        addresses = [buffer.ctypes.data for buffer in (into, out)]
        mock.log.append("messages")
        return lambda: ctypes.memmove(*map(fake_cupy.on_host if is_aware == "1" else int, addresses), out.nbytes)

    mock.log.clear()
    finish = device._exchange(sent, received, post)
    reaches_gpu_memory.cache_clear()
    mock.log.append("interior")
    finish()
    copy, wait = ["pinned copy aside"] * (is_aware == "0"), "synchronize aside"
    order = (device._side_stream.ptr, "waits for", device._queue)
    assert mock.log == [order, *copy, "interior", wait, "messages", *copy, *[wait] * len(copy)]
    assert received.numpy().tolist() == [0, 1, 2, 3]


def test_a_rank_may_have_nothing_to_exchange(machine, monkeypatch):
    monkeypatch.setattr("outboard.backends.gpu.cupy_device.reaches_gpu_memory", lambda kind: False)
    device, posted = ob.device("cuda"), []
    device._exchange(*[device.zeros(0, complex)] * 2, lambda *buffers: lambda: posted.extend(buffers))()
    assert [(each.shape, each.dtype) for each in posted] == [((0,), complex)] * 2


def test_the_tuner_tries_launch_bounds_where_registers_are_short(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("OUTBOARD_TUNE", "1")
    monkeypatch.setattr(choices, "recall", lambda *_: None)
    monkeypatch.setattr(Trials, "seconds", lambda self, start, ready, *_: 1.0)
    mock.registers, device, tried = 200, ob.device("cuda"), []
    monkeypatch.setattr(choices, "record", lambda key, subject, seconds: tried.extend(seconds) or "default")

    @ob.kernel
    def fill(x):
        for i in ob.parallel(len(x)):
            x[i] = i

    fill(x := device.zeros(1000))
    assert tried[-2:] == ["default, room for 384", "default, room for 512"]  # 168 and 128 registers
    assert re.search(r"OB_BOUNDS\((128, 3|256, 2)\)", mock.programs["latest"].text)
    assert x.numpy().tolist() == list(range(1000))


def test_a_gpu_gets_many_walkers_whether_or_not_it_tunes(machine):
    assert ob.device("cuda").is_gpu and not ob.device("cuda").tunes


def test_running_out_of_memory(machine):
    with pytest.raises(MemoryError, match="1,073,741,824 bytes for an array: cuda has 268,435,456 bytes free"):
        ob.device("cuda").empty(2**27)


def test_a_fault_in_a_kernel_points_to_checking(machine, monkeypatch):
    def fail(stream):
        raise cupy.cuda.runtime.CUDARuntimeError(700)

    monkeypatch.setattr(cupy.cuda.runtime, "streamSynchronize", fail)
    with pytest.raises(ob.DeviceUnavailable, match="illegal memory access.*OUTBOARD_CHECK=1"):
        ob.device("cuda").synchronize()


def no_gpu(patch):
    mock.count = cupy.cuda.runtime.CUDARuntimeError(100)
    patch.setenv("CUDA_VISIBLE_DEVICES", "")


CAUSES = {
    "libcuda.so.1 was not found. Install": lambda patch: patch.setattr(nvidia, "has_driver", lambda: False),
    r"needs CuPy.*outboard\[cuda\]": lambda patch: patch.setitem(sys.modules, "cupy", None),
    r"needs NVRTC.*outboard\[cuda\]": lambda patch: patch.setitem(sys.modules, "cuda.bindings", None),
    r"CUDA 12.4, which is too old.*cuda12": lambda _: setattr(mock, "count", cupy.cuda.runtime.CUDARuntimeError(35)),
    "finds no GPU.*unset CUDA_VISIBLE_DEVICES": no_gpu,
    r"is sm_35, but NVRTC .* builds for sm_.*cuda12": lambda _: setattr(mock, "capability", (3, 5)),
    "is sm_990, but NVRTC .* Upgrade": lambda _: setattr(mock, "capability", (99, 0)),
}


@pytest.mark.parametrize("words", CAUSES)
def test_each_cause_is_named_and_the_default_warns(machine, monkeypatch, tmp_path, words):
    CAUSES[words](monkeypatch)
    with pytest.raises(ob.DeviceUnavailable, match=words):
        ob.device("cuda")
    monkeypatch.setattr(default, "NVIDIA_FILE", str(tmp_path))
    with pytest.warns(UserWarning, match=f"using cpu, though this machine has a GPU: .*{words}"):
        assert ob.device().name == "cpu"


def test_cuda_is_the_default_when_usable(machine):
    with warnings.catch_warnings(action="error"):
        assert ob.device() is ob.device("cuda") is ob.device("CUDA:0")
    with pytest.raises(ob.DeviceUnavailable, match="no cuda:2: CUDA finds 2. Use cuda:0 to cuda:1"):
        ob.device("cuda:2")
