"""The `cpu` device. What builds and launches is imported at first use, since arrays alone need none of it."""

from collections.abc import Callable
from typing import Any

from outboard.runtime import threads
from outboard.runtime.devices import Device, Specialisation


class Cpu(Device):
    name = "cpu"

    @property
    def threads(self) -> int:
        return threads.threads()

    @property
    def vector_bytes(self) -> int:
        from outboard.build.host import host_compiler

        return host_compiler().unit_bytes

    @property
    def description(self) -> str:
        from outboard.build.host import host_compiler

        compiler, count = host_compiler(), self.threads
        return f"cpu ({count} thread{'s' * (count > 1)}, {compiler.instruction_set[0]}, {compiler.name})"

    def _launcher(self, specialisation: Specialisation) -> Callable[..., Any]:
        from outboard.backends.cpu import runner

        return runner.launcher(specialisation)

    def _explain(self, specialisation: Specialisation) -> tuple[str, list[str]]:
        from outboard.backends.cpu import runner

        return runner.explain(specialisation)


_DEVICE = Cpu()


def named(name: str) -> Device:
    return _DEVICE
