"""`@ob.func`: a function that kernels may call."""

import ast
import builtins
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from outboard.compiler.diagnostics import Refusal
from outboard.compiler.source import FunctionSource

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)

# Set while the debug device runs a kernel, so that funcs follow machine arithmetic.
interpreter: ContextVar[Callable[..., Any] | None] = ContextVar("interpreter", default=None)


@dataclass(frozen=True)
class Options:
    """What a function trades for speed. None stands for whatever its caller has."""

    checked: bool | None = None
    wraparound: bool | None = None
    fuse: bool | None = None

    def __post_init__(self) -> None:
        for name, setting in vars(self).items():
            if not isinstance(setting, bool | None):
                raise TypeError(f"`{name}` must be True or False, not {setting!r}")

    def within(self, caller: "Options") -> "Options":
        if self is INHERITED:
            return caller
        return Options(*(vars(caller)[name] if own is None else own for name, own in vars(self).items()))


INHERITED, SAFE = Options(), Options(checked=True, wraparound=True, fuse=False)


class Builtins(NamedTuple):
    """The home of a builtin, for as long as `module` does not define that name."""

    module: dict[str, Any]


class Definition:
    """A Python function with its source, and the scope that its annotations were written in."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any], options: Options = INHERITED) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"expected a function written with `def`, not {function!r}")
        self.function, self.options = function, options
        self.name = function.__name__
        self.source = FunctionSource(function)
        # Whether arguments given by position need no binding: no parameter is variadic or keyword-only.
        code = function.__code__
        self.is_positional = not (
            code.co_kwonlyargcount or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        )
        self._scope = {} if scope is function.__globals__ else _types_in(scope)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def arrange(self) -> Callable[..., tuple[Any, ...]]:
        """Takes a call's arguments, and gives each parameter's value, many times as quickly as `Signature.bind`."""
        parameters = self.signature.parameters
        plain = [p.replace(annotation=p.empty, default=p.empty) for p in parameters.values()]
        scope: dict[str, Any] = {}
        exec(f"def arrange{inspect.Signature(plain)}: return ({''.join(f'{name}, ' for name in parameters)})", scope)
        made: FunctionType = scope["arrange"]
        made.__defaults__, made.__kwdefaults__ = self.function.__defaults__, self.function.__kwdefaults__
        made.__qualname__ = self.name
        return made

    @functools.cached_property
    def annotations(self) -> dict[str, object]:
        return {name: self.resolve(note) for name, note in inspect.get_annotations(self.function).items()}

    @functools.cached_property
    def local_names(self) -> frozenset[str]:
        """Parameters, variables and the indices of generators."""
        nodes = ast.walk(self.source.tree)
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return frozenset(stored | set(self.signature.parameters))

    @functools.cached_property
    def has_many_ends(self) -> bool:
        """Whether it may return from anywhere but its last statement."""
        tree = self.source.tree
        return any(isinstance(node, ast.Return) and node is not tree.body[-1] for node in ast.walk(tree))

    def resolve(self, annotation: object) -> object:
        try:
            return resolve_annotation(annotation, self.function.__globals__, self._scope)
        except (AttributeError, SyntaxError, TypeError) as error:
            raise Refusal(f"the annotation `{annotation}` has no meaning: {error}", "Correct or remove it.") from None

    def captured(self, name: str) -> tuple[Any, Any]:
        """A free name's home (a cell, a dictionary or `Builtins`) and its value. Raises KeyError if it has none."""
        code = self.function.__code__
        if name in code.co_freevars:
            cell = (self.function.__closure__ or ())[code.co_freevars.index(name)]
            try:
                return cell, cell.cell_contents
            except ValueError:
                raise KeyError(name) from None
        if name in (module := self.function.__globals__):
            return module, module[name]
        return self._builtins, vars(builtins)[name]

    @functools.cached_property
    def _builtins(self) -> Builtins:
        return Builtins(self.function.__globals__)


def _types_in(scope: Mapping[str, Any]) -> dict[str, Any]:
    """What an annotation could name. Arrays are left out, so that a definition does not keep them alive."""
    return {name: value for name, value in scope.items() if isinstance(value, type | int) or inspect.ismodule(value)}


def resolve_annotation(annotation: object, module: dict[str, Any], scope: Mapping[str, Any]) -> object:
    """Evaluate a postponed annotation. One that names something imported only for type checkers allows anything."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, module, scope)
    except NameError:
        return Any


class Func(Generic[P, R]):
    def __init__(self, function: Callable[P, R], scope: Mapping[str, Any], options: Options = INHERITED) -> None:
        self._definition = Definition(function, scope, options)
        functools.update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        run = interpreter.get()
        result: R = run(self._definition, args, kwargs) if run else self._definition.function(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self: "Func[Concatenate[Any, Q], R]", instance: object, owner: type) -> Callable[Q, R]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<ob.func {self._definition.name}>"

    def __reduce__(self) -> str:
        return self._definition.function.__qualname__


@overload
def func(
    function: Callable[P, R], *, checked: bool | None = None, wraparound: bool | None = None, fuse: bool | None = None
) -> Func[P, R]: ...
@overload
def func(
    *, checked: bool | None = None, wraparound: bool | None = None, fuse: bool | None = None
) -> Callable[[Callable[P, R]], Func[P, R]]: ...
def func(
    function: Any = None, *, checked: bool | None = None, wraparound: bool | None = None, fuse: bool | None = None
) -> Any:
    """Make a function callable from kernels, and still from plain Python.

    It takes the options of `kernel`, and one left as None is its caller's. With only options, it gives a decorator.
    """
    scope = sys._getframe(1).f_locals
    options = INHERITED if (checked, wraparound, fuse) == (None,) * 3 else Options(checked, wraparound, fuse)
    return functools.partial(Func, scope=scope, options=options) if function is None else Func(function, scope, options)


class Reducer(Func[P, R]):
    pass


def reducer(function: Callable[P, R]) -> Reducer[P, R]:
    """Make a func of two values that a parallel loop may reduce with. It must be associative and commutative."""
    made = Reducer(function, sys._getframe(1).f_locals)
    if function.__code__.co_argcount != 2:
        raise TypeError(f"the reducer `{function.__name__}` must take two values, and return their combination")
    return made


class Routine(Func[P, R]):
    """One of outboard's algorithms: a func for a team, and a function of the host's that launches kernels."""

    def __init__(self, on_host: Callable[P, R], in_team: Func[..., Any]) -> None:
        self._definition, self._on_host = in_team._definition, on_host
        functools.update_wrapper(self, on_host)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return super().__call__(*args, **kwargs) if interpreter.get() else self._on_host(*args, **kwargs)


def routine(in_team: Func[..., Any]) -> Callable[[Callable[P, R]], Routine[P, R]]:
    """Decorates the host's function, which has the same parameters as `in_team`."""
    return lambda on_host: Routine(on_host, in_team)
