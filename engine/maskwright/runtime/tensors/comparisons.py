"""A comparison of a kernel's result with a reference, kept so that it can really run later.

A GPU rounds otherwise than we do, so only a difference far beyond that counts.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from maskwright.analysis.taint.culprit import culprit_of
from maskwright.ir.flatten import kernel_of
from maskwright.ir.nodes import reachable
from maskwright.ir.ops import Op
from maskwright.model.budget import Budget
from maskwright.model.launch import Buffer, KernelId, Launch, Place, Unavailable
from maskwright.model.mismatch import Culprit, Elements, Mismatch
from maskwright.runtime.tensors.agreement import DIFFERENCE
from maskwright.runtime.tensors.history import LaunchStep, Snapshot, Version, plan_of, untracked
from maskwright.runtime.tensors.storage import Tensor, TorchLayout
from maskwright.runtime.tensors.torch_step import TorchStep

MOST_ELEMENTS = 1 << 20
_MOST_BYTES = 32 << 20  # of the tensors of one launch
_MARGIN = 4  # times the code's own tolerance
_ROUNDINGS = 32  # times the precision of the coarsest type, relative to the reference
_LEAST_ALLOWED, _MOST_ALLOWED = 1e-3, 0.25
_PRECISION = {"f16": 2**-10, "bf16": 2**-7, "f8E5M2": 2**-2, "f8E4M3FN": 2**-3}
_TF32 = 2**-10
# A rounding can flip a threshold or a tie, and with it single elements, or indices.
FEWEST_FLOATS, FEWEST_INTEGERS = 0.01, 0.1
_COPIES = ("_to_copy", "clone")
_Base = torch._C.TensorBase


class Writer(NamedTuple):
    """The last launch behind a tensor."""

    launch: Launch
    buffer: Buffer
    layout: TorchLayout | None  # of the compared elements in that buffer


@dataclass
class Comparison:
    sides: Sequence[Snapshot]
    place: Place
    holds: Callable[[Tensor, Tensor], bool]  # the code's own verdict on two tensors

    # Taken early, where the values are about to be computed: that leaves no trace of the launch.
    writers: Sequence[Writer | None] = ()

    @property
    def kernels(self) -> frozenset[KernelId]:
        """Those behind one side alone, for which the other side is a reference."""
        return self.sides[0].version.kernels ^ self.sides[1].version.kernels

    def mismatches(self, budget_s: float) -> list[Mismatch] | None:
        """None where the values cannot be computed, or a GPU may decide either way."""
        budget, writers = Budget(budget_s), self.writers or list(map(writer_of, self.sides))
        launches = [each.launch for each in writers if each]
        if not (launches or self.writers) or any(
            sum(v.buffer.nbytes for v in e.views) > _MOST_BYTES for e in launches
        ):
            return None
        values: list[Tensor] = [side.tensor(budget.left) for side in self.sides]
        if any(
            isinstance(v, Unavailable) or s.version.varies
            for v, s in zip(values, self.sides, strict=True)
        ):
            return None
        ours = 1 if writers[1] and not writers[0] else 0
        with untracked():
            actual, expected = (v.double() for v in (values[ours], values[1 - ours]))
            wrong = self._wrong(actual, expected, values, launches)
            # What remains of the errors when those of rounding go, and the rest shrink.
            milder = torch.where(wrong, expected + (actual - expected) / _MARGIN, expected)
            milder = torch.where(wrong & ~(actual.isfinite() & expected.isfinite()), actual, milder)
            if not values[ours].dtype.is_floating_point:
                milder = torch.where(wrong, actual, expected)
            if not wrong.any() or self.holds(*values):
                return []
            values[ours] = milder.to(values[ours].dtype)
            if self.holds(*values):
                return None
            elements = Elements.of(*map(_Base.numpy, (wrong, actual, expected)))
        writer = writers[ours]
        culprit = writer and culprit_behind(writer, elements.first, elements.actual, budget.left)
        return [Mismatch(self.place, elements, culprit)]

    def _wrong(
        self, actual: Tensor, expected: Tensor, given: Sequence[Tensor], launches: Sequence[Launch]
    ) -> Tensor:
        """The elements that differ by more than rounding can, if enough of them do."""
        finite = actual.isfinite() & expected.isfinite()
        size = torch.where(finite, expected.abs(), 0)
        fewest = FEWEST_INTEGERS * any(side.version.inexact for side in self.sides)
        allowed = float(bool(fewest))
        if kinds := [each.dtype for each in given if each.dtype.is_floating_point]:
            allowed, fewest = rounding_allowance(size, kinds, launches), FEWEST_FLOATS
        wrong = finite & ((actual - expected).abs() > allowed)
        wrong &= wrong.sum() >= fewest * wrong.numel()
        # A number near the end of its type's range may overflow on one side alone.
        limit = min((torch.finfo(kind).max for kind in kinds), default=math.inf) / 2
        return wrong | (~actual.isfinite() & (expected.abs() < limit))


def rounding_allowance(size: Tensor, dtypes: Sequence[Any], launches: Sequence[Launch]) -> Tensor:
    """How far a GPU's results may lie from ours, given their sizes."""
    precision = max(*(torch.finfo(kind).eps for kind in dtypes), *map(precision_of, launches))
    relative = min(max(_ROUNDINGS * precision, _LEAST_ALLOWED), _MOST_ALLOWED)
    return relative * size.clamp(min=size.square().mean().sqrt())


