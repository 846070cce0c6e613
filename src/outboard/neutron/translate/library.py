"""The functions of C's own library that a TRACE may call."""

import math
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
from pycparser import c_ast

from outboard.neutron.translate import arithmetic, idioms, messages, support
from outboard.neutron.translate.datatypes import (
    CHAR,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    SIZE,
    VOID,
    CArray,
    CScalar,
    Opaque,
    Pointer,
    Type,
    path_to,
    size_of,
)
from outboard.neutron.translate.expressions import NOTHING, Expressions
from outboard.neutron.translate.image import ZEROS
from outboard.neutron.translate.pointers import owners_of
from outboard.neutron.translate.refusals import Carried, Untranslatable
from outboard.neutron.translate.scopes import target_of
from outboard.neutron.translate.translation import Printf
from outboard.neutron.translate.values import ONE, ZERO, Kind, Known, Name, Number, Owner, Poison, Spot, Value

_UNSET = struct.pack("=Q", 0x7FF8_6E6F_7473_6574)
_VARYING_BLOCK = 512  # bytes, for one whose size differs between rays
_LONGEST_TEXT = 2**14
_IN_NUMPY = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
_IN_NUMPY |= {"asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh"}
_IN_NUMPY |= {name: name for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()}
_IN_NUMPY |= {name: name for name in ("fabs", "hypot", "fmod", "copysign")}


def _special(name: str) -> Callable[[float], float]:
    def evaluate(value: float) -> float:
        try:
            return float(getattr(math, name)(value))
        except (ValueError, OverflowError):
            return math.inf

    return evaluate


# Each function of reals: its type, its value, and its spelling in a kernel.
_MATHEMATICS: dict[str, tuple[CScalar, Callable[..., Any], str]] = {
    **{name: (DOUBLE, getattr(np, theirs), f"math.{name}") for name, theirs in _IN_NUMPY.items()},
    **{name: (DOUBLE, _special(name), f"math.{name}") for name in ("erf", "erfc", "lgamma")},
    **{name: (DOUBLE, getattr(np, name), f"np.{name}") for name in ("floor", "ceil", "trunc", "rint")},
    **{name: (DOUBLE, getattr(np, name), name) for name in ("fmin", "fmax")},
    **{name: (INT, getattr(np, name), f"math.{name}") for name in ("isnan", "isinf", "isfinite")},
    "isinf_sign": (LONG, support.infinite_sign, "infinite_sign"),
    "signbit": (INT, np.signbit, "has_sign"),
    "tgamma": (DOUBLE, _special("gamma"), "math.gamma"),
    "nearbyint": (DOUBLE, np.rint, "np.rint"),
    "round": (DOUBLE, support.rounded, "rounded"),
    "lround": (LONG, support.rounded, "rounded"),
    "lrint": (LONG, np.rint, "np.rint"),
}
_CHEAP = ("fabs", "copysign", "fmin", "fmax", "floor", "ceil", "isnan", "isinf_sign", "isfinite", "signbit")
_CONSTANTS = {"inf": math.inf, "huge_val": math.inf, "nan": math.nan}


def _compared(first: bytes, second: bytes, most: int | None = None) -> int:
    return (first[:most] > second[:most]) - (first[:most] < second[:most])


_OF_TEXTS: dict[str, Callable[..., int]] = {
    "strlen": len,
    "strcmp": _compared,
    "strncmp": _compared,
    "strcasecmp": lambda first, second: _compared(first.lower(), second.lower()),
    "strncasecmp": lambda first, second, most: _compared(first.lower(), second.lower(), most),
}


