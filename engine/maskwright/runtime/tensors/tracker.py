"""Sees every torch operation, runs the cheap ones and defers the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from maskwright.runtime.patches import returning
from maskwright.runtime.tensors import cuda_results, graphs, shapes
from maskwright.runtime.tensors.allocation import allocation_of, refreshed, register
from maskwright.runtime.tensors.custom_operators import CustomOperators
from maskwright.runtime.tensors.deferring import Request, defer, resize
from maskwright.runtime.tensors.history import NEVER_WRITTEN, Version
from maskwright.runtime.tensors.host_reads import Host
from maskwright.runtime.tensors.operators import (
    COMPOSITE,
    Operator,
    broadcast_size,
    describe,
    is_for_gpu_only,
    mapped,
    tensors_in,
)
from maskwright.runtime.tensors.storage import CPU, LARGE, Tensor, allocate, zeroed
from maskwright.runtime.tensors.tracing.tracer import resumed
from maskwright.runtime.tensors.waits import Waits

# Up to these estimates, running an operation beats keeping track of it. Index data gets more,
# since it is likely to be needed, and random data so that small inputs follow their seed.
_FLOATS_NOW_S = 50e-6
_RANDOM_NOW_S = 700e-6
_INDICES_NOW_S = 5e-3
_NOT_RUN = object()


class Tracker(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, host: Host, waits: Waits, custom: CustomOperators) -> None:
        super().__init__()
        self._host, self._waits, self._custom = host, waits, custom
        self._special: dict[str, Callable[..., Any]] = {
            "_local_scalar_dense": host.scalar,
            "record_stream": returning(None),
            "_assert_async": returning(None),
            "_linalg_check_errors": returning(None),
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
            return _view(call, args, kwargs)
        if self._host.writer.journal:
            self._waits.operated(operator, args, kwargs)
        if special := self._special.get(operator.name):
            return special(*args, **kwargs)
        if operator.custom:
            return self._run_custom(call, args, kwargs)
        if graphs.recording and not operator.allocating:
            return graphs.record_operator(operator, args, kwargs, self._dispatch)
        return self._dispatch(operator, args, kwargs)

    def _dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        call = operator.call
        if operator.written and self._custom.written:
            self._custom.wrote(operator.targets(args, kwargs))
        if operator.takes_device:
            device = kwargs.get("device")
            if device is not None and device.type == "meta":
                return call(*args, **kwargs)
            kwargs["device"] = CPU
            kwargs.pop("pin_memory", None)
        if operator.name.startswith("resize"):
            result = resize(call, args, kwargs)
        else:
            result = self._handle(operator, args, kwargs)
        self._host.writer.operated(operator, args, kwargs, result)
        return result

    def _run_custom(self, call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run a user's operator with tracking on, since it may launch kernels."""
        keys = torch._C.DispatchKey
        for_gpu = torch._C._dispatch_has_kernel_for_dispatch_key(call.name(), keys.CUDA)
        backend = torch._C.DispatchKeySet(keys.CUDA if for_gpu else keys.CPU)
        with self, resumed():
            body = partial(call.redispatch, backend, *args, **kwargs)
            return self._custom.run(call, args, kwargs, body)

    def _handle(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = tensors_in([*args, *kwargs.values()] if kwargs else args)
        targets = operator.targets(args, kwargs) if operator.written else []
        doubt = self._host.invented(args)
        request = Request(operator, args, kwargs, tensors, targets, bool(tensors), doubt)
        if kwargs.get("layout") not in (None, torch.strided):
            return self._run_on_real_values(request)
        # All that the call reads, or leaves in place, is in memory, and a CPU lays it out alike.
        ready = not doubt and operator.name not in cuda_results.CORRECTIONS
        for tensor in tensors:
            if tensor.is_meta or tensor.layout is not torch.strided:
                request.on_host = False
                return self._run_on_real_values(request)
            allocation = refreshed(tensor.untyped_storage())
            request.on_host &= allocation.on_host
            if operator.reads_values:
                request.floats |= tensor.dtype.is_floating_point
                if ready and allocation.skipped is not None:
                    ready = request.replaces(tensor)

        # These need no prediction of their results.
        if operator.in_place or (ready and operator.pointwise):
            elements = args[0].numel() if operator.in_place else broadcast_size(tensors)
            request.cost_s = operator.cost_s(tensors, elements)
            if ready and (returned := _run_if_cheap(request)) is not _NOT_RUN:
                return returned
            if operator.in_place:
                return self._defer(request, None)

        outcome = shapes.predict(operator, args, kwargs)
        if outcome is None:
            return self._run_unpredictable(request)
        if (operator.allocating or operator.zeroing) and not targets:
            result = outcome.results[0]
            if operator.allocating and self._host.zeroes_empty:
                register(tensor := result.layout.over(zeroed(result.nbytes)), request.on_host)
                return tensor
            if operator.allocating or result.nbytes >= LARGE:
                return _allocate(result, request.on_host, unwritten=operator.allocating)
        request.floats |= outcome.has_floats
        request.cost_s = outcome.cost_s
        if ready and (returned := _run_if_cheap(request)) is not _NOT_RUN:
            return returned
        return self._defer(request, outcome)

    def _defer(self, request: Request, outcome: shapes.Outcome | None) -> Any:
        returned = defer(request, outcome, self._host.budget_s)
        for target in request.targets:
            self._host.keep_shared(target.untyped_storage())
        return returned

    def _run_unpredictable(self, request: Request) -> Any:
        """The result's shape depends on values, so those are needed now: of masks, only."""
        operator, args = request.operator, request.args
        if operator.name == "masked_select" and not request.kwargs:
            source, mask = torch.broadcast_tensors(*args)
            return self._handle(describe(torch.ops.aten.index.Tensor), (source, [mask]), {})
        if operator.name == "index" and any(map(_is_mask, args[1])):
            indices: list[Tensor | None] = []
            for index in args[1]:
                indices += self._positions(index).unbind(1) if _is_mask(index) else [index]
            return self._handle(operator, (args[0], indices), request.kwargs)
        if operator.name == "nonzero" and not request.kwargs:
            return self._positions(args[0])
        shapes.raise_if_invalid(operator, args, request.kwargs)
        return self._run_on_real_values(request)

    def _positions(self, mask: Tensor) -> Tensor:
        positions = self._host.positions(mask)
        register(positions, allocation_of(mask.untyped_storage()).on_host)
        return positions

    def _run_on_real_values(self, request: Request) -> Any:
        for target in request.targets:
            self._host.settle(target)
        if request.operator.reads_values:
            given = request.args, request.kwargs
            request.args, request.kwargs = mapped(given, torch.Tensor, self._host.real)
        return _run(request)


def _view(call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    returned = call._op(*args, **kwargs)
    if args and getattr(args[0], "layout", torch.strided) is not torch.strided:
        # Sparse tensors count as being on the GPU, and so must their parts.
        for part in tensors_in([returned]):
            if part.layout is torch.strided:
                allocation_of(part.untyped_storage()).on_host = False
    return returned


def _run_if_cheap(request: Request) -> Any:
    floats_s = _RANDOM_NOW_S if request.operator.random else _FLOATS_NOW_S
    if request.cost_s > (floats_s if request.floats else _INDICES_NOW_S):
        return _NOT_RUN
    try:
        return _run(request)
    except RuntimeError as error:
        if is_for_gpu_only(error):
            return _NOT_RUN
        raise


def _run(request: Request) -> Any:
    strided = (target for target in request.targets if target.layout is torch.strided)
    written = [allocation_of(target.untyped_storage()) for target in strided]
    for allocation in written:
        allocation.before_write()
    returned = request.operator.call._op(*request.args, **request.kwargs)
    for allocation in written:
        allocation.skipped = None
    if not request.operator.in_place:
        for tensor in tensors_in([returned]):
            if tensor.layout is torch.strided and not (written and request.is_target(tensor)):
                register(tensor, request.on_host)
    return returned


def _allocate(result: shapes.Result, on_host: bool, unwritten: bool) -> Tensor:
    tensor = allocate(result.layout, result.nbytes)
    skipped = Version(result.nbytes, missing=NEVER_WRITTEN) if unwritten and result.nbytes else None
    register(tensor, on_host, skipped)
    allocation_of(tensor.untyped_storage()).was_empty = unwritten
    return tensor


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)
