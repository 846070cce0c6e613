"""The density, g(r), S(k) and the dipole: what is summed for each, and what its means stand for."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.errors import InputError
from outboard.qmc.observables import sampling
from outboard.qmc.observables.series import GroupedSums
from outboard.qmc.system.geometry import lattice_of
from outboard.qmc.system.model import System
from outboard.qmc.system.particles import Particles

NAMES = "density", "gr", "sk", "dipole"
_SPACING, _MARGIN = 0.25, 4.0  # bohr between the points of a density, and around a molecule
_USUAL_POINTS, _MAX_POINTS = 2**17, 2**21
_PAIR_BIN, _PAIR_REACH = 0.1, 10.0  # bohr
_WAVES = 200  # in a cell, and then to the end of a shell
_FLAT = 0.9  # an S(k) that says nothing of its limit at k = 0


@dataclass(frozen=True)
class Observable:
    """One of a result's observables. See docs/qmc.md#observables.

    Attributes:
        points: Positions, distances, wave vectors or axes.
        value, error: At each point. After DMC, `value` is twice the mixed estimate less that of VMC.
        mixed, mixed_error: DMC's mixed estimate, or None.
    """

    points: np.ndarray
    value: np.ndarray
    error: np.ndarray
    mixed: np.ndarray | None = None
    mixed_error: np.ndarray | None = None


class Estimator(ABC):
    shape: tuple[int, ...]  # of its sums
    points: np.ndarray

    @abstractmethod
    def launch(self, particles: Particles, weights: ob.Array, sums: ob.Array) -> tuple[Any, tuple[Any, ...]]: ...

    @abstractmethod
    def value(self, means: np.ndarray) -> np.ndarray: ...


class Density(Estimator):
    """Electrons per cubic bohr, as the mean over the box about each point. A supercell is folded into one cell."""

    def __init__(self, system: System, spacing: float | None) -> None:
        self._system, cell = system, system.lattice if system.primitive is None else system.primitive
        self._box = np.diag(np.ptp(system.positions, axis=0) + 2 * _MARGIN) if cell is None else cell
        self._corner = system.positions.min(0) - _MARGIN if cell is None else np.zeros(3)
        lengths = np.linalg.norm(self._box, axis=1)
        counts = np.ceil(lengths / (spacing or max(_SPACING, (lengths.prod() / _USUAL_POINTS) ** (1 / 3))))
        if counts.prod() > _MAX_POINTS:
            raise InputError(f"--grid-spacing {spacing} gives more than {_MAX_POINTS:,} points. Use a wider one.")
        self.shape = tuple(counts.astype(int).tolist())
        self.points = self._corner + (np.moveaxis(np.indices(self.shape), 0, -1) + 0.5) / counts @ self._box
        self.steps = self._box / counts[:, None]

    def launch(self, particles: Particles, weights: ob.Array, sums: ob.Array) -> tuple[Any, tuple[Any, ...]]:
        grid = lattice_of(self._box), Vec(*self._corner.tolist()), self._system.lattice is not None
        return sampling.add_density, (particles, weights, *grid, sums)

    def value(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(means / (abs(np.linalg.det(self.steps)) * self._system.cells))


class PairCorrelation(Estimator):
    """[all, parallel or antiparallel, r]: pairs per cubic bohr; in a cell, over that of independent, even electrons."""

    def __init__(self, system: System) -> None:
        self._reach, up, down = min(_PAIR_REACH, system.inscribed_radius), system.up, system.down
        edges = np.linspace(0, self._reach, math.ceil(self._reach / _PAIR_BIN) + 1)
        self.points, self.shape = (edges[1:] + edges[:-1]) / 2, (2, len(edges) - 1)
        pairs = np.maximum(0.5, [(up + down) ** 2 / 2, (up**2 + down**2) / 2, up * down])[:, None]
        self._norms = 4 / 3 * np.pi * np.diff(edges**3) * (1 if system.lattice is None else pairs / system.volume)

    def launch(self, particles: Particles, weights: ob.Array, sums: ob.Array) -> tuple[Any, tuple[Any, ...]]:
        return sampling.add_pairs, (particles, weights, self._reach, sums)

    def value(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(np.array([means.sum(0), *means]) / self._norms)


class StructureFactor(Estimator):
    """S(k) = (⟨|ρ(k)|²⟩ − |⟨ρ(k)⟩|²) / N, at a cell's shortest waves, or along each axis for a molecule.

    Unless it `is_whole`, a cell has only the `lowest` waves: the fewest shells that point in three directions.
    """

    def __init__(self, system: System, is_whole: bool) -> None:
        self._system = system
        self.points = (0.25 * np.arange(1, 33)[:, None, None] * np.eye(3)).reshape(-1, 3)
        if system.lattice is not None:
            numbers = np.array(list(itertools.product(range(-8, 9), repeat=3)))
            waves = numbers[len(numbers) // 2 + 1 :] @ (2 * np.pi * np.linalg.inv(system.lattice).T)
            waves = waves[np.argsort(np.linalg.norm(waves, axis=1).round(8), stable=True)]
            sizes = np.linalg.norm(waves, axis=1)
            third = next(k for k in range(len(waves)) if np.linalg.matrix_rank(waves[: k + 1], 1e-8) == 3)
            self.lowest, most = np.searchsorted(sizes, sizes[[third, max(third, _WAVES)]] + 1e-6)
            self.points = waves[: most if is_whole else self.lowest]
        self.shape = 3, len(self.points)

    def launch(self, particles: Particles, weights: ob.Array, sums: ob.Array) -> tuple[Any, tuple[Any, ...]]:
        return sampling.add_waves, (particles, weights, sums.device.array(self.points.T), sums)

    def value(self, means: np.ndarray) -> np.ndarray:
        return np.asarray((means[2] - means[0] ** 2 - means[1] ** 2) / self._system.electrons)

    def correction(self, means: np.ndarray) -> np.ndarray:
        """The potential energy that the missing wave k = 0 holds, 2π n α, where S(k) = 1 − exp(−α k²) at the lowest.

        This is the leading correction of Chiesa, Ceperley, Martin and Holzmann. Beside it stands what S(k) = α k²
        gives, which is as good where the waves are long enough. Both are NaN if they are far too short.
        """
        s, squares = self.value(means)[: self.lowest], (self.points[: self.lowest] ** 2).sum(1)
        if s.max() > _FLAT:
            return np.full(2, np.nan)
        alphas = np.mean([-np.log1p(-s), s] / squares, axis=1)
        return np.asarray(2 * np.pi * self._system.electrons / self._system.volume * alphas)


class Dipole(Estimator):
    """Of the ions and electrons about the origin, in atomic units."""

    def __init__(self, system: System) -> None:
        self.shape, self.points, self._ions = (3,), np.eye(3), system.charges @ system.positions

    def launch(self, particles: Particles, weights: ob.Array, sums: ob.Array) -> tuple[Any, tuple[Any, ...]]:
        return sampling.add_positions, (particles, weights, sums)

    def value(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(self._ions - means)


def names_for(system: System, wanted: str | Sequence[str] | None) -> tuple[str, ...]:
    """From a user's list, or text with commas."""
    words = wanted.replace(",", " ").lower().split() if isinstance(wanted, str) else list(wanted or ())
    if unknown := [word for word in words if word not in (*NAMES, "all")]:
        raise InputError(f"--observables has no {unknown[0]!r}. Give all, or some of {','.join(NAMES)}.")
    possible = [name for name in NAMES if name != "dipole" or system.lattice is None]
    if "dipole" in words and "dipole" not in possible:
        raise InputError("--observables dipole is for a molecule: a periodic cell has no dipole. Leave it out.")
    return tuple(name for name in possible if name in words or "all" in words)


