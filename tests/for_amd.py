"""Compiles for an AMD GPU what the tests run on cuda-emulator. hiprtc is slow to start, so it gets many at once."""

import re
from collections import defaultdict

import outboard as ob
from outboard.build import hiprtc
from outboard.compiler.printers.cpu import START_OF_KERNEL

TARGET = hiprtc.AmdTarget.typical("gfx90a")


def has_compiler():
    try:
        return bool(hiprtc.version())
    except ob.DeviceUnavailable:
        return False


def compile_together(texts):
    by_header = defaultdict(list)
    for number, text in enumerate(texts):
        header, _, stages = text.partition(START_OF_KERNEL)
        by_header[header].append(re.sub(r"\bkernel_", f"kernel{number}_", stages))
    for header, stages in by_header.items():
        image = hiprtc.compile_text(text := header + "".join(stages), TARGET)
        assert all(entry.encode() in image for entry in re.findall(r"\) (kernel\w+)\(const", text))
