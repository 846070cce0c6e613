"""A sum of determinants, by the table method.

With T = A⁻¹ Φ, for the first determinant's matrix A and the other orbitals Φ, each determinant of a spin is the first
times a minor of T. So ψ is the first term's determinants times a sum S of products of minors. A move changes T by rank
one, along which minors are linear. The ratio is therefore one row dotted with the new orbitals, as for one determinant,
and that row follows from ∂S/∂T (Filippi, Assaraf and Moroni).

Minors are expanded in smaller ones, which they share, and ∂S/∂T is found by going back through those expansions. The
host writes both as one program of sums of products, in levels whose sums are independent.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.model import Expansion
from outboard.qmc.wavefunction.updates import dot

Minor = tuple[int, tuple[int, ...], tuple[int, ...]]  # a spin, and the orbitals that it empties and fills
Level = dict[Hashable, list[tuple[Hashable, Hashable, float]]]  # each sum's terms: two registers, and a factor
ONE, STALE, _TABLES = 0, 1, 3  # registers; a spin's derivatives are stale once the other spin has moved
TABLE, CORE, SLOPES, TOTAL, FIRST_LEVEL, LAST_LEVEL = range(6)  # the columns of `layout`


@dataclass(frozen=True)
class RegisterProgram:
    """Register r is the sum over t, from `starts[r]` to `starts[r + 1]`, of factors[t] x[left[t]] x[right[t]].

    Each spin has a level for the weights that the other spin gives its minors, then levels for its minors, and then for
    the derivatives. T and ∂S/∂T are [empty orbital, filled orbital], the second without the `CORE` that no term
    empties.
    """

    layout: np.ndarray
    levels: np.ndarray  # the first register of each
    starts: np.ndarray
    left: np.ndarray
    right: np.ndarray
    factors: np.ndarray
    minors: np.ndarray  # [term, spin]: registers
    signs: np.ndarray  # [term]
    places: np.ndarray  # [spin, term]: where its coefficient stands in `factors`

    def factors_for(self, coefficients: np.ndarray) -> np.ndarray:
        factors = self.factors.copy()
        factors[self.places] = self.signs * coefficients
        return factors


def _excitation(spin: int, string: list[int]) -> tuple[Minor, int]:
    """The sign is against the first determinant's string, with the new orbitals in the places of the old."""
    holes = sorted(set(range(len(string))) - set(string))
    filled = sorted(j for j in string if j >= len(string))
    places, swaps = [holes[filled.index(j)] if j in filled else j for j in string], 0
    for k in range(len(places)):
        while (other := places[k]) != k:
            places[k], places[other], swaps = places[other], other, swaps + 1
    return (spin, tuple(holes), tuple(filled)), -1 if swaps % 2 else 1


def _levels(spin: int, weights: Level, wanted: list[Minor], entries: list[Minor]) -> list[Level]:
    by_order: dict[int, dict[Minor, None]] = defaultdict(dict)
    for minor in wanted:
        by_order[len(minor[1])][minor] = None
    forward: list[Level] = []
    backward: list[Level] = []
    uses: Level = defaultdict(list, {m: [(("weight", m), (spin, (), ()), 1.0)] for m in wanted})
    for order in range(max(by_order), 1, -1):
        forward.insert(0, {})
        backward.append({})
        for minor in by_order[order]:
            (_, holes, filled), slope, forward[0][minor] = minor, uses[minor][0][0], []
            if len(uses[minor]) > 1 or slope != ("weight", minor):
                backward[-1][slope := ("slope", minor)] = uses[minor]
            for k in range(order):
                entry, rest = (spin, holes[:1], filled[k : k + 1]), (spin, holes[1:], filled[:k] + filled[k + 1 :])
                by_order[order - 1][rest] = None
                forward[0][minor].append((entry, rest, (-1) ** k))
                uses[entry].append((slope, rest, (-1) ** k))
                uses[rest].append((slope, entry, (-1) ** k))
    last: Level = {("slope", entry): uses[entry] for entry in entries}
    last["total", spin] = [(("weight", minor), minor, 1.0) for minor in wanted]
    return [weights, *forward, *backward, last]


