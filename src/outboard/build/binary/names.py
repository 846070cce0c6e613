"""Kernel names as people wrote them."""

import ctypes
import re
from collections.abc import Callable
from functools import cache


@cache
def _demangler() -> Callable[..., int | None]:
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]  # NumPy needs this library too
    function.restype = ctypes.c_void_p
    return function


def demangle(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    address = _demangler()(name.encode(), None, None, None)
    if not address:
        return name
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def readable(kernel: str) -> str:
    """`main, line 9` for __omp_offloading_fe00_1c_main_l9, `main, region 0` for main._omp_fn.0, and C++ demangled."""
    if match := re.fullmatch(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.+)_l(\d+)(_\d+)?", kernel):
        return f"{demangle(match[1])}, line {match[2]}"
    if match := re.fullmatch(r"(.+)[.$]_omp_fn[.$](\d+)", kernel):
        return f"{demangle(match[1])}, region {match[2]}"
    return demangle(kernel)
