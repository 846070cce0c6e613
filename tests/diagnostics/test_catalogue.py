"""Each failure that can be had without a GPU is provoked with the real tool, and must be recognised from its words."""

import re
from pathlib import Path

import pytest
from diagnostics.support import (
    CLANG,
    CLANG_NVIDIA,
    GCC_NVIDIA,
    HOST_PLUGIN,
    LLVM,
    attempt,
    codes,
    need,
    report,
    sh,
)

from outboard.build.catalogue import FAILURES, recognise
from outboard.build.defects import DEFECTS

ROOT = Path(__file__).parents[2]
SOURCES = {
    "sine.c": "#include <math.h>\nint main(int n) { double x = n;\n#pragma omp target map(x)\nx = sin(x);\nreturn x; }",
    "class.cpp": "struct S { S(); S(const S &); int i; };\nvoid f(S s) {\n#pragma omp target map(s)\ns.i++;\n}",
}


def found_in(output):
    return [item.code for item in recognise(output)]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (f"{CLANG} --offload-arch=sm_80 -c regions.c", "device-runtime-missing"),
        (f"{CLANG} --offload-arch=gfx90a -c regions.c", "device-runtime-missing"),
        (f"{CLANG} -O2 --offload-arch=gfx90a -nogpulib regions.c", "device-runtime-missing"),
        (f"{CLANG} -fopenmp-targets=nvptx64-nvidia-cuda -c regions.c", "arch-unknown"),
        (f"{CLANG} --offload-arch=sm_100 -c regions.c", "arch-unknown"),
        ("nvcc -arch=sm_70 -c kernels.cu", "arch-unknown"),
        ("gcc -fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march=gfx90a regions.c", "arch-unknown"),
        ("gcc -fopenmp -foffload=nvptx-none regions.c", "ptxas-rejects-arch"),
        (f"gcc -fopenmp {GCC_NVIDIA} sine.c -lm", "device-link-failed"),
        (f"gcc -fopenmp {GCC_NVIDIA} -fcf-protection=full regions.c", "device-link-failed"),
        (f"{CLANG} -O0 --offload-arch=gfx90a -nogpulib -L{LLVM} -lomptarget.devicertl regions.c", "compiler-crash"),
        ("clang++-19 --cuda-gpu-arch=sm_80 -c kernels.cu", "toolkit-too-new"),
        ("clang++-19 --cuda-gpu-arch=sm_80 --cuda-path=. -c kernels.cu", "toolkit-missing"),
        (f"{CLANG_NVIDIA} -fopenmp-targets=amdgcn-amd-amdhsa -nogpulib -nogpuinc -c kernel.hip", "two-offload-models"),
        (f"{HOST_PLUGIN} -c class.cpp", "unmappable-type"),
        (f"gcc -fopenmp {GCC_NVIDIA} regions.c", "harmless-warning"),
    ],
    ids=lambda value: value if " " not in value else "",
)
def test_build_failures(tmp_path, command, code):
    if code == "ptxas-rejects-arch":
        need("ptxas")
    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)
    output = attempt(command, tmp_path, TMPDIR=str(tmp_path)).stdout
    assert code in found_in(output), output


def test_flags_missing_at_the_link(tmp_path):
    sh(f"{HOST_PLUGIN} -c regions.c", tmp_path)
    assert found_in(attempt(f"{CLANG} regions.o", tmp_path).stdout) == ["link-flags-missing"]


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("clang-amd", {"OMP_TARGET_OFFLOAD": "MANDATORY"}, {"host-fallback"}),
        ("clang-nvidia", {"OMP_TARGET_OFFLOAD": "MANDATORY"}, {"image-discarded"}),
        ("gcc-acc", {"ACC_DEVICE_TYPE": "nvidia"}, {"host-fallback"}),
        ("cuda", {}, {"driver-too-old", "no-gpu"}),  # without a driver, and with one
    ],
)
def test_run_time_failures(built, tmp_path, name, env, expected):
    assert expected & set(found_in(attempt(str(built(name)), tmp_path, **env).stdout))


def test_gcc_12_ignores_mandatory(built):
    assert sh(str(built("gcc-nvidia")), ".", OMP_TARGET_OFFLOAD="MANDATORY") == "3\n"


def test_every_symptom_leads_to_its_own_entry():
    for failure in FAILURES.values():
        for symptom in failure.symptoms:
            assert found_in(f"prog: {symptom.replace('...', 'xyz')} (1)") == [failure.code]


@pytest.mark.parametrize("blank", ["\u00a0", "\x1b[m\x1b[K \x1b[01;31m"], ids=["from a web page", "in colour"])
def test_a_log_reads_alike_however_it_was_copied(blank):
    line = "OMP: Error #15: Initializing libomp.so, but found libiomp5.so already initialized."
    assert recognise(line.replace(" ", blank)) == recognise(line) != []


def test_explain_reads_a_log():
    log = "make[2]: [x]\nOMP: Error #15: Initializing libomp.so, but found libiomp5.so already initialized.\n"
    status, found = report("doctor", "--explain", "-", input=log)
    assert (status, codes(found)) == (1, {"duplicate-llvm-runtime"})
    assert report("doctor", "--explain", "-", input="all is well\n") == (0, {"problems": []})


def test_every_code_in_the_source_is_in_the_catalogue():
    packages = (ROOT / "src/outboard" / name for name in ("build", "diagnostics"))
    source = "".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    used = set(re.findall(r'\bproblem\(\s*"([a-z-]+)"', source))
    assert len(used) > 20 and used <= set(FAILURES)


def test_the_docs_hold_every_failure_and_defect():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    for failure in FAILURES.values():
        section = page.partition(f"### {failure.code}\n")[2].partition("\n#")[0]
        assert failure.cause in section and failure.fix in section and f"({failure.seen})" in section, failure.code
        assert [symptom for symptom in failure.symptoms if symptom.strip() not in section] == []
    page = (ROOT / "docs/compilers.md").read_text()
    assert [d.name for d in DEFECTS if f"| {d.reason} | {'run' if d.ran else 'reported'} |" not in page] == []