class Estimators:
    """Those that a run measures, with their sums side by side. A cell always has S(k), for its correction."""

    def __init__(self, system: System, names: Sequence[str] = (), spacing: float | None = None) -> None:
        self.system, self.names = system, names
        self.each: dict[str, Any] = {"density": Density(system, spacing)} if "density" in names else {}
        self.each |= {"gr": PairCorrelation(system)} if "gr" in names else {}
        self.each |= {"sk": StructureFactor(system, "sk" in names)} if "sk" in names or system.volume < np.inf else {}
        self.each |= {"dipole": Dipole(system)} if "dipole" in names else {}
        edges = np.cumsum([0, *(math.prod(each.shape) for each in self.each.values())]).tolist()
        self._places, self.size = dict(zip(self.each, map(slice, edges, edges[1:]), strict=True)), edges[-1]

    def _own(self, name: str, sums: Any) -> Any:
        return sums[self._places[name]].reshape(self.each[name].shape)

    def launches(self, particles: Particles, weights: ob.Array, sums: ob.Array) -> list[tuple[Any, tuple[Any, ...]]]:
        return [each.launch(particles, weights, self._own(name, sums)) for name, each in self.each.items()]

    def observable(self, name: str, series: GroupedSums, variational: GroupedSums) -> Observable:
        def estimate(of: GroupedSums) -> tuple[np.ndarray, np.ndarray]:
            return of.estimate(lambda means: self.each[name].value(self._own(name, means)))

        found = Observable(self.each[name].points, *estimate(series))
        if not variational.blocks:
            return found
        value, error = estimate(variational)
        extrapolated = replace(found, value=2 * found.value - value, error=np.hypot(2 * found.error, error))
        return replace(extrapolated, mixed=found.value, mixed_error=found.error)

    def correction(self, series: GroupedSums) -> tuple[float, float] | tuple[None, None]:
        """For finite size, with an error that covers the noise and the choice of a model for S(k)."""
        if self.system.lattice is None or len(series.groups) < 2:
            return None, None
        value, error = series.estimate(lambda means: self.each["sk"].correction(self._own("sk", means)))
        total = float(np.hypot(error[0], value[0] - value[1]))
        return (float(value[0]), total) if math.isfinite(total) else (None, None)
