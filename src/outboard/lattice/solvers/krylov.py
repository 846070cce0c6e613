"""Krylov solvers, in lockstep over the columns of a field. They know nothing of its layout, precision or device."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.algebra import squared
from outboard.lattice.fields.scalars import Products, Scalars
from outboard.lattice.fields.vectors import Map, Vectors
from outboard.lattice.solvers.progress import Progress

_FALL_IN_A_CYCLE = 0.02  # of the residual; once GCR has gained it, its earlier directions hardly help
_LEAST_COSINE = 0.7


def cg(state: Progress, dirac: Map, adjoint: Map) -> None:
    """On the normal equations, in the form that carries the residual of the system itself."""
    r, dx = state.r, state.dx
    p, w = r.like(), r.like()
    rho_before = Scalars.of(r.device, np.zeros(r.columns))
    while not state.is_finished:
        w[...] = adjoint @ r
        rho = w.norm2()
        p[...] = w + (rho / rho_before) * p
        w[...] = dirac @ p
        line = w.products(r)
        alpha = state.gate * line.projection
        dx += alpha * p
        r -= alpha * w
        rho_before = rho * state.advance(line.remainder(alpha))


@ob.func
def _stabiliser(gate: complex, tr: complex, tt: complex, rr: complex) -> complex:
    """t†r / t†t, lengthened where t and r are nearly orthogonal (Sleijpen and van der Vorst, 1995).

    A short step shrinks the next ρ until rounding is all that is left of it, which stalls a low precision.
    """
    if gate == 0 or squared(tr) == 0 or tt.real == 0:
        return 0j
    return tr / tt.real * max(1.0, _LEAST_COSINE * math.sqrt(tt.real * rr.real / squared(tr)))


def bicgstab(state: Progress, dirac: Map) -> None:
    """The shadow residual is noise: the usual choice, the source, breaks down on point sources and plane waves."""
    r, dx = state.r, state.dx
    shadow, (p, v, t) = r.like(columns=1).randomise().repeated(r.columns), (r.like() for _ in range(3))
    rho_before = alpha = omega = Scalars.of(r.device, np.zeros(r.columns))
    while not state.is_finished:
        rho = shadow.dot(r)
        beta = (rho / rho_before) * (alpha / omega)
        p[...] = r + beta * (p - omega * v)
        v[...] = dirac @ p
        alpha = state.gate * rho / shadow.dot(v)
        r -= alpha * v
        t[...] = dirac @ r
        line = t.products(r)
        omega = Scalars.mapped(_stabiliser, state.gate, line.xy, line.xx, line.yy)
        dx += alpha * p + omega * r
        r -= omega * t
        rho_before = rho * state.advance(line.remainder(omega))


@ob.kernel(checked=False, wraparound=False)
def back_substitute(steps: Any, overlaps: Any, size: int, columns: int) -> None:
    """Turns the steps along the orthogonal images into those along the directions."""
    for k in ob.parallel(columns):
        for j in reversed(range(size)):
            for i in range(j):
                before = steps[i * columns + k]
                steps[i * columns + k] = before - overlaps[j, i * columns + k] * steps[j * columns + k]


class Gcr:
    """Cycles of up to `restart` steps for fields like `r`. The preconditioner may differ from call to call."""

    def __init__(self, r: Vectors, restart: int, dirac: Map, preconditioner: Map | None = None) -> None:
        self.restart, self.dirac, self.preconditioner, self.size = restart, dirac, preconditioner, 0
        self.directions, self.images = (r.like(columns=restart * r.columns) for _ in range(2))
        self.overlaps = r.device.empty((restart, restart * r.columns), np.complex128)
        self.steps = r.device.empty(restart * r.columns, np.complex128)

    def step(self, r: Vectors, gate: Scalars | int = 1) -> tuple[Products, Scalars]:
        """Lowers `r`, by the multiple of a new image that is returned after their products."""
        done, count = self.size * r.columns, r.columns
        z, w = self.directions.part(done, count), self.images.part(done, count)
        z[...] = self.preconditioner @ r if self.preconditioner else r
        w[...] = self.dirac @ z
        if done:
            earlier = self.images.part(0, done)
            overlaps = earlier.products(w).projection
            overlaps.array(self.overlaps[self.size, :done])
            w -= overlaps * earlier
        line = w.products(r)
        alpha = gate * line.projection
        alpha.array(self.steps[done : done + count])
        r -= alpha * w
        self.size += 1
        return line, alpha

    def finish(self, x: Vectors) -> None:
        """Adds the cycle's steps to `x`."""
        done = self.size * x.columns
        back_substitute(self.steps, self.overlaps, self.size, x.columns)
        x += Scalars((self.steps[:done],)) * self.directions.part(0, done)
        self.size = 0


def gcr(state: Progress, dirac: Map, preconditioner: Map, restart: int) -> None:
    """A quick solve has short cycles, and so leaves most of their memory untouched.

    The host looks after each step, which costs little beside the preconditioner.
    """
    cycle = Gcr(state.r, restart, dirac, preconditioner)
    while not state.is_finished:
        goals = _FALL_IN_A_CYCLE**2 * state.norms
        while cycle.size < restart and not state.has_reached(goals).all():
            line, alpha = cycle.step(state.r, state.gate)
            state.count(line.remainder(alpha))
            state.look()
        is_due = state.needs_update | (cycle.size == restart)
        cycle.finish(state.dx)
        state.update(is_due)
