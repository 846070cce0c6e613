"""Compiles the CUDA text to an AMD code object with hiprtc, which needs neither a GPU nor a driver."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from outboard.build import cache as built
from outboard.compiler.diagnostics import InternalError
from outboard.errors import DeviceUnavailable

INSTALL = "Install ROCm, set ROCM_PATH to it unless it is in /opt/rocm, and run `pip install 'outboard[hip]'`."
# Float atomics in hardware are "unsafe" only on memory that the host shares, which ours never is.
_OPTIONS = ("-std=c++17", "-O3", "-w", "-fno-strict-aliasing", "-munsafe-fp-atomics")
_COMPILATION_FAILED = 6  # hiprtcResult


class AmdTarget(NamedTuple):
    arch: str  # such as gfx90a:sramecc+:xnack-
    warp: int
    clock_khz: int  # of `wall_clock64`


@cache
def _library() -> ctypes.CDLL:
    roots = os.environ.get("ROCM_PATH"), "/opt/rocm", sys.prefix
    found = (Path(root, "lib/libhiprtc.so") for root in roots if root)
    try:
        return ctypes.CDLL(next((str(path) for path in found if path.exists()), "libhiprtc.so"))
    except OSError as error:
        raise DeviceUnavailable(f"the hip device needs hiprtc, which did not load ({error}). {INSTALL}") from None


def version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _library().hiprtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def _options(target: AmdTarget) -> tuple[str, ...]:
    macros = f"-DOB_WARP_SIZE={target.warp}", f"-DOB_NANOSECONDS_PER_TICK={round(1e6 / target.clock_khz)}"
    return f"--offload-arch={target.arch}", *_OPTIONS, *macros


def compile_text(text: str, target: AmdTarget) -> bytes:
    hiprtc, program, options = _library(), ctypes.c_void_p(), [option.encode() for option in _options(target)]

    def output(what: str) -> bytes:
        size = ctypes.c_size_t()
        hiprtc[f"hiprtcGet{what}Size"](program, ctypes.byref(size))
        hiprtc[f"hiprtcGet{what}"](program, content := ctypes.create_string_buffer(size.value + 1))
        return content.raw[: size.value]

    hiprtc.hiprtcCreateProgram(ctypes.byref(program), text.encode(), b"kernel.hip", 0, None, None)
    try:
        if status := hiprtc.hiprtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
            said = output("ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
            if status == _COMPILATION_FAILED and "kernel.hip:" in said:
                raise InternalError(f"hiprtc refused the generated code:\n{said[:3000]}")
            raise DeviceUnavailable(f"hiprtc cannot build for {target.arch}: {said[:1000] or status}. Upgrade ROCm.")
        return output("Code")
    finally:
        hiprtc.hiprtcDestroyProgram(ctypes.byref(program))


def code_object(text: str, target: AmdTarget) -> bytes:
    library = os.path.realpath(_library()._name)  # whose name has ROCm's version, which `version` does not follow
    return built.image(f"{library}\0{version()}\0{_options(target)}\0{text}", lambda: compile_text(text, target))
