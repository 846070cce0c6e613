"""One rank's walkers on a device, and the launches that make a step. Within a block, they never return to the host."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.inputs import basis, spline_fit
from outboard.qmc.inputs.jastrow_form import Jastrow
from outboard.qmc.inputs.system import System
from outboard.qmc.jastrow import PARAMETERS, spline_coefficients
from outboard.qmc.walk import correlation, coulomb, derivatives, energy, moves, semilocal, slater
from outboard.qmc.walk.cell_orbitals import make_cell_orbitals
from outboard.qmc.walk.energy import Growth, Measured
from outboard.qmc.walk.gaussians import make_gaussians
from outboard.qmc.walk.particles import Dice, OpenSpace, Particles, lattice_of, per_walker

Launch = tuple[Any, tuple[Any, ...]]  # a kernel and its arguments
COUNTS = energy.SUMS  # in a block's totals, the counts of moves follow the sums
_PSEUDO_CORE = 2.5  # bohr times valence charge: roughly where a pseudo-atom's orbitals peak


def bytes_per_walker(system: System) -> int:
    n, most = system.electrons, max(system.up, system.down)
    return 8 * (6 * n * most + 5 * most + 24 * n + 26 * semilocal.slot_count(system) + 30 * len(system.elements) + 90)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def _clear(totals: ob.Array, weights: ob.Array) -> None:
    for w in ob.parallel(len(weights)):
        weights[w] = 1
        for k in range(len(totals)):
            totals[k, w] = 0


@ob.kernel(checked=False, wraparound=False, fuse=True)
def take_columns(out: ob.Array, source: ob.Array, columns: ob.Array) -> None:
    for k, w in ob.parallel(len(out), len(columns)):
        out[k, w] = source[k, columns[w]]


class Population:
    """Between blocks, a column of `state` is all there is to a walker: its positions, T-moves and last energy."""

    def __init__(
        self, system: System, jastrow: Jastrow | None, device: ob.Device, count: int, seed: int, first: int = 0
    ) -> None:
        self.system, self.device, self.count, self.seed, self.first = system, device, count, seed, first
        self.step = 0
        n, most = system.electrons, max(system.up, system.down)

        def rows(*shape: int) -> ob.Array:
            return per_walker(device, count, *shape)

        space: Any = OpenSpace() if system.lattice is None else lattice_of(system.lattice)
        orbitals = (
            make_gaussians(device, system)
            if system.lattice is None
            else make_cell_orbitals(device, spline_fit.fit(system), space)
        )
        self.state, self.spare, self.weights, self._totals = rows(7 * n + 1), rows(7 * n + 1), rows(), rows(COUNTS + 3)
        ions = device.array(system.positions.T), device.array(system.charges)
        self.particles = Particles(space, self.state[: 3 * n], system.up, *ions)
        self.slater = slater.Slater(
            orbitals, system.first_down, rows(n, 5, most), rows(n, most), rows(5, most), rows(2)
        )
        self.correlation = correlation.make_correlation(device, system, jastrow)
        self.measured = Measured(rows(energy.PARTS), self.state[7 * n], rows(n, 3), rows(n), rows())
        self.ion_energy = coulomb.ion_energy(system)
        self._coulomb = coulomb.make_coulomb(device, system, count)
        self._potentials = semilocal.make_potentials(device, system) if any(i.terms for i in system.ions) else None
        self._spheres, self._is_nonlocal = (
            semilocal.make_spheres(device, system, count),
            semilocal.channel_count(system),
        )
        self._cores = device.array([(1 if ion.has_cusp else _PSEUDO_CORE) / ion.charge for ion in system.ions])
        self._jumps = self.state[3 * n : 7 * n]
        self._to_parameters = np.array([spline_coefficients(1, 0, unit) for unit in np.eye(PARAMETERS)])
        self._derivatives = rows(2, 2 + len(system.elements), self._to_parameters.shape[1])

    def scatter(self) -> None:
        """Start each electron near an ion, with as many at each as the orbitals put there."""
        system, electrons = self.system, np.empty((self.system.electrons, 3, self.count))
        bounds, positions = basis.atomic_charges(system).sum(2).cumsum(0)[:-1], system.positions
        for w in range(self.count):
            random = np.random.default_rng([self.seed, self.first + w])
            homes = [
                np.searchsorted(bounds[:, spin], np.arange(n) + random.random())
                for spin, n in enumerate((system.up, system.down))
            ]
            electrons[..., w] = positions[np.concatenate(homes)] + 0.7 * random.normal(size=(system.electrons, 3))
        self.particles.electrons[...] = electrons.reshape(-1, self.count)

    def set_parameters(self, jastrow: Jastrow) -> None:
        pairs, ions = correlation.radials(self.device, jastrow)
        self.correlation = ob.replace(self.correlation, pairs=pairs, ions=ions)

    def _refresh(self) -> list[Launch]:
        """Rebuild the determinants from the positions. That sheds rounding errors, and makes a restart exact."""
        launches: list[Launch] = [(slater.evaluate_orbitals, (self.slater, self.particles))]
        for spin, (first, n) in enumerate(((0, self.system.up), (self.system.up, self.system.down))):
            if n:
                matrices = self.slater.inverse[first : first + n, :n], self.slater.values[first : first + n, 0, :n]
                launches.append((slater.invert, (*matrices, self.slater.logs[spin])))
        return [*launches, (_clear, (self._totals, self.weights))]

    def _measure(self, dice: Dice, growth: Growth) -> list[Launch]:
        psi, out = (self.particles, self.slater, self.correlation), self.measured
        launches: list[Launch] = [(energy.local_parts, (*psi, self._coulomb, out))]
        if self._potentials:
            launches.append((energy.place_spheres, (self.particles, self._potentials, self._spheres, dice, out)))
        if self._is_nonlocal:
            launches.append((energy.integrate_spheres, (*psi, self._spheres, dice, out)))
        return [*launches, (energy.tally, (out, self.ion_energy, growth, self.weights, self._totals))]

    def _step(self, time_step: float, growth: Growth | None) -> list[Launch]:
        dice, has_jumps = self._dice(), growth is not None and self._is_nonlocal > 0
        walk = moves.Walk(time_step, growth is not None, has_jumps, self._cores, self._jumps)
        move = moves.sweep, (self.particles, self.slater, self.correlation, walk, dice, self._totals[COUNTS:])
        jump = semilocal.choose_jumps, (self._spheres, self.particles, dice, time_step, self._jumps)
        return [move, *self._measure(dice, growth or Growth()), *[jump] * has_jumps]

    def _differentiate(self) -> Launch:
        arguments = self.particles, self.correlation, self._spheres, self._dice(), self.measured, self._derivatives
        return derivatives.differentiate, arguments

    def _dice(self) -> Dice:
        return Dice(self.seed, self.first, self.step)

    def compile(self, is_dmc: bool, is_optimizing: bool) -> None:
        """As many kernels at once as the device has threads."""
        launches = [*self._step(1.0, Growth() if is_dmc else None), *self._refresh()]
        launches += [self._differentiate()] * is_optimizing
        launches += [(take_columns, (self.spare, self.state, self._spheres.counts))] * is_dmc
        with ThreadPoolExecutor(self.device.threads) as pool:
            list(pool.map(lambda launch: launch[0].compile(*launch[1]), dict(launches).items()))

    def measure(self) -> None:
        """Fill `measured` for the positions as they are."""
        _run([*self._refresh(), *self._measure(self._dice(), Growth())])

    def block(self, steps: int, time_step: float, growth: Growth | None = None) -> np.ndarray:
        """Take steps of VMC, or of DMC if the weights grow. Returns `energy.tally`'s sums, then `moves.sweep`'s."""
        with ob.region("Block"):
            _run(self._refresh())
            for _ in range(steps):
                self.step += 1
                _run(self._step(time_step, growth))
            totals: np.ndarray = self._totals.numpy().sum(1)
        return totals

    def derivatives(self) -> np.ndarray:
        """[log ψ or local energy, parameter, walker], at the last measurement."""
        _run([self._differentiate()])
        by_parameter: np.ndarray = self._to_parameters @ self._derivatives.numpy()
        return by_parameter.reshape(2, -1, self.count)


def _run(launches: list[Launch]) -> None:
    for kernel, arguments in launches:
        kernel(*arguments)
