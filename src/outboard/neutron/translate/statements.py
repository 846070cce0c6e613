"""C's statements and declarations. A call to a function of the program is inlined."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from pycparser import c_ast

from outboard.neutron.host.build import RUNTIME
from outboard.neutron.host.unit import Unreadable
from outboard.neutron.translate import arithmetic, idioms, messages
from outboard.neutron.translate.datatypes import (
    ADDRESS,
    VOID,
    Array,
    Opaque,
    Scalar,
    Struct,
    Type,
    leaves,
    size_of,
    stored_as,
)
from outboard.neutron.translate.expressions import NOTHING
from outboard.neutron.translate.image import ZEROS
from outboard.neutron.translate.library import Library
from outboard.neutron.translate.refusals import Unreachable, Untranslatable
from outboard.neutron.translate.residual import Block
from outboard.neutron.translate.scopes import STATEMENTS, decayed
from outboard.neutron.translate.values import ONE, Known, Number, Owner, Span, Spot, Value, reach_at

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


class Statements(Library):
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
        if (
            name
            and not self.unit.has_function(name)
            and name not in self.unit.variables
            and not isinstance(self.meaning(name), Owner)
        ):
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
        result = (
            NOTHING
            if function.result == VOID
            else Value(function.result, Spot(self.local(site, name, function.result)))
        )
        formals = [
            each for each in getattr(definition.decl.type.args, "params", ()) if not isinstance(each, c_ast.Typename)
        ]
        if len(formals) != len(args) or not all(isinstance(each, c_ast.Decl) for each in formals):
            raise Untranslatable(f"calls `{name}`, whose parameters are not fixed")

        def run(block: Block) -> None:
            with self.seeing([]), self.scope():
                for formal, arg in zip(formals, args, strict=True):
                    is_array = isinstance(formal.type, c_ast.ArrayDecl)
                    kind = decayed(
                        Array(self.resolve(formal.type.type), None) if is_array else self.resolve(formal.type)
                    )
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
        except (Untranslatable, Unreadable) as error:
            refusal = (
                error
                if isinstance(error, Untranslatable)
                else Untranslatable(f"uses C that pycparser does not read ({error})")
            )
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
                self._declare(node)
            case "DeclList":
                for each in node.decls:
                    self._declare(each)
            case "Typedef":
                self.frames[-1][node.name] = self.resolve(node.type)
            case "If":
                self._if(node)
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
        back = next(
            (at for at in labels if isinstance(items[at], c_ast.Label) and _jumps_to(items[at:], items[at])), None
        )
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
        self._straight(items[at + 1 :]) if back is None else self.flow.loop((self.path, items[at]), turn)

    def _straight(self, items: list[Any]) -> None:
        for item in items:
            self.statement(item)

    def _declare_skipped(self, items: list[Any]) -> None:
        for item in items:
            if isinstance(item, c_ast.Decl) and item.name and item.name not in self.frames[-1]:
                with suppress(Untranslatable, Unreachable):
                    self.frames[-1][item.name] = self.local(item, item.name, self.resolve(item.type))

    def _if(self, node: Any) -> None:
        if self.keeps_extreme(node):
            return
        sides = (lambda: self.statement(node.iftrue)), (lambda: self.statement(node.iffalse))
        found, outer = idioms.warnings(node), self.most_lines
        counters = self._warning_counters(node, found) if found else []
        if found and not counters and not found.changed and (numbered := set(self._numbered(node))):
            with self.storage.trusting(numbered):
                self.flow.branch(self.condition(node.cond), *sides)
            return
        if not (found and counters):
            with self.storage.trusting(set(self._counters(node))):
                condition = self.condition(node.cond)
            self.flow.branch(condition, *sides)
            return
        with self.storage.guessing():
            condition = self.condition(node.cond)
        tests = (each for each in found.bounds if each.left in counters or idioms.changed_by(each.left) in counters)
        limits = ((self.value(each.right).data, each.op == "<=") for each in tests)
        most = min((limit.value + more for limit, more in limits if isinstance(limit, Known)), default=1)
        self.most_lines = int(min(max(most, 1), messages.MOST_WARNINGS))
        try:
            self.flow.branch(condition, *sides)
        finally:
            self.most_lines = outer

    def _numbered(self, node: Any) -> Iterator[Span]:
        """The counters by which a report of progress goes."""
        with self.flow.trial() as take_back, suppress(Unreachable):
            for each in filter(self._is_variable, idioms.variables(node.cond)):
                if span := self.storage.counter(self.locate(each).data, stored_as(self.type_of(each))):
                    self.usage.numbers(span)
                    yield span
        take_back()

    def _warning_counters(self, node: Any, found: idioms.Warnings) -> list[Any]:
        """What it tests that other rays have changed; but nothing if more than the number of lines hangs on that."""
        with self.flow.trial() as take_back, suppress(Unreachable):
            places = [self.locate(each).data for each in found.changed]
            if all(
                isinstance(each, Spot) and not each.owner.is_local and not self.sections.saves(each.owner, each.offset)
                for each in places
            ):
                stale = [each for each in idioms.variables(node.cond) if self._is_changed(each, found.changed)]
                take_back()
                return stale if all(idioms.limits(node.cond, each) for each in stale) else []
        take_back()
        return []

    def _is_variable(self, node: Any) -> bool:
        is_known = (
            not isinstance(node, c_ast.ID)
            or isinstance(self.meaning(node.name), Owner)
            or node.name in self.unit.variables
        )
        return is_known and isinstance(self.type_of(node), Scalar)

    def _is_changed(self, node: Any, here: list[Any]) -> bool:
        if any(idioms.are_alike(node, each) for each in here):
            return True
        return self._is_variable(node) and self.storage.is_stale(self.locate(node).data, stored_as(self.type_of(node)))

    def _counters(self, node: Any) -> Iterator[Span]:
        """Those of errors that it tests."""
        for tested, bound in idioms.counters(node):
            with self.flow.trial() as take_back, suppress(Unreachable):
                if self._is_variable(tested):
                    kind = stored_as(self.type_of(tested))
                    if span := self.storage.counter(self.locate(tested).data, kind):
                        limit = self.value(bound).data if bound else None
                        self.storage.watch(span, kind, limit if isinstance(limit, Known) else None)
                        yield span
            take_back()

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
                target = self._targets[f"case {id(case)}"]
                self.flow.branch(
                    self.truth(self.binary("==", value, self.value(case.expr))), partial(self.flow.leave, target)
                )
            default = next((f"case {id(each)}" for each in items if isinstance(each, c_ast.Default)), "break")
            self.flow.leave(self._targets[default])

        def run(block: Block) -> None:
            with self._aiming(**{"break": block}), self.scope():
                self._sequence(items, dispatch)

        self.flow.block(run)

    def _declare(self, node: Any) -> None:
        kind = self.sized(self.resolve(node.type), node.init)
        if not node.name or isinstance(kind, Opaque) or "extern" in node.storage:
            return
        if "static" in node.storage and (kept := self.usage.lessons.locals.get(node)):
            self.frames[-1][node.name] = kept
            return
        self.frames[-1][node.name] = owner = self.local(node, node.name, kind)
        if node.init:
            self.initialise(Value(kind, Spot(owner)), node.init)
        if "static" in node.storage:
            if "const" not in node.quals and self.sections.call(self.path[-1][0]):
                raise Untranslatable(f"shares the static variable `{node.name}` with a section that runs once")
            self.frames[-1][node.name] = self.usage.lessons.locals[node] = kept = self._frozen(
                owner, kind, bool(node.init)
            )
            for role in idioms.changes_to(self.unit.function(self.path[-1][0]), node.name):  # also by other instances
                self.usage.lessons.statics.add(self.path[-1][0])
                self.usage.changes(reach_at(kept, 0, size_of(kind)), role)

    def _frozen(self, owner: Owner, kind: Type, has_value: bool) -> Owner:
        """A static local is shared memory that starts as this one is."""
        content = bytearray(size_of(kind))
        for offset, scalar in leaves(kind) if has_value else ():
            if not isinstance(data := self.storage.load(Spot(owner, offset), scalar), Known) or (
                scalar == ADDRESS and data.value
            ):
                raise Untranslatable(f"has pointers in the static variable `{owner.name}`")
            content[offset : offset + scalar.size] = np.array(data.value, scalar.dtype).tobytes()
        return Owner(owner.name, len(content), kind, content=bytes(content))

    def initialise(self, location: Value, node: Any) -> None:
        kind, address = location
        if isinstance(kind, Array | Struct) and (isinstance(node, c_ast.InitList) or isinstance(kind, Array)):
            if not (isinstance(kind, Struct) and kind.is_union):
                self.storage.copy(address, Spot(ZEROS), kind)
        self._take(location, [node])

    def _take(self, location: Value, given: list[Any]) -> None:
        """Fills it from the front of `given`, which has more than one item only where braces were left out."""
        kind, first = location.type, given[0]
        if isinstance(first, c_ast.InitList):
            inner = list(given.pop(0).exprs)
            if inner:
                self._fill_parts(location, inner, True) if isinstance(kind, Array | Struct) else self._take(
                    location, inner
                )
        elif (
            isinstance(kind, Array)
            and isinstance(first, c_ast.Constant)
            and first.type == "string"
            and isinstance(kind.element, Scalar)
        ):
            text = self.locate(given.pop(0))
            self.storage.copy(location.data, text.data, Array(kind.element, min(size_of(text.type), size_of(kind))))
        elif isinstance(kind, Array) or (isinstance(kind, Struct) and not isinstance(self.type_of(first), Struct)):
            self._fill_parts(location, given, False)
        else:
            self.write(location, self.value(given.pop(0)))

    def _fill_parts(self, location: Value, given: list[Any], has_braces: bool) -> None:
        kind, at = location.type, 0
        assert isinstance(kind, Array | Struct)
        count = len(kind.fields) if isinstance(kind, Struct) else kind.length or 0
        while given:
            if isinstance(named := given[0], c_ast.NamedInitializer):
                if not has_braces:
                    return
                (designator, *deeper), names = named.name, [name for name, _, _ in getattr(kind, "fields", ())]
                if isinstance(kind, Struct) and designator.name not in names:
                    raise Untranslatable(f"gives a first value to `{designator.name}` in a nameless member")
                at = (
                    names.index(designator.name)
                    if isinstance(kind, Struct)
                    else self.whole(getattr(designator, "expr", designator))
                )
                given[0] = c_ast.InitList([c_ast.NamedInitializer(deeper, named.expr)]) if deeper else named.expr
            if at >= count:
                if has_braces:
                    raise Untranslatable("gives more first values than there is room for")
                return
            offset, part = (
                kind.fields[at][1:] if isinstance(kind, Struct) else (at * size_of(kind.element), kind.element)
            )
            self._take(Value(part, self.pointers.shifted(location.data, Known(offset), 1)), given)
            at += 1
