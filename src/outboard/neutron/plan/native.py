"""Finds an instance's native component, and calls its `setup` with the instrument's arguments."""

import inspect
import math
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import util
from pathlib import Path
from typing import Any

from outboard.errors import InputError, OutboardError
from outboard.neutron.beam.exchange import Argument
from outboard.neutron.components.site import Site, Unsupported
from outboard.neutron.parse.model import Instance
from outboard.plumbing.spelling import suggestion

_NO_FILE = ("0", "NULL")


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
    wanted = {str: "a string in double quotes", int: "a whole number", float: "a number"}.get(kind, "{1, 2, ...}")
    raise site.error(f"{name} cannot be {value!r}. Give it {wanted}.")


def _users_error(file: Path, error: Exception) -> InputError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    line = lines[-1] if lines else getattr(error, "lineno", None) or 1
    return InputError(f"{file}:{line}: {type(error).__name__}: {getattr(error, 'msg', error)}")


def load(file: Path) -> Native:
    """A user's component."""
    specification = util.spec_from_file_location(f"outboard_component_{file.stem}", file)
    assert specification is not None and specification.loader is not None
    module = util.module_from_spec(specification)
    sys.modules[specification.name] = module  # dataclasses look a class's module up there
    try:
        specification.loader.exec_module(module)
    except OutboardError:
        raise
    except Exception as error:
        raise _users_error(file, error) from None
    if not callable(setup := getattr(module, "setup", None)):
        raise InputError(f"{file}:1: a component needs a function `setup(site, ...)`. Add one, or rename the file.")
    return Native(setup, file)
