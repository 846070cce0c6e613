"""Finds the smooth vectors: by relaxing noise, and then by inverse iteration with the multigrid that they give."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import outboard as ob
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.accessors import SPINOR_BYTES
from outboard.lattice.fields.field import Field
from outboard.lattice.fields.scalars import Scalars
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Extents
from outboard.lattice.geometry.layout import ODD
from outboard.lattice.settings import Quark, Solver
from outboard.lattice.solvers.multigrid.aggregates import Aggregates, coarse_extents
from outboard.lattice.solvers.multigrid.coarse_operator import CoarseOperator
from outboard.lattice.solvers.multigrid.cycle import preconditioner
from outboard.lattice.solvers.multigrid.transfer import AT_ONCE, Transfer
from outboard.lattice.solvers.schwarz import Smoother

_ROUNDS, _SWEEPS = 3, 8  # of relaxation; the vectors are scaled after each round
_PASSES, _STEPS = 2, 10  # of inverse iteration, and of its smoother
_LIGHTER = 0.03, 0.1, 0.3  # a quark whose mass is lower by more than one of these takes a pass for each
_KEPT = 3  # subspaces of one gauge field, such as those of the charges of up and down quarks


@ob.func
def _inverse_root(norm: complex) -> float:
    return 1 / math.sqrt(norm.real) if norm.real > 0 else 0.0


def _normalise(vectors: Field) -> None:
    vectors[...] = Scalars.mapped(_inverse_root, vectors.norm2()) * vectors


def _mass(quark: Quark) -> float:
    return quark.mass + abs(quark.mu)


class SubspaceSettings(NamedTuple):
    """What a subspace depends on, besides the gauge field."""

    extents: Extents  # of the coarse lattice on a rank
    vectors: int
    couplings: tuple[object, ...]

    @staticmethod
    def of(gauge: Gauge, quark: Quark, solver: Solver) -> "SubspaceSettings":
        couplings = quark.charge, quark.theta, quark.csw, quark.u1csw, quark.clover
        return SubspaceSettings(
            coarse_extents(gauge.lattice, solver.aggregate), -(-solver.vectors // AT_ONCE) * AT_ONCE, couplings
        )

    def bytes_for_a_site(self, volume: int) -> int:
        """At the peak of the set-up: the vectors, the old pieces and the new, and the coarse links."""
        return (
            3 * self.vectors * SPINOR_BYTES["single"]
            + 11 * 8 * (2 * self.vectors) ** 2 * math.prod(self.extents) // volume
        )


def _batches(operator: Operator, vectors: Field, batch: int) -> Iterator[tuple[Field, Smoother]]:
    """Each one's even sites, and a smoother whose scratch is its odd ones."""
    for first in range(0, vectors.columns, batch):
        part = vectors.part(first, min(batch, vectors.columns - first))
        yield part.parity(0), Smoother(operator, part.parity(1), None, 1, _STEPS)


class Subspace:
    """It serves any mass. `operator` is in single precision, and works on `batch` vectors at once."""

    def __init__(self, operator: Operator, plan: SubspaceSettings, batch: int) -> None:
        self.aggregates = Aggregates(operator.stencil.device, operator.stencil.layout, plan.extents)
        vectors = operator.field(plan.vectors, 2)
        vectors.parity(0).randomise()
        for even, smoother in _batches(operator, vectors, batch):
            for _ in range(_ROUNDS):
                smoother.damp(even, _SWEEPS)
                _normalise(even)
        self._adopt(operator, vectors, batch)
        for _ in range(_PASSES):
            self._refine(operator, vectors, batch)

    def coarsen(self, operator: Operator, batch: int) -> CoarseOperator:
        if passes := sum(self.mass - _mass(operator.quark) > gap for gap in _LIGHTER):
            self.transfer.prolong(vectors := self.transfer.basis.like(), self.transfer.modes)
            for _ in range(passes):
                self._refine(operator, vectors, batch)
        return CoarseOperator(operator, self.transfer, batch)

    def _refine(self, operator: Operator, vectors: Field, batch: int) -> None:
        coarse = CoarseOperator(operator, self.transfer, batch)
        for even, smoother in _batches(operator, vectors, batch):
            image = even.like()
            image[...] = preconditioner(coarse, smoother) @ even
            even[...] = image
        self._adopt(operator, vectors, batch)

    def _adopt(self, operator: Operator, vectors: Field, batch: int) -> None:
        """Makes the even parts orthonormal, or all would tend to the lowest mode. The odd parts follow from them."""
        even = vectors.parity(0)
        for v in range(1, even.columns):
            vector, earlier = even.part(v), even.part(0, v)
            vector -= earlier.products(vector).projection * earlier
        _normalise(even)
        for part, smoother in _batches(operator, vectors, batch):
            operator.run(smoother.odd, part, part, smoother.to_odd, ODD)
        self.transfer, self.mass = Transfer(self.aggregates, vectors), _mass(operator.quark)


_subspaces: WeakKeyDictionary[Gauge, dict[SubspaceSettings, Subspace]] = WeakKeyDictionary()


def has_subspace(gauge: Gauge, plan: SubspaceSettings) -> bool:
    return plan in _subspaces.get(gauge, {})


def subspace_of(gauge: Gauge, plan: SubspaceSettings, operator: Operator, batch: int) -> Subspace:
    """The latest few live as long as their gauge field."""
    kept = _subspaces.setdefault(gauge, {})
    if plan not in kept and len(kept) == _KEPT:
        del kept[next(iter(kept))]
    kept[plan] = kept.pop(plan) if plan in kept else Subspace(operator, plan, batch)
    return kept[plan]
