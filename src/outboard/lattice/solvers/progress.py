"""Follows a Krylov solver, from the device: the host looks only every several iterations.

The solver iterates in a sloppy precision. `Progress` keeps the solution in double, and replaces a column's residual by
the true one whenever it has fallen enough: a reliable update, which keeps the search direction.
"""

import math
from bisect import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

import outboard as ob
from outboard.errors import OutboardError
from outboard.lattice.fields.field import Field
from outboard.lattice.fields.scalars import Scalars
from outboard.lattice.fields.vectors import Map
from outboard.lattice.geometry.lattice import Host

_FALL = {"double": 1e-6, "single": 1e-3, "half": 0.1}  # of the residual between reliable updates
_DRIFT = 1.5  # the true residual over the iterated one
_FIRST_LOOK, _LONGEST_GAP = 4, 12  # iterations
_HEADWAY = 0.8  # of a squared norm: less of a fall does not count
_VAIN_UPDATES = 3  # in a row that find the true residual far above the iterated one, and no lower than before


class NotConverged(OutboardError, ArithmeticError):
    """A solve missed its tolerance, or met a NaN."""

    exit_status = 1


class Stalled(Exception):
    """This way of solving gets no further. The text says how."""


@ob.kernel(checked=False, wraparound=False)
def tally(gate: Any, record: Any, norms: Any) -> None:
    """`record` has rows of squared norms: the goal, the latest, the least and the greatest; then the iterations."""
    for k in ob.parallel(len(gate)):
        if record[1, k] > record[0, k]:
            record[1, k] = norms[k].real
            record[2, k], record[3, k] = min(record[2, k], record[1, k]), max(record[3, k], record[1, k])
            record[4, k] += 1
        gate[k] = record[1, k] > record[0, k]


