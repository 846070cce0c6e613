"""All that a view shows, ready for the page and the picture to draw."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from outboard.neutron.beam import trails
from outboard.neutron.beam.trails import INSTANCE, KIND, Trail
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Numbers, Result, Station
from outboard.neutron.view import axis, choppers
from outboard.neutron.view.flights import Flight, RayChoice, flight

# By the first pattern that a type's name has.
KINDS = {
    "Frames": ("^(arm|progress_bar)$|_process$|^union_(init|stop|make|cyl|box|sph|cone|mesh)", "#9aa3ad"),
    "Monitors": ("monitor|detector|logger|_output$", "#7b3fa0"),
    "Sources": ("source|moderator|butterfly|viewmod|_input$", "#c99700"),
    "Choppers": ("chop|select", "#111111"),
    "Guides": ("guide|bender|mirror|taper", "#1f5fa8"),
    "Slits": ("slit|collimat|beamstop|absorber|mask", "#5c6670"),
    "Crystals": ("mono|analy[sz]er", "#00899b"),
    "Samples": ("sample|powder|crystal|incoherent|sqw|sans|sasview|union|phonon|magnon", "#c2338f"),
    "Other": ("", "#8a5a2b"),
}
THROUGH, LOST = "#1a9850", "#e4572e"
_MOST_POINTS = 150_000  # of all the instances' lines
_MOST_STOPS = 1500
_SAG = 1e-4  # metres, by which a chord may miss its arc
_SHARP = 0.9998  # the cosine of about a degree


@dataclass(frozen=True, eq=False)
class Piece:
    """An instance. Each of its `lines` has six columns: absolute x, y, z, then along the beam, left of it, and up.

    `place` is its origin, likewise. `intensity` is what leaves it. `stops` are some times at which it lost a ray.
    A chopper with a WHEN that did nothing to the rays is out of the beam, and does not count as one.
    """

    part: PlacedInstance
    station: Station
    kind: str
    place: Numbers
    lines: list[Numbers]
    intensity: float | None
    is_chopper: bool
    stops: Numbers


@dataclass(frozen=True, eq=False)
class Track:
    """A flight's corners, in a `Piece`'s six columns, then time in ms and distance from the start."""

    flight: Flight
    points: Numbers


@dataclass(frozen=True, eq=False)
class Scene:
    result: Result
    pieces: list[Piece]
    flights: list[Track]

    @property
    def caption(self) -> str:
        result, through = self.result, sum(track.flight.lost_in is None for track in self.flights)
        return (
            f"{len(self.pieces)} instances. {result.rays:,} rays traced with seed {result.seed}"
            f"{' and gravity' * result.gravity}; {len(self.flights)} drawn, of which {through} get through."
        )

    def bounds(self) -> Numbers:
        """[low or high, column], of the instances with a margin. Across the beam, of only what is near the beam."""
        shown = [piece for piece in self.pieces if piece.kind != "Frames"] or self.pieces
        points = np.vstack([each for piece in shown for each in (piece.place, *piece.lines)])
        low, high = points.min(axis=0), points.max(axis=0)
        margin = np.maximum(0.03 * (high - low), 0.02)
        low, high = low - margin, high + margin
        for column, (narrowest, widest) in zip((4, 5), self._beam(), strict=False):
            low[column], high[column] = narrowest, widest
        return np.array([low, high])

    def _beam(self) -> list[tuple[float, float]]:
        """What holds the rays over most of their way, leaving out the last stretch of those that are lost."""
        ways = [track.points[: -1 if track.flight.lost_in is not None else None] for track in self.flights]
        if not (ways := [way for way in ways if len(way) > 1] or [t.points for t in self.flights if len(t.points) > 1]):
            return []
        steps = np.abs(np.concatenate([np.diff(way[:, 7]) for way in ways])) + 1e-9
        corners = np.vstack([*(way[:-1, 4:6] for way in ways), *(way[1:, 4:6] for way in ways)])
        low, high = np.quantile(corners, (0.06, 0.94), axis=0, weights=np.tile(steps, 2), method="inverted_cdf")
        margin = np.maximum(0.7 * (high - low), 0.005)
        return list(zip(np.minimum(low, 0) - margin, np.maximum(high, 0) + margin, strict=True))

    def flat_lines(self, piece: Piece) -> list[Numbers]:
        """For the flat views. Of a short piece of guide only the walls: hundreds of ends would hide the rays."""
        if piece.kind != "Guides" or not piece.lines or np.ptp(np.vstack(piece.lines)[:, 3]) > self._length / 100:
            return piece.lines
        edges = np.concatenate([np.stack([line[:-1], line[1:]], axis=1) for line in piece.lines])
        step = np.abs(edges[:, 1] - edges[:, 0])
        return list(edges[step[:, 3] > step[:, 4:].max(axis=1)]) or piece.lines

    @cached_property
    def _length(self) -> float:
        return float(np.ptp([piece.place[3] for piece in self.pieces]))

    @property
    def timed(self) -> list[Track]:
        """For the time-distance diagram. A ray that is lost before any chopper may have a clock that was never set."""
        return [track for track in self.flights if track.flight.meets_chopper] or self.flights

    def period(self) -> tuple[float, float]:
        """The times, in ms, that the time-distance diagram spans."""
        ends = np.array([track.points[[0, -1], 6] for track in self.timed] or [np.array([0.0, 100.0])])
        start, end = float(np.quantile(ends[:, 0], 0.02)), float(np.quantile(ends[:, 1], 0.98))
        margin = 0.05 * (end - start) or 1.0
        return start - margin, end + margin

    def shut(self, piece: Piece) -> Numbers:
        """A chopper's intervals, in ms, over that span and as long again. A GROUP is open when any member is."""
        (start, end), group = self.period(), piece.part.instance.group
        members = [each for each in self.pieces if each.is_chopper and group and each.part.instance.group == group]
        known = [choppers.shutters(each.part) for each in members or [piece]]
        slits = [slit for own in known for slit in own] if all(known) else []
        return 1e3 * choppers.shut(slits, (1.5 * start - end / 2) / 1e3, (1.5 * end - start / 2) / 1e3)


