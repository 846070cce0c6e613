"""Launches one stage of a kernel. A launch like an earlier one only packs its inputs and starts."""

import hashlib
import itertools
import json
import struct
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from outboard.backends.gpu import search
from outboard.backends.gpu.base import LAUNCH, Buffer, GpuBase, Start
from outboard.backends.gpu.geometry import Geometry, Variant
from outboard.backends.gpu.plans import CallFacts, LaunchPlan, plan
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE, Build, GpuProgram
from outboard.compiler.ir.messages import Failure
from outboard.runtime import choices, profiling
from outboard.runtime.devices import Array
from outboard.runtime.tuning import Trials

Key = tuple[Any, ...]  # the `CallFacts`, the items, the scratch's bounds, then whatever else sizes the work
Ready = tuple[Start, Geometry, list[int]]

_MOST_KEYS = 256
_MOST_LAYOUTS = 3  # of a stage's arrays that get a build of their own; later ones get what all have in common
_TRIAL_SECONDS = 0.01  # a longer launch is tried on its first items,
_LEAST_WAVES = 4  # as long as they fill the device this many times
_LONGEST_TRIAL_SECONDS = 1.0
_tickets = itertools.count()  # a ticket is its kernel's number, then one of these


class StageOwner(Protocol):
    """The kernel that a stage belongs to."""

    device: GpuBase
    program: GpuProgram
    name: str
    number: int
    failures: list[Failure]

    def written(self, args: tuple[Any, ...], parameters: Sequence[int]) -> list[Array]: ...
    def print_lines(self) -> None: ...