def _runs(chosen: Host) -> list[tuple[int, int]]:
    """The first and the count of each stretch of True."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [(start, stop - start) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


class Progress:
    """The solution of `exact @ x = rhs` is `x + dx`, and `r` its residual. `targets` are squared norms.

    `gate` is 0 for a column at its target, else 1; a solver multiplies its steps by it. `iterations` grows in place.
    `exact(columns)` gives the operator in double. `review` is called at each look, and may raise `Stalled`.
    """

    def __init__(
        self, x: Field, rhs: Field, exact: Callable[[int], Map], precision: str, targets: Host, iterations: Host,
        most: int, patience: float, review: Callable[["Progress"], None],
    ) -> None:  # fmt: skip
        self.x, self.rhs, self.exact, self.targets = x, rhs, exact, targets
        self.iterations, self.most, self.patience, self.review = iterations, most, patience, review
        self.dx, self.r, self.image = rhs.like(precision), rhs.like(precision), rhs.like()
        self.norms, sizes = self._true_norms(np.ones(rhs.columns, bool)), rhs.norm2().numpy().real
        if (is_spoilt := ~(self.norms <= sizes)).any():  # by an earlier way
            for run in _runs(is_spoilt):
                x.part(*run)[...] = 0
            self.norms[is_spoilt] = self._true_norms(is_spoilt)
        self.lowest, self.peaks, self.marks, self.best = (self.norms.copy() for _ in range(4))
        self.marked_at, self.vain = iterations.copy(), np.zeros(rhs.columns, int)
        self.is_open = ~(self.norms <= targets)
        self.steps, self.next_look, self.history = 0, min(_FIRST_LOOK, self._allowance), [(0, self.lowest)]
        self._publish()

    @property
    def is_finished(self) -> bool:
        return not self.is_open.any()

    @property
    def _allowance(self) -> int:
        return self.most - int(self.iterations[self.is_open].max(initial=0))

    def _publish(self) -> None:
        device = self.r.device
        self._record = device.array(np.array([self.targets, self.norms, self.lowest, self.peaks, self.iterations]))
        self.gate = Scalars.of(device, self.is_open)

    def count(self, norms: Scalars) -> None:
        """One more iteration has left these squared norms."""
        tally(gate := self.r.device.empty(self.r.columns, np.complex128), self._record, norms.array())
        self.gate, self.steps = Scalars((gate,)), self.steps + 1

    def look(self) -> None:
        _, self.norms, self.lowest, self.peaks, self.iterations[:] = self._record.numpy()
        if not np.isfinite(self.norms).all():
            raise Stalled("the residual became NaN or infinite")
        has_fallen = self.lowest < _HEADWAY * self.marks
        self.marks[has_fallen], self.marked_at[has_fallen] = self.lowest[has_fallen], self.iterations[has_fallen]
        if (idle := (self.iterations - self.marked_at)[self.is_open].max()) >= self.patience:
            raise Stalled(f"the residual did not fall in {idle} iterations")
        self.history.append((self.steps, self.lowest.copy()))
        self.review(self)
        gap = self.forecast(np.maximum(self.targets, _FALL[self.r.precision] ** 2 * self.peaks)).max()
        self.next_look = self.steps + max(min(math.ceil(min(gap, _LONGEST_GAP)), self._allowance), 1)

    def forecast(self, goals: Host) -> Host:
        """The iterations that each column still needs, at the pace of the later half of those so far."""
        since, earlier = self.history[bisect(self.history, self.steps // 2, key=lambda entry: entry[0]) - 1]
        with np.errstate(all="ignore"):
            needed = (self.steps - since) * np.log(self.lowest / goals) / np.log(earlier / self.lowest)
        return np.asarray(np.where(self.is_open & (self.lowest > goals), np.nan_to_num(abs(needed)), 0))

    def has_reached(self, goals: Host) -> Host:
        """Whether each column's squared residual is at its goal, or can go no further."""
        return (self.norms <= np.maximum(goals, self.targets)) | (self.iterations >= self.most)

    @property
    def needs_update(self) -> Host:
        return self.has_reached(_FALL[self.r.precision] ** 2 * self.peaks)

    def advance(self, norms: Scalars) -> Scalars | int:
        """`count`, and the look and updates that are due. Returns 0 for a column whose direction is stale, else 1."""
        self.count(norms)
        if self.steps < self.next_look:
            return 1
        self.look()
        return self.update(self.needs_update)

    def update(self, is_due: Host) -> Scalars | int:
        """Follows a look. Returns what `advance` does."""
        if not (is_due := is_due & self.is_open).any():
            return 1
        for run in _runs(is_due):
            x, dx = self.x.part(*run), self.dx.part(*run)
            x += dx
            dx[...] = 0
        iterated, self.norms = self.norms, self.norms.copy()
        self.norms[is_due] = self.peaks[is_due] = self._true_norms(is_due)
        has_drifted = ~(self.norms <= _DRIFT**2 * iterated)
        self.lowest[has_drifted] = self.marks[has_drifted] = self.norms[has_drifted]
        has_gained = is_due & (self.norms < _HEADWAY * self.best)
        self.best[has_gained], self.vain = self.norms[has_gained], np.where(has_gained, 0, self.vain + has_drifted)
        self.is_open &= ~(is_due & (self.norms <= self.targets))
        if not np.isfinite(self.norms).all():
            raise Stalled("the residual became NaN or infinite")
        if self._allowance <= 0:
            raise Stalled("the residual is still too large")
        if (self.vain[self.is_open] >= _VAIN_UPDATES).any():
            raise Stalled("rounding stopped the residual from falling")
        self._publish()
        return Scalars.of(self.r.device, ~has_drifted) if has_drifted.any() else 1

    def _true_norms(self, chosen: Host) -> Host:
        """Makes `r` the true residual of `x` in the chosen columns, and gives their squared norms."""
        norms = []
        for run in _runs(chosen):
            image = self.image.part(*run)
            image[...] = self.exact(image.columns) @ self.x.part(*run)
            image[...] = self.rhs.part(*run) - image
            self.r.part(*run)[...] = image
            norms.append(image.norm2())
        return np.concatenate([each.numpy().real for each in norms])
