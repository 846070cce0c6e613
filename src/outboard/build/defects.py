"""The one table of known compiler defects, each with the releases it affects and the reason."""

from dataclasses import dataclass

from outboard.build.architectures import Vendor
from outboard.build.identity import Compiler, Family, Version


@dataclass(frozen=True)
class Defect:
    name: str
    family: Family
    first: Version  # the range is inclusive, and (19,) stands for every 19.x; () leaves that end open
    last: Version
    reason: str
    ran: bool  # seen in this project's tests, on a release in the range; otherwise reported by others
    vendor: Vendor | None = None  # only when building for this vendor
    features: tuple[str, ...] = ()  # the feature probes that it breaks
    cuda: Version = ()  # only with this CUDA toolkit or a later one

    def covers(self, version: Version) -> bool:
        return self.first <= version and version[: len(self.last)] <= self.last


DEFECTS = (
    Defect("cubin-abi-8", Family.CLANG, (), (20,), "libomptarget discards the cubins that CUDA 13 writes.",
           ran=True, vendor=Vendor.NVIDIA, cuda=(13,)),
    Defect("jit-without-back-ends", Family.CLANG, (19,), (),
           "Where LLVM is a shared library, as in Debian, -fopenmp-target-jit fails at the first launch.", ran=True),
    Defect("cuda-13-headers", Family.CLANG, (), (19,), "CUDA source needs a header that CUDA 13 has dropped.",
           ran=True, vendor=Vendor.NVIDIA, cuda=(13,)),
    Defect("amd-link-crash", Family.CLANG, (19,), (19,), "With -nogpulib, the device link for AMD crashes below -O2.",
           ran=True, vendor=Vendor.AMD),
    Defect("cuda-above-11.0", Family.CLANG, (11,), (11,), "Offload fails with CUDA 11.1 and later.",
           ran=False, vendor=Vendor.NVIDIA, cuda=(11, 1)),
    Defect("archives-lose-kernels", Family.CLANG, (), (14,), "Device code in a static archive is left out of the link.",
           ran=False),
    Defect("default-ptx-too-old", Family.GCC, (), (12,), "Without -misa, the link asks ptxas for a dropped GPU.",
           ran=True, vendor=Vendor.NVIDIA, cuda=(12,)),
    Defect("mandatory-ignored", Family.GCC, (), (12,), "With no device, OMP_TARGET_OFFLOAD=MANDATORY is ignored.",
           ran=True),
    Defect("map-with-device-ptr", Family.GCC, (), (9,), "`map` and `use_device_ptr` of one variable are rejected.",
           ran=False, features=("device-pointers",)),
    Defect("unmappable-class-crash", Family.GCC, (15,), (15,),
           "Internal compiler error at -O1 when a region uses a class that cannot be mapped.", ran=False),
    Defect("negative-subnormals", Family.INTEL, (2025, 3), (2025, 3),
           "From -O1, `x < 0 && isfinite(x)` can be false for a negative subnormal, even with -fp-model=precise. "
           "Add -fdenormal-fp-math=dynamic.", ran=True, vendor=Vendor.INTEL),
    Defect("minus-one-to-float", Family.INTEL, (2025, 3), (2025, 3),
           "At -O2, `(double)(c ? -1 : 0)` can give 1. Write `c ? -1.0 : 0.0`.", ran=True, vendor=Vendor.INTEL),
    Defect("partial-offload", Family.CRAY_CLANG, (), (),
           "omp_set_num_teams is missing, compare-and-swap may not compile, and nested team loops may be wrong.",
           ran=False, features=("cas-8", "cas-16", "cas-32", "cas-64", "team-loops-3d")),
)  # fmt: skip


def known_defects(compiler: Compiler, vendor: Vendor | None = None, cuda: Version = ()) -> list[Defect]:
    """The defects of this release with this CUDA toolkit; given a vendor, only those that matter for its GPUs."""
    return [
        defect
        for defect in DEFECTS
        if defect.family is compiler.family
        and defect.covers(compiler.version)
        and (vendor is None or defect.vendor in (None, vendor))
        and cuda >= defect.cuda
    ]
