"""Shape: an outline for drawings of the instrument. Rays pass untouched."""

from outboard.neutron.components.site import Site


def setup(
    site: Site,
    geometry: str = "",
    radius: float = 0,
    xwidth: float = 0,
    yheight: float = 0,
    zdepth: float = 0,
    thickness: float = 0,
    nx: float = 0,
    ny: float = 1,
    nz: float = 0,
    center: int = 1,
) -> None:
    if xwidth and yheight:
        site.draw.box(xwidth, yheight, zdepth)
    elif radius and yheight:
        site.draw.cylinder(radius, yheight, axis=(nx, ny, nz))
    elif radius:
        site.draw.sphere(radius)
