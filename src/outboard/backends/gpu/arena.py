"""The blocks that hold one launch's temporary arrays. Work is queued in order, so one can be dropped at once."""

from outboard.backends.gpu.base import Buffer, GpuBase
from outboard.compiler.ir.scalars import U8
from outboard.runtime.devices import Array


class Arena:
    def __init__(self, device: GpuBase) -> None:
        self._device = device
        self._held: list[tuple[Buffer, int]] = []

    def acquire(self, size: int, *kept: int) -> int:
        """As `ir.Acquire` says."""
        in_use = [block for block in self._held if any(0 <= pointer - block[0].address <= block[1] for pointer in kept)]
        found = next((block for block in self._held if block[1] == size and block not in in_use), None)
        self._held = in_use
        self._held.append(found or (self._device._buffer(size, purpose="a temporary array"), size))
        return self._held[-1][0].address

    def arrays(self) -> list[Array]:
        return [self._device._array_at(U8, buffer, size) for buffer, size in self._held]

    def release(self) -> dict[int, object]:
        """The owner of each block, by address."""
        held, self._held = self._held, []
        return {buffer.address: buffer.owner for buffer, _ in held}
