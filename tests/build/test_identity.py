"""Compilers that cannot be had here are played by GCC's preprocessor with their documented macros."""

import pytest
from diagnostics.support import need, script, sh

from outboard.build import flags
from outboard.build.architectures import Vendor
from outboard.build.defects import known_defects
from outboard.build.flags import Model
from outboard.build.identity import Compiler, Family, Language, dotted, identify, language_of

GNU = "__GNUC__=4 __GNUC_MINOR__=2"
CLANG = f"{GNU} __clang__ __clang_major__=17 __clang_minor__=0 __clang_patchlevel__=6"


@pytest.mark.parametrize(
    ("macros", "banner", "family", "version"),
    [
        (f"{CLANG} __INTEL_LLVM_COMPILER=20240102", "Intel(R) oneAPI DPC++/C++ Compiler", "intel", "2024.1.2"),
        (f"{CLANG} __INTEL_LLVM_COMPILER=202110", "", "intel", "2021.1.0"),
        (f"{GNU} __INTEL_COMPILER=1910 __INTEL_COMPILER_UPDATE=3", "icpc (ICC)", "intel-classic", "19.1.3"),
        (f"{CLANG} __cray__ __cray_major__=17 __cray_minor__=0 _CRAYC", "Cray clang version", "cray-clang", "17.0"),
        (f"{GNU} _CRAYC _RELEASE_MAJOR=8 _RELEASE_MINOR=7", "", "cray", "8.7"),
        (f"{GNU} __NVCOMPILER __PGI __NVCOMPILER_MAJOR__=24 __NVCOMPILER_MINOR__=7", "nvc++ 24.7-0", "nvhpc", "24.7"),
        (f"{GNU} __PGI __PGIC__=19 __PGIC_MINOR__=10", "pgc++ 19.10-0", "pgi", "19.10"),
        (f"{CLANG} __open_xl__ __open_xl_version__=17 __open_xl_release__=1", "", "ibm-open-xl", "17.1"),
        (f"{CLANG} __ibmxl__ __ibmxl_version__=16 __ibmxl_release__=1", "", "ibm-xl", "16.1"),
        (f"{GNU} __IBMCPP__=1313", "", "ibm-xl", "13.1.3"),
        (CLANG, "AMD clang version 17.0.0 (roc-6.0.2 24012)", "aomp", "17.0.6"),
        (CLANG, "AOMP_STANDALONE_17.0-3 clang version 17.0.0", "aomp", "17.0.6"),
        (f"{CLANG} __apple_build_version__=17000013", "Apple clang version 17.0.0", "apple-clang", "17.0.6"),
        (CLANG, "clang version 17.0.6\nInstalledDir: /home/AMD/bin", "clang", "17.0.6"),
        ("", "Tiny C 0.9.27", "unknown", "0.9.27"),
    ],
)
def test_vendor_compilers_get_exactly_one_identity(tmp_path, macros, banner, family, version):
    need("g++")
    defines = " ".join(f"-D{macro}" for macro in macros.split())
    wrapper = script(tmp_path / "CC", f'[ "$1" = --version ] && exec echo "{banner}"\nexec g++ -undef {defines} "$@"')
    compiler = identify([str(wrapper)])
    assert (compiler.family, dotted(compiler.version), compiler.language) == (family, version, "c++")


@pytest.mark.parametrize(
    ("name", "family", "language", "ask"),
    [
        ("gcc", "gcc", "c", "gcc -dumpfullversion"),
        ("gfortran", "gcc", "fortran", "gfortran -dumpfullversion"),
        ("mpicxx", "gcc", "c++", "g++ -dumpfullversion"),
        ("clang++-19", "clang", "c++", "clang-19 -dumpversion"),
    ],
)
def test_real_compilers(name, family, language, ask):
    need(name)
    compiler = identify([name])
    assert (compiler.family, compiler.language, dotted(compiler.version)) == (family, language, sh(ask, ".").strip())


def test_wrappers_are_seen_through(monkeypatch):
    need("mpicc", "clang-19", "nvcc")
    monkeypatch.setenv("OMPI_CC", "clang-19")
    assert identify(["mpicc"]).family == "clang"
    nvcc = identify(["nvcc"])
    assert (nvcc.family, nvcc.host) == ("nvcc", "gcc " + sh("gcc -dumpfullversion", ".").strip())
    assert f"V{dotted(nvcc.version)}" in sh("nvcc --version", ".")


def test_languages_by_name():
    names = {"cc": "c", "CC": "c++", "ftn": "fortran", "nvc": "c", "nvcc": "cuda", "icpx": "c++", "mpif90": "fortran"}
    assert {name: language_of(f"/opt/CC/{name}") for name in names} == names


@pytest.mark.parametrize(
    ("family", "version", "model", "vendor", "arch", "expected"),
    [
        ("cray-clang", (17,), "openmp", "nvidia", "sm_80", "-fopenmp"),
        ("cray-clang", (17,), "openmp", "amd", "gfx90a", "-fopenmp"),
        ("nvhpc", (24,), "openmp", "nvidia", "sm_90", "-mp=gpu -gpu=cc90"),
        ("nvhpc", (24,), "openacc", "nvidia", "sm_80", "-acc=gpu -gpu=cc80"),
        ("intel", (2024,), "openmp", "intel", "", "-fiopenmp -fopenmp-targets=spir64"),
        ("aomp", (17,), "openmp", "amd", "gfx942", "-fopenmp --offload-arch=gfx942"),
        ("clang", (13,), "openmp", "nvidia", "sm_70", "-Xopenmp-target -march=sm_70"),
        ("gcc", (12, 2), "openmp", "nvidia", "sm_90", "-misa=sm_80"),
        ("gcc", (12, 2), "openmp", "nvidia", "sm_60", "-misa=sm_53"),
        ("gcc", (10, 2), "openacc", "nvidia", "sm_80", "-foffload=nvptx-none=-misa=sm_35"),
    ],
)
def test_flags(family, version, model, vendor, arch, expected):
    compiler = Compiler(("false",), Language.CXX, Family(family), version)
    best = flags.candidates(compiler, Model(model), Vendor(vendor), arch)[0]
    words = " ".join(best.compile)
    assert expected in words if family in ("gcc", "clang") else words == expected
    assert best.link == ()


def test_defects_go_by_release_vendor_and_toolkit():
    def names(version, **where):
        return {defect.name for defect in known_defects(Compiler(("cc",), Language.C, Family.CLANG, version), **where)}

    assert "cubin-abi-8" in names((20, 1, 8), cuda=(13, 0))
    assert "cubin-abi-8" not in names((22, 1), cuda=(13, 0)) | names((19, 1), cuda=(12, 9))
    assert names((19, 1), vendor=Vendor.AMD, cuda=(13, 0)) == {"amd-link-crash", "jit-without-back-ends"}
    assert names((19, 1), vendor=Vendor.HOST, cuda=(13, 0)) == {"jit-without-back-ends"}
