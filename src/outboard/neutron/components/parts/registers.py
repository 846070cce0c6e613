"""Monitor_nD's event lists, and its histograms whose limits come from the rays.

Until the limits are known, events are recorded and not binned. They are those of the job's first events, in the order
of a `Recording`. What the monitor does to a ray is the same before and after, so no result depends on when that is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Context, Ray
from outboard.neutron.beam.recording import Recording, Slate
from outboard.neutron.beam.tallies import Tally
from outboard.neutron.beam.taps import Tap
from outboard.neutron.components.parts.histograms import Scale
from outboard.neutron.components.parts.monitor_options import NUMBER, PIXEL, Measure, MonitorOptions
from outboard.neutron.components.site import Site
from outboard.neutron.results import Monitor

_MEASURED, _NUMBER, _PIXEL = range(3)
_TEAM_EVENTS = 4096  # fewer are not worth another team


@ob.struct
class Column:
    scale: Scale
    kind: int
    top: float  # a value up to this is in the last bin, if in no other


@ob.struct
class Register:
    """Without `is_plane` or `is_lines` there is no histogram, but each variable's limits still select the events."""

    columns: ob.Array
    is_plane: bool
    is_lines: bool
    is_auto: bool
    stops: bool  # whether an event that one line has no bin for is kept from the later ones
    per_area: float
    tally: Tally
    has_limits: ob.Array
    slate: Slate

    def add(self, ray: Ray, weight: float) -> bool:
        inside = self.count(ray, weight, None, self.has_limits[0] != 0) | self.is_auto
        if self.slate.is_open:
            self.slate.put(ray, 0, ray.p)
            if inside:
                self.slate.keep(ray)
        return inside

    def count(self, ray: Ray, weight: float, held: Any, has_limits: bool) -> bool:
        """Of a passing ray, or else of the row of `held` that its slot names."""
        pixel, size, start, bin, inside = 0.0, 1.0, 0.0, 0.0, True
        for k in range(len(self.columns)):
            column = self.columns[k]
            scale = column.scale
            if held is not None:
                value = held[ray.context.slot, k + 1]
            else:
                if column.kind == _MEASURED:
                    value = scale.quantity(ray)
                else:
                    value = float(ray.context.origin) if column.kind == _NUMBER else pixel + scale.low
                if self.slate.is_open:
                    self.slate.put(ray, k + 1, value)
            if has_limits:
                place = (value - scale.low) * scale.per_unit
                place = min(place, scale.count - 1) if value <= column.top else place
                place = max(place, 0.0) if scale.clamps else place
                pixel += np.floor(place) * size
                if k < 2 or not self.is_plane:
                    inside = (inside | (not self.stops)) & (place >= 0) & (place < scale.count)
                    bin = pixel if self.is_plane else start + np.floor(place)
                if self.is_lines or (self.is_plane and k == 1):
                    self.tally.add(ray, np.int32(bin if inside else -1.0), weight)
                size, start = size * scale.count, start + scale.count
        return inside


@ob.kernel(checked=False, wraparound=False, fuse=True)
def _bin_held(register: Register, origins: ob.Array, held: ob.Array, teams: int) -> None:
    for team in ob.teams(teams):
        start, stop = len(held) * team // teams, len(held) * (team + 1) // teams
        for lane in ob.lanes(stop - start):
            row, rest = start + lane, Vec(0.0, 0.0, 0.0)
            context = Context(None, 0, 0, 0, int(origins[row]), 0, team, held, row)
            ray = Ray(rest, rest, 0.0, rest, held[row, 0], 0.0, False, False, context)
            register.count(ray, ray.p * register.per_area, held, True)


def _column(measure: Measure, clamps: bool) -> Column:
    kind = {NUMBER: _NUMBER, PIXEL: _PIXEL}.get(measure.variable.name, _MEASURED)
    top = math.inf if clamps else float(measure.high) if measure.is_auto else -math.inf
    return Column(measure.scale(clamps), kind, top)


