"""The beam's axis, straightened: coordinates in which a curved guide or a spectrometer's arms lie along one line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Numbers

_APART = 0.01  # metres, between places that are not the same
_ON_LINE = 2e-3  # metres
_SIDESTEP = 0.3  # metres


@dataclass(frozen=True, eq=False)
class Leg:
    """A straight stretch from `start`, which is `distance` along the beam. Its `axes` are ahead, left and up."""

    start: Numbers
    axes: Numbers
    distance: float

    def straightened(self, points: Numbers) -> Numbers:
        return np.asarray((points - self.start) @ self.axes.T + (self.distance, 0, 0))

    def miss(self, point: Numbers) -> float:
        """How far the point is from the leg, which has no end."""
        ahead, left, up = self.axes @ (point - self.start)
        return float(np.linalg.norm([min(ahead, 0), left, up]))

    def reaches(self, point: Numbers) -> bool:
        return self.miss(point) < _ON_LINE


def _leg(start: Numbers, toward: Numbers, distance: float) -> Leg:
    ahead = toward / np.linalg.norm(toward)
    left = np.cross((0, 1, 0), ahead) if abs(ahead[1]) < 0.999 else np.cross(ahead, (0, 0, 1))
    left = left / np.linalg.norm(left)
    return Leg(start, np.array([ahead, left, np.cross(ahead, left)]), distance)


def _is_sidestep(start: Numbers, before: Leg, after: Leg) -> bool:
    """Unlike a bend's chord, it is steeper than the turn: as to a guide that looks at one side of a moderator."""
    step, ahead = after.start - start, before.axes[0]
    if (length := np.linalg.norm(step)) <= _APART:
        return True
    slope, turn = np.arccos(np.clip([step @ ahead / length, after.axes[0] @ ahead], -1, 1))
    return bool(slope > 1.05 * turn) and before.miss(after.start) < _SIDESTEP


def legs(parts: Sequence[PlacedInstance]) -> list[Leg]:
    """The leg of each instance.

    A new leg starts at an instance whose z axis is turned and points at the next place. So an instance that is only
    set to one side stays there, and a misalignment shows.
    """
    known = [_leg(parts[0].position, parts[0].rotation[2], 0.0)]
    found, last_on = list[Leg](), 0
    for k, part in enumerate(parts):
        here, leg = part.position, found[-1] if found else known[0]
        later = (parts[j].position for j in range(k + 1, len(parts)))
        following = next((place for place in later if np.linalg.norm(place - here) > _APART), None)
        own = _leg(here, part.rotation[2], 0.0)
        if following is not None and np.linalg.norm(own.axes[0] - leg.axes[0]) > 1e-9:
            slack = 0.02 * float(np.linalg.norm(following - here))
            if own.miss(following) < min(slack, leg.miss(following)):
                parent = next((each for each in (leg, *known[::-1]) if each.reaches(here)), None)
                if parent is None:  # the end of a bender, say: a chord leads here
                    start = parts[last_on].position
                    distance = float(found[last_on].straightened(start)[0]) if found else 0.0
                    parent = leg if _is_sidestep(start, leg, own) else _leg(start, here - start, distance)
                    found[last_on:] = [parent] * len(found[last_on:])
                known.append(leg := Leg(here, own.axes, float(parent.straightened(here)[0])))
        last_on = k if leg.reaches(here) else last_on
        found.append(leg)
    return found
