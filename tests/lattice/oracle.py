"""The operator as an explicit matrix, written site by site from its definition. It shares no code with outboard."""

import itertools

import numpy as np
from scipy.linalg import expm
from scipy.sparse import bsr_array

PAULI = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.array([[1, 0], [0, -1]])
ZERO, ONE = np.zeros((2, 2)), np.eye(2)
GAMMA = [np.block([[ZERO, -ONE], [-ONE, ZERO]])] + [np.block([[ZERO, -1j * s], [1j * s, ZERO]]) for s in PAULI]
GAMMA5 = GAMMA[0] @ GAMMA[1] @ GAMMA[2] @ GAMMA[3]
PLANES = list(itertools.combinations(range(4), 2))
SIGMA = np.array([0.5j * (GAMMA[mu] @ GAMMA[nu] - GAMMA[nu] @ GAMMA[mu]) for mu, nu in PLANES])


def noise(seed, *shape):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def su3(seed, shape, spread=0.25):
    q, r = np.linalg.qr(np.eye(3) + spread * noise(seed, *shape, 3, 3))
    q = q * np.sign(np.diagonal(r, axis1=-2, axis2=-1).real)[..., None, :]
    return q / np.linalg.det(q)[..., None, None] ** (1 / 3)


def random_links(size, boundary="periodic", seed=1):
    links = su3(seed, (*size, 4))
    if boundary == "open":
        links[-1, :, :, :, 0] = 0
    return links


def random_angles(size, seed=2):
    return 0.2 * noise(seed, *size, 4).real


def ordered_fields(size, cstar, seed=1):
    """Links and angles near unity, in a random gauge that obeys the boundaries. Neighbours then fit each other."""
    links, angles = su3(seed, (*size, 4), 0.2), random_angles(size, seed + 1)
    turns, phases = su3(seed + 2, size, 100), 3 * noise(seed + 3, *size).real
    for x, mu in itertools.product(np.ndindex(size), range(4)):
        y = tuple(np.mod(moved(x, mu), size))
        turn, phase = (turns[y].conj(), -phases[y]) if 1 <= mu <= cstar and y[mu] == 0 else (turns[y], phases[y])
        links[x][mu] = turns[x] @ links[x][mu] @ turn.conj().T
        angles[x][mu] += phases[x] - phase
    return links, angles


def distance(found, expected):
    return abs(found - expected).max() / abs(expected).max()


def moved(x, mu, length=1):
    return (*x[:mu], x[mu] + length, *x[mu + 1 :])


class Field:
    def __init__(self, links, angles=None, boundary="periodic", phi_prime=(0, 0), cstar=0):
        angles = np.zeros(links.shape[:5]) if angles is None else angles
        if cstar:
            links, angles = np.concatenate([links, links.conj()], 1), np.concatenate([angles, -angles], 1)
        self.links, self.angles, self.size = links, angles, links.shape[:4]
        self.boundary, self.phi, self.cstar = boundary, np.array([*phi_prime, -sum(phi_prime)]), cstar

    def inside(self, x):
        crossings = sum(x[k] // self.size[k] for k in range(2, self.cstar + 1))
        return tuple(
            n % extent for n, extent in zip(moved(x, 1, crossings * self.size[1] // 2), self.size, strict=True)
        )

    def link(self, x, mu):
        """The SU(3) matrix and the U(1) angle."""
        if x[0] == self.size[0] and "sf" in self.boundary:
            return np.diag(np.exp(1j * self.phi / self.size[mu])), 0.0
        at = (*self.inside(x), mu)
        return self.links[at], self.angles[at]

    def loop(self, x, steps):
        product, flux = np.eye(3), 0.0
        for mu, sign in steps:
            u, angle = self.link(x if sign > 0 else moved(x, mu, -1), mu)
            product, flux, x = product @ (u if sign > 0 else u.conj().T), flux + sign * angle, moved(x, mu, sign)
        return product, flux

    def plaquette(self):
        loops = (self.loop(x, [(m, 1), (n, 1), (m, -1), (n, -1)]) for x in np.ndindex(self.size) for m, n in PLANES)
        total = sum(np.trace(u).real for u, _ in loops) + 9 * np.prod(self.size[1:]) * ("sf" in self.boundary)
        return total / (18 * np.prod(self.size))

    def is_alive(self, t):
        return self.boundary == "periodic" or 0 < t < self.size[0] - (self.boundary == "open")

    def strength(self, x, mu, nu, csw, u1csw):
        steps = [(mu, 1), (nu, 1), (mu, -1), (nu, -1)]
        leaves = [self.loop(x, steps[k:] + steps[:k]) for k in range(4)]
        q = sum(u for u, _ in leaves)
        return csw * (q - q.conj().T) / 8 + u1csw * 0.25j * sum(np.sin(flux) for _, flux in leaves) * np.eye(3)

    def matrix(
        self, kappa, csw=0, cf=1, cf_prime=None, mu=0, eoflg=0, theta=(0, 0, 0), clover="standard", charge=0, u1csw=0
    ):
        """Dw, with empty rows and columns where quarks vanish."""
        blocks, columns, starts, extent = [], [], [0], self.size[0]
        for x in np.ndindex(self.size):
            if self.is_alive(x[0]):
                mass = 1 / (2 * kappa)
                if self.boundary != "periodic":
                    mass += (cf - 1) * (x[0] == 1) + ((cf_prime or cf) - 1) * (not self.is_alive(x[0] + 1))
                f = np.array([self.strength(x, *plane, csw, u1csw * charge) for plane in PLANES])
                p = 0.5j * np.einsum("pst,pab->satb", SIGMA, f).reshape(12, 12)
                a = mass * np.eye(12) + p if clover == "standard" else mass * expm(2 * kappa * p)
                blocks.append(a + 1j * mu * (not eoflg or sum(x) % 2 == 0) * np.kron(GAMMA5, np.eye(3)))
                columns.append(np.ravel_multi_index(x, self.size))
                for nu, sign in itertools.product(range(4), (1, -1)):
                    if self.is_alive((y := moved(x, nu, sign))[0]):
                        u, angle = self.loop(x, [(nu, sign)])
                        phase = np.exp(1j * (charge * angle + sign * (0, *theta)[nu] / self.size[nu]))
                        phase *= 1 if 0 <= y[0] < extent else -1
                        blocks.append(-0.5 * phase * np.kron(np.eye(4) - sign * GAMMA[nu], u))
                        columns.append(np.ravel_multi_index(self.inside(y), self.size))
            starts.append(len(blocks))
        return bsr_array((np.array(blocks), columns, starts), shape=(12 * (len(starts) - 1),) * 2)

    def living(self, psi):
        return psi * np.array([self.is_alive(t) for t in range(self.size[0])]).reshape(-1, 1, 1, 1, 1, 1)


def times(matrix, psi):
    return (matrix @ psi.ravel()).reshape(psi.shape)


def residual(matrix, psi, eta):
    return np.linalg.norm(times(matrix, psi) - eta) / np.linalg.norm(eta)
