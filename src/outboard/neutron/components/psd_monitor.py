"""PSD_monitor: a flat detector of position."""

import numpy as np

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.tallies import Tally
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.windows import Bins, Interval, bins, span
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis


@ob.struct
class PositionMonitor:
    across: Interval
    upward: Interval
    columns: Bins
    rows: Bins
    tally: Tally
    restores: bool

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        x, y = ray.position.x, ray.position.y
        inside = self.across.holds(x) & self.upward.holds(y)
        if inside & (not ray.absorbed):
            self.tally.add(ray, np.int32(self.rows.within(y) * self.columns.count + self.columns.within(x)), ray.p)
        return ray.scatter(inside).restore(self.restores)


def setup(
    site: Site,
    nx: int = 90,
    ny: int = 90,
    filename: str = "",
    xmin: float = -0.05,
    xmax: float = 0.05,
    ymin: float = -0.05,
    ymax: float = 0.05,
    xwidth: float = 0,
    yheight: float = 0,
    restore_neutron: int = 0,
    nowritefile: int = 0,
) -> PositionMonitor:
    x, y = span(site, xmin, xmax, xwidth, "x"), span(site, ymin, ymax, yheight, "y")
    axes = (
        Axis("X", "X position [cm]", 100 * x.low, 100 * x.high, nx),
        Axis("Y", "Y position [cm]", 100 * y.low, 100 * y.high, ny),
    )
    tally = site.monitor("PSD monitor", filename, *axes, label="Signal per bin", save=not nowritefile)
    outlines.window(site, x, y)
    return PositionMonitor(x, y, bins(x.low, x.high, nx), bins(y.low, y.high, ny), tally, bool(restore_neutron))
