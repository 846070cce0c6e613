"""The field strength from the four plaquettes around a site, the clover leaves.

F(μ, ν) = (Q − Q†) / 8, with Q their sum;    f(μ, ν) = (i/4) Σ sin of the U(1) ones
"""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.algebra import zero_matrix
from outboard.lattice.gauge.loops import PLANES, Connection


@ob.kernel(checked=False, wraparound=False, fuse=True)
def _fill(out: Any, field: Connection, sites: Any, planes: Any, colour: float, charge: float) -> None:
    for plane, n in ob.parallel(len(planes), len(sites)):
        site, first, second = int(sites[n]), 2 * int(planes[plane, 0]), 2 * int(planes[plane, 1])
        q, sines = zero_matrix(), 0.0
        for _ in ob.rolled(4):
            q += field.walk(site, first, second, 4)
            if charge != 0:
                sines += math.sin(field.flux(site, first, second, 4))
            first, second = second, first ^ 1
        f = ((q - q.dagger()) * (colour / 8)).plus_unit(complex(0.0, sines * charge / 4))
        for k, z in enumerate(f.entries()):
            out[plane, k // 3, k % 3, n] = z


def strengths(field: Connection, sites: Any, colour: float = 1.0, charge: float = 0.0) -> Any:
    """colour F + charge f, as [plane, row, column, site]."""
    out = sites.device.empty((len(PLANES), 3, 3, len(sites)), np.complex128)
    _fill(out, field, sites, sites.device.array(PLANES), colour, charge)
    return out
