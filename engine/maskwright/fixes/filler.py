"""Chooses `other=`: the value that leaves the reduction which a load feeds unchanged."""

from collections.abc import Iterator
from typing import Literal

from maskwright.fixes.demand import users_in
from maskwright.fixes.site import Site, access_of
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Combiner, Node

Filler = Literal["zero", "one", "lowest", "highest", "all bits", "divisor", "absent", "finite"]

_MAXIMA = {"maxnumf", "maximumf", "maxsi", "maxui"}
_MINIMA = {"minnumf", "minimumf", "minsi", "minui"}
_IDENTITIES: dict[str, Filler] = {
    **dict.fromkeys(("addf", "addi", "ori", "xori"), "zero"),
    **dict.fromkeys(("mulf", "muli"), "one"),
    **dict.fromkeys(_MAXIMA, "lowest"),
    **dict.fromkeys(_MINIMA, "highest"),
    "andi": "all bits",
}
_OPPOSITES: dict[Filler, Filler] = {"lowest": "highest", "highest": "lowest"}
_UNCHANGED = {"same", "permute", "reshape", "extf", "truncf", "fp_to_fp", "extsi", "extui"}
_UNCHANGED |= {"sitofp", "uitofp", "carried", "result"}
# A kernel that tests an index for being negative skips the lanes that hold -1.
_TESTS_FOR_ABSENCE = {("sge", 0), ("slt", 0), ("sgt", -1), ("ne", -1), ("eq", -1)}
_DIVISIONS = {"divf", "precise_divf", "divsi", "divui", "remsi", "remui"}


def fillers(site: Site) -> set[Filler]:
    """What the uses of a load ask of its masked lanes. Where they differ, no value is right."""
    found: set[Filler] = set()
    for visit in site.visits:
        if visit.checked is site.example.checked or visit.access.fault:
            uses = _Uses(users_in(kernel_of(visit.checked.launch.ir)))
            found |= uses.needs(access_of(visit).node)
    if not found & _OPPOSITES.keys():
        found.discard("finite")
    # A divisor and a marker give way to a reduction's identity.
    return found - {"divisor", "absent"} or found & {"absent"} or {"one" for _ in found}


def spell(site: Site, filler: Filler) -> str:
    type_, dtype = access_of(site.example).node.type, site.view.dtype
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
        self._known: dict[Node, set[Filler]] = {}

    def needs(self, node: Node) -> set[Filler]:
        if node not in self._known:
            self._known[node] = set()  # a loop's variable leads back to itself
            uses = self._users.get(node, ())
            self._known[node] = {need for user in uses for need in self._through(user, node)}
        return self._known[node]

    def _through(self, user: Node, node: Node) -> Iterator[Filler]:
        op = user.op
        if op == "reduce" or (op == "scan" and user.attr.reverse):
            if node is user.args[0] and (identity := _identity(user.attr)):
                yield identity
        elif op in _DIVISIONS and node is user.args[1]:
            yield "divisor"
        elif op == "cmpi":
            bound = _bare(user.args[1])
            if bound.op == "const" and (user.attr, bound.attr) in _TESTS_FOR_ABSENCE:
                yield "absent"
        elif op in _UNCHANGED or (op == "select" and not user.args[0].type.shape):
            yield from self.needs(user)
        elif op in ("exp", "exp2") or (op == "extern" and "exp" in str(user.attr)):
            if self.needs(user) & {"zero", "lowest"}:
                yield "lowest"
        elif op in ("log", "log2"):
            if "zero" in self.needs(user):
                yield "one"
        elif op in ("absf", "absi"):
            yield from ("zero" if need == "lowest" else need for need in self.needs(user))
        elif op in _IDENTITIES or op in ("subf", "subi", "divf", "negf"):
            yield from self._through_arithmetic(user, node)

    def _through_arithmetic(self, user: Node, node: Node) -> Iterator[Filler]:
        op, needs = user.op, self.needs(user)
        others = [_bare(arg) for arg in user.args if arg is not node]
        is_product = op in ("mulf", "muli", "divf")
        if is_product and (not others or (others[0].op != "const" and others[0].type.shape)):
            # An infinity times a lane that is zero would be NaN.
            yield from needs & {"zero", "one"}
            if "zero" in needs:
                yield "finite"
            return
        negates = op == "negf" or (op in ("subf", "subi") and node is user.args[1])
        negates |= is_product and others[0].op == "const" and others[0].attr < 0
        accumulated = any(each.op == "carried" for each in others) and _IDENTITIES.get(op)
        for need in needs:
            if need in _OPPOSITES:
                if not node.type.is_int or op in _MAXIMA | _MINIMA:  # an extreme integer wraps
                    yield _OPPOSITES[need] if negates else need
            elif need == "finite" or (is_product and need == "zero") or need == accumulated:
                yield need


def _identity(combiner: Combiner) -> Filler | None:
    if len(combiner.results) == 1:
        return _IDENTITIES.get(combiner.results[0].op)
    # An arg-max or arg-min, which compares the values and selects.
    steps = (step for step in combiner.body if isinstance(step, Node))
    on_values = (step for step in steps if combiner.parameters[0] in step.args)
    tests = {step.attr[1:] for step in on_values if step.op in ("cmpf", "cmpi")}
    return "lowest" if "gt" in tests else "highest" if "lt" in tests else None


def _bare(node: Node) -> Node:
    while node.op in ("same", "extf", "truncf", "extsi"):
        node = node.args[0]
    return node
