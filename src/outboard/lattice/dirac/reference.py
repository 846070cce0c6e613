"""The operator in plain NumPy, straight from its formula, on a whole lattice without C* boundaries or a U(1) field."""

from typing import Any

import numpy as np

from outboard.lattice.dirac.clover import GAMMA
from outboard.lattice.gauge.loops import PLANES
from outboard.lattice.geometry.lattice import Host

GAMMA5 = np.array([1, 1, -1, -1])[:, None]


def dagger(matrices: Host) -> Host:
    return matrices.conj().swapaxes(-1, -2)


def gaussian(rng: np.random.Generator, *shape: int) -> Host:
    return rng.standard_normal((*shape, 2)).view(np.complex128)[..., 0]


def random_su3(rng: np.random.Generator, shape: tuple[int, ...], spread: float) -> Host:
    """Gaussian noise about the unit matrix, made unitary. A large `spread` approaches the Haar measure."""
    a, b = np.eye(3)[:2].reshape(2, *[1] * len(shape), 3) + spread * gaussian(rng, 2, *shape, 3)
    a /= np.linalg.norm(a, axis=-1, keepdims=True)
    b -= a * (a.conj() * b).sum(-1, keepdims=True)
    b /= np.linalg.norm(b, axis=-1, keepdims=True)
    return np.stack([a, b, np.cross(a, b).conj()], axis=-2)


def transformed(links: Host, g: Host) -> Host:
    """g(x) U(x, μ) g(x + μ)†"""
    return np.stack([g @ links[..., mu, :, :] @ dagger(np.roll(g, -1, mu)) for mu in range(4)], axis=4)


def clover_leaves(links: Host, mu: int, nu: int) -> Any:
    u, v = links[..., mu, :, :], links[..., nu, :, :]
    sides = u, np.roll(v, -1, mu), dagger(np.roll(u, -1, nu)), dagger(v)
    corners = (0, 0), (1, 0), (1, 1), (0, 1)
    loops = (sides[k] @ sides[k - 3] @ sides[k - 2] @ sides[k - 1] for k in range(4))
    return sum(np.roll(loop, corner, (mu, nu)) for loop, corner in zip(loops, corners, strict=True))


def wilson_clover(links: Host, psi: Host, kappa: float, csw: float, twist: float = 0.0) -> Host:
    """With antiperiodic quarks in time, and the standard clover term."""
    out: Host = (1 / (2 * kappa) + 1j * twist * GAMMA5) * psi
    for mu, nu in PLANES:
        q = clover_leaves(links, mu, nu)
        out += -csw / 2 * GAMMA[mu] @ GAMMA[nu] @ psi @ (q - dagger(q)).swapaxes(-1, -2) / 8
    for mu in range(4):
        w = links[..., mu, :, :].copy()
        w[-1] *= -1 if mu == 0 else 1
        out -= (np.eye(4) - GAMMA[mu]) @ np.roll(psi, -1, mu) @ w.swapaxes(-1, -2) / 2
        out -= (np.eye(4) + GAMMA[mu]) @ np.roll(psi @ w.conj(), 1, mu) / 2
    return out
