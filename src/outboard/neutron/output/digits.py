"""Tables as text, each number as `%.10g`. A long one is spelt by a kernel, which may round a near tie either way."""

import math
from collections.abc import Iterator

import numpy as np

import outboard as ob
from outboard.neutron.beam import events
from outboard.neutron.results import Numbers

_DIGITS, _WIDEST = 10, 18
_FEW = 200_000  # numbers, which Python spells sooner than the kernel is compiled
_REACH = 290  # the exponents that the kernel takes
_ZERO, _POINT, _MINUS, _PLUS, _E, _BLANK, _END = b"0.-+e \n"


@ob.kernel(checked=False, wraparound=False)
def _spell(text: ob.Array, table: ob.Array, tens: ob.Array) -> int:
    """Returns the length of the text. `tens[_REACH + k]` is 10 to the power k."""
    at = 0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            value = table[row, column]
            size, exponent, digits, count = abs(value), 0, 0, 1
            if math.copysign(1.0, value) < 0:
                text[at] = _MINUS
                at += 1
            if size > 0:
                exponent, count = int(math.floor(math.log10(size))), _DIGITS
                digits = int(np.rint(size * tens[_REACH + _DIGITS - 1 - exponent]))
                if digits >= 10**_DIGITS:
                    digits, exponent = (digits + 5) // 10, exponent + 1
            is_plain = -4 <= exponent < _DIGITS
            whole = exponent + 1 if is_plain else 1  # digits before the point
            while count > max(whole, 1) and digits % 10 == 0:
                digits, count = digits // 10, count - 1
            if whole <= 0:  # leading zeros
                count, whole = count + 1 - whole, 1
            text[at + whole] = _POINT
            for k in range(count - 1, -1, -1):
                text[at + k + (1 if k >= whole else 0)] = _ZERO + digits % 10
                digits //= 10
            at += count + (1 if count > whole else 0)
            if not is_plain:
                text[at], text[at + 1] = _E, _MINUS if exponent < 0 else _PLUS
                exponent, at = abs(exponent), at + 2
                if exponent >= 100:
                    text[at] = _ZERO + exponent // 100
                    at += 1
                text[at], text[at + 1] = _ZERO + exponent // 10 % 10, _ZERO + exponent % 10
                at += 2
            text[at] = _BLANK
            at += 1
        text[at] = _END
        at += 1
    return at


def spelt(table: Numbers, prefix: str = "") -> Iterator[str]:
    """A line for each row, some at a time."""
    for piece in events.pieces(table):
        size = np.abs(piece)
        is_ordinary = size.max(initial=0) < 10.0 ** (_REACH - 1) and not ((size > 0) & (size < 1e-280)).any()
        if table.size <= _FEW or prefix or not is_ordinary:
            yield (prefix + "%.10g " * piece.shape[1] + "\n") * len(piece) % tuple(piece.ravel().tolist())
            continue
        cpu = ob.device("cpu")
        text = cpu.empty(piece.size * _WIDEST + len(piece), np.uint8)
        length = _spell(text, cpu.array(np.ascontiguousarray(piece)), cpu.array(10.0 ** np.arange(-_REACH, _REACH + 1)))
        yield np.asarray(text)[:length].tobytes().decode("ascii")
