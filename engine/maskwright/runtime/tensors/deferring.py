"""Records a torch operation in place of running it."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from maskwright.model.launch import KernelId
from maskwright.model.reasons import Reason, Why
from maskwright.runtime.tensors.agreement import agreed_value
from maskwright.runtime.tensors.allocation import allocation_of, current_version, register
from maskwright.runtime.tensors.history import NEVER_WRITTEN, TOO_COSTLY, Version
from maskwright.runtime.tensors.operators import Operator, mapped
from maskwright.runtime.tensors.shapes import Outcome, Result
from maskwright.runtime.tensors.storage import Tensor, TorchLayout, allocate, fills_storage
from maskwright.runtime.tensors.torch_step import Operand, TorchStep, scatters

_STEP_S = 30e-6
_COPY_BYTE_S = 0.3e-9
_randint = torch.randint


@dataclass(slots=True)
class Request:
    """One call of an operator."""

    operator: Operator
    args: Sequence[Any]
    kwargs: dict[str, Any]
    tensors: list[Tensor]  # all among the arguments
    targets: list[Tensor]  # those that it writes
    on_host: bool
    doubt: Reason | None = None  # why its results cannot be computed
    cost_s: float = 0.0
    floats: bool = False  # it reads or makes float data

    def is_target(self, tensor: Tensor) -> bool:
        return any(tensor is target for target in self.targets)

    def replaces(self, tensor: Tensor) -> bool:
        """Whether the call writes this tensor's whole storage and reads none of it."""
        if not (self.operator.overwrites and self.is_target(tensor) and fills_storage(tensor)):
            return False
        storage = tensor.untyped_storage()
        return sum(each.untyped_storage() is storage for each in self.tensors) == 1


def defer(request: Request, outcome: Outcome | None, budget_s: float) -> Any:
    """What the call returns, with contents to be computed on demand.

    No outcome is needed for a call that works in place.
    """
    fresh: list[tuple[Version, TorchLayout] | None] = []

    def make(result: Result) -> Tensor:
        if result.argument is None:
            tensor, version = allocate(result.layout, result.nbytes), Version(result.nbytes)
            register(tensor, request.on_host, version)
            fresh.append((version, result.layout))
            return tensor
        fresh.append(None)
        given = request.tensors[result.argument]
        if given.shape != result.layout.shape:  # an `out=` argument
            resize(torch.ops.aten.resize_.default, (given, result.layout.shape), {})
        return given

    returned = request.args[0] if outcome is None else mapped(outcome.returned, Result, make)
    _record(request, fresh, budget_s)
    return returned


def resize(call: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
    storage = args[0].untyped_storage()
    allocation, before = allocation_of(storage), storage.nbytes()
    allocation.before_write()
    call(*args, **kwargs)
    if storage.nbytes() != before:
        allocation.marks = None
        reason = Why.RESIZED() if before else NEVER_WRITTEN
        allocation.skipped = Version(storage.nbytes(), missing=reason)
    return args[0]


def _record(
    request: Request, fresh: list[tuple[Version, TorchLayout] | None], budget_s: float
) -> None:
    """Give the results, and the storages written in place, versions that replay the call."""
    operator = request.operator
    storages = list(dict.fromkeys([target.untyped_storage() for target in request.targets]))
    written = [Version(storage.nbytes()) for storage in storages]
    made = [each[0] for each in fresh if each]
    cost_s = request.cost_s + _STEP_S + _COPY_BYTE_S * sum([each.nbytes for each in written])

    earlier_s, inexact, from_floats, lost = 0.0, False, request.floats, request.doubt
    kernels = frozenset[KernelId]()
    for tensor in request.tensors if operator.reads_values else ():
        source = allocation_of(tensor.untyped_storage()).skipped
        if source is None or (written and request.replaces(tensor)):
            continue
        earlier_s = max(earlier_s, source.cost_s)
        inexact |= source.inexact
        kernels = kernels | source.kernels if kernels else source.kernels
        from_floats |= source.from_floats
        if source.missing and tensor.numel() and _invalidates_all(request, tensor):
            lost = source.derived_reason
    if earlier_s + cost_s > budget_s:
        lost = TOO_COSTLY

    seed = _draw_seed(request.kwargs) if operator.random else None
    step = None if lost else _step(request, storages, seed, cost_s, written, fresh)
    for version in (*made, *written):
        version.inexact, version.from_floats, version.kernels = inexact, from_floats, kernels
        version.step, version.missing = step, lost
        version.cost_s = 0.0 if lost else earlier_s + cost_s
    if from_floats and (made or (operator.in_place and fills_storage(request.args[0]))):
        (made or written)[0].agreed = agreed_value(operator.name, request.args)
    for storage, version in zip(storages, written, strict=True):
        allocation_of(storage).skipped = version


def _invalidates_all(request: Request, unknown: Tensor) -> bool:
    """Whether nothing can be known of the results, given a tensor of which nothing is known."""
    if not request.targets:
        return True
    operator = request.operator
    blind = operator.overwrites or scatters(operator, request.args, request.kwargs)
    return operator.in_place and not blind and unknown is request.args[0]


def _operand(request: Request, tensor: Tensor, written: list[Any]) -> Operand:
    operator, storage, layout = request.operator, tensor.untyped_storage(), TorchLayout.of(tensor)
    if written and request.is_target(tensor):
        blind = operator.overwrites or scatters(operator, request.args, request.kwargs)
        unread = blind and sum(tensor is each for each in request.tensors) == 1
        old = None if request.replaces(tensor) else current_version(storage)
        return Operand(old, layout, not unread, written.index(storage))
    if operator.reads_values:
        return Operand(current_version(storage), layout, True)
    return Operand(None, layout._replace(offset=0), False)


def _step(
    request: Request,
    storages: list[Any],
    seed: int | None,
    cost_s: float,
    written: list[Version],
    fresh: list[tuple[Version, TorchLayout] | None],
) -> TorchStep:
    operands = [_operand(request, tensor, storages) for tensor in request.tensors]
    remaining = iter(operands)

    def take(tensor: Tensor) -> Operand:
        return next(remaining)

    return TorchStep(
        request.operator,
        mapped(request.args, torch.Tensor, take),
        request.kwargs and mapped(request.kwargs, torch.Tensor, take),
        operands,
        seed,
        cost_s,
        [(weakref.ref(version), version.nbytes) for version in written],
        [each and (weakref.ref(each[0]), each[1]) for each in fresh],
    )


def _draw_seed(kwargs: dict[str, Any]) -> int:
    """A seed for a deferred random operation, so that the order of replay does not matter."""
    seed = int(_randint(1 << 62, (), generator=kwargs.get("generator")).tolist())
    if "generator" in kwargs:
        kwargs["generator"] = None
    return seed
