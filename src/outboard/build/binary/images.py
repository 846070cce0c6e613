"""What one file offloads: its target regions, and its device images with their kernels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from outboard.build.architectures import Vendor, runs_on
from outboard.build.binary import containers
from outboard.build.binary.containers import Module
from outboard.build.binary.elf import DAMAGE, Elf

NAME_BUDGET = 128 << 20  # bytes of CUDA and HIP code that are unpacked to list kernel names
LLVM_ENTRIES = ("omp_offloading_entries", "llvm_offload_entries")
CUDA_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
INTEL_SECTION = "__CLANG_OFFLOAD_BUNDLE__openmp-spir"
_LLVM_KERNEL = re.compile(rb"__omp_offloading_[0-9a-f]+_[0-9a-f]+_[\w$.]+_l\d+(?:_\d+)?(?=\0)")
_GCC_REGISTRATION = {"GOMP_offload_register", "GOMP_offload_register_ver"}
_GCC_REGIONS = {
    "GOMP_target": "openmp",
    "GOMP_target_ext": "openmp",
    "GOACC_parallel": "openacc",
    "GOACC_parallel_keyed": "openacc",
}


@dataclass
class DeviceImage:
    """All of a file's device code of one model, architecture and format."""

    file: str
    producer: str  # llvm, gcc, or empty when the container does not say
    model: str
    target: str
    arch: str
    format: str
    kernels: set[str] = field(default_factory=set)
    kernels_complete: bool = True
    cubin_abi: int = 0

    @property
    def vendor(self) -> Vendor | None:
        prefixes = {"nvptx": Vendor.NVIDIA, "amdgcn": Vendor.AMD, "spir": Vendor.INTEL, "": Vendor.HOST}
        return next(v for start, v in prefixes.items() if self.target.startswith(start)) if self.target else None

    def runs_on(self, gpu_arch: str) -> bool:
        portable = self.format in ("ptx", "lto", "bitcode")
        return runs_on(self.arch, gpu_arch, portable=portable)


@dataclass
class Contents:
    images: list[DeviceImage]
    regions: set[str]  # the models whose regions the host code starts
    entries: set[str]  # the kernels that Clang's host code expects
    unreadable: bool  # it registers or holds device code in a form that we cannot read


def region_models(elf: Elf) -> set[str]:
    """The models of the target regions in the host code. Clang leaves no mark of them under -fopenmp alone."""
    models = {model for symbol, model in _GCC_REGIONS.items() if symbol in elf.imports}
    launches = any(name.startswith(("__tgt_target_kernel", "__tgt_target_teams")) for name in elf.imports)
    if launches or "__tgt_target_mapper" in elf.imports or (elf.named(".gnu.offload_funcs") and not models):
        models.add("openmp")
    return models


def llvm_entries(elf: Elf) -> set[str]:
    """The kernels that Clang's host code names. The names are data, so stripping leaves them."""
    places = elf.where(".rodata", ".llvm.rodata")
    return {match[0].decode() for where in places for match in _LLVM_KERNEL.finditer(elf.data, where.start, where.end)}


def _modules(elf: Elf, regions: set[str]) -> Iterator[tuple[str, Module]]:
    for where in elf.where(".llvm.offloading"):
        yield from (("llvm", module) for module in containers.llvm_offloading(elf.data, where))
    for where in elf.named(INTEL_SECTION):
        yield "llvm", containers.intel_bundle(elf.data, where)
    for where in elf.where(*CUDA_SECTIONS):
        yield from (("", module) for module in containers.fat_binaries(elf.data, where))
    for where in elf.where(".hip_fatbin"):
        yield from (("", module) for module in containers.hip_bundles(elf.data, where))
    model = "openacc" if regions == {"openacc"} else "openmp"
    if elf.named(".gnu.offload_lto_") and elf.is_object:
        yield "gcc", Module(model, "", "", "lto", 0, bytes)
    elif elf.imports & _GCC_REGISTRATION or elf.named(".gnu.offload_funcs"):
        for where in elf.where(".rodata", ".data", ".lrodata"):
            yield from (("gcc", module) for module in containers.gcc_ptx(elf.data, where))
            yield from (("gcc", module) for module in containers.bare_elves(elf.data, where, model))
    if "__tgt_register_lib" in elf.imports and not elf.named(".llvm.offloading"):
        for where in elf.named(".rodata"):
            yield from (("llvm", module) for module in containers.bare_elves(elf.data, where, "openmp"))


def read_contents(elf: Elf, name_budget: float = NAME_BUDGET) -> Contents:
    """List the images. OpenMP and OpenACC kernels are always named; others until `name_budget` bytes are unpacked."""
    regions = region_models(elf)
    entries = llvm_entries(elf) if regions else set()
    images: dict[tuple[str, ...], DeviceImage] = {}
    unreadable = False
    try:
        for producer, module in _modules(elf, regions):
            key = (producer, module.model, module.target, module.arch, module.format)
            image = images.setdefault(key, DeviceImage(elf.path, *key))
            name_budget -= 0 if producer else module.size
            if module.format == "lto" or (not producer and (name_budget < 0 or module.format == "bitcode")):
                image.kernels_complete = False
                continue
            code = module.read()
            if module.format == "cubin":
                image.cubin_abi = max(image.cubin_abi, code[8])
            if producer == "llvm" and module.model == "openmp":
                image.kernels.update(name for name in entries if name.encode() in code)
            else:  # GCC adds kernels of its own that run constructors
                names = containers.kernel_names(code)
                image.kernels.update(name for name in names if producer != "gcc" or "_omp_fn" in name)
    except DAMAGE:
        unreadable = True
        for image in images.values():
            image.kernels_complete = False
    registers = elf.imports & {"__tgt_register_lib", *_GCC_REGISTRATION} and regions
    holds = elf.named(".llvm.offloading", ".hip_fatbin")
    # NVHPC puts OpenMP and OpenACC kernels in an ordinary fat binary, which is listed as CUDA.
    return Contents(list(images.values()), regions, entries, unreadable or bool((registers or holds) and not images))
