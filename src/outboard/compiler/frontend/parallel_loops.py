"""`ob.parallel`, `ob.teams` and `ob.lanes`."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import (
    assignment,
    conditions,
    flow,
    iterables,
    memory,
    reductions,
    walk,
)
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.state import Frame, Team
from outboard.compiler.frontend.syntax import assigned_in, names_read, span
from outboard.compiler.frontend.tiles import emit_tiled
from outboard.compiler.frontend.values import NONE, Record, Unset, integer
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64, POINTER

_MOST_BYTES_OF_AN_ITEM = 2**28  # as a team, which takes room for every array that it might make
_KEYWORDS = {"parallel": ("tile", "uneven"), "lanes": ("uneven",), "teams": ()}
_START_AND_STOP = "Write `ob.{0}(stop - start)` and add `start` inside; for two indices, `for i, j in ob.{0}(n, m)`."
_MISPLACED = {
    ("lanes", "kernel"): "Put it inside `for ... in ob.teams(n)`, or use `ob.parallel`.",
    ("lanes", "parallel"): "Make the outer loop `ob.teams`, or this one `range`.",
    ("lanes", "lanes"): "Use `ob.lanes(n, m)` for both extents, or `range` for the inner one.",
    ("parallel", "teams"): "Use `ob.lanes` inside a team.",
    ("parallel", "parallel"): "Use `ob.parallel(n, m)` for both extents, or `range` for the inner one.",
}


def translate(node: ast.For, kind: str, frame: Frame) -> None:
    unit, b = frame.unit, frame.builder
    if unit.level != ("teams" if kind == "lanes" else "kernel"):
        where = "outside a team" if unit.level == "kernel" else f"inside `ob.{unit.level}`"
        with walk.at(frame, node.iter):
            raise Refusal(f"`ob.{kind}` cannot run {where}", _MISPLACED.get((kind, unit.level), "Use `range` here."))
    with walk.at(frame, node.iter):
        _refuse_start_and_stop(node, kind)
    extents, tile = _extents_and_tile(node.iter, kind, frame)
    reduced = reductions.open_all(node, frame)
    outside = dict(frame.bindings)
    shared = flow.changed_in_place(node, frame) | set(reduced)
    own = frame.slots.item_names[span(node)] = [name for name in assigned_in([node]) if name not in shared]
    inside = {name: value for name, value in outside.items() if name not in own} | reduced
    unit.too_large, known = set(), len(unit.layouts)

    def loop_of(run_as: str) -> ir.Parallel:
        frame.bindings, frame.reachable = dict(inside), True
        return _loop(node, run_as, kind, extents, [reducing.reduction for reducing in reduced.values()], frame)

    loop = loop_of(kind)
    if tile:
        emit_tiled(b, loop, tile)
    elif kind == "parallel" and unit.too_large and len(unit.layouts) == known:  # else this attempt is not the last
        _emit_beside_teams(loop, partial(loop_of, "teams"), frame)
    else:
        b.emit(loop)
    frame.bindings, frame.reachable = outside, True
    for name in own:
        advice = "Store it in an array, or give it a value before the loop and reduce into it."
        outside[name] = Unset(
            f"`{name}` belongs to the items of the loop on line {node.lineno}, which has ended", advice
        )
    outside.update((name, reductions.close(b, reducing, outside[name])) for name, reducing in reduced.items())


def _loop(
    node: ast.For, kind: str, written_as: str, extents: list[Operand], reduced: list[ir.Reduction], frame: Frame
) -> ir.Parallel:
    """It is not yet emitted, but what must come before it is."""
    unit, b = frame.unit, frame.builder
    is_uneven = kind != "teams" and _is_uneven(node.iter, frame)
    loop = ir.Parallel(kind=kind, args=tuple(extents), bodies=([],), indices=[], reductions=reduced, uneven=is_uneven)
    names = [getattr(name, "id", "") for name in getattr(node.target, "elts", [node.target])] + [""] * len(extents)
    loop.indices = [ir.Parameter(type=I64, name=name) for name in names[: len(extents)]]  # later than the loop
    if kind == "teams":
        loop.scratch = ir.Parameter(type=POINTER)
        unit.team = Team(loop, is_item=written_as == "parallel")
    unit.loops.append(loop)
    with (
        b.inside(loop.bodies[0]),
        flow.block(frame, "continue", merge=False) as continues,
        flow.destinations(frame, None, continues),
    ):
        indices = tuple(map(integer, loop.indices))
        assignment.bind(node.target, indices[0] if len(indices) == 1 else Record(tuple, indices), frame)
        with _suspecting_start_and_stop(node, kind, len(extents)):
            walk.run(node.body, frame)
    unit.loops.pop()
    if kind == "teams" and unit.team:
        b.body += unit.team.prologue.body
        loop.args += (unit.team.scratch_bytes,)
        unit.team = None
    return loop


def _emit_beside_teams(loop: ir.Parallel, as_teams: Callable[[], ir.Parallel], frame: Frame) -> None:
    """Items whose new arrays prove too large for them run as teams, where those can do the same."""
    b, before, restore, sizing = frame.builder, Team(loop), flow.restorer(frame), list[ir.Node]()
    cases = list(_too_large(loop.bodies[0], flow.YES, before, frame.unit.too_large))
    try:
        with b.inside(sizing):
            teams = as_teams() if cases else None
    except Refusal:
        restore()
        teams = None
    if teams:
        b.body += before.prologue.body + sizing
        is_large, fits = reduce(partial(b.op, ops.OR), cases), b.op(ops.LE, teams.args[-1], _MOST_BYTES_OF_AN_ITEM)
        loop.place = teams.place = b.place
        b.emit(ir.If(args=(b.op(ops.AND, is_large, fits),), bodies=([teams], [loop])))
    else:
        b.emit(loop)


def _too_large(body: ir.Body, may_run: Operand, before: Team, conditions: set[Operand]) -> Iterator[Operand]:
    """For each array, whether it is too large and an item may come to make it, as far as that is known `before`."""
    op = before.prologue.op
    for node in body:
        if not (isinstance(node, ir.If) and memory.is_known_before(before, node.args[0])):
            yield from (case for inner in node.bodies for case in _too_large(inner, may_run, before, conditions))
            continue
        holds = memory.before_team(before, node.args[0], {})
        sides = op(ops.AND, may_run, holds), op(ops.AND, may_run, op(ops.NOT, holds))
        if node.args[0] in conditions:
            yield sides[0]
        for inner, own, other in zip(node.bodies, sides, sides[::-1], strict=True):
            yield from _too_large(inner, own, before, conditions)
            may_run = other if inner and isinstance(inner[-1], ir.Exit) else may_run


def _extents_and_tile(call: ast.expr, kind: str, frame: Frame) -> tuple[list[Operand], list[Operand]]:
    assert isinstance(call, ast.Call)
    b, tiles = frame.builder, [word.value for word in call.keywords if word.arg == "tile" and kind == "parallel"]
    others = [word for word in call.keywords if word.arg not in _KEYWORDS[kind]]
    plain = ast.copy_location(ast.Call(call.func, call.args, others), call)
    extents = [b.op(ops.MAX, extent, 0) for extent in iterables.integer_arguments(plain, frame, "an extent")]
    if not tiles or (tile := walk.evaluate(tiles[0], frame)) == NONE:
        return extents, []
    with walk.at(frame, tiles[0]):
        sides = tile.items if isinstance(tile, Record) and tile.is_sequence else (tile,)
        if len(sides) != len(extents):
            raise Refusal(f"this loop has {len(extents)} extents, so its tile needs {len(extents)} sides")
        return extents, [b.op(ops.MAX, as_index(b, side, "a tile's side"), 1) for side in sides]


def _is_uneven(call: ast.expr, frame: Frame) -> bool:
    assert isinstance(call, ast.Call)
    for word in (word for word in call.keywords if word.arg == "uneven"):
        with walk.at(frame, word.value):
            if not isinstance(hint := conditions.condition(word.value, frame), Const):
                raise Refusal("`uneven` must be known at compile time", "Write `True` or `False`.")
            if hint.value and len(call.args) > 1:
                raise Refusal("`uneven` is for a loop with one extent", "Loop over their product, and use `divmod`.")
        return bool(hint.value)
    return False


def _refuse_start_and_stop(node: ast.For, kind: str) -> None:
    """`prange(0, n)` and `range(1, n)` are easily renamed, and would run other items without a word."""
    assert isinstance(node.iter, ast.Call)
    if len(node.iter.args) < 2 or any(isinstance(arg, ast.Starred) for arg in node.iter.args):
        return
    literal = first.value if isinstance(first := node.iter.args[0], ast.Constant) else None
    is_one_index = isinstance(node.target, ast.Name) and (literal == 1 or node.target.id not in names_read(*node.body))
    if literal == 0 or is_one_index:
        raise Refusal(
            f"`ob.{kind}` takes an extent for each index, not a start and a stop", _START_AND_STOP.format(kind)
        )


@contextmanager
def _suspecting_start_and_stop(node: ast.For, kind: str, rank: int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if (
            isinstance(node.target, ast.Name)
            and rank > 1
            and ("tuple" in refusal.reason or "indices" in refusal.reason)
        ):
            refusal.advice = f"`{node.target.id}` is a tuple of {rank} indices. {_START_AND_STOP.format(kind)}"
        raise
