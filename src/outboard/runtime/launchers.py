"""The Python between a call and compiled code.

A launch must cost a few microseconds, so each specialisation gets a function of its own, written here: it checks that
the arguments and the captured constants are what the code was compiled for, and flattens them.
"""

import ctypes
import os
import re
import struct
import types
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayType, RecordType, Static, Type
from outboard.compiler.functions import Builtins
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar
from outboard.runtime import overlaps
from outboard.runtime.built import Built, Capture
from outboard.runtime.devices import Array, Specialisation
from outboard.runtime.results import Returned

MISS: Any = object()
_ENVIRONMENT: dict[bytes, bytes] = vars(os.environ)["_data"]  # os.environ.get alone takes a third of a launch
_DATA_FIELD = object.__basicsize__  # where an ndarray keeps its address: part of NumPy's ABI, and quick to read
# The address space from byte 8 on, as 64-bit words. Reading one is several times quicker than any call into ctypes.
_WORDS = memoryview((ctypes.c_char * 2**60).from_address(8)).cast("B").cast("q")


@lru_cache(maxsize=256)
def _compiled(text: str) -> types.CodeType:
    return compile(text, "<outboard launch>", "exec")


class _Found(NamedTuple):
    """An array among the arguments."""

    variable: str
    name: str  # the user's
    place: int  # among all the arrays
    is_numpy: bool


