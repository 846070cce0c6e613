"""`with ob.region(name)` in a kernel. It is nothing, unless the launch has been given `language.TIMERS`."""

import ast

import numpy as np

from outboard.compiler import language, structs
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import conversions, flow, inlining, iterables, memory, walk
from outboard.compiler.frontend.state import Frame, KernelUnit, OpenRegion
from outboard.compiler.frontend.values import Record, integer
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

_ADVICE = 'Write `with ob.region("name"):`, or use a string that is a constant of the module or of a struct\'s class.'


def translate_with(node: ast.With, frame: Frame) -> None:
    if len(node.items) == 1 and iterables.callee_of(node.items[0].context_expr, frame) == Static(np.errstate):
        _require_silence(node.items[0])
        walk.run(node.body, frame)
        return
    unit, b, names = frame.unit, frame.builder, _names_of(node, frame)
    if unit.level not in ("kernel", "teams"):  # the items of a vector share their time
        walk.run(node.body, frame)
        return
    outer = unit.region_paths
    unit.region_paths = [((*path, name), b.op(ops.AND, leads, holds)) for path, leads in outer for name, holds in names]
    place = _place_in_timers(unit)
    began = b.emit(ir.Clock(type=I64, of_region=True)) if unit.timers else None

    def close() -> None:
        if unit.timers and began:
            taken = b.op(ops.SUB, b.emit(ir.Clock(type=I64, of_region=True)), began)
            for k, amount in enumerate((taken, ONE)):
                memory.atomic("add", unit, unit.timers, integer(b.op(ops.ADD, place, k)), integer(amount))

    frame.regions.append(OpenRegion(close, (frame.returns, frame.breaks, frame.continues)))
    try:
        walk.run(node.body, frame)
    finally:
        frame.regions.pop()
        unit.region_paths = outer
    if frame.reachable:
        close()


def _require_silence(item: ast.withitem) -> None:
    assert isinstance(call := item.context_expr, ast.Call)
    if item.optional_vars or call.args or any(getattr(word.value, "value", None) != "ignore" for word in call.keywords):
        raise Refusal('in a kernel, `np.errstate` can only "ignore"', "Test the result with `np.isfinite`.")


def _place_in_timers(unit: KernelUnit) -> Operand:
    """Of the open region."""
    place: Operand | None = None
    for path, leads in unit.region_paths:
        if (slot := unit.regions.setdefault(path, len(unit.regions))) >= language.MAX_REGIONS:
            raise Refusal(f"a kernel can have {language.MAX_REGIONS} regions", "Time fewer, or split the kernel.")
        own = Const(I64, 2 * slot)
        place = own if place is None else unit.builder.op(ops.SELECT, leads, own, place)
    assert place is not None
    return place


def _names_of(node: ast.With, frame: Frame) -> list[tuple[str, Operand]]:
    """Each with the condition on which it is the name."""
    callee = iterables.callee_of(call := node.items[0].context_expr, frame)
    if not (isinstance(callee, Static) and callee.value in language.REGIONS):
        raise Refusal(
            "`with` is not part of the kernel language, except for `ob.region` and `np.errstate`",
            "See docs/language.md.",
        )
    match node.items, call:
        case [ast.withitem(_, None)], ast.Call(_, [ast.IfExp(test, first, second)], []):
            holds = conversions.truth(frame.builder, walk.evaluate(test, frame))
            if isinstance(holds, Const):
                return [(_string(first if holds.value else second, frame), flow.YES)]
            return [(_string(first, frame), holds), (_string(second, frame), frame.builder.op(ops.NOT, holds))]
        case [ast.withitem(_, None)], ast.Call(_, [name], []):
            return [(_string(name, frame), flow.YES)]
    raise Refusal("a region in a kernel has a `with` to itself, and takes only a name", _ADVICE)


def _string(node: ast.expr, frame: Frame) -> str:
    found: object = None
    match node:
        case ast.Constant(value):
            found = value
        case ast.Name(name) if name not in frame.definition.local_names and name not in frame.bindings:
            try:
                home, found = frame.definition.captured(name)
            except KeyError:
                raise Refusal(f"`{name}` is not defined") from None
            frame.unit.capture(home, name, found)
        case ast.Attribute(owner, name):
            match walk.evaluate(owner, frame):
                case Record(cls) if structs.is_struct(cls) and name not in structs.fields(cls):
                    found = inlining.member(frame.unit, cls, name)
                case Static(home):
                    frame.unit.capture(home, name, found := getattr(home, name, None))
    if not isinstance(found, str):
        raise Refusal("a region's name must be a string that is known at compile time", _ADVICE)
    return str(found)
