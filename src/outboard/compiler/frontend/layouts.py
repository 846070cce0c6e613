"""Compiles array statements for what is true of the arrays of the call at hand, where that gives better code.

Extents that meet in a statement become one value, so nothing tests or broadcasts them. A short one becomes a constant,
and a dense array's strides follow from its shape. Each wish takes effect in the next attempt at the translation, and
becomes a condition that a launch tests. A kernel with no array statement makes none.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from outboard.compiler.diagnostics import Place
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

SHORT_IN_AN_ITEM = 8
_SHORT, _LARGE = 4, 64  # elsewhere, an axis this short is worth a compilation only in an array of this size

_CHANNELS = 32  # and so is one this short that is the last of three or more, as an image's channels are
Axis = tuple[int, int]  # an array's place among those of the arguments, and one of its axes


class KnownLayout(NamedTuple):
    shape: tuple[int, ...]
    is_dense: bool


def _leaves(value: Operand) -> Iterator[Operand]:
    """What Ops compute it from, besides constants."""
    seen, waiting = set[Operand](), [value]
    while waiting:
        if (each := waiting.pop()) not in seen and not isinstance(each, Const):
            seen.add(each)
            if isinstance(each, ir.Op):
                waiting += each.args
            else:
                yield each


class Layouts:
    """What one attempt tells the next. The temporaries made at the `lasting` places outlive a turn of a loop."""

    def __init__(self, given: Sequence[KnownLayout] = (), integers: Mapping[int, int] | None = None) -> None:
        """`integers` are the arguments that are Python's ints or bools, by position."""
        self._integers, self._fixed = integers or {}, set[int]()
        self.lasting: set[Place | None] = set()
        self.has_hidden_stores = False  # in the methods, operators or properties of structs
        self._given = given
        self._constant: set[Axis] = set()
        self._same: dict[Axis, Axis] = {}  # each with an earlier one
        self._dense: set[int] = set()
        self._not_short: set[tuple[Axis, int]] = set()  # each with the length up to which it would have been
        self.start_attempt()

    def __len__(self) -> int:
        return (
            self.has_hidden_stores
            + len(self.lasting)
            + len(self._constant)
            + len(self._same)
            + len(self._dense)
            + len(self._fixed)
        )

    @property
    def has_constants(self) -> bool:
        return bool(self._constant)

    def without_shapes(self) -> "Layouts":
        return Layouts((), self._integers)

    def start_attempt(self) -> None:
        self._extents: dict[Axis, Operand] = {}
        self._axes: dict[Operand, Axis] = {}
        self._positions: dict[Operand, int] = {}
        self._arrays: dict[Operand, int] = {}  # by address

    def conditions(self) -> list[str]:
        """Python's expressions, in which `{k}` stands for array k as NumPy sees it, and `{args}` for all arguments."""

        def extent(axis: Axis) -> str:
            return f"{{{axis[0]}}}.shape[{axis[1]}]"

        free = ((axis, most) for axis, most in sorted(self._not_short) if self._root(axis) not in self._constant)
        return [
            *(f"{extent(axis)} == {self._value(axis)}" for axis in sorted(self._constant)),
            *(f"{extent(axis)} == {extent(other)}" for axis, other in self._same.items()),
            *(f"{{{array}}}.flags.c_contiguous" for array in sorted(self._dense)),
            *(f"{{args}}[{position}] == {int(self._integers[position])}" for position in sorted(self._fixed)),
            *(f"not (0 < {extent(axis)} <= {most} and {{{axis[0]}}}.size >= {_LARGE})" for axis, most in free),
        ]

    def receive(self, address: Operand, shape: Sequence[Operand]) -> tuple[tuple[Operand, ...], bool]:
        """What stands for the parameters of the next array's shape, and whether the array is dense."""
        array = self._arrays[address] = len(self._arrays)
        for k, parameter in enumerate(shape):
            root = self._root(axis := (array, k))
            self._axes[parameter] = axis
            self._extents[axis] = (
                Const(I64, self._value(axis)) if root in self._constant else self._extents.get(root, parameter)
            )
        return tuple(self._extents[array, k] for k in range(len(shape))), array in self._dense

    def receive_integer(self, position: int, parameter: Operand) -> Operand:
        if position in self._integers:
            self._positions[parameter] = position
        return Const(parameter.type, int(self._integers[position])) if position in self._fixed else parameter

    def fix_integers(self, value: Operand) -> None:
        """It must be a constant, as an axis must."""
        self._fixed.update(self._positions[leaf] for leaf in _leaves(value) if leaf in self._positions)

    def _root(self, axis: Axis) -> Axis:
        while axis in self._same:
            axis = self._same[axis]
        return axis

    def _value(self, axis: Axis) -> int:
        return self._given[axis[0]].shape[axis[1]]

    def _longest(self, axis: Axis) -> int:
        """At which it becomes a constant, in a large array."""
        return _CHANNELS if 2 <= axis[1] == len(self._given[axis[0]].shape) - 1 else _SHORT

    def meet(self, x: Operand, y: Operand) -> None:
        """Two extents must be equal, or one of them 1."""
        if x == y or not self._given:
            return
        if isinstance(x, ir.Op) and isinstance(y, ir.Op) and x.opcode is y.opcode and x.opcode.arity == 2:
            for pair in zip(x.args, y.args, strict=True):
                if not any(isinstance(value, Const) for value in pair):
                    self.meet(*pair)
            return
        axes = sorted({self._root(self._axes[value]) for value in (x, y) if value in self._axes})
        known = [value.value for value in (x, y) if isinstance(value, Const)]
        if len(axes) == 2 and self._value(axes[0]) == self._value(axes[1]):
            self._same[axes[1]] = axes[0]
            self._constant |= {axes[0]} if axes[1] in self._constant else set()
        else:
            self._constant.update(axis for axis in axes if self._value(axis) in (1, *known))

    def wish_constant(self, extent: Operand, in_item: bool, beside: Sequence[Operand] = ()) -> None:
        """`beside` are the other extents of its statement."""
        if not self._given or not self._axes.keys() >= (leaves := set(_leaves(extent))):
            return
        others = (self._axes[leaf] for other in beside for leaf in _leaves(other) if leaf in self._axes)
        is_repeated = any(self._value(axis) >= _LARGE for axis in others)
        for root in (self._root(self._axes[leaf]) for leaf in leaves):
            wide = [axis for axis in self._extents if self._root(axis) == root and self._given[axis[0]].shape[1:]]
            is_large = is_repeated or any(math.prod(self._given[array].shape) >= _LARGE for array, _ in wide)
            longest = max(map(self._longest, wide), default=_SHORT)
            if 0 < self._value(root) <= (SHORT_IN_AN_ITEM if in_item else longest * is_large):
                self._constant.add(root)
            else:
                self._not_short.update((axis, _SHORT if in_item else self._longest(axis)) for axis in wide)

    def wish_single(self, extent: Operand) -> None:
        if self._given and extent in self._axes and self._value(self._axes[extent]) == 1:
            self._constant.add(self._root(self._axes[extent]))

    def wish_dense(self, address: Operand) -> None:
        if self._given and address in self._arrays and self._given[self._arrays[address]].is_dense:
            self._dense.add(self._arrays[address])
