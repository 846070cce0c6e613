"""PSD_monitor_4PI: a sphere that detects longitude and latitude where a ray next crosses it."""

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.parts import solids
from outboard.neutron.components.parts.histograms import LATITUDE, LONGITUDE, Histogram, histogram, scale
from outboard.neutron.components.site import Site
from outboard.neutron.results import Axis


@ob.struct
class Globe:
    radius: float
    histogram: Histogram
    restores: bool

    def trace(self, ray: Ray) -> Ray:
        """The flight is straight, even under gravity."""
        meets, enters, leaves = solids.sphere(ray.position, ray.velocity, self.radius)
        if meets & (leaves > 0):
            ray = ray.moved(leaves if enters < 0 else enters).scatter()
            self.histogram.add(ray, ray.p)
        return ray.restore(self.restores)


def setup(
    site: Site,
    nx: int = 90,
    ny: int = 90,
    filename: str = "",
    nowritefile: int = 0,
    radius: float = 1,
    restore_neutron: int = 0,
) -> Globe:
    around, upward = Axis("Lo", "Longitude [deg]", -180, 180, nx), Axis("La", "Latitude [deg]", -90, 90, ny)
    tally = site.monitor("4PI PSD monitor", filename, around, upward, label="Signal per bin", save=not nowritefile)
    scales = [scale(LONGITUDE, around, clamps=True), scale(LATITUDE, upward, clamps=True)]
    site.draw.sphere(radius)
    return Globe(radius, histogram(site, tally, scales), bool(restore_neutron))
