"""Runs a kernel's host program, which launches its stages. Every device with memory of its own launches this way."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from outboard.backends.gpu.arena import Arena
from outboard.backends.gpu.base import GpuBase
from outboard.backends.gpu.geometry import Variant
from outboard.backends.gpu.plans import CallFacts
from outboard.backends.gpu.stage import Key, StageRunner
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import evaluate
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE, PRINTED_WORDS, GpuProgram
from outboard.compiler.ir.scalars import U8, WIDEST_ACCESS, Scalar
from outboard.compiler.printers.cpu import START_OF_KERNEL
from outboard.errors import InputError
from outboard.runtime import printing, shortcuts
from outboard.runtime.built import Built
from outboard.runtime.devices import Array, Specialisation, arrays_in
from outboard.runtime.launchers import LauncherText
from outboard.runtime.results import call_routine

_numbers = itertools.count(1)
_MOST_REHEARSED = 1000  # launches


def generate(device: GpuBase, kernel: Any) -> GpuProgram:
    from outboard.compiler import gpu_pipeline

    return gpu_pipeline.generate(kernel, device._language)[0]


def launcher(device: GpuBase, specialisation: Specialisation) -> Callable[..., Any]:
    built = shortcuts.find(specialisation, device._language)
    built = built or shortcuts.build(specialisation, device._language, lambda kernel: generate(device, kernel))
    text = LauncherText(specialisation, built)
    runner = _Runner(device, specialisation.definition.name, built, {k: a.place for k, a in text.arrays.items()})
    spans = "".join(f"{array.variable}._span, " for array in text.arrays.values())
    settings = ", ".join(map(text.setting, ("OUTBOARD_TUNE", "OUTBOARD_TEAM_SIZE")))
    given = f"{text.constant(runner.call)}({settings}, {spans}), {''.join(f'{slot}, ' for slot in text.slots)}"
    runner.build(*text.evaluate(given, tuple(specialisation.arguments.values())))
    steps = [f"{text.constant(runner.run)}(args, {given})"]
    if results := runner.program.results:
        steps.append(f"state = {text.constant(device._fetch)}({runner.state.address}, {8 * results})")
    if has_blocks := "acquire(" in runner.program.host:
        steps = ["try:", *(f" {step}" for step in steps), f"finally: blocks = {text.constant(runner.arena.release)}()"]
    text.lines += [f"with {text.constant(device._lock)}:", *(f" {step}" for step in steps)]
    text.result(built.result, "state", 0, "blocks.get" if has_blocks else "None")
    return text.function()


def explain(device: GpuBase, specialisation: Specialisation) -> tuple[str, list[str]]:
    from outboard.compiler import gpu_pipeline

    program, plan = gpu_pipeline.generate(specialisation.translate()[0].kernel, device._language)
    return program.text.partition(START_OF_KERNEL)[2], [*map(gpu_pipeline.describe, plan.stages), *plan.host.remarks]


def _forced_team_size() -> int:
    setting = os.environ.get("OUTBOARD_TEAM_SIZE", "").strip()
    if setting and not (setting.isdecimal() and 1 <= int(setting) <= MAX_TEAM_SIZE):
        raise InputError(
            f"OUTBOARD_TEAM_SIZE={setting!r} is not a number from 1 to {MAX_TEAM_SIZE}; correct or unset it"
        )
    return int(setting or 0)


def _operation(name: str, kind: str, bits: int, *values: Any) -> Any:
    found = evaluate(ops.named(name), Scalar(kind, bits), values)
    return found.value if found else 0  # NaN has no integer


class _EndOfRehearsal(Exception):
    pass


def _end_rehearsal(*_: Any) -> NoReturn:
    raise _EndOfRehearsal


class _Runner:
    """`places` gives each array parameter its place among the arrays of a call."""

    def __init__(self, device: GpuBase, name: str, built: Built, places: dict[int, int]) -> None:
        self.device, self.name, self.number, self.failures = device, name, next(_numbers), built.failures
        self.program = program = GpuProgram.from_lists(built.program)
        self.state = device._buffer(program.state_bytes)
        if program.printed is not None:
            device._clear(self.state.address + program.printed, 8)
        self._built, self._places = built, places
        self._calls: dict[object, CallFacts] = {}
        self.call = lru_cache(maxsize=256)(self._call)
        self.stages = [StageRunner(self, number) for number in range(len(program.stages))]
        self._code = compile(program.host, "<outboard host program>", "exec")
        self.arena = Arena(device)
        services = {"acquire": self.arena.acquire, "routine": partial(call_routine, device, built.failures)}
        self.run = self._host(
            [stage.launcher() for stage in self.stages], fetch=self._fetch, fail=self._fail, **services
        )

    def _host(self, launches: list[Any], **services: Any) -> Callable[..., None]:
        names = {"state": self.state.address, "operation": _operation, **services}
        exec(self._code, names := names | {f"launch{number}": launch for number, launch in enumerate(launches)})
        run: Callable[..., None] = names["run"]
        return run

    def _call(self, _tune: object, _team_size: object, *spans: tuple[int, int, int]) -> CallFacts:
        """The settings are here so that a change in one is noticed. A span is an array's address and its bounds."""
        arrays, team_size = dict(zip(self._places, spans, strict=True)), _forced_team_size()
        written = [(array, *arrays[array][1:]) for array, _ in self._built.writes]
        aligned = frozenset(array for array, (address, _, _) in arrays.items() if not address % WIDEST_ACCESS)
        apart = {
            array: frozenset(other for other, start, stop in written if stop <= low or high <= start)
            for array, (_, low, high) in arrays.items()
        }
        tunes = not team_size and self.device.tunes
        return self._calls.setdefault(
            (aligned, *apart.values(), team_size, tunes), CallFacts(aligned, apart, team_size, tunes)
        )

    def build(self, call: CallFacts, *parameters: Any) -> None:
        """Build each stage as this call will need it. The host program shows that, until it has to ask the device."""
        keys: dict[int, Key] = {}
        rounds = itertools.count()

        def note(number: int, _args: object, key: Key, *_inputs: Any) -> int:
            keys.setdefault(number, key)
            return 1 if next(rounds) < _MOST_REHEARSED else _end_rehearsal()

        with contextlib.suppress(_EndOfRehearsal):
            launches = [partial(note, number) for number in range(len(self.stages))]
            idle = dict.fromkeys(("acquire", "routine"), lambda *_: self.state.address)
            self._host(launches, fetch=_end_rehearsal, fail=_end_rehearsal, **idle)((), call, *parameters)
        builds = {
            number: stage.plan(keys.get(number, (call, 1, *[0] * stage.code.places)), Variant(call.team_size)).build
            for number, stage in enumerate(self.stages)
        }
        for stage, build, start in zip(
            self.stages, builds.values(), self.device._build(self.program, builds), strict=True
        ):
            stage.builds[build] = start

    def written(self, args: tuple[Any, ...], parameters: Sequence[int]) -> list[Array]:
        """The arrays at those parameters, the state, and the kernel's own arrays."""
        arrays = list(arrays_in(args))
        state = self.device._array_at(U8, self.state, self.program.state_bytes)
        return [state, *self.arena.arrays(), *(arrays[self._places[parameter]] for parameter in parameters)]

    def _fetch(self, offset: int, kind: str, bits: int) -> Any:
        t = Scalar(kind, bits)
        found = self.device._fetch(self.state.address + offset, t.size)
        return np.frombuffer(found, np.uint64 if kind == "p" else t.dtype).item()

    def _fail(self, number: int, words: list[int]) -> NoReturn:
        self.device._raise_failure()  # which came first
        raise self.failures[number].as_error(words)

    def print_lines(self) -> None:
        device, address = self.device, self.state.address + (self.program.printed or 0)
        if not (count := device._peek(address, 1)[0]):
            return
        words, at = device._peek(address + 8, min(count, PRINTED_WORDS)), 0
        device._clear(address, 8)
        while at < len(words) and at + (message := self._built.messages[words[at]]).words < len(words):
            printing.say(message.text(words[at + 1 : at + 1 + message.words]))
            at += 1 + message.words
        if count > PRINTED_WORDS:
            warnings.warn(
                f"a launch printed more than {PRINTED_WORDS:,} lines and numbers; the rest is lost", stacklevel=1
            )