class Library(Expressions):
    most_lines: int | None = None  # of a message here, if C counts them so as to stop

    def _function(self, name: str) -> tuple[Type, Callable[[Any], Value]]:
        """Under any of the names that C libraries' macros give it."""
        name = re.sub(r"^__(builtin_)?", "", name.replace("__finite", "isfinite").replace("__isinf", "isinf_sign"))
        for stem, scalar in (name, DOUBLE), (name.removesuffix("f"), FLOAT), (name.removesuffix("l"), DOUBLE):
            if stem in _MATHEMATICS:
                result = scalar if _MATHEMATICS[stem][0] == DOUBLE else _MATHEMATICS[stem][0]
                return result, partial(self._mathematics, stem, result)
            if stem in _CONSTANTS:
                return scalar, partial(self._constant, stem, scalar)
        others: dict[tuple[str, ...], tuple[Type, Callable[[Any], Value]]] = {
            ("abs",): (INT, partial(self._magnitude, INT)),
            ("labs", "llabs"): (LONG, partial(self._magnitude, LONG)),
            ("is_unset", "is_set", "all_set", "any_set", "all_unset", "any_unset"): (INT, self._unset),
            tuple(_OF_TEXTS): (SIZE if name == "strlen" else INT, self._of_texts),
            ("strstr", "strchr"): (Pointer(CHAR), self._search),
            ("strcpy", "sprintf", "snprintf"): (INT, self._spell),
            idioms.PRINTS: (INT, self._print),
            ("exit", "abort", "_ob_fail"): (VOID, self._stop),
            ("memcpy", "memmove", "memset"): (Pointer(VOID), self._fill),
            ("_ob_malloc", "_ob_calloc"): (Pointer(VOID), self._allocate),
            ("_ob_free",): (VOID, self._free),
            ("expect",): (LONG, lambda call: self.value(call.args.exprs[0])),
        }
        if found := next((each for names, each in others.items() if name in names), None):
            return found
        raise Untranslatable(f"calls `{name.removeprefix('_ob_')}`")

    def library_result(self, name: str) -> Type:
        return self._function(name)[0]

    def call_library(self, name: str, call: Any) -> Value:
        return self._function(name)[1](call)

    def _numbers(self, call: Any, scalar: CScalar) -> list[Number]:
        return [arithmetic.as_number(self.out, self.value(each), scalar) for each in idioms.arguments(call)]

    def _mathematics(self, name: str, result: CScalar, call: Any) -> Value:
        args, (own, evaluate, spelling) = self._numbers(call, DOUBLE), _MATHEMATICS[name]
        known = [each for each in args if isinstance(each, Known)]
        if len(known) == len(args):
            made = Known(float(evaluate(*(each.value for each in known))), all(each.is_literal for each in known))
            return self.cast(Value(DOUBLE, made), result)
        kind: Kind = "truth" if own == INT else "real"
        template = f"{spelling}({', '.join(f'{{{k}}}' for k in range(len(args)))})"
        return self.cast(
            Value(INT if own == INT else DOUBLE, self.out.let(kind, template, *args, is_costly=name not in _CHEAP)),
            result,
        )

    def _constant(self, name: str, scalar: CScalar, call: Any) -> Value:
        has_payload = name == "nan" and self._text(self.value(call.args.exprs[0]))
        return Value(scalar, Known(struct.unpack("=d", _UNSET)[0] if has_payload else _CONSTANTS[name]))

    def _magnitude(self, scalar: CScalar, call: Any) -> Value:
        (data,) = self._numbers(call, scalar)
        return Value(
            scalar,
            Known(abs(data.value), data.is_literal)
            if isinstance(data, Known)
            else self.out.let("whole", "abs({0})", data),
        )

    def _unset(self, call: Any) -> Value:
        name, args = str(idioms.called(call)), self._numbers(call, DOUBLE)
        if not all(isinstance(each, Known) for each in args):
            raise Untranslatable(f"calls `{name}` on a value of the ray")
        unset = [
            isinstance(each, Known) and struct.pack("=d", each.value) == _UNSET
            for each in args[not name.startswith("is") :]
        ]
        return Value(
            INT,
            Known(int((any if name.startswith("any") else all)(each == ("unset" in name) for each in unset)), False),
        )

    def _text(self, value: Value) -> bytes:
        if not isinstance(pointer := arithmetic.usable(value.data), Spot | Known):
            raise Untranslatable("uses a string that differs between rays")
        found = bytearray()
        for at in range(_LONGEST_TEXT):
            if not isinstance(
                letter := arithmetic.usable(self.storage.load(self.pointers.shifted(pointer, Known(at), 1), CHAR)),
                Known,
            ):
                raise Untranslatable("uses a string that differs between rays")
            if not letter.value:
                break
            found.append(int(letter.value) & 255)
        return bytes(found)

    def _of_texts(self, call: Any) -> Value:
        name, args = str(idioms.called(call)), idioms.arguments(call)
        given = [*(self._text(self.value(each)) for each in args[:2]), *map(self.whole, args[2:])]
        return Value(self.library_result(name), Known(_OF_TEXTS[name](*given), False))

    def _search(self, call: Any) -> Value:
        within, sought = self.value(call.args.exprs[0]), call.args.exprs[1]
        at = self._text(within).find(
            self._text(self.value(sought)) if idioms.called(call) == "strstr" else self.whole(sought) & 255
        )
        return Value(Pointer(CHAR), ZERO if at < 0 else self.pointers.shifted(within.data, Known(at), 1))

    def _part(self, node: Any) -> int | float | str | Name | None:
        """Of a message. None is what only the C program could know."""
        value = self.value(node)
        if isinstance(value.type, Pointer):
            with suppress(Untranslatable):
                return self._text(value).decode(errors="replace") if value.type.target == CHAR else None
        if isinstance(value.type, Pointer) or isinstance(value.data, Poison):
            return None
        data = arithmetic.number(value.data)
        real = data if isinstance(data, Known) else arithmetic.as_number(self.out, value, DOUBLE)
        return real.value if isinstance(real, Known) else real

    def _spell(self, call: Any) -> Value:
        name, (target, *rest) = idioms.called(call), idioms.arguments(call)
        most = self.whole(rest.pop(0)) - 1 if name == "snprintf" else None
        text, parts = self._text(self.value(rest[0])), [self._part(each) for each in rest[1:]]
        start = self.value(target)
        if len(known := [each for each in parts if isinstance(each, int | float | str)]) < len(parts):
            self.storage.store(start.data, CHAR, Poison("uses a string that differs between rays"))
            return Value(INT, Poison("uses the length of a string that differs between rays"))
        text = text if name == "strcpy" else messages.formatted(text.decode(errors="replace"), known).encode()
        for at, letter in enumerate(text[:most] + b"\0"):
            self.storage.store(
                self.pointers.shifted(start.data, Known(at), 1), CHAR, Known(arithmetic.fitted(letter, CHAR))
            )
        return start if name == "strcpy" else Value(INT, Known(len(text), False))

    def _print(self, call: Any) -> Value:
        name, args = idioms.called(call), idioms.arguments(call)
        file = args.pop(-1 if name == "fputs" else 0) if name in ("fprintf", "fputs", "fflush") else c_ast.ID("stdout")
        if not isinstance(file, c_ast.ID) or not (stream := re.search("stdout|stderr", file.name)):
            raise Untranslatable("writes to a file")
        if name == "fflush":
            return Value(INT, ZERO)
        if name in ("puts", "fputs"):
            args.insert(0, c_ast.Constant("string", '"%s\\n"' if name == "puts" else '"%s"'))
        text, parts = self._text(self.value(args[0])).decode(errors="replace"), list[int | float | str | Name | None]()
        for arg in args[1:]:
            try:
                parts.append(self._part(arg))
            except Carried:
                parts.append(None)
        if None in parts and self.most_lines is None:
            self.alarm(ONE, "prints a total so far, or text that differs between rays")
        message = Printf(
            stream[0], text, tuple(None if isinstance(each, Name) else "?" if each is None else each for each in parts)
        )
        number, most = self.usage.messages.setdefault(message, len(self.usage.messages)), self.most_lines or 2**62
        names = [each for each in parts if isinstance(each, Name)]
        self.out.effect(f"memory.say(ray, {number}, {most}{''.join(f', {{{k}}}' for k in range(len(names)))})", *names)
        return Value(INT, ONE)

    def _stop(self, call: Any) -> Value:
        for each in idioms.arguments(call):
            self.value(each)
        self.alarm(ONE, "stops the run")
        return NOTHING

    def _fill(self, call: Any) -> Value:
        """The target's type, under any cast, or else that of what it points at, says what is copied."""
        target, source, count = idioms.arguments(call)
        while isinstance(target, c_ast.Cast):
            target = target.expr
        is_set, start, size = idioms.called(call) == "memset", self.value(target), self.whole(count)
        element = target_of(start.type)
        if element in (VOID, CHAR) and isinstance(spot := start.data, Spot):
            parts = (None, 0, spot.owner.type or element), *path_to(spot.owner.type, spot.offset)
            element = next((kind for _, at, kind in parts if (at, size_of(kind)) == (spot.offset, size)), element)
        while isinstance(element, CArray):
            element = element.element
        if isinstance(element, Opaque) or size % size_of(element) or (is_set and self.whole(source)):
            raise Untranslatable(f"calls `{idioms.called(call)}` on bytes of no known type")
        self.storage.copy(
            start.data, Spot(ZEROS) if is_set else self.value(source).data, CArray(element, size // size_of(element))
        )
        return start

    def _allocate(self, call: Any) -> Value:
        """A block is a local of the whole TRACE."""
        sizes = [Value(SIZE, each) for each in self._numbers(call, SIZE)]
        asked = arithmetic.number(reduce(partial(self.binary, "*"), sizes).data)
        size = int(asked.value) if isinstance(asked, Known) else _VARYING_BLOCK
        self.alarm(
            self.truth(self.binary(">", Value(SIZE, asked), Value(SIZE, Known(size)))),
            f"allocates over {size} bytes for a ray",
        )
        owner = self.usage.lessons.locals.setdefault((self.path, call, size), Owner("an allocated array", size))
        if owner in self.storage.state:
            raise Untranslatable("allocates memory in a loop")
        self.flow.live.add(owner)
        self.storage.state[owner] = {}
        if idioms.called(call) == "_ob_calloc":
            sized = [
                each.expr for each in idioms.nodes(call) if isinstance(each, c_ast.UnaryOp) and each.op == "sizeof"
            ]
            element = (
                DOUBLE
                if not sized
                else self.resolve(sized[0])
                if isinstance(sized[0], c_ast.Typename)
                else self.type_of(sized[0])
            )
            self.storage.copy(Spot(owner), Spot(ZEROS), CArray(element, size // size_of(element)))
        return Value(Pointer(VOID), Spot(owner))

    def _free(self, call: Any) -> Value:
        pointer = arithmetic.usable(self.value(call.args.exprs[0]).data)
        for owner in owners_of(pointer):
            if not owner.is_local:
                raise Untranslatable("frees memory that rays share")
            self.storage.state.pop(owner, None)
        return NOTHING
