"""The type of a Python object, as a kernel sees it."""

from typing import Any

import numpy as np

from outboard.compiler import structs
from outboard.compiler.datatypes import ArrayBase, ArrayType, RecordType, Static, Type, unit_axis
from outboard.compiler.diagnostics import Refusal
from outboard.compiler.fixed import Fixed
from outboard.compiler.functions import Func
from outboard.compiler.ir import scalars

MAX_NESTING = 32

_ADVICE = {
    list: "Use a tuple, or an array made with `device.array(...)`.",
    dict: "Use an `@ob.struct`.",
    int: "Integers have 64 bits.",
    type(lambda: None): "Decorate it with `@ob.func`.",
}


def type_of(value: Any, name: str, depth: int = 0) -> Type:
    """`name` is what the user calls the value, for the message if it cannot live on a device."""
    if number := scalars.type_of_number(value):
        return number
    if isinstance(value, ArrayBase):
        return value._type
    if isinstance(value, np.ndarray) and not hasattr(value, "mask"):
        return numpy_type(value, name)
    if depth > MAX_NESTING:
        raise Refusal(f"`{name}` nests tuples and structs more than {MAX_NESTING} deep")
    if type(value) in (tuple, Fixed):
        return RecordType(type(value), tuple(type_of(item, f"{name}[{i}]", depth + 1) for i, item in enumerate(value)))
    if structs.is_struct(cls := type(value)):
        items = (type_of(getattr(value, field), f"{name}.{field}", depth + 1) for field in structs.fields(cls))
        return RecordType(cls, tuple(items))
    if value is None or isinstance(value, Func) or scalars.named_by(value) or structs.is_struct(value):
        return Static(value)
    raise cannot_live(value, name)


def cannot_live(value: object, name: str) -> Refusal:
    what = "an integer of more than 64 bits" if type(value) is int else f"a `{type(value).__name__}`"
    advice = _ADVICE.get(type(value), "A kernel can use numbers, arrays, tuples, `@ob.struct`s and `@ob.func`s.")
    return Refusal(f"`{name}` is {what}, which cannot live on a device", advice)


def numpy_type(array: np.ndarray[Any, Any], name: str) -> ArrayType:
    element = scalars.from_dtype(array.dtype)
    if element is None:
        advice = "Convert it with `astype`."
        if array.dtype.names:
            advice = "Copy it with `device.array(x, dtype=YourStruct)`."
        raise Refusal(f"`{name}` has dtype {array.dtype}, which cannot live on a device", advice)
    if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
        raise Refusal(f"the elements of `{name}` are not aligned in memory", "Copy it with `device.array(...)`.")
    return ArrayType(element, array.ndim, unit_axis(array.strides, array.itemsize))
