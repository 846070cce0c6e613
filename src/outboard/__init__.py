"""Write a kernel once in Python; run it on any device.

The names here are the public API. Submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from outboard.algorithms import random
from outboard.compiler.fixed import Fixed
from outboard.compiler.functions import func, reducer
from outboard.compiler.language import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    clock,
    fma,
    item_bytes,
    lanes,
    local,
    parallel,
    prefetch,
    rolled,
    scratch,
    spread,
    streaming_store,
    teams,
)
from outboard.compiler.structs import replace, struct
from outboard.errors import CompileError, DeviceUnavailable, RaceError
from outboard.runtime.devices import Array, Device, device
from outboard.runtime.kernels import kernel
from outboard.runtime.profiling import profile, region
from outboard.runtime.ranks import ranks
from outboard.runtime.threads import set_threads

if TYPE_CHECKING:
    from outboard.algorithms import linalg
    from outboard.algorithms.compaction import compact
    from outboard.algorithms.graphs import WorkGraph
    from outboard.algorithms.histograms import histogram, scatter_add
    from outboard.algorithms.scans import scan
    from outboard.algorithms.sorting import sort
    from outboard.algorithms.vectors import Vec
else:
    # These load at their first use, which keeps `import outboard` quick.
    _ALGORITHMS = {
        "Vec": "vectors",
        "WorkGraph": "graphs",
        "compact": "compaction",
        "histogram": "histograms",
        "linalg": "linalg",
        "scan": "scans",
        "scatter_add": "histograms",
        "sort": "sorting",
    }

    def __getattr__(name):
        if name not in _ALGORITHMS:
            raise AttributeError(f"module 'outboard' has no attribute {name!r}")
        module = import_module(f"outboard.algorithms.{_ALGORITHMS[name]}")
        return globals().setdefault(name, getattr(module, name, module))

    def __dir__():
        return sorted({*globals(), *_ALGORITHMS})


__version__ = "0.1.0"

__all__ = [
    "Array",
    "CompileError",
    "RaceError",
    "Device",
    "DeviceUnavailable",
    "Fixed",
    "Vec",
    "WorkGraph",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "clock",
    "item_bytes",
    "compact",
    "device",
    "fma",
    "func",
    "histogram",
    "kernel",
    "lanes",
    "linalg",
    "local",
    "parallel",
    "prefetch",
    "profile",
    "random",
    "ranks",
    "reducer",
    "region",
    "replace",
    "rolled",
    "scan",
    "scatter_add",
    "scratch",
    "set_threads",
    "sort",
    "spread",
    "streaming_store",
    "struct",
    "teams",
]
