"""`print`, `assert` and `raise`: the device hands over numbers, and Python makes the text."""

import ast
import sys

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import Static
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import conditions, walk
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.values import NONE, Number, Record, Value, type_of
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.messages import MAX_DETAILS, Message
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import F64, I64, Scalar

RAISABLE: tuple[type[Exception], ...] = (
    ValueError, TypeError, IndexError, RuntimeError, NotImplementedError, AssertionError, ArithmeticError,
    FloatingPointError, OverflowError, ZeroDivisionError, np.linalg.LinAlgError, Exception,
)  # fmt: skip


class _Composer:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.template = frame, ""
        self.types: list[Scalar] = []
        self.words: list[Operand] = []

    @property
    def message(self) -> Message:
        return Message(self.template, tuple(self.types))

    def text(self, text: str) -> None:
        self.template += text.replace("{", "{{").replace("}", "}}")

    def expression(self, node: ast.expr) -> None:
        with walk.at(self.frame, node):
            match node:
                case ast.Constant(str(text)):
                    self.text(text)
                case ast.JoinedStr(parts):
                    for part in parts:
                        self.expression(part)
                case ast.FormattedValue(value, conversion, specification):
                    field = ("" if conversion < 0 else "!" + chr(conversion)) + self._specification(specification)
                    self.value(walk.evaluate(value, self.frame), field)
                case _:
                    self.value(walk.evaluate(node, self.frame), "!s")

    def _specification(self, node: ast.expr | None) -> str:
        inner = _Composer(self.frame)
        if node is not None:
            inner.expression(node)
        known = [int(word.value) for word in inner.words if isinstance(word, ir.Const)]
        if len(known) < len(inner.words):
            raise Refusal("the format of a number must be known at compile time", "Write its width as a constant.")
        return ":" + inner.message.text(known) if node else ""

    def value(self, value: Value, field: str) -> None:
        """`field` is what stands between the braces of `str.format`."""
        if isinstance(value, Number):
            self._number(value, field)
        elif ":" in field or not isinstance(value, Record | Static):
            advice = "Give one number at a time. The debug device can print anything."
            raise Refusal(f"{type_of(value)} cannot be put into this text", advice)
        elif isinstance(value, Static):
            self.text(str(value.value))
        else:
            names = [""] * len(value.items) if value.is_sequence else [f"{name}=" for name in structs.fields(value.cls)]
            self.text("(" if value.is_sequence else f"{value.cls.__qualname__}(")
            for k, (name, item) in enumerate(zip(names, value.items, strict=True)):
                self.text(", " * bool(k) + name)
                self.value(item, "!r")
            self.text(",)" if value.is_sequence and len(names) == 1 else ")")

    def _number(self, number: Number, field: str) -> None:
        b = self.frame.builder
        try:
            Message(f"{{{field}}}", (number.type,)).text([0, 0])
        except (ValueError, LookupError) as error:
            raise Refusal(f"this format does not suit {number.type}: {error}") from None
        self.template += f"{{{field}}}"
        self.types.append(number.type)
        for part in number.parts:
            self.words.append(
                b.op(ops.BITCAST, b.cast(part, F64), type=I64) if part.type.kind == "f" else b.cast(part, I64)
            )


def translate_print(node: ast.Call, frame: Frame) -> Value:
    settings = {"sep": " ", "end": "\n"}
    for keyword in node.keywords:
        match keyword:
            case ast.keyword("sep" | "end" as name, ast.Constant(str(text))):
                settings[name] = text
            case ast.keyword(name) if name != "flush":  # every line is flushed
                raise Refusal("in a kernel, `print` takes only `flush`, and `sep` and `end` as literal strings")
    composer, separator = _Composer(frame), ""
    for arg in node.args:
        for item in walk.sequence([arg], frame) if isinstance(arg, ast.Starred) else [arg]:
            composer.text(separator)
            composer.expression(item) if isinstance(item, ast.expr) else composer.value(item, "!s")
            separator = settings["sep"]
    composer.text(settings["end"])
    number = frame.unit.messages.setdefault(composer.message, len(frame.unit.messages))
    frame.builder.emit(ir.Print(number=number, args=tuple(composer.words)))
    return NONE


def translate_assert(node: ast.Assert, frame: Frame) -> None:
    if sys.flags.optimize:
        return
    b = frame.builder
    if (fails := b.op(ops.NOT, conditions.condition(node.test, frame))) == ir.Const(fails.type, False):
        return
    bindings = dict(frame.bindings)
    with b.when(fails):
        _fail(AssertionError, node.msg, frame)
    frame.bindings = bindings


def translate_raise(node: ast.Raise, frame: Frame) -> None:
    match node:
        case ast.Raise(ast.Call(named, [] | [_] as texts, []), None):
            message = texts[0] if texts else None
        case ast.Raise(ast.Name() | ast.Attribute() as named, None):
            message = None
        case _:
            raise Refusal("in a kernel, `raise` takes a class and one message", 'Write `raise ValueError("...")`.')
    if not isinstance(error := walk.evaluate(named, frame), Static) or error.value not in RAISABLE:
        advice = f"Raise one of {', '.join(cls.__name__ for cls in RAISABLE)}."
        raise Refusal(f"a kernel cannot raise `{ast.unparse(named)}`", advice)
    _fail(error.value, message, frame)
    frame.reachable = False


def unexplained(error: type[Exception]) -> str:
    return "this assertion failed" if error is AssertionError else "raised here"


def _fail(error: type[Exception], message: ast.expr | None, frame: Frame) -> None:
    composer = _Composer(frame)
    composer.expression(message) if message else composer.text(unexplained(error))
    if len(composer.words) > MAX_DETAILS:
        raise Refusal(f"the message of an error can show {MAX_DETAILS} numbers at most", "Print the others.")
    frame.unit.fail(error, composer.message, *composer.words)
