"""How kernels read and write fields: blocked as `layout` says, in double, single or 16-bit fixed point.

Fixed-point numbers are computed on in single precision. A spinor has a scale at each site, the clover term one for the
rank, and links none.
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.algebra import Spinor, Vector, Weyl, add_conjugate_product, add_product, spinor, weyl
from outboard.lattice.layout import LANES

STORED = {"double": np.float64, "single": np.float32, "half": np.int16}
COMPUTED = {"double": np.float64, "single": np.float32, "half": np.float32}
SPINOR_BYTES = {"double": 192, "single": 96, "half": 52}
FULL_SCALE = 32767
_SMALLEST_SCALE = 1e-30  # its reciprocal, times FULL_SCALE, is finite
CLOVER_REALS = 72
_COLOURS = 0, 2 * LANES, 4 * LANES
# The upper two rows of γ_μ each have one entry, iⁿ. Hexadecimal digit μ is 4 × its column + n.
_GAMMA_ROWS = 0xBEFA, 0xD8BE


@ob.func
def number(data: Any, at: int) -> Any:
    return np.float32(np.int32(data[at])) if data.dtype == np.int16 else data[at]


@ob.func
def pair(data: Any, at: int, k: int) -> complex:
    """Numbers `k` and `k + 1` of the site whose first is `at`."""
    return complex(number(data, at + k * LANES), number(data, at + (k + 1) * LANES))


@ob.func
def prefetch(data: Any, row: int, count: int) -> None:
    """Ask for a row of [count, lane], one cache line at a time."""
    line = 8 if data.dtype == np.float64 else 16 if data.dtype == np.float32 else 32
    for k in tuple(k for k in range(0, count * LANES, line)):
        ob.prefetch(data, row * (count * LANES) + k)


@ob.func
def rounded(value: float) -> Any:
    return np.int32(np.rint(value))


@ob.struct
class Spinors:
    """Several fields, or columns, as rows of [24, lane]. With `odd` 0 they hold one parity, which may be either."""

    data: Any
    scales: Any  # None unless in fixed point
    first: int
    stride: int  # rows from one column to the next
    odd: int  # rows from the even part to the odd

    def row(self, column: int, parity: int, index: int) -> int:
        return self.first + column * self.stride + parity * self.odd + index

    def zero(self) -> Spinor:
        z = np.complex128(0) if self.data.dtype == np.float64 else np.complex64(0)
        return spinor(tuple(z for _ in range(12)))

    def projected(self, row: int, lane: int, mu: int, sign: int) -> Weyl:
        """The upper half of (1 + sign γ_μ) ψ, unscaled."""
        at = row * (24 * LANES) + lane
        return Weyl(self._projected(at, 0, mu, sign), self._projected(at, 1, mu, sign))

    def _projected(self, at: int, spin: int, mu: int, sign: int) -> Vector:
        """Row `spin` of γ_μ has one entry, iⁿ. Multiplying by it is a choice of addresses and of signs."""
        other, n = divmod(_GAMMA_ROWS[spin] >> 4 * (mu % 4) & 15, 4)
        real, imag = at + (6 * other + n % 2) * LANES, at + (6 * other + 1 - n % 2) * LANES
        a, b = float(sign * (1 - ((n + 1) & 2))), float(sign * (1 - (n & 2)))
        data, own = self.data, at + 6 * spin * LANES
        moved = tuple(complex(a * number(data, real + k), b * number(data, imag + k)) for k in _COLOURS)
        return Vector(*tuple(pair(data, own, 2 * k) + moved[k] for k in range(3)))

    def scale(self, row: int, lane: int) -> float:
        return 1.0 if self.scales is None else self.scales[row * LANES + lane]

    def chirality(self, row: int, lane: int, which: int) -> Weyl:
        at = (2 * row + which) * (12 * LANES) + lane
        return weyl(tuple(pair(self.data, at, 2 * k) for k in range(6))) * self.scale(row, lane)

    def load(self, row: int, lane: int) -> Spinor:
        return Spinor(self.chirality(row, lane, 0), self.chirality(row, lane, 1))

    def store(self, row: int, lane: int, value: Spinor) -> None:
        at = row * (24 * LANES) + lane
        if self.scales is None:
            for k, z in enumerate(value.entries()):
                self.data[at + 2 * k * LANES], self.data[at + (2 * k + 1) * LANES] = z.real, z.imag
        else:
            size = np.float32(max(max(max(abs(z.real), abs(z.imag)) for z in value.entries()), _SMALLEST_SCALE))
            self.scales[row * LANES + lane] = size * (1 / FULL_SCALE)
            for k, z in enumerate((value * (FULL_SCALE / size)).entries()):
                self.data[at + 2 * k * LANES], self.data[at + (2 * k + 1) * LANES] = rounded(z.real), rounded(z.imag)


@ob.func
def above_diagonal(i: int, j: int) -> int:
    """Where entry (i, j), with i < j, stands among the 36 numbers of a Hermitian block. The diagonal comes first."""
    return 6 + i * (11 - i) + 2 * (j - i - 1)


@ob.struct
class Diagonal:
    """Two Hermitian blocks of 6 × 6 at each site, as rows of [72, lane], times `scale`."""

    data: Any
    scale: float
    stride: int  # 0 if one row serves every block
    odd: int  # as in Spinors

    def added(
        self, total: Weyl, rows: tuple[int, ...], lane: int, chirality: int, v: Weyl, factor: float, twist: float
    ) -> Weyl:
        """total + factor (this + i twist) v, at the first of `rows`. The second is prefetched."""
        prefetch(self.data, 2 * rows[1] + chirality, 36)
        at, z = (2 * rows[0] + chirality) * (36 * LANES) + lane, v.entries()
        return total + weyl(tuple(self._row_times(at, i, z, twist / self.scale) for i in range(6))) * (
            self.scale * factor
        )

    def _row_times(self, at: int, i: int, z: tuple[Any, ...], twist: float) -> Any:
        total = z[i] * complex(number(self.data, at + i * LANES), twist)
        for j in (0, 1, 2, 3, 4, 5):
            if i < j:
                total = add_product(total, pair(self.data, at, above_diagonal(i, j)), z[j])
            elif j < i:
                total = add_conjugate_product(total, pair(self.data, at, above_diagonal(j, i)), z[j])
        return total
