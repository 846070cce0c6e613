"""Integer ranges: what the loops, branches and checks around a statement say of its integers.

A value is a polynomial in the values that cannot be looked into. A *fact* is a polynomial that is not negative over a
stretch of the kernel. A claim is proved by eliminating its latest atom with a fact about that atom, until only numbers
remain.

Integers wrap, so `polynomial(x)` equals x only modulo 2^64. That is enough to prove an index in bounds. A fact is about
the machine's own values, and is made from `exact(x)`, which keeps as an atom whatever may have wrapped.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.intervals import Interval, Intervals, product
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

_DEPTH = 32  # operations to look back through
_MOST_TERMS, _HIGHEST_DEGREE = 16, 4
_MOST_FACTS = 4  # tried for one atom, besides those that define it
_STEPS = 120  # for one claim
_SHORT_ROW = 64

Alternative = list[Polynomial]  # facts, of which at least one holds


@dataclass
class Scope:
    """A stretch of the kernel. Its end is a position, and is not known while it is being surveyed."""

    end: float = math.inf


@dataclass
class _Fact:
    claim: Polynomial
    start: int
    scope: Scope
    origin: type[ir.Node]


class Ranges:
    """Atoms are positions in the kernel, in the order written. They are even, which leaves each room for a twin."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.intervals = Intervals()
        self.position: dict[Operand, int] = {}
        self.nodes: dict[int, ir.Node] = {}
        self.scope_of: dict[ir.Node, Scope] = {}  # where two accesses share one, the same branches and loops hold
        self.idle_wraps: set[ir.Node] = set()  # whose index is never negative
        self.proved: dict[
            ir.Check, tuple[bool, bool]
        ] = {}  # that the position is not negative; that it is not too large
        self._facts: dict[int, list[_Fact]] = defaultdict(list)
        self._polynomials: dict[Operand, Polynomial] = {}
        for parameter in kernel.parameters:
            self._number(parameter)
        self._survey(kernel.body, Scope())

    def _number(self, node: ir.Node) -> None:
        self.position[node] = 2 * len(self.nodes)
        self.nodes[self.position[node]] = node

    def _survey(self, body: ir.Body, scope: Scope) -> None:
        shared = scope
        for node in body:
            self._number(node)
            self.scope_of[node] = shared
            if isinstance(node, ir.Op):
                if node.opcode is ops.WRAP and self.at(node).proves(self.polynomial(node.args[0])):
                    self.idle_wraps.add(node)
                    self.intervals.known[node] = self.intervals.of(node.args[0])
            elif isinstance(node, ir.Check):
                self._check(node, scope)
            elif isinstance(node, ir.If):
                for side, truth in zip(node.bodies, (True, False), strict=True):
                    self._assume(node.args[0], truth, self.at(node), inner := Scope())
                    self._survey(side, inner)
                for side, truth in zip(node.bodies, (True, False), strict=True):
                    if side and isinstance(side[-1], ir.Exit | ir.Fail):
                        self._assume(node.args[0], not truth, self.at(node), scope)
                        shared = Scope()
            else:
                for side in node.bodies:
                    self._enter(node, inner := Scope())
                    self._survey(side, inner)
        scope.end = 2 * len(self.nodes)

    def _check(self, node: ir.Check, scope: Scope) -> None:
        here, (position, extent) = self.at(node), node.args[:2]
        last = poly.minus(self.exact(extent), 1)
        for form in (self.polynomial(position), self.exact(position)):
            self.proved[node] = here.proves(form), here.proves(poly.minus(last, form))
            if all(self.proved[node]):
                return
        self.proved[node] = here.proves(self.polynomial(position)), False
        self._add(form, scope, ir.Check)
        self._add(poly.minus(last, form), scope, ir.Check)

    def _enter(self, loop: ir.Node, scope: Scope) -> None:
        for given in ir.supplied_by(loop):
            self._number(given)
        if isinstance(loop, ir.For):
            self._count(loop.index, loop.args[0], loop.args[1], scope)
        elif isinstance(loop, ir.Parallel):
            for index, extent in zip(loop.indices, loop.extents, strict=True):
                self._count(index, ZERO, extent, scope)

    def _count(self, index: ir.Parameter, start: Operand, stop: Operand, scope: Scope) -> None:
        low = self.intervals.of(start)[0]
        self.intervals.known[index] = low, max(low, self.intervals.of(stop)[1] - 1)
        first, last = self.exact(start), poly.minus(self.exact(stop), 1)
        self._add(poly.minus(self.exact(index), first), scope, ir.For)
        self._add(poly.minus(last, self.exact(index)), scope, ir.For)
        self._add(poly.minus(last, first), scope, ir.If)
        match stop:  # the loop runs, so what was clipped at its start was not
            case ir.Op(opcode=ops.MAX, args=(count, Const(value=least))) if least <= low:
                self._add(poly.minus(self.exact(count), self.exact(stop)), scope, ir.For)
                self._add(poly.minus(poly.minus(self.exact(count), 1), first), scope, ir.If)

    def _assume(self, condition: Operand, truth: bool, here: "Prover", scope: Scope, depth: int = _DEPTH) -> None:
        """`here` stands at the branch, where nothing that holds on only one of its sides is known."""
        if not isinstance(condition, ir.Op) or not depth:
            return
        if condition.opcode is ops.NOT:
            self._assume(condition.args[0], not truth, here, scope, depth - 1)
        elif parts := _implied(condition, truth):
            for part in parts:
                self._assume(part, truth, here, scope, depth - 1)
        else:
            for claim in self._claims(condition, truth, here) or ():
                self._add(claim, scope, ir.If)

    def _claims(self, comparison: ir.Op, truth: bool, here: "Prover") -> list[Polynomial] | None:
        """Those that together say what a comparison of integers says."""
        if not comparison.opcode.is_comparison or not comparison.args[0].type.is_integer:
            return None
        gap = poly.minus(self.exact(comparison.args[1]), self.exact(comparison.args[0]))
        if comparison.opcode in (ops.LT, ops.LE):
            gap = poly.minus(gap, int(comparison.opcode is ops.LT))
            return [gap if truth else poly.minus(poly.constant(-1), gap)]
        if (comparison.opcode is ops.EQ) == truth:
            return [gap, poly.scaled(gap, -1)]
        return next(([poly.minus(side, 1)] for side in (gap, poly.scaled(gap, -1)) if here.proves(side)), None)

    def _add(self, claim: Polynomial, scope: Scope, origin: type[ir.Node]) -> None:
        if atoms := poly.atoms(claim):
            self._facts[max(atoms)].append(_Fact(claim, 2 * len(self.nodes) - 1, scope, origin))

    def polynomial(self, value: Operand, depth: int = _DEPTH) -> Polynomial:
        if isinstance(value, Const):
            return poly.constant(int(value.value))
        if (found := self._polynomials.get(value)) is None:
            found = self._expanded(value, depth - 1) if isinstance(value, ir.Op) and depth else None
            if found is None or len(found) > _MOST_TERMS or max(map(len, found), default=0) > _HIGHEST_DEGREE:
                found = poly.atom(self.position[value])
            elif value.type != I64 and not self._fits(found, value):
                found = poly.atom(self.position[value])
            self._polynomials[value] = found
        return found

    def _expanded(self, node: ir.Op, depth: int) -> Polynomial | None:
        first = node.args[0] if node.args else ZERO
        if node in self.idle_wraps or (node.opcode is ops.CAST and first.type.is_integer):
            return self.polynomial(first, depth)
        if node.opcode not in (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.SHL):
            return None
        x, y = self.polynomial(first, depth), self.polynomial(node.args[-1], depth)
        if node.opcode is ops.SHL:
            return None if (count := poly.as_constant(y)) is None else poly.scaled(x, 1 << count)
        if node.opcode is ops.NEG:
            return poly.scaled(x, -1)
        return poly.times(x, y) if node.opcode is ops.MUL else poly.plus(x, y, 1 if node.opcode is ops.ADD else -1)

    def exact(self, value: Operand) -> Polynomial:
        found = self.polynomial(value)
        return found if self._fits(found, value) else poly.atom(self.position[value])

    def _fits(self, p: Polynomial, value: Operand) -> bool:
        low, high = self.interval(p)
        return value.type.limits[0] <= low and high <= value.type.limits[1]

    def interval(self, p: Polynomial) -> Interval:
        low: float = 0
        high: float = 0
        for monomial, factor in p.items():
            ends: Interval = factor, factor
            for number in monomial:
                ends = product(ends, self.intervals.of(self.nodes[number & ~1]))
            low, high = low + ends[0], high + ends[1]
        return low, high

    def at(self, node: ir.Node) -> "Prover":
        return Prover(self, self.position[node])

    def decides(self, condition: Operand, node: ir.Node, truth: bool) -> bool:
        """Whether a condition is sure to be `truth` where `node` stands."""
        if not isinstance(condition, ir.Op):
            return False
        if condition.opcode is ops.NOT:
            return self.decides(condition.args[0], node, not truth)
        if parts := _implied(condition, truth):
            return all(self.decides(part, node, truth) for part in parts)
        if not condition.opcode.is_comparison or not condition.args[0].type.is_integer:
            return False
        here, gap = self.at(node), poly.minus(self.exact(condition.args[1]), self.exact(condition.args[0]))
        if condition.opcode in (ops.EQ, ops.NE):
            return (condition.opcode is ops.NE) == truth and here.proves_not_zero(gap)
        return all(map(here.proves, self._claims(condition, truth, here) or ()))

    def facts(self, number: int, position: int, origins: tuple[type[ir.Node], ...]) -> list[Polynomial]:
        """Those of which an atom is the latest, and which hold at a position: the loops' first, then the nearest."""
        holding = [f for f in self._facts.get(number, ()) if f.start < position < f.scope.end and f.origin in origins]
        nearest = [fact.claim for fact in reversed(holding) if fact.origin is not ir.For]
        return [fact.claim for fact in holding if fact.origin is ir.For] + nearest[: 2 * _MOST_FACTS]


