"""C expressions as lines of the kernel language, one operation to a line, in C's order.

Whether a division truncates depends on its operands' C types, and a constant's type is known only to the C compiler.
So a value carries a `sample`, a C expression of its type, and the host is asked whether the samples divide as integers.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from outboard.neutron.model import Code, Place
from outboard.neutron.tracing.hooks import FIRST_DRAW, Scope
from outboard.neutron.translation.names import FUNCTIONS, Names, Variable, scalar_type
from outboard.neutron.translation.parser import Node, Untranslatable, node

MAX_LINES = 2000
MAX_INDENT = 40
_FIRST_WHEN_DRAW = 3 * 2**30
_INTEGER, _REAL = "(int) 1", "(double) 1"
_CONVERSIONS = {
    "double": "{}",
    "float": "float(np.float32({}))",
    "int": "whole({})",
    "short": "wrapped({}, 65536.0)",
    "char": "wrapped({}, 256.0)",
}
# McStas's random numbers: arguments, uniform numbers `u` and `w` needed, and spelling.
_RANDOM = {
    "rand01": (0, 1, "{u}"),
    "randpm1": (0, 1, "2.0 * {u} - 1.0"),
    "rand0max": (1, 1, "{0} * {u}"),
    "randminmax": (2, 1, "{0} + ({1} - {0}) * {u}"),
    "randtriangle": (0, 2, "{u} - {w}"),
    "randnorm": (0, 2, "normal({u}, {w})"),
}


@dataclass(frozen=True)
class Value:
    """`code` is a float that no later line changes."""

    code: str
    sample: str = _REAL


def _sample_of(type: str) -> str:
    return _REAL if type in ("double", "float") else _INTEGER


def _joined(left: Value, right: Value) -> str:
    samples = [sample for sample in (left.sample, right.sample) if sample != _INTEGER] or [_INTEGER]
    return _REAL if _REAL in samples else samples[0] if len(samples) == 1 else f"(1 ? {samples[0]} : {samples[1]})"


def _assigns(tree: Node) -> bool:
    return tree.kind in ("assign", "after") or any(map(_assigns, tree.parts))


def _may_trap(tree: Node) -> bool:
    return tree.kind in ("index", "member", "call") or tree.text in ("/", "%") or any(map(_may_trap, tree.parts))


class Expressions(Names):
    def __init__(self, scope: Scope, place: Place, is_when: bool) -> None:
        super().__init__(scope, is_when)
        self.place = place
        self.constants: list[Code] = []
        self.sets_spin = False
        self._lines: list[str] = []
        self._indent = 1
        self._uniforms = 0
        self._guards: list[str] = []

    def source(self, returned: str) -> str:
        first = _FIRST_WHEN_DRAW if self.is_when else FIRST_DRAW
        draws = [f"    u{k} = ray.random({first + k})" for k in range((self._uniforms + 3) // 4)]
        return "\n".join(["def hook(ray, values):", *draws, *self._lines, f"    return {returned}", ""])

    def emit(self, line: str) -> None:
        if len(self._lines) >= MAX_LINES or self._indent > MAX_INDENT:
            raise Untranslatable(f"has more than {MAX_LINES:,} operations or {MAX_INDENT} levels of branches")
        self._lines.append("    " * self._indent + line)

    def fresh(self, code: str) -> str:
        name = f"v{len(self._lines)}"
        self.emit(f"{name} = {code}")
        return name

    @contextlib.contextmanager
    def branch(self, header: str | None, condition: Node, holds: bool) -> Iterator[None]:
        """Code that C runs only if `condition` is as `holds` says. With no `header` it runs anyway, to no effect."""
        guards, start = list(self._guards), len(self._lines)
        self._guards += self._implied(condition, holds)
        if header:
            self.emit(header)
            self._indent += 1
        yield
        if header:
            if len(self._lines) == start + 1:
                self.emit("pass")
            self._indent -= 1
        self._guards = guards

    def _implied(self, condition: Node, holds: bool) -> list[str]:
        if self.is_constant(condition):
            return ["!" * (not holds) + self.c_text(condition)]
        if condition.kind == "binary" and condition.text == ("&&" if holds else "||"):
            return [guard for part in condition.parts for guard in self._implied(part, holds)]
        return []

    def _constant(self, text: str, may_trap: bool = False) -> str:
        """The host evaluates every constant, so one such as `10 / n` keeps the `if (n)` that it stood under."""
        guarded = f"({' && '.join(self._guards)} ? {text} : 0)" if may_trap and self._guards else text
        self.constants.append(Code(guarded, self.place))
        return f"values[{len(self.constants) - 1}]"

    def truth(self, tree: Node) -> str:
        """A bool."""
        if self.is_constant(tree):
            return self.fresh(f"{self._constant(f'!!{self.c_text(tree)}', _may_trap(tree))} != 0.0")
        if tree.kind == "unary" and tree.text == "!":
            return self.fresh(f"not {self.truth(tree.parts[0])}")
        if tree.kind == "binary" and tree.text in ("&&", "||"):
            return self._logical(tree)
        if tree.kind == "binary" and tree.text in ("==", "!=", "<", ">", "<=", ">="):
            left, right = map(self.value, tree.parts)
            return self.fresh(f"{left.code} {tree.text} {right.code}")
        return self.fresh(f"{self.value(tree).code} != 0.0")

    def _logical(self, tree: Node) -> str:
        (left, right), is_and = tree.parts, tree.text == "&&"
        result = self.fresh(self.truth(left))
        with self.branch(f"if {'not ' * (not is_and)}{result}:" if _assigns(right) else None, left, is_and):
            self.emit(f"{result} = {result} {'&' if is_and else '|'} {self.truth(right)}")
        return result

    def value(self, tree: Node) -> Value:
        if self.is_constant(tree):
            text = self.c_text(tree)
            return Value(self._constant(text, _may_trap(tree)), text)
        if variable := self.variable(tree):
            return Value(self.fresh(variable.read), _sample_of(variable.type))
        match tree.kind, tree.text:
            case ("unary", "!") | ("binary", "&&" | "||" | "==" | "!=" | "<" | ">" | "<=" | ">="):
                return Value(self.fresh(f"1.0 if {self.truth(tree)} else 0.0"), _INTEGER)
            case "unary", operator:
                operand = self.value(tree.parts[0])
                form = {"+": "{}", "-": "-{}" if operand.sample == _REAL else "0.0 - {}", "~": "-1.0 - {}"}[operator]
                return Value(self.fresh(form.format(operand.code)), operand.sample)
            case "binary", operator:
                return self.arithmetic(operator, self.value(tree.parts[0]), self.value(tree.parts[1]))
            case "cast", written:
                return self._converted(self.value(tree.parts[0]), scalar_type(written))
            case "assign", operator:
                target, right = self.target(tree.parts[0]), self.value(tree.parts[1])
                if operator != "=":
                    right = self.arithmetic(operator[:-1], self.value(tree.parts[0]), right)
                return self.store(target, right)
            case "after", operator:
                target, before = self.target(tree.parts[0]), self.value(tree.parts[0])
                self.store(target, self.arithmetic(operator, before, Value("1.0", _INTEGER)))
                return before
            case "choice", _:
                return self._choice(*tree.parts)
            case "call", _:
                return self._call(tree.text, tree.parts)
        raise self.why_unknown(tree)

    def target(self, tree: Node) -> Variable:
        variable = self.variable(tree)
        if self.is_when:
            raise Untranslatable("has an assignment")
        if variable is None and self.is_constant(tree):
            raise Untranslatable(f"writes `{self.c_text(tree)[:40]}`, which all rays share")
        if variable is None:
            raise self.why_unknown(tree)
        return variable

    def store(self, variable: Variable, value: Value) -> Value:
        stored = self._converted(value, variable.type)
        self.emit(variable.write.format(stored.code))
        self.sets_spin |= variable.read.startswith("ray.spin")
        return stored

    def _converted(self, value: Value, type: str) -> Value:
        is_same = type == "double" or (type == "int" and value.sample == _INTEGER)
        return Value(value.code if is_same else self.fresh(_CONVERSIONS[type].format(value.code)), _sample_of(type))

    def arithmetic(self, operator: str, left: Value, right: Value) -> Value:
        a, b, sample = left.code, right.code, _joined(left, right)
        if operator == ",":
            return right
        if operator in ("+", "-", "*") or (operator == "/" and sample == _REAL):
            return Value(self.fresh(f"{a} {operator} {b}"), sample)
        if operator == "/":
            truncates = "1.0" if sample == _INTEGER else self._constant(f"(1 ? 1 : {sample}) / 2 == 0")
            return Value(self.fresh(f"whole({a} / {b}) if {truncates} != 0.0 else {a} / {b}"), sample)
        if sample == _REAL:
            raise Untranslatable(f"applies `{operator}` to a double")
        form = f"{a} - {b} * whole({a} / {b})" if operator == "%" else f"float(int({a}) {operator} int({b}))"
        return Value(self.fresh(form), _INTEGER)

    def _choice(self, condition: Node, yes: Node, no: Node) -> Value:
        holds, branches = self.truth(condition), _assigns(yes) or _assigns(no)
        result, sides = self.fresh("0.0") if branches else "", []
        for side, header in ((yes, f"if {holds}:"), (no, "else:")):
            with self.branch(header if branches else None, condition, side is yes):
                sides.append(self.value(side))
                if branches:
                    self.emit(f"{result} = {sides[-1].code}")
        return Value(result or self.fresh(f"{sides[0].code} if {holds} else {sides[1].code}"), _joined(*sides))

    def _call(self, name: str, arguments: tuple[Node, ...]) -> Value:
        match name, arguments:  # macros, which evaluate an argument each time that they name it
            case "SQR", (a,):
                return self.value(node("binary", "*", a, a))
            case "MIN" | "MAX", (a, b):
                return self.value(node("choice", "", node("binary", "<" if name == "MIN" else ">", a, b), a, b))
            case "SIGN", (a,):
                return Value(self.fresh(f"1.0 if {self.value(a).code} > 0.0 else -1.0"), _INTEGER)
            case "pow", (a, Node("number", "2" | "2." | "2.0")):
                return Value(self.fresh("{0} * {0}".format(self.value(a).code)))
        count = _RANDOM[name][0] if name in _RANDOM else FUNCTIONS[name][0] if name in FUNCTIONS else None
        if count != len(arguments):
            raise Untranslatable(f"calls {name[:40]}")
        codes = [self.value(argument).code for argument in arguments]
        if name in _RANDOM:
            _, needed, form = _RANDOM[name]
            u, w = (f"u{k // 4}[{k % 4}]" for k in (self._uniforms, self._uniforms + 1))
            self._uniforms += needed
            return Value(self.fresh(form.format(*codes, u=u, w=w)))
        code = FUNCTIONS[name][1].format(*codes)
        if name.startswith("is"):
            return Value(self.fresh(f"1.0 if {code} else 0.0"), _INTEGER)
        return Value(self.fresh(code), _INTEGER if name in ("abs", "labs", "lround") else _REAL)
