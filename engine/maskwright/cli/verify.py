"""`maskwright verify -- COMMAND`."""

import itertools
import os
import pickle
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from maskwright.cli.terminal import note, printable, shown_path
from maskwright.display.phrases import launch_phrase, plural
from maskwright.model.gpu_run import GpuRun
from maskwright.model.reasons import Why
from maskwright.recording.command import CANNOT_RUN, run_watched
from maskwright.verification.judge import Judgement, judge
from maskwright.verification.reproducer import rerun, stage_at_fault, write_reproducer

_OUTCOMES = {
    "agree": "agree",
    "kernel": "the kernel is at fault",
    "compiler": "the compiler is suspect",
    "too large": "too large",
    "not computed": "not computed",
}


def verify(command: list[str], output: str) -> int:
    """1 if some launch differs, and else the command's own status."""
    if not torch.cuda.is_available():
        note("verify needs a GPU, and torch finds none; `maskwright check` needs no GPU")
        return CANNOT_RUN
    os.environ.setdefault("TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER", "0")  # it bypasses Triton's
    with tempfile.TemporaryDirectory(prefix="maskwright-verify-") as folder:
        status = run_watched(command, folder, "maskwright.verification.watcher")
        if status is None:
            return CANNOT_RUN
        return 1 if report(sorted(Path(folder).glob("*.run")), Path(output)) else status


def report(files: list[Path], output: Path) -> bool:
    """Prints each kernel's first difference, and a summary. True if there is a difference."""
    counts, told = Counter[str](), set[object]()
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for file, judgement in zip(files, pool.map(_judged, files), strict=True):
            counts[judgement.outcome] += 1
            run = pickle.loads(file.read_bytes()) if judgement.lines else None
            if run and (key := (run.launch.kernel, judgement.outcome)) not in told:
                told.add(key)
                _tell(run, judgement, output)
    parts = [
        f"{counts[key]:,} {words}"
        if key not in ("kernel", "compiler")
        else f"in {counts[key]:,} {words}"
        for key, words in _OUTCOMES.items()
        if counts[key]
    ]
    note(
        f"{plural(len(files), 'launch')}: {', '.join(parts)}"
        if files
        else "no Triton kernel was launched"
    )
    return bool(counts["kernel"] or counts["compiler"])


def _judged(file: Path) -> Judgement:
    run = pickle.loads(file.read_bytes())
    try:
        return judge(run) if isinstance(run, GpuRun) else Judgement("too large")
    except Exception as error:  # the other launches are still worth comparing
        return Judgement("not computed", (str(Why.ANALYSIS_FAILED(repr(error))),))


def _tell(run: GpuRun, judgement: Judgement, output: Path) -> None:
    kernel, lines = run.launch.kernel, list(judgement.lines)
    if judgement.difference:
        names = (output / f"{kernel.name}-{number}" for number in itertools.count(1))
        try:
            write_reproducer(
                folder := next(n for n in names if not n.exists()), run, judgement.difference
            )
            lines += (
                stage_at_fault(partial(rerun, folder)),
                f"reproducer: {folder / 'reproduce.py'}",
            )
        except OSError as error:
            lines.append(f"cannot write a reproducer to {output}: {error.strerror}")
    where = f"{shown_path(kernel.place.path)}:{kernel.place.line}"
    note(f"{where}: `{kernel.name}`, {launch_phrase(run.launch)}: {_OUTCOMES[judgement.outcome]}")
    for line in lines:
        print(f"  {printable(line)}", file=sys.stderr)
