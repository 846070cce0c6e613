"""Fits a cell's orbitals to periodic cubic B-splines, by way of the Gaussians' exact Fourier transforms."""

import math

import numpy as np

from outboard.errors import InputError
from outboard.qmc.inputs import basis
from outboard.qmc.inputs.system import Shell, System

MAX_TABLE_BYTES = 2**32
_SPACINGS = 0.3 * 0.8 ** np.arange(10)  # bohr
_WANTED, _TOLERATED = 1e-6, 1e-4  # hartree of spurious kinetic energy, for the mean orbital


def fit(system: System) -> np.ndarray:
    """A table [x, y, z, orbital] for `Splines`, on the coarsest grid that is accurate."""
    assert system.lattice is not None
    count, error = system.shells[0].coefficients.shape[1], math.inf
    for spacing in _SPACINGS:
        finer = np.maximum(4, np.ceil(np.linalg.norm(system.lattice, axis=1) / spacing)).astype(int)
        if 8 * count * np.prod(finer + 3.0) > MAX_TABLE_BYTES:
            break
        shape = tuple(finer)
        waves = np.fft.fftfreq(shape[0]), np.fft.fftfreq(shape[1]), np.fft.rfftfreq(shape[2])
        turns = np.stack(np.meshgrid(*waves, indexing="ij"), -1)  # of a plane wave, from one grid point to the next
        steps = 2 * np.pi * np.linalg.inv(system.lattice).T * finer[:, None]
        volume = abs(np.linalg.det(system.lattice))
        series = np.array([_transform(system, slab @ steps) / volume for slab in turns])
        # A spline through a plane wave also holds waves that are shorter by a whole turn. Theirs is the error.
        aliases = ((turns / (1 - abs(turns))) ** 8 * (1 - abs(turns)) ** 2) @ (steps**2).sum(1)
        error = (
            2 * volume * sum(np.einsum("xyz,xyzj,xyzj->", aliases, p, p) for p in (series.real, series.imag)) / count
        )
        if error < _WANTED:
            break
    if error > _TOLERATED:
        raise InputError(
            f"the cell's orbitals do not fit B-splines of {_SPACINGS[-1]:.2f} bohr or more in {MAX_TABLE_BYTES >> 30} "
            "GiB. All-electron cores are too sharp for them: use pseudopotentials such as ccECP, or a smaller cell."
        )
    series /= ((2 + np.cos(2 * np.pi * turns)) / 3).prod(-1)[..., None]
    table = np.fft.irfftn(series, shape, axes=(0, 1, 2), norm="forward")
    return np.pad(table, [(1, 2)] * 3 + [(0, 0)], mode="wrap")


def _transform(system: System, g: np.ndarray) -> np.ndarray:
    """[..., orbital]: ∫ φ(r) exp(−i g·r) over the cell, for wave vectors g[..., axis]."""
    centred: dict[tuple[int, bytes, bytes], np.ndarray] = {}
    phases: dict[bytes, np.ndarray] = {}
    columns = []
    for shell in system.shells:
        if (kind := (shell.degree, shell.exponents.tobytes(), shell.weights.tobytes())) not in centred:
            centred[kind] = _centred_transform(shell, g)
        if (place := shell.centre.tobytes()) not in phases:
            phases[place] = np.exp(-1j * (g @ shell.centre))[..., None]
        columns.append(centred[kind] * phases[place])
    orbitals: np.ndarray = np.concatenate(columns, -1) @ np.vstack([shell.coefficients for shell in system.shells])
    return orbitals


def _centred_transform(shell: Shell, g: np.ndarray) -> np.ndarray:
    """[..., monomial]. Along an axis, x^n brings a factor h_n, where 2α h_(n+1) = −i g h_n + n h_(n−1)."""
    total = np.zeros((*g.shape[:-1], len(shell.coefficients)), complex)
    squares = (g * g).sum(-1)
    for exponent, weight in zip(shell.exponents, shell.weights, strict=True):
        plain, h = weight * (math.pi / exponent) ** 1.5 * np.exp(-squares / (4 * exponent)), [np.ones(g.shape)]
        for n in range(shell.degree):
            h.append((-1j * g * h[n] + n * h[n - 1]) / (2 * exponent))
        for m, (a, b, c) in enumerate(basis.powers(shell.degree)):
            total[..., m] += plain * h[a][..., 0] * h[b][..., 1] * h[c][..., 2]
    return total
