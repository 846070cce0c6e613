"""Monitor_nD: a detector of any shape, for the variables that its `options` name."""

import math
import time
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import outlines, solids
from outboard.neutron.components.parts.monitor_data import DataSets
from outboard.neutron.components.parts.monitor_options import (
    PIXEL,
    SHAPES,
    Measure,
    MonitorOptions,
    parse,
    stock_variables,
    user_variables,
)
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site, Unsupported

SQUARE, DISK, PREVIOUS, SPHERE, CYLINDER, BANANA, BOX = range(len(SHAPES))
_THERMAL_WAVELENGTH = 1.7985
_FLOAT32 = np.finfo(np.float32)
_RIM = float(_FLOAT32.eps)


@ob.struct
class Surface:
    """A solid is centred on the origin, whatever its limits."""

    shape: int
    across: Interval
    upward: Interval
    solid: solids.Solid
    outgoing: bool

    def reach(self, ray: Ray) -> tuple[Ray, bool]:
        """The ray on the surface, and whether it hits."""
        if self.shape == PREVIOUS:
            return ray, True
        if self.shape > PREVIOUS:
            return self._reach_solid(ray)
        there = ray.to_plane(2, True)
        r = there.position
        if self.shape == DISK:
            inside = r.x * r.x + r.y * r.y <= self.solid.radius**2
        else:
            inside = (r.x >= self.across.low) & (r.x <= self.across.high)
            inside &= (r.y >= self.upward.low) & (r.y <= self.upward.high)
        return there, inside & (there.time >= ray.time) & (r.z == 0)

    def _reach_solid(self, ray: Ray) -> tuple[Ray, bool]:
        r, v, half = ray.position, ray.velocity, (self.upward.high - self.upward.low) / 2
        hits, enters, leaves = self.solid.crossing(r, v)
        at_exit, within = self.outgoing & (leaves > 0), (enters < 0) & (leaves > 0)
        if self.shape == BANANA:
            leaves_by_side = abs(r.y + v.y * leaves) <= half
            hits &= leaves_by_side if at_exit else abs(r.y + v.y * enters) <= half
            within &= leaves_by_side
        dt = leaves if at_exit else ray.time if within else enters  # McStas flies for t from inside an `incoming` one
        ray = ray.fly(dt if hits else 0.0)
        if self.shape in (BANANA, SPHERE) and half > 0:
            hits &= abs(ray.position.y) < half - _RIM
        return ray, hits


@ob.struct
class GeneralMonitor:
    surface: Surface
    counter: Any
    per_area: float
    captures: bool
    absorbs: bool
    restores: bool

    def trace(self, ray: Ray) -> Ray:
        """`slit` loses only a ray that hits and has no bin: McStas restores one that misses."""
        ray, hits = self.surface.reach(ray)
        counted, seen = hits, ray.weighted(ray.wavelength * (1 / _THERMAL_WAVELENGTH) if self.captures else 1.0)
        if hits & (not ray.absorbed):
            counted = self.counter.add(seen, seen.p * self.per_area)
        ray = ray.scatter(counted).absorb(self.absorbs & hits & (not counted)).restore(self.restores | (not hits))
        return ray.absorb(self.absorbs & (not self.restores) & (not hits))


def _side(low: float, high: float, width: float) -> Interval:
    return Interval(-abs(width) / 2, abs(width) / 2) if low == high else Interval(min(low, high), max(low, high))


def _limits(low: float, high: float) -> str:
    has_low, has_high = low > -float(_FLOAT32.max), high < float(_FLOAT32.max)
    if has_low and has_high:
        return f" all limits {low:g} {high:g}"
    return f" all min {low:g}" if has_low else f" all max {high:g}" if has_high else ""


def _surface(name: str, sides: tuple[Interval, Interval, Interval], outgoing: bool) -> Surface:
    width, height, depth = (side.high - side.low for side in sides)
    shape = SQUARE if name == "box" and not depth else SHAPES.index(name)
    solid = solids.Solid(
        Vec(width, height if shape in (BOX, CYLINDER) else math.inf, depth), width / 2, shape == BOX, shape == SPHERE
    )
    return Surface(shape, sides[0], sides[1], solid, outgoing)


def _draw(site: Site, surface: Surface, measures: list[Measure]) -> None:
    """A cylinder is drawn as far round as its angle is binned."""
    radius, limits = surface.solid.radius, {each.variable.name: Interval(each.low, each.high) for each in measures}
    if surface.shape == SQUARE:
        outlines.window(site, surface.across, surface.upward)
    elif surface.shape == DISK:
        site.draw.circle(radius)
    elif surface.shape in (CYLINDER, BANANA):
        half = (surface.upward.high - surface.upward.low) / 2
        outlines.band(site, radius, Interval(-half, half), limits.get("th", Interval(-180.0, 180.0)))
    elif surface.shape != PREVIOUS:
        outlines.body(site, surface.solid)


