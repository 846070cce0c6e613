"""Whether two items of a parallel loop can touch the same element of an array.

Two accesses meet where their indices are equal on every axis. If those equations force the two items to be one, or have
no solution, the accesses are *apart*. The second item's values are the odd twins of the first's atoms. An index such as
`i * m + j` is taken apart as digits are: if |j - j'| < m, then i = i' and j = j'.
"""

import math
from collections.abc import Iterator, Sequence

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Alternative, Prover, Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE
from outboard.compiler.ir.nodes import Const

Conditions = list[Polynomial] | None  # claims about a loop's invariants that would settle it; None if none would
_LARGEST_FACTOR = 2**32  # with a larger one, the indices of nearby items can wrap around onto each other


def owns_axes(loop: ir.Parallel, accesses: Sequence[ir.Access]) -> bool:
    """The usual case, quickly: each of the loop's indices is the index of one axis, in all the accesses."""
    columns = zip(*(access.indices for access in accesses), strict=False)
    shared = {column[0] for column in columns if len(set(column)) == 1}
    return all(index in shared or extent == ONE for index, extent in zip(loop.indices, loop.extents, strict=True))


class Dependence:
    def __init__(self, ranges: Ranges, loop: ir.Parallel, invariance: Invariance) -> None:
        self.ranges, self.loop, self.invariance = ranges, loop, invariance
        pairs = zip(loop.indices, loop.extents, strict=True)
        self._indices = {ranges.position[index] for index, extent in pairs if extent != ONE}
        self._known: dict[object, Conditions] = {}

    def is_invariant(self, number: int) -> bool:
        return self.invariance.holds(self.ranges.nodes[number & ~1])

    def twin(self, p: Polynomial) -> Polynomial:
        return poly.substituted(p, {n: poly.atom(n + 1) for n in poly.atoms(p) if not self.is_invariant(n)})

    def apart(self, access: ir.Access, others: Sequence[ir.Access], may_assume: bool) -> Conditions:
        """When no other item reaches the element of `access` through one of `others`, which index the same array."""
        found: list[Polynomial] = []
        for other in others:
            if (conditions := self._pair(access, other, may_assume)) is None:
                return None
            found += conditions
        return found

    def _pair(self, first: ir.Access, second: ir.Access, may_assume: bool) -> Conditions:
        if owns_axes(self.loop, (first, second)):
            return []
        ranges, prover = self.ranges, _TwoItems(self, first, second)
        pairs = zip(first.indices, second.indices, strict=True)
        equations = [poly.minus(self.twin(ranges.polynomial(y)), ranges.polynomial(x)) for x, y in pairs]
        key = tuple(map(poly.key, equations)), id(ranges.scope_of[first]), id(ranges.scope_of[second]), may_assume
        if key not in self._known:
            self._known[key] = [] if self._solve(equations, prover, None) else None
            if self._known[key] is None and may_assume:
                assumed: list[Polynomial] = []
                unwrapped = [self._unwrapped(equation, prover, assumed) for equation in equations]
                self._known[key] = assumed if self._solve(unwrapped, prover, assumed) else None
        return self._known[key]

    def _unwrapped(self, equation: Polynomial, prover: Prover, assumed: list[Polynomial]) -> Polynomial:
        """With each index that could count from the end assumed not to."""
        plain = {}
        for number in sorted(poly.atoms(equation)):
            node = self.ranges.nodes[number & ~1]
            if ir.opcode_of(node) is ops.WRAP and not self.is_invariant(number):
                index = self.ranges.polynomial(node.args[0])
                index = self.twin(index) if number & 1 else index
                if (conditions := prover.sufficient(index, self.is_invariant)) is not None:
                    plain[number] = index
                    assumed += conditions
        return poly.substituted(equation, plain)

    def _solve(self, equations: list[Polynomial], prover: Prover, assumed: list[Polynomial] | None) -> bool:
        equal: dict[int, Polynomial] = {}  # twins that are known to equal their originals
        while not all(number + 1 in equal for number in self._indices):
            equations = [rest for equation in equations if (rest := poly.substituted(equation, equal))]
            equations = [rest for rest in equations if max(map(abs, rest.values())) <= _LARGEST_FACTOR]
            if any(_has_no_root(equation) or prover.proves_not_zero(equation) for equation in equations):
                return True
            if (number := next(filter(None, map(_equated, equations)), None)) is not None:
                equal[number] = poly.atom(number - 1)
                equations += self._dividends(number - 1, equal)
            elif not (
                self._split(equations, prover, None)
                or (assumed is not None and self._split(equations, prover, assumed))
            ):
                return False
        return True

    def _dividends(self, number: int, equal: dict[int, Polynomial]) -> Iterator[Polynomial]:
        """Numbers with the same quotient and the same remainder are equal."""
        new = self.ranges.nodes[number]
        for twin in equal:
            for quotient, remainder in ((new, self.ranges.nodes[twin - 1]), (self.ranges.nodes[twin - 1], new)):
                if _are_divmod(quotient, remainder) and self.invariance.holds(quotient.args[1]):
                    dividend = self.ranges.polynomial(quotient.args[0])
                    yield poly.minus(self.twin(dividend), dividend)

    def _split(self, equations: list[Polynomial], prover: Prover, assumed: list[Polynomial] | None) -> bool:
        """Replace some m q + r = 0 in which |r| < m by q = 0 and r = 0."""
        for k, equation in enumerate(equations):
            for modulus, quotient in self._divisions(equation):
                rest = poly.minus(equation, poly.times(modulus, quotient))
                claims = [poly.plus(poly.minus(modulus, 1), rest, sign) for sign in (1, -1)]
                open_claims = [claim for claim in claims if not prover.proves(claim)]
                needed = [None if assumed is None else prover.sufficient(c, self.is_invariant) for c in open_claims]
                if None not in needed:
                    if assumed is not None:
                        assumed += (claim for part in needed for claim in part or ())
                    equations[k : k + 1] = quotient, rest
                    return True
        return False

    def _divisions(self, equation: Polynomial) -> Iterator[tuple[Polynomial, Polynomial]]:
        factors = {
            n: poly.coefficient_of(equation, n) for n in sorted(poly.atoms(equation)) if not self.is_invariant(n)
        }
        for number, factor in factors.items():
            if not (number & 1 and factor and all(map(self.is_invariant, poly.atoms(factor)))):
                continue
            modulus = poly.scaled(factor, 1 if factor[max(factor)] > 0 else -1)
            if len(modulus) > 1:
                signs = {
                    n: 1 if f == modulus else -1 for n, f in factors.items() if f in (modulus, poly.scaled(modulus, -1))
                }
                yield modulus, {(n,): sign for n, sign in signs.items()}
            elif modulus != poly.constant(1):
                yield modulus, poly.divided(equation, *poly.key(modulus)[0])


