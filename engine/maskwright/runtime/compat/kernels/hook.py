"""Takes the place of Triton's launcher."""

import operator
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from typing import Any, Protocol, TypeVar

import torch
import triton
from triton.runtime.jit import JITCallable, JITFunction

from maskwright.model.cache import Cache
from maskwright.model.journal import Launched
from maskwright.model.launch import CompileFailure, Compiler, KernelId, Launch, Place, Tuned, View
from maskwright.model.reasons import Reason, Why
from maskwright.model.resources import Binary
from maskwright.model.traces import Origins
from maskwright.runtime.compat.kernels.arguments import (
    Arguments,
    Exposures,
    with_numbers,
    without_tensors,
)
from maskwright.runtime.compat.kernels.compile_errors import StaticAssertFailure
from maskwright.runtime.compat.kernels.compiled import CompiledStandIn
from maskwright.runtime.compat.kernels.effects import take_effect
from maskwright.runtime.compat.kernels.fingerprint import Fingerprint
from maskwright.runtime.compat.kernels.functions import Function, identify
from maskwright.runtime.compat.kernels.handlers import Handlers
from maskwright.runtime.compat.kernels.kernel_call import KernelCall
from maskwright.runtime.compat.kernels.launch_origins import origins_of
from maskwright.runtime.compat.kernels.lowering import Binding, Frontend, Lowerer
from maskwright.runtime.compat.kernels.recompile import Recompiler
from maskwright.runtime.compat.kernels.refusals import Refusals, compile_error, expected_by
from maskwright.runtime.patches import Patches, returning
from maskwright.runtime.tensors import graphs
from maskwright.runtime.tensors.allocation import allocation_of
from maskwright.runtime.tensors.host_reads import Host
from maskwright.runtime.tensors.tracing import tracer as tracing
from maskwright.runtime.tensors.tracing.numbers import is_traced, next_power_of_2, plain
from maskwright.runtime.tensors.waits import Waits
from maskwright.workspace.origins import frames

T = TypeVar("T")
_PASSING_ON = (Patches.__module__, tracing.__name__)


class Observer(Protocol):
    def wants(self, kernel: KernelId, is_further_config: bool) -> bool: ...
    def wants_all_configs(self) -> bool: ...
    def launched(self, launch: Launch) -> None: ...
    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None: ...
    def took_effect(self) -> Launched | None: ...

    def stack(self) -> tuple[Place, ...]: ...
    def unguarded(self) -> AbstractContextManager[None]: ...


@dataclass
class Sweep:
    """The configs of one autotuned call. Only one of them leaves its mark on the tensors."""

    config: str = ""
    tuned: Tuned | None = None
    calls: list[KernelCall] = field(default_factory=list)
    ruled_out: list[tuple[KernelCall, CompileFailure, str]] = field(default_factory=list)
    refused: list[KernelCall] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)  # the calls that were handed over
    error: Exception | None = None  # of a config that does not compile, if the code expects it
    sources: dict[int, Fingerprint] = field(default_factory=dict)
    captured: list[tuple[str, Callable[[], None]]] = field(default_factory=list)  # for a graph


