"""Whether a run's monitors will fit in memory, to the end of writing them. It is asked before any ray is traced."""

import platform

import outboard as ob

_NUMBER = 8  # bytes
_TRIFLE = 2**25  # bytes, for which it is not worth asking the system
KEPT = 4  # numbers for each bin of a result: count, intensity, squares and error
PASSING = 8  # numbers for each bin while a monitor is summed and written


class Room:
    """Collective to make. Ranks on one machine share its memory."""

    def __init__(self, device: ob.Device) -> None:
        self._device, self._host = device, ob.device("cpu")
        self._neighbours = ob.ranks().gather(platform.node()).count(platform.node())
        self._free: tuple[int, int] | None = None
        self._on_device = self._kept = self._passing = 0

    def spare(self) -> int:
        """The host's bytes that are free beyond the monitors' needs."""
        return self._host.free_memory() - self._kept - self._passing - self._on_device * (self._device is self._host)

    def shortage(self, on_device: int, kept: int, passing: int) -> str | None:
        """Counts one more monitor, in numbers, and says what is short. Only one at a time needs its `passing` ones."""
        self._on_device, self._kept = self._on_device + _NUMBER * on_device, self._kept + _NUMBER * kept
        self._passing = max(self._passing, _NUMBER * passing)
        on_host = (self._kept + self._passing + self._on_device * (self._device is self._host)) * self._neighbours
        if max(on_host, self._on_device) < _TRIFLE:
            return None
        self._free = self._free or (self._host.free_memory(), self._device.free_memory())
        for needed, free, place in zip(
            (on_host, self._on_device), self._free, ("the host", self._device.name), strict=True
        ):
            if needed > free:
                ranks = f" for {self._neighbours} ranks" * (self._neighbours > 1)
                return (
                    f"with it the monitors need {needed / 1e9:.3g} GB of memory{ranks}, and {place} has "
                    f"{free / 1e9:.3g} GB free. Give it fewer bins."
                )
        return None
