"""Kernels as methods. A struct is their first argument; any other object lends the attributes that they name."""

import ast
import inspect
from functools import cache
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

from outboard.compiler import structs
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.functions import Definition, Func

P = ParamSpec("P")
R = TypeVar("R")


class Method(Generic[P, R]):
    """`instance.kernel`, which reads the instance at each call."""

    def __init__(self, kernel: Any, instance: object) -> None:
        self._kernel, self._instance = kernel, instance

    def _self(self) -> object:
        cls: type = type(self._instance)
        if structs.is_struct(cls):
            return self._instance
        twin = _as_struct(cls, self._kernel._definition)
        return structs.record_of(twin, [getattr(self._instance, name) for name in structs.fields(twin)])

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._kernel(self._self(), *args, **kwargs)
        return result

    def compile(self, *args: P.args, **kwargs: P.kwargs) -> None:
        self._kernel.compile(self._self(), *args, **kwargs)

    def show(self, *args: P.args, **kwargs: P.kwargs) -> str:
        return str(self._kernel.show(self._self(), *args, **kwargs))


@cache
def _as_struct(cls: type, kernel: Definition) -> type:
    """With the methods that the kernel reaches through `self`, and a field for each other attribute that they name."""
    members: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    waiting = [kernel]
    while waiting:
        for name in sorted(_named_in(waiting.pop()) - members.keys()):
            found = inspect.getattr_static(cls, name, None)
            if isinstance(found, FunctionType | Func):
                members[name] = found if isinstance(found, Func) else Func(found, {})
                waiting.append(members[name]._definition)
            elif isinstance(found, staticmethod | classmethod) or hasattr(found, "_definition"):
                members[name] = found
            else:
                fields[name] = Any
    namespace = {**members, "__annotations__": fields, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
    return structs.struct(type(cls.__name__, (), namespace))


def _named_in(method: Definition) -> set[str]:
    try:
        tree = method.source.tree
    except Refusal as refusal:
        raise refusal.as_error(method.source.start) from None
    own = next(iter(method.signature.parameters), None)
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return {node.attr for node in attributes if isinstance(node.value, ast.Name) and node.value.id == own}
