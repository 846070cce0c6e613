"""What `inspect` lists, against LLVM's and NVIDIA's own tools."""

import random
import re
import struct

import pytest
from diagnostics.support import (
    GCC_NVIDIA,
    HOST_PLUGIN,
    LLVM,
    RECIPES,
    attempt,
    codes,
    need,
    outboard,
    report,
    script,
    sh,
)

from outboard.build.architectures import AMD_MACHINES, runs_on
from outboard.build.binary.containers import device_elf
from outboard.build.binary.names import readable
from outboard.diagnostics.inspect.inspection import inspect
from outboard.errors import InputError

FUNCTIONS = {"fill", "step", "on_host", "later", "fault"}


def listing(path, **options):
    return sorted(
        (i.model, i.target, i.arch, i.format, sorted(i.kernels)) for i in inspect(str(path), **options).images
    )


def functions(kernels):
    return {readable(name).partition(",")[0] for name in kernels}


@pytest.mark.parametrize("name", ["host-plugin", "clang-nvidia", "clang-jit", "clang-amd"])
def test_clang_images_agree_with_llvm_objdump(built, name):
    dump = sh(f"llvm-objdump-19 --offloading {built(name)}", ".")
    expected = sorted(re.findall(r"arch +(\S*)\ntriple +(\S+)\nproducer +(\S+)", dump))
    images = listing(built(name))
    assert sorted((arch, target, model) for model, target, arch, *_ in images) == expected != []
    assert all(functions(kernels) == FUNCTIONS for *_, kernels in images)


@pytest.mark.parametrize(
    ("name", "expected", "kernels"),
    [
        ("gcc-nvidia", ("openmp", "nvptx-none", "sm_80", "ptx"), FUNCTIONS),  # its support modules say sm_30
        ("gcc-amd", ("openmp", "amdgcn-amd-amdhsa", "gfx906", "code-object"), FUNCTIONS),
        ("gcc-acc", ("openacc", "nvptx-none", "sm_80", "ptx"), {"main"}),
    ],
)
def test_gcc_images(built, name, expected, kernels):
    (image,) = listing(built(name))
    assert (image[:4], functions(image[4])) == (expected, kernels)
    assert inspect(str(built(name))).problems == []


@pytest.mark.parametrize(
    "options",
    [None, "-Xfatbin -compress-all", "-Xfatbin -compress-all --compress-mode=speed", "-rdc=true"],
    ids=["plain", "zstd", "lz4", "relocatable"],
)
def test_cuda_images_agree_with_cuobjdump(built, options, request):
    need("cuobjdump")
    path = (
        built(f"cuda-{request.node.callspec.id}", f"nvcc -arch=sm_86 -c {options} kernels.cu")
        if options
        else built("cuda")
    )
    files = re.findall(r"(sm_\w+)\.(cubin|ptx)", sh(f"cuobjdump -lelf -lptx {path}", "."))
    kernels = sorted(set(re.findall(r"Function (\S+):", sh(f"cuobjdump -res-usage {path}", "."))))
    assert kernels == ["_Z5scalePf", "shift"]
    assert listing(path) == [("cuda", "nvptx64-nvidia-cuda", arch, form, kernels) for arch, form in sorted(set(files))]


def test_a_budget_cuts_names_short_and_says_so(built):
    images = inspect(str(built("cuda")), name_budget=0).images
    assert len(images) == 3 and not any(image.kernels_complete or image.kernels for image in images)


@pytest.mark.parametrize("options", ["", "--offload-compress"])
def test_hip_images(built, options):
    path = built(f"hip{options}", f"{RECIPES['hip']} {options}")
    expected = [("hip", "amdgcn-amd-amdhsa", arch, "code-object", ["twice"]) for arch in ("gfx90a:xnack+", "gfx942")]
    assert listing(path) == expected


