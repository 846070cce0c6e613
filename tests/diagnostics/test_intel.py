"""Intel's compilers. The thorough tests need icx and icpx on PATH, and Intel's OpenCL runtime for CPUs."""

import pytest
from diagnostics.support import codes, need, report, script, sh

ON_CPU = {"LIBOMPTARGET_PLUGIN": "opencl", "LIBOMPTARGET_DEVICETYPE": "cpu"}
KERNEL = "__omp_offloading_1_2_fill_l13"
LOOKALIKE = f"""
__attribute__((section("__CLANG_OFFLOAD_BUNDLE__openmp-spirv"))) const char image[] = "\\3\\2#\\7{KERNEL}";
const char name[] = "{KERNEL}";
void __tgt_target_kernel(void);
void fill(void) {{ __tgt_target_kernel(); }}
"""


def test_a_spirv_image_is_listed_and_runs_on_no_other_makers_gpu(tmp_path):
    (tmp_path / "lookalike.c").write_text(LOOKALIKE)
    sh("gcc -shared -fPIC lookalike.c -o lookalike.so", tmp_path)
    _, found = report("inspect", tmp_path / "lookalike.so", "--arch", "sm_80")
    assert [(i["target"], i["format"], i["kernels"]) for i in found["images"]] == [("spir64", "spirv", [KERNEL])]
    assert codes(found) == {"arch-mismatch"}


def on_cpu(compiler):
    (row,) = report("doctor", "--compiler", compiler, env=ON_CPU)[1]["compilers"][0]["targets"]
    return row["name"], row["status"], row["gpu"], row["reason"].endswith("but no GPU.")


def test_doctor_does_not_take_the_cpu_for_a_gpu(tmp_path):
    need("gcc")
    drop = 'for word; do shift; case $word in -fiopenmp|-fopenmp-targets=*) ;; *) set -- "$@" "$word";; esac; done'
    lie = '-D__INTEL_LLVM_COMPILER=20250302 "-Domp_is_initial_device()=0" -D_OMP_H'
    icx = script(tmp_path / "icx", f'{drop}\nexec gcc {lie} "$@"')
    assert on_cpu(icx) == ("openmp-intel", "right-answer", False, True)


@pytest.mark.thorough
def test_the_real_compiler(tmp_path):
    need("icx")
    assert on_cpu("icx") == ("openmp-intel", "right-answer", False, True)
    (row,) = report("doctor", "--compiler", "icx")[1]["compilers"][0]["targets"]
    assert (row["status"], row["code"]) == ("carries-image", "no-gpu")
    sh(f"icx -O2 {' '.join(row['compile_flags'])} -c regions.c", tmp_path)
    sh(f"icx -O2 regions.o -s -o regions {' '.join(row['flags'])}", tmp_path)
    for name, form in (("regions.o", "bitcode"), ("regions", "spirv")):
        status, found = report("inspect", tmp_path / name)
        assert (status, [(i["format"], len(i["kernels"])) for i in found["images"]]) == (0, [(form, 5)])
    status, found = report("trace", "--", tmp_path / "regions", env=ON_CPU)
    assert (status, found["launches"], [device["gpu"] for device in found["devices"]]) == (0, 4, [False])
    assert found["bytes"] == {"to_device": 3200, "from_device": 3200}
    status, found = report("trace", "--", tmp_path / "regions")
    assert (status, found["verdict"], codes(found)) == (1, "host", {"host-fallback", "no-gpu"})
