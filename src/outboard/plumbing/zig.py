"""The C and C++ compiler of the extra `compiler`: Clang, as the ziglang wheel holds it."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from outboard.plumbing import scratch

INSTALL = "`pip install 'outboard[compiler]'`"
# Unlike Clang, zig adds debugging data, and stops unoptimised C at undefined behaviour that McStas's builds survive.
_AS_CLANG = ("-g0", "-fno-sanitize=undefined")


def command() -> list[str]:
    """Empty without the wheel. Kernels need no C++ library, so `cc` serves them too, and none is built."""
    wheel = find_spec("ziglang")
    return [str(Path(wheel.origin).with_name("zig")), "cc", *_AS_CLANG] if wheel and wheel.origin else []


@contextmanager
def environment(compiler: Sequence[str]) -> Iterator[dict[str, str]]:
    """What one run of zig adds to the environment, or it would keep a copy of every object for good."""
    if Path(compiler[0]).name != "zig":
        yield {}
        return
    with scratch.folder() as folder:
        yield {"ZIG_LOCAL_CACHE_DIR": str(folder), "ZIG_GLOBAL_CACHE_DIR": _libraries()}


def _libraries() -> str:
    """Where zig keeps the start-up code that it builds once. It cannot do without, as in a container with no home."""
    usual = Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or platformdirs.user_cache_dir("zig")).absolute()
    nearest = next(filter(os.path.exists, (usual, *usual.parents)))
    return str(usual) if nearest.is_dir() and os.access(nearest, os.W_OK) else _for_this_process()


@cache
def _for_this_process() -> str:
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="outboard-"), ignore_errors=True)
    return folder
