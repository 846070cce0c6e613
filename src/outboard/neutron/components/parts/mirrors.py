"""The reflectivity of a supermirror, by formula or from a table."""

import math

import outboard as ob
from outboard.neutron.components.parts.curves import Curve, curve, read_points
from outboard.neutron.components.site import Site

_CUT_OFF = 10  # widths past the edge, beyond which nothing reflects


@ob.struct
class Supermirror:
    """R0 up to `plateau`; then R0 ½(1 - tanh((q - edge)/W)) (1 - alpha δ + beta δ²), with δ = q - plateau."""

    R0: float
    plateau: float
    edge: float
    sharpness: float
    alpha: float
    beta: float

    def __call__(self, q: float) -> float:
        """For a momentum transfer q ≥ 0, in 1/Å."""
        beyond, past = (q - self.edge) * self.sharpness, q - self.plateau
        reflectivity = self.R0
        if (past > 0) & (beyond <= _CUT_OFF):
            reflectivity *= (1 + past * (self.beta * past - self.alpha)) / (1 + math.exp(2 * beyond))
        return 0.0 if beyond > _CUT_OFF else reflectivity


def supermirror(R0: float, Qc: float, alpha: float, m: float, W: float) -> Supermirror:
    """W = alpha = 0 selects Jacobsen's fit to measured mirrors, which depends on m alone."""
    beta = 0.0
    if W == 0 and alpha == 0:
        m = 0.9853 * m + 0.1978
        fitted = 0.9853 * m - 0.7875
        W, alpha, beta = 0.0022 - 0.0002 * fitted, 5.0944 + 0.2304 * fitted, 68.1137 - 7.6251 * fitted
    if min(W, m, Qc, R0) <= 0:
        return Supermirror(0.0, math.inf, 0.0, 0.0, 0.0, 0.0)
    return Supermirror(R0, Qc * min(m, 1), m * Qc, 1 / W, alpha, beta)


@ob.struct
class MeasuredMirror:
    curve: Curve

    def __call__(self, q: float) -> float:
        return min(self.curve(q), 1.0)


def measured_mirror(site: Site, name: str) -> MeasuredMirror:
    return MeasuredMirror(curve(site, *read_points(site, name)))
