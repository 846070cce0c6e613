"""Searches parameters for the greatest or least figure. Every trial has one seed, so the figure varies smoothly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outboard.errors import InputError
from outboard.neutron.merit import Merit
from outboard.neutron.parse.model import ParsedInstrument
from outboard.neutron.plan import values
from outboard.neutron.plan.values import Point
from outboard.neutron.results import Numbers, Result
from outboard.plumbing.spelling import suggestion

METHODS = ("powell", "nelder-mead", "l-bfgs-b", "tnc", "cobyla", "slsqp", "trust-constr")  # those that keep to bounds
_WORST = 1e9  # the scaled cost of a trial that has no finite figure


@dataclass(frozen=True)
class Goal:
    """With no `monitor`, the figure is the sum of every data set's `merit`."""

    monitor: str | None = None
    minimise: bool = False
    method: str = METHODS[0]
    iterations: int = 1000
    tolerance: float | None = None
    merit: Merit = Merit()

    def cost(self, result: Result) -> float:
        if self.monitor is not None and self.monitor not in result.monitors:
            near = suggestion(self.monitor, result.monitors)
            raise InputError(f"--optimize-monitor: {result.instrument} has no monitor `{self.monitor}`.{near}")
        figure = sum(map(self.merit, [result.monitors[self.monitor]] if self.monitor else result.data))
        return np.inf if not np.isfinite(figure) else figure if self.minimise else -figure


class _Interrupted(Exception):
    pass


def _bounds(instrument: ParsedInstrument, name: str, given: Sequence[object]) -> tuple[float, float, float]:
    """Low, guess and high."""
    declared = values.parameter(instrument, name)
    numbers = [float(values.typed(declared, value)) for value in given] if declared.kind == "double" else []
    if len(numbers) not in (2, 3) or numbers != sorted(numbers) or not 0 < numbers[-1] - numbers[0] < np.inf:
        raise InputError(
            f"--optimize needs `{name}` to be a double, given as {name}=LOW,HIGH or {name}=LOW,GUESS,HIGH."
        )
    return numbers[0], numbers[1] if len(numbers) == 3 else sum(numbers) / 2, numbers[-1]


def optimise(
    instrument: ParsedInstrument, ranges: Mapping[str, Sequence[object]], goal: Goal, run: Callable[[Point], Result]
) -> Point:
    """The best point that was tried."""
    if goal.method not in METHODS:
        raise InputError(f"--optimize-method={goal.method} is not supported. Use one of {', '.join(METHODS)}.")
    if not ranges:
        raise InputError("There is nothing to optimise. Give a parameter a range, as in --optimize lambda=2,3.")
    low, guess, high = np.array([_bounds(instrument, name, given) for name, given in ranges.items()]).T
    trials: list[tuple[float, Point]] = []

    def scaled_cost(shares: Numbers) -> float:
        """Parameters run from 0 to 1 and the first cost is of size 1, since SciPy's tolerances are absolute."""
        point: Point = dict(zip(ranges, (low + np.clip(shares, 0, 1) * (high - low)).tolist(), strict=True))
        result = run(point)
        trials.append((goal.cost(result), point))
        if result.interrupted:
            raise _Interrupted
        return min(trials[-1][0] / next((abs(cost) for cost, _ in trials if 0 < abs(cost) < np.inf), 1.0), _WORST)

    from scipy.optimize import minimize

    start, options = (guess - low) / (high - low), {"maxfun" if goal.method == "tnc" else "maxiter": goal.iterations}
    try:
        minimize(
            scaled_cost, start, method=goal.method, bounds=[(0, 1)] * len(start), tol=goal.tolerance, options=options
        )
    except _Interrupted:
        trials = trials[:-1] or trials
    cost, best = min(trials, key=lambda trial: trial[0])
    if cost == np.inf:
        raise InputError("--optimize-eval gave no finite figure in any trial. Check that its monitor counts rays.")
    return best
