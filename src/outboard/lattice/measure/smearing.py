"""Gaussian smearing of quark fields in space, over stout-smeared links: ψ ← (1 + σ² Δ / 4n)ⁿ ψ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.lattice.fields.algebra import Vector
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.flow import Flowing
from outboard.lattice.gauge.loops import Connection, Rim
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.settings import Quark, real_number, whole_number

_WIDEST = 64


@dataclass(frozen=True)
class Smearing:
    """Gaussian smearing.

    Attributes:
        width: A point becomes about exp(−r² / width²).
        link_steps, rho: The links first take so many stout steps of `rho`, in space.
    """

    width: float
    link_steps: int = 10
    rho: float = 0.1

    def __post_init__(self) -> None:
        if not 0 < real_number(self.width, "the smearing's width") <= _WIDEST:
            raise InputError(f"the smearing's width is {self.width}; it must be positive, and at most {_WIDEST} sites")
        whole_number(self.link_steps, "link_steps", 0, 1000)
        if not 0 <= real_number(self.rho, "rho") <= 1 / 6:
            raise InputError(f"rho is {self.rho}; it must be from 0 to 1/6, beyond which stout steps roughen a field")

    @property
    def steps(self) -> int:
        """The fewest that keep every mode's factor positive."""
        return math.ceil(3 * self.width**2)

    def smooth(self, gauge: Gauge) -> Gauge:
        """The field with smeared links."""
        flowing = Flowing(gauge)
        for _ in range(self.link_steps):
            flowing.stout(self.rho)
        return flowing.gauge()


def check_smearing(value: object, name: str) -> None:
    if not isinstance(value, Smearing | None):
        raise InputError(f"{name} is {value!r}; give a Smearing, such as Smearing(width=3.0)")


@ob.func
def _colours(psi: Any, site: int, k: int) -> Vector:
    return Vector(*tuple(complex(psi[site, c, 0, k], psi[site, c, 1, k]) for c in range(3)))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def diffuse(out: Any, psi: Any, field: Connection, sites: Any, weight: float) -> None:
    """out = ψ + weight Δψ, for fields [site, colour, real or imaginary, k]. The lanes share each link."""
    for n, k in ob.parallel(len(sites), psi.shape[3]):
        site = int(sites[n])
        total = _colours(psi, site, k) * (1 / weight - 6)
        for mu in ob.rolled(1, 4):
            ahead, behind = int(field.neighbours[site, 2 * mu]), int(field.neighbours[site, 2 * mu + 1])
            total += field.link(site, mu).times(_colours(psi, ahead, k))
            total += field.link(behind, mu).dagger().times(_colours(psi, behind, k))
        for c, z in enumerate((total.x, total.y, total.z)):
            out[site, c, 0, k], out[site, c, 1, k] = weight * z.real, weight * z.imag


class Smearer:
    """For one flavour, whose links have its U(1) and θ phases. `smooth` is from `Smearing.smooth`."""

    def __init__(self, smearing: Smearing, smooth: Gauge, quark: Quark) -> None:
        self.smearing, self.gauge, (box, links, angles) = smearing, smooth, smooth.with_rim()
        phases = np.array([0.0, *quark.theta]) / smooth.lattice.extents + (quark.charge * angles if quark.charge else 0)
        self.field, self.rim = smooth.on_device(box, links * np.exp(1j * phases)[..., None, None], angles), Rim(box)

    def __call__(self, psi: Host, time: int | None = None) -> Host:
        """This rank's part of a stack of fields. If they vanish off one slice, `time` spares the work on the others."""
        device, inner, steps = self.gauge.device, self.rim.inner, self.smearing.steps
        numbers = np.ascontiguousarray(psi, complex).view(np.float64).reshape(len(psi), len(inner), 4, 3, 2)
        placed = np.zeros((len(self.field.neighbours), 3, 2, len(psi), 4))
        placed[inner] = numbers.transpose(1, 3, 4, 0, 2)
        now, later = (device.array(placed.reshape(len(placed), 3, 2, -1)) for _ in range(2))
        sites = device.array(inner if time is None else inner[self.gauge.lattice.sites()[0] == time])
        for _ in range(steps):
            self.rim.refresh(now)
            diffuse(later, now, self.field, sites, self.smearing.width**2 / (4 * steps))
            now, later = later, now
        found = now.numpy().reshape(placed.shape)[inner].transpose(3, 0, 4, 1, 2)
        return np.asarray(np.ascontiguousarray(found).view(complex).reshape(psi.shape))
