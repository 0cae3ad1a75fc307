"""Sees every torch operation, runs the cheap ones and defers the rest."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from maskwright.adapter.values import shapes
from maskwright.adapter.values.agreement import agreed_value
from maskwright.adapter.values.allocation import (
    Allocation,
    allocation_of,
    current_version,
    register,
)
from maskwright.adapter.values.history import NEVER_WRITTEN, TOO_COSTLY, Version
from maskwright.adapter.values.host import Host
from maskwright.adapter.values.memory import CPU, LARGE, Layout, Tensor, allocate
from maskwright.adapter.values.operators import (
    COMPOSITE,
    Operator,
    broadcast_size,
    describe,
    mapped,
    tensors_in,
)
from maskwright.adapter.values.replay import Operand, TorchStep, scatters

# Up to these estimates, running an operation beats keeping track of it. Index data gets more,
# since it is likely to be needed, and random data so that small inputs follow their seed.
_FLOATS_NOW_S = 50e-6
_RANDOM_NOW_S = 700e-6
_INDICES_NOW_S = 5e-3
_STEP_S = 30e-6
_COPY_BYTE_S = 0.3e-9
_randint = torch.randint


class Tracker(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = False

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self._special: dict[str, Callable[..., Any]] = {
            "_local_scalar_dense": host.scalar,
            "record_stream": lambda *args: None,
            "_assert_async": lambda *args: None,
            "_linalg_check_errors": lambda *args, **kwargs: None,
        }

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the whole of torch's compiler

    def __torch_dispatch__(
        self, call: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operator = describe(call)
        kwargs = kwargs or {}
        if types and any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # a subclass unwraps itself first
        if operator.composite:
            with self:
                return call._op_dk(COMPOSITE, *args, **kwargs)
        if operator.metadata_only:
            return call(*args, **kwargs)
        if special := self._special.get(operator.name):
            return special(*args, **kwargs)
        if call.namespace not in ("aten", "prims"):
            return self._run_custom(call, args, kwargs)
        if device := kwargs.get("device"):
            if device.type == "meta":
                return call(*args, **kwargs)
            kwargs["device"] = CPU
        elif operator.takes_device and not any(isinstance(a, torch.Tensor) for a in args):
            kwargs["device"] = CPU  # so that finding its shape can name another
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        return self._handle(operator, args, kwargs)

    def _run_custom(self, call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A user's operator may launch kernels, so its body runs with tracking on."""
        keys = torch._C.DispatchKey
        for_gpu = torch._C._dispatch_has_kernel_for_dispatch_key(call.name(), keys.CUDA)
        with self:
            backend = torch._C.DispatchKeySet(keys.CUDA if for_gpu else keys.CPU)
            return call.redispatch(backend, *args, **kwargs)

    def _handle(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = tensors_in([*args, *kwargs.values()] if kwargs else args)
        if any(t.is_meta or t.layout is not torch.strided for t in tensors) or (
            kwargs.get("layout") not in (None, torch.strided)
        ):
            return self._run_with_real_values(operator, args, kwargs, on_host=True)
        allocations = [allocation_of(tensor.untyped_storage()) for tensor in tensors]
        on_host = bool(tensors) and all(allocation.on_host for allocation in allocations)
        if operator.name.startswith("resize"):
            return _resize(operator, args, kwargs)
        targets = operator.targets(args, kwargs) if operator.written else []
        ready = _ready(operator, tensors, allocations, targets) and not self._host.invented(args)
        floats = any(tensor.dtype.is_floating_point for tensor in tensors)

        if operator.in_place or (ready and operator.pointwise):
            elements = args[0].numel() if operator.in_place else broadcast_size(tensors)
            cost_s = operator.cost_s(tensors, elements)
            if ready and _cheap(operator, cost_s, floats):
                try:
                    return _run_now(operator, args, kwargs, targets, on_host)
                except NotImplementedError:
                    ready = False  # only a GPU has it for this dtype
            if operator.in_place:
                self._defer(operator, args, kwargs, targets, cost_s, floats, [])
                return args[0]

        outcome = shapes.predict(operator, args, kwargs)
        if outcome is None:
            return self._run_unpredictable(operator, args, kwargs, on_host)
        floats = outcome.has_floats or (floats and operator.reads_values)
        cost_s = operator.cost_s(tensors, outcome.elements)
        if not targets and (operator.allocating or operator.zeroing):
            result = outcome.results[0]
            if operator.allocating or result.nbytes >= LARGE:
                return _allocate(result, on_host, unwritten=operator.allocating)
        if ready and _cheap(operator, cost_s, floats):
            try:
                return _run_now(operator, args, kwargs, targets, on_host)
            except NotImplementedError:
                pass
        return self._skip(
            operator, args, kwargs, tensors, targets, outcome, cost_s, floats, on_host
        )

    def _skip(
        self,
        operator: Operator,
        args: Any,
        kwargs: dict[str, Any],
        tensors: list[Tensor],
        targets: list[Tensor],
        outcome: shapes.Outcome,
        cost_s: float,
        floats: bool,
        on_host: bool,
    ) -> Any:
        fresh: list[tuple[Version, Layout] | None] = []

        def make(result: shapes.Result) -> Tensor:
            if result.argument is not None:
                fresh.append(None)
                given = tensors[result.argument]
                if given.shape != result.layout.shape:  # an `out=` argument
                    _resize(
                        describe(torch.ops.aten.resize_.default), (given, result.layout.shape), {}
                    )
                return given
            tensor, version = allocate(result.layout, result.nbytes), Version(result.nbytes)
            register(tensor, on_host, version)
            fresh.append((version, result.layout))
            return tensor

        returned = mapped(outcome.returned, shapes.Result, make)
        self._defer(operator, args, kwargs, targets, cost_s, floats, fresh)
        return returned

    def _defer(
        self,
        operator: Operator,
        args: Any,
        kwargs: dict[str, Any],
        targets: list[Tensor],
        cost_s: float,
        floats: bool,
        fresh: list[tuple[Version, Layout] | None],
    ) -> None:
        """Give the results, and the storages written in place, versions that replay the call."""
        storages = list({id(s): s for s in (t.untyped_storage() for t in targets)}.values())
        blind = operator.overwrites or (bool(targets) and scatters(operator, args, kwargs))
        operands: list[Operand] = []

        def operand(tensor: Tensor) -> Operand:
            storage, layout = tensor.untyped_storage(), Layout.of(tensor)
            if any(tensor is target for target in targets):
                index = next(at for at, each in enumerate(storages) if each is storage)
                unread = blind and _count(tensor, args, kwargs) == 1
                replaced = unread and operator.overwrites and _fills_storage(tensor)
                old = None if replaced else current_version(storage)
                operands.append(Operand(old, layout, not unread, index))
            elif operator.reads_values:
                operands.append(Operand(current_version(storage), layout, read=True))
            else:
                operands.append(Operand(None, layout._replace(offset=0), read=False))
            return operands[-1]

        seed = _draw_seed(kwargs) if operator.random else None
        arguments = mapped((args, kwargs), torch.Tensor, operand)
        sources = [each.version for each in operands if each.version is not None]
        written = [Version(storage.nbytes()) for storage in storages]
        cost_s += _STEP_S + _COPY_BYTE_S * sum(version.nbytes for version in written)
        step = TorchStep(
            operator,
            arguments,
            operands,
            seed,
            cost_s,
            [(weakref.ref(version), version.nbytes) for version in written],
            [each and (weakref.ref(each[0]), each[1]) for each in fresh],
        )
        chain_s = cost_s + max((source.cost_s for source in sources), default=0.0)
        lost = self._host.invented(args) or (TOO_COSTLY if chain_s > self._host.budget_s else "")
        inexact = any(source.inexact for source in sources)
        from_floats = floats or any(source.from_floats for source in sources)
        made = [each[0] for each in fresh if each]
        for version in (*made, *written):
            version.inexact, version.from_floats = inexact, from_floats
            if lost:
                version.lose(lost)
            else:
                version.step, version.cost_s = step, chain_s
        whole = made or (written if operator.in_place and _fills_storage(args[0]) else [])
        if whole and from_floats:
            whole[0].agreed = agreed_value(operator.name, args)
        for storage, version in zip(storages, written, strict=True):
            allocation_of(storage).skipped = version

    def _run_unpredictable(
        self, operator: Operator, args: Any, kwargs: dict[str, Any], on_host: bool
    ) -> Any:
        """The result's shape depends on values, so those are needed now."""
        if operator.name == "masked_select":
            source, mask = torch.broadcast_tensors(*args)
            return self._handle(describe(torch.ops.aten.index.Tensor), (source, [mask]), {})
        if operator.name == "index" and any(_is_mask(index) for index in args[1]):
            indices: list[Tensor | None] = []
            for index in args[1]:
                indices += self._positions(index).unbind(1) if _is_mask(index) else [index]
            return self._handle(operator, (args[0], indices), kwargs)
        if operator.name == "nonzero" and not kwargs:
            return self._positions(args[0])
        return self._run_with_real_values(operator, args, kwargs, on_host)

    def _positions(self, mask: Tensor) -> Tensor:
        positions = self._host.positions(mask)
        register(positions, allocation_of(mask.untyped_storage()).on_host)
        return positions

    def _run_with_real_values(
        self, operator: Operator, args: Any, kwargs: dict[str, Any], on_host: bool
    ) -> Any:
        targets = operator.targets(args, kwargs)
        for target in targets:
            self._host.settle(target)

        def real(tensor: Tensor) -> Tensor:
            return self._host.real(tensor) if operator.reads_values else tensor

        args, kwargs = mapped((args, kwargs), torch.Tensor, real)
        return _run_now(operator, args, kwargs, targets, on_host)


def _ready(
    operator: Operator, tensors: list[Tensor], allocations: list[Allocation], targets: list[Tensor]
) -> bool:
    """Whether all that the call reads, or leaves in place, is in memory."""
    if not operator.reads_values:
        return True
    for tensor, allocation in zip(tensors, allocations, strict=True):
        if allocation.skipped is None:
            continue
        replaced = operator.overwrites and any(tensor is target for target in targets)
        if not (replaced and _fills_storage(tensor) and allocations.count(allocation) == 1):
            return False
    return True


def _cheap(operator: Operator, cost_s: float, floats: bool) -> bool:
    if not floats:
        return cost_s <= _INDICES_NOW_S
    return cost_s <= (_RANDOM_NOW_S if operator.random else _FLOATS_NOW_S)


def _run_now(
    operator: Operator, args: Any, kwargs: dict[str, Any], targets: list[Tensor], on_host: bool
) -> Any:
    written = [allocation_of(t.untyped_storage()) for t in targets if t.layout is torch.strided]
    for allocation in written:
        allocation.before_write()
    returned = operator.call(*args, **kwargs)
    for allocation in written:
        allocation.skipped = None
    for tensor in tensors_in([returned]):
        if tensor.layout is torch.strided and not any(tensor is target for target in targets):
            register(tensor, on_host)
    return returned


def _allocate(result: shapes.Result, on_host: bool, unwritten: bool) -> Tensor:
    tensor = allocate(result.layout, result.nbytes)
    skipped = Version(result.nbytes, missing=NEVER_WRITTEN) if unwritten and result.nbytes else None
    register(tensor, on_host, skipped)
    return tensor


def _resize(operator: Operator, args: Any, kwargs: dict[str, Any]) -> Tensor:
    storage = args[0].untyped_storage()
    allocation, before = allocation_of(storage), storage.nbytes()
    allocation.before_write()
    operator.call(*args, **kwargs)
    if storage.nbytes() != before:
        reason = "were not kept when the tensor was resized" if before else NEVER_WRITTEN
        allocation.skipped = Version(storage.nbytes(), missing=reason)
    return args[0]


def _fills_storage(tensor: Tensor) -> bool:
    nbytes = tensor.untyped_storage().nbytes()
    return bool(tensor.nbytes == nbytes == Layout.of(tensor).nbytes)


def _count(tensor: Tensor, args: Any, kwargs: dict[str, Any]) -> int:
    return sum(tensor is each for each in tensors_in([*args, *kwargs.values()]))


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _draw_seed(kwargs: dict[str, Any]) -> int:
    """A deferred random operation gets a stream of its own, so that the order of replay is free."""
    seed = int(_randint(1 << 62, (), generator=kwargs.get("generator")).tolist())
    if "generator" in kwargs:
        kwargs["generator"] = None
    return seed
