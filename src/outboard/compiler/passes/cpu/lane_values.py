"""The values of one vectorised loop body, and the operations on them that stay in scalar registers.

A uniform value is a scalar. A 64-bit integer that differs between lanes is kept as `base + scale * steps` for as long
as possible, because that form tells a contiguous address from a scattered one.
"""

from dataclasses import dataclass

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, Scalar
from outboard.compiler.passes.cpu.narrow_products import narrowed


@dataclass(frozen=True)
class Affine:
    """`steps` is a vector of integers, or None for the lane numbers 0, 1, 2, ..."""

    base: Operand
    scale: Operand
    steps: Operand | None = None


LaneValue = Operand | Affine


def _is_always(mask: Operand, truth: bool) -> bool:
    return isinstance(mask, ir.Op) and mask.name == "splat" and mask.args[0] == Const(BOOL, truth)


class LaneArithmetic:
    def __init__(self, b: Builder, lanes: int, lane_bytes: int) -> None:
        self.b = b
        self.lanes = lanes
        self.mask_type = Scalar("b", 8 * lane_bytes)

    def vector_type(self, t: Scalar) -> Scalar:
        return self.mask_type if t == BOOL else t

    def lane_numbers(self, t: Scalar = I64) -> Operand:
        return self.b.op("lane", ZERO, type=t, width=self.lanes)

    def vector(self, value: LaneValue, t: Scalar = I64) -> Operand:
        """`value` in every lane. An affine one is computed in the integer type `t`."""
        b = self.b
        if not isinstance(value, Affine):
            return (
                value if value.width > 1 else b.op("splat", value, type=self.vector_type(value.type), width=self.lanes)
            )
        total = self.lane_numbers(t) if value.steps is None else b.cast(value.steps, t)
        if value.scale != ONE:
            total = narrowed(b, "mul", [total, self.vector(b.cast(value.scale, t))], t)
        return total if value.base == ZERO else b.op("add", total, self.vector(b.cast(value.base, t)))

    def mask_for(self, mask: Operand, t: Scalar) -> Operand:
        """The mask with lanes as wide as a `t`."""
        if isinstance(mask, ir.Op) and mask.name == "cast" and mask.args[0].type.kind == "b":
            mask = mask.args[0]
        return self.b.cast(mask, Scalar("b", t.bits))

    def op(self, name: str, *args: LaneValue, type: Scalar) -> Operand:
        """Like `Builder.op`, on vectors; bools become masks."""
        b, vectors = self.b, [self.vector(arg) for arg in args]
        first = vectors[0]
        if name == "select" and isinstance(first, ir.Op) and first.name == "not":
            return self.op(name, first.args[0], vectors[2], vectors[1], type=type)
        if name == "select" and first.type == vectors[1].type and (logic := self._as_logic(*vectors)):
            return logic
        if name == "select":
            return b.op(name, self.mask_for(first, vectors[1].type), *vectors[1:])
        if name in ir.COMPARISONS:
            return b.cast(b.op(name, *vectors, type=Scalar("b", first.type.bits)), self.mask_type)
        if name == "cast" and first.type.kind == "b":
            return self.op("select", first, b.cast(ONE, type), b.cast(ZERO, type), type=type)
        return narrowed(b, name, vectors, self.vector_type(type))

    def _as_logic(self, mask: Operand, yes: Operand, no: Operand) -> Operand | None:
        """A choice between masks, of which one is constant, needs no blend."""
        b = self.b
        if _is_always(yes, True) or _is_always(no, True):
            return b.op("or", mask, no) if _is_always(yes, True) else b.op("or", b.op("not", mask), yes)
        if _is_always(no, False) or _is_always(yes, False):
            return b.op("and", mask, yes) if _is_always(no, False) else b.op("and", b.op("not", mask), no)
        return None

    def affine(self, value: LaneValue) -> Affine:
        if isinstance(value, Affine):
            return value
        return Affine(value, ZERO) if value.width == 1 else Affine(ZERO, ONE, value)

    def apply(self, node: ir.Op, args: list[LaneValue]) -> LaneValue:
        """An operation of which some argument is not uniform."""
        b, first = self.b, args[0]
        if node.name == "cast" and node.type.is_integer and node.args[0].type.is_integer:
            if isinstance(first, Affine):
                return self.vector(first, node.type)
            if node.type == I64:
                return Affine(ZERO, ONE, first)
        if node.type != I64 or node.name not in ("add", "sub", "mul", "shl"):
            return self.op(node.name, *args, type=node.type)
        x, y = map(self.affine, args)
        if node.name == "shl" and isinstance(args[1], Const):
            return self._scaled(x, b.op("shl", ONE, args[1]))
        if node.name == "mul" and ZERO in (x.scale, y.scale):
            return self._scaled(x, y.base) if y.scale == ZERO else self._scaled(y, x.base)
        if node.name in ("mul", "shl"):
            return self.op(node.name, *args, type=I64)
        base = b.op(node.name, x.base, y.base)
        if x.steps is y.steps or ZERO in (x.scale, y.scale):
            return Affine(base, b.op(node.name, x.scale, y.scale), y.steps if x.scale == ZERO else x.steps)
        parts = (Affine(ZERO, part.scale, part.steps) for part in (x, y))
        return Affine(base, ONE, self.op(node.name, *parts, type=I64))

    def _scaled(self, value: Affine, factor: Operand) -> Affine:
        return Affine(self.b.op("mul", value.base, factor), self.b.op("mul", value.scale, factor), value.steps)

    def compare_lane(self, name: str, base: Operand, bound: Operand, lane_first: bool = True) -> Operand:
        """Compare `base + lane` with `bound` in lanes as narrow as the masks. `base` is not negative."""
        b, narrow = self.b, Scalar("i", self.mask_type.bits)
        clipped = b.op("min", b.op("max", bound, b.op("sub", base, 1)), b.op("add", base, self.lanes))
        pair = self.lane_numbers(narrow), b.cast(b.op("sub", clipped, base), narrow)
        return self.op(name, *(pair if lane_first else pair[::-1]), type=BOOL)
