"""The one table of offload flags, by compiler family, programming model and GPU vendor.

Identity only selects flags to try; a probe proves them. The same flags go to the compile and to the link.
"""

import platform
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

from outboard.build.architectures import Vendor, runs_on
from outboard.build.identity import Compiler, Family, Language
from outboard.build.process import run


class Model(StrEnum):
    OPENMP = "openmp"
    OPENACC = "openacc"
    CUDA = "cuda"


@dataclass(frozen=True)
class Flags:
    compile: tuple[str, ...]  # for compiling, and again for linking
    link: tuple[str, ...] = ()  # for linking only, after the objects


OPENMP, OPENACC, CUDA = Model
NVIDIA, AMD, INTEL, HOST = Vendor

# Each entry lists alternatives, best first. Words after `|` are for the link alone. {arch} is sm_80 or gfx90a,
# {cc} is 80, {lib} is the folder of the compiler's offload runtime and {cuda} that of the CUDA runtime.
_GCC_NVIDIA = "-foffload=nvptx-none -foffload-options=nvptx-none=-misa={arch} -foffload-options=-lm"
_GCC_AMD = "-foffload=amdgcn-amdhsa -foffload-options=amdgcn-amdhsa=-march={arch} -foffload-options=-lm"
_UNHARDENED = " -fcf-protection=none -fno-stack-protector"  # Ubuntu's default hardening does not exist on a GPU
_LLVM = "-fopenmp --offload-arch={arch}"
_RPATH = " | -Wl,-rpath,{lib}"
_LLVM_HOST = ("-fopenmp -fopenmp-targets={machine}-pc-linux-gnu" + _RPATH,)
_LLVM_NVIDIA = (
    _LLVM + _RPATH,
    _LLVM + " --libomptarget-nvptx-bc-path={lib}" + _RPATH,  # Debian keeps the device runtime where Clang does not look
    _LLVM + " --libomptarget-nvptx-bc-path={lib} -fopenmp-target-jit" + _RPATH,  # no cubin, so none to be rejected
)
_LLVM_AMD = (_LLVM + _RPATH, _LLVM + " -nogpulib" + _RPATH + " -L{lib} -lomptarget.devicertl")  # the second: no ROCm


def _gcc(model: str, target: str) -> tuple[str, ...]:
    return f"{model} {target}", f"{model} {target}{_UNHARDENED}"


TABLE: dict[Family, dict[tuple[Model, Vendor], tuple[str, ...]]] = {
    Family.GCC: {
        (OPENMP, NVIDIA): _gcc("-fopenmp", _GCC_NVIDIA),
        (OPENMP, AMD): _gcc("-fopenmp", _GCC_AMD),
        (OPENACC, NVIDIA): _gcc("-fopenacc", _GCC_NVIDIA),
        (OPENACC, AMD): _gcc("-fopenacc", _GCC_AMD),
    },
    Family.CLANG: {
        (OPENMP, HOST): _LLVM_HOST,
        (OPENMP, NVIDIA): _LLVM_NVIDIA,
        (OPENMP, AMD): _LLVM_AMD,
        (CUDA, NVIDIA): ("--cuda-gpu-arch={arch} | -L{cuda} -lcudart_static -ldl -lrt -pthread",),
    },
    Family.FLANG: {(OPENMP, NVIDIA): (_LLVM + _RPATH,), (OPENMP, AMD): _LLVM_AMD},
    Family.AOMP: {(OPENMP, AMD): (_LLVM + _RPATH,)},
    # Cray's compilers take the GPU from the loaded craype-accel module, and refuse an architecture flag.
    Family.CRAY_CLANG: {(OPENMP, NVIDIA): ("-fopenmp",), (OPENMP, AMD): ("-fopenmp",)},
    Family.CRAY: {
        (OPENMP, NVIDIA): ("-fopenmp", "-homp"),
        (OPENMP, AMD): ("-fopenmp", "-homp"),
        (OPENACC, NVIDIA): ("-hacc",),
        (OPENACC, AMD): ("-hacc",),
    },
    Family.NVHPC: {(OPENMP, NVIDIA): ("-mp=gpu -gpu=cc{cc}",), (OPENACC, NVIDIA): ("-acc=gpu -gpu=cc{cc}",)},
    Family.PGI: {(OPENACC, NVIDIA): ("-acc -ta=tesla:cc{cc}",)},
    Family.INTEL: {(OPENMP, INTEL): ("-fiopenmp -fopenmp-targets=spir64" + _RPATH,)},
    Family.IBM_XL: {(OPENMP, NVIDIA): ("-qsmp=omp -qoffload -qtgtarch={arch}",)},
    Family.NVCC: {(CUDA, NVIDIA): ("-arch={arch}",)},
}

