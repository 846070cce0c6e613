"""The words of Monitor_nD's `options`. A word that means nothing is passed over, as in McStas."""

import re
from dataclasses import dataclass, field

import numpy as np

import outboard as ob
from outboard.neutron.components.parts import histograms as h
from outboard.neutron.components.parts.tables import leading_number
from outboard.neutron.components.parts.windows import Span
from outboard.neutron.constants import V2K
from outboard.neutron.site import Unsupported

SHAPES = ("square", "disk", "previous", "sphere", "cylinder", "banana", "box")
_MOST_WORDS, _MOST_VARIABLES, _LONGEST_LABEL = 127, 29, 30
_SYNONYMS = {"limits": "min", "dim": "bins", "filename": "file", "absorb": "slit", "not": "no"}
_LACKED = re.compile(
    r"auto|list|events|id|pixel|mantid|signal|n|ncounts|neutron|premonitor|pressure|inactivate|(userdouble|ud)\d+"
)


@dataclass(frozen=True)
class Variable:
    """`kind` goes into the monitor's title. A user's variable has no `quantity` if it names none of the USERVARS."""

    quantity: h.Quantity | None
    name: str
    label: str
    kind: str
    low: float
    high: float


@dataclass
class Measure:
    variable: Variable
    quantity: h.Quantity
    label: str
    low: float
    high: float
    bins: int = 20


@dataclass
class Options:
    shape: str
    filename: str = ""
    measures: list[Measure] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)  # every word that was seen


def stock_variables(sides: tuple[Span, Span, Span], radius: float, intensity: str) -> dict[str, Variable]:
    """By each of their names. `radius` is the upper limit that radii start with."""
    speed, signed_radius = h.Quantity(h.VELOCITY, h.LENGTH), {"xy": True, "yz": False, "xz": False}
    wave, angle = (
        ob.replace(speed, scale=V2K),
        h.Quantity(h.VELOCITY, h.ELEVATION, h.Z, h.X + h.Y, -h.DEGREES, 90.0, True),
    )
    level, upright = (h.Quantity(h.VELOCITY, h.BEARING, side, h.Z, h.DEGREES) for side in (h.X, h.Y))
    weight, largest = h.Quantity(h.TIME_AND_WEIGHT, h.ALONG, h.Y), float(np.finfo(np.float32).max)
    radii = min(0.0, radius), max(0.0, radius)
    named = {
        "k wavevector": Variable(wave, "k", "|k| [Angs-1]", "Wavevector", 0, 10),
        "v": Variable(speed, "v", "Velocity [m/s]", "Velocity", 0, 1e4),
        "t time tof": Variable(h.TIME, "t", "TOF [s]", "Time_Of_Flight", 0, 1),
        "p i intensity flux": Variable(weight, "I", intensity, "Intensity", 0, largest),
        "e energy omega": Variable(h.ENERGY, "E", "Energy [meV]", "Energy", 0, 100),
        "l lambda wavelength": Variable(h.WAVELENGTH, "L", "Wavelength [Angs]", "Wavelength", 0, 100),
        "r radius": Variable(h.Quantity(h.POSITION, h.LENGTH), "xy", "Radius [m]", "Radius", *radii),
        "a angle": Variable(angle, "A", "Angle [deg]", "Angle", -50, 50),
        "hd hdiv xdiv dx divergence": Variable(level, "hd", "Hor. Divergence [deg]", "Divergence", -5, 5),
        "vd vdiv ydiv dy": Variable(upright, "vd", "Vert. Divergence [deg]", "Divergence", -5, 5),
        "th theta longitude": Variable(h.LONGITUDE, "th", "Longitude [deg]", "Angle", -180, 180),
        "ph phi latitude": Variable(h.LATITUDE, "ph", "Latitude [deg]", "Angle", -90, 90),
    }
    units = {"x": h.X, "y": h.Y, "z": h.Z}
    for (c, unit), side, reach in zip(units.items(), sides, (1, 1, 10), strict=True):
        r, v, s = (h.Quantity(source, h.ALONG, unit) for source in (h.POSITION, h.VELOCITY, h.SPIN))
        named[c] = Variable(r, c, f"{c} [m]", "Position", side.low, side.high)
        named[f"v{c}"] = Variable(v, f"v{c}", f"v{c} [m/s]", "Velocity", -1000 * reach, 1000 * reach)
        named[f"k{c}"] = Variable(ob.replace(v, scale=V2K), f"k{c}", f"k{c} [Angs-1]", "Wavevector", -reach, reach)
        named[f"s{c}"] = Variable(s, f"s{c}", f"s{c} [1]", "Spin", -1, 1)
    for pair, signed in signed_radius.items():
        plane = units[pair[0]] + units[pair[1]]
        r = h.Quantity(h.POSITION, h.LENGTH, across=plane, signed_by_x=signed)
        v, k = ob.replace(speed, across=plane), ob.replace(wave, across=plane)
        named[pair] = Variable(r, pair, f"Radius ({pair}) [m]", "Radius", *radii)
        named[f"v{pair}"] = Variable(v, f"V{pair}", f"Radial Velocity ({pair}) [m]", "Velocity", 0, 2000)
        named[f"k{pair}"] = Variable(k, f"K{pair}", f"Radial Wavevector ({pair}) [Angs-1]", "Wavevector", 0, 2)
    return {name: variable for names, variable in named.items() for name in names.split()}


