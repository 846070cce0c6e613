"""miniQMC's tree of timers, filled in from a run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from outboard.qmc.bench import diffusion
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.workload import BenchResults

_WALKER = "diffuse", "Walker"  # the region around all of a team's moves
_RATIO, _UPDATE, _ORBITALS = "Determinant::ratio", "Determinant::update", "Single-Particle Orbitals"


@dataclass
class Timer:
    name: str
    seconds: float
    calls: int
    children: list["Timer"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.children = sorted((child for child in self.children if child.calls), key=lambda child: child.name)

    @property
    def exclusive(self) -> float:
        return max(0.0, self.seconds - sum(child.seconds for child in self.children))

    def rows(self, depth: int = 0) -> Iterator[tuple[int, "Timer"]]:
        yield depth, self
        for child in self.children:
            yield from child.rows(depth + 1)


def counts(results: BenchResults) -> dict[str, int]:
    columns = {"moves": diffusion.MOVES, "accepted": diffusion.ACCEPTED, "quadrature_points": diffusion.POINTS}
    return {name: int(results.tallies[:, column].sum()) for name, column in columns.items()}


def timer_tree(settings: BenchSettings, results: BenchResults) -> list[Timer]:
    """Calls are summed over the walkers. A row inside a kernel gets its share of that kernel's time on the host."""
    moves, accepted, points = counts(results).values()
    walkers, seconds = len(results.tallies), results.seconds
    steps = settings.steps * walkers
    sweeps = steps * settings.substeps

    def timed(kernel: str, *regions: str) -> float:
        """A kernel's time is shared out among its outermost regions."""
        timers = results.timers
        whole = sum(time for path, time in timers.items() if path[:-1] == (kernel,))
        share = timers.get((kernel, *regions), 0.0) / (whole or 1) if regions else 1
        return timers.get((kernel,), 0.0) * share

    def rows(names: Iterable[str], calls: int, *within: str) -> list[Timer]:
        return [Timer(name, timed(*within, name), calls) for name in names]

    def orbitals(name: str, time: float, calls: int, evaluations: int) -> Timer:
        return Timer(f"Determinant::{name}", time, calls, [Timer(_ORBITALS, time, evaluations)])

    def in_sweep(name: str, calls: int, factors: Iterable[str] = (), *others: Timer) -> Timer:
        details = [*rows(factors, calls, *_WALKER, name), *others]
        return Timer(name, timed(*_WALKER, name), calls, details * settings.fine_timers)

    jastrows = ["OneBodyJastrow", "TwoBodyJastrow", *["ThreeBodyJastrow"] * settings.three_body]
    # miniQMC has the trial orbitals beside the ratio, not inside it.
    in_orbitals = timed(*_WALKER, "New Gradient", _RATIO, _ORBITALS)
    ratio = Timer(_RATIO, timed(*_WALKER, "New Gradient", _RATIO) - in_orbitals, moves)
    sweep = [
        in_sweep("Set active", moves),
        in_sweep("Current Gradient", moves, [_RATIO, *jastrows]),
        in_sweep("Make move", moves),
        in_sweep("New Gradient", moves, jastrows, ratio, orbitals("spovgl", in_orbitals, moves, moves)),
        in_sweep("Update", accepted, [_UPDATE, *jastrows]),
        in_sweep("Accept move", accepted),
        in_sweep("Complete Updates", sweeps, [], *rows([_UPDATE], 2 * sweeps, *_WALKER, "Complete Updates")),
        in_sweep("Kinetic Energy", steps, jastrows),
    ]
    electrons = settings.crystal.electron_count * walkers
    start = [
        Timer("Determinant::inverse", timed("invert"), 2 * walkers),
        orbitals("spovgl", timed("evaluate_orbitals"), 2 * walkers, electrons),
        *rows(jastrows, walkers, "initialise"),
    ]
    # The orbitals' values are dotted with the inverse row as they are read, so the ratio has no time of its own.
    value = [
        orbitals("spoval", timed("read_table"), points, points),
        Timer(_RATIO, 0.0, points),
        *rows(jastrows, points, "integrate_by_teams"),
    ]
    quadrature = [
        Timer("Make move", timed("place_spheres") + timed("sort_points"), points),
        Timer("Value", sum(part.seconds for part in value), points, value * settings.fine_timers),
    ]
    phases = [
        Timer("Diffusion", seconds["diffusion"], settings.steps, sweep),
        Timer("Initialization", seconds["initialization"], 1, start * settings.fine_timers),
        Timer("Pseudopotential", seconds["pseudopotential"], settings.steps, quadrature),
    ]
    return [Timer("Setup", seconds["setup"], 1), Timer("Total", seconds["total"], 1, phases)]
