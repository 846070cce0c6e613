"""Fits a cell's orbitals to periodic cubic B-splines, by way of the Gaussians' exact Fourier transforms.

The grid that a primitive needs grows with the square of its exponent, while the volume that it reaches shrinks. So the
tightest are left out, to be evaluated directly. A spline that has a plane wave's amplitude also holds waves that are
shorter by whole turns between grid points. Their kinetic energy is the fit's error.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.plumbing import eviction, store
from outboard.qmc.system import basis
from outboard.qmc.system.geometry import Real
from outboard.qmc.system.model import Shell, System
from outboard.qmc.wavefunction.gaussians import radius_of
from outboard.qmc.wavefunction.splines import empty_table

WANTED = 1e-6  # hartree of spurious kinetic energy, for the mean orbital
SMALL_TABLE = 2**25  # bytes, under which a smaller table is no quicker
_SPACINGS = 0.8 * 0.96 ** np.arange(100)  # bohr
_BATCH = 32  # orbitals to an entry of the cache
_KIND, _VERSION = "orbital-tables", 1


@dataclass(frozen=True)
class Grid:
    """`shape` intervals along the rows of `lattice`, for the primitives with exponents up to `sharpest`."""

    lattice: np.ndarray
    shape: tuple[int, ...]
    sharpest: float


def primitives(shells: Sequence[Shell], low: float, high: float) -> list[Shell]:
    """Those with exponents above `low` and up to `high`."""
    kept = [(shell, (low < shell.exponents) & (shell.exponents <= high)) for shell in shells]
    return [replace(s, exponents=s.exponents[own], weights=s.weights[own]) for s, own in kept if own.any()]


def _tiles(system: System) -> list[tuple[Sequence[Shell], np.ndarray | None]]:
    """For each spin, or once for both: the functions of a tile, and their k-points if they are Bloch functions."""
    if system.bands:
        return [(bands.shells, bands.waves) for bands in system.bands]
    spins = (slice(system.first_down), slice(system.first_down, None)) if system.first_down else (slice(None),)
    return [([replace(s, coefficients=s.coefficients[:, own]) for s in system.shells], None) for own in spins]


def _table_shape(system: System, shape: Sequence[int]) -> tuple[int, ...]:
    if system.bands:
        return len(system.bands), *(n + 3 for n in shape), 2 * max(len(bands.waves) for bands in system.bands)
    return 1 + bool(system.first_down), *(n + 3 for n in shape), max(system.widths)


def choose_grid(system: System, real: Real) -> Grid:
    """The split of the primitives with the least time for a point, times the cube root of the table's size."""
    lattice = system.lattice if system.primitive is None else system.primitive
    assert lattice is not None
    lengths, tiles, options = np.linalg.norm(lattice, axis=1), _tiles(system), []
    exponents = np.unique(np.concatenate([shell.exponents for shell in system.shells]))
    sizes = np.geomspace(0.2, 14 * math.sqrt(exponents[-1]), 384)
    directions = np.random.RandomState(0).normal(size=(len(sizes), 3))
    g = directions * (sizes / np.linalg.norm(directions, axis=1))[:, None]
    measure = sizes**3 * math.log(sizes[1] / sizes[0]) / (2 * np.pi**2) * system.cells
    measure /= sum(shells[0].coefficients.shape[1] for shells, _ in tiles)
    turns = (abs(g @ lattice.T) + np.pi * bool(system.bands)) / (2 * np.pi)  # over the whole cell
    steps, low = (2 * np.pi) ** 2 * (np.linalg.inv(lattice) ** 2).sum(0), 0.0
    series = [np.zeros((shells[0].coefficients.shape[1], len(g)), complex) for shells, _ in tiles]
    for sharpest in exponents[np.diff(np.floor(2 * np.log2(exponents)), append=np.inf) > 0]:
        for total, (shells, _) in zip(series, tiles, strict=True):
            total += _transform(primitives(shells, low, sharpest), g)
        power, low = measure * sum((abs(total) ** 2).sum(0) for total in series), sharpest
        for spacing in _SPACINGS:
            shape = np.maximum(4, np.ceil(lengths / spacing))
            t = np.minimum(turns / shape, 0.5)
            if power @ np.where((t == 0.5).any(1), sizes**2, t**8 / (1 - t) ** 6 @ (steps * shape**2)) < WANTED:
                grid = Grid(lattice, tuple(shape.astype(int).tolist()), float(sharpest))
                size = math.prod(_table_shape(system, grid.shape)) * np.dtype(real).itemsize
                options.append(((64 + _sharp_cost(system, sharpest)) * max(size, SMALL_TABLE) ** (1 / 3), grid))
                break
        else:
            break
    if not options:
        raise InputError("even the cell's most diffuse Gaussians are too sharp for B-splines. Check the basis.")
    return min(options, key=lambda option: option[0])[1]


def _sharp_cost(system: System, sharpest: float) -> float:
    """In rows of the table, at a mean point."""
    tight = primitives(system.bands[0].shells if system.bands else system.shells, sharpest, np.inf)
    rows = sum(radius_of(s) ** 3 * (4 + len(s.coefficients) + len(s.exponents)) for s in tight)
    return 4 / 3 * math.pi * rows * system.cells / system.volume / 2 + 8 * bool(tight)


