"""`--check`: runs the benchmark's own kernels, then compares what they hold with NumPy's evaluation from scratch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from outboard.plumbing.checks import Comparison
from outboard.qmc.bench import diffusion
from outboard.qmc.bench.nio import MESH, Crystal
from outboard.qmc.bench.reference import Reference, log_psi
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.workload import Workload

Quantities = Iterator[tuple[str, np.ndarray, np.ndarray]]  # a name, what the device found, what it should have
_SAMPLES = 8  # moves and spheres compared for each walker, since each costs NumPy a factorisation
# An orbital inherits the rounding of its position, magnified by the number of intervals across the supercell.
_EPSILONS_PER_INTERVAL = 50
# A coin toss leads through nearly singular matrices, so the inverse's error has a long tail; see docs/qmc-bench.md.
_INVERSE_TOLERANCE = 1e-5
_WITHOUT_INVERSE = ("orbitals", "Jastrow sums", "quadrature points", "kinetic energy", "non-local energy")


def worst(of_ranks: list[list[Comparison]]) -> list[Comparison]:
    """The largest error of each quantity."""
    everything = [comparison for comparisons in of_ranks for comparison in comparisons]
    names = dict.fromkeys(comparison.name for comparison in everything)
    return [max((c for c in everything if c.name == name), key=lambda c: c.error) for name in names]


def reduced(settings: BenchSettings) -> BenchSettings:
    """16 electrons about 4 ions, for one step, on devices that are too slow for the real cell."""
    crystal = Crystal((1, 1, 1), sites=2, electrons_per_ion=4)
    return replace(
        settings, crystal=crystal, walkers=min(settings.walkers, 2), steps=1, substeps=1, delay=min(settings.delay, 3),
        mesh_factor=4.5 / MESH, tile=settings.tile and 4,
    )  # fmt: skip


def host_bytes(settings: BenchSettings) -> int:
    """A copy of the table, a rearranged one if it is tiled, and a few copies of one walker's matrices."""
    return settings.table_bytes * (2 if settings.tile else 1) + 1000 * settings.orbital_count**2


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    """Relative, in the 2-norm; infinite if anything is not a number."""
    size = max(float(np.linalg.norm(np.ravel(expected))), 1e-300)
    error = float(np.linalg.norm(np.ravel(found) - np.ravel(expected))) / size
    return math.inf if math.isnan(error) else error


