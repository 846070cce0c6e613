"""Whether neighbouring turns of a serial loop can touch the same memory, so that they could not share a vector.

It works on addresses, so views, reshapes and arguments that overlap need no care of their own. A vector does each
access for all its turns before the next access. That is wrong only where an early turn's later access meets a later
turn's earlier one, and one of them writes. Addresses are taken modulo 2^64, as the machine takes them.
Turns that each walk down a column of one matrix are told apart by their addresses modulo the length of its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.polynomials import Polynomial
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, U64

_MOST_TESTS = 48
_LARGEST = 2**30  # step in bytes, or number of turns, so that a few of their products add up without wrapping
_MOST_LOOPS = 4


@dataclass(frozen=True)
class _Walk:
    """An address, apart from a constant: `start`, and a step in bytes for each turn of some loops."""

    start: tuple[tuple[poly.Monomial, int], ...]
    steps: tuple[tuple[ir.For, tuple[tuple[poly.Monomial, int], ...]], ...]


class Collisions:
    """For vectors of up to `lanes` turns, or with None for turns in any order.

    `unwrapped` gives what the indices that could count from the end are.
    """

    def __init__(
        self, loop: ir.For, ranges: Ranges, invariance: Invariance, unwrapped: dict[int, Polynomial], lanes: int | None
    ) -> None:
        self.loop, self.ranges, self.invariance, self.unwrapped, self.lanes = loop, ranges, invariance, unwrapped, lanes
        nodes = list(ir.walk(loop.bodies[0]))
        inner = [node for node in nodes if isinstance(node, ir.For | ir.Loop)]
        fixed = [node for node in inner if isinstance(node, ir.For) and all(map(invariance.holds, node.args))]
        self._loops, self._repeated = [loop, *fixed], {node for each in inner for node in ir.walk([each])}
        self._moving: dict[_Walk, None] = {}  # those of stores, whose step must not be 0
        self._pairs: dict[tuple[_Walk, _Walk, bool], tuple[int, int]] = {}
        accesses = [node for node in nodes if isinstance(node, ir.Access) and not isinstance(node, ir.Prefetch)]
        self.is_hopeless = not all(isinstance(node, ir.Load) for node in accesses) and not self._survey(accesses)

    def _address(self, pointer: Operand) -> Polynomial:
        if isinstance(pointer, ir.Op) and pointer.opcode is ops.OFFSET:
            return poly.plus(self._address(pointer.args[0]), self.ranges.polynomial(pointer.args[1]))
        return self.ranges.polynomial(pointer)

    def _walk(self, access: ir.Access) -> tuple[_Walk, int] | None:
        ranges, (pointer, index) = self.ranges, access.args[:2]
        address = poly.plus(self._address(pointer), ranges.polynomial(index), access.type.size)
        address, steps = poly.substituted(address, self.unwrapped), []
        for loop in self._loops:
            number = ranges.position[loop.index]
            if (step := poly.coefficient_of(address, number)) is None or not self._is_fixed(step):
                return None
            steps += [(loop, poly.key(step))] if step else []
            address = poly.substituted(address, {number: ranges.polynomial(loop.args[0])})
        if not self._is_fixed(address) or len(steps) > _MOST_LOOPS:
            return None
        offset = address.get((), 0)
        return _Walk(poly.key(poly.minus(address, offset)), tuple(steps)), I64.wrap(offset)

    def _is_fixed(self, p: Polynomial) -> bool:
        return all(self.invariance.holds(self.ranges.nodes[number]) for number in poly.atoms(p))

    def _own_step(self, walk: _Walk) -> int:
        """Its step, if that is a constant and no inner loop moves it; else 0."""
        is_alone = [loop for loop, _ in walk.steps] == [self.loop]
        step = poly.as_constant(dict(walk.steps[0][1])) if is_alone else None
        return step if step and abs(step) < _LARGEST else 0

    def _columns(self, x: _Walk, y: _Walk) -> tuple[Polynomial, Polynomial] | None:
        """A row's bytes, and how far y is from x within one, if turns go along rows and inner loops down them."""
        steps = [(loop, dict(step)) for walk in (x, y) for loop, step in walk.steps]
        down = [step for loop, step in steps if loop is not self.loop]
        along = (poly.as_constant(step) or 0 for loop, step in steps if loop is self.loop)
        if not down or not all(0 < step < _LARGEST for step in along):
            return None
        row = min(down, key=lambda step: (len(step), len(max(step, key=len))))

        def within(p: Polynomial) -> Polynomial:
            return poly.minus(p, poly.times(row, poly.divided(p, *poly.key(row)[0])))

        return None if any(map(within, down)) else (row, within(poly.minus(dict(y.start), dict(x.start))))

    def _step_along(self, walk: _Walk) -> int:
        return next((poly.as_constant(dict(step)) or 0 for loop, step in walk.steps if loop is self.loop), 0)

    def _survey(self, accesses: list[ir.Access]) -> bool:
        """Whether tests could rule out a collision."""
        found: list[tuple[ir.Access, _Walk, int]] = []
        for access in accesses:
            if not (place := self._walk(access)) or abs(place[1]) >= _LARGEST:
                return False
            found.append((access, *place))
            if not isinstance(access, ir.Load):
                walk, size = place[0], access.type.size
                if [loop for loop, _ in walk.steps] == [self.loop] and not 0 < abs(self._own_step(walk)) < size:
                    self._moving[walk] = None
                elif self._columns(walk, walk) and self._step_along(walk) >= size:
                    self._pairs[walk, walk, False] = -self._step_along(walk), self._step_along(walk)
                else:
                    return False
        for (first, x, x_offset), (later, y, y_offset) in combinations(found, 2):
            if isinstance(first, ir.Load) and isinstance(later, ir.Load):
                continue
            gap, step = y_offset - x_offset, self._own_step(x)
            if x == y and gap == 0 and first.type.size == later.type.size:
                continue
            is_in_step = x.steps == y.steps and abs(step) >= first.type.size == later.type.size
            is_in_step &= bool(self.lanes) and not {first, later} <= self._repeated
            if is_in_step and x == y:
                if any(abs(gap - turns * step) < first.type.size for turns in range(1, self.lanes or 0)):
                    return False
                continue
            if x == y:
                return False
            # In step, these are the least and the greatest gap; else how far each end reaches past the other's start.
            low, high = (gap, gap) if is_in_step else (gap - first.type.size, gap + later.type.size)
            known = self._pairs.get((x, y, is_in_step), (low, high))
            self._pairs[x, y, is_in_step] = min(low, known[0]), max(high, known[1])
        return len(self._pairs) <= _MOST_TESTS

    def are_ruled_out(self, b: Builder, outside: Callable[[Operand], Operand]) -> Operand:
        """Emits the test, for a loop that runs. `outside` gives what stands for a value from before it."""
        tests: list[Operand] = [Const(BOOL, True)]
        sizes: dict[Operand, None] = {}

        def get(value: Operand) -> Operand:
            return self.invariance.recompute(b, value, outside)

        def value_of(p: Polynomial) -> Operand:
            total: Operand = ZERO
            for monomial, factor in sorted(p.items(), key=lambda term: term[0][::-1]):
                atoms = (b.cast(get(self.ranges.nodes[number]), I64) for number in monomial)
                total = b.op(ops.ADD, total, reduce(partial(b.op, ops.MUL), [Const(I64, I64.wrap(factor)), *atoms]))
            return total

        def turns(loop: ir.For) -> Operand:
            start, stop = map(get, loop.args[:2])
            return b.op(ops.SUB, b.op(ops.MAX, start, stop), start)

        def reach(walk: _Walk, side: ops.Opcode) -> Operand:
            total: Operand = ZERO
            for loop, terms in walk.steps:
                step = value_of(dict(terms))
                sizes.update(dict.fromkeys([b.op(ops.ABS, step), turns(loop)]))
                last = b.op(ops.MAX, b.op(ops.SUB, turns(loop), 1), 0)
                total = b.op(ops.ADD, total, b.op(ops.MUL, b.op(side, step, 0), last))
            return total

        def in_other_columns(x: _Walk, y: _Walk, low: int, high: int) -> Operand:
            if not (found := self._columns(x, y)):
                return Const(BOOL, False)
            row, steps = b.op(ops.ABS, value_of(found[0])), [self._step_along(x), self._step_along(y)]
            if not found[1] and steps[0] == steps[1] >= max(-low, high):  # each turn has a column to itself
                return b.op(ops.LE, b.op(ops.MUL, turns(self.loop), steps[0]), row)
            before, after = (b.op(ops.MUL, b.op(ops.SUB, turns(self.loop), 1), step) for step in steps)
            left = b.op(ops.SUB, b.op(ops.ADD, value_of(found[1]), low), before)
            right = b.op(ops.ADD, b.op(ops.ADD, value_of(found[1]), high), after)
            is_right = b.op(ops.AND, b.op(ops.LE, 0, left), b.op(ops.LE, right, row))
            return b.op(ops.OR, is_right, b.op(ops.AND, b.op(ops.LE, b.op(ops.NEG, row), left), b.op(ops.LE, right, 0)))

        for walk in (walk for walk in self._moving if not self._own_step(walk)):
            step = value_of(dict(walk.steps[0][1]))
            sizes[b.op(ops.ABS, step)] = None
            tests.append(b.op(ops.NE, step, 0))
        for (x, y, is_in_step), (low, high) in self._pairs.items():
            if is_in_step:
                span = b.op(ops.MUL, b.op(ops.MIN, turns(self.loop), self.lanes or 0), self._own_step(x))
                above, below = (ZERO, span) if self._own_step(x) > 0 else (span, ZERO)
            else:
                above = b.op(ops.SUB, reach(x, ops.MIN), reach(y, ops.MAX))
                below = b.op(ops.SUB, reach(x, ops.MAX), reach(y, ops.MIN))
            # They meet only if the distance from x's start to y's lies strictly between these two.
            least, stop = b.op(ops.ADD, above, 1 - high), b.op(ops.SUB, below, low)
            distance = value_of(poly.minus(dict(y.start), dict(x.start)))
            is_far = b.op(ops.LE, *(b.cast(b.op(ops.SUB, end, least), U64) for end in (stop, distance)))
            tests.append(b.op(ops.OR, is_far, in_other_columns(x, y, low, high)))
        tests.append(b.op(ops.LT, b.cast(reduce(partial(b.op, ops.OR), [ZERO, *sizes]), U64), _LARGEST))
        return reduce(partial(b.op, ops.AND), tests)
