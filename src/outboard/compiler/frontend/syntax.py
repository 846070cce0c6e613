"""Facts about Python's syntax tree, and what to say of the parts that kernels cannot use."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TypeGuard

from outboard.compiler.diagnostics import Refusal

Span = tuple[int | None, ...]
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip

_SMALL_ARRAY = "Use a tuple, or fill an array from `np.empty` or `ob.local`."
_FUNC = "Define an `@ob.func` outside the kernel."
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.List: ("a list", _SMALL_ARRAY),
    ast.ListComp: ("a list comprehension", _SMALL_ARRAY),
    ast.Set: ("a set", _SMALL_ARRAY),
    ast.SetComp: ("a set comprehension", _SMALL_ARRAY),
    ast.Dict: ("a dict", "Use an `@ob.struct`."),
    ast.DictComp: ("a dict comprehension", "Use an `@ob.struct`."),
    ast.GeneratorExp: ("a generator outside `tuple`, `sum`, `min` and `max`", "Write a `for` statement."),
    ast.JoinedStr: ("a string", "A kernel computes only on numbers; `print`, `assert` and `raise` take text."),
    ast.Lambda: ("`lambda`", _FUNC),
    ast.FunctionDef: ("a nested `def`", _FUNC),
    ast.ClassDef: ("`class`", "Define an `@ob.struct` outside the kernel."),
    ast.NamedExpr: ("`:=`", "Assign in a statement of its own."),
    ast.Try: ("`try`", "An error ends the launch: test the condition with `if`."),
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


def span(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def statements_in(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.For | ast.While):
            yield from statements_in(statement.body + statement.orelse)
        elif isinstance(statement, ast.With):
            yield from statements_in(statement.body)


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


def only_augmented(body: Iterable[ast.stmt]) -> set[str]:
    """The variables that are assigned by nothing but `+=` and its kin. An array among them stays the same array."""
    statements = list(statements_in(body))
    rebound = assigned_in(
        each for each in statements if not isinstance(each, ast.AugAssign | ast.If | ast.For | ast.While | ast.With)
    )
    indices = (name.id for each in statements if isinstance(each, ast.For) for name in targets_of(each))
    return set(assigned_in(statements)).difference(rebound, indices)


def is_assigned_around(name: ast.Name, body: list[ast.stmt]) -> bool:
    """Whether some loop that holds a name also assigns it."""
    loops = (statement for statement in statements_in(body) if isinstance(statement, ast.For | ast.While))
    return any(name.id in assigned_in(loop.body) and name in ast.walk(loop) for loop in loops)


def names_read(*nodes: ast.AST) -> set[str]:
    return {n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def is_only_reused(name: str, body: list[ast.stmt]) -> bool:
    """Whether a body reads a name, and each time finds what it has itself assigned."""

    def is_assigned_after(statements: list[ast.stmt]) -> bool | None:
        """None if it may be read before."""
        for statement in statements:
            inner = [getattr(statement, field, []) for field in ("body", "orelse")]
            header = [part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt)]
            is_target = any(target.id == name for target in targets_of(statement))
            sides = list(map(is_assigned_after, inner))
            if name in names_read(*header) or (is_target and isinstance(statement, ast.AugAssign)) or None in sides:
                return None
            if (is_target and getattr(statement, "value", None)) or (isinstance(statement, ast.If) and all(sides)):
                return True
        return False

    return is_assigned_after(body) is not None and name in names_read(*body)


def _is_extremum(node: ast.expr) -> TypeGuard[ast.Call]:
    match node:
        case ast.Call(ast.Name("min" | "max") | ast.Attribute(attr="minimum" | "maximum"), _, []):
            return True
    return False


def fed_back(body: list[ast.stmt]) -> dict[str, bool]:
    """The variables that a loop's body computes from themselves, each with whether it does more than choose a value."""
    chosen: dict[str, set[str]] = defaultdict(set)  # the names that each may become a copy of
    sources: dict[str, set[str]] = defaultdict(set)

    def choices(value: ast.expr) -> set[str]:
        options = (
            value.args if _is_extremum(value) else [value.body, value.orelse] if isinstance(value, ast.IfExp) else []
        )
        return {value.id} if isinstance(value, ast.Name) else set().union(*map(choices, options))

    def note(target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            for pair in zip(target.elts, value.elts, strict=True):
                note(*pair)
            return
        for name in _names_in(target):
            chosen[name.id] |= choices(value)
            sources[name.id] |= names_read(value) - choices(value)

    for statement in statements_in(body):
        if isinstance(statement, ast.AugAssign):
            note(
                statement.target,
                ast.BinOp(ast.Name(getattr(statement.target, "id", ""), ast.Load()), statement.op, statement.value),
            )
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                note(target, statement.value)
    found = {}
    for name in list(chosen):
        reached, pending = set[tuple[str, bool]](), [(name, False)]
        while pending:
            here, is_computed = pending.pop()
            steps = {(other, is_computed) for other in chosen[here]} | {(other, True) for other in sources[here]}
            pending += steps - reached
            reached |= steps
        if (name, True) in reached or (name, False) in reached:
            found[name] = (name, True) in reached
    return found


_KINDS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "+", ast.Mult: "*", ast.Div: "*", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip


def _is_fma(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and len(node.args) == 3 and ast.unparse(node.func).rpartition(".")[2] == "fma"


def _kind(node: ast.expr) -> str | None:
    """Operations of one kind may be done in any order."""
    if isinstance(node, ast.BinOp | ast.BoolOp):
        return _KINDS.get(type(node.op))
    if _is_fma(node):
        return "+"
    return ast.unparse(node.func).rpartition(".")[2][:3] if _is_extremum(node) else None


def _terms(node: ast.expr, kind: str | None) -> list[ast.expr]:
    """What operations of one kind combine, without what they subtract or divide by."""
    match node if kind and _kind(node) == kind else None:
        case ast.BinOp(left, ast.Sub() | ast.Div()) | ast.BoolOp(_, [left, *_]):
            return _terms(left, kind)
        case ast.BinOp(left, _, right):
            return _terms(left, kind) + _terms(right, kind)
        case ast.Call(_, args) if kind == "+":
            return _terms(args[2], kind)
        case ast.Call(_, args):
            return [term for arg in args for term in _terms(arg, kind)]
    return [node]


def steps_to_field(node: ast.expr) -> list[ast.Attribute | ast.Subscript]:
    """Each step of `a.b[i].c[k]`, first to last; none unless an attribute follows an index, as a field does."""
    steps: list[ast.Attribute | ast.Subscript] = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        steps, node = [node, *steps], node.value
    return steps if (ast.Subscript, ast.Attribute) in pairwise(map(type, steps)) else []


def updated_operand(node: ast.Assign) -> ast.expr | None:
    """The second `a[k]` of `a[k] = a[k] + v`, `a[k] = v * a[k] / w`, `a[k] = max(a[k], v)` and the like."""
    value, target = node.value, node.targets[0]
    if len(node.targets) > 1 or not (isinstance(target, ast.Subscript) or steps_to_field(target)):
        return None
    elements = [term for term in _terms(value, _kind(value)) if type(term) is type(target) and term is not value]
    return next((term for term in elements if ast.unparse(term) == ast.unparse(target)), None)


def is_for_debugging(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name("print" | "breakpoint") | ast.Attribute(attr="set_trace"))):
            return True
        case ast.Import([ast.alias("pdb" | "ipdb")]):
            return True
    return False


def leaves_loop(body: list[ast.stmt]) -> ast.stmt | None:
    """A `break` or a `return` that would end the loop with this body."""
    inner = {each for loop in statements_in(body) if isinstance(loop, ast.For | ast.While) for each in ast.walk(loop)}
    jumps = (each for each in statements_in(body) if isinstance(each, ast.Break | ast.Return))
    return next((each for each in jumps if isinstance(each, ast.Return) or each not in inner), None)


@lru_cache(maxsize=256)
def as_nested_loops(node: ast.For, extents: tuple[str, ...]) -> ast.For:
    """`for i, j in f(...)`, as `for i in f(n): for j in f(m)`. `extents` are the names of n and m."""
    assert isinstance(node.iter, ast.Call)
    targets, body = getattr(node.target, "elts", [node.target]), node.body
    if len(targets) != len(extents):
        targets = [ast.Name(f"index to {name}", ast.Store()) for name in extents]
        indices: list[ast.expr] = [ast.Name(target.id, ast.Load()) for target in targets]
        value = ast.Tuple(indices, ast.Load()) if indices[1:] else indices[0]
        body = [ast.copy_location(ast.Assign([node.target], value), node.target), *body]
    for target, extent in zip(targets[::-1], extents[::-1], strict=True):
        loop = ast.For(target, ast.Call(node.iter.func, [ast.Name(extent, ast.Load())], []), body, [])
        body = [ast.fix_missing_locations(ast.copy_location(loop, node))]
    return loop
