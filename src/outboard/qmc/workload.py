"""Runs miniQMC's workload on a device. Within a step, nothing returns to the host."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.qmc import diffusion, nio, pseudopotential, stopwatch
from outboard.qmc.determinant import make_determinants
from outboard.qmc.diffusion import Walkers
from outboard.qmc.geometry import Particles, box_of
from outboard.qmc.jastrow import OneBody, TwoBody, make_radial
from outboard.qmc.orbitals import PlainSplines, Splines, empty_table, fill_at_random
from outboard.qmc.settings import Settings
from outboard.qmc.stopwatch import Stopwatch
from outboard.qmc.three_body import ThreeBody
from outboard.qmc.wavefunction import WaveFunction

Launch = tuple[Any, tuple[Any, ...]]  # a kernel and its arguments


@dataclass
class Results:
    """`seconds` are by the host's clock, for each phase and each kernel. `ticks` are by kernel, under fine timers."""

    seconds: dict[str, float]
    ticks: dict[str, np.ndarray]
    tallies: np.ndarray


def require_memory(settings: Settings, device: ob.Device, extra: int = 0) -> None:
    needed, free = settings.bytes_needed(device.threads) + extra, device.free_memory()
    if needed > free:
        raise InputError(
            f"this run needs {needed} bytes ({needed / 2**30:.1f} GiB) of memory, but {device.name} has {free} "
            f"({free / 2**30:.1f} GiB) free. Use a smaller -g, -w or -m, or --precision mixed."
        )


class Workload:
    """Making one only reserves memory: pages are first touched, and paid for, in the phase that uses them."""

    def __init__(self, settings: Settings, device: ob.Device, first_walker: int = 0) -> None:
        self.settings, self.device = settings, device
        crystal, real, count, n = settings.crystal, settings.real, settings.walkers, settings.crystal.electron_count
        self.table = empty_table(device, settings.table_shape, real)
        orbitals = (PlainSplines if settings.plain else Splines)(self.table, box_of(crystal.cell_sides, real))
        particles = Particles(
            box_of(crystal.sides, real),
            reach=real(crystal.cutoff(nio.PAIR_CUTOFF)),
            electrons=device.empty((count, 3, n), real),
            ions=device.array(crystal.ions.T, real),
            species=device.array(crystal.species, np.int32),
        )
        self.walkers = Walkers(
            particles,
            WaveFunction(make_determinants(device, orbitals, count, settings.delay), self._jastrows()),
            settings.seed,
            first_walker,
            tallies=device.empty((count, diffusion.TALLIES)),
            last_moves=device.empty((count, diffusion.MOVE_ROWS, n), real),
            log_derivatives=device.empty((count, 4, n), real),
        )
        slots = crystal.most_ions_within(settings.radius)
        self.quadrature = pseudopotential.make_quadrature(device, real, settings.radius, count, n, slots)
        self._watches = {
            name: Stopwatch(
                device.zeros(stopwatch.PARTS * stopwatch.DETAILS, np.int64) if settings.fine_timers else None
            )
            for name in ("start", "diffuse", "jastrow_ratios")
        }
        self._seconds: dict[str, float] = defaultdict(float)

    def _jastrows(self) -> tuple[Any, ...]:
        settings, device, crystal, real = self.settings, self.device, self.settings.crystal, self.settings.real

        def sums() -> ob.Array:
            return device.empty((settings.walkers, 5, crystal.electron_count), real)

        one = OneBody(
            sums(), make_radial(device, real, crystal.cutoff(nio.ION_CUTOFF), nio.ION_CUSP, nio.ION_PARAMETERS)
        )
        two = TwoBody(
            sums(), make_radial(device, real, crystal.cutoff(nio.PAIR_CUTOFF), nio.PAIR_CUSP, nio.PAIR_PARAMETERS)
        )
        if not settings.three_body:
            return one, two
        return one, two, ThreeBody(sums(), device.array(nio.triplet_coefficients(), real), real(nio.TRIPLET_REACH))

    def _setup(self) -> list[Launch]:
        return [(fill_at_random, (self.table, self.settings.seed))]

    def _initialization(self) -> list[Launch]:
        return [(diffusion.start, (self.walkers, self._watches["start"]))]

    def _diffusion(self, sweeps: range) -> list[Launch]:
        arguments = self.walkers, sweeps.start, sweeps.stop, self.settings.acceptance, self._watches["diffuse"]
        return [(diffusion.diffuse, arguments)]

    def _pseudopotential(self, step: int) -> list[Launch]:
        state = self.walkers, self.quadrature
        return [
            (pseudopotential.place_points, (*state, step)),
            (pseudopotential.determinant_ratios, state),
            (pseudopotential.jastrow_ratios, (*state, self._watches["jastrow_ratios"])),
        ]

    def launches(self) -> list[Launch]:
        """Each kernel of the workload, once."""
        return [*self._diffusion(range(1)), *self._initialization(), *self._pseudopotential(0), *self._setup()]

    def _run(self, phase: str, launches: list[Launch]) -> None:
        with ob.region(phase.title()):
            began = time.perf_counter()
            for kernel, arguments in launches:
                launched = time.perf_counter()
                kernel(*arguments)
                if self.settings.fine_timers:
                    self.device.synchronize()
                    self._seconds[kernel.__name__] += time.perf_counter() - launched
            self.device.synchronize()
            self._seconds[phase] += time.perf_counter() - began

    def step(self, step: int, substeps: int) -> None:
        first = step * self.settings.substeps
        self._run("diffusion", self._diffusion(range(first, first + substeps)))
        self._run("pseudopotential", self._pseudopotential(step))

    def run(self, after_step: Callable[[], None] = lambda: None) -> Results:
        """Every rank calls this, and gets the results of all."""
        self._prepare()
        ob.ranks().gather(None)  # start together
        with ob.region("Total"):
            began = time.perf_counter()
            self._run("initialization", self._initialization())
            for step in range(self.settings.steps):
                self.step(step, self.settings.substeps)
                after_step()
            self._seconds["total"] = time.perf_counter() - began
        ticks = {name: ticks.numpy().reshape(stopwatch.PARTS, -1) for name, ticks in self._ticks()}
        everyone = ob.ranks().gather(Results(dict(self._seconds), ticks, self.walkers.tallies.numpy()))
        slowest = max(everyone, key=lambda results: results.seconds["total"])
        return Results(slowest.seconds, slowest.ticks, np.concatenate([results.tallies for results in everyone]))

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
                for _, ticks in self._ticks():
                    ticks[...] = 0
                self.device.synchronize()
        self._seconds["compilation"] = time.perf_counter() - began - self._seconds["setup"]

    def _ticks(self) -> Iterator[tuple[str, ob.Array]]:
        return ((name, watch.ticks) for name, watch in self._watches.items() if watch.ticks is not None)
