"""The names that translated code uses."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.neutron.beam.rays import Ray, chosen

__all__ = ["Vec", "chosen", "math", "np", "ob"]
TOO_MANY_LINES = -1  # an alarm

_CACHED = 2**15  # sums; more are fetched ahead


@ob.struct
class Memory:
    """What one translation has on the device. What it does not need is None."""

    reals: Any
    wholes: Any
    tables: tuple[Any, ...]
    sums: tuple[Any, ...]  # each [copy, element]
    reached: Any  # [copy, number]: the greatest so far
    left: Any  # [number]: a value that some ray left, or NaN
    lines: Any  # [line, the source ray, the message, and then its numbers]
    counts: Any  # of all lines, and then of each message's
    counters: Any  # what has been added to each of those that are watched
    alarms: Any  # the run's, of which this one's is at `place`
    place: int
    is_shared: Any  # None if each team has a copy to itself

    def add(self, ray: Ray, sums: Any, index: int, amount: Any) -> None:
        team, alone, amount = ray.context.team, self.is_shared is None, float(amount) * ray.context.copies
        own = sums[team if alone else team % len(sums)]
        if len(own) > _CACHED:
            ob.prefetch(own, index)
        ob.atomic_add(own, index, amount, team_only=alone)

    def reach(self, ray: Ray, number: int, value: float) -> None:
        if value == value:
            ob.atomic_max(self.reached[ray.context.team % len(self.reached)], number, value)

    def leave(self, number: int, value: float, when: bool) -> None:
        if when:
            self.left[number] = value

    def count(self, number: int, amount: int) -> int:
        return int(ob.atomic_add(self.counters, number, abs(amount))) + abs(amount)

    def alarm(self, number: int) -> None:
        self.alarms[self.place] = number

    def say(self, ray: Ray, message: int, most: int, *numbers: float) -> None:
        if ob.atomic_add(self.counts, message + 1, 1) < most:
            line = ob.atomic_add(self.counts, 0, 1)
            if line < len(self.lines):
                self.lines[line, 0], self.lines[line, 1] = ray.context.origin, message
                column = 2
                for number in numbers:
                    self.lines[line, column] = number
                    column += 1
            else:
                self.alarm(TOO_MANY_LINES)


@ob.func
def leaving(
    ray: Ray,
    position: Vec,
    velocity: Vec,
    time: float,
    spin: Vec,
    p: float,
    scattered: float,
    absorbed: bool,
    restored: bool,
) -> Ray:
    """One whose weight is not finite is left for the tracer to absorb, and count."""
    moved = ob.replace(ray, position=position, velocity=velocity, time=time, spin=spin, p=p, restored=restored)
    return ob.replace(moved.scatter(scattered > ray.scattered), scattered=scattered).absorb(absorbed & (p * 0.0 == 0))


@ob.func
def to_int(value: float) -> int:
    """As on x86, what does not fit becomes the lowest."""
    return int(np.int32(value if abs(value) < 2.0**31 else -(2.0**31)))


@ob.func
def to_long(value: float) -> int:
    return int(value if abs(value) < 2.0**63 else -(2.0**63))


@ob.func
def int_quotient(a: int, b: int) -> int:
    return to_int(float(np.int32(a)) / float(np.int32(b)))


@ob.func
def long_quotient(a: int, b: int) -> int:
    size = abs(a) // max(abs(b), 1)
    return size if (a < 0) == (b < 0) else -size


@ob.func
def unsigned(a: int) -> Any:
    return np.uint64(np.int64(a))


@ob.func
def unsigned_quotient(a: int, b: int) -> int:
    return int(np.int64(unsigned(a) // unsigned(b if b != 0 else 1)))


@ob.func
def shifted(a: int, by: int) -> int:
    return int(np.int64(unsigned(a) >> by))


@ob.func
def has_sign(value: float) -> bool:
    return math.copysign(1.0, value) < 0


@ob.func
def infinite_sign(value: float) -> float:
    return math.copysign(1.0, value) if math.isinf(value) else 0.0


@ob.func
def rounded(value: float) -> float:
    """Halves go away from zero. The float just below 0.5 keeps 0.49999999999999994 from rounding up."""
    return float(np.trunc(value + math.copysign(0.49999999999999994, value)))


@ob.func
def fmin(a: float, b: float) -> float:
    return a if (a < b) | (b != b) else b


@ob.func
def fmax(a: float, b: float) -> float:
    return a if (a > b) | (b != b) else b