def _sum_beside(found: float, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sum and what it should be, each beside the size of the terms, which is the measure of its rounding."""
    return np.array([found, abs(terms).sum()]), np.array([terms.sum(), abs(terms).sum()])


def compare(workload: Workload) -> list[Comparison]:
    """Takes one more step after `workload.run()`, and checks the first and the last walker."""
    settings = workload.settings
    table = np.moveaxis(workload.table.numpy(), 0, 3)
    reference = Reference(settings.crystal, table.reshape(*table.shape[:3], -1), settings.three_body)
    walkers = [_Walker(workload, reference, w) for w in {0, settings.walkers - 1}]
    with workload.timing():
        workload.step(settings.steps, substeps=1)
    errors: dict[str, float] = {}
    for walker in walkers:
        for name, found, expected in walker.quantities():
            errors[name] = max(errors.get(name, 0), _error(found, expected))
    intervals = settings.intervals * max(settings.crystal.tiling)
    direct = _EPSILONS_PER_INTERVAL * intervals * float(np.finfo(settings.real).eps)
    tolerances = {name: direct if name in _WITHOUT_INVERSE else max(direct, _INVERSE_TOLERANCE) for name in errors}
    return [Comparison(name, error, tolerances[name]) for name, error in errors.items()]


@dataclass(frozen=True)
class _Snapshot:
    """A walker at one moment. `held` and `exact` are the device's and NumPy's Slater matrices, with derivatives."""

    positions: np.ndarray
    tallies: np.ndarray
    held: np.ndarray
    exact: np.ndarray

    @property
    def slater(self) -> np.ndarray:
        """What NumPy inverts. Rounding the orbitals to float32 moves the inverse by more than any tolerance."""
        return self.exact if self.held.dtype == np.float64 else self.held.astype(np.float64)


class _Walker:
    """One walker, on the host and in the Cartesian frame. Make it before the last step."""

    def __init__(self, workload: Workload, reference: Reference, w: int) -> None:
        self.workload, self.reference, self.w = workload, reference, w
        self.records, self.psi, self.axes = workload.records, workload.psi, workload.settings.crystal.axes
        self.before = self._snapshot()

    def _snapshot(self) -> _Snapshot:
        positions = self._cartesian(self.workload.particles.electrons[self.w].numpy())
        held = self.psi.determinants.values[self.w].numpy().reshape(2, -1, 5, len(positions) // 2)
        held[:, :, 1:4] = self.axes.T @ held[:, :, 1:4]
        return _Snapshot(positions, self.workload.tallies()[self.w], held, self.reference.slater(positions))

    def _cartesian(self, vectors: np.ndarray) -> np.ndarray:
        """[axis, ...] along the box, to [..., axis]."""
        turned: np.ndarray = np.moveaxis(vectors, 0, -1).astype(np.float64) @ self.axes
        return turned

    def quantities(self) -> Quantities:
        w, reference, now = self.w, self.reference, self._snapshot()
        for rows in (0, slice(1, 4), 4):
            yield "orbitals", now.held[:, :, rows], now.exact[:, :, rows]
        electrons = np.arange(len(now.positions))
        jastrows = np.array([reference.jastrow(now.positions, i) for i in range(len(electrons))])
        sums = np.sum([factor.sums[w].numpy() for factor in self.psi.jastrows], axis=0)
        yield "Jastrow sums", sums[0], jastrows[:, 0] + jastrows[:, 1]
        yield "Jastrow sums", self._cartesian(sums[1:4]), jastrows[:, 2:5]
        yield "Jastrow sums", sums[4], jastrows[:, 5]
        yield "inverse", self.psi.determinants.inverse[w].numpy(), np.concatenate(np.linalg.inv(now.slater[:, :, 0]).mT)
        yield "log of the wave function", now.tallies[diffusion.LOG_PSI], np.array(log_psi(now.slater, jastrows))
        found = self.records.log_derivatives[w].numpy().astype(np.float64)
        expected = reference.derivatives(now.slater, jastrows, electrons)
        yield "gradients", self._cartesian(found[:3]), expected[:, :3]
        yield "Laplacians", found[3], expected[:, 3]
        terms = -0.5 * np.concatenate(
            [found[3], found[:3].ravel() ** 2, [-2 * self.before.tallies[diffusion.KINETIC_ENERGY]]]
        )
        yield "kinetic energy", *_sum_beside(now.tallies[diffusion.KINETIC_ENERGY], terms)
        yield from self._moves(now)
        yield from self._quadrature(now)

    def _moves(self, now: _Snapshot) -> Quantities:
        """Moves from across the last sweep, most of them made while updates were queued."""
        record, reference = self.records.last_moves[self.w].numpy(), self.reference
        rows = diffusion.TRIAL, diffusion.OLD_GRADIENT, diffusion.NEW_GRADIENT
        trials, old, new = (self._cartesian(record[row : row + 3]) for row in rows)
        chosen = np.linspace(1, len(trials) - 1, _SAMPLES).astype(int)
        ratios, gradients = [], []
        for i in chosen:
            has_moved = np.arange(len(trials)) < i
            positions = np.where(has_moved[:, None], now.positions, self.before.positions)
            slater = np.where(has_moved.reshape(2, -1, 1, 1), now.slater, self.before.slater)
            ratios.append(reference.ratio(positions, slater, i, trials[i]))
            for r, a in ((positions, slater), reference.moved(positions, slater, i, trials[i])):
                gradients.append(reference.derivatives(a, reference.jastrow(r, i)[None], i[None])[0, :3])
        yield "move ratios", record[diffusion.RATIO, chosen], np.array(ratios)
        yield "move gradients", old[chosen], np.array(gradients[::2])
        # The gradient of ψ itself, since that of its logarithm divides by a ratio that may be all rounding.
        yield "move gradients", new[chosen].T * record[diffusion.RATIO, chosen], np.array(gradients[1::2]).T * ratios

    def _quadrature(self, now: _Snapshot) -> Quantities:
        spheres, reference, radius = self.workload.spheres, self.reference, self.workload.settings.radius
        _, slots, n, knots = spheres.amplitudes.shape
        used = np.arange(slots)[:, None] < spheres.counts[self.w].numpy()
        electrons, offsets = np.nonzero(used)[1], self._cartesian(spheres.offsets[self.w].numpy().swapaxes(0, 1))[used]
        distances = np.array([np.linalg.norm(reference.shortest(r - reference.ions), axis=1) for r in now.positions])
        centres, listed = now.positions[electrons] - offsets, np.zeros(distances.shape, bool)
        ions = np.array([np.linalg.norm(reference.shortest(c - reference.ions), axis=1).argmin() for c in centres], int)
        listed[electrons, ions] = True
        is_clear = abs(distances - radius) > 1e-4  # rounding may decide a pair that is at the very radius
        yield "quadrature points", listed[is_clear] + 1.0, (distances < radius)[is_clear] + 1.0
        if not len(ions):
            return
        points = self.workload.quadrature.points.positions.reshape(3, -1, slots, n, knots)[:, self.w]
        points, terms = self._cartesian(points.numpy()[:, used]), spheres.amplitudes[self.w].numpy()[used]
        own = reference.shortest(now.positions[electrons] - reference.ions[ions])
        arms, radii = points - (now.positions[electrons] - own)[:, None], distances[electrons, ions]
        # An icosahedron's vertices have the moments of the sphere itself: the second is r²/3 on each axis.
        yield "quadrature points", arms.transpose(0, 2, 1) @ arms / knots, radii[:, None, None] ** 2 / 3 * np.eye(3)
        earlier = self.before.tallies[diffusion.NONLOCAL_ENERGY]
        yield "non-local energy", *_sum_beside(now.tallies[diffusion.NONLOCAL_ENERGY], np.append(terms, earlier))
        channels = (
            diffusion.S_STRENGTH + 3 * diffusion.P_STRENGTH * np.einsum("pkx,px->pk", arms, own) / radii[:, None] ** 2
        )
        weights = (1 - (radii[:, None] / radius) ** 2) ** 2 * channels / knots
        chosen = [(p, k % knots) for k, p in enumerate(np.linspace(0, len(ions) - 1, 2 * _SAMPLES).astype(int))]
        expected = [
            weights[p, k] * reference.ratio(now.positions, now.slater, electrons[p], points[p, k]) for p, k in chosen
        ]
        yield "quadrature ratios", np.array([terms[pair] for pair in chosen]), np.array(expected)
