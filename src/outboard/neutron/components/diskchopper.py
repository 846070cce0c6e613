"""DiskChopper: a spinning disc with even slits, whose axis lies below the beam."""

import math

import numpy as np

import outboard as ob
from outboard.neutron.beam.rays import Ray, normal
from outboard.neutron.components.parts import outlines
from outboard.neutron.components.site import Site


@ob.struct
class DiskChopper:
    drop: float  # from the beam to the axis
    hub: float
    rim: float  # beyond which rays are absorbed
    per_radian: float  # seconds, signed
    delay: float
    jitter: float
    period: float  # from slit to slit
    opening: float  # seconds
    pulses: float  # that a first chopper deals rays into, or 0 for any other

    def trace(self, ray: Ray) -> Ray:
        """A first chopper gives each ray a time at which it passes, and weights it by the open share."""
        ray = ray.to_plane()
        x, y = ray.position.x, ray.position.y + self.drop
        ray = ray.absorb((x * x + y * y > self.rim**2) | (x * x + y * y < self.hub**2))
        centred = math.atan2(x, y) * self.per_radian + self.delay
        if self.jitter != 0:
            first, second, _, _ = ray.random(0)
            centred += self.jitter * normal(first, second)
        if self.pulses > 0:
            moment, pulse, _, _ = ray.random(1)
            time = centred + self.opening * (moment - 0.5) + np.floor(self.pulses * pulse) * self.period
            return ob.replace(ray, time=time).weighted(self.opening / self.period).scatter()
        late = abs(ray.time - centred) + self.opening / 2
        return ray.absorb(late - np.floor(late / self.period) * self.period > self.opening).scatter()


def setup(
    site: Site,
    yheight: float,
    nu: float,
    theta_0: float = 0,
    radius: float = 0.5,
    nslit: float = 3,
    jitter: float = 0,
    delay: float = 0,
    isfirst: float = 0,
    n_pulse: float = 1,
    abs_out: float = 1,
    phase: float = 0,
    xwidth: float = 0,
    verbose: float = 0,
) -> DiskChopper:
    height, omega = yheight or radius, 2 * math.pi * nu or 1e-15
    if radius <= 0 or height > radius:
        raise site.error("radius must be positive, and at least yheight.")
    drop = radius - height / 2
    angle = math.radians(theta_0) or 2 * math.asin(xwidth / (2 * drop))
    if min(nslit, angle) <= 0 or nslit * angle >= 2 * math.pi:
        raise site.error("nslit, and theta_0 or xwidth, must be positive, and the slits must span less than 360°.")
    if isfirst and n_pulse <= 0:
        raise site.error("n_pulse must be positive.")
    delay = math.radians(phase) / abs(omega) if phase else delay
    outlines.disc_chopper(site, radius, height, nslit, angle)
    if nu:
        site.draw.chopper(1 / abs(nu * nslit), angle / abs(omega), delay)
    return DiskChopper(
        drop,
        radius - height,
        radius if abs_out else math.inf,
        1 / omega,
        delay,
        jitter,
        2 * math.pi / (abs(omega) * nslit),
        angle / abs(omega),
        n_pulse if isfirst else 0.0,
    )
