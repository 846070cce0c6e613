"""How many threads a launch on the CPU may use."""

import os

from outboard.errors import InputError

MAX_THREADS = 1024
count = [0]  # 0 until decided; a list, so that launchers can read it at each launch


def threads() -> int:
    """The number set by `set_threads`, else OMP_NUM_THREADS, else the CPUs in this process's affinity mask."""
    if not count[0]:
        count[0] = _from_environment()
    return count[0]


def set_threads(n: int | None) -> None:
    """Use `n` threads for every later launch on the CPU in this process. None goes back to the default."""
    if n is not None and not (hasattr(n, "__index__") and 1 <= n <= MAX_THREADS):
        raise InputError(f"the number of threads must be a whole number from 1 to {MAX_THREADS}, not {n!r}")
    count[0] = _from_environment() if n is None else int(n)


def _from_environment() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "").strip()
    if not setting:
        return min(len(os.sched_getaffinity(0)), MAX_THREADS)
    outermost = setting.split(",")[0].strip()
    if not (outermost.isdecimal() and 1 <= int(outermost) <= MAX_THREADS):
        raise InputError(f"OMP_NUM_THREADS={setting!r} is not a number from 1 to {MAX_THREADS}; correct it or unset it")
    return int(outermost)