@dataclass
class Observer:
    """Keeps, from each lot of a run's rays, what the scene needs."""

    choice: RayChoice
    _parts: Sequence[PlacedInstance] = ()
    _share: float = 0.0
    _stops: dict[int, Numbers] = field(default_factory=dict)

    def drawn(self, parts: Sequence[PlacedInstance]) -> None:
        self._parts = parts
        self._stops = {part.instance.index: np.zeros(0) for part in parts if choppers.is_chopper(part)}
        self._weights = np.zeros((len(parts), trails.LOST + 1))

    def traced(self, trail: Trail) -> None:
        self._share += trail.share
        self.choice.consider(trail)
        kinds = trail.entries[:, KIND].astype(np.int64)
        bins = np.where(kinds, trail.entries[:, INSTANCE].astype(np.int64) * (trails.LOST + 1) + kinds, 0)
        self._weights += np.bincount(bins, trail.entries[:, trails.WEIGHT], self._weights.size).reshape(
            self._weights.shape
        )
        for index, times in self._stops.items():
            if len(times) < _MOST_STOPS:
                more = trail.entries[bins == index * (trails.LOST + 1) + trails.LOST, trails.TIME]
                self._stops[index] = np.append(times, 1e3 * more[np.isfinite(more)])[:_MOST_STOPS]

    def scene(self, result: Result) -> Scene:
        parts, legs = self._parts, axis.legs(self._parts)
        flights = [each for story in self.choice.stories if (each := flight(story, parts, list(self._stops)))]
        born = min((int(each.instances[0]) for each in flights), default=len(parts))
        monitors, most = {each.component for each in result.data}, _allowance(part.lines for part in parts)

        def placed(points: Numbers, index: int) -> Numbers:
            return np.hstack([points, legs[index].straightened(points)])

        def piece(index: int, part: PlacedInstance, station: Station) -> Piece:
            kind = next(name for name, (pattern, _) in KINDS.items() if re.search(pattern, station.type.lower()))
            kind = (
                "Choppers"
                if index in self._stops
                else "Monitors"
                if kind == "Other" and station.name in monitors
                else kind
            )
            step = -(-sum(map(len, part.lines)) // most) or 1
            lines = [placed(part.absolute(line), index) for line in part.lines[::step] if station.type != "Arm"]
            _, scattered, left, restored, lost = self._weights[index]
            leaving = (left + restored * (not part.instance.group)) / (self._share or 1.0)
            intensity = float(leaving) if index >= born and (left or restored or lost) else None
            stops = self._stops.get(index, np.zeros(0))
            acts = scattered or (lost and not part.instance.group)  # a GROUP's last member is given its losses
            chops = index in self._stops and bool(acts or not (part.instance.when and station.arrived))
            return Piece(part, station, kind, placed(part.position, index), lines, intensity, chops, stops)

        pieces = [piece(k, *pair) for k, pair in enumerate(zip(parts, result.stations, strict=True))]
        return Scene(result, pieces, [_track(each, legs) for each in flights])


def _track(way: Flight, legs: Sequence[axis.Leg]) -> Track:
    """Where the beam turns sharply, the corner nearest to the turn stands twice: once for each leg."""
    corners = np.column_stack([way.points, 1e3 * way.times, way.lengths])
    own = [legs[k] for k in way.instances]
    ahead = np.array([leg.axes[0] for leg in own])
    for k in np.flatnonzero((ahead[1:] * ahead[:-1]).sum(axis=1) < _SHARP)[::-1]:
        step, last = corners[k + 1] - corners[k], own[k + 1]
        passed = legs[way.instances[k] + 1 : way.instances[k + 1]]  # slight turns may follow the sharp one
        turned = next((leg for leg in passed if leg.axes[0] @ last.axes[0] > _SHARP and leg.reaches(last.start)), last)
        share = np.clip((turned.start - corners[k, :3]) @ step[:3] / (step[:3] @ step[:3]), 0, 1)
        corners = np.insert(corners, k + 1, [corners[k] + share * step] * 2, axis=0)
        own[k + 1 : k + 1] = own[k], turned
    along = np.einsum("kij,kj->ki", [leg.axes for leg in own], corners[:, :3] - [leg.start for leg in own])
    along[:, 0] += [leg.distance for leg in own]
    points = np.column_stack([corners[:, :3], along, corners[:, 3], along[0, 0] + corners[:, 4]])
    return Track(way, points[_needed(points)])


def _needed(points: Numbers) -> NDArray[np.bool_]:
    """Where a ray turns or changes speed, and enough of the rest for the arcs that straightening makes of it."""
    steps = np.diff(points, axis=0)
    lengths = np.maximum(np.abs(steps[:, 7:]), 1e-9)
    turns = np.abs(np.diff(steps / lengths, axis=0))
    sag = np.cumsum(np.sqrt(turns[:, 4:6].max(axis=1, initial=0) * lengths[1:, 0] / (8 * _SAG)))
    is_kept = np.ones(len(points), bool)
    is_kept[1:-1] = (turns[:, [0, 1, 2, 6]] > 1e-6).any(axis=1) | (np.diff(np.floor(sag), prepend=0) > 0)
    return is_kept


def _allowance(drawings: Iterable[Sequence[Numbers]]) -> int:
    """The most points that one instance may have, if all are to fit. Only every so many lines are kept of more."""
    sizes, left = sorted(sum(map(len, lines)) for lines in drawings), _MOST_POINTS
    for done, size in enumerate(sizes):
        if size * (len(sizes) - done) > left:
            return max(left // (len(sizes) - done), 1)
        left -= size
    return _MOST_POINTS
