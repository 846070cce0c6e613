"""One rank's walkers on a device, and the launches that make a step. Within a block, they never return to the host."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.drivers import derivatives, moves
from outboard.qmc.hamiltonian import coulomb, energy, potentials, quadrature, spheres
from outboard.qmc.hamiltonian.energy import Growth, Measured
from outboard.qmc.system import basis
from outboard.qmc.system.crews import Lanes, Teams, WalkerArrays, across
from outboard.qmc.system.geometry import OpenSpace, lattice_of
from outboard.qmc.system.model import System
from outboard.qmc.system.particles import Dice, Particles
from outboard.qmc.wavefunction import product, three_body
from outboard.qmc.wavefunction.jastrow import PARAMETERS, spline_coefficients
from outboard.qmc.wavefunction.jastrow_form import Jastrow
from outboard.qmc.wavefunction.product import Launch
from outboard.qmc.wavefunction.trial import MAX_DELAY, Trial

COUNTS = energy.SUMS  # in a block's totals, the counts of moves follow the sums
TEAM_FROM = {"cell": 28, "molecule": 160}  # electrons; a team evaluates a molecule's Gaussians one by one
_PSEUDO_CORE = 2.5  # bohr times valence charge: roughly where a pseudo-atom's orbitals peak
_TO_PARAMETERS = np.array([spline_coefficients(1, 0, unit) for unit in np.eye(PARAMETERS)])


def crew_for(system: System) -> Any:
    return Teams() if system.electrons >= TEAM_FROM["molecule" if system.lattice is None else "cell"] else Lanes()


def precision_for(system: System, wanted: str | None) -> str:
    """Only a cell has a table to keep in float32."""
    return "double" if system.lattice is None else wanted or "mixed"


def bytes_per_walker(system: System) -> int:
    n, width, slots = system.electrons, max(system.widths), potentials.slot_count(system)
    determinants = (7 * n + 4 * MAX_DELAY) * (width + 8) * (1 + system.is_complex)
    minors = sum(4 * strings.size for strings in system.expansion.strings) if system.expansion else 0
    return 8 * (determinants + minors + n * (120 + 100 * slots) + 300 * len(system.elements) + 200)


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
    """Between blocks, a column of `state` is all there is to a walker: its positions, T-moves and last measurement."""

    def __init__(
        self,
        system: System,
        jastrow: Jastrow | None,
        device: ob.Device,
        count: int,
        seed: int,
        first: int = 0,
        precision: str | None = None,
    ) -> None:
        self.system, self.device, self.count, self.seed, self.first = system, device, count, seed, first
        self.step, self.precision = 0, precision_for(system, precision)
        n, ions, arrays = system.electrons, system.ions, WalkerArrays(device, crew_for(system), count)
        state, self.spare = arrays.zeros(7 * n + 2), arrays.zeros(7 * n + 2).T
        self.state, self._jumps = state.T, state[:, 3 * n : 7 * n].reshape(count, 4, n)
        self.weights, self._totals, self.logs = (across(device, count, *rows) for rows in ((), (COUNTS + 3,), (3,)))
        self.particles = Particles(
            arrays.crew,
            OpenSpace() if system.lattice is None else lattice_of(system.lattice),
            state[:, : 3 * n].reshape(count, 3, n),
            system.up,
            device.array(system.positions.T),
            device.array([system.elements.index(ion.element) for ion in ions]),
        )
        self.ion_energy = coulomb.ion_energy(system)
        real = np.float32 if self.precision == "mixed" else np.float64
        self.trial = Trial(arrays, system, jastrow, real, max(map(potentials.reach, ions)))
        parts = across(device, count, energy.PARTS)
        self.measured = Measured(parts, state[:, 7 * n], state[:, 7 * n + 1], arrays.zeros(4, n))
        self._arrays, self._coulomb = arrays, coulomb.make_coulomb(arrays, system)
        self._potentials = potentials.make_potentials(device, system) if any(ion.terms for ion in ions) else None
        channels = potentials.channel_count(system)
        self.spheres = spheres.make_spheres(arrays, n, potentials.slot_count(system), channels)
        self._quadrature = quadrature.Quadrature(arrays, self.spheres) if channels else None
        self._cores = device.array([(1 if ion.has_cusp else _PSEUDO_CORE) / ion.charge for ion in ions])
        bare = [a for a, ion in enumerate(ions) if ion.has_cusp]
        self._nuclei = (device.array(bare), device.array(system.charges[bare])) if bare else None

    def _file_order(self) -> np.ndarray:
        """A checkpoint keeps each electron's numbers together. These are its rows in `state`."""
        n, rows = self.system.electrons, np.arange(len(self.state))
        return np.concatenate([rows[: 3 * n].reshape(3, n).T, rows[3 * n : 7 * n].reshape(4, n).T, rows[7 * n :]], None)

    def saved(self) -> np.ndarray:
        walkers: np.ndarray = self.state.numpy()[self._file_order()]
        return walkers

    def restore(self, walkers: np.ndarray) -> None:
        self.state[...] = walkers[np.argsort(self._file_order())]

    def scatter(self) -> None:
        """Start each electron near an ion, with as many at each as the orbitals put there."""
        system, electrons = self.system, np.empty((self.count, self.system.electrons, 3))
        bounds, positions = basis.atomic_charges(system).sum(2).cumsum(0)[:-1], system.positions
        for w in range(self.count):
            random = np.random.default_rng([self.seed, self.first + w])
            homes = [
                np.searchsorted(bounds[:, spin], np.arange(n) + random.random())
                for spin, n in enumerate((system.up, system.down))
            ]
            electrons[w] = positions[np.concatenate(homes)] + 0.7 * random.normal(size=(system.electrons, 3))
        self.particles.electrons[...] = electrons.mT

    def _refresh(self) -> list[Launch]:
        """Rebuild the wave function from the positions. That sheds rounding errors, and makes a restart exact."""
        return [*product.rebuild(self.particles, self.trial.psi, self.logs), (_clear, (self._totals, self.weights))]

    def _measure(self, dice: Dice, growth: Growth) -> list[Launch]:
        particles, psi, out = self.particles, self.trial.psi, self.measured
        launches: list[Launch] = [(energy.local_parts, (particles, psi, self._coulomb, out))]
        if self._potentials:
            arguments = particles, self._potentials, self.spheres, dice, out.parts[energy.LOCAL_ECP]
            launches.append((quadrature.place_spheres, arguments))
        if self._quadrature:
            launches += self._quadrature.launches(particles, psi, dice, out.parts[energy.NONLOCAL_ECP])
        return [*launches, (energy.tally, (out, self.ion_energy, growth, self.weights, self._totals))]

    def _step(self, time_step: float, growth: Growth | None) -> list[Launch]:
        dice, has_jumps = self._dice(), growth is not None and self._quadrature is not None
        how = time_step, growth is not None, has_jumps, self._cores, self._jumps
        walk = moves.WalkNearNuclei(*how, *self._nuclei) if growth and self._nuclei else moves.Walk(*how)
        move = moves.sweep, (self.particles, self.trial.psi, walk, dice, self._totals[COUNTS:])
        jump = spheres.choose_jumps, (self.spheres, self.particles, dice, time_step, self._jumps)
        return [move, *self._measure(dice, growth or Growth()), *[jump] * has_jumps]

    def _differentiate(self) -> list[tuple[Launch, Callable[[], np.ndarray]]]:
        """For each kind of parameter, a launch and what then gives [log ψ or local energy, parameter, walker]."""
        jastrow, psi, elements = self.trial.jastrow, self.trial.psi, len(self.system.elements)
        assert jastrow

        def summed(terms: Any, to_parameters: np.ndarray) -> tuple[Launch, Callable[[], np.ndarray]]:
            launch = (
                derivatives.differentiate,
                (self.particles, terms, self.spheres, self._dice(), self.measured.derivatives),
            )
            return launch, lambda: to_parameters @ terms.out.numpy().reshape(2, -1, to_parameters.shape[1], self.count)

        out = across(self.device, self.count, 2, 2 + elements, _TO_PARAMETERS.shape[1])
        kinds = [summed(derivatives.Pairs(jastrow.pair_cutoff, jastrow.ion_cutoff, out), _TO_PARAMETERS)]
        if jastrow.triplets is not None:
            terms = derivatives.Triplets(psi.jastrows[2], across(self.device, self.count, 2, elements, 2, 4, 4, 4))
            functions = three_body.in_bohr(three_body.directions().reshape(-1, 4, 4, 4), jastrow.triplet_cutoff)
            kinds.append(summed(terms, functions.reshape(-1, 64)))
        if jastrow.sizes is not None:
            applied = self._arrays.zeros(self.system.electrons, max(self.system.widths))
            launch = derivatives.apply_to_orbitals, (self.particles, psi, self.spheres, self._dice(), applied)
            kinds.append((launch, lambda: derivatives.of_determinants(self.system, self.trial, applied.numpy())))
        return kinds

    def _dice(self) -> Dice:
        return Dice(self.seed, self.first, self.step)

    def compile(self, is_dmc: bool, is_optimizing: bool, more: Sequence[Launch] = ()) -> None:
        """As many kernels at once as the device has threads."""
        launches = [*self._step(1.0, Growth() if is_dmc else None), *self._refresh(), *more]
        launches += [launch for launch, _ in self._differentiate()] if is_optimizing else []
        if is_dmc:
            launches.append((take_columns, (self.spare, self.state, self.device.zeros(self.count, np.int64))))
            launches += self._step(1.0, None)[:1] * (self._nuclei is not None)
        with ThreadPoolExecutor(self.device.threads) as pool:
            list(pool.map(lambda launch: launch[0].compile(*launch[1]), launches))

    def measure(self) -> None:
        """Fill `measured` for the positions as they are."""
        _run([*self._refresh(), *self._measure(self._dice(), Growth())])

    def block(
        self, steps: int, time_step: float, growth: Growth | None = None, more: Sequence[Launch] = ()
    ) -> np.ndarray:
        """Take steps of VMC, or of DMC if the weights grow, each followed by `more` launches.

        Returns `energy.tally`'s sums, then `moves.sweep`'s.
        """
        with ob.region("Block"):
            _run(self._refresh())
            for _ in range(steps):
                self.step += 1
                _run([*self._step(time_step, growth), *more])
            totals: np.ndarray = self._totals.numpy().sum(1)
        return totals

    def derivatives(self) -> np.ndarray:
        """[log ψ or local energy, parameter, walker], at the last measurement."""
        kinds = self._differentiate()
        _run([launch for launch, _ in kinds])
        return np.concatenate([read().reshape(2, -1, self.count) for _, read in kinds], axis=1)


def _run(launches: list[Launch]) -> None:
    for kernel, arguments in launches:
        kernel(*arguments)
