"""Recognises `while i < n: ...; i += step`, whose iterations can be counted like a `for` loop's."""

from maskwright.ir.nodes import Loop, Node, Step, reachable

_CHANGING = frozenset({"index", "carried", "result", "load", "store", "atomic", "assert", "assume"})


def find_bounds(loop: Loop, before: list[Step]) -> None:
    """Give such a loop its `bounds`, and move what computes them to the steps before it."""
    test = loop.condition
    if not test or test.op != "cmpi" or test.attr not in ("slt", "sgt"):
        return
    counter, stop = test.args if test.attr == "slt" else test.args[::-1]
    if counter.op != "carried" or counter.attr.loop is not loop:
        return
    following = counter.attr.next
    if following.op != "addi" or counter not in following.args:
        return
    step = following.args[following.args[0] is counter]
    within = reachable([stop, step], since=loop.first_serial)
    moved = {node for node in within if node.serial >= loop.first_serial}
    if any(not isinstance(each, Node) or each.op in _CHANGING for each in (*moved, *loop.test)):
        return
    before += sorted(moved, key=lambda node: node.serial)
    for steps in (loop.test, loop.body):
        steps[:] = [each for each in steps if each not in moved]
    loop.bounds = (counter.attr.initial, stop, step)
