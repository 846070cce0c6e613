"""An instrument that is ready to run, as often as needed."""

import contextlib
import copy
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.neutron import host, parse, translate
from outboard.neutron.beam import trails
from outboard.neutron.beam.exchange import Settings, Setup
from outboard.neutron.beam.memory import Room
from outboard.neutron.beam.taps import Common
from outboard.neutron.beam.trails import Trail
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.drawing import Drawing
from outboard.neutron.engine import batches, compiling, logged, stages
from outboard.neutron.engine.pacing import trace_share
from outboard.neutron.engine.tracer import Tracer, most_batches
from outboard.neutron.fingerprint import Digests
from outboard.neutron.host.display import Display
from outboard.neutron.parse.installation import Installation, find
from outboard.neutron.parse.model import files_of
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.plan import parts
from outboard.neutron.plan.planning import Plan, Planner
from outboard.neutron.results import Monitor, Result, Station

_RAYS_FOR_EACH_TEAM = 32768  # in a batch: launches then cost little, and a thread's share stays in cache
_FEWEST_FOR_EACH_TEAM, _FILLINGS = 8192, 128  # so many repay the first touch of a larger batch's memory
_LARGEST_BATCH = 2**22
_SLOW_BATCH = 1024
Built = dict[int, tuple[Site, Any]]


Purpose = Literal["run", "describe", "follow"]


def _ignore(*what: object) -> None:
    pass


@dataclass
class _Restart(Exception):
    """These instances cannot run where they were put."""

    reasons: dict[int, str]
    must_be_c: bool


@dataclass(frozen=True)
class Watcher:
    """What a run tells as it goes. `drawn` needs the purpose "describe" or "follow", and `traced` the latter.

    When `wants_snapshot` is set, the run clears it and gives `snapshot` the result so far.
    """

    placed: Callable[[Setup], None] = _ignore
    drawn: Callable[[tuple[PlacedInstance, ...]], None] = _ignore
    traced: Callable[[Trail], None] = _ignore
    wants_snapshot: threading.Event = field(default_factory=threading.Event)
    snapshot: Callable[[Result], None] = _ignore


