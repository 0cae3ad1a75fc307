"""Takes the tables in `measured/` from a real GPU. It needs Hypothesis and expecttest.

PYTHONPATH=tests python tests/hardware/measure.py expressions|torch|launches FOLDER
"""

import gzip
import importlib.util
import itertools
import json
import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import triton
from hypothesis import HealthCheck, given, settings

from support import counting_on_gpu, expressions, torch_calls
from support.random_kernels import cases

HEADER = "import torch\nimport triton\nimport triton.language as tl\n"
CASES = int(os.environ.get("MASKWRIGHT_EXAMPLES", 1400))
SAMPLES = 3  # of each function, in each type
TYPES = (torch.float32, torch.float16, torch.int32, torch.int64, torch.bool)


def in_parallel(function, items):
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(os.cpu_count(), 14), spawning) as pool:
        return list(pool.map(function, items))


def imported(source):
    with tempfile.NamedTemporaryFile("w", suffix=".py", delete=False) as file:
        file.write(HEADER + source)
    spec = importlib.util.spec_from_file_location(Path(file.name).stem, file.name)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def expression_output(key):
    module = imported(expressions.script([key]))
    try:
        return module.run(module.kernel_0, *expressions.ROWS[key][1:]).cpu().numpy()
    except Exception as error:
        print(key, "is refused:", str(error).strip().splitlines()[-1][:100])
        return None


def measure_expressions(folder):
    outputs = zip(expressions.ROWS, in_parallel(expression_output, expressions.ROWS), strict=True)
    kept = {key: output for key, output in outputs if output is not None}
    bits = np.stack([output.view(np.int64) for output in kept.values()])
    np.savez_compressed(folder / "expressions.npz", keys=list(kept), bits=bits)
    print(len(kept), "expressions")


def torch_outcomes(number):
    """For one of torch's own lists of samples. A bad index ends the process's use of the GPU."""
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    rows = {}
    for info in op_db[number::56]:
        names = (n for n in (info.name, f"Tensor.{info.name}") if _exists(n))
        if (function := next(names, None)) and "jiterator" not in function:
            for call in _calls(info, function):
                try:
                    rows[json.dumps(call)] = {**call, "gives": torch_calls.outcome(call)}
                    torch.cuda.synchronize()
                except Exception as error:
                    rows.pop(json.dumps(call), None)
                    if "device-side" in str(error):
                        print(function, "ends the process")
                        return list(rows.values())
    return list(rows.values())


def _exists(name):
    owner = torch
    for part in name.split("."):
        owner = getattr(owner, part, None)
    return callable(owner)


def _calls(info, function):
    for dtype in (each for each in TYPES if each in info.supported_dtypes("cuda")):
        described = []
        try:
            for sample in itertools.islice(info.sample_inputs("cuda", dtype), 60):
                args = torch_calls.describe([sample.input, *sample.args])
                kwargs = {name: torch_calls.describe(v) for name, v in sample.kwargs.items()}
                described.append({"function": function, "args": args, "kwargs": kwargs})
        except Exception:
            pass  # those so far are kept
        described.sort(key=lambda call: -_rank(call["args"][0]))
        for call in described[: SAMPLES if dtype is torch.float32 else 1]:
            yield {**call, "autocast": None}
            if dtype is torch.float32:
                yield {**call, "args": _permuted(call["args"]), "autocast": None}
        if dtype.is_floating_point:
            yield from ({**call, "autocast": "float16"} for call in described[:1])


def _rank(value):
    if isinstance(value, list):
        return max(map(_rank, value), default=0)
    shape = value["tensor"][1] if isinstance(value, dict) and "tensor" in value else []
    return sum(size > 1 for size in shape) * (0 not in shape)


def _permuted(value):
    """With axis 1 innermost, as in channels-last; matrices are transposed."""
    if isinstance(value, list):
        return [_permuted(item) for item in value]
    if _rank(value) < 2:
        return value
    name, shape, _, *rest = value["tensor"]
    axis = int(len(shape) > 2)
    moved = torch.empty(shape).movedim(axis, -1).contiguous().movedim(-1, axis)
    return {"tensor": [name, shape, list(moved.stride()), *rest]}


def measure_torch(folder):
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(14, spawning, max_tasks_per_child=1) as pool:
        rows = [row for part in pool.map(torch_outcomes, range(56)) for row in part]
    rows.sort(key=lambda row: row["function"])
    write_rows(folder / "torch_calls.jsonl.gz", rows)
    print(len(rows), "calls")


def launch_counts(case):
    try:
        logs = imported(counting_on_gpu.script(case, HEADER.count("\n") + 1)).counts()
        counts = [{line: row for line, row in enumerate(log) if row[0]} for log in logs]
    except Exception as error:
        print("refused:", str(error).strip()[-300:])
        return None
    return {"case": vars(case), "counts": counts}


def measure_launches(folder):
    drawn = {}

    @settings(
        max_examples=CASES, derandomize=True, database=None, suppress_health_check=HealthCheck
    )
    @given(cases())
    def draw(case):
        drawn[case.source] = case

    draw()
    rows = list(filter(None, in_parallel(launch_counts, drawn.values())))
    write_rows(folder / "launches.jsonl.gz", rows)
    print(sum(len(row["counts"]) for row in rows), "launches of", len(drawn), "scripts")


def write_rows(path, rows):
    text = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), torch.__version__, triton.__version__)
    tables = {
        "expressions": measure_expressions,
        "torch": measure_torch,
        "launches": measure_launches,
    }
    tables[sys.argv[1]](Path(sys.argv[2]))
