"""An array expression with several uses. It stays fused if they all end in one loop, or if it costs next to nothing.

Otherwise it is computed into memory just before the first loop that needs it, and all its uses read that.
"""

from dataclasses import replace

from outboard.compiler.frontend import walk
from outboard.compiler.frontend.state import KernelUnit
from outboard.compiler.frontend.values import ArrayView, Lazy, Shared, Term
from outboard.compiler.frontend.whole import lazy

_SHALLOW = 3  # operations


def in_memory(unit: KernelUnit, term: Term) -> Term:
    """The one array that all uses stand for, if `term` is such a use; else `term`."""
    if not (isinstance(term, Lazy) and term.is_use is term.at):
        return term
    ((shared, _),) = term.uses
    return _computed(unit, shared)


def _computed(unit: KernelUnit, shared: Shared) -> ArrayView:
    if shared.view is None:
        found = walk.forced(shared.value, unit)
        assert isinstance(found, ArrayView)
        shared.view, shared.value = found, lazy.of(unit, found)
    return shared.view


def settled(unit: KernelUnit, *parts: Lazy) -> list[Lazy]:
    """Call it before making a loop over `parts`. They come back with nothing left to decide."""
    uses = {use for part in parts for use in part.uses}
    while uses:
        shared = max((owner for owner, _ in uses), key=lambda owner: owner.serial)
        own = {use for use in uses if use[0] is shared}
        if (len(own) < shared.count or shared.is_rearranged) and not _is_cheap(shared.value):
            _computed(unit, shared)
        for inner, _ in shared.value.uses:
            inner.is_rearranged |= shared.is_rearranged
        uses = uses - own | shared.value.uses
    return [replace(part, uses=frozenset(), is_use=None) for part in parts]


def _is_cheap(x: Lazy) -> bool:
    whole = sum(lazy.rank(source.view.shape) >= lazy.rank(x.shape) for source in x.sources)
    return not (x.is_heavy or x.is_folded) and x.depth <= _SHALLOW and whole <= 1