class Simulation:
    """To "describe", a run also has its instances draw themselves. To "follow", it records each ray's way as well.

    Then an instance runs as C if it can: that has its MCDISPLAY, and a few rays do not repay compiling kernels.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        device: ob.Device | None = None,
        folders: Iterable[str | Path] = (),
        allow_shell: bool = False,
        strict_device: bool = False,
        host_only: bool = False,
        purpose: Purpose = "run",
    ) -> None:
        started, searched = time.perf_counter(), [Path(folder) for folder in folders]
        self.path, self.device = Path(path), device or ob.device()
        self.instrument = parse.read_instrument(self.path, searched, allow_shell)
        if not allow_shell:
            parse.refuse_shell(self.instrument)
        self._installation = Installation(path, [*searched, *self.instrument.search])
        self._allow_shell, self._is_strict = allow_shell, strict_device
        self._asked_on_host = dict.fromkeys(range(len(self.instrument.instances) * host_only), "--host-only was given")
        self._variants: dict[Purpose, Simulation] = {}
        self._prepare(purpose, started)
        plan, program = self._program({}, self._always_on_host)
        self._fingerprint = Digests(self._source_files())
        self._fingerprint.include([*files_of((self.instrument, plan.types)), *map(Path, program.built.inputs)])

    def _prepare(self, purpose: Purpose, started: float) -> None:
        self._purpose = purpose
        self._planned = trails.prepared(self.instrument) if purpose == "follow" else self.instrument
        self._planner = Planner(self._planned, self._installation, self._allow_shell)
        self._programs: dict[tuple[frozenset[int], ...], tuple[Plan, host.Program]] = {}
        self._always_on_host = self._asked_on_host
        if purpose == "follow" and not self._is_strict:
            drawn = dict.fromkeys(self._planner.with_c_form(), "its MCDISPLAY draws it") | self._asked_on_host
            with contextlib.suppress(InputError):  # C may need a library that the native forms do not
                self._program({}, drawn)
                self._always_on_host = drawn
        self._program({}, self._always_on_host)
        self._variants[purpose] = self
        self._reading_seconds = time.perf_counter() - started

    def made_to(self, purpose: Purpose) -> "Simulation":
        """The same instrument, with the program for that purpose."""
        if purpose not in self._variants:
            copy.copy(self)._prepare(purpose, time.perf_counter())
        return self._variants[purpose]

    def fingerprint(self) -> Digests:
        """With the libraries of native instances too, since a parameter's value may send one to its C."""
        for name in dict.fromkeys(instance.type for instance in self.instrument.instances):
            if path := self._installation.component_path(name):
                with contextlib.suppress(InputError):  # then its C cannot run either
                    self._fingerprint.include(files_of(parse.read_component(path, self._installation)))
        return self._fingerprint

    def _source_files(self) -> list[Path]:
        """The instrument's file, those that it includes, and its components'."""
        instrument, folders = self.instrument, self._installation.library_folders
        own = [each.place for each in instrument.instances]
        own += [code.place for code in (*instrument.declare, *instrument.initialize)]
        types = dict.fromkeys(instance.type for instance in instrument.instances)
        components = (find(f"{name}.{kind}", folders) for name in types for kind in ("comp", "py"))
        return list(dict.fromkeys([instrument.path, *(place.file for place in own), *filter(None, components)]))

    def _program(self, refused: dict[int, str], asked: dict[int, str]) -> tuple[Plan, host.Program]:
        key = frozenset(refused), frozenset(asked)
        if key not in self._programs:
            plan = self._planner.plan(refused, asked)
            self._require_device(plan.pinned)
            movable = () if self._purpose == "follow" and not self._is_strict else plan.reasons.keys() - plan.pinned
            arguments = plan.types, plan.stretches, plan.constants, self._allow_shell, self._purpose != "run", movable
            self._programs[key] = plan, host.Program(self._planned, self._installation, *arguments)
        return self._programs[key]

    def _require_device(self, reasons: dict[int, str]) -> None:
        if self._is_strict and reasons:
            instances = self.instrument.instances
            lines = (f"\n  {instances[k].place}: {instances[k].name}: {why}" for k, why in sorted(reasons.items()))
            cause = f"--strict-device was given, but these instances would run as C on the host:{''.join(lines)}"
            raise InputError(f"{cause}\nChange them, or leave the flag out.")

    def run(
        self,
        settings: Settings,
        progress: Callable[[int], None] | None = None,
        stop: threading.Event | None = None,
        watcher: Watcher | None = None,
    ) -> Result:
        """Collective over the ranks. `progress` is told the rays started so far; `stop` ends the run early."""
        started = time.perf_counter() - self._reading_seconds
        refused, alarmed, self._reading_seconds = dict[int, str](), dict[int, str](), 0.0
        watching = progress, stop or threading.Event(), watcher or Watcher()
        before = set(settings.directory.iterdir()) if settings.directory else set()
        one_core = ""
        while True:
            plan, program = self._program(refused, self._always_on_host)
            with program.start(settings) as on_host:
                built, lacking = self._build(plan, on_host.setup, settings)
                on_host.crew.forbid(one_core)
                try:
                    if not lacking:
                        return self._run(plan, on_host, built, settings, started, alarmed, *watching)
                except _Restart as restart:
                    lacking = {index: why for index, why in restart.reasons.items() if index in plan.natives}
                    alarmed |= restart.reasons if restart.must_be_c else {}
                    _remove_new_files(settings.directory, before)
                except host.Indivisible as found:
                    one_core = on_host.crew.explain(found)
                    warnings.warn(
                        f"{self.path}: {one_core}. The run starts again, with its C on one core.", stacklevel=1
                    )
                    _remove_new_files(settings.directory, before)
            refused |= lacking
            built.clear()

    def _build(self, plan: Plan, setup: Setup, settings: Settings) -> tuple[Built, dict[int, str]]:
        """The native components, and the instances whose values they cannot take."""
        built, lacking, is_split, self._room = {}, {}, False, Room(self.device)
        follows = self._purpose == "follow"
        rows = {name: row for name, (row, _) in self._planner.variables.items()}
        kinds = {name: kind for name, (_, kind) in self._planner.variables.items()}
        common = Common(self.path, settings.directory, self._capacity(_LARGEST_BATCH), kinds)
        for instance in self.instrument.instances:
            is_split |= instance.split is not None
            if native := plan.natives.get(instance.index):
                known = instance, setup, self._installation.data_file, rows, is_split, self._room
                site = Site(self.device, settings.rays, settings.gravity, *known, Drawing(follows), common)
                try:
                    built[instance.index] = site, native.build(site, setup.arguments.get(instance.index, {}))
                except Unsupported as lack:
                    lacking[instance.index] = f"the native one lacks {lack}"
        return built, lacking

    def _run(
        self,
        plan: Plan,
        on_host: host.Run,
        built: Built,
        settings: Settings,
        started: float,
        alarmed: dict[int, str],
        progress: Callable[[int], None] | None,
        stop: threading.Event,
        watcher: Watcher,
    ) -> Result:
        watcher.placed(on_host.setup)
        counts = [site._tap.rays for site, _ in built.values() if site._tap and site._tap.rays]
        rays, constants = on_host.initialise(*counts[-1:])
        if rays != settings.rays:  # a source that reads a file has its own count
            built.clear()
            built, _ = self._build(plan, on_host.setup, replace(settings, rays=rays))
        rows = {name: row for name, (row, _) in self._planner.variables.items()}
        kept = plan.reasons if self._purpose == "follow" and not self._is_strict else alarmed
        placement = translate.place(self._planned, plan, on_host, self.device, rows, kept, self._is_strict)
        if placement.lacking:
            raise _Restart(placement.lacking, must_be_c=False)
        self._require_device(placement.reasons)
        on_host.require_room(self._room)
        on_host.share_among(ob.device("cpu").threads if placement.reasons else 1, self._room)
        for site, _ in built.values() if ob.ranks().rank == 0 else ():
            site._issue_warnings()
        if self._purpose != "run":
            watcher.drawn(tuple(self._parts(plan, on_host, built)))
        variable = self._planner.variables.get(trails.VARIABLE)
        log = logged.new_log(self.device, variable[0]) if variable else None
        is_full = self._needs_full_rays(placement, built)
        values = dict(zip(plan.constants, map(float, constants), strict=True))
        seed = (settings.seed + 2**63) % 2**64 - 2**63
        route = stages.lay_out(self._planned.instances, plan, placement, on_host.setup, built, values, seed, log)
        splits = {stage.index: stage.count for stage in route if isinstance(stage, stages.Split | stages.Deal)}
        worth = max(rays // _FILLINGS, _FEWEST_FOR_EACH_TEAM * self.device.concurrency)
        variables = len(self._planner.variables) + 2 * len(plan.passed)
        fitting = self.device.free_memory() // (2 * most_batches(route) * batches.slot_bytes(variables))
        capacity = self._capacity(min(rays * math.prod(splits.values()), worth, fitting))
        capacity, segments = (min(capacity, logged.CAPACITY), 1) if log else (capacity, self._segments)
        new_batch = partial(batches.new_batch, self.device, capacity, variables, is_full)
        if len(placement.reasons) < len(self.instrument.instances):
            try:
                compiling.compile_kernels(route, new_batch())
            except ob.CompileError as error:
                if not (blamed := placement.blamed(error)):
                    raise
                raise _Restart(blamed, must_be_c=True) from None
        tracing = route, new_batch, capacity, self.device.concurrency, segments, on_host.trace
        tracer = (
            logged.LoggedTracer(log, rays, on_host.take_trail, watcher.traced, *tracing) if log else Tracer(*tracing)
        )
        tracer.taps = {index: site._tap for index, (site, _) in built.items() if site._tap}
        ob.ranks().gather(None)
        ready = time.perf_counter()

        def result(own: range, from_host: Callable[[int], list[Monitor]]) -> Result:
            traced = sum(ob.ranks().gather(len(own)))
            compiled = ready + tracer.outlook.compiling
            seconds = {"setup": compiled - started, "trace": time.perf_counter() - compiled}
            traffic, flow = dict(on_host.traffic()), len(own)
            for index in range(len(self.instrument.instances)):
                if index not in placement.reasons:
                    traffic[index] = flow * splits.get(index, 1), tracer.lost[index], tracer.invalid[index]
                flow = (
                    traffic[index][0] - traffic[index][1] if index not in placement.reasons else tracer.returned[index]
                )
            data = [*from_host(traced), *_native_data(built, rays / traced if traced else 1.0, own)]
            order = {instance.name: instance.index for instance in self.instrument.instances}
            data.sort(key=lambda monitor: order.get(monitor.component, len(order)))
            read = [*(path for site, _ in built.values() for path in site._data_files), *on_host.data_files]
            return Result(
                self.instrument.name,
                self.device.description,
                traced,
                settings.seed,
                settings.gravity,
                on_host.setup.parameters,
                tuple(data),
                self._stations(placement, traffic),
                seconds,
                interrupted=traced < rays,
                data_files=tuple(dict.fromkeys(os.path.realpath(path) for path in read)),
                host_cores=on_host.crew.cores,
                one_core=on_host.crew.one_core,
            )

        def meet(own: range, has_ended: bool) -> bool:
            """Whether every rank has ended. If not, one has a full tap or wants a snapshot, and all take part."""
            ended, asking = zip(*ob.ranks().gather((has_ended, watcher.wants_snapshot.is_set())), strict=True)
            for tap in tracer.taps.values():
                tap.settle(ended)
            if any(asking) and not all(ended):
                watcher.wants_snapshot.clear()
                watcher.snapshot(result(own, on_host.snapshot))
            return all(ended)

        own = trace_share(tracer, on_host, placement, rays, capacity, progress, stop, watcher.wants_snapshot, meet)
        while not meet(own, True):
            continue
        if alarms := {index: why for each in ob.ranks().gather(placement.alarms()) for index, why in each.items()}:
            self._require_device(alarms)
            for instance in (self.instrument.instances[index] for index in alarms if ob.ranks().rank == 0):
                cause = f"{instance.name} ({instance.type}): {alarms[instance.index]}"
                warnings.warn(f"{instance.place}: {cause}. The run starts again, with it as C.", stacklevel=1)
            raise _Restart(alarms, must_be_c=True)
        placement.print()
        final = result(own, on_host.finish)
        for tap in tracer.taps.values():
            tap.finish(rays / final.rays if final.rays else 1.0, own)
        for instance, station in zip(self.instrument.instances, final.stations, strict=True):
            if station.invalid and ob.ranks().rank == 0:
                cause = f"gave {station.invalid:,} rays a weight that is NaN or infinite, so they count as lost there"
                warnings.warn(f"{instance.place}: {instance.name} ({instance.type}) {cause}.", stacklevel=1)
        return final

    def _parts(self, plan: Plan, on_host: host.Run, built: Built) -> Iterator[PlacedInstance]:
        """Each instance draws itself where it runs. To "describe", only detectors' pixels are needed."""
        for instance in self.instrument.instances:
            if instance.index in built:
                site, _ = built[instance.index]
                shown = Display(site.draw, site._notes)
            else:
                is_asked = self._purpose == "follow" or "options" in instance.arguments
                shown = on_host.display(instance.index) if is_asked else Display()
            yield parts.assemble(instance, plan, on_host.setup, shown)

    def _needs_full_rays(self, placement: translate.Placement, built: Built) -> bool:
        """Whether any instance can see a ray's spin, or the SCATTERED of an earlier one."""
        translations = [(part, each.translation) for (_, part), each in placement.residents.items()]
        return (
            bool(placement.reasons)
            or any(instance.group for instance in self.instrument.instances)
            or any(site.polarises for site, _ in built.values())
            or any(each.changes & {"sx", "sy", "sz"} for _, each in translations)
            or any("_scattered" in each.reads for part, each in translations if part != "extend")
        )

    def _capacity(self, most: int) -> int:
        each = _RAYS_FOR_EACH_TEAM // min(self._segments, 2)  # a CPU's threads share their last cache
        best = _SLOW_BATCH if self.device.slow else min(each * self.device.concurrency, _LARGEST_BATCH)
        return batches.blocks_for(min(best, max(most, _SLOW_BATCH)), self._segments) * self._segments * batches.BLOCK

    @property
    def _segments(self) -> int:
        """One for each team that has a core's cache to itself."""
        return 1 if self.device.item_bytes or self.device.slow else self.device.concurrency

    def _stations(
        self, placement: translate.Placement, traffic: dict[int, tuple[int, int, int]]
    ) -> tuple[Station, ...]:
        instances = self.instrument.instances
        totals = np.sum(ob.ranks().gather([traffic[each.index] for each in instances]), axis=0).tolist()
        stations = []
        for each, (arrived, lost, invalid) in zip(instances, totals, strict=True):
            reason, translated = placement.reasons.get(each.index, ""), (each.index, "instance") in placement.residents
            stations.append(Station(each.name, each.type, not reason, reason, arrived, lost, invalid, translated))
        return tuple(stations)


def _remove_new_files(directory: Path | None, before: set[Path]) -> None:
    """Those of an attempt that was given up, to which the next would add."""
    if directory and ob.ranks().rank == 0:
        for path in set(directory.iterdir()) - before:
            if path.is_file():
                path.unlink()
    ob.ranks().gather(None)


def _native_data(built: Built, scale: float, traced: range) -> list[Monitor]:
    return [monitor for site, _ in built.values() for monitor in site._data(scale, traced)]
