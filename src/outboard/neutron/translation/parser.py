"""Parses the part of C that per-ray code usually keeps to: scalars, expressions, `if` and blocks."""

from dataclasses import dataclass

from outboard.neutron.ctokens import tokenise

MAX_TOKENS = 20_000
MAX_DEPTH = 100

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}
_TYPE_WORDS = {"double", "float", "int", "long", "short", "char", "signed", "unsigned", "const", "MCNUM"}
_REFUSED_WORDS = {"for", "while", "do", "switch", "goto", "return", "break", "continue", "static", "struct", "sizeof"}


class Untranslatable(Exception):
    """The message completes "its EXTEND ...", as in "calls printf"."""


@dataclass(frozen=True, eq=False)
class Node:
    """An expression or a statement. `text` is its operator, name, literal or type.

    | kind                 | parts                 | kind    | parts                 |
    | -------------------- | --------------------- | ------- | --------------------- |
    | number, string, name |                       | call    | arguments             |
    | unary, cast, member  | operand               | choice  | condition, yes, no    |
    | binary, assign       | left, right           | if      | condition, then, else |
    | after (as in `n++`)  | operand               | block   | statements            |
    | index                | array, index          | declare | name, [value]         |
    """

    kind: str
    text: str = ""
    parts: tuple["Node", ...] = ()
    height: int = 1


def node(kind: str, text: str = "", *parts: Node) -> Node:
    height = 1 + max((part.height for part in parts), default=0)
    if height > MAX_DEPTH:
        raise Untranslatable(f"nests deeper than {MAX_DEPTH}")
    return Node(kind, text, parts, height)


class Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[tuple[str, str]] = [(token.kind, token.text) for token in tokenise(text)]
        if len(self._tokens) > MAX_TOKENS:
            raise Untranslatable(f"is longer than {MAX_TOKENS:,} tokens")
        self._tokens.append(("end", ""))
        self._at = self._depth = 0

    def whole_expression(self) -> Node:
        tree = self._expression()
        self._expect("")
        return tree

    def statements(self, closing: str = "") -> Node:
        found: list[Node] = []
        while not self._take(closing):
            found += self._declaration() if self._peek() in _TYPE_WORDS else [self._statement()]
        return node("block", "", *found)

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)][1]

    def _next(self) -> tuple[str, str]:
        self._at += 1
        return self._tokens[min(self._at, len(self._tokens)) - 1]

    def _take(self, text: str) -> bool:
        found = self._peek() == text
        self._at += found
        return found

    def _expect(self, text: str) -> None:
        if not self._take(text):
            raise self._unexpected()

    def _unexpected(self) -> Untranslatable:
        if self._peek().startswith("#"):
            return Untranslatable("has a preprocessor line")
        words = " ".join(text for _, text in self._tokens[max(self._at - 1, 0) : self._at + 2])
        return Untranslatable(f"has C that is not translated, near `{words.strip()[:40]}`")

    def _enter(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Untranslatable(f"nests deeper than {MAX_DEPTH}")

    def _name(self) -> Node:
        if self._tokens[min(self._at, len(self._tokens) - 1)][0] != "name":
            raise self._unexpected()
        return node("name", self._next()[1])

    def _type(self) -> str:
        words = []
        while self._peek() in _TYPE_WORDS:
            words.append(self._next()[1])
        return " ".join(words)

    def _declaration(self) -> list[Node]:
        written, found = self._type(), list[Node]()
        while not found or self._take(","):
            name = self._name()
            found.append(node("declare", written, name, *([self._assignment()] if self._take("=") else [])))
        self._expect(";")
        return found

    def _statement(self) -> Node:
        self._enter()
        if self._take("{"):
            found = self.statements("}")
        elif self._take("if"):
            self._expect("(")
            condition = self._expression()
            self._expect(")")
            then = self._statement()
            found = node("if", "", condition, then, self._statement() if self._take("else") else node("block"))
        else:
            found = node("block") if self._peek() == ";" else self._expression()
            self._expect(";")
        self._depth -= 1
        return found

    def _expression(self) -> Node:
        left = self._assignment()
        while self._take(","):
            left = node("binary", ",", left, self._assignment())
        return left

    def _assignment(self) -> Node:
        self._enter()
        left = self._binary(0)
        if self._take("?"):
            yes = self._expression()
            self._expect(":")
            left = node("choice", "", left, yes, self._assignment())
        elif self._peek() in _ASSIGNMENTS:
            left = node("assign", self._next()[1], left, self._assignment())
        self._depth -= 1
        return left

    def _binary(self, lowest: int) -> Node:
        self._enter()
        left = self._unary()
        while (level := _PRECEDENCE.get(self._peek(), -1)) >= lowest:
            left = node("binary", self._next()[1], left, self._binary(level + 1))
        self._depth -= 1
        return left

    def _unary(self) -> Node:
        self._enter()
        if self._peek() in ("-", "+", "!", "~"):
            found = node("unary", self._next()[1], self._unary())
        elif self._peek() in ("++", "--"):
            found = node("assign", f"{self._next()[1][0]}=", self._unary(), node("number", "1"))
        elif self._peek() in ("&", "*"):
            raise Untranslatable("uses a pointer")
        elif self._peek() == "(" and self._peek(1) in _TYPE_WORDS:
            self._next()
            written = self._type()
            self._expect(")")
            found = node("cast", written, self._unary())
        else:
            found = self._postfix(self._primary())
        self._depth -= 1
        return found

    def _primary(self) -> Node:
        if self._take("("):
            inner = self._expression()
            self._expect(")")
            return inner
        kind, text = self._next()
        if text in _REFUSED_WORDS:
            raise Untranslatable(f"uses `{text}`")
        if kind not in ("number", "string", "name"):
            self._at -= 1
            raise self._unexpected()
        if kind != "name" or not self._take("("):
            return node(kind, text)
        arguments: list[Node] = []
        while not self._take(")"):
            if arguments:
                self._expect(",")
            arguments.append(self._assignment())
        return node("call", text, *arguments)

    def _postfix(self, operand: Node) -> Node:
        while True:
            if self._take("["):
                operand = node("index", "", operand, self._expression())
                self._expect("]")
            elif self._peek() in (".", "->"):
                operand = node("member", self._next()[1] + self._name().text, operand)
            elif self._peek() in ("++", "--"):
                operand = node("after", self._next()[1][0], operand)
            else:
                return operand
