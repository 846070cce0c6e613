"""The device protocol, and choosing a device by name. A named device runs there or fails.

A `Device` makes each `Array` and compiles each `Specialisation`, and both know their device, so they share a module.
"""

import math
import operator
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partialmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase, ArrayType, Type, unit_axis
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.functions import Definition
from outboard.compiler.ir.scalars import WIDEST_ACCESS, Scalar
from outboard.errors import DeviceUnavailable
from outboard.plumbing.spelling import suggestion
from outboard.runtime import layouts, memory
from outboard.runtime.built import Built
from outboard.runtime.layouts import HostArray, as_shape, element_of, host_view

if TYPE_CHECKING:
    from outboard.compiler.frontend.translate import Translated

# For each kind of device, its package in `outboard.backends` and what may follow its name. A back end is imported only
# when it is asked for, which keeps `import outboard` quick.
_BACKENDS = {
    "cpu": ("cpu", ""),
    "cuda": ("cuda", "(:[0-9]{1,6})?"),
    "hip": ("hip", "(:[0-9]{1,6})?"),
    "omp": ("omp", "(:[0-9]{1,6}|:host)?"),
    "cuda-emulator": ("emulator", "(:64)?"),
    "debug": ("debug", ""),
}
NAMES = tuple(_BACKENDS)
DLPACK_CUDA, DLPACK_ROCM = 2, 10
_DLPACK_GPUS = {DLPACK_CUDA: "cuda", 13: "cuda", DLPACK_ROCM: "hip"}  # 13 is CUDA's managed memory
_DEVICES: dict[str, "Device"] = {}
Post = Callable[[HostArray, HostArray], Callable[[], None]]
_interned: dict[object, object] = {}


def array_key(device: "Device", t: ArrayType) -> object:
    """One object for each device and type, so that a launch can compare them by identity."""
    return _interned.setdefault((device, t), object())


