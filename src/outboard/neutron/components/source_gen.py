"""Source_gen: a disc, rectangle or slab, with a flat, Maxwellian or tabulated spectrum."""

import math

import numpy as np

from outboard import Vec
from outboard.neutron.components.parts.aiming import patch
from outboard.neutron.components.parts.curves import curve, read_points
from outboard.neutron.components.parts.moderators import Maxwellians, MeasuredSpectrum, Moderator, maxwellians, window
from outboard.neutron.components.site import Site, Unsupported

_MEV_AA2 = 81.81


def setup(
    site: Site,
    flux_file: str = "",
    xdiv_file: str = "",
    ydiv_file: str = "",
    radius: float = 0,
    dist: float = 0,
    focus_xw: float = 0.045,
    focus_yh: float = 0.12,
    focus_aw: float = 0,
    focus_ah: float = 0,
    E0: float = 0,
    dE: float = 0,
    lambda0: float = 0,
    dlambda: float = 0,
    I1: float = 1,
    yheight: float = 0.1,
    xwidth: float = 0.1,
    verbose: float = 0,
    T1: float = 0,
    flux_file_perAA: float = 0,
    flux_file_log: float = 0,
    Lmin: float = 0,
    Lmax: float = 0,
    Emin: float = 0,
    Emax: float = 0,
    T2: float = 0,
    I2: float = 0,
    T3: float = 0,
    I3: float = 0,
    zdepth: float = 0,
    target_index: int = 1,
) -> Moderator | None:
    """Emin and Emax override E0, which overrides Lmin and Lmax, which override lambda0. A negative `verbose` is off."""
    if xdiv_file or ydiv_file:
        raise Unsupported("xdiv_file or ydiv_file")
    if verbose < 0:
        return None
    I1, is_thermal = abs(I1), T1 > 0 and I1 != 0
    spectrum: Maxwellians | MeasuredSpectrum
    spectrum = maxwellians(
        float(not is_thermal), *((T, max(flux, 0) * is_thermal) for T, flux in ((T1, I1), (T2, I2), (T3, I3)))
    )
    if flux_file:
        x, y = read_points(site, flux_file)
        if flux_file_log:
            y = np.log(np.where(y > 0, y, max(x[0] / 10, np.finfo(float).tiny)))
        spectrum = MeasuredSpectrum(curve(site, x, y), bool(flux_file_log))
        if not any((Lmin, Lmax, lambda0, dlambda, E0, dE, Emin, Emax)):
            Lmax = math.inf
        Lmin, Lmax = max(Lmin, float(x[0])), min(Lmax, float(x[-1]))
    if min(Emin, Emax, Lmin, Lmax, E0, dE, lambda0, dlambda) < 0 or Emin == 0 < Emax or 0 < dE >= E0:
        raise site.error("its energies and wavelengths must be positive. Raise the lower end of its range.")
    if Emax >= Emin > 0:
        E0, dE = (Emax + Emin) / 2, (Emax - Emin) / 2
    if E0 > dE:
        Lmin, Lmax = math.sqrt(_MEV_AA2 / (E0 + dE)), math.sqrt(_MEV_AA2 / (E0 - dE))
    if Lmax > 0:
        lambda0, dlambda = (Lmax + Lmin) / 2, (Lmax - Lmin) / 2
    if not 0 <= dlambda <= lambda0 or not lambda0:
        raise site.error("it has no spectrum. Give lambda0 and dlambda, Lmin and Lmax, E0 and dE, or Emin and Emax.")
    if not (radius or xwidth or yheight):
        raise site.error("it has no area. Give a radius, or both xwidth and yheight.")
    if not focus_xw * focus_yh:
        raise site.error("it has no target. Give both focus_xw and focus_yh, even beside focus_aw and focus_ah.")
    if radius:
        site.draw.circle(radius)
    else:
        site.draw.rectangle(xwidth, yheight)
    weight = 1e4 * (math.pi * radius**2 if radius else abs(xwidth * yheight))
    if flux_file:
        weight *= 2 * dlambda if flux_file_perAA else len(x)
    else:
        weight = weight * 2 * dlambda if I1 and T1 >= 0 else 1 / (4 * math.pi)
    distance = abs(site.position_of(target_index) if target_index and not dist else dist)
    if focus_aw or focus_ah:
        target = patch(Vec(0.0, 0.0, 1.0), site.up, math.radians(focus_aw), math.radians(focus_ah))
    elif not distance:
        raise Unsupported("a target at no distance")
    return Moderator(
        abs(radius),
        Vec(xwidth, yheight, zdepth),
        target if focus_aw or focus_ah else window(site, distance, abs(focus_xw), abs(focus_yh)),
        lambda0 - dlambda,
        2 * dlambda,
        spectrum,
        weight * (I1 if I1 and not T1 else 1.0) / site.rays,
        False,
    )