def _describe(
    site: Site, surface: Surface, sides: tuple[Interval, Interval, Interval], title: str, options: MonitorOptions
) -> None:
    """For a NeXus file. McStas negates the number of a solid that is read where rays leave it."""
    number = (SQUARE, DISK, SPHERE, CYLINDER, BANANA, BOX, PREVIOUS).index(surface.shape)
    number *= -1 if surface.outgoing and surface.shape > PREVIOUS else 1
    lengths = surface.solid.radius, sides[1].high - sides[1].low, *(end for s in sides for end in (s.low, s.high))
    site._notes["MONITOR_SHAPE"] = [[*(f"{length:g}" for length in lengths), str(number), title]]
    measures = options.measures
    site._notes["MONITOR_AXIS"] = [
        [each.variable.name, each.label, str(each.low), str(each.high), str(each.bins)] for each in measures
    ]
    if "mantid" in options.flags and len(measures) > 1 and surface.shape in (SQUARE, SPHERE, CYLINDER, BANANA):
        x, y, first = *measures[:2], next((each.low for each in measures if each.variable.name == PIXEL), 0)
        grid = [str(number) for number in (x.low, x.high, y.low, y.high, x.bins, y.bins, first)]
        if surface.shape == SQUARE:
            site._notes["MANTID_RECTANGULAR_DET"] = [grid]
        else:
            site._notes["MANTID_BANANA_DET"] = [[str(surface.solid.radius), *grid]]


def _title(surface: Surface, options: MonitorOptions, premonitor: str) -> str:
    signal = options.signal.variable.kind if options.signal else "Intensity"
    kinds = "".join(f" {measure.variable.kind}" for measure in options.measures)
    place = "on PREVIOUS" if surface.shape == PREVIOUS else SHAPES[surface.shape].title()
    side = (" [out]" if surface.outgoing else " [in]") * (surface.shape > PREVIOUS)
    return f" {signal}{kinds} Monitor ({place}){side}" + f" at {premonitor}" * ("premonitor" in options.flags)


def setup(
    site: Site,
    options: str = "",
    xwidth: float = 0,
    yheight: float = 0,
    zdepth: float = 0,
    radius: float = 0,
    xmin: float = 0,
    xmax: float = 0,
    ymin: float = 0,
    ymax: float = 0,
    zmin: float = 0,
    zmax: float = 0,
    bins: int = 0,
    min: float = -1e40,
    max: float = 1e40,
    restore_neutron: int = 0,
    filename: str = "",
    geometry: str = "",
    nowritefile: int = 0,
    nexus_bins: int = 0,
    user0: str = "",
    user1: str = "",
    user2: str = "",
    user3: str = "",
    user4: str = "",
    user5: str = "",
    user6: str = "",
    user7: str = "",
    user8: str = "",
    user9: str = "",
    username0: str = "",
    username1: str = "",
    username2: str = "",
    username3: str = "",
    username4: str = "",
    username5: str = "",
    username6: str = "",
    username7: str = "",
    username8: str = "",
    username9: str = "",
) -> GeneralMonitor:
    """`nexus_bins` has no effect: only a list with a pixel column has its pixels described."""
    if geometry:
        raise Unsupported("geometry")
    text = options + " list x y z vx vy vz t sx sy sz" * ("source" in options)
    text += f" all bins {bins}" * bool(bins) + _limits(min, max)
    if any(shape in options for shape in ("cylinder", "banana", "sphere")):
        xwidth, yheight = 2 * radius or xwidth, yheight or 2 * radius or xwidth or zdepth
    elif radius:
        text += " banana" if yheight else " sphere"
        xwidth, yheight, zdepth = 2 * radius, yheight or 2 * radius, 2 * radius
    sides = _side(xmin, xmax, xwidth), _side(ymin, ymax, yheight), _side(zmin, zmax, zdepth)
    per_cm2 = "cm2" in options or "cm^2" in options
    unit = "Intensity [n/s" + "/cm2" * per_cm2
    variables = stock_variables(sides, xmax, f"{unit}]", site.rays)
    users = user0, user1, user2, user3, user4, user5, user6, user7, user8, user9
    labels = (
        username0,
        username1,
        username2,
        username3,
        username4,
        username5,
        username6,
        username7,
        username8,
        username9,
    )
    for number, (user, label) in enumerate(zip(users, labels, strict=True)):
        variables |= user_variables(number, user, site.variable(user), label)
    chosen = parse(text, "box", variables, site._setup.buffer_size)
    surface = _surface(chosen.shape, sides, "incoming" not in options)
    width, height = surface.solid.size.x, sides[1].high - sides[1].low
    area = 1e4 * (math.pi * width**2 / 4 if surface.shape in (DISK, SPHERE) else width * height)
    if not area and surface.shape != PREVIOUS:
        raise Unsupported("a shape with no area")
    title = _title(surface, chosen, variables["user1"].label)
    label = unit + "/bin" * any(measure.bins > 1 for measure in chosen.measures) + "]"
    label = chosen.signal.label if chosen.signal else label
    stem = filename or chosen.filename or f"{site.name}_{int(time.time())}"
    _draw(site, surface, chosen.measures)
    _describe(site, surface, sides, title, chosen)
    per_area = 1 / area if per_cm2 and area else 1.0
    return GeneralMonitor(
        surface,
        DataSets(site, chosen, title, label, stem, not nowritefile).counter(per_area),
        per_area,
        "capture" in chosen.flags,
        "slit" in chosen.flags,
        bool(restore_neutron) or "parallel" in chosen.flags,
    )
