"""The words of Monitor_nD's `options`. A word that means nothing is passed over, as in McStas."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

import outboard as ob
from outboard.neutron.components.parts import histograms as h
from outboard.neutron.components.parts.tables import leading_number
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Unsupported
from outboard.neutron.constants import V2K

SHAPES = ("square", "disk", "previous", "sphere", "cylinder", "banana", "box")
_MOST_WORDS, _MOST_VARIABLES, _LONGEST_LABEL = 127, 29, 30
NUMBER, PIXEL = "n", "id"  # the names of variables that are no `Quantity` of a ray
_SYNONYMS = {"limits": "min", "dim": "bins", "filename": "file", "absorb": "slit", "not": "no"}
_SYNONYMS |= {"events": "list", "id": "pixel"}
_TAKE_A_VALUE = ("min", "max", "bins", "file", "list", "signal")
_LACKED = re.compile(r"pressure|(userdouble|ud)\d+")
_WEIGHT = h.Quantity(h.TIME_AND_WEIGHT, h.ALONG, h.Y)
_OWN = {"": ob.replace(h.TIME, scale=0.0), "t": h.TIME, "p": _WEIGHT} | {
    prefix + c: h.Quantity(source, h.ALONG, unit)
    for prefix, source in (("", h.POSITION), ("v", h.VELOCITY), ("s", h.SPIN))
    for c, unit in zip("xyz", (h.X, h.Y, h.Z), strict=True)
}


@dataclass(frozen=True)
class MonitorVariable:
    """`kind` goes into the monitor's title. A user's variable has no `quantity` if it names none of the USERVARS."""

    quantity: h.Quantity | None
    name: str
    label: str
    kind: str
    low: float
    high: float


@dataclass
class Measure:
    variable: MonitorVariable
    quantity: h.Quantity
    label: str
    low: float
    high: float
    bins: int
    is_auto: bool

    def scale(self, clamps: bool) -> h.Scale:
        """With one bin, or no range, every ray falls in the first bin."""
        per_unit = self.bins / (self.high - self.low) if self.bins > 1 and self.high > self.low else 0.0
        return h.Scale(self.quantity, float(self.low), per_unit, float(self.bins), clamps)


@dataclass
class MonitorOptions:
    shape: str
    buffer_size: int  # the events that `auto` goes by, and the length of a list unless it `lists_all`
    filename: str = ""
    lists_all: bool = False
    signal: Measure | None = None
    measures: list[Measure] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)  # every word that was seen

    @property
    def lists(self) -> bool:
        return bool(self.measures and self.flags & {"list", "pixel"})

    @property
    def is_plane(self) -> bool:
        """Whether the first two variables make one histogram."""
        return sum(each.variable.name != PIXEL for each in self.measures) == 2 and "multiple" not in self.flags

    @property
    def is_lines(self) -> bool:
        """Whether each variable has a histogram."""
        return bool(self.measures) and ("multiple" in self.flags or not (self.is_plane or self.lists))


def stock_variables(
    sides: tuple[Interval, Interval, Interval], radius: float, intensity: str, rays: int
) -> dict[str, MonitorVariable]:
    """By each of their names. `radius` is the upper limit that radii start with."""
    speed, signed_radius = h.Quantity(h.VELOCITY, h.LENGTH), {"xy": True, "yz": False, "xz": False}
    wave, angle = (
        ob.replace(speed, scale=V2K),
        h.Quantity(h.VELOCITY, h.ELEVATION, h.Z, h.X + h.Y, -h.DEGREES, 90.0, True),
    )
    level, upright = (h.Quantity(h.VELOCITY, h.BEARING, side, h.Z, h.DEGREES) for side in (h.X, h.Y))
    largest, radii = float(np.finfo(np.float32).max), (min(0.0, radius), max(0.0, radius))
    named = {
        "k wavevector": MonitorVariable(wave, "k", "|k| [Angs-1]", "Wavevector", 0, 10),
        "v": MonitorVariable(speed, "v", "Velocity [m/s]", "Velocity", 0, 1e4),
        "t time tof": MonitorVariable(h.TIME, "t", "TOF [s]", "Time_Of_Flight", 0, 1),
        "p i intensity flux": MonitorVariable(_WEIGHT, "I", intensity, "Intensity", 0, largest),
        "e energy omega": MonitorVariable(h.ENERGY, "E", "Energy [meV]", "Energy", 0, 100),
        "l lambda wavelength": MonitorVariable(h.WAVELENGTH, "L", "Wavelength [Angs]", "Wavelength", 0, 100),
        "r radius": MonitorVariable(h.Quantity(h.POSITION, h.LENGTH), "xy", "Radius [m]", "Radius", *radii),
        "a angle": MonitorVariable(angle, "A", "Angle [deg]", "Angle", -50, 50),
        "hd hdiv xdiv dx divergence": MonitorVariable(level, "hd", "Hor. Divergence [deg]", "Divergence", -5, 5),
        "vd vdiv ydiv dy": MonitorVariable(upright, "vd", "Vert. Divergence [deg]", "Divergence", -5, 5),
        "th theta longitude": MonitorVariable(h.LONGITUDE, "th", "Longitude [deg]", "Angle", -180, 180),
        "ph phi latitude": MonitorVariable(h.LATITUDE, "ph", "Latitude [deg]", "Angle", -90, 90),
        "n neutron ncounts": MonitorVariable(h.TIME, NUMBER, "Neutron ID [1]", "Neutron_ID", 0, rays),
        "pixel": MonitorVariable(h.TIME, PIXEL, "Pixel ID [1]", "Pixel_ID", 0, largest),
    }
    units = {"x": h.X, "y": h.Y, "z": h.Z}
    for (c, unit), side, reach in zip(units.items(), sides, (1, 1, 10), strict=True):
        r, v, s = (h.Quantity(source, h.ALONG, unit) for source in (h.POSITION, h.VELOCITY, h.SPIN))
        named[c] = MonitorVariable(r, c, f"{c} [m]", "Position", side.low, side.high)
        named[f"v{c}"] = MonitorVariable(v, f"v{c}", f"v{c} [m/s]", "Velocity", -1000 * reach, 1000 * reach)
        named[f"k{c}"] = MonitorVariable(
            ob.replace(v, scale=V2K), f"k{c}", f"k{c} [Angs-1]", "Wavevector", -reach, reach
        )
        named[f"s{c}"] = MonitorVariable(s, f"s{c}", f"s{c} [1]", "Spin", -1, 1)
    for pair, signed in signed_radius.items():
        plane = units[pair[0]] + units[pair[1]]
        r = h.Quantity(h.POSITION, h.LENGTH, across=plane, signed_by_x=signed)
        v, k = ob.replace(speed, across=plane), ob.replace(wave, across=plane)
        named[pair] = MonitorVariable(r, pair, f"Radius ({pair}) [m]", "Radius", *radii)
        named[f"v{pair}"] = MonitorVariable(v, f"V{pair}", f"Radial Velocity ({pair}) [m]", "Velocity", 0, 2000)
        named[f"k{pair}"] = MonitorVariable(k, f"K{pair}", f"Radial Wavevector ({pair}) [Angs-1]", "Wavevector", 0, 2)
    return {name: variable for names, variable in named.items() for name in names.split()}


def user_variables(number: int, name: str, row: int | None, label: str) -> dict[str, MonitorVariable]:
    """`name` is that of one of the USERVARS, in this `row`, or of one of a ray's own numbers."""
    quantity, label = _OWN.get(name) if row is None else h.Quantity(row, h.ALONG), label[:_LONGEST_LABEL]
    names = [f"user{number}", f"u{number}"] + ["user"] * (number == 1)
    return dict.fromkeys(names, MonitorVariable(quantity, f"U{number}", label, label, -1e10, 1e10))


