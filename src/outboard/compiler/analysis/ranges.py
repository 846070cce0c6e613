"""The range of a value, where its own operations bound it, as they do a random draw's. It changes nothing.

A function whose argument is known to be tame needs none of its special cases, and gives the same bits without them.

    log(1 - uniform)      is      normal_log(1 - uniform)
"""

import math

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand

Range = tuple[float, float]
_DEPTH = 10  # operations to look back through
_ANY = (-math.inf, math.inf)
_TAME = {"log": ("normal_log", 1e-25, 1e25), "sin": ("near_sin", -1e3, 1e3), "cos": ("near_cos", -1e3, 1e3)}


def tamest_form(node: ir.Op) -> str:
    """The name of the cheapest operation that gives the node's value."""
    if node.name not in _TAME:
        return node.name
    (name, least, most), (low, high) = _TAME[node.name], _range(node.args[0], _DEPTH)
    return name if least <= low and high <= most else node.name


def _range(value: Operand, depth: int) -> Range:
    """Finite ends promise that it is not NaN."""
    if isinstance(value, Const):
        return (value.value, value.value) if math.isfinite(value.value) else _ANY
    t, is_known = value.type, isinstance(value, ir.Op) and depth > 0
    whole = (0, 2**t.bits - 1) if t.kind == "u" else (-(2 ** (t.bits - 1)), 2 ** (t.bits - 1) - 1)
    if t.is_integer:
        low, high = _of_integer(value, depth - 1) if is_known and isinstance(value, ir.Op) else whole
        return (low, high) if whole[0] <= low and high <= whole[1] else whole
    if t.kind != "f" or not is_known or not isinstance(value, ir.Op):
        return _ANY
    low, high = (constant(t, end).value for end in _of_float(value, depth - 1))  # rounding keeps the order
    return (low, high) if math.isfinite(low) and math.isfinite(high) else _ANY


def _of_integer(node: ir.Op, depth: int) -> Range:
    match node.name, node.args:
        case "cast", [source] if source.type.is_integer:
            return _range(source, depth)
        case "and", [_, Const(value=mask)] if mask >= 0:
            return 0, mask
        case "shl" | "shr", [source, Const(value=count)] if (ends := _range(source, depth))[0] >= 0:
            return 0, int(ends[1]) << int(count) if node.name == "shl" else int(ends[1]) >> int(count)
        case "or", [left, right] if min(both := (*_range(left, depth), *_range(right, depth))) >= 0:
            return 0, 2 ** int(max(both)).bit_length() - 1
    return _ANY


def _of_float(node: ir.Op, depth: int) -> Range:
    if node.name not in ("cast", "neg", "add", "sub", "mul", "unfused_mul"):
        return _ANY
    ranges = [_range(arg, depth) for arg in node.args]
    if _ANY in ranges:
        return _ANY
    (a, b), (c, d) = ranges[0], ranges[-1]
    products = a * c, a * d, b * c, b * d
    plain = {"cast": (a, b), "neg": (-b, -a), "add": (a + c, b + d), "sub": (a - d, b - c)}
    return plain.get(node.name, (min(products), max(products)))
