"""Monochromator_curved: NH by NV mosaic slabs in the plane x = 0, each tilted as if it lay on a curved surface."""

import math

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, normal
from outboard.neutron.components.parts.curves import Curve, curve, read_points, resampled
from outboard.neutron.components.parts.mosaic import Mosaic
from outboard.neutron.components.parts.mosaic import mosaic as mosaic_crystal
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.constants import K2V, V2K


@ob.struct
class Slabs:
    """A row of them, centred on 0."""

    half: float  # of one slab
    pitch: float
    reach: float  # of the row
    curvature: float

    def centre(self, u: float) -> float:
        """Of the slab at `u`, or before the gap at `u`."""
        centre: float = np.floor((u + self.reach) * (1 / self.pitch)) * self.pitch - self.reach + self.half
        return centre


@ob.struct
class Tilt:
    """A turn about y and then about z, as (cosine, sine) pairs."""

    about_y: tuple[float, float]
    about_z: tuple[float, float]

    def apply(self, v: Vec) -> Vec:
        (c, s), (cz, sz) = self.about_y, self.about_z
        x = c * v.x - s * v.z
        return Vec(cz * x + sz * v.y, cz * v.y - sz * x, s * v.x + c * v.z)

    def undo(self, v: Vec) -> Vec:
        (c, s), (cz, sz) = self.about_y, self.about_z
        x = cz * v.x - sz * v.y
        return Vec(c * x + s * v.z, sz * v.x + cz * v.y, c * v.z - s * x)


@ob.struct
class Share:
    """A reflectivity or transmission, by k if it has a table. One above 1 counts as 0.999."""

    factor: float
    table: Curve
    has_table: bool

    def __call__(self, k: Vec) -> float:
        share = self.factor * self.table(abs(k)) if self.has_table else self.factor
        return 0.999 if share > 1 else share


@ob.struct
class CurvedMonochromator:
    columns: Slabs
    rows: Slabs
    crystal: Mosaic
    order: float  # 0 for any
    reflectivity: Share
    transmission: Share

    def slab(self, ray: Ray) -> tuple[bool, Vec, Tilt]:
        """Whether the ray's line meets the array, and the centre and tilt of the slab there."""
        hit = ray.position - ray.velocity * (ray.position.x / ray.velocity.x)
        centre = Vec(0.0, self.rows.centre(hit.y), self.columns.centre(hit.z))
        level, upright = centre.z * self.columns.curvature, -centre.y * self.rows.curvature
        tilt = Tilt((math.sqrt(1 - level * level), level), (math.sqrt(1 - upright * upright), upright))
        return (abs(hit.z) < self.columns.reach) & (abs(hit.y) < self.rows.reach), centre, tilt

    def approach(self, ray: Ray) -> tuple[Ray, Tilt, float, float]:
        """The ray on its slab, the slab's tilt, the chance of reflection, and the share that is otherwise transmitted.

        A ray that goes through a gap counts as scattered, as in McStas.
        """
        meets, centre, tilt = self.slab(ray)
        comes = (ray.position.x * ray.velocity.x <= 0) & (ray.velocity.x != 0)
        if not comes & meets:
            return ray.restore(comes), tilt, 0.0, 1.0
        ray = ob.replace(ray, position=tilt.apply(ray.position - centre), velocity=tilt.apply(ray.velocity)).to_plane(0)
        on_slab = (abs(ray.position.z) < self.columns.half) & (abs(ray.position.y) < self.rows.half)
        k = ray.velocity * V2K
        sine = self.crystal.bragg_sine(k)
        allowed = sine > 0 if self.order == 0 else abs(2 * sine * abs(k) / self.crystal.Q - self.order) < 1e-6
        chance = self.reflectivity(k) * self.crystal.acceptance(k, sine) if on_slab & allowed else 0.0
        ray = ob.replace(ray, position=tilt.undo(ray.position) + centre, velocity=tilt.undo(ray.velocity))
        return ray.scatter(not on_slab), tilt, chance, self.transmission(k) if on_slab else 1.0

    def reflect(self, ray: Ray, tilt: Tilt) -> Ray:
        k = tilt.apply(ray.velocity) * V2K
        first, second, _, _ = ray.random(0)
        k, weight = self.crystal.reflect(k, self.crystal.bragg_sine(k), normal(first, second))
        return ob.replace(ray, velocity=tilt.undo(k) * K2V).absorb(weight <= 0).weighted(min(weight, 1.0)).scatter()

    def trace(self, ray: Ray) -> Ray:
        ray, tilt, chance, share = self.approach(ray)
        if ray.random(1)[0] < chance:
            return self.reflect(ray, tilt)
        return ray.absorb(not share > 0).weighted(share)


