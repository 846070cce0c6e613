"""Points, and the spaces that they lie in: open, or a cell of any shape. Lengths are in bohr."""

import math
from typing import Any, TypeAlias

import numpy as np

import outboard as ob
from outboard import Vec

Real: TypeAlias = Any  # np.float32 or np.float64, as a dtype and as a conversion
_CAP = np.array([[5**0.5, 0, 0], *([1, 2 * math.cos(a), 2 * math.sin(a)] for a in np.arange(5) * 0.4 * math.pi)])
ICOSAHEDRON = np.vstack([_CAP, -_CAP]) / math.sqrt(5)  # [corner, axis]
MAX_KNOTS = len(ICOSAHEDRON)  # of a quadrature on a sphere


@ob.func
def vec_at(a: ob.Array, j: int) -> Vec:
    """Column j of a[axis, j]."""
    return Vec(a[0, j], a[1, j], a[2, j])


@ob.func
def put_vec(a: ob.Array, j: int, v: Vec) -> None:
    a[0, j], a[1, j], a[2, j] = v.x, v.y, v.z


@ob.func
def rotation(a: float, b: float, c: float, d: float) -> tuple[Vec, Vec, Vec]:
    """The rows of a quaternion's rotation. With normal components, it is uniformly random."""
    s = 2 / (a * a + b * b + c * c + d * d)
    return (
        Vec(1 - s * (c * c + d * d), s * (b * c - a * d), s * (b * d + a * c)),
        Vec(s * (b * c + a * d), 1 - s * (b * b + d * d), s * (c * d - a * b)),
        Vec(s * (b * d - a * c), s * (c * d + a * b), 1 - s * (b * b + c * c)),
    )


@ob.func
def is_complex(a: ob.Array) -> bool:
    return bool(a.dtype == np.complex128 or a.dtype == np.complex64)


@ob.func
def rounded(x: float, like: ob.Array) -> Any:
    """In the precision of an array, real or complex."""
    return np.float32(x) if like.dtype == np.float32 or like.dtype == np.complex64 else x


@ob.func
def rounded_vec(v: Vec, like: ob.Array) -> Vec:
    return Vec(rounded(v.x, like), rounded(v.y, like), rounded(v.z, like))


@ob.struct
class OpenSpace:
    def shortest(self, d: Vec) -> Vec:
        """The minimum image of a displacement."""
        return d

    def may_be_within(self, d: Vec, radius: float) -> bool:
        """True if any image of a displacement is shorter than `radius`, and seldom otherwise."""
        return self.shortest(d) @ self.shortest(d) < radius * radius


@ob.struct
class PeriodicCell:
    """A cell of any shape. `duals[a] @ edges[b]` is 1 if a is b, and else 0; `inverse` has the duals' lengths."""

    edges: tuple[Vec, Vec, Vec]
    duals: tuple[Vec, Vec, Vec]
    inverse: Vec
    IS_SKEWED = True

    @property
    def normals(self) -> tuple[Vec, Vec, Vec]:
        """Of the faces."""
        (a, b, c), size = self.duals, self.inverse
        return a * (1 / size.x), b * (1 / size.y), c * (1 / size.z)

    def coordinates(self, r: Vec) -> Vec:
        return Vec(self.duals[0] @ r, self.duals[1] @ r, self.duals[2] @ r)

    def translation(self, cells: Vec) -> Vec:
        return self.edges[0] * cells.x + self.edges[1] * cells.y + self.edges[2] * cells.z

    def shortest(self, d: Vec) -> Vec:
        """The image inside the cell that is centred on zero: the nearest, if any is within the inscribed sphere."""
        u = self.coordinates(d)
        cells = Vec(np.rint(u.x), np.rint(u.y), np.rint(u.z))
        return d - self.edges[0] * cells.x - self.edges[1] * cells.y - self.edges[2] * cells.z

    def may_be_within(self, d: Vec, radius: float) -> bool:
        """Every image but the `shortest` lies beyond a face, by at least that one's distance from the opposite face."""
        u, far = self.coordinates(d), self.inverse * radius
        spare = min(1 - abs(a - np.rint(a)) - b for a, b in ((u.x, far.x), (u.y, far.y), (u.z, far.z)))
        return bool((self.shortest(d) @ self.shortest(d) < radius * radius) | (spare < 0))


def lattice_of(rows: np.ndarray) -> PeriodicCell:
    inverse = np.linalg.inv(rows).T
    edges, duals = ([Vec(*row) for row in matrix.tolist()] for matrix in (rows, inverse))
    lengths = Vec(*np.linalg.norm(inverse, axis=1).tolist())
    return PeriodicCell((edges[0], edges[1], edges[2]), (duals[0], duals[1], duals[2]), lengths)


@ob.func
def fractions(cell: Any, r: Vec) -> Vec:
    """Coordinates modulo 1. Rounding may give 1 itself."""
    u = cell.coordinates(r)
    return Vec(u.x - np.floor(u.x), u.y - np.floor(u.y), u.z - np.floor(u.z))
