"""Runs a kernel's host program, which launches its stages. `cuda`, `cuda-emulator` and `omp` all launch this way."""

import hashlib
import itertools
import os
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from outboard.backends.gpu.base import LAUNCH, Buffer, GpuBase
from outboard.backends.gpu.geometry import Geometry, Variant, geometry, team_memory, variants
from outboard.compiler.analysis.aliasing import written_parameters
from outboard.compiler.gpu_pipeline import GpuProgram
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.folding import constant, fold
from outboard.compiler.ir.gpu import MAX_TEAM_SIZE, RESULTS_OFFSET
from outboard.compiler.ir.nodes import Const
from outboard.compiler.printers.cpu import START_OF_KERNEL
from outboard.compiler.report import short_place
from outboard.errors import InputError
from outboard.runtime import tuning
from outboard.runtime.devices import Specialisation, arrays_in
from outboard.runtime.launchers import LauncherText


def launcher(device: GpuBase, specialisation: Specialisation) -> Callable[..., Any]:
    translated = specialisation.translate()
    runner = _Runner(device, device._generate(translated.kernel), list(written_parameters(translated.kernel)))
    text = LauncherText(specialisation, translated.captures)
    pack = text.constant(struct.Struct(f"={text.codes}").pack)
    text.lines.append(f"state = {text.constant(runner)}(args, {pack}({', '.join(text.slots)}))")
    text.result(translated.result, "state", RESULTS_OFFSET)
    return text.function()


def explain(device: GpuBase, specialisation: Specialisation) -> tuple[str, list[str]]:
    program = device._generate(specialisation.translate().kernel)
    return program.text.partition(START_OF_KERNEL)[2], list(map(_describe, program.plan.stages))


def _describe(stage: gpu_ir.Stage) -> str:
    barriers = sum(isinstance(node, gpu_ir.Barrier) for node in ir.walk(stage.kernel.body))
    what = "serial code" if stage.kind == "serial" else f"ob.{stage.kind}"
    mapping = "a block of threads to each team" if stage.shares_items else "a thread to each item"
    detail = "one team" if stage.kind == "serial" else mapping
    return (
        f"{short_place(stage.place)}: {what} is a launch with {detail}, and {barriers} barrier{'s' * (barriers != 1)}"
    )


def _layout(parameters: Sequence[ir.Parameter]) -> struct.Struct:
    return struct.Struct("=" + "".join({"f": "d", "i": "q"}.get(given.type.kind, "Q") for given in parameters))


def _forced_team_size() -> int:
    setting = os.environ.get("OUTBOARD_TEAM_SIZE", "").strip()
    if setting and not (setting.isdecimal() and 1 <= int(setting) <= MAX_TEAM_SIZE):
        raise InputError(
            f"OUTBOARD_TEAM_SIZE={setting!r} is not a number from 1 to {MAX_TEAM_SIZE}; correct or unset it"
        )
    return int(setting or 0)


class _Runner:
    """`written` are the positions of the parameters whose arrays the kernel may change."""

    def __init__(self, device: GpuBase, program: GpuProgram, written: list[int]) -> None:
        self.device, self.plan, self.written = device, program.plan, written
        self.starts = device._load(program)
        self.state = device._buffer(self.plan.state_bytes)
        device._clear(self.state.address, RESULTS_OFFSET)
        self.parameters = _layout(self.plan.host.parameters[:-1])
        self.inputs = [_layout([*stage.inputs, *stage.places]) for stage in self.plan.stages]
        self.variants = {str(variant): variant for variant in variants(self.plan.stages, device._limits)}
        identity = hashlib.sha256(program.text.encode()).hexdigest()
        self.tuner = tuning.Tuner(self.plan.host.name, identity, list(self.variants))

    def __call__(self, args: tuple[Any, ...], packed: bytes) -> Any:
        """The start of the state, if it holds results."""
        values, device = (*self.parameters.unpack(packed), self.state.address), self.device
        with device._lock:
            _Call(self, values, self._variant(args, values)).run(self.plan.host.body)
            return self.plan.results and device._download(self.state.address, RESULTS_OFFSET + 8 * self.plan.results)

    def _variant(self, args: tuple[Any, ...], values: tuple[Any, ...]) -> Variant:
        if forced := _forced_team_size():
            return Variant(forced)
        if not self.device.tunes:
            return Variant()
        arrays, addresses = list(arrays_in(args)), {values[position] for position in self.written}

        def trial(name: str) -> None:
            _Call(self, values, self.variants[name]).run(self.plan.host.body)

        return self.variants[self.tuner.choose(self.device, arrays, addresses, trial)]


