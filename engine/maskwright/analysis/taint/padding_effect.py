"""Whether what masked-off lanes hold changes a stored value.

A program runs twice: as it is, and with those lanes left out of every reduction, product and
accumulator that also has real lanes.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial, reduce
from operator import and_, is_
from typing import NamedTuple

import numpy as np

from maskwright.analysis.concrete import semantics
from maskwright.analysis.concrete.events import Domain, Event
from maskwright.analysis.concrete.masks import FALSE, TRUE, Mask, mask_of
from maskwright.analysis.concrete.sampling import Program
from maskwright.analysis.concrete.tables import Array, Sum, together
from maskwright.analysis.concrete.values import Floats, Value, both, select
from maskwright.analysis.taint.one_program import TaintRun, axis_of, exact, is_total_of, numbers_of
from maskwright.ir.combiners import IDENTITIES, Identity, identity_of
from maskwright.ir.dataflow import all_nodes, depends_on_data, varying_dims
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import Access, Node, reachable
from maskwright.ir.ops import Op
from maskwright.ir.types import Type
from maskwright.model.budget import Budget
from maskwright.model.facts import LaunchFacts
from maskwright.model.launch import Launch

_SCALE = 0.25  # so that long sums and their exponentials stay finite
_TOLERANCE = 0.02  # of the largest stored value; more than rounding to bfloat16 explains
_SUSPECTS = 4


class Effect(NamedTuple):
    labels: tuple[str, ...]  # of the operation that takes the padding in
    identity: Identity
    type: Type
    padding: float  # what a masked lane holds there
    loads: tuple[int, ...]  # the masked loads behind it
    store: int
    stored: float
    wanted: float
    program: Program
    scale: float


def padding_effect(launch: Launch, facts: LaunchFacts, budget: Budget) -> Effect | None:
    """Raises OutOfTime."""
    kernel = kernel_of(launch.ir)
    masked = {
        a.node
        for a, f in zip(kernel.accesses, facts.accesses, strict=True)
        if a.kind == "load" and f.active_lanes < f.lanes
    }
    combining = [
        n for n in all_nodes(kernel) if _identity(n) and not masked.isdisjoint(reachable([n]))
    ]
    has_extremes = any(_identity(node) in ("lowest", "highest") for node in combining)
    x, y, z = (size - 1 for size in launch.grid)
    programs = dict.fromkeys([(x, y, z), (0, y, z), (0, 0, 0)]) if combining else {}
    for program, scale in itertools.product(programs, (_SCALE, -_SCALE)[: 1 + has_extremes]):
        start = partial(_Run, launch, facts.read, program, budget, scale)
        clean = start(lambda node: True)
        if not (
            clean.completes() and clean.changed and (real := start(lambda node: False)).completes()
        ):
            continue
        if not (difference := _difference(real, clean)):
            continue
        # A maximum that a softmax takes away again is not the cause, so the last goes first.
        suspects = list(clean.changed)[::-1][:_SUSPECTS]
        alone = ((node, start(partial(is_, node))) for node in suspects if len(suspects) > 1)
        node = next(
            (n for n, run in alone if run.completes() and _difference(real, run)), suspects[0]
        )
        identity, behind = _identity(node), reachable([node]) & masked
        assert identity
        loads = tuple(sorted(load.attr.index for load in behind))
        return Effect(
            node.labels,
            identity,
            node.args[0].type,
            clean.changed[node],
            loads,
            *difference,
            program,
            scale,
        )
    return None


def is_cured(
    before: Launch, after: Launch, real: Collection[int], effect: Effect, budget: Budget
) -> bool:
    """Whether an edit stores what the kernel would without its padding. Raises OutOfTime."""
    clean = _Run(before, real, effect.program, budget, effect.scale, lambda node: True)
    edited = _Run(after, real, effect.program, budget, effect.scale, lambda node: False)
    is_comparable = (
        clean.completes() and edited.completes() and len(clean.stored) == len(edited.stored)
    )
    return is_comparable and not _difference(edited, clean)


def _identity(node: Node) -> Identity | None:
    """Of an operation that gathers many lanes into one value."""
    if node.op in (Op.REDUCE, Op.SCAN):  # sorting networks reduce pairs, and mean every lane
        return identity_of(node.attr) if node.args[0].type.shape[node.attr.axis] > 2 else None
    if node.op is Op.DOT:
        return "zero"
    is_total = node.op in IDENTITIES and any(
        arg.op is Op.CARRIED and is_total_of(arg, node) for arg in node.args
    )
    return IDENTITIES.get(node.op) if is_total else None


def _difference(real: "_Run", clean: "_Run") -> tuple[int, float, float] | None:
    """The first store whose values differ, and a value of each."""
    for (index, got), (_, wanted) in zip(real.stored, clean.stored, strict=False):
        if got.shape == wanted.shape and (is_finite := np.isfinite(wanted)).any():
            allowed = _TOLERANCE * np.abs(wanted[is_finite]).max()
            wrong = np.flatnonzero(is_finite & ~(np.abs(got - wanted) <= allowed))
            if len(wrong):
                return index, float(got[wrong[0]]), float(wanted[wrong[0]])
    return None


class _Run(TaintRun):
    def __init__(
        self,
        launch: Launch,
        real: Collection[int],
        program: Program,
        budget: Budget,
        scale: float,
        cleans: Callable[[Node], bool],
    ) -> None:
        super().__init__(launch, real, program, budget.require(), scale)
        self.stored: list[tuple[int, Array]] = []
        self.changed: dict[Node, float] = {}  # with a value that was left out
        self._cleans = cleans

    def _seen(self, event: Event) -> None:
        if event.access.kind != "load" and isinstance(value := event.values[-1], Floats | Sum):
            active = exact(both(event.guard, event.mask)) & ~self._of(*event.access.values)
            flags, values = np.broadcast_arrays(*together(active.dense(), numbers_of(value)))
            self.stored.append((event.access.index, values[flags].astype(np.float64)))

    def _loaded(self, access: Access) -> Mask:
        is_padded = access.mask and not depends_on_data(*access.values)
        return ~exact(self._values[access.mask]) if access.mask and is_padded else FALSE

    def _step(self, node: Node, context: Domain, for_real: bool) -> None:
        identity = _identity(node) if self._is_fed(node) and self._cleans(node) else None
        originals = {arg: self._values[arg] for arg in node.args if identity}
        if identity:
            self._values.update(dict(self._cleaned(node, identity)))
        super()._step(node, context, for_real)
        self._values.update(originals)

    def _cleaned(self, node: Node, identity: Identity) -> Iterator[tuple[Node, Value]]:
        """Its operands, with the identity in the padding that is combined with real values."""
        operands: Sequence[tuple[Node, int | None]]
        if node.op is Op.DOT:
            operands = [(node.args[0], -1), (node.args[1], -2)]
        elif node.op in (Op.REDUCE, Op.SCAN):
            operands = [(node.args[0], axis_of(node))]
        else:
            operands = [(arg, None) for arg in node.args if arg.op is not Op.CARRIED]
        for operand, axis in (each for each in operands if self._of(each[0]) is not FALSE):
            neutral = semantics.constant(_number(identity, operand.type), operand.type)
            tainted, values = (
                self._whole(a, operand) for a in (self._of(operand).dense(), self._numbers(operand))
            )
            counts = values != numbers_of(neutral)
            padding = tainted & counts
            if axis is not None:  # else it only picks one lane out, or has nothing but padding
                padding = padding & (counts & ~tainted).any(axis, keepdims=True)
            if padding.any():
                self.changed.setdefault(
                    node, float(np.broadcast_to(values, padding.shape)[padding][0])
                )
                yield operand, select(mask_of(padding), neutral, self._values[operand])

    def _reduced(self, node: Node, taint: Mask) -> Mask:
        if node.op is Op.SCAN or not _identity(node):  # the lanes after the last hold its total
            return FALSE
        flags = self._whole(taint.dense(), node.args[0])
        return mask_of(np.asarray(flags.all(axis_of(node), keepdims=True)))

    def _multiplied(self, node: Node) -> Mask:
        a, b = (self._whole(self._of(side).dense(), side) for side in node.args[:2])
        return mask_of(np.logical_or(a.all(-1, keepdims=True), b.all(-2, keepdims=True)))

    def _selected(self, node: Node) -> Mask:
        """A constant that replaces padding is padding too."""
        test, chosen, other = node.args
        where, found = exact(self._values[test]), FALSE
        for lanes, taken, left in ((where, chosen, other), (~where, other, chosen)):
            found |= lanes & self._of(taken if _is_data(taken) else left)
        return found

    def _computed(self, node: Node, taint: Mask) -> Mask:
        """Padding that meets real data in its own lane, as at the edge of a stencil, is meant."""
        if not node.type.pointer and _identity(node) and node.op is not Op.DOT:
            return reduce(and_, map(self._of, node.args))
        for arg in node.args if node.op is not Op.DOT else node.args[2:]:
            if _is_data(arg) and taint.sizes.keys() <= varying_dims(arg):
                taint &= self._of(arg) if arg.op is not Op.CARRIED else TRUE
        return taint


@lru_cache(maxsize=4096)
def _is_data(node: Node) -> bool:
    return depends_on_data(node)


def _number(identity: Identity, type_: Type) -> float:
    far = (1 << type_.bits - 1) - 1 if type_.is_int else np.inf
    return {"zero": 0, "one": 1, "all bits": -1, "lowest": -far, "highest": far}[identity]