class LauncherText:
    """Collects the lines of a launcher. Users' objects enter only as constants, never as text.

    The first `bound` arguments are left out: `binder` makes launchers that have them packed already.
    """

    def __init__(self, specialisation: Specialisation, built: Built, bound: int = 0) -> None:
        self.lines: list[str] = []
        self._built, self._device = built, specialisation.device
        self.constants: dict[str, Any] = {"MISS": MISS, "words": _WORDS, "leading": ()}
        self.codes = ""  # the `struct` format of the parameters
        self.slots: list[str] = []  # expressions for their values
        self.arrays: dict[int, _Found] = {}  # by parameter
        self._skipped = 0  # parameters that `codes` no longer lists
        arguments = [(f"a{k}", name, value) for k, (name, value) in enumerate(specialisation.arguments.items())]
        self._arguments(arguments[:bound], specialisation.types)
        self._head = self.lines, struct.Struct(f"={self.codes}"), self.slots, [a.variable for a in self.arrays.values()]
        size = self._head[1].size
        self.lines, self.codes, self.slots, self._skipped = (
            [],
            f"{size}s" * bool(size),
            ["head"] * bool(size),
            size // 8,
        )
        self._arguments(arguments[bound:], specialisation.types)
        self._unpacking = self.lines.copy()
        for name in ("OUTBOARD_CHECK", *["OUTBOARD_DEVICE"] * specialisation.by_default):
            self.require(f"{self.setting(name)} == {self.constant(_ENVIRONMENT.get(name.encode()))}")
        planes = [array.variable + "._planes[0]" * (not array.is_numpy) for array in self.arrays.values()]
        for condition in built.conditions:
            self.require(condition.format(*planes, args="(leading + args)"))
        self._captures(built.captures)
        self.lines.append("if dry: return None")
        for position, place in built.writes:
            if (array := self.arrays[position]).is_numpy:
                message = f"{place}: this writes to `{array.name}`, which is read-only; pass a copy of it"
                self.lines.append(
                    f"if not {array.variable}_flags.writeable: raise ValueError({self.constant(message)})"
                )
                message = (
                    f"{place}: this writes to `{array.name}`, whose elements overlap each other; pass a copy of it"
                )
                is_folded = (
                    f"not {array.variable}_flags.forc and {self.constant(overlaps.overlaps_itself)}({array.variable})"
                )
                self.lines.append(f"if {is_folded}: raise ValueError({self.constant(message)})")
        self._hazards(built, specialisation.relaunch)

    def _arguments(self, arguments: list[tuple[str, str, Any]], types: dict[str, Type]) -> None:
        self.require(f"len(args) == {len(arguments)}")
        self.lines.append(f"[{', '.join(variable for variable, _, _ in arguments)}] = args")
        for variable, name, value in arguments:
            self._argument(variable, name, value, types[name])

    def _captures(self, captures: list[Capture]) -> None:
        """A large kernel has hundreds. Written out, each test takes a third of its time in a loop."""
        tests = {}
        for home, name, value in _watched(captures):
            held, key = self.constant(home), self.constant(name)
            if isinstance(home, Mapping):
                found = f"{held}[{key}]" if name in home else f"{held}.get({key})"
            else:
                found = f"{held}.cell_contents" if isinstance(home, types.CellType) else f"getattr({held}, {key}, None)"
            tests[id(home), name] = f"{found} is not {self.constant(value)}"
        if tests:
            self.lines += ["try:", f" if {' or '.join(tests.values())}: return MISS", "except KeyError: return MISS"]

    def _hazards(self, built: Built, relaunch: Callable[[tuple[Any, ...]], Any]) -> None:
        """Only where the bounds of two arrays meet is there more to find out."""
        tests, pairs = dict[str, None](), []
        for hazard in built.hazards:
            x, y = self.arrays[hazard.written], self.arrays[hazard.other]
            complaint = (
                f"{hazard.place}: this writes to `{x.name}`, which overlaps `{y.name}`, so the result would depend "
                "on the order of the items; pass a copy of one"
            )
            pairs.append(overlaps.Pair(x.place, y.place, hazard.may_coincide, None if hazard.may_copy else complaint))
            (low, high), (start, stop) = map(_bounds, sorted((x, y)))
            tests[
                f"{low} < {stop} and {start} < {high}"
                + f" and {max(x, y).variable} is not {min(x, y).variable}" * hazard.may_coincide
            ] = None
        for array in {self.arrays[position] for hazard in built.hazards for position in hazard[:2]}:
            if array.is_numpy:
                v, (low, high) = array.variable, _bounds(array)
                self.lines.append(f"if {v}_flags.forc: {low} = {_address(v)}; {high} = {low} + {v}.nbytes")
                self.lines.append(f"else: {low}, {high} = {self.constant(byte_bounds)}({v})")
        if pairs:
            separate = self.constant(partial(overlaps.separated, pairs))
            self.lines.append(f"if ({' or '.join(tests)}) and (apart := {separate}(leading + args)):")
            self.lines.append(f" return {self.constant(relaunch)}(apart)")

    def _found(self, variable: str, name: str, is_numpy: bool) -> None:
        position = self._skipped + len(re.sub(r"\d+[sx]", "", self.codes))
        self.arrays[position] = _Found(variable, name, len(self.arrays), is_numpy)

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def setting(self, name: str) -> str:
        """An expression for an environment variable, as bytes or None."""
        return f"{self.constant(_ENVIRONMENT.get)}({name.encode()!r})"

    def evaluate(self, expression: str, args: tuple[Any, ...]) -> Any:
        """The value that an expression in a launch with these arguments would have."""
        return self._define([*self._unpacking, f"return {expression}"])(args)

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def _argument(self, variable: str, name: str, value: Any, t: Type) -> None:
        if isinstance(t, Static):
            self.require(f"{variable} is {self.constant(value)}")
            return
        same_class = f"type({variable}) is {self.constant(type(value))}"
        if isinstance(t, Scalar):
            low, high = (2**63, 2**64) if t == scalars.BIG_INT else (-(2**63), 2**63)
            is_small = f"{-(2**29)} < {variable} < {2**29} or " * (low < 0)  # which Python tests sooner
            self.require(same_class + f" and ({is_small}{low} <= {variable} < {high})" * (t.weak and t.is_integer))
            self.codes += {"f": "d", "c": "dd", "b": "?7x"}.get(t.kind, "Q" if t.strong == scalars.U64 else "q")
            plain = "" if t.weak else "float" if t.kind in "fc" else "int"  # a GPU's host program computes with it
            self.slots += [f"{plain}({variable}{part})" for part in ((".real", ".imag") if t.kind == "c" else ("",))]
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
            names = [f"{name}.{key}" for key in keys] or [f"{name}[{k}]" for k in range(len(items))]
            for each in zip(items, names, structs.items_of(value), t.items, strict=True):
                self._argument(*each)
        elif isinstance(value, Array):
            self.require(f"{same_class} and {variable}._key is {self.constant(value._key)}")
            self._found(variable, name, is_numpy=False)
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
        self._found(variable, name, is_numpy=True)
        self.codes += "q" * (1 + 2 * t.rank)
        self.slots += [_address(variable), f"*{variable}.shape"]
        self.slots += ["1" if axis == t.unit_axis else f"{stride} // {size}" for axis, stride in enumerate(strides)]

    def result(self, t: Type, frame: str, offset: int, adopt: str) -> None:
        """Add the lines that return a value of type `t`, found at `offset` in a buffer. `Returned` takes `adopt`."""
        codes: list[str] = []

        def build(t: Type) -> str:
            if isinstance(t, RecordType) and t.cls is tuple:
                return f"({''.join(f'{build(item)}, ' for item in t.items)})"
            if isinstance(t, RecordType):
                return f"{self.constant(structs.record_of)}({self.constant(t.cls)}, [{', '.join(map(build, t.items))}])"
            first = len(codes)
            if isinstance(t, ArrayType) and isinstance(t.element, Scalar):
                start = first + (t.element.kind == "c")  # past the pointer to the imaginary parts
                codes.extend("Q" * (start + 1 - first) + "q" * (1 + 2 * t.rank))
                return f"made.array({self.constant(t.element)}, (r[{first}], *r[{start + 1}:{len(codes)}]))"
            if not isinstance(t, Scalar):
                return "None"
            codes.extend({"f": "d", "c": "dd"}.get(t.kind, "Q" if t.strong == scalars.U64 else "q"))
            value = f"complex(r[{first}], r[{first + 1}])" if t.kind == "c" else f"r[{first}]"
            return value if t.weak else f"{self.constant(bool if t.kind == 'b' else t.dtype.type)}({value})"

        expression = build(t)
        if codes:
            self.lines.append(
                f"r = {self.constant(struct.Struct('=' + ''.join(codes)).unpack_from)}({frame}, {offset})"
            )
        if "made." in expression:
            arrays = self.arrays.values()
            device = self.constant(None if any(array.is_numpy for array in arrays) else self._device)
            starts = "".join(f"{_address(a.variable) if a.is_numpy else a.variable + '._slots[0]'}, " for a in arrays)
            self.lines.append(f"made = {self.constant(Returned)}({device}, leading + args, ({starts}), {adopt})")
        self.lines.append(f"return {expression}")

    def function(self) -> Callable[..., Any]:
        """With `dry`, it only checks the arguments."""
        launch = self._define(self.lines)
        vars(launch).update(built=self._built, conditions=self._built.conditions)
        return launch

    def binder(self) -> Callable[[tuple[Any, ...]], Callable[..., Any]]:
        """What gives, for the first arguments, a launcher for the rest."""
        lines, layout, slots, variables = self._head
        kept = "".join(f"{variable}={variable}, " for variable in variables)
        pack = self._define(
            [*lines, f"return dict({kept}leading=args, head={self.constant(layout.pack)}({', '.join(slots)}))"]
        )
        launch = self.function()
        return lambda leading: _function(launch.__code__, self.constants | pack(leading))

    def _define(self, lines: list[str]) -> Callable[..., Any]:
        exec(_compiled("\n ".join(["def launch(args, dry=False):", *lines])), self.constants)
        return _function(self.constants.pop("launch").__code__, self.constants)


