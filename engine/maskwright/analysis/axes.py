"""Finds an index that leaves its axis: what is added to a stride's multiple spans more than it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete.addresses import Addresses
from maskwright.analysis.concrete.counting import count_where
from maskwright.analysis.concrete.events import Event
from maskwright.analysis.concrete.sampling import observe
from maskwright.analysis.concrete.tables import ZERO, Sum, TooBig
from maskwright.analysis.concrete.values import both, sure
from maskwright.ir.dataflow import all_nodes, controls
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Kernel, Node, reachable
from maskwright.ir.ops import ADDITIONS, MOVES, READS, Op
from maskwright.model.budget import Budget
from maskwright.model.launch import Launch, Scalar

_LINEAR = ADDITIONS | MOVES | {Op.EXTSI, Op.EXTUI, Op.TRUNCI, Op.MULI, Op.CARRIED, Op.RESULT}
_COPIES = MOVES | {Op.EXTSI, Op.EXTUI}
_LEVELS = 3  # strides of one access
_CORNER = 4  # programs along each axis, where the whole grid is too much


class Spill(NamedTuple):
    access: int
    view: int
    stride: Scalar
    reach: int  # the elements that the inner indices span
    inner: str  # the label of the product with the next smaller stride, if there is one


def spills(launch: Launch, budget: Budget) -> list[Spill]:
    """At most one for each access. Raises OutOfTime."""
    kernel = kernel_of(launch.ir)
    products = {
        access: own for access in kernel.accesses if (own := _products(kernel, launch, access))
    }
    found: dict[int, Spill] = {}
    zeroed: set[Node] = set()
    for _ in range(_LEVELS):
        before, level = set(zeroed), dict[Access, Scalar]()
        for access, own in products.items():
            if left := [stride for node, stride in own.items() if node not in before]:
                level[access] = max(left, key=lambda each: each.value)
                zeroed |= {
                    node for node, stride in own.items() if stride.value >= level[access].value
                }
        rests = _offsets(launch, level, zeroed, budget) if level else {}
        for access, (event, view) in rests.items():
            stride = int(level[access].value) * launch.views[view].itemsize
            is_alone = all(
                s.value >= level[access].value for n, s in products[access].items() if n in zeroed
            )
            if access.index in found or not is_alone or (span := _span(event, stride)) <= stride:
                continue
            whole = _offsets(launch, [access], before, budget).get(access)
            if whole and _steps_by(whole[0], event, stride):
                smaller = [
                    (s.value, n.label) for n, s in products[access].items() if n not in zeroed
                ]
                reach = span // launch.views[view].itemsize
                found[access.index] = Spill(
                    access.index, view, level[access], reach, max(smaller, default=(0, ""))[1]
                )
    return list(found.values())


def _products(kernel: Kernel, launch: Launch, access: Access) -> dict[Node, Scalar]:
    """The multiplications in an address by an argument that is a stride of such a tensor."""
    targets = Addresses(kernel, launch).targets(access)
    if len(targets) != 1:
        return {}
    rank = len(launch.views[targets[0]].shape)
    strides = {s for view in launch.views if len(view.shape) == rank for s, _ in view.axes if s > 1}
    found, seen, pending = {}, {access.pointer}, [access.pointer]
    while pending:
        node = pending.pop()
        given = [launch.arguments[p.attr] for p in map(_bare, node.args) if p.op is Op.PARAM]
        own = [each for each in given if isinstance(each, Scalar) and each.value in strides]
        if node.op is Op.MULI and len(own) == 1 and len(given) == 1:
            found[node] = own[0]
        elif node.op in _LINEAR:
            sources = (
                (node.attr.initial, node.attr.next)
                if node.op in (Op.CARRIED, Op.RESULT)
                else node.args
            )
            is_scaled = node.op is Op.MULI  # then the stride is a factor of a larger one
            pending += [each for each in sources if each not in seen and not is_scaled]
            seen.update(sources)
    return {} if found.keys() & _steering(kernel) else found


@lru_cache(maxsize=64)
def _steering(kernel: Kernel) -> set[Node]:
    """What masks, branches, loops and loaded indices are computed from."""
    roots = [
        node
        for access in kernel.accesses
        for node in controls(access)
        if node is not access.pointer
    ]
    pointers = reachable(access.pointer for access in kernel.accesses)
    return reachable([*roots, *(node for node in pointers if node.op in READS)])


def _bare(node: Node) -> Node:
    while node.op in _COPIES:
        node = node.args[0]
    return node


def _offsets(
    launch: Launch, accesses: Iterable[Access], zeroed: set[Node], budget: Budget
) -> dict[Access, tuple[Event, int]]:
    """Each access's first run with an active lane, and its view, with some products left out."""
    found: dict[Access, tuple[Event, int]] = {}
    unsettled = set(accesses)

    def note(event: Event) -> None:
        view, lanes = event.pointer.view, sure(both(event.guard, event.mask))
        is_known = isinstance(event.pointer.offset, Sum) and event.access not in found
        if is_known and isinstance(view, Sum) and view.is_constant and view.low >= 0:
            with suppress(TooBig):
                if count_where(lanes, event.sizes).points:
                    found[event.access] = event, view.low

    for most in (max(launch.grid), _CORNER):
        x, y, z = (range(min(size, most)) for size in launch.grid)
        if unsettled := unsettled - found.keys():
            observe(
                launch,
                unsettled,
                note,
                budget.require(),
                (x, y, z),
                replaced=dict.fromkeys(zeroed, ZERO),
            )
    return found


