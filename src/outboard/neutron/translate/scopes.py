"""What C's names mean at a point of the program, and the types of its declarations and expressions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pycparser import c_ast

from outboard.neutron.host.unit import Unit
from outboard.neutron.translate import datatypes, idioms, literals
from outboard.neutron.translate.arithmetic import COMPARISONS
from outboard.neutron.translate.datatypes import (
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
)
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.values import Known, Owner

Meaning = Owner | Known | Type  # a local variable; an enumerator; a type, or at file scope also a variable's
STATEMENTS = c_ast.If, c_ast.Compound, c_ast.DoWhile, c_ast.While, c_ast.For, c_ast.Switch, c_ast.EmptyStatement


def decayed(kind: Type) -> Type:
    return (
        Pointer(kind.element)
        if isinstance(kind, CArray)
        else Pointer(kind)
        if isinstance(kind, Opaque) and kind.result
        else kind
    )


def target_of(kind: Type) -> Type:
    if not isinstance(pointer := decayed(kind), Pointer):
        raise Untranslatable("follows what is not a pointer")
    return pointer.target


def member_of(kind: Type, node: Any) -> tuple[int, Type]:
    """For a `StructRef` whose left side has this type."""
    struct = target_of(kind) if node.type == "->" else kind
    if not isinstance(struct, Struct) or node.field.name not in struct.members:
        raise Untranslatable(f"uses the member `{node.field.name}`, whose place is not known")
    return struct.members[node.field.name]


def joined(first: Type, second: Type) -> Type:
    """Of the two sides of `?:`."""
    if isinstance(first, CScalar) and isinstance(second, CScalar):
        return datatypes.common(first, second)
    return second if isinstance(first, CScalar) or first == Pointer(VOID) and isinstance(second, Pointer) else first


class Scopes(ABC):
    """`at_file_scope` is shared by the translations of one program."""

    def __init__(self, unit: Unit, at_file_scope: dict[str, Meaning]) -> None:
        self.unit, self._at_file_scope = unit, at_file_scope
        self.frames: list[dict[str, Meaning]] = []

    @abstractmethod
    def whole(self, node: Any) -> int:
        """The value of an expression that must be the same for every ray."""

    @abstractmethod
    def library_result(self, name: str) -> Type: ...

    @contextmanager
    def seeing(self, frames: list[dict[str, Meaning]]) -> Iterator[None]:
        outer, self.frames = self.frames, frames
        try:
            yield
        finally:
            self.frames = outer

    def meaning(self, name: str) -> Meaning | None:
        for frame in reversed(self.frames):
            if name in frame:
                return frame[name]
        if name not in self._at_file_scope and (node := self.unit.function(name) or self.unit.declaration(name)):
            with self.seeing([self._at_file_scope]):
                if isinstance(node, c_ast.Struct | c_ast.Union | c_ast.Enum):
                    self.resolve(node)
                else:
                    declared = node.decl if isinstance(node, c_ast.FuncDef) else node
                    self._at_file_scope[name] = self.sized(self.resolve(declared.type), getattr(declared, "init", None))
        return self._at_file_scope.get(name)

    def is_variable(self, name: str) -> bool:
        return name in self.unit.variables or isinstance(self.meaning(name), Owner)

    def type_named(self, name: str) -> Type:
        if (found := self.meaning(name)) is None or isinstance(found, Owner | Known):
            raise Untranslatable(f"uses `{name}`, whose type is not known")
        return found

    def resolve(self, node: Any) -> Type:
        """A declarator's type. What it defines is noted."""
        match type(node).__name__:
            case "TypeDecl" | "Typename":
                return self.resolve(node.type)
            case "IdentifierType":
                return datatypes.named(node.names) or self.type_named(node.names[0])
            case "PtrDecl":
                return Pointer(self._pointed(node.type))
            case "ArrayDecl":
                return CArray(self.resolve(node.type), None if node.dim is None else self.whole(node.dim))
            case "FuncDecl":
                return Opaque(self.resolve(node.type))
            case "Struct" | "Union":
                return self._struct(node)
            case "Enum":
                value = 0
                for each in node.values.enumerators if node.values else ():
                    value = self.whole(each.value) if each.value else value
                    self.frames[-1][each.name], value = Known(value), value + 1
                return INT
            case "TypeOf":
                return self.resolve(node.expr) if isinstance(node.expr, c_ast.Typename) else self.type_of(node.expr)
        raise Untranslatable("declares a kind of type that is not supported")

    def sized(self, kind: Type, first: Any) -> Type:
        """An array with no length takes that of its first value."""
        if not isinstance(kind, CArray) or kind.length is not None or first is None:
            return kind
        if not isinstance(first, c_ast.InitList):
            return CArray(kind.element, datatypes.size_of(self.type_of(first)))
        length, at, bare = 0, 0, 0  # `bare` counts the numbers of elements whose braces are left out
        for each in first.exprs:
            if isinstance(each, c_ast.NamedInitializer):
                at, each = self.whole(getattr(each.name[0], "expr", each.name[0])), each.expr
            is_bare = isinstance(kind.element, CArray | Struct) and not isinstance(each, c_ast.InitList)
            bare += is_bare and not isinstance(self.type_of(each), type(kind.element))
            at += 1
            length = max(length, at)
        if 0 < bare < len(first.exprs):
            raise Untranslatable("sizes an array by first values of which only some have braces")
        return CArray(kind.element, -(-bare // len(list(datatypes.leaves(kind.element)))) if bare else length)

    def _pointed(self, node: Any) -> Type:
        """A pointer may be kept and passed on even if its target is beyond us."""
        try:
            return self.resolve(node)
        except Untranslatable as refusal:
            return Struct(False, lambda reason=str(refusal): _refuse(reason))  # type: ignore[misc]

    def _struct(self, node: Any) -> Type:
        tag, frames = f"struct {node.name}", list(self.frames)
        if node.decls is None:
            return self.type_named(tag)

        def define() -> list[tuple[str | None, Type]]:
            with self.seeing(frames):
                members = [each for each in node.decls if isinstance(each, c_ast.Decl)]
                if any(each.bitsize or each.align for each in members):
                    raise Untranslatable("uses a struct with bit fields, or an alignment of its own")
                kinds = [(each, self.resolve(each.type)) for each in members]
                return [(each.name, kind) for each, kind in kinds if each.name or not getattr(each.type, "name", "tag")]

        made = Struct(isinstance(node, c_ast.Union), define)
        if node.name:
            self.frames[-1][tag] = made
        return made

    def type_of(self, node: Any) -> Type:
        """Without evaluating it."""
        match type(node).__name__:
            case "ID":
                found = self.meaning(node.name)
                if found is None:
                    return Opaque(self.library_result(node.name))
                return INT if isinstance(found, Known) else found.type or VOID if isinstance(found, Owner) else found
            case "Constant":
                return (
                    CArray(CHAR, len(literals.text(node.value)) + 1)
                    if node.type == "string"
                    else literals.number(node.type, node.value)[0]
                )
            case "ArrayRef":
                return target_of(joined(decayed(self.type_of(node.name)), decayed(self.type_of(node.subscript))))
            case "StructRef":
                return member_of(self.type_of(node.name), node)[1]
            case "Cast":
                return self.resolve(node.to_type)
            case "CompoundLiteral":
                return self.sized(self.resolve(node.type), node.init)
            case "Assignment":
                return self.type_of(node.lvalue)
            case "ExprList":
                return self.type_of(node.exprs[-1])
            case "Compound":
                return self._type_of_block(node.block_items or [c_ast.EmptyStatement()])
            case "TernaryOp":
                return joined(decayed(self.type_of(node.iftrue)), decayed(self.type_of(node.iffalse)))
            case "FuncCall" if idioms.called(node) == "__builtin_tgmath":
                return self.type_of(idioms.for_doubles(node))
            case "FuncCall":
                function = target_of(self.type_of(node.name))
                return function.result or VOID if isinstance(function, Opaque) else VOID
            case "UnaryOp":
                return self._type_of_unary(node)
            case "BinaryOp" if node.op in (*COMPARISONS, "&&", "||"):
                return INT
            case "BinaryOp":
                left = decayed(self.type_of(node.left))
                right = INT if node.op in ("<<", ">>") else decayed(self.type_of(node.right))
                return LONG if isinstance(left, Pointer) and isinstance(right, Pointer) else joined(left, right)
        raise Untranslatable(f"has an expression of a kind that is not supported ({type(node).__name__})")

    def _type_of_block(self, items: list[Any]) -> Type:
        with self.seeing([*self.frames, {}]):
            for each in items:
                if isinstance(each, c_ast.Decl) and each.name:
                    self.frames[-1][each.name] = Owner(each.name, None, self.sized(self.resolve(each.type), each.init))
            return VOID if isinstance(items[-1], STATEMENTS) else self.type_of(items[-1])

    def _type_of_unary(self, node: Any) -> Type:
        if node.op in ("sizeof", "!"):
            return SIZE if node.op == "sizeof" else INT
        inner = self.type_of(node.expr)
        return (
            Pointer(inner)
            if node.op == "&"
            else target_of(inner)
            if node.op == "*"
            else inner
            if node.op in idioms.STEPS
            else joined(inner, INT)
        )


def _refuse(reason: str) -> list[tuple[str | None, Type]]:
    raise Untranslatable(reason)
