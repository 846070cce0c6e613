"""Products of links around plaquettes, on a rank's part of the gauge field with a rim of its neighbours'."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.algebra import Matrix, matrix, zero_matrix
from outboard.lattice.geometry.lattice import Extents, Host, Lattice, box, column

PLANES = tuple((mu, nu) for mu in range(4) for nu in range(mu + 1, 4))


class RimmedSites:
    """A rank's sites, with a rim along each axis that does not simply wrap on this rank."""

    def __init__(self, lattice: Lattice, has_last_slice: bool = False) -> None:
        self.lattice, self.has_last_slice = lattice, has_last_slice
        self.rim = int(lattice.has_ghosts[0] or has_last_slice), *map(int, lattice.has_ghosts[1:])
        self.extents: Extents = tuple(n + 2 * rim for n, rim in zip(lattice.local, self.rim, strict=True))
        self.corner = column(lattice.origin) - column(self.rim)

    def sites(self) -> Host:
        """Coordinates, not wrapped."""
        return np.asarray(box(self.extents) + self.corner)

    def numbers(self, sites: Host) -> Host:
        return np.asarray(np.ravel_multi_index(sites.reshape(4, -1) - self.corner, self.extents, "wrap"), np.int32)

    def neighbours(self) -> Host:
        """[site, hop], where hop 2μ leads forward and 2μ + 1 back."""
        numbers = np.arange(math.prod(self.extents), dtype=np.int32).reshape(self.extents)
        return np.stack([np.roll(numbers, shift, mu).ravel() for mu in range(4) for shift in (-1, 1)], axis=1)


class Rim:
    """Of a box. `inner` numbers the rank's own sites there."""

    def __init__(self, box: RimmedSites) -> None:
        self.lattice, self.inner, sites = box.lattice, box.numbers(box.lattice.sites()), box.sites()
        is_copied = ~(box.has_last_slice & (sites[0] == box.lattice.extents[0]))
        is_copied[self.inner] = False
        self.numbers, self.sites = np.flatnonzero(is_copied), sites[:, is_copied]
        self.is_needed = any(box.lattice.has_ghosts)  # a rim in time that only adds the last slice never changes

    def refresh(self, values: Any) -> None:
        """Copies the rim's rows of a device array from the sites that own them. Every rank must call it."""
        if self.is_needed:
            fresh = values.numpy()
            fresh[self.numbers] = self.lattice.fetch(fresh[self.inner], self.sites)
            values[...] = fresh


@ob.struct
class Connection:
    links: Any  # flat [site, μ, row, column]
    angles: Any  # flat [site, μ], or empty
    neighbours: Any

    def link(self, site: int, mu: int) -> Matrix:
        return matrix(tuple(self.links[(4 * site + mu) * 9 + k] for k in range(9)))

    def walk(self, site: int, first: int, second: int, length: int) -> Matrix:
        """The product along up to four hops: `first`, `second`, back along `first`, back along `second`."""
        product = zero_matrix()
        for k in ob.rolled(length):
            hop = (second if k % 2 else first) ^ (k // 2)
            there = int(self.neighbours[site, hop])
            u = self.link(there if hop % 2 else site, hop // 2)
            u = u.dagger() if hop % 2 else u
            product, site = product @ u if k else u, there
        return product

    def staple(self, site: int, mu: int, hop: int) -> Matrix:
        """What closes the plaquette of U(site, μ) that goes on along `hop`."""
        return self.walk(int(self.neighbours[site, 2 * mu]), hop, 2 * mu + 1, 3)

    def flux(self, site: int, first: int, second: int, length: int) -> float:
        """The sum of the U(1) angles along the same path."""
        total = 0.0
        for k in ob.rolled(length):
            hop = (second if k % 2 else first) ^ (k // 2)
            there = int(self.neighbours[site, hop])
            total += (1 - 2 * (hop % 2)) * self.angles[4 * (there if hop % 2 else site) + hop // 2]
            site = there
        return total


@ob.kernel(checked=False, wraparound=False, fuse=True)
def plaquette_sums(field: Connection, sites: Any, cut: int) -> tuple[float, float]:
    """Σ Re tr of the SU(3) plaquettes, and Σ cos of the U(1) ones.

    Sites from number `cut` on have no link in time.
    """
    colour, charge = 0.0, 0.0
    for i in ob.parallel(len(sites)):
        for nu in ob.rolled(4):
            for mu in range(nu):
                colour += field.walk(int(sites[i]), 2 * mu, 2 * nu, 4).trace().real
                if len(field.angles) and (mu > 0 or i < cut):
                    charge += math.cos(field.flux(int(sites[i]), 2 * mu, 2 * nu, 4))
    return colour, charge


def defects(links: Host) -> Host:
    """How far each matrix of [n, 3, 3] is from SU(3)."""
    found = np.empty(len(links))
    for start in range(0, len(links), 8192):
        a, b, c = np.moveaxis(links[start : start + 8192], 0, -1).copy()
        lengths = (abs((row.real**2 + row.imag**2).sum(0) - 1) for row in (a, b))
        third = abs(np.cross(a, b, axis=0).conj() - c).max(0)
        found[start : start + 8192] = np.max([*lengths, abs((a.conj() * b).sum(0)), third], axis=0)
    return found
