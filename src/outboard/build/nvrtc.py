"""Compiles CUDA text to a cubin with NVRTC, which needs neither a GPU nor a driver."""

from typing import Any, NamedTuple

from outboard.build import cache
from outboard.build.architectures import runs_on
from outboard.compiler.diagnostics import InternalError
from outboard.errors import DeviceUnavailable

INSTALL = "Run `pip install 'outboard[cuda]'`, or `'outboard[cuda12]'` for a P100, a V100 or a CUDA 12 driver."
_OPTIONS = ("--std=c++17", "--ptxas-options=-v", "-w")


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    log: str  # with what ptxas says each kernel takes


def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # loads the library
    except (ImportError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DeviceUnavailable(f"the cuda device needs NVRTC, which did not load ({reason}). {INSTALL}") from None
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


def architecture_for(gpu: str) -> str:
    """The newest architecture that this NVRTC knows and whose cubins run on `gpu`, such as sm_80."""
    known = [f"sm_{number}" for number in sorted(_library().nvrtcGetSupportedArchs()[1])]
    if usable := [arch for arch in known if runs_on(arch, gpu)]:
        return usable[-1]
    is_older = int(gpu[3:]) < int(known[0][3:])
    fix = "Install `outboard[cuda12]` in place of `outboard[cuda]`." if is_older else "Upgrade nvidia-cuda-nvrtc."
    major, minor = version()
    raise DeviceUnavailable(f"this GPU is {gpu}, but NVRTC {major}.{minor} builds for {known[0]} to {known[-1]}. {fix}")


def compile_text(text: str, arch: str) -> Compiled:
    nvrtc = _library()
    options = [option.encode() for option in (f"--gpu-architecture={arch}", *_OPTIONS)]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        said = log.rstrip(b"\0").decode(errors="replace")
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_COMPILATION:
            raise InternalError(f"NVRTC refused the generated code:\n{said[:3000]}")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise DeviceUnavailable(f"NVRTC cannot build for {arch}: {status.name}. {said.strip()} {INSTALL}")
        image = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, image)
        nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return Compiled(bytes(image), ptx.decode(), said)


def cubin(text: str, arch: str) -> bytes:
    """A cubin, not PTX, so that a driver older than NVRTC can load it."""
    return cache.image(f"{version()}\0{arch}\0{_OPTIONS}\0{text}", lambda: compile_text(text, arch).cubin)