class LaunchHook:
    def __init__(
        self,
        observer: Observer,
        frontend: Frontend,
        cache: Cache,
        host: Host,
        refusals: Refusals,
        waits: Waits,
    ) -> None:
        self._refusals, self._waits = refusals, waits
        self._observer = observer
        self.wants_all_configs = observer.wants_all_configs
        self._frontend = frontend
        self._lowerer = Lowerer(cache)
        self._host = host
        self.assumes_winner = False  # of an autotuner, since the user's code began
        self.before_launch: Callable[[], None] = returning(None)
        self._exposures = Exposures()
        self._sweep: Sweep | None = None
        self._benched: list[KernelCall] = []  # told already, and one is about to be made for real

    def install(self, patches: Patches) -> None:
        patches.set(JITFunction, "run", lambda *args, **kwargs: self.run(*args, **kwargs))
        # Triton's own hash parses the function and all that it calls.
        patches.set(JITCallable, "__hash__", object.__hash__)
        never = property(lambda knobs: False, lambda knobs, value: None)
        patches.set(type(triton.knobs.runtime), "interpret", never)
        for module in (triton, triton.compiler):
            patches.set(module, "compile", partial(CompiledStandIn.from_source, self._frontend))
        patches.wrap(triton.next_power_of_2, "fn", next_power_of_2)
        patches.wrap(torch.Tensor, "data_ptr", self._data_ptr)

    def _data_ptr(self, original: Any, tensor: Any) -> int:
        asker = next(
            frame
            for frame in frames(sys._getframe(2))
            if not frame.f_globals.get("__name__", "").startswith(_PASSING_ON)
        )
        module = asker.f_globals.get("__name__")  # Triton's binder has none
        if not module or module.startswith(("triton.", "maskwright.")):
            return int(torch._C.TensorBase.data_ptr(tensor))  # a launch needs no values yet
        if not module.startswith("torch."):
            self._exposures.add(tensor, asker)
        return int(original(tensor))

    def run(self, function: Function, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        for hook in function.pre_run_hooks:
            hook(*args, **kwargs)
        given = dict(zip(function.arg_names, args, strict=False)) | kwargs
        args = with_numbers(args)
        kwargs = {name: with_numbers(value) for name, value in kwargs.items()}
        started = time.perf_counter()
        with tracing.paused():
            bound, binding = self._frontend.bind(function, args, kwargs)
            values = {name: without_tensors(value) for name, value in bound.items()}
        if self._sweep is not None:
            binding = replace(binding, sources=self._sweep.sources)
        binding_s = time.perf_counter() - started
        constants = {p.name: bound[p.name] for p in function.params if p.is_constexpr}
        if not warmup:
            origins = None
            if tracer := tracing.current():
                traced = {name: given.get(name, value) for name, value in bound.items()}
                grid = grid(traced) if callable(grid) else grid
                grid = [size if is_traced(size) else operator.index(size) for size in grid]
                with tracing.paused():
                    origins = origins_of(tracer, function, traced, grid)
            self._start(binding, bound, grid, binding_s, origins=origins)
        relaunch = partial(self._relaunch, binding)
        compiled = partial(self._compiled, binding, values)
        kernel = CompiledStandIn(
            self._frontend, function, constants, binding.options, relaunch, compiled
        )
        kernel.load = self._load
        return kernel

    def _load(self, binary: Callable[[], Binary]) -> None:
        """Host code may load a binary to learn whether it fits."""
        is_expected = "resources" in expected_by(self._handlers())
        if is_expected and (error := self._refusals.of_binary(binary())):
            raise error

    def _handlers(self) -> Handlers:
        return Handlers({place.path for place in self._observer.stack()})

    def _refuse(self, call: KernelCall, failure: CompileFailure, config: str) -> Exception | None:
        """Report a kernel that does not compile. Returns the error, if the code expects one."""
        error, is_meant = compile_error(failure, self._handlers())
        if not is_meant:
            self._observer.refused(identify(call.binding.function), failure, config)
        return error

    def _compiled(
        self, binding: Binding, values: dict[str, Any], read: Callable[[Compiler], T]
    ) -> T:
        """Something that host code wants to know of a binary. Raises CompileFailure."""
        with self._observer.unguarded(), tracing.paused():
            ir, _ = self._lowerer.text(binding, values)
            launch = Launch(identify(binding.function), ir, (1, 1, 1), ())
            return read(Recompiler(binding, values, launch, self._lowerer.cache))

    def _relaunch(self, first: Binding, grid: Any, values: dict[str, Any]) -> None:
        """Launch a binary again. It keeps what it was specialised on, whatever it is given."""
        values = {name: with_numbers(value) for name, value in values.items()}
        bound, now = self._frontend.bind(first.function, (), values)
        pairs = list(zip(bound, first.specialization, now.specialization, strict=True))
        bound |= {name: value for name, (kind, value), _ in pairs if kind == "constexpr"}
        self._start(first, bound, grid, doubt=next(filter(None, starmap(_mismatch, pairs)), None))

    def _start(
        self,
        binding: Binding,
        bound: dict[str, Any],
        grid: Any,
        binding_s: float = 0.0,
        doubt: Reason | None = None,
        origins: Origins | None = None,
        stack: tuple[Place, ...] = (),
    ) -> None:
        """A replay passes the `stack` of its capture."""
        self.before_launch()
        programs = _grid(plain(grid(bound) if callable(grid) else grid))
        self._waits.launching(binding.function.__name__)
        with tracing.paused():
            arguments = Arguments(binding, bound, self._host.budget_s)
            arguments.expose(self._exposures.live())
            call = KernelCall(binding, bound, arguments, programs, self._lowerer)
            freed = (Why.FREED(v.name) for v in arguments.passed if type(v) is View and v.is_freed)
            call.doubt, call.origins = doubt or self._host.doubt or next(freed, None), origins
            if not graphs.recording:
                return self._launch(call, binding_s, stack)
        stack = self._observer.stack()
        start = partial(self._start, binding, bound, programs, 0.0, doubt, origins, stack)
        self._capture(start, call, stack)

    def _capture(
        self, start: Callable[[], None], call: KernelCall, stack: tuple[Place, ...]
    ) -> None:
        """Add a launch to the graph, as one with the other configs of its call."""
        sweep, graph = self._sweep or Sweep(), graphs.recording[0]
        if not sweep.captured:
            graph.work.append(partial(self._replay, sweep.captured))
        sweep.captured.append((sweep.config, start))
        graphs.unplayed.setdefault(graph, []).append(
            partial(self._check, call, sweep.config, stack)
        )

    def _check(self, call: KernelCall, config: str, stack: tuple[Place, ...]) -> None:
        """A captured launch, on the contents that its tensors had then, and with no effect."""
        with self.benching() as sweep, tracing.paused():
            sweep.config = config
            self._launch(call, 0.0, stack)
        self._benched = []
        self._observer.took_effect()

    def _replay(self, captured: list[tuple[str, Callable[[], None]]]) -> None:
        with self.sweeping() as sweep:
            for sweep.config, start in captured:
                start()

    def _launch(self, call: KernelCall, binding_s: float, stack: tuple[Place, ...]) -> None:
        with self.sweeping() as sweep:
            kernel, call.tuned = identify(call.binding.function), sweep.tuned
            is_further = bool(sweep.calls or self._benched)
            is_told = any(map(call.repeats, self._benched))
            if not is_told and self._observer.wants(kernel, is_further):
                started = time.perf_counter()
                try:
                    fresh = call.lower()
                except StaticAssertFailure as failure:
                    return sweep.ruled_out.append((call, failure, sweep.config))
                except CompileFailure as failure:
                    sweep.refused.append(call)
                    sweep.error = self._refuse(call, failure, sweep.config)
                    return None
                lowering_s = binding_s + time.perf_counter() - started if fresh else 0.0
                stack = stack or self._observer.stack()
                call.expected = expected_by(Handlers({place.path for place in stack}))
                call.assumes_winner = self.assumes_winner
                launch, _ = call.launch(sweep.config, stack, lowering_s)
                sweep.launches.append(launch)
                self._observer.launched(launch)
            sweep.calls.append(call)

    @contextmanager
    def sweeping(self) -> Iterator[Sweep]:
        """A context in which launches are alternatives to one another."""
        if self._sweep is not None:
            yield self._sweep
            return
        sweep = self._sweep = Sweep()
        try:
            yield sweep
        finally:
            self._sweep, self._benched = None, []
        calls = sweep.calls or sweep.refused[-1:]
        if sweep.ruled_out and not calls:
            call, failure, config = sweep.ruled_out[0]
            calls, sweep.error = [call], self._refuse(call, failure, config)
        with self._observer.unguarded(), tracing.paused():
            error = sweep.error or self._refusals.of_call(sweep.launches)
        if error:
            self._observer.took_effect()  # nothing ran, so its entry goes into no journal
            raise error
        with tracing.paused():
            written = take_effect(calls, self._host.wants_results)
            if entry := self._observer.took_effect():
                self._host.writer.add(entry)
            else:
                self._host.writer.lose(written)
            for storage in written:
                allocation_of(storage).followed = True
                self._host.keep_shared(storage)

    @contextmanager
    def benching(self) -> Iterator[Sweep]:
        """A context whose launches are checked, and have no effect."""
        outer, self._sweep = self._sweep, Sweep()
        try:
            yield self._sweep
            self._benched += self._sweep.calls
        finally:
            self._sweep = outer


def _mismatch(name: str, then: tuple[Any, Any], now: tuple[Any, Any]) -> Reason | None:
    """How an argument breaks what a binary was specialised on."""
    if then[0] == "constexpr":
        return Why.SPECIALISED(name, Why.EQUAL_TO(1)) if then[1] == 1 and now != then else None
    is_aligned = str(now[1]).count("D") >= str(then[1]).count("D")
    return None if is_aligned else Why.SPECIALISED(name, Why.ALIGNED())


def _grid(sizes: Any) -> tuple[int, int, int]:
    x, y, z = (*(max(operator.index(size), 0) for size in sizes[:3]), 1, 1)[:3]
    return x, y, z
