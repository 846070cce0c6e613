"""Kernels that do the same job in different ways, declared with `@kernel.variant`. The autotuner picks one."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from outboard.runtime import choices, tuning
from outboard.runtime.built import Built
from outboard.runtime.devices import Specialisation, arrays_in
from outboard.runtime.launchers import MISS, LauncherText


def _guard(specialisation: Specialisation, built: Built) -> Callable[..., Any]:
    """Checks the arguments as a launcher does, but only returns the addresses of the arrays that it would write."""
    text = LauncherText(specialisation, replace(built, hazards=[]))
    text.lines.append(f"slots = [{', '.join(text.slots)}]")
    text.lines.append(f"return [slots[k] for k in {text.constant([position for position, _ in built.writes])}]")
    return text.function()


def launcher(specialisations: list[Specialisation]) -> Callable[..., Any]:
    """The first is the kernel itself, which runs when tuning is off."""
    device = specialisations[0].device
    launchers = {f"{k}: {each.definition.name}": device._launcher(each) for k, each in enumerate(specialisations)}
    builds: list[Built] = [vars(each)["built"] for each in launchers.values()]
    guards = list(map(_guard, specialisations, builds))
    identity = hashlib.sha256(json.dumps([built.program for built in builds]).encode()).hexdigest()
    tuner = tuning.Tuner(specialisations[0].definition.name, identity, list(launchers))

    def launch(args: tuple[Any, ...], dry: bool = False) -> Any:
        written = [guard(args) for guard in guards]
        if any(addresses is MISS for addresses in written):
            return MISS
        if dry:
            return None
        choice = tuner.variants[0]
        if choices.is_on(device._tunes_by_default):
            addresses = {address for addresses in written for address in addresses}
            choice = tuner.choose(device, list(arrays_in(args)), addresses, lambda name: launchers[name](args))
        return launchers[choice](args)

    vars(launch)["conditions"] = [built.conditions for built in builds]
    return launch
