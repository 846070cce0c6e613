"""Executes statements, and whole functions. Syntax without a handler here is refused."""

import ast
from functools import singledispatch

from outboard.compiler import language
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import arrays, expressions, flow, parallel_loops, reductions, serial_loops
from outboard.compiler.frontend.annotations import conform
from outboard.compiler.frontend.state import Frame, Translation
from outboard.compiler.frontend.syntax import as_nested_ranges, targets_of, unsupported
from outboard.compiler.frontend.values import NONE, Record, Reducing, Unset, Value, View, type_of
from outboard.compiler.frontend.variable_types import RESULT, Slots
from outboard.compiler.functions import Definition

MAX_NODES = 400_000


def run_function(unit: Translation, definition: Definition, arguments: dict[str, Value]) -> Value:
    """Translate a function's body in place, and give its result."""
    tree = definition.source.tree
    slots = unit.types.setdefault((definition, tuple(map(type_of, arguments.values()))), Slots())
    frame = Frame(unit, definition, slots, len(unit.loops))
    if tree.args.kwarg:
        with expressions.at(frame, tree.args.kwarg):
            raise Refusal("`**` parameters are not part of the kernel language", "Name each parameter.")
    for node in (*tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs):
        with expressions.at(frame, node):
            arguments[node.arg] = _annotated(frame, node.arg, arguments[node.arg])
    frame.bindings = {name: frame.settle(name, value) for name, value in arguments.items()}
    unit.calls.append(definition)
    with flow.block(frame, "return") as frame.returns:
        run(tree.body, frame)
        if frame.reachable:
            with expressions.at(frame, tree.body[-1]):
                if frame.first_types.get(RESULT, NONE) != NONE:
                    raise Refusal(f"`{definition.name}` can end here without a result", "Return one on every path.")
                _leave(frame, NONE)
    unit.calls.pop()
    result = frame.bindings.get(RESULT, NONE)
    assert not isinstance(result, Unset | Reducing)
    return result


def _annotated(frame: Frame, name: str, value: Value) -> Value:
    annotations = frame.definition.annotations
    if name not in annotations:
        return value
    fitted = conform(frame.unit, value, annotations[name], "the result" if name == RESULT else f"`{name}`")
    if type_of(fitted) != type_of(value):
        frame.slots.converted.add(name)
    return fitted


def _leave(frame: Frame, result: Value) -> None:
    frame.bindings = {RESULT: frame.settle(RESULT, _annotated(frame, RESULT, result))}
    flow.jump(frame, frame.returns)


def run(body: list[ast.stmt], frame: Frame) -> None:
    for statement in body:
        if not frame.reachable:
            return
        with expressions.at(frame, statement):
            if frame.builder.emitted > MAX_NODES:
                advice = "Funcs are inlined and short loops unrolled: split the kernel, or loop over an array."
                raise Refusal(f"this kernel grows past the limit of {MAX_NODES} operations", advice)
            if not (frame.unit.interpreted and _is_for_debugging(statement)):
                _execute(statement, frame)


def _is_for_debugging(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name("print" | "breakpoint") | ast.Attribute(attr="set_trace"))):
            return True
        case ast.Import([ast.alias("pdb" | "ipdb")]):
            return True
    return False


def bind(target: ast.expr, value: Value, frame: Frame, settle: bool = True) -> None:
    with expressions.at(frame, target):
        if isinstance(target, ast.Name):
            frame.bindings[target.id] = frame.settle(target.id, value) if settle else value
        elif isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, Record) or not value.is_sequence or len(value.items) != len(target.elts):
                raise Refusal(f"{type_of(value)} cannot be unpacked into {len(target.elts)} names")
            for part, item in zip(target.elts, value.items, strict=True):
                bind(part, item, frame, settle)
        else:
            arrays.store(frame.builder, _element(target, frame), value)


def _element(target: ast.expr, frame: Frame) -> View:
    if not isinstance(target, ast.Subscript | ast.Attribute):
        raise unsupported(target)
    owner = expressions.evaluate(target.value, frame)
    if isinstance(owner, View) and isinstance(target, ast.Subscript):
        return expressions.locate(target, owner, frame)
    is_struct = isinstance(owner, Record) and not owner.is_sequence
    advice = "Make a changed copy with `ob.replace(value, field=...)`." if is_struct else "Store into an array instead."
    raise Refusal(f"{type_of(owner)} cannot be changed like this", advice)


