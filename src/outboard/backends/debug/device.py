"""The `debug` device. The interpreter, and with it the front end, is imported at the first launch."""

from collections.abc import Callable
from typing import Any

from outboard.runtime.devices import Device, Specialisation


class Debug(Device):
    name = "debug"
    interpreted = slow = True
    _tunes_by_default = False
    description = "debug (plain Python)"

    def _launcher(self, specialisation: Specialisation) -> Callable[..., Any]:
        from outboard.backends.debug import interpreter

        return interpreter.launcher(specialisation)

    def _explain(self, specialisation: Specialisation) -> tuple[str, list[str]]:
        from outboard.backends.debug import interpreter

        return interpreter.explain(specialisation)


_DEVICE = Debug()


def named(name: str) -> Device:
    return _DEVICE
