"""A whole run: reads its inputs, puts walkers on the device, samples, and keeps its files up to date."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

import outboard as ob
from outboard.collective import collected, fresh_seed, on_first_rank
from outboard.errors import InputError
from outboard.plumbing.files import write
from outboard.qmc.drivers import kept_jastrow, optimizer, records
from outboard.qmc.drivers.chain import Sampler
from outboard.qmc.drivers.plan import (
    Listener,
    Request,
    RunPlan,
    default_walkers,
    flag,
    make_plan,
    own_walkers,
    require_room,
)
from outboard.qmc.drivers.population import Population, precision_for
from outboard.qmc.drivers.results import Result, doubts, summarise
from outboard.qmc.drivers.scalars import ScalarFile, require_own
from outboard.qmc.observables import output as observables
from outboard.qmc.observables.estimators import Estimators
from outboard.qmc.system.reading import read_system
from outboard.qmc.system.sources import Choice
from outboard.qmc.wavefunction.jastrow_form import Jastrow, default_jastrow, parse_jastrow, read_jastrow

Given = str | Path | Jastrow | None  # for --jastrow
_FINAL_BLOCKS = 128  # of VMC, with the optimised Jastrow


@dataclass(frozen=True)
class RunRecipe:
    """All that starts a run, once the defaults are settled."""

    plan: RunPlan
    jastrow: Jastrow | None
    jastrow_name: str


class Session:
    recipe: RunRecipe  # of the last run

    def __init__(self, checkpoint: Path, choice: Choice, device: ob.Device | str | None, listener: Listener) -> None:
        self.checkpoint, self.choice, self.listener = checkpoint, choice, listener
        self.device = device if isinstance(device, ob.Device) else ob.device(device)
        self.seconds = dict.fromkeys(("setup", "compilation"), 0.0)
        with self._timed("setup"):
            self.system = read_system(checkpoint, choice)
        if self.system.twists > 1 and choice.twist is None:
            raise InputError(
                f"this --supercell has {self.system.twists} twists. Choose one with --twist, from 0, "
                "or average over all with `outboard qmc twists`."
            )
        if self.system.lattice is not None:  # a checkpoint records what the default was
            self.choice = replace(choice, precision=precision_for(self.system, choice.precision))
        elif choice.precision == "mixed":
            note = "--precision mixed is for a cell's table of orbitals; a molecule runs in double precision"
            self.system = replace(self.system, notes=(*self.system.notes, note))
        listener.say(f"Device: {self.device.description}\nSystem: {self.system.description}")
        listener.say(f"Hamiltonian: {self.system.hamiltonian}")

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        with ob.region(name.title()):
            yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began

    def _jastrow(self, given: Given) -> Jastrow | None:
        if isinstance(given, Jastrow):
            return parse_jastrow(given.text(), "the given Jastrow", self.system)
        if given is None or given == "none":
            return None
        with self._timed("setup"):
            if given in ("default", "optimize", "auto"):
                return on_first_rank(lambda: default_jastrow(self.system))
            if Path(given).suffix == ".h5":
                return self._jastrow_of(records.read_run(Path(given)), Path(given))
            return read_jastrow(Path(given), self.system)

    def _jastrow_of(self, saved: records.Saved, path: Path) -> Jastrow | None:
        return parse_jastrow(saved.jastrow, str(path), self.system) if saved.jastrow else None

    def _populate(self, plan: RunPlan, jastrow: Jastrow | None, is_optimizing: bool = False) -> Population:
        """Each method, and each time step of DMC, has random numbers of its own."""
        require_room(plan.walkers, self.system, self.device)
        estimators = Estimators(self.system, plan.observables, plan.grid_spacing)
        kind = -1 if is_optimizing else int(np.float64(plan.time_step).view(np.int64)) if plan.method == "dmc" else 0
        own, seed = own_walkers(plan.walkers), int(ob.random.uniform(plan.seed, kind) * 2**53)
        with self._timed("setup"):
            population = Population(self.system, jastrow, self.device, len(own), seed, own.start, self.choice.precision)
        with self._timed("compilation"):
            sums = self.device.zeros(max(1, estimators.size))
            observing = estimators.launches(population.particles, population.weights, sums)
            population.compile(plan.method == "dmc", is_optimizing, observing)
        return population

    def _optimized(
        self, start: Jastrow, request: Request, iterations: int, keep: Callable[[Jastrow], None], listener: Listener
    ) -> tuple[Jastrow, Sampler]:
        start = start.with_determinants(self.system)
        walkers = request.walkers or default_walkers(1024, self.system, self.device)
        blocks, steps = request.blocks or optimizer.default_blocks(start, walkers), request.steps or optimizer.STEPS
        plan = make_plan("vmc", replace(request, walkers=walkers, blocks=blocks, steps=steps), self.system, self.device)
        population = self._populate(plan, start, is_optimizing=True)
        samples = f"{walkers * blocks} samples each time"
        listener.say(f"Optimising {start.count} parameters, on {samples}; seed {plan.seed}")
        with self._timed("optimization"):
            return optimizer.optimize(population, start, plan, iterations, listener, keep)

    def _shared_jastrow(self, start: Jastrow, prefix: Path | None) -> Jastrow:
        path = prefix and kept_jastrow.path_in(prefix.parent, self.checkpoint, self.system)
        request, quiet = Request(seed=kept_jastrow.SEED), Listener(self.listener.say)

        def optimize() -> Jastrow:
            return self._optimized(start, request, optimizer.ITERATIONS, lambda _: None, quiet)[0]

        if self.device.slow:  # its few walkers give a factor that real runs should not inherit
            return optimize()
        jastrow = kept_jastrow.shared(self.system, path, optimize)
        if path:
            self.listener.say(f"Runs in this folder share the optimised Jastrow in {path}")
        return jastrow

    def optimize(
        self, given: Given, request: Request, iterations: int, three_body: bool, output: Path | None
    ) -> Result:
        if (start := self._jastrow(given)) is None:
            raise InputError("--jastrow none has nothing to optimise. Start from `default`, or from a file.")
        if request.observables:
            raise InputError("optimize measures no observables. Give its Jastrow to vmc or dmc.")
        start = start.with_three_body(self.system) if three_body else start
        if request.seed is None:
            request = replace(request, seed=fresh_seed())

        def keep(jastrow: Jastrow) -> None:
            if output and ob.ranks().rank == 0:
                write(output, jastrow.text(request.seed).encode(), records.ELSEWHERE)

        if output and ob.ranks().rank == 0:
            records.require_writable(output)
        jastrow, chain = self._optimized(start, request, iterations, keep, self.listener)
        blocks = None if request.target_error else min(_FINAL_BLOCKS, 8 * (request.blocks or _FINAL_BLOCKS))
        chain.plan = replace(chain.plan, blocks=blocks)
        while not chain.is_done():
            chain.advance()
        return self._finish("optimize", chain, jastrow, {"jastrow": output} if output else {})

    def start(self, method: str, given: Given, request: Request, prefixes: Sequence[Path], interval: float) -> Result:
        """The files go under the first of the prefixes, if there is one, in a series that none of them has."""
        plan, prefix = make_plan(method, request, self.system, self.device), prefixes[0] if prefixes else None
        given = ("optimize" if method == "dmc" else "default") if given == "auto" else given
        jastrow, name = self._jastrow(given), _name(given)
        require_room(plan.walkers, self.system, self.device)
        if prefix and ob.ranks().rank == 0:
            records.require_writable(prefix)
        if jastrow and given == "optimize":
            jastrow = self._shared_jastrow(jastrow, prefix)
        chain = Sampler(self._populate(plan, jastrow), plan)
        path = on_first_rank(lambda: records.next_series(prefixes)) if prefix else None
        try:
            return self._sample(chain, jastrow, name, path, interval)
        finally:
            if path and ob.ranks().rank == 0 and not path.exists():  # it never began, so its series is free again
                records.scalar_path(path).unlink(missing_ok=True)

    def follow(self, recipe: RunRecipe, path: Path | None, interval: float) -> Result:
        """Start a run like another, with the checkpoint `path`."""
        if path:
            on_first_rank(lambda: require_own(records.scalar_path(path), np.empty(0)))
        chain = Sampler(self._populate(recipe.plan, recipe.jastrow), recipe.plan)
        return self._sample(chain, recipe.jastrow, recipe.jastrow_name, path, interval)

    def restart(
        self, method: str, given: Given, request: Request, saved: records.Saved, path: Path, interval: float
    ) -> Result:
        if saved.plan.method != method:
            raise InputError(f"{path} is from `outboard qmc {saved.plan.method}`, so restart it with that command")
        if saved.system != self.system.fingerprint:
            raise InputError(f"{path} is for other orbitals or another system than {self.checkpoint}")
        if given != "auto" and _name(given) != saved.jastrow_name:
            raise InputError(f"{path} was run with --jastrow {saved.jastrow_name}, and holds it. Leave --jastrow out.")
        jastrow, plan = self._jastrow_of(saved, path), saved.plan.continued(request, self.system, path)
        on_first_rank(lambda: require_own(records.scalar_path(path), saved.progress.counted))
        population = self._populate(plan, jastrow)
        chain, groups = Sampler(population, plan, saved.progress), saved.progress.observed.groups
        sizes = {len(group) - 1 for group in (*groups, *saved.progress.variational.groups)} | {chain.estimators.size}
        if (
            len(saved.walkers) != len(population.state)
            or len(sizes) > 1
            or (plan.observables and len(saved.progress.counted) != saved.progress.observed.blocks)
        ):
            raise InputError(f"{path} is damaged: its walkers or sums do not fit this system. Start a new run.")
        chain.inherit(saved.walkers)
        self.listener.say(f"Restarting after block {len(saved.progress.history)} of {path}")
        if settling := chain.progress.settling:
            self.listener.say(f"The next {settling} blocks do not count: copied walkers must first part ways")
        return self._sample(chain, jastrow, saved.jastrow_name, path, interval)

    def _sample(self, chain: Sampler, jastrow: Jastrow | None, name: str, path: Path | None, interval: float) -> Result:
        plan, progress, ranks = chain.plan, chain.progress, ob.ranks()
        self.recipe = RunRecipe(plan, jastrow, name)
        self.listener.say(f"{plan.method.upper()} with {plan.walkers} walkers; Jastrow: {name}; seed {plan.seed}")
        files = {"scalars": records.scalar_path(path), "checkpoint": path} if path else {}
        scalars, text, fingerprint = None, jastrow.text() if jastrow else "", self.system.fingerprint
        if path and ranks.rank == 0:
            scalars = ScalarFile(files["scalars"], chain.population.ion_energy, progress.counted)

        def save() -> float:
            if path and (everyone := collected(chain.population.saved())):
                records.Saved(fingerprint, name, text, plan, progress, np.hstack(everyone), self.choice).write(path)
            return time.monotonic() + interval

        due = save()
        while not chain.is_done():
            counts = progress.start is not None and not progress.settling
            is_first = counts and progress.start == len(progress.history)
            chain.advance()
            if is_first or ranks.gather(time.monotonic() >= due)[0]:  # by the first, a restart knows the run's file
                due = save()
            if scalars and counts:
                scalars.append(progress.history[-1])
            self.listener.progress(chain.fraction_done)
        save()
        return self._finish(plan.method, chain, jastrow, files)

    def _finish(self, method: str, chain: Sampler, jastrow: Jastrow | None, files: dict[str, Path]) -> Result:
        result = replace(summarise(chain, jastrow, self.seconds, files), method=method)
        if "checkpoint" in files:
            stem = files["scalars"].with_name(files["scalars"].name.removesuffix(".scalar.dat"))
            more = on_first_rank(
                lambda: observables.write(stem, chain.estimators, result.observables, records.ELSEWHERE)
            )
            result.files.update({name: str(path) for name, path in more.items()})
        for text in (doubts(chain, method, files.get("checkpoint")) + result.notes) * (ob.ranks().rank == 0):
            warnings.warn(text, stacklevel=4)
        return result


def continued(saved: Choice, wanted: Choice, place: Path) -> Choice:
    """A restart keeps its wave function."""
    for name in (field.name for field in fields(Choice)):
        value, before = getattr(wanted, name), getattr(saved, name)
        if value not in (None, before) and (value, before) != ("all", None):
            raise InputError(f"{place} was not run with {flag(name)} {value}. Leave that out, or start a new run.")
    return saved


def _name(given: Given) -> str:
    return "given" if isinstance(given, Jastrow) else str(given or "none")