def difference_behind(version: Version) -> list[Snapshot]:
    """The two tensors from whose difference a version is computed, if any."""
    for each in reversed(plan_of(version)):
        step = each.step
        if (
            each.agreed is DIFFERENCE
            and isinstance(step, TorchStep)
            and step.operator.name == "sub"
        ):
            return [Snapshot(o.version, o.layout) for o in step.operands if o.version]
    return []


def equality_behind(version: Version, truth: bool) -> list[Snapshot]:
    """The two tensors that are equal just when a version has this truth, if any."""
    reduction, test = ("all", "eq") if truth else ("any", "ne")
    outer = version.step if version.nbytes == 1 else None
    if not (isinstance(outer, TorchStep) and outer.operator.name == reduction):
        return []
    flags = outer.operands[0]
    inner = flags.version and flags.version.step
    if not (isinstance(inner, TorchStep) and inner.operator.name == test):
        return []
    whole = (o for o in inner.operands if o.layout.shape == flags.layout.shape)
    return [Snapshot(o.version, o.layout) for o in whole if o.version]


def precision_of(launch: Launch) -> float:
    """The relative size of the coarsest rounding in a kernel; 0 for float32 or finer."""
    kernel = kernel_of(launch.ir)
    nodes = reachable(access.node for access in kernel.accesses)
    each = (_TF32 if n.op is Op.DOT else _PRECISION.get(n.type.element, 0.0) for n in nodes)
    return max(each, default=0.0)


def writer_of(side: Snapshot) -> Writer | None:
    """Elements keep their places through casts and copies."""
    version, layout = side.version, side.layout
    while isinstance(step := version.step, TorchStep) and step.operator.name in _COPIES:
        source = step.operands[0]
        if not source.version or source.layout.shape != layout.shape or layout.offset:
            break
        version, layout = source.version, source.layout
    is_direct = not isinstance(version.step, TorchStep)
    for each in reversed(plan_of(version)):
        if isinstance(each.step, LaunchStep) and (found := each.step.launch_behind(each)):
            return Writer(*found, layout if is_direct else None)
    return None


def culprit_behind(
    writer: Writer,
    index: tuple[int, ...],
    value: float,
    budget_s: float,
    earlier: Sequence[Launch] = (),
) -> Culprit | None:
    """The store that wrote an element. A NaN is followed into the `earlier` launches."""
    layout, position = writer.layout, None
    if layout:
        element = layout.offset + sum(map(operator.mul, index, layout.strides))
        position = element * layout.dtype.itemsize
    return culprit_of(writer.launch, writer.buffer, position, value, budget_s, earlier)
