"""Compiles for further GPUs what the tests run on cuda-emulator: many at once, since a compiler is slow to start."""

import re
from collections import defaultdict

import outboard as ob
from outboard.build import hiprtc, nvrtc
from outboard.compiler.printers.cpu import START_OF_KERNEL

AMD = hiprtc.AmdTarget("gfx90a", warp=64, clock_khz=100_000)
AT_ONCE = 16  # kernels; NVRTC's time grows faster than its text


def has_hiprtc():
    try:
        return bool(hiprtc.version())
    except ob.DeviceUnavailable:
        return False


def _together(texts, compile_text):
    by_header = defaultdict(list)
    for number, text in enumerate(texts):
        header, _, stages = text.partition(START_OF_KERNEL)
        by_header[header, number // AT_ONCE].append(re.sub(r"\bkernel_", f"kernel{number}_", stages))
    for (header, _), stages in by_header.items():
        image = compile_text(text := header + "".join(stages))
        assert all(entry.encode() in image for entry in re.findall(r"\) (kernel\w+)\(const", text))


def compile_for_amd(texts):
    _together(texts, lambda text: hiprtc.compile_text(text, AMD))


def compile_for_nvidia(texts, arch):
    _together(texts, lambda text: nvrtc.compile_text(text, arch).cubin)
