"""Faults in a binary that keep it off any GPU: in its images, its libraries and its OpenMP runtime."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from outboard.build.architectures import Vendor
from outboard.build.binary.elf import Elf
from outboard.build.binary.images import NAME_BUDGET, Contents, DeviceImage, read_contents
from outboard.build.binary.linking import no_image
from outboard.build.binary.loader import Loader, NeededLibrary
from outboard.build.binary.names import readable
from outboard.build.catalogue import Problem, problem
from outboard.build.identity import version_in
from outboard.build.process import run

_KINDS = {
    "offload": r"lib(omptarget|gomp-plugin|acchost|accdevice|crayacc|LLVMOffload)",
    "openmp": r"lib(omp|gomp|iomp5|nvomp|craymp|xlsmp)(-[0-9a-f]+)?\.so",
    "cuda": r"lib(cuda|cublas|cufft|curand|cusolver|cusparse|cudnn|cupti|cutensor|nccl|nvrtc|nvJitLink|nvidia-)",
    "rocm": r"lib(amdhip|hsa-runtime|hip|roc(blas|fft|rand|solver|sparse)|rccl)",
    "mpi": r"lib(mpi(ch|fort|cxx)?[._]|open-(pal|rte)|pmi)",
    "system": r"ld-linux|ld64\.so|lib(c|m|dl|rt|pthread|util|gcc_s|stdc\+\+|resolv)\.so",
}
_GCC_PLUGINS = {Vendor.NVIDIA: "nvptx", Vendor.AMD: "gcn"}
_LAST_LLVM_WITHOUT_ABI_8 = 20


def kind_of(name: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, os.path.basename(name))), "application")


def examine(loader: Loader) -> tuple[list[DeviceImage], list[Problem]]:
    """The images in a program and its libraries, and the faults that this module can find in them."""
    images: list[DeviceImage] = []
    problems: list[Problem] = []
    for _, elf, contents in read_all(loader, NAME_BUDGET):
        images += contents.images
        problems += image_problems(elf, contents, loader.libraries[1:])
    for library in [*loader.libraries[1:], *plugins_of(loader, images)]:
        if library.path is None and library.parent:
            problems.append(missing_library(library.name, library.parent.name, library.via))
    return images, [*problems, *foreign_libgomp(loader.libraries, images)]


def read_all(loader: Loader, name_budget: float) -> Iterator[tuple[NeededLibrary, Elf, Contents]]:
    """The file itself may spend the whole budget; its libraries, which can be many and huge, a share each."""
    for library in loader.libraries:
        if elf := library.elf:
            yield library, elf, read_contents(elf, name_budget if library is loader.root else name_budget / 8)


def image_problems(elf: Elf, contents: Contents, libraries: list[NeededLibrary]) -> Iterator[Problem]:
    directive = [image for image in contents.images if image.producer]
    if contents.regions and not directive and not contents.unreadable:
        models = " and ".join(sorted(contents.regions)).replace("openmp", "OpenMP").replace("openacc", "OpenACC")
        yield no_image(elf, models)
    runtime = next(
        (other for other in libraries if other.name.startswith("libomptarget.so")), NeededLibrary("", None, "")
    )
    release = re.search(r"\.so\.(\d+)", runtime.name)
    for image in directive:
        if image.producer != "llvm" or image.model != "openmp" or elf.is_object:
            continue
        if image.cubin_abi >= 8 and release and int(release[1]) <= _LAST_LLVM_WITHOUT_ABI_8:
            yield problem(
                "image-discarded",
                f"{runtime.name} will discard the {image.arch} image in {elf.path}: it cannot read a cubin of "
                f"ELF ABI version {image.cubin_abi}, which CUDA 13 writes.",
            )
        if image.format == "bitcode" and runtime.elf and _lacks_jit(runtime.elf):
            message = f"The {image.arch} image in {elf.path} is bitcode, which {runtime.path} cannot compile."
            yield problem("jit-unsupported", message)
        if image.kernels_complete and (absent := sorted(contents.entries - image.kernels)):
            yield problem(
                "kernel-missing",
                f"The {image.arch or image.target} image in {elf.path} lacks {len(absent)} of the "
                f"{len(contents.entries)} kernels that the host code starts, such as `{readable(absent[0])}`.",
            )


def _lacks_jit(runtime: Elf) -> bool:
    """It takes its back ends from the shared libLLVM, and starts none of them."""
    shared = any(re.match(r"libLLVM[.-]", name) for name in runtime.needed)
    return shared and not any(name.startswith("LLVMInitialize") for name in runtime.imports)


def is_gomp(library: NeededLibrary) -> bool:
    return kind_of(library.name) == "openmp" and os.path.basename(library.name).startswith("libgomp")


def plugins_of(loader: Loader, images: list[DeviceImage]) -> Iterator[NeededLibrary]:
    """The plugins that libgomp must open at run time for these images."""
    gomp = next((library for library in loader.libraries if library.elf and is_gomp(library)), None)
    vendors = {image.vendor for image in images if image.producer == "gcc"}
    for vendor, plugin in _GCC_PLUGINS.items():
        if gomp and gomp.elf and vendor in vendors:
            name = f"libgomp-plugin-{plugin}.so.1"
            # libgomp opens only the plugins in a list, such as "nvptx,gcn", that is fixed when it is built.
            if re.search(rb"[\0,]" + plugin.encode() + rb"[\0,]", gomp.elf.data):
                yield loader.find(name, gomp)
            else:
                yield NeededLibrary(name, None, f"{gomp.path} was built without it", gomp)


def missing_library(name: str, needed_by: str, why: str) -> Problem:
    code = "plugin-missing" if name.startswith("libgomp-plugin") else "library-missing"
    code = "no-driver" if name == "libcuda.so.1" else code
    reason = f": {why}" if why else ""
    return problem(code, f"{name}, which {needed_by} needs, is not found{reason}.", _where_llvm_keeps(name))


def _where_llvm_keeps(name: str) -> str:
    release = re.fullmatch(r"libomptarget\.so\.(\d+)[.\d]*", name)
    if release and Path(folder := f"/usr/lib/llvm-{release[1]}/lib", name).exists():
        return f"Link with -Wl,-rpath,{folder}."
    return ""


def foreign_libgomp(libraries: list[NeededLibrary], images: list[DeviceImage]) -> Iterator[Problem]:
    """Only offloading code is particular about its libgomp: threads work with any that has the symbols."""
    gomp = next((library.elf for library in libraries[1:] if is_gomp(library)), None)
    offloading = {image.file for image in images if image.producer == "gcc"}
    for user in (library.elf for library in libraries if library.elf and gomp):
        assert gomp
        wanted = {name for name in user.imports if name.startswith(("GOMP_target", "GOMP_offload", "GOACC_"))}
        if absent := sorted(wanted - gomp.exports):
            yield problem("foreign-libgomp", f"{user.path} will load {gomp.path}, which lacks {absent[0]}.")
        elif wanted or user.path in offloading:
            own = _compilers_libgomp(user)
            if own and not filecmp.cmp(own, gomp.path, shallow=False):
                yield problem(
                    "foreign-libgomp",
                    f"{user.path} will load {gomp.path}, and not its compiler's own {own}.",
                    f"Link with -Wl,-rpath,{os.path.dirname(own)}, and take the other off LD_LIBRARY_PATH.",
                )
            elif not own and () < _gcc_release(gomp)[:1] < _gcc_release(user)[:1]:
                yield problem("foreign-libgomp", f"{user.path} will load {gomp.path}, which is from an older GCC.")


def _gcc_banner(elf: Elf) -> str:
    """The newest GCC that built a part of the file, as `(Debian 12.2.0-14) 12.2.0`. The C library's is older."""
    banners = [comment.removeprefix("GCC: ") for comment in elf.comments if comment.startswith("GCC: ")]
    return max(banners, key=lambda banner: version_in(banner.rpartition(")")[2]), default="")


def _gcc_release(elf: Elf) -> tuple[int, ...]:
    return version_in(_gcc_banner(elf).rpartition(")")[2])


def _compilers_libgomp(elf: Elf) -> str | None:
    """The libgomp of the GCC that built `elf`, if that very compiler is on PATH."""
    release = _gcc_release(elf)
    for gcc in filter(None, map(shutil.which, (f"gcc-{release[0]}", "gcc") if release else ())):
        if not os.path.samefile(gcc, elf.path) and _gcc_banner(elf) in run([gcc, "--version"]).output:
            answer = run([gcc, "-print-file-name=libgomp.so"]).output.strip()
            return os.path.realpath(answer) if os.path.isabs(answer) and os.path.isfile(answer) else None
    return None
