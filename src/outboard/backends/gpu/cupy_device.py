"""What `cuda` and `hip` share: every call that only a real GPU can execute is in this file or its subclasses.

All work goes to one stream for each GPU. It is a blocking stream, so the driver orders it against the default stream,
which is where CuPy and PyTorch work unless told otherwise. It is never CuPy's current stream while the user's code
runs: CuPy orders an exported array after the current stream, and takes that to be the one that made it.
"""

import ctypes
import sys
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from outboard.backends.gpu.arrays import DeviceArray
from outboard.backends.gpu.base import ON_DEVICE, TO_DEVICE, TO_HOST, Buffer, Start, remote_view
from outboard.backends.gpu.cuda_like import CudaLike
from outboard.backends.gpu.geometry import Limits
from outboard.compiler.ir.gpu_program import MAX_SLOTS, MAX_TEAM_SIZE, GpuProgram
from outboard.errors import DeviceUnavailable
from outboard.runtime.devices import Array, Post
from outboard.runtime.layouts import HostArray, element_of
from outboard.runtime.libraries import ArrayLibrary
from outboard.runtime.ranks import reaches_gpu_memory

T = TypeVar("T")
_MAILBOX_BYTES = 4096
_UNORDERED = -1  # as DLPack's stream


class _Function(NamedTuple):
    handle: int
    owner: object