def write_program(expansion: Expansion) -> RegisterProgram:
    found = [[_excitation(spin, s) for s in strings.tolist()] for spin, strings in enumerate(expansion.strings)]
    terms = [[found[spin][k][0] for k in expansion.pairs[:, spin]] for spin in range(2)]
    signs = math.prod(np.array([sign for _, sign in found[spin]])[expansion.pairs[:, spin]] for spin in range(2))
    registers: dict[Hashable, int] = {(spin, (), ()): ONE for spin in range(2)}
    layout, levels, size = np.zeros((2, 6), int), list[Level](), _TABLES
    for spin, (strings, width) in enumerate(zip(expansion.strings, expansion.widths, strict=True)):
        n, wanted = strings.shape[1], [minor for minor, _ in found[spin]]
        core = min((holes[0] for _, holes, _ in wanted if holes), default=n)
        entries: list[Minor] = [(spin, (hole,), (j,)) for j in range(n, width) for hole in range(n)]
        registers |= zip(entries, itertools.count(size))
        weights: Level = {("weight", minor): [] for minor in wanted}
        for own, other, factor in zip(terms[spin], terms[1 - spin], signs * expansion.coefficients, strict=True):
            weights["weight", own].append((other, (spin, (), ()), factor))
        layout[spin, [TABLE, CORE, FIRST_LEVEL]], size = (size, core, len(levels)), size + len(entries)
        levels += _levels(spin, weights, wanted, [entry for entry in entries if entry[1][0] >= core])
        layout[spin, LAST_LEVEL] = len(levels)
    registers |= zip(itertools.chain(*levels), itertools.count(size))
    firsts, sums = size + np.cumsum([0, *map(len, levels)]), [own for level in levels for own in level.values()]
    layout[:, SLOPES], layout[:, TOTAL] = firsts[layout[:, LAST_LEVEL] - 1], firsts[layout[:, LAST_LEVEL]] - 1
    left, right = (np.array([registers[term[side]] for own in sums for term in own]) for side in range(2))
    factors = np.array([term[2] for own in sums for term in own], float)
    minors = np.transpose([[registers[minor] for minor in own] for own in terms])
    starts = np.cumsum([0] * (size + 1) + list(map(len, sums)))
    ranks = np.argsort(np.argsort(expansion.pairs.T, stable=True))  # the weights list their terms string by string
    places = starts[firsts[layout[:, FIRST_LEVEL]], None] + ranks
    return RegisterProgram(layout, firsts, starts, left, right, factors, minors, np.asarray(signs), places)


@ob.struct
class Minors:
    """A `RegisterProgram`, with `registers[walker]`."""

    widths: tuple[int, int]
    layout: ob.Array
    levels: ob.Array
    starts: ob.Array
    left: ob.Array
    right: ob.Array
    factors: ob.Array
    registers: ob.Array

    def _run(self, w: int, spin: int, with_weights: bool) -> None:
        x = self.registers[w]
        for level in range(self.layout[spin, FIRST_LEVEL] + 1 - with_weights, self.layout[spin, LAST_LEVEL]):
            first = self.levels[level]
            for k in ob.spread(self.levels[level + 1] - first):
                total = 0.0
                for t in range(self.starts[first + k], self.starts[first + k + 1]):
                    total += self.factors[t] * x[self.left[t]] * x[self.right[t]]
                x[first + k] = total

    def _column(self, w: int, spin: int, n: int, p: int) -> Any:
        """Of T, for the p-th empty orbital."""
        return self.registers[w, self.layout[spin, TABLE] + p * n :][:n]

    def tabulate(self, w: int, spin: int, m: ob.Array, values: ob.Array) -> None:
        """From the inverse, and `values[electron, orbital]`."""
        n = len(m)
        for p in range(values.shape[1] - n):
            for j in ob.spread(n):
                total = 0.0
                for i in range(n):
                    total += m[i, j] * values[i, n + p]
                self._column(w, spin, n, p)[j] = total
        self.registers[w, ONE], self.registers[w, STALE + 1 - spin] = 1, 1
        self._run(w, spin, True)

    def log_size(self, w: int) -> float:
        """Once both spins are tabulated, in order."""
        return math.log(abs(self.registers[w, self.layout[1, TOTAL]]))

    def extend(self, w: int, spin: int, row: ob.Array, out: ob.Array) -> None:
        """From an electron's row of the inverse to its row for the whole sum."""
        n, x, core = len(row), self.registers[w], self.layout[spin, CORE]
        if x[STALE + spin]:
            self._run(w, spin, True)
            x[STALE + spin] = 0
        scale = 1 / x[self.layout[spin, TOTAL]]
        for j in ob.spread(n):
            out[j] = row[j]
        for p in range(len(out) - n):
            share = dot(row[core:], x[self.layout[spin, SLOPES] + p * (n - core) :]) * scale
            out[n + p] = share
            for j in ob.spread(n):
                out[j] -= share * self._column(w, spin, n, p)[j]

    def accept(self, w: int, spin: int, row: ob.Array, orbitals: ob.Array, taken: bool) -> None:
        """Before the inverse is updated."""
        n, scale = len(row), 1 / dot(row, orbitals) if taken else 0.0
        for p in range(len(orbitals) - n):
            column = self._column(w, spin, n, p)
            change = (orbitals[n + p] - dot(column, orbitals)) * scale
            for j in ob.spread(n):
                column[j] += change * row[j]
        self.registers[w, STALE + 1 - spin] = 1
        self._run(w, spin, False)


def make_minors(arrays: WalkerArrays, widths: tuple[int, ...], program: RegisterProgram) -> Minors:
    parts = program.layout, program.levels, program.starts, program.left, program.right, program.factors
    layout, levels, starts, left, right, factors = map(arrays.device.array, parts)
    return Minors(
        (widths[0], widths[1]), layout, levels, starts, left, right, factors, arrays.zeros(program.levels[-1])
    )
