"""Quenched fields for Wilson's action, β Σ (1 − Re tr U_P / 3), on a periodic lattice.

A link is updated in its three SU(2) subgroups (Cabibbo and Marinari). Random numbers are keyed by the link, so a seed
gives the same field on any number of ranks, up to rounding.
"""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.lattice.fields.algebra import Matrix, squared, zero_matrix
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import Connection, Rim, plaquette_sums

_DRAWS = 1 << 16  # for one subgroup in one sweep


@ob.func
def _uniforms(seed: int, link: int, draw: int) -> tuple[Any, ...]:
    """Four numbers strictly between 0 and 1."""
    return tuple((float(word) + 0.5) * 2.0**-32 for word in ob.random.bits(seed, link, draw))


@ob.func
def _thermal(alpha: float, seed: int, link: int, draw: int) -> tuple[complex, complex]:
    """The first row of an SU(2) matrix X with the weight exp(α Re X₀₀): by Kennedy and Pendleton, or by Creutz."""
    x0, is_accepted, attempt = 0.0, False, draw
    while not is_accepted:
        attempt += 1
        r = _uniforms(seed, link, attempt)
        if alpha > 2:
            x0 = 1 + (math.log(r[0]) + math.cos(2 * math.pi * r[1]) ** 2 * math.log(r[2])) / alpha
            is_accepted = 2 * r[3] ** 2 <= 1 + x0
        else:
            x0 = 1 + math.log1p(r[0] * math.expm1(-2 * alpha)) / alpha
            is_accepted = not r[3] ** 2 > 1 - x0 * x0
    r = _uniforms(seed, link, draw)
    height = 2 * r[0] - 1
    length, angle = math.sqrt(max(1 - x0 * x0, 0.0)), 2 * math.pi * r[1]
    across = length * math.sqrt(1 - height * height)
    return complex(x0, length * height), complex(across * math.cos(angle), across * math.sin(angle))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def update(field: Connection, sites: Any, names: Any, mu: int, beta: float, seed: int, sweep: int) -> None:
    """A heat bath of the links from `sites` in direction μ, or with a negative `sweep`, an overrelaxation."""
    for i in ob.parallel(len(sites)):
        site = int(sites[i])
        staples = zero_matrix()
        for hop in ob.rolled(8):
            if hop // 2 != mu:
                staples += field.staple(site, mu, hop)
        u, s = field.link(site, mu), staples.transposed()
        for subgroup in ob.rolled(3):
            p, q = u.a.times(s.a) + u.b.times(s.b).conjugate(), u.a.times(s.b) - u.b.times(s.a).conjugate()
            size = math.sqrt(squared(p) + squared(q))
            p, q = p.conjugate() / size, -q / size  # the rotation that maximises the action
            x, y = p, q
            if sweep >= 0:
                x, y = _thermal(beta * size / 3, seed, 4 * int(names[i]) + mu, (3 * sweep + subgroup) * _DRAWS)
            x, y = x * p - y * q.conjugate(), x * q + y * p.conjugate()
            first, second = u.a * x + u.b * y, u.a * -y.conjugate() + u.b * x.conjugate()
            u, s = Matrix(second, u.c, first), Matrix(s.b, s.c, s.a)
        a = u.a * (1 / math.sqrt(u.a.norm2()))
        b = u.b + a * -a.dot(u.b)
        b = b * (1 / math.sqrt(b.norm2()))
        for k, z in enumerate(Matrix(a, b, a.cross(b)).entries()):
            field.links[(4 * site + mu) * 9 + k] = z


class Sweeper:
    """A periodic field on its device, which sweeps change."""

    def __init__(self, start: Gauge) -> None:
        self.lattice, self.device, (box, *fields) = start.lattice, start.device, start.with_rim()
        self.field, sites, array = start.on_device(box, *fields), self.lattice.sites(), self.device.array
        self.links, self.inner = self.field.links.reshape(-1, 4, 3, 3), box.numbers(sites)
        names, is_odd = np.asarray(np.ravel_multi_index(sites, self.lattice.extents)), sites.sum(0) % 2 == 1
        self.halves = [(array(self.inner[which]), array(names[which])) for which in (~is_odd, is_odd)]
        self.rim, self.every_site = Rim(box), array(self.inner)

    def sweep(self, beta: float, overrelaxations: int, seed: int, sweep: int) -> float:
        """One heat bath, with the random numbers of that sweep, and then `overrelaxations`. Returns the plaquette."""
        for number, mu, parity in np.ndindex(1 + overrelaxations, 4, 2):
            update(self.field, *self.halves[parity], mu, beta, seed, -1 if number else sweep)
            self.rim.refresh(self.links[:, mu])
        total = summed(plaquette_sums(self.field, self.every_site, len(self.inner)))[0]
        return float(total) / (18 * self.lattice.volume)

    def gauge(self) -> Gauge:
        links = self.links.numpy()[self.inner].reshape(*self.lattice.local, 4, 3, 3)
        return Gauge(links, size=self.lattice.size, grid=self.lattice.grid, device=self.device)
