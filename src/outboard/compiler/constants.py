"""Arithmetic on integer constants, which is Python's own, so that `2**64 - 1` and `6 * 10**23` are what they say."""

import math
import operator

_MOST_BITS = 1024  # past which no float holds it either


class Huge(float):
    """An integer constant that does not fit 64 bits. It counts as a float, except with other integer constants."""

    __slots__ = ("exact",)
    exact: int


def folded(name: str, x: int, y: int) -> int | Huge | None:
    """`name` is an operator's. None if the result is no integer, or an error."""
    is_shift = name in ("lshift", "rshift")
    if (
        name in ("truediv", "matmul")
        or (y < 0 and (is_shift or name == "pow"))
        or (not y and name in ("floordiv", "mod"))
    ):
        return None
    if (name == "lshift" and x and y > _MOST_BITS) or (name == "pow" and y * (abs(x).bit_length() - 1) > _MOST_BITS):
        return None
    return held(getattr(operator, f"__{name}__")(x, y))


def held(value: int) -> int | Huge:
    if -(2**63) <= value < 2**64:
        return value
    huge = Huge(value if value.bit_length() < _MOST_BITS else math.inf if value > 0 else -math.inf)
    huge.exact = value
    return huge
