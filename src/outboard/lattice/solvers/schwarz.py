"""The additive Schwarz preconditioner: a few minimal-residual steps in every block of the lattice, each on its own.

A block lies on one rank and drops the hops that leave it, so the steps need no messages and no global sums.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.accessors import COMPUTED, Spinors
from outboard.lattice.fields.field import Field
from outboard.lattice.geometry.lattice import Extents, column, four_integers, spelled
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.krylov import Apply


@ob.kernel(checked=False, wraparound=False, fuse=True)
def site_products(sums: Any, t: Spinors, rho: Spinors) -> None:
    """sums[column, :, place] = Re t†ρ, Im t†ρ, t†t"""
    for k, index, lane in ob.parallel(len(sums), sums.shape[2] // t.lanes, t.lanes):
        image, place = t.load(t.row(k, 0, index), lane), index * t.lanes + lane
        mixed = image.dot(rho.load(rho.row(k, 0, index), lane))
        sums[k, 0, place], sums[k, 1, place], sums[k, 2, place] = mixed.real, mixed.imag, image.norm2()


@ob.kernel(checked=False, wraparound=False, fuse=True)
def step_lengths(sums: Any, members: Any) -> None:
    """Leaves t†ρ / t†t of each domain at all of its places. `members[n, domain]` lists them."""
    for k, domain in ob.parallel(len(sums), members.shape[1]):
        mixed, own = np.complex128(0), np.float64(0)
        for n in range(len(members)):
            place = members[n, domain]
            mixed += complex(sums[k, 0, place], sums[k, 1, place])
            own += sums[k, 2, place]
        alpha = mixed / own if own > 1e-30 else np.complex128(0)  # less may have underflowed in single precision
        for n in range(len(members)):
            sums[k, 0, members[n, domain]], sums[k, 1, members[n, domain]] = alpha.real, alpha.imag


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_step(out: Spinors, x: Spinors, sums: Any, sign: float) -> None:
    """out += sign α x"""
    for k, index, lane in ob.parallel(len(sums), sums.shape[2] // x.lanes, x.lanes):
        alpha, row = (
            complex(sums[k, 0, index * x.lanes + lane], sums[k, 1, index * x.lanes + lane]),
            out.row(k, 0, index),
        )
        out.store(row, lane, out.load(row, lane).plus_scaled(alpha * sign, x.load(x.row(k, 0, index), lane)))


def domain_extents(local: Extents, given: Sequence[int] | None) -> Extents:
    if given is None:
        return tuple(next((n for n in range(4, extent, 2) if extent % n == 0), extent) for extent in local)
    extents = four_integers(given, "the Schwarz block")
    if any(n < 2 or n % 2 or extent % n for extent, n in zip(local, extents, strict=True)):
        raise InputError(f"the Schwarz block {spelled(extents)} must be even and divide a rank's {spelled(local)}")
    return extents


def preconditioner(operator: Operator, apply: Apply, odd: Field, solver: Solver) -> Apply:
    """`apply` is the even-odd operator that it approximately inverts, and `odd` its scratch."""
    layout, device = operator.stencil.layout, operator.stencil.device
    extents = domain_extents(layout.lattice.local, solver.domain)
    corners = layout.sites[:, : layout.half * layout.lanes] // column(extents)
    members = device.array(np.lexsort(corners).reshape(-1, np.prod(extents) // 2).T, np.int32)
    sums = device.empty((odd.columns, 3, layout.half * layout.lanes), COMPUTED[operator.precision])
    within, rho, t = operator.schur(odd, domains=extents), odd.like(), odd.like()

    def precondition(z: Field, r: Field) -> None:
        z.assign((0, r))
        for cycle in range(solver.cycles):
            if cycle:
                apply(t, z)
            rho.assign((1, r), (-1 if cycle else 0, t))
            for remaining in reversed(range(solver.steps)):
                within(t, rho)
                site_products(sums, t.spinors, rho.spinors)
                step_lengths(sums, members)
                add_step(z.spinors, rho.spinors, sums, 1.0)
                if remaining:
                    add_step(rho.spinors, t.spinors, sums, -1.0)

    return precondition
