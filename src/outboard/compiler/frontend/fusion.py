"""When an array expression may wait: for the operands after it, for a later statement, or for the body of a func.

It may wait for as long as nothing is stored.
"""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from outboard.compiler.datatypes import Static
from outboard.compiler.frontend import walk
from outboard.compiler.frontend.state import Frame, KernelUnit
from outboard.compiler.frontend.uses import uses_of
from outboard.compiler.frontend.values import Lazy, Number, Shared, Term, items_in, views_in
from outboard.compiler.functions import Definition, Func
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.prelude.array_funcs import CHANGING

_INPUTS = {"dot": 1, "clip": 2}  # of the methods whose next argument is an output
_PURE_MODULES = "numpy", "math", "cmath", "builtins"
_DEEPEST = 40  # operations, each of which takes a few levels of Python's stack


def operands(nodes: Sequence[ast.expr], frame: Frame) -> list[Term]:
    """In order. One is computed at once if a later one might store into what it reads."""
    terms: list[Term] = []
    for k, node in enumerate(nodes):
        if isinstance(node, ast.Starred):
            with walk.at(frame, node):
                terms += items_in(walk.evaluate(node.value, frame))
        else:
            terms.append(before(walk.defer(node, frame), nodes[k + 1 :], frame))
    return terms


def before(term: Term, later: Sequence[ast.AST], frame: Frame) -> Term:
    return walk.forced(term, frame.unit) if isinstance(term, Lazy) and not may_wait(later, frame) else term


def may_wait(nodes: Iterable[ast.AST], frame: Frame) -> bool:
    frame.unit.has_waited = True
    return not any(_may_store(node, frame.definition, frame) for node in nodes)


def note_method(unit: KernelUnit, callee: Definition, args: Iterable[Term]) -> None:
    """The syntax does not show what a struct's members do. If one may store, the next attempt lets nothing wait."""
    if unit.has_waited and any(isinstance(arg, Lazy) or views_in(arg) for arg in args):
        unit.layouts.has_hidden_stores |= any(_may_store(node, callee, None) for node in callee.source.tree.body)


def hand_over(name: str, term: Term, after: ast.stmt | None, frame: Frame) -> bool:
    """Leave an expression for the uses of its name, if that is safe. A parameter comes `after` no statement."""
    definition = frame.definition
    if (
        not isinstance(term, Lazy)
        or term.depth > _DEEPEST
        or not (found := uses_of(definition.source.tree, name, after))
    ):
        return False
    (uses, statements), has_block = found, after is None and definition.has_many_ends
    if uses[1:] and term.selection or term.uses and has_block:  # what is computed inside a block ends with it
        return False
    if not may_wait([*statements[:-1], *_evaluated(statements[-1])], frame):
        return False
    frame.deferred.update(zip(uses, _shared(frame.unit, term, len(uses)) if uses[1:] else [term], strict=True))
    return True


def _shared(unit: KernelUnit, x: Lazy, count: int) -> list[Lazy]:
    """One expression for each use. whole/sharing.py decides whether it is computed into memory."""
    shared = Shared(x, count, ir.next_serial())

    def at(indices: Sequence[Operand]) -> Number:
        return unit.builder.remembered((shared, shared.view is None, *indices), lambda: shared.value.at(indices))

    return [replace(x, at=at, key=shared, uses=frozenset([(shared, k)]), is_use=at) for k in range(count)]


def _evaluated(statement: ast.stmt) -> list[ast.AST]:
    """What a statement does before it stores."""
    if isinstance(statement, ast.Assign) and (statement.targets[1:] or isinstance(statement.targets[0], ast.Tuple)):
        return [statement]
    targets = (*getattr(statement, "targets", ()), getattr(statement, "target", None))
    inside = (part for target in targets if target for part in ast.iter_child_nodes(target))
    return [*inside, *filter(None, [getattr(statement, "value", None)])]


def _may_store(root: ast.AST, home: Definition, frame: Frame | None, depth: int = 0) -> bool:
    """Without a `frame`, what a local name holds is not known."""
    for node in ast.walk(root):
        if isinstance(node, ast.AugAssign):
            return True
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            return True
        if isinstance(node, ast.Call) and _call_may_store(node, home, frame, depth):
            return True
    return bool(frame and frame.unit.layouts.has_hidden_stores)


def _call_may_store(call: ast.Call, home: Definition, frame: Frame | None, depth: int) -> bool:
    owner, path = call.func, list[str]()
    while isinstance(owner, ast.Attribute):
        path, owner = [owner.attr, *path], owner.value
    has_output = any(keyword.arg == "out" for keyword in call.keywords)
    bound = frame.bindings.get(owner.id) if frame and isinstance(owner, ast.Name) else None
    if not isinstance(bound, Static) and (not isinstance(owner, ast.Name) or owner.id in home.local_names):
        is_method = bool(path) and hasattr(np.ndarray, path[-1]) and path[-1] not in ("fill", "sort")
        return not is_method or has_output or len(call.args) > _INPUTS.get(path[-1], len(call.args))
    try:
        callee = bound.value if isinstance(bound, Static) else home.captured(getattr(owner, "id", ""))[1]
        for name in path:
            callee = getattr(callee, name)
    except (KeyError, AttributeError):
        return True
    if isinstance(callee, Func):
        inner = callee._definition
        return depth > 4 or any(_may_store(statement, inner, None, depth + 1) for statement in inner.source.tree.body)
    module = getattr(callee, "__module__", None) or type(getattr(callee, "__self__", callee)).__module__
    inputs = getattr(callee, "nin", None) or _INPUTS.get(getattr(callee, "__name__", ""), len(call.args) + 1) + 1
    return has_output or callee in CHANGING or len(call.args) > inputs or module.partition(".")[0] not in _PURE_MODULES
