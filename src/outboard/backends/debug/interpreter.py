"""Launches a kernel as Python. The front end checks it first, and says which type each variable has."""

import contextvars
import operator
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from outboard.backends.debug import numbers, parts, views, whole
from outboard.backends.debug.conflicts import ALONE, ATOMIC, UPDATES, Watch, watch
from outboard.backends.debug.numbers import Literal
from outboard.backends.debug.regions import Regions
from outboard.backends.debug.rewriting import MACHINE, rewritten
from outboard.compiler import functions, language, structs
from outboard.compiler.datatypes import RecordType, Static, Type, is_instance, outline, without_layout
from outboard.compiler.diagnostics import Refusal, refusing_deep_nesting
from outboard.compiler.fixed import Fixed
from outboard.compiler.frontend.attributes import OF_ANY_ARRAY
from outboard.compiler.frontend.printing import RAISABLE, unexplained
from outboard.compiler.frontend.syntax import Span
from outboard.compiler.frontend.translate import Translated
from outboard.compiler.frontend.variable_types import Slot, Slots
from outboard.compiler.frontend.whole import table
from outboard.compiler.frontend.whole.ufuncs import OPERATORS
from outboard.compiler.functions import Definition
from outboard.compiler.ir import scalars
from outboard.compiler.ir.scalars import Scalar
from outboard.compiler.prelude.array_funcs import ARRAY_FUNCS, ARRAY_METHODS
from outboard.compiler.prelude.fixed_funcs import FIXED_FUNCS, for_fixed
from outboard.compiler.prelude.math_funcs import MATH_FUNCS
from outboard.compiler.signature import type_of
from outboard.runtime.devices import Array, Device, Specialisation, arrays_in
from outboard.runtime.launchers import LauncherText

_OPERATORS = {name: getattr(operator, f"__{name}__") for name in "add sub mul truediv floordiv mod pow matmul".split()}
_OPERATORS |= {name: getattr(operator, f"__{name}__") for name in "and or xor lshift rshift neg pos invert".split()}
_regions: contextvars.ContextVar[Regions] = contextvars.ContextVar("regions")
_KERNEL_ERRORS: tuple[type[Exception], ...] = *RAISABLE, UnboundLocalError


def explain(specialisation: Specialisation) -> tuple[str, list[str]]:
    specialisation.translate()
    source = specialisation.definition.source
    return "".join(source.lines[source.start.line - 1 : source.tree.end_lineno]), [
        "every loop runs in order, as plain Python"
    ]


def launcher(specialisation: Specialisation) -> Callable[..., Any]:
    translated, built = specialisation.translate()
    text = LauncherText(specialisation, built)
    written = {position for position, _ in built.writes}
    arrays = [(f"`{array.name}`", 0 if position in written else None) for position, array in text.arrays.items()]
    text.lines.append(f"return {text.constant(_Interpreter(specialisation, translated, arrays).launch)}(args)")
    return text.function()


def _type_of(value: Any) -> Type:
    if structs.is_record(value):
        return RecordType(type(value), tuple(map(_type_of, structs.items_of(value))))
    try:
        return without_layout(type_of(value, ""))
    except Refusal:  # such as a function of `math`, or a bound method
        return Static(value)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if structs.is_record(value):
        return structs.record_of(type(value), [_mapped(function, item) for item in structs.items_of(value)])
    return function(value)


def _converted(value: Any, t: Type, name: str = "") -> Any:
    """With the `name` of an annotated variable, a Python number must fit, and a literal may stay one."""
    if isinstance(t, RecordType):
        return structs.record_of(
            t.cls, [_converted(*pair, name) for pair in zip(structs.items_of(value), t.items, strict=True)]
        )
    if not isinstance(t, Scalar) or ((given := numbers.type_of(value)) == t and (name or type(value) is not Literal)):
        return value
    if name and given.weak and not structs.fits(value, t):
        raise OverflowError(f"`{name}` is declared {t}, and cannot hold {value}")
    return structs.as_number(value, t)


def _lifted(value: Any) -> Any:
    return _mapped(lambda item: Literal(item) if type(item) is int else item, value)


def _returned(device: Device, given: list[Array], value: Any) -> Any:
    if isinstance(value, views.WatchedView):
        same = [array for array in given if array._planes is value._planes]
        return same[0] if same else Array(device, value._element, value._planes)
    return bool(value) if isinstance(value, np.bool_) else int(value) if type(value) is Literal else value


