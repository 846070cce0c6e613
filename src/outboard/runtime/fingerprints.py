"""Describes, as text that another process can compare, everything in Python that a translation depended on.

The kernel and its argument types are described first. Each func, struct, class and module met on the way gets a number.
A captured name is then recorded as (number, name, description), which may number further objects. A later process that
repeats those look-ups and finds the same descriptions would translate the kernel to the same code.
"""

import ast
import dataclasses
import sys
import typing
from functools import lru_cache
from types import EllipsisType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayType, RecordType, Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.functions import Builtins, Definition, Func
from outboard.compiler.ir import scalars
from outboard.plumbing.store import digest
from outboard.runtime.built import Capture

LookUp = tuple[int, str, str]
_ANNOTATION = ":"  # leads the text of a local variable's annotation, in place of a name
_OURS = "."  # leads a name in `outboard` itself, which the front end does not count as a capture
_MEMBER = "@"  # leads the name of a struct's member, which is looked up unbound
_SPELLED = frozenset({str, int, bool, NoneType, EllipsisType, scalars.Scalar})  # whose `repr` says all


class Unrepeatable(Exception):
    """Another process could not tell whether it has the same object."""


_file_digest = lru_cache(maxsize=256)(digest)


class Fingerprint:
    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._numbers: dict[int, int] = {}

    def copy(self) -> "Fingerprint":
        twin = Fingerprint()
        twin.objects, twin._numbers = list(self.objects), dict(self._numbers)
        return twin

    def number_of(self, value: Any) -> int:
        if id(value) not in self._numbers:
            raise Unrepeatable
        return self._numbers[id(value)]

    def describe(self, value: Any) -> str:
        if (number := self._numbers.get(id(value))) is not None:
            return f"#{number}"
        if type(value) in _SPELLED or isinstance(value, np.dtype):
            return repr(value)
        if scalars.type_of_number(value):
            return f"{type(value).__name__} {np.asarray(value).tobytes().hex()}"
        if structs.is_record(value):
            return self._all(type(value), *structs.items_of(value))
        match value:
            case RecordType():
                return self._all("record", value.cls, *value.items)
            case ArrayType():
                return self._all("array", value.element, value.rank, value.unit_axis)
            case Static():
                return self._all("static", value.value)
            case Func():
                return self._all(type(value).__name__, value._definition)
            case MethodType():
                return self._all("method", value.__func__, value.__self__)
            case property():
                return self._all("property", value.fget)
            case staticmethod() | classmethod():
                return self._all(type(value), value.__func__)
        self._numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        return self._first_sight(value)

    def _all(self, *values: Any) -> str:
        return f"({','.join(map(self.describe, values))})"

    def _first_sight(self, value: Any) -> str:
        if isinstance(value, Definition):
            function, source = value.function, value.source
            text = _file_digest("".join(source.lines))
            presets = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
            notes = (f"{name}:{self._annotation(note)}" for name, note in value.annotations.items())
            return self._all(
                source.filename, text, source.code.co_firstlineno, value.name, presets, repr(value.options), *notes
            )
        if structs.is_struct(value):
            fields = (f"{name}:{self._annotation(note)}" for name, note in structs.fields(value).items())
            defaults = (each.default for each in dataclasses.fields(value) if each.default is not dataclasses.MISSING)
            members = (item for base in value.__mro__[:-1] for item in vars(base).items() if _is_method(item[1]))
            return self._all(value.__qualname__, *fields, *defaults, *members, *value.__mro__[1:-1])
        if isinstance(value, ModuleType) or callable(value):
            # The front end knows a library's functions and types by identity, and looks into no others.
            return f"{type(value).__name__} {getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"
        raise Unrepeatable

    def _annotation(self, note: Any) -> str:
        if isinstance(note, type):
            return self.describe(note) if structs.is_struct(note) else repr(note)
        parts = [self._annotation(part) for part in typing.get_args(note)]
        return f"{typing.get_origin(note)}{parts}" if parts else repr(note)

    def _look_up(self, number: int, name: str) -> tuple[str, Capture | None]:
        owner = self.objects[number]
        if name.startswith(_ANNOTATION):
            return digest(self._annotation(owner.resolve(name[1:]))), None
        if name.startswith(_OURS):
            return digest(self.describe(getattr(sys.modules["outboard"], name[1:]))), None
        if name.startswith(_MEMBER):
            value = structs.member(owner, name[1:])
            return digest(self.describe(value)), (structs.ClassMembers.of(owner), name[1:], value)
        home, value = owner.captured(name) if isinstance(owner, Definition) else (owner, getattr(owner, name))
        return digest(self.describe(value)), (home, name, value)

    def record(self, captures: list[Capture]) -> list[LookUp]:
        """The look-ups that reach every one of a translation's captures."""
        wanted = {(id(home), name) for home, name, _ in captures}
        missing = {(id(home), name) for home, name, _ in captures if not _is_settled(home)}
        found = []
        for number, owner in enumerate(self.objects):  # which grows meanwhile
            for name in _names_in(owner, wanted):
                description, capture = self._look_up(number, name)
                found.append((number, name, description))
                missing -= {(id(capture[0]), capture[1])} if capture else set()
        if missing:
            raise Unrepeatable
        return found

    def replay(self, look_ups: list[LookUp]) -> list[Capture] | None:
        """The captures, if every look-up gives what it gave before."""
        captures = {}
        try:
            for number, name, expected in look_ups:
                description, capture = self._look_up(number, name)
                if description != expected:
                    return None
                if capture:
                    captures[id(capture[0]), name] = capture
        except (LookupError, AttributeError, Refusal, Unrepeatable):
            return None
        return list(captures.values())


def _is_method(member: Any) -> bool:
    return isinstance(member, Func | property | staticmethod | classmethod)


def _is_settled(home: Any) -> bool:
    """Whether its names cannot differ: the compiler's own, and those of a number type."""
    if isinstance(home, np.dtype | np.finfo | np.iinfo):
        return True
    module = home.module if isinstance(home, Builtins) else home
    return isinstance(module, dict) and module.get("__name__", "").startswith("outboard.compiler.")


@lru_cache(maxsize=1024)
def _mentions(tree: ast.FunctionDef) -> tuple[set[str], set[str]]:
    """A function's annotations and uses of `outboard`; then its plain names, which may be captures."""
    nodes = list(ast.walk(tree))
    names = {_ANNOTATION + ast.unparse(node.annotation) for node in nodes if isinstance(node, ast.AnnAssign)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {_OURS + name for name in attributes.intersection(sys.modules["outboard"].__all__)}
    return names, {node.id for node in nodes if isinstance(node, ast.Name)}


def _names_in(owner: Any, wanted: set[tuple[int, str]]) -> list[str]:
    if not isinstance(owner, Definition):
        members = id(structs.ClassMembers.of(owner)) if structs.is_struct(owner) else None
        return sorted(_MEMBER * (home == members) + name for home, name in wanted if home in (id(owner), members))
    if "tree" not in vars(owner.source):  # it was never inlined
        return []
    certain, possible = _mentions(owner.source.tree)
    names = set(certain)
    for name in possible:
        try:
            names |= {name} if (id(owner.captured(name)[0]), name) in wanted else set()
        except KeyError:
            continue
    return sorted(names)
