"""Compiles an item's array statements for the short extents of the call at hand, so that they work in registers."""

from outboard.compiler.frontend.state import Translation
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Const, Operand

SHORT = 8
_SHORT_STRIDE = SHORT * SHORT


def ask_for_constant(unit: Translation, extent: Operand) -> None:
    """The next attempt has one, if the extent comes only from short axes of arguments. Their short strides go along."""
    if unit.level not in ("parallel", "lanes") or isinstance(extent, Const) or not unit.layouts.words:
        return
    places = {word: (number, k) for number, words in enumerate(unit.arrays) for k, word in enumerate(words)}
    seen, waiting, wanted = set[Operand](), [extent], list[tuple[int, int]]()
    while waiting:
        if (value := waiting.pop()) in seen or isinstance(value, Const):
            continue
        seen.add(value)
        if isinstance(value, ir.Op):
            waiting += (arg for arg in value.args if isinstance(arg, ir.Node))
        elif isinstance(value, ir.Parameter) and value.is_extent:
            wanted.append(places[value])
        else:
            return
    words = unit.layouts.words
    if all(0 < words[number][k] <= SHORT for number, k in wanted):
        for number, k in wanted:
            rank = sum(getattr(word, "is_extent", False) for word in unit.arrays[number])
            strides = range(len(words[number]) - rank, len(words[number]))
            for own in (k, *(place for place in strides if abs(words[number][place]) <= _SHORT_STRIDE)):
                unit.layouts.pinned[number, own] = words[number][own]
