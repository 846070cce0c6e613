"""C's numbers, characters and strings, from their spelling."""

import codecs
import re
from functools import lru_cache

from outboard.neutron.translate.arithmetic import fitted
from outboard.neutron.translate.datatypes import CHAR, DOUBLE, FLOAT, INT, LONG_DOUBLE, CScalar


def text(spelling: str) -> bytes:
    raw = re.sub(r"\\([?e])", lambda escape: "?" if escape[1] == "?" else "\x1b", spelling[1:-1])
    raw = re.sub(r"\\([^abfnrtvx0-7'\"])", lambda escape: escape[0] if escape[1] == "\\" else escape[1], raw)
    return codecs.decode(raw.encode(errors="surrogateescape"), "unicode_escape", "replace").encode("latin-1", "replace")


@lru_cache(maxsize=4096)
def number(kind: str, spelling: str) -> tuple[CScalar, int | float]:
    """`kind` is pycparser's."""
    if spelling.endswith("'"):
        return INT, fitted(text(spelling.lstrip("LuU8"))[-1], CHAR)
    lower = spelling.lower()
    if kind in ("float", "double", "long double"):
        scalar = {"f": FLOAT, "l": LONG_DOUBLE}.get(lower[-1], DOUBLE)
        digits = lower if scalar == DOUBLE else lower[:-1]
        return scalar, fitted(float.fromhex(digits) if "x" in digits else float(digits), scalar)
    digits = lower.rstrip("ul")
    value = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    codes = "u" if "u" in lower else "iu" if digits.startswith("0") else "i"
    fitting = (CScalar(code, size) for size in ((8,) if "l" in lower else (4, 8)) for code in codes)
    return next((each for each in fitting if value <= each.limits[1]), CScalar("u", 8)), value
