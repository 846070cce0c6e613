"""Which instances are choppers, and when they are shut."""

import contextlib
import math
import re

import numpy as np

from outboard.neutron.drawing import Shutter
from outboard.neutron.parts import Part
from outboard.neutron.results import Numbers

_MOST_PERIODS = 500


def _number(part: Part, name: str) -> float:
    with contextlib.suppress(KeyError, ValueError):
        return float(part.settings[name].value)
    return 0.0


def is_chopper(part: Part) -> bool:
    name = part.instance.type.lower()
    spins = "chop" in name or bool(_number(part, "nu"))
    return bool(part.shutters) or (spins and not re.search("monitor|select", name))


def shutters(part: Part) -> list[Shutter]:
    """Those that it declared; for McStas's two disc choppers in C, those that their parameters give."""
    if part.shutters or not (nu := _number(part, "nu")):
        return list(part.shutters)
    phase, delay, per_degree = _number(part, "phase"), _number(part, "delay"), 1 / (360 * abs(nu))
    with contextlib.suppress(KeyError, ValueError, ZeroDivisionError):
        if part.instance.type == "DiskChopper":
            drop = _number(part, "radius") - (_number(part, "yheight") or _number(part, "radius")) / 2
            angle = _number(part, "theta_0") or 2 * math.degrees(math.asin(_number(part, "xwidth") / (2 * drop)))
            return [Shutter(1 / abs(nu * _number(part, "nslit")), angle * per_degree, phase * per_degree or delay)]
        if part.instance.type == "MultiDiskChopper":
            centres, widths = (re.findall(r"[^;_, ]+", part.settings[f"slit_{n}"].value) for n in ("center", "width"))
            slits = list(zip(map(float, centres), map(float, widths), strict=False))[: int(_number(part, "nslits"))]
            return [Shutter(1 / abs(nu), w * per_degree, delay + (c - phase) / (360 * nu)) for c, w in slits]
    return []


def shut(slits: list[Shutter], start: float, end: float) -> Numbers:
    """[interval, begins or ends], between these times. It is empty if they are unknown, or too many to tell apart."""
    if not slits or not all(0 < end - start < _MOST_PERIODS * slit.period < math.inf for slit in slits):
        return np.zeros((0, 2))
    found, since = [], start
    openings = [
        (centre - slit.opening / 2, centre + slit.opening / 2)
        for slit in slits
        for centre in np.arange(start - (start - slit.delay) % slit.period, end + slit.period, slit.period)
    ]
    for opens, closes in [*sorted(openings), (end, end)]:
        if since < min(opens, end):
            found.append((since, min(opens, end)))
        since = max(since, closes)
    return np.reshape(found, (-1, 2))
