"""Runs the modules that `torch.compile` generates, with kernels placed inside their strings."""

import ast
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from types import FrameType, ModuleType
from typing import Any

import torch

from maskwright.model.reasons import Why
from maskwright.runtime.compat.kernels.autotuner import config_label
from maskwright.runtime.compat.kernels.compiled import declare_types
from maskwright.runtime.compat.kernels.hook import LaunchHook
from maskwright.runtime.errors import ForeignInternals
from maskwright.runtime.patches import Patcher, Patches, returning
from maskwright.runtime.tensors.allocation import forget_contents
from maskwright.runtime.tensors.operators import tensors_in

_LAUNCH_OPTIONS = ("num_warps", "num_stages")


def install(patches: Patches) -> None:
    guards = torch._C._dynamo.guards
    for name, device in (("cuda", "cuda"), ("cpu", "cpu"), ("cpu_pinned", "cpu")):
        patches.set(guards, f"_empty_strided_{name}", partial(_empty_strided, device))


def late(hook: LaunchHook) -> dict[str, Patcher]:
    def compiling(patches: Patches, module: ModuleType) -> None:
        patches.set(module.AsyncCompile, "triton", _load_kernel)
        patches.set(module.AsyncCompile, "wait", returning(None))
        for name in ("cpp", "cpp_pybinding", "cuda", "cutedsl", "halide"):
            patches.set(module.AsyncCompile, name, partial(_native_kernel, name))

    def tuning(patches: Patches, module: ModuleType) -> None:
        def cached_autotune(size_hints: Any, configs: Any, *args: Any, **kwargs: Any) -> Any:
            named = dict(zip(("triton_meta", "heuristic_type"), args, strict=False), **kwargs)
            metas = named["triton_meta"], named.get("inductor_meta") or {}
            return partial(_Kernel, hook, module, module.unique_configs(configs), *metas)

        patches.set(module, "cached_autotune", cached_autotune)

    def replacing(name: str, value: Any) -> Patcher:
        return lambda patches, module: patches.set(module, name, value)

    return {
        "torch._inductor.async_compile": compiling,
        "torch._inductor.runtime.triton_heuristics": tuning,
        "torch._inductor.runtime.triton_helpers": replacing("set_driver_to_gpu", returning(None)),
        "torch._inductor.utils": replacing("print_performance", _call_once),
        "torch._inductor.wrapper_benchmark": replacing("compiled_module_main", _benchmark_once),
    }


class _Kernel:
    """Launches every config that Inductor would try."""

    def __init__(
        self,
        hook: LaunchHook,
        heuristics: ModuleType,
        configs: list[Any],
        triton_meta: dict[str, Any],
        inductor_meta: dict[str, Any],
        function: Any,
    ) -> None:
        self.fn = function
        self._hook = hook
        self._heuristics = heuristics
        self._configs = configs
        self._constants = triton_meta.get("constants", {})
        self._meta = inductor_meta
        declare_types(function, triton_meta["signature"])

    def run(self, *args: Any, stream: Any = None, **kwargs: Any) -> None:
        with self._hook.sweeping() as sweep:
            for config in self._configs:
                with _matching_torch():
                    values, grid = self._bind(config, args, kwargs)
                sweep.config = config_label(config)
                self.fn.run(grid=grid, warmup=False, **values)

    def _bind(self, config: Any, args: Any, kwargs: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        parameters = self.fn.arg_names
        fixed = {name: value for name, value in config.kwargs.items() if name in parameters}
        fixed |= {name: getattr(config, name) for name in _LAUNCH_OPTIONS}
        extra = list(self._meta.get("extra_launcher_args", ()))
        names = [name for name in parameters if name not in fixed and name not in kwargs]
        # Versions differ on which of the constants a call passes again.
        declared = {each.name for each in self.fn.params if each.is_constexpr}
        for omitted in (declared, self._constants):
            if len(names) + len(extra) > len(args):
                names = [name for name in names if name not in omitted]
        given = dict(zip(names + extra, args, strict=True), **kwargs)
        values = {name: v for name, v in (given | self._constants).items() if name in parameters}
        expression = self._heuristics.GridExpr.from_meta(self._meta, config)
        grid = expression.eval_slow({**config.kwargs, **values, **given})
        return {**values, **fixed, "debug": self._meta.get("assert_indirect_indexing", True)}, grid


def _load_kernel(compiler: Any, name: str, source: str, *args: Any, **kwargs: Any) -> Any:
    caller = sys._getframe(1)
    path = caller.f_code.co_filename
    text = "\n" * (_first_line(caller, source) - 1) + source
    scope = {"__name__": caller.f_globals["__name__"], "__file__": path}
    with _matching_torch(), _lines_of(path, text):
        exec(compile(text, path, "exec"), scope)
    return scope[name]


def _first_line(caller: FrameType, source: str) -> int:
    """The line on which the string starts."""
    strings = _strings_in("".join(linecache.getlines(caller.f_code.co_filename)))
    later = [line for line in strings.get(source, ()) if line >= caller.f_lineno]
    return min(later, default=caller.f_lineno)


@lru_cache(maxsize=1)
def _strings_in(text: str) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.setdefault(node.value, []).append(node.lineno)
    return found


@contextmanager
def _lines_of(path: str, text: str) -> Iterator[None]:
    """Have `inspect` read the string's value, in which escapes are undone, as the file's text."""
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    try:
        yield
    finally:
        linecache.cache.pop(path, None)


@contextmanager
def _matching_torch() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, TypeError, KeyError, ValueError) as error:
        raise ForeignInternals(f"{type(error).__name__}: {error}") from error


def _native_kernel(language: str, *args: Any, **kwargs: Any) -> Callable[..., None]:
    """A stand-in for a kernel in another language: all its arguments become unknown."""

    def run(*arguments: Any, **options: Any) -> None:
        for tensor in tensors_in(arguments):
            forget_contents(tensor, Why.FROM_NATIVE_KERNEL(language))

    return run


def _empty_strided(device: str, shape: Any, strides: Any, dtype: Any) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _call_once(model: Callable[..., Any], example_inputs: Any = (), *args: Any, **kw: Any) -> float:
    model(*example_inputs)
    return 0.001


def _benchmark_once(name: str, benchmark: Callable[..., Any]) -> None:
    benchmark(times=1, repeat=1)
