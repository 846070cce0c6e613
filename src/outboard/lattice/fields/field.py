"""Spinor fields on a device, several columns at a time, and their linear algebra."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.lattice.fields.accessors import STORED, Spinors, row_order
from outboard.lattice.geometry.lattice import Host, Lattice
from outboard.lattice.geometry.layout import Layout, layout_of, narrow_block

_CACHED_BYTES = 16 << 20
_PADDING = 5  # rows after each column, so that columns do not compete for the same sets of a cache


@ob.struct
class Span:
    """The blocks of one column. `wide_half` counts those of a parity, if they are wide."""

    column: int
    sites: int
    wide_half: int

    def place(self, field: Spinors, index: int, lane: int, lanes: int, widest: int) -> tuple[int, int]:
        """A row and a lane. Where layouts meet, `index` counts halves of wide blocks."""
        if lanes == widest:
            return field.row(self.column, 0, index), lane
        if field.lanes == widest:
            return field.row(self.column, 0, index // 2), index % 2 * lanes + lane
        return field.row(self.column, 0, narrow_block(index // 2, index % 2, self.wide_half)), lane


@ob.kernel(checked=False, wraparound=False, fuse=True)
def combine(out: Spinors, a: complex, x: Spinors, b: complex, y: Spinors, c: complex, z: Spinors, span: Span) -> float:
    """out = a x + b y + c z, and its squared norm. A term with the factor 0 is not read, unless it is the first."""
    total, lanes, widest = np.float64(0), min(out.lanes, x.lanes, y.lanes), max(out.lanes, x.lanes, y.lanes)
    for index, lane in ob.parallel(span.sites // lanes, lanes):
        value = x.load(*span.place(x, index, lane, lanes, widest)) * a
        if b != 0:
            value = value.plus_scaled(b, y.load(*span.place(y, index, lane, lanes, widest)))
        if c != 0:
            value = value.plus_scaled(c, z.load(*span.place(z, index, lane, lanes, widest)))
        out.store(*span.place(out, index, lane, lanes, widest), value)
        total += value.norm2()
    return total


@ob.kernel(checked=False, wraparound=False, fuse=True)
def products(x: Spinors, y: Spinors, column: int, rows: int) -> tuple[Any, Any]:
    """x†y and x†x"""
    mixed, own = np.complex128(0), np.float64(0)
    for index, lane in ob.parallel(rows, x.lanes):
        left = x.load(x.row(column, 0, index), lane)
        mixed += left.dot(y.load(y.row(column, 0, index), lane))
        own += left.norm2()
    return mixed, own


@dataclass(frozen=True)
class Field:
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

    @cached_property
    def _spans(self) -> list[Span]:
        wide_half = self.layout.half * self.layout.lanes // self.layout.wide
        return [Span(k, self.rows * self.layout.lanes, wide_half) for k in range(self.columns)]

    def like(self, precision: str | None = None) -> "Field":
        """A new field of zeros."""
        parities = self.rows // self.layout.half
        device, lattice = self.spinors.data.device, self.layout.lattice
        return Field.zeros(device, lattice, precision or self.precision, self.columns, parities)

    def noise(self) -> "Field":
        """A fixed field with no structure, the same in every column."""
        device, pool = self.spinors.data.device, np.random.default_rng(ob.ranks().rank).integers(-999, 1000, 65_537)
        data = device.array(np.resize(pool.astype(STORED[self.precision]), self.rows * 24 * self.layout.lanes))
        scales = device.array(np.ones(self.rows * self.layout.lanes, np.float32)) if self.precision == "half" else None
        return replace(self, spinors=ob.replace(self.spinors, data=data, scales=scales, first=0, stride=0))

    def parity(self, which: int) -> "Field":
        """A view."""
        spinors = ob.replace(self.spinors, first=self.spinors.row(0, which, 0), odd=0)
        return replace(self, spinors=spinors, rows=self.layout.half)

    def part(self, first: int, count: int = 1) -> "Field":
        """A view of some columns."""
        return replace(self, spinors=ob.replace(self.spinors, first=self.spinors.row(first, 0, 0)), columns=count)

    def assign(self, *terms: tuple[Any, "Field"], only: Iterable[int] | None = None) -> Host:
        """Become the sum of up to three terms, each with a factor, or one for each column.

        Returns this rank's share of the squared norms. Only the first term may differ in precision from the others.
        """
        (a, x), (b, y), (c, z) = (*terms, (0, terms[-1][1]), (0, terms[-1][1]))[:3]
        factors = [
            f.astype(complex).tolist() if isinstance(f, np.ndarray) else [complex(f)] * self.columns for f in (a, b, c)
        ]
        norms = np.zeros(self.columns)
        for k in range(self.columns) if only is None else map(int, only):
            a, b, c = (each[k] for each in factors)
            norms[k] = combine(self.spinors, a, x.spinors, b, y.spinors, c, z.spinors, self._spans[k])
        return norms

    def dot(self, other: "Field", only: Iterable[int] | None = None) -> tuple[Host, Host]:
        """self† other and self† self over all ranks, for each column."""
        sums = np.zeros((2, self.columns), complex)
        for k in range(self.columns) if only is None else map(int, only):
            sums[:, k] = products(self.spinors, other.spinors, k, self.rows)
        mixed, own = summed(sums)
        return mixed, own.real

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
