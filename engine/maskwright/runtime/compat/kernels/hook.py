"""Takes the place of Triton's launcher and autotuner."""

import operator
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITCallable, JITFunction

from maskwright.model.cache import Cache
from maskwright.model.launch import CompileFailure, KernelId, Launch, Place
from maskwright.runtime.compat.kernels.arguments import Arguments, Exposures, with_numbers
from maskwright.runtime.compat.kernels.compile_errors import StaticAssertFailure
from maskwright.runtime.compat.kernels.compiled import CompiledStandIn
from maskwright.runtime.compat.kernels.fingerprint import Fingerprint
from maskwright.runtime.compat.kernels.functions import Function, identify
from maskwright.runtime.compat.kernels.kernel_call import KernelCall
from maskwright.runtime.compat.kernels.lowering import Frontend, Lowerer
from maskwright.runtime.patches import Patches


class Observer(Protocol):
    def wants(self, kernel: KernelId) -> bool: ...
    def launched(self, launch: Launch) -> None: ...
    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None: ...
    def stack(self) -> tuple[Place, ...]: ...


@dataclass
class _Sweep:
    """The configs of one autotuned call. Only one of them leaves its mark on the tensors."""

    config: str = ""
    calls: list[KernelCall] = field(default_factory=list)
    ruled_out: list[tuple[KernelCall, CompileFailure, str]] = field(default_factory=list)
    refused: list[KernelCall] = field(default_factory=list)
    sources: dict[int, Fingerprint] = field(default_factory=dict)


