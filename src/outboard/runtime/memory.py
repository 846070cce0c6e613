"""Host memory: aligned blocks, huge pages for large ones, and how much is left."""

import contextlib
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_LARGEST_REUSED = 32 << 20  # malloc reuses smaller blocks, and so spares a fault for each page


def allocate(size: int, zeroed: bool) -> np.ndarray[Any, Any]:
    """`size` bytes."""
    try:
        if size < 2 * _HUGE_PAGE:
            block, alignment = (np.zeros if zeroed else np.empty)(size + ALIGNMENT, np.uint8), ALIGNMENT
        elif size < _LARGEST_REUSED:  # from 4 MiB, NumPy asks for huge pages
            block, alignment = (np.zeros if zeroed else np.empty)(size + 2 * _HUGE_PAGE, np.uint8), _HUGE_PAGE
        else:
            pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError):  # a kernel without huge pages
                pages.madvise(mmap.MADV_HUGEPAGE)
            block, alignment = np.frombuffer(pages, np.uint8), _HUGE_PAGE
    except (OSError, OverflowError):
        raise MemoryError(f"cannot allocate {size} bytes; {available()} are free") from None
    start = -block.ctypes.data % alignment
    return block[start : start + size]


def _numbers(path: Path, pattern: str) -> list[int]:
    try:
        return [int(number) for number in re.findall(pattern, path.read_text(), re.MULTILINE)]
    except OSError:
        return []


def available() -> int:
    """Bytes that this process can still use: the least that the system, its control groups and `ulimit -v` allow."""
    room = [1024 * kib for kib in _numbers(Path("/proc/meminfo"), r"^MemAvailable:\s+(\d+)")]
    for limit in _numbers(Path("/proc/self/limits"), r"^Max address space\s+(\d+)"):
        room += [limit - 1024 * kib for kib in _numbers(Path("/proc/self/status"), r"^VmSize:\s+(\d+)")]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):  # version 2, version 1
            root = Path("/sys/fs/cgroup", controllers)
            for group in (root / part for part in (Path(name[1:]), *Path(name[1:]).parents)):
                limits = _numbers(group / ("memory.limit_in_bytes" if controllers else "memory.max"), r"^\d+")
                used = sum(_numbers(group / "memory.stat", r"^(?:anon|total_rss) (\d+)"))
                room += [limit - used for limit in limits]
    return max(0, min(room))
