"""Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC11).

A draw is a pure function of a seed, an item and a draw number, each of 64 bits. It has the same bits on every device,
at any thread count, and in plain Python. See docs/language.md#random-numbers.
"""

import math

import numpy as np

from outboard.compiler.functions import func

__all__ = ["bits", "integer", "normal", "uniform"]

Words = tuple[np.uint32, np.uint32, np.uint32, np.uint32]
_LOW = 0xFFFFFFFF
_LOG_SERIES = tuple(2 / (2 * k + 1) for k in reversed(range(11)))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))


@func
def _words(seed: int, item: int, draw: int) -> tuple[int, int, int, int]:
    """Within the rounds, only the low half of each number counts."""
    a, b, c, d = int(draw), _high(int(draw)), int(item), _high(int(item))
    first_key, second_key = int(seed) & _LOW, _high(int(seed))
    for _ in range(10):
        left, right = (a & _LOW) * 0xD2511F53, (c & _LOW) * 0xCD9E8D57
        a, b, c, d = _high(right) ^ (b ^ first_key), right, _high(left) ^ (d ^ second_key), left
        first_key, second_key = first_key + 0x9E3779B9, second_key + 0xBB67AE85
    return a & _LOW, b & _LOW, c & _LOW, d & _LOW


@func
def _high(x: int) -> int:
    return x >> 32 & _LOW


@func
def bits(seed: int, item: int, draw: int = 0) -> Words:
    """128 random bits, as four words. The key is `seed`; the counter is `draw`, then `item`, low words first."""
    a, b, c, d = _words(seed, item, draw)
    return np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)


@func
def integer(seed: int, item: int, draw: int, low: int, high: int) -> int:
    """An integer in [low, high): all 128 bits, read as a fraction, times the width. The bias is under 2^-64."""
    width, upper, lower = int(high) - int(low), 0, 0
    for word in reversed(_words(seed, item, draw)):
        carried = word * _high(width) + upper + _high(word * (width & _LOW) + lower)
        upper, lower = _high(carried), carried & _LOW
    return int(low) + (upper << 32 | lower)


@func
def _fraction(high: int, low: int) -> float:
    return float(high << 21 | low >> 11) * 2.0**-53


@func
def uniform(seed: int, item: int, draw: int = 0) -> float:
    """A multiple of 2^-53 in [0, 1)."""
    words = _words(seed, item, draw)
    return _fraction(words[0], words[1])


@func
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@func
def _minus_log(x: float) -> float:
    """For x in [2^-53, 1]. Unlike `math.log`, it rounds alike everywhere."""
    doublings = 0.0
    for step in (32, 16, 8, 4, 2, 1):
        if x * 2.0**step < math.sqrt(2):
            x, doublings = x * 2.0**step, doublings + step
    s = (1 - x) / (1 + x)
    return doublings * 0.6931471805599453 + s * _polynomial(_LOG_SERIES, s * s)


@func(fuse=False)
def normal(seed: int, item: int, draw: int = 0) -> float:
    """A standard normal number, by the Box-Muller transform."""
    words = _words(seed, item, draw)
    radius = math.sqrt(2 * _minus_log(1 - _fraction(words[0], words[1])))
    angle = (_fraction(words[2], words[3]) - 0.5) * math.pi
    return radius * (angle * _polynomial(_SINE_SERIES, angle * angle))
