"""`@ob.struct`: immutable values with methods, and how arrays store them."""

import cmath
import dataclasses
import inspect
import sys
import typing
from collections.abc import Iterable, Mapping
from functools import cache
from types import FunctionType
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from outboard.compiler.datatypes import RecordType, Type
from outboard.compiler.fixed import Fixed
from outboard.compiler.functions import Func, resolve_annotation
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar

T = TypeVar("T")
_COUNT = tuple[None, ...]
MAX_FIXED_ELEMENTS = 256


@dataclass_transform(frozen_default=True)
def struct(cls: type[T]) -> type[T]:
    """Make an annotated class into an immutable value that kernels can build, pass and store."""
    scope = sys._getframe(1).f_locals
    for hook in ("__init__", "__post_init__", "__new__"):
        if hook in vars(cls):
            raise TypeError(f"struct {cls.__name__} defines {hook}; build it in a func or a static method instead")
    for name, member in list(vars(cls).items()):
        if not name.startswith("__annotate") and (wrapped := _as_func(member, scope)) is not member:
            setattr(cls, name, wrapped)
    made: Any = cls
    made._members = ClassMembers(cls)
    made.__post_init__ = _convert_fields
    made.__array_ufunc__ = None  # so that `np.float64(2) * value` reaches the struct's __rmul__
    dataclasses.dataclass(frozen=True)(made)
    module = sys._getframe(1).f_globals
    inherited = getattr(cls, "_annotations", {})
    own = {name: resolve_annotation(note, module, scope) for name, note in inspect.get_annotations(cls).items()}
    made._annotations = {field.name: {**inherited, **own}[field.name] for field in dataclasses.fields(made)}
    return cls


def _as_func(member: Any, scope: Mapping[str, Any]) -> Any:
    if isinstance(member, FunctionType):
        return Func(member, scope)
    if isinstance(member, staticmethod | classmethod):
        return type(member)(_as_func(member.__func__, scope))
    return property(_as_func(member.fget, scope)) if isinstance(member, property) else member


def member(cls: type, name: str) -> Any:
    """A struct class's own attribute, unbound; None if it has none. A function assigned later becomes a func."""
    for base in cls.__mro__[:-1]:
        if name in vars(base):
            if _is_users_function(found := vars(base)[name]) and is_struct(base):
                setattr(base, name, _as_func(found, {}))
            return vars(base)[name]
    return None


class ClassMembers:
    """A struct class's unbound attributes, as the home of names that a kernel has captured."""

    def __init__(self, cls: type) -> None:
        self.cls, self.names = cls, vars(cls)  # a live view

    @staticmethod
    def of(cls: type) -> "ClassMembers":
        members: ClassMembers = vars(cls)["_members"]
        return members


def _is_users_function(member: Any) -> bool:
    """Those that `dataclass` writes, such as `__eq__`, have no file."""
    inner = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return isinstance(inner, FunctionType) and (inner.__code__.co_filename, inner.__name__[:2]) != ("<string>", "__")


def replace(value: T, /, **changes: Any) -> T:
    """A copy of a struct with some fields changed."""
    return dataclasses.replace(value, **changes)  # type: ignore[type-var]


def is_struct(cls: object) -> bool:
    return isinstance(cls, type) and "_annotations" in vars(cls)


def is_record(value: object) -> bool:
    return type(value) in (tuple, Fixed) or is_struct(type(value))


def fields(cls: type) -> dict[str, Any]:
    """Each field's annotation, in order."""
    annotations: dict[str, Any] = vars(cls)["_annotations"]
    return annotations


def items_of(record: Any) -> tuple[Any, ...]:
    """The parts of a tuple, a `Fixed` or a struct."""
    return tuple(record) if isinstance(record, tuple) else tuple(getattr(record, name) for name in fields(type(record)))


def record_of(cls: type, items: Iterable[Any]) -> Any:
    """The inverse of `items_of`. It converts nothing."""
    if issubclass(cls, tuple):
        return tuple.__new__(cls, items)
    record: Any = object.__new__(cls)
    vars(record).update(zip(fields(cls), items, strict=True))
    return record