def _with_line(error: Exception) -> Exception:
    """Python's own error, with the place in front as a compiled device has it."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [f"{frame.f_code.co_filename}:{line}: " for frame, line in frames if MACHINE in frame.f_code.co_freevars]
    if not places or str(error).startswith(places[-1]):
        return error
    text = f"{places[-1]}{error if error.args else unexplained(type(error))}"
    return type(error)(text).with_traceback(error.__traceback__)


def _atomically(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    with watch.get().counting_as(ALONE if keywords.get("team_only") else ATOMIC):
        return function(*args, **keywords)


def _watched(loop: Callable[..., Any], *extents: Any, **hints: Any) -> Any:
    return watch.get().items(loop.__name__, loop, *extents, **hints)


def _small(function: Any, on_arrays: Any, *args: Any, **keywords: Any) -> Any:
    own = None if keywords else for_fixed(function, list(map(type, args)))
    return (own or on_arrays)(*args, **keywords)


def _fixed(items: Any) -> Fixed:
    return Fixed(_fixed(item) if isinstance(item, views.WatchedView | tuple | list) else item for item in items)


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    Fixed: _fixed,
    **numbers.substitutes(),
    **MATH_FUNCS,
    **{loop: partial(_watched, loop) for loop in (language.parallel, language.teams, language.lanes, language.spread)},
    **{atomic: partial(_atomically, atomic) for name, atomic in vars(language).items() if name.startswith("atomic_")},
    language.scratch: views.scratch,
    language.local: views.local,
    isinstance: lambda value, classes: is_instance(_type_of(value), classes),
    np.result_type: lambda *values: np.result_type(
        *(getattr(v, "dtype", v) if isinstance(v, views.WatchedView) else v for v in values)
    ),
}
_NUMPY_TYPES = [cls for cls in _SUBSTITUTES if isinstance(cls, type) and issubclass(cls, np.generic)]
_SUBSTITUTES |= {
    function: whole.substitute(function, _SUBSTITUTES.get(function, function))
    for function in (*table.FUNCTIONS, *table.BUILTINS, *ARRAY_FUNCS, *_NUMPY_TYPES)
}
_SUBSTITUTES |= {function: partial(_small, function, _SUBSTITUTES.get(function)) for function in FIXED_FUNCS}
_SUBSTITUTES |= {region: lambda name: _regions.get().region(name) for region in language.REGIONS}
_UFUNCS = OPERATORS | {"matmul": np.matmul}


class _Interpreter:
    """`arrays` has the name and the depth of each array among the arguments."""

    def __init__(
        self, specialisation: Specialisation, translated: Translated, arrays: list[tuple[str, int | None]]
    ) -> None:
        self.definition, self.device = specialisation.definition, specialisation.device
        self.translated, self.arrays = translated, arrays
        self.functions: dict[object, Callable[..., Any]] = {}

    def launch(self, values: tuple[Any, ...]) -> Any:
        return contextvars.copy_context().run(self._launch, values)

    def _launch(self, values: tuple[Any, ...]) -> Any:
        arrays = iter(self.arrays)

        def as_seen_inside(value: Any) -> Any:
            if isinstance(value, Array):
                return views.WatchedView(value._type.element, value._planes, *next(arrays))
            return np.float32(value) if isinstance(value, np.float16) else value

        functions.interpreter.set(self.call)
        watch.set(Watch())
        count = len(self.definition.signature.parameters)
        _regions.set(Regions(self.translated.regions, values[count]._planes[0] if values[count:] else None))
        try:
            with np.errstate(all="ignore"):
                result = self._run(self.definition, _mapped(as_seen_inside, values[:count]))
                return _mapped(
                    partial(_returned, self.device, list(arrays_in(values))), _converted(result, self.translated.result)
                )
        except _KERNEL_ERRORS as error:
            if type(error) not in _KERNEL_ERRORS:
                raise
            raise _with_line(error) from None

    def call(self, definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs or len(args) != len(definition.signature.parameters) or not definition.is_positional:
            bound = definition.signature.bind(*args, **kwargs)
            given = set(bound.arguments)
            bound.apply_defaults()
            args = tuple(value if name in given else _lifted(value) for name, value in bound.arguments.items())
        return self._run(definition, args)

    def _run(self, definition: Definition, values: tuple[Any, ...]) -> Any:
        """`values` has one item for each parameter."""
        key = definition, tuple(map(_type_of, values))
        if key not in self.functions:
            slots = self.translated.variable_types.get(key, Slots())
            with refusing_deep_nesting(definition.source.start):
                self.functions[key] = rewritten(definition, slots, _Machine(slots))
        token = views.options.set(definition.options.within(views.options.get()))
        try:
            return self.functions[key](*values)
        finally:
            views.options.reset(token)


class _Machine:
    """What rewritten code calls, in one function with one set of argument types."""

    indices, unassigned, literal, captured = np.s_, NameError, Literal, staticmethod(_lifted)
    target = whole.StoreTarget

    def __init__(self, slots: Slots) -> None:
        self.slots = slots

    def joined(self, slot: tuple[Any, ...], value: Any) -> Any:
        t = self.slots.types.get((Slot(*slot), outline(_type_of(value))))
        return value if t is None else _converted(value, t)

    def annotated(self, where: Span, name: str, value: Any) -> Any:
        t = self.slots.annotated.get((where, name), {}).get(_type_of(value))
        return value if t is None else _converted(value, t, name)

    def attribute(self, owner: Any, name: str) -> Any:
        """That of a module or a class is a constant."""
        if (
            isinstance(owner, views.WatchedView)
            and name not in OF_ANY_ARRAY
            and (field := owner.field(name)) is not None
        ):
            return field
        if isinstance(owner, views.WatchedView | np.generic | bool) and name in table.METHODS:
            return whole.method(owner, name)
        if isinstance(owner, views.WatchedView) and name in ARRAY_METHODS:
            return partial(whole.call, ARRAY_METHODS[name], owner)
        if isinstance(owner, views.WatchedView) and name in ("real", "imag"):
            return whole.call(getattr(np, name), owner)
        found = getattr(owner, name)
        if structs.is_struct(type(owner)):
            is_constant = name not in vars(owner) and not isinstance(structs.member(type(owner), name), property)
        else:
            is_constant = not isinstance(owner, views.WatchedView | tuple) and scalars.type_of_number(owner) is None
        return _lifted(found) if is_constant else found

    def field(self, owner: Any, index: Any, name: str) -> Any:
        """`owner[index].name`, which reads no other field of a struct in an array."""
        if (element := parts.element_of(owner, index)) and (part := element.inner(name)):
            return part.value()
        return self.attribute(self.item(owner, index), name)

    def owner(self, value: Any, *keys: Any) -> Any:
        """Takes attributes and items, but leaves what lies in an array of structs there."""
        for key in keys:
            if isinstance(value, parts.ElementPart):
                if inner := value.inner(key):
                    value = inner
                    continue
                value = value.value()
            value = (
                self.attribute(value, key)
                if type(key) is str
                else parts.element_of(value, key) or self.item(value, key)
            )
        return value

    def item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, views.WatchedView):
            return whole.take(owner, index)
        if owner is np.mgrid or owner is np.ogrid:
            return whole.call(owner.__getitem__, index)
        if not isinstance(owner, tuple) or type(index) is slice:
            return owner[index]
        for part in index if isinstance(index, tuple) else (index,):
            views.check(part, len(owner), "a tuple")
            owner = owner[part]
        return owner

    def callee(self, function: Any) -> Any:
        return function if structs.is_record(function) else _SUBSTITUTES.get(function, function)

    def binary(self, name: str, x: Any, y: Any, augmented: bool = False) -> Any:
        if whole.has_arrays(x, y):
            return whole.call(_UFUNCS[name], x, y)
        if type(y) is Fixed and isinstance(x, np.generic):  # which would make an array of it
            return getattr(y, f"__r{name}__")(x)
        return numbers.binary(_OPERATORS[name], x, y, augmented)

    def compare(self, name: str, x: Any, y: Any) -> Any:
        return whole.call(_UFUNCS[name], x, y) if whole.has_arrays(x, y) else getattr(operator, name)(x, y)

    def augmented(self, name: str, x: Any, y: Any, keeps_type: bool = True) -> Any:
        if isinstance(x, views.WatchedView):
            return whole.update(_UFUNCS[name], x, y)
        method = structs.is_struct(type(x)) and getattr(x, f"__i{name}__", None)
        return method(y) if method else self.binary(name, x, y, keeps_type)

    def unary(self, name: str, x: Any) -> Any:
        return whole.call(_UFUNCS[name], x) if isinstance(x, views.WatchedView) else numbers.unary(_OPERATORS[name], x)

    def old_value(self, array: Any, index: Any) -> Any:
        with watch.get().counting_as(UPDATES):
            if isinstance(array, parts.ElementPart):
                return self.owner(array, index).value()
            return whole.old_value(array, index) if isinstance(array, views.WatchedView) else self.item(array, index)

    def new_value(self, value: Any, array: Any, index: Any) -> None:
        with watch.get().counting_as(UPDATES):
            whole.StoreTarget(array)[index] = value

    def element(self, array: Any, index: Any) -> tuple[Any, Any, Any]:
        if type(index) is str and not isinstance(array, parts.ElementPart):  # an array, which changes in place
            return None, None, self.attribute(array, index)
        is_slice = not whole.is_element(array, index) and whole.is_basic(index)
        return (None, None, array[index]) if is_slice else (array, index, self.old_value(array, index))

    def update(self, name: str, element: tuple[Any, Any, Any], value: Any) -> None:
        array, index, old = element
        new = self.augmented(name, old, value, keeps_type=False)
        if array is not None:  # a slice has changed in place
            self.new_value(new, array, index)
