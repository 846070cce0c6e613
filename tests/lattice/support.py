"""What tests on one rank and on several share."""

import numpy as np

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
