"""Runs in TileLens's own environment: prints the seconds that a script spends inside launches.

python tilelens_timer.py SCRIPT CUT_OFF_S [warm]
"""

import contextlib
import io
import json
import os
import runpy
import sys
import threading
import time

import tilelens
import torch
import triton
import triton.language as tl
from tilelens.clients import Sanitizer

_jit = triton.jit
_spent: list[float] = []
_sanitizers: list[Sanitizer] = []


def _traced(function):
    _sanitizers.append(Sanitizer(abort_on_error=False))
    kernel = tilelens.trace(client=_sanitizers[-1])(_jit(function))
    run = kernel.run

    def timed(*args, **kwargs):
        started = time.perf_counter()
        try:
            return run(*args, **kwargs)
        finally:
            _spent.append(time.perf_counter() - started)

    kernel.run = timed
    return kernel


def _warm_up(x, size, BLOCK: tl.constexpr):
    for start in range(0, size, BLOCK):
        at = tl.program_id(0) * size + start + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at, mask=at < size), mask=at < size)


def _finish(result: dict[str, object]) -> None:
    print(json.dumps(result), file=sys.__stdout__, flush=True)
    os._exit(0)


def main() -> None:
    script, cut_off_s = sys.argv[1], float(sys.argv[2])
    if "warm" in sys.argv[3:]:  # its first launch in a process pays for first uses
        _traced(_warm_up)[(2,)](torch.zeros(64), 30, 16)
        _spent.clear()
    triton.jit = _traced
    threading.Timer(cut_off_s, _finish, [{"first_s": cut_off_s, "cut_off": True}]).start()
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(script, run_name="__main__")
    alarms = sum(len(sanitizer.records) for sanitizer in _sanitizers)
    _finish({"first_s": sum(_spent), "alarms": alarms, "cut_off": False})


if __name__ == "__main__":
    main()
