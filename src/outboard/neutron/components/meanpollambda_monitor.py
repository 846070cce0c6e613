"""MeanPolLambda_monitor: the mean spin along (mx, my, mz), by wavelength."""

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.tallies import Sums, Tally
from outboard.neutron.components.parts.windows import Bins, Interval, bins, span
from outboard.neutron.components.pollambda_monitor import analyser
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis, Monitor

_MOMENTS = 3


@ob.struct
class MeanSpinMonitor:
    across: Interval
    upward: Interval
    direction: Vec
    colours: Bins
    tally: Tally  # p, p s and p s² for each wavelength
    restores: bool

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane()
        bin = self.colours(ray.wavelength)
        counted = self.across.holds(ray.position.x) & self.upward.holds(ray.position.y) & (bin >= 0)
        if counted:
            weight = ray.p
            for moment in range(_MOMENTS):
                self.tally.add(ray, _MOMENTS * bin + moment, weight)
                weight *= ray.spin @ self.direction
        return ray.scatter(counted).restore(self.restores)


def setup(
    site: Site,
    Lmin: float,
    Lmax: float,
    xwidth: float = 0.1,
    yheight: float = 0.1,
    nL: int = 20,
    restore_neutron: int = 0,
    filename: str = "",
    nowritefile: int = 0,
    mx: float = 0,
    my: float = 0,
    mz: float = 0,
) -> MeanSpinMonitor:
    def report(sums: Sums) -> list[Monitor]:
        """Where other monitors keep Σp², this one keeps the variance of the mean."""
        rays, (total, first, second) = sums.rays[::_MOMENTS], sums.intensity.reshape(-1, _MOMENTS).T
        total = np.where(total == 0, 1.0, total)
        mean, by_family = first / total, sums.by_family
        if by_family is not None:  # how far each family moves the mean
            by_family = (by_family[:, 1::_MOMENTS] - mean * by_family[:, ::_MOMENTS]) / total
        means = Sums(rays, mean, (second / total - mean**2) / np.maximum(rays, 1), by_family, sums.shares)
        axes = (Axis("Wavelength", "Wavelength [AA]", Lmin, Lmax, nL),)
        return (
            [] if nowritefile else [site.data_set("Pol-wavelength monitor", filename, axes, means, "Mean Polarisation")]
        )

    site.draw.rectangle(xwidth, yheight)
    return MeanSpinMonitor(
        span(site, 0, 0, xwidth, "x"),
        span(site, 0, 0, yheight, "y"),
        analyser(site, Vec(mx, my, mz), Lmin, Lmax),
        bins(Lmin, Lmax, nL),
        site.tally(_MOMENTS * nL, report),
        bool(restore_neutron),
    )
