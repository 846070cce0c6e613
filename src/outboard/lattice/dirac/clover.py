"""The site-diagonal part of the operator, A(x), and its inverse. They are built in double precision.

    P = (i/2) Σ_{μ<ν} σ(μ, ν) ⊗ (csw F + u1csw charge f)
    A = M(t) + P,  or  M(t) exp(P / (4 + m0))

Each is two Hermitian blocks. A slab of sites at a time is worked on as matrices [site, chirality, row, column].
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import largest
from outboard.errors import InputError
from outboard.lattice.fields.accessors import (
    CLOVER_REALS,
    FULL_SCALE,
    STORED,
    Diagonal,
    Numbers,
    above_diagonal,
    rounded,
    row_order,
)
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import PLANES, RimmedSites
from outboard.lattice.gauge.strength import strengths
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import Layout, Width, layout_of, narrow_block
from outboard.lattice.settings import Quark

_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
GAMMA = np.array([np.kron([[0, -1], [-1, 0]], np.eye(2)), *(np.kron([[0, -1j], [1j, 0]], s) for s in _PAULI)])
_LARGEST_EXPONENT = 8.0  # beyond it, the terms of the series cancel too many digits
_LARGEST_INVERSE = 1e12  # times 1 / (4 + m0)

_SLAB = 4096  # sites


@ob.kernel(checked=False, wraparound=False, fuse=True)
def pauli_term(p: Any, sigma: Any, f: Any) -> None:
    """P = Σ sigma[plane] ⊗ f[plane]"""
    for chirality, i, j, n in ob.parallel(2, 6, 6, len(p)):
        p[n, chirality, i, j] = sum(sigma[k, chirality, i // 3, j // 3] * f[k, i % 3, j % 3, n] for k in range(6))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def store_blocks(out: Diagonal, first: int, shifts: Any, factors: Any, matrices: Any) -> None:
    """shift + factor × matrix, from the row `first` on."""
    for row, chirality, i, lane in ob.parallel(len(matrices) // out.lanes, 2, 6, out.lanes):
        site, n = out.numbers(first + row, lane), row * out.lanes + lane
        site.put(36 * chirality + i, shifts[n] + factors[n] * matrices[n, chirality, i, i].real)
        for j in range(i + 1, 6):
            site.put_pair(36 * chirality + above_diagonal(i, j), factors[n] * matrices[n, chirality, i, j])


@ob.kernel(checked=False, wraparound=False, fuse=True)
def load_blocks(matrices: Any, given: Diagonal, first: int, twist: float) -> None:
    """matrix = block + i twist"""
    for row, chirality, i, lane in ob.parallel(len(matrices) // given.lanes, 2, 6, given.lanes):
        site, n = given.numbers(first + row, lane), row * given.lanes + lane
        matrices[n, chirality, i, i] = complex(site.real(36 * chirality + i), twist)
        for j in range(i + 1, 6):
            z = site.pair(36 * chirality + above_diagonal(i, j))
            matrices[n, chirality, i, j], matrices[n, chirality, j, i] = z, z.conjugate()


@ob.kernel(checked=False, wraparound=False, fuse=True)
def largest_entry(data: Any) -> float:
    size = 0.0
    for i in ob.parallel(len(data)):
        size = max(size, abs(data[i]))
    return size


@ob.kernel(checked=False, wraparound=False, fuse=True)
def convert(out: Any, width: Width, given: Diagonal, factor: float, wide_half: int, numbers: int) -> None:
    data, lanes, wide = given.data, given.lanes, len(width)
    for block, which, lane in ob.parallel(len(data) // (numbers * wide), wide // lanes, lanes):
        row = block if wide == lanes else narrow_block(block, which, wide_half)
        for k in range(numbers):
            value, site = given.numbers(row, lane).real(k), Numbers(out, wide, numbers, block, which * lanes + lane)
            site.put(k, rounded(value * factor) if out.dtype == np.int16 else value)


def _masses(gauge: Gauge, quark: Quark) -> Host:
    """M(t)"""
    masses = np.full(gauge.lattice.extents[0], quark.mass)
    if gauge.boundary != "periodic":
        own = quark.cf_prime if gauge.boundary == "open-sf" else None
        masses[1] += quark.cf - 1
        masses[-2 if gauge.boundary == "open" else -1] += (quark.cf if own is None else own) - 1
    return masses


def _series_order(quark: Quark) -> int:
    """Enough terms for double precision, from |P| ≤ 3 |csw| + 3 |u1csw charge|."""
    bound = 3 * (abs(quark.csw) + abs(quark.u1csw * quark.charge)) / quark.mass
    if bound > _LARGEST_EXPONENT:
        raise InputError(f"the exponential clover term may reach exp({bound:.3g}); lower csw or kappa")
    return next(n for n in range(1, 100) if bound ** (n + 1) / math.factorial(n + 1) < 1e-17)


def uniform(device: ob.Device, width: Width, value: float, precision: str = "double") -> Diagonal:
    """A multiple of the unit matrix."""
    data = device.empty(CLOVER_REALS * len(width), STORED[precision])
    data[...] = row_order(data, len(width), CLOVER_REALS) % 36 < 6
    return Diagonal(data, width, value, 0, 0)


def _slabs(device: ob.Device, rows: int, lanes: int) -> Iterator[tuple[int, slice, Any]]:
    """Each one's first row, its places, and room for its matrices."""
    size = _SLAB * max(device.concurrency // 16, 1) // lanes
    for first in range(0, rows, size):
        count = min(size, rows - first) * lanes
        yield first, slice(first * lanes, first * lanes + count), device.empty((count, 2, 6, 6), np.complex128)


def _exponential_less_one(p: Any, mass: float, order: int) -> Any:
    """E = exp(X) − 1 for X = P / mass, by Horner's rule: E ← (X + X E) / n."""
    series = p.device.zeros(p.shape, p.dtype)
    for n in range(order, 0, -1):
        series = ob.linalg.matmul(p, series, out=p.device.array(p), alpha=1 / (n * mass), beta=1 / (n * mass))
    return series


def build(gauge: Gauge, quark: Quark, rimmed: tuple[RimmedSites, Host, Host]) -> Diagonal:
    """Where quarks vanish, P is dropped."""
    device, masses, u1csw = gauge.device, _masses(gauge, quark), quark.u1csw * quark.charge
    layout = layout_of(device, gauge.lattice, "double")
    if not quark.csw and not u1csw and (masses == quark.mass).all():
        return uniform(device, layout.width, quark.mass)
    order = _series_order(quark) if quark.clover == "exponential" else 0
    term = Diagonal(device.empty(2 * layout.half * CLOVER_REALS * layout.lanes), layout.width, 1.0, 1, layout.half)
    products = np.array([-0.5 * GAMMA[mu] @ GAMMA[nu] for mu, nu in PLANES])
    sigma = device.array(np.stack([products[:, :2, :2], products[:, 2:, 2:]], axis=1))
    field, sites = gauge.on_device(*rimmed), device.array(rimmed[0].numbers(layout.sites))
    shifts, factors = (
        device.array(each[layout.sites[0]]) for each in (masses, gauge.alive() * (masses if order else 1.0))
    )
    for first, places, p in _slabs(device, 2 * layout.half, layout.lanes):
        pauli_term(p, sigma, strengths(field, sites[places], quark.csw, float(u1csw)))
        matrices = _exponential_less_one(p, quark.mass, order) if order else p
        store_blocks(term, first, shifts[places], factors[places], matrices)
    return term


def inverse_on(diagonal: Diagonal, parity: int, twist: float, mass: float) -> Diagonal:
    """A⁻¹ on one parity, or with a twist (A² + twist²)⁻¹, which is the inverse of (A + i twist) (A − i twist)."""
    device, width, lanes = diagonal.data.device, diagonal.width, diagonal.lanes
    if not diagonal.stride:
        return uniform(device, width, 1 / (diagonal.scale**2 + twist**2) if twist else 1 / diagonal.scale)
    inverse, size = Diagonal(device.empty(len(diagonal.data) // 2), width, 1.0, 1, 0), math.inf
    zeros, ones = (device.array(np.full(diagonal.odd * lanes, value)) for value in (0.0, 1.0))
    with suppress(np.linalg.LinAlgError):
        for first, places, a in _slabs(device, diagonal.odd, lanes):
            load_blocks(a, diagonal, diagonal.row(parity, first), twist)
            if twist:
                load_blocks(adjoint := device.empty(a.shape, a.dtype), diagonal, diagonal.row(parity, first), -twist)
                a = ob.linalg.matmul(a, adjoint)
            store_blocks(inverse, first, zeros[places], ones[places], ob.linalg.inv(a))
        size = largest_entry(inverse.data)
    if not largest(size) * mass < _LARGEST_INVERSE:
        raise InputError("the clover term is singular at a site; check kappa, csw and cF")
    return inverse


def in_precision(diagonal: Diagonal, precision: str, layout: Layout) -> Diagonal:
    """From double precision, into `layout`."""
    if precision == "double":
        return diagonal
    if not diagonal.stride:
        return uniform(diagonal.data.device, layout.width, diagonal.scale, precision)
    scale = (largest_entry(diagonal.data) or 1.0) / FULL_SCALE if precision == "half" else 1.0
    data = diagonal.data.device.empty(len(diagonal.data), STORED[precision])
    convert(data, layout.width, diagonal, 1 / scale, layout.half, CLOVER_REALS)
    return Diagonal(data, layout.width, float(scale), 1, layout.half if diagonal.odd else 0)
