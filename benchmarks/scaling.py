"""How the time of analysis grows with the lanes, and how much memory it takes."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.analysis_times import job_for
from maskwright import analysis
from maskwright.model.cache import Cache
from maskwright.model.launch import CompileFailure, KernelId, Launch, Place
from maskwright.model.reasons import Reason
from maskwright.runtime.capture.session import Listener, capturing

_SCRIPT = """\
import torch
import triton
import triton.language as tl

@triton.jit
def kernel(x, rows, n, width):
    row, lanes = tl.program_id(0), tl.arange(0, 1024)
    i = row * 1024 + lanes
    tl.load(x + {access})

programs = {programs}
rows = torch.arange(programs).flip(0)
kernel[(programs,)](torch.empty(programs * 1024), rows, programs * 1024 - 7, 1001)
"""
ACCESSES = {
    "linear": "i, mask=i < n",
    "loaded rows": "tl.load(rows + row) * 1024 + lanes, mask=i < n",
    "`//` and `%` by 1,001": "i // width * 1000 + i % width, mask=(i < n) & (i % width < 1000)",
    "hashed mask, which cannot factor": "i, mask=(i < n) & ((i ^ (i >> 3)) % 7 < 3)",
}
PROGRAMS = (2_000, 20_000, 200_000)


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    verdicts: set[str]


def by_size() -> Iterator[tuple[str, list[Cost]]]:
    for name, access in ACCESSES.items():
        with tempfile.TemporaryDirectory() as folder:
            script, costs = Path(folder, "script.py"), []
            for programs in PROGRAMS:
                script.write_text(_SCRIPT.format(access=access, programs=programs))
                costs.append(cost_of(script))
        yield name, costs


def cost_of(script: Path) -> Cost:
    """Of the script's last launch, without lowering. NumPy reports its arrays to tracemalloc."""
    costs, job = [], job_for(script)

    def measure(launch: Launch) -> None:
        def once() -> float:
            started = time.perf_counter()
            facts = analysis.analyse(launch, job.settings.analysis_budget_s)
            verdicts.update(a.verdict + ("" if a.exact else ", estimated") for a in facts.accesses)
            return time.perf_counter() - started

        verdicts: set[str] = set()
        seconds = min(once() for _ in range(3))
        shown = set(verdicts)
        tracemalloc.start()
        once()
        costs.append(Cost(seconds, tracemalloc.get_traced_memory()[1] / 1e6, shown))
        tracemalloc.stop()

    with capturing(_Listener(measure), job, Cache()) as session:
        session.load(job.path, as_main=True)
    return costs[-1]


class _Listener(Listener):
    def __init__(self, handle: Callable[[Launch], None]) -> None:
        self._handle = handle

    def launched(self, launch: Launch) -> None:
        self._handle(launch)

    def refused(self, kernel: KernelId, failure: CompileFailure, config: str) -> None:
        raise failure

    def blocked(self, reason: Reason, place: Place | None) -> None:
        raise RuntimeError(reason)

    shortened = blocked