def _span(event: Event, stride: int) -> int:
    """The bytes between the first and the last active lane, along the terms with smaller steps."""
    offset = event.pointer.offset
    assert isinstance(offset, Sum)
    inner = sum((term for term in offset.terms() if max(_steps(term)) < stride), ZERO)
    if inner.high - inner.low + event.width <= stride:
        return 0
    try:
        count = count_where(sure(both(event.guard, event.mask)), event.sizes, inner)
    except TooBig:
        return 0
    return count.high - count.low + event.width


def _steps(term: Sum) -> list[int]:
    """The distances between a term's neighbouring values."""
    if term.slopes:
        return [abs(slope) for slope in term.slopes.values()]
    return [int(step) for step in np.unique(np.diff(np.unique(term.tables[0].array)))] or [0]


def _steps_by(whole: Event, rest: Event, stride: int) -> bool:
    """Whether a stride's index takes neighbouring values. If not, rows are joined on purpose."""
    offset, inner = whole.pointer.offset, rest.pointer.offset
    assert isinstance(offset, Sum) and isinstance(inner, Sum)
    return whole.sizes == rest.sizes and any(
        stride in _steps(term) for term in (offset - inner).terms()
    )


class Borrowed(NamedTuple):
    """An access steps along an axis by the stride of another tensor, though its own is passed."""

    access: int
    view: int
    axis: int
    stride: Scalar
    own: Scalar
    lender: int  # a view


def borrowed_strides(launch: Launch) -> Iterator[Borrowed]:
    kernel = kernel_of(launch.ir)
    targets = Addresses(kernel, launch).targets
    used = {access: set(_products(kernel, launch, access).values()) for access in kernel.accesses}
    users: dict[Scalar, set[int]] = {}
    for access, strides in used.items():
        for stride in strides:
            users.setdefault(stride, set()).update(targets(access))
    read = {launch.arguments[node.attr] for node in all_nodes(kernel) if node.op is Op.PARAM}
    scalars = [each for each in launch.arguments if isinstance(each, Scalar)]
    for access, stride in ((a, s) for a, strides in used.items() for s in strides):
        [at] = targets(access)
        view, steps = launch.views[at], {each.value for each in used[access]}
        owns = [s for s in scalars if s not in read or at in users.get(s, ())]
        for lender in users[stride] - {at} if stride.value not in view.strides else ():
            pairs = zip(view.shape, view.strides, launch.views[lender].strides, strict=False)
            yield from (
                Borrowed(access.index, at, axis, stride, own, lender)
                for axis, (size, step, lent) in enumerate(pairs)
                if lent == stride.value and size > 1 and step > 1 and step not in steps
                for own in owns
                if own.value == step
            )
