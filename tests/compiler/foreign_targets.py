"""Ways to run the cpu device's code for processors that this machine does not have."""

import ctypes
import mmap
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from outboard.backends.cpu import runner as cpu
from outboard.build.host import HostCompiler, host_compiler
from outboard.compiler.printers.cpu import ENTRY_POINT
from outboard.runtime import memory

_ADDRESS, _BYTES, _FRAME_BYTES = 0x30_0000_0000, 1 << 28, 1 << 16
# What Intel's manual says that each instruction does. The immediates are a rounding mode, plus 8 to raise no exception.
_INSTRUCTIONS = {
    "vsqrt": "sqrt",
    "vrndscale $$8,": "roundeven",
    "vrndscale $$9,": "floor",
    "vrndscale $$10,": "ceil",
    "vrndscale $$11,": "trunc",
}


def retarget_avx512(monkeypatch):
    """Clang compiles for AVX-512, builtins and all, as far as LLVM's portable IR; that is then built for AVX2."""

    def as_intrinsic(match):
        lanes, element, instruction, suffix, immediate = match.groups()
        assert suffix == {"float": "ps", "double": "pd"}[element]
        name = _INSTRUCTIONS[f"{instruction}{immediate or ''}"]
        return f"<{lanes} x {element}> @llvm.{name}.v{lanes}f{512 // int(lanes)}("

    def build(self, source, library):
        to_ir = [*self.command, "-x", "c++", "-", "-S", "-emit-llvm", "-o", "-"]
        text = subprocess.run(to_ir, input=source, text=True, stdout=subprocess.PIPE, check=True).stdout
        text = re.sub(r'"(target-cpu|target-features|tune-cpu)"="[^"]*"', "", text)
        for element, bits in (("float", 32), ("double", 64)):
            fence = rf"<\1 x {element}> @llvm.arithmetic.fence.v\1f{bits}"
            text = re.sub(rf'<(\d+) x {element}> asm "", "=v,0[^"]*"', fence, text)
        asm = r'<(\d+) x (\w+)> asm "(vsqrt|vrndscale)(p[sd])( \$\$\d+,)? \$1, \$0", "=v,v[^"]*"\('
        to_library = [self.command[0], "-O1", "-march=x86-64-v3", "-fPIC", "-shared", "-x", "ir", "-", "-o", library]
        subprocess.run(to_library, input=re.sub(asm, as_intrinsic, text), text=True, check=True)

    monkeypatch.setattr(HostCompiler, "build", build)
    monkeypatch.setattr(HostCompiler, "identity", "retargeted")


@contextmanager
def emulate_arm(monkeypatch, folder):
    """Each launch runs under QEMU, on device arrays that live in a file which both processes map."""
    driver, pool, shared = folder / "driver", folder / "pool.so", folder / "memory"
    subprocess.run(["aarch64-linux-gnu-gcc", Path(__file__).with_name("arm_driver.c"), "-o", driver], check=True)
    host_compiler().build(cpu.pool_source(), pool)
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_long
    span = ctypes.c_long(_ADDRESS), ctypes.c_long(_BYTES)
    with shared.open("w+b") as file:
        file.truncate(_BYTES)
        mode = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED
        assert libc.mmap(*span, *mode, file.fileno(), ctypes.c_long(0)) == _ADDRESS
    arena, used = np.frombuffer((ctypes.c_char * _BYTES).from_address(_ADDRESS), np.uint8), _FRAME_BYTES

    def allocate(size, zeroed):
        nonlocal used
        start, used = used, used + size + -size % memory.ALIGNMENT
        return arena[start : start + size]

    def load(source, compiler):
        library = folder / f"{len(list(folder.iterdir()))}.so"
        compiler.build(source, library)

        def launch(frame):
            ctypes.memmove(_ADDRESS, frame, len(frame))
            arguments = [driver, library, pool, shared, str(_ADDRESS), str(_BYTES)]
            subprocess.run(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", *arguments], check=True)
            ctypes.memmove(frame, _ADDRESS, len(frame))
            return int(arena.view(np.int64)[2])  # the status

        return {ENTRY_POINT: launch}

    monkeypatch.setattr(memory, "allocate", allocate)
    monkeypatch.setattr(cpu.cache, "library", load)
    monkeypatch.setattr(cpu, "_pool", [None])
    monkeypatch.setattr(cpu, "_services", lambda: 0)  # the driver puts in its own
    try:
        yield
    finally:
        libc.munmap(*span)