def _measure(word: str, variable: MonitorVariable, pending: set[str]) -> Measure:
    absolute, logarithmic, is_auto = "abs" in pending, "log" in pending, "all auto" in pending
    if variable.quantity is None:
        raise Unsupported(f"a {word} that is not one of the USERVARS")
    if variable.name in (NUMBER, PIXEL) and (absolute or logarithmic):
        raise Unsupported(f"the `abs` or `log` of `{word}`")
    quantity = ob.replace(variable.quantity, absolute=absolute, logarithmic=logarithmic)
    label = variable.label[:_LONGEST_LABEL] + " (abs)" * absolute + " (log)" * logarithmic
    bins = 1 if variable.name in (NUMBER, PIXEL) and not is_auto else 20
    is_auto |= "auto" in pending and variable.name not in (NUMBER, PIXEL, "I")
    return Measure(variable, quantity, label, variable.low, variable.high, bins, is_auto)


def _take_value(options: MonitorOptions, awaited: str, word: str, for_all: bool) -> None:
    for measure in options.measures if for_all else options.measures[-1:]:
        if awaited == "min":
            measure.low = leading_number(word)
        elif awaited == "max":
            measure.high = leading_number(word)
        elif awaited == "bins":
            measure.bins = int(re.match(r"[-+]?\d+|", word)[0] or 0)  # type: ignore[index]
    if awaited == "file":
        options.filename = word
    if awaited == "list":
        options.lists_all = for_all or word == "all"
        options.buffer_size = math.ceil(leading_number(word) * (not options.lists_all)) or options.buffer_size


