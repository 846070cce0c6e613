"""Refuses a parallel loop in which one item provably depends on another. It changes nothing.

Assumes simplified IR that still has its arrays.

    parallel i < n { a[i + 1] = a[i] }      is a CompileError
"""

from outboard.compiler.analysis.aliasing import Origins, array_of
from outboard.compiler.analysis.races import DataRace, Path, find_race
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.ir import nodes as ir


def refuse_races(kernel: ir.Kernel) -> ir.Kernel:
    origins = Origins(kernel.body)

    def search(body: ir.Body, around: Path) -> None:
        for node in body:
            if isinstance(node, ir.Parallel) and (race := find_race(node, around, origins)):
                raise _refusal(race, node)
            for side, inner in enumerate(node.bodies):
                search(inner, [*around, (node, side)])

    search(kernel.body, [])
    return kernel


def _refusal(race: DataRace, loop: ir.Parallel) -> Refusal:
    who, name = "team" if loop.kind == "teams" else "item", array_of(race.write).name
    verb = "reads" if isinstance(race.other, ir.Load) else "updates"
    reason = (
        f"one {who} writes an element of `{name}` that another {verb} at {race.other.place}, and {who}s have no order"
    )
    advice = (
        "Write into a second array, or use `range` if each step needs the one before. For running totals there is "
        "`ob.scan`, `a[k] = max(a[k], v)` keeps a largest value, and `k = ob.atomic_add(count, 0, 1)` takes a place."
    )
    return Refusal(reason, advice, race.write.place)
