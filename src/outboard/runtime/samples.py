"""Stand-in arguments for a kernel that is to be shown, not run. Only their types matter."""

import ast
import re
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.functions import Definition
from outboard.compiler.ir import scalars
from outboard.errors import InputError
from outboard.runtime.devices import Array, Device

_SPELLING = re.compile(r"(\w+)(?:\[((?::(?:,:)*)?)\])?")
_PYTHON_NAMES = {"None": None, "bool": bool, "int": int, "float": float, "complex": complex}
_LOOPS = ("range", "parallel", "teams", "lanes")


class _Unknown(Exception):
    """An annotation does not say enough."""


def sample_arguments(definition: Definition, device: Device, given: list[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """A value for each parameter, and the types that had to be guessed.

    A type comes from `given`, in order or as NAME=TYPE; else from the annotation; else from the default.
    """
    parameters = definition.signature.parameters
    named = [text.replace(" ", "").partition("=")[::2] for text in given if "=" in text]
    in_order = [text.replace(" ", "") for text in given if "=" not in text]
    spellings = dict(zip(parameters, in_order, strict=False)) | dict(named)
    if len(in_order) > len(parameters) or not spellings.keys() <= parameters.keys():
        raise InputError(f"--arg does not match the parameters of `{definition.name}`: {', '.join(parameters)}")
    arguments, guessed = {}, {}
    for name, parameter in parameters.items():
        try:
            if name in spellings:
                arguments[name] = _spelled(spellings[name], definition, device)
                continue
            try:
                arguments[name] = _described(definition.annotations.get(name), device)
            except _Unknown:
                if parameter.default is parameter.empty:
                    guessed[name] = _guess(name, definition)
                arguments[name] = _spelled(guessed[name], definition, device) if name in guessed else parameter.default
        except Refusal as refusal:
            raise refusal.as_error(definition.source.parameter(name)) from None
        except TypeError as error:
            raise InputError(f"the type of `{name}` is wrong: {error}") from None
    return arguments, guessed


def _spelled(text: str, definition: Definition, device: Device) -> Any:
    names = {**definition.function.__globals__, **np.sctypeDict, **_PYTHON_NAMES}
    match = _SPELLING.fullmatch(text)
    if not match or match[1] not in names:
        advice = 'Write a type such as "int" or "float32[:,:]", or a name from the kernel\'s module.'
        raise InputError(f"--arg {text!r} is not a type. {advice}")
    found = names[match[1]]
    if match[2] is not None:
        return device.zeros((2,) * match[2].count(":"), found)
    try:
        return _described(found, device) if isinstance(found, type) else found
    except _Unknown:
        raise InputError(f"--arg {text!r} leaves some types open. Name a value from the kernel's module.") from None


def _described(annotation: Any, device: Device) -> Any:
    if t := scalars.named_by(annotation):
        return structs.as_number(1, t)
    if structs.is_struct(annotation):
        return structs.record_of(annotation, [_described(note, device) for note in structs.fields(annotation).values()])
    if (expected := structs.item_annotations(annotation, 0)) and expected[1]:
        return expected[0](_described(note, device) for note in expected[1])
    match typing.get_args(annotation):
        case (dtype, int(rank)) if typing.get_origin(annotation) is Array:
            return device.zeros((2,) * rank, dtype)
    raise _Unknown


def _guess(name: str, definition: Definition) -> str:
    """An array if it is indexed or measured; of integers if it serves as an index or an extent; else of floats."""
    tree = definition.source.tree
    rank = max(_ranks(name, tree), default=0)
    is_integer = any(name in _values_in(part) for part in _integer_parts(tree))
    element = "int64" if is_integer else "float64"
    for declared in typing.get_args(definition.annotations.get(name))[:1]:
        if scalars.named_by(declared) or structs.is_struct(declared):
            element, rank = getattr(declared, "__name__", str(declared)), max(rank, 1)
    return f"{element}[{','.join(':' * rank)}]" if rank else element.removesuffix("64")


def _ranks(name: str, tree: ast.AST) -> Iterator[int]:
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ast.Name(owner), index) if owner == name:
                yield len(index.elts) if isinstance(index, ast.Tuple) else 1
            case ast.Subscript(ast.Attribute(ast.Name(owner), "shape"), ast.Constant(int(axis))) if owner == name:
                yield axis + 1
            case ast.Call(ast.Name("len"), [ast.Name(owner)]) | ast.Attribute(ast.Name(owner)) if owner == name:
                yield 1


def _integer_parts(tree: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript):
            yield node.slice
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _LOOPS:
            yield from node.args


def _values_in(node: ast.AST) -> set[str]:
    """The names whose values, not merely whose shapes, an expression computes on."""
    if isinstance(node, ast.Attribute | ast.Call):
        return set()
    return {node.id} if isinstance(node, ast.Name) else set().union(*map(_values_in, ast.iter_child_nodes(node)))
