"""Orders long runs of vector arithmetic so that few values are alive at once. C++ compilers spill the rest.

Assumes split IR. Guarantees that nothing moves across a store, a branch or any other effect. A contiguous load waits
for its first use, with whatever converts or scales it; an operation that ends a value's life runs as soon as it can,
and so does a product that only extends a sum, or a sum of a finished value and one from before the run. Independent
strands run one after the other. Prefetches are spread over the run, since a burst of them stalls.

    a = load p; b = load q; c = x * y; d = z * w; e = a + c; f = b + d
becomes
    c = x * y; a = load p; e = a + c; d = z * w; b = load q; f = b + d
"""

from collections import Counter, defaultdict
from dataclasses import replace

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.rewriter import clone
from outboard.compiler.passes.cpu.narrow_products import draws_random_numbers

_LONG_RUN = 48  # vector nodes; fewer fit in the registers in any order
_LONGEST_LAZY_CHAIN = 5
_MOST_USERS = 64  # of a value, that are looked at again after each of them: the time grows as their square


def schedule(kernel: ir.Kernel) -> ir.Kernel:
    uses: Counter[ir.Operand] = Counter(arg for node in ir.walk(kernel.body) for arg in node.args)

    def reorder(body: ir.Body) -> ir.Body:
        done: ir.Body = []
        run: ir.Body = []
        for node in body:
            if _may_move(node):
                run.append(node)
                continue
            kept = clone(node, bodies=tuple(map(reorder, node.bodies))) if node.bodies else node
            done += [*_ordered(run, uses), kept]
            run = []
        return done + _ordered(run, uses)

    return replace(kernel, body=reorder(kernel.body))


def _may_move(node: ir.Node) -> bool:
    if isinstance(node, ir.Op):
        return node.width > 1 or all(arg.width == 1 for arg in node.args)
    return isinstance(node, ir.Load | ir.Prefetch | ir.Read | ir.Declare) or _is_load(node)


def _is_load(node: ir.Node) -> bool:
    return isinstance(node, ir.VectorAccess) and isinstance(node.access, ir.Load) and node.contiguous


def _strands(work: ir.Body) -> dict[ir.Node, int]:
    """Numbers the parts that share no vector, such as the two registers of a value, by their first node."""
    leader: dict[ir.Operand, ir.Operand] = {}

    def find(value: ir.Operand) -> ir.Operand:
        while (above := leader.setdefault(value, value)) is not value:
            leader[value] = value = leader[above]
        return value

    for node in work:
        for arg in node.args:
            if arg.width > 1 and ir.opcode_of(arg) != ops.SPLAT:
                leader[find(arg)] = find(node)
    numbers: dict[ir.Operand, int] = {}
    return {node: numbers.setdefault(find(node), len(numbers)) for node in work}


def _ordered(run: ir.Body, uses: Counter[ir.Operand]) -> ir.Body:
    work = [node for node in run if node.width > 1 and not isinstance(node, ir.Read)]
    if len(work) < _LONG_RUN or draws_random_numbers(work):  # its rounds wait on each other, unless strands overlap
        return run
    pending, order = set(work), list[ir.Node]()
    hints = [node for node in run if isinstance(node, ir.Prefetch)]
    scalars = [node for node in run if node not in pending and not isinstance(node, ir.Prefetch)]
    inputs = {node: [arg for arg in node.args if isinstance(arg, ir.Node) and arg in pending] for node in work}
    users: dict[ir.Node, ir.Body] = defaultdict(list)
    lazy: dict[ir.Operand, int] = {}  # each with the length of its chain
    for node in work:
        for arg in inputs[node]:
            users[arg].append(node)
        varying = [arg for arg in node.args if arg.width > 1 and ir.opcode_of(arg) != ops.SPLAT]
        if not varying or _is_load(node):
            if not any(arg in lazy for arg in inputs[node]) or _is_load(node):
                lazy[node] = 1
        elif len(varying) == 1 and uses[varying[0]] == 1 and 0 < lazy.get(varying[0], 0) < _LONGEST_LAZY_CHAIN:
            lazy[node] = lazy[varying[0]] + 1
    left = {node: uses[node] for node in work}

    def place(node: ir.Node) -> None:
        for arg in inputs[node]:
            if arg in pending:
                place(arg)
            left[arg] -= 1
        pending.remove(node)
        order.append(node)

    def ends_a_life(node: ir.Node) -> bool:
        is_ready = all(arg not in pending or (arg in lazy and left[arg] == 1) for arg in inputs[node])
        return is_ready and any(arg not in pending and left[arg] == 1 for arg in inputs[node])

    def extends_a_sum(node: ir.Node) -> bool:
        """A product of what is already loaded, which will fuse into a sum that is waiting for it."""
        if ir.opcode_of(node) not in (ops.MUL, ops.FUSABLE_MUL) or uses[node] != 1 or not users[node]:
            return False
        total, others = users[node][0], [arg for arg in inputs[users[node][0]] if arg is not node]
        is_ready = not pending.intersection(inputs[node] + others) and any(arg in lazy for arg in inputs[node])
        return is_ready and ir.opcode_of(total) in (ops.ADD, ops.SUB) and [left[arg] for arg in others] == [1]

    def joins_a_total(node: ir.Node) -> bool:
        """Adds a finished value to one from before the run, which waits in memory."""
        is_ready = len(inputs[node]) == 1 and inputs[node][0] not in pending and inputs[node][0] not in lazy
        return is_ready and ir.opcode_of(node) in (ops.ADD, ops.SUB)

    def is_due(node: ir.Node) -> bool:
        return ends_a_life(node) or extends_a_sum(node) or joins_a_total(node)

    strand = _strands(work)
    for first in sorted(work, key=lambda node: (node in lazy, strand[node])):
        stack = [first] * (first in pending)
        while stack:
            if (node := stack.pop()) in pending and (node is first or is_due(node)):
                fresh = pending.intersection(inputs[node])
                place(node)
                changed = (v for v in inputs[node] if v in fresh or left[v] == 1 or len(users[v]) <= _MOST_USERS)
                stack += [user for value in (*changed, node) for user in reversed(users[value])]
    for k, hint in reversed(list(enumerate(hints))):
        order.insert(k * len(work) // len(hints), clone(hint, pinned=True))
    return scalars + order
