"""How many threads a launch on the CPU may use."""

import os

from outboard.errors import InputError
from outboard.runtime import job

MAX_THREADS = 1024
count = [0]  # 0 until decided; a list, so that launchers can read it at each launch


def threads() -> int:
    """The number set by `set_threads`, else OMP_NUM_THREADS, else this rank's share of its affinity mask."""
    if not count[0]:
        count[0] = _from_environment()
    return count[0]


def set_threads(n: int | None) -> None:
    """Use `n` threads for every later launch on the CPU in this process. None goes back to the default."""
    if n is not None and not (hasattr(n, "__index__") and 1 <= n <= MAX_THREADS):
        raise InputError(f"the number of threads must be a whole number from 1 to {MAX_THREADS}, not {n!r}")
    count[0] = _from_environment() if n is None else int(n)


def _share_of_cpus() -> int:
    """Ranks on one node divide the CPUs that their launcher may use, unless it has already bound each to fewer."""
    ours, launched = os.sched_getaffinity(0), job.current()
    if launched is None:
        return len(ours)
    shared = ours | os.sched_getaffinity(os.getppid())
    return max(1, min(len(ours), len(shared) // launched.local_size))


def _from_environment() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "").strip()
    if not setting:
        return min(_share_of_cpus(), MAX_THREADS)
    outermost = setting.split(",")[0].strip()
    if not (outermost.isdecimal() and 1 <= int(outermost) <= MAX_THREADS):
        raise InputError(f"OMP_NUM_THREADS={setting!r} is not a number from 1 to {MAX_THREADS}; correct it or unset it")
    return int(outermost)
