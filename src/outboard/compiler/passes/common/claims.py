"""Emits the test of claims that `analysis.ranges` has left for run time."""

from collections.abc import Callable, Iterable

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64

_ROOM = 2**62


def strongest(claims: Iterable[Polynomial]) -> list[Polynomial]:
    """Of claims that differ only by a constant, one is enough."""
    least: dict[object, Polynomial] = {}
    for claim in claims:
        key = poly.key(poly.minus(claim, claim.get((), 0)))
        least[key] = min(least.get(key, claim), claim, key=lambda p: p.get((), 0))
    return list(least.values())


class ClaimWriter:
    """Computes polynomials in a loop's invariants. They are right if `all_hold`, which also tests that none wrapped."""

    def __init__(
        self, b: Builder, ranges: Ranges, invariance: Invariance, outside: Callable[[Operand], Operand]
    ) -> None:
        self.b, self.ranges, self.invariance, self.outside = b, ranges, invariance, outside
        self._limits: dict[int, int] = {}
        self._is_hopeless = False

    def _atom(self, number: int) -> Operand:
        return self.b.cast(self.invariance.recompute(self.b, self.ranges.nodes[number], self.outside), I64)

    def value(self, p: Polynomial) -> Operand:
        b, (low, high) = self.b, self.ranges.interval(p)
        total: Operand = ZERO
        for monomial, factor in poly.key(p):
            term: Operand = Const(I64, I64.wrap(abs(factor)))
            room = _ROOM // (len(p) * abs(factor))
            self._is_hopeless |= not room
            for number in monomial:
                term = b.op(ops.MUL, term, self._atom(number))
                if max(-low, high) > _ROOM:
                    limit = 1 << max(room.bit_length() - 1, 0) // len(monomial)
                    self._limits[number] = min(self._limits.get(number, limit), limit)
            total = b.op(ops.ADD if factor > 0 else ops.SUB, total, term)
        return total

    def all_hold(self, claims: Iterable[Polynomial]) -> Operand:
        b = self.b
        tests = [b.op(ops.LE, 0, self.value(claim)) for claim in strongest(claims)]
        for number, limit in sorted(self._limits.items()):
            low, high = self.ranges.interval(poly.atom(number))
            tests += [b.op(ops.LE, -limit if high < 2**63 else 0, self._atom(number))] * (low < -limit or high >= 2**63)
            tests += [b.op(ops.LE, self._atom(number), limit)] if high > limit else []
        result: Operand = Const(BOOL, not self._is_hopeless)
        for test in tests:
            result = b.op(ops.AND, result, test)
        return result
