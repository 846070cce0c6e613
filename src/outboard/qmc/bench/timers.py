"""miniQMC's tree of timers, filled in from a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from outboard.qmc.bench import diffusion
from outboard.qmc.bench import stopwatch as slots
from outboard.qmc.bench.settings import Settings
from outboard.qmc.bench.workload import Results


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


def counts(results: Results) -> dict[str, int]:
    columns = {"moves": diffusion.MOVES, "accepted": diffusion.ACCEPTED, "quadrature_points": diffusion.POINTS}
    return {name: int(results.tallies[:, column].sum()) for name, column in columns.items()}


def timer_tree(settings: Settings, results: Results) -> list[Timer]:
    """Calls are summed over the walkers. A row inside a kernel gets its share of that kernel's time on the host."""
    moves, accepted, points = counts(results).values()
    walkers, seconds = len(results.tallies), results.seconds
    steps = settings.steps * walkers
    sweeps = steps * settings.substeps

    def timed(kernel: str, part: int, detail: int = slots.ITSELF) -> float:
        if not settings.fine_timers:
            return 0.0
        ticks = results.ticks[kernel]
        whole = ticks[slots.WHOLE, slots.ITSELF] or ticks.sum()  # a kernel of the real runs times only its factors
        return float(seconds[kernel] * ticks[part, detail] / max(1, whole))

    def row(name: str, kernel: str, part: int, calls: int, *details: Timer) -> Timer:
        return Timer(name, timed(kernel, part), calls, list(details) * settings.fine_timers)

    def jastrows(kernel: str, part: int, calls: int) -> list[Timer]:
        names = {"OneBodyJastrow": slots.ONE_BODY, "TwoBodyJastrow": slots.TWO_BODY}
        names |= {"ThreeBodyJastrow": slots.THREE_BODY} if settings.three_body else {}
        return [Timer(name, timed(kernel, part, detail), calls) for name, detail in names.items()]

    def orbitals(name: str, time: float, calls: int, evaluations: int) -> Timer:
        return Timer(f"Determinant::{name}", time, calls, [Timer("Single-Particle Orbitals", time, evaluations)])

    def in_sweep(name: str, part: int, calls: int, *details: Timer, factors: bool = False) -> Timer:
        return row(name, "diffuse", part, calls, *details, *jastrows("diffuse", part, calls * factors))

    def ratio(part: int) -> Timer:
        own = timed("diffuse", part, slots.RATIO) - timed("diffuse", part, slots.ORBITALS)
        return Timer("Determinant::ratio", own, moves)

    def update(part: int, calls: int) -> Timer:
        return Timer("Determinant::update", timed("diffuse", part, slots.INVERSE), calls)

    trial_orbitals = orbitals("spovgl", timed("diffuse", slots.NEW_GRADIENT, slots.ORBITALS), moves, moves)
    sweep = [
        in_sweep("Set active", slots.SET_ACTIVE, moves),
        in_sweep("Current Gradient", slots.CURRENT_GRADIENT, moves, ratio(slots.CURRENT_GRADIENT), factors=True),
        in_sweep("Make move", slots.MAKE_MOVE, moves),
        in_sweep("New Gradient", slots.NEW_GRADIENT, moves, ratio(slots.NEW_GRADIENT), trial_orbitals, factors=True),
        in_sweep("Update", slots.UPDATE, accepted, update(slots.UPDATE, accepted), factors=True),
        in_sweep("Accept move", slots.ACCEPT_MOVE, accepted),
        in_sweep("Complete Updates", slots.COMPLETE, sweeps, update(slots.COMPLETE, 2 * sweeps)),
        in_sweep("Kinetic Energy", slots.KINETIC, steps, factors=True),
    ]
    electrons = settings.crystal.electron_count * walkers
    start = [
        Timer("Determinant::inverse", seconds.get("invert", 0.0), 2 * walkers),
        orbitals("spovgl", seconds.get("evaluate_orbitals", 0.0), 2 * walkers, electrons),
        *jastrows("initialise", slots.WHOLE, walkers),
    ]
    # The orbitals' values are dotted with the inverse row as they are read, so the ratio has no time of its own.
    value = [
        orbitals("spoval", seconds.get("read_table", 0.0), points, points),
        Timer("Determinant::ratio", 0.0, points),
        *jastrows("integrate_by_teams", slots.VALUE, points),
    ]
    quadrature = [
        Timer("Make move", seconds.get("place_spheres", 0.0) + seconds.get("sort_points", 0.0), points),
        Timer("Value", sum(part.seconds for part in value), points, value * settings.fine_timers),
    ]
    phases = [
        Timer("Diffusion", seconds["diffusion"], settings.steps, sweep),
        Timer("Initialization", seconds["initialization"], 1, start * settings.fine_timers),
        Timer("Pseudopotential", seconds["pseudopotential"], settings.steps, quadrature),
    ]
    return [Timer("Setup", seconds["setup"], 1), Timer("Total", seconds["total"], 1, phases)]
