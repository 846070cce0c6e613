"""What the Wilson flow measures: the action density, the scale t0 that it sets, and the topological charge."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge, require_boundaries
from outboard.lattice.gauge.flow import Flowing
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.settings import real_number

REFERENCE = 0.3  # t² E at t0
LONGEST_STEP, MOST_STEPS = 0.1, 100_000  # from 0.16 on, the integrator is unstable
_LONGEST_SEARCH = 1 / 32  # times the shortest extent squared: the flow then averages over half of it


def t0_of(times: Host, energy: Host) -> float:
    """Where t² E first reaches 0.3, between two steps; NaN if it does not."""
    curve = times**2 * energy
    after = int(np.argmax(curve >= REFERENCE))
    return (
        float(np.interp(REFERENCE, curve[after - 1 : after + 1], times[after - 1 : after + 1])) if after else math.nan
    )


@dataclass(frozen=True)
class Flow:
    """The Wilson flow of one field. The arrays have a row for each flow time.

    Attributes:
        times: The flow times.
        energy: The mean of E; with boundaries in time, over the middle half of the slices.
        energy_slices, charge_slices: The sums over each slice, as in openQCD's `ms3`.
        gauge: The field at the last time.
    """

    times: Host
    energy: Host
    energy_slices: Host
    charge_slices: Host
    gauge: Gauge

    @property
    def charge(self) -> Host:
        """The topological charge."""
        return np.asarray(self.charge_slices.sum(1))

    @property
    def t0(self) -> float:
        """The time at which t² E is 0.3, or NaN if it was not reached."""
        return t0_of(self.times, self.energy)


def flow_times(time: float, step: float) -> Host:
    """From 0 to `time`, in equal steps of at most `step`."""
    if not 0 < real_number(step, "the flow's step") <= LONGEST_STEP:
        raise InputError(f"the flow's step is {step}; it must be positive, and at most {LONGEST_STEP}")
    if not 0 <= real_number(time, "the flow time") <= MOST_STEPS * step:
        raise InputError(f"the flow time is {time}; it must be from 0 to {MOST_STEPS:,} steps of {step}")
    return np.linspace(0, time, math.ceil(time / step - 1e-9) + 1)


def planned_times(gauge: Gauge, time: float | None, step: float) -> Host:
    """Without a `time`, as far as the search for t0 may go."""
    if time is None:
        flow_times(0, step)
        time = step * min(math.ceil(_LONGEST_SEARCH * min(gauge.size) ** 2 / step), MOST_STEPS)
    return flow_times(time, step)


def wilson_flow(
    gauge: Gauge, time: float | None = None, *, step: float = 0.04, advance: Callable[[], None] = lambda: None
) -> Flow:
    """The `Flow` of the SU(3) field for `time`, or else until just past t0. `advance` follows each step."""
    require_boundaries(gauge)
    extents = gauge.lattice.extents
    times = planned_times(gauge, time, step)
    gauge.lattice.require_memory(gauge.device, "the flow", 4 * 576)
    edge = 0 if gauge.boundary == "periodic" else extents[0] // 4
    flowing, slices, energy = Flowing(gauge), [], []
    for k, now in enumerate(times):
        if k:
            flowing.flow(float(now - times[k - 1]))
            advance()
        slices.append(flowing.densities())
        energy.append(slices[-1][0, edge : extents[0] - edge].mean() / math.prod(extents[1:]))
        if time is None and now**2 * energy[-1] >= REFERENCE:
            break
    sums = np.array(slices) / (2 if gauge.lattice.cstar else 1)  # the mirror half repeats the physical one
    return Flow(times[: len(energy)], np.array(energy), sums[:, 0], sums[:, 1], flowing.gauge())