class _Call:
    """One run of a host program. Each method runs a kind of node, and returns the label of an exit, if it took one."""

    def __init__(self, runner: _Runner, values: tuple[Any, ...], variant: Variant) -> None:
        self.runner, self.device, self.variant = runner, runner.device, variant
        self.values: dict[object, Any] = dict(zip(runner.plan.host.parameters, values, strict=True))

    def run(self, body: ir.Body) -> ir.Label | None:
        values = self.values
        for node in body:
            args: list[Any] = [arg.value if isinstance(arg, Const) else values[arg] for arg in node.args]
            match node:
                case ir.Op():
                    found = fold(node.name, tuple(map(Const, (arg.type for arg in node.args), args)), node.type)
                    values[node] = found.value if isinstance(found, Const) else 0  # NaN has no integer
                case gpu_ir.Launch():
                    values[node] = self._launch(node.stage, args[0], args[1:])
                case gpu_ir.Fetch():
                    found_bytes = self.device._download(self.runner.state.address + node.offset, node.type.size)
                    values[node] = found_bytes.view(node.type.dtype).item()
                case ir.Declare():
                    values.update((variable, constant(variable.type, 0).value) for variable in node.variables)
                case ir.Assign():
                    values.update(zip(node.variables, args, strict=True))
                case ir.Read():
                    values[node] = values[node.variable]
                case ir.Fail():
                    raise self._failure(node.number, args)
                case ir.Exit():
                    return node.label
                case _ if label := self._steer(node, args):
                    return label
        return None

    def _steer(self, node: ir.Node, args: list[Any]) -> ir.Label | None:
        if isinstance(node, ir.If):
            return self.run(node.bodies[0 if args[0] else 1])
        if isinstance(node, ir.Block):
            label = self.run(node.bodies[0])
            return None if label is node.label else label
        for index in range(*args) if isinstance(node, ir.For) else itertools.count():
            self.values.update((given, index) for given in ir.supplied_by(node))
            if label := self.run(node.bodies[0]):
                return label
        return None

    def _launch(self, number: int, items: int, args: list[Any]) -> int:
        runner, device, stage = self.runner, self.device, self.runner.plan.stages[number]
        if items <= 0:
            return 0
        inputs, bounds = args[: len(stage.inputs)], args[len(stage.inputs) :]
        memory = team_memory(stage, bounds, device._limits, self.variant)
        shape, scratch = self._with_scratch(geometry(stage, items, memory, device._limits, self.variant))
        packed = runner.inputs[number].pack(*inputs, *memory.places)
        if stage.is_indirect:
            table = device._buffer(len(packed))
            device._upload(table.address, np.frombuffer(packed, np.uint8))
            packed = struct.pack("=Q", table.address)
        device._perform(LAUNCH, runner.starts[number], shape, struct.pack("=Q", scratch.address) + packed)
        if stage.may_fail:
            status, *details = device._download(runner.state.address, RESULTS_OFFSET).view(np.int64).tolist()
            if status:
                device._clear(runner.state.address, RESULTS_OFFSET)
                raise self._failure(status - 1, details)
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

    def _failure(self, number: int, details: list[int]) -> Exception:
        return self.runner.plan.host.failures[number].as_error(*details)
