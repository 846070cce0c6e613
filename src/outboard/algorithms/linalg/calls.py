"""One call from the host: its arguments as stacks of matrices on one device, and the code that it goes to."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from outboard.algorithms.linalg import batches
from outboard.algorithms.operands import as_array, device_of, overlap, writable
from outboard.compiler.functions import Func
from outboard.runtime import devices
from outboard.runtime.devices import Array
from outboard.runtime.libraries import ArrayLibrary, library_of

_LARGE_ALONE, _LARGE_IN_A_BATCH = 64, 256  # rows or columns, from which the device's own library takes a matrix
_MOST_REMEMBERED = 256

_Repeatable = tuple[batches.BatchKernel, list[tuple[tuple[int, ...], Any]]]  # with each result's shape and element
_remembered: dict[object, _Repeatable] = {}


def _layout(array: Any) -> object:
    return (array._key, array._planes[0].shape, array._planes[0].strides) if isinstance(array, Array) else None


def again(what: object, *given: Any) -> tuple[Array, ...]:
    """The results, if a call on arrays laid out like these is remembered and every matrix is fit; else nothing.

    A batch pushes the interpreter out of the caches, so checking and choosing anew would take a quarter of the time.
    """
    if not (known := _remembered.get((what, *map(_layout, given)))):
        return ()
    results = tuple(given[0]._device._allocate(shape, element, False) for shape, element in known[1])
    return results if known[0].first_unfit(*results, *given) is None else ()


def inputs(*values: Any) -> list[Array]:
    """Nested lists go where the other arguments are."""
    arrays = [value for value in values if not isinstance(value, list | tuple)]
    device = device_of(*arrays) if arrays else devices.device()
    return [device.array(np.array(value)) if isinstance(value, list | tuple) else as_array(value) for value in values]


class Operands:
    def __init__(self, name: str, *matrices: Array, square: bool = False, keeps_integers: bool = False) -> None:
        self.name, self.device, self._given = f"ob.linalg.{name}", device_of(*matrices), matrices
        for matrix in matrices:
            if not isinstance(matrix.dtype, np.dtype):
                raise TypeError(f"{self.name} needs numbers, not an array of {matrix.dtype.__name__}")
            if matrix.ndim < 2:
                raise LinAlgError(f"{self.name} needs a matrix or a stack of them, not the shape {matrix.shape}")
        self.rows, self.columns = matrices[0].shape[-2:]
        if square and self.rows != self.columns:
            raise LinAlgError(f"{self.name} needs a square matrix, not one of {self.rows} by {self.columns}")
        if len(matrices) > 1 and matrices[1].shape[-2] != self.columns:
            raise ValueError(f"{self.name}: `a` has {self.columns} columns, but `b` has {matrices[1].shape[-2]} rows")
        common = np.result_type(*(matrix.dtype for matrix in matrices))
        is_kept = common.kind in ("fciu" if keeps_integers else "fc")
        self.dtype = np.dtype(np.float32 if common == np.float16 else common if is_kept else np.float64)
        leading = {matrix.shape[:-2] for matrix in matrices}
        self.batch = np.broadcast_shapes(*leading) if len(leading) > 1 else leading.pop()
        self.count, self._has_out = math.prod(self.batch), False
        self._launch: _Repeatable | None = None

    def result(self, out: Any, *shape: int, dtype: Any = None) -> Array:
        """`out` if it is given and fits, else a new array. `shape` is for one matrix."""
        whole, dtype = (*self.batch, *shape), dtype or self.dtype
        if out is None:
            return self.device.empty(whole, dtype)
        array, self._has_out = writable(out), True
        device_of(array, *self._given)
        if array.shape != whole or array.dtype != dtype:
            raise ValueError(f"{self.name}: `out` must be {whole} of {dtype}, not {array.shape} of {array.dtype}")
        return array

    def results(self, out: Sequence[Any] | None, *shapes: tuple[int, int]) -> tuple[Array, ...]:
        if out is not None and not (isinstance(out, tuple | list) and len(out) == len(shapes)):
            raise ValueError(f"{self.name}: `out` must be a tuple of {len(shapes)} arrays")
        return tuple(self.result(out and out[k], *shape) for k, shape in enumerate(shapes))

    def run(
        self,
        ours: Callable[..., batches.BatchKernel],
        theirs: Callable[..., None] | None,
        results: Sequence[Array],
        *options: Any,
        fault: str = "is singular",
    ) -> None:
        """Both routines take the results, the inputs and `options`. `ours` only chooses a launch."""
        targets = [self._target(result) for result in results] if self._has_out else results
        stacks = [*map(self._flat, targets), *map(self._stack, self._given)]
        extent = max(self.rows, self.columns, self._given[-1].shape[-1])
        is_large = extent >= (_LARGE_ALONE if self.count == 1 else _LARGE_IN_A_BATCH) and all(s.size for s in stacks)
        if theirs and is_large and self.dtype.kind in "fc" and (library := library_of(self.device)):
            unfit = self._through(library, theirs, stacks, len(results), options)
        else:
            launch, plain = ours(*stacks, *options), [*results, *self._given]
            unfit = launch.first_unfit(*stacks)
            if self.count >= batches.LONG_BATCH and not self._has_out and all(map(operator.is_, stacks, plain)):
                self._launch = launch, [(result.shape, result._type.element) for result in results]
        if unfit is not None:
            place = [int(index) for index in np.unravel_index(unfit, self.batch)]
            which = f"matrix {', '.join(map(str, place))} of the batch" if place else "the matrix"
            raise LinAlgError(f"{self.name}: {which} {fault}")
        for result, target in zip(results, targets, strict=True):
            if target is not result:
                result[...] = target

    def remember(self, what: object) -> None:
        """Lets `again` repeat this call, if it was one launch on a long batch just as it was given."""
        if self._launch:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[what, *map(_layout, self._given)] = self._launch

    def kernel(
        self, job: Func[..., bool], rows: int, columns: int, without: int = 0
    ) -> Callable[..., batches.BatchKernel]:
        """`job` with a workspace of this shape, on each matrix. Its first `without` results are None."""

        def launch(*arguments: Any) -> batches.BatchKernel:
            stacks = (None,) * without + tuple(item for item in arguments if isinstance(item, Array))
            return batches.for_each(job, stacks, arguments[len(stacks) - without :], (rows, columns), self.dtype)

        return launch

    def _through(
        self, library: ArrayLibrary, routine: Any, stacks: list[Array], results: int, options: tuple[Any, ...]
    ) -> int | None:
        with library.active():
            views = [library.view(stack) for stack in stacks]
            for k in range(self.count):
                given = (view[k].astype(self.dtype, copy=False) for view in views[results:])
                try:
                    routine(library, *(view[k] for view in views[:results]), *given, *options)
                except LinAlgError:
                    return k
        return None

    def _flat(self, array: Array) -> Array:
        return array if array.ndim == 3 else array.reshape(self.count, *array.shape[-2:])

    def _can_flatten(self, array: Array) -> bool:
        try:
            self._flat(array)
        except ValueError:
            return False
        return True

    def _target(self, result: Array) -> Array:
        """Where to compute a result: in its place, unless that would overwrite an input or is no stack."""
        if self._can_flatten(result) and not any(overlap(result, matrix) for matrix in self._given):
            return result
        return self.device.array(result)

    def _stack(self, matrix: Array) -> Array:
        shape = (*self.batch, *matrix.shape[-2:])
        if len(shape) == 3 and matrix.shape == shape:
            return matrix
        if matrix.shape != shape:
            matrix = matrix._view([np.broadcast_to(matrix._planes[0], shape, subok=True)])
        return self._flat(matrix if self._can_flatten(matrix) else self.device.array(matrix))
