"""The real NVRTC. Every kernel that any test runs on cuda-emulator also goes through it: see tests/conftest.py."""

import json
import os
from pathlib import Path

import other_gpus
import pytest
from backends.support import built_with_every_fact, python
from backends.test_barriers import edit_text, outcome, read_after_write

import outboard as ob
from outboard.build import nvrtc
from outboard.compiler.diagnostics import InternalError
from outboard.qmc.bench.nio import Crystal
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.workload import Workload


@pytest.fixture(autouse=True)
def needs_nvrtc():
    try:
        nvrtc.version()
    except ob.DeviceUnavailable as error:
        pytest.skip(str(error))


def test_the_suite_compiles_for_two_architectures(emulator, monkeypatch):
    archs = os.environ["OUTBOARD_NVRTC_ARCHS"]
    assert {"sm_80", "sm_90"} <= set(archs.split(","))
    edit_text(monkeypatch, emulator, lambda text: text + "int on_host() { return __builtin_cpu_is_missing; }")
    monkeypatch.setenv("OUTBOARD_NVRTC_ARCHS", archs)
    with pytest.raises(InternalError, match="NVRTC refused the generated code"):
        outcome(emulator, ob.kernel(read_after_write))


def test_a_cubin_is_cached_and_a_damaged_one_is_built_again(monkeypatch, tmp_path):
    monkeypatch.setenv("OUTBOARD_CACHE_DIR", str(tmp_path))
    text = 'extern "C" __global__ void kernel_k(int* p) { *p = 1; }'
    image, ptx, log = nvrtc.compile_text(text, "sm_90")
    assert image.startswith(b"\x7fELF") and ".entry kernel_k" in ptx and "registers" in log
    assert nvrtc.cubin(text, "sm_90") == image
    (entry,) = tmp_path.glob("*/*.cubin")
    entry.write_bytes(entry.read_bytes()[:100])
    assert nvrtc.cubin(text, "sm_90") == image
    monkeypatch.setattr(nvrtc, "compile_text", None)
    assert nvrtc.cubin(text, "sm_90") == image


def test_a_gpu_that_nvrtc_does_not_know_gets_the_nearest_older_architecture():
    assert nvrtc.architecture_for("sm_90") == nvrtc.architecture_for("sm_93") == "sm_90"


def test_qmcs_plain_orbitals_compile_too():
    """Other tests run them only on cpu."""
    settings = BenchSettings(Crystal((1, 1, 1)), walkers=1, mesh_factor=0.3, plain=True, fine_timers=False)
    launches = Workload(settings, ob.device("debug")).launches()
    texts = [built_with_every_fact(kernel, *arguments) for kernel, arguments in launches]
    assert all(nvrtc.cubin(text, "sm_90").startswith(b"\x7fELF") for text in texts)
    other_gpus.compile_for_nvidia(texts, "sm_80")


@pytest.mark.thorough
def test_the_benchmark_lists_each_kernels_resources():
    done = python(Path(__file__).parents[2] / "benchmarks/cuda_resources.py", "--json")
    assert done.returncode == 0, done.stderr
    rows = list(map(json.loads, done.stdout.splitlines()))
    assert all(0 < row["registers"] <= 255 and not row["generic"] for row in rows)
    (move,) = (row for row in rows if row["kernel"] == "diffuse_0")
    hops = [row for row in rows if row["kernel"] == "wilson_clover_0"]
    assert move["occupancy"] >= 0.25 and hops and all(row["128-bit"] and not row["div64"] for row in hops)