def fit(device: ob.Device, system: System, grid: Grid, real: Real) -> ob.Array:
    """A table for `Splines`, or for `Bloch` if the system has bands. It is cached if it fits half of the cache."""
    shape = _table_shape(system, grid.shape)
    if (size := math.prod(shape) * np.dtype(real).itemsize) > device.free_memory() // 2:
        raise InputError(
            f"the cell's orbitals need a table of {size / 2**30:.1f} GiB, which is over half of what {device.name} has "
            "free. Use --precision mixed, or k-points of a smaller cell."
        )
    table, is_kept = empty_table(device, shape, real), size <= eviction.limit() // 2 and not store.obstacle()
    digest = hashlib.sha256(np.hstack([grid.lattice.ravel(), *(b.waves.ravel() for b in system.bands)]).tobytes())
    name = f"{_VERSION} {system.contents} {digest.hexdigest()} {grid.shape} {grid.sharpest} {np.dtype(real)}"
    for tile, (shells, waves) in enumerate(_tiles(system)):
        count = shells[0].coefficients.shape[1]
        with store.making(_KIND, f"{name} {tile}"):
            missing = []
            for batch in _batches(count, waves):
                if kept := store.get(_KIND, f"{name} {tile} {batch}"):
                    _fill(table[tile], np.frombuffer(kept, real), batch, count)
                else:
                    missing.append(batch)
            for batch, piece in _pieces(primitives(shells, 0, grid.sharpest), waves, missing, grid, real):
                _fill(table[tile], piece, batch, count)
                if is_kept:
                    store.put(_KIND, f"{name} {tile} {batch}", piece.tobytes())
    return table


def _batches(count: int, waves: np.ndarray | None) -> list[slice]:
    """The functions of a batch share a k-point."""
    edges = [0, *([] if waves is None else np.flatnonzero(np.diff(waves, axis=0).any(1)) + 1), count]
    spans = zip(edges, edges[1:], strict=False)
    return [slice(j, int(min(j + _BATCH, stop))) for start, stop in spans for j in range(start, stop, _BATCH)]


def _fill(tile: ob.Array, piece: np.ndarray, batch: slice, count: int) -> None:
    """A piece is [real or imaginary, x, y, z, function]."""
    for part, values in enumerate(piece.reshape(-1, *tile.shape[:3], batch.stop - batch.start)):
        tile[..., part * count + batch.start : part * count + batch.stop] = values


def _pieces(
    shells: list[Shell], waves: np.ndarray | None, batches: list[slice], grid: Grid, real: Real
) -> Iterator[tuple[slice, np.ndarray]]:
    from scipy import fft

    nx, ny, nz = grid.shape
    frequencies = fft.fftfreq(nx), fft.fftfreq(ny), (fft.rfftfreq if waves is None else fft.fftfreq)(nz)
    turns = np.stack(np.meshgrid(*frequencies, indexing="ij"), -1)  # of a plane wave, from one grid point to the next
    steps = 2 * np.pi * np.linalg.inv(grid.lattice).T * np.array(grid.shape)[:, None]
    scale = 1 / (abs(np.linalg.det(grid.lattice)) * np.sinc(turns).prod(-1) ** 4)
    for group in [batches] * bool(batches) if waves is None else [[batch] for batch in batches]:
        own = [replace(s, coefficients=np.hstack([s.coefficients[:, batch] for batch in group])) for s in shells]
        series = [np.empty((b.stop - b.start, *scale.shape), np.result_type(real, np.complex64)) for b in group]
        for slab in np.array_split(np.arange(nx), min(nx, 1 + scale.size // 4096)):
            g = turns[slab].reshape(-1, 3) @ steps + (0 if waves is None else waves[group[0].start])
            found = _transform(own, g).reshape(-1, *scale[slab].shape) * scale[slab]
            for part in series:
                part[:, slab], found = found[: len(part)], found[len(part) :]
        for batch in group:
            values = (fft.irfftn if waves is None else fft.ifftn)(series.pop(0), grid.shape, norm="forward")
            parts = np.moveaxis(values[None] if waves is None else np.array([values.real, values.imag]), 1, -1)
            yield batch, np.pad(parts, [(0, 0), *[(1, 2)] * 3, (0, 0)], mode="wrap")


def _transform(shells: Sequence[Shell], g: np.ndarray) -> np.ndarray:
    """[function, wave]: ∫ φ(r) exp(−i g·r) over the cell, for wave vectors g[wave, axis]."""
    centred: dict[tuple[int, bytes, bytes], np.ndarray] = {}
    phases: dict[bytes, np.ndarray] = {}
    coefficients = np.vstack([shell.coefficients for shell in shells])
    rows, first = np.empty((len(coefficients), len(g)), complex), 0
    for shell in shells:
        if (kind := (shell.degree, shell.exponents.tobytes(), shell.weights.tobytes())) not in centred:
            centred[kind] = _centred_transform(shell, g)
        if (place := shell.centre.tobytes()) not in phases:
            phases[place] = np.exp(-1j * (g @ shell.centre))
        np.multiply(centred[kind], phases[place], out=rows[first : first + len(centred[kind])])
        first += len(centred[kind])
    return np.asarray(coefficients.T @ rows.view(coefficients.dtype)).view(complex)


def _centred_transform(shell: Shell, g: np.ndarray) -> np.ndarray:
    """[monomial, wave]. Along an axis, x^n brings a factor (−i)^n h_n, where 2α h_(n+1) = g h_n − n h_(n−1)."""
    total, squares, g = np.zeros((len(shell.coefficients), len(g))), (g * g).sum(1), g.T.copy()
    for exponent, weight in zip(shell.exponents, shell.weights, strict=True):
        plain, h = weight * (math.pi / exponent) ** 1.5 * np.exp(-squares / (4 * exponent)), [np.ones(g.shape)]
        for n in range(shell.degree):
            h.append((g * h[n] - n * h[n - 1]) / (2 * exponent))
        for m, (a, b, c) in enumerate(basis.powers(shell.degree)):
            total[m] += plain * h[a][0] * h[b][1] * h[c][2]
    return np.asarray((-1j) ** shell.degree * total)
