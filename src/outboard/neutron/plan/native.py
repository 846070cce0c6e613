"""Finds an instance's native component, and calls its `setup` with the instrument's arguments."""

import inspect
import math
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from outboard.errors import InputError, OutboardError
from outboard.neutron.beam.exchange import Argument
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.parse.model import Instance
from outboard.plumbing.spelling import suggestion

_NO_FILE = ("0", "NULL")
_WANTED = {str: "a string in double quotes", int: "a whole number", float: "a number", tuple[float, ...]: "{1, 2, ...}"}


@dataclass(frozen=True)
class Native:
    """`file` is the user's Python file, or None for one of ours."""

    setup: Callable[..., Any]
    file: Path | None = None

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """A McStas name that is a Python keyword, such as `lambda`, is written with a last underscore."""
        _, *rest = inspect.signature(self.setup, eval_str=True).parameters.values()
        return {parameter.name.removesuffix("_"): parameter for parameter in rest}

    def check(self, instance: Instance) -> None:
        for name, code in instance.arguments.items():
            if name not in self.parameters:
                advice = suggestion(name, self.parameters) or f" It has: {', '.join(self.parameters) or 'none'}."
                raise InputError(f"{code.place}: {instance.type} has no parameter `{name}`.{advice}")
        for name, parameter in self.parameters.items():
            if parameter.default is parameter.empty and name not in instance.arguments:
                raise InputError(f"{instance.place}: {instance.name} needs a value for {name}. Add {name}=... to it.")

    def build(self, site: Site, arguments: Mapping[str, Argument]) -> Any:
        values = {}
        for name, parameter in self.parameters.items():
            value = arguments.get(name, parameter.default)
            is_default = name not in arguments and (value is None or parameter.annotation == tuple[float, ...])
            values[parameter.name] = value if is_default else _typed(site, name, value, parameter.annotation)
        try:
            made = self.setup(site, **values)
        except (Unsupported, OutboardError):
            raise
        except (ArithmeticError, ValueError) as error:
            if self.file is None:  # C carries on with infinities and NaNs where Python stops
                raise Unsupported(f"these values ({error})") from None
            raise _users_error(self.file, error) from None
        except Exception as error:
            if self.file is None:
                raise
            raise _users_error(self.file, error) from None
        if made is not None and not hasattr(made, "trace"):
            raise site.error("its `setup` must return an @ob.struct with a method `trace`, or None.")
        return made


def _typed(site: Site, name: str, value: Any, kind: Any) -> Any:
    is_number = isinstance(value, int | float)
    if kind is str and (isinstance(value, str) or value == 0):
        return "" if is_number or value in _NO_FILE else value
    if kind == tuple[float, ...] and (isinstance(value, tuple) or value == 0):
        return value or ()
    if kind is int and is_number and math.isfinite(value):
        return int(value)
    if kind in (float, inspect.Parameter.empty) and is_number:
        return float(value)
    if value is None:
        raise Unsupported(f"a C array or pointer as {name}")
    if kind not in _WANTED:
        raise site.error(f"its `setup` must annotate {name} as float, int, str or tuple[float, ...].")
    raise site.error(f"{name} cannot be {value!r}. Give it {_WANTED[kind]}.")


def _users_error(file: Path, error: Exception) -> InputError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    line = lines[-1] if lines else getattr(error, "lineno", None) or 1
    return InputError(f"{file}:{line}: {type(error).__name__}: {getattr(error, 'msg', error)}")


def load(file: Path) -> Native:
    """A user's component."""
    module = types.ModuleType(f"outboard_component_{file.stem}")
    module.__file__, sys.modules[module.__name__] = str(file), module  # dataclasses look a class's module up there
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))  # a .pyc can miss an edit made within a second
        setup = getattr(module, "setup", None)
        parameters = inspect.signature(setup, eval_str=True).parameters.values() if callable(setup) else []
    except OutboardError:
        raise
    except Exception as error:
        raise _users_error(file, error) from None
    if not (callable(setup) and parameters):
        raise InputError(f"{file}:1: a component needs a function `setup(site, ...)`. Add one, or rename the file.")
    if rest := next((each for each in parameters if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)), None):
        raise InputError(f"{file}:1: `setup` cannot take `{rest}`. Name each of the component's parameters.")
    return Native(setup, file)