class Registrar(Tap):
    """It writes the limits that it finds into the `options`. `listed` is the list, but for its events."""

    def __init__(
        self, site: Site, options: MonitorOptions, tally: Tally, per_area: float, listed: Monitor | None
    ) -> None:
        self._device, self._options, self._listed = site.device, options, listed
        is_auto, has_bins = "auto" in options.flags, options.is_plane or options.is_lines
        self._chooses, self._is_settled = is_auto and has_bins, False
        self._lists_all = listed is not None and options.lists_all
        self._recording = Recording(site.device, site._common, 1 + len(options.measures), site._is_split)
        if not (self._chooses or listed):
            self._recording.close()
        stops = options.is_plane or not is_auto or "slit" in options.flags
        layout = options.is_plane, options.is_lines, is_auto, stops
        has_limits = site.device.array([int(not is_auto)])
        self.register = Register(self._columns(), *layout, per_area, tally, has_limits, self._recording.slate)
        if self._chooses:
            self._bin(np.zeros(1), np.full((1, 1 + len(options.measures)), np.nan))  # compiling counts as set-up

    def _columns(self) -> ob.Array:
        return self._device.array([_column(each, "borders" in self._options.flags) for each in self._options.measures])

    def collect(self, slots: int) -> None:
        self._recording.collect(slots)

    @property
    def is_full(self) -> bool:
        waits = not self._is_settled and (self._chooses or not self._lists_all)
        return waits and len(self._recording) >= self._options.buffer_size

    def settle(self, ended: Sequence[bool]) -> None:
        """The first events are known as far as the first rank that goes on."""
        if self._is_settled:
            return
        counts = ob.ranks().gather(len(self._recording))
        if not all(ended) and sum(counts[: ended.index(False) + 1]) < self._options.buffer_size:
            return
        self._is_settled = True
        if self._chooses:
            self._choose_limits()
            self.register.has_limits[0] = 1
        if not self._lists_all:
            self._recording.close()
        if self._listed is None:
            self._recording.clear()

    def _choose_limits(self) -> None:
        """Collective. It bins all that is held, too."""
        measures, recording = self._options.measures, self._recording
        chosen = {k: each for k, each in enumerate(measures, 1) if each.is_auto and each.bins > 1}
        ends = np.full((len(measures) + 1, 2), math.inf)  # the least value, and minus the greatest
        for _, rows in recording.earliest(recording.share(self._options.buffer_size), in_order=False):
            for k in chosen:
                values = rows[:, k].copy()
                values = values if np.isfinite(values).all() else values[np.isfinite(values)]
                ends[k] = np.minimum(ends[k], (values.min(initial=math.inf), -values.max(initial=-math.inf)))
        ends = np.min(ob.ranks().gather(ends), axis=0)
        for k, measure in chosen.items():
            if ends[k, 0] < math.inf:
                measure.low, measure.high = float(ends[k, 0]), float(0 - ends[k, 1])
        self.register.columns[:] = self._columns()
        for origins, rows in recording.earliest(len(recording), in_order=False):
            self._bin(origins, rows)

    def _bin(self, origins: Any, rows: Any) -> None:
        teams = min(self._device.concurrency, len(rows) // _TEAM_EVENTS + 1)
        _bin_held(self.register, self._device.array(origins), self._device.array(rows), teams)

    def report(self, tallied: Callable[[], list[Monitor]], scale: float, traced: range) -> list[Monitor]:
        """A snapshot has limits of its own, and leaves the tally empty again."""
        if is_draft := self._chooses and not self._is_settled:
            self._choose_limits()
        histograms = tallied()
        if is_draft:
            self.register.tally.sums[:], self.register.tally.by_family[:] = 0.0, 0.0
        if self._listed is None:
            return histograms
        most = math.inf if self._lists_all else self._options.buffer_size
        listed, error = self._recording.listed(self._listed, most, scale, traced)
        if error is None:
            listed = replace(listed, honest_error=listed.mcstas_ERR)
        else:
            listed = replace(listed, honest_error=error, measured_error=np.array(error))
        return [listed, *histograms] if listed.N else histograms

    def finish(self, scale: float, traced: range) -> None:
        self._recording.clear()
