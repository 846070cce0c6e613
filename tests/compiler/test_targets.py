"""The cpu device with each compiler and at each vector width: a cross-section of the conformance suite."""

import os
import platform
import runpy
import shutil
import subprocess

import numpy as np
import pytest
from compiler import foreign_targets, random_kernels
from compiler.support import compare_with_debug, load

import outboard as ob
from outboard.build.host import HostCompiler, host_compiler
from outboard.compiler import pipeline

CLANG = "clang++-19"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy, as the oracle, overflows


@pytest.fixture
def choose(monkeypatch):
    def choose(compiler, architecture, *tools):
        if platform.machine() != "x86_64":
            pytest.skip("these targets are reached from x86-64")
        for tool in (compiler, *tools):
            if not shutil.which(tool):
                pytest.skip(f"{tool} is not installed")
        monkeypatch.setenv("OUTBOARD_CXX", compiler)
        monkeypatch.setenv("OUTBOARD_CXXFLAGS", f"-march={architecture}")
        return ob.device("cpu")

    return choose


def fresh(name):
    """A conformance module whose kernels have not been compiled yet."""
    return runpy.run_path(os.path.join(os.path.dirname(__file__), os.pardir, "conformance", f"test_{name}.py"))


def cross_section(cpu, folder, monkeypatch, seeds, floats=(np.float32, np.float64)):
    numbers, math, flow = fresh("numbers"), fresh("math"), fresh("control_flow")
    for dtype in floats:
        math["test_elementary_functions"](cpu, dtype)
        numbers["test_floats_follow_ieee_and_pythons_rounding"](cpu, dtype)
    for dtype in (np.int8, np.uint64):
        numbers["test_integers_wrap_and_divide_as_numpys_do"](cpu, dtype)
    numbers["test_a_store_converts_as_astype_does"](cpu, np.array([0, -1, -129, 2**31, 2**53 + 1, -(2**63)] * 7))
    numbers["test_some_items_convert_between_distant_widths"](cpu, np.int8)
    flow["test_an_item_that_skips_an_access_touches_no_memory"](cpu, 65)
    arrays = fresh("arrays")
    arrays["test_each_item_may_choose_its_own_array"](cpu)
    arrays["test_each_item_may_choose_its_own_local"](cpu)
    fresh("atomics")["test_add_min_and_max"](cpu, np.float32)
    monkeypatch.setenv("OUTBOARD_CXXFLAGS", os.environ["OUTBOARD_CXXFLAGS"] + " -ffp-contract=off")
    for seed in seeds:
        compare_with_debug(seed, folder)


@pytest.mark.parametrize(
    "compiler, architecture, name, seed",
    [("g++", "x86-64-v2", "SSE", 1000), (CLANG, "x86-64-v2", "SSE", 1002), (CLANG, "x86-64-v3", "AVX2", 1004)],
)
def test_narrower_registers_and_clang(choose, tmp_path, monkeypatch, compiler, architecture, name, seed):
    cpu = choose(compiler, architecture)
    assert name in cpu.description and ("Clang" if compiler == CLANG else "GCC") in cpu.description
    assert cpu.vector_bytes == {"SSE": 16, "AVX2": 32}[name]
    fresh("random")["test_draws_have_the_same_bits_as_in_plain_python"](cpu, 1)
    cross_section(cpu, tmp_path, monkeypatch, [seed, seed + 1])


@pytest.mark.parametrize(
    "architecture, expected", [("znver3", 32), ("znver4", 32), ("znver5", 64), ("skylake-avx512", 64)]
)
def test_vector_bytes_is_the_width_of_the_units(choose, architecture, expected):
    assert choose(CLANG, architecture).vector_bytes == expected


