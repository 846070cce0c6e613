"""Launches a kernel as Python. The front end checks it first, and says which type each variable has."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from outboard.backends.debug import numbers, views
from outboard.backends.debug.rewriting import rewritten
from outboard.compiler import functions, language, structs
from outboard.compiler.datatypes import RecordType, Static, Type, outline, without_layout
from outboard.compiler.diagnostics import Refusal, refusing_deep_nesting
from outboard.compiler.frontend.translate import Translated
from outboard.compiler.frontend.variable_types import Slot, Slots
from outboard.compiler.functions import Definition
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar
from outboard.compiler.math_funcs import MATH_FUNCS
from outboard.compiler.signature import type_of
from outboard.runtime.devices import Array, Specialisation
from outboard.runtime.launchers import LauncherText

_OPERATORS = {name: getattr(operator, f"__{name}__") for name in "add sub mul truediv floordiv mod pow matmul".split()}
_OPERATORS |= {name: getattr(operator, f"__{name}__") for name in "and or xor lshift rshift neg pos invert".split()}


def explain(specialisation: Specialisation) -> tuple[str, list[str]]:
    specialisation.translate()
    source = specialisation.definition.source
    return "".join(source.lines[source.start.line - 1 : source.tree.end_lineno]), [
        "every loop runs in order, as plain Python"
    ]


def launcher(specialisation: Specialisation) -> Callable[..., Any]:
    translated = specialisation.translate()
    text = LauncherText(specialisation, translated.captures)
    text.lines.append(f"return {text.constant(_Interpreter(specialisation, translated).launch)}(args)")
    return text.function()


def _type_of(value: Any) -> Type:
    if structs.is_record(value):
        return RecordType(type(value), tuple(map(_type_of, structs.items_of(value))))
    try:
        return without_layout(type_of(value, ""))
    except Refusal:  # such as a function of `math`, or a bound method
        return Static(value)


def _converted(value: Any, t: Type) -> Any:
    if isinstance(t, RecordType):
        return structs.record_of(t.cls, map(_converted, structs.items_of(value), t.items))
    return structs.as_number(value, t) if isinstance(t, Scalar) and scalars.type_of_number(value) != t else value


def _as_seen_inside(value: Any) -> Any:
    if isinstance(value, Array):
        return views.View(value._type.element, value._planes)
    if structs.is_record(value):
        return structs.record_of(type(value), map(_as_seen_inside, structs.items_of(value)))
    return np.float32(value) if isinstance(value, np.float16) else value


class _Interpreter:
    def __init__(self, specialisation: Specialisation, translated: Translated) -> None:
        self.definition, self.checked = specialisation.definition, specialisation.checked
        self.translated = translated
        self.functions: dict[object, Callable[..., Any]] = {}
        self.substitutes = numbers.substitutes(self.checked)
        self.substitutes |= {language.scratch: views.scratch, language.local: views.local, **MATH_FUNCS}

    def launch(self, values: tuple[Any, ...]) -> Any:
        token = functions.interpreter.set(self.call)
        try:
            with np.errstate(all="ignore"):
                result = self._run(self.definition, _as_seen_inside(values))
                return _returned(_converted(result, self.translated.result))
        finally:
            functions.interpreter.reset(token)

    def call(self, definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs or len(args) != len(definition.signature.parameters) or not definition.is_positional:
            bound = definition.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        return self._run(definition, args)

    def _run(self, definition: Definition, values: tuple[Any, ...]) -> Any:
        """`values` has one item for each parameter."""
        key = definition, tuple(map(_type_of, values))
        if key not in self.functions:
            slots = self.translated.variable_types.get(key, Slots())
            with refusing_deep_nesting(definition.source.start):
                self.functions[key] = rewritten(definition, slots.converted, _Machine(self, slots))
        return self.functions[key](*values)


def _returned(value: Any) -> Any:
    if structs.is_record(value):
        return structs.record_of(type(value), map(_returned, structs.items_of(value)))
    return bool(value) if isinstance(value, np.bool_) else value


class _Machine:
    """What rewritten code calls, in one function with one set of argument types."""

    indices = np.s_

    def __init__(self, interpreter: _Interpreter, slots: Slots) -> None:
        self.checked, self.substitutes, self.slots = interpreter.checked, interpreter.substitutes, slots

    def hold(self, slot: Slot, value: Any) -> Any:
        t = self.slots.types.get((slot, outline(_type_of(value))))
        return value if t is None else _converted(value, t)

    def callee(self, function: Any) -> Any:
        if function is math.prod:  # its argument may be a generator
            return lambda values, **start: MATH_FUNCS[math.prod](tuple(values), **start)
        return function if structs.is_record(function) else self.substitutes.get(function, function)

    def binary(self, name: str, x: Any, y: Any) -> Any:
        try:
            return numbers.binary(self.checked, _OPERATORS[name], x, y)
        except (ZeroDivisionError, ValueError) as error:
            if structs.is_record(x) or structs.is_record(y):
                raise  # from a method, which has named its own line
            raise type(error)(f"{views.kernel_line()}{error}") from None

    def augmented(self, name: str, x: Any, y: Any) -> Any:
        method = structs.is_struct(type(x)) and getattr(x, f"__i{name}__", None)
        return method(y) if method else self.binary(name, x, y)

    def unary(self, name: str, x: Any) -> Any:
        return numbers.unary(_OPERATORS[name], x)

    def index(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.index, value))
        return views.FromEnd(value) if isinstance(value, int | np.integer) and value < 0 else value

    def exponent(self, value: Any) -> Any:
        return float(value) if isinstance(value, int | np.integer) and value < 0 else value

    def element(self, array: Any, index: Any) -> tuple[Any, Any, Any]:
        return array, index, array[index]

    def update(self, name: str, element: tuple[Any, Any, Any], value: Any) -> None:
        array, index, old = element
        array[index] = self.augmented(name, old, value)
