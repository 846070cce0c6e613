"""Random directions toward a target, with the solid angle that each stands for.

`aim` points from the ray to the target's centre. `up` is `Site.up`: a rectangle's width is level in the absolute frame.
`first` and `second` are uniform random numbers.
"""

import math

import outboard as ob
from outboard import Vec
from outboard.neutron.components.site import Site, Unsupported


@ob.func
def on_rectangle(aim: Vec, up: Vec, width: float, height: float, first: float, second: float) -> Vec:
    """A uniform point on a rectangle that faces `aim`, from where `aim` starts."""
    level = aim.cross(up)
    across = 1 / abs(level)
    return (
        aim
        + level * (width * (first - 0.5) * across)
        + aim.cross(level) * (height * (second - 0.5) * across / abs(aim))
    )


@ob.func
def toward_rectangle(aim: Vec, up: Vec, width: float, height: float, first: float, second: float) -> tuple[Vec, float]:
    """A unit vector, and Ω = w h cos θ / d²."""
    point = on_rectangle(aim, up, width, height, first, second)
    inverse = 1 / abs(point)
    return point * inverse, width * height * abs(aim) * inverse**3


@ob.func
def _axes(aim: Vec, up: Vec) -> tuple[Vec, Vec, Vec]:
    """Unit vectors: along `aim`, level, and the third."""
    ahead = aim.unit()
    level = ahead.cross(up)
    if level @ level < 1e-24:
        level = ahead.cross(Vec(0.0, 0.0, 1.0) if abs(ahead.z) < 0.5 else Vec(1.0, 0.0, 0.0))
    level = level.unit()
    return ahead, level, ahead.cross(level)


@ob.func
def toward_disc(aim: Vec, radius: float, first: float, second: float) -> tuple[Vec, float]:
    """Uniform in the cone of a disc. A radius of 0 means all of 4π, and a negative one a cone past the hemisphere."""
    edge = -1.0 if radius == 0 else math.copysign(math.sqrt(aim @ aim / (radius * radius + aim @ aim)), radius)
    drop = first * (1 - edge)
    sine, turn = math.sqrt(drop * (2 - drop)), 2 * math.pi * second
    ahead, level, third = _axes(aim, Vec(0.0, 1.0, 0.0))
    return ahead * (1 - drop) + level * (sine * math.cos(turn)) + third * (sine * math.sin(turn)), 2 * math.pi * (
        1 - edge
    )


@ob.func
def toward_angles(aim: Vec, up: Vec, width: float, height: float, first: float, second: float) -> tuple[Vec, float]:
    """Uniform in `width` of longitude by `height` of latitude about `aim`, in radians."""
    longitude, rise = width * (first - 0.5), (2 * second - 1) * math.sin(height / 2)
    ahead, level, third = _axes(aim, up)
    flat = ahead * math.cos(longitude) + level * math.sin(longitude)
    return flat * math.sqrt(1 - rise * rise) + third * rise, 2 * abs(width * math.sin(height / 2))


@ob.struct
class Focus:
    """A sample's target: angles if it has both, else a rectangle if it has both sides, else a disc."""

    up: Vec
    angles: tuple[float, float]
    sides: tuple[float, float]
    radius: float

    def __call__(self, aim: Vec, first: float, second: float) -> tuple[Vec, float]:
        if self.angles[0] != 0 and self.angles[1] != 0:
            return toward_angles(aim, self.up, *self.angles, first, second)
        if self.sides[0] != 0 and self.sides[1] != 0:
            return toward_rectangle(aim, self.up, *self.sides, first, second)
        return toward_disc(aim, self.radius, first, second)


def target(site: Site, index: int, given: Vec) -> Vec:
    """The instance `index` places on; else the point given; else the next instance; else along z."""
    if not (index or abs(given) or site._has_next):
        raise Unsupported("a target when it is the last instance")
    point = given if abs(given) and not index else site.position_of(index or 1)
    return point if abs(point) else Vec(0.0, 0.0, 1.0)


@ob.struct
class Patch:
    """`toward_angles` for an aim that is the same for every ray."""

    ahead: Vec
    level: Vec
    pole: Vec
    width: float
    rise: float  # the sine of the highest latitude
    solid_angle: float

    def __call__(self, start: Vec, first: float, second: float) -> tuple[Vec, float]:
        longitude, rise = self.width * (first - 0.5), (2 * second - 1) * self.rise
        flat = self.ahead * math.cos(longitude) + self.level * math.sin(longitude)
        return flat * math.sqrt(1 - rise * rise) + self.pole * rise, self.solid_angle


def patch(aim: Vec, up: Vec, width: float, height: float) -> Patch:
    """All of 4π if either angle is 0."""
    width, rise = (width, math.sin(height / 2)) if width and height else (2 * math.pi, 1.0)
    return Patch(*_axes(aim, up), width, rise, 2 * abs(width * rise))
