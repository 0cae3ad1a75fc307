"""Writes a stand-alone reproducer, and runs it to name the stage that goes wrong."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from maskwright.model.gpu_run import GpuRun
from maskwright.model.launch import Argument, Contents, Descriptor, Scalar
from maskwright.verification.judge import Difference

_RUN_S = 300
_SWITCHES = {"`ptxas`": "DISABLE_PTXAS_OPT", "LLVM": "DISABLE_LLVM_OPT"}


def write_reproducer(folder: Path, run: GpuRun, difference: Difference) -> None:
    """Raises OSError."""
    launch, buffers = run.launch, list(run.after)

    def described(argument: Argument) -> object:
        if isinstance(argument, Scalar):
            return argument.value
        view = argument.base if isinstance(argument, Descriptor) else argument
        layout = view.start // view.itemsize, view.shape, view.strides
        return {"storage": buffers.index(view.buffer), "dtype": view.dtype, "layout": layout}

    before = (buffer.fetched for buffer in buffers)
    data = {
        "storages": [torch.tensor(each.data) for each in before if isinstance(each, Contents)],
        "arguments": list(map(described, launch.arguments)),
        "grid": launch.grid,
        "options": dict(run.options),
        "result": described(launch.views[difference.view]),
        **{name: getattr(difference, name) for name in ("expected", "allowed", "fewest")},
    }
    folder.mkdir(parents=True)
    torch.save(data, folder / "data.pt")
    (folder / "kernel.ttir").write_text(run.ttir)
    script = Path(__file__).with_name("reproduce.py").read_text()
    (folder / "reproduce.py").write_text(f"# Seen on {run.setting}.\n{script}")


def rerun(folder: Path, switch: str) -> bool | None:
    """Whether the result is right, with an environment variable set. None if it does not run."""
    with tempfile.TemporaryDirectory() as cache, suppress(subprocess.TimeoutExpired):
        env = os.environ | {"TRITON_CACHE_DIR": cache} | ({switch: "1"} if switch else {})
        command = [sys.executable, str(folder / "reproduce.py")]
        printed = subprocess.run(command, env=env, capture_output=True, timeout=_RUN_S, check=False)
        words = re.findall(rb"^(right|wrong)", printed.stdout, re.MULTILINE)
        return words[-1] == b"right" if words else None
    return None


def stage_at_fault(is_right: Callable[[str], bool | None]) -> str:
    """A sentence, from runs of the reproducer with each of the compiler's switches."""
    if (plain := is_right("")) is not False:
        return (
            "the reproducer does not run"
            if plain is None
            else "run alone, it gives the right result"
        )
    for name, switch in _SWITCHES.items():
        if is_right(switch):
            return f"it is right with {switch}=1, so the optimisations of {name} are suspect"
    return "it is wrong with optimisation off too: suspect Triton's own passes, or Maskwright"
