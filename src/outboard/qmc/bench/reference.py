"""The wave function in plain NumPy, from scratch and in float64, as an oracle for the kernels.

It shares no method with them: it works in the Cartesian frame with formulas for any lattice, searches neighbouring
images for the nearest, keeps no sums, and inverts with LAPACK.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import polynomial

from outboard.qmc.bench import nio
from outboard.qmc.bench.nio import Crystal

# The four B-spline weights, as polynomials in t.
_T = polynomial.Polynomial([0, 1])
_WEIGHTS = ((1 - _T) ** 3 / 6, (3 * _T**3 - 6 * _T**2 + 4) / 6, (-3 * _T**3 + 3 * _T**2 + 3 * _T + 1) / 6, _T**3 / 6)
_DERIVATIVES = np.array([[np.pad(w.deriv(order).coef, (0, order)) for w in _WEIGHTS] for order in range(3)])


def _weights(t: np.ndarray) -> np.ndarray:
    """[order of derivative, entry, *t.shape]"""
    weights: np.ndarray = np.tensordot(_DERIVATIVES, np.stack([t**power for power in range(4)]), 1)
    return weights


def radial(r: np.ndarray, parameters: tuple[float, ...], cutoff: float, cusp: float) -> np.ndarray:
    """f, f' and f'' at each distance."""
    h = cutoff / 11
    c = np.array([parameters[1] - 2 * h * cusp, *parameters, 0, 0, 0])
    first = np.minimum(r // h, 10).astype(int)
    f = (_weights(r / h - first) * c[first + np.arange(4)[:, None]]).sum(axis=1) / h ** np.arange(3)[:, None]
    return np.where(r < cutoff, f, 0)


def _triplet_polynomials() -> dict[tuple[int, int], np.ndarray]:
    """The three-body function multiplied out in r₁ − L, r₂ − L and r₁₂, and its derivatives in r₁ and r₁₂."""
    envelope = np.array([np.pad(polynomial.polypow([nio.TRIPLET_REACH, 1], k), (3, 3 - k)) for k in range(4)])
    expanded = np.einsum("sklmn,lp,mq->skpqn", nio.triplet_coefficients(), envelope, envelope)
    return {
        (p, n): np.pad(
            polynomial.polyder(polynomial.polyder(expanded, p, axis=2), n, axis=4),
            ((0, 0), (0, 0), (0, p), (0, 0), (0, n)),
        )
        for p, n in ((0, 0), (1, 0), (2, 0), (0, 1), (0, 2), (1, 1))
    }


class Reference:
    """`table` is C[x, y, z, orbital]. Positions are Cartesian, [electron, axis]."""

    def __init__(self, crystal: Crystal, table: np.ndarray, three_body: bool) -> None:
        self.crystal, self.table = crystal, table
        self.supercell = crystal.cell * np.array(crystal.tiling)[:, None]
        self.ions = crystal.ions @ crystal.axes
        self.n = crystal.electron_count // 2
        self.triplets = _triplet_polynomials() if three_body else None

    def orbitals(self, position: np.ndarray) -> np.ndarray:
        """[value x y z Laplacian, orbital]"""
        to_fractions, intervals = np.linalg.inv(self.crystal.cell), self.table.shape[0] - 3
        u = position @ to_fractions % 1 * intervals
        x, y, z = first = np.minimum(u.astype(int), intervals - 1)
        w = _weights(u - first) * float(intervals) ** np.arange(3)[:, None, None]
        d = self.table[x : x + 4, y : y + 4, z : z + 4].astype(np.float64)
        for axis in range(3):  # each turns a leading table axis into a trailing order of derivative
            d = np.tensordot(d, w[:, :, axis], (0, 1))
        unit = np.eye(3, dtype=int)
        gradient = np.array([d[:, *unit[p]] for p in range(3)])
        hessian = np.array([[d[:, *unit[p] + unit[q]] for q in range(3)] for p in range(3)])
        laplacian = np.tensordot(to_fractions.T @ to_fractions, hessian, 2)
        return np.vstack([d[:, 0, 0, 0], to_fractions @ gradient, laplacian])

    def shortest(self, d: np.ndarray) -> np.ndarray:
        """The nearest of the eight images around each of [displacement, axis]."""
        folded = d @ np.linalg.inv(self.supercell) % 1
        images = (folded[:, None] - np.array(list(itertools.product((0, 1), repeat=3)))) @ self.supercell
        nearest: np.ndarray = images[np.arange(len(d)), (images**2).sum(axis=2).argmin(axis=1)]
        return nearest

    def _pairs(self, positions: np.ndarray, i: int) -> Iterator[tuple[np.ndarray, tuple[float, ...], float, float]]:
        for species, parameters in enumerate(nio.ION_PARAMETERS):
            yield self.ions[self.crystal.species == species], parameters, nio.ION_CUTOFF, nio.ION_CUSP
        for kind, parameters in enumerate(nio.PAIR_PARAMETERS):
            yield positions[self._partners(i, kind)], parameters, nio.PAIR_CUTOFF, nio.PAIR_CUSP

    def _partners(self, i: int, kind: int) -> np.ndarray:
        """The other electrons of like spin (kind 0) or unlike (kind 1)."""
        j = np.arange(2 * self.n)
        chosen: np.ndarray = j[(j != i) & ((j // self.n != i // self.n) == kind)]
        return chosen

    def jastrow(self, positions: np.ndarray, i: int) -> np.ndarray:
        """Of the terms of U that involve electron i: the one-body sum, the rest, and their gradient and Laplacian."""
        total = np.zeros(6)
        for k, (others, parameters, cutoff, cusp) in enumerate(self._pairs(positions, i)):
            d = self.shortest(positions[i] - others)
            r = np.linalg.norm(d, axis=1)
            f, slope, curve = radial(r, parameters, self.crystal.cutoff(cutoff), cusp)
            total[int(k >= len(nio.ION_PARAMETERS))] += f.sum()
            total[2:] += [*(slope / r) @ d, (curve + 2 * slope / r).sum()]
        if self.triplets is not None:
            total[1:] += self._triplets(positions, i, self.triplets)
        return total

    def _triplets(self, positions: np.ndarray, i: int, polynomials: dict[tuple[int, int], np.ndarray]) -> np.ndarray:
        total, reach = np.zeros(5), nio.TRIPLET_REACH
        from_ions = self.shortest(positions[i] - self.ions)
        for a, kind in itertools.product(np.flatnonzero(np.linalg.norm(from_ions, axis=1) < reach), (0, 1)):
            own, others = from_ions[a], self.shortest(positions[self._partners(i, kind)] - self.ions[a])
            others = others[np.linalg.norm(others, axis=1) < reach]
            r2, r12 = np.linalg.norm(others, axis=1), np.linalg.norm(own - others, axis=1)
            r1 = np.full_like(r2, np.linalg.norm(own))
            if not len(others):
                continue
            powers = polynomial.polyvander3d(r1 - reach, r2 - reach, r12, (6, 6, 3))
            f = {orders: powers @ c[self.crystal.species[a], kind].ravel() for orders, c in polynomials.items()}
            gradient = (f[1, 0] / r1).sum() * own + (f[0, 1] / r12) @ (own - others)
            cosine = (own - others) @ own / (r1 * r12)
            laplacian = f[2, 0] + 2 * f[1, 0] / r1 + f[0, 2] + 2 * f[0, 1] / r12 + 2 * f[1, 1] * cosine
            total += [f[0, 0].sum(), *gradient, laplacian.sum()]
        return total

    def slater(self, positions: np.ndarray) -> np.ndarray:
        """[spin, electron, value x y z Laplacian, orbital]"""
        return np.array([self.orbitals(position) for position in positions]).reshape(2, self.n, 5, self.n)

    def derivatives(self, slater: np.ndarray, jastrows: np.ndarray, electrons: np.ndarray) -> np.ndarray:
        """[electron, x y z Laplacian] of log |ψ|, given `jastrow` for each of those electrons."""
        spins, rows = np.divmod(electrons, self.n)
        shares = np.einsum("ikj,ij->ik", slater[spins, rows, 1:], np.linalg.inv(slater[:, :, 0])[spins, :, rows])
        shares[:, 3] -= (shares[:, :3] ** 2).sum(axis=1)
        total: np.ndarray = shares - jastrows[:, 2:]
        return total

    def moved(self, positions: np.ndarray, slater: np.ndarray, i: int, to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the positions and of `slater`, with electron i elsewhere."""
        positions, slater = positions.copy(), slater.copy()
        positions[i], slater[i // self.n, i % self.n] = to, self.orbitals(to)
        return positions, slater

    def ratio(self, positions: np.ndarray, slater: np.ndarray, i: int, to: np.ndarray) -> float:
        """ψ with electron i moved, over ψ."""
        new_positions, new_slater = self.moved(positions, slater, i, to)
        signs, logs = np.linalg.slogdet(np.array([matrices[i // self.n, :, 0] for matrices in (slater, new_slater)]))
        change = self.jastrow(new_positions, i)[:2].sum() - self.jastrow(positions, i)[:2].sum()
        return float(signs.prod() * np.exp(logs[1] - logs[0] - change))


def log_psi(slater: np.ndarray, jastrows: np.ndarray) -> float:
    """Given `Reference.jastrow` for every electron. A term with two electrons appears there twice."""
    return float(np.linalg.slogdet(slater[:, :, 0])[1].sum() - jastrows[:, 0].sum() - jastrows[:, 1].sum() / 2)
