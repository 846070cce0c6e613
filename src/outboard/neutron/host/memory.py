"""A running program's variables and heap, read and written from outside."""

import contextlib
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outboard.neutron.host import process
from outboard.neutron.host.unit import Unit

Amounts = tuple[np.dtype[Any], NDArray[np.int64], NDArray[np.float64]]  # for numbers of this type, at these addresses
_LARGEST_EXCHANGE = 2**20  # bytes


def listing(unit: Unit | None) -> str:
    """The C that tells where the variables and functions are."""
    lines = ['#line 1 "<outboard>"', "__attribute__((used)) void _ob_list_addresses(void) {"]
    for name, is_defined in unit.variables.items() if unit else ():
        lines += [f"#undef {name}", f"_ob_put_place(&{name}, {f'sizeof {name}' if is_defined else 0});"]
    for name in unit.pointed if unit else ():
        lines += [f"#undef {name}", f"_ob_put_place((void *){name}, 0);"]
    return "\n".join([*lines, "}\n"])


class ProgramMemory:
    """`ask` sends a command, with some bytes, and gives the reply. `variables` have their addresses and sizes."""

    def __init__(self, unit: Unit, ask: Callable[[tuple[int, ...], bytes], list[Any]]) -> None:
        self._ask = ask
        *places, blocks = ask((process.ADDRESSES,), b"")
        pairs = [(int(address), int(size)) for address, size in places]
        self.variables = dict(zip(unit.variables, pairs, strict=False))
        self.functions = {
            name: address for name, (address, _) in zip(unit.pointed, pairs[len(self.variables) :], strict=True)
        }
        starts, sizes = blocks.view(np.int64).reshape(-1, 2)[::-1].T
        starts, latest = np.unique(starts, return_index=True)
        self._starts, self._sizes = starts[sizes[latest] >= 0], sizes[latest][sizes[latest] >= 0]

    def block(self, address: int) -> range | None:
        """The allocated block that holds it."""
        if address >= 2**63 or (at := int(np.searchsorted(self._starts, address, "right")) - 1) < 0:
            return None
        start, size = int(self._starts[at]), int(self._sizes[at])
        return range(start, start + size) if address < start + max(size, 1) else None

    def read(self, address: int, size: int) -> bytes | None:
        """None if the program has no such memory."""
        (content,) = self._ask((process.PEEK, address, size), b"") if 0 < address < 2**62 else (None,)
        return content if content is None else bytes(content)

    def add(self, lists: Iterable[Amounts]) -> None:
        """In few exchanges, each of a bounded size."""
        content, count = bytearray(), 0
        for kind, addresses, amounts in lists:
            content += struct.pack("=3q", len(amounts), kind.itemsize, kind.kind == "f")
            content += np.column_stack([addresses, amounts.view(np.int64)]).data
            count += 1
            if len(content) > _LARGEST_EXCHANGE:
                self._ask((process.ADD, count), bytes(content))
                content, count = bytearray(), 0
        if count:
            self._ask((process.ADD, count), bytes(content))

    @contextlib.contextmanager
    def changing(self, address: int, count: int, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
        content = bytearray(self.read(address, count * dtype.itemsize) or b"")
        yield np.frombuffer(content, dtype)
        self._ask((process.POKE, address, len(content)), bytes(content))
