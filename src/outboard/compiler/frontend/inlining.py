"""Translates a function's body in the place of its call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import Static, outline
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend import flow, fusion, walk
from outboard.compiler.frontend.annotations import conform
from outboard.compiler.frontend.state import Frame, KernelUnit
from outboard.compiler.frontend.syntax import Span
from outboard.compiler.frontend.values import NONE, Lazy, Record, Term, Value, lift, type_of
from outboard.compiler.frontend.variable_types import RESULT, RESULT_SLOT, Slots
from outboard.compiler.functions import Definition, Func

MAX_CALL_DEPTH = 32


def inline(unit: KernelUnit, callee: Definition, args: Sequence[Term], keywords: Mapping[str, Term]) -> Value:
    fusion.note_method(unit, callee, [*args, *keywords.values()])
    return walk.forced(inline_deferred(unit, callee, args, keywords), unit)


def inline_ours(unit: KernelUnit, func: Func[..., Any], args: Sequence[Term], keywords: Mapping[str, Term]) -> Term:
    """A failure names the user's call, not a line of ours."""
    outer, unit.library_call = unit.library_call, unit.library_call or unit.builder.place
    try:
        return inline_deferred(unit, func._definition, args, keywords)
    finally:
        unit.library_call = outer


def inline_deferred(unit: KernelUnit, callee: Definition, args: Sequence[Term], keywords: Mapping[str, Term]) -> Term:
    if len(unit.calls) >= MAX_CALL_DEPTH:
        if callee in unit.calls:
            raise Refusal(f"`{callee.name}` calls itself, and a device has no call stack", "Write it as a loop.")
        raise Refusal(f"calls nest more than {MAX_CALL_DEPTH} deep")
    arguments, site = _arguments(unit, callee, args, keywords), unit.builder.place
    try:
        return run_function(unit, callee, arguments)
    except Refusal as refusal:
        if refusal.place is None:
            refusal.place = site
        elif site and site != refusal.place and site not in refusal.callers:
            refusal.callers.append(site)
        raise
    finally:
        unit.builder.place = site


def _arguments(
    unit: KernelUnit, callee: Definition, args: Sequence[Term], keywords: Mapping[str, Term]
) -> dict[str, Term]:
    parameters = callee.signature.parameters
    if callee.is_positional and not keywords and len(args) == len(parameters):
        return dict(zip(parameters, args, strict=True))
    try:
        given = callee.signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"wrong arguments for `{callee.name}`: {error}") from None
    arguments: dict[str, Term] = {}
    for name, parameter in parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            arguments[name] = Record(tuple, tuple(walk.forced(term, unit) for term in given.get(name, ())))
        elif parameter.kind != parameter.VAR_KEYWORD:
            arguments[name] = given[name] if name in given else _default(unit, parameter.default, name)
    return arguments


def _default(unit: KernelUnit, value: Any, name: str) -> Value:
    return Static(value) if isinstance(value, str) and unit.library_call else lift(value, name)


def run_function(unit: KernelUnit, definition: Definition, given: Mapping[str, Term]) -> Term:
    tree = definition.source.tree
    slots = unit.types.setdefault((definition, tuple(map(type_of, given.values()))), Slots())
    frame = Frame(unit, definition, slots, len(unit.loops))
    frame.is_seamless = definition.options.within(unit.options) == unit.options
    if tree.args.kwarg:
        with walk.at(frame, tree.args.kwarg):
            raise Refusal("`**` parameters are not part of the kernel language", "Name each parameter.")
    arguments = {
        name: walk.forced(term, unit)
        for name, term in given.items()
        if not (
            frame.is_seamless and _is_array_annotation(definition, name) and fusion.hand_over(name, term, None, frame)
        )
    }
    for node in (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs):
        if node.arg in definition.annotations and node.arg in arguments:
            with walk.at(frame, node):
                arguments[node.arg] = annotated(
                    frame, (), node.arg, arguments[node.arg], definition.annotations[node.arg]
                )
    frame.bindings.update(arguments)
    unit.calls.append(definition)
    with unit.under(definition.options), flow.block(frame, "return") as frame.returns:
        walk.run(tree.body, frame)
        if frame.reachable:
            with walk.at(frame, tree.body[-1]):
                if frame.result not in (None, NONE):
                    raise Refusal(f"`{definition.name}` can end here without a result", "Return one on every path.")
                leave(frame, NONE)
    unit.calls.pop()
    return frame.deferred_result or flow.value_of(frame.bindings.get(RESULT)) or NONE


def _is_array_annotation(definition: Definition, name: str) -> bool:
    """Whether any array would pass unchanged."""
    return definition.annotations.get(name, Any) in (Any, np.ndarray)


def annotated(frame: Frame, where: Span, name: str, value: Value, annotation: Any) -> Value:
    fitted = conform(frame.unit, value, annotation, "the result" if name == RESULT else f"`{name}`")
    if type_of(fitted) != type_of(value):
        frame.slots.annotated.setdefault((where, name), {})[type_of(value)] = type_of(fitted)
    return fitted


def leave(frame: Frame, term: Term) -> None:
    """An array expression at the only end of a function fuses with what the caller does to it."""
    may_fuse = frame.is_seamless and not frame.definition.has_many_ends
    if isinstance(term, Lazy) and may_fuse and _is_array_annotation(frame.definition, RESULT):
        frame.deferred_result, frame.bindings = term, {}
        flow.jump(frame, frame.returns)
        return
    result = walk.forced(term, frame.unit)
    if RESULT in (annotations := frame.definition.annotations):
        result = annotated(frame, (), RESULT, result, annotations[RESULT])
    first = frame.result = frame.result or type_of(result)
    if outline(first) != outline(now := type_of(result)):
        raise Refusal(f"this returns {now}, but another path returns {first}", "Return one type on every path.")
    frame.bindings = {RESULT: frame.settle(RESULT_SLOT, result) if frame.definition.has_many_ends else result}
    flow.jump(frame, frame.returns)


def member(unit: KernelUnit, cls: type, name: str) -> Any:
    """A struct class's own attribute, unbound; None if it has none."""
    found = structs.member(cls, name)
    unit.capture(structs.ClassMembers.of(cls), name, found)
    return found


def method_of(unit: KernelUnit, value: Value, name: str) -> Definition | None:
    if isinstance(value, Record) and value.cls is Fixed and isinstance(own := vars(Fixed).get(name), Func):
        return own._definition
    found = member(unit, value.cls, name) if isinstance(value, Record) and not value.is_sequence else None
    return found._definition if isinstance(found, Func) else None
