"""The layer over CuPy, against a mock. This shows that the calls fit CuPy's interface, not that a GPU runs them."""

import inspect
import re
import sys
import warnings

import numpy as np
import pytest
from backends.test_stages import normalise, reverse_and_sum

import outboard as ob
from outboard.backends import default
from outboard.backends.cuda import device as cuda
from outboard.backends.cuda import nvidia
from outboard.runtime import devices

cupy = pytest.importorskip("cupy")
from backends import fake_cupy  # noqa: E402
from backends.fake_cupy import gpu as mock  # noqa: E402


@pytest.fixture
def machine(monkeypatch):
    """Two GPUs, neither opened yet."""
    fake_cupy.reset()
    for module, fakes in fake_cupy.REPLACED.items():
        for fake in fakes:
            monkeypatch.setattr(module, fake.__name__, fake)
    load = cuda.Cuda._load

    def remembering(self, program):
        mock.programs["latest"] = program
        return load(self, program)

    monkeypatch.setattr(cuda.Cuda, "_load", remembering)
    monkeypatch.setattr(nvidia, "has_driver", lambda: True)
    monkeypatch.setattr(cuda, "_opened", {})
    monkeypatch.setattr(devices, "_DEVICES", {})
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
            pairs += [(fake, real)] * (fake not in (fake_cupy.Function, fake_cupy.ndarray))
            names = [name for name in vars(fake) if not name.startswith("_") or name == "__dlpack__"]
            pairs += [(getattr(fake, n), getattr(real, n)) for n in names if callable(getattr(fake, n))]
    assert len(pairs) == 18
    for fake, real in pairs:
        assert list(inspect.signature(fake).parameters) == parameters_of(real), real
    assert all(hasattr(cupy.cuda.runtime, f"cudaDevAttr{name}") for name in fake_cupy.Device.attributes)


def test_a_launch_is_asynchronous_and_a_copy_to_the_host_waits(machine):
    device = ob.device("cuda:1")
    assert re.fullmatch(r"cuda:1 \(Mock GPU, sm_80, NVRTC \d+\.\d+\)", device.description)
    x, norm = device.array(np.ones(1024)), device.zeros(1)
    normalise(device.array(np.ones(1024)), device.zeros(1))
    mock.log.clear()
    normalise(x, norm)
    assert mock.log == ["launch"] * 3
    assert norm[0] == 1024
    assert mock.log[3:] == ["copy", "synchronize"] * 2  # whether a check failed, then the number
    assert mock.devices == mock.streams == [None]  # the user's own are current again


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
    """Another library's array."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return 2, self.array.data.device_id

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.array


def test_arrays_pass_both_ways_without_a_copy(machine):
    device = ob.device("cuda:1")
    ours, norm = device.array(np.ones(16)), device.zeros(1)
    mock.log.clear()
    theirs = ours[::-2].__dlpack__(stream=7)
    assert ours.__dlpack_device__() == (2, 1) and mock.log == [("export", 7)]
    assert (theirs.data.ptr, theirs.shape, theirs.strides) == (ours._slots[0] + 15 * 8, (8,), (-16,))
    foreign = Foreign(theirs)
    normalise(foreign, norm)
    normalise(foreign, norm)
    assert foreign.streams == [device._stream.ptr] * 2 and "copy" not in mock.log
    assert not device._stream.is_non_blocking
    assert ours.numpy().tolist() == [1, 0.125] * 8
    assert ob.device("cpu").array(foreign).numpy().tolist() == [0.125] * 8


def test_running_out_of_memory(machine):
    with pytest.raises(MemoryError, match="1,073,741,824 bytes for an array: cuda has 268,435,456 bytes free"):
        ob.device("cuda").empty(2**27)


def test_a_fault_in_a_kernel_points_to_checking(machine, monkeypatch):
    def fail(self):
        raise cupy.cuda.runtime.CUDARuntimeError(700)

    monkeypatch.setattr(fake_cupy.Stream, "synchronize", fail)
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
    r"is sm_35, but NVRTC .* builds for sm_.*cuda12": lambda _: setattr(mock, "capability", "35"),
    "is sm_990, but NVRTC .* Upgrade": lambda _: setattr(mock, "capability", "990"),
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