def item_annotations(annotation: Any, count: int) -> tuple[type, list[Any]] | None:
    """For `tuple[...]` and `Fixed[...]`, the class and each item's annotation. `count` fills `tuple[x, ...]`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple:
        return tuple, [arguments[0]] * count if arguments[1:] == (...,) else list(arguments)
    if origin is not Fixed:
        return None
    element, *shape = arguments
    if not shape or not all(type(n) is int and n > 0 for n in shape) or np.prod(shape) > MAX_FIXED_ELEMENTS:
        raise TypeError(f"write ob.Fixed[dtype, extent, ...], with 1 to {MAX_FIXED_ELEMENTS} elements in all")
    return Fixed, [Fixed[element, *shape[1:]] if shape[1:] else element] * shape[0]  # type: ignore[misc]


def field_type(declared: Scalar, given: Scalar) -> Scalar | None:
    """The type that a field takes: `float`, `int` and `complex` keep any precision. None if `given` cannot go there."""
    if not scalars.holds(declared, given):
        return None
    return scalars.promote(declared, given) if declared.weak else declared.loaded


def as_number(value: Any, t: Scalar) -> Any:
    """A Python or NumPy number converted as `astype` does."""
    if t.kind == "b":
        return bool(value)
    if t.is_integer and isinstance(value, int | np.integer):
        value = t.wrap(int(value))
        return value if t.weak else t.dtype.type(value)
    converted = np.asarray(value).astype(t.dtype)[()]
    return converted.item() if t.weak else converted


def fits(value: Any, t: Scalar) -> bool:
    """Whether a Python number would neither wrap nor become infinite as a `t`."""
    if t.is_integer:
        return bool(t.weak or t.limits[0] <= value <= t.limits[1])
    with np.errstate(over="ignore"):
        return bool(np.isfinite(as_number(value, t))) or not cmath.isfinite(value)


def _convert_fields(self: Any) -> None:
    for name, annotation in fields(type(self)).items():
        if not _is_as_declared(value := vars(self)[name], annotation):
            vars(self)[name] = _convert(value, annotation, f"{type(self).__name__}.{name}")


def _is_as_declared(value: Any, annotation: Any) -> bool:
    """The common cases, quickly: a program may build a struct for each launch."""
    if type(value) is annotation:
        return annotation in (float, complex, bool) or (annotation is int and -(2**63) <= value < 2**63)
    return annotation is Any or (type(value) is tuple and annotation == _COUNT)


def _convert(value: Any, annotation: Any, name: str) -> Any:
    if declared := scalars.named_by(annotation):
        given = scalars.type_of_number(value)
        if not (target := given and field_type(declared, given)):
            raise TypeError(f"{name} is declared {declared}, and cannot hold {value!r}")
        if given and given.weak and not fits(value, target):
            raise OverflowError(f"{name} is declared {declared}, and cannot hold {value!r}")
        return value if target == given else as_number(value, target)
    if expected := item_annotations(annotation, len(value) if hasattr(value, "__len__") else 0):
        cls, annotations = expected
        if not hasattr(value, "__len__") or len(value) != len(annotations):
            raise TypeError(f"{name} needs {len(annotations)} items, and cannot hold {value!r}")
        return record_of(cls, (_convert(value[i], item, name) for i, item in enumerate(annotations)))
    if is_struct(annotation) and not isinstance(value, annotation):
        raise TypeError(f"{name} is declared {annotation.__name__}, and cannot hold {value!r}")
    return value


@cache
def stored_type(annotation: Any) -> Type:
    """The type in which an array stores a struct, or one of its fields."""
    if declared := scalars.named_by(annotation):
        return declared.strong
    if is_struct(annotation):
        return RecordType(annotation, tuple(map(stored_type, fields(annotation).values())))
    if (expected := item_annotations(annotation, 0)) and expected[1]:
        return RecordType(expected[0], tuple(map(stored_type, expected[1])))
    raise TypeError(f"a struct with a field of type {annotation} cannot be an array's dtype: it must hold only numbers")


def stored_scalars(t: Type) -> list[Scalar]:
    """The numbers of a stored type, depth first. An array of structs keeps one plane for each."""
    if isinstance(t, RecordType):
        return [scalar for item in t.items for scalar in stored_scalars(item)]
    assert isinstance(t, Scalar)
    return [t]


def stored_planes(t: Type) -> int:
    return sum(2 if scalar.kind == "c" else 1 for scalar in stored_scalars(t))


def stored_part(t: Type, key: str | int) -> tuple[Type, int] | None:
    """The type of a field or an item of a stored type, and the planes before it. None if it has no such part."""
    if not isinstance(t, RecordType):
        return None
    keys: list[Any] = list(fields(t.cls) if is_struct(t.cls) else [*range(len(t.items)), *range(-len(t.items), 0)])
    if key not in keys:
        return None
    position = keys.index(key) % len(t.items)
    return t.items[position], sum(map(stored_planes, t.items[:position]))


def as_element(t: Type) -> Scalar | type | None:
    """The element of the array that a field of this type makes. Only a real number or a struct makes one."""
    if isinstance(t, RecordType):
        return t.cls if is_struct(t.cls) else None
    return t if isinstance(t, Scalar) and t.kind != "c" else None
