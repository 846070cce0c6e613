"""NumPy's functions that are made of others, written in the language."""

from typing import Any

import numpy as np

from outboard.compiler.functions import Func
from outboard.compiler.prelude.array_funcs import averages, counting, elements, grids

_BY_NAME = {
    counting: "histogram bincount searchsorted interp",
    grids: "trapezoid gradient pad convolve",
    averages: "cov average nansum nanmean",
    elements: "angle isclose allclose array_equal fill_diagonal append sinc nan_to_num atleast_2d",
}
ARRAY_FUNCS: dict[Any, Func[..., Any]] = {
    **{getattr(np, name): getattr(module, name) for module, names in _BY_NAME.items() for name in names.split()},
    np.add.at: counting.add_at,
}
CHANGING = np.add.at, np.copyto, np.fill_diagonal  # their first argument
