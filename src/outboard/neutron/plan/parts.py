"""Describes an instance for views and files, from the plan and from what its run has evaluated."""

import inspect
import math
from collections.abc import Iterator

import numpy as np

from outboard.neutron.beam.exchange import Argument, Setup
from outboard.neutron.host.display import Display
from outboard.neutron.parse.model import Instance
from outboard.neutron.placed import PlacedInstance, Setting
from outboard.neutron.plan.planning import Plan

_KINDS = {int: "int", str: "string", tuple[float, ...]: "vector"}


def assemble(instance: Instance, plan: Plan, setup: Setup, shown: Display) -> PlacedInstance:
    values, settings = setup.arguments.get(instance.index, {}), {}
    for name, kind, default in _declared(instance, plan):
        given = " ".join(code.text.split()) if (code := instance.arguments.get(name)) else ""
        value = given or default if values.get(name) is None else _text(values[name])
        settings[name] = Setting(name, kind, default, given, value)
    frame = setup.positions[instance.index], setup.rotations[instance.index]
    lines = tuple(line for line in shown.drawing._lines if len(line) > 1 and np.isfinite(line).all())
    return PlacedInstance(instance, *frame, settings, lines, tuple(shown.drawing._shutters), shown.notes)


def _declared(instance: Instance, plan: Plan) -> Iterator[tuple[str, str, str]]:
    """The name, kind and default of each parameter."""
    if native := plan.natives.get(instance.index):
        for name, each in native.parameters.items():
            default = "" if each.default is inspect.Parameter.empty else _text(each.default)
            yield name, _KINDS.get(each.annotation, "double"), default
    else:
        for name, declared in plan.types[instance.type].parameters.items():
            yield name, declared.kind, declared.default.text.strip().strip('"') if declared.default else ""


def _text(value: Argument) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_text, value)) + "}"
    if isinstance(value, float):
        return "UNSET" if math.isnan(value) else f"{value:.10g}"
    return str(value)
