"""What a run is asked to do, and the defaults for what it is not told."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import outboard as ob
from outboard.collective import fresh_seed
from outboard.errors import InputError
from outboard.qmc.drivers.population import bytes_per_walker, crew_for
from outboard.qmc.observables.estimators import NAMES, names_for
from outboard.qmc.system.model import System

VMC_STEPS = 10
_RANGES = {
    "walkers": (1, 2**24), "blocks": (2, 10**7), "steps": (1, 10**6), "equilibration": (0, 10**7),
    "seed": (0, 2**63 - 1), "iterations": (1, 1000), "time_step": (1e-7, 10.0), "target_error": (1e-9, 1e3),
    "checkpoint_seconds": (0.0, math.inf), "grid_spacing": (0.01, 2.0),
}  # fmt: skip
_BLOCK_TIME = 0.1  # per hartree, between branchings
_DMC_TIME = 200.0  # per hartree, in a run of the default length; a quarter of that is too short to reblock
_GPU_WALKERS = 16384
_MANY = 48  # electrons, beyond which VMC takes walkers in inverse proportion


@dataclass(frozen=True)
class Listener:
    """Hears a run's lines of text, and which fraction of it is done."""

    say: Callable[[str], None] = lambda line: None
    progress: Callable[[float], None] = lambda fraction: None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _is_in_range(name: str, value: float | None) -> bool:
    low, high = _RANGES[name]
    kind = numbers.Integral if isinstance(low, int) else numbers.Real
    return value is None or (isinstance(value, kind) and low <= value <= high)


def require_in_range(name: str, value: float | None) -> None:
    if not _is_in_range(name, value):
        low, high = _RANGES[name]
        noun = "a whole number" if isinstance(low, int) else "a number"
        raise InputError(f"{flag(name)} {value} is out of range: it must be {noun} from {low} to {high}")


@dataclass(frozen=True)
class Request:
    """How to sample. None leaves the choice to outboard: see docs/qmc.md#vmc-and-dmc.

    Attributes:
        walkers: On all ranks together.
        blocks, steps: Blocks to average, and the steps in each.
        time_step: Per hartree.
        target_error: Run until the error bar is reliable and this small.
        equilibration: Blocks to drop first.
        seed: Give it to repeat a run.
        observables: "all", or some of density, gr, sk and dipole.
        grid_spacing: Of the density, in bohr.
    """

    walkers: int | None = None
    blocks: int | None = None
    steps: int | None = None
    time_step: float | None = None
    target_error: float | None = None
    equilibration: int | None = None
    seed: int | None = None
    observables: str | Sequence[str] | None = None
    grid_spacing: float | None = None

    def __post_init__(self) -> None:
        for name in _NUMBERS:
            require_in_range(name, getattr(self, name))


_NUMBERS = [field.name for field in fields(Request) if field.name in _RANGES]


@dataclass(frozen=True)
class RunPlan:
    """A run ends after `blocks`, or at `target_error`, whichever is set and comes first."""

    method: str
    walkers: int
    blocks: int | None
    steps: int
    time_step: float | None  # VMC tunes it if None
    target_error: float | None
    equilibration: int | None  # detected if None
    seed: int
    observables: Sequence[str] = ()
    grid_spacing: float | None = None

    def is_sound(self) -> bool:
        """For one that was read from a file."""
        needed = self.walkers, self.steps, self.seed, self.blocks or self.target_error
        in_range = all(_is_in_range(name, getattr(self, name)) for name in _NUMBERS)
        return self.method in ("vmc", "dmc") and None not in needed and in_range and set(self.observables) <= set(NAMES)

    def continued(self, request: Request, system: System, place: object) -> "RunPlan":
        """A restart may change only the number of walkers, and when the run ends."""
        if request.observables is not None and names_for(system, request.observables) != tuple(self.observables):
            raise InputError(f"{place} was run with other --observables. Leave that out, or start a new run.")
        for name in ("steps", "time_step", "equilibration", "seed", "grid_spacing"):
            if (value := getattr(request, name)) not in (None, getattr(self, name)):
                raise InputError(f"{place} was not run with {flag(name)} {value}. Leave that out, or start a new run.")
        plan = replace(self, walkers=request.walkers or self.walkers)
        if request.blocks is None and request.target_error is None:
            return plan
        return replace(plan, blocks=request.blocks, target_error=request.target_error)


def make_plan(method: str, request: Request, system: System, device: ob.Device) -> RunPlan:
    observables = names_for(system, request.observables)
    if request.grid_spacing and "density" not in observables:
        raise InputError("--grid-spacing is for the density. Add --observables density, or leave it out.")
    time_step, steps, blocks = request.time_step, request.steps or VMC_STEPS, 200
    if method == "dmc":
        time_step = time_step or min([0.01, *(0.1 / ion.charge**2 for ion in system.ions if ion.has_cusp)])
        steps = request.steps or max(1, min(50, round(_BLOCK_TIME / time_step)))
        blocks = min(2000, max(blocks, round(_DMC_TIME / (steps * time_step))))
    return RunPlan(
        method,
        walkers=request.walkers or default_walkers(512 if method == "vmc" else 1024, system, device, method == "dmc"),
        blocks=request.blocks or (None if request.target_error else blocks),
        steps=steps,
        time_step=time_step,
        target_error=request.target_error,
        equilibration=request.equilibration,
        seed=fresh_seed() if request.seed is None else request.seed,
        observables=observables,
        grid_spacing=request.grid_spacing,
    )


def default_walkers(least: int, system: System, device: ob.Device, branches: bool = False) -> int:
    """Enough to fill every rank's device, in half of its memory. A large system has fewer, unless they branch."""
    wanted = _GPU_WALKERS if device.is_gpu else 64 * device.threads
    if crew_for(system).IS_TEAM:
        wanted, least = wanted // 8, least if branches else least * min(_MANY, system.electrons) // system.electrons
    wanted = 4 if device.slow else wanted
    ranks = ob.ranks()
    most = min(ranks.gather(device.free_memory() // (2 * bytes_per_walker(system)))) * ranks.size
    return max(ranks.size, min(most, max(0 if device.slow else least, sum(ranks.gather(wanted)))))


def own_walkers(walkers: int, rank: int | None = None) -> range:
    """The numbers of the walkers that a rank holds; by default, this one."""
    ranks = ob.ranks()
    rank = ranks.rank if rank is None else rank
    return range(walkers * rank // ranks.size, walkers * (rank + 1) // ranks.size)


def require_room(walkers: int, system: System, device: ob.Device) -> None:
    if walkers < (ranks := ob.ranks().size):
        raise InputError(f"--walkers {walkers} counts those of all ranks, so it must be at least {ranks}")
    needed, free = len(own_walkers(walkers)) * bytes_per_walker(system), device.free_memory()
    if needed > free:
        raise InputError(
            f"--walkers {walkers} needs {needed / 2**30:.1f} GiB of memory, but {device.name} has "
            f"{free / 2**30:.1f} GiB free. Use fewer."
        )