def _equated(equation: Polynomial) -> int | None:
    """The twin x' in the equation x' - x = 0."""
    match poly.key(equation):
        case [((original,), first), ((twin,), second)] if twin == original + 1 and twin & 1 and first == -second:
            return twin
    return None


def _has_no_root(equation: Polynomial) -> bool:
    common = math.gcd(*(factor for monomial, factor in equation.items() if monomial))
    return not common or equation.get((), 0) % common != 0


def _are_divmod(quotient: ir.Node, remainder: ir.Node) -> bool:
    match ir.opcode_of(quotient), ir.opcode_of(remainder), quotient.args, remainder.args:
        case (ops.QUOT, ops.REM, x, y) | (ops.FLOOR_DIV, ops.MOD, x, y):
            return x == y
        case ops.SHR, ops.AND, (x, Const(value=count)), (y, Const(value=mask)):
            return x is y and mask == 2**count - 1
    return False


class _TwoItems(Prover):
    """Knows of each atom what holds at the first access, and of its twin what holds at the second."""

    origins = (ir.For, ir.If)  # not the checks, so that turning those off makes no update slower

    def __init__(self, dependence: Dependence, first: ir.Access, second: ir.Access) -> None:
        super().__init__(dependence.ranges, dependence.ranges.position[first])
        self._dependence, self._second = dependence, dependence.ranges.at(second)
        self._second.origins = self.origins

    def alternatives(self, number: int, sign: int, is_tight: bool) -> Iterator[Alternative]:
        if not number & 1:
            yield from super().alternatives(number, sign, is_tight)
            return
        self._second._steps = self._steps
        for facts in self._second.alternatives(number - 1, sign, is_tight):
            yield list(map(self._dependence.twin, facts))
