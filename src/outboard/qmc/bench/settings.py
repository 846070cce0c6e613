"""What a run of the benchmark is asked to do, and how much memory that takes."""

import math
from dataclasses import dataclass

import numpy as np

from outboard.errors import InputError
from outboard.qmc.bench import nio
from outboard.qmc.bench.nio import Crystal
from outboard.qmc.hamiltonian.quadrature import BUCKETS
from outboard.qmc.system.geometry import MAX_KNOTS, Real
from outboard.qmc.wavefunction.splines import padded_sizes

MAX_INTERVALS = 1000  # table entries are numbered within 32 bits


@dataclass(frozen=True)
class BenchSettings:
    """The defaults are miniQMC's."""

    crystal: Crystal
    walkers: int
    steps: int = 5
    substeps: int = 1
    acceptance: float = 0.5
    radius: float = 1.7
    delay: int = 32
    mesh_factor: float = 1.0
    tile: int | None = None
    three_body: bool = False
    plain: bool = False
    fine_timers: bool = True
    seed: int = 11
    mixed: bool = False

    def __post_init__(self) -> None:
        orbitals, most_mesh = self.orbital_count, (MAX_INTERVALS + 1) / nio.MESH
        tile = orbitals if self.tile is None else self.tile
        rules = (
            ("-w", self.walkers, 1 <= self.walkers < 2**24, f"from 1 to {2**24 - 1}"),
            ("-n", self.steps, 1 <= self.steps < 2**28, f"from 1 to {2**28 - 1}"),
            ("-N", self.substeps, 1 <= self.substeps < 2**28, f"from 1 to {2**28 - 1}"),
            ("-r", self.acceptance, 0 <= self.acceptance <= 1, "a probability, from 0 to 1"),
            ("-x", self.radius, 0 <= self.radius <= 100, "a radius from 0 to 100 bohr"),
            ("-k", self.delay, 1 <= self.delay <= orbitals, f"from 1 to the number of orbitals, {orbitals}"),
            ("-s", self.seed, 0 <= self.seed < 2**63, "from 0 to 2^63 - 1"),
            ("-m", self.mesh_factor, 0 < self.mesh_factor < most_mesh, f"above 0 and below {most_mesh:.2f}"),
            ("-a", self.tile, tile > 0 and orbitals % tile == 0, f"a divisor of the number of orbitals, {orbitals}"),
        )  # fmt: skip
        for flag, value, holds, wanted in rules:
            if not holds:
                raise InputError(f"{flag} {value} is out of range: it must be {wanted}")

    def require_independent_orbitals(self) -> None:
        if self.intervals**3 < 2 * (orbitals := self.orbital_count):
            least = math.ceil(math.ceil((2 * orbitals) ** (1 / 3)) / nio.MESH * 100) / 100
            raise InputError(
                f"-m {self.mesh_factor} gives {self.intervals} intervals on each axis, too few for {orbitals} "
                f"independent orbitals: use -m {least} or more"
            )

    @property
    def real(self) -> Real:
        return np.float32 if self.mixed else np.float64

    @property
    def orbital_count(self) -> int:
        return self.crystal.electron_count // 2

    @property
    def intervals(self) -> int:
        return int(nio.MESH * self.mesh_factor)

    @property
    def table_shape(self) -> tuple[int, ...]:
        size = self.tile or self.orbital_count
        return self.orbital_count // size, *[self.intervals + 3] * 3, size

    @property
    def table_bytes(self) -> int:
        return math.prod(self.table_shape) * (4 if self.mixed else 8)

    def bytes_needed(self, teams: int) -> int:
        """For the table, the walkers, and the scratch of `teams` that run at once."""
        n, k, size = self.orbital_count, self.delay, 4 if self.mixed else 8
        slots = self.crystal.most_ions_within(self.radius)
        determinants = 2 * ((n + 2 * k) * (n + 8) * 8 + 5 * n * n * size + 8 * k * k + 4 * k)
        quadrature = 2 * n * slots * (MAX_KNOTS * (4 * size + 20) + 5 * size)
        walker = determinants + quadrature + 2 * n * (33 * size + 8)
        scratch = 8 * n * (n + 64) + 32 * n * (k + 32)
        table = math.prod(self.table_shape[:2]) * padded_sizes(self.table_shape, self.real)[1] * size
        shared: int = table + 50 * n * size + 16 * BUCKETS
        return shared + self.walkers * walker + min(teams, self.walkers) * scratch