def _function(code: types.CodeType, constants: dict[str, Any]) -> types.FunctionType:
    """With a copy of the code, which Python then specialises for these constants alone."""
    return types.FunctionType(code.replace(), constants, argdefs=(False,))


def _address(variable: str) -> str:
    return f"words[id({variable}) + {_DATA_FIELD - 8} >> 3]"


def _bounds(array: _Found) -> tuple[str, str]:
    joint = "_" if array.is_numpy else "._"
    return f"{array.variable}{joint}low", f"{array.variable}{joint}high"


def _is_ours(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "outboard"


def _watched(captures: list[Capture]) -> Iterator[Capture]:
    """All but the names in outboard's own modules and classes, which nothing rebinds.

    A struct's member is in the dictionary of one of its classes, and absent from those before that.
    """
    for home, name, value in captures:
        if isinstance(home, Builtins):
            if not _is_ours(home.module.get("__name__")):
                yield home.module, name, None
            continue
        if not isinstance(home, structs.ClassMembers):
            module = home.get("__name__") if isinstance(home, Mapping) else getattr(home, "__name__", None)
            if not _is_ours(module):
                yield home, name, value
            continue
        for base in home.cls.__mro__[:-1]:
            members = structs.ClassMembers.of(base).names if structs.is_struct(base) else vars(base)
            if not _is_ours(base.__module__):
                yield members, name, members.get(name)
            if name in members:
                break
