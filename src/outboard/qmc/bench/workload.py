"""Runs miniQMC's workload on a device. Within a step, nothing returns to the host."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.qmc.bench import diffusion, nio
from outboard.qmc.bench.box import box_of
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.stand_ins import with_timed_determinants, with_timed_jastrows
from outboard.qmc.bench.tables import PlainSplines, fill_at_random
from outboard.qmc.hamiltonian import quadrature
from outboard.qmc.hamiltonian.spheres import make_spheres
from outboard.qmc.system.crews import Teams, WalkerArrays
from outboard.qmc.system.particles import Dice, Particles
from outboard.qmc.wavefunction.determinant import make_determinants
from outboard.qmc.wavefunction.jastrow import (
    OneBody,
    Radial,
    TwoBody,
    jastrow_state,
    spline_coefficients,
    spline_cubics,
)
from outboard.qmc.wavefunction.orbitals import Orbitals
from outboard.qmc.wavefunction.product import Launch, WaveFunction, rebuild
from outboard.qmc.wavefunction.splines import Splines, empty_table
from outboard.qmc.wavefunction.three_body import ThreeBody

_FIRST_WALKER = 256  # the random numbers of those before it are the table's


@dataclass
class BenchResults:
    """`seconds` are those of each phase. Fine `timers` have them by a kernel's name, then the regions within it."""

    seconds: dict[str, float]
    timers: dict[tuple[str, ...], float]
    tallies: np.ndarray


def require_memory(settings: BenchSettings, device: ob.Device, extra: int = 0) -> None:
    needed, free = settings.bytes_needed(device.threads) + extra, device.free_memory()
    if needed > free:
        raise InputError(
            f"this run needs {needed} bytes ({needed / 2**30:.1f} GiB) of memory, but {device.name} has {free} "
            f"({free / 2**30:.1f} GiB) free. Use a smaller -g, -w or -m, or --precision mixed."
        )


