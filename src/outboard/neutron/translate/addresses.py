"""Where the kernel has each extent. There is one range of addresses, with a ray's own memory first."""

from collections.abc import Callable

from outboard.neutron.translate.datatypes import ADDRESS
from outboard.neutron.translate.indices import MARGIN, REACH
from outboard.neutron.translate.sharing import Usage
from outboard.neutron.translate.translation import KernelTable, TablePiece
from outboard.neutron.translate.values import Address, Border, Extent, Owner, Pool

_LINE = 64


class Addresses:
    """`pools` are those that the kernel uses. An extent in none gets its place when it is first asked for."""

    def __init__(self, usage: Usage, pools: list[Pool], locals_: list[Extent]) -> None:
        self._usage = usage
        self._starts: dict[Extent, int] = {}
        self._end = REACH + _LINE
        self.extents = {pool: list(usage.pools[pool]) for pool in pools}

        def having(role: str) -> list[Extent]:
            found = dict.fromkeys(extent for pool in pools if pool.role == role for extent in usage.pools[pool])
            return sorted(found, key=lambda extent: extent.stop - extent.start)

        for extent in (*having("own"), *locals_):
            self.start(extent)
        self._fixed = set(self._starts)
        for extent in (*having("sums"), *having("table")):
            self.start(extent)

    def start(self, extent: Extent) -> int:
        if extent not in self._starts:
            self._starts[extent] = self._end + extent.start % MARGIN
            self._end += -(-(extent.stop - extent.start + 3 * MARGIN) // _LINE) * _LINE
        return self._starts[extent]

    def of(self, operand: Address | Border) -> int:
        if isinstance(operand, Address):
            return self.start(operand.extent) + operand.offset - operand.extent.start
        ends = (self.start(extent) + (extent.stop - extent.start) * operand.is_high for extent in operand.extents)
        return max(ends) if operand.is_high else min(ends)

    def is_fixed(self, operand: Address | Border) -> bool:
        """Whether it is the same whatever the sizes of the instance's tables."""
        return self._fixed.issuperset([operand.extent] if isinstance(operand, Address) else operand.extents)

    def length(self, pool: Pool) -> int:
        return (self.of(Border(frozenset(self.extents[pool]), True)) + REACH + MARGIN) // pool.scalar.size

    def table(self, pool: Pool, source: Callable[[Owner], int | bytes]) -> KernelTable:
        """What goes into a pool of constants, or comes out of one of sums."""
        size, pieces, given, runs = pool.scalar.size, list[TablePiece](), dict[int, int | float](), list[range]()
        for extent in self.extents[pool]:
            owner, start = extent.owner, -(-extent.start // size) * size
            shift = self.start(extent) - extent.start
            if pool.scalar == ADDRESS:
                given |= {(at + shift) // size: self.of(address) for at, address in self._usage.links[extent].items()}
            elif extent.stop - start >= size:
                pieces.append(TablePiece(source(owner), start, (extent.stop - start) // size, (start + shift) // size))
            for (whose, at, scalar), value in self._usage.lessons.settled.items():
                given |= (
                    {(at + shift) // size: value.value}
                    if (whose, scalar) == (owner, pool.scalar) and start <= at < extent.stop
                    else {}
                )
            for _, offsets, _ in pool.envelope[0].by_owner[owner] if pool.envelope else ():
                if offsets and start <= offsets[0] and offsets[-1] < extent.stop:
                    runs.append(
                        range(
                            (offsets[0] + shift) // size,
                            (offsets[-1] + shift) // size + 1,
                            max(offsets.step // size, 1),
                        )
                    )
        return KernelTable(pool.scalar, self.length(pool), pieces, given, pool.envelope and (runs, pool.envelope[1]))
