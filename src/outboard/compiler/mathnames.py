"""Which of `math`'s and NumPy's functions the language has, for the front end and the debug device alike."""

import math
from typing import Any

import numpy as np

UNARY = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "erf erfc gamma lgamma"
).split()
BINARY = "atan2 copysign fmod remainder nextafter".split()

# NumPy's spellings. They differ only in returning a NumPy number for a Python one.
NUMPY_NAMES: dict[Any, Any] = {
    **{getattr(np, name): getattr(math, name) for name in UNARY if hasattr(np, name)},
    **{getattr(np, name): getattr(math, name) for name in "log atan2 hypot copysign isnan isinf isfinite".split()},
    np.abs: abs,
    np.minimum: min,
    np.maximum: max,
}
