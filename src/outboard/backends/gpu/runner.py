"""Runs a kernel's host program, which launches its stages. `cuda`, `cuda-emulator` and `omp` all launch this way."""

import hashlib
import itertools
import os
import struct
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from outboard.backends.gpu.base import LAUNCH, Buffer, GpuBase
from outboard.backends.gpu.geometry import Geometry, Variant, geometry, team_memory, variants
from outboard.backends.gpu.host import Host
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE, PRINTED_WORDS, GpuProgram
from outboard.compiler.ir.scalars import Scalar
from outboard.compiler.printers.cpu import START_OF_KERNEL
from outboard.errors import InputError
from outboard.runtime import printing, shortcuts, tuning
from outboard.runtime.built import Built
from outboard.runtime.devices import Specialisation, arrays_in
from outboard.runtime.launchers import LauncherText

_numbers, _tickets = itertools.count(1), itertools.count()  # a ticket is its kernel's number, then its own


def generate(device: GpuBase, kernel: Any) -> GpuProgram:
    from outboard.compiler import gpu_pipeline

    return gpu_pipeline.generate(kernel, device._language)[0]


def launcher(device: GpuBase, specialisation: Specialisation) -> Callable[..., Any]:
    built = shortcuts.find(specialisation, device._language)
    built = built or shortcuts.build(specialisation, device._language, lambda kernel: generate(device, kernel))
    runner, text = _Runner(device, specialisation.definition.name, built), LauncherText(specialisation, built)
    pack = text.constant(struct.Struct(f"={text.codes}").pack)
    text.lines.append(f"state = {text.constant(runner)}(args, {pack}({', '.join(text.slots)}))")
    text.result(built.result, "state", 0)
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


class _Runner:
    def __init__(self, device: GpuBase, name: str, built: Built) -> None:
        self.device, self.built, self.number = device, built, next(_numbers)
        self.program = program = GpuProgram.from_lists(built.program)
        self.starts = device._load(program)
        self.state = device._buffer(program.state_bytes)
        if program.printed is not None:
            device._clear(self.state.address + program.printed, 8)
        self.parameters = struct.Struct(f"={program.host.codes}")
        self.inputs = [struct.Struct(f"={stage.codes}") for stage in program.stages]
        self.variants = {str(variant): variant for variant in variants(program.stages, device._limits)}
        self.tuner = tuning.Tuner(name, hashlib.sha256(program.text.encode()).hexdigest(), list(self.variants))

    def __call__(self, args: tuple[Any, ...], packed: bytes) -> Any:
        """The start of the state, if it holds results."""
        values, results = (*self.parameters.unpack(packed), self.state.address), self.program.results
        with self.device._lock:
            _Call(self, values, self._variant(args, values)).run(self.program.host.code)
            return results and self.device._download(self.state.address, 8 * results)

    def _variant(self, args: tuple[Any, ...], values: tuple[Any, ...]) -> Variant:
        if forced := _forced_team_size():
            return Variant(forced)
        if not self.device.tunes:
            return Variant()
        arrays, addresses = list(arrays_in(args)), {values[position] for position, _ in self.built.writes}

        def trial(name: str) -> None:
            _Call(self, values, self.variants[name]).run(self.program.host.code)

        return self.variants[self.tuner.choose(self.device, arrays, addresses, trial)]

    def print_lines(self, offset: int) -> None:
        device, address = self.device, self.state.address + offset
        if not (count := device._peek(address, 1)[0]):
            return
        words, at = device._peek(address + 8, min(count, PRINTED_WORDS)), 0
        device._clear(address, 8)
        while at < len(words) and at + (message := self.built.messages[words[at]]).words < len(words):
            printing.say(message.text(words[at + 1 : at + 1 + message.words]))
            at += 1 + message.words
        if count > PRINTED_WORDS:
            warnings.warn(
                f"a launch printed more than {PRINTED_WORDS:,} lines and numbers; the rest is lost", stacklevel=1
            )


class _Call(Host):
    def __init__(self, runner: _Runner, values: tuple[Any, ...], variant: Variant) -> None:
        super().__init__([*values, *runner.program.host.registers[len(values) :]])
        self.runner, self.device, self.variant = runner, runner.device, variant

    def fetch(self, offset: int, t: Scalar) -> Any:
        return self.device._download(self.runner.state.address + offset, t.size).view(t.dtype).item()

    def fail(self, number: int, words: list[int]) -> NoReturn:
        self.device._raise_failure()  # which came first
        raise self.runner.built.failures[number].as_error(words)

    def launch(self, stage: int, items: int, args: list[Any]) -> int:
        runner, device, facts = self.runner, self.device, self.runner.program.stages[stage]
        if items <= 0:
            return 0
        given = len(facts.codes) - facts.places - 2  # the status and the ticket are ours to give
        memory = team_memory(facts, args[given:], device._limits, self.variant)
        shape, scratch = self._with_scratch(geometry(facts, items, memory, device._limits, self.variant))
        ticket = runner.number << 32 | next(_tickets) & 0xFFFFFFFF
        packed = runner.inputs[stage].pack(device._status.address, ticket, *args[:given], *memory.places)
        if facts.is_indirect:
            table = device._buffer(len(packed))
            device._upload(table.address, np.frombuffer(packed, np.uint8))
            packed = struct.pack("=Q", table.address)
        if facts.may_fail:
            device._unconfirmed[runner.number] = runner.built.failures
        device._perform(LAUNCH, runner.starts[stage], shape, struct.pack("=Q", scratch.address) + packed)
        if runner.program.printed is not None:
            runner.print_lines(runner.program.printed)
        return shape.teams

    def _with_scratch(self, shape: Geometry) -> tuple[Geometry, Buffer]:
        """Fewer teams can do the same work in less memory."""
        while shape.global_bytes:
            try:
                return shape, self.device._buffer(shape.teams * shape.global_bytes, purpose="a team's `ob.scratch`")
            except MemoryError:
                if shape.teams == 1:
                    raise
                shape = shape._replace(teams=shape.teams // 2)
        return shape, Buffer(0, None)
