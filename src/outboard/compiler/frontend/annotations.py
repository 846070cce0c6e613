"""Checks values against annotations. A struct's field converts a number; a parameter converts only a Python one."""

import types
import typing
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend import arithmetic, arrays
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import NONE, ArrayView, Number, Record, Value, type_of
from outboard.compiler.ir import scalars


def conform(unit: KernelUnit, value: Value, annotation: Any, name: str, is_field: bool = False) -> Value:
    if (fit := (id(annotation), type_of(value), is_field)) in unit.exact_fits:
        return value
    try:
        fitted = _fit(unit, value, annotation, name, is_field)
    except TypeError as error:
        raise Refusal(str(error)) from None
    if fitted is None:
        declared = annotation.__name__ if type(annotation) is type else annotation
        raise Refusal(
            f"{name} is declared {declared}, but is {type_of(value)}", "Convert it, or change the annotation."
        )
    if type_of(fitted) == fit[1]:
        unit.exact_fits[fit] = annotation
    return fitted


def _fit(unit: KernelUnit, value: Value, annotation: Any, name: str, is_field: bool) -> Value | None:
    origin = typing.get_origin(annotation) or annotation
    if declared := scalars.named_by(annotation):
        if not isinstance(value, Number) or not (target := structs.field_type(declared, value.type)):
            return None
        may_convert = is_field or declared.weak or value.type.weak or value.type == target
        return (
            arithmetic.fit(unit, value, target, f"{name} is declared {declared}, and cannot hold {{0}}")
            if may_convert
            else None
        )
    if origin in (typing.Union, types.UnionType):
        options = (_fit(unit, value, option, name, is_field) for option in typing.get_args(annotation))
        return next((option for option in options if option is not None), None)
    if annotation in (None, types.NoneType):
        return value if value == NONE else None
    if origin in (tuple, Fixed):
        if isinstance(value, ArrayView) and origin is Fixed and is_field:
            value = arrays.snapshot(unit, value)
        return (
            _fit_items(unit, value, annotation, name, is_field)
            if isinstance(value, Record) and value.is_sequence
            else None
        )
    if origin is np.ndarray or (isinstance(origin, type) and issubclass(origin, ArrayBase)):
        return value if isinstance(value, ArrayView) and _describes(annotation, origin, value) else None
    if structs.is_struct(origin):
        return value if isinstance(value, Record) and issubclass(value.cls, origin) else None
    return None if origin in (str, bytes, list, dict, set) else value


def _fit_items(unit: KernelUnit, value: Record, annotation: Any, name: str, is_field: bool) -> Value | None:
    expected = structs.item_annotations(annotation, len(value.items))
    if expected is None:
        return value
    cls, annotations = expected
    items = [_fit(unit, item, note, name, is_field) for item, note in zip(value.items, annotations, strict=False)]
    fitted = tuple(item for item in items if item is not None)
    return (
        Record(cls if is_field else value.cls, fitted) if len(fitted) == len(annotations) == len(value.items) else None
    )


def _describes(annotation: Any, origin: type, view: ArrayView) -> bool:
    arguments = typing.get_args(annotation)
    if origin is np.ndarray:
        arguments = typing.get_args(arguments[1]) if len(arguments) == 2 else ()
    element, rank = (*arguments, None, None)[:2]
    if isinstance(rank, int) and rank != len(view.shape):
        return False
    if declared := scalars.named_by(element):
        return declared.strong == view.element
    return element is view.element or not structs.is_struct(element)
