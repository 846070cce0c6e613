"""The pairs of arguments that would make items race if they overlapped in memory. A launch tests those pairs."""

from functools import cache
from itertools import groupby, product

from outboard.compiler.analysis.aliasing import Origins, array_of, shared_accesses
from outboard.compiler.analysis.dependence import Dependence, owns_axes
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.messages import Hazard

_MOST_PAIRS = 64  # of accesses; past that, two arguments are not proved safe as one


def hazards(kernel: ir.Kernel) -> list[Hazard]:
    origins = Origins(kernel.body)
    positions: dict[ir.Operand, int] = {parameter: k for k, parameter in enumerate(kernel.parameters)}
    ranges, found = cache(lambda: Ranges(kernel)), dict[tuple[int, int], Hazard]()
    runs = groupby(kernel.parameters, lambda parameter: parameter.is_extent)
    shapes: set[tuple[ir.Operand, ...]] = {(), *(tuple(run) for are_extents, run in runs if are_extents)}
    for loop in (node for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel)):
        groups = shared_accesses(loop, origins).values()
        dependence = cache(lambda loop=loop: Dependence(ranges(), loop, Invariance(loop)))
        for written, other in product(groups, groups):
            writes = [access for access in written if not isinstance(access, ir.Load)]
            if not writes or all(isinstance(access, ir.Atomic) for access in (*writes, *other)):
                continue
            sides = ([positions[o] for o in origins.blocks(g[0].args[0]) if o in positions] for g in (written, other))
            if not (pairs := sorted((first, second) for first, second in product(*sides) if first != second)):
                continue
            is_safe = _index_alike(array_of(writes[0]), array_of(other[0]), shapes) and (
                owns_axes(loop, writes + other)
                or len(writes) * len(other) <= _MOST_PAIRS
                and all(dependence().apart(write, other, may_assume=False) == [] for write in writes)
            )
            for pair in pairs:
                if pair not in found or (found[pair].may_coincide and not is_safe):
                    found[pair] = Hazard(*pair, is_safe, str(writes[0].place))
    return list(found.values())


def _index_alike(first: ir.Array, second: ir.Array, shapes: set[tuple[ir.Operand, ...]]) -> bool:
    """Whether equal indices would mean one element, if the arguments, which have `shapes`, were the same view."""
    return first.rank == second.rank and shapes.issuperset([first.shape, second.shape])
