"""Walks the syntax tree. A node for which expressions.py or statements.py registers no handler is refused."""

import ast
from collections.abc import Callable
from functools import cache, singledispatch

from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend.state import Frame, KernelUnit
from outboard.compiler.frontend.syntax import is_for_debugging, unsupported
from outboard.compiler.frontend.values import ArrayView, Lazy, Number, Record, Term, Value, items_in

MAX_NODES = 400_000
_VALUES = (Number, Record, ArrayView, Static)


class at:
    """Stamps `node`'s place on what is emitted, and on a refusal that has none yet."""

    __slots__ = ("builder", "outer", "place")

    def __init__(self, frame: Frame, node: ast.stmt | ast.expr | ast.arg) -> None:
        self.builder, self.place = frame.unit.builder, frame.definition.source.place(node)

    def __enter__(self) -> None:
        self.outer, self.builder.place = self.builder.place, self.place

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.builder.place = self.outer
        if error is not None and isinstance(error, Refusal):
            error.place = error.place or self.place


@singledispatch
def expression(node: ast.expr, frame: Frame) -> Term:
    raise unsupported(node)


@singledispatch
def statement(node: ast.stmt, frame: Frame) -> None:
    raise unsupported(node)


@singledispatch
def forced(term: Term, unit: KernelUnit) -> Value:
    """whole/stores.py registers how an array expression is computed."""
    assert not isinstance(term, Lazy)
    return term


_handler: Callable[[type], Callable[..., Term]] = cache(expression.dispatch)


def evaluate(node: ast.expr, frame: Frame) -> Value:
    if (
        type(node) is ast.Name
        and node not in frame.deferred
        and isinstance(found := frame.bindings.get(node.id), _VALUES)
    ):
        return found
    with at(frame, node):
        term = _handler(type(node))(node, frame)
        return forced(term, frame.unit) if isinstance(term, Lazy) else term


def defer(node: ast.expr, frame: Frame) -> Term:
    """An array expression stays a `Lazy`, which the caller must use once, before anything is stored."""
    if (
        type(node) is ast.Name
        and node not in frame.deferred
        and isinstance(found := frame.bindings.get(node.id), _VALUES)
    ):
        return found
    with at(frame, node):
        term = _handler(type(node))(node, frame)
        return forced(term, frame.unit) if isinstance(term, Lazy) and not term.shape else term


def sequence(nodes: list[ast.expr], frame: Frame) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            with at(frame, node):
                values += items_in(evaluate(node.value, frame))
        else:
            values.append(evaluate(node, frame))
    return values


def run(body: list[ast.stmt], frame: Frame) -> None:
    for node in body:
        if not frame.reachable:
            return
        with at(frame, node):
            if frame.builder.emitted > MAX_NODES:
                advice = "Funcs are inlined and short loops unrolled: split the kernel, or loop over an array."
                raise Refusal(f"this kernel grows past the limit of {MAX_NODES} operations", advice)
            if not (frame.unit.target.interpreted and is_for_debugging(node)):
                statement(node, frame)
