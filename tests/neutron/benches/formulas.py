"""What some of the cases must give, by textbook formulas."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Expected:
    """A source's flux, or else the share of the beam's intensity that is left, after `events` SCATTERs if given."""

    case: str
    value: float
    events: int | None = None
    is_source: bool = False
    approximation: float = 0.0  # what the formula leaves out, as a share of its value


def _maxwellian(temperature, shortest, longest):
    """The share of a Maxwellian flux between two wavelengths."""
    x = 949 / temperature / np.array([shortest, longest]) ** 2
    return float(np.diff((1 + x) * np.exp(-x))[0])


def _ideal_guide():
    """A ray that is unfolded across the walls loses a tenth at each one that it passes."""
    x, angle = np.meshgrid(np.linspace(-0.02, 0.02, 801), np.radians(np.linspace(-1, 1, 801)))
    return float(np.mean(0.9 ** np.abs(np.round((x + 6.1 * np.tan(angle)) / 0.05))))


def _spheres(widest):
    """Per metre, into a cone: R = 20 Å, Phi = 1e-3, Delta_rho = 0.6 fm/Å³, at 6 Å."""
    angle = (np.arange(20000) + 0.5) * widest / 20000
    x = 20 * 4 * math.pi / 6 * np.sin(angle / 2)
    form = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return 1e-3 * 0.6**2 * 4 / 3 * math.pi * 20**3 * float(np.mean(form**2 * 2 * math.pi * np.sin(angle))) * widest


BEAM_AREA = 0.04**2
SOLID_ANGLE = 0.05 * 0.08 / 2**2
VANADIUM = 100 * 5.08 / 13.827  # per metre
POWDER_LINE = 100 * 2**2 * 8 * 0.02 * 2.5 / (2 * 50**2)  # λ² j F² d / 2 V², per metre
ALUMINIUM = 0.6022 * (1.34722 + 0.12409 * 4 + 0.01078 * 4**2 + 10 * 0.231 * 4 / 1.798)  # per metre, at 4 Å
EXPECTED = (
    Expected("slit_box", 0.02 * 0.01 / BEAM_AREA),
    Expected("stop_round", 1 - math.pi * 0.01**2 / BEAM_AREA),
    Expected("soller", 0.8 * 0.5 / 2),
    Expected("window", math.exp(-0.02 * ALUMINIUM)),
    Expected("guide_ideal", _ideal_guide()),
    Expected("simple", 3 * math.pi * 3**2 * 4 * SOLID_ANGLE, None, True, 1e-3),
    Expected("gen", 2e3 * _maxwellian(50, 2, 6) * math.pi * 3**2 * SOLID_ANGLE, None, True, 1e-3),
    Expected("maxwell", 4 * _maxwellian(60, 1, 7) * 5**2 * SOLID_ANGLE, None, True, 1e-3),
    Expected("flat", 0.3, 0),
    Expected("flat", 0.7, 1, approximation=1e-2),  # the cap on each ray's weight
    Expected("curved", 0.4 * 0.5, 0),
    Expected("curved", 0.6, 1, approximation=1e-2),
    Expected("vanadium", 1 - math.exp(-VANADIUM * 0.004)),
    Expected("incoherent", 1 - math.exp(-VANADIUM * 0.01)),
    Expected("spheres", 0.01 * _spheres(math.atan(0.3 / 6)) * math.exp(-0.01 * _spheres(math.pi))),
    Expected("powder", math.exp(-0.01 * POWDER_LINE), 0),
    Expected("powder", 0.01 * POWDER_LINE, 1, approximation=1e-3),
)
