"""Lets a process load a kernel that an earlier one built, without translating it again.

An entry's key covers the kernel, its argument types, outboard's own source and the device's compiler. It lists the
programs built under that key, each with the captured values that it is right for.
"""

import contextlib
import json
import sys
from collections.abc import Callable
from dataclasses import astuple
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np

from outboard.compiler.datatypes import ArrayType, RecordType, Static, Type
from outboard.compiler.diagnostics import Place, Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.ir.messages import Failure, Hazard, Message
from outboard.compiler.ir.scalars import Scalar
from outboard.plumbing import store
from outboard.runtime.built import Built
from outboard.runtime.devices import Specialisation
from outboard.runtime.fingerprints import Fingerprint, Unrepeatable

_KIND = "shortcuts"
_VERSIONS_KEPT = 16
_SEQUENCES: dict[str, type] = {"tuple": tuple, "Fixed": Fixed}


@cache
def _our_version() -> str:
    root = Path(__file__).parents[1]
    paths = (path for package in ("compiler", "runtime", "backends") for path in (root / package).rglob("*"))
    texts = (path.read_text(encoding="utf-8") for path in paths if path.suffix in (".py", ".hpp"))
    return store.digest("".join(sorted(texts)) + sys.version + np.__version__ + str(sys.flags.optimize))


def _start(specialisation: Specialisation, toolchain: str) -> tuple[Fingerprint, str]:
    fingerprint = Fingerprint()
    call = fingerprint.describe((specialisation.definition, specialisation.checked, *specialisation.types.values()))
    return fingerprint, _our_version() + toolchain + call


def _versions(key: str) -> list[Any]:
    return list(json.loads(store.get(_KIND, key) or b"[]"))


def find(specialisation: Specialisation, toolchain: str) -> Built | None:
    with contextlib.suppress(Unrepeatable, Refusal, RecursionError):
        fingerprint, key = _start(specialisation, toolchain)
        planes = {f"a{k}": plane for k, plane in enumerate(specialisation.planes)}
        args = tuple(specialisation.arguments.values())
        for look_ups, conditions, *stored in () if specialisation.has_matrix else _versions(key):
            if not all(
                eval(condition.format(*planes, args="args"), {"args": args, **planes}) for condition in conditions
            ):
                continue
            if (captures := (trial := fingerprint.copy()).replay(look_ups)) is not None:
                parameters, results, writes, hazards, failures, messages, result, program = stored
                pairs, said = (
                    [Hazard(*each) for each in hazards],
                    (list(map(_failure, failures)), list(map(_message, messages))),
                )
                return Built(
                    parameters, results, writes, pairs, *said, _decoded(result, trial), captures, conditions, program
                )
    return None


def build(specialisation: Specialisation, toolchain: str, generate: Callable[[Any], Any]) -> Built:
    """Translate, and keep the way to the result. `generate` makes the device's program from the IR."""
    translated, built = specialisation.translate()
    built.program = generate(translated.kernel)
    return _keep(specialisation, toolchain, built)


def regions(specialisation: Specialisation) -> list[tuple[str, ...]]:
    """The names that lead to each of a kernel's regions, in the order of its timers."""
    purpose = f"regions on {specialisation.device.name}"
    if not (built := find(specialisation, purpose)):
        translated, built = specialisation.translate()
        built.program = translated.regions
        _keep(specialisation, purpose, built)
    return list(map(tuple, built.program))


def _keep(specialisation: Specialisation, toolchain: str, built: Built) -> Built:
    with contextlib.suppress(Unrepeatable, Refusal, RecursionError):
        fingerprint, key = _start(specialisation, toolchain)
        look_ups = fingerprint.record(built.captures)
        failures = [
            [f.error.__module__, f.error.__name__, astuple(f.message), astuple(f.place)] for f in built.failures
        ]
        said, result = (failures, list(map(astuple, built.messages))), _encoded(built.result, fingerprint)
        version = [
            look_ups,
            built.conditions,
            built.parameters,
            built.results,
            built.writes,
            built.hazards,
            *said,
            result,
            built.program,
        ]
        versions = [version, *_versions(key)][:_VERSIONS_KEPT]
        store.put(_KIND, key, json.dumps(versions).encode())
    return built


def _message(stored: list[Any]) -> Message:
    return Message(stored[0], tuple(Scalar(*t) for t in stored[1]))


def _failure(stored: list[Any]) -> Failure:
    module, name, message, place = stored
    return Failure(getattr(import_module(module), name), _message(message), Place(*place))


def _encoded(t: Type, fingerprint: Fingerprint) -> Any:
    if isinstance(t, RecordType):
        cls = t.cls.__name__ if t.cls in _SEQUENCES.values() else fingerprint.number_of(t.cls)
        return {"class": cls, "items": [_encoded(item, fingerprint) for item in t.items]}
    if isinstance(t, ArrayType):
        return {"element": _encoded(cast(Scalar, t.element), fingerprint), "rank": t.rank}
    return astuple(t) if isinstance(t, Scalar) else None


def _decoded(code: Any, fingerprint: Fingerprint) -> Type:
    if isinstance(code, dict) and "rank" in code:
        return ArrayType(Scalar(*code["element"]), code["rank"])
    if isinstance(code, dict):
        cls = _SEQUENCES.get(code["class"]) or fingerprint.objects[code["class"]]
        return RecordType(cls, tuple(_decoded(item, fingerprint) for item in code["items"]))
    return Scalar(*code) if code else Static(None)
