"""C's statements. A call to a function of the program is inlined."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from pycparser import c_ast

from outboard.neutron.host.build import RUNTIME
from outboard.neutron.host.unit import UnparsedC
from outboard.neutron.translate import arithmetic, idioms
from outboard.neutron.translate.datatypes import (
    VOID,
    Opaque,
    Pointer,
    Struct,
    Type,
)
from outboard.neutron.translate.expressions import NOTHING
from outboard.neutron.translate.refusals import Unreachable, Untranslatable, unread
from outboard.neutron.translate.reports import Reports
from outboard.neutron.translate.residual import Block
from outboard.neutron.translate.scopes import STATEMENTS, decayed
from outboard.neutron.translate.values import ONE, Number, Spot, Value

_DEEPEST_CALL = 32
_OF_LIBC = ("rand", "lrand48", "drand48")  # generators with one state for all rays, which draw from the ray's here


def _flattened(items: Sequence[Any]) -> Iterator[Any]:
    """With each label and `case` as an item of its own, before the statements that it has."""
    for item in items:
        yield item
        if isinstance(item, c_ast.Label):
            yield from _flattened([item.stmt])
        elif isinstance(item, c_ast.Case | c_ast.Default):
            yield from _flattened(item.stmts or ())


def _jumps_to(items: Sequence[Any], label: Any) -> bool:
    return any(
        isinstance(node, c_ast.Goto) and node.name == label.name
        for item in items
        if not isinstance(item, c_ast.Label)
        for node in idioms.nodes(item)
    )


class Statements(Reports):
    """`_targets` has the block that each `goto`, `break`, `continue` and `return` leaves."""

    _targets: dict[Any, Block] = {}
    _result: Value = NOTHING

    @contextmanager
    def _aiming(self, **targets: Block) -> Iterator[None]:
        outer, self._targets = self._targets, self._targets | targets
        try:
            yield
        finally:
            self._targets = outer

    def call(self, node: Any) -> Value:
        name = idioms.called(node)
        if name == "_OB_LOG":
            return NOTHING
        if name in _OF_LIBC and self.ray:
            return self.inline(f"_ob_{name}", [Value(self.type_named("_particle"), Spot(self.ray))], node)
        if name == "__builtin_tgmath":
            return self.call(idioms.for_doubles(node))
        if name and not (self.unit.has_function(name) or self.is_variable(name)):
            return self.call_library(name, node)
        callee = arithmetic.usable(self.value(node.name).data)
        if not isinstance(callee, Spot) or not callee.owner.function:
            raise Untranslatable("calls a function through a pointer that is not fixed, or leads to a library")
        return self.inline(callee.owner.function, [self.value(each) for each in idioms.arguments(node)], node)

    def library_result(self, name: str) -> Type:
        own = self.type_named(f"_ob_{name}") if name in _OF_LIBC else None
        return own.result or VOID if isinstance(own, Opaque) else super().library_result(name)

    def inline(self, name: str, args: Sequence[Value], site: Any, returns: Block | None = None) -> Value:
        """With `returns`, that is the block that the function leaves."""
        definition, function = self.unit.function(name), self.type_named(name)
        assert isinstance(function, Opaque) and function.result
        if len(self.path) > _DEEPEST_CALL:
            raise Untranslatable(f"has a recursion in `{name}`")
        result = NOTHING
        if function.result != VOID:
            result = Value(function.result, Spot(self.local(site, name, function.result)))
        listed = getattr(definition.decl.type.args, "params", ())
        formals = [each for each in listed if not isinstance(each, c_ast.Typename)]  # as in `f(void)`
        if len(formals) != len(args) or not all(isinstance(each, c_ast.Decl) for each in formals):
            raise Untranslatable(f"calls `{name}`, whose parameters are not fixed")

        def run(block: Block) -> None:
            with self.seeing([]), self.scope():
                for formal, arg in zip(formals, args, strict=True):
                    is_array = isinstance(formal.type, c_ast.ArrayDecl)
                    kind = Pointer(self.resolve(formal.type.type)) if is_array else decayed(self.resolve(formal.type))
                    self.frames[-1][formal.name] = owner = self.local(formal, formal.name, kind)
                    self.write(Value(kind, Spot(owner)), arg)
                self._targets = {"return": block}
                self.statement(definition.body)

        outer = self.path, self._targets, self._result
        self.path, self._result = (*self.path, (name, site)), result
        try:
            run(returns) if returns else self.flow.block(run)
        finally:
            self.path, self._targets, self._result = outer
        return result if result is NOTHING else self.taken(result)

    def statement(self, node: Any) -> None:
        try:
            self._statement(node)
        except (Untranslatable, UnparsedC) as error:
            refusal = error if isinstance(error, Untranslatable) else unread(error)
            if not refusal.place and node.coord and not str(node.coord.file).startswith((str(RUNTIME), "<")):
                refusal.place = f"{node.coord.file}:{node.coord.line}"
            raise refusal from None

    def _statement(self, node: Any) -> None:
        match type(node).__name__:
            case "NoneType" | "EmptyStatement" | "Pragma" | "StaticAssert":
                pass
            case "Compound":
                with self.scope():
                    self._sequence(list(_flattened(node.block_items or ())))
            case "Decl":
                self.declare(node)
            case "DeclList":
                for each in node.decls:
                    self.declare(each)
            case "Typedef":
                self.frames[-1][node.name] = self.resolve(node.type)
            case "If":
                if not self.keeps_extreme(node):
                    self.choose(node, partial(self.statement, node.iftrue), partial(self.statement, node.iffalse))
            case "For" | "While" | "DoWhile":
                self._loop(node)
            case "Switch":
                self._switch(node)
            case "Return":
                value = self.value(node.expr) if node.expr else NOTHING
                if NOTHING not in (self._result, value):
                    self.write(self._result, value)
                self.flow.leave(self._targets["return"])
            case "Break" | "Continue":
                self.flow.leave(self._targets[type(node).__name__.lower()])
            case "Goto" if f"to {node.name}" in self._targets:
                self.flow.leave(self._targets[f"to {node.name}"])
            case "Goto" | "Label" | "Case" | "Default":
                raise Untranslatable("jumps into a block")
            case _:
                self.value(node)

    def block_value(self, node: Any) -> Value:
        *items, last = node.block_items or [None]
        with self.scope():
            self._sequence(list(_flattened(items)))
            if last is None or isinstance(last, STATEMENTS):
                self.statement(last)
                return NOTHING
            if isinstance((value := self.value(last)).type, Struct):
                raise Untranslatable("has a block whose value is a struct")
            return value

    def _sequence(self, items: list[Any], first: Callable[[], None] = lambda: None) -> None:
        """A jump forwards leaves a block that ends at its label. One backwards repeats a loop that starts there."""
        labels = [at for at, item in enumerate(items) if isinstance(item, c_ast.Label | c_ast.Case | c_ast.Default)]
        named = (at for at in labels if isinstance(items[at], c_ast.Label))
        back = next((at for at in named if _jumps_to(items[at:], items[at])), None)
        if not labels:
            first()
            self._straight(items)
            return
        at = labels[-1] if back is None else back
        key = f"to {items[at].name}" if isinstance(items[at], c_ast.Label) else f"case {id(items[at])}"

        def before(block: Block) -> None:
            with self._aiming(**{key: block}):
                self._sequence(items[:at], first)

        def turn(loop: Block, test: Callable[[Number], None]) -> None:
            def body(again: Block) -> None:
                with self._aiming(**{key: again}):
                    self._sequence(items[at + 1 :])
                self.flow.leave(loop)

            test(ONE)
            self.flow.block(body)

        try:
            self.flow.block(before)
        finally:
            self._declare_skipped(items[:at])
        if back is None:
            self._straight(items[at + 1 :])
        else:
            self.flow.loop((self.path, items[at]), turn)

    def _straight(self, items: list[Any]) -> None:
        for item in items:
            self.statement(item)

    def _declare_skipped(self, items: list[Any]) -> None:
        for item in items:
            if isinstance(item, c_ast.Decl) and item.name and item.name not in self.frames[-1]:
                with suppress(Untranslatable, Unreachable):
                    self.frames[-1][item.name] = self.local(item, item.name, self.resolve(item.type))

    def _loop(self, node: Any) -> None:
        def turn(loop: Block, test: Callable[[Number], None]) -> None:
            def body(rest: Block) -> None:
                with self._aiming(**{"break": loop, "continue": rest}):
                    self.statement(node.stmt)

            if not isinstance(node, c_ast.DoWhile):
                test(self.condition(node.cond) if node.cond else ONE)
            self.flow.block(body)
            if isinstance(node, c_ast.DoWhile):
                test(self.condition(node.cond))
            self.statement(getattr(node, "next", None))

        with self.scope():
            self.statement(getattr(node, "init", None))
            self.flow.loop((self.path, node), turn)

    def _switch(self, node: Any) -> None:
        value = self.value(node.cond)
        items = list(_flattened(node.stmt.block_items or () if isinstance(node.stmt, c_ast.Compound) else [node.stmt]))

        def dispatch() -> None:
            for case in (each for each in items if isinstance(each, c_ast.Case)):
                matches = self.truth(self.binary("==", value, self.value(case.expr)))
                self.flow.branch(matches, partial(self.flow.leave, self._targets[f"case {id(case)}"]))
            default = next((f"case {id(each)}" for each in items if isinstance(each, c_ast.Default)), "break")
            self.flow.leave(self._targets[default])

        def run(block: Block) -> None:
            with self._aiming(**{"break": block}), self.scope():
                self._sequence(items, dispatch)

        self.flow.block(run)
