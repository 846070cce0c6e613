"""A program's C as it was generated, and as the translator reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from outboard.neutron.host import build, memory
from outboard.neutron.host.unit import Unit


@dataclass
class Text:
    source: str
    flags: Sequence[str]
    optimise: bool
    is_translated: bool

    def _read(self, *more: str) -> Unit | None:
        """None if it does not get through the preprocessor. The compiler then says why."""
        try:
            return Unit(build.preprocessed(self.source, [*self.flags, *more], self.optimise))
        except build.Rejected:
            return None

    @cached_property
    def unit(self) -> Unit | None:
        return self._read() if self.is_translated else None

    @cached_property
    def parallel_unit(self) -> Unit | None:
        """As it is for McStas's GPU builds."""
        return self._read("-DOPENACC")

    def entry(self) -> build.BuildStep:
        return build.program(self.source + memory.listing(self.unit), self.flags, self.optimise)
