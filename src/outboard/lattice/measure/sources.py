"""Sources on one slice in time. Each comes in groups of four, one for each spin, that share a colour field."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, column, four_integers, spelled
from outboard.lattice.measure.smearing import Smearing, check_smearing
from outboard.lattice.settings import one_of, whole_number

KINDS = "point", "wall", "stochastic"
COMPONENTS = 12


def checked_site(gauge: Gauge, given: Sequence[int] | None) -> tuple[int, ...]:
    """By default the first site with quarks."""
    if given is None:
        return int(gauge.boundary != "periodic"), 0, 0, 0
    site, extents = four_integers(given, "the source"), gauge.lattice.extents
    if not all(0 <= x < n for x, n in zip(site, extents, strict=True)):
        raise InputError(f"the source {','.join(map(str, site))} lies outside the lattice {spelled(extents)}")
    if not gauge.alive()[site[0]]:
        last = np.flatnonzero(gauge.alive())[-1]
        raise InputError(f"quarks vanish at t = {site[0]} with {gauge.boundary} boundaries; use a t from 1 to {last}")
    return site


def point_sources(gauge: Gauge, site: Sequence[int], components: Sequence[int]) -> Host:
    """This rank's part of a unit vector for each of `components`, which count colour fastest."""
    lattice = gauge.lattice
    sources = np.zeros((len(components), *lattice.local, COMPONENTS), np.complex128)
    here = np.subtract(checked_site(gauge, site), lattice.origin)
    if ((here >= 0) & (here < lattice.local)).all():
        sources[(range(len(components)), *here, components)] = 1
    return sources.reshape(-1, *lattice.local, 4, 3)


@ob.kernel
def draw_signs(out: Any, names: Any, seed: int, hit: int) -> None:
    """(±1 ± i) / √2 for each site and colour."""
    for n in ob.parallel(len(names)):
        words = ob.random.bits(seed, names[n], hit)
        for c in (0, 1, 2):
            out[n, c] = complex(1 - float(words[c] & 2), 1 - float(words[c] >> 1 & 2)) * math.sqrt(0.5)


@dataclass(frozen=True)
class Source:
    """A quark's source. See docs/lattice-measurements.md#sources-and-smearing.

    Attributes:
        kind: A "point" is at `site`. A "wall" and "stochastic" noise fill its slice, with the norm that a point has.
        site: By default the first with quarks.
        hits, seed: How many noise sources. A seed gives the same on any device and any number of ranks.
        smearing: A `Smearing`, or None.
    """

    kind: str = "point"
    site: Sequence[int] | None = None
    hits: int = 1
    seed: int | None = None
    smearing: Smearing | None = None

    def __post_init__(self) -> None:
        one_of(self.kind, KINDS, "the kind of source")
        if whole_number(self.hits, "hits", most=10_000) > 1 and self.kind != "stochastic":
            raise InputError(f"hits is {self.hits}, but only stochastic sources have several; a {self.kind} has one")
        if self.seed is not None:
            whole_number(self.seed, "seed", 0, 2**63 - 1)
        check_smearing(self.smearing, "smearing")

    @property
    def groups(self) -> int:
        """A propagator's squares are summed over them."""
        return self.hits if self.kind == "stochastic" else 3

    def vectors(self, gauge: Gauge, groups: Sequence[int], momentum: Sequence[int] = (0, 0, 0)) -> Host:
        """This rank's part of the four sources of each of `groups`, times exp(i p (y − site)), and not yet smeared."""
        lattice, site = gauge.lattice, checked_site(gauge, self.site)
        sites = lattice.sites()
        chosen = np.flatnonzero((sites == column(site))[: 4 if self.kind == "point" else 1].all(0))
        size = 1 if self.kind == "point" else (math.prod(lattice.extents[1:]) * self.hits) ** -0.5
        wave = size * np.exp(
            2j * np.pi * np.divide(momentum, lattice.extents[1:]) @ (sites[:, chosen] - column(site))[1:]
        )
        sources = np.zeros((len(groups), 4, lattice.local_volume, 4, 3), complex)
        for k, group in enumerate(groups):
            colours = self._noise(gauge, sites[:, chosen], group) if self.kind == "stochastic" else np.eye(3)[group]
            for spin in range(4):
                sources[k, spin, chosen, spin] = wave[:, None] * colours
        return sources.reshape(-1, *lattice.local, 4, 3)

    def _noise(self, gauge: Gauge, sites: Host, hit: int) -> Host:
        assert self.seed is not None
        names = gauge.device.array(np.ravel_multi_index(sites, gauge.lattice.extents), np.int64)
        draw_signs(out := gauge.device.empty((len(names), 3), np.complex128), names, self.seed, hit)
        return np.asarray(out.numpy())
