"""The `hip` device, with the real hiprtc and a mock of CuPy's ROCm build. No AMD GPU runs these."""

import re
import sys
import warnings

import numpy as np
import other_gpus
import pytest
from backends.test_cuda import cupy, fake_cupy, machine, mock  # noqa: F401
from backends.test_stages import normalise, reverse_and_sum

import outboard as ob
from outboard.backends import default
from outboard.backends.cuda import nvidia
from outboard.backends.hip import device as hip
from outboard.build import hiprtc
from outboard.compiler.diagnostics import InternalError


@pytest.fixture
def amd(machine, monkeypatch, tmp_path):  # noqa: F811
    try:
        hiprtc.version()
    except ob.DeviceUnavailable as error:
        pytest.skip(str(error))
    fake_cupy.reset(is_hip=True)
    (driver := tmp_path / "kfd").touch()
    monkeypatch.setattr(cupy.cuda.runtime, "is_hip", True)
    monkeypatch.setattr(nvidia, "has_driver", lambda: False)
    monkeypatch.setattr(default, "NVIDIA_FILE", str(tmp_path / "absent"))
    monkeypatch.setattr(default, "AMD_FILE", str(driver))
    monkeypatch.setattr(hip, "DRIVER_FILE", str(driver))
    monkeypatch.setattr(hip, "_opened", {})


def test_it_is_the_default_and_runs_warps_of_64(amd):
    with warnings.catch_warnings(action="error"):
        assert (device := ob.device()) is ob.device("hip:0")
    assert re.fullmatch(r"hip \(Mock GPU, gfx90a:sramecc\+:xnack-, hiprtc \d+\.\d+\)", device.description)
    assert device._target == ("gfx90a:sramecc+:xnack-", 64, 25_000)
    assert reverse_and_sum(device.array(np.ones((2, 7000)))) == 7000 * 6999  # more than CUDA's 48 KiB


def test_arrays_pass_both_ways_on_a_second_gpu(amd):
    device = ob.device("hip:1")
    ours = device.array(np.ones(16))
    normalise(cupy.from_dlpack(ours), device.zeros(1))
    assert ours.__dlpack_device__() == (10, 1) and mock.device == 0
    assert (ours.numpy() == 1 / 16).all()


def no_gpu(patch):
    mock.count = cupy.cuda.runtime.CUDARuntimeError(100)
    patch.setenv("HIP_VISIBLE_DEVICES", "-1")


CAUSES = {
    "driver, and .*absent was not found": lambda patch: patch.setattr(hip, "DRIVER_FILE", default.NVIDIA_FILE),
    "may not open.*render": lambda patch: patch.setattr(hip.os, "access", lambda *_: False),
    r"needs CuPy, .*outboard\[hip\]": lambda patch: patch.setitem(sys.modules, "cupy", None),
    "this CuPy is for CUDA": lambda patch: patch.setattr(cupy.cuda.runtime, "is_hip", False),
    "finds no GPU.*HIP_VISIBLE_DEVICES": no_gpu,
}


@pytest.mark.parametrize("words", CAUSES)
def test_each_cause_is_named_and_the_default_warns(amd, monkeypatch, words):
    CAUSES[words](monkeypatch)
    with pytest.raises(ob.DeviceUnavailable, match=words):
        ob.device("hip")
    with pytest.warns(UserWarning, match=f"using cpu, though this machine has a GPU: .*{words}"):
        assert default.default_name() == "cpu"


def test_cuda_does_not_take_an_amd_gpu(amd, monkeypatch):
    monkeypatch.setattr(nvidia, "has_driver", lambda: True)
    with pytest.raises(ob.DeviceUnavailable, match="this CuPy is for ROCm"):
        ob.device("cuda")


def test_text_that_hiprtc_refuses_is_our_fault(amd):
    with pytest.raises(InternalError, match="hiprtc refused the generated code"):
        hiprtc.compile_text("int x = missing;", other_gpus.AMD)
