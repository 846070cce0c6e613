"""One cell for several, where paths meet."""

from collections.abc import Sequence

from outboard.neutron.translate import arithmetic
from outboard.neutron.translate.datatypes import ADDRESS
from outboard.neutron.translate.pointers import Pointers
from outboard.neutron.translate.residual import Let, Move, Writer
from outboard.neutron.translate.values import (
    ZERO,
    Cell,
    Data,
    Known,
    Name,
    Number,
    Operand,
    Poison,
    Roaming,
    Spot,
    are_same,
)

_FALSE, _TRUE = Known(False), Known(True)


def _name_in(data: Data) -> Name | None:
    return data.base if isinstance(data, Roaming) else data if isinstance(data, Name) else None


def shape(cell: Cell) -> tuple[object, ...]:
    """Equal for cells that differ only in their names."""
    data, common = cell.data, (cell.scalar, type(cell.data), type(cell.is_set))
    if isinstance(data, Roaming):
        return *common, data.targets, data.stride, data.may_be_null
    return (*common, data.kind) if isinstance(data, Name) else common


def select(name: Name, condition: Name, yes: Operand, no: Operand) -> Let:
    if no is _FALSE:
        return Let(name, "{0}", (condition,)) if yes is _TRUE else Let(name, "{0} & {1}", (condition, yes))
    if yes is _TRUE:
        return Let(name, "{0} | {1}", (condition, no))
    return Let(name, "{1} if {0} else {2}", (condition, yes, no))


class Merging:
    """None stands for a cell that was not written: a ray's own then holds anything, and a shared one is not set."""

    def __init__(self, out: Writer, pointers: Pointers) -> None:
        self._out, self._pointers = out, pointers

    def _holds_for_all(self, options: Sequence[Data]) -> bool:
        name = _name_in(options[0])
        return all(are_same(options[0], other) for other in options[1:]) and (name is None or self._out.can_see(name))

    def merged(self, cells: Sequence[Cell | None], is_shared: bool, in_loop: bool = False) -> Cell:
        """Its new names get their values from `moves`."""
        present = [cell for cell in cells if cell is not None]
        scalar, options = present[0].scalar, [cell.data for cell in present]
        flags = [ZERO if cell is None else cell.is_set for cell in (cells if is_shared else present)]
        is_set = (
            flags[0]
            if self._holds_for_all(flags) and not (in_loop and isinstance(flags[0], Name))
            else self._out.name("truth")
        )
        is_fixed = isinstance(options[0], Known | Spot) or not (in_loop or len(present) < len(cells))
        data: Data
        if poison := next((each for each in options if isinstance(each, Poison)), None):
            data = poison
        elif any(cell.scalar != scalar for cell in present):
            data = Poison("uses one piece of memory for two types")
        elif is_fixed and self._holds_for_all(options):
            data = options[0]
        elif scalar == ADDRESS:
            data = self._pointers.either(options, in_loop)
        else:
            truths = (
                each.value in (0, 1) if isinstance(each, Known) else isinstance(each, Name) and each.kind == "truth"
                for each in options
            )
            data = self._out.name("real" if scalar.is_real else "truth" if all(truths) else "whole")
        return Cell(scalar, data, is_set)

    def moves(self, move: Move, merged: Cell, cell: Cell | None) -> None:
        """Adds what makes `merged` hold `cell`."""
        parts: tuple[tuple[Data, Data], ...] = (
            (merged.data, cell.data if cell else ZERO),
            (merged.is_set, cell.is_set if cell else ZERO),
        )
        for new, old in parts:
            if (name := _name_in(new)) and not are_same(new, old):
                move.targets.append(name)
                move.args.append(
                    self._pointers.address(old) if isinstance(new, Roaming) else self._as(name, arithmetic.number(old))
                )

    def _as(self, name: Name, data: Number) -> Number:
        if isinstance(data, Name):
            return data if name.kind == "truth" else arithmetic.widened(self._out, data)
        if name.kind == "truth":
            return _TRUE if data.value else _FALSE
        return Known(0.0) if data is ZERO and name.kind == "real" else data

    def chosen(self, condition: Name, yes: Cell, no: Cell | None, is_shared: bool) -> Cell:
        merged, taken, other = self.merged([yes, no], is_shared), Move([], []), Move([], [])
        self.moves(taken, merged, yes)
        self.moves(other, merged, no)
        for name, first, second in zip(taken.targets, taken.args, other.args, strict=True):
            self._out.emit(select(name, condition, first, second))
        return merged