# Before release 15, Clang has no --offload-arch for OpenMP.
_OLD_CLANG = {
    (OPENMP, NVIDIA): ("-fopenmp -fopenmp-targets=nvptx64-nvidia-cuda -Xopenmp-target -march={arch}" + _RPATH,),
    (OPENMP, AMD): (
        "-fopenmp -fopenmp-targets=amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -march={arch}" + _RPATH,
    ),
}
# GCC emits PTX, which runs on later GPUs too, and knows few architectures: the newest first, with its first release.
_GCC_PTX = (("sm_89", 15), ("sm_80", 12), ("sm_75", 12), ("sm_70", 12), ("sm_53", 12), ("sm_35", 0))


def targets(compiler: Compiler) -> list[tuple[Model, Vendor]]:
    """What this compiler is worth trying for."""
    every = TABLE.get(compiler.family, {})
    return [key for key in every if key[0] is not CUDA or compiler.language in (Language.CXX, Language.CUDA)]


def default_arch(compiler: Compiler, vendor: Vendor) -> str:
    """The architecture to build for on a machine with no such GPU."""
    if vendor is AMD:
        return "gfx906" if compiler.family is Family.GCC and compiler.version < (13,) else "gfx90a"
    return "sm_80" if vendor is NVIDIA else ""


@cache
def runtime_folder(compiler: Compiler) -> Path | None:
    """Where an LLVM compiler keeps libomptarget, which the loader does not search by itself."""
    answer = run([*compiler.command, "-print-resource-dir"])
    lib = Path(answer.output.strip().rpartition("\n")[2]).parent.parent  # from <prefix>/lib/clang/<version>
    if not answer.ok or not lib.is_absolute():
        return None
    found = [*lib.glob("libomptarget.so*"), *lib.glob("*-linux-gnu/libomptarget.so*")]
    return found[0].parent if found else None


def candidates(compiler: Compiler, model: Model, vendor: Vendor, arch: str = "", cuda: str = "") -> list[Flags]:
    """The flags to try, best first; none if the family has no such target. `cuda` is the toolkit's library folder."""
    table = TABLE.get(compiler.family, {})
    if compiler.family is Family.CLANG and compiler.version < (15,):
        table = table | _OLD_CLANG
    templates = table.get((model, vendor), ())
    arch = arch or default_arch(compiler, vendor)
    if compiler.family is Family.GCC:
        known = (name for name, since in _GCC_PTX if compiler.version >= (since,))
        arch = next((name for name in known if runs_on(name, arch, portable=True)), arch.partition(":")[0])
        if compiler.version < (12,):
            templates = tuple(template.replace("-foffload-options=", "-foffload=") for template in templates)
    lib = runtime_folder(compiler) if any("{lib}" in template for template in templates) else None
    cc = arch.removeprefix("sm_")
    values = {"arch": arch, "cc": cc, "machine": platform.machine(), "lib": str(lib or ""), "cuda": cuda}

    def fill(words: str) -> tuple[str, ...]:
        usable = (word for word in words.split() if all(values[key] for key in re.findall(r"{(\w+)}", word)))
        return tuple(word.format(**values) for word in usable)

    halves = (template.partition("|") for template in templates)
    return list(dict.fromkeys(Flags(fill(both), fill(link)) for both, _, link in halves))
