"""Whether a region that no device took ran on the host, or was skipped.

When libomptarget declines a region, Clang's code runs the host version. Under -fopenmp-offload-mandatory there is none,
and the program goes on as if the region had run. That flag leaves one mark: nothing depends on the launch's status.
So this follows the x86-64 instructions after the call, as binutils' objdump prints them.
"""

import platform
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from outboard.build.process import run

_SAMPLES = 4  # regions of each source file, since an empty one needs no host version either
_WINDOW_BYTES, _LONGEST_INSTRUCTION, _STEPS = 256, 15, 200
_STATUS = re.compile(r"%(?:[re]?ax|al|ah)\b")
_OVERWRITES = re.compile(r"v?mov\w*|lea\w?|pop\w?|set\w+|v?cvt\w+|v?pextr\w|v?pmovmskb")
_READS_UNNAMED = re.compile(r"cltq|cltd|cwtl|cqto|i?div\w?")


class CallSite(NamedTuple):
    """Where a launch returns to."""

    file: str
    address: int


class _Instruction(NamedTuple):
    name: str
    operands: str
    next: int


def skipped(declined: Mapping[int, tuple[str, CallSite]]) -> set[int]:
    """Of declined regions, each with its symbol and one of its calls, those that have no host version."""
    by_source: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, (symbol, call) in declined.items():
        by_source[call.file, *symbol.split("_")[4:6]].append(index)  # __omp_offloading_<device>_<inode>_...
    groups = by_source.values() if platform.machine() == "x86_64" else ()
    return {i for group in groups if all(_ignores_status(declined[k][1]) for k in group[:_SAMPLES]) for i in group}


@cache
def _disassemble(file: str, start: int) -> dict[int, _Instruction]:
    span = f"--start-address={start}", f"--stop-address={start + _WINDOW_BYTES}"
    listing = run(["objdump", "-d", "--no-show-raw-insn", *span, file]).output
    rows = re.findall(r"^ *([0-9a-f]+):\t(\S+) *([^#<\n]*)", listing, re.MULTILINE)
    return {
        int(at, 16): _Instruction(name, operands.strip(), int(following, 16))
        for (at, name, operands), (following, _, _) in zip(rows, rows[1:], strict=False)
        if int(at, 16) + _LONGEST_INSTRUCTION <= start + _WINDOW_BYTES
    }


@cache
def _ignores_status(call: CallSite) -> bool:
    """False when in doubt."""
    code: dict[int, _Instruction] = {}
    waiting, seen = [call.address], set[int]()
    while waiting:
        if (address := waiting.pop()) in seen:
            continue
        seen.add(address)
        if address not in code:
            code |= _disassemble(call.file, address)
        if address not in code or len(seen) > _STEPS:
            return False
        name, operands, following = code[address]
        sources, _, target = operands.rpartition(",")
        if name.startswith(("call", "ret")) or (name == "xor" and operands == "%eax,%eax"):
            continue
        if _OVERWRITES.fullmatch(name) and _STATUS.fullmatch(target) and not _STATUS.search(sources):
            continue
        if (name, operands) == ("cmp", "$0x0,%eax") and _goes_on_either_way(code.get(following)):  # as at -O0
            continue
        if _STATUS.search(operands) or _READS_UNNAMED.fullmatch(name):
            return False
        if name.startswith("j"):
            if not re.fullmatch(r"[0-9a-f]+", operands):
                return False
            waiting.append(int(operands, 16))
        if not name.startswith("jmp"):
            waiting.append(following)
    return True


def _goes_on_either_way(branch: _Instruction | None) -> bool:
    return branch is not None and branch.name == "je" and branch.operands == f"{branch.next:x}"
