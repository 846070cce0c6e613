"""The variables that take names from one turn of a serial loop to the next, and out of the loop."""

from collections.abc import Sequence

from outboard.compiler.datatypes import outline
from outboard.compiler.frontend import flow
from outboard.compiler.frontend.state import Edge, Frame, KernelUnit
from outboard.compiler.frontend.values import ArrayView, Binding, Perhaps, Unset, Value, operands, rebuild, type_of
from outboard.compiler.frontend.variable_types import Slot
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand


def blank(like: Value) -> Perhaps:
    return Perhaps(rebuild(like, (constant(part.type, 0) for part in operands(like))), flow.NO)


class CarriedName:
    """One name. An array's extents and strides are taken to stay, until an attempt shows otherwise.

    The memory of an item or a team is fixed, so there it is an error if broadcasting turns out to change an extent.
    """

    def __init__(self, slot: Slot, first: Binding, like: Value, frame: Frame) -> None:
        self.slot, self.like, self.has_flag = slot, like, isinstance(first, Perhaps)
        self.variables = frame.builder.variables(slot.name, self._parts(first, like))
        self.kept: dict[int, Operand] = {}
        if isinstance(like, ArrayView) and not self.has_flag:
            likely = ((k, n) for k, n in enumerate(operands(like)) if k > len(like.pointers) or isinstance(n, Const))
            self.kept = {k: word for k, word in likely if (slot, k) not in frame.slots.changing}

    def _parts(self, bound: Binding, value: Value) -> list[Operand]:
        return [*operands(value), *[flow.is_assigned(bound)] * self.has_flag]

    def read(self, frame: Frame) -> Binding:
        b = frame.builder
        words = [b.read(variable) for variable in self.variables]
        for k in (k for k in self.kept if (self.slot, k) in frame.slots.may_stretch):
            text = f"in an item or a team, a loop must not stretch an axis of `{self.slot.name}` from {{0}} to {{1}}"
            frame.unit.fail_if(b.op(ops.NE, words[k], self.kept[k]), ValueError, text, self.kept[k], words[k])
        parts = (self.kept.get(k, word) for k, word in enumerate(words))
        value = rebuild(self.like, parts)
        return Perhaps(value, next(parts)) if self.has_flag else value

    def write(self, edge: Edge, frame: Frame) -> None:
        known, last = frame.slots, edge.bindings.pop(self.slot.name)
        if (value := flow.value_of(last)) and flow.is_alike(self.like, value):
            if len(parts := self._parts(last, value)) > len(self.variables):  # a real number has become complex
                assert known.is_stale
                return
            flow.move(edge, self.variables, parts)
            last_extent = len(value.pointers) + len(value.shape) if isinstance(value, ArrayView) else 0
            for k in (k for k, word in self.kept.items() if parts[k] != word):
                is_stretch = (
                    frame.unit.loops and k <= last_extent and _is_broadcast_from(frame.unit, parts[k], self.kept[k])
                )
                found = known.may_stretch if is_stretch else known.changing
                known.is_stale |= (self.slot, k) not in found
                found.add((self.slot, k))
            return
        if isinstance(value, ArrayView) and self.slot not in known.becoming_arrays:
            known.becoming_arrays[self.slot], known.is_stale = outline(type_of(self.like)), True
            return
        if self.slot in known.becoming_arrays and known.is_stale:  # on another edge of this attempt
            return
        reason = flow.of_two_types(self.slot.name, self.like, value) if value else last
        assert isinstance(reason, Unset)
        known.not_carried[self.slot], known.is_stale = reason, True


def _is_broadcast_from(unit: KernelUnit, extent: Operand, old: Operand) -> bool:
    seen, waiting = set[Operand](), [extent]
    while waiting:
        if (each := waiting.pop()) not in seen:
            seen.add(each)
            waiting += each.args[-2:] if isinstance(each, ir.Op) and each in unit.broadcasts else ()
    return old in seen


def becoming_arrays(slots: Sequence[Slot], frame: Frame) -> list[str]:
    """The names that a loop's first turn gives another type, as it does the `total = 0` of a sum of arrays."""
    values = ((slot, flow.value_of(frame.bindings.get(slot.name))) for slot in slots)
    return [
        slot.name
        for slot, value in values
        if value and frame.slots.becoming_arrays.get(slot) == outline(type_of(value))
    ]


def carry(slots: Sequence[Slot], frame: Frame) -> dict[str, CarriedName]:
    """A name that has no value yet is carried only once it is known to be read where it may still have none."""
    known, carried = frame.slots, {}
    for slot in slots:
        if slot in known.not_carried:
            frame.bindings[slot.name] = known.not_carried[slot]
        elif slot.name not in frame.bindings and slot.name in known.read_unassigned and slot in known.first_values:
            frame.bindings[slot.name] = blank(known.first_values[slot])
    flow.settle(frame, slots)
    for slot in slots:
        if value := flow.value_of(first := frame.bindings.get(slot.name)):
            assert first is not None
            carried[slot.name] = CarriedName(slot, first, value, frame)
    return carried