@singledispatch
def _execute(node: ast.stmt, frame: Frame) -> None:
    raise unsupported(node)


@_execute.register
def _pass(node: ast.Pass, frame: Frame) -> None:
    pass


@_execute.register
def _expression(node: ast.Expr, frame: Frame) -> None:
    if not isinstance(node.value, ast.Constant):
        expressions.evaluate(node.value, frame)


def _is_reduction(node: ast.stmt, frame: Frame) -> bool:
    return any(isinstance(frame.bindings.get(name.id), Reducing) for name in targets_of(node))


@_execute.register
def _assign(node: ast.Assign, frame: Frame) -> None:
    if _is_reduction(node, frame):
        reductions.contribute(node, frame)
        return
    value = expressions.evaluate(node.value, frame)
    for target in node.targets:
        bind(target, value, frame)


@_execute.register
def _annotated_assign(node: ast.AnnAssign, frame: Frame) -> None:
    if node.value is not None:
        annotation = frame.definition.resolve(ast.unparse(node.annotation))
        given = expressions.evaluate(node.value, frame)
        fitted = conform(frame.unit, given, annotation, f"`{ast.unparse(node.target)}`")
        if isinstance(node.target, ast.Name):
            frame.slots.converted.add(node.target.id)
        bind(node.target, fitted, frame)


@_execute.register
def _augmented_assign(node: ast.AugAssign, frame: Frame) -> None:
    if _is_reduction(node, frame):
        reductions.contribute(node, frame)
    elif isinstance(node.target, ast.Name):
        old = expressions.evaluate(node.target, frame)
        bind(node.target, expressions.operate(frame, node.op, old, node.value, augmented=True), frame)
    else:
        with expressions.at(frame, node.target):
            view = _element(node.target, frame)
            parallel_loops.refuse_shared_update(frame, view)
        old = view if view.shape else arrays.load(frame.builder, view)
        arrays.store(frame.builder, view, expressions.operate(frame, node.op, old, node.value, augmented=True))


@_execute.register
def _if(node: ast.If, frame: Frame) -> None:
    test = expressions.condition(node.test, frame)
    flow.branch(frame, test, lambda: run(node.body, frame), lambda: run(node.orelse, frame))


@_execute.register(ast.For)
@_execute.register(ast.While)
def _loop(node: ast.For | ast.While, frame: Frame) -> None:
    if node.orelse:
        raise Refusal("`else` on a loop is not part of the kernel language", "Set a flag before the `break`.")
    if isinstance(node, ast.While):
        serial_loops.translate_while(node, frame)
        return
    match serial_loops.callee_of(node.iter, frame):
        case Static(language.parallel | language.teams | language.lanes as kind):
            parallel_loops.translate(node, kind.__name__, frame)
        case Static(language.spread) if frame.unit.level in ("kernel", "teams"):
            parallel_loops.translate(node, "lanes" if frame.unit.team else "parallel", frame)
        case Static(language.spread):
            serial_loops.translate_for(as_nested_ranges(node), frame)
        case _:
            serial_loops.translate_for(node, frame)


@_execute.register
def _break(node: ast.Break, frame: Frame) -> None:
    if frame.breaks is None:
        raise _leaves_early("break")
    flow.jump(frame, frame.breaks)


@_execute.register
def _continue(node: ast.Continue, frame: Frame) -> None:
    assert frame.continues is not None
    flow.jump(frame, frame.continues)


@_execute.register
def _return(node: ast.Return, frame: Frame) -> None:
    if len(frame.unit.loops) > frame.depth:
        raise _leaves_early("return")
    _leave(frame, NONE if node.value is None else expressions.evaluate(node.value, frame))


def _leaves_early(keyword: str) -> Refusal:
    advice = "Skip one item with `continue`, or find the first with `first = min(first, i)`."
    return Refusal(f"`{keyword}` cannot leave a parallel loop, whose items have no order", advice)
