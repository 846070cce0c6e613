"""How kernels read and write fields: blocked as `layout` says, in double, single or 16-bit fixed point.

Fixed-point numbers are computed on in single precision. A spinor has a scale at each site, the clover term one for the
rank, and links none.
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.algebra import Spinor, Weyl, add_conjugate_product, add_product, spinor, weyl
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import Width

STORED = {"double": np.float64, "single": np.float32, "half": np.int16}
COMPUTED = {"double": np.float64, "single": np.float32, "half": np.float32}
SPINOR_BYTES = {"double": 192, "single": 96, "half": 52}
FULL_SCALE = 32767
_SMALLEST_SCALE = 1e-30  # its reciprocal, times FULL_SCALE, is finite
CLOVER_REALS = 72


@ob.struct
class Numbers:
    """Those of one lane in a row of `data`, where each of `lanes` sites has `count`.

    A row goes number by number, each for all lanes: a CPU's vector. On a GPU it goes run by run, where a run is as many
    numbers as one thread loads at once.
    """

    data: Any
    lanes: int
    count: int
    row: int
    lane: int

    def at(self, k: int) -> int:
        first = self.row * (self.count * self.lanes)
        if ob.item_bytes() == 0:
            return first + self.lane + k * self.lanes
        run = ob.item_bytes() // (2 if self.data.dtype == np.int16 else 4 if self.data.dtype == np.float32 else 8)
        start = k // run * run
        return first + self.lane * min(run, self.count - start) + (start * self.lanes + k - start)

    def real(self, k: int) -> Any:
        return np.float32(np.int32(self.data[self.at(k)])) if self.data.dtype == np.int16 else self.data[self.at(k)]

    def pair(self, k: int) -> complex:
        return complex(self.real(k), self.real(k + 1))

    def put(self, k: int, value: Any) -> None:
        self.data[self.at(k)] = value

    def put_pair(self, k: int, z: complex) -> None:
        self.data[self.at(k)], self.data[self.at(k + 1)] = z.real, z.imag


def row_order(data: ob.Array, lanes: int, count: int) -> Host:
    """For each place in a row of `data`, the index into [lane, number] of what `Numbers` keeps there."""
    run, indices = max(data.device.item_bytes // data.dtype.itemsize, 1), np.arange(lanes * count).reshape(lanes, count)
    return np.concatenate([indices[:, start : start + run].ravel() for start in range(0, count, run)])


@ob.func
def prefetch(data: Any, lanes: int, row: int, count: int) -> None:
    """Ask for a row, one cache line at a time."""
    line = 32 if data.dtype == np.int16 else 16 if data.dtype == np.float32 else 8
    for k in tuple(k for k in range(0, count * lanes, line)):
        ob.prefetch(data, row * (count * lanes) + k)


@ob.func
def rounded(value: float) -> Any:
    return np.int32(np.rint(value))


@ob.struct
class Spinors:
    """Several fields, or columns, as rows of 24 `Numbers`. With `odd` 0 they hold one parity, which may be either."""

    data: Any
    width: Width
    scales: Any  # None unless in fixed point
    first: int
    stride: int  # rows from one column to the next
    odd: int  # rows from the even part to the odd

    @property
    def lanes(self) -> int:
        return len(self.width)

    def row(self, column: int, parity: int, index: int) -> int:
        return self.first + column * self.stride + parity * self.odd + index

    def zero(self) -> Spinor:
        z = np.complex128(0) if self.data.dtype == np.float64 else np.complex64(0)
        return spinor(tuple(z for _ in range(12)))

    def scale(self, row: int, lane: int) -> float:
        return 1.0 if self.scales is None else self.scales[row * self.lanes + lane]

    def entry(self, row: int, lane: int, k: int) -> complex:
        """Unscaled."""
        return Numbers(self.data, self.lanes, 24, row, lane).pair(2 * k)

    def unscaled(self, row: int, lane: int) -> Spinor:
        return spinor(tuple(self.entry(row, lane, k) for k in range(12)))

    def load(self, row: int, lane: int) -> Spinor:
        return self.unscaled(row, lane) * self.scale(row, lane)

    def half(self, row: int, lane: int, chirality: int) -> Weyl:
        if self.scales is None:
            return weyl(tuple(self.half_row(row, lane, chirality).pair(2 * k) for k in range(6)))
        return weyl(tuple(self.entry(row, lane, 6 * chirality + k) for k in range(6))) * self.scale(row, lane)

    def half_row(self, row: int, lane: int, chirality: int) -> Numbers:
        """Not in fixed point, where a run spans both halves."""
        return Numbers(self.data, self.lanes, 12, 2 * row + chirality, lane)

    def projected(self, row: int, lane: int, mu: int, sign: int) -> Weyl:
        """The upper half of (1 + sign γ_μ) ψ, unscaled. Each branch loads for itself, or 24 numbers would wait."""
        if mu == 0:
            return self.unscaled(row, lane).projected(0, sign)
        if mu == 1:
            return self.unscaled(row, lane).projected(1, sign)
        if mu == 2:
            return self.unscaled(row, lane).projected(2, sign)
        return self.unscaled(row, lane).projected(3, sign)

    def prefetch_quarter(self, row: int, quarter: int) -> None:
        prefetch(self.data, self.lanes, 4 * row + quarter, 6)

    def store_half(self, row: int, lane: int, chirality: int, value: Weyl, streaming: bool = False) -> None:
        """Not in fixed point, whose scale needs the whole spinor."""
        site = self.half_row(row, lane, chirality)
        if streaming:
            for k, z in enumerate(value.entries()):
                ob.streaming_store(self.data, site.at(2 * k), z.real)
                ob.streaming_store(self.data, site.at(2 * k + 1), z.imag)
        else:
            for k, z in enumerate(value.entries()):
                site.put_pair(2 * k, z)

    def store(self, row: int, lane: int, value: Spinor) -> None:
        site = Numbers(self.data, self.lanes, 24, row, lane)
        if self.scales is None:
            self.store_half(row, lane, 0, value.upper)
            self.store_half(row, lane, 1, value.lower)
        else:
            size = np.float32(max(max(max(abs(z.real), abs(z.imag)) for z in value.entries()), _SMALLEST_SCALE))
            self.scales[row * self.lanes + lane] = size * (1 / FULL_SCALE)
            for k, z in enumerate((value * (FULL_SCALE / size)).entries()):
                site.put(2 * k, rounded(z.real))
                site.put(2 * k + 1, rounded(z.imag))


@ob.func
def above_diagonal(i: int, j: int) -> int:
    """Where entry (i, j), with i < j, stands among the 36 numbers of a Hermitian block. The diagonal comes first."""
    return 6 + i * (11 - i) + 2 * (j - i - 1)


@ob.struct
class Diagonal:
    """Two Hermitian blocks of 6 × 6 at each site, as rows of 72 `Numbers`, times `scale`."""

    data: Any
    width: Width
    scale: float
    stride: int  # 0 if one row serves every block
    odd: int  # as in Spinors

    @property
    def lanes(self) -> int:
        return len(self.width)

    def row(self, parity: int, index: int) -> int:
        return parity * self.odd + index * self.stride

    def prefetch_quarter(self, row: int, quarter: int) -> None:
        prefetch(self.data, self.lanes, 4 * row + quarter, CLOVER_REALS // 4)

    def plus_column(self, total: Weyl, row: int, lane: int, chirality: int, j: int, z: complex, twist: float) -> Weyl:
        """total + z × column `j` of (a block + i twist), without `scale`."""
        site, first = self.numbers(row, lane), 36 * chirality
        return weyl(tuple(_plus_entry(t, site, first, i, j, z, twist) for i, t in enumerate(total.entries())))

    def numbers(self, row: int, lane: int) -> Numbers:
        return Numbers(self.data, self.lanes, CLOVER_REALS, row, lane)


@ob.func
def _plus_entry(total: complex, site: Numbers, first: int, i: int, j: int, z: complex, twist: float) -> complex:
    if i > j:
        return add_conjugate_product(total, site.pair(first + above_diagonal(j, i)), z)
    if i < j:
        return add_product(total, site.pair(first + above_diagonal(i, j)), z)
    return add_product(total, complex(site.real(first + i), twist), z)
