"""The flags that make a scan, and the values that they give each parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from outboard.errors import InputError
from outboard.neutron.plan import values


@dataclass(frozen=True)
class Stepping:
    """The flags -N, -L, -M and --seeds."""

    steps: int | None
    listed: bool
    grid: bool
    seeds: str | None

    @property
    def is_scan(self) -> bool:
        return self.steps is not None or self.listed or self.grid or self.seeds is not None

    def columns(self, ranges: Mapping[str, list[str]]) -> dict[str, Sequence[object]]:
        if self.listed and self.steps is not None:
            raise InputError("-N makes even steps, and -L takes listed values. Remove one.")
        if ranges and not self.listed and self.steps is None:
            name, ends = next(iter(ranges.items()))
            raise InputError(
                f"{name}={','.join(ends)} has a comma. For a scan add -N POINTS, or -L for listed values; "
                "for one number use a decimal point."
            )
        columns: dict[str, Sequence[object]] = {
            name: given if self.steps is None else values.even_steps(name, given, self.steps)
            for name, given in ranges.items()
        }
        return columns if self.seeds is None else columns | {values.SEED: self._seeds(self.seeds)}

    def _seeds(self, text: str) -> Sequence[int]:
        numbers = [values.seed_number(word) for word in text.split(",")]
        if self.listed:
            return numbers
        if len(numbers) != 2 or numbers[0] >= numbers[1]:
            raise InputError(f"--seeds={text} must be FIRST,LAST in rising order; or list seeds with -L.")
        if self.steps is None:
            return range(numbers[0], min(numbers[1], numbers[0] + values.MAX_POINTS) + 1)
        return [numbers[0] + round(k) for k in values.even_steps("--seeds", [0, numbers[1] - numbers[0]], self.steps)]
