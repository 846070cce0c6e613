"""A kernel as a GPU device launches it: plain data, which a cache can keep."""

from typing import Any, NamedTuple

from outboard.compiler.ir.messages import MAX_DETAILS

WARP = 32
MAX_TEAM_SIZE = 256  # with this many threads, each may still use all 255 registers
MAX_PARTIALS = 1024  # teams in a launch that reduces
MAX_SLOTS = 4096 // 8  # CUDA's limit on a kernel's arguments
DEFAULT_SHARED_BYTES = 48 * 1024  # what a block gets without opting in to more
SHARED_ALIGNMENT = 64

# The state is a device buffer for what passes between a kernel's stages. It starts with the results, 8 bytes each.
# The status is a buffer that all of a device's kernels share. Its words are the ticket of the first launch that failed,
# or 0; the number of that failure; and the words of its message.
STATUS_WORDS = 2 + MAX_DETAILS
PRINTED_WORDS = 1 << 20  # in the state, after their count: each line's number, then its words


class Launchable(NamedTuple):
    """What a launch needs to know of a stage. `codes` are for `struct`, one for each input and place."""

    entry: str
    kind: str
    codes: str
    places: int
    reduces: bool
    may_fail: bool
    shares_items: bool
    widest: int
    shared_bytes: int
    local_bytes: int
    always_on_chip: bool

    @property
    def is_indirect(self) -> bool:
        return len(self.codes) >= MAX_SLOTS


class HostProgram(NamedTuple):
    """`registers` start with the kernel's parameters and the state's address. printers/host.py describes `code`."""

    codes: str  # of the parameters, for `struct`
    registers: list[Any]
    code: list[Any]


class GpuProgram(NamedTuple):
    """`text` defines one function for each stage."""

    text: str
    stages: list[Launchable]
    host: HostProgram
    state_bytes: int
    results: int
    printed: int | None  # where in the state the printed words are counted

    @property
    def entries(self) -> list[str]:
        return [stage.entry for stage in self.stages]

    @classmethod
    def from_lists(cls, stored: list[Any]) -> "GpuProgram":
        """The inverse of a trip through JSON."""
        text, stages, host, *rest = stored
        return cls(text, [Launchable(*stage) for stage in stages], HostProgram(*host), *rest)
