"""`outboard inspect`: a binary's images and runtimes, and the reasons why it would not run on a GPU."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from outboard.build import drivers
from outboard.build.architectures import Vendor, vendor_of
from outboard.build.binary.elf import Elf
from outboard.build.binary.faults import (
    foreign_libgomp,
    image_problems,
    is_gomp,
    kind_of,
    missing_library,
    plugins_of,
    read_all,
)
from outboard.build.binary.images import NAME_BUDGET, DeviceImage
from outboard.build.binary.loader import Loader, NeededLibrary
from outboard.build.catalogue import Problem, problem

_WITHOUT_ARCH: dict[Vendor | None, str] = {Vendor.HOST: "the host plugin", Vendor.INTEL: "Intel's devices"}


@dataclass
class Runtime:
    name: str
    kind: str  # as `kind_of` gives it
    path: str | None
    via: str
    needed_by: str
    path_in_empty_environment: str | None


@dataclass
class Inspection:
    file: str
    archs: Sequence[str]  # what the images were checked against
    images: list[DeviceImage] = field(default_factory=list)
    runtimes: list[Runtime] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def inspect(
    path: str,
    archs: Sequence[str] = (),
    needs: Sequence[str] = (),
    env: Mapping[str, str] = os.environ,
    name_budget: float = NAME_BUDGET,
    vendors: Collection[Vendor] = (),
) -> Inspection:
    """Read `path` and the libraries it needs. `archs` are the GPUs that it should run on.

    `vendors` are the makers of those that are in this machine, whose drivers are then checked too.
    """
    root = Elf(path)
    here = Loader(root, env)
    bare = Loader(root, {}, here.opened)
    elsewhere = {library.name: library.path for library in bare.libraries}
    found = Inspection(path, archs)
    libraries = here.libraries[1:]
    for library, elf, contents in read_all(here, name_budget):
        found.images += contents.images
        found.problems += image_problems(elf, contents, libraries)
        if not any(image.vendor is Vendor.INTEL and image.vendor in vendors for image in contents.images):
            found.problems += _arch_problems(elf, contents.images, archs, library is here.root)
        if contents.unreadable:
            found.notes.append(f"{library.path} holds device code that is damaged or in an unknown format.")
    plugins = list(plugins_of(here, found.images))
    for library in libraries:  # what is out of reach only because the library that needs it is
        if library.parent and library.parent.elf and library.name not in elsewhere:
            elsewhere[library.name] = bare.find(library.name, library.parent).path
    for plugin in plugins:
        gomp = next((other for other in bare.libraries if other.elf and is_gomp(other)), None)
        elsewhere[plugin.name] = bare.find(plugin.name, gomp).path if gomp else None
    for library in libraries + plugins:
        assert library.parent
        kind, empty = kind_of(library.name), elsewhere.get(library.name)
        found.runtimes.append(Runtime(library.name, kind, library.path, library.via, library.parent.name, empty))
    found.problems += _library_problems(found.runtimes, elsewhere)
    if faults := list(dict.fromkeys(drivers.faults_for(here, found.images, () if root.is_object else vendors))):
        found.problems = [*(item for item in found.problems if item.code != "no-driver"), *faults]
    found.problems += _two_runtimes(libraries)
    found.problems += foreign_libgomp(here.libraries, found.images)
    found.problems += _unlinked(needs, here)
    has_threads = "__kmpc_fork_call" in root.imports
    for mark, build in (("clang", "-fopenmp alone Clang"), ("Intel(R) oneAPI", "-fiopenmp alone icx")):
        if not found.images and any(mark in comment for comment in root.comments) and has_threads:
            found.notes.append(f"Under {build} leaves no mark of target regions: any in here run on the host.")
    if not archs and any(image.vendor is not Vendor.INTEL for image in found.images):
        found.notes.append("No GPU was found here, so architectures were not checked. Name one with --arch.")
    return found


def _arch_problems(elf: Elf, images: list[DeviceImage], archs: Sequence[str], is_root: bool) -> Iterator[Problem]:
    for model in sorted({image.model for image in images}):
        own = [image for image in images if image.model == model and image.vendor]
        if not own or any(not image.arch and image.vendor in (Vendor.NVIDIA, Vendor.AMD) for image in own):
            continue
        for arch in archs:
            # A portable library may carry code for another maker's GPUs, and never use it.
            relevant = is_root or any(image.vendor in (vendor_of(arch), Vendor.HOST) for image in own)
            if relevant and not any(image.runs_on(arch) for image in own):
                built = ", ".join(dict.fromkeys(image.arch or _WITHOUT_ARCH[image.vendor] for image in own))
                yield problem(
                    "arch-mismatch",
                    f"{elf.path} has {model} code for {built}, and none that runs on {arch}.",
                    f"Build it for {arch}; `outboard doctor --flags --arch {arch}` prints the flags.",
                )


def _library_problems(runtimes: list[Runtime], elsewhere: Mapping[str, str | None]) -> Iterator[Problem]:
    for runtime in runtimes:
        who = f"{runtime.name}, which {runtime.needed_by} needs,"
        if runtime.path is None:
            yield missing_library(runtime.name, runtime.needed_by, runtime.via)
        elif runtime.via == "LD_LIBRARY_PATH" and elsewhere.get(runtime.name) is None:
            folder = os.path.dirname(os.path.abspath(runtime.path))
            message = f"{who} is found only through LD_LIBRARY_PATH, in {folder}."
            yield problem("library-path-only", message, f"Link {runtime.needed_by} with -Wl,-rpath,{folder}.")


def _two_runtimes(libraries: list[NeededLibrary]) -> Iterator[Problem]:
    # The loader's walk has merged names that lead to one file, as libgomp.so and libiomp5.so do in LLVM's folder.
    runtimes = [library for library in libraries if library.elf and kind_of(library.name) == "openmp"]
    if len(runtimes) > 1:
        each = " and ".join(f"{library.path} (for {library.parent.name})" for library in runtimes if library.parent)
        yield problem("two-openmp-runtimes", f"More than one OpenMP runtime will be loaded: {each}.")


def _unlinked(needs: Sequence[str], loader: Loader) -> Iterator[Problem]:
    linked = {os.path.basename(name) for library in loader.libraries if library.elf for name in library.elf.needed}
    for need in needs:
        # libquda, quda and libquda.so all name libquda.so.1, and none of them names libquda_extra.so.
        pattern = re.compile(rf"(lib)?{re.escape(need)}($|\.|-[0-9a-f]+\.)")
        if not any(map(pattern.match, linked)):
            message = f"{loader.root.path} does not load {need}, directly or through its libraries."
            yield problem("library-not-linked", message)
