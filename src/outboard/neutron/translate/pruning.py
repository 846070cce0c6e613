"""Takes from the residual code what has no effect, and the jumps that lead where it would go anyway."""

from outboard.neutron.translate.residual import Block, Body, Effect, Exit, If, Let, Move, Node, bodies, walk


def pruned(body: Body, end: Block) -> Body:
    """The exits to `end` always matter."""
    live: set[object] = {end}
    while True:
        count = len(live)
        _mark(body, live)
        if len(live) == count:
            body = _without_last_exits(_kept(body, live), frozenset())
            return _spliced(body, {node.target for node in walk(body) if isinstance(node, Exit)})


def _mark(body: Body, live: set[object]) -> bool:
    """Whether anything in it matters."""
    return any([_matters(node, live) for node in reversed(body)])  # noqa: C419


def _matters(node: Node, live: set[object]) -> bool:
    match node:
        case Let() | Effect():
            if found := isinstance(node, Effect) or node.name in live:
                live.update(node.args)
        case Move():
            used = [arg for target, arg in zip(node.targets, node.args, strict=True) if target in live]
            live.update(used)
            found = bool(used)
        case If():
            if found := _mark(node.then, live) | _mark(node.otherwise, live):
                live.add(node.condition)
        case Block():
            if found := _mark(node.body, live):
                live.add(node)
        case Exit():
            found = _mark(node.body, live) | (node.target in live)
    if found:
        live.add(id(node))
    return found


def _kept(body: Body, live: set[object]) -> Body:
    kept = [node for node in body if id(node) in live]
    for node in kept:
        if isinstance(node, Move):
            pairs = [pair for pair in zip(node.targets, node.args, strict=True) if pair[0] in live]
            node.targets, node.args = [target for target, _ in pairs], [arg for _, arg in pairs]
        elif isinstance(node, If):
            node.then, node.otherwise = _kept(node.then, live), _kept(node.otherwise, live)
        elif isinstance(node, Block | Exit):
            node.body = _kept(node.body, live)
            if isinstance(node, Block):
                node.results = [name for name in node.results if name in live]
    return kept


def _without_last_exits(body: Body, ending: frozenset[Block]) -> Body:
    """`ending` are the blocks that end where this body does."""
    for node in body:
        own = ending if node is body[-1] else frozenset()
        if isinstance(node, If):
            node.then, node.otherwise = _without_last_exits(node.then, own), _without_last_exits(node.otherwise, own)
        elif isinstance(node, Block):
            node.body = _without_last_exits(node.body, frozenset() if node.repeats else own | {node})
    return body[:-1] + last.body if body and isinstance(last := body[-1], Exit) and last.target in ending else body


def _spliced(body: Body, left: set[Block]) -> Body:
    """A block that nothing leaves early is only its statements."""
    made: Body = []
    for node in body:
        for inner in bodies(node):
            inner[:] = _spliced(inner, left)
        made += node.body if isinstance(node, Block) and not (node.repeats or node in left) else [node]
    return made