@pytest.mark.parametrize("architecture", ["x86-64-v2", "x86-64-v3", "native"])
@pytest.mark.parametrize("compiler", ["g++", CLANG])
def test_a_streamed_row_writes_its_ends_and_nothing_beside_them(choose, tmp_path, compiler, architecture):
    choose(compiler, architecture)
    text = """
        @ob.kernel
        def kernel(out, x):
            for i, j in ob.parallel(*x.shape):
                ob.streaming_store(out, (i, j), x[i, j])
        """
    kernel = load(tmp_path / "rows.py", text)["kernel"]
    for width in (3, *range(250, 267)):
        x, out = np.arange(1.0, 9 * width + 1).reshape(9, width), np.zeros((11, width + 2))
        kernel(out[1:-1, 1:-1], x)
        np.testing.assert_array_equal(out, np.pad(x, 1))


@pytest.mark.parametrize("compiler", ["g++", CLANG])
def test_a_prefetch_within_a_long_run_compiles(choose, tmp_path, compiler):
    choose(compiler, "x86-64-v3")
    text = """
        @ob.kernel
        def kernel(x, ahead):
            for i in ob.parallel(len(x)):
                ob.prefetch(x, ahead)
                v = x[i]
                for _ in range(8):
                    for _ in range(8):
                        v = (v * v + 3.0) * 0.25 + (v - 1.0)
                x[i] = v
        """
    kernel, x = load(tmp_path / "long.py", text)["kernel"], np.ones(33)
    assert "ob::prefetch_here(" in kernel.show(x, 64)
    kernel(x, 64)
    assert (x == 1).all()


@pytest.mark.thorough
def test_64_byte_vectors_in_their_portable_form(choose, tmp_path, monkeypatch):
    cpu = choose("g++", "x86-64-v3")
    monkeypatch.setattr(HostCompiler, "instruction_set", ("AVX2", 64))
    cross_section(cpu, tmp_path, monkeypatch, [1006, 1007], floats=())  # GCC is slow to cut such wide floats up


def test_avx512_builtins_through_llvm_ir(choose, tmp_path, monkeypatch):
    cpu = choose(CLANG, "x86-64-v4")
    assert "AVX-512" in cpu.description
    foreign_targets.retarget_avx512(monkeypatch)
    fresh("random")["test_draws_have_the_same_bits_as_in_plain_python"](cpu, 1)
    cross_section(cpu, tmp_path, monkeypatch, [1008, 1009])


def test_neon_under_qemu(choose, tmp_path, monkeypatch):
    cpu = choose("aarch64-linux-gnu-g++", "armv8-a", "qemu-aarch64")
    assert "NEON" in cpu.description
    with foreign_targets.emulate_arm(monkeypatch, tmp_path):
        fresh("random")["test_draws_have_the_same_bits_as_in_plain_python"](cpu, 1)
        cross_section(cpu, tmp_path, monkeypatch, [1010, 1011])


MASKED = """
    @ob.kernel
    def kernel(x, y):
        for i in ob.parallel(len(x)):
            if x[i] > 0:
                y[i] = np.floor(math.sqrt(y[i])) + math.exp(x[i]) + ob.random.normal(1, i)
    """


@pytest.mark.parametrize("compiler", ["g++", CLANG])
def test_avx512_compiles_to_masked_512_bit_instructions(choose, tmp_path, compiler):
    cpu = choose(compiler, "x86-64-v4")

    def assembly(text, *args):
        kernel = load(tmp_path / "wide.py", text)["kernel"]
        source = pipeline.for_cpu(kernel._specialise(kernel._bind(args, {})).translate()[0].kernel, 64).text
        command = [*host_compiler().command, "-x", "c++", "-", "-S", "-o", "-"]
        return subprocess.run(command, input=source, text=True, stdout=subprocess.PIPE, check=True).stdout

    for dtype, suffix in ((np.float32, "ps"), (np.float64, "pd")):
        lines = assembly(MASKED, np.zeros(1, dtype), np.zeros(1, dtype)).splitlines()
        for instruction, operand in ((f"vsqrt{suffix}", "%zmm"), (f"vrndscale{suffix}", "$9, %zmm"), ("vmov", "{%k")):
            assert any(instruction in line and operand in line and "%zmm" in line for line in lines)
    for seed in (10, 88):  # a masked store of half a register; a choice of the larger of 16-bit integers
        assert "%zmm" in assembly(random_kernels.source(seed), *random_kernels.arguments(cpu, seed, 1))
