"""Fields on the coarse lattice, in single precision: [column, row, real or imaginary, component]."""

from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.algebra import add_product, conjugate_product, squared
from outboard.lattice.fields.vectors import FieldTerm, Vectors

ZERO: Any = np.complex64(0)
LANES = 8  # the components of a row are a multiple of it


@ob.func
def load(data: Any, column: int, row: int, i: int) -> complex:
    return complex(data[column, row, 0, i], data[column, row, 1, i])


@ob.func
def store(data: Any, column: int, row: int, i: int, value: complex) -> None:
    data[column, row, 0, i], data[column, row, 1, i] = value.real, value.imag


@ob.kernel(checked=False, wraparound=False, fuse=True)
def combine(out: Any, terms: tuple[Any, ...]) -> None:
    columns, rows, _, components = out.shape
    for column, row, i in ob.parallel(columns, rows, components):
        total = ZERO
        for term in terms:
            for k in range(column, term.layers * columns, columns):
                total = add_product(total, np.complex64(term.factor * term.weights[k]), load(term.field, k, row, i))  # type: ignore[arg-type]
        store(out, column, row, i, total)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def sum_products(sums: Any, x: Any, y: Any) -> None:
    columns, rows, _, components = y.shape
    for column, layer in ob.teams(columns, len(x) // columns):
        k, xy, xx, yy = layer * columns + column, ZERO, np.float32(0), np.float32(0)
        for row, chunk, lane in ob.lanes(rows, components // LANES, LANES):
            left, right = load(x, k, row, chunk * LANES + lane), load(y, column, row, chunk * LANES + lane)
            xy += conjugate_product(left, right)
            xx += squared(left)
            yy += squared(right)
        sums[0, k], sums[1, k], sums[2, k] = xy, xx, yy


class CoarseField(Vectors):
    def __init__(self, data: Any) -> None:
        self.data, self.columns = data, len(data)

    @staticmethod
    def zeros(device: ob.Device, columns: int, rows: int, components: int) -> "CoarseField":
        """A spare row after each column keeps columns out of the same sets of a cache."""
        return CoarseField(device.zeros((columns, rows + 1, 2, components), np.float32)[:, :rows])

    @property
    def device(self) -> ob.Device:
        return self.data.device  # type: ignore[no-any-return]

    @property
    def stored(self) -> Any:
        return self.data

    def part(self, first: int, count: int = 1) -> "CoarseField":
        return CoarseField(self.data[first : first + count])

    def parity(self, which: int) -> "CoarseField":
        """A view."""
        half = self.data.shape[1] // 2
        return CoarseField(self.data[:, which * half : (which + 1) * half])

    def like(self, *, columns: int | None = None) -> "CoarseField":
        return CoarseField.zeros(self.device, columns or self.columns, self.data.shape[1], self.data.shape[3])

    def _combine(self, terms: tuple[FieldTerm, ...]) -> None:
        combine(self.data, terms)

    def _sums(self, other: "CoarseField") -> Any:
        sum_products(sums := self.device.empty((3, self.columns), np.complex128), self.data, other.data)
        return sums
