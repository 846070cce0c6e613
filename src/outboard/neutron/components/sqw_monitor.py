"""Sqw_monitor: momentum and energy transfer, from the velocity that three USERVARS have kept."""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.tallies import Tally
from outboard.neutron.components.parts import solids
from outboard.neutron.components.parts.windows import Bins, bins
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import V2K, VS2E
from outboard.neutron.results import Axis


@ob.struct
class TransferMonitor:
    rows: tuple[int, int, int]
    radius: float  # 0 counts every ray
    height: float
    momenta: Bins
    energies: Bins
    tally: Tally

    def trace(self, ray: Ray) -> Ray:
        """With a cylinder, a ray counts if it is inside, on a line that misses both lids."""
        r, v = ray.position, ray.velocity
        before = Vec(ray.variable(self.rows[0]), ray.variable(self.rows[1]), ray.variable(self.rows[2]))
        if before @ before == 0:
            return ray
        column, row = self.momenta(V2K * abs(v - before)), self.energies(VS2E * (v @ v - before @ before))
        counted = (column >= 0) & (row >= 0)
        if self.radius != 0:
            meets, enters, leaves = solids.cylinder(r, v, self.radius, math.inf)
            highest = max(abs(r.y + v.y * enters), abs(r.y + v.y * leaves))
            crosses = meets & (enters < 0) & (leaves > 0) & (highest <= self.height / 2)
            ray, counted = ray.fly(leaves if crosses else 0.0), counted & crosses
        self.tally.add(ray, row * self.momenta.count + column if counted else -1, ray.p)
        return ray.scatter(counted).restore()


def setup(
    site: Site,
    qmin: float = 0,
    qmax: float = 2,
    Emin: float = 0,
    Emax: float = 5,
    nq: int = 90,
    nE: int = 90,
    filename: str = "",
    nowritefile: int = 0,
    vix: str = "",
    viy: str = "",
    viz: str = "",
    radius: float = 0,
    yheight: float = 0,
) -> TransferMonitor:
    x, y, z = site.variable(vix), site.variable(viy), site.variable(viz)
    if x is None or y is None or z is None:
        raise Unsupported("vix, viy or viz that is not one of the USERVARS")
    if nq != nE:  # McStas then writes its bins in another order than it fills them
        raise Unsupported("nq different from nE")
    axes = Axis("q", "q [AA^-1]", qmin, qmax, nq), Axis("E", "E [meV]", Emin, Emax, nE)
    tally = site.monitor("q vs E monitor", filename, *axes, label="Signal per bin", save=not nowritefile)
    if radius and yheight:
        site.draw.cylinder(radius, yheight)
    return TransferMonitor(
        (x, y, z), radius if yheight else 0.0, yheight, bins(qmin, qmax, nq), bins(Emin, Emax, nE), tally
    )
