"""What arrays, copies and launches need of a device with memory of its own. A back end supplies the abstract steps."""

import atexit
import ctypes
import sys
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from outboard.backends.gpu.geometry import Geometry, Limits
from outboard.compiler.ir.gpu_program import STATUS_WORDS, Build, GpuProgram
from outboard.compiler.ir.messages import Failure
from outboard.compiler.ir.scalars import Scalar
from outboard.errors import OutOfMemory
from outboard.runtime import choices, profiling
from outboard.runtime.devices import Array, Device, Post
from outboard.runtime.layouts import HostArray

LAUNCH, TO_DEVICE, TO_HOST, ON_DEVICE = "launch", "to_device", "to_host", "on_device"
_GRANULE = 64  # bytes; an atomic on a small element touches the whole word around it

Start = Callable[[Geometry, bytes], None]  # starts one stage, with its parameters packed


class Buffer(NamedTuple):
    address: int
    owner: object  # the memory is freed with it


class _Remote(np.ndarray[Any, Any]):
    """Safe to show in a debugger or a traceback."""

    def __repr__(self) -> str:
        return f"<{self.shape} of {self.dtype} at device address {self.ctypes.data:#x}>"

    __str__ = __repr__


def remote_view(
    owner: object, address: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...] | None = None
) -> HostArray:
    interface = {"version": 3, "data": (address, False), "typestr": dtype.str, "shape": shape, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(_Remote)


class GpuBase(Device):
    _limits: Limits
    _lanes_are_threads = True
    _language: str  # of its programs

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()  # of launches, and of copies in each direction
        self._lock = threading.RLock()
        self._unconfirmed: dict[int, list[Failure]] = {}  # of each kernel whose launches may have failed, by number

    @property
    def concurrency(self) -> int:
        return self._limits.resident_teams

    @property
    def is_gpu(self) -> bool:
        return self._tunes_by_default

    @property
    def tunes(self) -> bool:
        return choices.is_on(self._tunes_by_default)

    @abstractmethod
    def _reserve(self, size: int) -> Buffer:
        """Raises MemoryError."""

    @abstractmethod
    def _transfer(self, kind: str, target: int, source: int, size: int) -> None:
        """Copy after all earlier work. Host memory is filled, or free for reuse, on return."""

    @abstractmethod
    def _clear(self, address: int, size: int) -> None: ...

    def _wait(self) -> None:
        """Until all earlier work has ended."""

    @abstractmethod
    def _load(self, program: GpuProgram) -> list[Start]:
        """One for each of the program's stages."""

    def _build(self, program: GpuProgram, builds: Mapping[int, Build]) -> list[Start]:
        """Those stages. Text that asks about no facts has only one build."""
        starts = self._load(program)
        return [starts[number] for number in builds]

    def _registers(self, start: Start) -> int:
        """Those that a thread of a loaded stage has, or 0 if that is not known."""
        return 0

    def _array_at(self, element: Scalar, buffer: Buffer, length: int) -> Array:
        return self._array_of(element, remote_view(buffer.owner, buffer.address, element.dtype, (length,)))

    def _export(self, plane: HostArray, **options: Any) -> Any:
        """A DLPack capsule for device memory."""
        raise BufferError(f"no other library can use the memory of {self.name}; copy the array with .numpy()")

    def _exchange(self, sent: Array, received: Array, post: Post) -> Callable[[], None]:
        wait = post(sent.numpy(), arrived := np.empty(received.shape, received.dtype))

        def finish() -> None:
            wait()
            received[...] = arrived

        return finish

    def _dlpack_device(self) -> tuple[int, int]:
        return 12, 0  # kDLExtDev

    @cached_property
    def _status(self) -> Buffer:
        """Where a launch records that it failed: see compiler/ir/gpu_program.py."""
        atexit.register(self._fail_at_exit)
        return self._buffer(8 * STATUS_WORDS, zeroed=True)

    def _fail_at_exit(self) -> None:
        """An error that nothing waited for. Python ignores those of its exit handlers, so C's sets the status."""
        try:
            self._raise_failure()
        except Exception as error:
            print(f"A kernel on {self.name} failed. {type(error).__name__}: {error}", file=sys.stderr)
            libc = ctypes.CDLL(None)
            for function, argument in ((libc._exit, 1), (libc.fflush, 0)):  # they run last to first
                libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)

    def _peek(self, address: int, words: int) -> list[int]:
        """Read what the device has to say of its launches, which is no result."""
        return list(memoryview(self._read((address, 8 * words))[0]).cast("q"))

    def _read(self, *spans: tuple[int, int]) -> list[bytes]:
        """The bytes at each address and size, after all earlier work."""
        found = [np.empty(size, np.uint8) for _, size in spans]
        for (address, size), host in zip(spans, found, strict=True):
            self._transfer(TO_HOST, host.ctypes.data, address, size)
        return [host.tobytes() for host in found]

    def _confirmed(self, *spans: tuple[int, int]) -> list[bytes]:
        """`_read`, unless a launch has failed."""
        if not self._unconfirmed:
            return self._read(*spans)
        status, *found = self._read((self._status.address, 8 * STATUS_WORDS), *spans)
        kernels, self._unconfirmed = self._unconfirmed, {}
        ticket, number, *words = memoryview(status).cast("q")
        if ticket:
            self._clear(self._status.address, 8)
            raise kernels[ticket >> 32][number].as_error(words)
        return found

    def _fetch(self, address: int, size: int) -> bytes:
        """A few numbers that a kernel has left. The caller holds the lock."""
        self._counts[TO_HOST] += 1
        return self._confirmed((address, size))[0]

    def _has_failed(self) -> bool:
        return bool(self._unconfirmed and self._peek(self._status.address, 1)[0])

    def _raise_failure(self) -> None:
        with self._lock:
            if self._unconfirmed:
                self._confirmed()

    def synchronize(self) -> None:
        self._raise_failure()
        self._wait()

    def _copy(self, kind: str, target: int, source: int, size: int) -> None:
        if size:
            with profiling.span(profiling.COPY, f"copy {kind.replace('_', ' ')}", bytes=size, device=self.name):
                if kind != ON_DEVICE:
                    self._raise_failure()
                with self._lock:
                    self._counts[kind] += 1
                    self._transfer(kind, target, source, size)
                if profiling.running:
                    self.synchronize()

    def _download(self, address: int, size: int) -> HostArray:
        host = np.empty(size, np.uint8)
        self._copy(TO_HOST, host.ctypes.data, address, size)
        return host

    def _upload(self, address: int, host: HostArray) -> None:
        """`host` is contiguous."""
        self._copy(TO_DEVICE, address, host.ctypes.data, host.nbytes)

    def _buffer(self, size: int, zeroed: bool = False, purpose: str = "an array") -> Buffer:
        try:
            if size >= 2**62:
                raise MemoryError
            buffer = self._reserve((size // _GRANULE + 1) * _GRANULE)
        except MemoryError:
            raise self._out_of_memory(size, purpose) from None
        if zeroed:
            self._clear(buffer.address, size)
        return buffer

    def _out_of_memory(self, size: int, purpose: str) -> MemoryError:
        cause = f"cannot allocate {size:,} bytes for {purpose}: {self.name} has {self.free_memory():,} bytes free"
        return OutOfMemory(f"{cause}. Use a smaller problem, or drop the arrays that are no longer needed.")
