"""Write a kernel once in Python; run it on any device.

Usually `import outboard as ob`. The manual is docs/language.md, and docs/patterns.md covers the algorithms.
`ob.__version__` is the version. Submodules are private, but for `errors` and the three applications.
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


__version__ = "0.2.0"

__all__ = [
    "kernel",
    "func",
    "reducer",
    "struct",
    "replace",
    "Fixed",
    "Vec",
    "parallel",
    "teams",
    "lanes",
    "spread",
    "rolled",
    "scratch",
    "local",
    "atomic_add",
    "atomic_min",
    "atomic_max",
    "atomic_and",
    "atomic_or",
    "atomic_xor",
    "atomic_exchange",
    "atomic_cas",
    "fma",
    "prefetch",
    "streaming_store",
    "item_bytes",
    "clock",
    "device",
    "Device",
    "Array",
    "set_threads",
    "scan",
    "compact",
    "sort",
    "histogram",
    "scatter_add",
    "WorkGraph",
    "random",
    "linalg",
    "profile",
    "region",
    "ranks",
    "CompileError",
    "DeviceUnavailable",
    "RaceError",
]