class CupyDevice(CudaLike):
    _dlpack_kind: int
    _default_stream: int  # as DLPack numbers it
    _monitor: str  # the command that shows the GPUs

    def __init__(self, kind: str, number: int, cupy: Any) -> None:
        super().__init__()
        self.name, self._number, self._cupy = f"{kind}:{number}" if number else kind, number, cupy
        self._runtime, self._driver = cupy.cuda.runtime, cupy.cuda.driver
        self._errors = self._runtime.CUDARuntimeError, self._driver.CUDADriverError
        self._arguments = memoryview(bytearray(8 * MAX_SLOTS))  # the driver copies them as it launches
        self._pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(self._arguments)))
        self._parameters = ctypes.addressof(self._pointer)
        self._lenders: dict[int, int | None] = {}  # for each view of another library's array, that library's stream
        self._on_gpu(self._open)

    def _open(self) -> None:
        cuda = self._cupy.cuda
        self._stream, self._pool = cuda.Stream(non_blocking=False), cuda.MemoryPool()
        self._queue = self._stream.ptr
        self._properties = self._runtime.getDeviceProperties(self._number)
        self._mailbox = self._pinned(_MAILBOX_BYTES)
        self._mailbox_address = self._mailbox.ctypes.data

    def _limits_with(self, teams: int, shared_bytes: int, registers: int) -> Limits:
        facts = self._properties
        resident = facts["multiProcessorCount"] * facts["maxThreadsPerMultiProcessor"] // MAX_TEAM_SIZE
        return Limits(facts["warpSize"], 128, 128, teams, resident, shared_bytes, registers)

    @abstractmethod
    def _is_current(self) -> bool:
        """Whether this thread's calls go to our GPU."""

    @abstractmethod
    def _users_gpu(self) -> int | None:
        """The GPU that this thread must go back to. Going to one that it never used would take memory there."""

    @abstractmethod
    def _image(self, text: str) -> bytes: ...

    @abstractmethod
    def _has_math_libraries(self) -> bool: ...

    def _on_gpu(self, action: Callable[..., T], *args: Any) -> T:
        try:
            if self._is_current():
                return action(*args)
            with self._current():
                return action(*args)
        except self._errors as error:
            fix = f"Check with `{self._monitor}` that the GPU is free, and that the driver is new enough for CuPy."
            if "illegal" in str(error).lower() or "misaligned" in str(error).lower():
                fix = "An earlier kernel went outside an array; run again with OUTBOARD_CHECK=1 to find the line."
            raise DeviceUnavailable(f"{self.name} failed: {error}. {fix}") from None

    @contextmanager
    def _current(self) -> Iterator[None]:
        before = self._users_gpu()
        self._runtime.setDevice(self._number)
        try:
            yield
        finally:
            if before is not None:
                self._runtime.setDevice(before)

    def _wait(self) -> None:
        self._on_gpu(self._runtime.streamSynchronize, self._queue)

    def free_memory(self) -> int:
        return int(self._on_gpu(self._runtime.memGetInfo)[0] + self._on_gpu(self._pool.free_bytes))

    def _reserve(self, size: int) -> Buffer:
        """The pool is ours alone, so whichever stream CuPy files a block under, it is used only on ours."""
        block = self._on_gpu(self._pool.malloc, size)
        return Buffer(block.ptr, block)

    def _pinned(self, size: int) -> HostArray:
        return np.frombuffer(self._on_gpu(self._cupy.cuda.alloc_pinned_memory, size), np.uint8, size)

    def _enqueue(self, kind: str, target: int, source: int, size: int, stream: int) -> None:
        runtime = self._runtime
        direction = runtime.memcpyHostToDevice if kind == TO_DEVICE else runtime.memcpyDeviceToHost
        runtime.memcpyAsync(
            target, source, size, runtime.memcpyDeviceToDevice if kind == ON_DEVICE else direction, stream
        )

    def _transfer(self, kind: str, target: int, source: int, size: int) -> None:
        self._on_gpu(self._enqueue, kind, target, source, size, self._queue)
        if kind != ON_DEVICE:  # the host's side may be pinned, and then the copy has only been queued
            self._wait()
        elif self._lenders:
            self._hold_up_lenders()

    def _read(self, *spans: tuple[int, int]) -> list[bytes]:
        """Into pinned memory, so that all share one wait."""
        ends = [0]
        for _, size in spans:
            ends.append(ends[-1] + size)
        if ends[-1] > _MAILBOX_BYTES:
            return super()._read(*spans)
        for (address, size), at in zip(spans, ends, strict=False):
            self._on_gpu(self._enqueue, TO_HOST, self._mailbox_address + at, address, size, self._queue)
        self._wait()
        return [ctypes.string_at(self._mailbox_address + at, size) for (_, size), at in zip(spans, ends, strict=False)]

    def _clear(self, address: int, size: int) -> None:
        self._on_gpu(self._runtime.memsetAsync, address, 0, size, self._queue)

    def _functions(self, program: GpuProgram) -> list[_Function]:
        module = self._cupy.cuda.Module()
        self._on_gpu(module.load, self._image(program.text))
        return [_Function(self._on_gpu(module.get_function, entry).ptr, module) for entry in program.entries]

    def _registers(self, start: Start) -> int:
        handle = vars(start)["function"].handle
        return int(self._on_gpu(self._driver.funcGetAttribute, self._driver.CU_FUNC_ATTRIBUTE_NUM_REGS, handle))

    def _start(self, function: _Function, blocks: int, threads: int, shared_bytes: int, arguments: bytes) -> None:
        self._arguments[: len(arguments)] = arguments
        launch = self._driver.launchKernel
        self._on_gpu(launch, function[0], blocks, 1, 1, threads, 1, 1, shared_bytes, self._queue, self._parameters, 0)
        if self._lenders:
            self._hold_up_lenders()

    @cached_property
    def _side_stream(self) -> Any:
        return self._on_gpu(lambda: self._cupy.cuda.Stream(non_blocking=True))

    def _exchange(self, sent: Array, received: Array, post: Post) -> Callable[[], None]:
        """Copies go by a second stream, beside whatever is launched next. MPI that can read the GPU needs none."""
        side, planes = self._side_stream.ptr, (sent._shared(), received._shared())
        is_direct = reaches_gpu_memory(self.name.partition(":")[0])
        out, into = planes if is_direct else (self._pinned(p.nbytes or 8)[: p.nbytes].view(p.dtype) for p in planes)
        self._order(side, self._queue)
        if not is_direct:
            self._on_gpu(self._enqueue, TO_HOST, out.ctypes.data, sent._low, out.nbytes, side)

        def finish() -> None:
            self._on_gpu(self._runtime.streamSynchronize, side)
            post(out, into)()
            if not is_direct:
                self._on_gpu(self._enqueue, TO_DEVICE, received._low, into.ctypes.data, into.nbytes, side)
                self._on_gpu(self._runtime.streamSynchronize, side)

        vars(finish)["source"] = sent  # whose memory must not go back to the pool yet
        return finish

    def _dlpack_device(self) -> tuple[int, int]:
        return self._dlpack_kind, self._number

    def _order(self, later: int, earlier: int) -> None:
        """What one stream gets from now on waits for what another has now."""
        event = self._on_gpu(lambda: self._cupy.cuda.Event(disable_timing=True))
        self._on_gpu(self._runtime.eventRecord, event.ptr, earlier)
        self._on_gpu(self._runtime.streamWaitEvent, later, event.ptr)

    def _export(self, plane: HostArray, stream: int | None = None, **options: Any) -> Any:
        if stream not in (None, 0, self._default_stream, _UNORDERED, self._queue):
            self._order(stream, self._queue)
        return self._on_gpu(lambda: self._as_cupy(plane).__dlpack__(stream=_UNORDERED, **options))

    def _as_cupy(self, plane: HostArray) -> Any:
        low, high = np.lib.array_utils.byte_bounds(plane)
        memory = self._cupy.cuda.UnownedMemory(low, high - low, plane, self._number)
        first = self._cupy.cuda.MemoryPointer(memory, plane.ctypes.data - low)
        return self._cupy.ndarray(plane.shape, plane.dtype, first, plane.strides)

    def _import(self, foreign: Any) -> DeviceArray:
        """A view of another library's array. Its maker orders our stream after the work that it has queued."""
        view = self._on_gpu(lambda: self._cupy.from_dlpack(foreign.__dlpack__(stream=self._queue)))
        if (stream := self._stream_of(foreign)) != 0:
            self._lenders[id(view)] = stream
            weakref.finalize(view, self._lenders.pop, id(view))
        # An empty array has no address, and NumPy accepts none without.
        plane = remote_view(view, view.data.ptr or view.itemsize, view.dtype, view.shape, view.strides)
        return DeviceArray(self, element_of(view.dtype), [plane])

    def _stream_of(self, foreign: Any) -> int | None:
        """Where an array's library works now. DLPack has no way to ask."""
        if isinstance(foreign, self._cupy.ndarray):
            return int(self._cupy.cuda.get_current_stream(self._number).ptr)
        if (torch := sys.modules.get("torch")) and isinstance(foreign, torch.Tensor):
            return int(torch.cuda.current_stream(self._number).cuda_stream)
        return None

    def _hold_up_lenders(self) -> None:
        """Whatever a library does next with an array that it lent, such as freeing it, must follow our work."""
        for stream in set(self._lenders.copy().values()):
            if stream is None:
                self._wait()
            else:
                self._order(stream, self._queue)

    @cached_property
    def _array_library(self) -> ArrayLibrary | None:
        if not self._has_math_libraries():
            return None
        return ArrayLibrary(self._cupy, "cupyx.scipy", lambda array: self._as_cupy(array._shared()), self._solving)

    @contextmanager
    def _solving(self) -> Iterator[None]:
        """Leaving `with stream` would undo the user's `use()`. Unless asked, CuPy ignores a solver's failure.

        Workspaces come from our pool, since a pool that runs out of memory gives back only its own spare blocks.
        """
        import cupyx

        with self._current(), cupyx.errstate(linalg="raise"), self._cupy.cuda.using_allocator(self._pool.malloc):
            users = self._cupy.cuda.get_current_stream()
            self._stream.use()
            try:
                yield
            finally:
                users.use()
                self._hold_up_lenders()
