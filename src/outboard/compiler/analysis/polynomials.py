"""Polynomials with whole coefficients, in which the analyses do their algebra.

An *atom* is a number that stands for a value. A polynomial maps each monomial, a sorted tuple of atoms, to its factor.
"""

from collections.abc import Mapping
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]
Polynomial: TypeAlias = Mapping[Monomial, int]


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def atom(number: int) -> Polynomial:
    return {(number,): 1}


def plus(p: Polynomial, q: Polynomial | int, factor: int = 1) -> Polynomial:
    """p + factor q"""
    total = dict(p)
    for monomial, coefficient in (constant(q) if isinstance(q, int) else q).items():
        if summed := total.get(monomial, 0) + factor * coefficient:
            total[monomial] = summed
        else:
            total.pop(monomial, None)
    return total


def minus(p: Polynomial, q: Polynomial | int) -> Polynomial:
    return plus(p, q, -1)


def scaled(p: Polynomial, factor: int) -> Polynomial:
    return plus({}, p, factor)


def times(p: Polynomial, q: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for monomial, coefficient in p.items():
        total = plus(total, {tuple(sorted(monomial + other)): factor for other, factor in q.items()}, coefficient)
    return total


def atoms(p: Polynomial) -> set[int]:
    return {number for monomial in p for number in monomial}


def as_constant(p: Polynomial) -> int | None:
    return p.get((), 0) if p.keys() <= {()} else None


def coefficient_of(p: Polynomial, number: int) -> Polynomial | None:
    """c, where p = c x + r and neither c nor r holds the atom x. None if p has a power of x."""
    if any(monomial.count(number) > 1 for monomial in p):
        return None
    return {tuple(n for n in monomial if n != number): factor for monomial, factor in p.items() if number in monomial}


def substituted(p: Polynomial, values: Mapping[int, Polynomial]) -> Polynomial:
    total: Polynomial = {}
    for monomial, coefficient in p.items():
        term: Polynomial = {tuple(number for number in monomial if number not in values): coefficient}
        for number in filter(values.__contains__, monomial):
            term = times(term, values[number])
        total = plus(total, term)
    return total


def divided(p: Polynomial, monomial: Monomial, factor: int) -> Polynomial:
    """The quotient of the terms that `factor` times `monomial` divides."""
    quotient = {}
    for term, coefficient in p.items():
        rest = list(term)
        if coefficient % factor == 0 and all(term.count(number) >= monomial.count(number) for number in monomial):
            for number in monomial:
                rest.remove(number)
            quotient[tuple(rest)] = coefficient // factor
    return quotient


def key(p: Polynomial) -> tuple[tuple[Monomial, int], ...]:
    return tuple(sorted(p.items()))
