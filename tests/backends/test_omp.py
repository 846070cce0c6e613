"""OpenMP offload: it runs on Clang's host plugin, builds for real GPUs, and never falls back unnoticed."""

import math
import os
import subprocess

import numpy as np
import pytest
from backends.support import python, translated
from backends.test_barriers import edit_text, outcome, read_after_write
from diagnostics.support import need

import outboard as ob
from outboard.backends.omp import device as backend
from outboard.build import flags, machine, visibility
from outboard.build.architectures import Vendor, vendor_of
from outboard.build.identity import identify
from outboard.build.offload import OffloadCompiler
from outboard.compiler.gpu_pipeline import generate
from outboard.diagnostics.inspect.inspection import inspect

CLANG = "clang++-19"


def test_several_teams_of_several_threads_really_run(omp, monkeypatch):
    @ob.kernel
    def who(out):
        for team in ob.teams(len(out)):
            for j in ob.lanes(out.shape[1]):
                out[team, j] = 123456789

    edit_text(
        monkeypatch, omp, lambda t: t.replace("(i64)123456789", "1000 * omp_get_team_num() + omp_get_thread_num()")
    )
    out = omp.zeros((8, 64), np.int64)
    who(out)
    assert {0, 1, 1000, 1001} <= set(out.numpy().ravel().tolist())


@ob.kernel
def everything_but_libm(a, narrow, wide):
    total = 0.0
    for team in ob.teams(len(a)):
        roots, norm, began = ob.scratch(len(a), np.float64), np.float32(0), ob.clock()
        for j in ob.lanes(len(a)):
            own = ob.local(9, np.int32)
            ob.atomic_add(own, j % 9, 1)
            roots[j] = math.sqrt(abs(a[j])) + ob.random.uniform(1, j, 0) + own[team % 9]
            norm += np.float32(math.floor(roots[j]))
            ob.atomic_add(narrow, 0, 1)
            ob.atomic_max(wide, 0, j)
            ob.atomic_add(wide, 1, j)
        total += norm + roots[0] + ob.clock() - began
    return total


@ob.kernel
def libm(a):
    for i in ob.parallel(len(a)):
        a[i] = math.sin(a[i]) + math.gamma(a[i]) + math.ldexp(a[i], 3) + math.remainder(a[i], 3.0)
        a[i] += math.lgamma(a[i]) + math.tan(a[i])  # these have tables


@pytest.mark.parametrize(
    ("command", "arch", "attempt", "tool"),
    [
        (CLANG, "sm_80", 1, "ptxas"),
        (CLANG, "gfx90a", 1, "ld.lld-19"),
        ("g++", "sm_80", 0, f"{os.uname().machine}-linux-gnu-accel-nvptx-none-gcc-12"),
    ],
)
def test_kernels_compile_and_link_for_real_gpus(tmp_path, monkeypatch, command, arch, attempt, tool):
    """`attempt` picks, from the table's alternatives, the flags for Debian without ROCm."""
    need(command, tool)
    monkeypatch.setenv("OUTBOARD_CHECK", "1")
    compiler, vendor = identify([command]), vendor_of(arch)
    builder = OffloadCompiler(compiler, vendor, arch, flags.candidates(compiler, flags.OPENMP, vendor, arch)[attempt])
    kernels = [translated(everything_but_libm, np.zeros(3), np.zeros(1, np.int8), np.zeros(2))]
    kernels += [translated(libm, np.zeros(3))] * (vendor is Vendor.NVIDIA)  # AMD's maths library is part of ROCm
    for kernel in kernels:
        builder.build(generate(kernel, "omp")[0].text, tmp_path / "kernel.so")
        assert [(image.vendor, image.arch) for image in inspect(str(tmp_path / "kernel.so")).images] == [(vendor, arch)]


@pytest.mark.parametrize("dtype", [pytest.param(np.float32, marks=pytest.mark.thorough), np.float64])
def test_what_icpx_miscompiles_by_itself(omp, dtype):
    """It merges two comparisons into a faulty test of class, and converts a one-bit -1 as unsigned."""

    @ob.kernel
    def classify(out, x):
        for i in ob.parallel(len(x)):
            out[i] = -1 if x[i] < 0 and math.isfinite(x[i]) else 0

    tiny, out = np.finfo(dtype).smallest_subnormal, omp.empty(5, dtype)
    classify(out, omp.array([-tiny, -1, tiny, -0.0, -math.inf], dtype))
    assert out.numpy().tolist() == [-1, -1, 0, 0, 0]


def test_another_kernel_in_the_place_of_ours_is_caught_on_loading(omp, monkeypatch):
    edit_text(monkeypatch, omp, lambda text: text.replace("ob::sign(ledger, alarm, ", "ob::sign(ledger, alarm, 1 + "))
    with pytest.raises(ob.DeviceUnavailable, match="that kernel did not run on the device"):
        ob.kernel(read_after_write).compile(omp.zeros((6, 64)), omp.zeros((6, 64)))


