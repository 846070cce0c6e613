"""Rays from an MCPL file. Source ray k is its particle k, and the file begins again when it ends."""

import contextlib
import functools
import math
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import mcpl
import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray
from outboard.neutron.beam.taps import Tap
from outboard.neutron.components.parts import aiming
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import VS2E
from outboard.neutron.output.mcpl_files import NEUTRON, RAY_COUNT, stem_of
from outboard.neutron.results import Numbers

NO_LIMIT = float(np.finfo(np.float32).max)
_FIELDS = ("x", "y", "z", "ux", "uy", "uz", "ekin", "time", "weight", "polx", "poly", "polz")  # cm, MeV and ms
_POSITION, _DIRECTION, _ENERGY, _TIME, _WEIGHT, _SPIN = 0, 3, 6, 7, 8, 9
_BLOCK = 2**15  # particles
_KEPT_BLOCKS = 32  # a file of no more is read only once


@ob.struct
class Smear:
    """Source rays from the `first` are moved by up to `shift`, and their speed and direction changed."""

    first: int
    speed: float
    shift: float
    degrees: float

    def __call__(self, ray: Ray) -> Ray:
        (a, b, c, d), (e, f, g, h) = ray.random(0), ray.random(1)
        u, _ = aiming.toward_disc(Vec(0.0, 0.0, 1.0), 0.0, a, b)
        velocity = ray.velocity
        if self.degrees != 0:
            velocity = aiming.toward_disc(velocity.unit(), math.sin(math.radians(self.degrees)), g, h)[0] * ray.speed
        position = ray.position + Vec(u.x * c, u.y * d, u.z * e) * self.shift
        return ob.replace(ray, position=position, velocity=velocity * (1 + self.speed * (2 * f - 1)))


@ob.struct
class Replay:
    table: ob.Array  # [field, source ray]: the spin's rows only if it is used
    first: ob.Array  # the number of the table's first ray
    energies: tuple[float, float]  # MeV
    share: float
    smear: Smear

    def _vec(self, row: int, k: int) -> Vec:
        return Vec(self.table[row, k], self.table[row + 1, k], self.table[row + 2, k])

    def trace(self, ray: Ray) -> Ray:
        k = min(max(ray.context.origin - self.first[0], 0), self.table.shape[1] - 1)
        energy = self.table[_ENERGY, k]
        ray = ob.replace(
            ray.absorb(not self.energies[0] <= energy <= self.energies[1]),
            position=self._vec(_POSITION, k) * 0.01,
            velocity=self._vec(_DIRECTION, k) * math.sqrt(energy * (1e9 / VS2E)),
            time=self.table[_TIME, k] * 1e-3,
            spin=self._vec(_SPIN, k) if len(self.table) > _SPIN else Vec(0.0, 0.0, 0.0),
            p=self.table[_WEIGHT, k] * self.share,
        )
        if ray.context.origin >= self.smear.first:
            ray = self.smear(ray)
        return ray.scatter()


def _find(site: Site, name: str) -> Path:
    """With or without its endings."""
    if not name:
        raise site.error("it needs a filename.")
    names = f"{stem_of(name)}.mcpl", f"{stem_of(name)}.mcpl.gz"
    found = [each for each in names if os.path.isfile(each)] or [each for each in names if site._find(each)]
    if len(found) > 1:
        raise site.error(f"both {names[0]} and {names[1]} exist. Remove one.")
    return site.data_file(found[0] if found else name if name in names else names[1])


class ParticleFile(Tap):
    """A file of `count` particles. `share` turns a particle's weight into a ray's."""

    def __init__(self, site: Site, name: str, uses_spin: bool) -> None:
        if site._is_split:
            raise Unsupported("a SPLIT above it")
        self._site, self.path = site, _find(site, name)
        with self._explained():
            self._file = file = mcpl.MCPLFile(self.path, _BLOCK)
            size = file.headersize + file.nparticles * file.particlesize
            if self.path.suffix == ".mcpl" and self.path.stat().st_size < size:
                raise EOFError("it is cut short")
            if not (started := file.stat_sum.get(RAY_COUNT, 1.0)):
                raise ValueError(f"it has no {RAY_COUNT}, so its writer did not finish")
        self.count, self.share, self._next = int(file.nparticles), 1 / started, 0
        site.polarises = uses_spin and file.opt_polarisation
        self._fields = _FIELDS if site.polarises else _FIELDS[:_SPIN]
        self._table = site.device.zeros((len(self._fields), site._common.slots + 8))
        self._first = site.device.zeros(1, np.int64)
        self._block = functools.lru_cache(_KEPT_BLOCKS if self.count <= _KEPT_BLOCKS * _BLOCK else 1)(self._read)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (mcpl.MCPLError, OSError, EOFError, ValueError, zlib.error) as error:
            cause = re.sub(r"[.!]$", "", str(getattr(error, "strerror", None) or error))
            raise self._site.error(f"cannot read {self.path}: {cause}. Give it a whole MCPL file.") from None

    def replay(self, Emin: float, Emax: float, repeats: int, smear: Smear) -> Replay:
        """It sets the run's ray count, unless the file is empty."""
        if Emax < Emin:
            raise self._site.error(f"Emax={Emax:g} is below Emin={Emin:g}. Swap them.")
        self._site._tap, self.rays = self, self.count * repeats
        self._site.draw.rectangle(0.4, 0.4)
        energies = (Emin * 1e-9 if self.count else math.inf), Emax * 1e-9
        return Replay(self._table, self._first, energies, self.share / repeats, smear)

    def _read(self, number: int) -> Numbers:
        """Other particles than neutrons get NaN for their energy. A short file is repeated to fill a block."""
        with self._explained():
            if number != self._next:
                self._file.rewind()
                self._file.skip_forward(max(number * _BLOCK - 1, 0))
            block, self._next = self._file.read_block(), number + 1
        table = np.array([getattr(block, field) for field in self._fields], float)
        table[_ENERGY, block.pdgcode != NEUTRON] = np.nan
        return np.tile(table, _BLOCK // self.count) if self.count < _BLOCK else table

    def feed(self, rays: range) -> None:
        self._first[0], done = rays.start, 0
        while self.count and done < len(rays):
            number, at = divmod(rays[done] % self.count, _BLOCK)
            part = self._block(number)[:, at : at + len(rays) - done]
            self._table[:, done : done + part.shape[1]] = part
            done += part.shape[1]
