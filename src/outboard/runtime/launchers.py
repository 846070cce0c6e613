"""The Python between a call and compiled code.

A launch must cost a few microseconds, so each specialisation gets a function of its own, written here: it checks that
the arguments and the captured constants are what the code was compiled for, and flattens them.
"""

import ctypes
import os
import struct
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayType, RecordType, Static, Type
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime.devices import Array, Specialisation

MISS: Any = object()
_ENVIRONMENT: dict[bytes, bytes] = vars(os.environ)["_data"]  # os.environ.get alone takes a third of a launch
_DATA_FIELD = object.__basicsize__  # where an ndarray keeps its address: part of NumPy's ABI, and quick to read
# The address space from byte 8 on, as 64-bit words. Reading one is several times quicker than any call into ctypes.
_WORDS = memoryview((ctypes.c_char * 2**60).from_address(8)).cast("B").cast("q")


@lru_cache(maxsize=256)
def _compiled(text: str) -> types.CodeType:
    return compile(text, "<outboard launch>", "exec")


class LauncherText:
    """Collects the lines of a launcher. Users' objects enter only as constants, never as text."""

    def __init__(self, specialisation: Specialisation, captures: list[tuple[Any, str, Any]]) -> None:
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {"MISS": MISS, "words": _WORDS}
        self.codes = ""  # the `struct` format of the parameters
        self.slots: list[str] = []  # expressions for their values
        self.numpy_arrays: dict[int, tuple[str, str]] = {}  # by parameter: the variable here, the user's name
        names = [f"a{k}" for k in range(len(specialisation.arguments))]
        self.require(f"len(args) == {len(names)}")
        self.lines.append(f"[{', '.join(names)}] = args")
        for variable, (name, value) in zip(names, specialisation.arguments.items(), strict=True):
            self._argument(variable, name, value, specialisation.types[name])
        for setting in (b"OUTBOARD_CHECK", *[b"OUTBOARD_DEVICE"] * specialisation.by_default):
            self.require(
                f"{self.constant(_ENVIRONMENT)}.get({setting!r}) == {self.constant(_ENVIRONMENT.get(setting))}"
            )
        self._captures(captures)
        self.lines.append("if dry: return None")

    def _captures(self, captures: list[tuple[Any, str, Any]]) -> None:
        """Loops, since a large kernel has hundreds, and Python would take milliseconds to compile a line for each."""
        checks: dict[str, list[tuple[Any, str, Any]]] = {}
        for home, name, value in captures:
            found = "home.get(name)" if isinstance(home, dict) else "getattr(home, name, None)"
            checks.setdefault("home.cell_contents" if isinstance(home, types.CellType) else found, []).append(
                (home, name, value)
            )
        for found, group in checks.items():
            self.lines.append(f"for home, name, value in {self.constant(tuple(group))}:")
            self.lines.append(f" if {found} is not value: return MISS")

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def _argument(self, variable: str, name: str, value: Any, t: Type) -> None:
        if isinstance(t, Static):
            self.require(f"{variable} is {self.constant(value)}")
            return
        same_class = f"type({variable}) is {self.constant(type(value))}"
        if isinstance(t, Scalar):
            low, high = (2**63, 2**64) if t == scalars.BIG_INT else (-(2**63), 2**63)
            self.require(same_class + f" and {low} <= {variable} < {high}" * (t.weak and t.is_integer))
            self.codes += {"f": "d", "c": "dd", "b": "?7x"}.get(t.kind, "Q" if t.strong == scalars.U64 else "q")
            self.slots += [f"{variable}.real", f"{variable}.imag"] if t.kind == "c" else [variable]
        elif isinstance(value, tuple) and len(value) > 2 and all(item is None for item in value):  # a count, as a type
            identities = f"{same_class} and [*map(id, {variable})] == {self.constant([*map(id, value)])}"
            self.require(f"{variable} is {self.constant(value)} or {identities}")
        elif isinstance(t, RecordType):
            is_tuple = isinstance(value, tuple)
            self.require(same_class + f" and len({variable}) == {len(t.items)}" * is_tuple)
            items = [f"{variable}_{k}" for k in range(len(t.items))]
            keys = [] if is_tuple else list(structs.fields(t.cls))
            parts = variable if is_tuple else "".join(f"{variable}.{key}, " for key in keys) or "()"
            self.lines.append(f"[{', '.join(items)}] = {parts}")
            for item, part, part_type in zip(items, structs.items_of(value), t.items, strict=True):
                self._argument(item, name, part, part_type)
        elif isinstance(value, Array):
            self.require(f"{same_class} and {variable}._key is {self.constant(value._key)}")
            self.codes += "q" * len(value._slots)
            self.slots.append(f"*{variable}._slots")
        else:
            dtype = self.constant(value.dtype)
            same_dtype = f"({variable}.dtype is {dtype} or {variable}.dtype == {dtype})"
            self.require(f"{same_class} and {same_dtype} and {variable}.ndim == {t.rank}")
            self._numpy_array(variable, name, value, t)

    def _numpy_array(self, variable: str, name: str, value: np.ndarray[Any, Any], t: ArrayType) -> None:
        size, strides = value.itemsize, [f"{variable}_s{axis}" for axis in range(t.rank)]
        self.lines.append(f"[{', '.join(strides)}] = {variable}.strides; {variable}_flags = {variable}.flags")
        layout = [f"{variable}_flags.aligned"]
        for axis, stride in enumerate(strides):
            is_later = t.unit_axis is None or axis > t.unit_axis
            layout.append(f"{stride} == {size}" if axis == t.unit_axis else f"not {stride} % {size}")
            layout += [f"{stride} != {size}"] * is_later
        self.require(" and ".join(layout))
        self.numpy_arrays[len(self.codes.replace("?7x", "q"))] = variable, name
        self.codes += "q" * (1 + 2 * t.rank)
        self.slots += [f"words[id({variable}) + {_DATA_FIELD - 8} >> 3]", f"*{variable}.shape"]
        self.slots += ["1" if axis == t.unit_axis else f"{stride} // {size}" for axis, stride in enumerate(strides)]

    def result(self, t: Type, frame: str, offset: int) -> None:
        """Add the lines that return a value of type `t`, found at `offset` in a buffer."""
        codes: list[str] = []

        def build(t: Type) -> str:
            if isinstance(t, RecordType):
                return f"{self.constant(structs.record_of)}({self.constant(t.cls)}, [{', '.join(map(build, t.items))}])"
            if not isinstance(t, Scalar):
                return "None"
            first = len(codes)
            codes.extend({"f": "d", "c": "dd"}.get(t.kind, "Q" if t.strong == scalars.U64 else "q"))
            value = f"complex(r[{first}], r[{first + 1}])" if t.kind == "c" else f"r[{first}]"
            return value if t.weak else f"{self.constant(bool if t.kind == 'b' else t.dtype.type)}({value})"

        expression = build(t)
        if codes:
            self.lines.append(
                f"r = {self.constant(struct.Struct('=' + ''.join(codes)).unpack_from)}({frame}, {offset})"
            )
        self.lines.append(f"return {expression}")

    def function(self) -> Callable[..., Any]:
        """With `dry`, it only checks the arguments."""
        text = "\n ".join(["def launch(args, dry=False):", *self.lines])
        exec(_compiled(text), self.constants)
        launch: Callable[..., Any] = self.constants["launch"]
        return launch
