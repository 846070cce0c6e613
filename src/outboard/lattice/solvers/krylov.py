"""Krylov solvers for the even-odd system, in lockstep over its columns. They know nothing of the layout.

They iterate in the sloppy precision. `Progress` keeps the solution in double, and replaces a column's residual by the
true one whenever it has fallen enough: a reliable update, which keeps the search direction.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from outboard.collective import summed
from outboard.errors import OutboardError
from outboard.lattice.fields.field import Field
from outboard.lattice.geometry.lattice import Host

Apply: TypeAlias = Callable[[Field, Field], None]
_FALL = {"double": 1e-6, "single": 1e-3, "half": 0.1}  # of the residual between reliable updates
_FALL_IN_A_CYCLE = {"double": 1e-12, "single": 1e-5, "half": 1e-3}  # beyond it, a GCR cycle gains nothing
_DRIFT = 1.5  # the true residual over the iterated one
_PATIENCE = 50  # updates in a row that do not lower the true residual by a tenth


class NotConverged(OutboardError, ArithmeticError):
    """A solve missed its tolerance, or met a NaN."""

    exit_status = 1


def _ratio(top: Host, bottom: Host) -> Host:
    """0 where `bottom` is. In plain Python: for so few numbers, with cold caches, NumPy is several times slower."""
    return np.array([a / b if b else 0.0 for a, b in zip(top.tolist(), bottom.tolist(), strict=True)])


class Progress:
    """The solution is `x + dx`, and `r` its residual. `exact` applies the operator to one column, in double."""

    def __init__(self, x: Field, rhs: Field, exact: Apply, precision: str, scales: Host, tolerance: float, most: int):
        self.x, self.rhs, self.exact, self.most = x, rhs, exact, most
        self.scales, self.targets = scales, tolerance**2 * scales  # squared norms, as are the next
        self.dx, self.r, self.image = rhs.like(precision), rhs.like(precision), rhs.part(0).like()
        self.norms = summed(self.r.assign((1, rhs)))
        self.peaks, self.best = self.norms.copy(), self.norms.copy()
        self.iterations, self.failures = np.zeros((2, rhs.columns), int)
        self.active = np.flatnonzero(~(self.norms <= self.targets))

    def count(self, shares: Host) -> None:
        """One more iteration has left residuals with these squared norms on this rank."""
        self.iterations[self.active] += 1
        self.norms[self.active] = summed(shares)[self.active]
        self.peaks = np.maximum(self.peaks, self.norms)
        if not np.isfinite(self.norms).all():
            raise NotConverged(
                f"the residual became NaN or infinite in iteration {self.iterations.max()}; "
                "try the cg solver or a higher precision, and check kappa and csw"
            )

    def due(self, fall: float) -> Host:
        """The active columns whose residual has fallen by this factor, or to the target."""
        is_due = (self.norms <= np.maximum(fall**2 * self.peaks, self.targets)) | (self.iterations >= self.most)
        return np.asarray(self.active[is_due[self.active]])

    def update(self, columns: Host | None = None) -> Host:
        """Returns 0 for a column whose residual had drifted so far that its search direction is stale, else 1."""
        columns = self.due(_FALL[self.r.precision]) if columns is None else columns
        kept = np.ones(len(self.norms))
        for k in columns.tolist():
            x, dx = self.x.part(k), self.dx.part(k)
            x.assign((1, dx), (1, x))
            dx.assign((0, dx))
            self.exact(self.image, x)
            norm = summed(self.r.part(k).assign((1, self.rhs.part(k)), (-1, self.image)))[0]
            kept[k] = not norm > _DRIFT**2 * self.norms[k]
            self.norms[k] = self.peaks[k] = norm
            self.failures[k] += 1
            if norm < 0.8 * self.best[k]:
                self.best[k], self.failures[k] = norm, 0
            if norm <= self.targets[k]:
                self.active = self.active[self.active != k]
            elif self.iterations[k] >= self.most or self.failures[k] > _PATIENCE:
                cause = "stopped falling" if self.iterations[k] < self.most else "is still too large"
                fix = "a looser tolerance" if self.iterations[k] < self.most else "more iterations"
                raise NotConverged(
                    f"no convergence: after {self.iterations[k]} iterations the residual {cause}, at "
                    f"{np.sqrt(norm / self.scales[k]):.2e}; try {fix}, the cg solver or a higher precision"
                )
        return kept


def cg(state: Progress, apply: Apply, adjoint: Apply) -> None:
    """On the normal equations, in the form that carries the residual of the system itself."""
    r, dx = state.r, state.dx
    p, w = r.like(), r.like()
    before = np.zeros(r.columns)
    while len(on := state.active):
        adjoint(w, r)
        now = w.dot(w, on)[1]
        p.assign((1, w), (_ratio(now, before), p), only=on)
        apply(w, p)
        alpha, before = _ratio(*w.dot(r, on)), now
        dx.assign((1, dx), (alpha, p), only=on)
        state.count(r.assign((1, r), (-alpha, w), only=on))
        before = before * state.update()


def bicgstab(state: Progress, apply: Apply) -> None:
    """The shadow residual is noise: the usual choice, the source, breaks down on point sources and plane waves."""
    r, dx = state.r, state.dx
    shadow, (p, v, t) = r.noise(), (r.like() for _ in range(3))
    before, alpha, omega = np.zeros((3, r.columns), complex)
    while len(on := state.active):
        rho = shadow.dot(r, on)[0]
        beta = _ratio(rho * alpha, before * omega)
        p.assign((1, r), (beta, p), (-beta * omega, v), only=on)
        apply(v, p)
        alpha, before = _ratio(rho, shadow.dot(v, on)[0]), rho
        r.assign((1, r), (-alpha, v), only=on)
        apply(t, r)
        omega = _ratio(*t.dot(r, on))
        dx.assign((1, dx), (alpha, p), (omega, r), only=on)
        state.count(r.assign((1, r), (-omega, t), only=on))
        before = before * state.update()


def gcr(state: Progress, apply: Apply, precondition: Apply, restart: int) -> None:
    """Flexible: the preconditioner may differ from call to call. Each cycle ends in a reliable update."""
    r, dx = state.r, state.dx
    directions: list[Field] = []
    images: list[Field] = []  # of the directions, made orthogonal
    while len(state.active):
        on, size = state.active, 0
        triangle = np.tile(np.eye(restart, dtype=complex), (r.columns, 1, 1))
        steps = np.zeros((r.columns, restart, 1), complex)
        while size < restart and len(state.due(_FALL_IN_A_CYCLE[r.precision])) < len(on):
            if size == len(directions):
                directions.append(r.like())
                images.append(r.like())
            w = images[size]
            precondition(directions[size], r)
            apply(w, directions[size])
            for j in range(size):
                triangle[:, j, size] = overlap = _ratio(*images[j].dot(w, on))
                w.assign((1, w), (-overlap, images[j]), only=on)
            steps[:, size, 0] = alpha = _ratio(*w.dot(r, on))
            state.count(r.assign((1, r), (-alpha, w), only=on))
            size += 1
        for direction, amounts in zip(directions[:size], np.linalg.solve(triangle, steps)[..., 0].T, strict=False):
            dx.assign((1, dx), (amounts, direction), only=on)
        state.update(on)