class Array(ArrayBase):
    """A strided view of a device's memory, made by `device.array`, `device.zeros` or `device.empty`.

    Slices are views. See docs/language.md#arrays.
    """

    __slots__ = ("_device", "_high", "_key", "_low", "_origin", "_planes", "_slots", "_span", "_type", "__weakref__")
    _planes: list[HostArray]

    def __init__(
        self, device: "Device", element: Scalar | type, planes: list[HostArray], origin: tuple[int, ...] = ()
    ) -> None:
        """For structs, `origin` is the address of the first plane, and the elements from one plane to the next."""
        first = planes[0]
        strides = tuple(stride // first.itemsize for stride in first.strides)
        self._device, self._planes, self._origin = device, planes, origin
        self._type = ArrayType(element, first.ndim, unit_axis(strides, 1))
        self._key = array_key(device, self._type)
        # What a launch passes, as compiler/frontend/translate.py lays it out.
        address = first.ctypes.data
        start = (*origin, (address - origin[0]) // first.itemsize) if origin else (address,)
        self._slots = (*start, *first.shape, *strides)
        self._low, self._high = (address, address + first.nbytes) if first.flags.forc else byte_bounds(first)
        self._span = start[0], self._low, self._high

    @property
    def device(self) -> "Device":
        """Where its memory is."""
        return self._device

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return self.transpose()

    def __repr__(self) -> str:
        return f"<ob.Array {self.shape} of {getattr(self.dtype, '__name__', self.dtype)} on {self.device.name}>"

    def _view(self, planes: list[HostArray]) -> "Array":
        return Array(self._device, self._type.element, planes, self._origin)

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in another order."""
        return self._view([plane.transpose(*axes) for plane in self._planes])

    def reshape(self, *shape: Any) -> "Array":
        """A view with another shape. Raises ValueError if that would need a copy."""
        return self._view([plane.reshape(*shape, copy=False) for plane in self._planes])

    def _select(self, index: Any) -> "Array":
        parts = index if isinstance(index, tuple) else (index,)
        basic = [part if part is None or part is ... or type(part) is slice else _as_integer(part) for part in parts]
        whole = (*basic, ...) if ... not in basic else tuple(basic)
        return self._view([plane[whole] for plane in self._planes])

    def __getitem__(self, index: Any) -> Any:
        """A view, or a copy of one element."""
        view, element = self._select(index), self._type.element
        if view.shape:
            return view
        numbers = (plane[()] for plane in view._planes)
        return (
            next(numbers) if isinstance(element, Scalar) else layouts.as_record(structs.stored_type(element), numbers)
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        """Copy from the host or from another array, broadcasting and converting as NumPy does."""
        planes, element = self._select(index)._planes, self._type.element
        value = value.numpy() if isinstance(value, Array) else value
        if isinstance(element, Scalar):
            planes[0][...] = layouts.unmasked(value)
            return
        stored, host = structs.stored_type(element), layouts.as_structs(value, element)
        for plane, source in zip(planes, layouts.host_planes(host, stored, host.ndim), strict=True):
            plane[...] = source

    def numpy(self) -> HostArray:
        """A copy on the host. An array of structs becomes a structured array."""
        element = self._type.element
        if isinstance(element, Scalar):
            return self._planes[0].copy()
        stored = structs.stored_type(element)
        host = np.empty(self.shape, layouts.host_dtype(stored))
        for target, plane in zip(layouts.host_planes(host, stored, host.ndim), self._planes, strict=True):
            target[...] = plane
        return host

    def _in_place(self, function: Callable[[Any, Any], Any], other: Any) -> "Array":
        """`a += b` and its like, as NumPy does them."""
        if self._origin:
            raise TypeError("an array of structs has no operators; change it in a kernel")
        function(np.asarray(self), layouts.unmasked(other))
        return self

    def __eq__(self, other: object) -> Any:
        """Element by element, as in NumPy. A GPU's array raises TypeError."""
        return np.asarray(self) == other if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other if isinstance(other, _COMPARABLE) else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self.numpy() if self.size == 1 else np.broadcast_to(False, self.shape))

    def _shared(self) -> HostArray:
        if self._origin:
            raise TypeError("an array of structs has a layout of the device's own; copy it with .numpy()")
        return self._planes[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self._shared(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._shared().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._shared().__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._device.array, (self.numpy(), self.dtype)


_COMPARABLE = Array, np.ndarray, np.generic, int, float, complex, list, tuple
for _name in "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split():
    setattr(Array, f"__i{_name}__", partialmethod(Array._in_place, getattr(operator, f"i{_name}")))


def arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Array | np.ndarray):
        yield value
    elif structs.is_record(value):
        for item in structs.items_of(value):
            yield from arrays_in(item)


def first_plane(array: Array | HostArray) -> HostArray:
    """NumPy's view of an array's numbers, or of the first of each struct's."""
    return array._planes[0] if isinstance(array, Array) else array


def _as_integer(index: Any) -> int:
    if isinstance(index, bool) or np.ndim(index) or not hasattr(index, "__index__"):
        raise IndexError(f"a device array takes integers and slices, not {type(index).__name__}; use .numpy() first")
    return operator.index(index)


class Device(ABC):
    """Where arrays live and kernels run. Get one from `ob.device`.

    Attributes:
        name: As `ob.device` takes it.
        interpreted: Whether kernels run as plain Python, thousands of times slower.
        slow: Whether it exists to find faults, and is too slow for a workload of real size.
        compilation_seconds: What this process has spent on compiling its kernels, or on loading them from the cache.
    """

    name: str
    interpreted = False
    slow = False
    compilation_seconds = 0.0
    _lanes_are_threads = False  # as on a GPU, where a team's serial code leaves all but one idle
    _tunes_by_default = True  # false where it only stands in for a real device, so that timings mean nothing

    @property
    @abstractmethod
    def description(self) -> str:
        """The name, and what it runs on."""

    @property
    def threads(self) -> int:
        """How many of the host's threads a launch uses."""
        return 1

    @property
    def concurrency(self) -> int:
        """About how many teams run at once, by which to size a batch of work."""
        return self.threads

    @property
    def vector_bytes(self) -> int:
        """How much of a row neighbouring items load at once: the width of a CPU's vector units, or else 32."""
        return 32

    @property
    def item_bytes(self) -> int:
        """What `ob.item_bytes()` gives in its kernels: 16 on GPU devices, else 0."""
        return WIDEST_ACCESS * self._lanes_are_threads

    @property
    def is_gpu(self) -> bool:
        """Whether it is a real GPU, which needs many thousands of items to be busy."""
        return False

    @property
    def tunes(self) -> bool:
        """Whether it tunes every kernel, so that a first launch at a new size takes many times as long."""
        return False

    def fastest(self, subject: str, options: Sequence[str], seconds: Callable[[str], float]) -> str:
        """The option for which `seconds` is least, timed once and kept in the cache. With tuning off, the first."""
        from outboard.runtime import choices

        if len(options) == 1 or not choices.is_on(self._tunes_by_default):
            return options[0]
        return choices.fastest(self.description, subject, options, seconds)

    def free_memory(self) -> int:
        """Bytes that new arrays can still take."""
        return memory.available()

    def synchronize(self) -> None:  # noqa: B027 - a launch on the host has ended when it returns
        """Wait until every launch has ended. Call it before reading a clock."""

    def empty(self, shape: Any, dtype: Any = np.float64) -> Array:
        """A new `Array`, which holds nothing until written. `dtype` may be a struct."""
        return self._allocate(as_shape(shape), element_of(dtype), zeroed=False)

    def zeros(self, shape: Any, dtype: Any = np.float64) -> Array:
        """A new `Array` of zeros. `dtype` may be a struct."""
        return self._allocate(as_shape(shape), element_of(dtype), zeroed=True)

    def array(self, x: Any, dtype: Any = None) -> Array:
        """A copy of an array, or of nested lists of numbers or structs, in row-major order."""
        if hasattr(x, "__dlpack__") and not isinstance(x, Array | np.ndarray):
            x = view_of(x)
        if isinstance(x, Array) and x.device is self and dtype is None:
            made = self.empty(x.shape, x.dtype)
            made[...] = x
            return made
        if isinstance(x, Array):
            x, dtype = x.numpy(), x.dtype if dtype is None else dtype
        first = x
        while isinstance(first, list) and first:
            first = first[0]
        dtype = type(first) if dtype is None and structs.is_struct(type(first)) else dtype
        host = layouts.as_structs(x, dtype) if structs.is_struct(dtype) else np.asarray(layouts.unmasked(x), dtype)
        made = self.empty(host.shape, host.dtype if dtype is None else dtype)
        made[...] = host
        return made

    def _allocate(self, shape: tuple[int, ...], element: Scalar | type, zeroed: bool) -> Array:
        count = math.prod(shape)
        if isinstance(element, Scalar):
            return Array(
                self, element, [memory.allocate(count * element.size, zeroed).view(element.dtype).reshape(shape)]
            )
        types, length = layouts.plane_types(element), layouts.plane_length(shape)
        block = memory.allocate(length * sum(t.size for t in types), zeroed)
        parts = np.split(block, np.cumsum([length * t.size for t in types])[:-1])
        planes = [part.view(t.dtype)[:count].reshape(shape) for part, t in zip(parts, types, strict=True)]
        return Array(self, element, planes, (block.ctypes.data, length))

    def _array_of(self, element: Scalar, plane: HostArray) -> Array:
        """`plane` is in this device's memory."""
        return Array(self, element, [plane])

    def _exchange(self, sent: Array, received: Array, post: Post) -> Callable[[], None]:
        """`post` starts messages from one buffer into another. It and this give what waits for them."""
        return post(sent._shared(), received._shared())

    @abstractmethod
    def _launcher(self, specialisation: "Specialisation") -> Callable[..., Any]:
        """Compile a kernel. The result runs it, or returns `launchers.MISS` for arguments of other types."""

    @abstractmethod
    def _explain(self, specialisation: "Specialisation") -> tuple[str, list[str]]:
        """The generated source, and how each loop was mapped."""

    def __repr__(self) -> str:
        return f"ob.device({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.name,)


@dataclass
class Specialisation:
    """A kernel, with the arguments of the call that needs it compiled."""

    definition: Definition
    device: Device
    arguments: dict[str, Any]
    types: dict[str, Type]
    by_default: bool  # whether no array chose the device
    relaunch: Callable[[tuple[Any, ...]], Any]  # runs the same kernel on other arguments, one for each parameter
    checked: bool = field(default_factory=lambda: os.environ.get("OUTBOARD_CHECK", "").strip() not in ("", "0"))

    @property
    def key(self) -> object:
        return self.device, self.checked, tuple(self.types.values()), _classes(tuple(self.arguments.values()))

    @property
    def planes(self) -> list[HostArray]:
        """NumPy's view of each array among the arguments."""
        return list(map(first_plane, arrays_in(tuple(self.arguments.values()))))

    @property
    def has_matrix(self) -> bool:
        return any(isinstance(each, np.matrix) for each in self.planes)

    def translate(self) -> tuple["Translated", Built]:
        """Up to the last IR that every device shares."""
        from outboard.compiler.analysis.aliasing import written_parameters
        from outboard.compiler.analysis.overlaps import hazards
        from outboard.compiler.frontend.layouts import KnownLayout, Layouts
        from outboard.compiler.frontend.state import Target
        from outboard.compiler.frontend.translate import translate
        from outboard.compiler.pipeline import analyse

        device, definition = self.device, self.definition
        target = Target(self.checked or device.interpreted, device.interpreted, device._lanes_are_threads)
        given = [KnownLayout(each.shape, each.flags.c_contiguous) for each in self.planes]
        integers = {k: value for k, value in enumerate(self.arguments.values()) if type(value) in (int, bool)}
        translated = translate(definition, self.types, target, Layouts(given, integers))
        try:
            if translated.has_array_operations and self.has_matrix:
                raise Refusal("an `np.matrix` has operators of its own, which a kernel lacks", "Pass `np.asarray(m)`.")
            kernel = translated.kernel = analyse(translated.kernel)
        except Refusal as refusal:
            raise refusal.as_error(definition.source.start) from None
        writes = [(position, str(statement.place)) for position, statement in written_parameters(kernel).items()]
        is_vouched_for = definition.options.checked is False  # so forced checks refuse no overlap: it may be harmless
        pairs = (
            hazards(kernel, translated.shapes, translated.assumed)
            if target.always_checked or not is_vouched_for
            else []
        )
        pairs = [pair for pair in pairs if pair.may_copy or not is_vouched_for]
        counts, said = (len(kernel.parameters), len(kernel.body[-1].args)), (kernel.failures, kernel.messages)
        return translated, Built(
            *counts, writes, pairs, *said, translated.result, translated.captures, translated.conditions
        )


def _classes(value: Any) -> object:
    return tuple(map(_classes, structs.items_of(value))) if structs.is_record(value) else type(value)


def _open(name: str) -> Device | None:
    """None if no device could have that name."""
    for kind, (package, suffix) in _BACKENDS.items():
        if re.fullmatch(kind + suffix, name):
            opened: Device = import_module(f"outboard.backends.{package}.device").named(name)
            return opened
    return None


@cache
def host_device() -> Device:
    """`cpu`, as the home of arrays in the host's memory. Unlike `device("cpu")`, it needs no C++ compiler."""
    cpu = _open("cpu")
    assert cpu
    return cpu


def device(name: str | None = None) -> Device:
    """The `Device` of that name; with none, the one in OUTBOARD_DEVICE, else the best that is usable.

    Raises `DeviceUnavailable` if it cannot run here. See docs/language.md#devices.
    """
    origin = " (from OUTBOARD_DEVICE)" * (name is None)
    if name is None and not (name := os.environ.get("OUTBOARD_DEVICE", "").strip()):
        name = import_module("outboard.backends.default").default_name()
    if (key := str(name).strip().lower()) not in _DEVICES:
        if not (opened := _open(key)):
            usable = f"Use one of {', '.join(NAMES)}, cuda:N, hip:N, omp:N, omp:host or cuda-emulator:64."
            raise DeviceUnavailable(f"there is no device named `{name}`{origin}.{suggestion(key, NAMES)} {usable}")
        _DEVICES[key] = opened
    _DEVICES[key].description  # noqa: B018 - raises if the device cannot run here
    return _DEVICES[key]


def view_of(foreign: Any) -> Any:
    """Another library's array, through DLPack and without a copy: a NumPy array, or an `Array` on a GPU."""
    kind, number = foreign.__dlpack_device__() if hasattr(foreign, "__dlpack_device__") else (None, 0)
    if kind not in _DLPACK_GPUS:
        return host_view(foreign)
    gpu: Any = device(f"{_DLPACK_GPUS[kind]}:{number}")
    return gpu._import(foreign)
