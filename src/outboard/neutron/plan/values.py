"""Checks what a user gives a run: parameters' values, the count of rays, and the points of a scan."""

import itertools
import math
from collections.abc import Mapping, Sequence, Sized
from decimal import Decimal, InvalidOperation

from outboard.errors import InputError
from outboard.neutron.parse.model import Parameter, ParsedInstrument
from outboard.plumbing.spelling import suggestion

Value = float | int | str
Point = dict[str, Value]

SEED = "random_seed"  # the variable of a scan over seeds
MAX_RAYS = 2**62
MAX_POINTS = 100_000


def parameter(instrument: ParsedInstrument, name: str) -> Parameter:
    declared = {declared.name: declared for declared in instrument.parameters}
    if name in declared:
        return declared[name]
    near = suggestion(name, declared)
    place = instrument.parameters[0].place if declared else instrument.path
    raise InputError(
        f"{place}: {instrument.name} has no parameter `{name}`.{near} It takes {', '.join(declared) or 'none'}."
    )


def is_seed(instrument: ParsedInstrument, name: str) -> bool:
    """Whether a scan's variable is the seed. An instrument may have a parameter of that name."""
    return name == SEED and all(declared.name != SEED for declared in instrument.parameters)


def _whole(value: object) -> int | None:
    """`1e7` and `3.0` are whole. A decimal keeps every digit, where a float would round above 2^53."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return int(number) if number.is_finite() and number.adjusted() < 30 and number == number.to_integral() else None


def typed(declared: Parameter, value: object) -> Value:
    if declared.kind == "string":
        if "\0" in str(value):
            raise InputError(f"The value of `{declared.name}` holds a NUL character. Remove it.")
        return str(value)
    plain = int(value) if isinstance(value, bool) else value
    if declared.kind == "int":
        whole = _whole(plain)
        if whole is not None and -(2**31) <= whole < 2**31:
            return whole
        wanted = "a whole number of at most 32 bits"
    else:
        try:
            if not math.isnan(number := float(str(plain))):
                return number
        except ValueError:
            pass
        wanted = "a number"
    raise InputError(f"{declared.name}={value} is not {wanted}, which {declared.place} declares it to be.")


def checked(instrument: ParsedInstrument, given: Mapping[str, object]) -> Point:
    """The given values in their parameters' types. Every parameter that has no default must be among them."""
    values = {name: typed(parameter(instrument, name), value) for name, value in given.items()}
    missing = [
        declared for declared in instrument.parameters if declared.default is None and declared.name not in values
    ]
    if missing:
        needed = " ".join(f"{declared.name}=VALUE" for declared in missing)
        raise InputError(f"{missing[0].place}: `{missing[0].name}` has no default. Add {needed}.")
    return values


def buffer_size(events: object) -> int:
    count = _whole(events)
    if count is None or not 1 <= count < 2**31:
        raise InputError(f"--bufsiz={events} must be a whole number of events, from 1 to {2**31 - 1:,}.")
    return count


def ray_count(rays: object) -> int:
    count = _whole(rays)
    if count is None or not 1 <= count <= MAX_RAYS:
        raise InputError(f"The count of rays, {rays}, must be a whole number from 1 to 2^62, such as 1e7.")
    return count


def seed_number(seed: object) -> int:
    number = _whole(seed)
    if number is None or not -(2**63) <= number < 2**63:
        raise InputError(f"The seed, {seed}, must be a whole number of at most 64 bits.")
    return number


def even_steps(name: str, ends: Sequence[object], count: int) -> list[float]:
    """`count` values from the first end to the second, both included."""
    if not 2 <= count <= MAX_POINTS:
        raise InputError(f"-N {count}: a scan has from 2 to {MAX_POINTS:,} points.")
    try:
        low, high = (float(str(end)) for end in ends)
    except ValueError:
        listed = ",".join(map(str, ends))
        raise InputError(f"{name}={listed} is not a range. Write {name}=LOW,HIGH, or list values with -L.") from None
    return [float(f"{low + (high - low) * k / (count - 1):.15g}") for k in range(count)]


def scan_points(instrument: ParsedInstrument, columns: Mapping[str, Sequence[object]], grid: bool) -> list[Point]:
    """The columns move together; or with `grid`, through every combination, the last fastest."""
    for name, column in columns.items():
        if isinstance(column, str) or not isinstance(column, Sized):
            raise InputError(f"{name}={column!r} cannot be scanned. Give a list of its values.")
    lengths = [len(column) for column in columns.values()]
    if not lengths or not min(lengths):
        raise InputError("There is nothing to scan. Give a parameter a range, as in -N 5 lambda=2,3.")
    if not grid and len(set(lengths)) > 1:
        counts = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"Parameters that move together need as many values each, but {counts}. -M scans a grid.")
    if (math.prod(lengths) if grid else lengths[0]) > MAX_POINTS:
        raise InputError(f"The scan has more points than the limit of {MAX_POINTS:,}.")
    values = [
        [seed_number(v) if is_seed(instrument, name) else typed(parameter(instrument, name), v) for v in column]
        for name, column in columns.items()
    ]
    rows = itertools.product(*values) if grid else zip(*values, strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
