"""Operations on whole arrays, on the debug device. NumPy does them, and the watch is told what they touch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from outboard.backends.debug import views
from outboard.backends.debug.conflicts import READS, UPDATES, WRITES, watch
from outboard.backends.debug.numbers import Literal
from outboard.backends.debug.views import WatchedView
from outboard.compiler import structs
from outboard.compiler.ir.scalars import Scalar, type_of_number
from outboard.compiler.prelude.array_funcs import CHANGING, UPDATING
from outboard.runtime.layouts import element_of

_BUILTINS: dict[Any, Callable[..., Any]] = {
    own: partial(getattr(np, own.__name__), axis=0) for own in (sum, min, max, any, all)
}
_BUILTINS |= {abs: np.absolute, sum: lambda a: np.sum(a, 0, None if a.dtype == bool else a.dtype)}
_UNSET = np.empty, np.empty_like, np.ndarray


def has_arrays(x: Any, y: Any) -> bool:
    """Whether an operator on these is NumPy's."""
    return (type(x) is WatchedView or type(y) is WatchedView) and not any(
        structs.is_struct(type(each)) for each in (x, y)
    )


def _for_numpy(value: Any, given: list[WatchedView]) -> Any:
    if isinstance(value, tuple | list):
        return (list if type(value) is list else tuple)(_for_numpy(item, given) for item in value)
    if isinstance(value, WatchedView):
        given.append(value)
        return value._planes[0]
    return int(value) if type(value) is Literal else value


def _for_kernel(value: Any, given: list[WatchedView]) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_for_kernel(item, given) for item in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if not (isinstance(value, np.ndarray) and value.shape):
        return (
            bool(value)
            if value.dtype == bool
            else (np.float32 if value.dtype == np.float16 else value.dtype.type)(value)
        )
    element = element_of(value.dtype)
    assert isinstance(element, Scalar)
    for view in given:
        if np.may_share_memory(view._planes[0], value):
            return view if value is view._planes[0] else WatchedView(element, [value], view._name, view._depth)
    return WatchedView(element, [value], "a temporary array", len(watch.get().loops))


def call(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    given: list[WatchedView] = []
    plain, named = _for_numpy(args, given), {key: _for_numpy(value, given) for key, value in keywords.items()}
    result = function(*plain, **named)
    if function in _UNSET and result.shape:
        result.reshape(-1, order="A").view(np.uint8)[...] = views.UNSET_BYTE
    if function in CHANGING:
        given[0].touch_all(*((UPDATES, plain[1]) if function in UPDATING else (WRITES, ...)))
        given = given[1:]
    is_output = "out" in keywords or len(args) > getattr(function, "nin", len(args))
    for view in given:
        if is_output and view._planes[0] is result:
            view.touch_all(watch.get().way or WRITES)
        elif not (isinstance(result, np.ndarray) and np.may_share_memory(view._planes[0], result) and not is_output):
            view.touch_all(READS)
    return _for_kernel(result, given)


def update(ufunc: Any, target: WatchedView, value: Any) -> WatchedView:
    with watch.get().counting_as(UPDATES):
        call(ufunc, target, value, out=target) if ufunc is not np.matmul else store(
            target, ..., call(ufunc, target, value)
        )
    return target


def is_basic(index: Any) -> bool:
    return not any(
        isinstance(part, WatchedView | list | range) for part in (index if isinstance(index, tuple) else (index,))
    )


def take(array: WatchedView, index: Any) -> Any:
    if is_basic(index):
        return array[index]
    given: list[WatchedView] = []
    plain = _for_numpy(index, given)
    for view in given:
        view.touch_all(READS)
    array.touch_all(READS, plain)
    return _for_kernel(array._planes[0][plain], [])


def old_value(array: WatchedView, index: Any) -> Any:
    """A copy, whose reading is part of an update."""
    if is_element(array, index):
        return array[index]
    plain = _for_numpy(array._checked(index) if is_basic(index) else index, [])
    return _for_kernel(array._planes[0][plain].copy(), [])


def store(array: WatchedView, index: Any, value: Any) -> None:
    """Of more than one element."""
    given: list[WatchedView] = []
    plain, numbers = _for_numpy((array._checked(index) if is_basic(index) else index, value), given)
    for view in given:
        view.touch_all(READS)
    array._planes[0][plain] = numbers if type(numbers) is int else np.asarray(numbers).astype(array.dtype)
    array.touch_all(watch.get().way or WRITES, plain)


def is_element(array: Any, index: Any) -> bool:
    return not isinstance(array, WatchedView) or is_basic(index) and array.is_element(index)


class StoreTarget(NamedTuple):
    """The left side of a store."""

    array: Any

    def __setitem__(self, index: Any, value: Any) -> None:
        if is_element(self.array, index):
            self.array[index] = value
        else:
            store(self.array, index, value)


def substitute(function: Any, on_reals: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's functions, or of Python's that take an array. `on_reals` is its machine version, if it has one."""

    def either(*args: Any, **keywords: Any) -> Any:
        if function in _BUILTINS:
            return (
                call(_BUILTINS[function], *args)
                if len(args) == 1 and isinstance(args[0], WatchedView)
                else on_reals(*args, **keywords)
            )
        if (
            isinstance(function, type)
            and function is not np.ndarray
            and not any(isinstance(arg, WatchedView) for arg in args)
        ):
            return on_reals(*args)
        are_reals = not keywords and all((t := type_of_number(arg)) and t.kind != "c" for arg in args)
        return on_reals(*args) if are_reals and on_reals is not function else call(function, *args, **keywords)

    return either


def method(owner: Any, name: str) -> Callable[..., Any]:
    def bound(array: Any, *args: Any, **keywords: Any) -> Any:
        return getattr(np.bool_(array) if type(array) is bool else array, name)(*args, **keywords)

    return partial(store, owner, ...) if name == "fill" else partial(call, bound, owner)
