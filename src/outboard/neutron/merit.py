"""The figure that `--optimize-eval` makes of a data set `d`. It is arithmetic that we evaluate, and never code."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.neutron.output.keys import moments
from outboard.neutron.results import Monitor
from outboard.plumbing.spelling import suggestion

_MAX_LENGTH = 400
_VALUES = ("intensity", "error", "count")
_FIELDS = (*_VALUES, "X0", "dX", "Y0", "dY")
_FUNCTIONS = {name: getattr(np, name) for name in ("abs", "fabs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan")}
_FUNCTIONS_OF_TWO = {"min": np.minimum, "max": np.maximum, "pow": np.power, "hypot": np.hypot}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class Merit:
    def __init__(self, text: str = "d.intensity") -> None:
        self._text = text.strip()
        if len(self._text) > _MAX_LENGTH:
            raise InputError(f"--optimize-eval is longer than the limit of {_MAX_LENGTH} characters. Shorten it.")
        try:
            self._tree = ast.parse(self._text, mode="eval").body
        except (SyntaxError, ValueError):
            raise self._error("it is not a formula.") from None
        self._figure(dict.fromkeys(_FIELDS, 1.0))

    def __call__(self, monitor: Monitor) -> float:
        """As in McStas, a width that is 0 or absent counts as 1, or dY as dX."""
        (x, across), (y, upward) = [*moments(monitor), (0.0, 0.0), (0.0, 0.0)][:2]
        numbers = monitor.I, monitor.ERR, monitor.N, x, across or 1.0, y, (upward or across or 1.0)
        return self._figure(dict(zip(_FIELDS, numbers, strict=True)) | ({} if len(monitor.axes) == 2 else {"dY": 1.0}))

    def _figure(self, fields: Mapping[str, float]) -> float:
        with np.errstate(all="ignore"):
            return float(self._value(self._tree, fields))

    def _value(self, node: ast.expr, fields: Mapping[str, float]) -> Any:
        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 1e308:
                return np.float64(number)
            case ast.Attribute(ast.Name("d"), name) if name in fields:
                return np.float64(fields[name])
            case ast.Attribute(ast.Name("d"), name) if name != "values":
                raise self._error(f"a data set has no `{name}`.{suggestion(name, _FIELDS)}")
            case ast.Subscript(ast.Attribute(ast.Name("d"), "values"), ast.Constant(int(k))) if k < len(_VALUES):
                return np.float64(fields[_VALUES[k]])
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._value(left, fields), self._value(right, fields))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._value(operand, fields))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math" | "np" | "numpy"), name), arguments, []):
                if function := {1: _FUNCTIONS, 2: _FUNCTIONS_OF_TWO}.get(len(arguments), {}).get(name):
                    return function(*(self._value(each, fields) for each in arguments))
        raise self._error(f"`{ast.get_source_segment(self._text, node)}` cannot be used.")

    def _error(self, cause: str) -> InputError:
        names = ", ".join(f"d.{name}" for name in _FIELDS)
        functions = ", ".join([*_FUNCTIONS, *_FUNCTIONS_OF_TWO])
        return InputError(f"--optimize-eval={self._text}: {cause} Combine {names} with + - * / ** and {functions}.")