def test_a_later_launch_that_is_skipped_yields_no_result(omp, monkeypatch):
    skipping = "static int launches; if (++launches < 3)\n#pragma omp target teams"
    edit_text(monkeypatch, omp, lambda text: text.replace("#pragma omp target teams", skipping))
    monkeypatch.setenv("OUTBOARD_TUNE", "0")
    kernel = ob.kernel(read_after_write)
    assert outcome(omp, kernel)[0][0][0] == 63
    with pytest.raises(ob.DeviceUnavailable, match="that kernel did not run on the device"):
        outcome(omp, kernel)


SCRIPT = """
import dataclasses, sys
import outboard as ob
from outboard.build import flags

@ob.kernel
def fill(a):
    for i in ob.parallel(len(a)):
        a[i] = 1

try:
    device = ob.device("omp:host")
    a = device.zeros(4)
    {}
    fill(a)
    print(a.numpy())
except ob.DeviceUnavailable as error:
    sys.exit(str(error))
"""
FOREIGN = "flags.candidates(device._compiler.compiler, flags.OPENMP, flags.AMD, 'gfx90a')[1]"


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        ("fill(a); device._number = device._host", "sent a kernel for omp:host to the host"),
        (f"device._compiler = dataclasses.replace(device._compiler, flags={FOREIGN})", "on omp:host, the OpenMP"),
    ],
    ids=["the host is chosen", "no usable image"],
)
def test_a_real_fallback_is_caught(omp, tmp_path, sabotage, words):
    """In a process of its own, since one fallback affects every later region."""
    need("ld.lld-19")
    (tmp_path / "script.py").write_text(SCRIPT.format(sabotage))
    done = python(tmp_path / "script.py")
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr


@pytest.fixture
def fresh(monkeypatch):
    """Opens `omp` anew on a machine with the given GPUs."""

    def attempt(*gpus, number=0):
        monkeypatch.setattr(backend, "_opened", {})
        monkeypatch.setattr(machine, "find_gpus", lambda: list(gpus))
        monkeypatch.setattr(visibility, "visible", list)
        with pytest.raises(ob.DeviceUnavailable) as raised:
            backend.open_device(number, on_host=False)
        return str(raised.value)

    need(CLANG)
    monkeypatch.setenv("OUTBOARD_OMP_CXX", CLANG)
    return attempt


def test_a_compiler_without_offload(fresh, monkeypatch):
    monkeypatch.setenv("OUTBOARD_OMP_CXX", "g++")
    assert "[no-offload-support]" in (said := fresh()) and "apt install clang-19" in said


def test_a_compiler_that_is_not_there(fresh, monkeypatch):
    monkeypatch.setenv("OUTBOARD_OMP_CXX", "no-such-compiler")
    assert "OUTBOARD_OMP_CXX names 'no-such-compiler', which is not an executable" in fresh()


def test_offload_switched_off(fresh, monkeypatch):
    monkeypatch.setenv("OMP_TARGET_OFFLOAD", "DISABLED")
    assert "Run `unset OMP_TARGET_OFFLOAD`" in fresh()


def test_a_gpu_without_a_driver_is_not_replaced_by_the_host_plugin(fresh):
    assert "no driver. Install its driver, or use omp:host" in fresh(machine.Gpu(Vendor.AMD, "PCI device 1", ""))


def test_a_cpu_never_stands_in_for_an_intel_gpu(fresh, monkeypatch):
    monkeypatch.setenv("LIBOMPTARGET_DEVICETYPE", "CPU")
    said = fresh(machine.Gpu(Vendor.INTEL, "PCI device 1", ""))
    assert "LIBOMPTARGET_DEVICETYPE=CPU keeps Intel's runtime off this machine's GPU" in said


def test_an_architecture_that_the_compiler_does_not_know(fresh):
    assert "[arch-unknown]" in fresh(machine.Gpu(Vendor.NVIDIA, "RTX 5090", "sm_120"))


def test_an_image_that_the_runtime_would_discard(fresh):
    need("ptxas")
    if "release 12" in subprocess.run(["ptxas", "--version"], capture_output=True, text=True).stdout:
        pytest.skip("only the cubins of CUDA 13 are discarded")
    assert "[image-discarded]" in (said := fresh(machine.Gpu(Vendor.NVIDIA, "A100", "sm_80"))) and "CUDA 12" in said


def test_the_wrong_runtime_library(fresh, monkeypatch, tmp_path):
    wrong = tmp_path / "libomptarget.so.19.1"
    subprocess.run(["gcc", "-shared", "-x", "c", os.devnull, "-o", wrong], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert str(wrong) in fresh()


def test_a_device_number_past_the_last(fresh):
    assert "there is no omp:3" in fresh(number=3)


def test_a_second_target_in_one_process_is_refused(omp, monkeypatch):
    monkeypatch.setattr(machine, "find_gpus", lambda: [machine.Gpu(Vendor.AMD, "another", "gfx803")])
    with pytest.raises(ob.DeviceUnavailable, match=f"{omp.name} is already in use.*another process"):
        backend.open_device(0, on_host=False)
