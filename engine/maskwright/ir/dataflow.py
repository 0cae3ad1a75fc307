"""What the shape of the code tells, whatever the launch."""

from functools import lru_cache

from maskwright.ir.nodes import Access, Kernel, Node, reachable
from maskwright.ir.ops import MOVES, READS, Op

_FOLLOW_POINTER = (
    Op.ADDPTR,
    Op.BROADCAST,
    Op.PERMUTE,
    Op.RESHAPE,
    Op.SPLIT,
    Op.BITCAST,
    Op.GATHER,
    Op.RESULT,
)


@lru_cache(maxsize=4096)
def origins(pointer: Node) -> frozenset[int] | None:
    """The parameters that a pointer may derive from; None if it may come from elsewhere."""
    found, seen, pending = set(), {pointer}, [pointer]
    while pending:
        node = pending.pop()
        if node.op is Op.PARAM:
            found.add(node.attr)
        elif node.op in _FOLLOW_POINTER or node.op in (Op.SELECT, Op.CARRIED):
            sources = {Op.SELECT: node.args[1:], Op.CARRIED: node.args}.get(node.op, node.args[:1])
            pending += [source for source in sources if source not in seen]
            seen.update(sources)
        else:
            return None
    return frozenset(found)


@lru_cache(maxsize=4096)
def varying_dims(value: Node) -> frozenset[int]:
    """The tile dimensions, counted from the last, that a value is computed along."""
    known: dict[Node, set[int]] = {}
    for node in sorted(reachable([value]), key=lambda each: each.serial):
        shape = node.type.shape
        whole = {dim for dim, size in enumerate(reversed(shape)) if size > 1}
        if node.op is Op.PERMUTE:
            moved = known.get(node.args[0], set())
            known[node] = {len(shape) - 1 - node.attr[-1 - dim] for dim in moved}
        elif node.op in (
            Op.MAKE_RANGE,
            Op.RESHAPE,
            Op.PART,
            Op.SPLIT,
            Op.CARRIED,
            Op.RESULT,
            Op.OPAQUE,
        ):
            known[node] = whole
        else:
            known[node] = whole & set().union(*(known.get(arg, whole) for arg in node.args))
    return frozenset(known[value])


def controls(access: Access) -> list[Node]:
    """What decides whether, where and how often it touches memory."""
    return [*access.inputs, *(node for loop in access.loops for node in loop.controls)]


def depends_on_data(*nodes: Node) -> bool:
    return any(node.op in READS for node in reachable(nodes))


def may_exceed_type(node: Node) -> bool:
    """Whether this is a float cast to a narrow integer, which a GPU leaves in a wider register."""
    while node.op in MOVES:
        node = node.args[0]
    return node.op in (Op.FPTOSI, Op.FPTOUI) and node.type.bits < 32


def all_nodes(kernel: Kernel) -> set[Node]:
    """Every value that matters to the kernel."""
    roots = [*(access.node for access in kernel.accesses), *kernel.assumptions]
    return reachable(roots + [node for loop in kernel.loops for node in loop.controls])


@lru_cache(maxsize=256)
def becoming_integers(kernel: Kernel) -> frozenset[Node]:
    """The conversions of floats to integers, and all that they are computed from."""
    converting = (Op.FPTOSI, Op.FPTOUI, Op.EXTERN)
    found = reachable(n for n in all_nodes(kernel) if n.op in converting and n.type.is_int)
    combiners = [node.attr for node in found if node.op in (Op.REDUCE, Op.SCAN)]
    return frozenset(found.union(*(reachable(combiner.results) for combiner in combiners)))
