"""NumPy's functions that are made of others, written in the language."""

from typing import Any

import numpy as np

from outboard.compiler.functions import Func
from outboard.compiler.prelude.array_funcs import arranging, averages, counting, elements, grids, ordering, searching

_BY_NAME = {
    counting: "histogram histogram2d bincount",
    searching: "searchsorted digitize interp",
    grids: "trapezoid gradient pad convolve correlate",
    averages: "cov corrcoef average nansum nanmean nanvar nanstd nanmax nanmin ptp",
    elements: "angle isclose allclose array_equal fill_diagonal append sinc nan_to_num atleast_1d atleast_2d select "
    "polyval logspace",
    arranging: "fliplr flipud argwhere indices triu_indices tril_indices diag_indices unravel_index "
    "take_along_axis split kron",
    ordering: "sort argsort median quantile percentile unique",
}
UPDATING = {np.add.at: counting.add_at, np.maximum.at: counting.maximum_at, np.minimum.at: counting.minimum_at}
ARRAY_FUNCS: dict[Any, Func[..., Any]] = {
    **{getattr(np, name): getattr(module, name) for module, names in _BY_NAME.items() for name in names.split()},
    **UPDATING,
    np.ndarray.sort: ordering.sort_in_place,
}
ARRAY_METHODS: dict[str, Any] = {"sort": np.ndarray.sort, "argsort": np.argsort, "searchsorted": np.searchsorted}
CHANGING = *UPDATING, np.copyto, np.fill_diagonal, np.ndarray.sort  # their first argument
