"""`@ob.kernel`: finds where a call's arrays are, and runs the code compiled for their types."""

import dataclasses
import functools
import gc
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase, Type
from outboard.compiler.diagnostics import Refusal, refusing_deep_nesting
from outboard.compiler.functions import Definition, Options
from outboard.compiler.language import TIMERS
from outboard.compiler.signature import MAX_NESTING, type_of
from outboard.errors import CompileError
from outboard.runtime import devices, profiling
from outboard.runtime.devices import Array, Specialisation, arrays_in
from outboard.runtime.launchers import MISS
from outboard.runtime.methods import Method
from outboard.runtime.profiling import running

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
_MOST_BOUND = 7  # older launchers that a bound kernel keeps


class Kernel(Generic[P, R]):
    """A function that runs on the device of its arrays. `ob.kernel` makes one."""

    def __init__(self, function: Callable[P, R], scope: Mapping[str, Any], options: Options) -> None:
        self._definition = Definition(function, scope, options)
        self._variants: list[Definition] = []
        self._launchers: list[Callable[..., Any]] = []
        self._is_positional = self._definition.is_positional
        self._arity = function.__code__.co_argcount if self._is_positional else -1
        functools.update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not running:
            values = args if len(args) == self._arity and not kwargs else self._definition.arrange(*args, **kwargs)
            for launch in self._launchers:
                result: R = launch(values)
                if result is not MISS:
                    return result
        launch, values = self._prepare(args, kwargs)
        name, device = self._definition.name, vars(launch)["device"]
        if regions := vars(launch).get("regions"):
            values += (profiling.timers_for(name, regions, device),)
        with profiling.span(profiling.KERNEL, name, device=device.name):
            result = launch(values)
            if running:
                device.synchronize()
        assert result is not MISS
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self: "Kernel[Concatenate[Any, Q], R]", instance: object, owner: type) -> Method[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """A kernel is a method if its first parameter is named `self`."""
        is_method = instance is not None and list(self._definition.signature.parameters)[:1] == ["self"]
        return Method(self, instance) if is_method else self

    def compile(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Compile for these arguments now, without running, so that a later launch can be timed."""
        self._prepare(args, kwargs)

    def bind(self, *leading: Any) -> Callable[..., R]:
        """This kernel with its first arguments fixed. Launches are then quick, however many fields those have."""
        launchers: list[Callable[..., Any]] = []

        def bound(*rest: Any) -> R:
            for launch in launchers if not running else ():
                result: R = launch(rest)
                if result is not MISS:
                    return result
            call: Callable[..., R] = self
            result = call(*(args := (*leading, *rest)))
            for launch in self._launchers if self._is_positional and not running else ():
                if (quick := vars(launch).get("bind")) and launch(args, dry=True) is not MISS:
                    made = quick(lambda: self._specialise(self._bind(args, {})), leading)
                    launchers[:] = made, *launchers[:_MOST_BOUND]
            return result

        return bound

    def variant(self, function: Callable[P, R]) -> "Kernel[P, R]":
        """A decorator that declares another way to do this kernel's job. Calls then take the fastest."""
        scope, options = sys._getframe(1).f_locals, self._definition.options
        other = function if isinstance(function, Kernel) else Kernel(function, scope, options)
        ours, theirs = (list(each._definition.signature.parameters) for each in (self, other))
        if ours != theirs:
            name = self._definition.name
            raise TypeError(f"`{other._definition.name}` must take the same parameters as `{name}({', '.join(ours)})`")
        self._variants.append(other._definition)
        self._launchers = []
        return other

    def show(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The source generated for these arguments, then how each loop was mapped, as comments."""
        source, loops = self._explain(self._bind(args, kwargs))
        return source + "".join(f"\n// {line}" for loop in loops for line in loop.splitlines())

    def _explain(self, arguments: dict[str, Any], default: devices.Device | None = None) -> tuple[str, list[str]]:
        specialisation = self._specialise(arguments, default)
        with refusing_deep_nesting(self._definition.source.start):
            return specialisation.device._explain(specialisation)

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A call's launcher, and its values. One that has `regions` takes its timers after those."""
        is_timed = profiling.looks_inside_kernels() and not self._variants
        if self._is_positional and not kwargs and (launch := self._find(args, is_timed)):
            return launch, args
        values = tuple((arguments := self._bind(args, kwargs)).values())
        if is_timed:
            return self._find(values, is_timed) or self._timed_launcher_for(arguments), values
        return self._launcher_for(arguments), values

    def _find(self, values: tuple[Any, ...], is_timed: bool = False) -> Callable[..., Any] | None:
        for launch in self._launchers:
            timers = vars(launch).get("sample_timers") if is_timed else ()
            if timers is not None and launch(values + timers, dry=True) is not MISS:
                return launch
        return None

    def _timed_launcher_for(self, arguments: dict[str, Any]) -> Callable[..., Any]:
        """A kernel with no regions keeps its usual launcher."""
        from outboard.runtime import shortcuts

        specialisation = self._specialise(arguments)
        with refusing_deep_nesting(self._definition.source.start), _without_collection():
            regions = tuple(shortcuts.regions(specialisation))
        timers = {TIMERS: profiling.new_timers(specialisation.device)} if regions else {}
        launch = self._launcher_for(arguments | timers)
        vars(launch).update(regions=regions, sample_timers=tuple(timers.values()))
        return launch

    def _launcher_for(self, arguments: dict[str, Any]) -> Callable[..., Any]:
        if launch := self._find(tuple(arguments.values())):
            return launch
        with profiling.span(profiling.COMPILATION, f"compile {self._definition.name}"), _without_collection():
            start = time.perf_counter()
            try:
                launch = self._add_launcher(arguments)
            except CompileError as error:
                raise error.with_traceback(None) from None  # the compiler's frames would bury the message
            vars(launch)["device"].compilation_seconds += time.perf_counter() - start
            return launch

    def _add_launcher(self, arguments: dict[str, Any]) -> Callable[..., Any]:
        specialisation = self._specialise(arguments)
        with refusing_deep_nesting(self._definition.source.start):
            if self._variants:
                from outboard.runtime import variants

                others = (dataclasses.replace(specialisation, definition=other) for other in self._variants)
                launch = variants.launcher([specialisation, *others])
            else:
                launch = specialisation.device._launcher(specialisation)
        key = specialisation.key, vars(launch)["conditions"]
        vars(launch).update(key=key, device=specialisation.device)
        # One with the same key was built for constants that have since changed.
        self._launchers = [launch, *(other for other in self._launchers if vars(other)["key"] != key)]
        return launch

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        values = map(_imported, self._definition.arrange(*args, **kwargs))
        return dict(zip(self._definition.signature.parameters, values, strict=True))

    def _specialise(self, arguments: dict[str, Any], default: devices.Device | None = None) -> Specialisation:
        types: dict[str, Type] = {}
        placed: dict[devices.Device, str] = {}
        name = ""
        try:
            for name, value in arguments.items():
                types[name] = type_of(value, name)
                for array in arrays_in(value) if name != TIMERS else ():
                    placed.setdefault(array.device if isinstance(array, Array) else devices.host_device(), name)
                if len(placed) > 1:
                    where = " and ".join(f"`{owner}` is on {device.name}" for device, owner in placed.items())
                    advice = "Copy one with `device.array(...)`. A NumPy array is on cpu."
                    raise Refusal(f"a kernel's arrays must be on one device, but {where}", advice)
            self._definition.source.tree  # noqa: B018 - raises if the source cannot be read
        except Refusal as refusal:
            raise refusal.as_error(self._definition.source.parameter(name)) from None
        device = next(iter(placed), default) or devices.device()
        return Specialisation(self._definition, device, arguments, types, not placed, self._relaunch)

    def _relaunch(self, values: tuple[Any, ...]) -> Any:
        return self._launcher_for(dict(zip((*self._definition.signature.parameters, TIMERS), values, strict=False)))(
            values
        )

    def __repr__(self) -> str:
        return f"<ob.kernel {self._definition.name}>"

    def __reduce__(self) -> str:
        return self._definition.function.__qualname__


@contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes many long-lived objects, which Python's cycle collector would search again and again."""
    if was_on := gc.isenabled():  # only the thread that will turn it on again may turn it off
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _imported(value: Any, depth: int = 0) -> Any:
    """`value`, with each array of another library replaced by a view of it."""
    if structs.is_record(value) and depth <= MAX_NESTING:
        return structs.record_of(type(value), [_imported(item, depth + 1) for item in structs.items_of(value)])
    if hasattr(value, "__dlpack__") and not isinstance(value, ArrayBase | np.ndarray | type):
        try:
            return devices.view_of(value)
        except (BufferError, RuntimeError, TypeError):
            return value  # on another kind of GPU, or not exportable: refused by name, as any other object
    return value


@overload
def kernel(
    *, checked: bool = True, wraparound: bool = True, fuse: bool = False
) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
@overload
def kernel(
    function: Callable[P, R], *, checked: bool = True, wraparound: bool = True, fuse: bool = False
) -> Kernel[P, R]: ...
def kernel(function: Any = None, *, checked: bool = True, wraparound: bool = True, fuse: bool = False) -> Any:
    """Make a `Kernel`, which runs on the device that holds its arrays. It is compiled at the first call with new types.

    Without `checked`, the caller promises that no check would fail. Without `wraparound`, only a negative constant
    counts from the end. With `fuse`, a product may enter a sum unrounded. With only these options, it gives a
    decorator. See docs/language.md#options.
    """
    make = functools.partial(Kernel, scope=sys._getframe(1).f_locals, options=Options(checked, wraparound, fuse))
    return make if function is None else make(function)
