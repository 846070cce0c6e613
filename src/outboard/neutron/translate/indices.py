"""An address as an index into a pool.

It is held within its extents' margins, so C that strays past an array reads something harmless. Neighbours, such as a
struct's members or `x[i - 1]`, `x[i]` and `y[i]`, share the part that is held, since taking it apart into lanes is half
of a gather's cost.
"""

from outboard.neutron.translate.pointers import Pointers, extents_of
from outboard.neutron.translate.residual import Writer
from outboard.neutron.translate.values import Address, Border, Extent, Known, Name, Operand, Roaming

_BEHIND, _AHEAD = 64, 256  # bytes from what is held to a neighbour
REACH = _BEHIND + _AHEAD  # how far from its extents an access may be
MARGIN = 16
_DEEPEST = 8  # sums and products to look through


def _literal(operand: Operand) -> int | None:
    return int(operand.value) if isinstance(operand, Known) and operand.is_literal else None


class Indices:
    def __init__(self, out: Writer, pointers: Pointers) -> None:
        self._out, self._pointers = out, pointers

    def of(self, pointer: Roaming | Address, size: int) -> tuple[Operand, frozenset[Extent]]:
        if isinstance(pointer, Address):
            return self.tight(pointer, size)
        extents, (base, offset) = extents_of(pointer), self._without_constant(pointer.base)
        for held, shift in (base, offset + pointer.shift), (pointer.base, pointer.shift):
            if -_BEHIND <= shift < _AHEAD and shift % size == 0:
                index = self._element(held, extents, size) or self._held(held, extents, size, _AHEAD, _BEHIND)
                return self._out.let("whole", "{0} + {1}", index, Known(shift // size)) if shift else index, extents
        return self.tight(pointer, size)

    def tight(self, pointer: Roaming | Address, size: int) -> tuple[Operand, frozenset[Extent]]:
        """One that reaches no other extent."""
        if isinstance(pointer, Address):
            index = self._out.let("whole", "{0} >> {1}", pointer, Known(size.bit_length() - 1))
            return index, frozenset([pointer.extent])
        return self._held(self._pointers.address(pointer), extents_of(pointer), size, MARGIN, 0), extents_of(pointer)

    def _held(self, address: Operand, extents: frozenset[Extent], size: int, below: int, above: int) -> Name:
        template = f"min(max({{0}}, {{1}} - {below}), {{2}}{f' + {above}' * bool(above)}) >> {size.bit_length() - 1}"
        return self._out.let("whole", template, address, Border(extents, False), Border(extents, True))

    def _element(self, address: Operand, extents: frozenset[Extent], size: int) -> Name | None:
        """For `array + count * bytes`, the count is held, which serves all arrays of that length."""
        out = self._out
        total = out.definitions.get(address)
        if not (total and total.template == "{0} + {1}" and isinstance(array := total.args[0], Address)):
            return None
        product = out.definitions.get(total.args[1])
        if not (product and product.template == "{0} * {1}" and (step := _literal(product.args[1]) or 0) > 0):
            return None
        if step % size or extents != {array.extent}:
            return None
        owner, start, stop = array.extent
        low = Known(-((array.offset - start + _AHEAD) // step), array.offset == start or owner.is_local)
        high = Known((stop - array.offset + _BEHIND) // step, owner.is_local)
        count = out.let("whole", "min(max({0}, {1}), {2})", product.args[0], low, high)
        elements = count if step == size else out.let("whole", "{0} * {1}", count, Known(step // size))
        return out.let("whole", "{0} + {1}", self.tight(array, size)[0], elements)

    def _without_constant(self, operand: Operand, depth: int = _DEEPEST) -> tuple[Operand, int]:
        let = self._out.definitions.get(operand)
        if not (let and depth and let.template in ("{0} + {1}", "{0} - {1}", "{0} * {1}")):
            return operand, 0
        (left, first), literal = self._without_constant(let.args[0], depth - 1), _literal(let.args[1])
        sign = -1 if "-" in let.template else 1
        if "*" in let.template:
            right, constant = let.args[1], first * (literal or 0)
        elif literal is not None:
            return left, first + sign * literal
        else:
            right, second = self._without_constant(let.args[1], depth - 1)
            constant = first + sign * second
        return (self._out.let("whole", let.template, left, right), constant) if constant else (operand, 0)