def parse(text: str, shape: str, variables: dict[str, MonitorVariable], buffer_size: int) -> MonitorOptions:
    """A setting applies to the last variable, or after `all` to each so far. `min` takes the upper limit too.

    `abs`, `log` and `auto` apply to the next variable. `all auto`, and an `auto` that none follows, apply to each.
    """
    words = re.findall(r"[^ =,;\[\](){}:]+", text.lower())
    options, awaited = MonitorOptions(shape, buffer_size), ""
    pending: set[str] = set()
    if len(words) > _MOST_WORDS:
        raise Unsupported(f"more than {_MOST_WORDS} words of options")
    for word in words:
        _take_value(options, awaited, word, "all" in pending)
        if awaited in ("max", "bins", "list"):
            pending.discard("all")
        word = _SYNONYMS.get(word, word)
        if word == "inactivate" or (word == "file" and "no" in pending):
            options.measures.clear()
            break
        if _LACKED.fullmatch(word):
            raise Unsupported(f"the option `{word}`")
        is_signal = awaited == "signal"
        awaited = word if word in _TAKE_A_VALUE else {"min": "max", "signal": "signal"}.get(awaited, "")
        if word == "auto" and "all" in pending and "all auto" not in pending:
            pending ^= {"all", "all auto"}
        options.shape = word if word in SHAPES else options.shape
        options.flags.add(word)
        pending.add(word)
        if word in variables:
            measure = _measure(word, variables[word], pending)
            if is_signal:
                options.signal = measure
            else:
                options.measures.append(measure)
            pending, awaited = pending & {"all auto"}, ""
    for measure in options.measures if pending & {"auto", "all auto"} else ():
        measure.is_auto = True
    _refuse_lacks(options, pending)
    return options


def _refuse_lacks(options: MonitorOptions, pending: set[str]) -> None:
    if "log" in pending:
        raise Unsupported("the `log` of the intensity")
    if options.signal and options.signal.variable.name in (NUMBER, PIXEL, "I"):
        raise Unsupported("a `signal` that is `n`, `pixel` or `p`")
    if "pixel" in options.flags and "auto" in options.flags:
        raise Unsupported("`pixel` with `auto`")
    if len(options.measures) > _MOST_VARIABLES or any(measure.bins <= 0 for measure in options.measures):
        raise Unsupported(f"more than {_MOST_VARIABLES} variables, or one with no bins")
    if options.buffer_size <= 0:
        raise Unsupported("a list of negative length")
