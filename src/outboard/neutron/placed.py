"""An instance as it stands in one run: its place, the values of its parameters, and its picture."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from outboard.neutron.drawing import Shutter
from outboard.neutron.parse.model import Instance
from outboard.neutron.results import Numbers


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
