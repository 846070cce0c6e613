"""What tests on one rank and on several share."""

import json
from pathlib import Path

import numpy as np

from outboard import lattice
from outboard.lattice.solvers.multigrid.coarse_field import CoarseField


def galerkin_error(dirac):
    """How far the coarse operator of the latest solve is from P† D P, on noise. A wrong one would only slow a solve."""
    _, coarse = dirac._strategy._coarse
    transfer, device = coarse.transfer, dirac.gauge.device
    shape = transfer.field(1).data.shape
    given = CoarseField(device.array(np.random.default_rng(0).normal(size=shape), np.float32))
    (psi, image), (projected, expected, found) = (
        (coarse.fine.field(1, 2) for _ in range(2)),
        (given.like() for _ in range(3)),
    )
    transfer.prolong(psi, given)
    coarse.fine.apply(image, psi)
    transfer.restrict(projected, image)
    coarse.divide(expected, projected)
    for parity in range(2):
        coarse.hop(found.parity(parity), parity, 1.0, given.parity(parity), 1.0, given.parity(1 - parity))
    found -= expected
    transfer.prolong(image, found)  # which drops the components that P does not use
    return float(np.sqrt((image.norm2() / psi.norm2()).numpy().real[0]))


def assert_flows_as_ms3(gauge):
    """The slices' sums at t = 0.2. ms3 took steps of 0.0023, and a third-order step of 0.01 errs by about 1e-6."""
    expected = json.loads((Path(__file__).parent / "stored/openqcd/ms3.json").read_text())[gauge.boundary]
    flow = lattice.wilson_flow(gauge, 0.2, step=0.01)
    for found, theirs in ((flow.energy_slices[-1], expected["energy"]), (flow.charge_slices[-1], expected["charge"])):
        assert abs(found - theirs).max() < 2e-5 * np.abs(theirs).max()


def measured(dirac):
    """Some numbers that depend on noise, smearing, a momentum and the flow."""
    source = lattice.Source("stochastic", seed=1, smearing=(smearing := lattice.Smearing(0.8, link_steps=1)))
    found = lattice.mesons(dirac, source=source, sink=smearing, momenta=[(1, 0, 1)] * (not dirac.gauge.lattice.cstar))
    return np.append(found.correlators["g1"], lattice.wilson_flow(dirac.gauge, 0.04).charge_slices)
