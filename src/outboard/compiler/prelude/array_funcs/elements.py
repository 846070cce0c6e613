"""Short functions of elements and shapes."""

from typing import Any

import numpy as np

from outboard.compiler.functions import func
from outboard.compiler.language import fail, spread


@func
def angle(z: Any) -> Any:
    return np.arctan2(np.imag(z), np.real(z))


@func
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    b = b * 1.0
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@func
def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.all(isclose(a, b, rtol, atol))


@func
def array_equal(a1: Any, a2: Any) -> Any:
    return a1.shape == a2.shape and np.all(a1 == a2)


@func
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2 or a.ndim > 2 and min(a.shape) != max(a.shape):
        fail(ValueError, "`np.fill_diagonal` needs a matrix, or more axes that all have one length")
    values = np.ravel(val)
    for i in spread(min(a.shape)):
        a[tuple(i for _ in range(a.ndim))] = values[i % len(values)]


@func
def append(arr: Any, values: Any) -> Any:
    return np.concatenate((np.ravel(arr), np.ravel(values)))


@func
def sinc(x: Any) -> Any:
    angles = np.pi * np.where(x == 0, 1e-20, x)
    return np.sin(angles) / angles


@func
def nan_to_num(x: Any, *, nan: float = 0.0) -> Any:
    if x.dtype != inexact(x):
        return np.copy(x)
    return np.where(x != x, nan, np.clip(x, np.finfo(x.dtype).min, np.finfo(x.dtype).max))


@func
def atleast_2d(a: Any) -> Any:
    return a if np.ndim(a) > 1 else np.reshape(a, (1, -1))


@func
def inexact(a: Any) -> Any:
    """The dtype of a mean."""
    return np.divide(a.dtype.type(1), 1).dtype


@func
def atleast_1d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) else np.reshape(a, 1)


@func
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        fail(ValueError, "list of cases must be same length as list of conditions")
    if not len(condlist):
        return default
    return np.where(condlist[0], choicelist[0], select(condlist[1:], choicelist[1:], default))


@func
def _horner(coefficients: Any, x: Any) -> Any:
    total = np.result_type(coefficients.dtype, x.dtype).type(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@func
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = np.asarray(p), np.ravel(x)
    values = np.empty(len(points), np.result_type(coefficients.dtype, points.dtype))
    for i in spread(len(points)):
        values[i] = _horner(coefficients, points[i])
    return values.reshape(np.shape(x)) if np.ndim(x) else values[0]


@func
def logspace(start: float, stop: float, num: int = 50, endpoint: bool = True, base: float = 10.0) -> Any:
    return np.power(base, np.linspace(start, stop, num, endpoint))
