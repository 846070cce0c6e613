"""A component's picture: lines in its own frame, in metres."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from outboard import Vec
from outboard.neutron.results import Numbers

Point = Vec | Sequence[float] | Numbers
_SIDES = 32  # of a circle
_ORIGIN, _UP, _AHEAD = (0, 0, 0), (0, 1, 0), (0, 0, 1)
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2


@dataclass(frozen=True)
class Shutter:
    """It is open for `opening` seconds about the time `delay`, and again every `period`."""

    period: float
    opening: float
    delay: float


def _array(point: Point) -> Numbers:
    numbers = np.array((point.x, point.y, point.z) if isinstance(point, Vec) else point, dtype=float)
    if numbers.shape != (3,):
        raise TypeError(f"a point of a drawing is (x, y, z), not {point!r}")
    return numbers


def _axes(normal: Point) -> Numbers:
    """Two unit vectors across `normal`, and its own. For z they are x and y."""
    along = _array(normal)
    along = along / length if (length := np.linalg.norm(along)) else _array(_UP)
    first = np.cross(_UP, along) if abs(along[1]) < 0.999999 else np.array([1.0, 0, 0])
    first /= np.linalg.norm(first)
    return np.array([first, np.cross(along, first), along])


@dataclass(eq=False)
class Drawing:
    """A component's picture, in its own frame and in metres. A point is (x, y, z) or a `Vec`.

    Outside a view nothing is kept, so drawing costs a run next to nothing.
    """

    _is_kept: bool = True
    _lines: list[Numbers] = field(default_factory=list)
    _shutters: list[Shutter] = field(default_factory=list)

    def line(self, *points: Point) -> None:
        """Straight pieces from each point to the next."""
        if self._is_kept:
            self._add([_array(point) for point in points])

    def rectangle(self, width: float, height: float, centre: Point = _ORIGIN, normal: Point = _AHEAD) -> None:
        """An outline across `normal`."""
        if self._is_kept:
            self._add(_array(centre) + _CORNERS * (width, height) @ _axes(normal)[:2])

    def circle(self, radius: float, centre: Point = _ORIGIN, normal: Point = _AHEAD) -> None:
        """An outline across `normal`."""
        if self._is_kept:
            turn = np.linspace(0, 2 * math.pi, _SIDES + 1)
            self._add(_array(centre) + radius * np.column_stack([np.cos(turn), np.sin(turn)]) @ _axes(normal)[:2])

    def box(self, width: float, height: float, depth: float, centre: Point = _ORIGIN) -> None:
        """The edges of a box, with its sides along x, y and z."""
        if self._is_kept:
            for side in (-depth / 2, depth / 2):
                self.rectangle(width, height, _array(centre) + (0, 0, side))
            self._join(1)

    def cylinder(self, radius: float, height: float, centre: Point = _ORIGIN, axis: Point = _UP) -> None:
        """The outline of a cylinder along `axis`."""
        if self._is_kept:
            for side in (-height / 2, height / 2):
                self.circle(radius, _array(centre) + side * _axes(axis)[2], axis)
            self._join(_SIDES // 8)

    def sphere(self, radius: float, centre: Point = _ORIGIN) -> None:
        """Three great circles."""
        for normal in ((1, 0, 0), _UP, _AHEAD):
            self.circle(radius, centre, normal)

    def chopper(self, period: float, opening: float, delay: float = 0.0) -> None:
        """For the time-distance diagram: it is open for `opening` seconds about `delay`, and again every `period`."""
        self._shutters.append(Shutter(float(period), float(opening), float(delay)))

    def _add(self, points: Iterable[Iterable[float]]) -> None:
        self._lines.append(np.array(points, dtype=float).reshape(-1, 3))

    def _join(self, step: int) -> None:
        """Connects every `step`th corner of the last two loops."""
        first, second = self._lines[-2:]
        for ends in zip(first[:-1:step], second[:-1:step], strict=True):
            self._add(ends)
