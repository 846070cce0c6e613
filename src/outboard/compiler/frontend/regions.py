"""`with ob.region(name)` in a kernel. It is nothing, unless the launch has been given `language.TIMERS`."""

import ast

from outboard.compiler import language
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import iterables, library, memory, walk
from outboard.compiler.frontend.state import Frame, OpenRegion
from outboard.compiler.frontend.values import integer, operands
from outboard.compiler.ir import ops


def translate_with(node: ast.With, frame: Frame) -> None:
    unit, b, name = frame.unit, frame.builder, _name_of(node, frame)
    if unit.level not in ("kernel", "teams"):  # the items of a vector share their time
        walk.run(node.body, frame)
        return
    outer, unit.region_path = unit.region_path, (*unit.region_path, name)
    if (slot := unit.regions.setdefault(unit.region_path, len(unit.regions))) >= language.MAX_REGIONS:
        raise Refusal(f"a kernel can have {language.MAX_REGIONS} regions", "Time fewer, or split the kernel.")
    began = operands(library.FUNCTIONS[language.clock](unit)) if unit.timers else []

    def close() -> None:
        if unit.timers:
            taken = b.op(ops.SUB, *operands(library.FUNCTIONS[language.clock](unit)), *began)
            for k, amount in enumerate((integer(taken), integer(1))):
                memory.atomic("add", unit, unit.timers, integer(2 * slot + k), amount)

    frame.regions.append(OpenRegion(close, (frame.returns, frame.breaks, frame.continues)))
    try:
        walk.run(node.body, frame)
    finally:
        frame.regions.pop()
        unit.region_path = outer
    if frame.reachable:
        close()


def _name_of(node: ast.With, frame: Frame) -> str:
    callee = iterables.callee_of(call := node.items[0].context_expr, frame)
    if not (isinstance(callee, Static) and callee.value in language.REGIONS):
        raise Refusal("`with` is not part of the kernel language, except for `ob.region`", "See docs/language.md.")
    match call:
        case ast.Call(_, [ast.Constant(str(name))], []) if len(node.items) == 1 and not node.items[0].optional_vars:
            return name
    raise Refusal("a region in a kernel takes only a literal name", 'Write `with ob.region("name"):`.')
