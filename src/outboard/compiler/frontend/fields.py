"""The parts of the structs in an array, as the targets of stores such as `p[i].y = 0`."""

import ast

from outboard.compiler import structs
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, subscripts, walk
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.syntax import steps_to_field
from outboard.compiler.frontend.values import ArrayView, Part
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import Scalar


def locate(target: ast.expr, frame: Frame) -> tuple[ArrayView, Part] | None:
    """An element and a part of it, if that is what `target` names. Otherwise nothing has been emitted."""
    b, steps = frame.builder, steps_to_field(target)
    for k, step in enumerate(steps[:-1]):
        if isinstance(step, ast.Subscript) and isinstance(steps[k + 1], ast.Attribute):
            if any(node in frame.deferred for node in ast.walk(step.value)):  # an array of numbers
                return None
            mark, owner = b.mark(), walk.evaluate(step.value, frame)
            if isinstance(owner, ArrayView) and not isinstance(owner.element, Scalar):
                with walk.at(frame, step):
                    indices = subscripts.basic(subscripts.parts_of(step.slice, len(owner.shape), frame))
                    view = owner if indices is None else arrays.subscript(frame.unit, owner, indices)
                if not view.shape and (part := _follow(arrays.whole_of(view), steps[k + 1 :], frame)):
                    return view, part
            b.cut(mark)
    return None


def _follow(part: Part, steps: list[ast.Attribute | ast.Subscript], frame: Frame) -> Part | None:
    for step in steps:
        keys = [step.attr] if isinstance(step, ast.Attribute) else _constant_indices(step, frame)
        for key in keys:
            if not (inner := structs.stored_part(part.type, key)):
                return None
            part = Part(inner[0], part.plane + inner[1])
    return part


def _constant_indices(step: ast.Subscript, frame: Frame) -> list[int]:
    indices = [getattr(part, "index", None) for part in subscripts.parts_of(step.slice, 1, frame)]
    if len(known := [int(index.value) for index in indices if isinstance(index, Const)]) < len(indices):
        advice = "Loop over a constant `range`, or store the whole field."
        raise Refusal("a store into a field of a struct needs constant indices", advice)
    return known