class Workload:
    """Making one only reserves memory: pages are first touched, and paid for, in the phase that uses them."""

    def __init__(self, settings: BenchSettings, device: ob.Device, first_walker: int = 0) -> None:
        self.settings, self.device = settings, device
        crystal, real, count, n = settings.crystal, settings.real, settings.walkers, settings.crystal.electron_count
        arrays, self._first = WalkerArrays(device, Teams(), count), _FIRST_WALKER + first_walker
        self.table = empty_table(device, settings.table_shape, real)
        splines = (PlainSplines if settings.plain else Splines)(self.table, box_of(crystal.cell_sides, real))
        ions = device.array(crystal.ions.T, real), device.array(crystal.species, np.int32)
        self.particles = Particles(
            arrays.crew, box_of(crystal.sides, real), arrays.zeros(3, n, dtype=real), n // 2, *ions
        )
        determinants = make_determinants(arrays, Orbitals(splines, None), (n // 2, n // 2), real, settings.delay)
        jastrows = self._jastrows(arrays)
        self.psi = WaveFunction(determinants, jastrows, jastrows[1].reach)
        moves, derivatives = (arrays.zeros(rows, n, dtype=real) for rows in (diffusion.MOVE_ROWS, 4))
        self.records = diffusion.Records(arrays.zeros(diffusion.TALLIES), moves, derivatives)
        self._logs, self._energies = device.zeros((3, count)), device.zeros(count)
        reaches = device.array(np.full(crystal.ion_count, settings.radius), real)
        self._potentials = diffusion.ModelPotentials(reaches, device.zeros((3, 1), real))
        spheres = make_spheres(arrays, n, crystal.most_ions_within(settings.radius), 2, real)
        self.spheres = diffusion.SpheresTurnedTogether(**vars(spheres))
        self.quadrature = quadrature.Quadrature(arrays, self.spheres)
        self._timed = with_timed_jastrows(self.psi)  # outside a profile, stand-ins compile to the factors themselves
        self._timed_in_moves = with_timed_determinants(self._timed)
        self._seconds: dict[str, float] = defaultdict(float)

    def _radial(self, cutoff: float, cusp: float, kinds: Sequence[Sequence[float]]) -> Radial:
        cutoff, real = self.settings.crystal.cutoff(cutoff), self.settings.real
        cubics = spline_cubics(np.array([spline_coefficients(cutoff, cusp, p) for p in kinds]))
        return Radial(self.device.array(cubics.ravel(), real), real(cutoff))

    def _jastrows(self, arrays: WalkerArrays) -> tuple[Any, ...]:
        device, real, n = self.device, self.settings.real, self.particles.count
        ions = self._radial(nio.ION_CUTOFF, nio.ION_CUSP, nio.ION_PARAMETERS)
        pairs = self._radial(nio.PAIR_CUTOFF, nio.PAIR_CUSP, nio.PAIR_PARAMETERS)
        one = OneBody(*jastrow_state(arrays, n, real), ions.cutoff, ions)
        two = TwoBody(*jastrow_state(arrays, n, real, has_partners=True), pairs.cutoff, pairs)
        if not self.settings.three_body:
            return one, two
        gamma = device.array(nio.triplet_coefficients(), real)
        return one, two, ThreeBody(*jastrow_state(arrays, n, real), real(nio.TRIPLET_REACH), gamma)

    def _dice(self, step: int) -> Dice:
        return Dice(self.settings.seed, self._first, step)

    def _setup(self) -> list[Launch]:
        return [(fill_at_random, (self.table, self.settings.seed))]

    def _initialization(self) -> list[Launch]:
        start = diffusion.scatter, (self.particles, self._dice(0), self.records.tallies)
        return [start, *rebuild(self.particles, self._timed, self._logs)]

    def _diffusion(self, sweeps: range) -> list[Launch]:
        how = self._dice(sweeps.start), len(sweeps), self.settings.acceptance
        return [(diffusion.diffuse, (self.particles, self._timed_in_moves, self.records, *how))]

    def _pseudopotential(self, step: int) -> list[Launch]:
        dice = self._dice(step)
        return [
            (quadrature.place_spheres, (self.particles, self._potentials, self.spheres, dice, self._energies)),
            *self.quadrature.launches(self.particles, self._timed, dice, self._energies),
            (diffusion.tally_spheres, (self.spheres, self._energies, self.records.tallies)),
        ]

    def launches(self) -> list[Launch]:
        """Each kernel of the workload, once."""
        launches = [*self._diffusion(range(1)), *self._initialization(), *self._pseudopotential(0), *self._setup()]
        return list(dict(launches).items())

    def tallies(self) -> np.ndarray:
        """With the whole of log |ψ|."""
        tallies: np.ndarray = self.records.tallies.numpy()
        tallies[:, diffusion.LOG_PSI] += self._logs.numpy().sum(0)
        return tallies

    def _run(self, phase: str, launches: list[Launch]) -> None:
        with ob.region(phase.title()):
            began = time.perf_counter()
            for kernel, arguments in launches:
                kernel(*arguments)
            self.device.synchronize()
            self._seconds[phase] += time.perf_counter() - began

    def step(self, step: int, substeps: int) -> None:
        first = step * self.settings.substeps
        self._run("diffusion", self._diffusion(range(first, first + substeps)))
        self._run("pseudopotential", self._pseudopotential(step))

    def timing(self) -> AbstractContextManager[Any]:
        """Inside this, a step runs the kernels that `run` compiled."""
        return ob.profile(inside_kernels=True) if self.settings.fine_timers else nullcontext()

    def run(self, after_step: Callable[[], None] = lambda: None) -> BenchResults:
        """Every rank calls this, and gets the results of all."""
        with self.timing() as profile:
            self._prepare()
            ob.ranks().gather(None)  # start together
            with ob.region("Total"):
                began = time.perf_counter()
                self._run("initialization", self._initialization())
                for step in range(self.settings.steps):
                    self.step(step, self.settings.substeps)
                    after_step()
                self._seconds["total"] = time.perf_counter() - began
        recorded = profile.timers if profile else {}
        timers = {path[path.index("Total") + 2 :]: timer[0] for path, timer in recorded.items() if "Total" in path[:-2]}
        everyone = ob.ranks().gather(BenchResults(dict(self._seconds), timers, self.tallies()))
        slowest = max(everyone, key=lambda results: results.seconds["total"])
        return replace(slowest, tallies=np.concatenate([results.tallies for results in everyone]))

    def _prepare(self) -> None:
        """Compile, as many kernels at once as the device has threads; fill the table; and let the autotuner work."""
        began = time.perf_counter()
        with ThreadPoolExecutor(self.device.threads) as pool:
            list(pool.map(lambda launch: launch[0].compile(*launch[1]), self.launches()))
        self._run("setup", self._setup())
        if self.device.tunes:
            with ob.region("Tuning"):
                for kernel, arguments in (
                    *self._initialization(),
                    *self._diffusion(range(1)),
                    *self._pseudopotential(0),
                ):
                    kernel(*arguments)
                self.device.synchronize()
        self._seconds["compilation"] = time.perf_counter() - began - self._seconds["setup"]