class StageRunner:
    def __init__(self, owner: StageOwner, number: int) -> None:
        self.owner, self.device, self.number = owner, owner.device, number
        self.code = owner.program.stages[number]
        self.builds: dict[Build, Start] = {}
        self._ready: dict[Key, Ready] = {}
        self._chosen: dict[tuple[int, ...], Variant] = {}
        self._layouts: set[frozenset[str]] = set()
        self._start = self._starter()

    def plan(self, key: Key, variant: Variant, items: int | None = None) -> LaunchPlan:
        call, all_items, *rest = key
        if (facts := call.facts(self.code)) not in self._layouts and len(self._layouts) >= _MOST_LAYOUTS:
            facts = facts.intersection(*self._layouts)
        self._layouts.add(facts)
        bounds, limits = rest[: max(self.code.places - 1, 0)], self.device._limits
        whole = plan(self.code, max(all_items, 1), bounds, facts, limits, variant)
        return (
            whole
            if items is None
            else whole._replace(shape=plan(self.code, items, bounds, facts, limits, variant).shape)
        )

    def launcher(self) -> Callable[..., int]:
        """As the host program calls it."""
        find, start, first_launch = self._ready.get, self._start, self._first_launch
        after = self.owner.print_lines if self.owner.program.printed is not None else None

        def launch(args: tuple[Any, ...], key: Key, *inputs: Any) -> int:
            if key[1] <= 0:
                return 0
            teams = start(ready, key[1], inputs) if (ready := find(key)) else first_launch(args, key, inputs)
            if after:
                after()
            return teams

        return launch

    def _starter(self) -> Callable[[Ready, int, tuple[Any, ...]], int]:
        device, code, number, failures = self.device, self.code, self.owner.number, self.owner.failures
        pack, status, counts = struct.Struct(f"=Q{code.codes}").pack, device._status.address, device._counts
        is_indirect, may_fail, tickets = code.is_indirect, code.may_fail, _tickets

        def start(ready: Ready, items: int, inputs: tuple[Any, ...]) -> int:
            run, shape, places = ready
            address = ticket = 0
            if shape[3]:
                shape, scratch = self._with_scratch(shape)
                address = scratch.address
            if may_fail:
                ticket = number << 32 | next(tickets) & 0xFFFFFFFF
            packed = pack(address, status, ticket, items, *inputs, *places)
            if is_indirect:
                table = device._buffer(len(packed))
                device._upload(table.address, np.frombuffer(packed, np.uint8, offset=8))
                packed = struct.pack("=QQ", address, table.address)
            if may_fail:
                device._unconfirmed[number] = failures
            counts[LAUNCH] += 1
            run(shape, packed)
            return shape[0]

        return start

    def _with_scratch(self, shape: Geometry) -> tuple[Geometry, Buffer]:
        """Fewer teams can do the same work in less memory."""
        while True:
            try:
                return shape, self.device._buffer(shape.teams * shape.global_bytes, purpose="a team's `ob.scratch`")
            except MemoryError:
                if shape.teams == 1:
                    raise
                shape = shape._replace(teams=shape.teams // 2)

    def _built(self, plans: list[LaunchPlan]) -> list[Ready]:
        if missing := list({each.build for each in plans} - self.builds.keys()):
            with profiling.span(profiling.COMPILATION, f"compile {self.owner.name}"), ThreadPoolExecutor() as pool:
                starts = pool.map(lambda build: self.device._build(self.owner.program, {self.number: build}), missing)
                self.builds.update((build, start) for build, (start,) in zip(missing, starts, strict=True))
        return [(self.builds[each.build], each.shape, each.places) for each in plans]

    def _first_launch(self, args: tuple[Any, ...], key: Key, inputs: tuple[Any, ...]) -> int:
        call: CallFacts = key[0]
        variant = Variant(call.team_size)
        if call.tunes and self.code.kind != "serial":
            work = tuple(size.bit_length() + 1 & ~1 for size in key[1:])  # to the next power of 4
            if work not in self._chosen and (teams := self._choose(work, args, key, inputs)):
                return teams
            variant = self._chosen[work]
        if len(self._ready) == _MOST_KEYS:
            self._ready.clear()
        (self._ready[key],) = self._built([self.plan(key, variant)])
        return self._start(self._ready[key], key[1], inputs)

    def _choose(self, work: tuple[int, ...], args: tuple[Any, ...], key: Key, inputs: tuple[Any, ...]) -> int:
        """Recalls or finds the best variant. If that took the launch itself, it returns the teams started."""
        device, code, items = self.device, self.code, key[1]
        subject = {"version": choices.VERSION, "kernel": self.owner.name, "device": device.description}
        subject |= {"stage": self.number, "items_below": 1 << work[0], "extents_below": [1 << n for n in work[1:]]}
        identity = json.dumps([subject, hashlib.sha256(self.owner.program.text.encode()).hexdigest()])
        self._chosen[work] = search.BY_NAME[(known := choices.recall(identity, search.BY_NAME)) or "default"]
        if known:
            return 0
        try:
            trials = Trials(device, self.owner.written(args, code.writes))
        except MemoryError:  # with no way back, there can be no trial
            return 0
        (default,) = self._built([self.plan(key, Variant())])
        device._wait()
        began, teams = time.perf_counter(), self._start(default, items, inputs)
        device._wait()
        seconds = time.perf_counter() - began
        if device._has_failed():  # the error waits, as it does after any other launch
            del self._chosen[work]
            return teams
        wave = device._limits.resident_teams * (1 if code.shares_items else MAX_TEAM_SIZE)
        some = min(items, max(_LEAST_WAVES * wave, int(items * _TRIAL_SECONDS / seconds)))
        if seconds < search.LATENCY_SECONDS or seconds * some / items > _LONGEST_TRIAL_SECONDS:
            choices.record(identity, subject, {"default": seconds})
            return teams
        trials.restore()

        def timed(variants: list[Variant]) -> list[float]:
            ready = self._built([self.plan(key, variant, some) for variant in variants])
            return [trials.seconds(self._start, each, some, inputs) for each in ready]

        found = search.search(code, device._limits, device._registers(default[0]), timed)
        self._chosen[work] = search.BY_NAME[choices.record(identity, subject, found)]
        return 0
