"""Guide_channeled: a Guide that upright absorbing blades divide into channels, with its own coating on the lids."""

import numpy as np

import outboard as ob
from outboard.neutron.beam.rays import Ray
from outboard.neutron.components.guide import Guide, walls
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.parts.mirrors import supermirror
from outboard.neutron.components.site import Site, Unsupported


@ob.struct
class ChanneledGuide:
    channel: Guide
    half: float
    pitch: float

    def trace(self, ray: Ray) -> Ray:
        ray = ray.to_plane().scatter()
        x = ray.position.x
        centre = np.floor((x + self.half) / self.pitch) * self.pitch + self.channel.sides.half - self.half
        return self.channel.carry(ray.absorb(abs(x) >= self.half), centre)


def setup(
    site: Site,
    w1: float,
    h1: float,
    l: float,  # noqa: E741
    w2: float = 0,
    h2: float = 0,
    R0: float = 0.995,
    Qc: float = 0,
    alpha: float = 0,
    m: float = 0,
    nslit: float = 1,
    d: float = 0.0005,
    Qcx: float = 0.0218,
    Qcy: float = 0.0218,
    alphax: float = 4.38,
    alphay: float = 4.38,
    W: float = 0.003,
    mx: float = 1,
    my: float = 1,
    nu: float = 0,
    phase: float = 0,
) -> ChanneledGuide:
    if nu or phase or l <= 0 or d < 0:
        raise Unsupported("nu or phase" if nu or phase else "a negative d, or a length that is not positive")
    if min(nslit, W) <= 0 or d * nslit > w1:
        raise site.error("nslit and W must be positive, and its blades thinner than w1 in all.")
    if nslit > 1 and w2 not in (0, w1):
        raise site.error("its channels cannot taper. Use Guide_gravity.")
    if site.has_gravity:
        site.warn("it gives wrong results under gravity, here as in McStas. Use Guide_gravity.")
    entry, exit = ((width + d) / nslit - d for width in (w1, w2 or w1))
    sides = supermirror(R0, Qc or Qcx, alpha or alphax, m or mx, W)
    lids = supermirror(R0, Qc or Qcy, alpha or alphay, m or my, W)
    outlines.duct(site, (w1, h1), (w2, h2), l, nslit)
    return ChanneledGuide(Guide(walls(entry, exit, l), walls(h1, h2, l), l, sides, lids), w1 / 2, entry + d)
