"""Facts about Python's syntax tree, and what to say of the parts that kernels cannot use."""

import ast
from collections.abc import Iterable, Iterator

from outboard.compiler.diagnostics import Refusal

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip

_SMALL_ARRAY = "Use a tuple, or `ob.local(shape, dtype)` to change its items."
_REPORT = "Record the problem in an array, and check that after the launch."
_FUNC = "Define an `@ob.func` outside the kernel."
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.List: ("a list", _SMALL_ARRAY),
    ast.ListComp: ("a list comprehension", _SMALL_ARRAY),
    ast.Set: ("a set", _SMALL_ARRAY),
    ast.SetComp: ("a set comprehension", _SMALL_ARRAY),
    ast.Dict: ("a dict", "Use an `@ob.struct`."),
    ast.DictComp: ("a dict comprehension", "Use an `@ob.struct`."),
    ast.GeneratorExp: ("a generator outside `tuple`, `sum`, `min` and `max`", "Write a `for` statement."),
    ast.JoinedStr: ("a string", "A kernel computes only on numbers."),
    ast.Lambda: ("`lambda`", _FUNC),
    ast.FunctionDef: ("a nested `def`", _FUNC),
    ast.ClassDef: ("`class`", "Define an `@ob.struct` outside the kernel."),
    ast.NamedExpr: ("`:=`", "Assign in a statement of its own."),
    ast.Raise: ("`raise`", _REPORT),
    ast.Assert: ("`assert`", _REPORT),
    ast.Try: ("`try`", "Nothing in a kernel raises: test the condition with `if`."),
    ast.Import: ("`import`", "Import at the top of the file."),
    ast.ImportFrom: ("`import`", "Import at the top of the file."),
    ast.Global: ("`global`", "Return the value, or store it in an array."),
    ast.Nonlocal: ("`nonlocal`", "Return the value, or store it in an array."),
    ast.Delete: ("`del`", "Leave it out."),
    ast.Match: ("`match`", "Use `if` and `elif`."),
    ast.Starred: ("`*` here", "Name each item."),
}


def unsupported(node: ast.AST) -> Refusal:
    what, advice = _UNSUPPORTED.get(type(node), (f"`{type(node).__name__.lower()}`", "See docs/language.md."))
    return Refusal(f"{what} is not part of the kernel language", advice)


def span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def statements_in(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.For | ast.While):
            yield from statements_in(statement.body + statement.orelse)


def targets_of(statement: ast.stmt) -> list[ast.Name]:
    """The variables that one statement itself assigns."""
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return [name for target in targets for name in _names_in(target)]


def _names_in(target: ast.expr | None) -> list[ast.Name]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for item in target.elts for name in _names_in(item)]
    return [target] if isinstance(target, ast.Name) else []


def assigned_in(body: Iterable[ast.stmt]) -> list[str]:
    return list({name.id: None for statement in statements_in(body) for name in targets_of(statement)})


def as_nested_ranges(node: ast.For) -> ast.For:
    """`for i, j in f(n, m)`, as `for i in range(n): for j in range(m)`."""
    assert isinstance(node.iter, ast.Call)
    targets = node.target.elts if isinstance(node.target, ast.Tuple) else [node.target]
    body = node.body
    for target, extent in zip(targets[::-1], node.iter.args[::-1], strict=True):
        loop = ast.For(target, ast.Call(ast.Name("range", ast.Load()), [extent], []), body, [])
        body = [ast.fix_missing_locations(ast.copy_location(loop, target))]
    return loop
