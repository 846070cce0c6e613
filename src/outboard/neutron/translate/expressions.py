"""C's expressions: each is worked out as far as it is the same for every ray, and the rest is written."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from pycparser import c_ast

from outboard.neutron.host.unit import Unit
from outboard.neutron.translate import arithmetic, idioms, literals
from outboard.neutron.translate.datatypes import (
    BOOL,
    CHAR,
    INT,
    LONG,
    SIZE,
    VOID,
    CArray,
    CScalar,
    Opaque,
    Pointer,
    Struct,
    Type,
    size_of,
    stored_as,
)
from outboard.neutron.translate.flow import ControlFlow
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.pointers import is_null
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.residual import Block, Writer
from outboard.neutron.translate.scopes import Meaning, Scopes, decayed, member_of, target_of
from outboard.neutron.translate.sections import Sections
from outboard.neutron.translate.sharing import Usage
from outboard.neutron.translate.tallying import Tallying
from outboard.neutron.translate.values import (
    ONE,
    ZERO,
    Data,
    Extent,
    Known,
    Number,
    Owner,
    Poison,
    Spot,
    Value,
    are_same,
)

NOTHING = Value(VOID, ZERO)


class Expressions(Scopes):
    """A *location* is a `Value` whose data is the address of something of its type. `path` has the calls to here.

    Numbers in the instrument's file are data, so that instances that differ only in them share a kernel.
    """

    def __init__(
        self,
        unit: Unit,
        at_file_scope: dict[str, Meaning],
        image: Image,
        usage: Usage,
        sections: Sections,
    ) -> None:
        super().__init__(unit, at_file_scope)
        self.image, self.usage, self.sections, self.out = image, usage, sections, Writer()
        self.storage = Tallying(self.out, image, usage, self.alarm, sections)
        self.pointers, self.flow = self.storage.pointers, ControlFlow(self.out, self.storage, usage.lessons)
        self.path: tuple[Any, ...] = ()
        self.end = Block()
        self.ray: Owner | None = None
        self._owned: list[Owner] = []

    @abstractmethod
    def call(self, node: Any) -> Value: ...

    @abstractmethod
    def initialise(self, location: Value, node: Any) -> None: ...

    @abstractmethod
    def block_value(self, node: Any) -> Value: ...

    def alarm(self, condition: Number, reason: str) -> None:
        """A ray for which this holds cannot be traced here, and the run must start again with the instance as C."""

        def sound() -> None:
            self.out.effect(
                "memory.alarm({0})", Known(self.usage.alarms.setdefault(reason, len(self.usage.alarms) + 1))
            )
            self.storage.state = {}
            self.flow.leave(self.end)

        self.flow.branch(condition, sound)

    def local(self, key: Hashable, name: str, kind: Type | None, size: int | None = None) -> Owner:
        """A variable with no value yet, until the present `scope` ends."""
        size = size_of(kind) if kind else size
        owner = self.usage.lessons.locals.setdefault((self.path, key, size), Owner(name, size, kind))
        self.storage.state[owner] = {}
        self.flow.live.add(owner)
        self._owned.append(owner)
        return owner

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self._owned)
        try:
            with self.seeing([*self.frames, {}]):
                yield
        finally:
            if ended := set(self._owned[count:]):
                self.flow.live -= ended
                self.storage.state = {owner: its for owner, its in self.storage.state.items() if owner not in ended}
            del self._owned[count:]

    def whole(self, node: Any) -> int:
        if not isinstance(data := arithmetic.number(self.value(node).data), Known):
            raise Untranslatable("sizes an array by a value of the ray")
        return int(data.value)

    def read(self, location: Value) -> Value:
        kind, address = location
        if (
            isinstance(kind, CArray)
            and isinstance(address, Spot)
            and kind.length
            and address.owner.type
            and not address.bounds
        ):
            address = Spot(
                address.owner, address.offset, Extent(address.owner, address.offset, address.offset + size_of(kind))
            )
        if isinstance(kind, CArray | Opaque | Struct):
            return Value(decayed(kind), address)
        return Value(kind, self.storage.load(address, stored_as(kind)))

    def write(self, location: Value, value: Value) -> Value:
        kind, address = location
        if isinstance(kind, Struct):
            self.storage.copy(address, value.data, kind)
            return location
        self.storage.store(address, stored_as(kind), (value := self.cast(value, kind)).data)
        return value

    def cast(self, value: Value, kind: Type) -> Value:
        if isinstance(kind, CScalar) and isinstance(value.type, CScalar):
            return Value(kind, arithmetic.converted(self.out, value.data, value.type, kind))
        if kind == BOOL:
            return Value(kind, self.truth(value))
        if kind != VOID and isinstance(kind, CScalar) != isinstance(value.type, CScalar) and not is_null(value.data):
            return Value(kind, Poison("converts between addresses and numbers"))
        return Value(kind, value.data)

    def truth(self, value: Value) -> Number:
        if isinstance(value.type, Pointer):
            return self.pointers.truth(value.data)
        return arithmetic.truth(self.out, arithmetic.number(value.data))

    def condition(self, node: Any) -> Number:
        return self.truth(self.value(node))

    def locate(self, node: Any) -> Value:
        match type(node).__name__:
            case "ID":
                return self._variable(node.name)
            case "StructRef":
                outer = self.value(node.name) if node.type == "->" else self.locate(node.name)
                offset, kind = member_of(outer.type, node)
                return Value(kind, self.pointers.shifted(outer.data, Known(offset), 1))
            case "ArrayRef":
                element = self.binary("+", self.value(node.name), self.value(node.subscript))
                return Value(target_of(element.type), element.data)
            case "UnaryOp" if node.op == "*":
                pointer = self.value(node.expr)
                return Value(target_of(pointer.type), pointer.data)
            case "CompoundLiteral":
                kind = self.sized(self.resolve(node.type), node.init)
                self.initialise(location := Value(kind, Spot(self.local(node, "a compound literal", kind))), node.init)
                return location
            case "Constant":
                return Value(self.type_of(node), Spot(self.image.text(literals.text(node.value))))
        return self.value(node)

    def _variable(self, name: str) -> Value:
        found = self.meaning(name)
        if isinstance(found, Owner):
            return Value(found.type or VOID, Spot(found))
        if self.unit.has_function(name):
            return Value(self.type_named(name), Spot(self.image.function(name)))
        if name not in self.unit.variables:
            raise Untranslatable(f"uses `{name}` from a library")
        owner = self.image.variable(name)
        return Value(owner.type or VOID, Spot(owner))

    def _named(self, name: str) -> Value:
        if isinstance(found := self.meaning(name), Known):
            return Value(INT, found)
        if name == "_particle" and self.ray and not isinstance(found, Owner):
            return Value(self.type_named(name), Spot(self.ray))  # older code draws its numbers from the global one
        if name in ("__func__", "__FUNCTION__"):
            return Value(Pointer(CHAR), Spot(self.image.text(b"TRACE")))
        return self.read(self._variable(name))

    def value(self, node: Any) -> Value:
        match type(node).__name__:
            case "ID":
                return self._named(node.name)
            case "Constant" if node.type != "string":
                scalar, number = literals.number(node.type, node.value)
                return Value(scalar, Known(number, not str(node.coord.file).lower().endswith(".instr")))
            case "StructRef" | "ArrayRef" | "CompoundLiteral" | "Constant":
                return self.read(self.locate(node))
            case "BinaryOp" if node.op in ("&&", "||"):
                return self._logical(node)
            case "BinaryOp":
                return self.binary(node.op, self.value(node.left), self.value(node.right))
            case "UnaryOp":
                return self._unary(node)
            case "Assignment":
                return self._assignment(node)
            case "Cast":
                return self.cast(self.value(node.expr), self.resolve(node.to_type))
            case "FuncCall":
                return self.call(node)
            case "TernaryOp":
                sides = (lambda: self.value(node.iftrue)), (lambda: self.value(node.iffalse))
                return self._choice(node, self.type_of(node), self.condition(node.cond), *sides)
            case "ExprList":
                return [self.value(each) for each in node.exprs][-1]
            case "Compound":
                return self.block_value(node)
        raise Untranslatable(f"has an expression of a kind that is not supported ({type(node).__name__})")

    def _choice(
        self, node: Any, kind: Type, condition: Number, yes: Callable[[], Value], no: Callable[[], Value]
    ) -> Value:
        if isinstance(condition, Known):
            return self.cast((yes if condition.value else no)(), kind)
        if kind == VOID:
            self.flow.branch(condition, yes, no)
            return NOTHING
        result = Value(kind, Spot(self.local(node, "a choice", kind)))
        self.flow.branch(condition, lambda: self.write(result, yes()), lambda: self.write(result, no()))
        return self.taken(result)

    def taken(self, result: Value) -> Value:
        """From a temporary, which a number needs no longer."""
        value = self.read(result)
        if isinstance(result.data, Spot) and not isinstance(result.type, Struct):
            del self.storage.state[result.data.owner]
        return value

    def _logical(self, node: Any) -> Value:
        def right() -> Value:
            return Value(INT, self.condition(node.right))

        sides = (right, lambda: Value(INT, ZERO)) if node.op == "&&" else (lambda: Value(INT, ONE), right)
        return self._choice(node, INT, self.condition(node.left), *sides)

    def binary(self, sign: str, left: Value, right: Value) -> Value:
        if not isinstance(left.type, Pointer) and not isinstance(right.type, Pointer):
            return arithmetic.binary(self.out, sign, left, right)
        if sign in arithmetic.COMPARISONS:
            return arithmetic.binary(self.out, sign, *self.pointers.as_numbers(left.data, right.data))
        pointer, count = (left, right) if isinstance(left.type, Pointer) else (right, left)
        size = size_of(target_of(pointer.type))
        if isinstance(count.type, Pointer):
            apart = arithmetic.binary(self.out, "-", *self.pointers.as_numbers(left.data, right.data))
            return arithmetic.binary(self.out, "/", apart, Value(LONG, Known(size)))
        count = self.cast(count, LONG)
        steps = arithmetic.as_number(self.out, arithmetic.unary(self.out, sign, count), LONG)
        return Value(pointer.type, self.pointers.shifted(pointer.data, steps, size))

    def _unary(self, node: Any) -> Value:
        match node.op:
            case "*":
                return self.read(self.locate(node))
            case "&":
                kind, address = self.locate(node.expr)
                return Value(Pointer(kind), address)
            case "!":
                return Value(INT, arithmetic.negated(self.out, self.condition(node.expr)))
            case "sizeof":
                kind = self.resolve(node.expr) if isinstance(node.expr, c_ast.Typename) else self.type_of(node.expr)
                if isinstance(kind, CArray) and kind.length is None:
                    raise Untranslatable("takes the size of an array whose length is not known")
                return Value(SIZE, Known(size_of(kind)))
            case "+" | "-" | "~":
                return arithmetic.unary(self.out, node.op, self.value(node.expr))
        if node.op not in idioms.STEPS:
            raise Untranslatable(f"uses `{node.op}`")
        before, after = self._update(self.locate(node.expr), [(node.op[-1], Value(INT, ONE))])
        return before if node.op.startswith("p") else after

    def _assignment(self, node: Any) -> Value:
        if self.keeps_extreme(node):
            return Value(INT, Poison("uses an extreme over all rays", True))
        if addends := idioms.addends(node):
            terms = [(sign, self.value(each)) for sign, each in addends]
            return self._update(self.locate(node.lvalue), terms)[1]
        value, location = self.value(node.rvalue), self.locate(node.lvalue)
        return self.write(location, value if node.op == "=" else self.binary(node.op[:-1], self.read(location), value))

    def _update(self, location: Value, terms: list[tuple[str, Value]]) -> tuple[Value, Value]:
        """Adds or subtracts, and gives the values before and after. In shared memory that makes a tally."""
        kind, address = location
        is_exact = isinstance(kind, CScalar) and all(
            isinstance(term.type, CScalar) and kind.is_real >= term.type.is_real for _, term in terms
        )
        if is_exact and isinstance(kind, CScalar) and self.storage.is_tally(address, kind, "sum"):
            wide = kind if kind.is_real else LONG
            total = arithmetic.unary(self.out, terms[0][0], self.cast(terms[0][1], wide))
            for sign, term in terms[1:]:
                total = self.binary(sign, total, self.cast(term, wide))
            self.storage.tally(address, kind, "sum", arithmetic.as_number(self.out, total, wide))
            stale: Data = self.storage.load(address, kind)
            return Value(kind, stale), Value(kind, stale)
        before = after = self.read(location)
        for sign, term in terms:
            after = self.binary(sign, after, term)
        return before, self.write(location, after)

    def keeps_extreme(self, node: Any) -> bool:
        """Whether this statement keeps the greatest or the least over all rays. If so, it has been written."""
        if not (found := idioms.extreme(node)):
            return False
        with self.flow.trial() as take_back:
            kind, address = self.locate(found.target)
            if isinstance(kind, CScalar) and isinstance(found.compared, c_ast.Constant) and not found.between:
                limit = arithmetic.as_number(self.out, self.value(found.compared), kind)
                is_same = found.assigned is None or idioms.are_alike(found.compared, found.assigned)
                if is_same and isinstance(limit, Known) and self.storage.settle(address, kind, found.role, limit):
                    return True
            if isinstance(kind, CScalar) and self.storage.is_tally(address, kind, found.role):
                compared = self.value(found.compared)
                repeats = all(are_same(self.value(each.lvalue).data, self.value(each).data) for each in found.between)
                if repeats and are_same(
                    compared.data, self.value(found.assigned).data if found.assigned else compared.data
                ):
                    self.storage.tally(address, kind, found.role, arithmetic.as_number(self.out, compared, kind))
                    return True
            take_back()
        return False
