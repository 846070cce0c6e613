"""Spinor fields on a device, several columns at a time, and their linear algebra."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.accessors import STORED, Spinors, row_order
from outboard.lattice.fields.algebra import spinor
from outboard.lattice.fields.vectors import FieldTerm, Vectors
from outboard.lattice.geometry.lattice import Host, Lattice
from outboard.lattice.geometry.layout import Layout, layout_of, narrow_block

_CACHED_BYTES = 16 << 20
_ITEMS_FOR_A_TEAM, _LONGEST_RUN = 256, 16  # a longer run of rows would leave the first cache between layers
_PADDING = 5  # rows after each column, so that columns do not compete for the same sets of a cache


@ob.struct
class ColumnBlocks:
    """The blocks of one column. `wide_half` counts those of a parity, if they are wide."""

    columns: int
    sites: int
    wide_half: int

    def place(self, field: Spinors, column: int, index: int, lane: int, lanes: int, widest: int) -> tuple[int, int]:
        """A row and a lane. Where layouts meet, `index` counts halves of wide blocks."""
        if lanes == widest:
            return field.row(column, 0, index), lane
        if field.lanes == widest:
            return field.row(column, 0, index // 2), index % 2 * lanes + lane
        return field.row(column, 0, narrow_block(index // 2, index % 2, self.wide_half)), lane


@ob.kernel(checked=False, wraparound=False, fuse=True)
def combine(out: Spinors, terms: tuple[Any, ...], span: ColumnBlocks) -> None:
    """out = Σ terms, in the precision of the first."""
    fields = (*tuple(term.field for term in terms), out)
    lanes, widest = min(field.lanes for field in fields), max(field.lanes for field in fields)
    for column, index, lane in ob.parallel(span.columns, span.sites // lanes, lanes):
        total = fields[0].zero()
        for term in terms:
            for layer in range(term.layers):
                k = layer * span.columns + column
                weight: Any = term.factor * term.weights[k]
                weight = weight if fields[0].data.dtype == np.float64 else np.complex64(weight)
                value = term.field.load(*span.place(term.field, k, index, lane, lanes, widest))
                total = total.plus_scaled(weight, value)
        out.store(*span.place(out, column, index, lane, lanes, widest), total)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def sum_products(sums: Any, shares: Any, x: Spinors, y: Spinors, columns: int, rows: int, run: int) -> None:
    """sums[:, k] = x†y, x†x, y†y. Each lane sums a `run` of rows into `shares`, which a team then adds."""
    layers, runs = sums.shape[1] // columns, shares.shape[2] // x.lanes
    for column, share, layer, lane in ob.parallel(columns, runs, layers, x.lanes):
        k, xy, xx, yy = layer * columns + column, 0j, 0.0, 0.0
        for index in range(share * run, min(share * run + run, rows)):
            left, right = x.load(x.row(k, 0, index), lane), y.load(y.row(column, 0, index), lane)
            xy, xx, yy = (
                xy + np.complex128(left.dot(right)),
                xx + np.float64(left.norm2()),
                yy + np.float64(right.norm2()),
            )
        for n, value in enumerate((xy.real, xy.imag, xx, yy)):
            shares[k, n, share * x.lanes + lane] = value
    for k in ob.teams(sums.shape[1]):
        xy, xx, yy = 0j, 0.0, 0.0
        for at in ob.lanes(shares.shape[2]):
            xy += complex(shares[k, 0, at], shares[k, 1, at])
            xx += shares[k, 2, at]
            yy += shares[k, 3, at]
        sums[0, k], sums[1, k], sums[2, k] = xy, xx, yy


@ob.kernel(checked=False, wraparound=False)
def fill_with_noise(out: Spinors, columns: int, rows: int, seed: int) -> None:
    """One draw gives the 24 numbers of a site, with five bits each."""
    for column, index, lane in ob.parallel(columns, rows, out.lanes):
        words = ob.random.bits(seed, index * out.lanes + lane, column)
        parts = tuple(np.float32(np.int32(words[k // 6] >> 5 * (k % 6) & 31)) - 15.5 for k in range(24))
        out.store(out.row(column, 0, index), lane, spinor(tuple(complex(*parts[2 * k : 2 * k + 2]) for k in range(12))))


@dataclass(frozen=True, eq=False)
class Field(Vectors):
    """Each column has `rows` blocks: those of one parity, or of both."""

    spinors: Spinors
    layout: Layout
    precision: str
    columns: int
    rows: int

    @staticmethod
    def zeros(device: ob.Device, lattice: Lattice, precision: str, columns: int, parities: int = 1) -> "Field":
        layout = layout_of(device, lattice, precision)
        rows = parities * layout.half
        stride = rows + _PADDING
        data = device.zeros(columns * stride * 24 * layout.lanes, STORED[precision])
        scales = device.zeros(columns * stride * layout.lanes, np.float32) if precision == "half" else None
        return Field(
            Spinors(data, layout.width, scales, 0, stride, rows - layout.half), layout, precision, columns, rows
        )

    @cached_property
    def is_streamed(self) -> bool:
        """Whether it is part of an array so large that what is written has left the caches before it is read."""
        data = self.spinors.data
        return self.precision != "half" and data.size * data.dtype.itemsize > _CACHED_BYTES

    @property
    def device(self) -> ob.Device:
        return self.spinors.data.device  # type: ignore[no-any-return]

    @property
    def stored(self) -> Spinors:
        return self.spinors

    def like(self, precision: str | None = None, *, columns: int | None = None) -> "Field":
        shape = columns or self.columns, self.rows // self.layout.half
        return Field.zeros(self.device, self.layout.lattice, precision or self.precision, *shape)

    def randomise(self) -> "Field":
        """Fills it with numbers that have no structure, and are the same at every call."""
        fill_with_noise(self.spinors, self.columns, self.rows, ob.ranks().rank)
        return self

    def repeated(self, columns: int) -> "Field":
        """A view of the first column, so many times."""
        return replace(self, spinors=ob.replace(self.spinors, stride=0), columns=columns)

    def parity(self, which: int) -> "Field":
        """A view."""
        spinors = ob.replace(self.spinors, first=self.spinors.row(0, which, 0), odd=0)
        return replace(self, spinors=spinors, rows=self.layout.half)

    def part(self, first: int, count: int = 1) -> "Field":
        """A view of some columns."""
        return replace(self, spinors=ob.replace(self.spinors, first=self.spinors.row(first, 0, 0)), columns=count)

    def _combine(self, terms: tuple[FieldTerm, ...]) -> None:
        wide_half = self.layout.half * self.layout.lanes // self.layout.wide
        combine(self.spinors, terms, ColumnBlocks(self.columns, self.rows * self.layout.lanes, wide_half))

    def _sums(self, other: "Field") -> Any:
        device, items = self.device, other.columns * self.rows * self.layout.lanes
        run = min(max(items // (_ITEMS_FOR_A_TEAM * device.concurrency), 1), _LONGEST_RUN)
        shares = device.empty((self.columns, 4, -(-self.rows // run) * self.layout.lanes))
        sums = device.empty((3, self.columns), np.complex128)
        sum_products(sums, shares, self.spinors, other.spinors, other.columns, self.rows, run)
        return sums

    def _stored(self, column: int) -> Any:
        assert self.precision == "double" and self.rows == 2 * self.layout.half
        first = self.spinors.row(column, 0, 0) * 24 * self.layout.lanes
        return self.spinors.data[first : first + self.rows * 24 * self.layout.lanes].reshape(self.rows, -1)

    def upload(self, column: int, values: Host) -> None:
        """From this rank's complex128 [t, x, y, z, spin, colour]."""
        placed = values.reshape(-1, 12)[self.layout.numbers]
        order = row_order(self.spinors.data, self.layout.lanes, 24)
        self._stored(column)[...] = placed.view(np.float64).reshape(self.rows, -1).take(order, 1)

    def download(self, column: int) -> Host:
        order = row_order(self.spinors.data, self.layout.lanes, 24)
        placed = self._stored(column).numpy().take(np.argsort(order), 1).reshape(-1, 24).view(np.complex128)
        return np.asarray(placed[self.layout.places].reshape(*self.layout.lattice.local, 4, 3))
