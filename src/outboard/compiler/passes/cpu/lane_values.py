"""The values of one vectorised loop body, and the operations on them that stay in scalar registers.

A uniform value is a scalar. A 64-bit integer that differs between lanes is kept as `base + scale * steps` for as long
as possible, because that form tells a contiguous address from a scattered one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, POINTER, Scalar
from outboard.compiler.passes.cpu.narrow_products import narrowed


@dataclass(frozen=True)
class Affine:
    """`steps` is a vector of integers, or None for the lane numbers 0, 1, 2, ..."""

    base: Operand
    scale: Operand
    steps: Operand | None = None


LaneValue = Operand | Affine


def _is_always(mask: Operand, truth: bool) -> bool:
    return isinstance(mask, ir.Op) and mask.opcode is ops.SPLAT and mask.args[0] == Const(BOOL, truth)


class LaneArithmetic:
    def __init__(self, b: Builder, lanes: int, lane_bytes: int) -> None:
        self.b = b
        self.lanes = lanes
        self.mask_type = Scalar("b", 8 * lane_bytes)

    def vector_type(self, t: Scalar) -> Scalar:
        return self.mask_type if t == BOOL else t

    def lane_numbers(self, t: Scalar = I64) -> Operand:
        return self.b.op(ops.LANE, ZERO, type=t, width=self.lanes)

    def vector(self, value: LaneValue, t: Scalar = I64) -> Operand:
        """`value` in every lane. An affine one is computed in the integer type `t`."""
        b = self.b
        if not isinstance(value, Affine):
            return (
                value
                if value.width > 1
                else b.op(ops.SPLAT, value, type=self.vector_type(value.type), width=self.lanes)
            )
        total = self.lane_numbers(t) if value.steps is None else b.cast(value.steps, t)
        if value.scale != ONE:
            total = narrowed(b, ops.MUL, [total, self.vector(b.cast(value.scale, t))], t)
        return total if value.base == ZERO else b.op(ops.ADD, total, self.vector(b.cast(value.base, t)))

    def mask_for(self, mask: Operand, t: Scalar) -> Operand:
        """The mask with lanes as wide as a `t`."""
        if isinstance(mask, ir.Op) and mask.opcode is ops.CAST and mask.args[0].type.kind == "b":
            mask = mask.args[0]
        return self.b.cast(mask, Scalar("b", t.bits))

    def some_lane(self, mask: Operand | None, vector: Operand) -> Operand:
        if mask is None:
            return self.b.op(ops.SLICE, vector, ZERO, type=vector.type, width=1)
        return self.b.op(ops.FIRST, self.mask_for(mask, vector.type), vector, width=1)

    def first_lanes(self, count: Operand) -> Operand:
        """A mask of `count` lanes, which is from 0 to all."""
        narrow = Scalar("i", self.mask_type.bits)
        return self.op(ops.LT, self.lane_numbers(narrow), self.b.cast(count, narrow), type=BOOL)

    def op(self, opcode: ops.Opcode, *args: LaneValue, type: Scalar) -> Operand:
        """Like `Builder.op`, on vectors; bools become masks."""
        b, vectors = self.b, [self.vector(arg) for arg in args]
        first = vectors[0]
        if opcode is ops.SELECT and isinstance(first, ir.Op) and first.opcode is ops.NOT:
            return self.op(opcode, first.args[0], vectors[2], vectors[1], type=type)
        if opcode is ops.SELECT and first.type == vectors[1].type and (logic := self._as_logic(*vectors)):
            return logic
        if opcode is ops.SELECT:
            return b.op(opcode, self.mask_for(first, vectors[1].type), *vectors[1:])
        if opcode.is_comparison:
            return b.cast(b.op(opcode, *vectors, type=Scalar("b", first.type.bits)), self.mask_type)
        if opcode is ops.CAST and first.type.kind == "b":
            return self.op(ops.SELECT, first, b.cast(ONE, type), b.cast(ZERO, type), type=type)
        return narrowed(b, opcode, vectors, self.vector_type(type))

    def _as_logic(self, mask: Operand, yes: Operand, no: Operand) -> Operand | None:
        """A choice between masks, of which one is constant, needs no blend."""
        b = self.b
        if _is_always(yes, True) or _is_always(no, True):
            return b.op(ops.OR, mask, no) if _is_always(yes, True) else b.op(ops.OR, b.op(ops.NOT, mask), yes)
        if _is_always(no, False) or _is_always(yes, False):
            return b.op(ops.AND, mask, yes) if _is_always(no, False) else b.op(ops.AND, b.op(ops.NOT, mask), no)
        return None

    def affine(self, value: LaneValue) -> Affine:
        if isinstance(value, Affine):
            return value
        return Affine(value, ZERO) if value.width == 1 else Affine(ZERO, ONE, value)

    def apply(self, node: ir.Op, args: list[LaneValue]) -> LaneValue:
        """An operation of which some argument is not uniform."""
        b, first = self.b, args[0]
        if node.opcode is ops.CAST and node.type.is_integer and node.args[0].type.is_integer:
            if isinstance(first, Affine):
                return self.vector(first, node.type)
            if node.type == I64:
                return Affine(ZERO, ONE, first)
        if node.type == I64 and node.opcode is ops.NEG:
            return self._scaled(self.affine(first), Const(I64, -1))
        if node.type != I64 or node.opcode not in (ops.ADD, ops.SUB, ops.MUL, ops.SHL):
            return self.op(node.opcode, *args, type=node.type)
        x, y = map(self.affine, args)
        if node.opcode is ops.SHL and isinstance(args[1], Const):
            return self._scaled(x, b.op(ops.SHL, ONE, args[1]))
        if node.opcode is ops.MUL and ZERO in (x.scale, y.scale):
            return self._scaled(x, y.base) if y.scale == ZERO else self._scaled(y, x.base)
        if node.opcode in (ops.MUL, ops.SHL):
            return self.op(node.opcode, *args, type=I64)
        base = b.op(node.opcode, x.base, y.base)
        if x.steps is y.steps or ZERO in (x.scale, y.scale):
            return Affine(base, b.op(node.opcode, x.scale, y.scale), y.steps if x.scale == ZERO else x.steps)
        parts = (Affine(ZERO, part.scale, part.steps) for part in (x, y))
        return Affine(base, ONE, self.op(node.opcode, *parts, type=I64))

    def _scaled(self, value: Affine, factor: Operand) -> Affine:
        return Affine(self.b.op(ops.MUL, value.base, factor), self.b.op(ops.MUL, value.scale, factor), value.steps)

    def compare_lane(self, opcode: ops.Opcode, base: Operand, bound: Operand, lane_first: bool = True) -> Operand:
        """Compare `base + lane` with `bound` in lanes as narrow as the masks. `base` is not negative."""
        b, narrow = self.b, Scalar("i", self.mask_type.bits)
        clipped = b.op(ops.MIN, b.op(ops.MAX, bound, b.op(ops.SUB, base, 1)), b.op(ops.ADD, base, self.lanes))
        pair = self.lane_numbers(narrow), b.cast(b.op(ops.SUB, clipped, base), narrow)
        return self.op(opcode, *(pair if lane_first else pair[::-1]), type=BOOL)


def keep_in(b: Builder, block: Operand, vector: Operand, for_lanes: bool) -> None:
    store = ir.VectorAccess(access=ir.Store(type=vector.type), contiguous=True, masked=False, for_lanes=for_lanes)
    store.args, store.type, store.width = (block, vector), vector.type, vector.width
    b.emit(store)


@contextmanager
def each_bit(b: Builder, bits: Operand) -> Iterator[Operand]:
    (running,) = b.variables("lanes", [bits])
    with b.repeating() as done:
        left = b.read(running)
        with b.when(b.op(ops.EQ, left, 0)):
            b.exit(done)
        b.assign([running], [b.op(ops.AND, left, b.op(ops.SUB, left, 1))])
        yield b.op(ops.LOWEST_BIT, left)


@contextmanager
def each_lane(b: Builder, mask: Operand, vectors: list[Operand]) -> Iterator[dict[Operand, Operand]]:
    """A loop over the lanes of a mask, in order. It yields each vector's value in the lane."""
    blocks = {}
    for vector in dict.fromkeys(vectors):
        blocks[vector] = b.emit(ir.Allocate(args=(Const(I64, vector.width * vector.type.size),), type=POINTER))
        keep_in(b, blocks[vector], vector, for_lanes=True)
    with each_bit(b, b.op(ops.BITS, mask, type=I64, width=1)) as lane:
        yield {vector: b.emit(ir.Load(args=(block, lane), type=vector.type)) for vector, block in blocks.items()}
