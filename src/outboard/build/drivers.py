"""The steps from a visible GPU to a working driver library: it is found, it loads, it starts, and it sees the GPU.

nvidia-smi has a library of its own, so it lists a card that no program can use.
"""

import os
import re
import sys
from collections.abc import Collection, Iterator

from outboard.build import machine
from outboard.build.architectures import Vendor
from outboard.build.binary.faults import plugins_of
from outboard.build.binary.images import DeviceImage
from outboard.build.binary.loader import Loader, NeededLibrary
from outboard.build.catalogue import Problem, problem
from outboard.build.process import describe_exit, run

_LIBRARIES = {Vendor.NVIDIA: "libcuda.so.1", Vendor.AMD: "libhsa-runtime64.so.1"}
_STARTS = {Vendor.NVIDIA: "cuInit", Vendor.AMD: "hsa_init"}
_SECONDS = 30
_CHILD = """import ctypes, sys
try:
    start = (library := ctypes.CDLL(sys.argv[1]))[sys.argv[2]]
except (OSError, AttributeError) as error:
    sys.exit(f"outboard-load {error}")
status, count = start(0), ctypes.c_int(1)
if not status and hasattr(library, "cuDeviceGetCount"):
    status = library.cuDeviceGetCount(ctypes.byref(count)) or 100 * (not count.value)
print("outboard-start", status)"""
_INSTALL = {
    Vendor.NVIDIA: "Install the driver's libraries (Debian: libcuda1), or put their folder on LD_LIBRARY_PATH. In a "
    "container, pass them in: --gpus all with `compute` in NVIDIA_DRIVER_CAPABILITIES, or Apptainer's --nv.",
    Vendor.AMD: "Install ROCm's runtime (Debian: libhsa-runtime64-1), or put its folder on LD_LIBRARY_PATH.",
}
_STUB = "That is the toolkit's stub, for linking only. Take its folder off LD_LIBRARY_PATH and the program's RPATH."
_NO_DEVICE = 100
_CUDA_ERRORS = {  # from cuda.h
    34: ("STUB_LIBRARY", _STUB),
    _NO_DEVICE: ("NO_DEVICE", "Check CUDA_VISIBLE_DEVICES, that the job asked for a GPU, and access to /dev/nvidia*."),
    802: ("SYSTEM_NOT_READY", "Start the services that the GPUs need, such as nvidia-fabricmanager."),
    803: ("SYSTEM_DRIVER_MISMATCH", "Use the library of the kernel module's version. After an upgrade, reboot."),
    804: ("COMPAT_NOT_SUPPORTED_ON_DEVICE", "Take CUDA's compat folder off the library path, or update the driver."),
}
_OTHERWISE = {
    Vendor.NVIDIA: "Check that the nvidia_uvm module is loaded, and that you may open /dev/nvidia*.",
    Vendor.AMD: "Check that you may open /dev/kfd and /dev/dri/render*, which usually takes the group `render`.",
}


def fault(vendor: Vendor, path: str = "") -> Problem | None:
    """The first step that fails, in a child process. With no `path`, the system's loader finds the library."""
    if vendor not in _LIBRARIES:
        return None
    name, start = path or _LIBRARIES[vendor], _STARTS[vendor]
    outcome = run([sys.executable, "-I", "-S", "-c", _CHILD, name, start], timeout=_SECONDS)
    if said := re.search(r"outboard-load (.*)", outcome.output):
        if said[1].startswith(f"{name}: cannot open shared object file"):
            return _not_found(vendor, name)
        return _no_driver(vendor, f"{name} does not load: {said[1]}", f"Remove or repair that file. {_INSTALL[vendor]}")
    if not (said := re.search(r"outboard-start (-?\d+)", outcome.output)):
        ending = f"did not finish in {_SECONDS} s" if outcome.timed_out else describe_exit(outcome.status)
        fix = "Read `dmesg` for the driver's errors, and reinstall it."
        return _no_driver(vendor, f"a process that loads {name} and calls {start} {ending}", fix)
    if not (status := int(said[1])):
        return None
    known = _CUDA_ERRORS.get(status) if vendor is Vendor.NVIDIA else None
    error, fix = (f"CUDA_ERROR_{known[0]} ({status})", known[1]) if known else (f"error {status}", _OTHERWISE[vendor])
    found = _no_driver(vendor, f"{name} loads, and {start} fails with {error}", fix)
    if status == _NO_DEVICE:
        return [*machine.environment_problems([vendor]), problem("no-gpu", found.message, fix)][0]
    return found


def faults_for(loader: Loader, images: list[DeviceImage], vendors: Collection[Vendor]) -> Iterator[Problem]:
    """As `fault`, for the GPUs of `vendors` and the library that this program would open.

    One that the program's own RPATH or RUNPATH brings is as foreign as the program, so it is never run.
    """
    for vendor in (vendor for vendor in _LIBRARIES if vendor in vendors):
        for name, opener in dict(_openers(loader, images, vendor)).items():
            needed = (library for library in loader.libraries if library.name == name)
            library = next(needed, None) or loader.find(name, opener)
            if library.path is None:
                yield _absent(vendor, library, loader.find(_LIBRARIES[vendor], opener))
            elif os.path.basename(os.path.dirname(library.path)) == "stubs":
                yield _no_driver(vendor, f"{opener.name} takes {library.path} for the driver", _STUB)
            elif library.via not in ("RPATH", "RUNPATH") and (found := fault(vendor, os.path.abspath(library.path))):
                yield found


def _openers(loader: Loader, images: list[DeviceImage], vendor: Vendor) -> Iterator[tuple[str, NeededLibrary]]:
    """The names under which the driver's library is opened, and by whom."""
    own, name = [image for image in images if image.vendor is vendor], _LIBRARIES[vendor]
    yield from ((name, plugin) for plugin in plugins_of(loader, own) if plugin.elf)
    for library in (library for library in loader.libraries if library.elf):
        assert library.elf
        if library.name.startswith("libomptarget.so") and any(image.producer == "llvm" for image in own):
            bare = name.removesuffix(".1")
            if library.elf.data.find(bare.encode() + b"\0") >= 0:
                yield bare, library
            elif vendor is Vendor.NVIDIA:
                yield name, library
        elif vendor is Vendor.NVIDIA and any(image.file == library.path and not image.producer for image in own):
            yield name, library


def _absent(vendor: Vendor, wanted: NeededLibrary, versioned: NeededLibrary) -> Problem:
    if wanted.via:
        return _no_driver(vendor, wanted.via, f"Remove or repair that file. {_INSTALL[vendor]}")
    if not (versioned.path and wanted.parent):
        return _not_found(vendor, _LIBRARIES[vendor])
    step = f"{wanted.parent.name} opens {wanted.name}, and only {versioned.path} exists"
    return _no_driver(vendor, step, f"Run `ln -s {versioned.path} DIR/{wanted.name}`, and put DIR on LD_LIBRARY_PATH.")


def _not_found(vendor: Vendor, name: str) -> Problem:
    return _no_driver(vendor, f"the driver's library, {name}, is not found", _INSTALL[vendor])


def _no_driver(vendor: Vendor, step: str, fix: str) -> Problem:
    return problem("no-driver", f"An {vendor.upper()} GPU is visible, but {step}.", fix)
