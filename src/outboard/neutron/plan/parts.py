"""An instance as it stands in one run: its place, the values of its parameters, and its picture."""

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from outboard.neutron.drawing import Shutter
from outboard.neutron.engine.exchange import Argument, Setup
from outboard.neutron.host.display import Display
from outboard.neutron.parse.model import Instance
from outboard.neutron.plan.planning import Plan
from outboard.neutron.results import Numbers

_KINDS = {int: "int", str: "string", tuple[float, ...]: "vector"}


@dataclass(frozen=True)
class Setting:
    """A component's parameter. `given` is the instrument's expression for it, or empty if it has its `default`."""

    name: str
    kind: str
    default: str
    given: str
    value: str


@dataclass(frozen=True, eq=False)
class PlacedInstance:
    """`lines` are in its own frame, where r = rotation @ (r_absolute - position). `notes` are a `Display`'s."""

    instance: Instance
    position: Numbers
    rotation: Numbers
    settings: Mapping[str, Setting]
    lines: tuple[Numbers, ...] = ()
    shutters: tuple[Shutter, ...] = ()
    notes: Mapping[str, list[list[str]]] = field(default_factory=dict)

    def absolute(self, points: Numbers) -> Numbers:
        return np.asarray(points @ self.rotation + self.position)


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