def test_amd_machine_numbers_agree_with_llvm(tmp_path):
    (tmp_path / "empty.s").touch()
    for number, arch in AMD_MACHINES.items():
        if arch != "gfx950":  # newer than LLVM 19
            sh(f"llvm-mc-19 -triple=amdgcn-amd-amdhsa -mcpu={arch} -filetype=obj empty.s -o a.o", tmp_path)
            assert device_elf((tmp_path / "a.o").read_bytes()[:64]) == ("code-object", arch), hex(number)


@pytest.mark.parametrize("name", ["host-plugin", "clang-nvidia", "gcc-nvidia", "gcc-amd", "gcc-disabled", "cuda"])
@pytest.mark.parametrize("how", ["strip", "llvm-objcopy-19 --strip-sections"])
def test_stripping_changes_nothing(built, tmp_path, name, how):
    (tmp_path / "a").write_bytes(built(name).read_bytes())
    sh(f"{how} a", tmp_path)
    assert listing(tmp_path / "a") == listing(built(name))
    assert codes(inspect(str(tmp_path / "a"))) == codes(inspect(str(built(name))))


def test_object_files(tmp_path):
    sh(f"{HOST_PLUGIN} -c regions.c -o clang.o", tmp_path)
    sh(f"gcc -fopenmp {GCC_NVIDIA} -c regions.c -o gcc.o", tmp_path)
    assert functions(listing(tmp_path / "clang.o")[0][4]) == FUNCTIONS
    assert listing(tmp_path / "gcc.o") == [("openmp", "", "", "lto", [])]
    assert inspect(str(tmp_path / "gcc.o"), ["sm_80"]).problems == []


def test_images_in_a_needed_library(built, tmp_path):
    (tmp_path / "main.c").write_text("void step(void); int main(void) { step(); }")
    sh(f"gcc main.c {built('host-plugin-library')}", tmp_path)
    status, found = report("inspect", tmp_path / "a.out", "--arch", "sm_80")
    assert [image["file"] for image in found["images"]] == [str(built("host-plugin-library"))]
    assert (status, codes(found)) == (1, {"arch-mismatch"})
    paths = {runtime["name"]: runtime["path"] for runtime in found["runtimes"]}
    assert paths["libomptarget.so.19.1"] == f"{LLVM}/libomptarget.so.19.1"


@pytest.mark.parametrize(
    ("name", "arch", "expected"),
    [
        ("gcc-disabled", None, {"no-image"}),
        ("clang-plain", None, set()),
        ("host-plugin", None, set()),
        ("clang-nvidia", "sm_90", {"image-discarded"}),
        ("clang-jit", "sm_90", {"jit-unsupported"}),
        ("clang-amd", "gfx90a", set()),
        ("clang-amd", "gfx942", {"arch-mismatch"}),
        ("clang-amd", "sm_80", {"arch-mismatch"}),
        ("gcc-nvidia", "sm_90", set()),
        ("gcc-nvidia", "sm_75", {"arch-mismatch"}),
        ("cuda", "sm_120", set()),
        ("cuda", "sm_70", {"arch-mismatch"}),
    ],
)
def test_problems(built, name, arch, expected):
    assert codes(inspect(str(built(name)), [arch] if arch else [])) == expected


@pytest.mark.parametrize(
    ("image", "gpu", "portable", "expected"),
    [
        ("sm_80", "sm_86", False, True),
        ("sm_86", "sm_80", False, False),
        ("sm_80", "sm_90", False, False),
        ("sm_80", "sm_100", True, True),
        ("sm_90a", "sm_90", False, True),
        ("sm_90a", "sm_100", True, False),
        ("sm_100f", "sm_103", False, True),
        ("sm_100f", "sm_120", True, False),
        ("gfx90a:xnack+", "gfx90a", False, True),
        ("gfx90a:xnack+", "gfx90a:xnack-", False, False),
        ("gfx10-3-generic", "gfx1030", False, True),
    ],
)
def test_which_code_runs_where(image, gpu, portable, expected):
    assert runs_on(image, gpu, portable=portable) == expected


