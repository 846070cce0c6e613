"""The least and the greatest number that a value can be, as its own operations bound it."""

import math

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand

Interval = tuple[float, float]  # of Python ints for an integer; finite ends promise that a float is not NaN
_DEPTH = 24  # operations to look back through
_ANY = (-math.inf, math.inf)
_LARGEST_EXTENT = 2**56


def product(x: Interval, y: Interval) -> Interval:
    corners = [a * b for a in x for b in y]
    return min(corners), max(corners)


class Intervals:
    def __init__(self) -> None:
        self.known: dict[ir.Node, Interval] = {}

    def of(self, value: Operand, depth: int = _DEPTH) -> Interval:
        if isinstance(value, Const):
            return (value.value, value.value) if math.isfinite(value.value) else _ANY
        if (found := self.known.get(value)) is None:
            found = self.known[value] = self._find(value, depth)
        return found

    def _find(self, node: ir.Node, depth: int) -> Interval:
        t, is_op = node.type, isinstance(node, ir.Op) and depth > 0
        if isinstance(node, ir.Parameter) and node.is_extent:
            return 0, _LARGEST_EXTENT
        if t.kind in "bp":
            return (0, 1) if t.kind == "b" else _ANY
        low, high = self._of_op(node, depth - 1) if is_op and isinstance(node, ir.Op) else _ANY
        if t.is_integer:
            return (low, high) if t.limits[0] <= low and high <= t.limits[1] else t.limits
        low, high = constant(t, low).value, constant(t, high).value  # rounding keeps the order
        return (low, high) if math.isfinite(low) and math.isfinite(high) else _ANY

    def _of_op(self, node: ir.Op, depth: int) -> Interval:
        """As if nothing wrapped."""
        if node.opcode not in _BOUNDED or (node.type.is_integer and node.args[-1].type.kind == "f"):
            return _ANY
        ends = [self.of(arg, depth) for arg in node.args[node.opcode is ops.SELECT :]]
        if _ANY in ends:
            return _ANY
        (a, b), (c, d) = ends[0], ends[-1]
        match node.opcode:
            case ops.CAST:
                return a, b
            case ops.ADD:
                return a + c, b + d
            case ops.SUB:
                return a - d, b - c
            case ops.NEG:
                return -b, -a
            case ops.ABS:
                return 0, max(-a, b)
            case ops.MUL | ops.FUSABLE_MUL:
                return product((a, b), (c, d))
            case ops.MIN:
                return min(a, c), min(b, d)
            case ops.MAX:
                return max(a, c), max(b, d)
            case ops.SELECT:
                return min(a, c), max(b, d)
        return _of_integers(node.opcode, int(a), int(b), int(c), int(d))


def _of_integers(opcode: ops.Opcode, a: int, b: int, c: int, d: int) -> Interval:
    """For arguments from `a` to `b`, and from `c` to `d`."""
    match opcode:
        case ops.AND if a >= 0 or c >= 0:
            return 0, min(high for low, high in ((a, b), (c, d)) if low >= 0)
        case ops.OR | ops.XOR if a >= 0 and c >= 0:
            return 0, 2 ** max(b, d).bit_length() - 1
        case ops.SHL if a >= 0 and 0 <= c <= d < 64:
            return a << c, b << d
        case ops.SHR if 0 <= c <= d < 64:
            return min(a >> c, a >> d), max(b >> c, b >> d)
        case ops.MOD if c >= 0:
            return 0, max(d - 1, 0)
        case ops.REM if a >= 0 and c > 0:
            return 0, min(b, d - 1)
        case ops.FLOOR_DIV | ops.QUOT if a >= 0 and c >= 0:
            return 0, b // max(c, 1)
    return _ANY


_BOUNDED = frozenset(
    map(
        ops.named,
        "cast add sub neg abs mul fusable_mul min max select and or xor shl shr mod rem floor_div quot".split(),
    )
)