class LaunchHook:
    def __init__(
        self, observer: Observer, frontend: Frontend, cache: Cache, budget_s: float
    ) -> None:
        self._observer = observer
        self._frontend = frontend
        self._lowerer = Lowerer(cache)
        self._budget_s = budget_s
        self._exposures = Exposures()
        self._sweep: _Sweep | None = None
        self._benched: list[
            KernelCall
        ] = []  # told already, and one of them is about to be made for real

    def install(self, patches: Patches) -> None:
        patches.set(JITFunction, "run", lambda *args, **kwargs: self.run(*args, **kwargs))
        patches.set(Autotuner, "run", lambda *args, **kwargs: self._tune(*args, **kwargs))
        patches.set(Autotuner, "_bench", lambda *args, **kwargs: self._bench(*args, **kwargs))
        # Triton's own hash parses the function and all that it calls.
        patches.set(JITCallable, "__hash__", object.__hash__)
        never = property(lambda knobs: False, lambda knobs, value: None)
        patches.set(type(triton.knobs.runtime), "interpret", never)
        for module in (triton, triton.compiler):
            patches.set(module, "compile", partial(CompiledStandIn.from_source, self._frontend))
        patches.wrap(torch.Tensor, "data_ptr", self._data_ptr)

    def _data_ptr(self, original: Any, tensor: Any) -> int:
        asker = sys._getframe(2)
        module = asker.f_globals.get("__name__")  # Triton's binder has none
        if module and not module.startswith(("triton.", "torch.")):
            self._exposures.add(tensor, asker)
        return int(original(tensor))

    def run(self, function: Function, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        for hook in function.pre_run_hooks:
            hook(*args, **kwargs)
        args = with_numbers(args)
        kwargs = {name: with_numbers(value) for name, value in kwargs.items()}
        started = time.perf_counter()
        bound, binding = self._frontend.bind(function, args, kwargs)
        if self._sweep is not None:
            binding = replace(binding, sources=self._sweep.sources)
        binding_s = time.perf_counter() - started
        constants = {p.name: bound[p.name] for p in function.params if p.is_constexpr}
        if not warmup:
            programs = _grid(grid(bound) if callable(grid) else grid)
            arguments = Arguments(binding, bound, self._budget_s)
            arguments.expose(self._exposures.live())
            self._launch(KernelCall(binding, bound, arguments, programs, self._lowerer), binding_s)
        return CompiledStandIn(self._frontend, function, constants, binding.options)

    def _launch(self, call: KernelCall, binding_s: float) -> None:
        with self.sweeping() as sweep:
            kernel = identify(call.binding.function)
            if not any(map(call.repeats, self._benched)) and self._observer.wants(kernel):
                started = time.perf_counter()
                try:
                    fresh = call.lower()
                except StaticAssertFailure as failure:
                    return sweep.ruled_out.append((call, failure, sweep.config))
                except CompileFailure as failure:
                    sweep.refused.append(call)
                    return self._observer.refused(kernel, failure, sweep.config)
                lowering_s = binding_s + time.perf_counter() - started if fresh else 0.0
                launch, _ = call.launch(sweep.config, self._observer.stack(), lowering_s)
                self._observer.launched(launch)
            sweep.calls.append(call)

    @contextmanager
    def sweeping(self) -> Iterator[_Sweep]:
        """A context in which launches are alternatives to one another."""
        if self._sweep is not None:
            yield self._sweep
            return
        sweep = self._sweep = _Sweep()
        try:
            yield sweep
        finally:
            self._sweep, self._benched = None, []
        if sweep.calls:
            sweep.calls[-1].take_effect()
        elif sweep.ruled_out and not sweep.refused:
            call, failure, config = sweep.ruled_out[0]
            self._observer.refused(identify(call.binding.function), failure, config)
            call.take_effect()
        elif sweep.refused:
            sweep.refused[-1].take_effect()

    def _tune(self, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = list(tuner.prune_configs(kwargs)) if len(tuner.configs) > 1 else tuner.configs
        tuner.best_config, result = configs[0], None
        key = _tuning_key(tuner, kwargs)
        first_time = len(configs) > 1 and key not in tuner.cache
        with self.sweeping() as sweep:
            for config in configs:
                accepted = len(sweep.calls)
                compiled = self._try_config(tuner, config, args, kwargs, reset=first_time)
                if len(sweep.calls) > accepted or result is None:
                    tuner.best_config, result = config, compiled
        tuner.cache[key], tuner.nargs = tuner.best_config, None
        return result

    def _try_config(
        self, tuner: Any, config: Any, args: Any, kwargs: dict[str, Any], reset: bool
    ) -> Any:
        options = config.all_kwargs()
        named = {**tuner.nargs, **kwargs, **options}
        if config.pre_hook is not None:
            config.pre_hook(named)
        if reset and (tuner.reset_to_zero or tuner.user_defined_pre_hook):
            tuner.pre_hook(named, reset_only=True)
        with self.sweeping() as sweep:
            sweep.config = config_label(config)
            return tuner.fn.run(*args, **kwargs, **options)

    def _bench(self, tuner: Any, /, *args: Any, config: Any, **kwargs: Any) -> list[float]:
        """Check one config, for autotuners that search by themselves and then launch one."""
        outer, self._sweep = self._sweep, _Sweep()
        try:
            self._try_config(tuner, config, args, kwargs, reset=True)
            self._benched += self._sweep.calls
            return [1.0 if self._sweep.calls else float("inf")] * 3
        finally:
            self._sweep = outer


def config_label(config: Any) -> str:
    shown = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    if config.num_ctas != 1:
        shown["num_ctas"] = config.num_ctas
    return ", ".join(f"{name}={value}" for name, value in shown.items() if value is not None)


def _tuning_key(tuner: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
    given = {name: v for name, v in (tuner.nargs | kwargs).items() if name in tuner.arg_names}
    dtypes = (str(value.dtype) for value in given.values() if hasattr(value, "dtype"))
    return *(given[name] for name in tuner.keys if name in given), *dtypes


def _grid(sizes: Any) -> tuple[int, int, int]:
    x, y, z = (*(max(operator.index(size), 0) for size in sizes[:3]), 1, 1)[:3]
    return x, y, z
