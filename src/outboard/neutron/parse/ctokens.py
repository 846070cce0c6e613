"""The tokens of C that has not been preprocessed, by pycparser's lexer."""

import itertools
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from pycparser.c_lexer import CLexer

Kind = Literal["name", "number", "string", "mark", "directive"]

# What a preprocessor would take away before the lexer's turn. Literals are matched so that nothing in them is.
_NOT_LEXED = re.compile(
    r"""(?P<literal>"(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*')
      | (?P<directive>\#(?:\\\n|/\*.*?\*/|[^\n])*) | /\*.*?\*/ | //(?:\\\n|[^\n])* | \\\n""",
    re.DOTALL | re.VERBOSE,
)


class Token(NamedTuple):
    """A preprocessor line is one token. So is any character that starts none, as a `mark`."""

    kind: Kind
    text: str
    start: int


def _kind(lexers: str, text: str) -> Kind:
    if lexers.endswith("STRING_LITERAL"):
        return "string"
    return "number" if "_CONST" in lexers else "name" if text.replace("$", "_").isidentifier() else "mark"


def _lexed(code: str) -> Iterator[Token]:
    starts = [0, *itertools.accumulate(len(line) + 1 for line in code.split("\n"))]
    strays: list[int] = []
    lexer = CLexer(lambda message, line, column: strays.append(starts[line - 1] + column - 1))
    lexer.input(code)
    while token := lexer.token():
        yield Token(_kind(token.type, token.value), token.value, starts[token.lineno - 1] + token.column - 1)
    yield from (Token("mark", code[at], at) for at in strays if at < len(code))


@lru_cache(maxsize=4096)
def tokenise(text: str) -> tuple[Token, ...]:
    """Without comments."""
    directives = []

    def blank(match: re.Match[str]) -> str:
        if match["directive"]:
            directives.append(Token("directive", match[0], match.start()))
        return match[0] if match["literal"] and "\n" not in match[0] else _placeholder(match)

    code = _NOT_LEXED.sub(blank, text).replace("\r", " ")
    found = (token._replace(text=text[token.start : token.start + len(token.text)]) for token in _lexed(code))
    return tuple(sorted([*found, *directives], key=lambda token: token.start))


def _placeholder(match: re.Match[str]) -> str:
    """As long as what it replaces. A string that is continued over lines stays one string."""
    return match[0].replace("\\\n", "  ") if match["literal"] else " " * len(match[0])