@ob.struct
class InTwoSteps:
    """Lets the tracer gather the rays that reflect. Flights must be straight, and some share always transmitted."""

    whole: CurvedMonochromator

    def weigh(self, ray: Ray) -> tuple[Ray, float]:
        ray, _, chance, share = self.whole.approach(ray)
        return ray.weighted(share), chance

    def act(self, ray: Ray) -> Ray:
        share = self.whole.transmission(ray.velocity * V2K)
        return self.whole.reflect(ray.weighted(1 / share), self.whole.slab(ray)[2])

    def trace(self, ray: Ray) -> Ray:
        return self.whole.trace(ray)


def _slabs(count: int, each: float, whole: float, gap: float, radius: float) -> Slabs:
    pitch = (whole + gap) / count if whole else each + gap
    return Slabs((pitch - gap) / 2, pitch, (count * pitch - gap) / 2, 1 / radius if radius else 0.0)


def _draw(site: Site, columns: Slabs, rows: Slabs) -> None:
    """The lines between the slabs, without their tilts."""
    site.draw.rectangle(2 * columns.reach, 2 * rows.reach, normal=(1, 0, 0))
    for z in np.arange(-columns.reach + columns.pitch, columns.reach - columns.half, columns.pitch):
        site.draw.line((0, -rows.reach, z), (0, rows.reach, z))
    for y in np.arange(-rows.reach + rows.pitch, rows.reach - rows.half, rows.pitch):
        site.draw.line((0, y, -columns.reach), (0, y, columns.reach))


def _share(site: Site, factor: float, name: str) -> Share:
    points = resampled(*read_points(site, name)) if name else (np.zeros(1), np.ones(1))
    return Share(factor, curve(site, *points), bool(name))


def setup(
    site: Site,
    reflect: str = "",
    transmit: str = "",
    zwidth: float = 0.01,
    yheight: float = 0.01,
    gap: float = 0.0005,
    NH: int = 11,
    NV: int = 11,
    mosaich: float = 30,
    mosaicv: float = 30,
    r0: float = 0.7,
    t0: float = 1,
    Q: float = 1.8734,
    RV: float = 0,
    RH: float = 0,
    DM: float = 0,
    mosaic: float = 0,
    width: float = 0,
    height: float = 0,
    verbose: float = 0,
    order: float = 0,
) -> CurvedMonochromator | InTwoSteps | None:
    Q = 2 * math.pi / DM if DM else Q
    if min(Q, NH, NV) <= 0 or r0 < 0:
        raise site.error("Q or DM, NH and NV must be positive, and r0 cannot be negative.")
    if not r0:
        return None
    mosaics = (mosaic, mosaic) if mosaic else (mosaich, mosaicv)
    if min(mosaics) <= 0:
        raise Unsupported("a mosaic that is not positive")
    made = CurvedMonochromator(
        _slabs(NH, zwidth, width, gap, RH),
        _slabs(NV, yheight, height, gap, RV),
        mosaic_crystal(Q, *mosaics),
        abs(order),
        _share(site, r0, reflect),
        _share(site, t0, transmit),
    )
    _draw(site, made.columns, made.rows)
    always_transmits = t0 > 0 and made.transmission.table.pieces.numpy()[:, 1].min() > 0
    return InTwoSteps(made) if always_transmits and not site.has_gravity else made
