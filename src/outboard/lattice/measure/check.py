"""Checks of the operator and a solver on one device, against NumPy and against exact symmetries."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.lattice.dirac import reference
from outboard.lattice.dirac.clover import GAMMA
from outboard.lattice.dirac.reference import GAMMA5, gaussian, random_su3
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, Lattice
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.equation import Dirac
from outboard.lattice.solvers.progress import NotConverged
from outboard.plumbing.checks import Comparison

TOLERANCES = {"double": 1e-13, "single": 2e-6, "half": 5e-4}  # some tens of roundings
MAX_SITES = 16**4  # every rank runs the NumPy version on the whole lattice
KAPPA, CSW, MU = 0.1, 1.3, 0.05


def _distance(found: Host, expected: Host) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def _plane_wave(size: Sequence[int], spinor: Host) -> tuple[Host, Host]:
    """A wave, and what the free operator makes of it."""
    momentum = np.pi * np.array([1, 2, -2, 4]) / size
    wave = np.exp(1j * np.tensordot(momentum, np.indices(size), 1))[..., None, None]
    symbol = (1 / (2 * KAPPA) - np.cos(momentum).sum()) * np.eye(4) + 1j * np.tensordot(np.sin(momentum), GAMMA, 1)
    return wave * spinor, wave * (symbol @ spinor + 1j * MU * GAMMA5 * spinor)


def compare(size: Sequence[int], solver: Solver | None, place: dict[str, Any], **storage: Any) -> Iterator[Comparison]:
    """`place` goes to `Gauge` and `storage` to `Dirac`. Without a `solver`, nothing is solved."""
    if Lattice.of(size, place.get("grid")).volume > MAX_SITES:
        raise InputError(f"the check compares with NumPy, so its lattice may have {MAX_SITES} sites at most")
    rng = np.random.default_rng(0)
    links, g = random_su3(rng, (*size, 4), 0.3), random_su3(rng, tuple(size), 100.0)
    psi, chi = gaussian(rng, 2, *size, 4, 3)
    dirac = Dirac(Gauge(links, **place), kappa=KAPPA, csw=CSW, mu=MU, **storage)
    image, tolerance = dirac.apply(psi), TOLERANCES[dirac.precision]
    yield Comparison(
        "operator against NumPy", _distance(image, reference.wilson_clover(links, psi, KAPPA, CSW, MU)), tolerance
    )
    adjoint = GAMMA5 * dirac.changed(mu=-MU).apply(GAMMA5 * chi)
    mismatch = abs(np.vdot(chi, image) - np.vdot(adjoint, psi)) / np.linalg.norm(image)
    yield Comparison("gamma5-hermiticity", float(mismatch), 4 * tolerance)
    turned = dirac.changed(Gauge(reference.transformed(links, g), **place)).apply(psi @ g.swapaxes(-1, -2))
    yield Comparison("gauge covariance", _distance(turned, image @ g.swapaxes(-1, -2)), tolerance)
    wave, expected = _plane_wave(size, psi[0, 0, 0, 0])
    yield Comparison("free field", _distance(dirac.changed(Gauge.unit(size, **place)).apply(wave), expected), tolerance)
    if solver:
        try:
            error = _distance(reference.wilson_clover(links, dirac.solve(chi, solver).psi, KAPPA, CSW, MU), chi)
        except NotConverged:
            error = np.inf
        yield Comparison("residual by NumPy", error, solver.tolerance + TOLERANCES["double"])
