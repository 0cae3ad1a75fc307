"""What the shape of the code tells, whatever the launch."""

from functools import lru_cache

from maskwright.ir.nodes import Carry, Node, reachable

_FOLLOW_POINTER = ("addptr", "same", "permute", "reshape", "split", "bitcast", "gather", "result")


@lru_cache(maxsize=4096)
def origins(pointer: Node) -> frozenset[int] | None:
    """The parameters that a pointer may derive from; None if it may come from elsewhere."""
    found, seen, pending = set(), {pointer}, [pointer]
    while pending:
        node = pending.pop()
        if node.op == "param":
            found.add(node.attr)
        elif node.op in _FOLLOW_POINTER or node.op in ("select", "carried"):
            sources = {"select": node.args[1:], "carried": node.args}.get(node.op, node.args[:1])
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        else:
            return None
    return frozenset(found)


@lru_cache(maxsize=4096)
def only_advances(carry: Carry) -> bool:
    """Whether each iteration adds an amount that no variable of the loop affects."""
    loop = carry.loop
    type_ = carry.inside.type
    if not (type_.pointer or (type_.is_int and type_.bits > 1)) or not loop.bounds:
        return False
    variables = {each.inside for each in loop.carries}
    if reachable([carry.next], variables, loop.first_serial) & variables - {carry.inside}:
        return False

    def is_free(*nodes: Node, stop: tuple[Node, ...] = ()) -> bool:
        return carry.inside not in reachable(nodes, {carry.inside, *stop}, loop.first_serial)

    def follows(node: Node) -> bool:
        if node is carry.inside:
            return True
        if node.op in ("addi", "subi", "addptr"):
            first, second = node.args
            if node.op == "addi" and is_free(first):
                first, second = second, first
            return is_free(second) and follows(first)
        if node.op == "select":
            return is_free(node.args[0]) and follows(node.args[1]) and follows(node.args[2])
        if node.op == "result" and node.serial >= loop.first_serial:
            inner: Carry = node.attr
            independent = is_free(inner.next, *inner.loop.controls, stop=(inner.inside,))
            return independent and only_advances(inner) and follows(inner.initial)
        return False

    return follows(carry.next)


@lru_cache(maxsize=4096)
def varying_dims(value: Node) -> frozenset[int]:
    """The tile dimensions, counted from the last, that a value is computed along."""
    known: dict[Node, set[int]] = {}
    for node in sorted(reachable([value]), key=lambda each: each.serial):
        shape = node.type.shape
        whole = {dim for dim, size in enumerate(reversed(shape)) if size > 1}
        if node.op == "permute":
            moved = known.get(node.args[0], set())
            known[node] = {len(shape) - 1 - node.attr[-1 - dim] for dim in moved}
        elif node.op in ("make_range", "reshape", "part", "split", "carried", "result", "opaque"):
            known[node] = whole
        else:
            known[node] = whole & set().union(*(known.get(arg, whole) for arg in node.args))
    return frozenset(known[value])
