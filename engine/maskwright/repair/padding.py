"""Chooses `other=`: the value that leaves the reduction which a load feeds unchanged."""

from collections.abc import Iterator
from typing import Literal

from maskwright.ir.combiners import IDENTITIES, MAXIMA, MINIMA, Identity, identity_of
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Node
from maskwright.ir.ops import DIVISIONS, Op
from maskwright.ir.types import Type
from maskwright.repair.all_sizes import users_in
from maskwright.repair.site import FaultySite, access_of

Padding = Identity | Literal["divisor", "absent", "finite"]

_OPPOSITES: dict[Padding, Padding] = {"lowest": "highest", "highest": "lowest"}
_UNCHANGED = {
    Op.BROADCAST,
    Op.PERMUTE,
    Op.RESHAPE,
    Op.EXTF,
    Op.TRUNCF,
    Op.FP_TO_FP,
    Op.EXTSI,
    Op.EXTUI,
}
_UNCHANGED |= {Op.SITOFP, Op.UITOFP, Op.CARRIED, Op.RESULT}
# A kernel that tests an index for being negative skips the lanes that hold -1.
_TESTS_FOR_ABSENCE = {("sge", 0), ("slt", 0), ("sgt", -1), ("ne", -1), ("eq", -1)}
_DIVISIONS = DIVISIONS | {Op.DIVF, Op.PRECISE_DIVF}


def paddings(site: FaultySite) -> set[Padding]:
    """What the uses of a load ask of its masked lanes. Where they differ, no value is right."""
    found: set[Padding] = set()
    for visit in site.visits:
        if visit.checked is site.example.checked or visit.access.fault:
            uses = _Uses(users_in(kernel_of(visit.checked.launch.ir)))
            found |= uses.needs(access_of(visit).node)
    if not found & _OPPOSITES.keys():
        found.discard("finite")
    # A divisor and a marker give way to a reduction's identity.
    return found - {"divisor", "absent"} or found & {"absent"} or {"one" for _ in found}


def spell(site: FaultySite, filler: Padding) -> str:
    return literal(filler, access_of(site.example).node.type, site.view.dtype)


def literal(filler: Padding, type_: Type, dtype: str = "") -> str:
    if not type_.is_int:
        return {"one": "1.0", "lowest": 'float("-inf")', "highest": 'float("inf")'}.get(
            filler, "0.0"
        )
    half = 1 << type_.bits - 1
    low, high = (0, 2 * half - 1) if dtype.startswith("uint") else (-half, half - 1)
    low, high = (0, 1) if dtype == "bool" else (low, high)
    numbers = {"zero": 0, "one": 1, "lowest": low, "highest": high, "all bits": -1 if low else high}
    return str(numbers.get(filler, -1))


class _Uses:
    def __init__(self, users: dict[Node, list[Node]]) -> None:
        self._users = users
        self._known: dict[Node, set[Padding]] = {}

    def needs(self, node: Node) -> set[Padding]:
        """What a value's uses ask of it. A loop's variable leads back to itself, adding nothing."""
        pending = [(node, False)]
        while pending:
            value, is_expanded = pending.pop()
            users = self._users.get(value, [])
            if is_expanded:
                self._known[value] = {need for u in users for need in self._through(u, value)}
            elif value not in self._known:
                self._known[value] = set()
                pending += [(value, True), *((user, False) for user in reversed(users))]
        return self._known[node]

    def _through(self, user: Node, node: Node) -> Iterator[Padding]:
        op = user.op
        if op is Op.REDUCE or (op is Op.SCAN and user.attr.reverse):
            if node is user.args[0] and (identity := identity_of(user.attr)):
                yield identity
        elif op in _DIVISIONS and node is user.args[1]:
            yield "divisor"
        elif op is Op.CMPI:
            bound = _bare(user.args[1])
            if bound.op is Op.CONST and (user.attr, bound.attr) in _TESTS_FOR_ABSENCE:
                yield "absent"
        elif op in _UNCHANGED or (op is Op.SELECT and not user.args[0].type.shape):
            yield from self.needs(user)
        elif op in (Op.EXP, Op.EXP2) or (op is Op.EXTERN and "exp" in str(user.attr)):
            if self.needs(user) & {"zero", "lowest"}:
                yield "lowest"
        elif op in (Op.LOG, Op.LOG2):
            if "zero" in self.needs(user):
                yield "one"
        elif op in (Op.ABSF, Op.ABSI):
            yield from ("zero" if need == "lowest" else need for need in self.needs(user))
        elif op in IDENTITIES or op in (Op.SUBF, Op.SUBI, Op.DIVF, Op.NEGF):
            yield from self._through_arithmetic(user, node)

    def _through_arithmetic(self, user: Node, node: Node) -> Iterator[Padding]:
        op, needs = user.op, self.needs(user)
        others = [_bare(arg) for arg in user.args if arg is not node]
        is_product = op in (Op.MULF, Op.MULI, Op.DIVF)
        if is_product and (not others or (others[0].op is not Op.CONST and others[0].type.shape)):
            # An infinity times a lane that is zero would be NaN.
            yield from needs & {"zero", "one"}
            if "zero" in needs:
                yield "finite"
            return
        negates = op is Op.NEGF or (op in (Op.SUBF, Op.SUBI) and node is user.args[1])
        negates |= is_product and others[0].op is Op.CONST and others[0].attr < 0
        accumulated = any(each.op is Op.CARRIED for each in others) and IDENTITIES.get(op)
        for need in needs:
            if need in _OPPOSITES:
                if not node.type.is_int or op in MAXIMA | MINIMA:  # an extreme integer wraps
                    yield _OPPOSITES[need] if negates else need
            elif need == "finite" or (is_product and need == "zero") or need == accumulated:
                yield need


def _bare(node: Node) -> Node:
    while node.op in (Op.BROADCAST, Op.EXTF, Op.TRUNCF, Op.EXTSI):
        node = node.args[0]
    return node
