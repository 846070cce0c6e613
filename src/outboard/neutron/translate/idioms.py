"""The ways in which C says "add to", "keep the greatest" and "warn a few times", found in its syntax tree."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from pycparser import c_ast

from outboard.neutron.translate.translation import Role

PRINTS = ("printf", "fprintf", "puts", "fputs", "fflush")
STEPS = ("++", "--", "p++", "p--")
_remembered = lru_cache(maxsize=2**14)


def nodes(tree: Any) -> Iterator[Any]:
    yield tree
    for child in tree:
        yield from nodes(child)


def are_alike(first: Any, second: Any) -> bool:
    if type(first) is not type(second) or any(
        getattr(first, name) != getattr(second, name) for name in first.attr_names
    ):
        return False
    left, right = list(first), list(second)
    return len(left) == len(right) and all(map(are_alike, left, right))


def changed_by(node: Any) -> Any:
    """What an assignment or a step changes, or None."""
    is_step = isinstance(node, c_ast.UnaryOp) and node.op in STEPS
    return node.expr if is_step else node.lvalue if isinstance(node, c_ast.Assignment) else None


def _is_pure(tree: Any) -> bool:
    return not any(isinstance(node, c_ast.FuncCall) or changed_by(node) for node in nodes(tree))


def called(node: Any) -> str | None:
    return str(node.name.name) if isinstance(node, c_ast.FuncCall) and isinstance(node.name, c_ast.ID) else None


def arguments(call: Any) -> list[Any]:
    return list(call.args.exprs) if call.args else []


@_remembered
def for_doubles(call: Any) -> Any:
    """GCC's <tgmath.h> lists a function's forms, `sinf` first, before its arguments."""
    given = arguments(call)
    stem = str(given[0].name).removesuffix("f")
    rest = [
        each
        for each in given
        if not (isinstance(each, c_ast.ID) and re.fullmatch(rf"c?({stem}|abs)(f|l|f\d+x?)?", each.name))
    ]
    return c_ast.FuncCall(c_ast.ID(stem), c_ast.ExprList(rest))


def statements(node: Any) -> list[Any]:
    """Without the braces, at any depth."""
    if isinstance(node, c_ast.Compound):
        return [inner for each in node.block_items or () for inner in statements(each)]
    return [] if node is None or isinstance(node, c_ast.EmptyStatement) else [node]


@_remembered
def addends(node: Any) -> list[tuple[str, Any]]:
    """Of `a += b`, `a = a + b - c` or `a = b + a`: each sign, and what is added."""
    if node.op in ("+=", "-="):
        return [(node.op[0], node.rvalue)]
    found, rest = list[tuple[str, Any]](), node.rvalue
    while node.op == "=" and isinstance(rest, c_ast.BinaryOp) and rest.op in "+-" and _is_pure(node.lvalue):
        if are_alike(rest.left, node.lvalue):
            return [(rest.op, rest.right), *found]
        if rest.op == "+" and not found and are_alike(rest.right, node.lvalue):
            return [("+", rest.left)]
        found, rest = [(rest.op, rest.right), *found], rest.left
    return []


class Extreme(NamedTuple):
    """`target` becomes `assigned` if `compared` goes beyond it. The statements `between` come before the assignment."""

    role: Role
    target: Any
    compared: Any
    between: list[Any]
    assigned: Any


def _beyond(condition: Any, target: Any) -> tuple[Role, Any] | None:
    """What a comparison sets against the target, and which way it lies when that holds."""
    if isinstance(condition, c_ast.BinaryOp) and condition.op in ("<", "<=", ">", ">=") and _is_pure(target):
        low, high = (condition.left, condition.right) if "<" in condition.op else (condition.right, condition.left)
        if are_alike(low, target) or are_alike(high, target):
            return ("highest", high) if are_alike(low, target) else ("lowest", low)
    return None


@_remembered
def extreme(node: Any) -> Extreme | None:
    """Of `if (a < b) a = b;`, `a = MAX(a, b)` or `a = fmax(a, b)`."""
    if isinstance(node, c_ast.If):
        *between, last = statements(node.iftrue) or [None]
        if node.iffalse or not all(isinstance(each, c_ast.Assignment) and each.op == "=" for each in (*between, last)):
            return None
        found = _beyond(node.cond, last.lvalue)
        return found and Extreme(found[0], last.lvalue, found[1], between, last.rvalue)
    target, choice = node.lvalue, node.rvalue
    if node.op == "=" and called(choice) in ("fmax", "fmin") and len(pair := arguments(choice)) == 2:
        others = [each for each in pair if not are_alike(each, target)]
        role: Role = "highest" if called(choice) == "fmax" else "lowest"
        return Extreme(role, target, others[0], [], None) if len(others) == 1 else None
    if node.op == "=" and isinstance(choice, c_ast.TernaryOp) and (found := _beyond(choice.cond, target)):
        if are_alike(choice.iffalse, target):
            return Extreme(found[0], target, found[1], [], choice.iftrue)
        if are_alike(choice.iftrue, target):
            return Extreme("lowest" if found[0] == "highest" else "highest", target, found[1], [], choice.iffalse)
    return None


@_remembered
def counters(node: Any) -> list[tuple[Any, Any]]:
    """If an `if` reports an error, and does more: each variable that it tests and counts in, with its bound."""
    if not any(called(each) in PRINTS for inner in statements(node.iftrue) for each in nodes(inner)):
        return []
    found, waiting = [], [node.cond]
    while waiting:
        if isinstance(each := waiting.pop(), c_ast.ID | c_ast.StructRef):
            found.append((each, None))
        elif (
            isinstance(each, c_ast.BinaryOp)
            and each.op in ("<", "<=")
            and isinstance(each.left, c_ast.ID | c_ast.StructRef)
        ):
            found.append((each.left, each.right))
            waiting.append(each.right)
        elif isinstance(each, c_ast.BinaryOp | c_ast.UnaryOp) and not changed_by(each):
            waiting += each
    counted = list(filter(None, map(changed_by, nodes(node.iftrue))))
    found = [(each, bound) for each, bound in found if any(are_alike(each, other) for other in counted)]
    return [(each, bound) for each, bound in found if _is_pure(each) and (bound is None or _is_pure(bound))]


def variables(tree: Any) -> Iterator[Any]:
    """The names and members that an expression reads, if finding them has no effect."""
    if isinstance(tree, c_ast.ID | c_ast.StructRef | c_ast.ArrayRef):
        yield from [tree] * _is_pure(tree)
    else:
        yield from (found for child in (arguments(tree) if called(tree) else tree) for found in variables(child))


def keys(condition: Any) -> Iterator[Any]:
    """The variables that it matches with another value, as a cache does: by `a == b`, `a != b` or `fabs(a - b) < c`."""
    for node in (node for node in nodes(condition) if isinstance(node, c_ast.BinaryOp)):
        pair = node if node.op in ("==", "!=") else None
        if node.op in ("<", "<=", ">", ">=") and called(call := node.left):
            call = for_doubles(call) if called(call) == "__builtin_tgmath" else call
            pair = arguments(call)[0] if called(call) == "fabs" else None
        if (
            isinstance(pair, c_ast.BinaryOp)
            and pair.op in ("==", "!=", "-")
            and all(list(variables(each)) for each in pair)
        ):
            yield from (each for each in pair if each in variables(each))


def changes_to(function: Any, name: str) -> set[Role]:
    found = [
        each
        for each in nodes(function)
        if any(getattr(part, "name", "") == name for part in nodes(changed_by(each) or c_ast.Break()))
    ]
    return {"sum" if isinstance(each, c_ast.UnaryOp) or addends(each) else "scratch" for each in found}


class Warnings(NamedTuple):
    """An `if` that only prints, and counts that it has. `bounds` are its tests with `<` and `<=`."""

    changed: list[Any]
    bounds: list[Any]


def _only_counts(node: Any) -> bool:
    return (
        isinstance(node, c_ast.UnaryOp)
        or isinstance(node.rvalue, c_ast.Constant)
        or all(isinstance(term, c_ast.Constant) for _, term in addends(node) or [("", None)])
    )


@_remembered
def warnings(node: Any) -> Warnings | None:
    changes, waiting, tested, prints = list[Any](), [node], list[Any](), False
    while waiting:
        if isinstance(each := waiting.pop(), c_ast.If):
            tested += nodes(each.cond)
            waiting += statements(each.iftrue) + statements(each.iffalse)
        elif called(each) in PRINTS:
            prints = True
        elif changed_by(each) is not None and any(are_alike(changed_by(each), other) for other in tested):
            changes.append(each)
        else:
            return None
    changes += [each for each in tested if changed_by(each)]
    calls = {called(each) for each in tested if isinstance(each, c_ast.FuncCall)} - {"fabs", "abs"}
    if not prints or calls or not all(map(_only_counts, changes)):
        return None
    comparisons = [each for each in tested if isinstance(each, c_ast.BinaryOp) and each.op in ("<", "<=")]
    return Warnings(list(map(changed_by, changes)), comparisons)


def limits(condition: Any, counter: Any) -> bool:
    """Whether it tests the counter only to stop: as in `n < 10`, `n++ < 10`, `!n`, `n == 0` or `!(n & 4)`."""
    if isinstance(condition, c_ast.BinaryOp) and condition.op == "&&":
        return limits(condition.left, counter) and limits(condition.right, counter)
    if not any(each is counter for each in nodes(condition)):
        return True
    is_zero = getattr(condition, "op", "") == "==" and getattr(condition.right, "value", "") == "0"
    if getattr(condition, "op", "") not in ("<", "<=", "!") and not is_zero:
        return False
    inner = condition.expr if condition.op == "!" else condition.left
    return counter in (inner, changed_by(inner), inner.left if getattr(inner, "op", "") == "&" else None)
