"""A whole run: reads its inputs, puts walkers on the device, samples, and keeps its files up to date."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

import outboard as ob
from outboard.collective import collected, fresh_seed, on_first_rank
from outboard.errors import InputError
from outboard.plumbing.files import write
from outboard.qmc.inputs.jastrow_form import Jastrow, default_jastrow, parse_jastrow, read_jastrow
from outboard.qmc.inputs.pyscf_file import read_checkpoint
from outboard.qmc.runs import kept_jastrow, optimizer, records
from outboard.qmc.runs.chain import Chain
from outboard.qmc.runs.plan import Listener, Plan, Request, default_walkers, make_plan, own_walkers, require_room
from outboard.qmc.runs.results import Result, summarise
from outboard.qmc.runs.scalars import ScalarFile, require_own
from outboard.qmc.walk.coulomb import ion_energy
from outboard.qmc.walk.population import Population

Choice = str | Path | Jastrow | None
_FINAL_BLOCKS = 128  # of VMC, with the optimised Jastrow


class Session:
    def __init__(self, checkpoint: Path, device: ob.Device | str | None, listener: Listener) -> None:
        self.checkpoint, self.listener = checkpoint, listener
        self.device = device if isinstance(device, ob.Device) else ob.device(device)
        self.seconds = dict.fromkeys(("setup", "compilation"), 0.0)
        with self._timed("setup"):
            self.system = read_checkpoint(checkpoint)
        listener.say(f"Device: {self.device.description}\nSystem: {self.system.description}")
        listener.say(f"Hamiltonian: {self.system.hamiltonian}")

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        with ob.region(name.title()):
            yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began

    def _jastrow(self, choice: Choice) -> Jastrow | None:
        if isinstance(choice, Jastrow):
            return parse_jastrow(choice.text(), "the given Jastrow", self.system)
        if choice is None or choice == "none":
            return None
        with self._timed("setup"):
            if choice in ("default", "optimize", "auto"):
                return on_first_rank(lambda: default_jastrow(self.system))
            if Path(choice).suffix == ".h5":
                return self._jastrow_of(records.read_run(Path(choice)), Path(choice))
            return read_jastrow(Path(choice), self.system)

    def _jastrow_of(self, saved: records.Saved, path: Path) -> Jastrow | None:
        return parse_jastrow(saved.jastrow, str(path), self.system) if saved.jastrow else None

    def _populate(self, plan: Plan, jastrow: Jastrow | None, is_optimizing: bool = False) -> Population:
        """Each method, and each time step of DMC, has random numbers of its own."""
        require_room(plan.walkers, self.system, self.device)
        kind = -1 if is_optimizing else int(np.float64(plan.time_step).view(np.int64)) if plan.method == "dmc" else 0
        own, seed = own_walkers(plan.walkers), int(ob.random.uniform(plan.seed, kind) * 2**53)
        with self._timed("setup"):
            population = Population(self.system, jastrow, self.device, len(own), seed, own.start)
        with self._timed("compilation"):
            population.compile(plan.method == "dmc", is_optimizing)
        return population

    def _optimized(
        self, start: Jastrow, request: Request, iterations: int, keep: Callable[[Jastrow], None], listener: Listener
    ) -> tuple[Jastrow, Chain]:
        walkers = request.walkers or default_walkers(1024, self.system, self.device)
        blocks, steps = request.blocks or optimizer.default_blocks(start, walkers), request.steps or optimizer.STEPS
        plan = make_plan("vmc", replace(request, walkers=walkers, blocks=blocks, steps=steps), self.system, self.device)
        population = self._populate(plan, start, is_optimizing=True)
        samples = f"{walkers * blocks} samples each time"
        listener.say(f"Optimising {start.parameters.size} parameters, on {samples}; seed {plan.seed}")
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

    def optimize(self, choice: Choice, request: Request, iterations: int, output: Path | None) -> Result:
        if (start := self._jastrow(choice)) is None:
            raise InputError("--jastrow none has nothing to optimise. Start from `default`, or from a file.")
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
        return replace(self._finish(chain, jastrow, {"jastrow": output} if output else {}), method="optimize")

    def start(self, method: str, choice: Choice, request: Request, prefix: Path | None, interval: float) -> Result:
        plan = make_plan(method, request, self.system, self.device)
        choice = ("optimize" if method == "dmc" else "default") if choice == "auto" else choice
        jastrow, name = self._jastrow(choice), _name(choice)
        require_room(plan.walkers, self.system, self.device)
        if prefix and ob.ranks().rank == 0:
            records.require_writable(prefix)
        if jastrow and choice == "optimize":
            jastrow = self._shared_jastrow(jastrow, prefix)
        chain = Chain(self._populate(plan, jastrow), plan)
        path = on_first_rank(lambda: records.next_series(prefix)) if prefix else None
        try:
            return self._sample(chain, jastrow, name, path, interval)
        finally:
            if path and ob.ranks().rank == 0 and not path.exists():  # it never began, so its series is free again
                records.scalar_path(path).unlink(missing_ok=True)

    def restart(self, method: str, choice: Choice, request: Request, path: Path, interval: float) -> Result:
        saved = records.read_run(path)
        if saved.plan.method != method:
            raise InputError(f"{path} is from `outboard qmc {saved.plan.method}`, so restart it with that command")
        if saved.system != self.system.fingerprint:
            raise InputError(f"{path} is for other orbitals or another system than {self.checkpoint}")
        if choice != "auto" and _name(choice) != saved.jastrow_name:
            raise InputError(f"{path} was run with --jastrow {saved.jastrow_name}, and holds it. Leave --jastrow out.")
        jastrow, plan = self._jastrow_of(saved, path), saved.plan.continued(request, path)
        on_first_rank(lambda: require_own(records.scalar_path(path), ion_energy(self.system), saved.progress.counted))
        population, own = self._populate(plan, jastrow), own_walkers(plan.walkers)
        if len(saved.walkers) != len(population.state):
            raise InputError(f"{path} is damaged: its walkers do not fit this system. Start a new run.")
        population.state[...] = saved.walkers[:, own.start : own.stop]
        self.listener.say(f"Restarting after block {len(saved.progress.history)} of {path}")
        return self._sample(Chain(population, plan, saved.progress), jastrow, saved.jastrow_name, path, interval)

    def _sample(self, chain: Chain, jastrow: Jastrow | None, name: str, path: Path | None, interval: float) -> Result:
        plan, progress, ranks = chain.plan, chain.progress, ob.ranks()
        self.listener.say(f"{plan.method.upper()} with {plan.walkers} walkers; Jastrow: {name}; seed {plan.seed}")
        files = {"scalars": records.scalar_path(path), "checkpoint": path} if path else {}
        scalars, text, fingerprint = None, jastrow.text() if jastrow else "", self.system.fingerprint
        if path and ranks.rank == 0:
            scalars = ScalarFile(files["scalars"], chain.population.ion_energy, progress.counted)

        def save() -> float:
            if path and (everyone := collected(chain.population.state.numpy())):
                records.Saved(fingerprint, name, text, plan, progress, np.hstack(everyone)).write(path)
            return time.monotonic() + interval

        due = save()
        while not chain.is_done():
            counts, is_first = progress.start is not None, progress.start == len(progress.history)
            chain.advance()
            if is_first or ranks.gather(time.monotonic() >= due)[0]:  # by the first, a restart knows the run's file
                due = save()
            if scalars and counts:
                scalars.append(progress.history[-1])
            self.listener.progress(chain.fraction_done)
        save()
        return self._finish(chain, jastrow, files)

    def _finish(self, chain: Chain, jastrow: Jastrow | None, files: dict[str, Path]) -> Result:
        result, target = summarise(chain, jastrow, self.seconds, files), chain.plan.target_error
        doubts = ["the run is short for its correlation time, so its error bar is rough"] * (not result.reliable)
        doubts += ["--blocks ended the run before it met --target-error"] * bool(target and result.error > target)
        for text in (doubts + result.notes) * (ob.ranks().rank == 0):
            warnings.warn(text, stacklevel=4)
        return result


def _name(choice: Choice) -> str:
    return "given" if isinstance(choice, Jastrow) else str(choice or "none")
