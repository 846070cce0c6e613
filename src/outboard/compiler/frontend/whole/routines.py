"""Work that a kernel hands to a library, at its top level: products, factorisations, scans, sorts and compaction."""

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView
from outboard.compiler.frontend.whole import lazy, overlap, stores
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.messages import ROUTINES, Message
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64, Scalar


def require_top_level(unit: KernelUnit, what: str, advice: str) -> None:
    if unit.level != "kernel":
        raise Refusal(f"{what} is available only at a kernel's top level", advice)


def _as_in_numpy(unit: KernelUnit, view: ArrayView) -> ArrayView:
    """The parts of an `ob.local`'s complex numbers do not lie side by side."""
    if overlap.dense_step(unit, view) == len(view.pointers):
        return view
    return stores.in_memory(unit, lazy.of(unit, view))


def call(unit: KernelUnit, name: str, *views: ArrayView) -> None:
    """Its outputs come first, and are new. compiler/ir/messages.py says how arrays are described."""
    words: list[Operand] = []
    for view in (_as_in_numpy(unit, view) for view in views):
        assert isinstance(t := view.element, Scalar)
        words += [Const(I64, number) for number in (ord(t.kind), t.bits, len(view.shape))]
        words += [view.pointers[0], view.offset, *view.shape, *view.strides]
    head = Const(I64, ~ROUTINES.index(name)), Const(I64, unit.number_of(ValueError, Message(name)))
    unit.builder.emit(ir.Call(args=(*head, *words)))
