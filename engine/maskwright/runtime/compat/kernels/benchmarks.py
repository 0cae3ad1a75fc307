"""Triton's benchmark helpers, reduced to calling the code once for each case."""

from collections.abc import Callable, Sequence
from typing import Any

import triton.testing

from maskwright.runtime.compat.cuda.runtime import ELAPSED_MS
from maskwright.runtime.patches import Patches, returning


def install(patches: Patches) -> None:
    for name in vars(triton.testing).copy():
        if name.startswith("do_bench"):
            patches.wrap(triton.testing, name, _call_once)
    patches.set(triton.testing.Mark, "run", _sweep)
    for name in ("get_dram_gbps", "get_max_tensorcore_tflops", "get_max_simd_tflops"):
        patches.set(triton.testing, name, returning(1000.0))
    patches.set(triton.testing, "nvsmi", lambda attributes: [1000] * len(attributes))
    patches.set(triton.testing, "assert_close", returning(None))


def _call_once(original: Any, fn: Callable[[], Any], *args: Any, **kwargs: Any) -> Any:
    fn()
    options = dict(zip(original.__code__.co_varnames[1:], args, strict=False), **kwargs)
    quantiles: Sequence[float] | None = options.get("quantiles")
    if quantiles is not None and len(quantiles) > 1:
        return [ELAPSED_MS] * len(quantiles)
    return [ELAPSED_MS] if options.get("return_mode") == "all" else ELAPSED_MS


def _sweep(
    mark: Any,
    show_plots: bool = False,
    print_data: bool = False,
    save_path: str = "",
    return_df: bool = False,
    diff_col: bool = False,
    save_precision: int = 6,
    **kwargs: Any,
) -> None:
    several = isinstance(mark.benchmarks, list | tuple)
    for benchmark in mark.benchmarks if several else [mark.benchmarks]:
        for x in benchmark.x_vals:
            values = x if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
            point = dict(zip(benchmark.x_names, values, strict=True))
            for line in benchmark.line_vals:
                mark.fn(**point, **{benchmark.line_arg: line}, **benchmark.args, **kwargs)
