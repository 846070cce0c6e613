"""As much reading of C as the host needs: what a block declares, and which outer names it reads and writes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from outboard.neutron.parse.ctokens import tokenise
from outboard.neutron.parse.model import Code

Tokens = Sequence[str]

_ASSIGNMENTS = frozenset("= += -= *= /= %= &= |= ^= <<= >>= ++ --".split())
_NOT_TYPES = frozenset("return else goto case do sizeof".split())
_NUMBER_WORDS = frozenset("double float int long short char signed unsigned MCNUM _Bool bool size_t".split())
_ASSIGNING_MACROS = frozenset("NORM vec_prod rotate mirror".split())
_OPENERS, _CLOSERS = frozenset("([{"), frozenset(")]}")


@dataclass(frozen=True)
class Declared:
    """`indirect` marks arrays and pointers. `body` is a function's or macro's, and `formals` are its parameters."""

    name: str
    kind: Literal["variable", "function", "macro", "constant"]
    type: str = ""
    indirect: bool = False
    body: Tokens = ()
    formals: Tokens = ()

    @property
    def is_number(self) -> bool:
        words = self.type.split()
        return not self.indirect and all(word in _NUMBER_WORDS or re.fullmatch(r"u?int\d+_t", word) for word in words)


@dataclass
class Uses:
    """Outer names. `bare` ones appear with no subscript, which lets the address of an array escape."""

    mentioned: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    bare: set[str] = field(default_factory=set)


def _split(text: str) -> tuple[str, ...]:
    return tuple(token.text for token in tokenise(text))


def tokens(pieces: Iterable[Code]) -> list[str]:
    """Without comments. A preprocessor line is one token."""
    return [token for code in pieces for token in _split(code.text)]


def closing(words: Tokens, start: int) -> int:
    depth = 0
    for at in range(start, len(words)):
        depth += (words[at] in _OPENERS) - (words[at] in _CLOSERS)
        if depth == 0:
            return at
    return len(words) - 1


def _parts(words: Tokens, separator: str) -> Iterator[Tokens]:
    start = at = 0
    while at < len(words):
        if words[at] == separator:
            yield words[start:at]
            start = at + 1
        at = closing(words, at) + 1 if words[at] in _OPENERS else at + 1
    yield words[start:]


def declarations(pieces: Iterable[Code]) -> list[Declared]:
    """What a block at file scope, or the members of a struct, declare. Types and prototypes are left out."""
    found: list[Declared] = []
    words = tokens(pieces)
    for line in words:
        if line[0] == "#" and (macro := re.match(r"#\s*define\s+(\w+)(\([^)]*\))?(.*)", line, re.DOTALL)):
            found.append(Declared(macro[1], "macro", body=_split(macro[3]), formals=_split(macro[2] or "")))
    words = [word for word in words if word[0] != "#"]
    start = at = 0
    while at < len(words):
        end = closing(words, at) if words[at] in _OPENERS else at
        head = words[start:at] if words[at] in ("{", ";") else []
        if words[at] == "{" and head[-1:] == [")"] and "(" in head and "=" not in head:
            split = head.index("(")
            found.append(Declared(head[split - 1], "function", body=words[at : end + 1], formals=head[split:]))
            start = end + 1
        elif words[at] == "{" and "enum" in head:
            found += [Declared(part[0], "constant") for part in _parts(words[at + 1 : end], ",") if part]
        elif words[at] == ";":
            found += _variables(head)
            start = at + 1
        at = end + 1
    return found


def _variables(statement: Tokens) -> Iterator[Declared]:
    if not statement or "typedef" in statement:
        return
    base = ""
    for number, part in enumerate(_parts(statement, ",")):
        part = list(next(_parts(part, "=")))
        if "{" in part:
            part[part.index("{") : closing(part, part.index("{")) + 1] = ["{}"]
        end = next((at for at, word in enumerate(part) if word in ("[", "(", ":")), len(part))
        if part[end : end + 2] == ["(", "*"]:
            end = next((at + 1 for at in range(end, len(part)) if part[at].isidentifier()), 0)
        elif part[end : end + 1] == ["("]:
            continue
        if not end or not part[end - 1].isidentifier():
            continue
        if number == 0:
            base = " ".join(word for word in part[: end - 1] if word not in ("*", "(", "static", "volatile"))
        if base not in ("", "struct", "union", "enum"):
            yield Declared(part[end - 1], "variable", base, "*" in part[:end] or "[" in part)


def _starts_declaration(words: Tokens, at: int) -> bool:
    if not words[at].isidentifier() or words[at] in _NOT_TYPES:
        return False
    after = next((word for word in words[at + 1 : at + 5] if word != "*"), "")
    return after.isidentifier() and (at == 0 or words[at - 1] in ";{}" or list(words[at - 2 : at]) == ["for", "("])


def uses(words: Tokens, hidden: Iterable[str] = (), assigning: Iterable[str] = ()) -> Uses:
    """`hidden` names are not outer ones. Macros in `assigning` may write any of their arguments."""
    words = [word for word in words if word[0] != "#"] + [";"]
    found, scopes, macros = Uses(), [set(hidden)], _ASSIGNING_MACROS.union(assigning)
    depth, declaring, naming, assigned_until = 0, -1, False, -1
    for at, word in enumerate(words):
        depth += (word in _OPENERS) - (word in _CLOSERS)
        if word == "{":
            scopes.append(set())
        elif word == "}" and len(scopes) > 1:
            scopes.pop()
        elif word == ";":
            declaring, naming = -1, False
        elif word == "," and depth == declaring:
            naming = True
        if not word.isidentifier() or words[at - 1] in (".", "->"):
            continue
        if declaring < 0 and _starts_declaration(words, at) and word != "extern":
            declaring, naming = depth, True
        if naming and words[at + 1] in ("=", ",", ";", "["):
            scopes[-1].add(word)
            naming = False
        if any(word in scope for scope in scopes):
            continue
        if word in macros and words[at + 1] == "(":
            assigned_until = closing(words, at + 1)
        found.mentioned.add(word)
        if words[at + 1] != "[":
            found.bare.add(word)
        if at < assigned_until or _is_written(words, at):
            found.written.add(word)
    return found


def _is_written(words: Tokens, at: int) -> bool:
    before, after = at - 1, at + 1
    while before > 0 and words[before] in ("(", "*"):
        before -= 1
    brackets = words[before + 1 : at].count("(") if not words[before].isidentifier() else 0
    while after < len(words) - 2:
        if words[after] == "[":
            after = closing(words, after) + 1
        elif words[after] in (".", "->"):
            after += 2
        elif words[after] == ")" and brackets:
            after, brackets = after + 1, brackets - 1
        else:
            break
    address = words[before] == "&" and not words[before - 1][-1].isalnum()
    return address or words[before] in ("++", "--") or (after < len(words) and words[after] in _ASSIGNMENTS)


def calls(words: Tokens, *names: str) -> Iterator[list[str]]:
    """The arguments of each call of one of these functions or macros, each as text."""
    for at, word in enumerate(words[:-1]):
        if word in names and words[at + 1] == "(":
            yield ["".join(part) for part in _parts(words[at + 2 : closing(words, at + 1)], ",")]


def list_length(code: Code) -> int:
    """Of a `{1, 2}`; 0 for any other expression."""
    words = tokens([code])
    return sum(map(bool, _parts(words[1:-1], ","))) if words[:1] == ["{"] else 0


def literal(text: str) -> str:
    """A C string that holds exactly this text."""
    plain = re.compile(r"[\w ./:,+=-]", re.ASCII)
    return (
        '"'
        + "".join(chr(b) if plain.match(chr(b)) else f"\\{b:03o}" for b in text.encode(errors="surrogateescape"))
        + '"'
    )
