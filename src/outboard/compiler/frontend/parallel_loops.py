"""`ob.parallel`, `ob.teams` and `ob.lanes`."""

import ast

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.frontend import expressions, flow, reductions, serial_loops, statements
from outboard.compiler.frontend.conversions import as_index
from outboard.compiler.frontend.state import Frame, Team
from outboard.compiler.frontend.syntax import assigned_in
from outboard.compiler.frontend.tiles import emit_tiled
from outboard.compiler.frontend.values import NONE, Record, Unset, View, integer
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ONE
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.scalars import I64, POINTER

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
        with expressions.at(frame, node.iter):
            raise Refusal(f"`ob.{kind}` cannot run {where}", _MISPLACED.get((kind, unit.level), "Use `range` here."))
    extents, tile = _extents_and_tile(node.iter, kind, frame)
    outside = dict(frame.bindings)
    reduced = reductions.open_all(node, frame)
    loop = ir.Parallel(kind=kind, args=tuple(extents), bodies=([],), indices=[])
    loop.indices = [ir.Parameter(type=I64) for _ in extents]  # made after the loop, as all that belongs to its items
    loop.reductions = [reducing.reduction for reducing in reduced.values()]
    own = [name for name in assigned_in([node]) if name not in reduced]
    frame.bindings = {name: value for name, value in outside.items() if name not in own} | reduced
    if kind == "teams":
        loop.scratch = ir.Parameter(type=POINTER)
        unit.team = Team(loop)
    unit.loops.append(loop)
    with (
        b.inside(loop.bodies[0]),
        flow.block(frame, "continue") as continues,
        serial_loops.targets(frame, None, continues),
    ):
        indices = tuple(map(integer, loop.indices))
        statements.bind(node.target, indices[0] if len(indices) == 1 else Record(tuple, indices), frame)
        statements.run(node.body, frame)
    unit.loops.pop()
    if kind == "teams" and unit.team:
        b.body += unit.team.prologue.body
        loop.args += (unit.team.scratch_bytes,)
        unit.team = None
    if tile:
        emit_tiled(b, loop, tile)
    else:
        b.emit(loop)
    frame.bindings, frame.reachable = outside, True
    for name in own:
        frame.first_types.pop(name, None)
        advice = "Store it in an array, or give it a value before the loop and reduce into it."
        outside[name] = Unset(
            f"`{name}` belongs to the items of the loop on line {node.lineno}, which has ended", advice
        )
    outside.update((name, reductions.close(b, reducing, outside[name])) for name, reducing in reduced.items())


def _extents_and_tile(call: ast.expr, kind: str, frame: Frame) -> tuple[list[Operand], list[Operand]]:
    assert isinstance(call, ast.Call)
    b, tiles = frame.builder, [word.value for word in call.keywords if word.arg == "tile" and kind == "parallel"]
    plain = ast.copy_location(ast.Call(call.func, call.args, call.keywords * (len(call.keywords) > len(tiles))), call)
    extents = [b.op("max", extent, 0) for extent in serial_loops.integer_arguments(plain, frame, "an extent")]
    if not tiles or (tile := expressions.evaluate(tiles[0], frame)) == NONE:
        return extents, []
    with expressions.at(frame, tiles[0]):
        sides = tile.items if isinstance(tile, Record) and tile.is_sequence else (tile,)
        if len(sides) != len(extents):
            raise Refusal(f"this loop has {len(extents)} extents, so its tile needs {len(extents)} sides")
        return extents, [b.op("max", as_index(b, side, "a tile's side"), 1) for side in sides]


def refuse_shared_update(frame: Frame, element: View) -> None:
    """Refuse `a[k] += ...` where it is plain that several items do it to the same element."""
    unit = frame.unit
    if not unit.loops or frame.builder.body is not unit.loops[-1].bodies[0] or element.private:
        return
    loop = unit.loops[-1]
    if any(isinstance(node, ir.Exit) for node in ir.walk(loop.bodies[0])):
        return
    sources = _sources([element.offset, *element.pointers], loop.serial)
    if sources <= set(loop.indices):
        unused = [extent for index, extent in zip(loop.indices, loop.extents, strict=True) if index not in sources]
        if any(extent != ONE for extent in unused):
            advice = (
                "Use `ob.atomic_add(array, index, value)`, or reduce into a variable and store that after the loop."
            )
            raise Refusal("many items of this loop would update the same element at once", advice)


def _sources(values: list[Operand], since: int) -> set[ir.Node]:
    """The nodes made since a serial, other than Ops, that `values` are computed from."""
    seen: set[ir.Node] = set()
    while values:
        value = values.pop()
        if isinstance(value, ir.Node) and value.serial > since and value not in seen:
            seen.add(value)
            values += value.args if isinstance(value, ir.Op) else ()
    return {node for node in seen if not isinstance(node, ir.Op)}
