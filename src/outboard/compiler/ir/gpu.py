"""What the IR gains on its way to a GPU: a host program of launches, and stages that every thread runs.

A stage's `For` loops may have a step that is not constant.
"""

from dataclasses import dataclass, field

from outboard.compiler.diagnostics import Place
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.gpu_program import MAX_SLOTS, MAX_TEAM_SIZE, Launchable


@dataclass(eq=False, kw_only=True, repr=False)
class Launch(ir.Node):
    """Runs a stage on `args[0]` items, and yields the number of teams that it started.

    The stage's other inputs follow. For a teams loop, so do the offset at which each scratch array starts, and their
    end. `sizes` are those among the arguments that say how much work an item is.
    """

    stage: int
    sizes: tuple[int, ...] = ()


@dataclass(eq=False, kw_only=True, repr=False)
class Fetch(ir.Node):
    """Waits for the device, and yields the value at an offset in the state."""

    offset: int


class SingleThread(ir.Node):
    """Team code that one thread runs for all."""


class GiveUp(ir.Fail):
    """Ends a team's work, after the failure that its one thread has recorded."""


@dataclass(eq=False, kw_only=True, repr=False)
class Divergent(ir.Node):
    """Code in which a team's threads go separate ways, and which therefore holds no barrier.

    Outside it, every thread takes the same path with the same values. With `single_thread`, only thread 0 acts.
    """

    single_thread: bool = False


class Barrier(ir.Node):
    """Waits for the team's threads, and makes their writes visible to each other."""


class Shuffle(ir.Node):
    """Yields `args[0]` of the thread that is `args[1]` places higher in the warp. All of the warp take part."""


@dataclass(eq=False, kw_only=True, repr=False)
class Fact(ir.Node):
    """Yields whether one of gpu_program.py's facts holds, which is a constant once the stage is built."""

    name: str


@dataclass(eq=False, kw_only=True, repr=False)
class ArgumentLoad(ir.Load):
    """Yields `width` neighbouring elements of the array that is the kernel's parameter `array`."""

    array: int
    may_be_read_only: bool


@dataclass(eq=False, kw_only=True, repr=False)
class ArgumentStore(ir.Store):
    """Writes its values to neighbouring elements of the array that is the kernel's parameter `array`."""

    array: int


@dataclass
class Stage:
    """One device kernel. Its parameters are global memory for the teams' scratch, `inputs`, then `places`.

    The first inputs are the address of the device's status, the launch's ticket, and how many of the items to run.
    A teams loop has a place for each scratch array, then one for its `ob.local`s: an offset in shared memory, or in
    the team's global memory. The last is the size of that. Past MAX_SLOTS, the kernel's second parameter is a pointer
    to the inputs and places.
    """

    kernel: ir.Kernel
    inputs: list[ir.Parameter]
    places: list[ir.Parameter]
    state: ir.Operand
    place: Place | None
    kind: str  # "parallel", "teams" or "serial"
    partials: dict[ir.Variable, int] = field(default_factory=dict)  # where in the state each team leaves its share
    may_fail: bool = False
    shares_items: bool = False  # whether an item is a whole team's, not one thread's
    widest: int = MAX_TEAM_SIZE  # no lanes loop has work for more threads
    shared_bytes: int = 0  # for reductions and broadcasts
    local_bytes: int = 0  # for a team's `ob.local`s
    arrays: dict[ir.Operand, int] = field(default_factory=dict)  # the inputs that are the kernel's array parameters
    writes: list[int] = field(default_factory=list)  # the kernel's parameters whose arrays it may write

    @property
    def is_indirect(self) -> bool:
        return len(self.inputs) + len(self.places) >= MAX_SLOTS

    def launchable(self, entry: str, facts: list[str]) -> Launchable:
        codes = "".join({"f": "d", "i": "q"}.get(given.type.kind, "Q") for given in (*self.inputs, *self.places))
        traits = bool(self.partials), self.may_fail, self.shares_items
        sizes = self.widest, self.shared_bytes, self.local_bytes
        return Launchable(entry, self.kind, codes, len(self.places), *traits, *sizes, self.writes, facts)


@dataclass
class Staged:
    """`host` takes the kernel's parameters, then the address of `state_bytes` of device memory."""

    host: ir.Kernel
    stages: list[Stage]
    state_bytes: int
    results: int
    printed: int | None  # where in the state the printed lines are counted
