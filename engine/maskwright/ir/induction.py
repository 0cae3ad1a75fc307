"""Loop variables that only advance, and their closed form."""

from functools import lru_cache

from maskwright.ir.nodes import Carry, Loop, Node, Step, reachable
from maskwright.ir.ops import ADDITIONS, EFFECTS, LOOP_VARIABLES, READS, Op
from maskwright.ir.types import Type

_VARYING = frozenset({Op.INDEX, Op.OPAQUE}) | READS  # from one iteration to the next


@lru_cache(maxsize=4096)
def only_advances(carry: Carry) -> bool:
    """Whether each iteration adds an amount that no variable of the loop affects."""
    loop, type_ = carry.loop, carry.inside.type
    if not (type_.pointer or (type_.is_int and type_.bits > 1)) or not loop.bounds:
        return False
    variables = {each.inside for each in loop.carries}
    if reachable([carry.next], variables, loop.first_serial) & variables - {carry.inside}:
        return False

    def is_free(*nodes: Node, stop: tuple[Node, ...] = ()) -> bool:
        return carry.inside not in reachable(nodes, {carry.inside, *stop}, loop.first_serial)

    pending, seen = [carry.next], {carry.inside}
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        if node.op in ADDITIONS:
            chain, amount = _chain_and_amount(node, carry)
            advances, pending = is_free(amount), [*pending, chain]
        elif node.op is Op.SELECT:
            advances, pending = is_free(node.args[0]), [*pending, *node.args[1:]]
        elif node.op is Op.RESULT and node.serial >= loop.first_serial:
            inner: Carry = node.attr
            independent = is_free(inner.next, *inner.loop.controls, stop=(inner.inside,))
            advances, pending = independent and only_advances(inner), [*pending, inner.initial]
        else:
            advances = False
        if not advances:
            return False
    return True


@lru_cache(maxsize=4096)
def closed_form(variable: Node) -> Node | None:
    """A loop's index or variable as `initial + iteration * amount`, if every amount is the same.

    The new nodes have a negative serial, and belong to no kernel.
    """
    if variable.op is Op.INDEX:
        start, _, step = variable.attr.bounds
        return _advanced(start, Op.ADDI, step, variable.attr)
    carry: Carry = variable.attr
    total, node, since = carry.initial, carry.next, carry.loop.first_serial
    while node is not variable:
        if node.op not in ADDITIONS or not only_advances(carry):
            return None
        chain, amount = _chain_and_amount(node, carry)
        if any(n.op in _VARYING and n.serial >= since for n in reachable([amount], since=since)):
            return None
        total, node = _advanced(total, node.op, amount, carry.loop), chain
    return total


def _chain_and_amount(addition: Node, carry: Carry) -> tuple[Node, Node]:
    first, second = addition.args
    behind = reachable([second], {carry.inside}, carry.loop.first_serial)
    return (second, first) if addition.op is Op.ADDI and carry.inside in behind else (first, second)


def _advanced(value: Node, op: Op, amount: Node, loop: Loop) -> Node:
    if op is Op.ADDPTR:
        amount = Node(Op.EXTSI, (amount,), amount.type.of("i64"), serial=-1)
    iteration = Node(Op.ITERATION, (), Type(amount.type.element), loop, serial=-1)
    product = Node(Op.MULI, (iteration, amount), amount.type, serial=-1)
    return Node(op, (value, product), value.type, serial=-1)


def find_bounds(loop: Loop, before: list[Step]) -> None:
    """Give `while i < n: ...; i += step` its `bounds`, and hoist what computes them."""
    test = loop.condition
    if not test or test.op is not Op.CMPI or test.attr not in ("slt", "sgt"):
        return
    counter, stop = test.args if test.attr == "slt" else test.args[::-1]
    if counter.op is not Op.CARRIED or counter.attr.loop is not loop:
        return
    following = counter.attr.next
    if following.op is not Op.ADDI or counter not in following.args:
        return
    step = following.args[following.args[0] is counter]
    within = reachable([stop, step], since=loop.first_serial)
    moved = {node for node in within if node.serial >= loop.first_serial}
    if any(
        not isinstance(each, Node) or each.op in LOOP_VARIABLES | EFFECTS
        for each in (*moved, *loop.test)
    ):
        return
    before += sorted(moved, key=lambda node: node.serial)
    for steps in (loop.test, loop.body):
        steps[:] = [each for each in steps if each not in moved]
    loop.bounds = (counter.attr.initial, stop, step)
