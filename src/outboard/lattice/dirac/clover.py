"""The site-diagonal part of the operator, A(x), and its inverse on the odd sites. They are built in double precision.

    F(μ, ν) = (Q − Q†) / 8, with Q the four plaquettes at x;  f(μ, ν) = (i/4) Σ sin of the U(1) ones
    P = (i/2) Σ_{μ<ν} σ(μ, ν) ⊗ (csw F + u1csw charge f)
    A = M(t) + P,  or  M(t) exp(P / (4 + m0))

Loop bounds such as `six` are arguments because constants would unroll, and take seconds to compile.
"""

import math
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
from outboard.lattice.fields.algebra import add_product, squared
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import PLANES, Box, Connection
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import Layout, Width, layout_of, narrow_block
from outboard.lattice.settings import Quark

_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
GAMMA = np.array([np.kron([[0, -1], [-1, 0]], np.eye(2)), *(np.kron([[0, -1j], [1j, 0]], s) for s in _PAULI)])
_LARGEST_EXPONENT = 8.0  # beyond it, the terms of the series cancel too many digits
_LARGEST_INVERSE = 1e12  # times 1 / (4 + m0)


@ob.func
def _add(site: Numbers, k: int, value: float) -> None:
    """No other item has the element, which the compiler cannot prove, so `+=` would be atomic."""
    site.put(k, site.real(k) + value)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def field_strength(
    term: Diagonal, field: Connection, sites: Any, spin: Any, csw: float, u1csw: float, four: int
) -> None:
    """Adds P to `term`. `spin[μ, ν, chirality]` is a 2 × 2 block of (i/2) σ(μ, ν)."""
    lanes = term.lanes
    for block, lane in ob.parallel(len(sites) // lanes, lanes):
        site, q = int(sites[block * lanes + lane]), ob.local((3, 3), np.complex128)
        for nu in range(four):
            for mu in range(nu):
                first, second, sines = 2 * mu, 2 * nu, 0.0
                for leaf in range(four):
                    for k, z in enumerate(field.walk(site, first, second, four).entries()):
                        q[k // 3, k % 3] = q[k // 3, k % 3] + z if leaf else z
                    if u1csw != 0:
                        sines += math.sin(field.flux(site, first, second, four))
                    first, second = second, first ^ 1
                for row in range(3 * four):
                    chirality, i = divmod(row, 6)
                    for j in range(i, 6):
                        f = (q[i % 3, j % 3] - q[j % 3, i % 3].conjugate()) * (csw / 8)
                        f += complex(0.0, sines * (u1csw / 4 if i % 3 == j % 3 else 0.0))
                        entry, k = spin[mu, nu, chirality, i // 3, j // 3] * f, i if i == j else above_diagonal(i, j)
                        _add(term.numbers(block, lane), 36 * chirality + k, entry.real)
                        if i < j:
                            _add(term.numbers(block, lane), 36 * chirality + k + 1, entry.imag)


@ob.func
def _read(a: Any, site: Numbers, first: int, six: int) -> None:
    for i in range(six):
        a[i, i] = site.real(first + i)
        for j in range(i + 1, six):
            a[i, j] = site.pair(first + above_diagonal(i, j))
            a[j, i] = a[i, j].conjugate()


@ob.func
def _write(site: Numbers, first: int, a: Any, six: int) -> None:
    for i in range(six):
        site.put(first + i, a[i, i].real)
        for j in range(i + 1, six):
            site.put_pair(first + above_diagonal(i, j), a[i, j])


@ob.func
def _multiply(out: Any, a: Any, b: Any, factor: float, shift: Any, six: int) -> None:
    """out = factor a b + shift, where a and b commute, so that it is Hermitian."""
    for i in range(six):
        for j in range(i, six):
            total = np.complex128(0)
            for k in range(six):
                total = add_product(total, a[i, k], b[k, j])  # type: ignore[assignment]
            out[j, i] = (total * factor).conjugate()
            out[i, j] = total * factor
        out[i, i] += shift


@ob.kernel(checked=False, wraparound=False, fuse=True)
def complete(term: Diagonal, masses: Any, alive: Any, order: int, mass: float, six: int) -> None:
    """Turns P into A, with `order` terms of the exponential unless that is 0. Where quarks vanish, P is dropped."""
    lanes = term.lanes
    for half_block, lane in ob.parallel(2 * len(masses) // lanes, lanes):
        site, first, place = term.numbers(half_block // 2, lane), half_block % 2 * 36, half_block // 2 * lanes + lane
        p, series = ob.local((6, 6), np.complex128), ob.local((2, 6, 6), np.complex128)
        for k in range(six * six):
            site.put(first + k, site.real(first + k) * alive[place])
        if order == 0:
            for i in range(six):
                _add(site, first + i, masses[place])
        else:
            _read(p, site, first, six)
            for done in range(order + 1):  # Horner's rule, from a product with 0
                n = order + 1 - done
                _multiply(series[(n + 1) % 2], p, series[n % 2], 1 / (n * mass), masses[place], six)
            _write(site, first, series[0], six)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def invert(out: Any, data: Any, width: Width, twist: float, six: int) -> None:
    """A⁻¹, or with a twist (A² + twist²)⁻¹, by Gauss-Jordan elimination."""
    lanes = len(width)
    for half_block, lane in ob.parallel(len(out) // (36 * lanes), lanes):
        site, first = Numbers(data, lanes, CLOVER_REALS, half_block // 2, lane), half_block % 2 * 36
        given, a = ob.local((6, 6), np.complex128), ob.local((6, 6), np.complex128)
        _read(a if twist == 0 else given, site, first, six)
        if twist != 0:
            _multiply(a, given, given, 1.0, twist * twist, six)
        for k in range(six):
            reciprocal = a[k, k].conjugate() / squared(a[k, k])
            a[k, k] = 1
            for j in range(six):
                a[k, j] *= reciprocal
            for i in range(six):
                if i != k:
                    factor = -a[i, k]
                    a[i, k] = 0
                    for j in range(six):
                        a[i, j] = add_product(a[i, j], factor, a[k, j])
        _write(ob.replace(site, data=out), first, a, six)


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


def build(gauge: Gauge, quark: Quark, rimmed: tuple[Box, Host, Host]) -> Diagonal:
    device, masses, u1csw = gauge.device, _masses(gauge, quark), quark.u1csw * quark.charge
    layout = layout_of(device, gauge.lattice, "double")
    if not quark.csw and not u1csw and (masses == quark.mass).all():
        return uniform(device, layout.width, quark.mass)
    order = _series_order(quark) if quark.clover == "exponential" else 0
    term = Diagonal(device.zeros(2 * layout.half * CLOVER_REALS * layout.lanes), layout.width, 1.0, 1, layout.half)
    spin = np.zeros((4, 4, 2, 2, 2), complex)
    for mu, nu in PLANES:
        product = -0.5 * GAMMA[mu] @ GAMMA[nu]
        spin[mu, nu] = product[:2, :2], product[2:, 2:]
    sites = device.array(rimmed[0].numbers(layout.sites))
    field_strength(term, gauge.on_device(*rimmed), sites, device.array(spin), quark.csw, float(u1csw), 4)
    times = layout.sites[0]
    complete(term, device.array(masses[times]), device.array(gauge.alive()[times], np.float64), order, quark.mass, 6)
    return term


def inverse_on(diagonal: Diagonal, parity: int, twist: float, mass: float) -> Diagonal:
    """As `invert`."""
    device, width = diagonal.data.device, diagonal.width
    if not diagonal.stride:
        return uniform(device, width, 1 / (diagonal.scale**2 + twist**2) if twist else 1 / diagonal.scale)
    odd = diagonal.data.reshape(2, -1)[parity]
    inverse = device.empty(len(odd))
    invert(inverse, odd, width, twist, 6)
    if not largest(largest_entry(inverse)) * mass < _LARGEST_INVERSE:
        raise InputError("the clover term is singular at a site; check kappa, csw and cF")
    return Diagonal(inverse, width, 1.0, 1, 0)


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
