"""The pairs of arguments that would make items race if they overlapped in memory. A launch tests those pairs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from outboard.compiler.analysis.aliasing import Origins, array_of, shared_accesses
from outboard.compiler.analysis.dependence import Dependence, owns_axes
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.messages import Hazard

_MOST_PAIRS = 64  # of accesses; past that, two arguments are not proved safe as one


def hazards(
    kernel: ir.Kernel, shapes: Collection[tuple[ir.Operand, ...]], assumed: Sequence[Hazard] = ()
) -> list[Hazard]:
    """`shapes` are the arguments'. The front end has `assumed` that some pairs lie apart."""
    origins = Origins(kernel.body)
    positions: dict[ir.Operand, int] = {parameter: k for k, parameter in enumerate(kernel.parameters)}
    ranges, found = cache(lambda: Ranges(kernel)), dict[tuple[int, int], Hazard]()
    uses = cache(lambda: _uses(kernel.body, origins, positions))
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
                    found[pair] = Hazard(*pair, is_safe, _is_read_first(*pair, uses()), str(writes[0].place))
    for hazard in assumed:
        pair = hazard.written, hazard.other
        is_stricter = pair not in found or found[pair].may_coincide and not hazard.may_coincide
        if is_stricter and any(use.is_write for use in uses()[hazard.written]):
            found[pair] = hazard._replace(may_copy=_is_read_first(*pair, uses()))
    return list(found.values())


class _Use(NamedTuple):
    """`when` is its place in the text. All that a serial loop holds happens at once, since it may come again."""

    when: int
    is_write: bool


def _uses(body: ir.Body, origins: Origins, positions: dict[ir.Operand, int]) -> dict[int, list[_Use]]:
    found: dict[int, list[_Use]] = defaultdict(list)
    times: dict[ir.Node, int] = {}
    for number, node in enumerate(ir.walk(body)):
        if node not in times:
            times.update(dict.fromkeys(ir.walk([node]) if isinstance(node, ir.For | ir.Loop) else [node], number))
        if isinstance(node, ir.Access) and not isinstance(node, ir.Prefetch):
            for origin in positions.keys() & origins.blocks(node.args[0]):
                found[positions[origin]].append(_Use(times[node], not isinstance(node, ir.Load)))
        elif isinstance(node, ir.Call | ir.Return):
            for origin in positions.keys() & origins.behind(node.args):
                found[positions[origin]].append(_Use(times[node], False))
    return found


def _is_read_first(written: int, other: int, uses: dict[int, list[_Use]]) -> bool:
    """Whether `other` is only read, and never by code that should see a write to `written`."""
    first_write = min(use.when for use in uses[written] if use.is_write)
    return all(not use.is_write and use.when < first_write for use in uses[other])


def _index_alike(first: ir.Array, second: ir.Array, shapes: Collection[tuple[ir.Operand, ...]]) -> bool:
    """Whether equal indices would mean one element, if the arguments, which have `shapes`, were the same view."""
    return first.rank == second.rank and first.shape in shapes and second.shape in shapes