def test_the_runtime_does_discard_what_we_say_it_will(built, older_cubins, driver, tmp_path):
    def launches(program):
        (tmp_path / "log").write_text("0")
        sh(str(program), tmp_path, **driver, DRIVER_LOG="log")
        return int((tmp_path / "log").read_text().split()[0])

    assert (launches(built("clang-nvidia")), launches(older_cubins)) == (0, 4)
    assert inspect(str(older_cubins), ["sm_80"]).problems == []
    assert "Failure to jit IR image" in attempt(str(built("clang-jit")), tmp_path, **driver).stdout


def test_kernels_that_the_link_left_out(tmp_path):
    (tmp_path / "other.c").write_text("void other(void) {\n#pragma omp target\n;\n}")
    sh(f"{HOST_PLUGIN} -c regions.c other.c", tmp_path)
    sh(f"clang-19 -fopenmp regions.o -L{LLVM} -lomptarget -Wl,-rpath,{LLVM} -o none", tmp_path)
    assert codes(inspect(str(tmp_path / "none"))) == {"no-image"}
    sh("llvm-objcopy-19 --remove-section=.llvm.offloading other.o", tmp_path)
    sh(f"{HOST_PLUGIN} regions.o other.o -o some", tmp_path)
    (found,) = inspect(str(tmp_path / "some")).problems
    assert found.code == "kernel-missing" and "`other, line 2`" in found.message


def test_a_file_name_that_is_not_text(built, tmp_path):
    (path := tmp_path / "a\udcff").symlink_to(built("gcc-nvidia"))
    assert "a\\udcff" in outboard("inspect", path, env={"PYTHONIOENCODING": "utf-8:strict"}).stdout


def test_the_gpu_of_this_machine_is_the_default(built, tmp_path, monkeypatch):
    path = built("cuda")
    script(tmp_path / "nvidia-smi", "echo 'Tesla V100-SXM2-16GB, 7.0'")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    done = outboard("inspect", path)
    assert done.returncode == 1 and "none that runs on sm_70" in done.stdout and "scale(float*)" in done.stdout


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"#!/bin/sh\n", "is a script"),
        (b"!<arch>\n", "static archive"),
        (b"MZ\x90", "Windows"),
        (b"", "is empty"),
        (b"int main;", "not an ELF file"),
        (b"\x7fELF\x02\x01", "truncated"),
    ],
)
def test_other_files_get_a_clear_message(tmp_path, content, words):
    (tmp_path / "[b]x").write_bytes(content)
    with pytest.raises(InputError, match=words):
        inspect(str(tmp_path / "[b]x"))


def test_bad_input_exits_2(tmp_path):
    for arguments, words in (
        ([tmp_path], "not a regular file"),
        ([tmp_path / "absent"], "No such file"),
        (["/bin/sh", "--arch", "A100"], "sm_80"),
    ):
        status, said = report("inspect", *arguments)
        assert status == 2 and words in said["error"]


@pytest.mark.parametrize("name", ["clang-nvidia", "gcc-amd", "cuda", "hip"])
def test_damage_is_an_input_error_or_a_report(built, tmp_path, name):
    whole, path, chance = built(name).read_bytes(), tmp_path / "damaged", random.Random(1)
    for size in (40, 1000, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="truncated"):
            inspect(str(path))
    magics = rb"\x7fELF|\x10\xff\x10\xad|\x50\xed\x55\xba|__CLANG_OFFLOAD_BUNDLE__"
    headers = [match.start() for match in re.finditer(magics, whole)] + [len(whole) - 640]
    reported = 0
    for _ in range(30):
        damaged = bytearray(whole)
        for _ in range(3):
            value = chance.choice([0, 1, 2**31, 2**32 - 1])
            struct.pack_into("<I", damaged, chance.choice(headers) + 4 * chance.randrange(1, 32), value)
        path.unlink()
        path.write_bytes(damaged)
        try:
            reported += inspect(str(path)).file == str(path)
        except InputError as error:
            assert "damaged" in str(error)
    assert reported
