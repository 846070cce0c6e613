"""Quenched fields for Wilson's action, β Σ (1 − Re tr U_P / 3), on a periodic lattice.

A link is updated in its three SU(2) subgroups (Cabibbo and Marinari). Random numbers are keyed by the link, so a seed
gives the same field on any number of ranks, up to rounding.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.algebra import Matrix, matrix, squared
from outboard.lattice.gauge import Gauge
from outboard.lattice.geometry import Host, Lattice
from outboard.lattice.loops import Connection, plaquette_sums
from outboard.lattice.settings import real_number, whole_number
from outboard.plumbing import statistics

_DRAWS = 1 << 16  # for one subgroup in one sweep
_FEWEST_SWEEPS = 10  # that give an error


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


@ob.kernel
def update(field: Connection, sites: Any, names: Any, mu: int, beta: float, seed: int, sweep: int, three: int) -> None:
    """A heat bath of the links from `sites` in direction μ, or with a negative `sweep`, an overrelaxation."""
    for i in ob.parallel(len(sites)):
        site = int(sites[i])
        staples = matrix(tuple(np.complex128(0) for _ in range(9)))
        for hop in range(2 * three + 2):
            if hop // 2 != mu:
                staples += field.walk(int(field.neighbours[site, 2 * mu]), hop, 2 * mu + 1, three)
        u, s = field.link(site, mu), staples.transposed()
        for subgroup in range(three):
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


@dataclass(frozen=True)
class Chain:
    """The last field, and the plaquette after each sweep. The mean and its error are over the second half."""

    gauge: Gauge
    history: Host

    @property
    def plaquette(self) -> float:
        return float(self.history[len(self.history) // 2 :].mean())

    @property
    def error(self) -> float | None:
        """By reblocking; None if the second half has fewer than ten sweeps."""
        kept = self.history[len(self.history) // 2 :]
        return statistics.estimate(kept, np.ones(len(kept))).error if len(kept) >= _FEWEST_SWEEPS else None


def generate(
    size: Sequence[int], beta: float, *, sweeps: int = 100, overrelaxations: int = 3, seed: int = 0,
    grid: Sequence[int] | None = None, device: ob.Device | str | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Chain:  # fmt: skip
    """From the unit field. A sweep is one heat bath and then `overrelaxations`; `advance` follows each."""
    if not (beta := real_number(beta, "beta")) >= 1e-6:
        raise InputError(f"beta is {beta}; it must be positive, and is usually near 6")
    sweeps, seed = whole_number(sweeps, "sweeps"), whole_number(seed, "seed", 0, 2**63 - 1)
    passes = 1 + whole_number(overrelaxations, "overrelaxations", 0, 1000)
    Lattice.of(size, grid).require_memory(ob.device("cpu"), "the gauge field", 4 * 576)
    start = Gauge.unit(size, grid=grid, device=device)
    lattice, device, (box, *fields) = start.lattice, start.device, start.with_rim()
    field, sites = start.on_device(box, *fields), lattice.sites()
    links, inner = field.links.reshape(-1, 4, 3, 3), box.numbers(sites)
    names, is_odd = np.asarray(np.ravel_multi_index(sites, lattice.extents)), sites.sum(0) % 2 == 1
    halves = [(device.array(inner[which]), device.array(names[which])) for which in (~is_odd, is_odd)]
    rim = np.setdiff1d(np.arange(len(links)), inner)
    every_site, rim_sites, history = device.array(inner), box.sites()[:, rim], []
    for sweep in range(sweeps):
        for number, mu, parity in np.ndindex(passes, 4, 2):
            update(field, *halves[parity], mu, beta, seed, -1 if number else sweep, 3)
            if len(rim):
                fresh = links[:, mu].numpy()
                fresh[rim] = lattice.fetch(fresh[inner], rim_sites)
                links[:, mu] = fresh
        history.append(summed(plaquette_sums(field, every_site, len(inner), 4))[0] / (18 * lattice.volume))
        advance()
    final = links.numpy()[inner].reshape(*lattice.local, 4, 3, 3)
    return Chain(Gauge(final, size=size, grid=grid, device=device), np.array(history))
