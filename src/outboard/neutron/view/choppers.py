"""Which instances are choppers, and when they are shut."""

import contextlib
import math
import re

import numpy as np

from outboard.neutron.drawing import Shutter
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Numbers

_MOST_OPENINGS = 1500


def _number(part: PlacedInstance, name: str) -> float:
    with contextlib.suppress(KeyError, ValueError):
        return float(part.settings[name].value)
    return 0.0


def is_chopper(part: PlacedInstance) -> bool:
    name = part.instance.type.lower()
    spins = "chop" in name or bool(_number(part, "nu"))
    return bool(part.shutters) or (spins and not re.search("monitor|select", name))


def _disc(part: PlacedInstance, nu: float) -> list[Shutter]:
    drop = _number(part, "radius") - (_number(part, "yheight") or _number(part, "radius")) / 2
    angle = _number(part, "theta_0") or 2 * math.degrees(math.asin(_number(part, "xwidth") / (2 * drop)))
    delay = _number(part, "phase") / (360 * abs(nu)) or _number(part, "delay")
    return [Shutter(1 / abs(nu * _number(part, "nslit")), angle / (360 * abs(nu)), delay)]


def _uneven_disc(part: PlacedInstance, nu: float) -> list[Shutter]:
    centres, widths = (re.findall(r"[^;_, ]+", part.settings[f"slit_{n}"].value) for n in ("center", "width"))
    slits = list(zip(map(float, centres), map(float, widths), strict=False))[: int(_number(part, "nslits"))]
    phase, delay = _number(part, "phase"), _number(part, "delay")
    return [Shutter(1 / abs(nu), w / (360 * abs(nu)), delay + (c - phase) / (360 * nu)) for c, w in slits]


def _coded_disc(part: PlacedInstance, nu: float) -> list[Shutter]:
    """As a first chopper it sets the clock without regard to its code."""
    code = part.settings["sequence"].value
    if _number(part, "isfirst") or not code.isdecimal():
        return []
    slot, delay = 1 / (nu * len(code)), _number(part, "phase") / (360 * nu) or _number(part, "delay") * nu / abs(nu)
    return [Shutter(1 / abs(nu), abs(slot), delay + (k + 0.5) * slot) for k, digit in enumerate(code) if digit != "0"]


def _channels(nu: float, width: float, length: float, aligned: float) -> list[Shutter]:
    """Twice in a turn, a ray along the axis can enter and leave by the same channel."""
    return [Shutter(0.5 / abs(nu), math.atan(width / length) / (math.pi * abs(nu)), aligned)]


def _fermi(part: PlacedInstance, nu: float) -> list[Shutter]:
    """Blades that reflect have no sharp edge in time, and a `zero_time` of 2 follows the rays."""
    if min(_number(part, "m"), _number(part, "R0")) > 0 or _number(part, "zero_time") > 1:
        return []
    across, whole = _number(part, "xwidth"), 2 * _number(part, "radius")
    width = across / max(_number(part, "nslit"), 1) if 0 < across < whole else _number(part, "w")
    aligned = -_number(part, "phase") / (360 * nu) or _number(part, "delay")
    return _channels(nu, width, min(_number(part, "length"), whole), aligned)


def _sns_fermi(part: PlacedInstance, nu: float) -> list[Shutter]:
    width = (_number(part, "w") - _number(part, "bw")) / _number(part, "nchan") - _number(part, "bw")
    return _channels(nu, width, _number(part, "len"), _number(part, "tc"))


_OF_MCSTAS = {
    "DiskChopper": _disc,
    "MultiDiskChopper": _uneven_disc,
    "StatisticalChopper": _coded_disc,
    "FermiChopper": _fermi,
    "FermiChopper_ILL": _fermi,
    "Fermi_chop2a": _sns_fermi,
}


def shutters(part: PlacedInstance) -> list[Shutter]:
    """Those that it declared; for McStas's choppers in C, those that their parameters give."""
    if not part.shutters and part.instance.type in _OF_MCSTAS:
        with contextlib.suppress(KeyError, ValueError, OverflowError, ZeroDivisionError):
            return _OF_MCSTAS[part.instance.type](part, _number(part, "nu"))
    return list(part.shutters)


def shut(slits: list[Shutter], start: float, end: float) -> Numbers:
    """[interval, begins or ends], between these times. It is empty if they are unknown, or too many to tell apart."""
    is_known = all(slit.period > 0 and math.isfinite(slit.period + slit.opening + slit.delay) for slit in slits)
    if not (is_known and 0 < sum((end - start) / slit.period for slit in slits) < _MOST_OPENINGS):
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
