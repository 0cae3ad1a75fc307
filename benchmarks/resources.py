"""Holds `check --resources` against a GPU: `python benchmarks/resources.py SCRIPT...`."""

import json
import os
import runpy
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_MARK = "loaded: "
_RUN_S = 70  # for each of the two runs of a script


def run_and_print(script: str) -> None:
    """Runs a script, and prints what the driver says of each binary that it loads."""
    from triton.compiler import CompiledKernel
    from triton.runtime.errors import OutOfResources

    load = CompiledKernel._init_handles

    def loading(kernel: Any) -> None:
        is_new, launches = kernel.module is None, True
        try:
            load(kernel)
        except OutOfResources:
            launches = False
            raise
        finally:
            if is_new:
                print(f"\n{_MARK}{json.dumps(_described(kernel, launches))}", flush=True)

    CompiledKernel._init_handles = loading
    runpy.run_path(script, run_name="__main__")


def _described(kernel: Any, launches: bool) -> dict[str, Any]:
    source, metadata = kernel.src, kernel.metadata
    values = {source.fn.arg_names[at[0]]: value for at, value in source.constants.items()}
    values |= {"num_warps": metadata.num_warps, "num_stages": metadata.num_stages}
    return {
        "name": kernel.name,
        "settings": [f"{name}={value}" for name, value in values.items()],
        "figures": [launches, metadata.shared, kernel.n_regs if launches else None],
    }


def compare(script: str) -> Counter[str]:
    """A row is right if a binary with its kernel, constants and options has its figures."""
    check = [sys.executable, "-m", "maskwright", "check", "--resources", "--format", "json", script]
    report = json.loads(_output(check, CUDA_VISIBLE_DEVICES="") or '{"kernels": []}')
    lines = _output([sys.executable, __file__, "--run", script]).splitlines()
    loaded = [json.loads(line.removeprefix(_MARK)) for line in lines if line.startswith(_MARK)]
    counts = Counter[str]()
    for kernel in (each for each in report["kernels"] if each["source"] == "script"):
        for row in (each for each in kernel["resources"] if each["outcome"] != "not compiled"):
            wanted = {part for part in row["config"].split(", ") if "=" in part}
            real = [
                e["figures"]
                for e in loaded
                if e["name"] == kernel["name"] and wanted <= {*e["settings"]}
            ]
            launches = row["outcome"] == "launches"
            figures = [launches, row["shared_bytes"], row["registers"] if launches else None]
            is_equal = any(
                all(a in (b, None) for a, b in zip(figures, e, strict=True)) for e in real
            )
            outcome = "not run" if not real else "equal" if is_equal else "different"
            counts[f"{outcome}, {'launches' if launches else 'refused'}"] += 1
            if outcome == "different":
                print(script, kernel["name"], row["config"], figures, real, flush=True)
    print(script, dict(counts), flush=True)
    return counts


def _output(command: list[str], **env: str) -> str:
    with suppress(subprocess.TimeoutExpired):
        return subprocess.run(
            command,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=_RUN_S,
            check=False,
        ).stdout
    return ""


if __name__ == "__main__":
    if sys.argv[1] == "--run":
        run_and_print(sys.argv[2])
    else:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            print(dict(sum(pool.map(compare, sys.argv[1:]), Counter[str]())))
