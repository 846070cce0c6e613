"""A kernel as a GPU device launches it: plain data, which a cache can keep."""

from typing import Any, NamedTuple

from outboard.compiler.ir.messages import MAX_DETAILS

WARP_SIZES = 32, 64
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

# Facts are what only a launch knows, and the device's compiler gains from. A stage is built for those that hold.
FEW_ITEMS = "few_items"  # fewer than 2^31
ONE_ROUND = "one_round"  # a thread or a team is started for every item
ON_CHIP = "on_chip_{}".format  # the stage's place of this number is in shared memory
READ_ONLY = "read_only_{}".format  # the stage writes nothing within the array that is this parameter of the kernel
ALIGNED = "aligned_{}".format  # that array starts at a multiple of scalars.WIDEST_ACCESS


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
    writes: list[int]  # the kernel's parameters whose arrays it may write
    facts: list[str]  # those that its code asks about

    @property
    def is_indirect(self) -> bool:
        return len(self.codes) >= MAX_SLOTS


class Build(NamedTuple):
    """One compilation of a stage. It must leave registers for `teams` teams of `team_size` on a multiprocessor."""

    facts: frozenset[str] = frozenset()
    team_size: int = MAX_TEAM_SIZE
    teams: int = 0  # leaves it to the compiler


class GpuProgram(NamedTuple):
    """`text` has the code of each stage. printers/host.py describes `host`."""

    text: str
    stages: list[Launchable]
    host: str
    state_bytes: int
    results: int
    printed: int | None  # where in the state the printed words are counted

    @property
    def entries(self) -> list[str]:
        return [stage.entry for stage in self.stages]

    @classmethod
    def from_lists(cls, stored: list[Any]) -> "GpuProgram":
        """The inverse of a trip through JSON."""
        text, stages, *rest = stored
        return cls(text, [Launchable(*stage) for stage in stages], *rest)
