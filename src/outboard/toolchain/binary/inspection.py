"""`outboard inspect`: a binary's images and runtimes, and the reasons why it would not run on a GPU."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from outboard.toolchain.architectures import Vendor, vendor_of
from outboard.toolchain.binary.elf import Elf
from outboard.toolchain.binary.images import NAME_BUDGET, Contents, Image, read_contents
from outboard.toolchain.binary.loader import Library, Loader
from outboard.toolchain.binary.names import readable
from outboard.toolchain.catalogue import Problem, problem
from outboard.toolchain.identity import version_in
from outboard.toolchain.process import run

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


@dataclass
class Runtime:
    name: str
    kind: str  # a key of _KINDS, or "application"
    path: str | None
    via: str
    needed_by: str
    path_in_empty_environment: str | None


@dataclass
class Inspection:
    file: str
    archs: Sequence[str]  # what the images were checked against
    images: list[Image] = field(default_factory=list)
    runtimes: list[Runtime] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def kind_of(name: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, os.path.basename(name))), "application")


def inspect(
    path: str,
    archs: Sequence[str] = (),
    needs: Sequence[str] = (),
    env: Mapping[str, str] = os.environ,
    name_budget: float = NAME_BUDGET,
) -> Inspection:
    """Read `path` and the libraries it needs. `archs` are the GPUs that it should run on."""
    root = Elf(path)
    here = Loader(root, env)
    bare = Loader(root, {}, here.opened)
    elsewhere = {library.name: library.path for library in bare.libraries}
    found = Inspection(path, archs)
    libraries = here.libraries[1:]
    for library in here.libraries:
        if library.elf:
            # The file itself may spend the whole budget; its libraries, which can be many and huge, a share each.
            contents = read_contents(library.elf, name_budget if library is here.root else name_budget / 8)
            found.images += contents.images
            found.problems += _image_problems(library.elf, contents, libraries)
            found.problems += _arch_problems(library.elf, contents.images, archs, library is here.root)
            if contents.unreadable:
                found.notes.append(f"{library.path} holds device code that is damaged or in an unknown format.")
    plugins = list(_plugins(here, found.images))
    for plugin in plugins:
        gomp = next((other for other in bare.libraries if other.elf and _is_gomp(other)), None)
        elsewhere[plugin.name] = bare.find(plugin.name, gomp).path if gomp else None
    for library in libraries + plugins:
        assert library.parent
        kind, empty = kind_of(library.name), elsewhere.get(library.name)
        found.runtimes.append(Runtime(library.name, kind, library.path, library.via, library.parent.name, empty))
    found.problems += _library_problems(found.runtimes, elsewhere)
    found.problems += _two_runtimes(libraries)
    found.problems += _foreign_libgomp(here.libraries, found.images)
    found.problems += _unlinked(needs, here)
    if not found.images and any("clang" in comment for comment in root.comments) and "__kmpc_fork_call" in root.imports:
        found.notes.append("Under -fopenmp alone Clang leaves no mark of target regions: any in here run on the host.")
    if found.images and not archs:
        found.notes.append("No GPU was found here, so architectures were not checked. Name one with --arch.")
    return found


def _image_problems(elf: Elf, contents: Contents, libraries: list[Library]) -> Iterator[Problem]:
    directive = [image for image in contents.images if image.producer]
    if contents.regions and not directive and not contents.unreadable:
        models = " and ".join(sorted(contents.regions)).replace("openmp", "OpenMP").replace("openacc", "OpenACC")
        yield problem("no-image", f"{elf.path} has {models} target regions but no device image, so none can offload.")
    runtime = next((other for other in libraries if other.name.startswith("libomptarget.so")), Library("", None, ""))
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


def _arch_problems(elf: Elf, images: list[Image], archs: Sequence[str], is_root: bool) -> Iterator[Problem]:
    for model in sorted({image.model for image in images}):
        own = [image for image in images if image.model == model and image.vendor]
        if not own or any(not image.arch and image.vendor is not Vendor.HOST for image in own):
            continue
        for arch in archs:
            # A portable library may carry code for another maker's GPUs, and never use it.
            relevant = is_root or any(image.vendor in (vendor_of(arch), Vendor.HOST) for image in own)
            if relevant and not any(image.runs_on(arch) for image in own):
                built = ", ".join(dict.fromkeys(image.arch or "the host plugin" for image in own))
                yield problem(
                    "arch-mismatch",
                    f"{elf.path} has {model} code for {built}, and none that runs on {arch}.",
                    f"Build it for {arch}; `outboard doctor --flags --arch {arch}` prints the flags.",
                )


def _is_gomp(library: Library) -> bool:
    return kind_of(library.name) == "openmp" and os.path.basename(library.name).startswith("libgomp")


def _plugins(loader: Loader, images: list[Image]) -> Iterator[Library]:
    """The plugins that libgomp must open at run time for these images."""
    gomp = next((library for library in loader.libraries if library.elf and _is_gomp(library)), None)
    vendors = {image.vendor for image in images if image.producer == "gcc"}
    for vendor, plugin in _GCC_PLUGINS.items():
        if gomp and gomp.elf and vendor in vendors:
            name = f"libgomp-plugin-{plugin}.so.1"
            # libgomp opens only the plugins in a list, such as "nvptx,gcn", that is fixed when it is built.
            if re.search(rb"[\0,]" + plugin.encode() + rb"[\0,]", gomp.elf.data):
                yield loader.find(name, gomp)
            else:
                yield Library(name, None, f"{gomp.path} was built without it", gomp)


def _library_problems(runtimes: list[Runtime], elsewhere: Mapping[str, str | None]) -> Iterator[Problem]:
    for runtime in runtimes:
        who = f"{runtime.name}, which {runtime.needed_by} needs,"
        if runtime.path is None:
            code = "plugin-missing" if runtime.name.startswith("libgomp-plugin") else "library-missing"
            code = "no-driver" if runtime.name == "libcuda.so.1" else code
            why = f": {runtime.via}" if runtime.via else ""
            yield problem(code, f"{who} is not found{why}.", _where_llvm_keeps(runtime.name))
        elif runtime.via == "LD_LIBRARY_PATH" and elsewhere.get(runtime.name) is None:
            folder = os.path.dirname(os.path.abspath(runtime.path))
            message = f"{who} is found only through LD_LIBRARY_PATH, in {folder}."
            yield problem("library-path-only", message, f"Link {runtime.needed_by} with -Wl,-rpath,{folder}.")


def _where_llvm_keeps(name: str) -> str:
    release = re.fullmatch(r"libomptarget\.so\.(\d+)[.\d]*", name)
    if release and Path(folder := f"/usr/lib/llvm-{release[1]}/lib", name).exists():
        return f"Link with -Wl,-rpath,{folder}."
    return ""


def _two_runtimes(libraries: list[Library]) -> Iterator[Problem]:
    # The loader's walk has merged names that lead to one file, as libgomp.so and libiomp5.so do in LLVM's folder.
    runtimes = [library for library in libraries if library.elf and kind_of(library.name) == "openmp"]
    if len(runtimes) > 1:
        each = " and ".join(f"{library.path} (for {library.parent.name})" for library in runtimes if library.parent)
        yield problem("two-openmp-runtimes", f"More than one OpenMP runtime will be loaded: {each}.")


def _foreign_libgomp(libraries: list[Library], images: list[Image]) -> Iterator[Problem]:
    """Only offloading code is particular about its libgomp: threads work with any that has the symbols."""
    gomp = next((library.elf for library in libraries[1:] if _is_gomp(library)), None)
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


def _unlinked(needs: Sequence[str], loader: Loader) -> Iterator[Problem]:
    linked = {os.path.basename(name) for library in loader.libraries if library.elf for name in library.elf.needed}
    for need in needs:
        # libquda, quda and libquda.so all name libquda.so.1, and none of them names libquda_extra.so.
        pattern = re.compile(rf"(lib)?{re.escape(need)}($|\.|-[0-9a-f]+\.)")
        if not any(map(pattern.match, linked)):
            message = f"{loader.root.path} does not load {need}, directly or through its libraries."
            yield problem("library-not-linked", message)
