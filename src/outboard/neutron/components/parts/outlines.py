"""Pictures that several components share."""

import numpy as np

from outboard.neutron.components.parts.solids import Solid
from outboard.neutron.components.parts.windows import Interval
from outboard.neutron.components.site import Site


def window(site: Site, across: Interval, upward: Interval, z: float = 0.0) -> None:
    centre = (across.low + across.high) / 2, (upward.low + upward.high) / 2, z
    site.draw.rectangle(across.high - across.low, upward.high - upward.low, centre)


def duct(site: Site, entry: tuple[float, float], exit: tuple[float, float], length: float, channels: float = 1) -> None:
    """From z = 0, with each end's width and height. An exit of 0 is as the entry."""
    (w1, h1), w2, h2 = entry, exit[0] or entry[0], exit[1] or entry[1]
    site.draw.rectangle(w1, h1)
    site.draw.rectangle(w2, h2, (0, 0, length))
    for share in np.linspace(-0.5, 0.5, int(min(max(channels, 1), 50)) + 1):
        for side in (-0.5, 0.5):
            site.draw.line((share * w1, side * h1, 0), (share * w2, side * h2, length))


def body(site: Site, solid: Solid, wall: float = 0.0) -> None:
    size = solid.size
    for inset in {0.0, wall}:
        if solid.is_box:
            site.draw.box(size.x - 2 * inset, size.y - 2 * inset, size.z - 2 * inset)
        elif solid.is_sphere:
            site.draw.sphere(solid.radius - inset)
        else:
            site.draw.cylinder(solid.radius - inset, size.y)


def band(site: Site, radius: float, upward: Interval, angles: Interval) -> None:
    """Part of an upright cylinder. Angles are in degrees, from z toward x."""
    turns = np.radians(np.linspace(angles.low, angles.high, 33))
    x, z = radius * np.sin(turns), radius * np.cos(turns)
    for y in (upward.low, upward.high):
        site.draw.line(*zip(x, [y] * len(x), z, strict=True))
    for k in range(0, len(x), 4):
        site.draw.line((x[k], upward.low, z[k]), (x[k], upward.high, z[k]))