def _implied(condition: ir.Op, truth: bool) -> tuple[Operand, ...]:
    """The two sides of an `and` that is true, or of an `or` that is false."""
    if condition.opcode is (ops.AND if truth else ops.OR):
        return condition.args
    if condition.opcode is ops.SELECT and condition.args[2] == Const(condition.type, False) and truth:
        return condition.args[:2]
    match condition.opcode, condition.args:
        case ops.SELECT, (ir.Op(opcode=ops.NOT, args=(first,)), second, Const(value=True)) if not truth:
            return first, second
    return ()


class Prover:
    """Proves claims at one position."""

    origins: tuple[type[ir.Node], ...] = (ir.For, ir.If, ir.Check)

    def __init__(self, ranges: Ranges, position: int) -> None:
        self.ranges, self.position, self._steps = ranges, position, 0

    def proves(self, claim: Polynomial) -> bool:
        """Whether it is sure that claim >= 0."""
        self._steps = _STEPS
        return self._proves(claim)

    def proves_not_zero(self, p: Polynomial) -> bool:
        return self.proves(poly.minus(p, 1)) or self.proves(poly.minus(poly.constant(-1), p))

    def _proves(self, claim: Polynomial) -> bool:
        low, high = self.ranges.interval(claim)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return low >= 0
        number = max(poly.atoms(claim))
        factor = poly.coefficient_of(claim, number)
        if factor is None or not (sign := self._sign(factor)):
            return False
        for facts in self.alternatives(number, sign, is_tight=False):
            if all(self._proves(_eliminated(claim, factor, number, fact)) for fact in facts):
                return True
        return False

    def _sign(self, p: Polynomial) -> int:
        return 1 if self._proves(p) else -1 if self._proves(poly.scaled(p, -1)) else 0

    def sufficient(self, claim: Polynomial, is_known: Callable[[int], bool]) -> list[Polynomial] | None:
        """Claims about known atoms alone that imply this one, and are not much stronger. None if none is found."""
        self._steps = _STEPS
        return self._sufficient(claim, is_known)

    def _sufficient(self, claim: Polynomial, is_known: Callable[[int], bool]) -> list[Polynomial] | None:
        low, high = self.ranges.interval(claim)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return [] if low >= 0 else None
        if (number := max((n for n in poly.atoms(claim) if not is_known(n)), default=None)) is None:
            return [claim]
        if (factor := poly.coefficient_of(claim, number)) is None:
            return None
        found: list[Polynomial] = []
        if ir.opcode_of(node := self.ranges.nodes[number & ~1]) is ops.XOR and not number & 1:
            provisos, ends = self._of_xor(node)
            claims = [*provisos, *(poly.substituted(claim, {number: end}) for end in ends)]
            parts = [self._sufficient(each, is_known) for each in claims]
            return None if None in parts else [each for part in parts for each in part or ()]
        for sign in [known] if (known := self._sign(factor)) else [1, -1]:  # a line is least at one of its ends
            for facts in self.alternatives(number, sign, is_tight=True):
                parts = [self._sufficient(_eliminated(claim, factor, number, fact), is_known) for fact in facts]
                if None not in parts:
                    found += (each for part in parts for each in part or ())
                    break
            else:
                return None
        return found

    def _of_xor(self, node: ir.Node) -> tuple[list[Polynomial], list[Polynomial]]:
        """Claims under which `lane ^ key` lies between two ends: within a short row, or else within `key` of `lane`."""
        lane, key = sorted(node.args, key=lambda arg: -self.ranges.position.get(arg, -1))
        x, y, last = self.ranges.exact(lane), self.ranges.exact(key), self.ranges.intervals.of(lane)[1]
        if 0 <= last < _SHORT_ROW:
            mask = poly.constant(2 ** int(last).bit_length() - 1)
            return [x, y, poly.minus(mask, y)], [{}, mask]
        return [x, y], [poly.minus(x, y), poly.plus(x, y)]

    def alternatives(self, number: int, sign: int, is_tight: bool) -> Iterator[Alternative]:
        """Bounds on an atom, from below if `sign` is 1. A tight one is likely to be reached."""
        ranges, node, x = self.ranges, self.ranges.nodes[number], poly.atom(number)
        for fact in ranges.facts(number, self.position, (ir.For,) if is_tight else self.origins):
            if sign * (poly.as_constant(poly.coefficient_of(fact, number) or {}) or 0) > 0:
                yield [fact]
        for bounds in self._bounds(node, sign, is_tight) if isinstance(node, ir.Op) else ():
            yield [poly.scaled(poly.minus(x, bound), sign) for bound in bounds]
        if not is_tight or ir.opcode_of(node) is ops.AND:
            yield [poly.scaled(poly.minus(x, int(ranges.intervals.of(node)[sign < 0])), sign)]

    def _bounds(self, node: ir.Op, sign: int, is_tight: bool) -> Iterator[list[Polynomial]]:
        if node.opcode not in (ops.MIN, ops.MAX, ops.SELECT, ops.MOD, ops.REM, ops.FLOOR_DIV, ops.QUOT, ops.SHR):
            return
        x, y = (self.ranges.exact(arg) for arg in node.args[-2:])
        if node.opcode is (ops.MAX if sign > 0 else ops.MIN):
            yield from ([side] for side in sorted((x, y), key=lambda side: max(poly.atoms(side), default=-1)))
        elif node.opcode in (ops.MIN, ops.MAX, ops.SELECT):
            yield [x, y]
        elif node.opcode in (ops.MOD, ops.REM):
            if self._proves(poly.minus(y, 1)) and (sign < 0 or node.opcode is ops.MOD or self._proves(x)):
                yield [{} if sign > 0 else poly.minus(y, 1)]
        elif not is_tight and self._proves(x) and self._proves(y):
            yield [{} if sign > 0 else x]


def _eliminated(claim: Polynomial, factor: Polynomial, number: int, fact: Polynomial) -> Polynomial:
    """A positive multiple of `claim`, with the atom replaced by the bound that `fact` gives it."""
    step = fact[(number,)]
    return poly.minus(poly.scaled(claim, abs(step)), poly.times(poly.scaled(factor, 1 if step > 0 else -1), fact))