def user_variables(number: int, row: int | None, label: str) -> dict[str, Variable]:
    quantity, label = None if row is None else h.Quantity(row, h.ALONG), label[:_LONGEST_LABEL]
    names = [f"user{number}", f"u{number}"] + ["user"] * (number == 1)
    return dict.fromkeys(names, Variable(quantity, f"U{number}", label, label, -1e10, 1e10))


def _measure(word: str, variable: Variable, absolute: bool, logarithmic: bool) -> Measure:
    if variable.quantity is None:
        raise Unsupported(f"a {word} that is not one of the USERVARS")
    quantity = ob.replace(variable.quantity, absolute=absolute, logarithmic=logarithmic)
    label = variable.label[:_LONGEST_LABEL] + " (abs)" * absolute + " (log)" * logarithmic
    return Measure(variable, quantity, label, variable.low, variable.high)


def parse(text: str, shape: str, variables: dict[str, Variable]) -> Options:
    """A setting applies to the last variable, or after `all` to each so far. `min` takes the upper limit too."""
    words = re.findall(r"[^ =,;\[\](){}:]+", text.lower())
    options, awaited = Options(shape), ""
    pending: set[str] = set()
    if len(words) > _MOST_WORDS:
        raise Unsupported(f"more than {_MOST_WORDS} words of options")
    for word in words:
        for measure in options.measures if "all" in pending else options.measures[-1:]:
            if awaited == "min":
                measure.low = leading_number(word)
            elif awaited == "max":
                measure.high = leading_number(word)
            elif awaited == "bins":
                measure.bins = int(re.match(r"[-+]?\d+|", word)[0] or 0)  # type: ignore[index]
        if awaited == "file":
            options.filename = word
        if awaited in ("max", "bins"):
            pending.discard("all")
        word = _SYNONYMS.get(word, word)
        awaited = word if word in ("min", "max", "bins", "file") else "max" if awaited == "min" else ""
        if _LACKED.fullmatch(word) or (word == "file" and "no" in pending):
            raise Unsupported(f"the option `{word}`")
        options.shape = word if word in SHAPES else options.shape
        options.flags.add(word)
        pending.add(word)
        if word in variables:
            options.measures.append(_measure(word, variables[word], "abs" in pending, "log" in pending))
            pending, awaited = set(), ""
    if "log" in pending:
        raise Unsupported("the `log` of the intensity")
    if len(options.measures) > _MOST_VARIABLES or any(measure.bins <= 0 for measure in options.measures):
        raise Unsupported(f"more than {_MOST_VARIABLES} variables, or one with no bins")
    return options
