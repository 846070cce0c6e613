"""Source_Maxwell_3: a rectangle whose spectrum is the sum of three Maxwellians."""

from outboard import Vec
from outboard.neutron.components.parts.moderators import Moderator, maxwellians, window
from outboard.neutron.components.site import Site, Unsupported


def setup(
    site: Site,
    Lmin: float,
    Lmax: float,
    dist: float,
    focus_xw: float,
    focus_yh: float,
    T1: float,
    I1: float,
    size: float = 0,
    yheight: float = 0,
    xwidth: float = 0,
    T2: float = 300,
    T3: float = 300,
    I2: float = 0,
    I3: float = 0,
    target_index: int = 1,
    lambda0: float = 0,
    dlambda: float = 0,
) -> Moderator:
    distance = abs(site.position_of(target_index)) if target_index and not dist else dist
    width, height = (size, size) if size > 0 else (xwidth, yheight)
    Lmin, Lmax = (lambda0 - dlambda, lambda0 + dlambda) if lambda0 else (Lmin, Lmax)
    if min(width, height) < 0 or min(Lmin, Lmax - Lmin, distance, T1, T2, T3) <= 0:
        raise site.error("its size, dist, temperatures and wavelengths must be positive, with Lmax above Lmin.")
    if not focus_xw * focus_yh:
        raise Unsupported("a target with no area")
    site.draw.rectangle(width, height)
    return Moderator(
        0.0,
        Vec(width, height, 0.0),
        window(site, distance, focus_xw, focus_yh),
        Lmin,
        Lmax - Lmin,
        maxwellians(0.0, (T1, I1), (T2, I2), (T3, I3)),
        1e4 * width * height * (Lmax - Lmin) / site.rays,
        True,
    )
