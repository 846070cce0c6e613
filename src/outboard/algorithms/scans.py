"""Prefix scans. They keep the order of the elements, so the operation need only be associative."""

from typing import Any

from outboard.algorithms.operands import (
    MOST_TEAMS,
    agree,
    is_same_view,
    overlap,
    require_alike,
    share,
    teams_for,
    vectors,
)
from outboard.compiler.functions import func, routine
from outboard.compiler.language import checks_bounds, lanes, lanes_are_threads, local, scratch, teams
from outboard.runtime.devices import Array
from outboard.runtime.kernels import kernel

RUNS = 128  # into which a team of threads cuts its elements


@func
def _stored(value: Any, dtype: Any) -> Any:
    """`value` as an array of `dtype` would hold it."""
    cell = local(1, dtype)
    cell[0] = value
    return cell[0]


@func(checked=True, wraparound=True)
def _joined(combine: Any, left: Any, right: Any) -> Any:
    return left + right if combine is None else combine(left, right)


@func
def _fold_in_order(x: Array, combine: Any, dtype: Any) -> Any:
    total = _stored(x[0], dtype)
    for i in range(1, len(x)):
        total = _joined(combine, total, x[i])
    return total


@func
def _scan_in_order(out: Array, x: Array, start: Any, exclusive: bool, combine: Any) -> Any:
    total = start
    for i in range(len(x)):
        before, total = total, _joined(combine, total, x[i])
        out[i] = before if exclusive else total
    return total


@func
def _running_totals(x: Array, combine: Any, dtype: Any) -> Any:
    """For each run of `x`, all up to its end. The runs' own totals are scanned by doubling, between two rows."""
    totals, runs = scratch((2, RUNS), dtype), min(len(x), RUNS)
    for run in lanes(runs):
        totals[0, run] = _fold_in_order(share(x, run, runs), combine, dtype)
    row, distance = 0, 1
    while distance < runs:
        for run in lanes(runs):
            own = totals[row, run]
            totals[1 - row, run] = own if run < distance else _joined(combine, totals[row, run - distance], own)
        row, distance = 1 - row, 2 * distance
    return totals[row, :runs]


@func
def _fold(x: Array, combine: Any, dtype: Any) -> Any:
    """A team's total of one or more elements."""
    if combine is None:
        total = _stored(x[0], dtype)
        for i in lanes(len(x) - 1):
            total += x[i + 1]
        return total
    return _running_totals(x, combine, dtype)[-1] if lanes_are_threads() else _fold_in_order(x, combine, dtype)


@func(checked=False, wraparound=False)
def team_scan(out: Array, x: Array, start: Any, exclusive: bool, combine: Any) -> Any:
    first = _stored(0 if start is None and combine is None else start, out.dtype)
    if not lanes_are_threads():
        return _stored(_scan_in_order(out, x, first, exclusive, combine), out.dtype)
    totals = _running_totals(x, combine, out.dtype)
    runs = len(totals)
    for run in lanes(runs):
        before = _joined(combine, first, totals[run - 1]) if run else first
        _scan_in_order(share(out, run, runs), share(x, run, runs), before, exclusive, combine)
    return _stored(_joined(combine, first, totals[-1]) if runs else first, out.dtype)


@func
def _in_team(out: Array, x: Array, start: Any = None, exclusive: bool = False, combine: Any = None) -> Any:
    if checks_bounds():
        agree(out.shape, (len(x),))
    return team_scan(out, x, start, exclusive, combine)


@kernel(checked=False, wraparound=False)
def _scan(out: Array, x: Array, start: Any, exclusive: bool, combine: Any, parts: int) -> Any:
    """There is one part more than teams: the first needs no total before it, and the last gives none."""
    totals = local(MOST_TEAMS + 1, out.dtype)
    for part in teams(max(parts - 1, 1)):
        if part == 0:
            totals[0] = team_scan(share(out, 0, parts), share(x, 0, parts), start, exclusive, combine)
        else:
            totals[part] = _fold(share(x, part, parts), combine, out.dtype)
    for previous in teams(parts - 1):
        part, before = previous + 1, _fold(totals[: previous + 1], combine, out.dtype)
        total = team_scan(share(out, part, parts), share(x, part, parts), before, exclusive, combine)
        if part == parts - 1:
            totals[part] = total
    return totals[parts - 1]


@func
def _least(x: Any, y: Any) -> Any:
    return min(x, y)


@func
def _greatest(x: Any, y: Any) -> Any:
    return max(x, y)


@routine(_in_team)
def scan(out: Any, x: Any, start: Any = None, exclusive: bool = False, combine: Any = None) -> Any:
    """out[i] = start + x[0] + ... + x[i], without x[i] if `exclusive`. Returns the total. `combine` replaces `+`."""
    out, x = vectors("scan", out=out, x=x)
    require_alike("scan", out=out, x=x)
    if overlap(out, x) and not is_same_view(out, x):
        raise ValueError("ob.scan: `out` overlaps `x`; it must be `x` itself, or lie apart from it")
    if start is None and (combine is not None or isinstance(out.dtype, type)):
        raise TypeError("ob.scan needs a `start` for structs and for a `combine` of your own: give the identity")
    count, function = teams_for(x), _least if combine is min else _greatest if combine is max else combine
    return _scan(out, x, 0 if start is None else start, bool(exclusive), function, count + (count > 1))
